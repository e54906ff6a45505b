//! The commands that submit coflows and look at a cluster.

mod outcome;
mod policy;
mod rack;
mod show;
mod status;
mod submit;
mod target;
mod tenant;
mod terms;

pub(crate) use outcome::{Follow, Labels, conclude, judge, order_cell};
pub(crate) use target::Target;
pub(crate) use terms::{TermArgs, Timing};

use crate::{connect::Connect, process};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Status(status::Args),
    Submit(submit::Args),
    /// Wait for a coflow to end, through restarts of the coordinator too
    #[command(after_help = "Example:\n  convoy wait 7\n  convoy wait backup")]
    Wait(Target),
    Show(show::Args),
    /// Stop a coflow
    #[command(after_help = "Example:\n  convoy cancel 7")]
    Cancel(Target),
    Set(terms::Set),
    Policy(policy::Args),
    Rack(rack::Args),
    Tenant(tenant::Args),
}

impl Command {
    pub(crate) fn run(self, connect: &Connect) -> anyhow::Result<()> {
        process::block_on(async {
            match self {
                Self::Status(args) => args.run(connect).await,
                Self::Submit(args) => args.run(connect).await,
                Self::Wait(target) => {
                    let client = connect.patient_client().await?;
                    let id = target.id(&client).await?;
                    conclude(&outcome::wait(&client, id).await?, target.json)
                }
                Self::Show(args) => args.run(connect).await,
                Self::Cancel(target) => {
                    let client = connect.client().await?;
                    let coflow = client.cancel(target.id(&client).await?).await?;
                    outcome::print(&coflow, target.json)
                }
                Self::Policy(args) => args.run(connect).await,
                Self::Set(args) => args.run(connect).await,
                Self::Tenant(args) => args.run(connect).await,
                Self::Rack(args) => args.run(connect).await,
            }
        })
    }
}
