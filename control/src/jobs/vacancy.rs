//! Where a batch's queued tasks can start now.

use std::collections::BTreeSet;

use convoy_placement::{Apart, Home, Node, Operator};

use super::{JobRecord, Jobs, offers::Offer};
use crate::Cluster;

/// Free capacity is a difference of sums, so it may fall short of a load by rounding alone.
const ROUNDING: f64 = 1e-10;

/// A host that has a free slot.
pub(super) struct Vacancy<'a> {
    pub(super) free: Node,
    pub(super) offer: &'a Offer<'a>,
}

impl<'a> Vacancy<'a> {
    pub(super) fn of(offer: &'a Offer) -> Option<Self> {
        let free = offer.free();
        (free.slots != Some(0)).then_some(Self { free, offer })
    }

    pub(super) fn cores(&self) -> f64 {
        self.free.capacity + ROUNDING
    }
}

/// How many of the operator's tasks the node holds, were they not kept apart.
pub(super) fn room_on(node: &Node, operator: &Operator) -> usize {
    if !operator.may_run_on(node) {
        return 0;
    }
    let by_cores = ((node.capacity + ROUNDING) / operator.load) as usize;
    let demands = operator.demands();
    let by_resources = demands.map(|(name, amount)| node.room_for(name, amount));
    by_resources.chain(node.slots).fold(by_cores, usize::min)
}

/// How many of the operator's tasks these hosts hold together.
pub(super) fn room_in(vacancies: &[&Vacancy], operator: &Operator) -> usize {
    let nodes = vacancies.iter().map(|vacancy| &vacancy.free);
    match operator.apart {
        Some(apart) => {
            let homes: BTreeSet<Home> = nodes.map(|node| Home::of(node, apart)).collect();
            homes.len()
        }
        None => nodes.map(|node| room_on(node, operator)).sum(),
    }
}

impl JobRecord {
    pub(super) fn list_shunned(&mut self) {
        for (one, other) in self.spec.job.kept_apart() {
            let others = self.shunned.entry(one.clone()).or_default();
            others.insert(other.clone());
        }
    }
}

impl Jobs {
    /// Those of `vacancies` on which one of the operator's tasks may start.
    pub(super) fn open_to<'a>(
        &self,
        job: &JobRecord,
        operator: &Operator,
        vacancies: &'a [Vacancy<'a>],
        cluster: &Cluster,
    ) -> Vec<&'a Vacancy<'a>> {
        let shunned = job.shunned.get(&operator.name);
        let mut taken = BTreeSet::new();
        if operator.apart.is_some() || shunned.is_some() {
            for (host, running) in self.running_operators(job) {
                match operator.apart {
                    Some(apart) if running == operator.name => {
                        taken.insert(Home::new(host, cluster.rack_of(host), apart));
                    }
                    _ if shunned.is_some_and(|shunned| shunned.contains(running)) => {
                        taken.insert(Home::Host(host));
                    }
                    _ => {}
                }
            }
        }
        let exec = job.spec.exec();
        let is_open = |vacancy: &&Vacancy| {
            let is_taken = |apart| taken.contains(&Home::of(&vacancy.free, apart));
            vacancy.offer.suits(&exec)
                && room_on(&vacancy.free, operator) > 0
                && !is_taken(Apart::Hosts)
                && !is_taken(Apart::Racks)
        };
        vacancies.iter().filter(is_open).collect()
    }

    /// The host and the operator of each of a batch's running tasks.
    fn running_operators<'a>(&self, job: &'a JobRecord) -> Vec<(&'a str, &'a str)> {
        let hosts = job.progress.reserved.keys();
        let on_hosts = hosts.filter_map(|host| self.workers_on.get(host));
        let workers = on_hosts.flatten().filter_map(|(id, _)| job.workers.get(id));
        let running = workers.filter_map(|worker| {
            let (operator, _) = worker.tasks.first()?.rsplit_once(':')?;
            Some((worker.seat.node.as_str(), operator))
        });
        running.collect()
    }
}
