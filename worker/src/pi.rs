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
            writeln!(io::stdout(), "pi = {} after {terms} terms", sum?).map(|()| 0)
        }
        () = orders.reach(Order::Stop) => Ok(signal_code(Signal::TERM.as_raw())),
    }
}

fn leibniz(terms: u64) -> f64 {
    let (mut sum, mut numerator, mut denominator) = (0.0, 4.0, 1.0);
    for _ in 0..terms {
        sum += numerator / denominator;
        (numerator, denominator) = (-numerator, denominator + 2.0);
    }
    sum
}
