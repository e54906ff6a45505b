//! The coordinator's own limits, for clients that do not check them first.

use convoy_proto::v1::{self, coflows_client::CoflowsClient};
use futures_util::future::try_join_all;
use rustix::process::Signal;
use tonic::{Code, transport::Channel};

use crate::support::{Cluster, complaint};

const FLOW_LIMIT: usize = 1_000_000;

async fn connect(cluster: &Cluster) -> CoflowsClient<Channel> {
    let endpoint = Channel::from_shared(format!("http://{}", cluster.address)).unwrap();
    CoflowsClient::new(endpoint.connect().await.unwrap())
}

fn peak_kilobytes(cluster: &Cluster) -> u64 {
    let pid = cluster.coordinator.as_ref().unwrap().child.id();
    let process = procfs::process::Process::new(pid as i32).unwrap();
    process.status().unwrap().vmhwm.unwrap()
}

#[tokio::test]
async fn too_many_flows_are_refused_before_they_are_decoded() {
    let cluster = Cluster::new(&[]);
    let mut client = connect(&cluster).await;
    let flows = vec![v1::Flow::default(); FLOW_LIMIT + 1];
    let before = peak_kilobytes(&cluster);

    let submit = v1::SubmitRequest {
        flows: flows.clone(),
        ..Default::default()
    };
    let add = v1::AddFlowsRequest {
        flows,
        ..Default::default()
    };
    for refusal in [client.submit(submit).await, client.add_flows(add).await] {
        let refusal = refusal.unwrap_err();
        assert_eq!(refusal.code(), Code::OutOfRange, "{refusal}");
        assert!(refusal.message().contains("1000000 flows"), "{refusal}");
    }
    // Each request is 2 MB on the wire, and would be over 100 MB decoded.
    let growth = peak_kilobytes(&cluster) - before;
    assert!(growth < 40_000, "{growth} kB");
}

#[tokio::test]
async fn a_burst_of_calls_on_one_connection_is_answered() {
    const CALLS: usize = 5000;
    let cluster = Cluster::of(&["a"], &[]);
    cluster.json(&["submit", "--flow", "a,a,1"]);
    let client = connect(&cluster).await;
    let get = async |_| {
        let request = v1::CoflowRequest {
            id: 1,
            ..Default::default()
        };
        client.clone().get(request).await
    };
    get(0).await.unwrap();

    // The calls pile up unread, as they do behind a busy coordinator.
    let coordinator = cluster.coordinator.as_ref().unwrap();
    coordinator.signal(Signal::STOP);
    let thaw = async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        coordinator.signal(Signal::CONT);
    };
    let (answers, ()) = tokio::join!(try_join_all((0..CALLS).map(get)), thaw);
    assert_eq!(answers.unwrap().len(), CALLS);
}

#[test]
fn a_request_that_needs_an_unknown_feature_is_refused_before_anything_moves() {
    let cluster = Cluster::of(&["a", "b"], &[]);
    let submit = ["submit", "--flow", "a,b,1", "--require"];
    let (code, said) = complaint(&cluster.run(&[&submit[..], &["teleport"]].concat()));
    assert!(
        code == 1 && said.contains("lacks the feature \"teleport\""),
        "{said}"
    );
    let accepted = cluster.json(&[&submit[..], &["failure-codes"]].concat());
    assert_eq!(accepted["id"], 1);
}
