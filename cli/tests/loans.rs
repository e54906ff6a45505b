//! Pipes and sockets that a command has lent to its daemon.

#![allow(clippy::unwrap_used)]

mod support;

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Stdio,
    time::Duration,
};

use rustix::process::Signal;
use support::{Cluster, Process, noise};

/// More than a stream carries before its end is lent.
const LENT: usize = 3_000_000;

/// Writes some bytes to one end, and reads them from the other.
fn pass(mut from: impl Write + Send, mut to: impl Read) {
    let sent = noise(LENT);
    let mut arrived = vec![0; LENT];
    std::thread::scope(|scope| {
        scope.spawn(|| from.write_all(&sent).unwrap());
        to.read_exact(&mut arrived).unwrap();
    });
    assert!(arrived == sent);
}

/// Earlier kernels cannot read a descriptor without the risk of blocking, so nothing is lent.
fn can_lend() -> bool {
    let version = procfs::KernelVersion::current().unwrap();
    let can_lend = version >= procfs::KernelVersion::new(6, 4, 0);
    if !can_lend {
        eprintln!("skipped: needs Linux 6.4");
    }
    can_lend
}

struct Forwarded {
    client: TcpStream,
    server: TcpStream,
    forwarder: Process,
    _cluster: Cluster,
}

impl Forwarded {
    /// A connection that has carried enough each way to be lent.
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let target = listener.local_addr().unwrap().to_string();
        let cluster = Cluster::of(&["a", "b"], &["--allow-forward", &target]);
        let mut command = cluster.command(&["forward", "--from", "a", "--to", "b"]);
        let forwarder =
            Process::serve(command.args(["--listen", "127.0.0.1:0", "--target", &target]));
        let client = TcpStream::connect(&forwarder.address).unwrap();
        let (server, _) = listener.accept().unwrap();
        for socket in [&client, &server] {
            socket
                .set_read_timeout(Some(Duration::from_secs(60)))
                .unwrap();
        }
        // The daemon may have sent all of the first reply before it was offered the socket.
        for _ in 0..2 {
            pass(&client, &server);
            pass(&server, &client);
        }
        Self {
            client,
            server,
            forwarder,
            _cluster: cluster,
        }
    }
}

#[test]
fn lent_pipes_carry_a_stream_while_its_commands_are_stopped() {
    if !can_lend() {
        return;
    }
    let cluster = Cluster::of(&["a", "b"], &[]);
    let mut send = cluster.command(&["send", "--coflow", "x", "--from", "a", "--to", "b"]);
    let mut send = Process::spawn(send.stdin(Stdio::piped()).stdout(Stdio::null()));
    let mut receive = Process::spawn(
        cluster
            .command(&["receive", "--coflow", "x"])
            .stdout(Stdio::piped()),
    );
    let mut input = send.child.stdin.take().unwrap();
    let mut output = receive.child.stdout.take().unwrap();
    for _ in 0..2 {
        pass(&mut input, &mut output);
    }
    for signal in [Signal::STOP, Signal::CONT] {
        send.signal(signal);
        receive.signal(signal);
        pass(&mut input, &mut output);
    }
    drop(input);
    assert_eq!(io::copy(&mut output, &mut io::sink()).unwrap(), 0);
    assert_eq!([send.exit_code(), receive.exit_code()], [Some(0); 2]);
}

#[test]
fn a_lent_socket_needs_no_forwarder_until_it_ends_in_good_order() {
    if !can_lend() {
        return;
    }
    let Forwarded {
        client,
        server,
        forwarder,
        _cluster,
    } = Forwarded::start();
    forwarder.signal(Signal::STOP);
    pass(&client, &server);
    pass(&server, &client);
    forwarder.signal(Signal::CONT);
    for (from, mut to) in [(&client, &server), (&server, &client)] {
        from.shutdown(Shutdown::Write).unwrap();
        assert_eq!(to.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_lent_socket_is_never_seen_to_end_well_when_it_has_not() {
    let reset = |socket: TcpStream| {
        rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO)).unwrap();
    };
    let assert_reset = |mut socket: TcpStream| {
        let error = io::copy(&mut socket, &mut io::sink()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    };

    let broken_by_client = Forwarded::start();
    // The daemon's writing, and not its reading, may be the first to meet the reset.
    (&broken_by_client.server).write_all(&noise(LENT)).unwrap();
    reset(broken_by_client.client);
    assert_reset(broken_by_client.server);

    let broken_by_server = Forwarded::start();
    reset(broken_by_server.server);
    assert_reset(broken_by_server.client);

    let killed = Forwarded::start();
    drop(killed.forwarder);
    assert_reset(killed.client);
    assert_reset(killed.server);
}
