//! The frames on a daemon's data port.
//!
//! A frame is a 29-byte header and a body. The header holds, big-endian: the kind (1 byte), the body's length
//! (4), a flow's number (8), a value (8) and a checksum (8). The checksum is XXH3-64 of the body, seeded with
//! XXH3-64 of the 21 bytes before it, so it also catches bytes that land in the wrong flow or place.

pub mod reasons;

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use convoy_control::{FlowId, Token};
use tokio_util::codec::{Decoder, Encoder};
use twox_hash::XxHash3_64;

pub const HEADER: usize = 29;
const CHECKED: usize = HEADER - 8;
/// The longest body.
pub const MAX_BODY: usize = 256 * 1024;
/// How far a sender may go before the receiver's first [`Frame::Ack`], in a flow that is not generated.
pub const FIRST_WINDOW: u64 = 256 * 1024;
/// The most that a connection reads at once.
const MAX_READ: usize = 2 * MAX_BODY + 1024;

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
    /// The receiver has taken everything before `confirmed`, and has room for everything before `limit`.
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
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

fn checksum(header: &[u8], body: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(header), body)
}

impl Frame {
    const KINDS: std::ops::RangeInclusive<u8> = 0xC0..=0xCB;

    /// The header and the body, apart so that data need not be copied.
    pub fn into_parts(self) -> ([u8; HEADER], Bytes) {
        let secret = |token: Token| Bytes::copy_from_slice(&token.0);
        let (none, empty) = (FlowId(0), Bytes::new());
        let (kind, flow, value, body) = match self {
            Self::Hello { protocol, from, to } => {
                (0xC0, none, protocol, format!("{from} {to}").into())
            }
            Self::Attach {
                flow,
                token,
                writing,
            } => (0xC1, flow, writing.into(), secret(token)),
            Self::Welcome => (0xC2, none, 0, empty),
            Self::Open { flow, token } => (0xC3, flow, 0, secret(token)),
            Self::Reopen {
                flow,
                token,
                confirmed,
            } => (0xC4, flow, confirmed, secret(token)),
            Self::Resume { flow, offset, held } => (0xC5, flow, offset, held),
            Self::Data {
                flow,
                offset,
                bytes,
            } => (0xC6, flow, offset, bytes),
            Self::End { flow, length } => (0xC7, flow, length, empty),
            Self::Ack {
                flow,
                confirmed,
                limit,
            } => (0xC8, flow, confirmed, limit.to_be_bytes().to_vec().into()),
            Self::Done { flow } => (0xC9, flow, 0, empty),
            Self::Retry { flow } => (0xCA, flow, 0, empty),
            Self::Fail { reason } => (0xCB, none, 0, reason.into()),
        };
        let mut header = [0; HEADER];
        let mut fields = &mut header[..];
        fields.put_u8(kind);
        fields.put_u32(body.len() as u32);
        fields.put_u64(flow.0);
        fields.put_u64(value);
        let sum = checksum(&header[..CHECKED], &body);
        header[CHECKED..].copy_from_slice(&sum.to_be_bytes());
        (header, body)
    }

    fn from_parts(kind: u8, flow: FlowId, value: u64, body: Bytes) -> Option<Self> {
        let token = || body[..].try_into().ok().map(Token);
        let text = || std::str::from_utf8(&body).ok();
        Some(match kind {
            0xC0 => {
                let (from, to) = text()?.split_once(' ')?;
                Self::Hello {
                    protocol: value,
                    from: from.into(),
                    to: to.into(),
                }
            }
            0xC1 => Self::Attach {
                flow,
                token: token()?,
                writing: value != 0,
            },
            0xC2 => Self::Welcome,
            0xC3 => Self::Open {
                flow,
                token: token()?,
            },
            0xC4 => Self::Reopen {
                flow,
                token: token()?,
                confirmed: value,
            },
            0xC5 => Self::Resume {
                flow,
                offset: value,
                held: body,
            },
            0xC6 => Self::Data {
                flow,
                offset: value,
                bytes: body,
            },
            0xC7 => Self::End {
                flow,
                length: value,
            },
            0xC8 => Self::Ack {
                flow,
                confirmed: value,
                limit: u64::from_be_bytes(body[..].try_into().ok()?),
            },
            0xC9 => Self::Done { flow },
            0xCA => Self::Retry { flow },
            0xCB => Self::Fail {
                reason: text()?.into(),
            },
            _ => return None,
        })
    }
}

