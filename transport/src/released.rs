//! The frames of the first release, which other programs may match exhaustively. Later kinds go only
//! to those who ask for them.

use std::io;

use bytes::{Bytes, BytesMut};
use convoy_control::{
    FlowId, Token,
    data::{self, FrameError, HEADER},
};
use tokio_util::codec::{Decoder, Encoder};

/// A frame on a daemon's data port. The manual's page on the API has their meanings.
#[derive(Debug, Clone, PartialEq)]
pub enum Frame {
    Hello {
        protocol: u64,
        from: String,
        to: String,
    },
    Attach {
        flow: FlowId,
        token: Token,
        writing: bool,
    },
    Welcome,
    Open {
        flow: FlowId,
        token: Token,
    },
    Reopen {
        flow: FlowId,
        token: Token,
        confirmed: u64,
    },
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
    Ack {
        flow: FlowId,
        confirmed: u64,
        limit: u64,
    },
    Done {
        flow: FlowId,
    },
    Retry {
        flow: FlowId,
    },
    Fail {
        reason: String,
    },
}

impl Frame {
    /// The header and the body, apart so that data need not be copied.
    pub fn into_parts(self) -> ([u8; HEADER], Bytes) {
        self.into_current().into_parts()
    }

    fn into_current(self) -> data::Frame {
        match self {
            Self::Hello { protocol, from, to } => data::Frame::Hello { protocol, from, to },
            Self::Attach {
                flow,
                token,
                writing,
            } => data::Frame::Attach {
                flow,
                token,
                writing,
            },
            Self::Welcome => data::Frame::Welcome,
            Self::Open { flow, token } => data::Frame::Open { flow, token },
            Self::Reopen {
                flow,
                token,
                confirmed,
            } => data::Frame::Reopen {
                flow,
                token,
                confirmed,
            },
            Self::Resume { flow, offset, held } => data::Frame::Resume { flow, offset, held },
            Self::Data {
                flow,
                offset,
                bytes,
            } => data::Frame::Data {
                flow,
                offset,
                bytes,
            },
            Self::End { flow, length } => data::Frame::End { flow, length },
            Self::Ack {
                flow,
                confirmed,
                limit,
            } => data::Frame::Ack {
                flow,
                confirmed,
                limit,
            },
            Self::Done { flow } => data::Frame::Done { flow },
            Self::Retry { flow } => data::Frame::Retry { flow },
            Self::Fail { reason } => data::Frame::Fail { reason },
        }
    }

    fn of(frame: data::Frame) -> io::Result<Self> {
        Ok(match frame {
            data::Frame::Hello { protocol, from, to } => Self::Hello { protocol, from, to },
            data::Frame::Attach {
                flow,
                token,
                writing,
            } => Self::Attach {
                flow,
                token,
                writing,
            },
            data::Frame::Welcome | data::Frame::WelcomeLocal => Self::Welcome,
            data::Frame::Open { flow, token } => Self::Open { flow, token },
            data::Frame::Reopen {
                flow,
                token,
                confirmed,
            } => Self::Reopen {
                flow,
                token,
                confirmed,
            },
            data::Frame::Resume { flow, offset, held } => Self::Resume { flow, offset, held },
            data::Frame::Data {
                flow,
                offset,
                bytes,
            } => Self::Data {
                flow,
                offset,
                bytes,
            },
            data::Frame::End { flow, length } => Self::End { flow, length },
            data::Frame::Ack {
                flow,
                confirmed,
                limit,
            } => Self::Ack {
                flow,
                confirmed,
                limit,
            },
            data::Frame::Done { flow } => Self::Done { flow },
            data::Frame::Retry { flow } => Self::Retry { flow },
            data::Frame::Fail { reason } => Self::Fail { reason },
            _ => {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    FrameError::Foreign,
                ));
            }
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
        crate::Codec.decode(buffer)?.map(Frame::of).transpose()
    }
}

impl Encoder<Frame> for Codec {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, buffer: &mut BytesMut) -> io::Result<()> {
        crate::Codec.encode(frame.into_current(), buffer)
    }
}
