//! A round computes only what a change can reach. These tests hold it against one that computes
//! everything, and against the flows themselves.

#![allow(clippy::unwrap_used)]

mod events;
mod twins;

use convoy_scheduler::{Alpha, FairQueue, Policy, Settings};

use self::{events::Events, twins::Twins};

const SEEDS: u64 = 6;
const STEPS: usize = 150;

fn all_settings() -> Vec<Settings> {
    // So few queues that coflows reach the last, and so low a beta that some are wide.
    let base = Settings {
        queues: 3,
        beta: 0.2,
        ..Settings::default()
    };
    let under = |&policy| Settings {
        policy,
        ..base.clone()
    };
    let mut all: Vec<Settings> = Policy::ALL.iter().map(under).collect();
    all.push(Settings {
        alpha: Alpha::Auto,
        ..base.clone()
    });
    for fair_queue in [FairQueue::PsP, FairQueue::Fair] {
        all.push(Settings {
            fair_queue,
            ..base.clone()
        });
    }
    all
}

#[test]
fn partial_rounds_give_what_whole_ones_do() {
    for settings in all_settings() {
        for seed in 0..SEEDS {
            let mut twins = Twins::new(settings.clone());
            let mut events = Events::new(seed, &mut twins);
            for step in 0..STEPS {
                let happened = events.next_step(&mut twins);
                twins.run_round();
                twins.compare(&format!(
                    "{settings:?}, seed {seed}, step {step}: {happened:?}"
                ));
            }
        }
    }
}
