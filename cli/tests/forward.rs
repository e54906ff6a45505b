//! `convoy forward` and `convoy run`, with servers that the tests start.

#![allow(clippy::unwrap_used)]

#[path = "forward/clients.rs"]
mod clients;
#[path = "forward/http.rs"]
mod http;
#[path = "forward/servers.rs"]
mod servers;
mod support;

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    process::Stdio,
    sync::mpsc,
    thread,
    time::Duration,
};

use support::{Cluster, Process, complaint};

fn pattern(length: usize) -> Vec<u8> {
    (0..length)
        .map(|at| (at ^ (at >> 8) ^ (at >> 16)) as u8)
        .collect()
}

/// Hosts a and b, of which b may connect to `targets`.
fn cluster(targets: &[SocketAddr], link: &str) -> Cluster {
    let mut cluster = Cluster::of(&["a"], &["--link", link]);
    let allowed: Vec<String> = targets.iter().map(SocketAddr::to_string).collect();
    cluster.add(
        "b",
        &["--link", link, "--allow-forward", &allowed.join(",")],
    );
    cluster
}

fn server(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (socket, serve) in listener.incoming().zip(std::iter::repeat(serve)) {
            thread::spawn(move || serve(socket.unwrap()));
        }
    });
    address
}

fn echo(socket: TcpStream) {
    let _ = io::copy(&mut &socket, &mut &socket);
}

/// An address that refuses connections for as long as the socket is kept.
fn closed_port() -> (tokio::net::TcpSocket, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

fn proxy(cluster: &Cluster, flags: &[&str]) -> Process {
    Process::serve(
        cluster
            .command(&["forward", "--from", "a", "--listen", "127.0.0.1:0"])
            .args(flags),
    )
}

fn forward(cluster: &Cluster, target: SocketAddr, flags: &[&str]) -> Process {
    proxy(
        cluster,
        &[&["--to", "b", "--target", &target.to_string()], flags].concat(),
    )
}

fn dial(proxy: &Process) -> TcpStream {
    let socket = TcpStream::connect(&proxy.address).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    socket
}

#[track_caller]
fn ping(mut socket: &TcpStream) {
    let mut answer = [0; 4];
    socket.write_all(b"ping").unwrap();
    socket.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"ping");
}

/// All that there is to read, and how the reading ended.
fn rest(mut socket: &TcpStream) -> (Vec<u8>, Result<(), ErrorKind>) {
    let mut bytes = Vec::new();
    let end = socket
        .read_to_end(&mut bytes)
        .map(drop)
        .map_err(|error| error.kind());
    (bytes, end)
}

#[test]
fn a_reply_after_a_half_close_is_whole_paced_and_charged_to_its_sender() {
    let target = server(|mut socket| {
        assert!(rest(&socket) == (pattern(300_000), Ok(())));
        socket.write_all(&pattern(10_000_000)).unwrap();
    });
    let cluster = cluster(&[target], "100Mbit");
    let forward = forward(&cluster, target, &[]);
    let mut client = dial(&forward);
    client.write_all(&pattern(300_000)).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert!(rest(&client) == (pattern(10_000_000), Ok(())));

    assert!(
        cluster.json(&["wait", "1"])["cct_ms"].as_f64().unwrap() > 800.0,
        "faster than the link"
    );
    let trace = String::from_utf8(cluster.run(&["record"]).stdout).unwrap();
    assert!(
        trace.ends_with("1,0.0,a,b,300000\n1,0.0,b,a,10000000\n"),
        "{trace}"
    );
}

#[test]
fn connections_share_a_named_coflow_and_otherwise_have_one_each() {
    let target = server(echo);
    let cluster = cluster(&[target], "1Gbit");
    let forwards = [&["--coflow", "job"][..], &["--coflow", "job"], &[]]
        .map(|flags| forward(&cluster, target, flags));
    let clients = [0, 0, 1, 2, 2].map(|which| {
        let client = dial(&forwards[which]);
        ping(&client);
        client
    });
    drop(clients);
    let flows = ["1", "2", "3"].map(|id| cluster.json(&["wait", id])["flows"].as_u64().unwrap());
    assert_eq!(flows, [6, 2, 2]);
}

