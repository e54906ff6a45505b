//! Sets the results of several runs side by side.

mod figures;

use convoy_scheduler::{Policy, Settings};
use indexmap::IndexSet;
use serde::Serialize;

use self::figures::Series;
use crate::{
    Bin, Error, Results, Run, Source, Summary,
    page::{Page, Section, show_ratio, show_time},
    plot::Stroke,
};

/// Rates per port that differ by less than this share count as the same.
const LINK_TOLERANCE: f64 = 1e-3;

/// A comparison of runs, live or simulated. It serializes as the JSON report.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Why some of the figures would mislead.
    warnings: Vec<String>,
    runs: Vec<NamedRun>,
    live_and_simulated: Vec<Comparison>,
}

#[derive(Debug, Serialize)]
struct NamedRun {
    name: String,
    run: Run,
    policies: Vec<Summary>,
    #[serde(skip)]
    results: Results,
}

/// One policy on one trace, both live and simulated.
#[derive(Debug, Serialize)]
struct Comparison {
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
        let runs: Vec<NamedRun> = runs
            .into_iter()
            .map(|(name, results)| NamedRun {
                name,
                run: results.run.clone(),
                policies: results.summaries(),
                results,
            })
            .collect();
        let from = |source| policy_runs(&runs).filter(move |one| one.run.source == source);
        let mut live_and_simulated = Vec::new();
        for live in from(Source::Live) {
            for simulated in from(Source::Simulated) {
                live_and_simulated.extend(Comparison::new(live, simulated));
            }
        }
        Self {
            warnings: policy_runs(&runs).filter_map(PolicyRun::warning).collect(),
            runs,
            live_and_simulated,
        }
    }

    pub fn text(&self) -> String {
        let mut parts = Vec::new();
        for warning in &self.warnings {
            parts.push(format!("warning: {warning}"));
        }
        for section in self.sections() {
            parts.push(format!("{}\n{}", section.title, section.text()));
        }
        parts.join("\n\n")
    }

    /// One page that loads nothing else.
    pub fn html(&self) -> Result<String, Error> {
        let page = Page {
            title: "Convoy report",
            warnings: self.warnings.clone(),
            sections: self.sections(),
            figures: figures::draw(&self.series()),
        };
        page.html()
    }

    /// Beside live lines, simulated ones are dashed, and have the colour of their policy's live one.
    fn series(&self) -> Vec<Series<'_>> {
        let has = |source| self.runs.iter().any(|one| one.run.source == source);
        let is_mixed = has(Source::Live) && has(Source::Simulated);
        let mut seen = Vec::new();
        let mut colours = IndexSet::new();
        let mut series = Vec::new();
        for NamedRun { name, results, .. } in &self.runs {
            let source = results.run.source;
            for (policy, rows) in results.by_policy() {
                let kind = (policy, is_mixed.then_some(source));
                let earlier = seen.iter().filter(|&&other| other == kind).count();
                seen.push(kind);
                let mut stroke = Stroke::nth(colours.insert_full((policy, earlier)).0);
                let mut label = policy.to_string();
                if is_mixed {
                    stroke.is_dashed = source == Source::Simulated;
                    label += &format!(", {source}");
                }
                if self.runs.len() > 1 {
                    label += &format!(" ({name})");
                }
                series.push(Series {
                    label,
                    stroke,
                    rows,
                });
            }
        }
        series
    }

    /// The tables that have any rows.
    fn sections(&self) -> Vec<Section> {
        let mut sections = vec![
            self.times(),
            self.comparisons(),
            self.bins(),
            self.spreads(),
            self.conditions(),
        ];
        sections.retain(|section| !section.rows.is_empty());
        sections
    }

    fn times(&self) -> Section {
        let mut table = Section::new("Completion times", ["run", "source", "policy"])
            .with_numbers(Summary::COLUMNS);
        for PolicyRun { name, run, summary } in policy_runs(&self.runs) {
            let mut row = vec![name.to_owned(), run.source.to_string()];
            row.extend(summary.cells());
            table.rows.push(row);
        }
        table
    }

    fn comparisons(&self) -> Section {
        let labels = ["policy", "live run", "simulated run", "settings"];
        let numbers = ["live mean", "simulated mean", "ratio"];
        let mut table = Section::new("Live beside simulated", labels).with_numbers(numbers);
        for comparison in &self.live_and_simulated {
            table.rows.push(comparison.cells());
        }
        table
    }

    fn bins(&self) -> Section {
        let title = "Mean CCT by bin (S: no flow over 5 MB; N: at most 50 flows)";
        let numbers = Bin::ALL.map(|bin| [bin.to_string(), format!("{bin}/drf")]);
        let mut table = Section::new(title, ["run", "policy"]).with_numbers(numbers.concat());
        for PolicyRun { name, summary, .. } in policy_runs(&self.runs) {
            let mut row = vec![name.to_owned(), summary.policy.to_string()];
            for bin in &summary.bins {
                row.push(show_time(bin.mean_ms));
                row.push(show_ratio(bin.normalized_mean));
            }
            table.rows.push(row);
        }
        table
    }

    fn spreads(&self) -> Section {
        let mut table = Section::new("Mean CCT over repeats", ["run", "policy"])
            .with_numbers(["repeats", "least", "most", "sd"]);
        for PolicyRun { name, summary, .. } in policy_runs(&self.runs) {
            if let Some(spread) = summary.spread {
                table.rows.push(vec![
                    name.to_owned(),
                    summary.policy.to_string(),
                    spread.repeats.to_string(),
                    show_time(Some(spread.min_ms)),
                    show_time(Some(spread.max_ms)),
                    show_time(Some(spread.sd_ms)),
                ]);
            }
        }
        table
    }

    fn conditions(&self) -> Section {
        let mut table = Section::new("Settings", ["run", "setting", "value"]);
        for NamedRun { name, run, .. } in &self.runs {
            for (setting, value) in run.conditions() {
                table.rows.push(vec![name.clone(), setting.into(), value]);
            }
        }
        table
    }
}

