//! `convoy policy`.

use convoy_client::SettingsChange;
use convoy_scheduler::{Bytes, Policy};

use crate::{connect::Connect, output, simulate::SettingsArgs};

/// Show or change a running coordinator's policy and its settings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  convoy policy ostb --alpha auto")]
pub(crate) struct Args {
    /// The policy to switch to
    policy: Option<Policy>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) async fn run(self, connect: &Connect) -> anyhow::Result<()> {
        let client = connect.client().await?;
        let mut change = self.settings.change();
        change.policy = self.policy.map(|policy| policy.to_string());
        let settings = if change == SettingsChange::default() {
            client.cluster().await?.settings
        } else {
            client.configure(change).await?
        };
        if self.json {
            return output::json(&settings);
        }
        let mut table = output::table(["policy", &settings.policy]);
        table.add_rows([
            ["alpha".into(), settings.alpha],
            ["beta".into(), settings.beta.to_string()],
            ["fair-queue".into(), settings.fair_queue],
            ["queues".into(), settings.queues.to_string()],
            [
                "first-threshold".into(),
                Bytes(settings.first_threshold).to_string(),
            ],
            [
                "threshold-factor".into(),
                settings.threshold_factor.to_string(),
            ],
        ]);
        output::line(table)
    }
}
