//! A public trace on shaped links, beside plain TCP and the simulator.

use std::{env, path::Path, time::Duration};

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Simulation, Summary, Trace};
use tokio_util::sync::CancellationToken;

use super::{Scheme, need_network};
use crate::{
    Fresh, Replay, Venue,
    bench::{Error, Row, Setup, Target},
    replay::workload,
};

pub(in crate::bench) const LINK: Rate = Rate::mbit(250.0);
const HANDED_OUT: Rate = Rate::mbit(230.0);
const FILE: &str = "traces/200-0.9-FB-UPWS.txt";
/// The trace was made for links four times as fast, and this keeps its load.
const STRETCH: f64 = 4.0;
const RACKS: usize = 4;
const OVERSUBSCRIPTION: f64 = 4.0;

/// One scheme's CCTs, with a sample for each repeat.
struct Times {
    mean: Row,
    median: Row,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let trace = load(setup)?;
    let schemes = [
        Scheme::PLAIN_TCP,
        Scheme::paced(Policy::Ostb),
        Scheme::paced(Policy::Forecast),
    ];
    let [tcp, ostb, forecast] = measure(setup, &trace, schemes).await?;
    let gain = |tcp: &Row, paced: &Row, at_least| {
        tcp.clone().against(paced).target(Target::AtLeast(at_least))
    };
    let mut rows = vec![
        gain(&tcp.mean, &ostb.mean, 1.4),
        gain(&tcp.mean, &forecast.mean, 2.0),
        gain(&tcp.median, &forecast.median, 4.0),
    ];
    rows.extend(beside_simulated(&trace, Policy::Ostb, ostb)?);
    rows.extend(beside_simulated(&trace, Policy::Forecast, forecast)?);
    Ok(rows)
}

/// The same trace behind racks' uplinks, beside plain TCP and Convoy that is not told of them.
pub(in crate::bench) async fn across_racks(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut trace = load(setup)?;
    trace.split_into_racks(RACKS, OVERSUBSCRIPTION)?;
    let schemes = [
        Scheme::paced(Policy::Ostb),
        Scheme::paced(Policy::Forecast),
        Scheme::rack_blind(Policy::Forecast),
        Scheme::PLAIN_TCP,
    ];
    let [ostb, forecast, blind, tcp] = measure(setup, &trace, schemes).await?;
    let mut rows = Vec::new();
    for other in [blind, tcp] {
        rows.push(other.mean.against(&forecast.mean));
        rows.push(other.median.against(&forecast.median));
    }
    rows.extend(beside_simulated(&trace, Policy::Ostb, ostb)?);
    rows.extend(beside_simulated(&trace, Policy::Forecast, forecast)?);
    Ok(rows)
}

fn beside_simulated(trace: &Trace, policy: Policy, live: Times) -> Result<[Row; 3], Error> {
    let ideal = simulated_mean(trace, policy)?;
    let mean = live.mean.against(&ideal).target(Target::Between(0.9, 1.1));
    Ok([mean, live.median, ideal])
}

/// The other kinds of plain TCP, beside the fair sharing that they aim at.
pub(in crate::bench) async fn baselines(setup: &Setup) -> Result<Vec<Row>, Error> {
    let trace = load(setup)?;
    let ideal = simulated_mean(&trace, Policy::Fair)?;
    let mut rows = Vec::new();
    for live in measure(setup, &trace, Scheme::OTHER_TCP).await? {
        rows.extend([live.mean.against(&ideal), live.median]);
    }
    rows.push(ideal);
    Ok(rows)
}

pub(in crate::bench) fn load(setup: &Setup) -> Result<Trace, Error> {
    need_network(setup)?;
    if setup.quick {
        return Ok(workload(LINK, Duration::from_millis(100))?);
    }
    let Some(folder) = env::var_os("CONVOY_REFERENCE_DATA") else {
        return Err(Error::Skipped(format!(
            "needs CONVOY_REFERENCE_DATA to name a folder with {FILE}"
        )));
    };
    let mut trace = Trace::read(&Path::new(&folder).join(FILE))?;
    trace.stretch(STRETCH)?;
    Ok(trace)
}

fn simulated_mean(trace: &Trace, policy: Policy) -> Result<Row, Error> {
    let simulation = Simulation {
        link: HANDED_OUT,
        ..Simulation::default()
    };
    let summaries = simulation.run(trace, &[policy])?.summaries();
    let means = summaries.iter().filter_map(|summary| summary.mean_ms);
    Ok(Row::new(
        format!("mean CCT, {policy} simulated"),
        "ms",
        means,
    ))
}

/// The schemes take turns within each repeat.
async fn measure<const N: usize>(
    setup: &Setup,
    trace: &Trace,
    schemes: [Scheme; N],
) -> Result<[Times; N], Error> {
    let mut measured = schemes.map(|scheme| (scheme, Vec::new()));
    for _ in 0..setup.repeats {
        for (scheme, summaries) in &mut measured {
            summaries.extend(replay(setup, trace, *scheme).await?);
        }
    }
    Ok(measured.map(|(scheme, summaries)| {
        let means = summaries.iter().filter_map(|summary| summary.mean_ms);
        let medians = summaries.iter().filter_map(|summary| summary.p50_ms);
        Times {
            mean: Row::new(format!("mean CCT, {scheme}"), "ms", means),
            median: Row::new(format!("median CCT, {scheme}"), "ms", medians),
        }
    }))
}

/// Replays the trace once. Every coflow must complete.
async fn replay(setup: &Setup, trace: &Trace, scheme: Scheme) -> Result<Vec<Summary>, Error> {
    let mut fresh = Fresh::new(&setup.program, scheme.net(), LINK);
    fresh.congestion = Some(scheme.congestion.into());
    fresh.is_rack_blind = scheme.is_rack_blind;
    let replay = Replay::new(Venue::Fresh(fresh), &[scheme.policy]);
    let results = replay.run(trace, &CancellationToken::new(), |_| ()).await?;
    let summaries = results.summaries();
    if summaries.iter().any(|summary| summary.failed > 0) {
        return Err(Error::Failed(results.run.notes.join("; ")));
    }
    for note in &results.run.notes {
        tracing::warn!("{note}");
    }
    Ok(summaries)
}
