//! Entropy ranks, and batches placed by them.

use convoy_placement::{
    BatchHost, Chooser, Error, Formula, Job, Node, Operator, Window, place_batch,
};

fn window(cores: f64, samples: &[u8]) -> Window {
    Window {
        cores,
        ghz: Some(3.0),
        samples: samples.iter().copied().map(f64::from).collect(),
    }
}

#[test]
fn the_seven_vectors_get_their_entropy_and_ranks() {
    for (samples, expected, erratic) in [
        (
            [50, 50, 50, 50, 50, 50, 50, 50, 50],
            [0.0, 12.0, 12.0],
            false,
        ),
        ([2, 3, 2, 3, 2, 3, 2, 3, 2], [1.0, 0.0, 23.180650], false),
        (
            [0, 100, 0, 100, 0, 100, 0, 100, 0],
            [1.0, 0.0, 0.082560],
            true,
        ),
        (
            [0, 0, 0, 0, 100, 0, 0, 0, 0],
            [0.543564, 10.954453, 14.044765],
            true,
        ),
        (
            [100, 100, 100, 100, 100, 0, 0, 0, 0],
            [0.543564, 10.954453, 4.904547],
            true,
        ),
        ([10, 20, 30, 40, 50, 60, 70, 80, 90], [0.0, 2.4, 2.4], false),
        (
            [50, 52, 49, 50, 51, 48, 51, 52, 50],
            [0.954434, 0.546792, 11.636211],
            false,
        ),
    ] {
        let [paper, scaled] =
            [Formula::Paper, Formula::Scaled].map(|formula| window(8.0, &samples).rank(formula));
        let found = [scaled.entropy, paper.rank, scaled.rank];
        assert!(
            found
                .iter()
                .zip(expected)
                .all(|(a, b)| (a - b).abs() < 1e-6),
            "{samples:?}: {found:?}"
        );
        assert_eq!(scaled.erratic, erratic, "{samples:?}");
    }
}

#[test]
fn a_ramp_of_fractions_has_no_entropy() {
    let samples = (0..50).map(|step| f64::from(step) * 0.7).collect();
    assert_eq!(
        Window {
            cores: 1.0,
            ghz: None,
            samples
        }
        .rank(Formula::Paper)
        .entropy,
        0.0
    );
}

#[test]
fn missing_samples_and_clock_speed_get_the_stated_defaults() {
    for (samples, expected) in [
        (vec![], 4.0),
        (vec![f64::NAN, 25.0], 6.0),
        (vec![-1.0, 900.0], 0.0),
    ] {
        let rank = Window {
            cores: 4.0,
            ghz: None,
            samples,
        }
        .rank(Formula::Scaled);
        assert_eq!(
            (rank.rank, rank.ghz_assumed, rank.entropy_assumed),
            (expected, true, true)
        );
    }
}

/// An erratic host of 8 cores, and steady ones of 6, 4 and 2.
fn hosts() -> Vec<BatchHost> {
    let quiet = [2, 3, 2, 3, 2];
    let windows = [
        window(8.0, &[0, 90, 0, 90, 0]),
        window(6.0, &quiet),
        window(4.0, &quiet),
        window(2.0, &quiet),
    ];
    let host = |(window, n): (Window, u8)| BatchHost {
        node: Node::new(n.to_string(), window.cores),
        running: 0.0,
        window,
    };
    windows.into_iter().zip(0..).map(host).collect()
}

fn spread(
    tasks: usize,
    hosts: &[BatchHost],
    chooser: Chooser,
    seed: u64,
) -> Result<Vec<usize>, Error> {
    let assignment = place_batch(
        &Job::new(vec![Operator::new("pi", tasks, 1.0)], vec![]),
        hosts,
        chooser,
        seed,
    )?;
    Ok(hosts
        .iter()
        .map(|host| {
            assignment
                .values()
                .filter(|seat| seat.node == host.node.name)
                .count()
        })
        .collect())
}

#[test]
fn a_batch_fills_hosts_in_rank_order_and_the_erratic_one_last() {
    for (tasks, expected) in [(3, [0, 3, 0, 0]), (8, [0, 6, 2, 0]), (14, [2, 6, 4, 2])] {
        assert_eq!(
            spread(tasks, &hosts(), Chooser::Scaled, 0).unwrap(),
            expected
        );
    }
    assert!(matches!(
        spread(21, &hosts(), Chooser::Scaled, 0),
        Err(Error::NoRoom(_))
    ));
}

