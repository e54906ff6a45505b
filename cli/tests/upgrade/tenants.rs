//! The release knows no tenants, and must let none in.

use std::fs;

use crate::{current, released, support::Cluster};

#[test]
#[ignore = "needs the released binary"]
fn the_release_takes_no_tenants_certificate_and_is_given_none_of_its_work() {
    let mut cluster = Cluster::secure(&[], &["a", "b", "old"]);
    let authority = cluster.tls.clone().unwrap();
    cluster.run(&[
        "certs",
        "--tenant",
        "team",
        "--out",
        authority.to_str().unwrap(),
    ]);
    cluster.json(&["tenant", "set", "team"]);
    cluster.json(&["policy", "informed"]);
    for name in ["a", "b"] {
        cluster.add(name, &[]);
    }
    cluster.switch_to(&released()).add("old", &[]);
    let own = cluster.root("a").join("tenants/team");
    fs::create_dir_all(&own).unwrap();
    for folder in [own, cluster.root("a")] {
        fs::write(folder.join("file"), vec![7; 10_000_000]).unwrap();
    }

    let tenant = authority.join("tenants/team");
    cluster.switch_to(&current()).tls = Some(tenant.clone());
    cluster.assert_refused(
        "cp a:file old:",
        1,
        "host \"old\" lacks the feature \"tenants\"",
    );
    let id = cluster.detach(&["cp", "a:file", "b:", "--limit", "1kbit"]);

    // Going back must not let the stored copy loose on the whole root.
    cluster.daemons.clear();
    cluster.switch_to(&released()).tls = Some(authority);
    cluster.restart_coordinator();
    for name in ["a", "b"] {
        cluster.add(name, &[]);
    }
    cluster.assert_refused(&format!("wait {id}"), 1, "failed");
    assert!(!cluster.root("b").join("file").exists());

    cluster.switch_to(&current());
    cluster.assert_refused("tenant set other", 1, "lacks the feature \"tenants\"");
    cluster.assert_refused(
        "submit --flow a,b,1 --limit 1Mbit",
        1,
        "lacks the feature \"tenants\"",
    );
    cluster.tls = Some(tenant);
    cluster.assert_refused("status", 1, "cannot reach the coordinator");
}
