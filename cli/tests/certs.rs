//! `convoy certs` with authorities that openssl made, and certificates that are about to expire.

#![allow(clippy::unwrap_used)]

mod support;

use std::{fs, process::Command};

use support::{Cluster, complaint, convoy};
use tempfile::TempDir;

/// Shell functions that leave an authority in `certs`. `root` and `intermediate` pass their
/// arguments to the `openssl req` that makes the root.
const PRELUDE: &str = r#"
mkdir certs
ec() { openssl genpkey -algorithm EC -pkeyopt "ec_paramgen_curve:$1" -out "${2:-certs/ca.key}"; }
root() { openssl req -x509 -key certs/ca.key -subj /CN=root -days 900 -out certs/ca.pem "$@"; }
intermediate() {
    ec P-256 root.key
    openssl req -x509 -key root.key -subj /CN=root -days 900 -out root.pem "$@"
    ec P-384
    openssl req -x509 -key certs/ca.key -subj /CN=middle -days 800 -CA root.pem -CAkey root.key \
        -out middle.pem
}
"#;

fn shell(folder: &TempDir, script: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder);
    let (code, said) = complaint(&command.output().unwrap());
    assert_eq!(code, 0, "{script}: {said}");
}

fn authority(script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    shell(&folder, &format!("{PRELUDE}{script}"));
    folder
}

fn certs(folder: &TempDir, flags: &[&str]) -> (i32, String) {
    let mut command = convoy();
    command.arg("certs").args(flags).current_dir(folder);
    complaint(&command.output().unwrap())
}

/// Has openssl check the certificates against `root`, and a cluster carry a flow with them.
fn assert_usable(folder: &TempDir, root: &str) {
    for (identity, purpose) in [
        ("coordinator", "sslserver"),
        ("hosts/a", "sslserver"),
        ("clients/admin", "sslclient"),
    ] {
        let chain = format!("certs/{identity}/cert.pem");
        shell(
            folder,
            &format!("openssl verify -purpose {purpose} -CAfile {root} -untrusted {chain} {chain}"),
        );
    }
    let mut cluster = Cluster::new(&[]);
    cluster.tls = Some(folder.path().join("certs"));
    cluster.restart_coordinator();
    cluster.add("a", &[]);
    cluster.add("b", &[]);
    let coflow = cluster.json(&["submit", "--flow", "a,b,1kB"]);
    assert_eq!(coflow["status"], "completed");
}

