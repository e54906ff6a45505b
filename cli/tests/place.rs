//! `convoy place`, `rank` and `stability`, without a cluster.
#![cfg(test)]

use std::{
    fs,
    process::{Command, Output},
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A folder in which the command runs.
struct Folder(TempDir);

impl Folder {
    fn with(name: &str, text: impl ToString) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join(name), text.to_string()).unwrap();
        Self(folder)
    }

    fn run(&self, line: &str, code: i32) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_convoy"));
        let output = command
            .args(line.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert_eq!(
            output.status.code(),
            Some(code),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        output
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_slice(&self.run(line, 0).stdout).unwrap()
    }

    fn refusal(&self, line: &str) -> String {
        String::from_utf8(self.run(line, 2).stderr).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

fn job() -> Value {
    json!({
        "name": "9 <Words> & $(HOME)", "command": ["run", "$(SECRET)"],
        "nodes": [{ "name": "n1", "capacity": 2 }, { "name": "N1", "capacity": 2 }],
        "operators": [{ "name": "<a>", "tasks": 2, "load": 1 }, { "name": "b", "tasks": 2, "load": 1 }],
        "streams": [{ "from": "<a>", "to": "b", "grouping": "shuffle", "rate": 100 }],
    })
}

#[test]
fn place_prints_the_cost_the_assignment_and_the_other_strategies() {
    let folder = Folder::with("job.json", job());
    let placed = folder.json("place job.json --strategy round-robin --json --compare");
    assert_eq!(
        placed["assignment"]["b:1"],
        json!({ "node": "N1", "worker": 0 })
    );
    assert_eq!(
        [&placed["cost"], &placed["strategies"]["refine"]["cost"]],
        [50.0, 50.0]
    );
    let table = String::from_utf8(folder.run("place job.json --svg p.svg", 0).stdout).unwrap();
    assert!(
        ["refine (above)", "online", "<a>:1"]
            .iter()
            .all(|word| table.contains(word)),
        "{table}"
    );
    let svg = folder.read("p.svg");
    assert!(svg.contains("&lt;a&gt;:0") && !svg.contains("<a>") && !svg.contains("<Words>"));
}

#[test]
fn flux_is_placed_on_the_given_nodes_and_its_rates_are_said_to_be_assumed() {
    let flux = "spouts: [{id: s}]\nbolts: [{id: b}]\nstreams: [{from: s, to: b, grouping: {type: FIELDS}}]";
    let output =
        Folder::with("t.YAML", flux).run("place t.YAML --node a=0.1 --node b=0.1 --json", 0);
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["cost"],
        10.0
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("assumed even"));
}

#[test]
fn flux_takes_properties_and_includes_from_files_and_flags() {
    let folder = Folder::with(
        "t.properties",
        "\u{feff}! note\r\nreaders : 2\r\nstores=9\r\n",
    );
    let resources = folder.0.path().join("resources");
    fs::create_dir_all(resources.join("topologies")).unwrap();
    let main = "includes: [{file: beside}, {file: /root, resource: true}, {file: working}]";
    for (file, text) in [
        ("topologies/t.yaml", main),
        (
            "topologies/beside",
            "spouts: [{id: a, parallelism: ${readers}}]",
        ),
        ("root", "bolts: [{id: b, parallelism: ${stores}}]"),
        ("../working", "bolts: [{id: c}]"),
    ] {
        fs::write(resources.join(file), text).unwrap();
    }
    let place = "place resources/topologies/t.yaml --node n=4 --json";
    let placed = folder.json(&format!(
        "{place} --properties t.properties --property stores=3"
    ));
    assert_eq!(placed["nodes"][0]["tasks"], 6);
    assert!(
        folder
            .refusal(place)
            .contains("${readers}, which is not set")
    );
    fs::remove_file(resources.join("topologies/beside")).unwrap();
    assert!(folder.refusal(place).contains("the included beside"));
}

#[test]
fn place_names_each_busiest_link_and_says_when_another_strategy_is_faster() {
    // The least cut has the source and one sink on the slow node, and the other sink elsewhere.
    let job = json!({
        "nodes": [
            { "name": "slow", "capacity": 2, "link": 10 },
            { "name": "x", "capacity": 1 }, { "name": "y", "capacity": 1 }, { "name": "z", "capacity": 1 },
        ],
        "operators": [{ "name": "a", "tasks": 1, "load": 1 }, { "name": "b", "tasks": 2, "load": 1 }],
        "streams": [{ "from": "a", "to": "b", "grouping": "shuffle", "rate": 100 }],
    });
    let folder = Folder::with("job.json", job);
    let placed = folder.json("place job.json --json --compare");
    let slow = json!({ "node": "slow", "outbound": true, "throughput": 20.0 });
    assert_eq!(placed["bottleneck"], slow);
    assert_eq!(
        placed["strategies"]["balanced"]["bottleneck"]["throughput"],
        125.0
    );
    assert_eq!(placed["fastest"], "balanced");

    let printed = |line| String::from_utf8(folder.run(line, 0).stdout).unwrap();
    let table = printed("place job.json");
    assert!(table.contains("slow out"), "{table}");
    assert!(
        table.contains("--strategy balanced allows 6.25 times"),
        "{table}"
    );
    assert!(!printed("place job.json --strategy balanced").contains("not the fastest"));
}

#[test]
fn a_host_whose_accent_is_encoded_in_two_ways_is_not_ranked_twice() {
    let samples = "host,cores,ghz,utilization\ncaf\u{e9},4,2,10\ncafe\u{301},4,2,90\n";
    let refusal = Folder::with("s.csv", samples).refusal("rank s.csv");
    assert!(refusal.contains("spell it one way"), "{refusal}");
}

#[test]
fn a_task_larger_than_any_node_is_refused_with_its_need() {
    let folder = Folder::with(
        "job.toml",
        "[[operators]]\nname = 'big'\ntasks = 1\nload = 8",
    );
    let message = folder.refusal("place job.toml --node a=4 --node b=4");
    assert!(
        message.contains("\"big:0\" needs 8 cores, but the most that is free is 4"),
        "{message}"
    );
    assert!(folder.refusal("place absent.toml").contains("absent.toml"));
}

#[test]
fn kubernetes_gets_a_validly_named_pod_for_each_worker_and_text_stays_text() {
    let folder = Folder::with("job.json", job());
    let list = folder.json("place job.json --emit kubernetes --image words:1");
    let pods: Vec<&Value> = list["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["kind"] == "Pod")
        .collect();
    let names: Vec<&Value> = pods.iter().map(|pod| &pod["metadata"]["name"]).collect();
    assert_eq!(
        names,
        ["convoy-9-words-home-0-n1", "convoy-9-words-home-1-n1"]
    );
    for (pod, (by, node)) in pods
        .iter()
        .zip([("matchExpressions", "N1"), ("matchFields", "n1")])
    {
        let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        assert_eq!(
            required["nodeSelectorTerms"][0][by][0]["values"],
            json!([node])
        );
        let container = &pod["spec"]["containers"][0];
        assert_eq!(container["command"], json!(["run", "$$(SECRET)"]));
        assert_eq!(container["env"][0]["value"], "9 <Words> & $$(HOME)");
        assert_eq!(container["resources"]["requests"]["cpu"], "2000m");
    }
    assert!(
        folder
            .refusal("place job.json --emit kubernetes --node a/b=4")
            .contains("no Kubernetes node")
    );
}

#[test]
fn rank_reads_a_spreadsheets_file_and_puts_the_best_first() {
    let file =
        "\u{feff}Monday\r\nUtilization (%);Host;Cores;GHz\r\n50 %;a;8;2,5\r\n;;;\r\n25;b;8;\r\n";
    let hosts = &Folder::with("s.csv", file).json("rank s.csv --json")["hosts"];
    assert_eq!([&hosts[0]["name"], &hosts[1]["name"]], ["b", "a"]);
    assert_eq!([&hosts[0]["rank"], &hosts[1]["rank"]], [12.0, 10.0]);
}

#[test]
fn a_missing_column_or_a_value_out_of_range_is_refused_with_its_line() {
    for (command, file, expected) in [
        (
            "rank",
            "host,cores,ghz\na,1,1",
            "line 1: the header has no column \"utilization\"",
        ),
        (
            "rank",
            "host,cores,ghz,utilization\na,1,1,101",
            "line 2: utilization \"101\"",
        ),
        (
            "rank",
            "host,cores,ghz,utilization\na,0,1,1",
            "line 2: cores \"0\"",
        ),
        (
            "rank",
            "host,cores,ghz,utilization\na,1,1,1\nA,1,1,1",
            "line 3: host \"A\" is also written \"a\"",
        ),
        (
            "stability",
            "hosts,runtime\n5,1",
            "line 1: the header has no column \"complexity\"",
        ),
        (
            "stability",
            "hosts,complexity,runtime\n5.5,0.1,1",
            "line 2: hosts \"5.5\"",
        ),
    ] {
        let message = Folder::with("in.csv", file).refusal(&format!("{command} in.csv"));
        assert!(
            message.contains(&format!("in.csv: {expected}")),
            "{message}"
        );
    }
}

#[test]
fn stability_simulates_a_users_workflow_and_plots_it() {
    let folder = Folder::with("w.csv", "job,runtime,after\na,5,\nb,5,\nc,5,\nd,1,a b c");
    let report = folder.json("stability --workflow w.csv --hosts 1-4 --runs 20 --svg s.svg --json");
    let counts = report["counts"].as_array().unwrap();
    assert_eq!(counts.len(), 4);
    for count in counts {
        let above = |sigma: &str| count[sigma].as_f64() > report[format!("mean_{sigma}")].as_f64();
        assert_eq!(
            count["state"],
            if above("sigma_avg") || above("sigma_std") {
                "chaos"
            } else {
                "order"
            }
        );
    }
    assert!(folder.read("s.svg").contains("4 hosts: "));
    assert!(
        folder
            .refusal("stability --runs 99999999")
            .contains("limit")
    );
}
