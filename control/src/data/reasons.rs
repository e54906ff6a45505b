//! Phrases in daemons' reasons for a failure. Clients that know no failure codes tell those
//! failures apart by them, so they must stay.

/// The target is not on the daemon's list.
pub const NOT_ALLOWED: &str = "may not connect to";
/// Nothing listens at the target.
pub const REFUSED: &str = "the connection was refused";
/// Another client has attached to that end of the stream.
pub const TAKEN: &str = "already has a client at that end";
