//! Logs, and traces if the `OTEL_*` variables ask for them.

mod log;
mod otlp;

pub use log::Format;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    prelude::*,
};

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("RUST_LOG: {0}; use a level, or pairs such as nfd_operator=debug")]
    Filter(#[from] tracing_subscriber::filter::ParseError),
    #[error("{0}={1} is not supported; use {2}")]
    Unsupported(&'static str, String, &'static str),
    #[error("cannot set up tracing from the OTEL_* variables: {0}")]
    Exporter(String),
}

pub struct Telemetry(Option<SdkTracerProvider>);

/// Must be called on the runtime that is to export the traces.
pub fn install(format: Format) -> Result<Telemetry, SetupError> {
    let mut levels: Targets = crate::variable("RUST_LOG").as_deref().unwrap_or("info").parse()?;
    // kube repeats errors that we report with their fix, and may quote whole responses.
    if !levels.iter().any(|(target, _)| target.starts_with("kube")) {
        levels = levels.with_target("kube", tracing::level_filters::LevelFilter::OFF);
    }
    let provider = otlp::provider()?;
    let traces = provider.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer(env!("CARGO_PKG_NAME")));
        layer
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(filter_fn(|it| it.is_span()))
    });
    // One filter over all layers, so that without a collector no span is even created.
    let exports = provider.is_some();
    let wanted = filter_fn(move |it| match it.is_span() {
        true => exports && it.target().starts_with(env!("CARGO_CRATE_NAME")),
        false => levels.would_enable(it.target(), it.level()),
    });
    tracing_subscriber::registry().with(log::Lines(format)).with(traces).with(wanted).init();
    Ok(Telemetry(provider))
}

impl Telemetry {
    /// Sends the remaining spans, if the collector takes them promptly.
    pub async fn flush(self) {
        if let Some(provider) = self.0 {
            _ = tokio::task::spawn_blocking(move || {
                provider.shutdown_with_timeout(std::time::Duration::from_millis(500))
            })
            .await;
        }
    }
}
