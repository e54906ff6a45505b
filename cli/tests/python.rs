//! The Python example, against real clusters.

#![allow(clippy::unwrap_used)]

mod support;

use std::{env, path::Path, process::Command};

use support::{Cluster, complaint};

fn python(script: &str) -> Command {
    let mut command = Command::new(env::var_os("CONVOY_PYTHON").unwrap_or("python3".into()));
    command.arg(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../examples/python")
            .join(script),
    );
    command.env("no_grpc_proxy", "127.0.0.0/8");
    command
}

#[test]
#[ignore = "needs Python (CONVOY_PYTHON) with examples/python/requirements.txt"]
fn the_example_submits_and_watches_a_coflow_with_and_without_tls() {
    let stubs = tempfile::tempdir().unwrap();
    let generated = python("generate.py").arg(stubs.path()).output().unwrap();
    assert!(generated.status.success(), "{:?}", complaint(&generated));

    for mut cluster in [Cluster::new(&[]), Cluster::secure(&[], &["a", "b"])] {
        ["a", "b"].iter().for_each(|name| cluster.add(name, &[]));
        let submit = |flows: &[&str]| {
            let mut command = python("submit.py");
            command
                .env("PYTHONPATH", stubs.path())
                .args(["--coordinator", &cluster.address])
                .args(flows);
            if let Some(tls) = &cluster.tls {
                command.arg("--tls").arg(tls.join("clients/admin"));
            }
            command.output().unwrap()
        };
        let output = submit(&["a,b,2000000", "b,a,500"]);
        assert!(
            output.stdout.starts_with(b"coflow 1 completed"),
            "{:?}",
            complaint(&output)
        );
        assert_eq!(cluster.json(&["show", "1"])["bytes"], 2_000_500);

        let (code, message) = complaint(&submit(&["a,nowhere,1"]));
        assert!(code == 1 && message.contains("\"nowhere\""), "{message}");
    }
}