#[test]
fn a_failure_anywhere_resets_both_ends() {
    for victim in ["forward", "near daemon", "far daemon", "coflow"] {
        let (tell, told) = mpsc::channel();
        let target = server(move |socket| tell.send(io::copy(&mut &socket, &mut &socket)).unwrap());
        let mut cluster = cluster(&[target], "1Gbit");
        let mut forward = forward(&cluster, target, &[]);
        let client = dial(&forward);
        ping(&client);
        match victim {
            "forward" => forward.child.kill().unwrap(),
            "near daemon" => cluster.add("a", &[]),
            "far daemon" => cluster.add("b", &[]),
            _ => drop(cluster.json(&["cancel", "1"])),
        }
        assert_eq!(
            rest(&client).1,
            Err(ErrorKind::ConnectionReset),
            "without the {victim}"
        );
        assert_eq!(
            told.recv().unwrap().unwrap_err().kind(),
            ErrorKind::ConnectionReset,
            "without the {victim}"
        );
        assert_eq!(complaint(&cluster.run(&["wait", "1"])).0, 1);
    }
}

#[test]
fn a_target_that_is_not_allowed_or_not_there_resets_the_client() {
    let (unlisted, (_kept, closed)) = (TcpListener::bind("127.0.0.1:0").unwrap(), closed_port());
    let cluster = cluster(&[closed], "1Gbit");
    for (id, target, cause) in [
        ("1", unlisted.local_addr().unwrap(), "--allow-forward"),
        ("2", closed, "refused"),
    ] {
        assert_eq!(
            rest(&dial(&forward(&cluster, target, &[]))).1,
            Err(ErrorKind::ConnectionReset)
        );
        let (code, message) = complaint(&cluster.run(&["wait", id]));
        assert!(code == 1 && message.contains(cause), "{message}");
    }
    unlisted.set_nonblocking(true).unwrap();
    assert_eq!(unlisted.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_target_that_stops_reading_still_gets_its_reply_through() {
    for half_closes in [true, false] {
        let (done, wait) = mpsc::channel::<()>();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let target = listener.local_addr().unwrap();
        thread::spawn(move || {
            let mut socket = listener.accept().unwrap().0;
            socket.read_exact(&mut [0; 1000]).unwrap();
            socket.peek(&mut [0]).unwrap();
            socket.write_all(b"too large").unwrap();
            if half_closes {
                socket.shutdown(Shutdown::Write).unwrap();
                let _ = wait.recv();
            }
        });
        let cluster = cluster(&[target], "1Gbit");
        let forward = forward(&cluster, target, &[]);
        let (client, mut reply) = (dial(&forward), [0; 9]);
        let mut uploader = client.try_clone().unwrap();
        let upload = thread::spawn(move || io::copy(&mut io::repeat(0), &mut uploader));
        (&client).read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"too large");
        drop(done);
        assert!(upload.join().unwrap().is_err());
    }
}

#[test]
fn a_reset_by_the_target_is_passed_on() {
    let target = server(|socket| drop(socket.peek(&mut [0])));
    let cluster = cluster(&[target], "1Gbit");
    let forward = forward(&cluster, target, &[]);
    let mut client = dial(&forward);
    client.write_all(b"unread").unwrap();
    assert_eq!(rest(&client).1, Err(ErrorKind::ConnectionReset));
}

#[test]
fn a_client_past_the_limit_waits_for_a_place() {
    let target = server(echo);
    let cluster = cluster(&[target], "1Gbit");
    let forward = forward(&cluster, target, &["--max-connections", "1"]);
    let (first, second) = (dial(&forward), dial(&forward));
    (0..20).for_each(|_| ping(&first));
    assert!(!cluster.run(&["show", "2"]).status.success());
    drop(first);
    ping(&second);
}

#[test]
fn a_connection_answers_behind_a_coflow_that_fills_the_link_and_through_a_coordinator_restart() {
    let target = server(echo);
    let mut cluster = cluster(&[target], "10Mbit");
    cluster.json(&["policy", "fifo"]);
    cluster.detach(&["submit", "--flow", "a,b,1TB", "b,a,1TB"]);
    let forward = forward(&cluster, target, &[]);
    let mut client = dial(&forward);
    client.write_all(&pattern(20_000)).unwrap();
    client.read_exact(&mut [0; 20_000]).unwrap();
    cluster.coordinator = None;
    ping(&client);
    cluster.restart_coordinator();
    ping(&client);
    ping(&dial(&forward));
}

/// Makes a SOCKS5 request, and returns the code of the reply.
fn socks(proxy: &Process, command: u8, address: &[u8], port: u16) -> (u8, TcpStream) {
    let (mut socket, mut reply) = (dial(proxy), [0; 12]);
    socket
        .write_all(&[&[5, 2, 2, 0, 5, command, 0], address, &port.to_be_bytes()].concat())
        .unwrap();
    socket.read_exact(&mut reply).unwrap();
    assert_eq!(reply[..3], [5, 0, 5]);
    (reply[3], socket)
}

#[test]
fn socks_finds_the_daemon_and_says_why_it_cannot_connect() {
    let (target, (_kept, closed), (_also_kept, unlisted)) =
        (server(echo), closed_port(), closed_port());
    let mut cluster = cluster(&[target, closed], "1Gbit");
    let (free, fixed) = (
        proxy(&cluster, &["--socks"]),
        proxy(&cluster, &["--socks", "--to", "b"]),
    );
    let loopback = &[1, 127, 0, 0, 1][..];
    let check = |proxy, command, address: &[u8], port, expected| {
        let (code, socket) = socks(proxy, command, address, port);
        assert_eq!(code, expected, "{address:?} {port}");
        if code == 0 {
            ping(&socket);
        }
    };
    check(&free, 1, b"\x03\x01B", target.port(), 0);
    check(&fixed, 1, loopback, target.port(), 0);
    check(&free, 1, b"\x03\x01b", unlisted.port(), 2);
    check(&free, 1, b"\x03\x01a", target.port(), 2);
    check(&free, 1, b"\x03\x01z", target.port(), 4);
    check(&free, 1, loopback, target.port(), 4);
    check(&free, 1, b"\x03\x01b", closed.port(), 5);
    check(&free, 2, loopback, target.port(), 7);
    check(&free, 1, &[9], target.port(), 8);

    cluster.add("a", &["--listen", "127.0.0.2:0"]);
    check(
        &proxy(&cluster, &["--socks"]),
        1,
        loopback,
        target.port(),
        0,
    );
}

#[test]
fn bad_flags_get_exit_2_and_the_cause() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    for (flags, cause) in [
        ("forward --from a --listen 0.0.0.0:0 --socks", "--insecure"),
        (
            "forward --from a --listen 127.0.0.1:0 --to z --socks",
            "\"z\" is not connected; the hosts are a, b",
        ),
        (
            "forward --from a --listen 127.0.0.1:0 --to b --target b",
            "HOST:PORT",
        ),
        ("forward --from a --listen 127.0.0.1:0 --to b", "--target"),
        ("run -- true", "--from"),
        ("run --from a -- ./no-such-program", "cannot run"),
    ] {
        let (code, message) = complaint(&cluster.run(&flags.split(' ').collect::<Vec<_>>()));
        assert!(
            code == 2 && message.contains(cause),
            "{flags}: {code} {message}"
        );
    }
}

