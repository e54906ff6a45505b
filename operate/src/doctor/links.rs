//! Each link's measured rate, against the one that its daemon was given.
//!
//! A transfer shows that both of its ports are at least that fast. So a port that looks slow is tried again with
//! the fastest peer, and is blamed outright only if that peer has been seen to go faster.

use std::time::Duration;

use convoy_client::{Client, Error, Flow, Host, Status, Submission};
use convoy_scheduler::Rate;

use super::{Finding, Level, Options, names, trial};

/// The most hosts measured, unless the user names them.
const HOSTS: usize = 16;
/// TCP's payload as a share of the line rate, with 1,500-byte packets.
const PAYLOAD_SHARE: f64 = 0.956;
/// One rate counts as lower than another below this share of it.
const SHORT: f64 = 0.85;
/// Transfers grow until one takes `ENOUGH` seconds, so that starting up counts for little.
const ENOUGH: f64 = 0.5;
const FIRST_BYTES: f64 = 250_000.0;
const MOST_GROWTH: f64 = 50.0;
/// A host with this share of a port granted is in use.
const BUSY: f64 = 0.05;

const UP: usize = 0;
const DOWN: usize = 1;

/// The highest line rate that a port has shown, in Mbit/s, and the host at the other end.
#[derive(Clone, Copy, Default)]
struct Best {
    rate: f64,
    peer: usize,
}

pub(super) async fn check(
    client: &Client,
    hosts: &[&Host],
    options: &Options,
    report: &mut impl FnMut(Finding),
) -> Result<(), Error> {
    let (busy, mut hosts): (Vec<&Host>, Vec<&Host>) = hosts
        .iter()
        .partition(|host| host.sending_mbit.max(host.receiving_mbit) > BUSY * host.usable_mbit);
    let mut skip = |detail: String| report(Finding::new(Level::Skipped, "link", detail));
    if !busy.is_empty() {
        skip(format!(
            "{}: carrying coflows, which a measurement would disturb",
            names(busy.iter().map(|host| &*host.name))
        ));
    }
    if hosts.len() < 2 {
        skip("measuring takes two idle hosts that can reach each other".into());
        return Ok(());
    }
    if hosts.len() > HOSTS && options.hosts.is_empty() {
        skip(format!(
            "only {HOSTS} of {} hosts are measured; choose others with --host",
            hosts.len()
        ));
        hosts.truncate(HOSTS);
    }
    // Neighbours in this order have similar links, so that few are held back by their peer.
    hosts.sort_by(|a, b| a.link_mbit.total_cmp(&b.link_mbit));
    let links: Vec<f64> = hosts.iter().map(|host| host.link_mbit).collect();
    let measure = async |from: usize, to: usize| {
        measure(client, hosts[from], hosts[to], options.timeout).await
    };
    let best = survey(&links, measure).await?;
    let names: Vec<&str> = hosts.iter().map(|host| &*host.name).collect();
    (0..hosts.len()).for_each(|host| report(judge(host, &names, &links, &best)));
    Ok(())
}

/// One transfer at a time, so that they share no port, switch or CPU.
async fn survey(
    links: &[f64],
    measure: impl AsyncFn(usize, usize) -> Result<f64, Error>,
) -> Result<Vec<[Best; 2]>, Error> {
    let count = links.len();
    let mut best = vec![[Best::default(); 2]; count];
    let run = async |best: &mut [[Best; 2]], from: usize, to: usize| {
        let rate = measure(from, to).await?;
        for (host, side, peer) in [(from, UP, to), (to, DOWN, from)] {
            // Between two like results, the later peer is the better witness.
            let old = best[host][side].rate;
            if rate >= SHORT * old {
                best[host][side] = Best {
                    rate: rate.max(old),
                    peer,
                };
            }
        }
        Ok::<_, Error>(())
    };
    for from in 0..count {
        run(&mut best, from, (from + 1) % count).await?;
    }
    for (host, side) in (0..count).flat_map(|host| [(host, UP), (host, DOWN)]) {
        let own = best[host][side];
        let speed = |peer: &usize| best[*peer][1 - side].rate;
        let others = (0..count).filter(|&peer| peer != host && peer != own.peer);
        let peer = others
            .max_by(|a, b| speed(a).total_cmp(&speed(b)))
            .unwrap_or(own.peer);
        if own.rate < SHORT * links[host] {
            let (from, to) = if side == UP {
                (host, peer)
            } else {
                (peer, host)
            };
            run(&mut best, from, to).await?;
        }
    }
    Ok(best)
}

