//! Four MPI jobs on the same four hosts, each of which computes and then reduces, again and again.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use convoy_scheduler::Rate;
use futures_util::future::try_join_all;

use super::{Measured, Scheme, Site, need_python};
use crate::{
    Node,
    bench::{Error, Row, Setup, Target, command::run_command},
};

const LINK: Rate = Rate::mbit(100.0);
const HOSTS: usize = 4;
const JOBS: usize = 4;
/// A ring reduces this by sending half as much again from each host, which takes a quarter second.
const REDUCED_BYTES: usize = 2_000_000;
/// Three times as long, so that the links can just carry all four jobs if they take turns.
const COMPUTING: Duration = Duration::from_millis(750);
/// The first iterations, in which the jobs fall into step, are not counted.
const SETTLING: usize = 4;
const ITERATIONS: &str = include_str!("iterations.py");

/// The mean time of an iteration, in milliseconds.
struct Sample {
    alone: f64,
    together: f64,
}

pub(in crate::bench) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    setup.need_root()?;
    setup.need_program("orted")?;
    let python = need_python(setup, "mpi4py.MPI", "mpi4py").await?;
    let measured = Measured::by(async |scheme| measure(setup, scheme, &python).await).await?;
    let alone = measured.rows("an iteration of one job", "ms", |sample| sample.alone);
    let together = measured.rows("an iteration of four", "ms", |sample| sample.together);

    let fastest = alone.best_plain().median;
    let reducing = fastest - COMPUTING.as_secs_f64() * 1e3;
    let perfect = fastest.max(JOBS as f64 * reducing);
    let perfect = Row::new("perfect interleaving", "ms", [perfect]);
    let mut rows = together.judged(|row| row.against(&perfect).target(Target::AtMost(1.1)));
    rows.push(perfect);
    rows.extend(alone.judged(|row| row));
    Ok(rows)
}

async fn measure(setup: &Setup, scheme: Scheme, python: &Path) -> Result<Vec<Sample>, Error> {
    let site = Site::start(setup, scheme, scheme.plan(setup, HOSTS, LINK, &[])).await?;
    let jobs = Jobs {
        site: &site,
        setup,
        python,
    };
    let mut samples = Vec::new();
    for _ in 0..setup.repeats {
        samples.push(Sample {
            alone: jobs.run(1, 1, setup.size(3, 1)).await?,
            together: jobs
                .run(JOBS, setup.size(SETTLING, 1), setup.size(12, 1))
                .await?,
        });
    }
    Ok(samples)
}

struct Jobs<'a> {
    site: &'a Site,
    setup: &'a Setup,
    python: &'a Path,
}

impl Jobs<'_> {
    /// The mean of the counted iterations of jobs that start together, in milliseconds.
    async fn run(&self, count: usize, settling: usize, counted: usize) -> Result<f64, Error> {
        let meeting = tempfile::tempdir_in(self.site.cluster.folder())?;
        let arguments = [
            meeting.path().display().to_string(),
            count.to_string(),
            REDUCED_BYTES.to_string(),
            COMPUTING.as_secs_f64().to_string(),
            settling.to_string(),
            counted.to_string(),
        ];
        let means = try_join_all((0..count).map(|job| self.run_one(job, &arguments))).await?;
        Ok(means.iter().sum::<f64>() / count as f64)
    }

    async fn run_one(&self, job: usize, arguments: &[String]) -> Result<f64, Error> {
        let hosts: Vec<String> = (0..HOSTS).map(|host| format!("host{host}")).collect();
        let mut mpirun = self.site.command(Node::Coordinator, "mpirun")?;
        mpirun
            .args(["--allow-run-as-root", "--bind-to", "none"])
            .args(["--host", &hosts.join(",")])
            .args(["--mca", "plm_rsh_no_tree_spawn", "1"])
            .args(["--mca", "pml", "ob1", "--mca", "btl", "tcp,self"])
            .args(["--mca", "coll_tuned_use_dynamic_rules", "1"])
            .args(["--mca", "coll_tuned_allreduce_algorithm", "ring"])
            // Ranks poll while they wait, and sixteen of them share a few cores here.
            .args(["--mca", "mpi_yield_when_idle", "1"])
            .args(["--mca", "plm_rsh_agent"])
            .arg(self.write_agent(job)?)
            .args(self.site.launcher(self.setup, &format!("job {job}")))
            .args(["chrt", "--idle", "0"])
            .arg(self.python)
            .args(["-c", ITERATIONS])
            .args(arguments);
        let finished = run_command(mpirun, &[]).await?;
        Ok(finished.stdout.trim().parse()?)
    }

    /// Writes the script that `mpirun` uses in place of ssh. Each host has a folder of its own, as
    /// it would have on a machine of its own.
    fn write_agent(&self, job: usize) -> Result<PathBuf, Error> {
        let folder = self.site.cluster.folder();
        let mut script = String::from("#!/bin/sh\nhost=$1\nshift\ncase $host in\n");
        for host in 0..HOSTS {
            let namespace = self.site.network()?.namespace_path(Node::Host(host));
            script += &format!("host{host}) namespace={namespace} ;;\n");
        }
        script += "esac\n\
                   export TMPDIR=\"$0.$host\"\n\
                   mkdir -p \"$TMPDIR\"\n\
                   exec nsenter --net=\"$namespace\" sh -c \"$*\"\n";
        let path = folder.join(format!("agent{job}"));
        fs::write(&path, script)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
        Ok(path)
    }
}
