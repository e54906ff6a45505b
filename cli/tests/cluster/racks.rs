use serde_json::{Value, json};

use crate::support::{Cluster, complaint, eventually};

fn two_racks() -> Cluster {
    let mut cluster = Cluster::new(&[]);
    for (name, rack) in [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")] {
        cluster.add(name, &["--link", "100Mbit", "--rack", rack]);
    }
    cluster
}

fn racks(cluster: &Cluster) -> Value {
    cluster.json(&["status"])["racks"].take()
}

#[test]
fn an_uplink_limits_running_flows_outlasts_a_restart_and_can_be_taken_away() {
    let mut cluster = two_racks();
    cluster.add("a1", &["--link", "10Mbit", "--rack", "a"]);
    cluster.add("a2", &["--link", "10Mbit", "--rack", "a"]);
    let id = cluster.detach(&["submit", "--flow", "a1,b1,1GB", "--flow", "a2,b2,1GB"]);
    cluster.await_grant(&id, 18.4);

    let rack = cluster.json(&["rack", "set", "b", "--uplink", "5Mbit"]);
    assert_eq!(rack["hosts"], 2);
    assert_eq!(rack["uplink"]["link_mbit"], 5.0);
    cluster.await_grant(&id, 4.6);
    eventually("explain names the rack", || {
        let ports = cluster.json(&["explain", &id])["bottlenecks"].take();
        let is_racks = |port: &Value| port["rack"] == "b" && port["port"] == "downlink";
        ports.as_array().unwrap().iter().any(is_racks)
    });
    for (command, words) in [("top", "rack b"), ("status", "not limited")] {
        let text = String::from_utf8(cluster.run(&[command]).stdout).unwrap();
        assert!(text.contains(words), "{text}");
    }

    cluster.restart_coordinator();
    assert_eq!(cluster.host("b1")["rack"], "b");
    cluster.await_grant(&id, 4.6);

    cluster.json(&["rack", "set", "b", "--uplink", "None"]);
    cluster.await_grant(&id, 18.4);
    cluster.restart_coordinator();
    assert_eq!(
        racks(&cluster)[1],
        json!({ "name": "b", "hosts": 2, "uplink": null })
    );
}

#[test]
fn one_copy_of_a_broadcast_enters_a_rack() {
    let mut cluster = two_racks();
    cluster.add("a3", &["--link", "100Mbit", "--rack", "a"]);
    std::fs::write(cluster.root("a1").join("model"), [7; 100_000]).unwrap();
    let id = cluster.json(&["cp", "a1:model", "b1,a2,b2,a3:"])["id"].to_string();
    let flows = cluster.json(&["show", &id, "--flows"])["flow_list"].take();
    let enters = |flow: &&Value| {
        let sender = flow["relay"].as_str().unwrap_or("a1");
        sender.starts_with('a') && flow["destination"].as_str().unwrap().starts_with('b')
    };
    assert_eq!(
        flows.as_array().unwrap().iter().filter(enters).count(),
        1,
        "{flows}"
    );
}

#[tokio::test]
async fn bad_racks_and_uplinks_are_refused_with_the_cause() {
    let cluster = Cluster::new(&[]);
    for (arguments, cause) in [
        (
            &["rack", "set", "row 1", "--uplink", "1Gbit"][..],
            "is not a rack name",
        ),
        (&["rack", "set", "a", "--uplink", "100M"], "ambiguous"),
        (&["rack", "set", "a", "--uplink", "0Mbit"], "0Mbit"),
        (
            &["daemon", "--name", "a", "--rack", ""],
            "is not a rack name",
        ),
    ] {
        let (code, text) = complaint(&cluster.run(arguments));
        assert!(
            code == 2 && text.contains(cause),
            "{arguments:?}: {code} {text}"
        );
    }
    let client = cluster.client().await;
    for mbit in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let error = client.set_uplink("a", Some(mbit)).await.unwrap_err();
        assert!(
            error.to_string().contains("cannot be handed out"),
            "{error}"
        );
    }
    assert_eq!(racks(&cluster), json!([]));

    let (code, text) = complaint(&cluster.run(&["rack", "set", "a", "--uplink", "1Gbit"]));
    assert!(code == 0 && text.contains("no host is in rack a"), "{text}");
}