#[test]
fn run_sets_the_proxy_and_exits_as_its_program_does() {
    let cluster = Cluster::of(&["a"], &[]);
    for (script, expected) in [("exit 0", 0), ("exit 42", 42), ("kill -9 $$", 137)] {
        let output = cluster.run(&[
            "run",
            "--",
            "sh",
            "-c",
            &format!("echo $ALL_PROXY $all_proxy; {script}"),
        ]);
        assert_eq!(
            output.status.code(),
            Some(expected),
            "{:?}",
            complaint(&output)
        );
        assert_eq!(
            String::from_utf8(output.stdout)
                .unwrap()
                .matches("socks5h://127.0.0.1:")
                .count(),
            2
        );
    }
}

#[test]
fn run_delivers_what_its_program_sent_before_exiting() {
    let (tell, told) = mpsc::channel();
    let target = server(move |socket| tell.send(rest(&socket)).unwrap());
    let cluster = cluster(&[target], "4Mbit");
    let mut command = cluster.command(&[
        "run",
        "--from",
        "a",
        "--",
        "sh",
        "-c",
        "echo $ALL_PROXY; read _; true",
    ]);
    let (mut run, mut url) = (
        Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())),
        String::new(),
    );
    io::BufRead::read_line(
        &mut io::BufReader::new(run.child.stdout.take().unwrap()),
        &mut url,
    )
    .unwrap();
    run.address = url.trim().replace("socks5h://", "");
    socks(&run, 1, b"\x03\x01b", target.port())
        .1
        .write_all(&pattern(1_000_000))
        .unwrap();
    assert!(run.child.wait().unwrap().success());
    assert!(told.recv().unwrap() == (pattern(1_000_000), Ok(())));
}
