//! What one tenant's certificate may do, and that it sees nothing of another's.

use std::{collections::BTreeSet, fs, net::TcpListener, path::PathBuf, time::Duration};

use convoy_client::{Client, Flow, Options, Submission};
use convoy_proto::{
    channel,
    security::{Identity, Security},
    v1::{
        self, backups_client::BackupsClient, cluster_client::ClusterClient,
        coflows_client::CoflowsClient, coordinators_client::CoordinatorsClient,
        daemon_loads_client::DaemonLoadsClient, daemon_sync_client::DaemonSyncClient,
        daemon_workers_client::DaemonWorkersClient, inspect_client::InspectClient,
        placement_client::PlacementClient, racks_client::RacksClient,
        ranking_client::RankingClient, tenants_client::TenantsClient,
    },
};
use futures_util::stream;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tonic::Code;

use crate::support::{Cluster, complaint, eventually};

/// Hosts a and b, and the tenants red and blue.
struct Shared {
    cluster: Cluster,
    authority: PathBuf,
}

impl Shared {
    fn new(daemon_flags: &[&str]) -> Self {
        let mut cluster = Cluster::secure(&[], &["a", "b"]);
        let authority = cluster.tls.clone().unwrap();
        let certs = [
            "certs",
            "--tenant",
            "red,blue",
            "--out",
            authority.to_str().unwrap(),
        ];
        assert!(cluster.run(&certs).status.success());
        for (host, tenant) in [("a", "red"), ("b", "blue")] {
            cluster.add(host, &[&["--link", "10Mbit"], daemon_flags].concat());
            cluster.json(&["tenant", "set", tenant]);
        }
        Self { cluster, authority }
    }

    /// Has commands use a tenant's certificate from now on, or the administrator's.
    fn as_tenant(&mut self, tenant: Option<&str>) -> &Cluster {
        let identity = tenant.map_or(Identity::admin(), Identity::tenant);
        self.cluster.tls = Some(identity.folder(&self.authority));
        &self.cluster
    }

    async fn client(&self, tenant: &str) -> Client {
        let mut options = Options::default();
        options.tls = Some(Identity::tenant(tenant).folder(&self.authority));
        Client::connect_with(&self.cluster.address, &options)
            .await
            .unwrap()
    }

    fn job_file(&self, name: &str, command: &str) -> String {
        let path = self.cluster.folder.path().join(format!("{name}.json"));
        let job = format!(
            r#"{{"name": "{name}", "operators": [{{"name": "t", "tasks": 1, "load": 0.01}}], "command": {command}}}"#
        );
        fs::write(&path, job).unwrap();
        path.to_str().unwrap().to_owned()
    }
}