#[test]
#[ignore = "needs openssl"]
fn certificates_from_an_outside_authority_verify() {
    for script in [
        "ec P-256; root",
        "ec P-384; root",
        "openssl ecparam -genkey -name prime256v1 -out certs/ca.key; root",
        "openssl genrsa -out certs/ca.key 2048; root",
        "openssl genrsa -traditional -out certs/ca.key 3072; root",
        "openssl genpkey -algorithm ED25519 -out certs/ca.key; root",
        "ec P-256; root -utf8 -multivalue-rdn -subj /DC=org/DC=example/OU=a/OU=b/O=\u{e9}+CN=root",
        "ec P-256; root -addext subjectKeyIdentifier=none -addext authorityKeyIdentifier=none",
        "ec P-256; root -subj /CN=old -out old.pem; ec P-256; root -out new.pem
         cat old.pem new.pem >certs/ca.pem",
        "ec P-256; root; cat certs/ca.key >>certs/ca.pem",
        "intermediate; cat middle.pem root.pem >certs/ca.pem",
        "intermediate; cat root.pem middle.pem >certs/ca.pem",
    ] {
        let folder = authority(script);
        assert_eq!(
            certs(&folder, &["--host", "a,b"]),
            (0, String::new()),
            "{script}"
        );
        assert_usable(&folder, "certs/ca.pem");
        let trusted = fs::read_to_string(folder.path().join("certs/hosts/a/ca.pem")).unwrap();
        assert!(!trusted.contains("PRIVATE KEY"), "{script}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn an_authority_that_will_do_only_in_part_gets_a_warning() {
    for (script, root, warning) in [
        (
            "intermediate; cp middle.pem certs/ca.pem",
            "root.pem",
            "without its root",
        ),
        (
            "ec P-256; root -days 40",
            "certs/ca.pem",
            "the authority expires on",
        ),
    ] {
        let folder = authority(script);
        let (code, said) = certs(&folder, &["--host", "a,b"]);
        assert_eq!((code, said.matches(warning).count()), (0, 1), "{said}");
        assert_usable(&folder, root);
    }
}

#[test]
#[ignore = "needs openssl"]
fn an_authority_whose_certificates_would_not_verify_is_refused_with_the_cause() {
    for (script, cause) in [
        ("ec P-256; root; ec P-256", "not the key of any certificate"),
        (
            "ec P-256; : >certs/ca.pem",
            "not the key of any certificate",
        ),
        ("ec P-256; root; echo junk >certs/ca.key", "no private key"),
        (
            "ec P-256; root; sed -i 3d certs/ca.pem",
            "ca.pem is damaged",
        ),
        ("ec P-521; root", "P-256, P-384 or Ed25519"),
        (
            "openssl genrsa -out certs/ca.key 1024; root",
            "2,048 to 4,096 bits",
        ),
        (
            "ec P-256; root; openssl pkey -in certs/ca.key -aes128 -passout pass:test -out key
             mv key certs/ca.key",
            "has a passphrase",
        ),
        (
            "ec P-256; root -addext basicConstraints=CA:FALSE",
            "CA:TRUE",
        ),
        (
            "ec P-256; root -addext keyUsage=digitalSignature",
            "keyCertSign",
        ),
        (
            "ec P-256; root -addext extendedKeyUsage=serverAuth",
            "clientAuth",
        ),
        (
            "ec P-256; root -out new.pem
             openssl x509 -in new.pem -key certs/ca.key -days -1 -out certs/ca.pem",
            "has expired",
        ),
        (
            "intermediate -addext 'nameConstraints=permitted;DNS:example.org'
             cat middle.pem root.pem >certs/ca.pem",
            "name constraints",
        ),
        (
            "intermediate -addext basicConstraints=CA:TRUE,pathlen:0
             cat middle.pem root.pem >certs/ca.pem",
            "path length",
        ),
    ] {
        let folder = authority(script);
        let (code, said) = certs(&folder, &[]);
        assert!(code == 2 && said.contains(cause), "{script}: {said}");
        assert!(
            !folder.path().join("certs/coordinator").exists(),
            "{script}"
        );
    }
}

#[test]
fn a_certificate_that_expires_within_thirty_days_gets_a_warning_wherever_it_is_used() {
    let mut cluster = Cluster::new(&[]);
    for (valid, is_due) in [("29days", true), ("31days", false)] {
        let folder = TempDir::new().unwrap();
        assert_eq!(certs(&folder, &["--valid", valid]), (0, String::new()));
        cluster.tls = Some(folder.path().join("certs"));
        cluster.restart_coordinator();
        let (code, said) = complaint(&cluster.run(&["status"]));
        assert_eq!(
            (code, said.contains("expires within 29 days")),
            (0, is_due),
            "{said}"
        );
        let (_, said) = certs(&folder, &["--host", "a"]);
        assert_eq!(said.contains("--renew-coordinator"), is_due, "{said}");
    }
}

#[test]
fn certificates_that_are_left_from_another_authority_get_a_warning() {
    let folder = TempDir::new().unwrap();
    certs(&folder, &[]);
    shell(&folder, "rm certs/ca.pem certs/ca.key");
    let (code, said) = certs(&folder, &["--client", "admin"]);
    assert_eq!(code, 0);
    assert!(
        said.contains("--renew-coordinator") && !said.contains("admin"),
        "{said}"
    );
}
