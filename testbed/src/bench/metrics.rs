//! The coordinator's own account of how long things took.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::Error;
use crate::Plan;

/// Where a coordinator serves its metrics.
pub(super) struct Metrics(SocketAddr);

/// Times, as a histogram.
#[derive(Debug, Default)]
pub(super) struct Times {
    seconds: f64,
    count: f64,
    /// Each bucket's bound in seconds, and how many times were no longer.
    buckets: Vec<(f64, f64)>,
}

impl Metrics {
    /// Has the plan's coordinator serve them on a free port of loopback.
    pub(super) fn add_to(plan: &mut Plan) -> io::Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let flags = ["--http".to_owned(), address.to_string()];
        plan.coordinator_flags.extend(flags);
        Ok(Self(address))
    }

    pub(super) async fn rounds(&self) -> Result<Times, Error> {
        self.times("convoy_round_duration_seconds").await
    }

    pub(super) async fn arrivals(&self) -> Result<Times, Error> {
        self.times("convoy_arrival_duration_seconds").await
    }

    async fn times(&self, metric: &str) -> Result<Times, Error> {
        let mut stream = TcpStream::connect(self.0).await?;
        let request = format!("GET /metrics HTTP/1.0\r\nHost: {}\r\n\r\n", self.0);
        stream.write_all(request.as_bytes()).await?;
        let mut text = String::new();
        stream.read_to_string(&mut text).await?;
        let lacking = || Error::Failed(format!("the coordinator has no metric {metric}"));
        Times::parse(&text, metric).ok_or_else(lacking)
    }
}

impl Times {
    fn parse(text: &str, metric: &str) -> Option<Self> {
        let mut times = Self::default();
        for line in text.lines().filter_map(|line| line.strip_prefix(metric)) {
            let (name, value) = line.split_once(' ')?;
            let value = value.parse().ok()?;
            match name {
                "_sum" => times.seconds = value,
                "_count" => times.count = value,
                bucket => {
                    let bound = bucket.split('"').nth(1)?.parse().ok()?;
                    times.buckets.push((bound, value));
                }
            }
        }
        (!times.buckets.is_empty()).then_some(times)
    }

    pub(super) fn since(mut self, earlier: &Self) -> Self {
        self.seconds -= earlier.seconds;
        self.count -= earlier.count;
        for ((_, count), (_, before)) in self.buckets.iter_mut().zip(&earlier.buckets) {
            *count -= before;
        }
        self
    }

    pub(super) fn mean_ms(&self) -> f64 {
        1e3 * self.seconds / self.count
    }

    /// A time that this share of them did not exceed: a bucket's bound, or else their sum.
    pub(super) fn bound_ms(&self, share: f64) -> f64 {
        let buckets = self.buckets.iter();
        let holding = buckets.filter(|&&(_, count)| count >= share * self.count);
        1e3 * holding.fold(self.seconds, |least, &(bound, _)| least.min(bound))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(seconds: f64, [fast, middling, all]: [u32; 3]) -> Times {
        let text = format!(
            "# TYPE work histogram\n\
             work_sum {seconds}\n\
             work_count {all}\n\
             work_bucket{{le=\"0.25\"}} {fast}\n\
             work_bucket{{le=\"0.5\"}} {middling}\n\
             work_bucket{{le=\"+Inf\"}} {all}\n"
        );
        Times::parse(&text, "work").unwrap()
    }

    #[test]
    fn only_the_times_between_two_readings_count() {
        let between = times(10.0, [4, 5, 6]).since(&times(9.0, [1, 1, 2]));
        assert_eq!(between.mean_ms(), 250.0);
        assert_eq!(
            [0.75, 1.0].map(|share| between.bound_ms(share)),
            [250.0, 500.0]
        );
    }
}
