//! `convoy run --direct`.

use std::net::TcpStream;

use crate::{
    site::{ENDLESS, NOBODY, PORT, RECEIVER, SENDER, Sink, Site, direct, sending},
    support::{Process, complaint, convoy, eventually},
};

#[test]
#[ignore = "needs root"]
fn an_ordinary_users_program_and_its_children_are_scheduled_and_it_keeps_its_exit_code() {
    const EACH: u64 = 2_000_000;
    let site = Site::with_rules(&[]);
    let sink = site.sink(RECEIVER);
    let send = sending(EACH, site.address(RECEIVER));
    let script = format!("({send}) & ({send}) & wait; id -u; exit 7");
    let words = [
        &NOBODY[..],
        &direct("two children"),
        &["bash", "-c", &script],
    ];
    let output = site.command(SENDER, &words.concat()).output().unwrap();
    assert_eq!(complaint(&output), (7, String::new()));
    assert_eq!(output.stdout, b"65534\n");

    eventually("all has arrived, and the burst has ended", || {
        sink.received() == 2 * EACH && site.coflows("two children", "running").is_empty()
    });
    let bursts = site.coflows("two children", "completed");
    assert!(bursts.iter().all(|burst| burst["direct"] == true));
    let sent = |burst: &serde_json::Value| burst["sent_bytes"].as_f64().unwrap();
    let share = bursts.iter().map(sent).sum::<f64>() / (2 * EACH) as f64;
    assert!((0.95..1.1).contains(&share), "{bursts:?}");
}

#[test]
#[ignore = "needs root and python3"]
fn a_connection_that_the_program_accepted_is_scheduled() {
    let site = Site::with_rules(&[]);
    let serve = format!(
        "import socket\n\
         client, _ = socket.create_server(('', {PORT})).accept()\n\
         for _ in range({ENDLESS} >> 16): client.sendall(bytes(1 << 16))"
    );
    let words = [&direct("server")[..], &["python3", "-c", &serve]].concat();
    let _server = Process::spawn(&mut site.command(SENDER, &words));

    let server = (site.address(SENDER), PORT);
    let mut socket = None;
    eventually("the server listens", || {
        let connect = move || TcpStream::connect(server).ok();
        let connecting = site.network().spawn(RECEIVER, connect).unwrap();
        socket = connecting.join().unwrap().unwrap();
        socket.is_some()
    });
    site.await_scheduled("server", &Sink::reading(socket.unwrap()));
}

#[test]
#[ignore = "needs root"]
fn the_same_users_other_programs_are_left_alone() {
    let site = Site::with_rules(&[]);
    let words = [&NOBODY[..], &direct("idle"), &["sleep", "120"]].concat();
    let idle = Process::spawn(&mut site.command(SENDER, &words));
    eventually("the program has joined", || {
        let cgroups = std::fs::read_to_string(format!("/proc/{}/cgroup", idle.child.id()));
        cgroups.unwrap().contains("/convoy-")
    });
    let sink = site.sink(RECEIVER);
    let _other = site.start_sending(&NOBODY, site.address(RECEIVER));
    sink.await_free();
    assert!(site.coflows("idle", "running").is_empty());
}

#[test]
#[ignore = "needs root"]
fn a_program_runs_free_while_its_daemon_is_dead_and_the_next_takes_it_over() {
    let mut site = Site::with_rules(&[]);
    let sink = site.sink(RECEIVER);
    let mut program = site.start_sending(&direct("job"), site.address(RECEIVER));
    site.await_scheduled("job", &sink);
    site.cluster.kill(SENDER);
    sink.await_free();
    site.cluster.restart(SENDER).unwrap();
    site.await_scheduled("job", &sink);
    assert!(program.child.try_wait().unwrap().is_none());
}

#[test]
#[ignore = "needs root"]
fn a_program_starts_with_a_warning_while_the_coordinator_is_away() {
    let mut site = Site::with_rules(&[]);
    site.cluster.kill(convoy_testbed::Node::Coordinator);
    let words = [&direct("job")[..], &["true"]].concat();
    eventually("the daemon has noticed", || {
        let (code, said) = complaint(&site.command(SENDER, &words).output().unwrap());
        assert_eq!(code, 0, "{said}");
        said.contains("no schedule from its coordinator")
    });
}

#[test]
#[ignore = "needs root"]
fn a_program_is_not_started_where_it_cannot_be_scheduled() {
    let site = Site::with_rules(&[]);
    for (node, flags, expected, cause) in [
        (RECEIVER, "--coflow=job true", 1, "--shape INTERFACE"),
        (SENDER, "--coflow=job --from=h1 true", 2, "that of h0 does"),
        (SENDER, "--coflow=job /absent", 2, "cannot run /absent"),
    ] {
        let mut command = site.command(node, &["convoy", "run", "--direct"]);
        let (code, said) = complaint(&command.args(flags.split(' ')).output().unwrap());
        assert!(code == expected && said.contains(cause), "{flags}: {said}");
    }
}

#[test]
fn bad_flags_are_refused_with_their_cause() {
    for (arguments, cause) in [
        ("run --direct true", "--coflow"),
        ("run --direct --coflow= true", "needs a name"),
        ("run --direct --coflow=a --to=b true", "--to"),
        ("daemon --name=a --shape-rule=a=port:1", "needs --shape"),
        ("daemon --name=a --shape-rule=a=door:1", "NAME=port:PORT"),
    ] {
        let (code, said) = complaint(&convoy().args(arguments.split(' ')).output().unwrap());
        assert!(code == 2 && said.contains(cause), "{arguments}: {said}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_program_has_the_tenant_and_the_limit_that_its_command_or_its_rule_gives() {
    let site = Site::with_rules(&[&format!("ruled=port:{PORT},tenant=team,limit=4Mbit")]);
    let _sink = site.sink(RECEIVER);
    let run = [
        "convoy", "run", "--direct", "--coflow", "asked", "--tenant", "team", "--limit", "6Mbit",
        "--",
    ];
    let refused = site
        .command(SENDER, &[&run[..], &["true"]].concat())
        .output();
    let (code, said) = complaint(&refused.unwrap());
    assert!(code == 1 && said.contains("there is no tenant"), "{said}");

    site.json("tenant set team");
    let _senders =
        [&run[..], &[]].map(|launcher| site.start_sending(launcher, site.address(RECEIVER)));
    for (name, mbit) in [("asked", 6.0), ("ruled", 4.0)] {
        eventually("the program keeps to its limit", || {
            site.coflows(name, "running").iter().any(|burst| {
                burst["tenant"] == "team"
                    && (burst["rate_mbit"].as_f64().unwrap() - mbit).abs() < 0.1
            })
        });
    }
}
