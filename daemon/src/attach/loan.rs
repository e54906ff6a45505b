//! A client on this machine may lend its pipe or socket, so that its bytes need not pass through it.
//!
//! The client asks with `Lend`. The daemon answers with the random name of a Unix socket, to which
//! the client sends its descriptor and the flow's token. `Returned`, from either, ends the loan.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::OwnedFd,
        linux::net::SocketAddrExt,
        unix::net::{self, SocketAddr},
    },
};

use bytes::Bytes;
use convoy_control::{FlowId, Token, data::Frame};
use convoy_transport::security::{HANDSHAKE_TIMEOUT, within};
use futures_util::{SinkExt, StreamExt};
use rustix::{
    fs::FileType,
    io::{Errno, ReadWriteFlags, preadv2, pwritev2},
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketType, recvmsg,
        sockopt::{socket_domain, socket_type},
    },
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    net::UnixDatagram,
};

use super::Frames;
use crate::buffers::Buffer;

/// The offset that stands for a descriptor's own position.
const CURRENT: u64 = u64::MAX;

/// The client shares the descriptor's flags, so each call says for itself that it must not block.
pub(super) struct Loan {
    descriptor: AsyncFd<OwnedFd>,
}

impl Loan {
    /// Answers a client's `Lend`, at `offset` in its stream. Gives nothing if the stream must go on
    /// in frames.
    pub(super) async fn take(
        frames: &mut Frames,
        (flow, token): (FlowId, Token),
        offset: u64,
        interest: Interest,
    ) -> io::Result<Option<Self>> {
        let Ok((socket, name)) = listen() else {
            give_back(frames, flow, offset, Some(Errno::NOTSUP.into())).await?;
            return Ok(None);
        };
        frames.send(Frame::Lend { flow, name }).await?;
        let descriptor = tokio::select! {
            received = within(HANDSHAKE_TIMEOUT, receive(&socket, token)) => received?,
            frame = frames.next() => return match frame.transpose()? {
                // It is in another network namespace.
                Some(Frame::Returned { .. }) => Ok(None),
                _ => Err(io::ErrorKind::UnexpectedEof.into()),
            },
        };
        #[expect(
            deprecated,
            reason = "it is unsound only for what does not own its descriptor"
        )]
        let watch = |descriptor| AsyncFd::with_interest(descriptor, interest).ok();
        let Some(descriptor) = descriptor.filter(is_plain).and_then(watch) else {
            give_back(frames, flow, offset, Some(Errno::NOTSUP.into())).await?;
            return Ok(None);
        };
        Ok(Some(Self { descriptor }))
    }

    /// The next bytes, or none at the end.
    pub(super) async fn read(&self) -> io::Result<Bytes> {
        let read = |descriptor: &OwnedFd| {
            Buffer::read(|room| {
                Ok(preadv2(
                    descriptor,
                    &mut [IoSliceMut::new(room)],
                    CURRENT,
                    ReadWriteFlags::NOWAIT,
                )?)
            })
        };
        self.descriptor
            .async_io(Interest::READABLE | Interest::ERROR, read)
            .await
    }

    /// Writes some of `pieces`, and says how much.
    pub(super) async fn write(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let write = |descriptor: &OwnedFd| {
            Ok(pwritev2(
                descriptor,
                pieces,
                CURRENT,
                ReadWriteFlags::NOWAIT,
            )?)
        };
        self.descriptor
            .async_io(Interest::WRITABLE | Interest::ERROR, write)
            .await
    }
}

/// Tells the client how far its stream has got, and of the `error` that its descriptor gave.
pub(super) async fn give_back(
    frames: &mut Frames,
    flow: FlowId,
    offset: u64,
    error: Option<io::Error>,
) -> io::Result<()> {
    let errno = error.map(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO));
    let errno = errno.map_or(0, Errno::raw_os_error);
    frames
        .send(Frame::Returned {
            flow,
            offset,
            errno,
        })
        .await
}

fn listen() -> io::Result<(UnixDatagram, Bytes)> {
    let mut random = [0; size_of::<u128>()];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let name = format!("convoy-loan-{:032x}", u128::from_le_bytes(random));
    let socket = net::UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    socket.set_nonblocking(true)?;
    Ok((UnixDatagram::from_std(socket)?, name.into()))
}

/// Any local program can find the socket, so only what comes with the token counts. It comes without
/// a descriptor if this process may open no more.
async fn receive(socket: &UnixDatagram, token: Token) -> io::Result<Option<OwnedFd>> {
    loop {
        let mut shown = Token::default();
        let receive = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let body = &mut [IoSliceMut::new(&mut shown.0)];
            recvmsg(socket, body, &mut control, RecvFlags::CMSG_CLOEXEC)?;
            Ok(control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            }))
        };
        let descriptor = socket.async_io(Interest::READABLE, receive).await?;
        if shown == token {
            return Ok(descriptor);
        }
    }
}

/// A pipe or a TCP socket. What is written to anything else might carry this process's rights.
fn is_plain(descriptor: &OwnedFd) -> bool {
    match socket_domain(descriptor) {
        Ok(AddressFamily::INET | AddressFamily::INET6) => {
            socket_type(descriptor) == Ok(SocketType::STREAM)
        }
        Ok(_) => false,
        Err(_) => {
            let stat = rustix::fs::fstat(descriptor);
            stat.is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo)
        }
    }
}
