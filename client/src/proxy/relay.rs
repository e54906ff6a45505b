//! Moves bytes between a client's socket and the two flows of its connection.

use std::{
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use convoy_control::limits::RESET_GRACE;
use tokio::{
    io::{self, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use crate::{StreamReader, StreamWriter, stream::Broken};

/// Succeeds if the client was given the whole reply, so that its socket may be closed in the usual way.
pub(super) async fn relay(
    socket: &mut TcpStream,
    mut writer: StreamWriter,
    mut reader: StreamReader,
    request: TaskTrackerToken,
) -> io::Result<()> {
    let (mut from_client, to_client) = socket.split();
    let (reset, replied) = (AtomicBool::new(false), CancellationToken::new());
    let mut up = pin!(async {
        let sent = send_request(&mut from_client, &mut writer, &reset).await;
        drop(request);
        match sent {
            Ok(()) => Ok(()),
            Err(Broken::Local(error)) => {
                sleep(RESET_GRACE).await;
                Err(error)
            }
            // A target may stop reading and still finish its reply; any other failure ends the reply too.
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
    let mut down = pin!(async {
        let given = give_reply(&mut reader, to_client).await;
        replied.cancel();
        given
    });
    tokio::select! {
        sent = &mut up => {
            sent?;
            Ok(down.await?)
        }
        given = &mut down => match given {
            Ok(()) => up.await,
            Err(Broken::Stream(error)) => Err(error),
            Err(Broken::Local(error)) => {
                // A reset is reported once. After that, reading gives what looks like a clean end.
                reset.store(error.kind() == io::ErrorKind::ConnectionReset, Relaxed);
                let _ = timeout(RESET_GRACE, up).await;
                Err(error)
            }
        },
    }
}

async fn send_request(
    client: &mut ReadHalf<'_>,
    writer: &mut StreamWriter,
    reset: &AtomicBool,
) -> Result<(), Broken> {
    writer.write_from(client).await?;
    if reset.load(Relaxed) {
        return Err(Broken::Local(io::ErrorKind::ConnectionReset.into()));
    }
    writer.shutdown().await.map_err(Broken::Stream)
}

async fn give_reply(reader: &mut StreamReader, mut client: WriteHalf<'_>) -> Result<(), Broken> {
    reader.read_into(&mut client).await?;
    // The client has every byte, even if it has gone without waiting to hear that there are no more.
    let _ = client.shutdown().await;
    Ok(())
}