/// One policy of one run.
#[derive(Clone, Copy)]
struct PolicyRun<'a> {
    name: &'a str,
    run: &'a Run,
    summary: &'a Summary,
}

impl PolicyRun<'_> {
    fn warning(self) -> Option<String> {
        let is_unlimited = self.summary.policy == Policy::Tcp && self.run.is_on_loopback();
        is_unlimited.then(|| {
            format!(
                "in {:?}, tcp ran on loopback with no limit but the CPU, so its times do not compare \
                 with those of paced policies; replay it with --net netns",
                self.name
            )
        })
    }
}

fn policy_runs(runs: &[NamedRun]) -> impl Iterator<Item = PolicyRun<'_>> {
    runs.iter().flat_map(|named| {
        named.policies.iter().map(|summary| PolicyRun {
            name: &named.name,
            run: &named.run,
            summary,
        })
    })
}

impl Comparison {
    /// `None` unless both have times for the same policy on the same trace.
    fn new(live: PolicyRun, simulated: PolicyRun) -> Option<Self> {
        let policy = live.summary.policy;
        if live.run.trace_hash != simulated.run.trace_hash || policy != simulated.summary.policy {
            return None;
        }
        let live_mean_ms = live.summary.mean_ms?;
        let simulated_mean_ms = simulated.summary.mean_ms?;
        Some(Self {
            policy,
            live: live.name.to_owned(),
            simulated: simulated.name.to_owned(),
            live_mean_ms,
            simulated_mean_ms,
            ratio: (simulated_mean_ms > 0.0).then(|| live_mean_ms / simulated_mean_ms),
            same_settings: have_same_settings(live.run, simulated.run),
        })
    }

    fn cells(&self) -> Vec<String> {
        let settings = if self.same_settings { "same" } else { "differ" };
        vec![
            self.policy.to_string(),
            self.live.clone(),
            self.simulated.clone(),
            settings.to_owned(),
            show_time(Some(self.live_mean_ms)),
            show_time(Some(self.simulated_mean_ms)),
            show_ratio(self.ratio),
        ]
    }
}

fn have_same_settings(one: &Run, other: &Run) -> bool {
    // A run does not use the policy in its settings.
    let comparable = Settings {
        policy: other.settings.policy,
        ..one.settings.clone()
    };
    comparable == other.settings && (one.link.0 / other.link.0 - 1.0).abs() < LINK_TOLERANCE
}
