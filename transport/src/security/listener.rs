//! Accepting connections, a bounded number of them, from peers that show who they are in time.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::Semaphore, task::JoinSet};

use super::{Connection, HANDSHAKE_TIMEOUT, Security, tcp_socket, within};

/// Sets up each accepted socket.
pub type Tune = fn(socket2::SockRef<'_>) -> io::Result<()>;

const HTTP_SILENCE: Duration = Duration::from_secs(30);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    security: Security,
    tune: Tune,
    places: Arc<Semaphore>,
    handshakes: JoinSet<Option<Connection>>,
}

impl Listener {
    /// Listens on `address`, and closes at once any connection past `limit`.
    pub fn bind(address: SocketAddr, security: &Security, limit: usize) -> io::Result<Self> {
        security.check_listen(address).map_err(io::Error::other)?;
        let bind = || {
            let socket = tcp_socket(address)?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        let socket = bind().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            security: security.clone(),
            tune: |_| Ok(()),
            places: Arc::new(Semaphore::new(limit)),
            handshakes: JoinSet::new(),
        })
    }

    pub fn tuned(self, tune: Tune) -> Self {
        Self { tune, ..self }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The next good connection. Handshakes run side by side, so a silent peer delays no other.
    pub async fn next(&mut self) -> Connection {
        loop {
            tokio::select! {
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = done {
                        return connection;
                    }
                }
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, peer)) => self.greet(stream, peer),
                    Err(error) => {
                        tracing::warn!("cannot accept a connection on {}: {error}", self.address);
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
    }

    fn greet(&mut self, stream: tokio::net::TcpStream, peer: SocketAddr) {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            return tracing::warn!(%peer, "refused a connection: {} is at its limit", self.address);
        };
        let (security, tune) = (self.security.clone(), self.tune);
        self.handshakes.spawn(async move {
            let admit = async {
                stream.set_nodelay(true)?;
                tune((&stream).into())?;
                security.admit(stream, peer).await
            };
            let admitted = within(HANDSHAKE_TIMEOUT, admit).await;
            let mut connection = admitted
                .inspect_err(|error| tracing::info!(%peer, "refused a connection: {error}"))
                .ok()?;
            connection.place = Some(place);
            Some(connection)
        });
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let connection = self.next().await.limit_silence(HTTP_SILENCE);
        let address = connection.peer().address;
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}
