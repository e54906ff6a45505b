//! Coflow scheduling policies and rate allocation, free of I/O and clocks.
//!
//! ```
//! use convoy_scheduler::*;
//!
//! let route = Route { source: HostId(0), destination: HostId(1) };
//! let mut history = History::new(Timestamp::default());
//! history.flow_joined(route);
//! let flows = [Flow { route, sent: Bytes(0), size: None }];
//!
//! let allocation = Scheduler::new(Settings::default()).allocate(
//!     Timestamp::default(),
//!     &Fabric::uniform(2, Rate::mbit(100.0)),
//!     &mut [Active { history: &mut history, flows: &flows }],
//! );
//! assert_eq!(allocation.rates, [Rate::mbit(100.0)]);
//! ```
//!
//! To follow one allocation, start in `scheduler.rs`. It indexes the flows (`snapshot.rs`) and runs
//! one file of `policy/`, which grants rates through the operations of `allocator.rs`. With tenants,
//! priorities, limits or deadlines, `divider.rs` runs the policy once for each part.

mod allocator;
mod coflow;
mod deadlines;
mod divider;
mod division;
mod fabric;
mod habits;
mod history;
mod layout;
mod links;
mod max_min;
mod pilots;
mod policy;
mod port;
mod precedents;
mod reach;
mod scheduler;
mod settings;
mod snapshot;
mod tally;
mod topology;
mod units;

#[doc(hidden)]
pub use coflow::Basis;
pub use coflow::{Active, Flow, Tracked};
#[doc(hidden)]
pub use deadlines::{Booking, Promise};
pub use division::Priority;
#[doc(hidden)]
pub use division::{Division, Guarantee, Held, Reservation, Share, Standing, check_ceiling};
pub use fabric::{Fabric, HostId, Route};
#[doc(hidden)]
pub use habits::Habits;
pub use history::History;
pub use layout::Layout;
#[doc(hidden)]
pub use links::Links;
pub use policy::{Policy, Review};
#[doc(hidden)]
pub use port::PortId;
#[doc(hidden)]
pub use precedents::{Precedent, Precedents};
#[doc(hidden)]
pub use reach::Reach;
pub use scheduler::{Allocation, Scheduler};
pub use settings::{Alpha, FairQueue, Settings, SettingsError};
#[doc(hidden)]
pub use topology::{Owner, Topology};
pub use units::{Bytes, Rate, Timestamp, UnitError};
