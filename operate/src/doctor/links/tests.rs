//! Surveys of links whose true rates are known.

use super::{Level::*, *};

const ETHERNET: f64 = IPV4_PAYLOAD / WIRE_BYTES;

/// The findings for links that are set to `stated`, and whose payload gets `share` of `actual`.
/// Each transfer takes `start_seconds` to start.
async fn findings(
    stated: &[f64],
    utilization: f64,
    actual: &[f64],
    share: f64,
    start_seconds: f64,
) -> Vec<Finding> {
    let link = |(name, &line_rate)| Link {
        name,
        line_rate,
        usable: line_rate * utilization,
        payload_share: ETHERNET,
    };
    let links: Vec<_> = ["a", "b", "c", "d"]
        .into_iter()
        .zip(stated)
        .map(link)
        .collect();
    let measure = async |transfer: Transfer| {
        let line_rate = actual[transfer.from].min(actual[transfer.to]);
        let efficiency = transfer.seconds / (transfer.seconds + start_seconds);
        Result::Ok(line_rate * share * efficiency)
    };
    let measured = survey(&links, measure).await.unwrap();
    (0..links.len())
        .map(|host| judge(host, &links, &measured))
        .collect()
}

fn levels(findings: &[Finding]) -> Vec<Level> {
    findings.iter().map(|finding| finding.level).collect()
}

#[tokio::test]
async fn only_the_host_whose_rate_is_wrong_is_blamed() {
    let cases: [(&[f64], &[f64], &[Level]); 7] = [
        (&[1e3, 1e3, 1e3], &[1e3, 1e3, 1e3], &[Ok, Ok, Ok]),
        (&[1e3, 1e3, 1e3], &[1e3, 100.0, 1e3], &[Ok, Problem, Ok]),
        (
            &[1e3, 1e3, 1e3, 1e3],
            &[100.0, 1e3, 1e3, 1e3],
            &[Problem, Ok, Ok, Ok],
        ),
        (&[1e3, 1e3], &[100.0, 100.0], &[Problem, Problem]),
        (&[100.0, 1e3, 1e3], &[100.0, 1e3, 1e3], &[Ok, Ok, Ok]),
        (&[100.0, 1e3, 1e3], &[1e3, 1e3, 1e3], &[Warning, Ok, Ok]),
        (&[1e3, 1e3, 1e4], &[1e3, 1e3, 1e4], &[Ok, Ok, Skipped]),
    ];
    for (stated, actual, expected) in cases {
        let findings = findings(stated, 0.92, actual, ETHERNET, 0.0).await;
        assert_eq!(levels(&findings), expected, "{findings:#?}");
        for finding in findings.iter().filter(|finding| finding.level == Problem) {
            assert!(
                finding.remedy.as_ref().unwrap().contains("--link 100Mbit"),
                "{finding:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_link_is_overbooked_only_if_more_is_handed_out_than_payload_gets() {
    let vxlan = (IPV4_PAYLOAD - 50.0) / WIRE_BYTES;
    for (share, utilization, advice) in [
        (ETHERNET, 0.92, None),
        (IPV6_PAYLOAD / WIRE_BYTES, 0.92, None),
        (vxlan, 0.88, None),
        (vxlan, 0.92, Some("--utilization 0.88")),
        (ETHERNET, 1.0, Some("--utilization 0.91")),
    ] {
        let findings = findings(&[1e3; 3], utilization, &[1e3; 3], share, 0.015).await;
        let level = if advice.is_some() { Warning } else { Ok };
        assert_eq!(levels(&findings), [level; 3], "{findings:#?}");
        let remedy = findings[0].remedy.as_deref().unwrap_or_default();
        assert!(remedy.ends_with(advice.unwrap_or_default()), "{remedy}");
    }
}
