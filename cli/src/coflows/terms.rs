//! The flags that say whose work is, and `convoy set`.

use std::{str::FromStr, time::Duration};

use convoy_client::{Client, CoflowChange, Submission, Terms};
use convoy_scheduler::{Priority, Rate, UnitError};

use super::{Target, outcome};
use crate::connect::Connect;

/// A rate, or `none`.
#[derive(Clone, Copy)]
pub(super) struct Ceiling(Option<Rate>);

impl Ceiling {
    pub(super) fn mbit(self) -> Option<f64> {
        self.0.map(Rate::as_mbit)
    }
}

impl FromStr for Ceiling {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        Ok(Self(Some(text.parse()?)))
    }
}

/// The flags of every command that sends.
#[derive(clap::Args)]
pub(crate) struct TermArgs {
    /// The tenant whose share this takes [default: the certificate's, or else `default`]
    #[arg(long, value_name = "NAME")]
    pub(crate) tenant: Option<String>,
    /// Its rank among the tenant's other work: high, normal or background
    #[arg(long, default_value = "normal")]
    pub(crate) priority: Priority,
    /// The most that it gets of any one link
    #[arg(long, value_name = "RATE")]
    pub(crate) limit: Option<Rate>,
}

impl TermArgs {
    /// A client whose work has these terms.
    pub(crate) async fn client(&self, connect: &Connect) -> anyhow::Result<Client> {
        let mut terms = Terms::default();
        terms.tenant.clone_from(&self.tenant);
        terms.priority = self.priority;
        terms.limit_mbit = self.limit.map(Rate::as_mbit);
        Ok(connect.client().await?.with_terms(terms))
    }
}

/// The flags that say when a coflow starts and ends.
#[derive(clap::Args)]
pub(crate) struct Timing {
    /// Refuse the coflow unless it can be promised to complete within this time
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    deadline: Option<Duration>,
    /// Start when this coflow has completed, and fail if it does not; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<u64>,
}

impl Timing {
    pub(crate) fn apply(&self, submission: Submission) -> Submission {
        let waiting = self
            .after
            .iter()
            .copied()
            .fold(submission, Submission::after);
        self.deadline
            .into_iter()
            .fold(waiting, Submission::deadline)
    }
}

/// Change a running coflow's priority or limit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy set 7 --priority background --limit 100Mbit")]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub(crate) struct Set {
    #[command(flatten)]
    target: Target,
    /// Its rank among its tenant's other work: high, normal or background
    #[arg(long, group = "change")]
    priority: Option<Priority>,
    /// The most that it gets of any one link, or `none`
    #[arg(long, value_name = "RATE", group = "change")]
    limit: Option<Ceiling>,
}

impl Set {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let mut change = CoflowChange::default();
        change.priority = self.priority;
        change.limit_mbit = self.limit.map(Ceiling::mbit);
        let client = connect.client().await?;
        let id = self.target.id(&client).await?;
        let coflow = client.change(id, change).await?;
        outcome::print(&coflow, self.target.json)
    }
}
