//! Between the scheduler's settings and the client's.

use std::{fmt::Display, str::FromStr};

use convoy_client::{Client, SettingsChange};
use convoy_scheduler::{Bytes, Settings};

use crate::Error;

/// Puts a running cluster's settings back. A failure is only logged, so that no results are lost.
pub(super) async fn restore(client: &Client, settings: &convoy_client::Settings) {
    if let Err(cause) = client.configure(change_to(settings)).await {
        let policy = &settings.policy;
        tracing::warn!("the policy could not be put back to {policy}: {cause}");
    }
}

/// The change that leads to `settings`, from any others.
pub(super) fn change_to(settings: &convoy_client::Settings) -> SettingsChange {
    let mut change = SettingsChange::policy(&settings.policy);
    change.alpha = Some(settings.alpha.clone());
    change.beta = Some(settings.beta);
    change.fair_queue = Some(settings.fair_queue.clone());
    change.queues = Some(settings.queues);
    change.first_threshold = Some(settings.first_threshold);
    change.threshold_factor = Some(settings.threshold_factor);
    change
}

/// The settings after a change, which must be valid.
pub(super) fn apply(old: Settings, change: &SettingsChange) -> Result<Settings, Error> {
    let new = Settings {
        policy: parse_or(change.policy.as_deref(), old.policy)?,
        alpha: parse_or(change.alpha.as_deref(), old.alpha)?,
        beta: change.beta.unwrap_or(old.beta),
        fair_queue: parse_or(change.fair_queue.as_deref(), old.fair_queue)?,
        queues: match change.queues {
            Some(queues) => u8::try_from(queues).map_err(Error::invalid)?,
            None => old.queues,
        },
        first_threshold: change.first_threshold.map_or(old.first_threshold, Bytes),
        threshold_factor: change.threshold_factor.unwrap_or(old.threshold_factor),
    };
    new.validate().map_err(Error::invalid)?;
    Ok(new)
}

fn parse_or<T: FromStr<Err: Display>>(text: Option<&str>, old: T) -> Result<T, Error> {
    match text {
        Some(text) => text.parse().map_err(Error::invalid),
        None => Ok(old),
    }
}
