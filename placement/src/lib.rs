//! Task placement, entropy ranking and stability analysis, free of I/O and clocks.
//!
//! ```
//! use convoy_placement::{Grouping, Job, Node, Operator, Problem, Strategy, Stream};
//!
//! let job = Job::new(
//!     vec![Operator::new("read", 2, 1.0), Operator::new("parse", 2, 1.0)],
//!     vec![Stream::new("read", "parse", Grouping::Forward, 80.0)],
//! );
//! let problem = Problem::new(&job, &[Node::new("a", 2.0), Node::new("b", 2.0)])?;
//! let assignment = problem.place(Strategy::Refine)?;
//! assert_eq!(problem.evaluate(&assignment)?.cut, 0.0);
//! # Ok::<(), convoy_placement::Error>(())
//! ```
//!
//! A [`Problem`] turns a job into a graph of tasks (`graph.rs`), and its nodes into bins
//! (`layout.rs`). A strategy (`strategy/`) fills the bins greedily, `packing.rs` finds room for
//! what is left over, and `search/` improves on the result. All keep to the job's `rules.rs`.
//!
//! # Features
//!
//! All are on by default. Without them the crate has the algorithms, and [`running`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `files` | `Job::from_json`, `Job::from_toml`, `Job::from_flux` and `Window::read_csv` |
//! | `drawing` | `Problem::draw` |
//! | `stability` | The `stability` module, and both of the above |

mod batch;
mod check;
#[cfg(feature = "drawing")]
mod drawing;
mod error;
mod evaluation;
#[cfg(feature = "files")]
mod files;
mod float_key;
mod graph;
mod job;
mod layout;
mod links;
mod load;
mod node;
mod packing;
mod problem;
mod random;
mod rank;
mod resources;
mod review;
mod rules;
pub mod running;
mod search;
#[cfg(feature = "stability")]
pub mod stability;
mod strategy;
#[cfg(feature = "drawing")]
mod svg;
mod units;

pub use batch::{BatchHost, Chooser, place_batch};
pub use error::Error;
pub use evaluation::{Bottleneck, Evaluation, NodeUse};
pub use job::{Apart, Grouping, Job, MAX_TASKS, Operator, Stream};
pub use node::{Busy, MAX_NODES, Node};
pub use problem::{Assignment, Measurements, PairRate, Problem, Seat};
pub use rank::{Formula, Rank, Window};
pub use review::{Move, Reason};
pub use strategy::Strategy;
#[doc(hidden)]
pub use {
    batch::{RunQueue, place_batch_beside},
    job::{Home, MAX_STREAMS, Role},
    resources::{MAX_RESOURCES, check as check_resources},
};
