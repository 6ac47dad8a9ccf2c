//! The export of traces by OTLP over HTTP. A thread of the SDK's batches them, and drops them if it falls behind.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tokio::runtime::Handle;

use super::SetupError;
use crate::variable;

/// The setting for traces, else the one for all signals.
fn exporter_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// `None` unless an endpoint or the exporter is named.
pub(super) fn provider() -> Result<Option<SdkTracerProvider>, SetupError> {
    let endpoint = exporter_setting("ENDPOINT");
    match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => return Ok(None),
        None if endpoint.is_some() => {}
        None | Some("none") => return Ok(None),
        Some("otlp") => {}
        Some(other) => return Err(SetupError::Unsupported("OTEL_TRACES_EXPORTER", other.into(), "otlp or none")),
    }
    if let Some(other) = exporter_setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        return Err(SetupError::Unsupported(
            "OTEL_EXPORTER_OTLP_PROTOCOL",
            other,
            "http/protobuf, usually on port 4318",
        ));
    }
    let transport = Transport::new(endpoint.is_some_and(|it| it.starts_with("https:")));
    let transport = transport.map_err(|error| SetupError::Exporter(error.to_string()))?;
    let exporter = SpanExporter::builder().with_http().with_http_client(transport).build();
    let mut resource = Resource::builder();
    let is_named = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
    if !is_named && variable("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(env!("CARGO_PKG_NAME"));
    }
    let exporter = exporter.map_err(|error| SetupError::Exporter(error.to_string()))?;
    Ok(Some(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build()))
}

/// Hands each export to our runtime, since the SDK's thread has none.
#[derive(Debug)]
struct Transport {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    runtime: Handle,
    deadline: Duration,
}

impl Transport {
    /// The image has no root certificates, so they are looked for only when the endpoint needs them.
    fn new(https: bool) -> Result<Self, HttpError> {
        let provider = nfd_metrics::crypto_provider();
        let tls = if https {
            HttpsConnectorBuilder::new().with_provider_and_platform_verifier(provider)?
        } else {
            let unused =
                rustls::ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
            HttpsConnectorBuilder::new()
                .with_tls_config(unused.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth())
        };
        let client = Client::builder(TokioExecutor::new()).build(tls.https_or_http().enable_http1().build());
        let deadline =
            Duration::from_millis(exporter_setting("TIMEOUT").and_then(|it| it.parse().ok()).unwrap_or(10_000));
        Ok(Self { client, runtime: Handle::current(), deadline })
    }
}

#[async_trait::async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (response, deadline) = (self.client.request(request.map(Full::new)), self.deadline);
        let exchange = async {
            let (head, body) = response.await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        self.runtime.spawn(async move { tokio::time::timeout(deadline, exchange).await? }).await?
    }
}
