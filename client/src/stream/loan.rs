//! Lends a pipe or a socket to a daemon on this machine, which then reads or writes it itself.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{fd::BorrowedFd, unix::net::UnixDatagram},
};

use convoy_control::data::Frame;
use futures_util::SinkExt;
use rustix::{
    io::Errno,
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, sendmsg_addr},
};

use super::{Attachment, Broken};

/// A stream that has carried this much is worth the round trip of a loan.
const LEND_AFTER: u64 = 1 << 20;
/// A larger pipe wakes both its ends less often. Linux allows anyone this size.
const PIPE_SIZE: usize = 1 << 20;

/// Finds the descriptor of a stream's local end, which must have no buffer of its own.
pub(crate) type Lend<T> = fn(&T) -> Option<BorrowedFd<'_>>;

impl Attachment {
    /// Asks the daemon to take a descriptor, if it is time to. Says whether it has asked.
    pub(super) async fn offer_loan(&mut self, has_descriptor: bool) -> Result<bool, Broken> {
        if !(has_descriptor && self.may_lend && self.offset >= LEND_AFTER) {
            return Ok(false);
        }
        self.may_lend = false;
        let request = Frame::Lend {
            flow: self.flow,
            name: Default::default(),
        };
        self.frames.send(request).await.map_err(Broken::Stream)?;
        Ok(true)
    }

    /// Sends the descriptor to the socket that the daemon has named. Says whether that worked.
    pub(super) async fn lend(
        &mut self,
        descriptor: Option<BorrowedFd<'_>>,
        name: &[u8],
    ) -> Result<bool, Broken> {
        if descriptor.is_some_and(|descriptor| self.send_descriptor(descriptor, name).is_ok()) {
            return Ok(true);
        }
        let Self { flow, offset, .. } = *self;
        let refusal = Frame::Returned {
            flow,
            offset,
            errno: 0,
        };
        self.frames.send(refusal).await.map_err(Broken::Stream)?;
        Ok(false)
    }

    fn send_descriptor(&self, descriptor: BorrowedFd<'_>, name: &[u8]) -> io::Result<usize> {
        // It may be no pipe, or its user may be at the limit.
        let _ = rustix::pipe::fcntl_setpipe_size(descriptor, PIPE_SIZE);
        let descriptors = [descriptor];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let address = SocketAddrUnix::new_abstract_name(name)?;
        let body = [IoSlice::new(&self.token.0)];
        Ok(sendmsg_addr(
            UnixDatagram::unbound()?,
            &address,
            &body,
            &mut control,
            SendFlags::DONTWAIT,
        )?)
    }

    /// Goes on from where the daemon has got to. An error is the descriptor's own.
    pub(super) fn take_back(&mut self, offset: u64, errno: i32) -> Result<(), Broken> {
        self.offset = offset;
        // The daemon cannot use some descriptors, and on kernels before 6.4 any.
        if errno == 0 || errno == Errno::NOTSUP.raw_os_error() {
            return Ok(());
        }
        Err(Broken::Local(io::Error::from_raw_os_error(errno)))
    }
}
