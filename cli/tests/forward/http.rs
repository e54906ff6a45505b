//! The HTTP proxy, byte for byte, between scripted clients and scripted servers.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    process::Stdio,
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{closed_port, cluster, dial, echo, pattern, ping, proxy, rest, server};
use crate::support::{Cluster, Process};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// A server that runs `script` on its one connection. Joining it shows the script's failures.
fn origin(script: impl FnOnce(TcpStream) + Send + 'static) -> (SocketAddr, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let thread = thread::spawn(move || {
        let (socket, _) = listener.accept().unwrap();
        let patience = Duration::from_secs(60);
        socket.set_read_timeout(Some(patience)).unwrap();
        script(socket);
    });
    (address, thread)
}

fn http_proxy(targets: &[SocketAddr]) -> (Cluster, Process) {
    let cluster = cluster(targets, "1Gbit");
    let proxy = proxy(&cluster, &["--socks", "--to", "b"]);
    (cluster, proxy)
}

#[track_caller]
fn say(mut socket: &TcpStream, text: &str) {
    socket.write_all(text.as_bytes()).unwrap();
}

#[track_caller]
fn expect(mut socket: &TcpStream, text: &str) {
    let mut bytes = vec![0; text.len()];
    socket.read_exact(&mut bytes).unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), text);
}

fn skip_head(mut socket: &TcpStream) {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        head.push(byte[0]);
    }
}

fn get(target: SocketAddr) -> String {
    format!("GET http://{target}/ HTTP/1.1\r\nHost: h\r\n\r\n")
}

/// The proxy's own response, which ends the connection.
#[track_caller]
fn refusal(proxy: &Process, request: &str) -> String {
    let client = dial(proxy);
    say(&client, request);
    let (response, end) = rest(&client);
    assert_eq!(end, Ok(()), "{request}");
    String::from_utf8(response).unwrap()
}

#[test]
fn one_connection_reaches_each_server_with_only_its_own_requests() {
    const CHUNKS: &str = "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n";
    const NO_BODIES: &str = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n\
                             HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n";
    let (first, first_script) = origin(|socket| {
        let own = socket.local_addr().unwrap();
        expect(&socket, &format!("GET /a?b HTTP/1.1\r\nHost: {own}\r\n"));
        expect(&socket, "X-Kept: 1\r\n\r\n");
        say(&socket, &format!("HTTP/1.1 200 OK\r\n{CHUNKS}"));
        expect(&socket, &format!("PUT / HTTP/1.1\r\nHost: h\r\n{CHUNKS}"));
        say(&socket, OK);
        assert_eq!(rest(&socket), (vec![], Ok(())));
    });
    let (second, second_script) = origin(|socket| {
        let (head_response, not_modified) = NO_BODIES.split_at(38);
        expect(&socket, "HEAD / HTTP/1.1\r\nHost: h\r\n\r\n");
        say(&socket, head_response);
        expect(&socket, "GET / HTTP/1.1\r\nHost: h\r\n\r\n");
        say(&socket, not_modified);
        assert_eq!(rest(&socket), (vec![], Ok(())));
    });
    let (cluster, proxy) = http_proxy(&[first, second]);

    let client = dial(&proxy);
    let for_proxy = "Proxy-Authorization: Basic eDp5\r\nproxy-connection: keep-alive";
    let pipelined = [
        format!("GET http://{first}/a?b HTTP/1.1\r\n{for_proxy}\r\nX-Kept: 1\r\n\r\n"),
        format!("PUT http://{first} HTTP/1.1\r\nHost: h\r\n{CHUNKS}\r\n"),
        format!("HEAD http://{second}/ HTTP/1.1\r\nHost: h\r\n\r\n"),
        get(second),
    ];
    say(&client, &pipelined.concat());
    expect(
        &client,
        &format!("HTTP/1.1 200 OK\r\n{CHUNKS}{OK}{NO_BODIES}"),
    );
    drop(client);
    first_script.join().unwrap();
    second_script.join().unwrap();
    for id in ["1", "2"] {
        assert_eq!(cluster.json(&["wait", id])["status"], "completed");
    }
}

#[test]
fn a_large_body_follows_an_interim_response_and_one_comes_back_after_a_half_close() {
    const CONTINUE: &str = "HTTP/1.1 100 Continue\r\n\r\n";
    const UNTIL_CLOSE: &str = "HTTP/1.0 200 OK\r\n\r\n";
    let (target, script) = origin(|mut socket| {
        skip_head(&socket);
        say(&socket, CONTINUE);
        assert!(rest(&socket) == (pattern(3_000_000), Ok(())));
        say(&socket, UNTIL_CLOSE);
        socket.write_all(&pattern(5_000_000)).unwrap();
    });
    let (cluster, proxy) = http_proxy(&[target]);
    let mut client = dial(&proxy);
    let headers = "Expect: 100-continue\r\nContent-Length: 3000000";
    say(
        &client,
        &format!("POST http://{target}/ HTTP/1.1\r\n{headers}\r\n\r\n"),
    );
    expect(&client, CONTINUE);
    client.write_all(&pattern(3_000_000)).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    expect(&client, UNTIL_CLOSE);
    assert!(rest(&client) == (pattern(5_000_000), Ok(())));
    script.join().unwrap();
    assert!(cluster.json(&["wait", "1"])["bytes"].as_u64().unwrap() > 8_000_000);
}

