//! A small shuffle while bulk flows fill every link, or the uplinks between two racks.

use std::time::Duration;

use convoy_client::{Flow, Submission};
use convoy_scheduler::{Policy, Rate};
use tokio::time::sleep;

use super::{Scheme, need_network};
use crate::{
    LocalCluster,
    bench::{
        Error, Row, Setup, Target,
        timing::{ENDLESS_BYTES, cct_ms},
    },
};

const HOSTS: usize = 8;
const ALL: &[usize] = &[0, 1, 2, 3, 4, 5, 6, 7];
/// The share of an Ethernet frame that is TCP payload.
const PAYLOAD: f64 = 1448.0 / 1514.0;

/// Who sends to whom.
struct Scene {
    link: Rate,
    /// The hosts are in two racks, each with an uplink as fast as one link.
    has_racks: bool,
    mappers: &'static [usize],
    reducers: &'static [usize],
    bulk_senders: &'static [usize],
    bulk_receivers: &'static [usize],
}

const ON_ONE_SWITCH: Scene = Scene {
    link: Rate::mbit(250.0),
    has_racks: false,
    mappers: &[0, 1, 2, 3],
    reducers: &[4, 5, 6, 7],
    bulk_senders: ALL,
    bulk_receivers: ALL,
};

/// The shuffle and the bulk flows share no host, and meet only on the uplinks.
const ACROSS_RACKS: Scene = Scene {
    link: Rate::mbit(200.0),
    has_racks: true,
    mappers: &[0, 1],
    reducers: &[4, 5],
    bulk_senders: &[2, 3],
    bulk_receivers: &[6, 7],
};

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut schemes = vec![
        Scheme::paced(Policy::Forecast),
        Scheme::paced(Policy::Ostb),
        Scheme::PLAIN_TCP,
    ];
    schemes.extend(Scheme::OTHER_TCP);
    ON_ONE_SWITCH.compare(setup, &schemes).await
}

pub(in crate::bench) async fn across_racks(setup: &Setup) -> Result<Vec<Row>, Error> {
    let schemes = [
        Scheme::paced(Policy::Forecast),
        Scheme::paced(Policy::Ostb),
        Scheme::rack_blind(Policy::Forecast),
        Scheme::PLAIN_TCP,
        Scheme::OTHER_TCP[0],
    ];
    ACROSS_RACKS.compare(setup, &schemes).await
}

impl Scene {
    async fn compare(&self, setup: &Setup, schemes: &[Scheme]) -> Result<Vec<Row>, Error> {
        need_network(setup)?;
        let flow_bytes = setup.size(1_000_000, 20_000);
        let senders_on_a_link = if self.has_racks {
            self.mappers.len()
        } else {
            1
        };
        let link_bytes = (senders_on_a_link * self.reducers.len()) as f64 * flow_bytes as f64;
        let ideal = Row::new(
            "in theory",
            "ms",
            [link_bytes / (self.link.0 * PAYLOAD) * 1e3],
        );

        let mut rows = Vec::new();
        for &scheme in schemes {
            let times = self.measure(setup, scheme, flow_bytes).await?;
            let mut row = Row::new(scheme.to_string(), "ms", times).against(&ideal);
            if scheme.policy == Policy::Forecast && !scheme.is_rack_blind {
                row = row.target(Target::AtMost(1.25));
            }
            rows.push(row);
        }
        rows.push(ideal);
        Ok(rows)
    }

    /// The shuffle's CCT in each repeat.
    async fn measure(
        &self,
        setup: &Setup,
        scheme: Scheme,
        flow_bytes: u64,
    ) -> Result<Vec<f64>, Error> {
        let mut plan = scheme.plan(setup, HOSTS, self.link);
        if self.has_racks {
            plan = plan.rack(0..HOSTS / 2, self.link);
            plan = plan.rack(HOSTS / 2..HOSTS, self.link);
        }
        let cluster = LocalCluster::start(plan).await?;
        let bulk = all_pairs(
            &cluster,
            self.bulk_senders,
            self.bulk_receivers,
            ENDLESS_BYTES,
        );
        cluster.client().submit(Submission::new(bulk)).await?;
        // TCP settles at first, and recovers from each shuffle.
        let pause = Duration::from_millis(setup.size(300, 10));
        sleep(pause * 3).await;
        let mut times = Vec::new();
        for _ in 0..setup.repeats {
            sleep(pause).await;
            let shuffle = all_pairs(&cluster, self.mappers, self.reducers, flow_bytes);
            times.push(cct_ms(cluster.client(), shuffle).await?);
        }
        Ok(times)
    }
}

/// A flow from each sender to each receiver other than itself.
fn all_pairs(
    cluster: &LocalCluster,
    senders: &[usize],
    receivers: &[usize],
    bytes: u64,
) -> Vec<Flow> {
    let mut flows = Vec::new();
    for &from in senders {
        for &to in receivers.iter().filter(|&&to| to != from) {
            flows.push(Flow::generated(cluster.name(from), cluster.name(to), bytes));
        }
    }
    flows
}
