//! Timing coflows.

use std::time::Duration;

use convoy_client::{Client, Flow, Submission};

use super::Error;

/// The size of a flow that outlasts any benchmark.
pub(super) const ENDLESS_BYTES: u64 = 1 << 40;

/// Runs a coflow to its end, and returns its CCT in milliseconds.
pub(super) async fn cct_ms(
    client: &Client,
    flows: impl IntoIterator<Item = Flow>,
) -> Result<f64, Error> {
    let id = client.submit(Submission::new(flows)).await?.id;
    let coflow = client.wait(id).await?;
    coflow.cct_ms.ok_or_else(|| {
        let reason = coflow.reason.unwrap_or_default();
        Error::Failed(format!("coflow {id} {}: {reason}", coflow.status))
    })
}

pub(super) fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub(super) fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// The least value that `share` of the values do not exceed; NaN if there are none.
pub(super) fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_one_of_the_values() {
        let values: Vec<f64> = (1..=200).rev().map(f64::from).collect();
        assert_eq!(
            [0.0, 0.5, 0.99, 1.0].map(|share| quantile(&values, share)),
            [1.0, 100.0, 198.0, 200.0]
        );
    }
}
