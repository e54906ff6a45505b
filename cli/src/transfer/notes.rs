//! Says what a copy has deleted or left out, or in a dry run, what it would do.

use convoy_client::{Client, Coflow, CopyAction, CopyNote, CopyTotals};
use convoy_scheduler::Bytes;

use crate::{
    coflows::{conclude, judge},
    output,
};

#[derive(serde::Serialize)]
struct Noted<'a> {
    #[serde(flatten)]
    coflow: &'a Coflow,
    notes: &'a [CopyNote],
}

/// Reports a copy that has ended. Any status but `completed` is an error.
pub(super) async fn report(
    client: &Client,
    coflow: &Coflow,
    is_dry_run: bool,
    json: bool,
) -> anyhow::Result<()> {
    let totals = coflow.copy.unwrap_or_default();
    let counted = totals.to_copy + totals.deleted + totals.omitted;
    let notes = match counted {
        0 => Vec::new(),
        _ => client.copy_notes(coflow.id).await?,
    };
    warn_of_links(totals.leaving_links);
    if json {
        output::json(&Noted {
            coflow,
            notes: &notes,
        })?;
        return judge(coflow);
    }
    for note in &notes {
        list(note, is_dry_run)?;
    }
    let unlisted = counted.saturating_sub(notes.len() as u64);
    if unlisted > 0 {
        output::line(format_args!("and {unlisted} more"))?;
    }
    if !is_dry_run {
        return conclude(coflow, false);
    }
    output::line(summarize(totals))?;
    judge(coflow)
}

fn list(note: &CopyNote, is_dry_run: bool) -> anyhow::Result<()> {
    // A name may hold anything, such as a line end or a terminal's commands.
    let place = format!("{}:{}", note.host, output::printable(&note.path));
    match note.action {
        CopyAction::Copy => output::line(format_args!("would copy {place}")),
        CopyAction::Delete if is_dry_run => output::line(format_args!("would delete {place}")),
        CopyAction::Delete => output::line(format_args!("deleted {place}")),
        _ => {
            let reason = output::printable(note.reason.as_deref().unwrap_or_default());
            tracing::warn!("not copied to {place}: {reason}");
            Ok(())
        }
    }
}

fn summarize(totals: CopyTotals) -> String {
    let CopyTotals {
        to_copy, deleted, ..
    } = totals;
    let bytes = Bytes(totals.bytes_to_copy);
    format!("dry run: {to_copy} to copy, with {bytes}; {deleted} to delete")
}

fn warn_of_links(count: u64) {
    let links = match count {
        0 => return,
        1 => "1 link points".into(),
        _ => format!("{count} links point"),
    };
    tracing::warn!(
        "{links} outside what was copied, and may lead nowhere there; -L copies what links point to"
    );
}
