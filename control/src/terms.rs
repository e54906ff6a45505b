//! Whose a coflow is, and what it asks for beside having its flows carried.

use std::{fmt::Write, sync::Arc, time::Duration};

use convoy_scheduler::{Guarantee, Priority, Rate, check_ceiling};
use serde::{Deserialize, Serialize};

use crate::{CoflowId, Refusal, check_direct_name, limits, spec::check_name_of};

/// The tenant of work that names none. It always exists.
pub const DEFAULT_TENANT: &str = "default";
/// Every refusal of a deadline that might have been met says this.
pub const NOT_PROMISED: &str = "cannot be promised";
/// Joins the parts of a key or a label. No name may hold it.
const SEPARATOR: char = '\u{1f}';

/// Tenants are named as hosts are.
pub fn check_tenant_name(name: &str) -> Result<(), Refusal> {
    check_name_of("tenant", name)
}

pub fn unknown_tenant(name: &str) -> String {
    format!(
        "there is no tenant {name:?}; an administrator makes one with `convoy tenant set {name}`"
    )
}

/// Whose some work is. The serde form is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    /// Nothing for the default one.
    tenant: Option<Arc<str>>,
    /// It came with the tenant's own certificate, so it reaches only what daemons grant the tenant.
    pub confined: bool,
}

impl Owner {
    /// An administrator's work for the tenant. An empty name stands for the default one.
    pub fn new(tenant: &str) -> Self {
        let is_default = tenant.is_empty() || tenant == DEFAULT_TENANT;
        Self {
            tenant: (!is_default).then(|| tenant.into()),
            confined: false,
        }
    }

    pub fn tenant(&self) -> &str {
        self.tenant.as_deref().unwrap_or(DEFAULT_TENANT)
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// The tenant, if the work is confined to what that is granted.
    pub fn confined_to(&self) -> Option<Arc<str>> {
        self.confined.then(|| self.tenant().into())
    }

    /// A name or a key, made unlike any other tenant's. The default tenant's stay as they are.
    pub(crate) fn scope(&self, name: &str) -> String {
        match &self.tenant {
            Some(tenant) => format!("{name}{SEPARATOR}{tenant}"),
            None => name.to_owned(),
        }
    }
}

/// What was given to [`Owner::scope`].
pub(crate) fn unscoped(name: &str) -> &str {
    name.split(SEPARATOR).next().unwrap_or_default()
}

/// The serde form is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(flatten)]
    pub owner: Owner,
    pub priority: Priority,
    /// The most that it gets of any one link.
    pub limit: Option<Rate>,
    /// From its submission.
    pub deadline: Option<Duration>,
    /// It starts when these have completed.
    pub after: Vec<CoflowId>,
    /// The policy is not told its sizes, for an experiment.
    pub hides_sizes: bool,
}

impl Terms {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses a limit that nothing would enforce.
    pub(crate) fn check_limit(&self, is_unpaced: bool) -> Result<(), Refusal> {
        if is_unpaced && self.limit.is_some() {
            return Err(Refusal::Invalid(
                "an unpaced coflow cannot have a limit".into(),
            ));
        }
        Ok(())
    }

    /// Refuses what could not be right in any cluster.
    pub fn check(&self) -> Result<(), Refusal> {
        check_tenant_name(self.owner.tenant())?;
        check_ceiling("limit", self.limit).map_err(|error| Refusal::Invalid(error.to_string()))?;
        if self.after.len() > limits::AWAITED {
            return Err(Refusal::Limit(format!(
                "that is past the limit of {} coflows to wait for",
                limits::AWAITED
            )));
        }
        if self.deadline > Some(limits::DEADLINE) {
            let days = limits::DEADLINE.as_secs() / 86_400;
            return Err(Refusal::Limit(format!(
                "the deadline is past the limit of {days} days"
            )));
        }
        Ok(())
    }
}

/// A running coflow's terms, and how far they have been met. The serde form is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredTerms {
    pub terms: Terms,
    /// Those that it still waits for.
    pub awaited: Vec<CoflowId>,
    /// Present once its deadline has been admitted.
    pub admitted: Option<Admitted>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Admitted {
    pub guarantee: Guarantee,
    /// The bounds of its plan, in seconds since the Unix epoch.
    pub start: f64,
    pub end: f64,
}

/// What a client changes of a running coflow.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Change {
    pub priority: Option<Priority>,
    pub limit: Option<Option<Rate>>,
}

/// A program whose own sockets are scheduled: the name of its coflows, and their terms.
///
/// A daemon knows it only by its *label*, which holds both and is kept with its cgroup.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Program {
    pub name: String,
    /// Only the tenant, the priority and the limit count.
    pub terms: Terms,
}

impl Program {
    /// With plain terms, it is the name.
    pub fn label(&self) -> String {
        let Terms {
            owner,
            priority,
            limit,
            ..
        } = &self.terms;
        let mut label = self.name.clone();
        if !self.terms.is_plain() {
            let limit = limit.map(|limit| limit.0.to_string()).unwrap_or_default();
            for part in [owner.tenant(), &priority.to_string(), &limit] {
                // Writing to a string cannot fail.
                let _ = write!(label, "{SEPARATOR}{part}");
            }
        }
        label
    }

    pub fn of_label(label: &str) -> Result<Self, Refusal> {
        let mut parts = label.split(SEPARATOR);
        let name = parts.next().unwrap_or_default().to_owned();
        let terms = read_terms(&Vec::from_iter(parts));
        let terms = terms
            .ok_or_else(|| Refusal::Invalid(format!("{label:?} holds a control character")))?;
        let program = Self { name, terms };
        program.check()?;
        Ok(program)
    }

    pub fn check(&self) -> Result<(), Refusal> {
        check_direct_name(&self.name)?;
        self.terms.check()
    }
}

fn read_terms(parts: &[&str]) -> Option<Terms> {
    let &[tenant, priority, limit] = parts else {
        return parts.is_empty().then(Terms::default);
    };
    Some(Terms {
        owner: Owner::new(tenant),
        priority: priority.parse().ok()?,
        limit: match limit {
            "" => None,
            rate => Some(Rate(rate.parse().ok()?)),
        },
        ..Terms::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_gives_back_its_program_and_fits_its_limit() {
        let longest = Terms {
            owner: Owner::new(&"t".repeat(limits::HOST_NAME)),
            priority: Priority::Background,
            limit: Some(Rate(1e18 / 7.0)),
            ..Terms::default()
        };
        for terms in [Terms::default(), longest] {
            let name = "n".repeat(limits::NAME);
            let program = Program { name, terms };
            assert!(program.label().len() <= limits::LABEL);
            assert_eq!(Program::of_label(&program.label()), Ok(program));
        }
    }

    #[test]
    fn a_label_that_is_not_one_is_refused() {
        for label in [
            "",
            "a|b",
            "a|../b|high|",
            "a|b|top|",
            "a|b|high|-1",
            "a|b|high|NaN",
        ] {
            let label = label.replace('|', "\u{1f}");
            assert!(Program::of_label(&label).is_err(), "{label:?}");
        }
    }
}
