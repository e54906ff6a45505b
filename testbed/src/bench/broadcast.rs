//! One source to many hosts, beside one copy, a chain of pipes and libtorrent.

mod peers;

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use convoy_client::{Flow, Status, Submission};
use convoy_scheduler::Rate;
use tokio::time::sleep;

use self::peers::Tool;
use super::{
    Error, Row, Setup, Target,
    command::{need_python, run_command},
    copy::{random_file, small_tree},
    network::{SHAPED, need_network, network_of},
};
use crate::{LocalCluster, Node, Plan};

const LINK: Rate = Rate::mbit(50.0);
const SLOW_LINK: Rate = Rate::mbit(12.5);
/// What is sent, under host 0's root.
const NAME: &str = "model";
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Twist {
    Nothing,
    /// The bytes are in a tree of small files.
    Tree,
    /// The receiver in the middle has a slow link, and its daemon is told so or is not.
    SlowHost {
        is_known: bool,
    },
    /// Two receivers are killed half way.
    Kills,
}

struct Trial {
    cluster: LocalCluster,
    receivers: usize,
    twist: Twist,
}

pub(super) async fn sizes(setup: &Setup) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    for receivers in setup.size(vec![4, 24, 64], vec![4]) {
        rows.extend(compare(setup, receivers, Twist::Nothing).await?);
    }
    Ok(rows)
}

pub(super) async fn twists(setup: &Setup) -> Result<Vec<Row>, Error> {
    let slow = |is_known| Twist::SlowHost { is_known };
    let mut rows = Vec::new();
    for twist in [Twist::Tree, slow(true), slow(false), Twist::Kills] {
        rows.extend(compare(setup, setup.size(24, 4), twist).await?);
    }
    Ok(rows)
}

async fn compare(setup: &Setup, receivers: usize, twist: Twist) -> Result<Vec<Row>, Error> {
    need_network(setup)?;
    setup.need_program("tar")?;
    setup.need_program("diff")?;
    let python = need_python(setup, "libtorrent", "libtorrent").await?;
    let mut trial = Trial::start(setup, receivers, twist).await?;
    // The other tools are told nothing of links, and a chain of pipes does not outlive a kill.
    let has_rivals = !matches!(twist, Twist::Kills | Twist::SlowHost { is_known: false });
    let [mut one, mut convoy, mut chain, mut torrent] = [(); 4].map(|()| Vec::new());
    for _ in 0..setup.repeats {
        let seconds = trial.one_copy().await?;
        one.push(seconds);
        convoy.push(
            trial
                .broadcast(Duration::from_secs_f64(seconds / 2.0))
                .await?,
        );
        if has_rivals {
            chain.push(trial.by_rival(&python, Tool::Chain).await?);
            torrent.push(trial.by_rival(&python, Tool::Torrent).await?);
        }
    }

    let row = |tool: &str, times| Row::new(format!("{}, {tool}", trial.label()), "s", times);
    let one = row("one copy", one);
    let convoy = row("Convoy", convoy);
    let beside_one = convoy.clone().against(&one);
    let mut rows = vec![match twist {
        Twist::Nothing if receivers <= 24 => beside_one.target(Target::AtMost(1.1)),
        Twist::Kills => beside_one.target(Target::AtMost(1.5)),
        _ => beside_one,
    }];
    if has_rivals {
        for (rival, most) in [
            (row("chain of pipes", chain), 1.15),
            (row("libtorrent", torrent), 1.0),
        ] {
            rows.push(convoy.clone().against(&rival).target(Target::AtMost(most)));
            rows.push(rival);
        }
    }
    rows.push(one);
    Ok(rows)
}

impl Trial {
    async fn start(setup: &Setup, receivers: usize, twist: Twist) -> Result<Self, Error> {
        let mut plan = Plan::new(&setup.program, SHAPED, receivers + 1, LINK).serving_files();
        plan.in_memory = true;
        if let Twist::SlowHost { is_known } = twist {
            let slow = &mut plan.hosts[receivers / 2];
            slow.shaped = Some(SLOW_LINK);
            slow.link = if is_known { SLOW_LINK } else { LINK };
        }
        let cluster = LocalCluster::start(plan).await?;
        network_of(&cluster)?.use_congestion("cubic")?;

        let bytes = setup.size(35_000_000, 2_000_000);
        let source = cluster.root(0).join(NAME);
        if twist == Twist::Tree {
            let files = setup.size(1000, 50);
            small_tree(&source, files, bytes / files)?;
        } else {
            random_file(&source, bytes)?;
        }
        Ok(Self {
            cluster,
            receivers,
            twist,
        })
    }

