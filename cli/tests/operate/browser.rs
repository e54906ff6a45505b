//! The live page in headless Chromium, driven through its DevTools protocol.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    MARKUP, free_address,
    support::{Cluster, Process, eventually},
};

/// Chromium takes commands on descriptor 3 and answers on 4. It is kept from looking any name up.
const LAUNCH: &str = r#"exec chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
    --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.*' --remote-debugging-pipe \
    --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

struct Browser {
    process: Process,
    answers: BufReader<ChildStdout>,
    session: Value,
    /// What the browser has logged: blocked and missing resources among it.
    log: Vec<Value>,
}

impl Browser {
    fn open(profile: &std::path::Path, url: &str) -> Self {
        let mut command = Command::new("sh");
        let mut process = Process::spawn(
            command
                .args(["-c", LAUNCH])
                .arg(profile)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped()),
        );
        let answers = BufReader::new(process.child.stdout.take().unwrap());
        let mut browser = Self {
            process,
            answers,
            session: json!(""),
            log: Vec::new(),
        };
        let target =
            browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        browser.session = browser.call(
            "Target.attachToTarget",
            json!({ "targetId": target, "flatten": true }),
        )["sessionId"]
            .take();
        browser.call("Log.enable", json!({}));
        browser.call("Page.navigate", json!({ "url": url }));
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let request =
            json!({ "id": 1, "sessionId": self.session, "method": method, "params": params });
        write!(self.process.child.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut message = Vec::new();
            self.answers.read_until(0, &mut message).unwrap();
            assert!(
                message.pop().is_some(),
                "chromium is missing, or has stopped"
            );
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
            if message["method"] == "Log.entryAdded" {
                self.log.push(message);
            }
        }
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": expression }))["result"]["value"].take()
    }

    #[track_caller]
    fn await_text(&mut self, selector: &str, text: &str) {
        let shown = format!("document.querySelector('{selector}').innerText");
        eventually(&format!("{selector} shows {text}"), || {
            self.evaluate(&shown)
                .as_str()
                .is_some_and(|shown| shown.contains(text))
        });
    }
}

#[test]
#[ignore = "needs chromium"]
fn the_page_follows_the_cluster_without_reloading() {
    let address = free_address();
    let mut cluster = Cluster::new(&["--http", &address]);
    let mut browser = Browser::open(
        &cluster.folder.path().join("profile"),
        &format!("http://{address}/"),
    );
    browser.await_text("#ports", "No hosts");
    browser.evaluate("window.firstLoad = true");

    for name in ["north", "south"] {
        cluster.add(name, &["--link", "10Mbit"]);
    }
    let id = cluster.detach(&["submit", "--name", MARKUP, "--flow", "north,south,10GB"]);
    browser.await_text("#running", MARKUP);
    browser.await_text("#ports", "9.2Mbit");
    browser.await_text("#ranks", "south");
    browser.await_text("#history", "Running coflows at most 1");
    cluster.json(&["rack", "set", "east", "--uplink", "1Gbit"]);
    cluster.json(&["tenant", "set", "red"]);
    browser.await_text("#racks:not([hidden])", "east");
    browser.await_text("#tenants:not([hidden])", "red");
    // It has a stream so that it runs until stopped: a batch could end between two refreshes.
    let operators = ["idle", "sink"].map(|name| json!({ "name": name, "tasks": 1, "load": 0.01 }));
    let stream = json!({ "from": "idle", "to": "sink", "grouping": "shuffle", "rate": 0.01 });
    let job = json!({ "name": MARKUP, "operators": operators, "streams": [stream] });
    let path = cluster.folder.path().join("job.json");
    std::fs::write(&path, job.to_string()).unwrap();
    let job = cluster.json(&["job", "run", path.to_str().unwrap()])["id"].to_string();
    browser.await_text("#placements", MARKUP);
    browser.await_text("#placements", "idle:0");
    cluster.run(&["job", "stop", &job]);
    cluster.run(&["cancel", &id]);
    browser.await_text("#results", "cancelled");
    assert_eq!(
        browser.evaluate("window.firstLoad && document.images.length"),
        0
    );
    assert_eq!(browser.log, [Value::Null; 0]);

    cluster.coordinator = None;
    browser.await_text("header", "not answering");
    browser.call("Browser.close", json!({}));
    browser.process.child.wait().unwrap();
}
