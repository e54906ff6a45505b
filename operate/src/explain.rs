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
    /// The latest changes of its place in the order. An older coordinator gives none.
    pub orders: Vec<OrderEntry>,
    /// The longest first.
    pub bottlenecks: Vec<Bottleneck>,
    /// The longest first.
    pub unscheduled: Vec<Unscheduled>,
}

/// The port of the coflow's that had the most traffic of no coflow, for some of the time.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Unscheduled {
    pub host: String,
    /// `uplink` or `downlink`.
    pub port: &'static str,
    pub time_ms: f64,
    /// That traffic's share of the port's usable rate, averaged over `time_ms`.
    pub share: f64,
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

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct OrderEntry {
    pub at_ms: f64,
    pub sent_bytes: u64,
    /// As in [`Coflow`].
    pub order: Option<u32>,
    /// Only under a policy that has queues.
    pub queue: Option<u32>,
    pub wide: bool,
}

/// Shares are of the port's usable rate, averaged over `time_ms`.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Bottleneck {
    /// For a port of a rack, `rack NAME`.
    pub host: String,
    /// Present if the port is a rack's.
    pub rack: Option<String>,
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
    let answer = client.call(call).await?;
    Ok(Explanation {
        coflow,
        samples: answer.samples,
        observed_ms: answer.observed_ms,
        unhindered_ms: answer.unhindered_ms,
        queues: answer.queues.into_iter().map(queue_entry).collect(),
        orders: answer.orders.into_iter().map(order_entry).collect(),
        bottlenecks: answer.bottlenecks.into_iter().map(bottleneck).collect(),
        unscheduled: answer.unscheduled.into_iter().map(unscheduled).collect(),
    })
}

fn unscheduled(shared: explanation::Unscheduled) -> Unscheduled {
    Unscheduled {
        host: shared.host,
        port: direction(shared.uplink),
        time_ms: shared.time_ms,
        share: shared.share,
    }
}

fn direction(is_uplink: bool) -> &'static str {
    if is_uplink { "uplink" } else { "downlink" }
}

fn queue_entry(entry: explanation::QueueEntry) -> QueueEntry {
    QueueEntry {
        at_ms: entry.at_ms,
        queue: entry.queue,
        sent_bytes: entry.sent_bytes,
        wide: entry.wide,
    }
}

fn order_entry(entry: explanation::OrderEntry) -> OrderEntry {
    OrderEntry {
        at_ms: entry.at_ms,
        sent_bytes: entry.sent_bytes,
        order: entry.order,
        queue: entry.queue,
        wide: entry.wide,
    }
}

fn bottleneck(port: explanation::Bottleneck) -> Bottleneck {
    Bottleneck {
        host: port.host,
        rack: port.rack,
        port: direction(port.uplink),
        time_ms: port.time_ms,
        own_share: port.own_share,
        others_share: port.others_share,
        holders: port.holders.into_iter().map(holder).collect(),
    }
}

fn holder(holder: explanation::Holder) -> Holder {
    Holder {
        id: holder.id,
        name: holder.name,
        share: holder.share,
    }
}