#[test]
fn a_server_that_closes_an_idle_connection_is_dialled_again() {
    let target = server(|socket| {
        skip_head(&socket);
        say(&socket, OK);
    });
    let (cluster, proxy) = http_proxy(&[target]);
    let client = dial(&proxy);
    for id in ["1", "2"] {
        say(&client, &get(target));
        expect(&client, OK);
        assert_eq!(cluster.json(&["wait", id])["status"], "completed");
    }
}

#[test]
fn connect_and_upgrades_become_tunnels_that_lose_no_early_bytes() {
    const SWITCHED: &str = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\n\r\nhello";
    const EARLY: &str = "GET http://elsewhere/ HTTP/1.1\r\n\r\n\0";
    let plain = server(echo);
    let upgrading = server(|socket| {
        expect(&socket, "GET / HTTP/1.1\r\nHost: h\r\n");
        expect(&socket, "Connection: Upgrade\r\nUpgrade: echo\r\n\r\n");
        say(&socket, SWITCHED);
        echo(socket);
    });
    let (_cluster, proxy) = http_proxy(&[plain, upgrading]);
    let upgrade = "Host: h\r\nConnection: Upgrade\r\nUpgrade: echo";
    for (request, response) in [
        (
            format!("CONNECT {plain} HTTP/1.1\r\n\r\n"),
            "HTTP/1.1 200 Connection established\r\n\r\n",
        ),
        (
            format!("GET http://{upgrading}/ HTTP/1.1\r\n{upgrade}\r\n\r\n"),
            SWITCHED,
        ),
    ] {
        let client = dial(&proxy);
        say(&client, &format!("{request}{EARLY}"));
        expect(&client, &format!("{response}{EARLY}"));
        ping(&client);
        client.shutdown(Shutdown::Write).unwrap();
        assert_eq!(rest(&client), (vec![], Ok(())));
    }
}

#[test]
fn a_response_that_the_server_cuts_short_resets_the_client() {
    let responses = [
        "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n",
    ];
    let targets = responses.map(|response| {
        server(move |socket| {
            skip_head(&socket);
            say(&socket, response);
        })
    });
    let (_cluster, proxy) = http_proxy(&targets);
    for target in targets {
        let client = dial(&proxy);
        say(&client, &get(target));
        assert_eq!(rest(&client).1, Err(ErrorKind::ConnectionReset));
    }
}

#[test]
fn a_response_that_ends_with_the_connection_never_seems_to_end_when_convoy_fails() {
    const PART: &str = "HTTP/1.0 200 OK\r\n\r\npart";
    let target = server(|socket| {
        skip_head(&socket);
        say(&socket, PART);
        echo(socket);
    });
    for victim in ["coflow", "daemon", "proxy", "interrupted proxy"] {
        let (mut cluster, mut proxy) = http_proxy(&[target]);
        let client = dial(&proxy);
        say(&client, &get(target));
        expect(&client, PART);
        match victim {
            "coflow" => drop(cluster.json(&["cancel", "1"])),
            "daemon" => cluster.add("b", &[]),
            "proxy" => proxy.child.kill().unwrap(),
            _ => proxy.signal(rustix::process::Signal::TERM),
        }
        let (_, end) = rest(&client);
        assert_eq!(end, Err(ErrorKind::ConnectionReset), "without the {victim}");
    }
}

#[test]
fn a_server_that_stops_reading_a_body_still_gets_its_response_through() {
    const TOO_LARGE: &str = "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n";
    let target = server(|socket| {
        skip_head(&socket);
        socket.peek(&mut [0]).unwrap();
        say(&socket, TOO_LARGE);
    });
    let (_cluster, proxy) = http_proxy(&[target]);
    let client = dial(&proxy);
    let endless = "Content-Length: 1000000000000";
    say(
        &client,
        &format!("PUT http://{target}/ HTTP/1.1\r\n{endless}\r\n\r\n"),
    );
    let mut uploader = client.try_clone().unwrap();
    let upload = thread::spawn(move || std::io::copy(&mut std::io::repeat(0), &mut uploader));
    expect(&client, TOO_LARGE);
    assert!(upload.join().unwrap().is_err());
}