    fn label(&self) -> String {
        let receivers = self.receivers;
        match self.twist {
            Twist::Nothing => format!("{receivers} hosts"),
            Twist::Tree => format!("a tree to {receivers} hosts"),
            Twist::SlowHost { is_known: true } => "all but a slow host".into(),
            Twist::SlowHost { is_known: false } => "all but a host not known to be slow".into(),
            Twist::Kills => "all but two killed hosts".into(),
        }
    }

    /// The receivers that are slow or are killed, and so are not waited for.
    fn victims(&self) -> Vec<usize> {
        match self.twist {
            Twist::Nothing | Twist::Tree => Vec::new(),
            Twist::SlowHost { .. } => vec![self.receivers / 2],
            Twist::Kills => vec![self.receivers / 3, 2 * self.receivers / 3],
        }
    }

    fn awaited(&self) -> Vec<usize> {
        let victims = self.victims();
        (1..=self.receivers)
            .filter(|host| !victims.contains(host))
            .collect()
    }

    async fn submit(&self, receivers: usize) -> Result<u64, Error> {
        let cluster = &self.cluster;
        let flow = |host| Flow::files(cluster.name(0), NAME, cluster.name(host), NAME);
        let submission = Submission::new((1..=receivers).map(flow));
        Ok(cluster.client().submit(submission).await?.id)
    }

    async fn one_copy(&self) -> Result<f64, Error> {
        let began = Instant::now();
        let id = self.submit(1).await?;
        self.await_copies(id, &[1]).await?;
        let seconds = began.elapsed().as_secs_f64();
        self.check_and_clear(&[1]).await?;
        Ok(seconds)
    }

    async fn broadcast(&mut self, half_way: Duration) -> Result<f64, Error> {
        let killed = if self.twist == Twist::Kills {
            self.victims()
        } else {
            Vec::new()
        };
        let began = Instant::now();
        let id = self.submit(self.receivers).await?;
        sleep(half_way).await;
        for &host in &killed {
            self.cluster.kill(Node::Host(host));
        }
        self.await_copies(id, &self.awaited()).await?;
        let seconds = began.elapsed().as_secs_f64();

        self.cluster.client().cancel(id).await?;
        for &host in &killed {
            self.cluster.restart(Node::Host(host))?;
        }
        self.cluster.settle().await?;
        self.check_and_clear(&self.awaited()).await?;
        Ok(seconds)
    }

    async fn await_copies(&self, id: u64, hosts: &[usize]) -> Result<(), Error> {
        loop {
            let coflow = self.cluster.client().get(id).await?;
            if coflow.finished_flows as usize >= hosts.len() {
                return Ok(());
            }
            if coflow.status != Status::Running {
                return Err(Error::Failed(coflow.reason.unwrap_or_default()));
            }
            sleep(POLL).await;
        }
    }

    async fn by_rival(&self, python: &Path, tool: Tool) -> Result<f64, Error> {
        let awaited = self.awaited();
        let seconds = peers::run(&self.cluster, python, tool, self.receivers, &awaited).await?;
        self.check_and_clear(&awaited).await?;
        Ok(seconds)
    }

    /// Compares the copies on `hosts` with their source, and removes every copy.
    async fn check_and_clear(&self, hosts: &[usize]) -> Result<(), Error> {
        let copy_on = |host| self.cluster.root(host).join(NAME);
        for &host in hosts {
            let mut diff = std::process::Command::new("diff");
            diff.arg("-rq").args([copy_on(0), copy_on(host)]);
            run_command(diff, &[]).await?;
        }
        for copy in (1..=self.receivers).map(copy_on) {
            if copy.is_dir() {
                fs::remove_dir_all(copy)?;
            } else if copy.exists() {
                fs::remove_file(copy)?;
            }
        }
        Ok(())
    }
}
