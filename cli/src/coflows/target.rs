//! The coflow that a command is about, by its number or its name.

use std::str::FromStr;

use convoy_client::{Client, Coflow};
use convoy_scheduler::Bytes;

use crate::{exit::bad_input, output};

/// The most coflows that a refusal lists.
const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The coflow's number, or its name: that of the one that is running, or else of the newest
    coflow: Reference,
    /// Print one JSON document
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone)]
enum Reference {
    Number(u64),
    Name(String),
}

impl FromStr for Reference {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(id) => Ok(Self::Number(id)),
            Err(error) if text.bytes().all(|byte| byte.is_ascii_digit()) => Err(error),
            Err(_) => Ok(Self::Name(text.to_owned())),
        }
    }
}

impl Target {
    pub(crate) async fn id(&self, client: &Client) -> anyhow::Result<u64> {
        let name = match &self.coflow {
            Reference::Number(id) => return Ok(*id),
            Reference::Name(name) => name,
        };
        let mut running = client.running().await?;
        running.retain(|coflow| coflow.name == *name);
        match &running[..] {
            [] => {}
            [only] => return Ok(only.id),
            several => return Err(bad_input(describe_several(name, several))),
        }
        match client.newest_named(name).await? {
            Some(coflow) => Ok(coflow.id),
            None => Err(bad_input(format_args!(
                "no coflow is named {name:?}; `convoy status` lists them"
            ))),
        }
    }
}

fn describe_several(name: &str, coflows: &[Coflow]) -> String {
    let mut table = output::table(["coflow", "tenant", "flows", "sent"]);
    for coflow in coflows.iter().take(MOST_LISTED) {
        table.add_row([
            coflow.id.to_string(),
            coflow.tenant.clone(),
            coflow.flows.to_string(),
            Bytes(coflow.sent_bytes).to_string(),
        ]);
    }
    format!(
        "{} running coflows are named {name:?}; give the number of one\n{}",
        coflows.len(),
        table.trim_fmt()
    )
}
