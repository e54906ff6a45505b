//! The probe, on folders laid out as kernels lay out /proc and /sys.

use std::{fs, time::Duration};

use tempfile::TempDir;

use super::{probe::Probe, system::System};

type Files<'a> = &'a [(&'a str, &'a str)];

const V2: (&str, &str) = (
    "proc/self/mountinfo",
    "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
);
const V1: (&str, &str) = (
    "proc/self/mountinfo",
    "37 36 0:33 / /cpu rw - cgroup cgroup rw,cpu\n\
     38 36 0:34 / /acct rw - cgroup cgroup rw,cpuacct\n\
     46 36 0:42 / /unified rw - cgroup2 cgroup2 rw\n",
);

/// The cores, utilisation and background of a machine whose files change from `before` by `after`
/// in a second. Of its four CPUs, the first is busy, the second half stolen, and the rest idle.
fn measure(before: Files, after: Files) -> (f64, Option<[f32; 2]>) {
    let root = TempDir::new().unwrap();
    let idle: String = (0..4)
        .map(|cpu| format!("cpu{cpu} 0 0 0 0 0 0 0 0 0 0\n"))
        .collect();
    write(
        &root,
        &[("proc/stat", &stat(&format!("cpu  0 0 0 0\n{idle}")))],
    );
    write(&root, before);
    let mut probe = Probe::new(System::at(root.path()));
    let cpus = "cpu  90 0 10 240 10 0 0 50 40 0\ncpu0 90 0 10 0 0 0 0 0 40 0\n\
                cpu1 0 0 0 50 0 0 0 50 0 0\n\
                cpu2 0 0 0 90 10 0 0 0 0 0\ncpu3 0 0 0 100 0 0 0 0 0 0\n";
    write(&root, &[("proc/stat", &stat(cpus))]);
    write(&root, after);
    let sample = probe.sample(probe.last_time() + Duration::from_secs(1));
    (
        probe.cores(),
        sample.map(|sample| [sample.utilization, sample.background]),
    )
}