#[test]
fn a_target_that_cannot_be_reached_gets_a_status_and_the_cause() {
    let unlisted = TcpListener::bind("127.0.0.1:0").unwrap();
    let unlisted_port = unlisted.local_addr().unwrap().port();
    let (_kept, closed) = closed_port();
    let mute = server(|socket| skip_head(&socket));
    let not_http = server(|socket| {
        skip_head(&socket);
        say(&socket, "SSH-2.0\r\n\r\n");
    });
    let cluster = cluster(&[closed, mute, not_http], "1Gbit");
    let proxy = proxy(&cluster, &["--socks"]);
    let check = |request: String, status: &str, cause: &str| {
        let response = refusal(&proxy, &format!("{request} HTTP/1.1\r\n\r\n"));
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{head}");
        assert!(body.contains(cause), "{request}: {body}");
    };
    for (target, status, cause) in [
        (format!("b:{unlisted_port}"), "403", "--allow-forward"),
        (format!("b:{}", closed.port()), "502", "refused"),
        (format!("z:{}", closed.port()), "502", "no daemon"),
    ] {
        check(format!("GET http://{target}/"), status, cause);
        check(format!("CONNECT {target}"), status, cause);
    }
    check(format!("GET http://b:{}/", mute.port()), "502", "closed");
    let port = not_http.port();
    check(format!("GET http://b:{port}/"), "502", "not HTTP");
    unlisted.set_nonblocking(true).unwrap();
    assert_eq!(unlisted.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_malformed_request_gets_400_and_the_cause_before_anything_is_carried() {
    let target = server(echo);
    let (cluster, proxy) = http_proxy(&[target]);
    let post = |headers: &str| format!("POST http://{target}/ HTTP/1.1\r\n{headers}");
    for (request, cause) in [
        ("GET / HTTP/1.1".into(), "this is a proxy"),
        (format!("GET https://{target}/ HTTP/1.1"), "use CONNECT"),
        ("CONNECT b HTTP/1.1".into(), "HOST:PORT"),
        ("GET http://b:99999/ HTTP/1.1".into(), "HOST:PORT"),
        ("\u{4}\u{1}".into(), "not HTTP"),
        (post("Content-Length: +1"), "Content-Length"),
        (post("Content-Length: 1\r\nContent-Length: 2"), "one number"),
        (post("Transfer-Encoding: gzip"), "no stated end"),
        (
            post("Transfer-Encoding: chunked\r\nContent-Length: 1"),
            "both",
        ),
        (post(&"x".repeat(300_000)), "longer than"),
        (post(&"X: y\r\n".repeat(50_000)), "longer than"),
    ] {
        let response = refusal(&proxy, &format!("{request}\r\n\r\n"));
        assert!(response.starts_with("HTTP/1.1 400 "), "{response}");
        assert!(response.contains(cause), "{response}");
    }
    assert!(!cluster.run(&["show", "1"]).status.success());
}

/// Runs a program that lends its proxy to `use_proxy`, and returns what `convoy run` logged.
fn under_run(cluster: &Cluster, no_proxy: &str, use_proxy: impl FnOnce(&Process)) -> String {
    let script = "echo $http_proxy; read _; true";
    let mut command = cluster.command(&["run", "--from", "a", "--to", "b", "sh", "-c", script]);
    command.env_remove("NO_PROXY").env("no_proxy", no_proxy);
    command.env_remove("CONVOY_LOG").stderr(Stdio::piped());
    let mut run = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut url = String::new();
    let mut stdout = BufReader::new(run.child.stdout.take().unwrap());
    stdout.read_line(&mut url).unwrap();
    run.address = url.trim().strip_prefix("http://").unwrap().into();
    use_proxy(&run);
    assert!(run.child.wait().unwrap().success());
    std::io::read_to_string(run.child.stderr.take().unwrap()).unwrap()
}

#[test]
fn run_says_when_it_carried_nothing_and_only_then() {
    let target = server(|socket| {
        skip_head(&socket);
        say(&socket, OK);
    });
    let (_kept, unlisted) = closed_port();
    let cluster = cluster(&[target], "1Gbit");

    let ignored = under_run(&cluster, "", |_| {});
    assert!(ignored.contains("carried nothing: sh never used the proxy"));
    assert!(!ignored.contains("no_proxy"), "{ignored}");
    let exempt = under_run(&cluster, "127.0.0.1", |_| {});
    assert!(exempt.contains("no_proxy=\"127.0.0.1\""), "{exempt}");
    let refused = under_run(&cluster, "", |run| drop(refusal(run, &get(unlisted))));
    assert!(refused.contains("carried nothing: none of"), "{refused}");
    assert!(refused.contains("--allow-forward"), "{refused}");
    let carried = under_run(&cluster, "", |run| {
        let client = dial(run);
        say(&client, &get(target));
        expect(&client, OK);
    });
    assert_eq!(carried, "");
}

#[test]
fn run_delivers_a_request_that_its_program_did_not_wait_for() {
    let (target, script) = origin(|socket| {
        skip_head(&socket);
        assert!(rest(&socket) == (pattern(1_000_000), Ok(())));
    });
    let cluster = cluster(&[target], "4Mbit");
    under_run(&cluster, "", |run| {
        let mut client = dial(run);
        let head = format!("PUT http://{target}/ HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n");
        say(&client, &head);
        client.write_all(&pattern(1_000_000)).unwrap();
    });
    script.join().unwrap();
}
