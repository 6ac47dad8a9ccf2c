//! The one reader of users' files: YAML or JSON, with the line of every key.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::Error;

pub const MAX_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 64;
/// Counted after aliases are expanded.
const MAX_NODES: usize = 250_000;

/// One document, or one item of a `List`.
#[derive(Debug)]
pub struct Document {
    pub json: Value,
    lines: Lines,
}

/// The line of each key, in the shape of the document.
#[derive(Debug, Default)]
struct Lines(Vec<(String, Option<u64>, Lines)>);

pub struct Input {
    /// What to call it in messages.
    pub name: String,
    pub documents: Vec<Document>,
}

impl Input {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".into() } else { path.display().to_string() };
        let source: io::Result<Box<dyn Read>> =
            if is_stdin { Ok(Box::new(io::stdin())) } else { File::open(path).map(|it| Box::new(it) as _) };
        let mut bytes = Vec::new();
        let read = source.and_then(|source| source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        let documents = read.map_err(|error| error.to_string()).and_then(|_| parse(&bytes));
        Ok(Self { documents: documents.map_err(|why| Error::Failed(format!("{name}: {why}")))?, name })
    }
}

pub fn parse(mut bytes: &[u8]) -> Result<Vec<Document>, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("is larger than the limit of {} MiB", MAX_BYTES >> 20));
    }
    // Octal numbers and `yes` are read as kubectl and Helm read them.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: 2 * MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        emit_comments: false,
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    let mut documents = Vec::new();
    for document in serde_saphyr::read_with_options::<_, Document>(&mut bytes, options) {
        let render = |error| match error {
            serde_saphyr::Error::IOError { cause } => format!("{cause}; save it as UTF-8"),
            other => other.render_with_formatter(&serde_saphyr::UserMessageFormatter),
        };
        document
            .map_err(|error| crate::runtime::clip(&render(error).replace(char::is_control, " "), 400))?
            .unpack(&mut documents);
    }
    Ok(documents)
}

impl Document {
    /// Adds this document to `all`, or its items if it is a list.
    fn unpack(mut self, all: &mut Vec<Self>) {
        let is_list = self.json["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if let Some(items) = is_list.then(|| self.take("items")).flatten() {
            self = items;
        }
        match self.json {
            Value::Null => {}
            Value::Array(items) => {
                items.into_iter().zip(self.lines.0).for_each(|(json, (.., lines))| Self { json, lines }.unpack(all));
            }
            _ => all.push(self),
        }
    }

    fn take(&mut self, key: &str) -> Option<Self> {
        let json = self.json.as_object_mut()?.remove(key)?;
        let (.., lines) = self.lines.0.iter_mut().find(|(name, ..)| name == key)?;
        Some(Self { json, lines: std::mem::take(lines) })
    }

    /// The line of a field such as `spec.a[0].b`, or of the nearest key above it that is there.
    pub fn line(&self, field: &str) -> Option<u64> {
        self.lines.find(field)
    }
}

impl Lines {
    fn find(&self, field: &str) -> Option<u64> {
        let below = |key: &str| field.strip_prefix(key).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let matches = self.0.iter().filter_map(|(key, line, inner)| Some((below(key)?, *line, inner)));
        let (rest, line, inner) = matches.min_by_key(|(rest, ..)| rest.len())?;
        inner.find(rest.trim_start_matches('.')).or(line)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Nodes)
    }
}

struct Nodes;

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Document, E> {
            Ok(Document { json: value.into(), lines: Lines::default() })
        }
    )*};
}

impl<'de> Visitor<'de> for Nodes {
    type Value = Document;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Document, E> {
        Ok(Document { json: Value::Null, lines: Lines::default() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Document, A::Error> {
        let (mut items, mut all) = (Vec::new(), Vec::new());
        while let Some(Document { json, lines }) = sequence.next_element()? {
            all.push((format!("[{}]", items.len()), lines.0.first().and_then(|(_, line, _)| *line), lines));
            items.push(json);
        }
        Ok(Document { json: items.into(), lines: Lines(all) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Document, A::Error> {
        let (mut fields, mut all) = (serde_json::Map::new(), Vec::new());
        while let Some((key, Document { json, lines })) = map.next_entry::<Spanned<String>, _>()? {
            all.push((key.value.clone(), Some(key.defined.line()), lines));
            fields.insert(key.value, json);
        }
        Ok(Document { json: fields.into(), lines: Lines(all) })
    }
}
