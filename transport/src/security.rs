//! Who may connect, and how: plain TCP on loopback, or mutual TLS.
//!
//! gRPC, data connections and HTTP all listen and dial through here, so they follow the same rules.

#[cfg(feature = "authority")]
mod authority;
mod connection;
mod credentials;
mod identity;
#[cfg(feature = "server")]
mod listener;

use std::{io, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use socket2::SockRef;
use tokio::{
    net::{TcpSocket, TcpStream},
    time::timeout,
};

#[cfg(feature = "authority")]
pub use self::authority::Authority;
use self::credentials::Credentials;
#[cfg(feature = "server")]
pub use self::listener::{Listener, Tune};
pub use self::{
    connection::{Connection, Peer},
    identity::Identity,
};

/// How long a peer has to show who it is.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// Certificates, flags or an address that cannot be used as given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// How one process secures its connections. The default is plain TCP, listening only on loopback.
#[derive(Clone, Default)]
pub struct Security {
    tls: Option<Arc<Credentials>>,
    insecure: bool,
}

impl Security {
    /// Plain TCP on any address.
    pub fn insecure() -> Self {
        Self {
            tls: None,
            insecure: true,
        }
    }

    /// Mutual TLS with the `ca.pem`, `cert.pem` and `key.pem` in `folder`. Given an authority's own
    /// folder, it takes the subfolder of `usual`. The files are read again for each connection, so
    /// they can be replaced.
    pub fn tls(folder: &Path, usual: &Identity) -> Result<Self, Error> {
        let own = usual.folder(folder);
        let credentials = Credentials::open(if own.is_dir() { &own } else { folder })?;
        Ok(Self {
            tls: Some(Arc::new(credentials)),
            insecure: false,
        })
    }

    /// Who this process's certificate says it is.
    pub fn identity(&self) -> Option<Identity> {
        self.tls
            .as_ref()
            .map(|credentials| credentials.current().identity.clone())
    }

    /// Refuses a certificate that is somebody else's.
    pub fn expect(&self, identity: &Identity) -> Result<(), Error> {
        match self.identity() {
            Some(actual) if actual != *identity => Err(Error(format!(
                "the certificate given with --tls is for {actual}, not for {identity}"
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses to listen where strangers could connect, unless the user has chosen how.
    pub fn check_listen(&self, address: SocketAddr) -> Result<(), Error> {
        if self.tls.is_some() || self.insecure || address.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        Err(Error(format!(
            "{address} is beyond loopback; pass --tls DIR (see `convoy certs`), or --insecure to let anyone who can reach it in, unencrypted"
        )))
    }

    /// Connects to `address`, which must prove to be `peer`. `tune` sets the socket up before it
    /// connects.
    pub async fn dial(
        &self,
        address: &str,
        peer: &Identity,
        patience: Duration,
        tune: impl Fn(SockRef<'_>) -> io::Result<()>,
    ) -> io::Result<Connection> {
        let stream = connect(address, patience, tune).await?;
        let address = stream.peer_addr()?;
        let Some(credentials) = &self.tls else {
            return Ok(Connection::new(stream, Peer::anonymous(address)));
        };
        let handshake = credentials
            .current()
            .connector
            .connect(peer.server_name()?, stream);
        let stream = within(HANDSHAKE_TIMEOUT, handshake).await?;
        Ok(Connection::new(stream, Peer::proven(address, peer.clone())))
    }

    #[cfg(feature = "server")]
    async fn admit(&self, stream: TcpStream, address: SocketAddr) -> io::Result<Connection> {
        let Some(credentials) = &self.tls else {
            stream.peek(&mut [0]).await?;
            return Ok(Connection::new(stream, Peer::anonymous(address)));
        };
        let stream = credentials.current().acceptor.accept(stream).await?;
        let certificate = stream
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first);
        let identity = certificate
            .and_then(Identity::of)
            .ok_or_else(|| io::Error::other(identity::UNNAMED))?;
        Ok(Connection::new(stream, Peer::proven(address, identity)))
    }
}

/// Opens a plain TCP connection. `tune` sets the socket up before it connects.
#[doc(hidden)]
pub async fn connect(
    address: &str,
    patience: Duration,
    tune: impl Fn(SockRef<'_>) -> io::Result<()>,
) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for candidate in tokio::net::lookup_host(address).await? {
        let socket = tcp_socket(candidate)?;
        tune(SockRef::from(&socket))?;
        outcome = within(patience, socket.connect(candidate)).await;
        if outcome.is_ok() {
            break;
        }
    }
    let stream = outcome?;
    // A dial to a closed local port can be given that same port, and so reach itself and block the
    // server's return.
    if stream.local_addr()? == stream.peer_addr()? {
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn tcp_socket(address: SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }
}

/// Gives up on `work` after `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let late = || {
        io::Error::new(
            io::ErrorKind::TimedOut,
            format!("no answer within {limit:?}"),
        )
    };
    timeout(limit, work).await.unwrap_or_else(|_| Err(late()))
}
