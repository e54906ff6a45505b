//! The data protocol between daemons.

mod frame;
pub mod reasons;

pub use self::frame::{FIRST_WINDOW, Frame, FrameError, HEADER, MAX_BODY, Parsed, RawFrame};
