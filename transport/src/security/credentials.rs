//! One identity's certificate files, followed as they are replaced.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{Error, Identity, identity::UNNAMED};

pub(super) const FILES: [&str; 3] = ["ca.pem", "cert.pem", "key.pem"];

pub(super) struct Credentials {
    folder: PathBuf,
    loaded: Mutex<Arc<Loaded>>,
}

pub(super) struct Loaded {
    files: [Vec<u8>; 3],
    pub(super) identity: Identity,
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub(super) acceptor: TlsAcceptor,
    pub(super) connector: TlsConnector,
}

impl Credentials {
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        let loaded = load(folder, read(folder)?)?;
        Ok(Self {
            folder: folder.to_owned(),
            loaded: Mutex::new(Arc::new(loaded)),
        })
    }

    /// The files as they are now, or the last good ones while they are half replaced.
    pub(super) fn current(&self) -> Arc<Loaded> {
        let mut loaded = self.loaded.lock();
        let newer = read(&self.folder).and_then(|files| {
            (files != loaded.files)
                .then(|| load(&self.folder, files))
                .transpose()
        });
        match newer {
            Ok(Some(newer)) => *loaded = Arc::new(newer),
            Ok(None) => {}
            Err(error) => tracing::warn!("keeping the certificate already loaded: {error}"),
        }
        loaded.clone()
    }
}

fn read(folder: &Path) -> Result<[Vec<u8>; 3], Error> {
    let [ca, cert, key] = FILES.map(|name| {
        let path = folder.join(name);
        fs::read(&path).map_err(|error| {
            Error(format!(
                "cannot read {}: {error}; --tls takes a folder made by `convoy certs`",
                path.display()
            ))
        })
    });
    Ok([ca?, cert?, key?])
}

fn load(folder: &Path, files: [Vec<u8>; 3]) -> Result<Loaded, Error> {
    configure(files).map_err(|error| {
        Error(format!(
            "the certificates in {} are unusable: {error}",
            folder.display()
        ))
    })
}

fn configure(files: [Vec<u8>; 3]) -> Result<Loaded, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    for authority in CertificateDer::pem_slice_iter(&files[0]) {
        roots.add(authority?)?;
    }
    let chain = CertificateDer::pem_slice_iter(&files[1]).collect::<Result<Vec<_>, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(&files[2])?;
    let identity = chain.first().and_then(Identity::of).ok_or(UNNAMED)?;

    // AES-128 comes first because payloads are encrypted too, and it costs least per byte.
    let cipher_suites = vec![
        ring::cipher_suite::TLS13_AES_128_GCM_SHA256,
        ring::cipher_suite::TLS13_AES_256_GCM_SHA384,
        ring::cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
    ];
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
    )]
    let provider = Arc::new(CryptoProvider {
        cipher_suites,
        ..ring::default_provider()
    });
    let roots = Arc::new(roots);
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
    // A peer that refuses a certificate only closes the connection, so the cause is better found here.
    verifier.verify_client_cert(&chain[0], &chain[1..], UnixTime::now())?;
    let mut server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain.clone(), key.clone_key())?;
    let mut client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?;
    // Browsers offer both and must get HTTP/1.1; gRPC clients offer only HTTP/2.
    server.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
    // A resumed session would skip the check of a certificate that has since expired.
    server.send_tls13_tickets = 0;
    client.resumption = Resumption::disabled();
    Ok(Loaded {
        files,
        identity,
        acceptor: Arc::new(server).into(),
        connector: Arc::new(client).into(),
    })
}
