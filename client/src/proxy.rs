//! Carries the TCP connections of unmodified programs as flows.

mod directory;
mod http;
mod refusal;
mod relay;
mod route;
mod socks;
mod usage;

use std::{pin::pin, sync::Arc, time::Duration};

use convoy_control::limits::NAME;
use convoy_transport::{
    check_address,
    security::{HANDSHAKE_TIMEOUT, within},
};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

pub use self::usage::ProxyUsage;
use self::{relay::relay, route::Router};
use crate::{Client, Error};

/// Once requests have arrived, replies that have been read need only a moment to be confirmed.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(1);
/// Accepting fails when file descriptors run out, and trying again at once would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// Frees the flows of a client whose machine has gone, without burdening an idle one.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

/// Where a [`Proxy`] sends connections.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProxyOptions {
    /// The host that connections start from. By default, the one whose daemon is on this machine.
    pub from: Option<String>,
    /// The host that connects to targets. A proxy with no `target` can go without, and pick the
    /// host that a client names.
    pub to: Option<String>,
    /// The `HOST:PORT` of every connection. Without it, the proxy speaks SOCKS5 and HTTP.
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

impl ProxyOptions {
    fn check(&self) -> Result<(), String> {
        if let Some(target) = &self.target {
            check_address(target)?;
            if self.to.is_none() {
                return Err("a target needs a host to reach it from".into());
            }
        }
        let name = self.coflow.as_deref().unwrap_or_default();
        if name.len() > NAME || name.contains(char::is_control) {
            return Err(format!(
                "a coflow's name is at most {NAME} bytes of printable text"
            ));
        }
        Ok(())
    }
}

/// Makes each connection that it accepts a pair of flows, and has a daemon connect onward.
pub struct Proxy {
    options: ProxyOptions,
    router: Router,
}

impl Client {
    /// Checks the options against the cluster.
    pub async fn proxy(&self, options: ProxyOptions) -> Result<Proxy, Error> {
        options.check().map_err(Error::Invalid)?;
        let router = Router::new(self, &options).await?;
        Ok(Proxy { options, router })
    }
}

impl Proxy {
    /// For Convoy's own command line, to read once `serve` has returned.
    #[doc(hidden)]
    pub fn usage(&self) -> Arc<ProxyUsage> {
        self.router.usage.clone()
    }

    /// Serves the clients of `listener`, which are not authenticated, until `stop` gives its
    /// result. What clients have sent then has `drain` to arrive, and connections still open after
    /// that are reset.
    pub async fn serve<T>(
        self,
        listener: TcpListener,
        stop: impl Future<Output = T>,
        drain: Duration,
    ) -> T {
        let max_connections = self.options.max_connections.max(1);
        let proxy = Arc::new(self);
        let senders = TaskTracker::new();
        let mut connections = JoinSet::new();
        let mut stop = pin!(stop);
        let result = loop {
            let accepted = tokio::select! {
                // A client that connected just before the stop is still served.
                biased;
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept(), if connections.len() < max_connections => accepted,
                result = &mut stop => break result,
            };
            match accepted {
                Ok((socket, peer)) => {
                    let proxy = proxy.clone();
                    let sending = senders.token();
                    connections.spawn(async move {
                        if let Err(error) = proxy.carry(socket, sending).await {
                            tracing::warn!("the connection from {peer} failed: {error}");
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    if let Ok(result) = timeout(ACCEPT_RETRY, &mut stop).await {
                        break result;
                    }
                }
            }
        };
        drop(listener);
        end_connections(connections, senders, drain).await;
        result
    }

    /// `sending` is held until the client has finished sending and all of it has arrived.
    async fn carry(&self, mut socket: TcpStream, sending: TaskTrackerToken) -> Result<(), Error> {
        self.router.usage.note_client();
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
        // Closing resets the connection, even if this process is killed, until it is known to have
        // ended well.
        SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;

        if let (Some(to), Some(target)) = (&self.options.to, &self.options.target) {
            let flows = self.router.open(to, target).await?;
            return Ok(relay(&mut socket, &[], flows, Some(sending)).await?);
        }
        let mut first_byte = [0];
        within(HANDSHAKE_TIMEOUT, socket.peek(&mut first_byte)).await?;
        if first_byte == [socks::VERSION] {
            socks::serve(&self.router, &mut socket, sending).await
        } else {
            http::serve(&self.router, socket, sending).await
        }
    }
}

async fn end_connections(mut connections: JoinSet<()>, senders: TaskTracker, drain: Duration) {
    senders.close();
    if timeout(drain, senders.wait()).await.is_err() {
        tracing::warn!(
            "reset {} connections whose clients' bytes had not all arrived",
            senders.len()
        );
    }
    let all_ended = async { while connections.join_next().await.is_some() {} };
    let _ = timeout(CONFIRMATION_WAIT, all_ended).await;
    connections.shutdown().await;
}
