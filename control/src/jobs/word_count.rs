//! Carrying a word count's totals from one generation to the next.

use convoy_placement::{
    Role,
    running::{Plan, Saved, WordCount},
};

use super::{Context, JobRecord};

fn report_task() -> String {
    format!("{}:0", Role::Report.name())
}

impl JobRecord {
    /// Where a word count's totals are, as `HOST:PATH`, once they have been written.
    pub fn output(&self) -> Option<String> {
        let (host, Saved::Totals { .. }) = self.progress.saved.as_ref()? else {
            return None;
        };
        Some(format!("{host}:{}", self.spec.job.output_path()?))
    }

    /// The host of a word count's `report` task.
    pub(super) fn report_host(&self) -> Option<String> {
        self.spec.job.input.as_ref()?;
        Some(self.assignment.get(&report_task())?.node.clone())
    }

    /// The host that has totals to go on from.
    pub(super) fn checkpoint_host(&self) -> Option<String> {
        self.progress.saved.as_ref().map(|(host, _)| host.clone())
    }

    /// What the workers of these plans are to count, if anything.
    pub(super) fn next_word_count(
        &mut self,
        plans: &[Plan],
        context: &mut Context,
    ) -> Option<WordCount> {
        self.spec.job.input.as_ref()?;
        let task = report_task();
        let reporter = plans.iter().find(|plan| plan.tasks.contains(&task))?;
        let is_elsewhere = |(host, _): &mut (String, Saved)| *host != reporter.seat.node;
        if let Some((host, _)) = self.progress.saved.take_if(is_elsewhere) {
            let event = format!("counting starts again, since its totals so far are on {host}");
            self.announce(event, context);
        }
        let resume = match &self.progress.saved {
            Some((_, Saved::Partial(checkpoint))) => Some(checkpoint.clone()),
            Some((_, Saved::Totals { .. })) | None => None,
        };
        let tenant = self.spec.owner.confined_to();
        WordCount::of(&self.spec.job, tenant.as_deref(), resume)
    }

    /// Takes the word of the `report` task for what it has written.
    pub(super) fn note_saved(&mut self, host: String, saved: Saved, context: &mut Context) {
        let news = Some((host.clone(), saved.clone()));
        if self.progress.saved == news || self.report_host() != Some(host) {
            return;
        }
        self.progress.saved = news;
        match (saved, self.output()) {
            (Saved::Totals { words, distinct }, Some(output)) => {
                let event =
                    format!("counted {words} words, {distinct} of them distinct, into {output}");
                self.announce(event, context);
            }
            _ => self.save(context),
        }
    }

    /// After a failure, which may be that the totals so far could not be read.
    pub(super) fn forget_checkpoint(&mut self) {
        let is_partial = |(_, saved): &mut (String, Saved)| matches!(saved, Saved::Partial(_));
        self.progress.saved.take_if(is_partial);
    }
}
