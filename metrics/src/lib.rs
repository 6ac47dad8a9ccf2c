//! The operator's metric families, and the HTTP servers for `/metrics` and the probes.

mod access;
mod families;
mod server;
mod tls;

pub use access::{Access, ReviewFailed, Reviewer};
pub use families::{ControllerMetrics, Metrics, PassDrop, ReconcileResult};
pub use server::{Security, serve_metrics, serve_probes};
pub use tls::{CertificateError, crypto_provider};
