//! Removes what the API server adds or rewrites, so that what we send and what it stores compare as equal.

use serde_json::{Map, Value};

use super::quantity;

enum Implied {
    Text(&'static str),
    Number(i64),
    /// Also replaces an explicit 0.
    Positive(i64),
    False,
    /// A copy of another field.
    Anything,
}

use Implied::{Anything, False, Number, Positive, Text};

/// The value that a field has when it is left out, given the keys above it, innermost last.
fn implied(above: &[&str], key: &str, siblings: &Map<String, Value>) -> Option<Implied> {
    Some(match (above, key) {
        (["spec"], "revisionHistoryLimit") => Number(10),
        (["spec"], "progressDeadlineSeconds") => Number(600),
        ([.., "strategy" | "updateStrategy"], "type") => Text("RollingUpdate"),
        ([.., "strategy", "rollingUpdate"], "maxSurge" | "maxUnavailable") => Text("25%"),
        ([.., "updateStrategy", "rollingUpdate"], "maxSurge") => Number(0),
        ([.., "updateStrategy", "rollingUpdate"], "maxUnavailable") => Number(1),
        ([.., "template", "spec"], "dnsPolicy") => Text("ClusterFirst"),
        ([.., "template", "spec"], "hostNetwork") => False,
        ([.., "template", "spec"], "restartPolicy") => Text("Always"),
        ([.., "template", "spec"], "schedulerName") => Text("default-scheduler"),
        ([.., "template", "spec"], "serviceAccount") => Anything,
        ([.., "template", "spec"], "terminationGracePeriodSeconds") => Number(30),
        ([.., "containers" | "initContainers"], "imagePullPolicy") => Text(pull_policy(siblings)),
        ([.., "containers" | "initContainers"], "stdin" | "stdinOnce" | "tty") => False,
        ([.., "containers" | "initContainers"], "terminationMessagePath") => Text("/dev/termination-log"),
        ([.., "containers" | "initContainers"], "terminationMessagePolicy") => Text("File"),
        ([.., "livenessProbe" | "readinessProbe" | "startupProbe"], _) => match key {
            "initialDelaySeconds" => Number(0),
            "timeoutSeconds" | "successThreshold" => Positive(1),
            "periodSeconds" => Positive(10),
            "failureThreshold" => Positive(3),
            _ => return None,
        },
        ([.., "httpGet"], "path") => Text("/"),
        ([.., "httpGet"], "scheme") => Text("HTTP"),
        ([.., "ports"], "hostPort") => Number(0),
        ([.., "ports"], "protocol") => Text("TCP"),
        ([.., "fieldRef"], "apiVersion") => Text("v1"),
        ([.., "fileKeyRef"], "optional") | ([.., "volumeMounts"], "readOnly") => False,
        ([.., "resourceFieldRef"], "divisor") => Text("0m"),
        ([.., "configMap"], "defaultMode") => Number(0o644),
        ([], "userNamespaceLevel") => Text("AllowHostLevel"),
        _ => return None,
    })
}

fn pull_policy(container: &Map<String, Value>) -> &'static str {
    let image = container.get("image").and_then(Value::as_str).unwrap_or_default();
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    match name.rsplit('/').next().and_then(|last| last.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

impl Implied {
    fn is(&self, value: &Value) -> bool {
        match *self {
            Text(text) => value == text,
            Number(number) => value == number,
            Positive(number) => value == number || value == 0,
            False => value == false,
            Anything => true,
        }
    }
}

/// Drops defaults and empty values from the fields of an object, and gives quantities one spelling.
pub fn normalized(fields: &Map<String, Value>) -> Map<String, Value> {
    object(fields, &mut Vec::new())
}

fn object<'a>(fields: &'a Map<String, Value>, above: &mut Vec<&'a str>) -> Map<String, Value> {
    let mut kept = Map::new();
    for (key, value) in fields {
        above.push(key);
        let value = field(value, above);
        above.pop();
        if !is_empty(key, &value) && !implied(above, key, fields).is_some_and(|implied| implied.is(&value)) {
            kept.insert(key.clone(), value);
        }
    }
    kept
}

fn field<'a>(value: &'a Value, path: &mut Vec<&'a str>) -> Value {
    match (path.as_slice(), value) {
        // The keys of these maps are the user's, and an empty value in one means something.
        ([.., "annotations" | "binaryData" | "data" | "labels" | "matchLabels" | "nodeSelector"], _) => value.clone(),
        ([.., "limits" | "requests", _] | [.., "divisor"], Value::String(text)) => {
            quantity::millis(text).map_or_else(|| value.clone(), |millis| format!("{millis}m").into())
        }
        (_, Value::Object(fields)) => object(fields, path).into(),
        (_, Value::Array(items)) => items.iter().map(|item| field(item, path)).collect(),
        _ => value.clone(),
    }
}

fn is_empty(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        // An empty label selector matches everything, and an absent one nothing.
        Value::Object(fields) => {
            fields.is_empty() && !matches!(key, "labelSelector" | "namespaceSelector" | "podSelector")
        }
        Value::Bool(_) | Value::Number(_) => false,
    }
}
