//! Making coflows, and running a policy on them once.

use convoy_scheduler::*;

pub(crate) const MB: u64 = 1_000_000;

pub(crate) fn flow(source: u32, destination: u32, size: u64) -> Flow {
    let route = Route {
        source: HostId(source),
        destination: HostId(destination),
    };
    Flow {
        route,
        sent: Bytes(0),
        size: Some(Bytes(size)),
    }
}

pub(crate) fn history(flows: &[Flow]) -> History {
    let mut history = History::new(Timestamp::default());
    for flow in flows {
        history.flow_joined(flow.route);
    }
    history.observe(flows.iter().map(|flow| flow.sent).sum());
    history
}

pub(crate) fn allocate(settings: Settings, fabric: &Fabric, coflows: &[Vec<Flow>]) -> Allocation {
    allocate_on(settings, &fabric.into(), &Division::default(), coflows)
}

pub(crate) fn allocate_on(
    settings: Settings,
    links: &Links,
    division: &Division,
    coflows: &[Vec<Flow>],
) -> Allocation {
    let mut histories: Vec<_> = coflows.iter().map(|flows| history(flows)).collect();
    let mut active: Vec<_> = histories
        .iter_mut()
        .zip(coflows)
        .map(|(history, flows)| Active { history, flows })
        .collect();
    let mut scheduler = Scheduler::new(settings);
    let allocation = scheduler.allocate_links(links, division, &mut active);
    assert_eq!(
        scheduler.allocate_links(links, division, &mut active),
        allocation,
        "asked again"
    );
    allocation
}

pub(crate) fn under(policy: Policy) -> Settings {
    Settings {
        policy,
        ..Settings::default()
    }
}

#[track_caller]
pub(crate) fn assert_mbit(allocation: &Allocation, expected: &[f64]) {
    let rates: Vec<f64> = allocation.rates.iter().map(|rate| rate.as_mbit()).collect();
    let same = rates.len() == expected.len()
        && rates
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(same, "{rates:?}, expected {expected:?}");
}
