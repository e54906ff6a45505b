//! `convoy cluster` with an `ssh` that runs the remote command here, in a home folder for each
//! host.

use std::{env, fs, process::Command};

use convoy_transport::security::{Authority, Identity};
use tempfile::TempDir;

use crate::support::{complaint, convoy};

/// Runs the script `before`, and then does as sshd would. A host's name is its address.
const SSH: &str = r#"#!/bin/sh
while [ "$1" != -- ]; do shift; done
host=$2
. ./before
mkdir -p "homes/$host" && cd "homes/$host" || exit
SSH_CONNECTION="client 1 $host 22" exec sh -c "$3"
"#;
/// As on NFS, cannot remove a folder in which its caller has a file open.
const NFS_RM: &str = r#"#!/bin/sh
if [ "$2" = incoming ] && ls -l "/proc/$PPID/fd" | grep -q /incoming/; then
    echo "rm: cannot remove 'incoming': Directory not empty" >&2
    exit 1
fi
exec /bin/rm "$@"
"#;

struct Hosts(TempDir);

impl Hosts {
    fn new(hosts: &str, before: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        write("hosts", hosts);
        write("before", before);
        write("ssh.sh", SSH);
        write("rm.sh", NFS_RM);
        // A program that this process had written could still be open in another test's child.
        let mut install = Command::new("sh");
        install.args(["-c", "install -D ssh.sh bin/ssh && install rm.sh bin/rm"]);
        assert!(install.current_dir(&folder).status().unwrap().success());
        Self(folder)
    }

    fn cluster(&self, action: &str) -> (i32, String) {
        let programs = self.0.path().join("bin");
        let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
        let mut command = convoy();
        command.args(["cluster", action, "--hosts", "hosts"]);
        complaint(
            &command
                .env("PATH", path)
                .current_dir(&self.0)
                .output()
                .unwrap(),
        )
    }
}

#[test]
fn a_session_cleans_up_after_itself_in_a_home_on_nfs() {
    let hosts = Hosts::new("w1", "");
    let (code, said) = hosts.cluster("down");
    assert_eq!(code, 0, "{said}");
    let folder = hosts.0.path().join("homes/w1/.convoy/hosts/w1");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}

#[test]
fn a_connection_that_is_dropped_before_the_login_is_tried_again_and_a_refused_one_is_not() {
    for (message, expected) in [
        (
            "kex_exchange_identification: read: Connection reset by peer",
            0,
        ),
        ("Connection closed by UNKNOWN port 65535", 0),
        ("Permission denied (publickey).", 1),
    ] {
        let once = format!("if mkdir tried 2>/dev/null; then echo '{message}' >&2; exit 255; fi");
        let (code, said) = Hosts::new("w1", &once).cluster("down");
        assert_eq!(code, expected, "{said}");
    }
}

#[test]
fn fewer_than_ten_sessions_are_open_at_once() {
    let names: Vec<_> = (0..20).map(|host| format!("w{host}")).collect();
    let count = "touch open.$$; sleep 0.3; ls open.* | wc -l >>counts; rm open.$$";
    let hosts = Hosts::new(&names.join("\n"), count);
    assert_eq!(hosts.cluster("down").0, 0);
    let counts = fs::read_to_string(hosts.0.path().join("counts")).unwrap();
    let most = counts
        .lines()
        .map(|count| count.parse::<u32>().unwrap())
        .max();
    assert!(most.unwrap() < 10, "{counts}");
}

#[test]
fn a_coordinator_that_ssh_reaches_over_loopback_needs_an_address_for_the_others() {
    let (code, said) = Hosts::new("127.0.0.1\nw2", "").cluster("up");
    assert!(code == 2 && said.contains("address column"), "{said}");
}

#[test]
fn up_renews_only_the_certificates_that_are_due_and_keeps_their_aliases() {
    // Certificates are made before any host is reached.
    let hosts = Hosts::new("w1\nw2\nw3", "exit 255");
    let certs = |flags: &str| {
        let mut command = convoy();
        command
            .arg("certs")
            .args(flags.split(' '))
            .current_dir(&hosts.0);
        assert!(command.output().unwrap().status.success());
    };
    certs("--host w1 --valid 10days --alias convoy.example.org,10.1.2.3");
    certs("--host w2 --valid 0s");
    certs("--host w3");
    let folder = hosts.0.path().join("certs");
    let read = || {
        let names = [
            "coordinator",
            "clients/admin",
            "hosts/w1",
            "hosts/w2",
            "hosts/w3",
        ];
        names.map(|name| fs::read(folder.join(name).join("cert.pem")).unwrap())
    };
    let renewed_by_up = || {
        let before = read();
        hosts.cluster("up");
        let pairs = before.into_iter().zip(read());
        pairs.map(|(old, new)| old != new).collect::<Vec<_>>()
    };
    assert_eq!(renewed_by_up(), [true, true, true, true, false]);
    assert_eq!(renewed_by_up(), [false; 5]);
    let aliases = Authority::open(&folder)
        .unwrap()
        .aliases(&Identity::Coordinator);
    assert_eq!(
        aliases,
        [
            "10.1.2.3",
            "127.0.0.1",
            "convoy.example.org",
            "localhost",
            "w1"
        ]
    );
}
