//! Submitting, following and cancelling coflows.

use std::process::Command;

use convoy_client::{Error, Flow, Status, Submission};
use serde_json::{Value, json};

use crate::support::{Cluster, complaint, eventually};

#[test]
fn a_coflow_completes_with_empty_local_and_repeated_flows_under_every_policy() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    for policy in convoy_scheduler::Policy::ALL
        .iter()
        .map(ToString::to_string)
    {
        assert_eq!(cluster.json(&["policy", &policy])["policy"], policy);
        let coflow = cluster.json(&[
            "submit", "--flow", "a,b,0", "a,b,1MB", "--flow", "a,b,1", "b,a,1MiB", "a,a,5",
        ]);
        assert_eq!(
            (&coflow["status"], &coflow["bytes"]),
            (&json!("completed"), &json!(2_048_582)),
            "{policy}"
        );
        assert!(coflow["cct_ms"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn a_flow_is_never_faster_than_its_slower_link() {
    let mut cluster = Cluster::of(&["fast"], &[]);
    cluster.add("slow", &["--link", "10Mbit"]);
    let cct = cluster.json(&["submit", "--flow", "fast,slow,575kB"])["cct_ms"]
        .as_f64()
        .unwrap();
    assert!(cct >= 495.0, "{cct}");
}

#[test]
fn a_detached_coflow_can_be_shown_and_cancelled() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit"]);
    let id = cluster.detach(&["submit", "--flow", "a,b,1GB", "--name", "big"]);
    cluster.await_sent(&id, 1);
    assert_eq!(cluster.json(&["status"])["coflows"][0]["name"], "big");
    assert_eq!(cluster.json(&["cancel", &id])["status"], "cancelled");

    let waited = cluster.run(&["wait", &id, "--json"]);
    assert_eq!(waited.status.code(), Some(1));
    assert_eq!(
        serde_json::from_slice::<Value>(&waited.stdout).unwrap()["cct_ms"],
        Value::Null
    );
    eventually("its grant is released", || {
        cluster.host("a")["sending_mbit"] == 0.0
    });
}

#[test]
fn bad_requests_get_exit_2_and_the_cause() {
    let mut cluster = Cluster::new(&[]);
    let (code, said) = complaint(&cluster.run(&["submit", "--flow", "a,b,1MB"]));
    assert!(
        code == 2 && said.contains("\"a\"") && said.contains("no hosts are connected"),
        "{said}"
    );

    ["w1", "w2"].iter().for_each(|name| cluster.add(name, &[]));
    for (arguments, expected) in [
        (
            &["submit", "--flow", "w1,w9,1MB"][..],
            "host \"w9\" is not connected; connected hosts are w1, w2",
        ),
        (&["submit", "--flow", "w1,w2"], "SOURCE,DESTINATION,SIZE"),
        (&["submit", "--flow", "w1,w2,-1"], "is not a size"),
        (
            &["submit", "--flow", "w1,w2,1", "--name", "a\u{1b}[2J"],
            "control character",
        ),
        (&["show", "99"], "there is no coflow 99"),
        (&["wait", "99"], "there is no coflow 99"),
        (&["cancel", "0"], "there is no coflow 0"),
        (&["policy", "--beta", "7"], "beta"),
        (&["status", "--coordinator", "nowhere"], "HOST:PORT"),
    ] {
        let (code, said) = complaint(&cluster.run(arguments));
        assert!(
            code == 2 && said.contains(expected),
            "{arguments:?}: {code} {said}"
        );
    }
    assert_eq!(cluster.json(&["status"])["coflows"], json!([]));
}

#[test]
fn flows_are_read_from_a_file_as_a_spreadsheet_saves_it() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let path = cluster.folder.path().join("flows.csv");
    let submit = ["submit", "--flows", path.to_str().unwrap()];
    std::fs::write(
        &path,
        "\u{feff}My flows;;\r\nBytes;Source;Destination\r\n1000;a;b\r\n;;\r\n24;b;a\r\n",
    )
    .unwrap();
    assert_eq!(cluster.json(&submit)["bytes"], 1024);
    std::fs::write(&path, "source,destination,bytes\na,b,1\na,b,-1\n").unwrap();
    let (code, said) = complaint(&cluster.run(&submit));
    assert!(code == 2 && said.contains("line 3"), "{said}");
}

#[test]
fn a_missing_coordinator_is_named() {
    let mut cluster = Cluster::new(&[]);
    cluster.coordinator = None;
    let (code, said) = complaint(&cluster.run(&["status"]));
    assert!(
        code == 1 && said.contains(&cluster.address) && said.contains("refused"),
        "{said}"
    );
}

#[tokio::test]
async fn flows_join_an_open_coflow_until_it_is_closed() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let client = cluster.client().await;
    let coflow = client
        .open(Submission::new([Flow::generated("a", "b", 1000)]))
        .await
        .unwrap();
    let id = coflow.id();
    eventually("the first flow is done", || {
        cluster.json(&["show", &id.to_string()])["finished_flows"] == 1
    });
    assert_eq!(client.get(id).await.unwrap().status, Status::Running);
    assert_eq!(
        coflow
            .add([Flow::generated("b", "a", 20)])
            .await
            .unwrap()
            .first_flow,
        1
    );
    coflow.close().await.unwrap();
    let result = client.wait(id).await.unwrap();
    assert_eq!((result.status, result.bytes), (Status::Completed, 1020));
    let flows = client.flows(id).await.unwrap();
    assert_eq!(
        flows
            .iter()
            .map(|flow| (&*flow.source, flow.sent_bytes))
            .collect::<Vec<_>>(),
        [("a", 1000), ("b", 20)]
    );
}

