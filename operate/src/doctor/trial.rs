//! Test coflows.

use std::time::Duration;

use convoy_client::{Client, Coflow, Error, Submission};

/// Runs a coflow outside the schedule, so that no other can hold it up. Cancels it if it takes too
/// long.
pub(super) async fn trial(
    client: &Client,
    submission: Submission,
    timeout: Duration,
) -> Result<Coflow, Error> {
    let id = client.submit(submission.unpaced()).await?.id;
    if let Ok(result) = tokio::time::timeout(timeout, client.wait(id)).await {
        return result;
    }
    client.cancel(id).await?;
    client.wait(id).await
}
