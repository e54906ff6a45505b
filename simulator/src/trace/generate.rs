//! Seeded workloads shaped like the Facebook trace: most coflows are tiny, and a few wide ones hold
//! the bytes.

mod draw;

use std::time::Duration;

use convoy_scheduler::Rate;

use self::draw::{Sampler, Sequence, Shape};
use super::{Coflow, Format, Trace, coflow::Flows, limits, numbered_hosts};
use crate::{Error, error::check_positive};

/// As many racks as the Facebook trace has. On a larger fabric a coflow grows no wider.
const MAX_HOSTS_A_SIDE: usize = 150;
/// At this skew, a few senders already have nearly all of a coflow.
const MAX_SKEW: f64 = 3.0;

/// What to generate. The same values always give the same trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Workload {
    pub hosts: usize,
    pub coflows: usize,
    /// The share of all uplinks' capacity that the coflows ask for.
    pub load: f64,
    pub link: Rate,
    /// The standard deviation of the logarithm of a sender's share of its coflow; 0 for equal
    /// senders.
    pub skew: f64,
    pub seed: u64,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            hosts: 150,
            coflows: 526,
            load: 0.5,
            link: Rate::mbit(1000.0),
            skew: 0.0,
            seed: 1,
        }
    }
}

impl Workload {
    pub fn generate(&self) -> Result<Trace, Error> {
        self.check()?;
        let is_skewed = self.skew > 0.0;
        let mut shuffles = Sampler::new(self.seed, Sequence::Shuffles);
        let mut skews = Sampler::new(self.seed, Sequence::Skews);
        let mut coflows = Vec::new();
        let mut times = Vec::new();
        let mut clock = 0.0;
        for (id, shape) in (1_u64..).zip(self.shapes()) {
            let shuffle = shuffles.shuffle(&shape, self.hosts);
            let flows = if is_skewed {
                skews.skewed(&shuffle, self.skew)
            } else {
                Flows::Shuffle(shuffle)
            };
            coflows.push(Coflow::new(id.to_string(), Duration::ZERO, flows));
            times.push(clock);
            clock += shuffles.gap();
        }

        let format = if is_skewed {
            Format::Sincronia
        } else {
            Format::CoflowBenchmark
        };
        let mut trace = Trace::new(format, numbered_hosts(self.hosts), coflows);
        trace.name = "generated".to_owned();
        trace.seed = Some(self.seed);
        self.set_arrivals(&mut trace, &times)?;
        Ok(trace)
    }

    /// As [`Self::generate`], but each coflow is a run of one of so many named jobs. A job keeps its
    /// hosts, and each run is up to a third larger or smaller than the job's usual size.
    pub fn generate_recurring(&self, jobs: usize) -> Result<Trace, Error> {
        check_positive("the number of jobs", jobs as f64)?;
        check_positive("the number of coflows", self.coflows as f64)?;
        let usual = Self {
            coflows: jobs,
            ..self.clone()
        }
        .generate()?;
        let mut runs = Sampler::new(self.seed, Sequence::Runs);
        let mut coflows = Vec::new();
        let mut times = Vec::new();
        let mut clock = 0.0;
        let mut flows = 0;
        for id in 1..=self.coflows {
            let (job, run) = runs.run_of_one(usual.coflows());
            flows += job.width() as u64;
            limits::flows_in_trace(flows).map_err(Error::input)?;
            let mut coflow = Coflow::new(id.to_string(), Duration::ZERO, run);
            coflow.terms_mut().name = Some(format!("job{}", job.id()));
            coflows.push(coflow);
            times.push(clock);
            clock += runs.gap();
        }
        let mut trace = Trace {
            format: Format::Csv,
            coflows,
            ..usual
        };
        self.set_arrivals(&mut trace, &times)?;
        Ok(trace)
    }

    fn check(&self) -> Result<(), Error> {
        limits::hosts(self.hosts as u64).map_err(Error::Input)?;
        check_positive("the number of coflows", self.coflows as f64)?;
        check_positive("the load", self.load)?;
        if !(0.0..=MAX_SKEW).contains(&self.skew) {
            return Err(Error::Input(format!(
                "skew is {}; it must be from 0 to {MAX_SKEW}",
                self.skew
            )));
        }
        // Every coflow has a flow, so a huge count can be refused without drawing any.
        limits::flows_in_trace(self.coflows as u64).map_err(Error::input)?;
        let mut flows = 0;
        for shape in self.shapes() {
            flows += shape.flows();
            limits::flows_in_trace(flows).map_err(Error::input)?;
        }
        Ok(())
    }

    /// The shape of each coflow, the same at every call.
    fn shapes(&self) -> impl Iterator<Item = Shape> {
        let mut sampler = Sampler::new(self.seed, Sequence::Shapes);
        let hosts = self.hosts.min(MAX_HOSTS_A_SIDE);
        (0..self.coflows).map(move |_| sampler.shape(hosts))
    }

    /// Scales `times`, which are in any unit, to the whole milliseconds that give the load.
    fn set_arrivals(&self, trace: &mut Trace, times: &[f64]) -> Result<(), Error> {
        let bytes_per_second = self.hosts as f64 * self.link.0 * self.load;
        let span_ms = 1e3 * trace.volume() / bytes_per_second;
        let last = match times.last() {
            Some(&last) if last > 0.0 => last,
            _ => 1.0,
        };
        for (coflow, time) in trace.coflows.iter_mut().zip(times) {
            coflow.arrival = limits::arrival((time / last * span_ms).round())
                .map_err(|why| Error::Input(format!("at so low a load, an arrival {why}")))?;
        }
        Ok(())
    }
}
