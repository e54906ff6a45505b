//! Each link's measured rate, against the one that its daemon was given.

mod judge;
mod survey;
#[cfg(test)]
mod tests;

use std::{net::SocketAddrV6, time::Duration};

use convoy_client::{Client, Error, Flow, Host, Status, Submission};
use convoy_scheduler::Rate;

use self::{
    judge::judge,
    survey::{Link, Transfer, survey},
};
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

/// The hosts that can be measured, in order of their links. Reports those that are left out.
pub(super) fn choose<'a>(
    hosts: Vec<&'a Host>,
    were_named: bool,
    report: &mut impl FnMut(Finding),
) -> Vec<&'a Host> {
    let is_busy =
        |host: &&Host| host.sending_mbit.max(host.receiving_mbit) > BUSY_SHARE * host.usable_mbit;
    let (busy, others): (Vec<_>, Vec<_>) = hosts.into_iter().partition(is_busy);
    let is_shared = |host: &&Host| unscheduled::is_notable(host);
    let (shared, mut idle): (Vec<_>, Vec<_>) = others.into_iter().partition(is_shared);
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
    if idle.len() > MAX_HOSTS && !were_named {
        let all = idle.len();
        skip(format!(
            "only {MAX_HOSTS} of {all} hosts are measured; choose others with --host"
        ));
        idle.truncate(MAX_HOSTS);
    }
    // Neighbours in this order have similar links, so that few are held back by their peer.
    idle.sort_by(|a, b| a.link_mbit.total_cmp(&b.link_mbit));
    idle
}

pub(super) async fn check(
    client: &Client,
    hosts: &[&Host],
    timeout: Duration,
    report: &mut impl FnMut(Finding),
) -> Result<(), Error> {
    let links: Vec<Link> = hosts.iter().map(|host| link(host)).collect();
    let measure = async |transfer| measure(client, hosts, transfer, timeout).await;
    let measured = survey(&links, measure).await?;
    for host in 0..hosts.len() {
        report(judge(host, &links, &measured));
    }
    Ok(())
}

fn link(host: &Host) -> Link<'_> {
    let is_ipv6 = host.address.parse::<SocketAddrV6>().is_ok();
    let payload = if is_ipv6 { IPV6_PAYLOAD } else { IPV4_PAYLOAD };
    let payload_share = payload / WIRE_BYTES;
    Link {
        name: &host.name,
        line_rate: host.link_mbit,
        usable: host.usable_mbit,
        payload_share,
    }
}

/// The payload's rate in Mbit/s, from transfers that grow until one lasts long enough.
async fn measure(
    client: &Client,
    hosts: &[&Host],
    transfer: Transfer,
    timeout: Duration,
) -> Result<f64, Error> {
    let wanted = transfer.seconds.min(timeout.as_secs_f64() / 2.0);
    let mut bytes = FIRST_BYTES;
    loop {
        let flow = Flow::generated(
            &hosts[transfer.from].name,
            &hosts[transfer.to].name,
            bytes as u64,
        );
        let submission = Submission::new([flow]).name("doctor: link");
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
