//! A placement as Kubernetes objects. They are JSON, which kubectl reads and in which text stays
//! text.

use std::collections::BTreeMap;

use convoy_placement::{Assignment, Job, Seat};
use serde_json::{Value, json};

use super::workers::{self, Worker};
use crate::exit::bad_input;

/// Kubernetes' own limits.
const MAX_CONFIG_MAP_BYTES: usize = 1 << 20;
const MAX_LABEL_BYTES: usize = 63;
/// A pod's name holds two slugs and a number, and must be no longer than a label.
const MAX_SLUG_BYTES: usize = 24;

/// A pod for each worker, a headless service that names them, and a map from each task to its pod.
pub(super) fn manifest(job: &Job, assignment: &Assignment, image: &str) -> anyhow::Result<Value> {
    if job.command.is_none() {
        super::note("the job has no command, so each pod runs its image's own");
    }
    let app = App {
        name: format!("convoy-{}", slug(&job.name)),
        job,
        image,
    };
    let workers = workers::by_seat(job, assignment);
    let mut pods = Vec::new();
    let mut addresses = BTreeMap::new();
    for (number, (seat, worker)) in workers.iter().enumerate() {
        // The number keeps names apart that differ only in what a slug drops.
        let pod = format!("{}-{number}-{}", app.name, slug(&seat.node));
        for task in &worker.tasks {
            addresses.insert(task.as_str(), format!("{pod}.{}", app.name));
        }
        pods.push(app.pod(&pod, seat, worker)?);
    }
    let mut items = vec![app.service(), app.config_map(&addresses)?];
    items.extend(pods);
    Ok(json!({ "apiVersion": "v1", "kind": "List", "items": items }))
}

/// What all of a job's objects share.
struct App<'a> {
    /// Of the service and of the config map.
    name: String,
    job: &'a Job,
    image: &'a str,
}

impl App<'_> {
    fn labels(&self) -> Value {
        json!({
            "app.kubernetes.io/instance": self.name,
            "app.kubernetes.io/managed-by": "convoy",
        })
    }

    fn service(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": { "name": self.name, "labels": self.labels() },
            "spec": {
                "clusterIP": "None",
                "selector": self.labels(),
                "publishNotReadyAddresses": true,
            },
        })
    }

    /// `addresses` has the name in DNS of each task's pod.
    fn config_map(&self, addresses: &BTreeMap<&str, String>) -> anyhow::Result<Value> {
        let peers = json!(addresses).to_string();
        if peers.len() > MAX_CONFIG_MAP_BYTES {
            return Err(bad_input(
                "the list of the job's tasks is past the 1 MiB limit of a Kubernetes ConfigMap",
            ));
        }
        Ok(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": { "name": self.name, "labels": self.labels() },
            "data": { "peers.json": peers },
        }))
    }

    fn pod(&self, name: &str, seat: &Seat, worker: &Worker) -> anyhow::Result<Value> {
        let on_node = json!({ "nodeSelectorTerms": [node_selector(&seat.node)?] });
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": name, "labels": self.labels() },
            "spec": {
                "hostname": name,
                "subdomain": self.name,
                "restartPolicy": "OnFailure",
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "affinity": {
                    "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": on_node },
                },
                "containers": [self.container(seat, worker)],
                "volumes": [{ "name": "peers", "configMap": { "name": self.name } }],
            },
        }))
    }

    fn container(&self, seat: &Seat, worker: &Worker) -> Value {
        let variable = |name: &str, value: &str| json!({ "name": name, "value": literal(value) });
        let mut container = json!({
            "name": "worker",
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "env": [
                variable("CONVOY_JOB", &self.job.name),
                variable("CONVOY_NODE", &seat.node),
                variable("CONVOY_WORKER", &seat.worker.to_string()),
                variable("CONVOY_TASKS", &json!(worker.tasks).to_string()),
                variable("CONVOY_PEERS_FILE", "/etc/convoy/peers.json"),
            ],
            "resources": { "requests": { "cpu": format!("{:.0}m", worker.load * 1e3) } },
            "volumeMounts": [{ "name": "peers", "mountPath": "/etc/convoy", "readOnly": true }],
        });
        let resources = &mut container["resources"];
        if worker.memory > 0.0 {
            resources["requests"]["memory"] = json!(format!("{:.0}M", worker.memory.ceil()));
        }
        // Kubernetes knows only resources under a domain, in whole numbers, and as limits.
        for (name, amount) in worker
            .resources
            .iter()
            .filter(|(name, _)| name.contains('/'))
        {
            resources["limits"][name] = json!(format!("{:.0}", amount.ceil()));
        }
        if let Some(command) = &self.job.command {
            container["command"] = command.iter().map(|word| literal(word)).collect();
        }
        container
    }
}

/// Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// Lower-case letters and digits, with single hyphens between them.
fn slug(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut slug = words.join("-").to_ascii_lowercase();
    slug.truncate(MAX_SLUG_BYTES);
    if slug.is_empty() {
        "x".into()
    } else {
        slug.trim_end_matches('-').into()
    }
}

/// A node's name is never altered, since that would pick another node.
fn node_selector(node: &str) -> anyhow::Result<Value> {
    let has_name_in = |key: &str| json!([{ "key": key, "operator": "In", "values": [node] }]);
    if is_object_name(node) {
        Ok(json!({ "matchFields": has_name_in("metadata.name") }))
    } else if is_label_value(node) {
        Ok(json!({ "matchExpressions": has_name_in("kubernetes.io/hostname") }))
    } else {
        Err(bad_input(format_args!(
            "no Kubernetes node can be named {node:?}; use the names from kubectl get nodes"
        )))
    }
}

fn is_object_name(text: &str) -> bool {
    let is_plain = |char: char| char.is_ascii_lowercase() || char.is_ascii_digit();
    text.split('.').all(|part| is_word(part, is_plain, "-"))
}

fn is_label_value(text: &str) -> bool {
    text.len() <= MAX_LABEL_BYTES && is_word(text, |char| char.is_ascii_alphanumeric(), "-_.")
}

/// Whether the text is made of plain characters, and of `punctuation` other than at its ends.
fn is_word(text: &str, is_plain: fn(char) -> bool, punctuation: &str) -> bool {
    let is_allowed = |char| is_plain(char) || punctuation.contains(char);
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(is_allowed)
}
