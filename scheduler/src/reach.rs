//! What a coflow's rates depend on, so that a caller can leave alone those that a change cannot reach.

use crate::{Alpha, FairQueue, History, Policy, Review, Settings};

/// Whose rates a coflow bears on, beside those of the coflows that share a port with it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Ports,
    /// It makes equal progress with all other coflows of this reach, wherever they are.
    Equals,
    Everyone,
}

impl Settings {
    /// The reach of a coflow that is in the right queue.
    #[doc(hidden)]
    pub fn reach(&self, history: &History, declares_sizes: bool) -> Reach {
        match self.policy {
            Policy::Ostb if self.alpha != Alpha::Auto => {
                let is_levelled = self.fair_queue == FairQueue::NcDrf;
                if is_levelled && history.queue() == self.last_queue() {
                    Reach::Equals
                } else {
                    Reach::Ports
                }
            }
            Policy::Informed if declares_sizes => Reach::Ports,
            Policy::Tcp
            | Policy::Fair
            | Policy::Fifo
            | Policy::Aalo
            | Policy::PsP
            | Policy::Sebf
            | Policy::Sincronia => Reach::Ports,
            _ => Reach::Everyone,
        }
    }

    /// Whether rates depend on the bytes sent, other than through a coflow's queue.
    #[doc(hidden)]
    pub fn follows_bytes(&self) -> bool {
        let has_automatic_alpha = self.policy == Policy::Ostb && self.alpha == Alpha::Auto;
        has_automatic_alpha || self.policy.sees_sizes() || self.policy.review() == Review::Always
    }

    /// Whether any rate can change because a coflow has entered its present queue.
    #[doc(hidden)]
    pub fn queue_matters(&self, history: &History, shares_ports: bool) -> bool {
        let is_in_last = history.queue() == self.last_queue();
        self.policy.review() == Review::AtThresholds && (shares_ports || is_in_last)
    }
}
