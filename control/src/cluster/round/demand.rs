//! Fits any policy's rates to what flows can use.
//!
//! Policies take every flow to be bottomless. A flow that is offered more than its demand keeps its demand and
//! steps out, and the policy runs again on what is left. So a slow flow keeps its priority and wastes nothing.

use convoy_scheduler::{
    Active, Allocation, Fabric, Flow, History, Rate, Route, Scheduler, Timestamp,
};

use crate::message::FLOOR;

/// The most of a port that floors may take together.
const FLOOR_SHARE: f64 = 0.05;
/// The last run sets every remaining flow's demand aside, so that the work is bounded.
const RUNS: usize = 4;

pub(super) struct Claim {
    /// The flow's index in its coflow.
    pub(super) index: u32,
    pub(super) flow: Flow,
    pub(super) demand: Option<f64>,
    /// It gets a small rate whatever its priority.
    pub(super) floored: bool,
    pub(super) rate: f64,
}

/// The claims of each coflow in turn.
#[derive(Default)]
pub(super) struct Claims {
    all: Vec<Claim>,
    ends: Vec<usize>,
}

impl Claims {
    pub(super) fn push(&mut self, claim: Claim) {
        self.all.push(claim);
    }

    pub(super) fn next_coflow(&mut self) {
        self.ends.push(self.all.len());
    }

    pub(super) fn of(&self, coflow: usize) -> impl Iterator<Item = &Claim> {
        let start = coflow.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.all[start..self.ends[coflow]].iter()
    }

    /// Sets every claim's rate. The result holds the order of the first run, which saw all flows.
    pub(super) fn allocate(
        &mut self,
        scheduler: &mut Scheduler,
        now: Timestamp,
        mut fabric: Fabric,
        mut histories: Vec<&mut History>,
    ) -> Allocation {
        self.grant_floors(&mut fabric);
        let wanting = |claim: &Claim| claim.demand.is_none_or(|demand| demand > FLOOR.0);
        let mut contenders: Vec<usize> = (0..self.all.len())
            .filter(|&at| wanting(&self.all[at]))
            .collect();
        let first = self.run(scheduler, now, &fabric, &mut histories, &contenders);
        let mut rerun = None;
        for run in 2..=RUNS {
            let before = contenders.len();
            let mut offers = rerun.as_ref().unwrap_or(&first.rates).iter();
            contenders.retain(|&at| {
                let (claim, offer) = (&mut self.all[at], offers.next().map_or(0.0, |rate| rate.0));
                let need = claim.demand.map(|demand| (demand - claim.rate).max(0.0));
                let Some(need) = need.filter(|&need| need < offer || run == RUNS) else {
                    return true;
                };
                claim.rate += need.min(offer);
                take(&mut fabric, claim.flow.route, need.min(offer));
                false
            });
            if contenders.len() == before {
                break;
            }
            rerun = Some(
                self.run(scheduler, now, &fabric, &mut histories, &contenders)
                    .rates,
            );
        }
        for (&at, rate) in contenders
            .iter()
            .zip(rerun.as_ref().unwrap_or(&first.rates))
        {
            self.all[at].rate += rate.0;
        }
        first
    }

    fn grant_floors(&mut self, fabric: &mut Fabric) {
        if !self.all.iter().any(|claim| claim.floored) {
            return;
        }
        let mut counts = vec![(0.0, 0.0); fabric.uplinks.len()];
        for Claim { flow, .. } in self.all.iter().filter(|claim| claim.floored) {
            counts[flow.route.source.0 as usize].0 += 1.0;
            counts[flow.route.destination.0 as usize].1 += 1.0;
        }
        let whole = fabric.clone();
        for claim in self.all.iter_mut().filter(|claim| claim.floored) {
            let route = claim.flow.route;
            let (up, down) = (route.source.0 as usize, route.destination.0 as usize);
            let tightest =
                (whole.uplinks[up].0 / counts[up].0).min(whole.downlinks[down].0 / counts[down].1);
            claim.rate = FLOOR.0.min(FLOOR_SHARE * tightest);
            take(fabric, route, claim.rate);
        }
    }

    fn run(
        &self,
        scheduler: &mut Scheduler,
        now: Timestamp,
        fabric: &Fabric,
        histories: &mut [&mut History],
        contenders: &[usize],
    ) -> Allocation {
        let flows: Vec<Flow> = contenders.iter().map(|&at| self.all[at].flow).collect();
        let mut start = 0;
        let mut active: Vec<Active> = (histories.iter_mut().zip(&self.ends))
            .map(|(history, &end)| {
                let end = contenders.partition_point(|&at| at < end);
                Active {
                    history,
                    flows: &flows[std::mem::replace(&mut start, end)..end],
                }
            })
            .collect();
        scheduler.allocate(now, fabric, &mut active)
    }
}

fn take(fabric: &mut Fabric, route: Route, rate: f64) {
    // A host with no capacity at all would count as absent, and make every coflow look wider.
    let less = |port: &mut Rate| port.0 = (port.0 - rate).max(1e-3);
    less(&mut fabric.uplinks[route.source.0 as usize]);
    less(&mut fabric.downlinks[route.destination.0 as usize]);
}
