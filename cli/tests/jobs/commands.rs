//! Users' own workers.

use std::{
    env,
    io::{Read, Write},
    net::Shutdown,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

const EXEC: &[&str] = &["--cores", "2", "--allow-exec"];

fn task(command: &[&str]) -> Value {
    json!({ "name": "own", "operators": [{ "name": "op", "tasks": 1, "load": 1 }], "command": command })
}

fn log(cluster: &Cluster, id: &str) -> Value {
    cluster.json(&["job", "logs", id])["logs"][0].take()
}

#[test]
fn a_command_runs_only_where_it_is_allowed_and_never_through_a_shell() {
    let mut cluster = Cluster::of(&["closed"], &["--cores", "64"]);
    let job = task(&["echo", "$HOME; `id` > x", "*", "--help"]);
    let (code, said) = complaint(&cluster.run(&["job", "run", &file(&cluster, &job)]));
    assert!(code == 1 && said.contains("--allow-exec"), "{said}");

    cluster.add("open", EXEC);
    let log = log(&cluster, &start(&cluster, &job, &["--wait"]));
    assert_eq!(
        (&log["host"], &log["text"]),
        (&json!("open"), &json!("$HOME; `id` > x * --help\n"))
    );
}

#[test]
fn exit_statuses_and_the_end_of_the_output_reach_the_user() {
    let cluster = Cluster::of(&["a"], EXEC);
    for (command, cause) in [
        (
            &["sh", "-c", "echo out of paper >&2; exit 3"][..],
            r#"op:0 on host a: exit status 3; its last line was "out of paper""#,
        ),
        (&["sh", "-c", "kill -9 $$"], "exit status 137"),
        (&["/no/such/program"], "cannot run"),
    ] {
        let (code, said) =
            complaint(&cluster.run(&["job", "run", &file(&cluster, &task(command)), "--wait"]));
        assert!(code == 1 && said.contains(cause), "{said}");
    }
    let log = log(
        &cluster,
        &start(&cluster, &task(&["seq", "30000"]), &["--wait"]),
    );
    let (text, all) = (
        log["text"].as_str().unwrap(),
        (1..=30_000).map(|n| format!("{n}\n")).collect::<String>(),
    );
    assert_eq!(text, &all[all.len() - 65_536..]);
    assert_eq!(log["dropped_bytes"], all.len() - 65_536);
}

#[test]
fn nothing_that_a_command_starts_outlives_its_job_or_its_daemon() {
    for ending in ["stop", "exit", "daemon killed", "worker killed"] {
        let mut cluster = Cluster::of(&["a"], EXEC);
        // Only the worker can find a process that has left its group, so it must be alive for that.
        let escape = if ending == "worker killed" {
            ""
        } else {
            "setsid"
        };
        let script = format!(
            r#"(trap "" TERM; {escape} sleep 300 & echo $!); sleep 300 & echo $!; echo $$; until [ -e "$0/go" ]; do sleep 0.05; done"#
        );
        let id = start(
            &cluster,
            &task(&["sh", "-c", &script, cluster.folder.path().to_str().unwrap()]),
            &[],
        );
        let mut processes: Vec<u64> = Vec::new();
        eventually("all have started", || {
            let text = log(&cluster, &id)["text"].take();
            processes = text
                .as_str()
                .unwrap_or("")
                .lines()
                .map(|line| line.parse().unwrap())
                .collect();
            processes.len() == 3
        });
        processes.extend(pids(&cluster.json(&["job", "status", &id])));
        assert!(processes.iter().all(|&pid| is_alive(pid)));
        match ending {
            "stop" => drop(cluster.json(&["job", "stop", &id])),
            "exit" => fs::write(cluster.folder.path().join("go"), "").unwrap(),
            "daemon killed" => cluster.daemons.clear(),
            _ => kill_process(Pid::from_raw(processes[3] as i32).unwrap(), Signal::KILL).unwrap(),
        }
        eventually(ending, || !processes.iter().any(|&pid| is_alive(pid)));
    }
}

/// Run as a worker by the test itself, it sends each peer a megabyte and says what it got.
#[test]
fn commands_find_their_peers_in_their_environment_and_talk_through_convoy() {
    if let Ok(peers) = env::var("CONVOY_PEERS") {
        let own = env::var("CONVOY_TASKS").unwrap();
        let talk = |peer: &Value| {
            let address =
                SocketAddr::from_abstract_name(&peer["socket"].as_str().unwrap()[1..]).unwrap();
            let (socket, mut heard) = (UnixStream::connect_addr(&address).unwrap(), String::new());
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    (&socket)
                        .write_all(own.repeat(100_000).as_bytes())
                        .and_then(|()| socket.shutdown(Shutdown::Write))
                });
                (&socket).read_to_string(&mut heard).unwrap();
            });
            assert!(heard == peer["tasks"].to_string().repeat(100_000));
            println!("{own} heard {}", peer["tasks"]);
        };
        return list(&serde_json::from_str(&peers).unwrap())
            .iter()
            .for_each(talk);
    }
    let mut cluster = Cluster::secure(&[], &["a", "b"]);
    ["a", "b"].iter().for_each(|name| cluster.add(name, EXEC));
    let mut job = pipeline(1, 1.0);
    job["operators"][1]["tasks"] = json!(3);
    job["tasks_per_worker"] = json!(1);
    job["command"] = json!([
        env::current_exe().unwrap(),
        "commands_find_their_peers",
        "--nocapture"
    ]);
    let logs = cluster
        .run(&["job", "logs", &start(&cluster, &job, &["--wait"])])
        .stdout;
    let logs = String::from_utf8(logs).unwrap();
    assert_eq!(
        logs.matches(r#"["read:0"] heard ["write:"#).count(),
        3,
        "{logs}"
    );
    assert_eq!(logs.matches(r#"heard ["read:0"]"#).count(), 3, "{logs}");
    let coflow = &cluster.json(&["status"])["coflows"][0];
    assert_eq!(
        (&coflow["flows"], &coflow["sent_bytes"]),
        (&json!(4), &json!(2 * (1_000_000 + 1_100_000)))
    );
}

#[test]
fn a_commands_reports_are_measured_and_a_bad_one_is_pointed_out() {
    let cluster = Cluster::of(&["a"], EXEC);
    let script = r#"
        echo '@convoy {"loads": {"reed:0": 1}}'
        until [ -e "$0/go" ]; do sleep 0.05; done
        echo '@convoy {"loads": {"read:0": 0.25}, "rates": [{"from": "read:0", "to": "write:0", "rate": 2}]}'
        sleep 300"#;
    let mut job = pipeline(1, 1.0);
    job["command"] = json!(["sh", "-c", script, cluster.folder.path()]);
    let id = start(&cluster, &job, &[]);
    await_job(&cluster, &id, "the typo is named", |job| {
        job["events"].to_string().contains("reed:0")
    });
    fs::write(cluster.folder.path().join("go"), "").unwrap();
    await_job(&cluster, &id, "the load is known", |job| {
        job["workers"][0]["tasks"][0]["load"] == 0.25
    });
    assert_eq!(log(&cluster, &id)["text"], "");
}
