//! The baseline: iperf3 with its defaults, its CPU time read as Convoy's is.

use std::{
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::Stdio,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, ChildStdout, Command},
};

use super::Cost;
use crate::bench::{Error, usage::cpu_seconds};

/// As a bitrate: as fast as it can.
pub(super) const UNPACED: &str = "0";

pub(super) async fn measure(iperf3: &Path, bytes: u64, bitrate: &str) -> Result<Cost, Error> {
    let port = free_port()?.to_string();
    let mut server = Iperf::spawn(
        Command::new(iperf3)
            .args(["--port", &port, "--server", "--bind", "127.0.0.1"])
            // With these, the server ends by itself if this process is killed.
            .args(["--one-off", "--idle-timeout", "10"])
            .arg("--forceflush"),
    )?;
    server.await_listening().await?;
    let mut client = Iperf::spawn(
        Command::new(iperf3)
            .args(["--port", &port, "--client", "127.0.0.1", "--json"])
            .args(["--bitrate", bitrate, "--bytes", &bytes.to_string()]),
    )?;
    let mut json = String::new();
    client.stdout.read_to_string(&mut json).await?;
    let cpu = cpu_seconds(server.pid)? + cpu_seconds(client.pid)?;

    let report: serde_json::Value = serde_json::from_str(&json)?;
    let received = |field| {
        let value = report["end"]["sum_received"][field].as_f64();
        value.ok_or_else(|| failed(&format!("gave no result: {}", report["error"])))
    };
    Ok(Cost {
        cpu_per_gb: cpu / received("bytes")? * 1e9,
        gbit: received("bits_per_second")? / 1e9,
    })
}

fn free_port() -> Result<u16, Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok(listener.local_addr()?.port())
}

/// A running iperf3. It is not waited for until it is dropped, so its CPU time can be read after it
/// has ended.
struct Iperf {
    stdout: BufReader<ChildStdout>,
    pid: u32,
    _child: Child,
}

impl Iperf {
    fn spawn(command: &mut Command) -> Result<Self, Error> {
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let stdout = child.stdout.take().ok_or_else(|| failed("did not start"))?;
        Ok(Self {
            stdout: BufReader::new(stdout),
            pid: child.id().ok_or_else(|| failed("did not start"))?,
            _child: child,
        })
    }

    async fn await_listening(&mut self) -> Result<(), Error> {
        let mut log = String::new();
        while !log.contains("listening") {
            let read = self.stdout.read_line(&mut log).await?;
            if read == 0 {
                return Err(failed("did not listen"));
            }
        }
        Ok(())
    }
}

fn failed(how: &str) -> Error {
    Error::Failed(format!("iperf3 {how}"))
}
