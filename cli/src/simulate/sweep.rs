//! `convoy sweep`.

use std::{
    collections::BTreeMap, fmt::Display, ops::RangeInclusive, path::PathBuf, str::FromStr,
    time::Duration,
};

use convoy_scheduler::{Alpha, Bytes, FairQueue, Policy, Rate};
use convoy_simulator::{Setting, Simulation, Sweep, Trace};

use super::{
    failure, make_folder,
    terms::{factors, for_tenant},
};
use crate::{exit, output};

/// Simulate a trace at every combination of some settings
///
/// It has the settings of `convoy sim`, with the same defaults, and each takes a list with commas.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  convoy sweep trace.txt --alpha 0.1,0.3,0.5,auto --load 0.4,0.8 --out sweep\n  \
                  convoy sweep trace.txt --first-threshold 1MB,10MB --racks 2,4 --oversubscription 4"
)]
pub(crate) struct Args {
    /// A trace in the Coflow-Benchmark, Sincronia or CSV format
    trace: PathBuf,
    /// Folder for sweep.csv and for sweep.html, which has the plots
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scheduler: SchedulerLists,
    #[command(flatten)]
    scenario: ScenarioLists,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The scheduler")]
struct SchedulerLists {
    /// Policies
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "P[,P...]",
        default_value = "ostb"
    )]
    policy: Vec<Policy>,
    /// Shares guaranteed to OSTB's fair queue, or `auto`
    #[arg(long, value_delimiter = ',', value_name = "A[,A...]")]
    alpha: Vec<Alpha>,
    /// Shares of all uplinks and downlinks above which a coflow goes to that queue
    #[arg(long, value_delimiter = ',', value_name = "B[,B...]")]
    beta: Vec<f64>,
    /// Sync intervals
    #[arg(long, value_delimiter = ',', value_name = "T[,T...]")]
    #[arg(value_parser = humantime::parse_duration)]
    sync: Vec<Duration>,
    /// Ways to divide the fair queue's share: nc-drf, ps-p or fair
    #[arg(long, value_delimiter = ',', value_name = "RULE[,RULE...]")]
    fair_queue: Vec<FairQueue>,
    /// Numbers of queues
    #[arg(long, value_delimiter = ',', value_name = "N[,N...]")]
    queues: Vec<u8>,
    /// Sizes at which a coflow leaves the first queue
    #[arg(long, value_delimiter = ',', value_name = "SIZE[,SIZE...]")]
    first_threshold: Vec<Bytes>,
    /// Factors from one threshold to the next
    #[arg(long, value_delimiter = ',', value_name = "X[,X...]")]
    threshold_factor: Vec<f64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The network and the trace")]
struct ScenarioLists {
    /// Rates of every host's link
    #[arg(long, value_delimiter = ',', value_name = "RATE[,RATE...]")]
    link: Vec<Rate>,
    /// Numbers of racks
    #[arg(long, value_delimiter = ',', value_name = "N[,N...]")]
    #[arg(requires = "oversubscription")]
    racks: Vec<usize>,
    /// Ratios of a rack's hosts' links together to its uplink
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "X[,X...]",
        requires = "racks"
    )]
    oversubscription: Vec<f64>,
    /// Loads, reached by stretching arrivals [default: the trace's own]
    #[arg(long, value_delimiter = ',', value_name = "L[,L...]")]
    #[arg(conflicts_with = "stretch")]
    load: Vec<f64>,
    /// Factors on arrival times
    #[arg(long, value_delimiter = ',', value_name = "X[,X...]")]
    stretch: Vec<f64>,
    /// Shares of coflows that declare their sizes
    #[arg(long, value_delimiter = ',', value_name = "SHARE[,SHARE...]")]
    #[arg(allow_negative_numbers = true)]
    sized: Vec<f64>,
    /// Weights of one of the trace's tenants; may be repeated for others
    #[arg(long, value_name = "TENANT=W[,W...]", value_parser = list_for_tenant::<f64>)]
    weight: Vec<(String, Vec<f64>)>,
    /// Caps of one of the trace's tenants; may be repeated for others
    #[arg(long, value_name = "TENANT=RATE[,RATE...]", value_parser = list_for_tenant::<Rate>)]
    cap: Vec<(String, Vec<Rate>)>,
    /// Ranges from which to draw deadlines, as multiples of a coflow's time alone
    #[arg(long, value_delimiter = ',', value_name = "LOW-HIGH[,...]", value_parser = factors)]
    deadlines: Vec<RangeInclusive<f64>>,
    /// Only count deadlines as met or missed: refuse none, and plan for none
    #[arg(long)]
    no_admission: bool,
    /// Seeds of the draws for --sized and --deadlines
    #[arg(long, value_delimiter = ',', value_name = "SEED[,SEED...]")]
    seed: Vec<u64>,
    /// Shares of a wide coflow's time alone within which flows end together
    #[arg(long, value_delimiter = ',', value_name = "SHARE[,SHARE...]")]
    batch: Vec<f64>,
}

