//! The serving certificate: read from a directory, read again when it rotates, self-signed if there is none.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("cannot read tls.crt and tls.key: {0}")]
    Read(#[from] io::Error),
    #[error("tls.crt or tls.key is not PEM: {0}")]
    Decode(#[from] rustls::pki_types::pem::Error),
    #[error("tls.crt and tls.key are not a usable pair: {0}")]
    Use(#[from] rustls::Error),
    #[error("cannot make a self-signed certificate: {0}")]
    Generate(#[from] rcgen::Error),
}

/// The cryptography behind all TLS in the process.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is small, and is what kube uses")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A certificate chain and its key, as PEM.
type Pem = (Vec<u8>, Vec<u8>);

#[derive(Debug)]
struct Rotating {
    directory: PathBuf,
    /// The files as last read, and the last pair that worked.
    current: Mutex<(Option<Pem>, Arc<CertifiedKey>)>,
}

pub(crate) fn acceptor(directory: PathBuf) -> Result<TlsAcceptor, CertificateError> {
    let current = match read(&directory) {
        Ok(pem) => (Some(pem.clone()), certify(&pem)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?;
            (None, certify(&(made.cert.pem().into(), made.signing_key.serialize_pem().into()))?)
        }
        Err(error) => return Err(error.into()),
    };
    let config = ServerConfig::builder_with_provider(Arc::new(crypto_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Rotating { directory, current: Mutex::new(current) }));
    Ok(Arc::new(config).into())
}

fn read(directory: &Path) -> io::Result<Pem> {
    Ok((fs::read(directory.join("tls.crt"))?, fs::read(directory.join("tls.key"))?))
}

fn certify((chain, key): &Pem) -> Result<Arc<CertifiedKey>, CertificateError> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    Ok(Arc::new(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key)?, &crypto_provider())?))
}

impl ResolvesServerCert for Rotating {
    /// Two small reads cost less than the handshake that they serve, so there is no watcher and no delay.
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (seen, serving) = &mut *self.current.lock();
        if let Ok(pem) = read(&self.directory)
            && seen.as_ref() != Some(&pem)
        {
            match certify(&pem) {
                Ok(rotated) => *serving = rotated,
                Err(error) => tracing::warn!(%error, "keeping the previous metrics certificate"),
            }
            *seen = Some(pem);
        }
        Some(Arc::clone(serving))
    }
}
