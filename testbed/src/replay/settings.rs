//! Between the scheduler's settings and the client's.

use convoy_client::SettingsChange;
use convoy_scheduler::{Bytes, Settings};

use crate::Error;

/// The change that leads back to `settings`.
pub(super) fn undo(settings: &convoy_client::Settings) -> SettingsChange {
    let mut change = SettingsChange::policy(&settings.policy);
    change.alpha = Some(settings.alpha.clone());
    change.beta = Some(settings.beta);
    change.fair_queue = Some(settings.fair_queue.clone());
    change.queues = Some(settings.queues);
    change.first_threshold = Some(settings.first_threshold);
    change.threshold_factor = Some(settings.threshold_factor);
    change
}

pub(super) fn changed(old: Settings, change: &SettingsChange) -> Result<Settings, Error> {
    fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(
        text: &Option<String>,
        old: T,
    ) -> Result<T, Error> {
        text.as_ref()
            .map_or(Ok(old), |text| text.parse().map_err(Error::invalid))
    }
    let new = Settings {
        policy: parsed(&change.policy, old.policy)?,
        alpha: parsed(&change.alpha, old.alpha)?,
        beta: change.beta.unwrap_or(old.beta),
        fair_queue: parsed(&change.fair_queue, old.fair_queue)?,
        queues: change
            .queues
            .map_or(Ok(old.queues), u8::try_from)
            .map_err(Error::invalid)?,
        first_threshold: change.first_threshold.map_or(old.first_threshold, Bytes),
        threshold_factor: change.threshold_factor.unwrap_or(old.threshold_factor),
    };
    new.validate().map_err(Error::invalid)?;
    Ok(new)
}
