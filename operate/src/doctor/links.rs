//! Each link's measured rate, against the one that its daemon was given.

mod judge;
mod survey;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::SocketAddrV6, time::Duration};

use convoy_client::{Client, Error, Flow, Host, Rack, Status, Submission};
use convoy_scheduler::Rate;

use self::{
    judge::judge,
    survey::{Link, Transfer, survey},
};
pub(super) use self::{judge::line_rate, survey::is_much_lower};
use super::{
    finding::{Finding, Level, host_names},
    trial::trial,
    unscheduled,
};

/// The most hosts measured, unless the user names them.
const MAX_HOSTS: usize = 16;
/// A host with this share of a port granted is in use.
const BUSY_SHARE: f64 = 0.05;

/// A packet of 1,500 bytes takes this many on Ethernet, with its header, checksum, preamble and
/// gap.
const WIRE_BYTES: f64 = 1538.0;
/// The payload of such a packet, after the headers of IP and of TCP with timestamps.
const IPV4_PAYLOAD: f64 = 1448.0;
const IPV6_PAYLOAD: f64 = 1428.0;

/// Short enough for a link of a few Mbit/s.
const FIRST_BYTES: f64 = 250_000.0;
/// The next transfer aims this far past the time wanted, so that it is seldom just short of it.
const OVERSHOOT: f64 = 1.4;
/// A very short transfer says little of the rate, so the next is at most this many times as large.
const MAX_GROWTH: f64 = 50.0;

pub(super) fn is_busy(host: &Host) -> bool {
    host.sending_mbit.max(host.receiving_mbit) > BUSY_SHARE * host.usable_mbit
}

/// The hosts that can be measured. Reports those that are left out.
pub(super) fn idle<'a>(hosts: Vec<&'a Host>, report: &mut impl FnMut(Finding)) -> Vec<&'a Host> {
    let (busy, others): (Vec<_>, Vec<_>) = hosts.into_iter().partition(|host| is_busy(host));
    let is_shared = |host: &&Host| unscheduled::is_notable(host);
    let (shared, idle): (Vec<_>, Vec<_>) = others.into_iter().partition(is_shared);
    let mut skip = |detail: String| report(Finding::new(Level::Skipped, "link", detail));
    if !busy.is_empty() {
        let busy = host_names(busy);
        skip(format!(
            "{busy}: carrying coflows, which a measurement would disturb"
        ));
    }
    if !shared.is_empty() {
        let shared = host_names(shared);
        skip(format!(
            "{shared}: carrying unscheduled traffic, which would pass for a slow link"
        ));
    }
    if idle.len() < 2 {
        skip("measuring takes two idle hosts that can reach each other".into());
        return Vec::new();
    }
    idle
}

/// Groups of hosts that no uplink should hold back from each other, each in order of their links.
pub(super) fn groups<'a>(
    mut idle: &[&'a Host],
    racks: &[Rack],
    were_named: bool,
    report: &mut impl FnMut(Finding),
) -> Vec<Vec<&'a Host>> {
    let mut skip = |detail: String| report(Finding::new(Level::Skipped, "link", detail));
    if idle.len() > MAX_HOSTS && !were_named {
        let all = idle.len();
        skip(format!(
            "only {MAX_HOSTS} of {all} hosts are measured; choose others with --host"
        ));
        idle = &idle[..MAX_HOSTS];
    }
    let mut by_rack = BTreeMap::<_, Vec<&Host>>::new();
    for &host in idle {
        by_rack.entry(&host.rack).or_default().push(host);
    }
    let mut groups = Vec::new();
    let mut loose = Vec::new();
    let mut alone = Vec::new();
    for (rack, hosts) in by_rack {
        let known = racks
            .iter()
            .find(|known| Some(&known.name) == rack.as_ref());
        let uplink = known.and_then(|rack| rack.uplink.as_ref());
        match (rack, &hosts[..]) {
            (Some(_), [_, _, ..]) => groups.push(hosts),
            (_, [host]) if uplink.is_some_and(|uplink| uplink.link_mbit < host.link_mbit) => {
                alone.extend(hosts);
            }
            _ => loose.extend(hosts),
        }
    }
    if loose.len() > 1 {
        groups.push(loose);
    } else {
        alone.extend(loose);
    }
    if !alone.is_empty() {
        let alone = host_names(alone);
        skip(format!("{alone}: no other idle host is in the same rack"));
    }
    for group in &mut groups {
        // Neighbours in this order have similar links, so that few are held back by their peer.
        group.sort_by(|a, b| a.link_mbit.total_cmp(&b.link_mbit));
    }
    groups
}

pub(super) async fn check(
    client: &Client,
    hosts: &[&Host],
    timeout: Duration,
    report: &mut impl FnMut(Finding),
) -> Result<(), Error> {
    let links: Vec<Link> = hosts.iter().map(|host| link(host)).collect();
    let measure = async |transfer: Transfer| {
        let pair = [hosts[transfer.from], hosts[transfer.to]];
        measure(client, &[pair], transfer.seconds, timeout).await
    };
    let measured = survey(&links, measure).await?;
    for host in 0..hosts.len() {
        report(judge(host, &links, &measured));
    }
    Ok(())
}

/// The share of the host's line rate that payload has on plain Ethernet.
pub(super) fn payload_share(host: &Host) -> f64 {
    let is_ipv6 = host.address.parse::<SocketAddrV6>().is_ok();
    let payload = if is_ipv6 { IPV6_PAYLOAD } else { IPV4_PAYLOAD };
    payload / WIRE_BYTES
}

fn link(host: &Host) -> Link<'_> {
    Link {
        name: &host.name,
        line_rate: host.link_mbit,
        usable: host.usable_mbit,
        payload_share: payload_share(host),
    }
}

/// The payload's rate in Mbit/s, from each pair's first host to its second, all at once. Transfers
/// grow until one lasts for `seconds`.
pub(super) async fn measure(
    client: &Client,
    pairs: &[[&Host; 2]],
    seconds: f64,
    timeout: Duration,
) -> Result<f64, Error> {
    let wanted = seconds.min(timeout.as_secs_f64() / 2.0);
    let mut bytes = FIRST_BYTES;
    loop {
        let each = (bytes / pairs.len() as f64) as u64;
        let flow = |[from, to]: &[&Host; 2]| Flow::generated(&from.name, &to.name, each);
        let submission = Submission::new(pairs.iter().map(flow)).name("doctor: link");
        let result = trial(client, submission, timeout).await?;
        let seconds = match (result.status, result.cct_ms) {
            (_, Some(cct_ms)) => cct_ms / 1e3,
            (Status::Cancelled, _) => timeout.as_secs_f64(),
            _ => return Err(Error::Refused(result.reason.unwrap_or_default())),
        };
        if seconds >= wanted {
            return Ok(Rate(bytes / seconds).as_mbit());
        }
        bytes *= (OVERSHOOT * wanted / seconds).min(MAX_GROWTH);
    }
}
