//! Who gets in. Each intruder is a client of a cluster that the test started.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    time::{Duration, SystemTime},
};

use convoy_control::{CoflowId, PROTOCOL, Token};
use convoy_proto::{
    channel,
    frame::{Codec, Frame},
    security::{Authority, Identity, Security},
    v1::{self, coflows_client::CoflowsClient, daemon_sync_client::DaemonSyncClient},
};
use futures_util::{SinkExt, StreamExt, stream};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_util::codec::Framed;

use crate::support::{Cluster, complaint};

const MINUTE: Duration = Duration::from_secs(60);

fn secure() -> Cluster {
    let mut cluster = Cluster::secure(&[], &["a", "b", "spare"]);
    ["a", "b"]
        .iter()
        .for_each(|name| cluster.add(name, &["--link", "20Mbit"]));
    cluster
}

#[track_caller]
fn assert_carries_on(cluster: &Cluster) {
    assert_eq!(
        cluster.json(&["submit", "--flow", "a,b,100kB", "b,a,1"])["status"],
        "completed"
    );
}

fn security(folder: &Path) -> Security {
    Security::tls(folder, &Identity::admin()).unwrap()
}

/// What host b's data port answers to `frames`, until it closes the connection or has given `most`
/// answers.
async fn answers(
    cluster: &Cluster,
    security: &Security,
    frames: Vec<Frame>,
    most: usize,
) -> Vec<Frame> {
    let b = Identity::Host("b".into());
    let Ok(connection) = security
        .dial(&cluster.daemons["b"].address, &b, MINUTE, |_| Ok(()))
        .await
    else {
        return Vec::new();
    };
    let mut connection = Framed::new(connection, Codec);
    let _ = connection.send_all(&mut stream::iter(frames).map(Ok)).await;
    let answers = connection
        .take(most)
        .filter_map(|frame| async { frame.ok() })
        .collect();
    tokio::time::timeout(MINUTE, answers)
        .await
        .expect("the connection was left open")
}

fn hello(from: &str) -> Frame {
    Frame::Hello {
        protocol: PROTOCOL.into(),
        from: from.into(),
        to: "b".into(),
    }
}

