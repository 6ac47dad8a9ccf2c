//! Two small HTTP servers. Each has its own listener and limits, so load on one cannot starve the other.

use std::{collections::VecDeque, convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use crate::{Access, CertificateError, Metrics, ReviewFailed, Reviewer, access::Gate, tls};

const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 32 * 1024;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than a usual scrape interval, so that a scraper keeps its connection.
const IDLE_DEADLINE: Duration = Duration::from_secs(75);

type Reply = Response<Full<Bytes>>;

/// TLS and access control for `/metrics`.
pub struct Security<R> {
    tls: TlsAcceptor,
    gate: Gate<R>,
}

impl<R: Reviewer> Security<R> {
    /// `certificates` is the directory of `tls.crt` and `tls.key`.
    pub fn new(certificates: PathBuf, reviewer: R) -> Result<Self, CertificateError> {
        Ok(Self { tls: tls::acceptor(certificates)?, gate: Gate::new(reviewer) })
    }

    async fn refusal(&self, request: &Request<Incoming>) -> Option<Reply> {
        let credentials = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let access = match credentials.and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => self.gate.check(token.trim()).await,
            _ => Ok(Access::Unauthenticated),
        };
        match access {
            Ok(Access::Allowed) => None,
            Ok(Access::Unauthenticated) => {
                let mut reply = text(StatusCode::UNAUTHORIZED, "a valid bearer token is required\n");
                reply.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                Some(reply)
            }
            Ok(Access::Forbidden) => Some(text(StatusCode::FORBIDDEN, "this token may not get /metrics\n")),
            Err(ReviewFailed) => Some(text(StatusCode::SERVICE_UNAVAILABLE, "the token cannot be reviewed now\n")),
        }
    }
}

/// Serves `/metrics` for ever: in plain HTTP to anyone, unless `security` is given. `refresh` runs before each scrape.
pub async fn serve_metrics<R: Reviewer>(
    listener: TcpListener,
    metrics: Arc<Metrics>,
    security: Option<Security<R>>,
    refresh: impl Fn(&Metrics) + Send + Sync + 'static,
) {
    let tls = security.as_ref().map(|security| security.tls.clone());
    let shared = Arc::new((metrics, security, refresh));
    serve(listener, tls, move |request| {
        let shared = Arc::clone(&shared);
        async move {
            let (metrics, security, refresh) = &*shared;
            if request.uri().path() != "/metrics" {
                return text(StatusCode::NOT_FOUND, "not found; try /metrics\n");
            }
            if let Some(security) = security
                && let Some(refusal) = security.refusal(&request).await
            {
                return refusal;
            }
            refresh(metrics);
            match metrics.render() {
                Ok(page) => text(StatusCode::OK, page),
                Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
            }
        }
    })
    .await;
}

/// Serves `/healthz` and `/readyz` for ever. `obstacles` lists the reasons for not being ready.
pub async fn serve_probes(listener: TcpListener, obstacles: impl Fn() -> Vec<String> + Clone + Send + Sync + 'static) {
    serve(listener, None, move |request| {
        std::future::ready(match request.uri().path() {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => match obstacles() {
                reasons if reasons.is_empty() => text(StatusCode::OK, "ok"),
                reasons => text(StatusCode::SERVICE_UNAVAILABLE, reasons.join("\n") + "\n"),
            },
            _ => text(StatusCode::NOT_FOUND, "not found; try /healthz or /readyz\n"),
        })
    })
    .await;
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    reply
}

async fn serve<F: Future<Output = Reply> + Send + 'static>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) {
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The oldest connection makes room, so idle clients can never lock a new one out.
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let _ = socket.set_nodelay(true);
        let (tls, answer) = (tls.clone(), answer.clone());
        connections.push_back(tokio::spawn(async move {
            match tls {
                None => converse(socket, answer).await,
                Some(tls) => {
                    if let Ok(Ok(socket)) = timeout(HANDSHAKE_DEADLINE, tls.accept(socket)).await {
                        converse(socket, answer).await;
                    }
                }
            }
        }));
    }
}

async fn converse<F: Future<Output = Reply>>(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request: Request<Incoming>| {
        let reply = matches!(*request.method(), Method::GET | Method::HEAD).then(|| answer(request));
        async {
            Ok::<_, Infallible>(match reply {
                Some(reply) => reply.await,
                None => text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served\n"),
            })
        }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_DEADLINE).max_buf_size(MAX_HEADER_BYTES);
    // A client that hangs up or talks nonsense is its own problem.
    let _ = http.serve_connection(TokioIo::new(socket), service).await;
}
