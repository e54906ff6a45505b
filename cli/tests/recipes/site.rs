//! The cluster that the recipes assume: `head` and `w1` to `w4`, whose daemons shape their links and
//! serve a folder. `w2` also has an rsync daemon, with the module `archive`.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use convoy_scheduler::Rate;
use convoy_testbed::{LocalCluster, Net, Node, Plan};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use serde_json::Value;

use crate::{
    page,
    support::{eventually, fastest_convoy},
};

const HOSTS: [&str; 5] = ["head", "w1", "w2", "w3", "w4"];
pub(crate) const WORKERS: &[&str] = HOSTS.split_at(1).1;

/// A killed process that nobody reaps would be waited for without end.
const DEATH_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Site {
    cluster: LocalCluster,
    /// Of every command, since some leave servers running.
    process_groups: Vec<Pid>,
}

fn index_of(host: &str) -> usize {
    HOSTS.iter().position(|&name| name == host).unwrap()
}

impl Site {
    pub(crate) fn start() -> Self {
        let queue = Duration::from_millis(10);
        let binary = fastest_convoy().get_program().to_owned();
        let mut plan = Plan::new(binary, Net::Emulated { queue }, 5, Rate::mbit(100.0));
        plan.shaped_at_switch = true;
        for (host, name) in plan.hosts.iter_mut().zip(HOSTS) {
            host.name = name.into();
            host.files = true;
        }
        let starting = LocalCluster::start(plan.daemons(&["--shape=eth0"]));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let mut site = Self {
            cluster: runtime.block_on(starting).unwrap(),
            process_groups: Vec::new(),
        };
        site.write_names();
        site.start_rsync_daemon();
        site
    }

    fn write_names(&self) {
        let mut names = "127.0.0.1 localhost\n".to_owned();
        for (index, host) in HOSTS.iter().enumerate() {
            let address = self.cluster.network().unwrap().address(Node::Host(index));
            names += &format!("{address} {host}\n");
        }
        fs::write(self.cluster.folder().join("hosts"), names).unwrap();
    }

    fn start_rsync_daemon(&mut self) {
        let archive = self.path("w2", "archive");
        fs::create_dir(&archive).unwrap();
        let settings = format!(
            "reverse lookup = no\n[archive]\npath = {}\nread only = no\nuid = 0\n",
            archive.display()
        );
        self.write("w2", "rsyncd.conf", settings.as_bytes());
        let serve = "rsync --daemon --no-detach --config rsyncd.conf --log-file rsyncd.log &";
        assert!(
            self.spawn("w2", &["sh", "-c", serve])
                .wait()
                .unwrap()
                .success()
        );
        eventually("rsync listens", || {
            self.spawn("w1", &["rsync", "w2::"])
                .wait()
                .unwrap()
                .success()
        });
    }

    /// Runs a page's blocks in order, and gives all that they printed.
    pub(crate) fn follow(&mut self, page: &str) -> String {
        let mut running = Vec::new();
        for block in page::blocks(page) {
            if !block.is_concurrent() {
                self.finish(&mut running);
            }
            let place = block.place();
            let (first, last) = place.split_once(" to ").unwrap_or((place, place));
            for host in &HOSTS[index_of(first)..=index_of(last)] {
                running.push(self.spawn(host, &block.command()));
            }
        }
        self.finish(&mut running);
        self.printed()
    }

    fn finish(&self, running: &mut Vec<Child>) {
        for mut child in running.drain(..) {
            eventually("a block ends", || child.try_wait().unwrap().is_some());
            assert!(child.wait().unwrap().success(), "{}", self.printed());
        }
    }

    /// In the host's root, with the hosts' names in `/etc/hosts` and no other settings.
    fn command(&self, host: &str, words: &[&str]) -> Command {
        let node = Node::Host(index_of(host));
        let coordinator = self.cluster.address(Node::Coordinator);
        let mut command = self.cluster.network().unwrap().command(node, "unshare");
        let script = r#"mount --bind "$0" /etc/hosts && exec "$@""#;
        command
            .args(["--mount", "sh", "-c", script])
            .arg(self.cluster.folder().join("hosts"))
            .args(words)
            .env_clear()
            .env("PATH", page::path())
            .env("HOME", self.cluster.folder())
            .env("TMPDIR", self.cluster.folder())
            .env("CONVOY_COORDINATOR", coordinator)
            .current_dir(self.path(host, ""))
            .stdin(Stdio::null());
        command
    }

    fn spawn(&mut self, host: &str, words: &[&str]) -> Child {
        let log = self.cluster.folder().join("printed");
        let log = || {
            File::options()
                .create(true)
                .append(true)
                .open(&log)
                .unwrap()
        };
        let mut command = self.command(host, words);
        let command = command.stdout(log()).stderr(log()).process_group(0);
        let child = command.spawn().unwrap();
        self.process_groups.push(Pid::from_child(&child));
        child
    }

    fn printed(&self) -> String {
        fs::read_to_string(self.cluster.folder().join("printed")).unwrap()
    }

    pub(crate) fn coflows(&self, name: &str) -> Vec<Value> {
        let status = self
            .command("head", &["convoy", "status", "--json"])
            .output();
        let mut status: Value = serde_json::from_slice(&status.unwrap().stdout).unwrap();
        let mut coflows: Vec<Value> = serde_json::from_value(status["coflows"].take()).unwrap();
        coflows.retain(|coflow| coflow["name"] == name);
        coflows
    }

    fn path(&self, host: &str, path: &str) -> PathBuf {
        self.cluster.root(index_of(host)).join(path)
    }

    pub(crate) fn write(&self, host: &str, path: &str, contents: &[u8]) {
        let path = self.path(host, path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn read(&self, host: &str, path: &str) -> Vec<u8> {
        fs::read(self.path(host, path)).unwrap()
    }
}

impl Drop for Site {
    /// Daemons that are stopped after their programs leave no cgroups behind.
    fn drop(&mut self) {
        for &group in &self.process_groups {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let began = Instant::now();
        let lives = |&group: &Pid| test_kill_process_group(group).is_ok();
        while self.process_groups.iter().any(lives) && began.elapsed() < DEATH_WAIT {
            std::thread::sleep(Duration::from_millis(20));
        }
        for index in 0..HOSTS.len() {
            self.cluster.stop(Node::Host(index));
        }
    }
}
