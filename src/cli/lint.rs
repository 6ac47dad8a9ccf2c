//! What the API server's strict validation would refuse, found offline, with the nearest right key.

use std::collections::VecDeque;

use kube_predicates::nearest;
use serde_json::Value;

use super::input::Document;
use crate::api::{Cause, Finding, schema::Schema};

/// More faults than this help nobody.
const MOST_FAULTS: usize = 50;
/// Keys of the worker's own configuration file that turn up in specs.
const WORKER_CONFIG_KEYS: [(&str, &str); 5] =
    [("core", ""), ("sources", ""), ("labelSources", "core."), ("featureSources", "core."), ("sleepInterval", "core.")];

/// The keys that `root` does not have, and the values of the wrong type.
pub fn against(root: &Schema, json: &Value) -> Vec<Finding> {
    let mut linter = Linter { root, faults: Vec::new() };
    linter.value(root, json, "");
    linter.faults
}

/// `FILE:LINE: LEVEL: FIELD: MESSAGE`, as editors and CI systems expect it.
pub fn located(file: &str, document: &Document, level: &str, finding: &Finding) -> String {
    let line = document.line(&finding.field).map_or(String::new(), |line| format!(":{line}"));
    format!("{file}{line}: {level}: {finding}").replace(char::is_control, " ")
}

pub fn child(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

struct Linter<'a> {
    root: &'a Schema,
    faults: Vec<Finding>,
}

impl Linter<'_> {
    fn fault(&mut self, path: &str, message: String) {
        self.faults.push(Finding { field: crate::runtime::clip(path, 300), message, cause: Cause::InvalidSpec });
    }

    fn value(&mut self, schema: &Schema, json: &Value, path: &str) {
        match (schema.type_.as_str(), json) {
            (_, Value::Null) | ("boolean", Value::Bool(_)) => {}
            (_, Value::String(_)) if schema.int_or_string => {}
            (kind, Value::Number(number)) if (kind == "integer" || schema.int_or_string) && number.is_i64() => {}
            ("string", Value::String(text)) if schema.choices.is_empty() || schema.choices.contains(text) => {}
            ("string", Value::String(_)) => self.fault(path, format!("must be one of {}", schema.choices.join(", "))),
            ("array", Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    match (&schema.items, item) {
                        _ if self.faults.len() >= MOST_FAULTS => break,
                        (_, Value::Null) => {
                            self.fault(&format!("{path}[{index}]"), "a list item must not be empty".into())
                        }
                        (Some(schema), _) => self.value(schema, item, &format!("{path}[{index}]")),
                        (None, _) => {}
                    }
                }
            }
            ("object", Value::Object(fields)) => {
                for missing in schema.required.iter().filter(|key| json[key].is_null()) {
                    self.fault(&child(path, missing), "is required".into());
                }
                for (key, value) in fields {
                    match schema.properties.get(key).or(schema.additional_properties.as_deref()) {
                        _ if self.faults.len() >= MOST_FAULTS => break,
                        Some(schema) => self.value(schema, value, &child(path, key)),
                        None if schema.free_form || schema.properties.is_empty() => {}
                        None => self.fault(&child(path, key), format!("unknown key{}", self.advice(schema, path, key))),
                    }
                }
            }
            ("string" | "", Value::Bool(_) | Value::Number(_)) => {
                self.fault(path, "must be a string; put it in quotes".into())
            }
            ("object", _) => self.fault(path, "must be a mapping".into()),
            ("array", _) => self.fault(path, "must be a list".into()),
            ("boolean", _) => self.fault(path, "must be true or false, without quotes".into()),
            ("integer", _) => self.fault(path, "must be a whole number, without quotes".into()),
            _ => self.fault(path, "must be a string".into()),
        }
    }

    fn advice(&self, schema: &Schema, path: &str, key: &str) -> String {
        let places = self.places_of(key, path);
        let near = nearest(key, schema.properties.keys().map(String::as_str));
        let in_config = WORKER_CONFIG_KEYS.iter().find(|(known, _)| *known == key);
        match (near, in_config) {
            (Some(near), _) if places.is_empty() && in_config.is_none() => format!("; did you mean {near}?"),
            _ if !places.is_empty() => format!("; it belongs at {}", places.join(" or ")),
            (_, Some((_, section))) => format!("; it belongs in the worker's configuration file, as {section}{key}"),
            _ => String::new(),
        }
    }

    /// Up to four of our own fields that have this name, those closest to `path` first.
    fn places_of(&self, key: &str, path: &str) -> Vec<String> {
        let (mut places, mut open) = (Vec::new(), VecDeque::from([(String::new(), self.root)]));
        while let Some((above, schema)) = open.pop_front() {
            places.extend(schema.properties.contains_key(key).then(|| child(&above, key)));
            let ours = schema
                .properties
                .iter()
                .filter(|(name, it)| *name != "status" && (it.borrowed.is_none() || above == path));
            open.extend(ours.map(|(name, it)| (child(&above, name), it)));
        }
        let shared = |place: &String| place.split('.').zip(path.split('.')).take_while(|(a, b)| a == b).count();
        let closest = places.iter().map(shared).max();
        places.into_iter().filter(|place| Some(shared(place)) == closest).take(4).collect()
    }
}
