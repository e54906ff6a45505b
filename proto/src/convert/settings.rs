//! The policy and its settings.

use std::{fmt::Display, str::FromStr};

use convoy_control::Refusal;
use convoy_scheduler::{Bytes, Settings};

use crate::v1;

impl From<&Settings> for v1::Settings {
    fn from(settings: &Settings) -> Self {
        Self {
            policy: Some(settings.policy.to_string()),
            alpha: Some(settings.alpha.to_string()),
            beta: Some(settings.beta),
            fair_queue: Some(settings.fair_queue.to_string()),
            queues: Some(settings.queues.into()),
            first_threshold: Some(settings.first_threshold.0),
            threshold_factor: Some(settings.threshold_factor),
        }
    }
}

/// `settings` with the changes that are present.
pub fn configured(mut settings: Settings, changes: v1::Settings) -> Result<Settings, Refusal> {
    if let Some(policy) = changes.policy {
        settings.policy = parse(&policy)?;
    }
    if let Some(alpha) = changes.alpha {
        settings.alpha = parse(&alpha)?;
    }
    if let Some(fair_queue) = changes.fair_queue {
        settings.fair_queue = parse(&fair_queue)?;
    }
    if let Some(queues) = changes.queues {
        let too_many = |_| Refusal::Invalid(format!("there can be at most {} queues", u8::MAX));
        settings.queues = queues.try_into().map_err(too_many)?;
    }
    settings.beta = changes.beta.unwrap_or(settings.beta);
    settings.first_threshold = changes
        .first_threshold
        .map_or(settings.first_threshold, Bytes);
    settings.threshold_factor = changes
        .threshold_factor
        .unwrap_or(settings.threshold_factor);
    Ok(settings)
}

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, Refusal> {
    text.parse()
        .map_err(|error: T::Err| Refusal::Invalid(error.to_string()))
}
