//! Servers as they are installed, which their own clients reach through `convoy forward`.

use std::{
    fs,
    net::{SocketAddr, TcpListener, TcpStream},
    process::{Command, Stdio},
};

use super::{cluster, forward, pattern};
use crate::support::{Cluster, Process, complaint, eventually};

/// Starts a program that listens at `{ip}` and `{port}`, with a cluster and a forward that lead
/// there.
fn real_server(folder: &std::path::Path, command: &str) -> (SocketAddr, Cluster, [Process; 2]) {
    // At a loopback address of its own, no other socket takes the port before the server does.
    let ip = [
        127,
        201 + getrandom::u32().unwrap() as u8 % 50,
        getrandom::u32().unwrap() as u8,
        1,
    ];
    let address = TcpListener::bind(SocketAddr::from((ip, 0)))
        .unwrap()
        .local_addr()
        .unwrap();
    let command = command
        .replace("{ip}", &address.ip().to_string())
        .replace("{port}", &address.port().to_string());
    let words: Vec<&str> = command.split(' ').collect();
    let mut command = Command::new(words[0]);
    command
        .args(&words[1..])
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let server = Process::spawn(&mut command);
    eventually("the server listens", || TcpStream::connect(address).is_ok());
    let cluster = cluster(&[address], "200Mbit");
    let forward = forward(&cluster, address, &["--coflow", "real"]);
    (address, cluster, [forward, server])
}

#[track_caller]
fn stdout(command: &mut Command) -> Vec<u8> {
    let output = command
        .env_remove("no_proxy")
        .env_remove("NO_PROXY")
        .output()
        .unwrap();
    assert!(output.status.success(), "{:?}", complaint(&output));
    output.stdout
}

#[test]
#[ignore = "needs curl and python3"]
fn curl_downloads_from_an_http_server_through_a_forward_and_under_run() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), pattern(5_000_000)).unwrap();
    let (address, cluster, [forward, _server]) =
        real_server(folder.path(), "python3 -m http.server {port} --bind {ip}");
    let url = format!("http://{}/file", forward.address);
    assert!(
        stdout(Command::new("curl").args(["-fsS", "--noproxy", "*", &url])) == pattern(5_000_000)
    );
    let mut run = cluster.command(&[
        "run", "--from", "a", "--to", "b", "--coflow", "fetch", "--", "curl", "-fsS",
    ]);
    assert!(stdout(run.arg(format!("http://{address}/file"))) == pattern(5_000_000));
    for id in ["1", "2"] {
        assert!(cluster.json(&["wait", id])["bytes"].as_u64().unwrap() > 5_000_000);
    }
}

#[test]
#[ignore = "needs rsync"]
fn rsync_pushes_to_and_pulls_from_an_rsync_daemon() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    ["mine", "module"]
        .iter()
        .for_each(|name| fs::create_dir(path(name)).unwrap());
    let sizes = [0, 1, 70_000, 6_000_000];
    sizes
        .iter()
        .for_each(|&size| fs::write(path(&format!("mine/{size}")), pattern(size)).unwrap());
    let user = rustix::process::getuid().as_raw();
    let config = format!(
        "use chroot = no\nuid = {user}\n[m]\npath = {}\nread only = no\n",
        path("module").display()
    );
    fs::write(path("conf"), config).unwrap();
    let (_, _cluster, [forward, _server]) = real_server(
        folder.path(),
        "rsync --daemon --no-detach --config conf --address {ip} --port {port}",
    );
    let module = format!("rsync://{}/m/", forward.address);
    for ends in [["mine/", &module], [&module, "back/"]] {
        stdout(
            Command::new("rsync")
                .arg("-r")
                .args(ends)
                .current_dir(folder.path()),
        );
    }
    assert!(
        sizes
            .iter()
            .all(|&size| fs::read(path(&format!("back/{size}"))).unwrap() == pattern(size))
    );
}

#[test]
#[ignore = "needs iperf3"]
fn iperf3_runs_in_both_directions_within_the_link() {
    for direction in [&[][..], &["--reverse"]] {
        let (_, _cluster, [forward, _server]) =
            real_server(&std::env::temp_dir(), "iperf3 -s -B {ip} -p {port}");
        let port = forward.address.rsplit_once(':').unwrap().1;
        let flags = [
            "-c",
            "127.0.0.1",
            "-p",
            port,
            "-t",
            "2",
            "-P",
            "2",
            "--json",
        ];
        let report = stdout(Command::new("iperf3").args(flags).args(direction));
        let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
        let rate = report["end"]["sum_received"]["bits_per_second"]
            .as_f64()
            .unwrap();
        assert!(rate > 1e6 && rate < 200e6, "{direction:?}: {rate}");
    }
}