#[tokio::test]
async fn a_coflow_of_250_000_flows_is_submitted_listed_and_carried() {
    let names = [
        "first-host-with-a-long-name",
        "second-host-with-a-long-name",
    ];
    let cluster = Cluster::of(&names, &["--link", "10Gbit"]);
    let client = cluster.client().await;
    let flows = (0..250_000)
        .map(|index| Flow::generated(names[index % 2], names[1 - index % 2], index as u64 % 7));
    let id = client.submit(Submission::new(flows)).await.unwrap().id;
    assert_eq!(client.list(10).await.unwrap()[0].flows, 250_000);
    assert_eq!(client.wait(id).await.unwrap().status, Status::Completed);
    let flows = client.flows(id).await.unwrap();
    assert_eq!(flows.len(), 250_000);
    assert!(
        flows
            .iter()
            .zip(0..)
            .all(|(flow, index)| flow.index == index && flow.sent_bytes == u64::from(index % 7))
    );
}

#[tokio::test]
async fn a_coflow_past_the_limit_is_refused() {
    let cluster = Cluster::new(&[]);
    let flows = std::iter::repeat_n(Flow::generated("a", "b", 1), 1_000_001);
    let error = cluster
        .client()
        .await
        .submit(Submission::new(flows))
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Invalid(why) if why.contains("1000000")),
        "{error}"
    );
}

#[test]
#[ignore = "needs grpcurl"]
fn grpcurl_submits_a_coflow_by_reflection_with_and_without_tls() {
    for mut cluster in [Cluster::new(&[]), Cluster::secure(&[], &["a", "b"])] {
        ["a", "b"].iter().for_each(|name| cluster.add(name, &[]));
        let call = |method: &str, body: &str| {
            let mut command = Command::new("grpcurl");
            match &cluster.tls {
                Some(tls) => command.current_dir(tls.join("clients/admin")).args(
                    "-cacert ca.pem -cert cert.pem -key key.pem -authority coordinator.convoy"
                        .split(' '),
                ),
                None => command.arg("-plaintext"),
            };
            let output = command
                .args(["-d", body, &cluster.address, method])
                .output()
                .unwrap();
            assert!(output.status.success(), "{:?}", complaint(&output));
            String::from_utf8(output.stdout).unwrap()
        };
        assert!(call("grpc.health.v1.Health/Check", "{}").contains("\"SERVING\""));
        call(
            "convoy.v1.Coflows/Submit",
            r#"{"flows": [{"source": "a", "destination": "b", "bytes": 1000000}]}"#,
        );
        assert!(call("convoy.v1.Coflows/Watch", r#"{"id": 1}"#).contains("STATUS_COMPLETED"));
    }
}

#[test]
fn a_result_has_a_failure_code_that_outlasts_a_restart() {
    let mut cluster = Cluster::new(&["--host-timeout", "3s"]);
    for name in ["a", "b", "c"] {
        cluster.add(name, &["--link", "10Mbit"]);
    }
    let completed = cluster.detach(&["submit", "--flow", "a,b,1"]);
    let missing = cluster.detach(&["cp", "a:missing", "b:copy"]);
    let cancelled = cluster.detach(&["submit", "--flow", "a,b,1TB"]);
    let lost = cluster.detach(&["submit", "--flow", "c,b,1TB"]);
    cluster.json(&["cancel", &cancelled]);
    cluster.daemons.remove("c");
    let expected = [
        (completed, None),
        (missing, Some("files")),
        (cancelled, Some("cancelled")),
        (lost, Some("host_lost")),
    ];
    for (id, _) in &expected {
        cluster.run(&["wait", id]);
    }
    cluster.restart_coordinator();
    for (id, code) in &expected {
        assert_eq!(cluster.json(&["show", id])["failure"].as_str(), *code);
    }
}
