//! Three coordinators on three members of etcd: how soon another takes over, and what survives.

mod faults;
mod load;
mod site;
mod work;

use std::time::{Duration, Instant};

use convoy_client::{Flow, Submission};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::time::sleep;

pub(super) use self::load::run as load;
use self::{
    faults::{Fault, Harm, Victim},
    site::Site,
    work::{Kind, Workload},
};
use super::{Error, Row, Setup, Target, timing::ms};

/// `--repeats 5` makes 200 faults.
const FAULTS_PER_REPEAT: usize = 40;
/// Some faults are over before a lease has run out, and some well after.
const FAULT_MILLIS: std::ops::Range<u64> = 0..4000;
/// Faults then come at any point between two renewals of a lease.
const LEAD_MILLIS: std::ops::Range<u64> = 200..700;
/// The faults are the same in every run, though what they interrupt is not.
const SEED: u64 = 17;

/// Injects one fault at a time under a steady load.
pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut site = Site::start(setup, &["--history", "1000000"]).await?;
    let workload = Workload::new(&site)?;
    let count = setup.repeats * setup.size(FAULTS_PER_REPEAT, Fault::ALL.len());
    let mut waits = vec![Vec::new(); Fault::ALL.len()];
    let inject = async {
        let mut rng = ChaCha8Rng::seed_from_u64(SEED);
        for (kind, fault) in Fault::ALL.into_iter().enumerate().cycle().take(count) {
            sleep(Duration::from_millis(rng.random_range(LEAD_MILLIS))).await;
            let length = Duration::from_millis(rng.random_range(FAULT_MILLIS));
            waits[kind].push(ms(time_until_accepted(&mut site, fault, length).await?));
        }
        workload.stop();
        Ok(())
    };
    tokio::try_join!(inject, workload.run())?;

    let mut rows = vec![Row::new("faults", "", [count as f64])];
    for (fault, waits) in Fault::ALL.into_iter().zip(waits) {
        let row = Row::new(format!("{fault}: until a coflow is accepted"), "ms", waits);
        let slowest = Row::new(format!("{fault}: the slowest"), "ms", [row.max]);
        rows.push(row);
        match (fault.victim, fault.harm) {
            (Victim::Leader, Harm::Terminate) => rows.push(slowest.target(Target::AtMost(1000.0))),
            (Victim::Leader, _) => rows.push(slowest.target(Target::AtMost(5000.0))),
            _ => {}
        }
    }
    for kind in Kind::ALL {
        let completed = Row::new(
            format!("{kind} completed"),
            "",
            [workload.done(kind) as f64],
        );
        rows.push(completed.target(Target::AtLeast(1.0)));
    }
    let audit = workload.audit().await?;
    for (what, count) in [
        ("failed or refused", audit.failed),
        ("accepted and lost", audit.lost),
        ("doubled", audit.doubled),
    ] {
        rows.push(Row::new(what, "", [count as f64]).target(Target::AtMost(0.0)));
    }
    Ok(rows)
}

/// The fault lasts until a client that was connected before it has had a coflow accepted, and for
/// `length` at least. A leader that is frozen or cut off therefore always comes back deposed.
async fn time_until_accepted(
    site: &mut Site,
    fault: Fault,
    length: Duration,
) -> Result<Duration, Error> {
    let servers = fault.victim.servers(site).await?;
    let began = Instant::now();
    for &server in &servers {
        fault.harm.inflict(site, server)?;
    }
    if fault.victim == Victim::EtcdQuorum {
        // Nothing can be accepted before it is over.
        sleep(length).await;
        fault.harm.mend(site, &servers)?;
    }
    if fault.harm == Harm::Terminate {
        site.await_exit(&servers).await?;
    }
    // It goes round all hosts, so it is accepted only once every daemon is back.
    let hop = |host| Flow::generated(&site::host_name(host), &site::host_name(host + 1), 1);
    let submission = Submission::new((0..site::HOSTS).map(hop));
    site.inside(async |client| client.submit(submission).await)
        .await?;
    let wait = began.elapsed();
    if fault.victim != Victim::EtcdQuorum {
        sleep(length.saturating_sub(wait)).await;
        fault.harm.mend(site, &servers)?;
    }
    site.settle().await?;
    Ok(wait)
}
