//! What the fleet's daemons do, as seen in their logs.

use std::{
    collections::HashMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::Mutex;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{
    Layer, Registry,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

/// The targets under which a daemon logs each flow that it is told to send, and each report.
const TOLD: &str = "convoy_daemon::told";
const REPORTED: &str = "convoy_daemon::reported";

/// Clones share their record.
#[derive(Clone, Default)]
pub(super) struct Events {
    told: Arc<Mutex<HashMap<u64, Vec<Instant>>>>,
    reports: Arc<AtomicU64>,
}

impl Events {
    /// A subscriber that records these events here, and turns all others off.
    pub(super) fn subscriber(&self) -> impl Subscriber + Send + Sync + use<> {
        let wanted = Targets::new().with_targets([(TOLD, Level::DEBUG), (REPORTED, Level::TRACE)]);
        Registry::default().with(wanted).with(self.clone())
    }

    /// When each of a coflow's flows reached its sender, in order.
    pub(super) fn told(&self, coflow: u64) -> Vec<Instant> {
        self.told.lock().get(&coflow).cloned().unwrap_or_default()
    }

    /// How many reports the daemons have sent.
    pub(super) fn reports(&self) -> u64 {
        self.reports.load(Relaxed)
    }
}

impl<S: Subscriber> Layer<S> for Events {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == REPORTED {
            self.reports.fetch_add(1, Relaxed);
            return;
        }
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "coflow"
                && let Ok(coflow) = format!("{value:?}").parse()
            {
                let mut told = self.told.lock();
                told.entry(coflow).or_default().push(Instant::now());
            }
        });
    }
}
