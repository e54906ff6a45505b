//! Copies files while daemons and the coordinator are killed, frozen and cut off, and checks every byte.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use convoy_client::{Client, Flow, Status, Submission};
use convoy_scheduler::Rate;
use futures_util::future::try_join_all;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use super::{Error, Row, Setup, Target};
use crate::{LocalCluster, Net, Node, Plan};

const HOSTS: usize = 4;
/// Longer than any one copy should take once the faults have stopped.
const PATIENCE: Duration = Duration::from_secs(120);

/// Each file's path in a tree, and its content.
type Tree = Vec<(PathBuf, Vec<u8>)>;

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill(Node),
    Freeze(Node),
    Isolate(Node),
    Separate(Node, Node),
}

#[derive(Default)]
struct Tally {
    /// Where each running copy is going, and from which host.
    running: RefCell<BTreeMap<PathBuf, usize>>,
    completed: Cell<u32>,
    failed: Cell<u32>,
    over: Cell<bool>,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    let mut plan = Plan::new(
        &setup.program,
        Net::Emulated {
            queue: Duration::from_millis(10),
        },
        HOSTS,
        Rate::mbit(100.0),
    );
    plan.hosts.iter_mut().for_each(|host| host.files = true);
    let mut cluster = LocalCluster::start(plan).await?;
    let mut rng = ChaCha8Rng::seed_from_u64(8);
    let roots: Vec<PathBuf> = (0..HOSTS).map(|host| cluster.root(host)).collect();
    let trees = roots
        .iter()
        .map(|root| plant(&root.join("tree"), &mut rng))
        .collect::<io::Result<Vec<Tree>>>()?;

    let (client, tally, mut faults) = (cluster.client().clone(), Tally::default(), 0);
    let copies = try_join_all(
        (0..HOSTS).map(|source| keep_copying(&client, source, &roots, &trees[source], &tally)),
    );
    let havoc = async {
        while faults < setup.size(240, 24) {
            faults += strike(&mut cluster, &mut rng).await?;
            for (target, &source) in tally.running.borrow().iter() {
                verify(target, &trees[source], false)?;
            }
            sleep(Duration::from_millis(rng.random_range(100..500))).await;
        }
        tally.over.set(true);
        Ok::<_, Error>(())
    };
    tokio::try_join!(havoc, copies)?;
    cluster.settle().await?;
    Ok(vec![
        Row::new("faults", "", [f64::from(faults)]),
        Row::new(
            "trees copied, every byte right",
            "",
            [f64::from(tally.completed.get())],
        )
        .target(Target::AtLeast(1.0)),
        Row::new("copies that failed", "", [f64::from(tally.failed.get())])
            .target(Target::AtMost(0.0)),
    ])
}

fn plant(folder: &Path, rng: &mut ChaCha8Rng) -> io::Result<Tree> {
    fs::create_dir_all(folder.join("small"))?;
    let files = (0..40)
        .map(|index| (format!("small/{index}"), 20_000))
        .chain([("a".into(), 6_000_000), ("z".into(), 3_000_000)]);
    let write = |(name, largest): (String, usize)| {
        let mut content = vec![0; rng.random_range(largest / 2..largest)];
        rng.fill(&mut content[..]);
        fs::write(folder.join(&name), &content)?;
        Ok((name.into(), content))
    };
    files.map(write).collect()
}

/// A file under its final name must be right, and in a `complete` copy every file must be there.
fn verify(target: &Path, tree: &Tree, complete: bool) -> Result<(), Error> {
    for (name, content) in tree {
        let path = target.join(name);
        match fs::read(&path) {
            Ok(found) if found == *content => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound && !complete => {}
            Ok(_) => {
                return Err(Error::Failed(format!(
                    "{} has wrong bytes under its final name",
                    path.display()
                )));
            }
            Err(error) => {
                return Err(Error::Failed(format!(
                    "{} was reported as copied: {error}",
                    path.display()
                )));
            }
        }
    }
    Ok(())
}

