//! How a host divides one link among its flows, where no grant says. Rates are bytes a second.

use convoy_scheduler::Rate;

use crate::sync::FLOOR;

/// Where a paced flow stands under the last schedule.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    /// It is bottomless, and has no grant yet.
    Newcomer,
    /// It has this rate in the top queue.
    Top(f64),
    Lower(f64),
}

/// What flows ask of a link.
#[derive(Default)]
pub(super) struct Load {
    newcomers: f64,
    /// How many in the top queue have a rate, and their rates together.
    top_flows: f64,
    top_rate: f64,
    lower_rate: f64,
}

/// Newcomers join the top queue, and lower queues make room for them.
pub(super) struct Division {
    newcomer: f64,
    top_scale: f64,
    lower_scale: f64,
}

impl Load {
    pub(super) fn add(&mut self, claim: Claim) {
        match claim {
            Claim::Newcomer => self.newcomers += 1.0,
            Claim::Top(rate) if rate > 0.0 => {
                self.top_flows += 1.0;
                self.top_rate += rate;
            }
            Claim::Top(rate) | Claim::Lower(rate) => self.lower_rate += rate,
        }
    }

    pub(super) fn granted(&self) -> f64 {
        self.top_rate + self.lower_rate
    }

    pub(super) fn divide(&self, capacity: f64) -> Division {
        let for_newcomers = self.for_newcomers(capacity);
        Division {
            newcomer: for_newcomers / self.newcomers,
            top_scale: scale_to_fit(self.top_rate, capacity - for_newcomers),
            lower_scale: scale_to_fit(self.lower_rate, capacity - for_newcomers - self.top_rate),
        }
    }

    /// All that the top queue leaves, and at least an even share with it.
    fn for_newcomers(&self, capacity: f64) -> f64 {
        if self.newcomers == 0.0 {
            return 0.0;
        }
        let even_share = capacity * self.newcomers / (self.newcomers + self.top_flows);
        even_share.max(capacity - self.top_rate)
    }
}

impl Division {
    pub(super) fn rate(&self, claim: Claim) -> f64 {
        match claim {
            Claim::Newcomer => self.newcomer,
            Claim::Top(rate) => rate * self.top_scale,
            Claim::Lower(rate) => rate * self.lower_scale,
        }
    }
}

fn scale_to_fit(rate: f64, room: f64) -> f64 {
    if rate > room.max(0.0) {
        room.max(0.0) / rate
    } else {
        1.0
    }
}

/// Even shares of a link. What flows with a demand leave goes to the bottomless ones.
pub(super) struct EvenShares {
    most_for_modest: f64,
    for_bottomless: f64,
}

impl EvenShares {
    /// `demands` has an item for each flow, which is nothing for a bottomless one.
    pub(super) fn new(capacity: f64, demands: impl Iterator<Item = Option<Rate>> + Clone) -> Self {
        let mut shares = Self {
            most_for_modest: capacity / demands.clone().count() as f64,
            for_bottomless: 0.0,
        };
        let taken: f64 = demands.clone().map(|demand| shares.rate(demand)).sum();
        let bottomless = demands.filter(Option::is_none).count();
        shares.for_bottomless = (capacity - taken) / bottomless as f64;
        shares
    }

    pub(super) fn rate(&self, demand: Option<Rate>) -> f64 {
        match demand {
            Some(Rate(demand)) => demand.max(FLOOR.0).min(self.most_for_modest),
            None => self.for_bottomless,
        }
    }
}
