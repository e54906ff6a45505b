//! Forwarded connections in a shared coflow, to a server on each host that sends back what it gets.

use std::sync::{Arc, OnceLock};

use convoy_client::{Client, Flow, Submission};
use tokio::{
    io::{self, AsyncReadExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Incomplete, PAYLOAD_SIZE, Transfer, Workload, write_slowly};
use crate::bench::{Error, chaos::clients::HostClient};

/// Each host has its own loopback, where nothing else listens.
pub(in crate::bench::chaos) const ECHO_ADDRESS: &str = "127.0.0.1:7";
const SHARED_COFLOW: &str = "connections";

pub(super) struct EchoServer {
    /// The length of the first request that was cut short, but ended as if it were whole.
    false_end: Arc<OnceLock<u64>>,
    _accepting: AbortOnDropHandle<()>,
}

impl EchoServer {
    pub(super) async fn start(host: &HostClient) -> Result<Self, Error> {
        let listener = host.spawn(TcpListener::bind(ECHO_ADDRESS)).await??;
        let false_end = Arc::new(OnceLock::new());
        Ok(Self {
            _accepting: host.spawn(accept(listener, false_end.clone())),
            false_end,
        })
    }
}

async fn accept(listener: TcpListener, false_end: Arc<OnceLock<u64>>) {
    while let Ok((socket, _)) = listener.accept().await {
        tokio::spawn(echo(socket, false_end.clone()));
    }
}

async fn echo(mut socket: TcpStream, false_end: Arc<OnceLock<u64>>) {
    let (mut reader, mut writer) = socket.split();
    let echoed = io::copy(&mut reader, &mut writer).await;
    if let Ok(length) = echoed
        && length != PAYLOAD_SIZE as u64
    {
        false_end.get_or_init(|| length);
    }
}

impl Workload<'_> {
    pub(super) async fn connect(&self, transfer: &Transfer) -> Result<(), Incomplete> {
        let payload = self.payload(transfer);
        let source = &self.hosts[transfer.source].client;
        let client = source.client.clone();
        let call = call(client, transfer.host_names(), payload.clone());
        let reply = source.spawn(call).await?;

        let server = &self.hosts[transfer.destination].echo_server;
        if let Some(length) = server.false_end.get() {
            let problem = format!("or an earlier request ended cleanly after only {length} bytes");
            return Err(transfer.violation(&problem));
        }
        if reply? != payload {
            return Err(transfer.violation("ended well, with a wrong reply"));
        }
        Ok(())
    }
}

/// Makes the calls that `convoy forward` makes for a connection. It would turn their errors into a
/// reset, which hides whether the connection was refused or failed.
async fn call(
    client: Client,
    [from, to]: [String; 2],
    request: Vec<u8>,
) -> Result<Vec<u8>, Incomplete> {
    let flows = Flow::connection(&from, &to, ECHO_ADDRESS);
    let submission = Submission::new(flows).name(SHARED_COFLOW).shared();
    let accepted = client.submit(submission).await?;
    let mut reader = client.reader(accepted.stream(1)).await?;
    let writer = client.writer(accepted.stream(0)).await?;

    let mut reply = Vec::new();
    tokio::try_join!(
        write_slowly(writer, &request),
        reader.read_to_end(&mut reply)
    )?;
    Ok(reply)
}
