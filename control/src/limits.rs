//! Sizes past which a request is refused.

use std::time::Duration;

pub const HOSTS: usize = 10_000;
/// Racks that have an uplink.
#[doc(hidden)]
pub const RACKS: usize = 10_000;
#[doc(hidden)]
pub const TENANTS: usize = 1000;
/// Running coflows of one tenant that have a deadline.
#[doc(hidden)]
pub const DEADLINES: usize = 1000;
#[doc(hidden)]
pub const DEADLINE: Duration = Duration::from_hours(365 * 24);
/// Coflows that one may wait for.
#[doc(hidden)]
pub const AWAITED: usize = 1000;
pub const FLOWS_PER_COFLOW: usize = 1_000_000;
pub const RUNNING_COFLOWS: usize = 100_000;
pub const RUNNING_FLOWS: usize = 5_000_000;
/// Bytes in a host's name: one DNS label, so that it fits in a certificate.
pub const HOST_NAME: usize = 63;
/// Bytes in a coflow's name, an idempotency key or an address.
pub const NAME: usize = 300;
/// Bytes in a program's label: its name, its tenant, and its priority and limit.
#[doc(hidden)]
pub const LABEL: usize = NAME + HOST_NAME + 40;
pub const PATH: usize = 4096;
/// A shared coflow with this many flows gives its name to a new one.
pub const SHARED_FLOWS: usize = 10_000;
/// Programs and rules whose own sockets one host schedules at once.
#[doc(hidden)]
pub const PROGRAMS: usize = 1024;
/// Direct flows from one host at once.
#[doc(hidden)]
pub const CLASSES: u16 = 4096;
/// Addresses by which one host is known.
#[doc(hidden)]
pub const ADDRESSES: usize = 64;
/// Patterns to exclude from one request's copies.
#[doc(hidden)]
pub const EXCLUDES: usize = 100;
/// Bytes of the paths that a receiver tells of, for one flow. They fit in one frame.
#[doc(hidden)]
pub const NOTES: usize = 240 << 10;
/// How long a forwarded connection holds back a reset, so that the bytes before it arrive first.
pub const RESET_GRACE: Duration = Duration::from_millis(500);