async fn keep_copying(
    client: &Client,
    source: usize,
    roots: &[PathBuf],
    tree: &Tree,
    tally: &Tally,
) -> Result<(), Error> {
    for round in (0..).take_while(|_| !tally.over.get()) {
        let (destination, name) = (
            (source + 1 + round % (HOSTS - 1)) % HOSTS,
            format!("copy-{source}-{round}"),
        );
        let flow = Flow::files(
            &format!("h{source}"),
            "tree",
            &format!("h{destination}"),
            &name,
        );
        let id = match client.submit(Submission::new([flow])).await {
            // One of its hosts is down just now.
            Err(convoy_client::Error::Invalid(_)) => {
                sleep(Duration::from_millis(50)).await;
                continue;
            }
            accepted => accepted?.id,
        };
        let target = roots[destination].join(name);
        tally.running.borrow_mut().insert(target.clone(), source);
        let result = tokio::time::timeout(PATIENCE, client.wait(id)).await;
        let result = result.map_err(|_| Error::Failed(format!("coflow {id} never ended")))??;
        tally.running.borrow_mut().remove(&target);
        let completed = result.status == Status::Completed;
        verify(&target, tree, completed)?;
        if completed {
            tally.completed.update(|count| count + 1);
            fs::remove_dir_all(&target)?;
        } else {
            tracing::warn!("coflow {id} failed: {}", result.reason.unwrap_or_default());
            tally.failed.update(|count| count + 1);
        }
    }
    Ok(())
}

/// Brings about two faults at once, on different nodes, and then undoes them. Returns how many there were.
async fn strike(cluster: &mut LocalCluster, rng: &mut ChaCha8Rng) -> Result<u32, Error> {
    let node = |slot: usize| {
        (slot % (HOSTS + 1))
            .checked_sub(1)
            .map_or(Node::Coordinator, Node::Host)
    };
    let first = rng.random_range(0..=HOSTS);
    let slots = [first, first + rng.random_range(1..=HOSTS)];
    let faults = [0, 1].map(|which| match (node(slots[which]), rng.random_range(0..5)) {
        (victim, 0) => Fault::Freeze(victim),
        (victim, 1) => Fault::Isolate(victim),
        (victim, 2) if which == 0 => {
            Fault::Separate(victim, node(first + rng.random_range(1..=HOSTS)))
        }
        (victim, _) => Fault::Kill(victim),
    });
    for fault in faults {
        set(cluster, fault, true)?;
    }
    // Now and then long enough for schedules to run out and sessions to be given up.
    let longest = if rng.random_ratio(1, 12) { 4500 } else { 400 };
    sleep(Duration::from_millis(
        rng.random_range(longest / 8..longest),
    ))
    .await;
    for fault in faults {
        set(cluster, fault, false)?;
    }
    Ok(faults.len() as u32)
}

fn set(cluster: &mut LocalCluster, fault: Fault, on: bool) -> Result<(), Error> {
    let missing = || Error::Failed(format!("nothing to apply {fault:?} to"));
    match fault {
        Fault::Kill(node) if on => cluster.kill(node),
        Fault::Kill(node) => cluster.restart(node)?,
        Fault::Freeze(node) => {
            let pid = cluster
                .pid(node)
                .and_then(|pid| Pid::from_raw(pid as i32))
                .ok_or_else(missing)?;
            kill_process(pid, if on { Signal::STOP } else { Signal::CONT })?;
        }
        Fault::Isolate(node) if on => cluster.network().ok_or_else(missing)?.cut(node)?,
        Fault::Isolate(node) => cluster.network().ok_or_else(missing)?.heal(node)?,
        Fault::Separate(one, other) if on => cluster
            .network()
            .ok_or_else(missing)?
            .cut_pair(one, other)?,
        Fault::Separate(one, other) => cluster
            .network()
            .ok_or_else(missing)?
            .heal_pair(one, other)?,
    }
    Ok(())
}
