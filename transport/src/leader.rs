//! Finding the one that leads among several coordinators, and the headers that go with that.

use std::{error::Error, time::Duration};

use convoy_control::leadership::Term;
use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{HeaderMap, HeaderValue, uri::PathAndQuery};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Code, Request, Status, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

use crate::{
    channel::{candidate_channel, channel, check_address},
    security::Security,
};

pub const GET_LEADER: &str = "/convoy.v1.Coordinators/GetLeader";
/// On a daemon's call, the latest term that it has followed. On the answer, the leader's.
const TERM: &str = "convoy-term";
/// On an error, that another coordinator is likely to lead within seconds.
const FAILING_OVER: &str = "convoy-failing-over";

/// How long a coordinator holds a call while it knows of no leader that answers.
pub const ELECTION_WAIT: Duration = Duration::from_secs(3);
const SEARCH_TIMEOUT: Duration = ELECTION_WAIT.saturating_add(Duration::from_secs(1));
/// How long the leader has to answer for itself, once a standby has offered to pass calls on.
const LEADER_GRACE: Duration = Duration::from_millis(300);
const MOST_COORDINATORS: usize = 16;

/// A coordinator that leads, or that passes calls on to the one that does.
#[derive(Clone)]
pub struct Found {
    pub address: String,
    pub channel: Channel,
}

/// The addresses in a list such as `a:7400,b:7400`.
pub fn addresses(list: &str) -> impl Iterator<Item = &str> {
    let items = list.split(',').map(str::trim);
    items.filter(|address| !address.is_empty())
}

/// Refuses anything but a list of `HOST:PORT`, and returns it otherwise, without spaces.
pub fn check_addresses(list: &str) -> Result<String, String> {
    let checked: Vec<String> = addresses(list)
        .map(check_address)
        .collect::<Result<_, _>>()?;
    match checked.len() {
        0 => check_address(list),
        1..=MOST_COORDINATORS => Ok(checked.join(",")),
        _ => Err(format!(
            "that is past the limit of {MOST_COORDINATORS} coordinators"
        )),
    }
}

/// Asks all the coordinators in `list` at once, so that one that hangs costs nothing. A lone
/// address is taken as it is.
pub async fn find(list: &str, security: &Security) -> Result<Found, Status> {
    let all: Vec<&str> = addresses(list).collect();
    if let [only] = all[..] {
        return Ok(Found {
            address: only.into(),
            channel: channel(only, security),
        });
    }
    let ask = async |address: &str| {
        let found = Found {
            address: address.into(),
            channel: candidate_channel(address, security),
        };
        let answer = leads(found.channel.clone()).await;
        (found, answer)
    };
    let mut questions: FuturesUnordered<_> = all.into_iter().map(&ask).collect();
    let mut failed: Vec<(String, Status)> = Vec::new();
    let deadline = Instant::now() + SEARCH_TIMEOUT;
    let standby = loop {
        match timeout_at(deadline, questions.next()).await {
            Ok(Some((leader, Ok(true)))) => return Ok(leader),
            Ok(Some((standby, Ok(false)))) => break standby,
            Ok(Some((found, Err(status)))) => failed.push((found.address, status)),
            Ok(None) | Err(_) => return Err(most_telling(failed)),
        }
    };

    // One that was down a moment ago may be the leader that the standby has waited for.
    let again: FuturesUnordered<_> = failed.iter().map(|(address, _)| ask(address)).collect();
    let mut answers = futures_util::stream::select(questions, again);
    let leader = async {
        loop {
            if let (leader, Ok(true)) = answers.next().await? {
                return Some(leader);
            }
        }
    };
    let leader = timeout(LEADER_GRACE, leader).await;
    Ok(leader.ok().flatten().unwrap_or(standby))
}

/// Asks a coordinator whether it leads. One that says no can pass calls on.
async fn leads(channel: Channel) -> Result<bool, Status> {
    let mut grpc = Grpc::new(channel);
    let ready = grpc.ready().await;
    ready.map_err(|error| Status::from_error(error.into()))?;
    // As a message, a `bool` is field 1, which is all of the answer that matters here.
    let codec = ProstCodec::<(), bool>::default();
    let path = PathAndQuery::from_static(GET_LEADER);
    match grpc.unary(Request::new(()), path, codec).await {
        Ok(answer) => Ok(answer.into_inner()),
        // A release that does not know the call has no standbys.
        Err(status) if matches!(status.code(), Code::Unimplemented | Code::PermissionDenied) => {
            Ok(true)
        }
        Err(status) => Err(status),
    }
}

/// A coordinator's own account says more than a connection that failed.
fn most_telling(failed: Vec<(String, Status)>) -> Status {
    let statuses = failed.into_iter().map(|(_, status)| status);
    let best = statuses.max_by_key(|status| (status.source().is_none(), is_failing_over(status)));
    best.unwrap_or_else(|| Status::unavailable(format!("none answered within {SEARCH_TIMEOUT:?}")))
}

pub fn set_term(headers: &mut HeaderMap, term: Term) {
    headers.insert(TERM, HeaderValue::from(term.0));
}

pub fn term_in(headers: &HeaderMap) -> Option<Term> {
    headers.get(TERM)?.to_str().ok()?.parse().ok().map(Term)
}

pub fn mark_failing_over(mut status: Status) -> Status {
    let headers: &mut HeaderMap = status.metadata_mut().as_mut();
    headers.insert(FAILING_OVER, HeaderValue::from(1));
    status
}

pub fn is_failing_over(status: &Status) -> bool {
    status.metadata().contains_key(FAILING_OVER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_type_it() {
        for typed in ["a:1,b:2", "a:1, b:2", " a:1 ,b:2,"] {
            assert_eq!(check_addresses(typed).as_deref(), Ok("a:1,b:2"));
        }
        let too_many = "a:1,".repeat(MOST_COORDINATORS + 1);
        let refused = [
            ("", "not an address"),
            (",", "not an address"),
            ("a:1,b", "\"b\" is not an address"),
            ("a:1 b:2", "not an address"),
            (&too_many, "limit of 16"),
        ];
        for (typed, cause) in refused {
            let error = check_addresses(typed).unwrap_err();
            assert!(error.contains(cause), "{typed:?}: {error}");
        }
    }
}
