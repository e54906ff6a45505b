//! Simulates a trace at every combination of some settings.

use std::{fs, path::Path, time::Duration};

use convoy_scheduler::{Alpha, Policy, Settings};
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Error, Outcome, Run, Simulation, Source, Summary, Trace,
    error::positive,
    page::{Page, Section},
    plot::{Axis, Figure, Line, plain},
};

const MAX_POINTS: usize = 10_000;
/// With more lines than this, a figure shows only the first value of each other setting.
const MAX_LINES: usize = 12;
const PARAMETERS: [&str; 4] = ["alpha", "beta", "sync_ms", "load"];

/// The values to try. An empty list leaves that setting as it is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sweep {
    pub policies: Vec<Policy>,
    pub alphas: Vec<Alpha>,
    pub betas: Vec<f64>,
    pub syncs: Vec<Duration>,
    /// Each is reached by stretching arrival times.
    pub loads: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SweepPoint {
    pub alpha: Alpha,
    pub beta: f64,
    pub sync_ms: f64,
    /// `None` if all coflows arrive at once.
    pub load: Option<f64>,
    #[serde(flatten)]
    pub summary: Summary,
}

/// It serializes as the JSON report.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SweepResults {
    /// The settings that the points depart from.
    pub run: Run,
    pub points: Vec<SweepPoint>,
}

impl Sweep {
    /// Simulates all points, side by side on all cores.
    pub fn run(&self, trace: &Trace, base: &Simulation) -> Result<SweepResults, Error> {
        let simulations = self.simulations(base)?;
        let stretch_for = |&load: &f64| {
            positive("a load", load)?;
            let own = trace.load(base.link).filter(|&own| own > 0.0).ok_or_else(|| {
                Error::input(
                    "the load cannot be set: the trace has no bytes, or all its coflows arrive at once",
                )
            })?;
            Ok((Some(load), own / load))
        };
        let mut loads: Vec<_> = self
            .loads
            .iter()
            .map(stretch_for)
            .collect::<Result<_, Error>>()?;
        loads.extend(self.loads.is_empty().then(|| (trace.load(base.link), 1.0)));
        let at_load = |&(load, stretch): &(Option<f64>, f64)| {
            let mut trace = trace.clone();
            trace.stretch(stretch)?;
            let baseline = base.completion_times(&trace, Policy::Drf)?;
            let point = |simulation| SweepPoint::simulate(&trace, simulation, load, &baseline);
            simulations
                .par_iter()
                .with_max_len(1)
                .map(point)
                .collect::<Result<Vec<_>, _>>()
        };
        let points: Vec<_> = loads
            .par_iter()
            .with_max_len(1)
            .map(at_load)
            .collect::<Result<_, _>>()?;
        Ok(SweepResults {
            run: Run::new(Source::Simulated, trace, base),
            points: points.concat(),
        })
    }

    fn simulations(&self, base: &Simulation) -> Result<Vec<Simulation>, Error> {
        let lengths = [
            self.policies.len(),
            self.alphas.len(),
            self.betas.len(),
            self.syncs.len(),
            self.loads.len(),
        ];
        if lengths
            .into_iter()
            .fold(1, |points, length| length.max(1).saturating_mul(points))
            > MAX_POINTS
        {
            return Err(Error::input(
                "the sweep is past the limit of 10,000 combinations",
            ));
        }
        let mut simulations = Vec::new();
        for &policy in or(&self.policies, &base.settings.policy) {
            for &sync in or(&self.syncs, &base.sync) {
                for &beta in or(&self.betas, &base.settings.beta) {
                    for &alpha in or(&self.alphas, &base.settings.alpha) {
                        let settings = Settings {
                            policy,
                            alpha,
                            beta,
                            ..base.settings.clone()
                        };
                        let simulation = Simulation {
                            sync,
                            settings,
                            ..base.clone()
                        };
                        simulation.check(&[policy])?;
                        simulations.push(simulation);
                    }
                }
            }
        }
        Ok(simulations)
    }
}

fn or<'a, T>(values: &'a [T], otherwise: &'a T) -> &'a [T] {
    if values.is_empty() {
        std::slice::from_ref(otherwise)
    } else {
        values
    }
}

impl SweepPoint {
    fn simulate(
        trace: &Trace,
        simulation: &Simulation,
        load: Option<f64>,
        baseline: &[f64],
    ) -> Result<Self, Error> {
        let Settings {
            policy,
            alpha,
            beta,
            ..
        } = simulation.settings;
        let times = simulation.completion_times(trace, policy)?;
        let rows: Vec<_> = (trace.coflows().iter().zip(times).zip(baseline))
            .map(|((coflow, ms), &drf)| Outcome {
                drf_cct_ms: Some(drf),
                ..Outcome::completed(policy, 1, coflow, ms)
            })
            .collect();
        let summary = Summary::new(policy, &rows.iter().collect::<Vec<_>>());
        Ok(Self {
            alpha,
            beta,
            sync_ms: simulation.sync.as_nanos() as f64 / 1e6,
            load,
            summary,
        })
    }

