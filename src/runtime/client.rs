//! The connection to the API server.

use std::{collections::BTreeSet, error::Error, sync::Arc, time::Duration};

use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    client::{Body, ConfigExt},
    core::Status,
};
use nfd_metrics::Metrics;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout};
use tower::{BoxError, ServiceBuilder};
use tracing::Instrument;

use super::{
    kind::{Kind, Target},
    object::Object,
};

const CALL_DEADLINE: Duration = Duration::from_secs(15);
const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// How long a connection may be quiet before it is pinged, and how long the answer may take.
const PING: Duration = Duration::from_secs(5);
/// The most that a `Retry-After` counts for.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: u16, message: String, retry_after: Duration },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot decode the API server's reply: {0}")]
    Undecodable(String),
    #[error("this process does not hold the lease")]
    NotLeading,
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the server said no to the request itself, so that sending it again is unlikely to help.
    pub fn is_definite(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 404 | 405 | 413 | 422))
    }

    /// How long the server has asked to be left alone.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Refused { retry_after, .. } => LONGEST_PAUSE.min(*retry_after),
            _ => Duration::ZERO,
        }
    }

    /// What an admin can do about a read that fails this way.
    pub fn remedy(&self) -> &'static str {
        match self.code() {
            Some(401) => "check the credentials in the kubeconfig",
            Some(403) => "grant the operator the RBAC rules in deploy/",
            Some(404) => "install the CRDs: nfd-operator crds | kubectl apply -f -",
            _ => "check that the API server is up and that the kubeconfig names it",
        }
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        let asked = status.details.map_or(0, |details| details.retry_after_seconds);
        let seconds = asked.max((status.code == 429).into());
        Self::Refused { code: status.code, message: status.message, retry_after: Duration::from_secs(seconds.into()) }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => (*status).into(),
            kube::Error::SerdeError(error) => Self::Undecodable(error.to_string()),
            other => Self::Unreachable(root_cause(&other)),
        }
    }
}

/// Lets a loop that keeps failing log each cause once. The first is not always the one that lasts.
#[derive(Default)]
pub struct LoggedCauses(BTreeSet<Option<u16>>);

impl LoggedCauses {
    pub fn is_new(&mut self, error: &ApiError) -> bool {
        self.0.insert(error.code())
    }

    /// Call after a success. Returns whether anything had failed.
    pub fn forget(&mut self) -> bool {
        !std::mem::take(&mut self.0).is_empty()
    }
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// One page of a list.
#[derive(Deserialize)]
pub struct Page<T> {
    #[serde(default)]
    pub metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta,
    pub items: Vec<T>,
}

#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
    /// How long one watch request lasts. The server checks permissions only when one starts.
    pub(super) watch_seconds: u32,
}

impl Client {
    /// Builds the client that kube would, but with TCP_NODELAY and HTTP/2: all watches and writes share one
    /// handshake, and pings reveal a connection that has gone silent.
    pub fn new(config: &kube::Config, metrics: Arc<Metrics>) -> Result<Self, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
        if let Some(name) = &config.tls_server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        // Plain HTTP has no pings, so there short-lived watches and connections stand in for them.
        let plain = config.cluster_url.scheme() == Some(&http::uri::Scheme::HTTP);
        let pool = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(plain.then_some(PING))
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .http2_keep_alive_while_idle(true)
            .build::<_, Body>(tls.enable_all_versions().wrap_connector(tcp));

