//! Where programs' traffic shows.

use convoy_testbed::Node;

use crate::{
    site::{RECEIVER, SENDER, Site, direct, sending},
    support::eventually,
};

const METRICS: &str = "curl -sf --noproxy '*' http://127.0.0.1:7402/metrics";

fn with_metrics() -> Site {
    Site::start(Site::plan(&[]).coordinator(&["--http=127.0.0.1:7402"]))
}

#[test]
#[ignore = "needs root and curl"]
fn under_tcp_a_program_is_only_watched_and_what_is_recorded_can_be_simulated() {
    let site = with_metrics();
    site.json("policy tcp");
    let sink = site.sink(RECEIVER);
    let program = site.start_sending(&direct("job"), site.address(RECEIVER));
    sink.await_free();
    eventually("top shows it", || {
        let top = site.script(Node::Coordinator, "convoy top");
        top.lines().any(|line| line.ends_with("job"))
    });
    site.json("policy ostb");
    site.await_scheduled("job", &sink);
    drop(program);
    eventually("its burst ends", || {
        site.coflows("job", "running").is_empty()
    });

    let bursts = site.coflows("job", "completed").len();
    let ended = format!("convoy_coflows_ended_total{{status=\"completed\"}} {bursts}\n");
    assert!(site.script(Node::Coordinator, METRICS).contains(&ended));
    let trace = site.cluster.folder().join("today.csv");
    let trace = trace.display();
    let recorded = site.script(
        Node::Coordinator,
        &format!("convoy record --out {trace}; convoy sim {trace} >&2; cat {trace}"),
    );
    let rows = recorded.lines().filter(|row| row.contains(",h0,h1,"));
    let rows: Vec<&str> = rows.collect();
    assert!(bursts > 0 && rows.len() == bursts, "{recorded}");
    assert!(rows.iter().all(|row| row.contains("@1,")), "{recorded}");
}

#[test]
#[ignore = "needs root and curl"]
fn unscheduled_traffic_is_named_by_doctor_explain_and_the_metrics() {
    let site = with_metrics();
    let doctor = || site.script(Node::Coordinator, "convoy doctor --no-rates");
    assert!(doctor().contains("h0: little that belongs to no coflow"));
    let _sink = site.sink(RECEIVER);
    let _stranger = site.start_sending(&[], site.address(RECEIVER));
    eventually("doctor warns", || doctor().contains("h0 sends"));

    let series = "convoy_port_unscheduled_bytes_per_second{host=\"h0\",port=\"uplink\"} ";
    let metrics = site.script(Node::Coordinator, METRICS);
    let rate = metrics.lines().find_map(|line| line.strip_prefix(series));
    assert!(rate.unwrap().parse::<f64>().unwrap() > 0.0);

    let send = sending(1_000_000, site.address(RECEIVER));
    let mut program = site.command(SENDER, &direct("job"));
    assert!(
        program
            .args(["bash", "-c", &send])
            .status()
            .unwrap()
            .success()
    );
    eventually("explain names it", || {
        site.coflows("job", "completed").iter().any(|burst| {
            let explain = format!("convoy explain {}", burst["id"]);
            let explained = site.script(Node::Coordinator, &explain);
            explained.contains("Unscheduled traffic") && explained.contains("of h0 uplink")
        })
    });
}
