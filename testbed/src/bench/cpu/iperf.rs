//! The baseline: iperf3 with its defaults, its CPU time read as Convoy's is.

use std::{
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::Stdio,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{ChildStdout, Command},
};

use super::Cost;
use crate::bench::{Error, usage::cpu_seconds};

/// A `bitrate` of 0 leaves it unpaced.
pub(super) async fn measure(iperf3: &Path, bytes: u64, bitrate: &str) -> Result<Cost, Error> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port()
        .to_string();
    let start = |flags: &[&str]| {
        let mut command = Command::new(iperf3);
        let mut child = command
            .args(["--port", &port])
            .args(flags)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (pid, stdout) = child
            .id()
            .zip(child.stdout.take())
            .ok_or_else(|| failed("did not start"))?;
        Ok::<_, Error>((child, pid, BufReader::<ChildStdout>::new(stdout)))
    };
    // With these flags the server ends by itself if this process is killed.
    let (_server, server_pid, mut log) = start(&[
        "--server",
        "--bind",
        "127.0.0.1",
        "--one-off",
        "--idle-timeout",
        "10",
        "--forceflush",
    ])?;
    let mut text = String::new();
    while !text.contains("listening") {
        if log.read_line(&mut text).await? == 0 {
            return Err(failed("did not listen"));
        }
    }
    let (_client, client_pid, mut report) = start(&[
        "--client",
        "127.0.0.1",
        "--json",
        "--bitrate",
        bitrate,
        "--bytes",
        &bytes.to_string(),
    ])?;
    let mut json = String::new();
    report.read_to_string(&mut json).await?;
    let cpu = cpu_seconds(server_pid)? + cpu_seconds(client_pid)?;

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

fn failed(how: &str) -> Error {
    Error::Failed(format!("iperf3 {how}"))
}
