//! One line for each log event, as text or JSON. A value can never break out of its line or its field.

use std::{fmt, io::Write};

use jiff::Timestamp;
use opentelemetry::{Context, trace::TraceContextExt};
use serde::Serializer;
use serde_json::Value;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{Layer, layer};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub(super) struct Lines(pub Format);

#[derive(Default)]
struct Fields {
    message: String,
    rest: Vec<(&'static str, String)>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.rest.push((name, value.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { message, mut rest } = fields;
        let trace =
            Context::map_current(|context| context.has_active_span().then(|| context.span().span_context().trace_id()));
        rest.extend(trace.map(|id| ("trace_id", id.to_string())));
        let (time, level) = (format!("{:.3}", Timestamp::now()), event.metadata().level().as_str());

        let mut line = Vec::new();
        match self.0 {
            Format::Json => {
                let head = [("time", time), ("level", level.into()), ("message", message)];
                _ = serde_json::Serializer::new(&mut line).collect_map(head.into_iter().chain(rest));
            }
            Format::Text => {
                _ = write!(line, "{time} {level:5} {}", message.replace(char::is_control, " "));
                for (name, value) in rest.into_iter().filter(|(_, value)| !value.is_empty()) {
                    let is_bare = value.chars().all(|c| c.is_alphanumeric() || "-_./:".contains(c));
                    _ = if is_bare {
                        write!(line, " {name}={value}")
                    } else {
                        write!(line, " {name}={}", Value::String(value))
                    };
                }
            }
        }
        line.push(b'\n');
        // With standard error closed there is nowhere to complain.
        _ = std::io::stderr().write_all(&line);
    }
}
