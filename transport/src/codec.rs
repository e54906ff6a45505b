//! Reading and writing the frames of a daemon's data port.

use std::io;

use bytes::BytesMut;
use convoy_control::{
    Failure,
    data::{Frame, FrameError, MAX_BODY, Parsed, RawFrame},
};
use tokio_util::codec::{Decoder, Encoder};

/// A connection's buffer has room for this many frames of the size now arriving, so that a quiet
/// connection stays small and a fast one reads much at once.
const FRAMES_PER_READ: usize = 4;
/// The most that a connection reads at once: two of the longest frames.
const MAX_READ: usize = 2 * MAX_BODY + 1024;

/// Reads and writes frames. Any error leaves the connection unusable.
#[derive(Debug, Clone, Copy, Default)]
pub struct Codec;

impl Decoder for Codec {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        let Some(raw) = read(buffer)? else {
            return Ok(None);
        };
        Frame::try_from(raw).map(Some).map_err(invalid)
    }
}

impl Encoder<Frame> for Codec {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, buffer: &mut BytesMut) -> io::Result<()> {
        write(frame.into(), buffer)
    }
}

/// What a daemon says to a client that has attached to a stream.
#[derive(Debug)]
pub enum ToClient {
    Frame(Frame),
    /// A [`Frame::Fail`], with the code that it has on the wire.
    Failure(Failure),
}

/// Like [`Codec`], for a client's side of a stream.
#[derive(Debug, Clone, Copy, Default)]
pub struct ClientCodec;

impl Decoder for ClientCodec {
    type Item = ToClient;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<ToClient>> {
        let Some(raw) = read(buffer)? else {
            return Ok(None);
        };
        Ok(Some(match raw.failure() {
            Some(failure) => ToClient::Failure(failure),
            None => ToClient::Frame(raw.try_into().map_err(invalid)?),
        }))
    }
}

impl Encoder<Frame> for ClientCodec {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, buffer: &mut BytesMut) -> io::Result<()> {
        write(frame.into(), buffer)
    }
}

fn read(buffer: &mut BytesMut) -> io::Result<Option<RawFrame>> {
    match RawFrame::parse(buffer).map_err(invalid)? {
        Parsed::Frame(raw) => Ok(Some(raw)),
        Parsed::Partial { length } => {
            if let Some(length) = length.filter(|&length| buffer.capacity() < length) {
                let room = (FRAMES_PER_READ * length).min(MAX_READ);
                buffer.reserve(room - buffer.len());
            }
            Ok(None)
        }
    }
}

fn write(raw: RawFrame, buffer: &mut BytesMut) -> io::Result<()> {
    let (header, body) = raw.into_parts();
    if body.len() > MAX_BODY {
        return Err(invalid(FrameError::TooLong(body.len())));
    }
    buffer.extend_from_slice(&header);
    buffer.extend_from_slice(&body);
    Ok(())
}

fn invalid(error: FrameError) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use convoy_control::{FlowId, Token};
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
            Frame::WelcomeLocal,
            Frame::Answer {
                flow,
                bytes: Bytes::from_static(b"bits"),
            },
            Frame::Serve { flow, token },
            Frame::Lend {
                flow,
                name: Bytes::from_static(b"name"),
            },
            Frame::Returned {
                flow,
                offset: 10,
                errno: 11,
            },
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
