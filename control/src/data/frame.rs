//! The frames on a daemon's data port, and their layout on the wire.
//!
//! A frame is a 29-byte header and a body. The header holds, big-endian: the kind (1 byte), the
//! body's length (4), a flow's number (8), a value (8) and a checksum (8). The checksum is XXH3-64
//! of the body, seeded with XXH3-64 of the 21 bytes before it, so it also catches bytes that land
//! in the wrong flow or place.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use twox_hash::XxHash3_64;

use crate::{Failure, FlowId, Token};

/// The length of a frame's header.
pub const HEADER: usize = 29;
/// The part of the header that comes before the checksum.
const CHECKED: usize = HEADER - size_of::<u64>();
/// The longest body.
pub const MAX_BODY: usize = 256 * 1024;
/// How far a sender may go before the first [`Frame::Ack`], in a flow that is not generated.
pub const FIRST_WINDOW: u64 = 256 * 1024;

/// A frame's first byte. No TLS record or HTTP request starts with one of these.
mod kind {
    pub(super) const HELLO: u8 = 0xC0;
    pub(super) const ATTACH: u8 = 0xC1;
    pub(super) const WELCOME: u8 = 0xC2;
    pub(super) const OPEN: u8 = 0xC3;
    pub(super) const REOPEN: u8 = 0xC4;
    pub(super) const RESUME: u8 = 0xC5;
    pub(super) const DATA: u8 = 0xC6;
    pub(super) const END: u8 = 0xC7;
    pub(super) const ACK: u8 = 0xC8;
    pub(super) const DONE: u8 = 0xC9;
    pub(super) const RETRY: u8 = 0xCA;
    pub(super) const FAIL: u8 = 0xCB;
    pub(super) const ANSWER: u8 = 0xCC;
    pub(super) const SERVE: u8 = 0xCD;
    pub(super) const LEND: u8 = 0xCE;
    pub(super) const RETURNED: u8 = 0xCF;
    pub(super) const ALL: std::ops::RangeInclusive<u8> = HELLO..=RETURNED;
}

#[derive(Debug, Clone, PartialEq)]
pub enum Frame {
    /// Opens a connection between daemons.
    Hello {
        protocol: u64,
        from: String,
        to: String,
    },
    /// Opens a connection from a client, to write a stream or to read it.
    Attach {
        flow: FlowId,
        token: Token,
        writing: bool,
    },
    /// The answer to a good `Hello` or `Attach`.
    Welcome,
    /// The same, to a client on the daemon's own machine, which may `Lend`. To an older client it is
    /// a plain `Welcome`.
    WelcomeLocal,
    /// Starts a flow. Its data follows at once.
    Open {
        flow: FlowId,
        token: Token,
    },
    /// Asks where to go on with a flow, of which the receiver had `confirmed` so much.
    Reopen {
        flow: FlowId,
        token: Token,
        confirmed: u64,
    },
    /// The answer to `Reopen`. For files, `held` says what is already on disk.
    Resume {
        flow: FlowId,
        offset: u64,
        held: Bytes,
    },
    Data {
        flow: FlowId,
        offset: u64,
        bytes: Bytes,
    },
    End {
        flow: FlowId,
        length: u64,
    },
    /// The receiver has taken everything before `confirmed`, and has room for everything before
    /// `limit`.
    Ack {
        flow: FlowId,
        confirmed: u64,
        limit: u64,
    },
    /// The flow has arrived whole.
    Done {
        flow: FlowId,
    },
    /// The receiver is not expecting these bytes. Reopen the flow in a while.
    Retry {
        flow: FlowId,
    },
    /// Ends the connection, for this reason.
    Fail {
        reason: String,
    },
    /// The next bytes of a receiver's answer to a survey of files.
    Answer {
        flow: FlowId,
        bytes: Bytes,
    },
    /// Opens a connection from a client that will read or write its own files, for one attempt of
    /// any flow of that flow's coflow.
    Serve {
        flow: FlowId,
        token: Token,
    },
    /// A client offers the daemon its descriptor. The daemon answers with where to send it.
    Lend {
        flow: FlowId,
        name: Bytes,
    },
    /// A loan is over, with the stream at `offset`. `errno` is the descriptor's error, or zero.
    Returned {
        flow: FlowId,
        offset: u64,
        errno: i32,
    },
}

