//! The task of a forwarded connection's far end: this daemon's own connection to the target.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use convoy_control::{
    Failure, FailureCode, Outcome,
    daemon::Target,
    data::{Piece, reasons},
    limits::RESET_GRACE,
};
use convoy_transport::security::{connect, within};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::AsyncWriteExt,
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    time::{Instant, sleep_until},
};

use crate::{
    allowed::permitted,
    buffers::Buffer,
    config::Config,
    endpoint::{Handle, Sink, Source},
    pieces,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

pub(crate) struct Forwarding {
    pub(crate) config: Arc<Config>,
    pub(crate) target: Target,
    /// The sink of what the client sends.
    pub(crate) request: Handle,
    /// The source of what the target answers.
    pub(crate) reply: Handle,
}

impl Forwarding {
    /// Delivers the request to the target, and sends back what that answers.
    pub(crate) async fn run(self) {
        if let Err(failure) = self.carry().await {
            self.request.fail(failure.clone());
            self.reply.fail(failure);
        }
    }

    async fn carry(&self) -> Outcome {
        let mut request = Sink(self.request.clone());
        // The target is not disturbed for a client that never comes, and one that does come hears
        // of a refusal.
        let first = tokio::select! {
            biased;
            failure = self.reply.failure() => return Err(failure),
            first = request.next() => first?,
        };
        let mut stream = self.dial().await?;
        let (reader, writer) = stream.split();
        let write_saw_reset = AtomicBool::new(false);

        let up = async {
            let delivered = tokio::select! {
                biased;
                failure = self.request.failure() => return Err(failure),
                delivered = deliver(first, request, writer) => delivered?,
            };
            // A target may stop reading and still have more to say, so the reply goes on.
            if let Err(error) = delivered {
                write_saw_reset.store(error.kind() != io::ErrorKind::BrokenPipe, Relaxed);
                self.request.fail(self.broken(&error));
            }
            Ok(())
        };
        let down = async {
            let collected = tokio::select! {
                biased;
                failure = self.reply.failure() => return Err(failure),
                collected = collect(reader, Source(self.reply.clone()), &write_saw_reset) => collected?,
            };
            collected.map_err(|error| self.broken(&error))?;
            self.reply.outcome().await
        };
        tokio::try_join!(up, down)?;
        SockRef::from(&stream)
            .set_linger(None)
            .map_err(|error| self.broken(&error))
    }

    async fn dial(&self) -> Result<TcpStream, Failure> {
        let name = &self.config.name;
        let target = &self.target.address;
        let tenant = self.target.tenant.as_deref();
        let Some(listed) = permitted(&self.config.forward_targets(tenant), name, target) else {
            let flag = match tenant {
                Some(tenant) => format!("--grant {tenant}=forward:{target}"),
                None => format!("--allow-forward {target}"),
            };
            let reason = format!(
                "host {name:?} {} {target}; start its daemon with {flag}",
                reasons::NOT_ALLOWED
            );
            return Err(Failure::new(FailureCode::TargetNotAllowed, reason));
        };
        within(CONNECT_TIMEOUT, connect(&listed, CONNECT_TIMEOUT, tune))
            .await
            .map_err(|error| {
                let (code, cause) = match error.kind() {
                    io::ErrorKind::ConnectionRefused => {
                        (FailureCode::TargetRefused, reasons::REFUSED.into())
                    }
                    _ => (FailureCode::TargetUnreachable, error.to_string()),
                };
                Failure::new(
                    code,
                    format!("host {name:?} cannot connect to {target}: {cause}"),
                )
            })
    }

    fn broken(&self, error: &io::Error) -> Failure {
        let reason = format!("the connection to {} broke: {error}", self.target.address);
        Failure::new(FailureCode::TargetUnreachable, reason)
    }
}

fn tune(socket: SockRef<'_>) -> io::Result<()> {
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    // Closing resets the connection, even if this process is killed, until it is known to have
    // ended well. Otherwise the target could take a request cut short for a whole one.
    socket.set_linger(Some(Duration::ZERO))
}

/// Writes the request to the target. The outer error is the flow's, and the inner the socket's.
async fn deliver(
    first: Piece,
    mut request: Sink,
    mut writer: WriteHalf<'_>,
) -> Result<io::Result<()>, Failure> {
    let mut piece = first;
    let mut length = 0;
    while piece != Piece::End {
        if let Piece::Data(bytes) = piece {
            let batch = request.with_more_data(bytes);
            let count: usize = batch.iter().map(Bytes::len).sum();
            if let Err(error) = pieces::write_all(&mut writer, &mut batch.into()).await {
                return Ok(Err(error));
            }
            length += count as u64;
            request.consumed(count);
        }
        piece = request.next().await?;
    }
    // The target has every byte, even if it has closed without waiting to hear that there are no
    // more.
    let _ = writer.shutdown().await;
    request.complete(length);
    Ok(Ok(()))
}

/// Reads the target's reply. The outer error is the flow's, and the inner the socket's.
async fn collect(
    reader: ReadHalf<'_>,
    mut reply: Source,
    write_saw_reset: &AtomicBool,
) -> Result<io::Result<()>, Failure> {
    // This tells the client that the target has accepted the connection.
    reply.supply(Bytes::new());
    loop {
        reply.room().await?;
        let last_supplied = Instant::now();
        let error = match read(&reader).await {
            Ok(bytes) if !bytes.is_empty() => {
                reply.supply(bytes);
                continue;
            }
            // A socket reports a reset once. After that, reading gives a false clean end.
            Ok(_) if write_saw_reset.load(Relaxed) => io::ErrorKind::ConnectionReset.into(),
            Ok(_) => {
                reply.finish();
                return Ok(Ok(()));
            }
            Err(error) => error,
        };
        sleep_until(last_supplied + RESET_GRACE).await;
        return Ok(Err(error));
    }
}

/// The next bytes, or none at the end. A connection holds no buffer while it waits.
async fn read(reader: &ReadHalf<'_>) -> io::Result<Bytes> {
    loop {
        reader.readable().await?;
        match Buffer::read(|room| reader.try_read(room)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            other => return other,
        }
    }
}