fn list_for_tenant<T: FromStr<Err: Display>>(text: &str) -> Result<(String, Vec<T>), String> {
    let (tenant, list) = for_tenant::<String>(text)?;
    let parse = |value: &str| value.trim().parse().map_err(|error| format!("{error}"));
    let values = list.split(',').map(parse).collect::<Result<_, _>>()?;
    Ok((tenant, values))
}

fn list<T: Clone>(values: &[T], setting: impl Fn(T) -> Setting) -> Vec<Setting> {
    values.iter().cloned().map(setting).collect()
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let further = self.further_lists();
        let sweep = Sweep {
            policies: self.scheduler.policy,
            alphas: self.scheduler.alpha,
            betas: self.scheduler.beta,
            syncs: self.scheduler.sync,
            loads: self.scenario.load,
        };
        let listed = sweep.alphas.len() + sweep.betas.len() + sweep.syncs.len() + sweep.loads.len();
        if listed == 0 && further.iter().all(Vec::is_empty) {
            return Err(exit::bad_input(
                "nothing to sweep; list values for a setting, such as --first-threshold 1MB,10MB",
            ));
        }
        let mut trace = Trace::read(&self.trace).map_err(failure)?;
        if self.scenario.no_admission {
            trace.skip_admission();
        }
        if let Some(out) = &self.out {
            make_folder(out)?;
        }
        let results = sweep.run_with(&trace, &Simulation::default(), further);
        let results = results.map_err(failure)?;
        if let Some(out) = &self.out {
            results.write(out).map_err(failure)?;
        }
        if self.json {
            output::json(&results)
        } else {
            output::line(results.text())
        }
    }

    /// Those that a `Sweep` has no field for.
    fn further_lists(&self) -> Vec<Vec<Setting>> {
        let Self {
            scheduler,
            scenario,
            ..
        } = self;
        let mut lists = vec![
            list(&scenario.link, Setting::Link),
            list(&scenario.racks, Setting::Racks),
            list(&scenario.oversubscription, Setting::Oversubscription),
            list(&scenario.stretch, Setting::Stretch),
            list(&scenario.sized, Setting::Sized),
            list(&scenario.deadlines, Setting::Deadlines),
            list(&scenario.seed, Setting::Seed),
            list(&scenario.batch, Setting::Batch),
            list(&scheduler.fair_queue, Setting::FairQueue),
            list(&scheduler.queues, Setting::Queues),
            list(&scheduler.threshold_factor, Setting::ThresholdFactor),
            list(&scheduler.first_threshold, Setting::FirstThreshold),
        ];
        // The last flag for a tenant counts, as in `sim`.
        for (tenant, weights) in BTreeMap::from_iter(scenario.weight.clone()) {
            lists.push(list(&weights, |one| Setting::Weight(tenant.clone(), one)));
        }
        for (tenant, caps) in BTreeMap::from_iter(scenario.cap.clone()) {
            lists.push(list(&caps, |one| Setting::Cap(tenant.clone(), one)));
        }
        lists
    }
}
