//! Daemons that carry their flows on several threads.

use std::{fs, thread};

use crate::support::{Cluster, traffic};

const THREADS: usize = 4;

/// The threads of a daemon's process.
fn thread_count(cluster: &Cluster, name: &str) -> usize {
    let pid = cluster.daemons[name].child.id();
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().count()
}

#[test]
fn every_kind_of_flow_arrives_whole_among_daemons_with_several_threads() {
    let echo_server = traffic::echo_server();
    let threads = THREADS.to_string();
    let flags = ["--threads", &threads, "--allow-forward", &echo_server];
    let cluster = Cluster::of(&["a", "b", "c"], &flags);
    assert!(thread_count(&cluster, "a") > THREADS);

    // Each daemon sends to two peers and receives from two, so its connections run side by side.
    let pairs = ["ab", "ac", "ba", "bc", "ca", "cb"].map(|pair| pair.split_at(1));
    thread::scope(|scope| {
        for (from, to) in pairs {
            scope.spawn(|| traffic::every_kind(&cluster, from, to, &echo_server));
        }
    });
}
