//! One transfer of each kind through a cluster's commands, with what arrives checked.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Stdio,
    thread,
    time::Duration,
};

use super::{Cluster, Process, complaint, noise};

/// Many frames, and more than a flow may send before it has a grant or a wider window.
const SIZE: usize = 5_000_000;

/// A name that no other transfer in the cluster has.
fn fresh_name() -> String {
    format!("t{}", getrandom::u64().unwrap())
}

/// Starts a server on loopback that sends back what it gets, and returns its address.
pub fn echo_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &socket, &mut &socket));
        }
    });
    address
}

/// Runs all four kinds at once. The host `to` must be allowed to connect to `echo_server`.
pub fn every_kind(cluster: &Cluster, from: &str, to: &str, echo_server: &str) {
    thread::scope(|scope| {
        scope.spawn(|| generated(cluster, from, to));
        scope.spawn(|| tree(cluster, from, to));
        scope.spawn(|| stream(cluster, from, to));
        scope.spawn(|| connection(cluster, from, to, echo_server));
    });
}

pub fn generated(cluster: &Cluster, from: &str, to: &str) {
    let [empty, large] = [0, SIZE].map(|size| format!("{from},{to},{size}"));
    let coflow = cluster.json(&["submit", "--flow", &empty, &large, &large]);
    assert_eq!(coflow["status"], "completed");
    assert_eq!(coflow["sent_bytes"], 2 * SIZE);
}

pub fn tree(cluster: &Cluster, from: &str, to: &str) {
    let name = fresh_name();
    let source = cluster.root(from).join(&name);
    fs::create_dir_all(source.join("small")).unwrap();
    let mut files = vec![("large".to_owned(), noise(SIZE))];
    files.extend((0..20).map(|index| (format!("small/{index}"), noise(index * 1000))));
    for (path, content) in &files {
        fs::write(source.join(path), content).unwrap();
    }
    std::os::unix::fs::symlink("large", source.join("link")).unwrap();

    cluster.json(&["cp", &format!("{from}:{name}"), &format!("{to}:{name}")]);
    let target = cluster.root(to).join(&name);
    for (path, content) in &files {
        assert!(fs::read(target.join(path)).unwrap() == *content, "{path}");
    }
    assert_eq!(fs::read_link(target.join("link")).unwrap(), *"large");
}

pub fn stream(cluster: &Cluster, from: &str, to: &str) {
    let name = fresh_name();
    let content = noise(SIZE);
    let input = cluster.folder.path().join(&name);
    fs::write(&input, &content).unwrap();
    let mut send = cluster.command(&["send", "--coflow", &name, "--from", from, "--to", to]);
    send.stdin(File::open(input).unwrap()).stdout(Stdio::null());
    let mut sender = Process::spawn(&mut send);

    let received = cluster.run(&["receive", "--coflow", &name]);
    assert!(received.status.success(), "{:?}", complaint(&received));
    assert!(received.stdout == content);
    assert_eq!(sender.exit_code(), Some(0));
}

pub fn connection(cluster: &Cluster, from: &str, to: &str, echo_server: &str) {
    let mut forward = cluster.command(&["forward", "--listen", "127.0.0.1:0"]);
    forward.args(["--from", from, "--to", to, "--target", echo_server]);
    let forward = Process::serve(forward.args(["--coflow", &fresh_name()]));
    let socket = TcpStream::connect(&forward.address).unwrap();
    let patience = Duration::from_secs(60);
    socket.set_read_timeout(Some(patience)).unwrap();

    let content = noise(SIZE);
    let mut echoed = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            (&socket).write_all(&content).unwrap();
            socket.shutdown(Shutdown::Write).unwrap();
        });
        (&socket).read_to_end(&mut echoed).unwrap();
    });
    assert!(echoed == content);
}
