//! Memory and named resources. Both are amounts that a node has and tasks take.

use std::{collections::BTreeMap, fmt::Display};

use crate::{
    Error, Node, Operator,
    check::{check_amount, check_limit, check_name},
    error::rounded,
};

/// The most named resources of a node, and of a job.
pub const MAX_RESOURCES: usize = 32;
/// Memory's name among the resources.
pub(crate) const MEMORY: &str = "memory";
/// Amounts are sums of fractions, so one may pass what there is by rounding alone.
pub(crate) const TOLERANCE: f64 = 1e-6;
/// More megabytes than the largest job can ask for.
const UNLIMITED: f64 = 1e18;

/// Checks what `whose` has or asks for.
pub fn check(
    memory: Option<f64>,
    resources: &BTreeMap<String, f64>,
    whose: &dyn Display,
) -> Result<(), Error> {
    if let Some(memory) = memory {
        check_amount(memory, format_args!("the memory of {whose}"))?;
    }
    check_limit(resources.len(), MAX_RESOURCES, "named resources")?;
    for (name, &amount) in resources {
        check_name(name, format_args!("a resource of {whose}"))?;
        if name.eq_ignore_ascii_case(MEMORY) {
            return Err(Error::Invalid(format!(
                "{whose} has memory among its named resources; give it on its own"
            )));
        }
        check_amount(amount, format_args!("the {name:?} of {whose}"))?;
    }
    Ok(())
}

/// An amount of a resource, for people to read.
pub(crate) fn describe(amount: f64, name: &str) -> String {
    match name {
        MEMORY => format!("{} MB of memory", rounded(amount)),
        _ => format!("{} {name}", rounded(amount)),
    }
}

impl Operator {
    /// What each task takes, by resource.
    #[doc(hidden)]
    pub fn demands(&self) -> impl Iterator<Item = (&str, f64)> {
        let named = self.resources.iter();
        let named = named.map(|(name, &amount)| (name.as_str(), amount));
        let memory = self.memory.map(|memory| (MEMORY, memory));
        let all = memory.into_iter().chain(named);
        all.filter(|&(_, amount)| amount > 0.0)
    }
}

impl Node {
    pub(crate) fn supply(&self, resource: &str) -> f64 {
        match resource {
            MEMORY => self.memory.unwrap_or(UNLIMITED),
            _ => self.resources.get(resource).copied().unwrap_or(0.0),
        }
    }

    /// How many times it can give this much of a resource.
    #[doc(hidden)]
    pub fn room_for(&self, resource: &str, amount: f64) -> usize {
        ((self.supply(resource) + TOLERANCE) / amount) as usize
    }

    /// Takes away what other jobs hold of a resource.
    #[doc(hidden)]
    pub fn reserve(&mut self, resource: &str, amount: f64) {
        let supply = match resource {
            MEMORY => self.memory.as_mut(),
            _ => self.resources.get_mut(resource),
        };
        if let Some(supply) = supply {
            *supply = (*supply - amount).max(0.0);
        }
    }
}
