//! What a daemon counts as it happens.

use prometheus_client::{metrics::counter::Counter, registry::Registry};

#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) sent: Counter,
    pub(crate) received: Counter,
    pub(crate) failures: Counter,
    pub(crate) sessions: Counter,
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        for (name, help, counter) in [
            (
                "daemon_sent_bytes",
                "Payload sent, repeats included",
                &self.sent,
            ),
            (
                "daemon_received_bytes",
                "Payload received, repeats included",
                &self.received,
            ),
            (
                "daemon_flow_failures",
                "Flows that this daemon gave up",
                &self.failures,
            ),
            (
                "daemon_sessions",
                "Times it has joined the coordinator",
                &self.sessions,
            ),
        ] {
            registry.register(name, help, counter.clone());
        }
    }
}
