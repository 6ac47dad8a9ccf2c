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

/// The two nearest keys above a value, innermost last. They are empty where there is none.
type Above<'a> = [&'a str; 2];

/// The value that a field has when it is left out.
fn implied(above: Above<'_>, key: &str, pull_policy: &'static str) -> Option<Implied> {
    Some(match (above, key) {
        (["", "spec"], "revisionHistoryLimit") => Number(10),
        (["", "spec"], "progressDeadlineSeconds") => Number(600),
        ([_, "strategy" | "updateStrategy"], "type") => Text("RollingUpdate"),
        (["strategy", "rollingUpdate"], "maxSurge" | "maxUnavailable") => Text("25%"),
        (["updateStrategy", "rollingUpdate"], "maxSurge") => Number(0),
        (["updateStrategy", "rollingUpdate"], "maxUnavailable") => Number(1),
        (["template", "spec"], "dnsPolicy") => Text("ClusterFirst"),
        (["template", "spec"], "hostNetwork") => False,
        (["template", "spec"], "restartPolicy") => Text("Always"),
        (["template", "spec"], "schedulerName") => Text("default-scheduler"),
        (["template", "spec"], "serviceAccount") => Anything,
        (["template", "spec"], "terminationGracePeriodSeconds") => Number(30),
        ([_, "containers" | "initContainers"], "imagePullPolicy") => Text(pull_policy),
        ([_, "containers" | "initContainers"], "stdin" | "stdinOnce" | "tty") => False,
        ([_, "containers" | "initContainers"], "terminationMessagePath") => Text("/dev/termination-log"),
        ([_, "containers" | "initContainers"], "terminationMessagePolicy") => Text("File"),
        ([_, "livenessProbe" | "readinessProbe" | "startupProbe"], _) => match key {
            "initialDelaySeconds" => Number(0),
            "timeoutSeconds" | "successThreshold" => Positive(1),
            "periodSeconds" => Positive(10),
            "failureThreshold" => Positive(3),
            _ => return None,
        },
        ([_, "httpGet"], "path") => Text("/"),
        ([_, "httpGet"], "scheme") => Text("HTTP"),
        ([_, "ports"], "hostPort") => Number(0),
        ([_, "ports"], "protocol") => Text("TCP"),
        ([_, "fieldRef"], "apiVersion") => Text("v1"),
        ([_, "fileKeyRef"], "optional") | ([_, "volumeMounts"], "readOnly") => False,
        ([_, "resourceFieldRef"], "divisor") => Text("0m"),
        ([_, "configMap"], "defaultMode") => Number(0o644),
        (["", ""], "userNamespaceLevel") => Text("AllowHostLevel"),
        _ => return None,
    })
}

fn pull_policy(container: &Map<String, Value>) -> &'static str {
    let Some(image) = container.get("image").and_then(Value::as_str) else { return "Always" };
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
pub fn normalize(fields: &mut Map<String, Value>) {
    object(fields, ["", ""]);
}

fn object(fields: &mut Map<String, Value>, above: Above<'_>) {
    let pull_policy = pull_policy(fields);
    fields.retain(|key, value| {
        field(value, [above[1], key]);
        !is_empty(key, value) && !implied(above, key, pull_policy).is_some_and(|implied| implied.is(value))
    });
}

fn field(value: &mut Value, above: Above<'_>) {
    match (above, value) {
        // The keys of these maps are the user's, and an empty value in one means something.
        ([_, "annotations" | "binaryData" | "data" | "labels" | "matchLabels" | "nodeSelector"], _) => {}
        (["limits" | "requests", _] | [_, "divisor"], Value::String(text)) => {
            if let Some(millis) = quantity::millis(text) {
                *text = format!("{millis}m");
            }
        }
        (_, Value::Object(fields)) => object(fields, above),
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| field(item, above)),
        _ => {}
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
