//! The settings that a sweep can vary, and what each does to a simulation or its trace.

use std::{ops::RangeInclusive, time::Duration};

use convoy_scheduler::{Alpha, Bytes, FairQueue, Policy, Rate};
use serde_json::Value;

use crate::{Error, Simulation, Trace, error::check_positive};

/// One value of one setting.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
#[non_exhaustive]
pub enum Setting {
    Policy(Policy),
    Alpha(Alpha),
    Beta(f64),
    Sync(Duration),
    FairQueue(FairQueue),
    Queues(u8),
    FirstThreshold(Bytes),
    ThresholdFactor(f64),
    Batch(f64),
    Link(Rate),
    Load(f64),
    Stretch(f64),
    Racks(usize),
    Oversubscription(f64),
    Sized(f64),
    Deadlines(RangeInclusive<f64>),
    Seed(u64),
    Weight(String, f64),
    Cap(String, Rate),
}

impl Setting {
    /// Whether it leaves the trace, and so the times under `drf`, as they are.
    pub(super) fn is_schedulers(&self) -> bool {
        matches!(
            self,
            Self::Policy(_)
                | Self::Alpha(_)
                | Self::Beta(_)
                | Self::Sync(_)
                | Self::FairQueue(_)
                | Self::Queues(_)
                | Self::FirstThreshold(_)
                | Self::ThresholdFactor(_)
        )
    }

    /// Its column's name, and its value there. Nothing for those that every point has a field for.
    pub(super) fn column(&self) -> Option<(String, Value)> {
        let (name, value) = match self {
            Self::Policy(_) | Self::Alpha(_) | Self::Beta(_) | Self::Sync(_) | Self::Load(_) => {
                return None;
            }
            Self::FairQueue(rule) => ("fair_queue", rule.to_string().into()),
            Self::Queues(count) => ("queues", (*count).into()),
            Self::FirstThreshold(size) => ("first_threshold", size.0.into()),
            Self::ThresholdFactor(factor) => ("threshold_factor", (*factor).into()),
            Self::Batch(share) => ("batch", (*share).into()),
            Self::Link(rate) => ("link_mbit", rate.as_mbit().into()),
            Self::Stretch(factor) => ("stretch", (*factor).into()),
            Self::Racks(count) => ("racks", (*count).into()),
            Self::Oversubscription(ratio) => ("oversubscription", (*ratio).into()),
            Self::Sized(share) => ("sized", (*share).into()),
            Self::Deadlines(factors) => {
                let range = format!("{} to {}", factors.start(), factors.end());
                ("deadline_factors", range.into())
            }
            Self::Seed(seed) => ("seed", (*seed).into()),
            Self::Weight(tenant, weight) => (&*format!("weight:{tenant}"), (*weight).into()),
            Self::Cap(tenant, cap) => (&*format!("cap_mbit:{tenant}"), cap.as_mbit().into()),
        };
        Some((name.to_owned(), value))
    }
}

/// `base` with those of the settings that a simulation holds.
pub(super) fn simulation_with(base: &Simulation, settings: &[&Setting]) -> Simulation {
    let mut simulation = base.clone();
    let scheduler = &mut simulation.settings;
    for setting in settings {
        match **setting {
            Setting::Policy(policy) => scheduler.policy = policy,
            Setting::Alpha(alpha) => scheduler.alpha = alpha,
            Setting::Beta(beta) => scheduler.beta = beta,
            Setting::FairQueue(rule) => scheduler.fair_queue = rule,
            Setting::Queues(count) => scheduler.queues = count,
            Setting::FirstThreshold(size) => scheduler.first_threshold = size,
            Setting::ThresholdFactor(factor) => scheduler.threshold_factor = factor,
            Setting::Sync(sync) => simulation.sync = sync,
            Setting::Batch(share) => simulation.batch = share,
            Setting::Link(link) => simulation.link = link,
            _ => {}
        }
    }
    simulation
}

/// `base` with those of the settings that a trace holds, but for the load.
pub(super) fn trace_with(base: &Trace, link: Rate, settings: &[&Setting]) -> Result<Trace, Error> {
    let mut trace = base.clone();
    let mut racks = None;
    let mut oversubscription = 1.0;
    let mut sized = None;
    let mut deadlines = None;
    let mut seed = 1;
    for setting in settings {
        match setting {
            Setting::Stretch(factor) => trace.stretch(*factor)?,
            Setting::Weight(tenant, weight) => {
                trace.set_share(tenant, |share| share.weight = *weight)?;
            }
            Setting::Cap(tenant, cap) => trace.set_share(tenant, |share| share.cap = Some(*cap))?,
            Setting::Racks(count) => racks = Some(*count),
            Setting::Oversubscription(ratio) => oversubscription = *ratio,
            Setting::Sized(share) => sized = Some(*share),
            Setting::Deadlines(factors) => deadlines = Some(factors.clone()),
            Setting::Seed(value) => seed = *value,
            _ => {}
        }
    }
    if let Some(count) = racks {
        trace.split_into_racks(count, oversubscription)?;
    }
    if let Some(share) = sized {
        trace.declare_sizes(share, seed)?;
    }
    if let Some(factors) = deadlines {
        trace.draw_deadlines(factors, link, seed)?;
    }
    Ok(trace)
}

/// Stretches arrivals to reach the load among the settings, if any. Gives the load that the trace has.
pub(super) fn reach_load(
    trace: &mut Trace,
    link: Rate,
    settings: &[&Setting],
) -> Result<Option<f64>, Error> {
    let own_load = trace.load(link);
    let is_load = |setting: &&&Setting| matches!(setting, Setting::Load(_));
    let Some(&&Setting::Load(load)) = settings.iter().find(is_load) else {
        return Ok(own_load);
    };
    check_positive("a load", load)?;
    let Some(own_load) = own_load.filter(|&own_load| own_load > 0.0) else {
        return Err(Error::input(
            "the load cannot be set: the trace has no bytes, or all its coflows arrive at once",
        ));
    };
    trace.stretch(own_load / load)?;
    Ok(Some(load))
}