/// The name of every RPC in the .proto files.
fn all_rpcs() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../proto/convoy/v1")).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        let rpcs = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("rpc ")?.split_once('('));
        names.extend(rpcs.map(|(name, _)| name.to_lowercase()));
    }
    names
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_lets_one_tenant_see_or_change_what_is_anothers() {
    let mut shared = Shared::new(&["--allow-exec", "--grant", "red=exec"]);
    let red = shared.client("red").await;
    let flows = [Flow::generated("a", "b", 1 << 40), Flow::stream("a", "b")];
    let open = red
        .open(Submission::new(flows).name("secret"))
        .await
        .unwrap();
    let own = shared
        .client("blue")
        .await
        .submit(Submission::new([Flow::generated("a", "b", 1 << 40)]))
        .await
        .unwrap()
        .id;
    let file = shared.job_file("secret", r#"["sleep", "600"]"#);
    let job = shared.as_tenant(Some("red")).json(&["job", "run", &file])["id"]
        .as_u64()
        .unwrap();
    let admin = shared.as_tenant(None);
    eventually("each holds the other back", || {
        admin
            .json(&["explain", &own.to_string()])
            .to_string()
            .contains("secret")
    });

    let blue = Identity::tenant("blue");
    let channel = channel(
        &admin.address.clone(),
        &Security::tls(&shared.authority, &blue).unwrap(),
    );
    let mut called = BTreeSet::new();
    macro_rules! call {
        ($service:ident.$method:ident($request:expr)) => {{
            called.insert(stringify!($method).replace('_', ""));
            let answer = $service::new(channel.clone()).$method($request).await;
            answer
                .map(tonic::Response::into_inner)
                .map_err(|status| (status.code(), status.message().to_owned()))
        }};
    }

    let id = open.id();
    // More flows than it has, which from its own client would fail it.
    let coflow = v1::CoflowRequest {
        id,
        known_flows: 99,
        ..Default::default()
    };
    let flow = v1::Flow {
        source: "a".into(),
        destination: "b".into(),
        payload: Some(v1::flow::Payload::Bytes(1)),
    };
    let submission = |terms| v1::SubmitRequest {
        flows: vec![flow.clone()],
        terms: Some(terms),
        ..Default::default()
    };
    for refusal in [
        call!(CoflowsClient.get(coflow)).err(),
        call!(CoflowsClient.renew(coflow)).err(),
        call!(CoflowsClient.close(coflow)).err(),
        call!(CoflowsClient.cancel(coflow)).err(),
        call!(CoflowsClient.list_copy_notes(coflow)).err(),
        call!(CoflowsClient.watch(v1::WatchRequest {
            id,
            ..Default::default()
        }))
        .err(),
        call!(CoflowsClient.list_flows(v1::ListFlowsRequest {
            id,
            ..Default::default()
        }))
        .err(),
        call!(CoflowsClient.add_flows(v1::AddFlowsRequest {
            id,
            flows: vec![flow.clone()],
            ..Default::default()
        }))
        .err(),
        call!(CoflowsClient.locate_stream(v1::LocateStreamRequest { id, flow: 1 })).err(),
        call!(CoflowsClient.submit(submission(v1::Terms {
            after: vec![id],
            ..Default::default()
        })))
        .err(),
        call!(InspectClient.get_explanation(v1::GetExplanationRequest { id })).err(),
        call!(TenantsClient.change_coflow(v1::ChangeCoflowRequest {
            coflow: Some(coflow),
            ..Default::default()
        }))
        .err(),
    ] {
        assert_eq!(
            refusal,
            Some((Code::NotFound, format!("there is no coflow {id}")))
        );
    }
    let request = v1::JobRequest {
        id: job,
        submitted_ns: 0,
    };
    let watched = call!(PlacementClient.watch_job(request))
        .unwrap()
        .message()
        .await;
    for refusal in [
        call!(PlacementClient.get_job(request)).err(),
        call!(PlacementClient.stop_job(request)).err(),
        call!(PlacementClient.get_job_logs(request)).err(),
        watched
            .err()
            .map(|status| (status.code(), status.message().to_owned())),
    ] {
        assert_eq!(
            refusal,
            Some((Code::NotFound, format!("there is no job {job}")))
        );
    }

    let unpaced = v1::SubmitRequest {
        unpaced: true,
        ..submission(v1::Terms::default())
    };
    for refusal in [
        call!(CoflowsClient.submit(submission(v1::Terms {
            tenant: "red".into(),
            ..Default::default()
        })))
        .err(),
        call!(CoflowsClient.submit(submission(v1::Terms {
            tenant: "default".into(),
            ..Default::default()
        })))
        .err(),
        call!(CoflowsClient.submit(unpaced)).err(),
        call!(PlacementClient.run_job(v1::RunJobRequest {
            tenant: "red".into(),
            ..Default::default()
        }))
        .err(),
        call!(ClusterClient.configure(v1::Settings::default())).err(),
        call!(BackupsClient.backup(v1::BackupRequest {})).err(),
        call!(RacksClient.set_rack(v1::SetRackRequest::default())).err(),
        call!(TenantsClient.set_tenant(v1::SetTenantRequest::default())).err(),
        call!(TenantsClient.remove_tenant(v1::RemoveTenantRequest::default())).err(),
        call!(DaemonSyncClient.sync(stream::empty())).err(),
        call!(DaemonLoadsClient.report(stream::empty())).err(),
        call!(DaemonWorkersClient.supervise(stream::empty())).err(),
    ] {
        assert_eq!(refusal.unwrap().0, Code::PermissionDenied);
    }

    let operator = v1::job::Operator {
        name: "t".into(),
        tasks: 1,
        load: 0.01,
        ..Default::default()
    };
    let job_to_place = Some(v1::Job {
        operators: vec![operator],
        ..Default::default()
    });
    let listed = call!(CoflowsClient.list(v1::ListRequest::default())).unwrap();
    assert_eq!(
        Vec::from_iter(listed.coflows.iter().map(|coflow| coflow.id)),
        [own]
    );
    let answers = format!(
        "{:?}",
        (
            call!(ClusterClient.get_cluster(v1::GetClusterRequest {})).unwrap(),
            call!(InspectClient.get_explanation(v1::GetExplanationRequest { id: own })).unwrap(),
            call!(CoordinatorsClient.get_leader(v1::GetLeaderRequest {})).unwrap(),
            call!(InspectClient.get_diagnostics(v1::GetDiagnosticsRequest {})).unwrap(),
            call!(PlacementClient.list_jobs(v1::ListJobsRequest::default())).unwrap(),
            call!(PlacementClient.list_nodes(v1::ListNodesRequest {})).unwrap(),
            call!(PlacementClient.place(v1::PlaceRequest {
                job: job_to_place,
                ..Default::default()
            }))
            .unwrap(),
            call!(RankingClient.list_ranks(v1::ListRanksRequest::default())).unwrap(),
        )
    );
    assert!(
        answers.contains("\"blue\"") && !answers.contains("\"red\"") && !answers.contains("secret"),
        "{answers}"
    );

    assert_eq!(called, all_rpcs(), "every RPC must be tried");
    let untouched = red.get(id).await.unwrap();
    assert!(
        untouched.open && untouched.flows == 2 && untouched.confined,
        "{untouched:?}"
    );
    assert_eq!(red.stop_job(job).await.unwrap().tenant, "red");
}

#[tokio::test(flavor = "multi_thread")]
async fn names_and_keys_are_each_tenants_own() {
    let mut shared = Shared::new(&[
        "--allow-exec",
        "--grant",
        "red=exec",
        "--grant",
        "blue=exec",
    ]);
    let file = shared.job_file("job", r#"["true"]"#);
    let mut ids = BTreeSet::new();
    for round in 0..2 {
        for tenant in [Some("red"), Some("blue"), None] {
            let cluster = shared.as_tenant(tenant);
            let coflow = cluster.json(&["submit", "--flow", "a,b,1", "--key", "k"]);
            let job = cluster.json(&["job", "run", &file, "--key", "k", "--wait"]);
            assert_eq!(coflow["tenant"], tenant.unwrap_or("default"));
            ids.insert(("coflow", coflow["id"].to_string()));
            ids.insert(("job", job["id"].to_string()));
        }
        if round == 0 {
            shared.cluster.tls = Some(shared.authority.clone());
            shared.cluster.restart_coordinator();
        }
    }
    assert_eq!(ids.len(), 6, "{ids:?}");

    let [red, blue] = [shared.client("red").await, shared.client("blue").await];
    let joining = || {
        Submission::new([Flow::generated("a", "b", 1 << 40)])
            .name("same")
            .shared()
    };
    let first = red.submit(joining()).await.unwrap().id;
    assert_eq!(red.submit(joining()).await.unwrap().id, first);
    assert_ne!(blue.submit(joining()).await.unwrap().id, first);

    let sender = red.clone();
    let sending = tokio::spawn(async move { sender.send("pipe", "b", "a", &b"for red"[..]).await });
    let cluster = shared.as_tenant(None);
    eventually("the stream is there", || {
        cluster.json(&["status"])["coflows"][0]["name"] == "pipe"
    });
    for tenant in [None, Some("blue")] {
        shared.as_tenant(tenant).assert_refused(
            "receive --coflow pipe --timeout 300ms",
            1,
            "no stream called",
        );
    }
    assert_eq!(
        shared
            .as_tenant(Some("red"))
            .run(&["receive", "--coflow", "pipe"])
            .stdout,
        b"for red"
    );
    sending.await.unwrap().unwrap();
}

#[test]
fn a_tenant_reaches_only_its_own_folder() {
    let mut shared = Shared::new(&[]);
    let [a, b] = ["a", "b"].map(|host| shared.cluster.root(host));
    let own = a.join("tenants/red");
    fs::create_dir_all(&own).unwrap();
    fs::write(a.join("private"), "the administrator's").unwrap();
    fs::write(own.join("data"), "red's").unwrap();
    std::os::unix::fs::symlink("../..", own.join("up")).unwrap();
    std::os::unix::fs::symlink(a.join("private"), own.join("absolute")).unwrap();

    let fetched = shared.cluster.folder.path().join("fetched");
    let red = shared.as_tenant(Some("red"));
    red.json(&["cp", "a:data", "b:"]);
    red.json(&["cp", "b:data", fetched.to_str().unwrap()]);
    assert_eq!(fs::read(b.join("tenants/red/data")).unwrap(), b"red's");
    assert_eq!(fs::read(fetched).unwrap(), b"red's");
    for words in [
        "cp a:private b:",
        "cp a:../../private b:",
        "cp a:up/private b:",
        "cp -L a:absolute b:",
        "cp a:data a:up/planted",
        "cp a:data b:../planted",
    ] {
        let (code, text) = complaint(&red.run(&Vec::from_iter(words.split(' '))));
        assert_ne!(code, 0, "{words}: {text}");
    }
    shared
        .as_tenant(Some("blue"))
        .assert_refused("cp a:data b:", 1, "data");
    let names = |folder: PathBuf| {
        let entries = fs::read_dir(folder).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        BTreeSet::from_iter(names.filter(|name| !name.starts_with(".convoy")))
    };
    assert_eq!(names(a), ["private", "tenants"].map(String::from).into());
    assert_eq!(names(b.join("tenants/red")), ["data".to_owned()].into());
    assert!(!b.join("tenants/planted").exists());

    // An administrator's copy for a tenant takes its share, and the paths of the whole root.
    let copy = shared
        .as_tenant(None)
        .json(&["cp", "a:private", "b:", "--tenant", "red"]);
    assert_eq!(
        (&copy["tenant"], &copy["confined"]),
        (&"red".into(), &Value::Bool(false))
    );
    assert!(b.join("private").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_reaches_only_the_targets_and_commands_that_it_is_granted() {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [granted, admins] = listeners
        .each_ref()
        .map(|listener| listener.local_addr().unwrap().to_string());
    let grant = format!("red=forward:{granted}");
    let flags = [
        "--allow-forward",
        &admins,
        "--grant",
        &grant,
        "--allow-exec",
        "--grant",
        "red=exec",
    ];
    let mut shared = Shared::new(&flags);
    for (tenant, target, is_allowed) in [
        ("red", &granted, true),
        ("red", &admins, false),
        ("blue", &granted, false),
    ] {
        let client = shared.client(tenant).await;
        let connection = Submission::new(Flow::connection("a", "b", target)).shared();
        let accepted = client.submit(connection).await.unwrap();
        let mut reply = client.reader(accepted.stream(1)).await.unwrap();
        let mut request = client.writer(accepted.stream(0)).await.unwrap();
        let _ = request.flush().await;
        let connected = tokio::time::timeout(Duration::from_secs(60), reply.connected())
            .await
            .unwrap();
        match connected {
            Ok(()) => assert!(is_allowed, "{tenant} reached {target}"),
            Err(error) => assert!(
                !is_allowed && error.to_string().contains("--grant"),
                "{error}"
            ),
        }
    }

    let file = shared.job_file("job", r#"["true"]"#);
    assert_eq!(
        shared
            .as_tenant(Some("red"))
            .json(&["job", "run", &file, "--wait"])["status"],
        "completed"
    );
    shared.as_tenant(Some("blue")).assert_refused(
        &format!("job run {file}"),
        1,
        "--grant blue=exec",
    );

    // What an administrator opens for a tenant could reach the administrator's targets.
    let mut terms = convoy_client::Terms::default();
    terms.tenant = Some("red".into());
    let admin = shared.as_tenant(None).client().await.with_terms(terms);
    let open = admin
        .open(Submission::new([Flow::stream("a", "b")]))
        .await
        .unwrap();
    let stream = convoy_client::StreamId {
        coflow: open.id(),
        flow: 0,
    };
    let refusal = shared
        .client("red")
        .await
        .writer(stream)
        .await
        .err()
        .unwrap();
    assert!(
        refusal.to_string().contains("may therefore not take part"),
        "{refusal}"
    );
}
