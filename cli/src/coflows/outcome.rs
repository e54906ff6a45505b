//! Following a coflow to its end, and saying how it went.

use anyhow::bail;
use convoy_client::{Client, Coflow, FailureCode, Status, Submission};
use convoy_scheduler::{Bytes, Rate};
use indicatif::{ProgressBar, ProgressStyle};

use super::Timing;
use crate::{output, process};

/// A coflow that leaves more than this share of its grants unused was not limited by the schedule.
const NOTABLE_SHORTFALL: f64 = 0.02;

/// The flags that name a new coflow, and say when it starts and ends.
#[derive(clap::Args)]
pub(crate) struct Labels {
    /// A label for the coflow
    #[arg(long)]
    name: Option<String>,
    /// Running the command again with the same key gives the same coflow, and not a second one
    #[arg(long, visible_alias = "idempotency-key")]
    key: Option<String>,
    /// Refuse the coflow unless the coordinator and all its daemons have this feature; may be repeated
    #[arg(long, value_name = "FEATURE")]
    require: Vec<String>,
    #[command(flatten)]
    timing: Timing,
}

impl Labels {
    pub(crate) fn apply(self, submission: Submission) -> Submission {
        let labelled = self
            .timing
            .apply(submission)
            .name(self.name.unwrap_or_default())
            .idempotency_key(self.key.unwrap_or_default());
        self.require
            .into_iter()
            .fold(labelled, Submission::requires)
    }
}

/// The flags of a command that submits a coflow and waits for it.
#[derive(clap::Args)]
pub(crate) struct Follow {
    /// Print the coflow's number and return without waiting
    #[arg(long)]
    pub(crate) detach: bool,
    /// Print one JSON document
    #[arg(long)]
    pub(crate) json: bool,
}

impl Follow {
    /// Submits, and waits unless detached. Ctrl-C cancels the coflow.
    pub(crate) async fn submit(
        &self,
        client: &Client,
        submission: Submission,
    ) -> anyhow::Result<()> {
        let id = client.submit(submission).await?.id;
        match self.follow(client, id).await? {
            Some(coflow) => conclude(&coflow, self.json),
            None => Ok(()),
        }
    }

    /// Waits for a coflow's result or, if detached, prints which it is. Ctrl-C cancels it.
    pub(crate) async fn follow(&self, client: &Client, id: u64) -> anyhow::Result<Option<Coflow>> {
        if self.detach {
            let coflow = client.admitted(id).await?;
            if coflow.failure == Some(FailureCode::DeadlineRefused) {
                return Ok(Some(coflow));
            }
            match self.json {
                true => output::json(&coflow)?,
                false => output::line(id)?,
            }
            return Ok(None);
        }
        let stop = process::stop_signal()?;
        Ok(Some(
            match stop.run_until_cancelled(wait(client, id)).await {
                Some(ended) => ended?,
                None => client.cancel(id).await?,
            },
        ))
    }
}

/// Waits for a coflow to end, with a progress bar if stderr is a terminal.
pub(super) async fn wait(client: &Client, id: u64) -> anyhow::Result<Coflow> {
    let style =
        ProgressStyle::with_template("{wide_bar} {decimal_bytes}/{decimal_total_bytes} {msg}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let progress = |coflow: &Coflow| {
        bar.set_length(coflow.bytes);
        bar.set_position(coflow.sent_bytes);
        bar.set_message(format!(
            "at {}{} {}",
            Rate::mbit(coflow.rate_mbit),
            order_clause(coflow),
            outlook(coflow)
        ));
    };
    let coflow = if bar.is_hidden() {
        client.wait(id).await
    } else {
        client.watch(id, progress).await
    };
    bar.finish_and_clear();
    Ok(coflow?)
}

/// Reports a coflow that has ended. Any status but `completed` is an error.
pub(crate) fn conclude(coflow: &Coflow, json: bool) -> anyhow::Result<()> {
    if json || coflow.status == Status::Completed {
        print(coflow, json)?;
    }
    judge(coflow)
}

/// Like [`conclude`], for a result that has been printed.
pub(crate) fn judge(coflow: &Coflow) -> anyhow::Result<()> {
    if coflow.status != Status::Completed {
        bail!("{}", describe(coflow));
    }
    warn_of_shortfall(coflow);
    if let Some((cct, deadline)) = coflow.cct_ms.zip(coflow.deadline_ms)
        && cct > deadline
    {
        tracing::warn!(
            "coflow {} missed its deadline by {:.0} ms",
            coflow.id,
            cct - deadline
        );
    }
    Ok(())
}

fn warn_of_shortfall(coflow: &Coflow) {
    let unused = coflow.shortfall_bytes as f64;
    let sent = coflow.sent_bytes as f64;
    if unused > NOTABLE_SHORTFALL * sent {
        let percent = 100.0 * sent / (sent + unused);
        tracing::warn!(
            "senders used only {percent:.0}% of their grants or less: the coflow was bound by the \
             CPU, a disk, unscheduled traffic, or a link slower than its --link"
        );
    }
}

pub(super) fn print(coflow: &Coflow, json: bool) -> anyhow::Result<()> {
    if json {
        output::json(coflow)
    } else {
        output::line(describe(coflow))
    }
}

fn describe(coflow: &Coflow) -> String {
    let Coflow {
        id,
        flows,
        finished_flows,
        ..
    } = coflow;
    let bytes = Bytes(coflow.bytes);
    let sent = Bytes(coflow.sent_bytes);
    let plural = if *flows == 1 { "" } else { "s" };
    match (coflow.status, coflow.cct_ms) {
        (_, Some(cct)) => {
            format!("coflow {id} completed in {cct:.1} ms: {bytes} in {flows} flow{plural}")
        }
        (Status::Running, _) if !coflow.waiting_for.is_empty() => {
            format!("coflow {id} is {}", outlook(coflow))
        }
        (Status::Running, _) => {
            let ending = coflow
                .eta_ms
                .map(|_| format!("; {}", outlook(coflow)))
                .unwrap_or_default();
            let order = order_clause(coflow);
            format!(
                "coflow {id} is running{order}: {sent} of {bytes} sent, \
                 {finished_flows} of {flows} flow{plural} done{ending}"
            )
        }
        (Status::Cancelled, _) => format!("coflow {id} was cancelled after {sent} of {bytes}"),
        (status, _) if coflow.failed_flows > 1 => format!(
            "coflow {id} {status}: {}; `convoy show {id} --flows` has all {} flows that failed",
            coflow.reason.as_deref().unwrap_or_default(),
            coflow.failed_flows
        ),
        (status, _) => format!(
            "coflow {id} {status}: {}",
            coflow.reason.as_deref().unwrap_or_default()
        ),
    }
}

/// Empty for a coflow that has no place in an order.
fn order_clause(coflow: &Coflow) -> String {
    let clause = |order| format!(", number {order} in the order");
    coflow.order.map(clause).unwrap_or_default()
}

pub(crate) fn order_cell(order: Option<u32>) -> String {
    order.map_or("-".to_owned(), |order| order.to_string())
}

/// What a running coflow waits for, or how long it has to go. Empty if neither is known.
pub(crate) fn outlook(coflow: &Coflow) -> String {
    match (&coflow.waiting_for[..], coflow.eta_ms) {
        ([], Some(ms)) => format!("about {:.1} s left", ms / 1e3),
        ([], None) => String::new(),
        ([id], _) => format!("waiting for coflow {id}"),
        ([id, rest @ ..], _) => format!("waiting for coflow {id} and {} more", rest.len()),
    }
}
