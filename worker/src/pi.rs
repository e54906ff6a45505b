//! A batch's built-in task.

use std::io::{self, Write};

use rustix::process::Signal;

use crate::{
    orders::{Order, Orders},
    signal_code,
};

pub(crate) async fn run(terms: u64, orders: Orders) -> io::Result<i32> {
    tokio::select! {
        sum = tokio::task::spawn_blocking(move || leibniz(terms)) => {
            writeln!(io::stdout(), "pi = {} after {terms} terms", sum?)?;
            Ok(0)
        }
        () = orders.reach(Order::Stop) => Ok(signal_code(Signal::TERM.as_raw())),
    }
}

/// 4 − 4/3 + 4/5 − …
fn leibniz(terms: u64) -> f64 {
    let mut sum = 0.0;
    let mut numerator = 4.0;
    let mut denominator = 1.0;
    for _ in 0..terms {
        sum += numerator / denominator;
        numerator = -numerator;
        denominator += 2.0;
    }
    sum
}
