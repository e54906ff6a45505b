//! The order that `top` and `explain` show.

use serde_json::{Value, json};

use crate::{
    stdout,
    support::{Cluster, eventually},
};

fn orders(cluster: &Cluster, names: &[&str]) -> Value {
    let order = |name: &&str| cluster.json(&["show", name])["order"].take();
    names.iter().map(order).collect()
}

#[test]
fn the_order_is_that_of_the_policy_in_force_among_coflows_that_share_a_link() {
    let cluster = Cluster::of(&["a", "b", "c"], &["--link", "1Mbit"]);
    cluster.json(&["tenant", "set", "red"]);
    let names = ["large", "small", "apart", "another's"];
    let flows = ["a,b,10GB", "a,b,1GB", "b,c,5GB", "a,b,5GB"];
    for (name, flow) in names.into_iter().zip(flows) {
        let tenant = if name == names[3] { "red" } else { "default" };
        cluster.detach(&["submit", "--name", name, "--flow", flow, "--tenant", tenant]);
    }
    for (settings, expected) in [
        ("ostb", json!([1, 2, 1, 1])),
        ("fair", json!([null, null, null, null])),
        ("ostb --queues 1", json!([1, 1, 1, 1])),
        ("sebf", json!([2, 1, 1, 1])),
    ] {
        let words: Vec<&str> = ["policy"].into_iter().chain(settings.split(' ')).collect();
        cluster.json(&words);
        eventually(settings, || orders(&cluster, &names) == expected);
    }

    let top = stdout(&cluster, &["top"]);
    assert!(top.find("small") < top.find("large"), "{top}");
    assert!(top.contains("red") && !top.contains("queue"), "{top}");
    let entries = cluster.json(&["explain", "large"])["orders"].take();
    let entries = entries.as_array().unwrap().iter();
    let history: Value = entries
        .map(|entry| json!([entry["order"], entry["queue"]]))
        .collect();
    assert_eq!(history, json!([[1, 1], [null, null], [1, 1], [2, null]]));

    cluster.detach(&["submit", "--name", "late", "--flow", "a,b,20GB"]);
    eventually("it has a place", || orders(&cluster, &["late"])[0] == 3);
    let text = stdout(&cluster, &["explain", "late"]);
    assert!(text.contains("order") && !text.contains("queue"), "{text}");
    assert_eq!(cluster.json(&["cancel", "late"])["order"], Value::Null);
}