    fn values(&self) -> [String; 4] {
        let load = self
            .load
            .map_or(String::new(), |load| plain((load * 1e4).round() / 1e4));
        [
            self.alpha.to_string(),
            self.beta.to_string(),
            self.sync_ms.to_string(),
            load,
        ]
    }
}

impl SweepResults {
    pub fn text(&self) -> String {
        self.table().text()
    }

    /// Writes `sweep.csv`, and `sweep.html` with the plots, into a folder that is made if need be.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
        let path = folder.join("sweep.csv");
        self.write_csv(&path)
            .map_err(|cause| Error::writing(&path, cause))?;
        let mut conditions = Section::new("Settings, where not swept", ["setting", "value"], 2);
        conditions.rows.extend(
            self.run
                .conditions()
                .into_iter()
                .map(|(name, value)| vec![name.to_owned(), value]),
        );
        let figures = (0..PARAMETERS.len())
            .flat_map(|parameter| self.figures(parameter))
            .collect();
        let page = Page {
            title: "Convoy sweep",
            sections: vec![self.table(), conditions],
            figures,
        };
        let path = folder.join("sweep.html");
        fs::write(&path, page.html()?).map_err(|cause| Error::writing(&path, cause))
    }

    fn table(&self) -> Section {
        let mut table = Section::new(
            "Completion times",
            PARAMETERS.into_iter().chain(Summary::HEADER),
            5,
        );
        table.rows.extend(
            self.points
                .iter()
                .map(|point| [point.values().into(), point.summary.cells()].concat()),
        );
        table
    }

    fn write_csv(&self, path: &Path) -> csv::Result<()> {
        let mut file = csv::Writer::from_path(path)?;
        let figures = [
            "policy",
            "mean_ms",
            "p50_ms",
            "p95_ms",
            "p99_ms",
            "normalized_mean",
            "normalized_max",
            "late",
        ];
        file.write_record(PARAMETERS.iter().chain(&figures))?;
        for point in &self.points {
            let Summary {
                policy,
                mean_ms,
                p50_ms,
                p95_ms,
                p99_ms,
                normalized,
                ..
            } = point.summary;
            let ratios = normalized.map_or([None; 3], |ratios| {
                [ratios.mean, ratios.max, ratios.late].map(Some)
            });
            file.serialize((
                point.values(),
                policy,
                [mean_ms, p50_ms, p95_ms, p99_ms],
                ratios,
            ))?;
        }
        Ok(file.flush()?)
    }

    /// The distinct values that a parameter takes, in order.
    fn choices(&self, parameter: usize) -> Vec<String> {
        let mut choices = Vec::new();
        for value in self
            .points
            .iter()
            .map(|point| point.values()[parameter].clone())
        {
            if !choices.contains(&value) {
                choices.push(value);
            }
        }
        choices
    }

    /// Efficiency and isolation against one parameter, if it was swept.
    fn figures(&self, parameter: usize) -> Vec<Figure> {
        let choices = self.choices(parameter);
        if choices.len() < 2 {
            return Vec::new();
        }
        let others: Vec<usize> = (0..PARAMETERS.len())
            .filter(|&other| other != parameter && self.choices(other).len() > 1)
            .collect();
        let is_crowded = self.points.len() > MAX_LINES * choices.len();
        let first = self.points[0].values();
        let lines = |measure: fn(&Summary) -> Option<f64>| {
            let mut lines: Vec<Line> = Vec::new();
            for point in &self.points {
                let values = point.values();
                if is_crowded && others.iter().any(|&other| values[other] != first[other]) {
                    continue;
                }
                let label = (others.iter())
                    .fold(point.summary.policy.to_string(), |label, &other| {
                        format!("{label}, {} {}", PARAMETERS[other], values[other])
                    });
                let at = choices
                    .iter()
                    .position(|choice| *choice == values[parameter])
                    .map(|at| at as f64);
                let spot = at.zip(measure(&point.summary));
                match lines.iter_mut().find(|line| line.label == label) {
                    Some(line) => line.points.extend(spot),
                    None => lines.push(Line {
                        label,
                        points: spot.into_iter().collect(),
                    }),
                }
            }
            lines
        };
        let name = PARAMETERS[parameter];
        let draw = |title: &str, unit, lines: Vec<Line>| {
            Figure::draw(
                &format!("{title} against {name}"),
                [name, unit],
                &Axis::Choices(&choices),
                &lines,
            )
        };
        let mean = draw(
            "Mean CCT",
            "seconds",
            lines(|summary| Some(summary.mean_ms? / 1000.0)),
        );
        let worst = draw(
            "Worst normalized CCT",
            "CCT over CCT under drf",
            lines(|summary| Some(summary.normalized?.max)),
        );
        mean.into_iter().chain(worst).collect()
    }
}
