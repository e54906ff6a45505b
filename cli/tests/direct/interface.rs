//! What `--shape` does to an interface, and what it refuses to.

use std::fs;

use rustix::process::Signal;

use crate::{
    site::{NOBODY, RECEIVER, SENDER, Site, direct},
    support::{Process, complaint, eventually},
};

/// It leaves out what a running daemon changes by itself: counts of packets, and the lease's time.
const SETTINGS: &str = "tc qdisc show dev eth0 | sed 's/direct_packets_stat [0-9]*//'; \
                        tc class show dev eth0; nft list ruleset | sed /expires/d; \
                        ip -details link show eth0 | grep -o 'gso_max_segs [0-9]*'";

#[test]
#[ignore = "needs root"]
fn a_clean_stop_leaves_the_interface_as_it_was_even_after_a_daemon_was_killed() {
    let mut site = Site::with_rules(&["job=port:5000"]);
    let untouched = site.script(RECEIVER, SETTINGS);
    let sink = site.sink(RECEIVER);
    let mut program = site.start_sending(&[], site.address(RECEIVER));
    site.await_scheduled("job", &sink);
    site.cluster.restart(SENDER).unwrap();
    site.await_scheduled("job", &sink);
    let shaped = site.script(SENDER, SETTINGS);
    assert!(shaped.starts_with("qdisc htb c0f1:"), "{shaped}");
    assert!(shaped.ends_with("gso_max_segs 3\n"), "{shaped}");

    site.cluster.stop(SENDER);
    assert_eq!(site.script(SENDER, SETTINGS), untouched);
    sink.await_free();
    assert!(program.child.try_wait().unwrap().is_none());
}

#[test]
#[ignore = "needs root"]
fn a_qdisc_that_replaces_convoys_stays_and_shaping_resumes_once_it_has_gone() {
    let site = Site::with_rules(&["job=port:5000"]);
    let sink = site.sink(RECEIVER);
    let _program = site.start_sending(&[], site.address(RECEIVER));
    site.await_scheduled("job", &sink);

    site.script(SENDER, "tc qdisc replace dev eth0 root handle 1: pfifo");
    sink.await_free();
    eventually("the daemon has tried again", || {
        let said = site.script(SENDER, "convoy run --direct --coflow other true 2>&1");
        said.contains("someone else configured")
    });
    assert!(site.script(SENDER, SETTINGS).starts_with("qdisc pfifo 1:"));
    site.script(SENDER, "tc qdisc del dev eth0 root");
    site.await_scheduled("job", &sink);
}

#[test]
#[ignore = "needs root"]
fn two_capabilities_are_enough_for_a_daemon_that_is_not_root() {
    let mut site = Site::with_rules(&[]);
    site.cluster.stop(SENDER);
    let mut daemon = site.command(SENDER, &["setpriv", "--reuid=65533", "--regid=65533"]);
    daemon
        .args(["--clear-groups", "--no-new-privs"])
        .arg("--inh-caps=+net_admin,+dac_override")
        .arg("--ambient-caps=+net_admin,+dac_override")
        .args(["convoy", "daemon", "--name=h0", "--link=20Mbit"])
        .args(["--insecure", "--listen=0.0.0.0:0", "--shape=eth0"]);
    let mut daemon = Process::serve(&mut daemon);
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.child.id())).unwrap();
    let has_nothing_to_pass_on = status.contains("CapAmb:\t0000000000000000");
    assert!(has_nothing_to_pass_on, "{status}");

    let sink = site.sink(RECEIVER);
    let launcher = [&NOBODY[..], &direct("job")].concat();
    let program = site.start_sending(&launcher, site.address(RECEIVER));
    site.await_scheduled("job", &sink);
    drop(program);
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.exit_code(), Some(0));
}

#[test]
#[ignore = "needs root"]
fn a_daemon_that_cannot_shape_says_why_and_changes_nothing() {
    let site = Site::with_rules(&[]);
    site.script(RECEIVER, "tc qdisc add dev eth0 root handle 1: pfifo");
    for (node, launcher, interface, cause) in [
        (SENDER, &[][..], "eth0", "another daemon is shaping eth0"),
        (SENDER, &[], "eth9", "there is no interface \"eth9\""),
        (RECEIVER, &[], "eth0", "a pfifo qdisc that someone else"),
        (RECEIVER, &NOBODY, "lo", "needs root or CAP_NET_ADMIN"),
    ] {
        let before = site.script(node, SETTINGS);
        let daemon = ["convoy", "daemon", "--name=x", "--link=1Gbit", "--insecure"];
        let mut command = site.command(node, &[&["timeout", "20"], launcher, &daemon].concat());
        command.arg("--listen=127.0.0.1:0");
        let (code, said) = complaint(&command.args(["--shape", interface]).output().unwrap());
        assert!(code == 2 && said.contains(cause), "{said}");
        assert_eq!(site.script(node, SETTINGS), before);
    }
}
