//! The expressions in force: the defaults, then the environment, then the flags.

use kube_predicates::{Predicate, Vocabulary, nearest, terms::always};

use super::{Error, flags::Global};
use crate::{
    api::{OPENSHIFT_INSTANCE, quoted},
    controllers::default_expressions,
    runtime::{object::Object, pipeline::Expressions, rollout::health},
    variable,
};

/// How much of an expression is shown on each side of a mistake.
const CONTEXT: usize = 60;

fn vocabulary() -> Vocabulary<Object> {
    Vocabulary::new().register(health())
}

impl Global {
    pub fn expressions(&self) -> Result<Expressions, Error> {
        let listed = |name, separators: &[char]| -> Vec<String> {
            variable(name)
                .iter()
                .flat_map(|text| text.split(separators))
                .filter(|it| !it.trim().is_empty())
                .map(String::from)
                .collect()
        };
        let mut expressions = default_expressions();
        for (origin, texts) in
            [("NFD_PREDICATES", &listed("NFD_PREDICATES", &[';', '\n'])), ("--predicates", &self.predicates)]
        {
            for text in texts {
                let (resource, predicate) =
                    parse(text, &expressions).map_err(|why| Error::Usage(format!("{origin}: {why}")))?;
                expressions.insert(resource, predicate);
            }
        }

        let before = expressions.clone();
        for written in listed("NFD_DISABLE_PREDICATE", &[';', ',']).iter().chain(&self.disable_predicate) {
            // Parsing gives a term with an argument its one spelling.
            let name = vocabulary().parse(written).map_or_else(|_| written.trim().to_owned(), |term| term.to_string());
            if !before.values().any(|expression| expression.mentions(&name)) {
                let vocabulary = vocabulary();
                let in_use: Vec<_> =
                    vocabulary.names().filter(|term| before.values().any(|it| it.mentions(term))).collect();
                return Err(Error::Usage(format!(
                    "--disable-predicate: no expression has the term {}; {}",
                    quoted(&name),
                    advice(&name, &in_use)
                )));
            }
            expressions
                .values_mut()
                .for_each(|expression| *expression = expression.without(&name).unwrap_or_else(always));
        }
        Ok(expressions)
    }
}

fn parse(text: &str, known: &Expressions) -> Result<(&'static str, Predicate<Object>), String> {
    // An `=` after a `(` is a selector's.
    let (resource, expression) =
        text.split_once('=').filter(|(head, _)| !head.contains('(')).unwrap_or((OPENSHIFT_INSTANCE.plural, text));
    let resources: Vec<_> = known.keys().copied().collect();
    let Some(resource) = resources.iter().find(|known| known.eq_ignore_ascii_case(resource.trim())) else {
        return Err(pointing(
            text,
            1,
            &format!("unknown resource {}; {}", quoted(resource.trim()), advice(resource, &resources)),
        ));
    };
    let before = text.chars().count() - expression.chars().count();
    let predicate =
        vocabulary().parse(expression).map_err(|error| pointing(text, before + error.column, &error.message))?;
    Ok((resource, predicate))
}

fn advice(word: &str, choices: &[&str]) -> String {
    match nearest(word.trim(), choices.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of {}", choices.join(", ")),
    }
}

fn pointing(text: &str, column: usize, message: &str) -> String {
    let skipped = column.saturating_sub(CONTEXT);
    let shown: String =
        text.chars().skip(skipped).take(2 * CONTEXT).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("column {column}: {message}\n  {shown}\n  {:>width$}", "^", width = column - skipped)
}