/// The alert that a TLS client gets from `address` when it offers the certificate in `folder`, or
/// none.
#[allow(deprecated, reason = "the default builder takes ring, as Convoy does")]
fn alert(cluster: &Cluster, address: &str, name: &'static str, folder: Option<&Path>) -> String {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(cluster.tls.as_ref().unwrap().join("ca.pem")).unwrap())
        .unwrap();
    let builder = rustls::ClientConfig::builder().with_root_certificates(roots);
    let config = match folder {
        Some(folder) => {
            let chain = vec![CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap()];
            builder
                .with_client_auth_cert(
                    chain,
                    PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap(),
                )
                .unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    let session = rustls::ClientConnection::new(config.into(), name.try_into().unwrap()).unwrap();
    rustls::StreamOwned::new(session, TcpStream::connect(address).unwrap())
        .read(&mut [0])
        .unwrap_err()
        .to_string()
}

#[tokio::test]
async fn missing_foreign_and_expired_certificates_are_refused_on_every_port() {
    let cluster = secure();
    let issue = |authority: &Path, expires| {
        Authority::open(authority)
            .unwrap()
            .issue(&Identity::Host("spare".into()), &[], expires)
            .unwrap()
    };
    let expired = issue(cluster.tls.as_ref().unwrap(), SystemTime::now() - MINUTE);
    let foreign = issue(
        &cluster.folder.path().join("theirs"),
        SystemTime::now() + MINUTE * 60,
    );

    for (folder, expected_alert, expected_error) in [
        (None, "CertificateRequired", "--tls"),
        (Some(&*expired), "CertificateExpired", "certificate expired"),
        (Some(&*foreign), "UnknownCA", "UnknownIssuer"),
    ] {
        for (address, name) in [
            (&cluster.address, "coordinator.convoy"),
            (&cluster.daemons["b"].address, "b.host.convoy"),
        ] {
            let alert = alert(&cluster, address, name, folder);
            assert!(alert.contains(expected_alert), "{name}: {alert}");
        }
        let mut command = cluster.command(&["status"]);
        command
            .env_remove("CONVOY_TLS")
            .envs(folder.map(|tls| ("CONVOY_TLS", tls)));
        let (code, said) = complaint(&command.output().unwrap());
        assert!(code != 0 && said.contains(expected_error), "{said}");
    }
    assert_eq!(
        answers(&cluster, &Security::default(), vec![hello("spare")], 1).await,
        []
    );
    assert_carries_on(&cluster);
}

#[tokio::test]
async fn each_role_may_do_only_its_own_work() {
    let cluster = secure();
    let certs = cluster.tls.clone().unwrap();
    let id = cluster.detach(&["submit", "--flow", "a,b,1GB"]);
    let [reader, client, host] =
        ["readers/viewer", "clients/admin", "hosts/spare"].map(|folder| certs.join(folder));
    let run = |folder: &Path, arguments: &[&str]| {
        complaint(
            &cluster
                .command(arguments)
                .env("CONVOY_TLS", folder)
                .output()
                .unwrap(),
        )
    };

    assert_eq!(run(&reader, &["show", &id, "--flows"]).0, 0);
    for folder in [&reader, &host] {
        for arguments in [
            &["submit", "--flow", "a,b,1"][..],
            &["cancel", &id],
            &["policy", "fair"],
        ] {
            let (code, said) = run(folder, arguments);
            assert!(
                code == 1 && said.contains("may not call"),
                "{arguments:?}: {said}"
            );
        }
        let mut coflows = CoflowsClient::new(channel(&cluster.address, &security(folder)));
        let located = coflows
            .locate_stream(v1::LocateStreamRequest { id: 1, flow: 0 })
            .await;
        assert_eq!(located.unwrap_err().code(), tonic::Code::PermissionDenied);
    }
    for folder in [&reader, &client, &host] {
        let posing = convoy_control::Hello {
            name: "c".into(),
            protocol: PROTOCOL,
            ..Default::default()
        };
        let mut sync = DaemonSyncClient::new(channel(&cluster.address, &security(folder)));
        let answer = sync
            .sync(stream::iter([v1::SyncRequest::from(posing)]))
            .await;
        assert_eq!(answer.unwrap_err().code(), tonic::Code::PermissionDenied);
        assert!(matches!(
            answers(&cluster, &security(folder), vec![hello("a")], 2).await[..],
            [Frame::Fail { .. }]
        ));
    }
    assert_eq!(
        answers(&cluster, &security(&host), vec![hello("spare")], 1).await,
        [Frame::Welcome]
    );
    assert!(
        run(&host, &["daemon", "--name", "c"])
            .1
            .contains("is for host \"spare\"")
    );

    // A host cannot pose as the coordinator either.
    let (_, said) = run(
        &client,
        &["status", "--coordinator", &cluster.daemons["a"].address],
    );
    assert!(said.contains("not valid for name"), "{said}");
    assert_eq!(cluster.json(&["show", &id])["status"], "running");
}

#[tokio::test]
async fn data_is_taken_only_for_a_registered_flow_even_without_tls() {
    let cluster = Cluster::of(&["a", "b"], &["--link", "8kbit"]);
    let id = cluster.detach(&["submit", "--flow", "a,b,200kB"]);
    cluster.await_sent(&id, 1);
    let (real, unknown, token) = (CoflowId(1).flow(0), CoflowId(9).flow(0), Token::default());
    let mut frames = vec![hello("a")];
    for flow in [real, unknown] {
        frames.push(Frame::Reopen {
            flow,
            token,
            confirmed: 200_000,
        });
        frames.push(Frame::End {
            flow,
            length: 200_000,
        });
    }
    let expected = [
        Frame::Welcome,
        Frame::Retry { flow: real },
        Frame::Retry { flow: unknown },
    ];
    assert_eq!(
        answers(&cluster, &Security::default(), frames, 9).await,
        expected
    );
    assert_eq!(cluster.json(&["show", &id])["finished_flows"], 0);
}

#[test]
fn garbage_and_silence_are_cut_off_on_every_port() {
    let clusters = [secure(), Cluster::of(&["a", "b"], &[])];
    let mut intruders = Vec::new();
    for address in clusters
        .iter()
        .flat_map(|cluster| [&cluster.address, &cluster.daemons["b"].address])
    {
        for bytes in [
            &b""[..],
            b"GET / HTTP/1.1\r\nHost: x\r\n\r\n",
            &[0xC6; 4096],
            &[0x16; 4096],
        ] {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(bytes).unwrap();
            stream.set_read_timeout(Some(MINUTE)).unwrap();
            intruders.push(stream);
        }
    }
    clusters.iter().for_each(assert_carries_on);
    for mut intruder in intruders {
        let end = intruder.read_to_end(&mut Vec::new());
        assert!(
            !end.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
            "{intruder:?} was left open"
        );
    }
    clusters.iter().for_each(assert_carries_on);
}

#[test]
fn the_authority_and_all_certificates_can_be_replaced_during_a_transfer() {
    let mut cluster = secure();
    let (certs, next) = (
        cluster.tls.clone().unwrap(),
        cluster.folder.path().join("next"),
    );
    assert!(
        cluster
            .command(&["certs", "--host", "a,b,spare", "--out"])
            .arg(&next)
            .output()
            .unwrap()
            .status
            .success()
    );
    let id = cluster.detach(&["submit", "--flow", "a,b,5MB"]);
    cluster.await_sent(&id, 1);
    for folder in [
        "coordinator",
        "hosts/a",
        "hosts/b",
        "hosts/spare",
        "clients/admin",
    ] {
        for file in ["ca.pem", "cert.pem", "key.pem"] {
            fs::rename(next.join(folder).join(file), certs.join(folder).join(file)).unwrap();
        }
    }
    // Neither a new daemon nor a new connection between old ones could get in with the files first
    // loaded.
    cluster.add("spare", &[]);
    assert_eq!(
        cluster.json(&["submit", "--flow", "b,a,1", "spare,b,1"])["status"],
        "completed"
    );
    assert_eq!(cluster.json(&["wait", &id])["status"], "completed");
}

#[tokio::test]
async fn calls_past_the_rate_are_refused_and_daemons_still_get_in() {
    let mut cluster = Cluster::new(&["--request-rate", "20"]);
    let coflows = CoflowsClient::new(channel(&cluster.address, &Security::default()));
    let calls = (0..2000).map(|_| async { coflows.clone().list(v1::ListRequest::default()).await });
    let refusals: Vec<_> = futures_util::future::join_all(calls)
        .await
        .into_iter()
        .filter_map(Result::err)
        .collect();
    assert!(
        refusals.len() > 1000
            && refusals
                .iter()
                .all(|status| status.message().contains("20 calls a second"))
    );
    cluster.add("a", &[]);
}
