//! When running coflows will end, if no others arrive.
//!
//! On each port, a coflow is done when its present rate has carried its bytes. It is done sooner if
//! the port has by then carried all that is moving there, and all that waits ahead of it.

use std::time::Duration;

use convoy_scheduler::Timestamp;

use super::Cluster;

/// Estimates are renewed this often, or less where that would take a notable part of the time.
const INTERVAL: Duration = Duration::from_millis(100);
const TIME_PER_STAKE: Duration = Duration::from_micros(5);

impl Cluster {
    pub(super) fn estimate_if_due(&mut self, now: Timestamp) {
        if now < self.next_estimate || self.running.is_empty() {
            return;
        }
        let mut links = self.rounds.links.clone();
        let mut backlogs = vec![0.0; links.topology().port_count()];
        let mut sized = Vec::new();
        let mut stake_count = 0;
        for coflow in self.running.values_mut() {
            coflow.ends_in = None;
            let stakes = coflow.footprint.stakes();
            stake_count += stakes.len() as u32;
            let has_sizes = !coflow.is_open() && coflow.has_sizes();
            for stake in stakes.iter().filter(|stake| stake.rate > 0.0) {
                let port = stake.port;
                if has_sizes {
                    backlogs[port.index()] += stake.bytes_left;
                } else {
                    // For all that is known, it will keep its rate for ever.
                    links[port].0 = (links[port].0 - stake.rate).max(0.0);
                }
            }
            if has_sizes && coflow.awaited.is_empty() && !coflow.has_ended() {
                sized.push(coflow);
            }
        }
        self.next_estimate = now + INTERVAL.max(TIME_PER_STAKE * stake_count);

        sized.sort_by_key(|coflow| coflow.rank);
        for coflow in sized {
            let ceilings = [
                coflow.terms.limit,
                self.tenants.share_of(&coflow.terms.owner).cap,
            ];
            let ceiling = ceilings
                .into_iter()
                .flatten()
                .fold(f64::INFINITY, |least, rate| least.min(rate.0));
            let mut seconds = 0.0_f64;
            let stakes = coflow.footprint.stakes().iter();
            for stake in stakes.filter(|stake| stake.bytes_left > 0.0) {
                let port = stake.port;
                let backlog = &mut backlogs[port.index()];
                if stake.rate == 0.0 {
                    *backlog += stake.bytes_left;
                }
                let until_empty = (*backlog / links[port].0).max(stake.bytes_left / ceiling);
                seconds = seconds.max(until_empty.min(stake.bytes_left / stake.rate));
            }
            if coflow.promise.is_some() && now < coflow.due() {
                seconds = seconds.min((coflow.due() - now).as_secs_f64());
            }
            coflow.ends_in = Duration::try_from_secs_f64(seconds).ok();
        }
    }
}
