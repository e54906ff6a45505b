//! Why a coflow takes as long as it does. These serialize to what `convoy explain --json` prints.

use convoy_client::{Client, Coflow, Error};
use convoy_proto::v1::{self, explanation, inspect_client::InspectClient};
use serde::Serialize;

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    #[serde(flatten)]
    pub coflow: Coflow,
    pub samples: u64,
    pub observed_ms: f64,
    /// The part of `observed_ms` in which none of its flows could have used more of a port.
    pub unhindered_ms: f64,
    pub queues: Vec<QueueEntry>,
    /// The longest first.
    pub bottlenecks: Vec<Bottleneck>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct QueueEntry {
    pub at_ms: f64,
    pub queue: u32,
    pub sent_bytes: u64,
    /// It is there for the number of ports that it occupies.
    pub wide: bool,
}

/// Shares are of the port's usable rate, averaged over `time_ms`.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Bottleneck {
    pub host: String,
    /// `uplink` or `downlink`.
    pub port: &'static str,
    pub time_ms: f64,
    pub own_share: f64,
    pub others_share: f64,
    pub holders: Vec<Holder>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Holder {
    pub id: u64,
    pub name: String,
    pub share: f64,
}

pub async fn explain(client: &Client, id: u64) -> Result<Explanation, Error> {
    let coflow = client.get(id).await?;
    let call = |channel| async move {
        InspectClient::new(channel)
            .get_explanation(v1::GetExplanationRequest { id })
            .await
    };
    let v1::Explanation {
        samples,
        observed_ms,
        unhindered_ms,
        queues,
        bottlenecks,
    } = client.call(call).await?;
    let queues = (queues.into_iter())
        .map(
            |explanation::QueueEntry {
                 at_ms,
                 queue,
                 sent_bytes,
                 wide,
             }| QueueEntry {
                at_ms,
                queue,
                sent_bytes,
                wide,
            },
        )
        .collect();
    let bottlenecks = bottlenecks.into_iter().map(bottleneck).collect();
    Ok(Explanation {
        coflow,
        samples,
        observed_ms,
        unhindered_ms,
        queues,
        bottlenecks,
    })
}

fn bottleneck(bottleneck: explanation::Bottleneck) -> Bottleneck {
    let explanation::Bottleneck {
        host,
        uplink,
        time_ms,
        own_share,
        others_share,
        holders,
    } = bottleneck;
    let holders = holders
        .into_iter()
        .map(|explanation::Holder { id, name, share }| Holder { id, name, share })
        .collect();
    Bottleneck {
        host,
        port: if uplink { "uplink" } else { "downlink" },
        time_ms,
        own_share,
        others_share,
        holders,
    }
}