fn write(root: &TempDir, files: Files) {
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn stat(cpus: &str) -> String {
    format!("{cpus}intr 5 0\nctxt 9\nbtime 1\nprocesses 7\n")
}

/// This process's own status, as if it could run only on the CPUs in `list`.
fn status(list: &str) -> String {
    let real = fs::read_to_string("/proc/self/status").unwrap();
    let others = real
        .lines()
        .filter(|line| !line.starts_with("Cpus_allowed_list"));
    let others: Vec<_> = others.collect();
    format!("{}\nCpus_allowed_list:\t{list}\n", others.join("\n"))
}

fn process(own: u32, reaped: u32) -> String {
    let rest = " 0".repeat(31);
    format!("7 (a (b) c) S 1 7 7 0 -1 0 0 0 0 0 {own} 0 {reaped} 0 20 0 1 0{rest}\n")
}

#[test]
fn without_a_quota_it_measures_the_cpus_that_it_may_use() {
    let unlimited = [
        V2,
        ("proc/self/cgroup", "0::/a\n"),
        ("cg/a/cpu.max", "max 100000\n"),
    ];
    assert_eq!(measure(&unlimited, &[]), (4.0, Some([37.5; 2])));
    for (list, cores, percent) in [("0-1", 2.0, 75.0), ("1,3", 2.0, 25.0), ("2-255", 2.0, 0.0)] {
        let status = status(list);
        assert_eq!(
            measure(&[("proc/self/status", &status)], &[]),
            (cores, Some([percent; 2])),
            "{list}"
        );
    }
}

#[test]
fn an_offline_cpu_does_not_renumber_those_after_it() {
    let status = status("2");
    let before = stat("cpu  0 0 0 0\ncpu0 0 0 0 0\ncpu2 0 0 0 0\n");
    let after = stat("cpu  25 0 0 175\ncpu0 0 0 0 100\ncpu2 25 0 0 75\n");
    let before = [("proc/self/status", &*status), ("proc/stat", &before)];
    assert_eq!(
        measure(&before, &[("proc/stat", &after)]),
        (1.0, Some([25.0; 2]))
    );
}

#[test]
fn a_v2_container_reports_its_own_quota_and_use_unless_its_cpuset_is_tighter() {
    let container = [
        V2,
        ("proc/self/cgroup", "0::/\n"),
        ("cg/cpu.max", "150000 100000\n"),
        ("cg/cpu.stat", "usage_usec 5\n"),
    ];
    let after = [("cg/cpu.stat", "usage_usec 300005\nuser_usec 1\n")];
    assert_eq!(measure(&container, &after), (1.5, Some([20.0; 2])));
    let status = status("1");
    let pinned = [&container[..], &[("proc/self/status", &*status)]].concat();
    assert_eq!(measure(&pinned, &after), (1.0, Some([50.0; 2])));
    assert_eq!(
        measure(&container, &[after[0], ("cg/cpu.max", "50000 100000\n")]),
        (0.5, Some([60.0; 2]))
    );
}

#[test]
fn nested_quotas_give_the_tightest_size_and_the_least_room() {
    for (own_quota, parent_use, expected) in [
        ("100000", "250000", (1.0, 25.0)),
        ("100000", "1500000", (1.0, 50.0)),
        ("max", "1500000", (2.0, 75.0)),
    ] {
        let before = [
            V2,
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("cg/pod/cpu.max", "200000 100000\n"),
            ("cg/pod/cpu.stat", "usage_usec 0\n"),
            ("cg/pod/app/cpu.max", &format!("{own_quota} 100000\n")),
            ("cg/pod/app/cpu.stat", "usage_usec 0\n"),
        ];
        let parent = format!("usage_usec {parent_use}\n");
        let after = [
            ("cg/pod/cpu.stat", &*parent),
            ("cg/pod/app/cpu.stat", "usage_usec 250000\n"),
        ];
        assert_eq!(
            measure(&before, &after),
            (expected.0, Some([expected.1; 2]))
        );
    }
}

#[test]
fn a_v1_container_finds_its_cgroup_at_the_mount_point() {
    let before = [
        (
            "proc/self/mountinfo",
            "9 8 0:3 /docker/f0 /my\\040cg ro - cgroup cgroup rw,cpu,cpuacct\n",
        ),
        (
            "proc/self/cgroup",
            "5:cpuset:/other\n4:cpu,cpuacct:/docker/f0\n",
        ),
        ("my cg/cpu.cfs_quota_us", "25000\n"),
        ("my cg/cpu.cfs_period_us", "50000\n"),
        ("my cg/cpuacct.usage", "0\n"),
    ];
    assert_eq!(
        measure(&before, &[("my cg/cpuacct.usage", "400000000\n")]),
        (0.5, Some([80.0; 2]))
    );
}

#[test]
fn a_v1_quota_is_measured_by_its_twin_or_else_by_its_members() {
    for (account, percent) in [("/a/b", 20.0), ("/", 60.0)] {
        let before = [
            V1,
            (
                "proc/self/cgroup",
                &format!("2:cpuacct:{account}\n1:cpu:/a/b\n0::/\n"),
            ),
            ("cpu/a/cpu.cfs_quota_us", "50000\n"),
            ("cpu/a/cpu.cfs_period_us", "100000\n"),
            ("cpu/a/b/cpu.cfs_quota_us", "-1\n"),
            ("cpu/a/b/cpu.cfs_period_us", "100000\n"),
            ("cpu/a/b/cgroup.procs", "7\n8\n"),
            ("acct/a/cpuacct.usage", "0\n"),
        ];
        let after = [
            ("acct/a/cpuacct.usage", "100000000\n"),
            ("proc/7/stat", &process(20, 10)),
        ];
        assert_eq!(measure(&before, &after), (0.5, Some([percent; 2])));
    }
}

#[test]
fn running_and_ended_workers_and_their_children_are_not_background() {
    let after = [
        ("proc/self/stat", &*process(30, 50)),
        ("proc/self/task/2/children", "7 "),
        ("proc/7/stat", &process(25, 0)),
        ("proc/7/task/7/children", "8 9 "),
        ("proc/8/stat", &process(20, 5)),
    ];
    assert_eq!(measure(&[], &after), (4.0, Some([37.5, 12.5])));
}

#[test]
fn unreadable_counters_give_one_core_and_no_sample() {
    for stat in ["", "cpu0 x\n", "cpu0 1 2\n"] {
        let files = [
            V2,
            ("proc/self/cgroup", "0::/\n"),
            ("cg/cpu.max", "5 0\n"),
            ("proc/stat", stat),
        ];
        assert_eq!(measure(&files, &files), (1.0, None), "{stat:?}");
    }
}

#[test]
fn the_clock_speed_is_the_top_one_or_else_the_current_one() {
    let top = (
        "sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq",
        "3500000\n",
    );
    let current = ("proc/cpuinfo", "processor\t: 0\ncpu MHz\t\t: 800.000\n");
    let arm = ("proc/cpuinfo", "processor\t: 0\nBogoMIPS\t: 243.75\n");
    for (files, expected) in [
        (&[top, current][..], Some(3.5)),
        (&[current], Some(0.8)),
        (&[arm], None),
    ] {
        let root = TempDir::new().unwrap();
        write(&root, files);
        assert_eq!(System::at(root.path()).ghz(), expected);
    }
}

#[test]
fn memory_is_the_least_that_any_cgroup_allows() {
    let root = TempDir::new().unwrap();
    let files = [
        V2,
        ("proc/self/cgroup", "0::/pod/app\n"),
        ("cg/pod/memory.max", "5000\n"),
        ("cg/pod/app/memory.max", "max\n"),
    ];
    write(&root, &files);
    let memory = Probe::new(System::at(root.path())).memory();
    assert_eq!(memory.map(|bytes| bytes.0), Some(5000));
}

#[test]
fn the_run_queue_under_a_quota_is_of_other_programs_threads_in_that_cgroup() {
    let root = TempDir::new().unwrap();
    let asleep = process(0, 0);
    let running = asleep.replace(") S ", ") R ");
    let threaded = asleep.replace(" 20 0 1 0", " 20 0 3 0");
    let files = [
        V2,
        ("proc/stat", &stat("cpu  0 0 0 0\ncpu0 0 0 0 0\n")),
        ("proc/self/cgroup", "0::/\n"),
        ("cg/cpu.max", "50000 100000\n"),
        ("cg/cgroup.procs", "7\n8\n20\n21\n"),
        ("cg/inner/cgroup.procs", "22\n"),
        ("proc/self/stat", &running),
        ("proc/self/task/7/children", "8"),
        ("proc/7/stat", &running),
        ("proc/8/stat", &running),
        ("proc/20/stat", &running),
        ("proc/21/stat", &asleep),
        ("proc/22/stat", &threaded),
        ("proc/22/task/22/stat", &asleep),
        ("proc/22/task/23/stat", &running),
        ("proc/22/task/24/stat", &running),
    ];
    write(&root, &files);
    assert_eq!(
        Probe::new(System::at(root.path())).runnable_threads(),
        Some(3)
    );
}