/// The line rate from one host to another, in Mbit/s.
async fn measure(client: &Client, from: &Host, to: &Host, timeout: Duration) -> Result<f64, Error> {
    let mut bytes = FIRST_BYTES;
    loop {
        let flow = Flow::generated(&from.name, &to.name, bytes as u64);
        let result = trial(
            client,
            Submission::new([flow]).name("doctor: link"),
            timeout,
        )
        .await?;
        let seconds = match (result.status, result.cct_ms) {
            (_, Some(cct)) => cct / 1e3,
            (Status::Cancelled, _) => timeout.as_secs_f64().max(ENOUGH),
            _ => return Err(Error::Refused(result.reason.unwrap_or_default())),
        };
        if seconds >= ENOUGH {
            return Ok(Rate(bytes / seconds / PAYLOAD_SHARE).as_mbit());
        }
        bytes *= (1.4 * ENOUGH / seconds).min(MOST_GROWTH);
    }
}

fn judge(host: usize, names: &[&str], links: &[f64], best: &[[Best; 2]]) -> Finding {
    let (name, link, [up, down]) = (names[host], links[host], best[host]);
    let shown = |mbit: f64| Rate::mbit(significant(mbit, 3));
    let seen = format!(
        "{name} is set to {}, and measures {} up and {} down",
        Rate::mbit(link),
        shown(up.rate),
        shown(down.rate)
    );
    let (side, Best { rate, peer }) = if up.rate <= down.rate {
        (UP, up)
    } else {
        (DOWN, down)
    };
    let set = format!(
        "start {name}'s daemon with --link {}",
        Rate::mbit(significant(rate, 2))
    );
    let finding = |level, cause: &str| Finding::new(level, "link", format!("{seen}{cause}"));
    if link < SHORT * rate {
        finding(Level::Warning, ", so Convoy leaves part of it unused")
            .remedy(format!("unless that is meant, {set}"))
    } else if rate >= SHORT * link {
        finding(Level::Ok, "")
    } else if rate < SHORT * best[peer][1 - side].rate {
        finding(Level::Problem, ", so Convoy hands out more than there is").remedy(set)
    } else if rate >= SHORT * links[peer] {
        finding(
            Level::Skipped,
            &format!(", but its peer {} is no faster", names[peer]),
        )
    } else {
        let cause = format!(
            ", so Convoy hands out more than it, {} or the path between them carries",
            names[peer]
        );
        finding(Level::Problem, &cause)
            .remedy(format!("{set}, or with more --threads if it fills a core"))
    }
}

fn significant(value: f64, digits: i32) -> f64 {
    let unit = 10f64.powi(value.log10().floor() as i32 + 1 - digits);
    (value / unit).round() * unit
}

#[cfg(test)]
mod tests {
    use super::{Level::*, *};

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
        for (links, actual, expected) in cases {
            let best = survey(links, async |from, to| {
                Result::Ok(actual[from].min(actual[to]))
            })
            .await
            .unwrap();
            let findings: Vec<_> = (0..links.len())
                .map(|host| judge(host, &["a", "b", "c", "d"], links, &best))
                .collect();
            assert_eq!(
                findings
                    .iter()
                    .map(|finding| finding.level)
                    .collect::<Vec<_>>(),
                expected,
                "{findings:#?}"
            );
            for finding in findings.iter().filter(|finding| finding.level == Problem) {
                assert!(
                    finding.remedy.as_ref().unwrap().contains("--link 100Mbit"),
                    "{finding:?}"
                );
            }
        }
    }
}