#[test]
fn concurrent_batches_do_not_pile_onto_the_best_host() {
    let mut hosts = hosts();
    hosts[1].running = 3.0;
    assert_eq!(spread(3, &hosts, Chooser::Scaled, 0).unwrap(), [0, 0, 3, 0]);
}

#[test]
fn light_tasks_want_a_whole_core_and_overload_brings_in_the_erratic_host() {
    let place = |tasks, hosts: &[BatchHost]| {
        let job = Job::new(vec![Operator::new("pi", tasks, 0.01)], vec![]);
        let seats = place_batch(&job, hosts, Chooser::Scaled, 0).unwrap();
        ["0", "1", "2", "3"].map(|host| seats.values().filter(|seat| seat.node == host).count())
    };
    assert_eq!(place(8, &hosts()), [0, 6, 2, 0]);
    // The erratic host is idle for 64% of the time, which is 30% of all that is idle.
    let crowded = place(200, &hosts());
    assert!(
        (50..=60).contains(&crowded[0]) && crowded[1].abs_diff(3 * crowded[3]) <= 3,
        "{crowded:?}"
    );
}

#[test]
fn least_utilised_is_drawn_by_a_lull() {
    assert_eq!(
        spread(1, &hosts(), Chooser::LeastUtilised, 0).unwrap(),
        [1, 0, 0, 0]
    );
}

#[test]
fn random_picks_each_free_core_alike() {
    let picks: Vec<_> = (0..2000)
        .map(|seed| spread(1, &hosts(), Chooser::Random, seed).unwrap())
        .collect();
    for (host, expected) in [800, 600, 400, 200].into_iter().enumerate() {
        assert!(
            picks
                .iter()
                .map(|pick| pick[host])
                .sum::<usize>()
                .abs_diff(expected)
                < 70
        );
    }
}

fn one_core(name: &str, running: f64, samples: &[f64]) -> BatchHost {
    BatchHost {
        node: Node::new(name, 1.0),
        running,
        window: Window {
            cores: 1.0,
            ghz: None,
            samples: samples.to_vec(),
        },
    }
}

#[test]
fn soonest_uses_a_lull_once_the_steady_host_is_busy_and_never_a_burst() {
    use convoy_placement::{RunQueue, place_batch_beside};
    let job = Job::new(vec![Operator::new("pi", 1, 0.1)], Vec::new());
    for (running, threads, expected) in [
        (1.0, 0.0, "steady"),
        (2.0, 0.0, "erratic"),
        (2.0, 4.0, "steady"),
    ] {
        let hosts = [
            one_core("erratic", 0.0, &[0.0; 5]),
            one_core("steady", running, &[0.0; 5]),
        ];
        let queue = RunQueue {
            now: threads,
            mean: 2.0,
        };
        let seats = place_batch_beside(&job, &hosts, &[Some(queue)], Chooser::Soonest, 0).unwrap();
        assert_eq!(
            seats["pi:0"].node, expected,
            "beside {running} tasks and {threads} threads"
        );
    }
}

#[test]
fn soonest_keeps_a_job_that_is_alone_off_an_erratic_host() {
    use convoy_placement::{RunQueue, place_batch_beside};
    let job = Job::new(vec![Operator::new("pi", 2, 0.1)], Vec::new());
    let lull = Some(RunQueue {
        now: 0.0,
        mean: 0.5,
    });
    for run_queue in [None, lull] {
        for (running, uses_erratic) in [(0.0, false), (1.0, true)] {
            let hosts = [
                one_core("erratic", 0.0, &[0.0, 100.0, 0.0, 100.0, 0.0]),
                one_core("steady", running, &[0.0; 5]),
            ];
            let seats =
                place_batch_beside(&job, &hosts, &[run_queue], Chooser::Soonest, 0).unwrap();
            assert_eq!(
                seats.values().any(|seat| seat.node == "erratic"),
                uses_erratic,
                "beside {running} tasks, with {run_queue:?}"
            );
        }
    }
}
