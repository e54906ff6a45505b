//! The time to compute rates, alone and as a part of the coordinator's work in one interval.

mod driver;

use convoy_scheduler::Policy;
use convoy_simulator::SchedulingLoad;

use self::driver::{Driver, Times};
use super::{Error, Row, Setup, Target, timing::ms};

const HOSTS: usize = 150;
const SAMPLES_PER_REPEAT: usize = 5;
/// The first intervals hand out every flow and size the scratch space, so they are not counted.
const WARM_UP_INTERVALS: usize = 3;

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let samples = setup.repeats * SAMPLES_PER_REPEAT;
    let few = setup.size(100_000, 500);
    let many = 10 * few;
    let mut small_load = SchedulingLoad::new(HOSTS, few);
    let mut large_load = SchedulingLoad::new(HOSTS, many);
    let mut rows = Vec::new();
    for policy in [Policy::Ostb, Policy::Forecast] {
        let allocations = |load: &mut SchedulingLoad, flows: usize| {
            let times = load.time(policy, samples).into_iter().map(ms);
            Row::new(format!("{policy}, {flows} flows"), "ms", times)
        };
        let small = allocations(&mut small_load, few);
        let large = allocations(&mut large_load, many).against(&small);
        rows.push(small.target(Target::AtMost(5.0)));
        rows.push(large.target(Target::AtMost(12.0)));
    }
    rows.extend(whole_intervals(&small_load, few, samples)?);
    rows.extend(whole_intervals(&large_load, many, samples)?);
    Ok(rows)
}

fn whole_intervals(load: &SchedulingLoad, flows: usize, samples: usize) -> Result<[Row; 3], Error> {
    let mut driver = Driver::new(load, HOSTS)?;
    for _ in 0..WARM_UP_INTERVALS {
        driver.run_interval()?;
    }
    let mut intervals = Vec::new();
    for _ in 0..samples {
        intervals.push(driver.run_interval()?);
    }
    let row = |what, pick: fn(&Times) -> f64| {
        Row::of(format!("{what}, {flows} flows"), "ms", &intervals, pick)
    };
    Ok([
        row("taking reports", |times| times.reports_ms),
        row("a round", |times| times.round_ms),
        row("building schedules", |times| times.schedules_ms),
    ])
}
