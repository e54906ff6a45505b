//! What real bytes cost from memory to memory: a file, a pipe and a forwarded connection.

mod bare;
mod forwarding;

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use convoy_scheduler::Rate;
use rustix::process::{WaitId, WaitIdOptions, waitid};

use super::{Error, Row, Setup, Target, copy::random_file, cpu, usage::cpu_seconds};
use crate::{LocalCluster, Net, Node, Plan, process::to_pid};

/// The machine is the limit.
const LINK: Rate = Rate::mbit(200_000.0);
const CHUNK: usize = 256 << 10;
const PIPE_SIZE: usize = 1 << 20;
const IDLE_CONNECTIONS: usize = 1000;

/// Seconds, for one transfer.
#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    elapsed: f64,
}

pub(super) async fn run(setup: &Setup) -> Result<Vec<Row>, Error> {
    let bytes = setup.size(2_000_000_000, 20_000_000);
    let cluster = start(&setup.program).await?;
    let source = cluster.root(0).join("file");
    let copy = cluster.root(1).join("file");
    random_file(&source, bytes)?;
    let older = match env::var_os("CONVOY_BASELINE").map(PathBuf::from) {
        Some(binary) => Some(start(&binary).await?),
        None => None,
    };

    let [
        mut bare_file,
        mut file,
        mut bare_pipe,
        mut pipe,
        mut forward,
        mut crowded,
        mut earlier,
    ] = [(); 7].map(|()| Vec::new());
    for _ in 0..setup.repeats {
        warm_memory(&copy, bytes)?;
        bare_file.push(bare::carry(File::open(&source)?, File::create(&copy)?)?);
        remove_whole(&copy, bytes)?;
        warm_memory(&copy, bytes)?;
        file.push(run_together(
            &cluster,
            vec![convoy(&cluster, "cp h0:file h1:file")],
        )?);
        remove_whole(&copy, bytes)?;

        bare_pipe.push(through_pipes(bytes, bare::carry)?);
        pipe.push(through_pipes(bytes, |input, output| {
            let mut send = convoy(&cluster, "send --coflow pipe --from h0 --to h1");
            let mut receive = convoy(&cluster, "receive --coflow pipe");
            send.stdin(input);
            receive.stdout(output);
            run_together(&cluster, vec![send, receive])
        })?);

        forward.push(forwarding::carry(&cluster, bytes, 0)?);
        crowded.push(forwarding::carry(
            &cluster,
            bytes,
            setup.size(IDLE_CONNECTIONS, 10),
        )?);
        if let Some(older) = &older {
            earlier.push(forwarding::carry(older, bytes, 0)?);
        }
    }

    let gigabytes = bytes as f64 / 1e9;
    let cpu =
        |what: &str, costs: &[Cost]| Row::of(what, "CPU s/GB", costs, |cost| cost.cpu / gigabytes);
    let mut rows = vec![
        cpu("a file", &file)
            .against(&cpu("a file, bare", &bare_file))
            .target(Target::AtMost(1.25)),
        cpu("a pipe", &pipe)
            .against(&cpu("a pipe, bare", &bare_pipe))
            .target(Target::AtMost(2.0)),
        cpu("forward beside idle connections", &crowded).against(&cpu("forward", &forward)),
    ];
    let mut others = vec![("a file, bare", &bare_file), ("a pipe, bare", &bare_pipe)];
    if older.is_some() {
        let what = "forward, by CONVOY_BASELINE";
        rows.push(
            cpu("forward", &forward)
                .against(&cpu(what, &earlier))
                .target(Target::AtMost(0.5)),
        );
        others.push((what, &earlier));
    } else {
        rows.push(cpu("forward", &forward));
    }
    rows.extend(others.iter().map(|(what, costs)| cpu(what, costs)));
    for (what, costs) in [("a file", &file), ("a pipe", &pipe), ("forward", &forward)]
        .into_iter()
        .chain(others)
    {
        let rate = |cost: &Cost| 8.0 * gigabytes / cost.elapsed;
        rows.push(Row::of(format!("rate of {what}"), "Gbit/s", costs, rate));
    }
    Ok(rows)
}

async fn start(binary: &Path) -> Result<LocalCluster, Error> {
    let mut plan = Plan::new(binary, Net::Loopback, 2, LINK)
        .daemons(&["--allow-forward", "127.0.0.1:1024-65535"])
        .serving_files();
    plan.in_memory = true;
    Ok(LocalCluster::start(plan).await?)
}

fn convoy(cluster: &LocalCluster, arguments: &str) -> Command {
    let mut command = cluster.command(Node::Coordinator);
    command.args(arguments.split(' ')).stdout(Stdio::null());
    command
}

/// Counts the commands, the daemons and the coordinator.
fn run_together(cluster: &LocalCluster, commands: Vec<Command>) -> io::Result<Cost> {
    let mut cpu = -cpu::cpu_seconds(cluster)?;
    let began = Instant::now();
    let spawned = commands.into_iter().map(|mut command| command.spawn());
    for mut child in spawned.collect::<io::Result<Vec<_>>>()? {
        let id = WaitId::Pid(to_pid(child.id())?);
        waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
        cpu += cpu_seconds(child.id())?;
        if !child.wait()?.success() {
            return Err(io::Error::other("a command failed"));
        }
    }
    Ok(Cost {
        elapsed: began.elapsed().as_secs_f64(),
        cpu: cpu + cpu::cpu_seconds(cluster)?,
    })
}

/// A virtual machine pays extra for memory that it has not used of late, which would fall on
/// whichever copy came first.
fn warm_memory(copy: &Path, bytes: u64) -> io::Result<()> {
    produce(File::create(copy)?, bytes)?;
    fs::remove_file(copy)
}

fn remove_whole(copy: &Path, bytes: u64) -> io::Result<()> {
    check_length(copy.metadata()?.len(), bytes)?;
    fs::remove_file(copy)
}

/// Has `carry` take bytes from one pipe to another. What fills and empties those is not counted.
fn through_pipes(
    bytes: u64,
    carry: impl FnOnce(io::PipeReader, io::PipeWriter) -> io::Result<Cost>,
) -> io::Result<Cost> {
    let (input, producer) = io::pipe()?;
    let (consumer, output) = io::pipe()?;
    for pipe in [&input, &consumer] {
        rustix::pipe::fcntl_setpipe_size(pipe, PIPE_SIZE)?;
    }
    thread::scope(|scope| {
        let producing = scope.spawn(move || produce(producer, bytes));
        let consuming = scope.spawn(move || consume(consumer, bytes));
        let cost = carry(input, output)?;
        joined(producing)?;
        joined(consuming)?;
        Ok(cost)
    })
}

fn produce(mut sink: impl Write, mut bytes: u64) -> io::Result<()> {
    let chunk = vec![1; CHUNK];
    while bytes > 0 {
        let length = bytes.min(CHUNK as u64);
        sink.write_all(&chunk[..length as usize])?;
        bytes -= length;
    }
    Ok(())
}

fn consume(source: impl Read, bytes: u64) -> io::Result<()> {
    check_length(bare::pump(source, io::sink())?, bytes)
}

fn check_length(arrived: u64, sent: u64) -> io::Result<()> {
    if arrived != sent {
        return Err(io::Error::other(format!(
            "{arrived} of {sent} bytes arrived"
        )));
    }
    Ok(())
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, io::Result<T>>) -> io::Result<T> {
    thread
        .join()
        .map_err(|_| io::Error::other("a thread panicked"))?
}
