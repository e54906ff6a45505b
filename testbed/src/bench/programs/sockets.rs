//! Senders and receivers on plain TCP sockets, which know nothing of Convoy.

use std::{
    io,
    net::Ipv4Addr,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Handle,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use super::Site;
use crate::{Node, bench::Error};

const CHUNK: usize = 256 << 10;
static ZEROS: [u8; CHUNK] = [0; CHUNK];

/// A thread on each host, which drops whatever arrives at some ports.
pub(super) struct Sockets {
    hosts: Vec<Host>,
    _threads: DropGuard,
}

struct Host {
    runtime: Handle,
    address: Ipv4Addr,
    received: Arc<AtomicU64>,
}

/// So many bytes from one host to another, on a connection of their own.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) bytes: u64,
}

/// A transfer under way, which ends when it is dropped.
pub(super) type Sending = AbortOnDropHandle<io::Result<()>>;

/// The rule that makes a coflow of the connections to a port.
pub(super) fn rule(port: u16) -> String {
    format!("port {port}=port:{port}")
}

impl Sockets {
    pub(super) async fn listen(site: &Site, ports: Range<u16>) -> Result<Self, Error> {
        let network = site.network()?;
        let done = CancellationToken::new();
        let mut sockets = Self {
            hosts: Vec::new(),
            _threads: done.clone().drop_guard(),
        };
        for node in (0..site.hosts).map(Node::Host) {
            let host = Host {
                runtime: network.runtime(node, done.clone()).await?,
                address: network.address(node),
                received: Arc::default(),
            };
            for port in ports.clone() {
                let binding = host.runtime.spawn(TcpListener::bind((host.address, port)));
                let receiving = receive(binding.await??, host.received.clone());
                host.runtime.spawn(receiving);
            }
            sockets.hosts.push(host);
        }
        Ok(sockets)
    }

    /// The bytes that have arrived at a host so far.
    pub(super) fn received(&self, host: usize) -> u64 {
        self.hosts[host].received.load(Ordering::Relaxed)
    }

    pub(super) fn start(&self, transfer: Transfer, port: u16) -> Sending {
        let sending = send(self.hosts[transfer.to].address, port, transfer.bytes);
        AbortOnDropHandle::new(self.hosts[transfer.from].runtime.spawn(sending))
    }

    /// Makes the transfers side by side, and says how long it was until all had arrived.
    pub(super) async fn time(
        &self,
        transfers: impl IntoIterator<Item = Transfer>,
        port: u16,
    ) -> Result<Duration, Error> {
        let began = Instant::now();
        let started = transfers.into_iter().map(|one| self.start(one, port));
        for outcome in try_join_all(started).await? {
            outcome?;
        }
        Ok(began.elapsed())
    }
}

async fn receive(listener: TcpListener, received: Arc<AtomicU64>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let received = received.clone();
        tokio::spawn(async move {
            let mut buffer = Vec::with_capacity(CHUNK);
            while let Ok(count @ 1..) = stream.read_buf(&mut buffer).await {
                received.fetch_add(count as u64, Ordering::Relaxed);
                buffer.clear();
            }
        });
    }
}

/// Returns once the receiver has read it all, and closed its end.
async fn send(address: Ipv4Addr, port: u16, bytes: u64) -> io::Result<()> {
    let mut stream = TcpStream::connect((address, port)).await?;
    // If this is dropped half way, what is still in the socket goes with it.
    stream.set_zero_linger()?;
    let mut left = bytes;
    while left > 0 {
        let length = left.min(CHUNK as u64);
        stream.write_all(&ZEROS[..length as usize]).await?;
        left -= length;
    }
    stream.shutdown().await?;
    stream.read_to_end(&mut Vec::new()).await?;
    Ok(())
}
