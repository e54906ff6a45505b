//! What holds under every policy, on any network.

use convoy_scheduler::*;
use proptest::prelude::*;

use crate::{generate::*, support::*};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_port_is_over_capacity_and_no_flow_has_room(
        network in networks(),
        coflows in coflows(),
        settings in settings(),
    ) {
        let flows = coflows.concat();
        for &policy in Policy::ALL {
            let Allocation {
                rates, mut order, ..
            } = allocate_on(
                Settings {
                    policy,
                    ..settings.clone()
                },
                &network.links(),
                &Division::default(),
                &coflows,
            );
            order.sort_unstable();
            prop_assert_eq!(order, Vec::from_iter(0..coflows.len()));
            prop_assert_eq!(rates.len(), flows.len());
            for (flow, rate) in flows.iter().zip(&rates) {
                let ports = ports_of(&network, &flows, &rates, flow.route);
                prop_assert!(rate.0 >= 0.0, "{policy}: {rate:?}");
                for (capacity, rates) in &ports {
                    prop_assert!(
                        rates.iter().sum::<f64>() <= capacity * (1.0 + 1e-9),
                        "{policy} overfills"
                    );
                }
                prop_assert!(
                    policy == Policy::Drf || ports.iter().any(is_full),
                    "{policy} leaves room"
                );
                let never_starves =
                    [Policy::Forecast, Policy::Drf, Policy::NcDrf].contains(&policy);
                if never_starves && ports.iter().all(|(capacity, _)| *capacity > 0.0) {
                    prop_assert!(rate.0 > 0.0, "{policy} starves a flow");
                }
            }
        }
    }

    #[test]
    fn under_fair_each_flow_is_the_fastest_on_some_full_port(
        network in networks(),
        coflows in coflows(),
    ) {
        let flows = coflows.concat();
        let plain = Division::default();
        let rates = allocate_on(under(Policy::Fair), &network.links(), &plain, &coflows).rates;
        for (flow, rate) in flows.iter().zip(&rates) {
            let ports = ports_of(&network, &flows, &rates, flow.route);
            prop_assert!(
                ports.iter().any(|port| is_full(port)
                    && port.1.iter().all(|&other| other <= rate.0 * (1.0 + 1e-6)))
            );
        }
    }

    #[test]
    fn sizes_change_nothing_for_a_size_blind_policy(fabric in fabrics(), coflows in coflows()) {
        let hidden: Vec<Vec<Flow>> = coflows
            .iter()
            .map(|flows| {
                flows
                    .iter()
                    .map(|&flow| Flow { size: None, ..flow })
                    .collect()
            })
            .collect();
        for &policy in Policy::ALL.iter().filter(|policy| !policy.sees_sizes()) {
            prop_assert_eq!(
                allocate(under(policy), &fabric, &coflows),
                allocate(under(policy), &fabric, &hidden)
            );
        }
    }
}
