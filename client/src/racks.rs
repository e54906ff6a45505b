//! Racks, and the uplinks that join them to the rest of the cluster.

use convoy_control::features;
use convoy_proto::v1::{self, racks_client::RacksClient};
use convoy_scheduler::Rate;
use serde::Serialize;

use crate::{Client, Error, error::name_lacking_feature};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rack {
    pub name: String,
    /// How many hosts are in it.
    pub hosts: u32,
    /// Nothing if it is not limited.
    pub uplink: Option<Uplink>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Uplink {
    /// The line rate each way.
    pub link_mbit: f64,
    /// The share of it that is handed out.
    pub usable_mbit: f64,
    /// Granted out of the rack.
    pub sending_mbit: f64,
    /// Granted into it.
    pub receiving_mbit: f64,
}

impl Rack {
    pub(crate) fn read(rack: v1::Rack) -> Self {
        let uplink = rack.uplink.map(|uplink| Uplink {
            link_mbit: Rate(uplink.link).as_mbit(),
            usable_mbit: Rate(uplink.usable).as_mbit(),
            sending_mbit: Rate(uplink.sending).as_mbit(),
            receiving_mbit: Rate(uplink.receiving).as_mbit(),
        });
        Self {
            name: rack.name,
            hosts: rack.hosts,
            uplink,
        }
    }
}

impl Client {
    /// Gives a rack's uplink a line rate in Mbit/s, or with none stops limiting it. Running coflows
    /// follow at once, and the change outlasts a restart.
    pub async fn set_uplink(&self, rack: &str, link_mbit: Option<f64>) -> Result<Rack, Error> {
        let call = |channel| async move {
            let request = v1::SetRackRequest {
                name: rack.to_owned(),
                uplink: link_mbit.map(|mbit| Rate::mbit(mbit).0),
            };
            let answer = RacksClient::new(channel).set_rack(request).await;
            answer.map_err(|status| name_lacking_feature(status, features::RACKS))
        };
        self.call(call).await.map(Rack::read)
    }
}
