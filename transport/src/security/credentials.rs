//! One identity's certificate files, followed as they are replaced.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rustls::{
    CertificateError, ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{Error, Identity, Security, identity::UNNAMED};

pub(super) const AUTHORITIES_FILE: &str = "ca.pem";
pub(super) const CERTIFICATE_FILE: &str = "cert.pem";
pub(super) const KEY_FILE: &str = "key.pem";

pub(super) const DAY: Duration = Duration::from_secs(86_400);
/// A certificate is due for renewal this long before it expires, which outlasts a holiday.
const RENEWAL_NOTICE: Duration = DAY.saturating_mul(30);

pub(super) struct Credentials {
    folder: PathBuf,
    loaded: Mutex<Arc<Loaded>>,
}

/// The contents of one identity's folder.
#[derive(PartialEq)]
pub(super) struct Files {
    pub(super) authorities: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

pub(super) struct Loaded {
    files: Files,
    chain: Vec<CertificateDer<'static>>,
    verifier: Arc<dyn ClientCertVerifier>,
    pub(super) identity: Identity,
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub(super) acceptor: TlsAcceptor,
    pub(super) connector: TlsConnector,
}

impl Security {
    /// For a server, which outlives the warning that it may give as it starts.
    #[doc(hidden)]
    pub async fn warn_of_expiry_daily(self) -> Infallible {
        loop {
            tokio::time::sleep(DAY).await;
            if let Some(credentials) = &self.tls {
                credentials.warn_of_expiry(&credentials.current());
            }
        }
    }
}

impl Credentials {
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        let loaded = Arc::new(Files::read(folder)?.load(folder)?);
        let credentials = Self {
            folder: folder.to_owned(),
            loaded: Mutex::new(loaded.clone()),
        };
        credentials.warn_of_expiry(&loaded);
        Ok(credentials)
    }

    /// The files as they are now, or the last good ones while they are half replaced.
    pub(super) fn current(&self) -> Arc<Loaded> {
        let mut loaded = self.loaded.lock();
        if let Err(error) = self.reload(&mut loaded) {
            tracing::warn!("keeping the certificate already loaded: {error}");
        }
        loaded.clone()
    }

    fn reload(&self, loaded: &mut Arc<Loaded>) -> Result<(), Error> {
        let files = Files::read(&self.folder)?;
        if files != loaded.files {
            *loaded = Arc::new(files.load(&self.folder)?);
        }
        Ok(())
    }

    fn warn_of_expiry(&self, loaded: &Loaded) {
        if let Err(error) = loaded.check_expiry(&self.folder) {
            tracing::warn!(
                "{error}, and peers refuse an expired one; renew it with `convoy certs`"
            );
        }
    }
}

impl Files {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let read = |name| {
            let path = folder.join(name);
            fs::read(&path).map_err(|error| {
                Error(format!(
                    "cannot read {}: {error}; --tls takes a folder made by `convoy certs`",
                    path.display()
                ))
            })
        };
        Ok(Self {
            authorities: read(AUTHORITIES_FILE)?,
            certificate: read(CERTIFICATE_FILE)?,
            key: read(KEY_FILE)?,
        })
    }

    /// `folder` is where they came from.
    pub(super) fn load(self, folder: &Path) -> Result<Loaded, Error> {
        Loaded::new(self).map_err(|error| {
            let folder = folder.display();
            Error(format!(
                "the certificates in {folder} are unusable: {error}"
            ))
        })
    }
}

impl Loaded {
    fn new(files: Files) -> Result<Self, Box<dyn std::error::Error>> {
        let mut roots = RootCertStore::empty();
        for authority in CertificateDer::pem_slice_iter(&files.authorities) {
            roots.add(authority?)?;
        }
        let chain =
            CertificateDer::pem_slice_iter(&files.certificate).collect::<Result<Vec<_>, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(&files.key)?;
        let identity = chain.first().and_then(Identity::of).ok_or(UNNAMED)?;

        let provider = Arc::new(provider());
        let roots = Arc::new(roots);
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        // A peer that refuses a certificate only closes the connection, so the cause is better
        // found here.
        verifier.verify_client_cert(&chain[0], &chain[1..], UnixTime::now())?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.clone())
            .with_single_cert(chain.clone(), key.clone_key())?;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain.clone(), key)?;
        // Browsers offer both and must get HTTP/1.1; gRPC clients offer only HTTP/2.
        server.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
        // A resumed session would skip the check of a certificate that has since expired.
        server.send_tls13_tickets = 0;
        client.resumption = Resumption::disabled();
        Ok(Self {
            files,
            chain,
            verifier,
            identity,
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
        })
    }

    /// Fails if the certificate, which came from `folder`, is due for renewal.
    pub(super) fn check_expiry(&self, folder: &Path) -> Result<(), Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let later = UnixTime::since_unix_epoch(now + RENEWAL_NOTICE);
        let verdict = self
            .verifier
            .verify_client_cert(&self.chain[0], &self.chain[1..], later);
        let Err(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext {
            not_after,
            ..
        })) = verdict
        else {
            return Ok(());
        };
        let left = Duration::from_secs(not_after.as_secs()).checked_sub(now);
        let when = match left.map(|left| left.as_secs().div_ceil(DAY.as_secs())) {
            None => "has expired".to_owned(),
            Some(0 | 1) => "expires within a day".to_owned(),
            Some(days) => format!("expires within {days} days"),
        };
        Err(Error(format!(
            "the certificate in {} {when}",
            folder.display()
        )))
    }
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
)]
pub(super) fn provider() -> CryptoProvider {
    CryptoProvider {
        // AES-128 comes first because payloads are encrypted too, and it costs least per byte.
        cipher_suites: vec![
            ring::cipher_suite::TLS13_AES_128_GCM_SHA256,
            ring::cipher_suite::TLS13_AES_256_GCM_SHA384,
            ring::cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
        ],
        ..ring::default_provider()
    }
}
