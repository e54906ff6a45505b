//! Moves bytes between a client's socket and the two flows of its connection.

use std::{
    os::fd::{AsFd, BorrowedFd},
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use convoy_control::limits::RESET_GRACE;
use socket2::SockRef;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt, Chain},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::route::Flows;
use crate::{StreamReader, StreamWriter, stream::Broken};

/// What has been read ahead, and then the socket.
type FromClient<'a> = Chain<&'a [u8], ReadHalf<'a>>;

/// Carries a connection to its end. `read_ahead` has already been taken from the socket, and is
/// sent first. The socket closes without a reset only if the client was given the whole reply.
pub(super) async fn relay(
    socket: &mut TcpStream,
    read_ahead: &[u8],
    flows: Flows,
    sending: Option<TaskTrackerToken>,
) -> io::Result<()> {
    let (from_client, to_client) = socket.split();
    copy_both_ways(read_ahead.chain(from_client), to_client, flows, sending).await?;
    SockRef::from(&*socket).set_linger(None)
}

async fn copy_both_ways(
    mut from_client: FromClient<'_>,
    to_client: WriteHalf<'_>,
    mut flows: Flows,
    sending: Option<TaskTrackerToken>,
) -> io::Result<()> {
    let client_was_reset = AtomicBool::new(false);
    let replied = CancellationToken::new();
    let mut upload = pin!(async {
        let sent = send_request(
            &mut from_client,
            &mut flows.request,
            &client_was_reset,
            &replied,
        )
        .await;
        drop(sending);
        match sent {
            Ok(()) => Ok(()),
            Err(Broken::Local(error)) => {
                sleep(RESET_GRACE).await;
                Err(error)
            }
            // A target may stop reading and still finish its reply; any other failure ends the
            // reply too.
            Err(Broken::Stream(_)) => {
                // Meanwhile a client that writes before it reads must not block.
                replied
                    .run_until_cancelled(io::copy(&mut from_client, &mut io::sink()))
                    .await;
                sleep(RESET_GRACE).await;
                Ok(())
            }
        }
    });
    let mut download = pin!(async {
        let delivered = deliver_reply(&mut flows.reply, to_client).await;
        replied.cancel();
        delivered
    });
    tokio::select! {
        sent = &mut upload => {
            sent?;
            Ok(download.await?)
        }
        delivered = &mut download => match delivered {
            Ok(()) => upload.await,
            Err(Broken::Stream(error)) => Err(error),
            Err(Broken::Local(error)) => {
                // A reset is reported once. After that, reading gives what looks like a clean end.
                let was_reset = error.kind() == io::ErrorKind::ConnectionReset;
                client_was_reset.store(was_reset, Relaxed);
                let _ = timeout(RESET_GRACE, upload).await;
                Err(error)
            }
        },
    }
}

async fn send_request(
    client: &mut FromClient<'_>,
    request: &mut StreamWriter,
    client_was_reset: &AtomicBool,
    replied: &CancellationToken,
) -> Result<(), Broken> {
    request.write_from(client, descriptor).await?;
    let (_, socket) = client.get_ref();
    if socket.peer_addr().is_err() {
        // A daemon that is writing the reply may have met a reset, and has yet to say so.
        let _ = timeout(RESET_GRACE, replied.cancelled()).await;
    }
    if client_was_reset.load(Relaxed) {
        return Err(Broken::Local(io::ErrorKind::ConnectionReset.into()));
    }
    request.shutdown().await.map_err(Broken::Stream)
}

fn descriptor<'a>(client: &'a FromClient<'_>) -> Option<BorrowedFd<'a>> {
    let (read_ahead, socket) = client.get_ref();
    read_ahead.is_empty().then(|| socket.as_ref().as_fd())
}

async fn deliver_reply(reply: &mut StreamReader, mut client: WriteHalf<'_>) -> Result<(), Broken> {
    reply
        .read_into(&mut client, |client| Some(client.as_ref().as_fd()))
        .await?;
    // The client has every byte, even if it has gone without waiting to hear that there are no
    // more.
    let _ = client.shutdown().await;
    Ok(())
}
