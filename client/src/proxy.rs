//! Carries the TCP connections of unmodified programs as flows.

mod directory;
mod relay;
mod socks;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use convoy_control::limits::NAME;
use convoy_transport::{
    check_address,
    security::{HANDSHAKE_TIMEOUT, within},
};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use self::{directory::Directory, relay::relay};
use crate::{Client, Error, Flow, StreamReader, StreamWriter, Submission};

/// Once requests have arrived, replies that have been read need only a moment to be confirmed.
const SETTLE: Duration = Duration::from_secs(1);
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

/// Where a [`Proxy`] sends connections.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProxyOptions {
    /// The host that connections start from. By default, the one whose daemon is on this machine.
    pub from: Option<String>,
    /// The host that connects to targets. A SOCKS5 proxy can go without, and pick the host that a client names.
    pub to: Option<String>,
    /// The `HOST:PORT` of every connection. Without it, the proxy speaks SOCKS5.
    pub target: Option<String>,
    /// The shared coflow that connections join. Without it, each is a coflow of its own.
    pub coflow: Option<String>,
    /// Further clients wait to be accepted.
    pub max_connections: usize,
}

impl Default for ProxyOptions {
    fn default() -> Self {
        Self {
            from: None,
            to: None,
            target: None,
            coflow: None,
            max_connections: 1024,
        }
    }
}

/// Makes each connection that it accepts a pair of flows, and has a daemon connect onward.
pub struct Proxy {
    client: Client,
    from: String,
    options: ProxyOptions,
    directory: Directory,
}

impl Client {
    /// Checks the options against the cluster.
    pub async fn proxy(&self, options: ProxyOptions) -> Result<Proxy, Error> {
        if let Some(target) = &options.target {
            check_address(target).map_err(Error::Invalid)?;
            options
                .to
                .as_ref()
                .ok_or_else(|| Error::Invalid("a target needs a host to reach it from".into()))?;
        }
        if options
            .coflow
            .as_ref()
            .is_some_and(|name| name.len() > NAME || name.contains(char::is_control))
        {
            return Err(Error::Invalid(format!(
                "a coflow's name is at most {NAME} bytes of printable text"
            )));
        }
        let from = match &options.from {
            Some(from) => from.clone(),
            None => self.local_host().await?,
        };
        let directory = Directory::new(self.clone());
        for host in [&from].into_iter().chain(&options.to) {
            directory.expect(host).await?;
        }
        Ok(Proxy {
            client: self.clone(),
            from,
            options,
            directory,
        })
    }
}

impl Proxy {
    /// Serves the clients of `listener`, which are not authenticated, until `stop` gives its result. What clients
    /// have sent then has `drain` to arrive, and connections still open after that are reset.
    pub async fn serve<T>(
        self,
        listener: TcpListener,
        stop: impl Future<Output = T>,
        drain: Duration,
    ) -> T {
        let (proxy, requests, mut connections) =
            (Arc::new(self), TaskTracker::new(), JoinSet::new());
        let admit = |connections: &mut JoinSet<()>, socket, peer: SocketAddr| {
            let (proxy, request) = (proxy.clone(), requests.token());
            connections.spawn(async move {
                if let Err(error) = proxy.carry(socket, request).await {
                    tracing::warn!("the connection from {peer} failed: {error}");
                }
            });
        };
        let mut stop = std::pin::pin!(stop);
        let result = loop {
            tokio::select! {
                // A client that connected just before the stop is still served.
                biased;
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < proxy.options.max_connections.max(1) => {
                    match accepted {
                        Ok((socket, peer)) => admit(&mut connections, socket, peer),
                        Err(error) => {
                            tracing::warn!("cannot accept a connection: {error}");
                            if let Ok(result) = timeout(Duration::from_millis(100), &mut stop).await {
                                break result;
                            }
                        }
                    }
                }
                result = &mut stop => break result,
            }
        };
        drop(listener);
        requests.close();
        if timeout(drain, requests.wait()).await.is_err() {
            tracing::warn!(
                "reset {} connections whose clients' bytes had not all arrived",
                requests.len()
            );
        }
        tokio::select! {
            () = async { while connections.join_next().await.is_some() {} } => {}
            () = sleep(SETTLE) => {}
        }
        connections.shutdown().await;
        result
    }

    /// `request` is held until the client has finished sending and all of it has arrived.
    async fn carry(&self, mut socket: TcpStream, request: TaskTrackerToken) -> Result<(), Error> {
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
        // Closing resets the connection, even if this process is killed, until it is known to have ended well.
        SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
        let (writer, reader) = match (&self.options.to, &self.options.target) {
            (Some(to), Some(target)) => self.connect(to, target).await?,
            _ => self.negotiate(&mut socket).await?,
        };
        relay(&mut socket, writer, reader, request).await?;
        Ok(SockRef::from(&socket).set_linger(None)?)
    }

    async fn negotiate(
        &self,
        socket: &mut TcpStream,
    ) -> Result<(StreamWriter, StreamReader), Error> {
        let (host, port) = within(HANDSHAKE_TIMEOUT, socks::request(socket)).await?;
        let connected = async {
            let to = match &self.options.to {
                Some(to) => to.clone(),
                None => self.directory.find(&host).await?,
            };
            let (writer, mut reader) = self.connect(&to, &format!("{host}:{port}")).await?;
            reader.connected().await?;
            Ok((writer, reader))
        };
        let connected = connected.await;
        let answered = socks::answer(socket, connected.as_ref().err()).await;
        connected.and_then(|ends| Ok(answered.map(|()| ends)?))
    }

    async fn connect(&self, to: &str, target: &str) -> Result<(StreamWriter, StreamReader), Error> {
        let name = self.options.coflow.clone().unwrap_or_default();
        let submission = Submission::new(Flow::connection(&self.from, to, target))
            .name(name)
            .shared();
        let flows = self.client.submit(submission).await?;
        // The target is dialled once the writer is there, so the reader comes first to hear how that went.
        let reader = self.client.reader(flows.stream(1)).await?;
        Ok((self.client.writer(flows.stream(0)).await?, reader))
    }
}