        let host: Arc<str> = config.cluster_url.authority().map_or("", |authority| authority.as_str()).into();
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(move |mut request: Request<Body>| {
                let agent = HeaderValue::from_static(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));
                request.headers_mut().insert(header::USER_AGENT, agent);
                counted(request.method().clone(), pool.request(request), Arc::clone(&metrics), Arc::clone(&host))
            });
        Ok(Self {
            kube: kube::Client::new(service, &config.default_namespace),
            watch_seconds: if plain { 8 } else { 30 },
        })
    }

    #[cfg(test)]
    pub fn over(kube: kube::Client) -> Self {
        Self { kube, watch_seconds: 30 }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        decode(&self.exchange(Method::GET, path, Vec::new()).await?)
    }

    /// Reads an object from the server, not from a cache.
    pub async fn find(&self, target: &Target) -> Result<Option<Object>, ApiError> {
        match self.get::<Object>(&target.path()).await {
            Ok(object) => Ok(Some(object.of_kind(target.kind))),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        params: &kube::api::ListParams,
    ) -> Result<Page<T>, ApiError> {
        let request = kube::core::Request::new(kind.path(namespace)).list(params).map_err(kube::Error::BuildRequest)?;
        self.get(&request.uri().to_string()).await
    }

    /// The ETag of the document at `path`, in the form that `accept` names. Its content is not kept.
    pub(super) async fn etag(&self, path: &str, accept: &str, known: Option<&HeaderValue>) -> Option<HeaderValue> {
        let request = Request::get(path).header(header::ACCEPT, accept);
        let request = known.into_iter().fold(request, |request, known| request.header(header::IF_NONE_MATCH, known));
        let exchange = async {
            let (head, mut body) = self.kube.send(request.body(Body::empty()).ok()?).await.ok()?.into_parts();
            // Hanging up early would put an error in the server's log.
            while let Some(Ok(_)) = body.frame().await {}
            head.headers.get(header::ETAG).cloned()
        };
        timeout(CALL_DEADLINE, exchange).await.ok()?
    }

    /// Sends a body. `PATCH` is a JSON merge patch. Controllers write through a `Writer` instead.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T, ApiError> {
        decode(&self.exchange(method, path, body).await?)
    }

    async fn exchange(&self, method: Method, path: &str, body: Vec<u8>) -> Result<bytes::Bytes, ApiError> {
        let span = tracing::info_span!(
            "api",
            otel.name = %method,
            otel.kind = "client",
            url.path = path,
            http.response.status_code = tracing::field::Empty,
        );
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, media);
        let exchange = async {
            let request = request.body(Body::from(body)).map_err(kube::Error::HttpError)?;
            let (head, body) = self.kube.send(request).await?.into_parts();
            let (code, body) = (head.status.as_u16(), body.collect().await?.to_bytes());
            tracing::Span::current().record("http.response.status_code", code);
            if head.status.is_success() {
                return Ok(body);
            }
            let text = || super::clip(&format!("{}: {}", head.status, String::from_utf8_lossy(&body).trim()), 200);
            let mut error =
                ApiError::from(decode(&body).unwrap_or_else(|_| Status::failure(&text(), "")).with_code(code));
            let asked = head.headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
            if let (ApiError::Refused { retry_after, .. }, Some(seconds)) = (&mut error, asked) {
                *retry_after = Duration::from_secs(seconds);
            }
            Err(error)
        };
        timeout(CALL_DEADLINE, exchange)
            .instrument(span)
            .await
            .unwrap_or_else(|_| Err(ApiError::Unreachable(overdue())))
    }
}

/// Kubernetes types have string keys and finite numbers, so this cannot fail.
pub(super) fn encode(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("Kubernetes types serialize to JSON")
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| ApiError::Undecodable(error.to_string()))
}

fn overdue() -> String {
    format!("no reply within {} s", CALL_DEADLINE.as_secs())
}

/// Counts a request. The deadline here also covers the lists and watches that kube makes.
async fn counted(
    method: Method,
    response: legacy::ResponseFuture,
    metrics: Arc<Metrics>,
    host: Arc<str>,
) -> Result<Response<Incoming>, BoxError> {
    let started = Instant::now();
    let response = timeout(CALL_DEADLINE, response).await.map_or_else(|_| Err(overdue().into()), |it| Ok(it?));
    let status = response.as_ref().ok().map(Response::status);
    metrics.count_request(
        status.as_ref().map_or("<error>", |it| it.as_str()),
        method.as_str(),
        &host,
        started.elapsed(),
    );
    response
}
