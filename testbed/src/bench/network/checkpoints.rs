//! Checkpoints that are copied while a backup runs to the same host.

use std::{fs, time::Duration};

use convoy_client::Flow;
use convoy_scheduler::{Policy, Rate};
use tokio::time::sleep;

use super::{SHALLOW, Scheme, need_network};
use crate::{
    LocalCluster,
    bench::{Error, Row, Setup, Target, timing::cct_ms},
};

const LINK: Rate = Rate::mbit(200.0);
/// Hosts from h0 on write checkpoints. The next makes the backup, and the last takes both.
const WORKERS: usize = 4;
/// By then the backup is in OSTB's second queue, which the checkpoints reach after it.
const HEAD_START: Duration = Duration::from_millis(700);

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    let schemes = [
        Scheme::PLAIN_TCP,
        Scheme::tcp("bbr", SHALLOW),
        Scheme::paced(Policy::Ostb),
        Scheme::paced(Policy::Informed),
    ];
    let mut measured = schemes.map(|scheme| (scheme, Vec::new()));
    for _ in 0..setup.repeats {
        for (scheme, trials) in &mut measured {
            trials.push(trial(setup, *scheme).await?);
        }
    }
    let row = |what, index: usize, (scheme, trials): &(Scheme, Vec<[f64; 2]>)| {
        Row::of(format!("{what}, {scheme}"), "ms", trials, |times| {
            times[index]
        })
    };
    let [cubic, bbr, ostb, informed] = measured.each_ref().map(|one| row("checkpoints", 0, one));
    let beats = |tcp: &Row| informed.clone().against(tcp).target(Target::AtMost(1.0));
    let mut rows = vec![beats(&cubic), beats(&bbr), ostb.against(&cubic), cubic, bbr];
    rows.extend(measured.iter().map(|one| row("backup", 1, one)));
    Ok(rows)
}

/// The CCTs of the checkpoints and of the backup.
async fn trial(setup: &Setup, scheme: Scheme) -> Result<[f64; 2], Error> {
    let cluster =
        LocalCluster::start(scheme.plan(setup, WORKERS + 2, LINK).serving_files()).await?;
    let copy = |host: usize, bytes: usize| {
        let name = cluster.name(host);
        fs::write(
            cluster.root(host).join(name),
            vec![7; bytes / setup.size(1, 100)],
        )?;
        Ok::<_, Error>(Flow::files(name, name, cluster.name(WORKERS + 1), name))
    };
    let backup = copy(WORKERS, 200_000_000)?;
    let checkpoints: Vec<Flow> = (0..WORKERS)
        .map(|host| copy(host, 10_000_000))
        .collect::<Result<_, _>>()?;

    let client = cluster.client();
    let later = async {
        sleep(HEAD_START).await;
        cct_ms(client, checkpoints).await
    };
    Ok(tokio::try_join!(later, cct_ms(client, [backup]))?.into())
}
