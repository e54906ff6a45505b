//! The flags for etcd: its TLS, the prefix, and mistakes.

use std::fs;

use crate::{
    etcd::{Etcd, free_addresses},
    standbys::Standbys,
    support::{Cluster, Process, complaint, convoy, eventually},
};

#[test]
fn mistakes_in_the_flags_are_named() {
    let cluster = Cluster::new(&[]);
    let not_pem = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let mistakes = [
        ("--etcd ,", "needs a URL"),
        ("--etcd http://127.0.0.1", "write http://HOST:PORT"),
        ("--etcd ftp://127.0.0.1:1", "write http://HOST:PORT"),
        ("--etcd https://127.0.0.1:1", "needs --etcd-ca"),
        (
            "--etcd 127.0.0.1:1 --etcd-ca /missing",
            "cannot read /missing",
        ),
        (
            &format!("--etcd 127.0.0.1:1 --etcd-ca {not_pem}"),
            "is not in PEM",
        ),
        (
            "--etcd 127.0.0.1:1 --etcd-cert x",
            "and --etcd-key together",
        ),
        ("--etcd 127.0.0.1:1 --etcd-lease 2500ms", "whole seconds"),
        ("--etcd 127.0.0.1:1 --etcd-quota 1MB", "at least 16MiB"),
        ("--etcd 127.0.0.1:1 --advertise a:b", "--advertise"),
        ("--etcd-prefix /x", "need --etcd URL"),
        ("--advertise a", "share an --etcd"),
    ];
    for (flags, cause) in mistakes {
        let words = format!("coordinator --listen 127.0.0.1:0 {flags}");
        cluster.assert_refused(&words, 2, cause);
    }
}

#[test]
#[ignore = "needs etcd"]
fn clusters_under_two_prefixes_share_nothing() {
    let standbys = Standbys::usual(&[]);
    standbys.cluster.json(&["submit", "--flow", "a,b,1"]);
    let config = standbys.cluster.folder.path().join("other.toml");
    let urls = [
        format!("http://{}", free_addresses(1)[0]),
        standbys.etcd.urls(),
    ];
    let settings = format!("etcd_prefix = \"/convoy2/\"\netcd = {urls:?}\n");
    fs::write(&config, settings).unwrap();
    let start = ["coordinator", "--listen", "127.0.0.1:0", "--config"];
    let other = Process::serve(convoy().args(start).arg(config));

    let status = ["status", "--coordinator", &other.address];
    let status = standbys.cluster.json(&status);
    assert_eq!(status["leadership"]["leader"], other.address);
    assert_eq!(status["coflows"].as_array().unwrap().len(), 0);
    for key in standbys.etcd.keys("") {
        assert!(key.starts_with("/convoy/") || key.starts_with("/convoy2/"));
    }
}

#[test]
#[ignore = "needs etcd"]
fn etcd_is_reached_over_mutual_tls() {
    let cluster = Cluster::new(&[]);
    let addresses = free_addresses(1);
    let (ip, _) = addresses[0].rsplit_once(':').unwrap();
    // Any authority would do, and Convoy's own is at hand.
    let certs = cluster.folder.path().join("etcd-certs");
    let certs = certs.to_str().unwrap();
    cluster.run(&["certs", "--alias", ip, "--out", certs]);
    let ca = format!("{certs}/coordinator/ca.pem");
    let pair = |folder| ["cert", "key"].map(|file| format!("{certs}/{folder}/{file}.pem"));
    let [server_cert, server_key] = pair("coordinator");
    let [cert, key] = pair("clients/admin");
    let flags = format!(
        "--client-cert-auth --trusted-ca-file {ca} --cert-file {server_cert} --key-file {server_key}"
    );
    let etcd = Etcd::launch("https", &addresses, &Vec::from_iter(flags.split(' ')));
    let flags = ["--etcd-ca", &ca, "--etcd-cert", &cert, "--etcd-key", &key];
    let mut standbys = Standbys::start(etcd, cluster, &flags);
    standbys.cluster.add("a", &[]);
    standbys.cluster.json(&["submit", "--flow", "a,a,1"]);

    standbys.stop_all();
    standbys.flags.truncate(2);
    standbys.restart(0);
    eventually("a coordinator with no certificate says so", || {
        let (_, said) = complaint(&standbys.cluster.run(&["status"]));
        said.contains("no coordinator can lead") && said.contains("Certificate")
    });
}