impl Frame {
    /// The frames of an answer to a survey.
    pub fn answers(flow: FlowId, mut answer: Bytes) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let bytes = answer.split_to(answer.len().min(MAX_BODY));
            (!bytes.is_empty()).then_some(Self::Answer { flow, bytes })
        })
    }

    /// The header and the body, apart so that data need not be copied.
    pub fn into_parts(self) -> ([u8; HEADER], Bytes) {
        RawFrame::from(self).into_parts()
    }
}

/// Why bytes from a peer are not a frame. The connection cannot be used further.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    #[error("the peer does not speak Convoy's data protocol, or only one side uses TLS")]
    Foreign,
    #[error("a frame of {0} bytes is past the limit of {MAX_BODY}")]
    TooLong(usize),
    #[error("a frame's checksum is wrong")]
    Checksum,
    #[error("a frame is malformed")]
    Malformed,
}

/// What the front of a buffer holds.
#[derive(Debug)]
pub enum Parsed {
    Frame(RawFrame),
    /// The start of a frame, with its whole length once the header is there.
    Partial {
        length: Option<usize>,
    },
}

/// A frame's fields as they stand on the wire.
#[derive(Debug)]
pub struct RawFrame {
    kind: u8,
    flow: FlowId,
    value: u64,
    body: Bytes,
}

impl RawFrame {
    /// Takes one frame off the front of `buffer`, if all of it is there.
    pub fn parse(buffer: &mut BytesMut) -> Result<Parsed, FrameError> {
        if buffer
            .first()
            .is_some_and(|first| !kind::ALL.contains(first))
        {
            return Err(FrameError::Foreign);
        }
        let Some(mut fields) = buffer.get(..HEADER) else {
            return Ok(Parsed::Partial { length: None });
        };
        let kind = fields.get_u8();
        let body_length = fields.get_u32() as usize;
        let flow = FlowId(fields.get_u64());
        let value = fields.get_u64();
        let expected_checksum = fields.get_u64();
        if body_length > MAX_BODY {
            return Err(FrameError::TooLong(body_length));
        }
        let length = HEADER + body_length;
        let Some(body) = buffer.get(HEADER..length) else {
            return Ok(Parsed::Partial {
                length: Some(length),
            });
        };
        if checksum(&buffer[..CHECKED], body) != expected_checksum {
            return Err(FrameError::Checksum);
        }
        buffer.advance(HEADER);
        let body = buffer.split_to(body_length).freeze();
        Ok(Parsed::Frame(Self {
            kind,
            flow,
            value,
            body,
        }))
    }

    /// The header and the body, apart so that data need not be copied.
    pub fn into_parts(self) -> ([u8; HEADER], Bytes) {
        let mut header = [0; HEADER];
        let mut fields = &mut header[..];
        fields.put_u8(self.kind);
        fields.put_u32(self.body.len() as u32);
        fields.put_u64(self.flow.0);
        fields.put_u64(self.value);
        let checksum = checksum(&header[..CHECKED], &self.body);
        header[CHECKED..].copy_from_slice(&checksum.to_be_bytes());
        (header, self.body)
    }

    /// A [`Frame::Fail`] with the failure's code as its value, which older peers ignore.
    pub fn of_failure(failure: Failure) -> Self {
        let value = failure.code as u64;
        Self {
            value,
            ..Frame::Fail {
                reason: failure.reason,
            }
            .into()
        }
    }

    /// The failure that a [`Frame::Fail`] tells of.
    pub fn failure(&self) -> Option<Failure> {
        if self.kind != kind::FAIL {
            return None;
        }
        let code = i32::try_from(self.value).unwrap_or_default();
        Some(Failure::from_wire(code, self.text().ok()?.to_owned()))
    }

    fn token(&self) -> Result<Token, FrameError> {
        Ok(Token(self.array()?))
    }

    fn array<const N: usize>(&self) -> Result<[u8; N], FrameError> {
        self.body[..].try_into().or(Err(FrameError::Malformed))
    }

    fn text(&self) -> Result<&str, FrameError> {
        std::str::from_utf8(&self.body).or(Err(FrameError::Malformed))
    }
}

fn checksum(header: &[u8], body: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(header), body)
}

