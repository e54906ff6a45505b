//! Which traffic `--shape-rule` puts in a coflow.

use std::{
    fs,
    path::{Path, PathBuf},
};

use convoy_testbed::Node;
use procfs::process::Process as Proc;

use crate::{
    site::{NOBODY, RECEIVER, SENDER, Site},
    support::{Process, eventually},
};

/// A cgroup inside this process's own, which is removed when this is dropped.
struct Cgroup {
    /// From the root of the hierarchy.
    path: PathBuf,
    folder: PathBuf,
}

impl Cgroup {
    /// It is not made yet.
    fn named() -> Self {
        let myself = Proc::myself().unwrap();
        let mut mounts = myself.mountinfo().unwrap().into_iter();
        let root = mounts.find(|mount| mount.fs_type == "cgroup2").unwrap();
        let mut cgroups = myself.cgroups().unwrap().into_iter();
        let own = cgroups.find(|cgroup| cgroup.hierarchy == 0).unwrap();
        let name = format!("test{}.service", getrandom::u64().unwrap());
        let path = Path::new(&own.pathname).join(name);
        Self {
            folder: root.mount_point.join(path.strip_prefix("/").unwrap()),
            path,
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}

#[test]
#[ignore = "needs root"]
fn a_connection_that_is_older_than_the_daemon_is_scheduled_by_its_port() {
    let mut site = Site::with_rules(&["first=port:4990-5010", "second=port:5000"]);
    site.cluster.stop(SENDER);
    let sink = site.sink(RECEIVER);
    let _program = site.start_sending(&[], site.address(RECEIVER));
    sink.await_free();
    site.cluster.restart(SENDER).unwrap();
    site.await_scheduled("first", &sink);
}

#[test]
#[ignore = "needs root"]
fn a_users_rule_covers_that_user_and_no_other() {
    let site = Site::with_rules(&["batch=user:65534"]);
    let sink = site.sink(RECEIVER);
    let roots = site.start_sending(&[], site.address(RECEIVER));
    sink.await_free();
    drop(roots);
    let _nobodys = site.start_sending(&NOBODY, site.address(RECEIVER));
    site.await_scheduled("batch", &sink);
}

#[test]
#[ignore = "needs root"]
fn a_cgroups_rule_follows_a_unit_that_starts_late_and_restarts() {
    let cgroup = Cgroup::named();
    let site = Site::with_rules(&[&format!("unit=cgroup:{}", cgroup.path.display())]);
    let sink = site.sink(RECEIVER);
    let procs = cgroup.folder.join("cgroup.procs").display().to_string();
    let enter = ["sh", "-c", r#"echo $$ >"$0" && exec "$@""#, &procs];
    for _ in 0..2 {
        fs::create_dir(&cgroup.folder).unwrap();
        let program = site.start_sending(&enter, site.address(RECEIVER));
        site.await_scheduled("unit", &sink);
        drop(program);
        fs::remove_dir(&cgroup.folder).unwrap();
        eventually("its burst ends", || {
            site.coflows("unit", "running").is_empty()
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_container_behind_masquerading_is_scheduled_by_its_source() {
    let site = Site::with_rules(&["pod=source:198.19.0.0/24"]);
    let holder = ["unshare", "--net", "sleep", "120"];
    let holder = Process::spawn(&mut site.command(SENDER, &holder));
    let pid = holder.child.id();
    eventually("the container has its namespace", || {
        fs::read_to_string(format!("/proc/{pid}/comm")).unwrap() == "sleep\n"
    });
    let enter = format!("--net=/proc/{pid}/ns/net");
    let setup = format!(
        "ip link add pod type veth peer name eth0 netns {pid}
         ip address add 198.19.0.1/24 dev pod
         ip link set pod up
         echo 1 >/proc/sys/net/ipv4/ip_forward
         nft add table ip nat
         nft add chain ip nat out '{{ type nat hook postrouting priority srcnat; }}'
         nft add rule ip nat out ip saddr 198.19.0.0/24 masquerade
         nsenter {enter} ip address add 198.19.0.2/24 dev eth0
         nsenter {enter} ip link set eth0 up
         nsenter {enter} ip route add default via 198.19.0.1"
    );
    site.script(SENDER, &setup);
    let sink = site.sink(RECEIVER);
    let _program = site.start_sending(&["nsenter", &enter], site.address(RECEIVER));
    site.await_scheduled("pod", &sink);
}

#[test]
#[ignore = "needs root"]
fn ipv6_is_scheduled_to_an_address_that_a_host_gains_later() {
    let mut plan = Site::plan(&["six=port:5000"]);
    plan.hosts[1].flags.push("--shape=eth0".into());
    let site = Site::start(plan);
    site.script(SENDER, "ip address add 2001:2::1/64 dev eth0 nodad");
    site.script(RECEIVER, "ip address add 2001:2::2/64 dev eth0 nodad");
    let sink = site.sink(RECEIVER);
    let _program = site.start_sending(&[], "2001:2::2".parse().unwrap());
    site.await_scheduled("six", &sink);
}

#[test]
#[ignore = "needs root"]
fn traffic_to_outside_the_cluster_is_not_held() {
    let site = Site::with_rules(&["job=port:5000"]);
    let inside = site.sink(RECEIVER);
    let outside = site.sink(Node::Coordinator);
    let scheduled = site.start_sending(&[], site.address(RECEIVER));
    site.await_scheduled("job", &inside);
    let _program = site.start_sending(&[], site.address(Node::Coordinator));
    outside.await_free();
    drop(scheduled);
}
