//! The hosts' CPU use.

use convoy_proto::{
    MESSAGE_LIMIT,
    v1::{self, ranking_client::RankingClient},
};

use crate::{Client, Error};

/// What a host's daemon has measured. `convoy-placement` ranks hosts from these.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HostLoad {
    pub name: String,
    /// Usable cores; a quota may make this a fraction.
    pub cores: f64,
    pub ghz: Option<f64>,
    /// The most workers that it runs at once, if there is a limit.
    pub slots: Option<u32>,
    /// Percent, oldest first.
    pub utilization: Vec<f64>,
    /// The same samples without jobs' workers.
    pub background: Vec<f64>,
}

impl Client {
    /// The hosts that are up, best first by the `scaled` rank.
    pub async fn loads(&self) -> Result<Vec<HostLoad>, Error> {
        let answer = self.call(|channel| async move {
            let mut ranking = RankingClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT);
            ranking.list_ranks(v1::ListRanksRequest::default()).await
        });
        let widen = |samples: Vec<f32>| samples.into_iter().map(f64::from).collect();
        let read = |load: v1::HostLoad| HostLoad {
            name: load.name,
            cores: load.cores,
            ghz: load.ghz,
            slots: load.slots,
            utilization: widen(load.utilization),
            background: widen(load.background),
        };
        Ok(answer
            .await?
            .hosts
            .into_iter()
            .filter_map(|host| host.load)
            .map(read)
            .collect())
    }
}
