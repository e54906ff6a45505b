//! What a trace may say of a coflow beside its flows: whose it is, by when and after what.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use convoy_scheduler::{Priority, Rate, Share};
use rand::{RngExt, SeedableRng, seq::index};
use rand_chacha::ChaCha8Rng;

use super::{Coflow, Trace, limits};
use crate::Error;

/// The tenant of coflows that name none.
pub(crate) const DEFAULT_TENANT: &str = "default";

static PLAIN: Terms = Terms {
    name: None,
    tenant: None,
    priority: Priority::Normal,
    limit: None,
    deadline: None,
    after: Vec::new(),
};

/// The optional columns of a CSV trace.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Terms {
    /// Coflows of one name are runs of one job.
    pub name: Option<String>,
    /// Nothing for the default one.
    pub tenant: Option<String>,
    pub priority: Priority,
    pub limit: Option<Rate>,
    /// From its arrival.
    pub deadline: Option<Duration>,
    /// The places in [`Trace::coflows`] of those that it waits for.
    pub after: Vec<usize>,
}

impl Coflow {
    #[doc(hidden)]
    pub fn terms(&self) -> &Terms {
        self.terms.as_deref().unwrap_or(&PLAIN)
    }

    pub(super) fn terms_mut(&mut self) -> &mut Terms {
        self.terms.get_or_insert_default()
    }

    #[doc(hidden)]
    pub fn tenant(&self) -> &str {
        self.terms().tenant.as_deref().unwrap_or(DEFAULT_TENANT)
    }

    /// The job that it is a run of, if it says.
    #[doc(hidden)]
    pub fn job(&self) -> Option<&str> {
        self.terms().name.as_deref().or(self.program())
    }

    /// Whether the scheduler is told its sizes. A deadline needs them.
    #[doc(hidden)]
    pub fn declares_sizes(&self) -> bool {
        !self.hides_sizes || self.terms().deadline.is_some()
    }
}

impl Trace {
    /// The default tenant and all that its coflows name.
    #[doc(hidden)]
    pub fn tenants(&self) -> BTreeMap<&str, Share> {
        let names = self.coflows.iter().map(Coflow::tenant);
        let with_share = |name| (name, self.shares.get(name).copied().unwrap_or_default());
        names.chain([DEFAULT_TENANT]).map(with_share).collect()
    }

    /// Changes a tenant's weight or its cap.
    #[doc(hidden)]
    pub fn set_share(
        &mut self,
        tenant: &str,
        change: impl FnOnce(&mut Share),
    ) -> Result<(), Error> {
        let tenants = self.tenants();
        let Some(mut share) = tenants.get(tenant).copied() else {
            let names = Vec::from_iter(tenants.into_keys()).join(", ");
            return Err(Error::Input(format!(
                "the trace has no tenant {tenant:?}; its tenants are {names}"
            )));
        };
        change(&mut share);
        share
            .validate()
            .map_err(|error| Error::Input(format!("tenant {tenant:?}: {error}")))?;
        self.shares.insert(tenant.to_owned(), share);
        Ok(())
    }

    /// Has only this share of the coflows, chosen at random, declare their sizes.
    pub fn declare_sizes(&mut self, share: f64, seed: u64) -> Result<(), Error> {
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::Input(format!(
                "the share of coflows that declare sizes is {share}; it must be from 0 to 1"
            )));
        }
        let count = self.coflows.len();
        let declared = (share * count as f64).round() as usize;
        let order = index::sample(&mut ChaCha8Rng::seed_from_u64(seed), count, count);
        for (place, index) in order.into_iter().enumerate() {
            self.coflows[index].hides_sizes = place >= declared;
        }
        Ok(())
    }

    /// Gives each coflow a deadline of its time alone on `link`, times a factor drawn evenly.
    pub fn draw_deadlines(
        &mut self,
        factors: RangeInclusive<f64>,
        link: Rate,
        seed: u64,
    ) -> Result<(), Error> {
        let (&least, &most) = (factors.start(), factors.end());
        if !(0.0 < least && least <= most && most.is_finite()) {
            return Err(Error::Input(format!(
                "deadlines of {least} to {most} times cannot be drawn; give a range such as 1-5"
            )));
        }
        let links = self.links(link);
        // With the same seed, they must not follow the choice of who declares sizes.
        let mut random = ChaCha8Rng::seed_from_u64(seed.wrapping_add(1));
        for coflow in &mut self.coflows {
            let loads = coflow.loads(links.topology()).into_iter();
            let alone = loads
                .map(|(port, bytes)| bytes / links[port].0)
                .fold(0.0, f64::max);
            let ms = 1e3 * alone * random.random_range(factors.clone());
            let deadline =
                limits::arrival(ms).map_err(|why| Error::Input(format!("a deadline {why}")))?;
            coflow.terms_mut().deadline = Some(deadline);
        }
        Ok(())
    }

    /// Has deadlines only counted as met or missed. None is refused, and none is planned for.
    pub fn skip_admission(&mut self) {
        self.admits_deadlines = false;
    }

    /// The deadline that the scheduler is told of.
    #[doc(hidden)]
    pub fn deadline_to_admit(&self, coflow: &Coflow) -> Option<Duration> {
        coflow.terms().deadline.filter(|_| self.admits_deadlines)
    }

    /// The trace for the `drf` that times are normalized to: it knows all sizes, and refuses nothing.
    pub(crate) fn for_baseline(&self) -> Option<Self> {
        let differs =
            |coflow: &Coflow| coflow.hides_sizes || self.deadline_to_admit(coflow).is_some();
        let mut trace = self.coflows.iter().any(differs).then(|| self.clone())?;
        trace.skip_admission();
        for coflow in &mut trace.coflows {
            coflow.hides_sizes = false;
        }
        Some(trace)
    }

    /// What was set beside the file, as pairs of a name and a value.
    pub(crate) fn term_details(&self) -> Vec<(String, String)> {
        let mut details = Vec::new();
        let declared = self
            .coflows
            .iter()
            .filter(|coflow| coflow.declares_sizes())
            .count();
        if declared < self.coflows.len() {
            let share = format!("{declared} of {} coflows", self.coflows.len());
            details.push(("sized".to_owned(), share));
        }
        if !self.admits_deadlines {
            details.push(("admission".to_owned(), "off".to_owned()));
        }
        for (name, share) in &self.shares {
            let cap = share
                .cap
                .map(|cap| format!(", cap {cap}"))
                .unwrap_or_default();
            details.push((
                format!("tenant {name}"),
                format!("weight {}{cap}", share.weight),
            ));
        }
        details
    }
}
