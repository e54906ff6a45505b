//! The strategies. Each places a job in two levels: tasks on nodes, then each node's tasks in
//! workers.

mod nodes;
mod online;
mod regions;
mod round_robin;
mod t3;
mod workers;

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{Assignment, Error, Problem, check::parse_variant};

/// A way to place a job.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// T3, then a search for the least cut. Never worse than T3.
    #[default]
    Refine,
    /// A search for the least use of the busiest link, and then the least cut.
    Balanced,
    /// Fills one node after another with the operators that talk most.
    T3,
    /// Takes task pairs by falling traffic.
    Online,
    /// Deals tasks to nodes in turn.
    RoundRobin,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Strategy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_variant(text, "strategy")
    }
}

impl Problem {
    /// Gives every task a node and a worker. The same problem always gets the same answer.
    ///
    /// This can take seconds for thousands of tasks, so keep it off threads that must stay
    /// responsive.
    pub fn place(&self, strategy: Strategy) -> Result<Assignment, Error> {
        let node_of = self.assign_nodes(strategy)?;
        Ok(self.assign_workers(&node_of, strategy))
    }
}
