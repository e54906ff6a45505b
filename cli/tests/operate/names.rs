//! Commands that take a coflow's name.

use convoy_client::{Flow, Submission};
use futures_util::future::try_join_all;

use crate::support::Cluster;

#[test]
fn a_name_means_the_running_coflow_or_else_the_newest() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit"]);
    let submit = |name, flow| cluster.detach(&["submit", "--name", name, "--flow", flow]);
    let id_of = |command, name| cluster.json(&[command, name])["id"].to_string();
    let long = submit("backup", "a,b,10GB");
    let short = submit("backup", "b,a,1");
    cluster.json(&["wait", &short]);
    for command in ["show", "explain", "cancel"] {
        assert_eq!(id_of(command, "backup"), long, "{command}");
    }
    assert_eq!(id_of("wait", "backup"), short);

    submit("1", "a,b,10GB");
    assert_eq!(cluster.json(&["show", "1"])["name"], "backup");
    cluster.assert_refused("show Backup", 2, r#"no coflow is named "Backup""#);
    cluster.assert_refused("show 99999999999999999999", 2, "too large");
}

#[tokio::test]
async fn a_name_is_found_behind_a_page_of_newer_coflows() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let old = cluster.json(&["submit", "--name", "old", "--flow", "a,b,1"]);
    let client = cluster.client().await;
    let submit = |_| client.submit(Submission::new([Flow::generated("a", "b", 1)]));
    try_join_all((0..1100).map(submit)).await.unwrap();
    assert_eq!(cluster.json(&["show", "old"])["id"], old["id"]);
    cluster.assert_refused("show older", 2, "no coflow is named");
}

#[test]
fn a_name_that_several_running_coflows_have_is_refused_and_they_are_listed() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "10Mbit"]);
    cluster.json(&["tenant", "set", "red"]);
    let submit = ["submit", "--name", "etl", "--flow", "a,b,10GB", "--tenant"];
    let ids = ["default", "red"].map(|tenant| cluster.detach(&[&submit[..], &[tenant]].concat()));
    for command in ["wait", "show", "explain", "cancel"] {
        for cause in ["2 running coflows are named", " 2       red"] {
            cluster.assert_refused(&format!("{command} etl"), 2, cause);
        }
    }
    for id in ids {
        assert_eq!(cluster.json(&["show", &id])["status"], "running");
    }
}
