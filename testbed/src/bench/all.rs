//! The list of benchmarks.

use super::{
    Benchmark, broadcast, bytes, chaos, copy, cpu, downloads, failover, idle, latency, million,
    network, open_files, pacing, placing, programs,
    ranking::{self, Condition},
    recovery, requests,
    scale::{self, Addresses},
    scheduling, soak,
    topologies::{self, Limit, network::Obstacle},
};

/// Every benchmark, in the order in which they run.
pub const ALL: &[Benchmark] = &[
    Benchmark {
        name: "pacing",
        about: "23 MB over 100Mbit links, alone and two into one host",
        run: |setup| Box::pin(pacing::run(setup)),
    },
    Benchmark {
        name: "trace",
        about: "A public trace on shaped links, beside plain TCP and the simulator",
        run: |setup| Box::pin(network::trace::run(setup)),
    },
    Benchmark {
        name: "trace-tcp",
        about: "That trace under bbr, and on deep queues",
        run: |setup| Box::pin(network::trace::baselines(setup)),
    },
    Benchmark {
        name: "shuffle",
        about: "A 4×4 shuffle beside a bulk all-to-all on shaped links",
        run: |setup| Box::pin(network::shuffle::run(setup)),
    },
    Benchmark {
        name: "racks-shuffle",
        about: "A 2×2 shuffle between two racks, beside other hosts' bulk",
        run: |setup| Box::pin(network::shuffle::across_racks(setup)),
    },
    Benchmark {
        name: "racks-trace",
        about: "The public trace behind 4:1 uplinks, with Convoy told of them and not",
        run: |setup| Box::pin(network::trace::across_racks(setup)),
    },
    Benchmark {
        name: "tenants",
        about: "A tenant of weight 3 against one of weight 1 that has 100 times the coflows",
        run: |setup| Box::pin(network::tenants::run(setup)),
    },
    Benchmark {
        name: "deadlines",
        about: "Admitted deadlines, while other work wants all of every link",
        run: |setup| Box::pin(network::deadlines::run(setup)),
    },
    Benchmark {
        name: "checkpoints",
        about: "Four checkpoints that are copied during a backup, beside plain TCP",
        run: |setup| Box::pin(network::checkpoints::run(setup)),
    },
    Benchmark {
        name: "preempt",
        about: "How soon a preempted bulk flow leaves a shaped link",
        run: |setup| Box::pin(network::preempt::run(setup)),
    },
    Benchmark {
        name: "lone",
        about: "A lone transfer's share of a shaped link",
        run: |setup| Box::pin(network::rates::lone(setup)),
    },
    Benchmark {
        name: "rates",
        about: "Steady rates from 1 Mbit/s to 1 Gbit/s on shaped links",
        run: |setup| Box::pin(network::rates::steady(setup)),
    },
    Benchmark {
        name: "cpu",
        about: "CPU time per GB of one fast flow, beside iperf3 and with TLS",
        run: |setup| Box::pin(cpu::run(setup)),
    },
    Benchmark {
        name: "ceiling",
        about: "One flow on a link too fast for the CPU",
        run: |setup| Box::pin(cpu::ceiling(setup)),
    },
    Benchmark {
        name: "latency",
        about: "A one-byte coflow on an idle cluster",
        run: |setup| Box::pin(latency::run(setup)),
    },
    Benchmark {
        name: "idle",
        about: "An idle daemon's CPU and memory",
        run: |setup| Box::pin(idle::run(setup)),
    },
    Benchmark {
        name: "open-files",
        about: "10,000 flows at a daemon that may open 1,024 files",
        run: |setup| Box::pin(open_files::run(setup)),
    },
    Benchmark {
        name: "scheduling",
        about: "Rates for 100,000 flows on 150 hosts, and for ten times as many",
        run: |setup| Box::pin(scheduling::run(setup)),
    },
    Benchmark {
        name: "million",
        about: "Rounds and small submissions beside a million steady flows and five tops",
        run: |setup| Box::pin(million::run(setup)),
    },
    Benchmark {
        name: "scale",
        about: "A coordinator with 1,000 daemons, 150 of them busy",
        run: |setup| Box::pin(scale::run(setup)),
    },
    Benchmark {
        name: "overload",
        about: "A coordinator with 1,000 daemons, all of them busy",
        run: |setup| Box::pin(scale::overload(setup)),
    },
    Benchmark {
        name: "hosts",
        about: "A coordinator with 10,000 hosts, 150 of them busy, and its restart",
        run: |setup| Box::pin(scale::hosts(setup, Addresses::One)),
    },
    Benchmark {
        name: "hosts-list",
        about: "The same with daemons that have a list of coordinators",
        run: |setup| Box::pin(scale::hosts(setup, Addresses::List)),
    },
    Benchmark {
        name: "soak",
        about: "Memory and open files over 100,000 coflows",
        run: |setup| Box::pin(soak::run(setup)),
    },
    Benchmark {
        name: "recovery",
        about: "How soon a copy goes on after a daemon or the coordinator is killed",
        run: |setup| Box::pin(recovery::run(setup)),
    },
    Benchmark {
        name: "chaos",
        about: "Copies, streams and connections under kills, pauses, partitions and lost writes",
        run: |setup| Box::pin(chaos::run(setup)),
    },
    Benchmark {
        name: "failover",
        about: "Three coordinators on three members of etcd, under kills, pauses and partitions",
        run: |setup| Box::pin(failover::run(setup)),
    },
    Benchmark {
        name: "etcd",
        about: "Submissions a second on etcd, and a failover with a million flows",
        run: |setup| Box::pin(failover::load(setup)),
    },
    Benchmark {
        name: "copy",
        about: "convoy cp beside rsync, for one large file and 100,000 small ones",
        run: |setup| Box::pin(copy::run(setup)),
    },
    Benchmark {
        name: "incremental",
        about: "convoy cp --incremental beside rsync, after one of 10,000 files changes",
        run: |setup| Box::pin(copy::incremental(setup)),
    },
    Benchmark {
        name: "broadcast",
        about: "35 MB to 4, 24 and 64 hosts, beside a chain of pipes and libtorrent",
        run: |setup| Box::pin(broadcast::sizes(setup)),
    },
    Benchmark {
        name: "broadcast-twists",
        about: "That to 24 hosts as a tree, with a slow host, and with two killed",
        run: |setup| Box::pin(broadcast::twists(setup)),
    },
    Benchmark {
        name: "bytes",
        about: "CPU time per GB of a file, a pipe and a forwarded connection, beside a bare loop",
        run: |setup| Box::pin(bytes::run(setup)),
    },
    Benchmark {
        name: "downloads",
        about: "1 MB downloads beside four bulk rsyncs, with and without Convoy",
        run: |setup| Box::pin(downloads::run(setup)),
    },
    Benchmark {
        name: "requests",
        about: "20 kB replies on a forwarded connection that is idle between them",
        run: |setup| Box::pin(requests::run(setup)),
    },
    Benchmark {
        name: "programs-shuffle",
        about: "An all-to-all on plain sockets, alone and beside bulk",
        run: |setup| Box::pin(programs::shuffle::run(setup)),
    },
    Benchmark {
        name: "programs-dask",
        about: "A small Dask shuffle beside a large one",
        run: |setup| Box::pin(programs::dask::run(setup)),
    },
    Benchmark {
        name: "programs-periodic",
        about: "Four MPI jobs that compute and communicate by turns",
        run: |setup| Box::pin(programs::periodic::run(setup)),
    },
    Benchmark {
        name: "programs-trace",
        about: "A public trace on plain sockets, beside the daemons' own data path",
        run: |setup| Box::pin(programs::trace::run(setup)),
    },
    Benchmark {
        name: "programs-service",
        about: "An HTTP service that Convoy does not know of, beside a scheduled rsync",
        run: |setup| Box::pin(programs::service::run(setup)),
    },
    Benchmark {
        name: "programs-cost",
        about: "CPU time to shape a 5 Gbit/s flow",
        run: |setup| Box::pin(programs::cost::run(setup)),
    },
    Benchmark {
        name: "programs-kills",
        about: "How soon a held connection runs free when its daemon or the coordinator dies",
        run: |setup| Box::pin(programs::kills::run(setup)),
    },
    Benchmark {
        name: "ranking",
        about: "π queries on unequal hosts, one of them noisy, under each chooser",
        run: |setup| Box::pin(ranking::run(setup, Condition::Noisy)),
    },
    Benchmark {
        name: "ranking-control",
        about: "The same with no noise",
        run: |setup| Box::pin(ranking::run(setup, Condition::Control)),
    },
    Benchmark {
        name: "ranking-arrivals",
        about: "Queries that arrive at 30, 60 and 80% of what those hosts can take",
        run: |setup| Box::pin(ranking::arrivals(setup)),
    },
    Benchmark {
        name: "placement-speed",
        about: "Placing 60 and 5,000 tasks with each strategy",
        run: |setup| Box::pin(placing::speed(setup)),
    },
    Benchmark {
        name: "placement-sync",
        about: "The sync loop while the coordinator places 5,000 tasks",
        run: |setup| Box::pin(placing::beside_sync(setup)),
    },
    Benchmark {
        name: "placement-links",
        about: "Tuples a second under each strategy, where links are the limit",
        run: |setup| Box::pin(topologies::run(setup, Limit::Links)),
    },
    Benchmark {
        name: "placement-cpu",
        about: "Tuples a second under each strategy, where the CPU is the limit",
        run: |setup| Box::pin(topologies::run(setup, Limit::Cpu)),
    },
    Benchmark {
        name: "placement-busy",
        about: "A job beside bulk coflows, placed with their traffic in view and without",
        run: |setup| Box::pin(topologies::network::run(setup, Obstacle::Bulk)),
    },
    Benchmark {
        name: "placement-racks",
        about: "A job that fits one of two racks at 4:1, placed with them in view and without",
        run: |setup| Box::pin(topologies::network::run(setup, Obstacle::Racks)),
    },
];
