//! A public trace on shaped links, beside plain TCP and the simulator.

use std::{env, path::Path, time::Duration};

use convoy_scheduler::{Policy, Rate};
use convoy_simulator::{Simulation, Summary, Trace};
use tokio_util::sync::CancellationToken;

use super::{Contender, need_network};
use crate::{
    Fresh, Net, Replay, Venue,
    bench::{Error, Row, Setup, Target},
    replay::workload,
};

const LINK: Rate = Rate::mbit(250.0);
const HANDED_OUT: Rate = Rate::mbit(230.0);
const FILE: &str = "traces/200-0.9-FB-UPWS.txt";

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let trace = load(setup)?;
    let contenders = [
        Contender::BASELINES[0],
        Contender::paced(Policy::Ostb),
        Contender::paced(Policy::Forecast),
    ];
    let [[tcp_mean, tcp_median], ostb, forecast] = measure(setup, &trace, contenders).await?;
    let mut rows = vec![
        tcp_mean
            .clone()
            .against(&ostb[0])
            .target(Target::AtLeast(1.4)),
        tcp_mean.against(&forecast[0]).target(Target::AtLeast(2.0)),
        tcp_median
            .against(&forecast[1])
            .target(Target::AtLeast(4.0)),
    ];
    for (policy, [mean, median]) in [(Policy::Ostb, ostb), (Policy::Forecast, forecast)] {
        let ideal = simulated(&trace, policy)?;
        rows.extend([
            mean.against(&ideal).target(Target::Between(0.9, 1.1)),
            median,
            ideal,
        ]);
    }
    Ok(rows)
}

/// The other kinds of plain TCP, beside the fair sharing that they aim at.
pub(in crate::bench) async fn baselines(setup: &Setup) -> Result<Vec<Row>, Error> {
    let (trace, [_, others @ ..]) = (load(setup)?, Contender::BASELINES);
    let ideal = simulated(&trace, Policy::Fair)?;
    let measured = measure(setup, &trace, others).await?;
    let rows = measured
        .into_iter()
        .flat_map(|[mean, median]| [mean.against(&ideal), median]);
    Ok(rows.chain([ideal.clone()]).collect())
}

fn load(setup: &Setup) -> Result<Trace, Error> {
    need_network(setup)?;
    if setup.quick {
        return Ok(workload(LINK, Duration::from_millis(100))?);
    }
    let folder = env::var_os("CONVOY_REFERENCE_DATA").ok_or_else(|| {
        Error::Skipped(format!(
            "needs CONVOY_REFERENCE_DATA to name a folder with {FILE}"
        ))
    })?;
    let mut trace = Trace::read(&Path::new(&folder).join(FILE))?;
    trace.stretch(4.0)?;
    Ok(trace)
}

fn simulated(trace: &Trace, policy: Policy) -> Result<Row, Error> {
    let results = Simulation {
        link: HANDED_OUT,
        ..Simulation::default()
    }
    .run(trace, &[policy])?;
    let means = results
        .summaries()
        .into_iter()
        .filter_map(|summary| summary.mean_ms);
    Ok(Row::new(
        format!("mean CCT, {policy} simulated"),
        "ms",
        means,
    ))
}

/// Each contender's mean and median.
async fn measure(
    setup: &Setup,
    trace: &Trace,
    contenders: [Contender; 3],
) -> Result<[[Row; 2]; 3], Error> {
    let mut measured = contenders.map(|contender| (contender, Vec::<Summary>::new()));
    for _ in 0..setup.repeats {
        for (contender, summaries) in &mut measured {
            let mut fresh = Fresh::new(
                &setup.program,
                Net::Emulated {
                    queue: contender.queue,
                },
                LINK,
            );
            fresh.congestion = Some(contender.congestion.into());
            let replay = Replay::new(Venue::Fresh(fresh), &[contender.policy]);
            let results = replay.run(trace, &CancellationToken::new(), |_| ()).await?;
            summaries.extend(results.summaries());
            if summaries.iter().any(|summary| summary.failed > 0) {
                return Err(Error::Failed(results.run.notes.join("; ")));
            }
            results
                .run
                .notes
                .iter()
                .for_each(|note| tracing::warn!("{note}"));
        }
    }
    Ok(measured.map(|(contender, summaries)| {
        [
            Row::new(
                format!("mean CCT, {contender}"),
                "ms",
                summaries.iter().filter_map(|one| one.mean_ms),
            ),
            Row::new(
                format!("median CCT, {contender}"),
                "ms",
                summaries.iter().filter_map(|one| one.p50_ms),
            ),
        ]
    }))
}
