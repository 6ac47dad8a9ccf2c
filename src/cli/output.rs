//! Standard output and standard error.

use std::io::{self, IsTerminal, Write};

use clap::{ValueEnum, builder::styling::Style};
use serde::Serialize;

use super::Error;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Manifests {
    Yaml,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Report {
    Text,
    Json,
}

pub fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}

/// A line on standard error. With that closed, there is nowhere to complain.
pub fn remark(line: &str) {
    _ = writeln!(io::stderr(), "{line}");
}

pub fn json(value: &impl Serialize) -> Result<(), Error> {
    print(&(serde_json::to_string_pretty(value).map_err(io::Error::from)? + "\n"))
}

/// YAML documents, or in JSON one object or a `List`: either way, what `kubectl apply -f -` takes.
pub fn documents<T: Serialize>(documents: &[T], format: Manifests) -> Result<(), Error> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a, T> {
        api_version: &'a str,
        kind: &'a str,
        items: &'a [T],
    }
    match (format, documents) {
        (Manifests::Json, [only]) => json(only),
        (Manifests::Json, items) => json(&List { api_version: "v1", kind: "List", items }),
        (Manifests::Yaml, _) => {
            let texts = documents.iter().map(crate::api::to_yaml).collect::<Result<Vec<_>, _>>();
            print(&texts.map_err(io::Error::other)?.join("---\n"))
        }
    }
}

/// Left-aligned columns.
pub fn table<const N: usize>(rows: &[[&str; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: [usize; N] = std::array::from_fn(width);
    let line =
        |row: &[&str; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

/// `text` in `style`, if standard output is a terminal that wants colour.
pub fn styled(style: Style, text: &str) -> String {
    let wanted = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    if wanted { format!("{style}{text}{style:#}") } else { text.into() }
}
