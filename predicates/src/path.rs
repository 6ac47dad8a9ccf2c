use std::{fmt, str::FromStr};

use serde_json::Value;

use crate::{ParseError, parse::Cursor};

/// A place in an object, such as `spec.containers[0].image` or `metadata.labels["app.kubernetes.io/name"]`.
///
/// `[*]` is every item of a list. A key with dots can be quoted in brackets, escaped (`a\.b`) or written as
/// it is: where an object has no key `a`, `a.b` is tried.
///
/// ```
/// # use kube_predicates::Path;
/// let pod = serde_json::json!({"metadata": {"labels": {"example.com/tier": "gold"}}});
/// let path: Path = "metadata.labels['example.com/tier']".parse()?;
/// assert_eq!(path.select(&pod), ["gold"]);
/// # Ok::<(), kube_predicates::ParseError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    Each,
}

impl Path {
    /// The values at this path: none if it is absent, several under `[*]`.
    pub fn select<'a>(&self, document: &'a Value) -> Vec<&'a Value> {
        select(&self.0, document)
    }

    pub(crate) fn read(cursor: &mut Cursor<'_>) -> Result<Self, ParseError> {
        let mut steps = Vec::new();
        loop {
            let dotted = cursor.eat(".");
            if cursor.eat("[") {
                steps.push(read_bracketed(cursor)?);
                cursor.expect("]")?;
            } else if dotted || steps.is_empty() {
                steps.push(Step::Key(read_key(cursor)?));
            } else {
                return Ok(Self(steps));
            }
        }
    }
}

fn select<'a>(steps: &[Step], value: &'a Value) -> Vec<&'a Value> {
    match steps {
        [] if value.is_null() => Vec::new(),
        [] => vec![value],
        [Step::Index(index), rest @ ..] => select(rest, &value[index]),
        [Step::Each, rest @ ..] => value.as_array().into_iter().flatten().flat_map(|item| select(rest, item)).collect(),
        [Step::Key(key), rest @ ..] => {
            let (mut key, mut rest) = (key.clone(), rest);
            while let (None, [Step::Key(next), after @ ..]) = (value.get(&key), rest) {
                (key, rest) = (format!("{key}.{next}"), after);
            }
            value.get(&key).map_or_else(Vec::new, |inner| select(rest, inner))
        }
    }
}

fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || "-_/".contains(character)
}

fn read_bracketed(cursor: &mut Cursor<'_>) -> Result<Step, ParseError> {
    if cursor.eat("*") {
        return Ok(Step::Each);
    }
    let quoted = cursor.rest().starts_with(['"', '\'']);
    let mut key = read_key(cursor)?;
    while !quoted && cursor.eat(".") {
        key = format!("{key}.{}", read_key(cursor)?);
    }
    Ok(key.parse().ok().filter(|_| !quoted).map_or(Step::Key(key), Step::Index))
}

fn read_key(cursor: &mut Cursor<'_>) -> Result<String, ParseError> {
    let quote = ["\"", "'"].into_iter().find(|quote| cursor.eat(quote));
    let mut key = String::new();
    loop {
        key += cursor.take_while(|next| next != '\\' && quote.map_or(is_plain(next), |quote| !quote.contains(next)));
        let mut ahead = cursor.rest().chars();
        let (Some('\\'), Some(escaped)) = (ahead.next(), ahead.next()) else { break };
        key.push(escaped);
        cursor.advance(1 + escaped.len_utf8());
    }
    match quote {
        Some(quote) => cursor.expect(quote).map(|()| key),
        None if key.is_empty() => Err(cursor.error("expected a field name")),
        None => Ok(key),
    }
}

impl FromStr for Path {
    type Err = ParseError;
    fn from_str(text: &str) -> Result<Self, ParseError> {
        Cursor::read_all(text, "expected `.` or `[`", Self::read)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) if !key.is_empty() && key.chars().all(is_plain) => {
                write!(f, "{}{key}", if position == 0 { "" } else { "." })
            }
            Step::Key(key) => write!(f, "[\"{}\"]", key.replace('\\', "\\\\").replace('"', "\\\"")),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Each => f.write_str("[*]"),
        })
    }
}
