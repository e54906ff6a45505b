//! Says whether a link is as its daemon was told. Rates are Mbit/s.
//!
//! A slow port is blamed outright only if its peer has been seen to go faster.

use convoy_scheduler::Rate;

use super::survey::{Direction, Link, Ports, is_much_lower};
use crate::doctor::finding::{Finding, Level};

/// The share of a link to leave for control traffic and acknowledgements, as the default does.
const HEADROOM: f64 = 0.02;

pub(super) fn judge(host: usize, links: &[Link<'_>], measured: &[Ports]) -> Finding {
    let link = &links[host];
    let name = link.name;
    let up = measured[host][Direction::Up];
    let down = measured[host][Direction::Down];
    let line_rate = |payload: f64, digits| line_rate(payload, link.payload_share, digits);
    let seen = format!(
        "{name} is set to {}, and measures {} up and {} down",
        Rate::mbit(link.line_rate),
        line_rate(up.rate, 3),
        line_rate(down.rate, 3)
    );
    let finding = |level, cause: &str| Finding::new(level, "link", format!("{seen}{cause}"));

    let slower = if up.rate <= down.rate {
        Direction::Up
    } else {
        Direction::Down
    };
    let best = measured[host][slower];
    let rate = best.rate;
    let peer = &links[best.peer];
    let peer_rate = measured[best.peer][slower.opposite()].rate;
    let set_link = format!("start {name}'s daemon with --link {}", line_rate(rate, 2));

    if is_much_lower(link.expected(), rate) {
        let remedy = format!("unless that is meant, {set_link}");
        return finding(Level::Warning, ", so Convoy leaves part of it unused").remedy(remedy);
    }
    if !is_much_lower(rate, link.expected()) {
        let is_peer_the_limit = peer.expected() < link.usable && peer.line_rate < link.line_rate;
        if rate >= link.usable || is_peer_the_limit {
            return finding(Level::Ok, "");
        }
        let carried = rate / link.line_rate;
        let cause = format!(
            ", so payload gets {:.1}% of it and Convoy hands out {:.1}%",
            100.0 * carried,
            100.0 * link.usable / link.line_rate
        );
        let remedy = format!(
            "if a tunnel or small packets take the rest, \
             start {name}'s daemon with --utilization {:.2}",
            carried - HEADROOM
        );
        return finding(Level::Warning, &cause).remedy(remedy);
    }
    if is_much_lower(rate, peer_rate) {
        return finding(Level::Problem, ", so Convoy hands out more than there is")
            .remedy(set_link);
    }
    if !is_much_lower(rate, peer.expected()) {
        let cause = format!(", but its peer {} is no faster", peer.name);
        return finding(Level::Skipped, &cause);
    }
    let cause = format!(
        ", so Convoy hands out more than it, {} or the path between them carries",
        peer.name
    );
    let remedy = format!("{set_link}, or with more --threads if it fills a core");
    finding(Level::Problem, &cause).remedy(remedy)
}

/// The line rate that carries `payload`, to a number of significant digits.
pub(in crate::doctor) fn line_rate(payload: f64, payload_share: f64, digits: i32) -> Rate {
    let exact = payload / payload_share;
    let unit = 10f64.powi(exact.log10().floor() as i32 + 1 - digits);
    Rate::mbit((exact / unit).round() * unit)
}
