//! Clients and daemons that know only a standby, or also an address that hangs.

use std::{net::TcpListener, path::Path, process::Stdio, sync::Mutex};

use convoy_proto::{
    channel,
    security::{Identity, Security},
    v1::{
        self,
        coflows_client::CoflowsClient,
        daemon_sync_server::{DaemonSync, DaemonSyncServer},
    },
};
use futures_util::{StreamExt, stream};
use rustix::process::Signal;
use tokio::sync::mpsc;
use tonic::{
    Code, Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    etcd::Etcd,
    standbys::Standbys,
    support::{BINARY, Cluster, Process, complaint, convoy, released, traffic},
};

/// Has the cluster's daemons and commands know only one standby from now on.
fn know_only_a_standby(standbys: &mut Standbys) {
    standbys.cluster.address = standbys.addresses[standbys.a_standby()].clone();
}

fn check_work_passes_through_a_standby(binary: &Path) {
    let echo_server = traffic::echo_server();
    let cluster = Cluster::secure(&[], &["a", "b"]);
    let mut standbys = Standbys::start(Etcd::start(1, &[]), cluster, &[]);
    let leader = standbys.leader();
    know_only_a_standby(&mut standbys);
    let cluster = standbys.cluster.switch_to(binary);
    for name in ["a", "b"] {
        cluster.add(
            name,
            &["--link", "100Mbit", "--allow-forward", &echo_server],
        );
    }
    traffic::every_kind(cluster, "a", "b", &echo_server);

    let id = cluster.detach(&["submit", "--flow", "a,b,60MB"]);
    let mut waiter = Process::spawn(cluster.command(&["wait", &id]).stdout(Stdio::null()));
    cluster.await_sent(&id, 5_000_000);
    standbys.process(leader).signal(Signal::STOP);
    assert_eq!(waiter.exit_code(), Some(0));
    traffic::every_kind(&standbys.cluster, "b", "a", &echo_server);
}

#[test]
#[ignore = "needs etcd"]
fn every_kind_of_work_passes_through_a_standby_and_outlasts_its_leader() {
    check_work_passes_through_a_standby(Path::new(BINARY));
}

#[test]
#[ignore = "needs etcd, and the released binary in CONVOY_RELEASED"]
fn so_does_that_of_the_released_daemons_and_clients() {
    check_work_passes_through_a_standby(&released());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn a_call_through_a_standby_has_its_callers_rights_and_no_others() {
    let cluster = Cluster::secure(&[], &["a"]);
    let authority = cluster.tls.clone().unwrap();
    let out = authority.to_str().unwrap();
    cluster.run(&["certs", "--tenant", "red", "--out", out]);
    let mut standbys = Standbys::start(Etcd::start(1, &[]), cluster, &[]);
    let both = [standbys.leader(), standbys.a_standby()];
    know_only_a_standby(&mut standbys);
    let cluster = &mut standbys.cluster;
    cluster.add("a", &[]);
    cluster.json(&["tenant", "set", "red"]);
    let admins = cluster.json(&["submit", "--flow", "a,a,1"])["id"].take();

    let red = Identity::tenant("red");
    cluster.tls = Some(red.folder(&authority));
    let own = cluster.json(&["submit", "--flow", "a,a,1"]);
    assert_eq!(own["tenant"], "red");
    cluster.assert_refused(&format!("show {admins}"), 2, "there is no coflow");
    cluster.assert_refused("policy fifo", 1, "tenant \"red\" may not");
    let backup = format!("store backup {}", cluster.folder.path().join("b").display());
    cluster.tls = Some(Identity::Reader("viewer".into()).folder(&authority));
    cluster.json(&["show", &admins.to_string()]);
    for words in ["submit --flow a,a,1", &backup] {
        cluster.assert_refused(words, 1, "read-only client \"viewer\" may not");
    }

    // The headers in which a standby names its caller count for nothing from anyone else.
    let security = Security::tls(&authority, &red).unwrap();
    for nth in both {
        let mut request = Request::new(v1::CoflowRequest {
            id: admins.as_u64().unwrap(),
            ..Default::default()
        });
        for (name, value) in [
            ("convoy-caller-name", "admin.client.convoy"),
            ("convoy-caller-address", "127.0.0.1:1"),
        ] {
            request.metadata_mut().insert(name, value.parse().unwrap());
        }
        let mut client = CoflowsClient::new(channel(&standbys.addresses[nth], &security));
        let refusal = client.get(request).await.unwrap_err();
        assert_eq!(refusal.code(), Code::NotFound, "{refusal}");
    }
}

#[test]
fn a_list_finds_a_lone_coordinator_behind_addresses_that_hang_or_refuse() {
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging = hanging.local_addr().unwrap().to_string();
    let refusing = crate::etcd::free_addresses(2);
    let mut cluster = Cluster::secure(&[], &["a"]);
    cluster.address = format!("{hanging}, {}, {}", refusing[0], cluster.address);
    cluster.add("a", &[]);
    let coflow = cluster.json(&["submit", "--flow", "a,a,1"]);
    assert_eq!(coflow["status"], "completed");
    assert!(cluster.json(&["status"])["leadership"].is_null());

    cluster.address = refusing.join(",");
    let (code, said) = complaint(&cluster.run(&["status"]));
    assert!(code == 1 && said.contains(&cluster.address), "{said}");
}

/// A coordinator that answers each call with the next of some terms. It reports the term that the
/// daemon gave, and keeps the session open for as long as the daemon does.
struct Pretender {
    terms: Mutex<std::vec::IntoIter<u64>>,
    calls: mpsc::UnboundedSender<(String, Streaming<v1::SyncRequest>)>,
}

#[tonic::async_trait]
impl DaemonSync for Pretender {
    type SyncStream = stream::BoxStream<'static, Result<v1::Schedule, Status>>;

    async fn sync(
        &self,
        request: Request<Streaming<v1::SyncRequest>>,
    ) -> Result<Response<Self::SyncStream>, Status> {
        let term = self.terms.lock().unwrap().next().unwrap_or_default();
        let given = request.metadata().get("convoy-term").unwrap();
        let given = given.to_str().unwrap().to_owned();
        let _ = self.calls.send((given, request.into_inner()));
        let first = v1::Schedule {
            number: 1,
            uplink: 1e6,
            lifetime_us: 100_000,
            interval_us: 10_000,
            ..Default::default()
        };
        let mut response =
            Response::new(stream::iter([Ok(first)]).chain(stream::pending()).boxed());
        response.metadata_mut().insert("convoy-term", term.into());
        Ok(response)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daemon_takes_no_schedule_of_an_older_term() {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = incoming.local_addr().unwrap().to_string();
    let (calls, mut heard) = mpsc::unbounded_channel();
    let terms = Mutex::new(vec![5, 4, 6].into_iter());
    let service = DaemonSyncServer::new(Pretender { terms, calls });
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    let _daemon =
        Process::serve(convoy().args(["daemon", "--name", "a", "--coordinator", &address]));

    // A daemon reports only once it has applied a session's first schedule.
    for (latest, is_followed) in [("0", true), ("5", false), ("5", true), ("6", false)] {
        let (given, mut requests) = heard.recv().await.unwrap();
        assert_eq!(given, latest);
        requests.message().await.ok();
        let has_reported = matches!(requests.message().await, Ok(Some(_)));
        assert_eq!(has_reported, is_followed, "after term {latest}");
    }
}
