//! A placement as Kubernetes objects. They are JSON, which kubectl reads and in which text stays text.

use std::collections::BTreeMap;

use convoy_placement::{Assignment, Job, Seat};
use serde_json::{Value, json};

use crate::exit::bad_input;

const MAX_CONFIG_MAP_BYTES: usize = 1 << 20;
const MAX_LABEL_BYTES: usize = 63;

#[derive(Default)]
struct Worker {
    tasks: Vec<String>,
    load: f64,
}

/// A pod for each worker, a headless service that names them, and a map from each task to its pod.
pub(super) fn manifest(job: &Job, assignment: &Assignment, image: &str) -> anyhow::Result<Value> {
    let mut workers = BTreeMap::<&Seat, Worker>::new();
    for (seat, task, load) in job
        .tasks()
        .filter_map(|(task, op)| Some((assignment.get(&task)?, task, op.load)))
    {
        let worker = workers.entry(seat).or_default();
        worker.tasks.push(task);
        worker.load += load;
    }
    if job.command.is_none() {
        super::note("the job has no command, so each pod runs its image's own");
    }
    let name = format!("convoy-{}", slug(&job.name, 24));
    let labels =
        json!({ "app.kubernetes.io/instance": name, "app.kubernetes.io/managed-by": "convoy" });
    let (mut pods, mut peers) = (Vec::new(), BTreeMap::new());
    for (number, (seat, worker)) in workers.iter().enumerate() {
        // The number keeps names apart that differ only in what a slug drops.
        let pod = format!("{name}-{number}-{}", slug(&seat.node, 24));
        peers.extend(
            worker
                .tasks
                .iter()
                .map(|task| (task, format!("{pod}.{name}"))),
        );
        let on_node = json!({ "nodeSelectorTerms": [node_selector(&seat.node)?] });
        pods.push(json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": { "name": pod, "labels": labels },
            "spec": {
                "hostname": pod, "subdomain": name, "restartPolicy": "OnFailure",
                "automountServiceAccountToken": false, "enableServiceLinks": false,
                "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": on_node } },
                "containers": [container(job, seat, worker, image)],
                "volumes": [{ "name": "peers", "configMap": { "name": name } }],
            },
        }));
    }
    let peers = json!(peers).to_string();
    if peers.len() > MAX_CONFIG_MAP_BYTES {
        return Err(bad_input(
            "the list of the job's tasks is past the 1 MiB limit of a Kubernetes ConfigMap",
        ));
    }
    let metadata = json!({ "name": name, "labels": labels });
    let service =
        json!({ "clusterIP": "None", "selector": labels, "publishNotReadyAddresses": true });
    let mut items = vec![
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service }),
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "peers.json": peers } }),
    ];
    items.extend(pods);
    Ok(json!({ "apiVersion": "v1", "kind": "List", "items": items }))
}

fn container(job: &Job, seat: &Seat, worker: &Worker, image: &str) -> Value {
    let variables = [
        ("CONVOY_JOB", job.name.clone()),
        ("CONVOY_NODE", seat.node.clone()),
        ("CONVOY_WORKER", seat.worker.to_string()),
        ("CONVOY_TASKS", json!(worker.tasks).to_string()),
        ("CONVOY_PEERS_FILE", "/etc/convoy/peers.json".into()),
    ];
    let mut container = json!({
        "name": "worker", "image": image, "imagePullPolicy": "IfNotPresent",
        "env": variables.map(|(name, value)| json!({ "name": name, "value": literal(&value) })),
        "resources": { "requests": { "cpu": format!("{:.0}m", worker.load * 1e3) } },
        "volumeMounts": [{ "name": "peers", "mountPath": "/etc/convoy", "readOnly": true }],
    });
    if let Some(command) = &job.command {
        container["command"] = command.iter().map(|word| literal(word)).collect();
    }
    container
}

/// Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// Lower-case letters and digits, with single hyphens between them.
fn slug(text: &str, most: usize) -> String {
    let words: Vec<&str> = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut slug = words.join("-").to_ascii_lowercase();
    slug.truncate(most);
    if slug.is_empty() {
        "x".into()
    } else {
        slug.trim_end_matches('-').into()
    }
}

/// A node's name is never altered, since that would pick another node.
fn node_selector(node: &str) -> anyhow::Result<Value> {
    let made_of = |text: &str, plain: fn(char) -> bool, inner: &str| {
        text.starts_with(plain)
            && text.ends_with(plain)
            && text.chars().all(|c| plain(c) || inner.contains(c))
    };
    let is = |key: &str| json!([{ "key": key, "operator": "In", "values": [node] }]);
    if node
        .split('.')
        .all(|part| made_of(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
    {
        Ok(json!({ "matchFields": is("metadata.name") }))
    } else if node.len() <= MAX_LABEL_BYTES && made_of(node, |c| c.is_ascii_alphanumeric(), "-_.") {
        Ok(json!({ "matchExpressions": is("kubernetes.io/hostname") }))
    } else {
        Err(bad_input(format_args!(
            "no Kubernetes node can be named {node:?}; use the names from kubectl get nodes"
        )))
    }
}
