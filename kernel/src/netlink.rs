//! Requests to the kernel over netlink, and its answers.
//!
//! The numbers of messages and attributes are those of Linux's headers, and keep their names.

use std::io;

use netlink_packet_core::{
    DefaultMessage, EmitWriter, Emitable, EncodeError, NLA_F_NESTED, NLM_F_DUMP, NLM_F_REQUEST,
    NetlinkHeader, NetlinkMessage, NetlinkPayload, Nla, NlasIterator,
};
use rustix::{
    io::Errno,
    net::{RecvFlags, recv, sockopt},
};

/// The kernel fills at most 32 KiB of a dump at a time.
const RECEIVE_BYTES: usize = 64 << 10;
/// A transaction of nftables must be sent whole, and one may hold every peer or program.
const SEND_BYTES: usize = 8 << 20;
const ALIGNMENT: usize = 4;

/// Why the kernel did not do as asked.
#[derive(Debug, thiserror::Error)]
#[error("{cause}{detail}")]
pub(crate) struct Refusal {
    cause: io::Error,
    /// The kernel's own words, if it had any.
    detail: String,
}

impl Refusal {
    pub(crate) fn errno(&self) -> Option<Errno> {
        Errno::from_io_error(&self.cause)
    }
}

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Self {
        Self {
            cause,
            detail: String::new(),
        }
    }
}

pub(crate) enum Attribute {
    Value(u16, Vec<u8>),
    Nested(u16, Vec<Attribute>),
}

impl Attribute {
    pub(crate) fn new(kind: u16, value: impl Into<Vec<u8>>) -> Self {
        Self::Value(kind, value.into())
    }

    pub(crate) fn text(kind: u16, text: &str) -> Self {
        Self::new(kind, [text.as_bytes(), &[0]].concat())
    }

    /// A number in network byte order, as nftables takes all of its own.
    pub(crate) fn number(kind: u16, number: u32) -> Self {
        Self::new(kind, number.to_be_bytes())
    }
}

impl Nla for Attribute {
    fn kind(&self) -> u16 {
        match self {
            Self::Value(kind, _) => *kind,
            Self::Nested(kind, _) => kind | NLA_F_NESTED,
        }
    }

    fn emit_value(&self, out: &mut EmitWriter<'_>) -> Result<(), EncodeError> {
        match self {
            Self::Value(_, value) => out.append(value),
            Self::Nested(_, attributes) => Emitable::emit_value(attributes, out)?,
        }
        Ok(())
    }
}

pub(crate) struct Request {
    pub(crate) kind: u16,
    pub(crate) flags: u16,
    /// The fixed part, which each kind of request has before its attributes.
    pub(crate) head: Vec<u8>,
    pub(crate) attributes: Vec<Attribute>,
}

impl Request {
    fn emit(self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let mut body = self.head;
        self.attributes.emit(&mut body)?;
        let header = NetlinkHeader::new(NLM_F_REQUEST | self.flags, 0, 0);
        let payload = NetlinkPayload::InnerMessage(DefaultMessage::new(self.kind, body));
        NetlinkMessage::new(header, payload).emit(out)
    }
}

pub(crate) struct Socket {
    socket: netlink_sys::Socket,
    buffer: Vec<u8>,
}

impl Socket {
    pub(crate) fn open(protocol: isize) -> Result<Self, Refusal> {
        let mut socket = netlink_sys::Socket::new(protocol)?;
        socket.bind_auto()?;
        socket.set_ext_ack(true)?;
        socket.set_cap_ack(true)?;
        // Without the right to do this, only a very large transaction is refused.
        let _ = sockopt::set_socket_send_buffer_size_force(&socket, SEND_BYTES);
        Ok(Self {
            socket,
            buffer: vec![0; RECEIVE_BYTES],
        })
    }

    /// Sends requests, and returns the bodies of their answers, or else the first refusal.
    ///
    /// The kernel answers within the call that sends a request, and goes on with a dump within the
    /// call that reads its last part. So nothing is ever waited for.
    pub(crate) fn call(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<Vec<DefaultMessage>, Refusal> {
        let mut bytes = Vec::new();
        for request in requests {
            request.emit(&mut bytes).map_err(io::Error::other)?;
        }
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        self.socket.send(&bytes, 0)?;
        let mut answers = Answers::default();
        while !answers.is_done {
            match recv(&self.socket, &mut *self.buffer, RecvFlags::DONTWAIT) {
                Ok((length, _)) => answers.read(&self.buffer[..length])?,
                Err(Errno::AGAIN) => break,
                // Some refusals did not fit. The first, which is the one that counts, did.
                Err(Errno::NOBUFS) => {}
                Err(errno) => return Err(io::Error::from(errno).into()),
            }
        }
        answers.refusal.map_or(Ok(answers.bodies), Err)
    }

    /// Asks for everything of a kind.
    pub(crate) fn dump(&mut self, mut request: Request) -> Result<Vec<DefaultMessage>, Refusal> {
        request.flags |= NLM_F_DUMP;
        self.call([request])
    }
}

#[derive(Default)]
struct Answers {
    bodies: Vec<DefaultMessage>,
    refusal: Option<Refusal>,
    /// A dump has ended.
    is_done: bool,
}

impl Answers {
    fn read(&mut self, mut datagram: &[u8]) -> io::Result<()> {
        while !datagram.is_empty() {
            let message = NetlinkMessage::deserialize(datagram).map_err(io::Error::other)?;
            let length = (message.header.length as usize).next_multiple_of(ALIGNMENT);
            datagram = datagram.get(length..).unwrap_or_default();
            match message.payload {
                NetlinkPayload::InnerMessage(body) => self.bodies.push(body),
                NetlinkPayload::Done(_) => self.is_done = true,
                NetlinkPayload::Error(error) if !error.is_ack() => {
                    let detail = error.extended_ack_message();
                    self.refusal.get_or_insert(Refusal {
                        cause: error.to_io(),
                        detail: detail.map(|text| format!(" ({text})")).unwrap_or_default(),
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The values of the attributes of one kind.
pub(crate) fn all(attributes: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    let every = NlasIterator::new(attributes).into_iter().flatten();
    every
        .filter(move |attribute| attribute.kind_bare() == kind)
        .map(|attribute| attribute.value())
}

/// The value at a path of nested attributes.
pub(crate) fn find<'a>(attributes: &'a [u8], path: &[u16]) -> Option<&'a [u8]> {
    path.iter()
        .try_fold(attributes, |within, &kind| all(within, kind).next())
}

/// The bytes of a structure's field.
pub(crate) fn field<const N: usize>(structure: &[u8], offset: usize) -> Option<[u8; N]> {
    structure.get(offset..)?.first_chunk().copied()
}

/// A string, without the zero that ends it.
pub(crate) fn text(value: &[u8]) -> String {
    String::from_utf8_lossy(value)
        .trim_end_matches('\0')
        .to_owned()
}
