//! Checked conversions between the generated types and Convoy's own.

mod coflows;
mod copies;
mod direct;
mod hosts;
mod job_state;
mod jobs;
mod released;
mod settings;
mod sync;
mod terms;
mod workers;

use std::time::Duration;

use convoy_control::{FailureCode, Refusal, Token};
use tonic::Status;

#[doc(hidden)]
pub use self::job_state::{job_logs, job_state, job_summary};
pub use self::settings::configured;
#[doc(hidden)]
pub use self::terms::read_priority;

pub fn refused(refusal: Refusal) -> Status {
    match refusal {
        Refusal::Invalid(why) => Status::invalid_argument(why),
        Refusal::NotFound(why) | Refusal::HostAbsent(why) => Status::not_found(why),
        Refusal::Conflict(why) => Status::failed_precondition(why),
        Refusal::NameTaken(why) => Status::already_exists(why),
        Refusal::Limit(why) => Status::out_of_range(why),
    }
}

pub fn token(bytes: &[u8]) -> Result<Token, Status> {
    let bytes = bytes.try_into();
    bytes
        .map(Token)
        .map_err(|_| Status::invalid_argument("a token has 16 bytes"))
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// A time of submission, as a `submitted_ns` field holds it.
#[doc(hidden)]
pub fn nanos(submitted: Duration) -> u64 {
    submitted.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The time in a `submitted_ns` field, if it is set.
#[doc(hidden)]
pub fn submitted(nanos: u64) -> Option<Duration> {
    (nanos > 0).then(|| Duration::from_nanos(nanos))
}

fn failure_number(code: Option<FailureCode>) -> i32 {
    code.map_or(0, |code| code as i32)
}

fn each<A, B>(items: Vec<A>, convert: impl FnMut(A) -> B) -> Vec<B> {
    items.into_iter().map(convert).collect()
}

fn try_each<A, B>(
    items: Vec<A>,
    convert: impl FnMut(A) -> Result<B, Status>,
) -> Result<Vec<B>, Status> {
    items.into_iter().map(convert).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1;

    #[test]
    fn failure_codes_have_the_same_numbers_and_names_as_in_the_api() {
        for number in 1..100 {
            let in_api = v1::FailureCode::try_from(number)
                .ok()
                .map(|code| format!("{code:?}"));
            let own = FailureCode::from_repr(number).map(|code| format!("{code:?}"));
            assert_eq!(in_api, own, "{number}");
        }
    }
}
