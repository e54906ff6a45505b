//! The flags that tune a policy.

use convoy_client::SettingsChange;
use convoy_scheduler::{Alpha, Bytes, FairQueue, Settings};

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct SettingsArgs {
    /// Share of each link guaranteed to OSTB's fair queue, or `auto` to follow the load [default:
    /// 0.3]
    #[arg(long, value_name = "SHARE")]
    alpha: Option<Alpha>,
    /// Share of all uplinks and downlinks above which a coflow goes to OSTB's fair queue [default: 0.7]
    #[arg(long, value_name = "SHARE")]
    beta: Option<f64>,
    /// How the fair queue divides its share: nc-drf, ps-p or fair [default: nc-drf]
    #[arg(long, value_name = "RULE")]
    fair_queue: Option<FairQueue>,
    /// Number of queues under ostb and aalo [default: 10]
    #[arg(long, value_name = "COUNT")]
    queues: Option<u8>,
    /// What a coflow may send before it leaves the first queue [default: 10MB]
    #[arg(long, value_name = "SIZE")]
    first_threshold: Option<Bytes>,
    /// How much larger each queue's threshold is than the one before [default: 10]
    #[arg(long, value_name = "FACTOR")]
    threshold_factor: Option<f64>,
}

impl SettingsArgs {
    /// Overrides the settings whose flags were given. The caller validates the result.
    pub(crate) fn apply(&self, settings: &mut Settings) {
        settings.alpha = self.alpha.unwrap_or(settings.alpha);
        settings.beta = self.beta.unwrap_or(settings.beta);
        settings.fair_queue = self.fair_queue.unwrap_or(settings.fair_queue);
        settings.queues = self.queues.unwrap_or(settings.queues);
        settings.first_threshold = self.first_threshold.unwrap_or(settings.first_threshold);
        settings.threshold_factor = self.threshold_factor.unwrap_or(settings.threshold_factor);
    }

    /// The same overrides, for a running coordinator.
    pub(crate) fn change(&self) -> SettingsChange {
        let mut change = SettingsChange::default();
        change.alpha = self.alpha.map(|alpha| alpha.to_string());
        change.beta = self.beta;
        change.fair_queue = self.fair_queue.map(|rule| rule.to_string());
        change.queues = self.queues.map(u32::from);
        change.first_threshold = self.first_threshold.map(|size| size.0);
        change.threshold_factor = self.threshold_factor;
        change
    }
}
