//! The daemon's orders.

use std::{io, thread};

use tokio::sync::watch;

/// Each implies those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Order {
    Run,
    /// Make no new tuples, and process those that are under way.
    Drain,
    Stop,
    /// Standard input has closed.
    Die,
}

#[derive(Clone)]
pub(crate) struct Orders(watch::Receiver<Order>);

impl Orders {
    /// Reads them from standard input.
    pub(crate) fn follow() -> Self {
        let (sender, receiver) = watch::channel(Order::Run);
        thread::spawn(move || {
            for line in io::stdin().lines().map_while(Result::ok) {
                sender.send_replace(line.parse().unwrap_or(Order::Stop));
            }
            sender.send_replace(Order::Die);
        });
        Self(receiver)
    }

    /// Waits for `order`, or one that implies it.
    pub(crate) async fn reach(&self, order: Order) {
        // The sender goes only after the last order.
        let _ = self.0.clone().wait_for(|&current| current >= order).await;
    }
}