impl From<Frame> for RawFrame {
    fn from(frame: Frame) -> Self {
        const NO_FLOW: FlowId = FlowId(0);
        let raw = |kind, flow, value, body| Self {
            kind,
            flow,
            value,
            body,
        };
        let copy = Bytes::copy_from_slice;
        match frame {
            Frame::Hello { protocol, from, to } => raw(
                kind::HELLO,
                NO_FLOW,
                protocol,
                format!("{from} {to}").into(),
            ),
            Frame::Attach {
                flow,
                token,
                writing,
            } => raw(kind::ATTACH, flow, writing.into(), copy(&token.0)),
            Frame::Welcome => raw(kind::WELCOME, NO_FLOW, 0, Bytes::new()),
            Frame::WelcomeLocal => raw(kind::WELCOME, NO_FLOW, 1, Bytes::new()),
            Frame::Open { flow, token } => raw(kind::OPEN, flow, 0, copy(&token.0)),
            Frame::Reopen {
                flow,
                token,
                confirmed,
            } => raw(kind::REOPEN, flow, confirmed, copy(&token.0)),
            Frame::Resume { flow, offset, held } => raw(kind::RESUME, flow, offset, held),
            Frame::Data {
                flow,
                offset,
                bytes,
            } => raw(kind::DATA, flow, offset, bytes),
            Frame::End { flow, length } => raw(kind::END, flow, length, Bytes::new()),
            Frame::Ack {
                flow,
                confirmed,
                limit,
            } => raw(kind::ACK, flow, confirmed, copy(&limit.to_be_bytes())),
            Frame::Done { flow } => raw(kind::DONE, flow, 0, Bytes::new()),
            Frame::Retry { flow } => raw(kind::RETRY, flow, 0, Bytes::new()),
            Frame::Fail { reason } => raw(kind::FAIL, NO_FLOW, 0, reason.into()),
            Frame::Answer { flow, bytes } => raw(kind::ANSWER, flow, 0, bytes),
            Frame::Serve { flow, token } => raw(kind::SERVE, flow, 0, copy(&token.0)),
            Frame::Lend { flow, name } => raw(kind::LEND, flow, 0, name),
            Frame::Returned {
                flow,
                offset,
                errno,
            } => raw(kind::RETURNED, flow, offset, copy(&errno.to_be_bytes())),
        }
    }
}

impl TryFrom<RawFrame> for Frame {
    type Error = FrameError;

    fn try_from(raw: RawFrame) -> Result<Self, FrameError> {
        let RawFrame { flow, value, .. } = raw;
        Ok(match raw.kind {
            kind::HELLO => {
                let (from, to) = raw.text()?.split_once(' ').ok_or(FrameError::Malformed)?;
                Self::Hello {
                    protocol: value,
                    from: from.into(),
                    to: to.into(),
                }
            }
            kind::ATTACH => Self::Attach {
                flow,
                token: raw.token()?,
                writing: value != 0,
            },
            kind::WELCOME if value == 1 => Self::WelcomeLocal,
            kind::WELCOME => Self::Welcome,
            kind::OPEN => Self::Open {
                flow,
                token: raw.token()?,
            },
            kind::REOPEN => Self::Reopen {
                flow,
                token: raw.token()?,
                confirmed: value,
            },
            kind::RESUME => Self::Resume {
                flow,
                offset: value,
                held: raw.body,
            },
            kind::DATA => Self::Data {
                flow,
                offset: value,
                bytes: raw.body,
            },
            kind::END => Self::End {
                flow,
                length: value,
            },
            kind::ACK => Self::Ack {
                flow,
                confirmed: value,
                limit: u64::from_be_bytes(raw.array()?),
            },
            kind::DONE => Self::Done { flow },
            kind::RETRY => Self::Retry { flow },
            kind::FAIL => Self::Fail {
                reason: raw.text()?.into(),
            },
            kind::ANSWER => Self::Answer {
                flow,
                bytes: raw.body,
            },
            kind::SERVE => Self::Serve {
                flow,
                token: raw.token()?,
            },
            kind::LEND => Self::Lend {
                flow,
                name: raw.body,
            },
            kind::RETURNED => Self::Returned {
                flow,
                offset: value,
                errno: i32::from_be_bytes(raw.array()?),
            },
            _ => return Err(FrameError::Foreign),
        })
    }
}
