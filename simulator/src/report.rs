//! Sets the results of several runs side by side.

mod figures;

use convoy_scheduler::Policy;
use serde::Serialize;

use crate::{
    Bin, Error, Results, Run, Source, Summary,
    page::{Page, Section, show_ratio, show_time},
};

/// A comparison of runs, live or simulated. It serializes as the JSON report.
#[derive(Debug, Serialize)]
pub struct Report {
    runs: Vec<Entry>,
    live_and_simulated: Vec<Pair>,
}

#[derive(Debug, Serialize)]
struct Entry {
    name: String,
    run: Run,
    policies: Vec<Summary>,
    #[serde(skip)]
    results: Results,
}

/// One policy on one trace, both live and simulated.
#[derive(Debug, Serialize)]
struct Pair {
    policy: Policy,
    live: String,
    simulated: String,
    live_mean_ms: f64,
    simulated_mean_ms: f64,
    /// Live over simulated.
    ratio: Option<f64>,
    /// Whether the rate per port and the scheduler's settings agree.
    same_settings: bool,
}

impl Report {
    /// Takes each run with the name to show for it.
    pub fn new(runs: impl IntoIterator<Item = (String, Results)>) -> Self {
        let entry = |(name, results): (String, Results)| Entry {
            name,
            run: results.run.clone(),
            policies: results.summaries(),
            results,
        };
        let runs: Vec<Entry> = runs.into_iter().map(entry).collect();
        let from = |source| summaries(&runs).filter(move |(entry, _)| entry.run.source == source);
        let pairs = from(Source::Live).flat_map(|live| {
            from(Source::Simulated).filter_map(move |simulated| Pair::new(live, simulated))
        });
        Self {
            live_and_simulated: pairs.collect(),
            runs,
        }
    }

    pub fn text(&self) -> String {
        let sections = self
            .sections()
            .into_iter()
            .map(|section| format!("{}\n{}", section.title, section.text()));
        sections.collect::<Vec<_>>().join("\n\n")
    }

    /// One page that loads nothing else.
    pub fn html(&self) -> Result<String, Error> {
        let mut series = Vec::new();
        for Entry { name, results, .. } in &self.runs {
            let suffix = if self.runs.len() > 1 {
                format!(" ({name})")
            } else {
                String::new()
            };
            series.extend(
                results
                    .by_policy()
                    .into_iter()
                    .map(|(policy, rows)| (format!("{policy}{suffix}"), rows)),
            );
        }
        Page {
            title: "Convoy report",
            sections: self.sections(),
            figures: figures::draw(&series),
        }
        .html()
    }

    fn sections(&self) -> Vec<Section> {
        let mut times = Section::new(
            "Completion times",
            ["run", "source"].into_iter().chain(Summary::HEADER),
            3,
        );
        let mut bins = Section::new(
            "Mean CCT by bin (S: no flow over 5 MB; N: at most 50 flows)",
            ["run", "policy"],
            2,
        );
        bins.header.extend(
            Bin::ALL
                .iter()
                .flat_map(|bin| [bin.to_string(), format!("{bin}/drf")]),
        );
        let mut spreads = Section::new(
            "Mean CCT over repeats",
            ["run", "policy", "repeats", "least", "most", "sd"],
            2,
        );
        for (entry, summary) in summaries(&self.runs) {
            times.rows.push(
                [
                    vec![entry.name.clone(), entry.run.source.to_string()],
                    summary.cells(),
                ]
                .concat(),
            );
            let labels = || [entry.name.clone(), summary.policy.to_string()].into_iter();
            let by_bin = summary
                .bins
                .iter()
                .flat_map(|bin| [show_time(bin.mean_ms), show_ratio(bin.normalized_mean)]);
            bins.rows.push(labels().chain(by_bin).collect());
            if let Some(spread) = summary.spread {
                let figures =
                    [spread.min_ms, spread.max_ms, spread.sd_ms].map(|ms| show_time(Some(ms)));
                spreads.rows.push(
                    labels()
                        .chain([spread.repeats.to_string()])
                        .chain(figures)
                        .collect(),
                );
            }
        }
        let header = [
            "policy",
            "live run",
            "simulated run",
            "settings",
            "live mean",
            "simulated mean",
            "ratio",
        ];
        let mut pairs = Section::new("Live beside simulated", header, 4);
        pairs
            .rows
            .extend(self.live_and_simulated.iter().map(Pair::cells));
        let mut conditions = Section::new("Settings", ["run", "setting", "value"], 3);
        for entry in &self.runs {
            let row =
                |(name, value): (&str, String)| vec![entry.name.clone(), name.to_owned(), value];
            conditions
                .rows
                .extend(entry.run.conditions().into_iter().map(row));
        }
        [times, pairs, bins, spreads, conditions]
            .into_iter()
            .filter(|section| !section.rows.is_empty())
            .collect()
    }
}

fn summaries(runs: &[Entry]) -> impl Iterator<Item = (&Entry, &Summary)> {
    runs.iter()
        .flat_map(|entry| entry.policies.iter().map(move |summary| (entry, summary)))
}

impl Pair {
    fn new(
        (live, measured): (&Entry, &Summary),
        (simulated, ideal): (&Entry, &Summary),
    ) -> Option<Self> {
        if live.run.trace_hash != simulated.run.trace_hash || measured.policy != ideal.policy {
            return None;
        }
        let (live_mean_ms, simulated_mean_ms) = (measured.mean_ms?, ideal.mean_ms?);
        let settings = convoy_scheduler::Settings {
            policy: simulated.run.settings.policy,
            ..live.run.settings.clone()
        };
        Some(Self {
            policy: measured.policy,
            live: live.name.clone(),
            simulated: simulated.name.clone(),
            live_mean_ms,
            simulated_mean_ms,
            ratio: (simulated_mean_ms > 0.0).then(|| live_mean_ms / simulated_mean_ms),
            same_settings: settings == simulated.run.settings
                && (live.run.link.0 / simulated.run.link.0 - 1.0).abs() < 1e-3,
        })
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.policy.to_string(),
            self.live.clone(),
            self.simulated.clone(),
            if self.same_settings { "same" } else { "differ" }.to_owned(),
            show_time(Some(self.live_mean_ms)),
            show_time(Some(self.simulated_mean_ms)),
            show_ratio(self.ratio),
        ]
    }
}
