//! The data protocol between daemons: a sender and a receiver, with no I/O.
//!
//! A sender opens a flow on a connection, sends its bytes in order and ends it. The receiver grants
//! a window, confirms what has been consumed, and says when the flow has arrived whole. After a
//! break the sender reopens the flow, and goes on from where the receiver says.
//!
//! A flow's bytes come from its *source* and go to its *sink*: files, a client or a target's
//! socket. Those are the driver's, and are known here by their [`Endpoint`]s.

mod effect;
mod frame;
pub mod reasons;
mod receiver;
mod sender;

pub(crate) use self::{
    effect::Effects,
    receiver::Receiver,
    sender::{Context as SendContext, Sender},
};
pub use self::{
    effect::{Effect, Endpoint},
    frame::{FIRST_WINDOW, Frame, FrameError, HEADER, MAX_BODY, Parsed, RawFrame},
    receiver::{Inbound, Piece, Violation},
    sender::{Break, Outbound, STALL, Transmitted},
};