/// Reads and writes frames. Any error leaves the connection unusable.
#[derive(Debug, Clone, Copy, Default)]
pub struct Codec;

impl Decoder for Codec {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        if buffer
            .first()
            .is_some_and(|kind| !Frame::KINDS.contains(kind))
        {
            return Err(invalid(
                "the peer does not speak Convoy's data protocol, or only one side uses TLS",
            ));
        }
        let Some(mut fields) = buffer.get(..HEADER) else {
            return Ok(None);
        };
        let (kind, length) = (fields.get_u8(), fields.get_u32() as usize);
        let (flow, value, sum) = (FlowId(fields.get_u64()), fields.get_u64(), fields.get_u64());
        if length > MAX_BODY {
            return Err(invalid(format!(
                "a frame of {length} bytes is past the limit of {MAX_BODY}"
            )));
        }
        let Some(body) = buffer.get(HEADER..HEADER + length) else {
            // Room follows the size of frames, so that a quiet connection stays small and a fast one reads much at once.
            let missing = HEADER + length - buffer.len();
            if buffer.capacity() - buffer.len() < missing {
                buffer.reserve((4 * (HEADER + length)).min(MAX_READ) - buffer.len());
            }
            return Ok(None);
        };
        if checksum(&buffer[..CHECKED], body) != sum {
            return Err(invalid("a frame's checksum is wrong"));
        }
        buffer.advance(HEADER);
        let frame = Frame::from_parts(kind, flow, value, buffer.split_to(length).freeze());
        frame
            .map(Some)
            .ok_or_else(|| invalid("a frame is malformed"))
    }
}

impl Encoder<Frame> for Codec {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, buffer: &mut BytesMut) -> io::Result<()> {
        let (header, body) = frame.into_parts();
        if body.len() > MAX_BODY {
            return Err(invalid("a frame is too long to send"));
        }
        buffer.extend_from_slice(&header);
        buffer.extend_from_slice(&body);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn frames() -> Vec<Frame> {
        let (flow, token) = (FlowId(7 << 20 | 3), Token([9; 16]));
        vec![
            Frame::Hello {
                protocol: 1,
                from: "a".into(),
                to: "b".into(),
            },
            Frame::Attach {
                flow,
                token,
                writing: true,
            },
            Frame::Welcome,
            Frame::Open { flow, token },
            Frame::Reopen {
                flow,
                token,
                confirmed: 5,
            },
            Frame::Resume {
                flow,
                offset: 6,
                held: Bytes::from_static(b"held"),
            },
            Frame::Data {
                flow,
                offset: 7,
                bytes: Bytes::from_static(b"payload"),
            },
            Frame::End {
                flow,
                length: u64::MAX,
            },
            Frame::Ack {
                flow,
                confirmed: 8,
                limit: 9,
            },
            Frame::Done { flow },
            Frame::Retry { flow },
            Frame::Fail {
                reason: "why".into(),
            },
        ]
    }

    fn wire() -> BytesMut {
        let mut wire = BytesMut::new();
        frames()
            .into_iter()
            .for_each(|frame| Codec.encode(frame, &mut wire).unwrap());
        wire
    }

    fn read(wire: &[u8], step: usize) -> Vec<Frame> {
        let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
        for piece in wire.chunks(step) {
            buffer.extend_from_slice(piece);
            loop {
                match Codec.decode(&mut buffer) {
                    Ok(Some(frame)) => frames.push(frame),
                    Ok(None) => break,
                    Err(_) => return frames,
                }
            }
        }
        frames
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let mut header = Frame::Welcome.into_parts().0;
        header[1..5].copy_from_slice(&(MAX_BODY as u32 + 1).to_be_bytes());
        assert!(
            Codec
                .decode(&mut header[..].into())
                .unwrap_err()
                .to_string()
                .contains("limit")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn frames_survive_any_split(step in 1..200usize) {
            prop_assert_eq!(read(&wire(), step), frames());
        }

        #[test]
        fn a_damaged_frame_is_never_delivered(at in 0..wire().len(), flip in 1..=255u8) {
            let mut wire = wire();
            wire[at] ^= flip;
            let read = read(&wire, 64);
            prop_assert!(read.len() < frames().len() && frames().starts_with(&read));
        }
    }
}
