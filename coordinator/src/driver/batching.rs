//! Passes calls to the state's thread in batches, since waking it costs more than a report does.

use std::{sync::mpsc, time::Duration};

use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, timeout_at},
};

use super::{
    CALLS_PER_TICK,
    handle::{Call, Input},
};

/// So many routine calls in one window are a crowd. Fewer cost too little to be worth holding.
const CROWD: usize = 32;
const WINDOW: Duration = Duration::from_millis(10);
/// How long a crowd's routine calls wait for more. Timers measure no shorter time.
const HOLD: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// The call is passed on at once, with all that came before it.
    Prompt,
    /// The call may be held while there is a crowd.
    Routine,
}

pub(super) type Queued = (Call, Urgency);

/// Tells when routine calls are many.
struct Crowd {
    window_end: Instant,
    calls_in_window: usize,
    lasts_until: Instant,
}

impl Crowd {
    fn new(now: Instant) -> Self {
        Self {
            window_end: now,
            calls_in_window: 0,
            lasts_until: now,
        }
    }

    fn note(&mut self, routine_calls: usize, now: Instant) {
        if now >= self.window_end {
            self.window_end = now + WINDOW;
            self.calls_in_window = 0;
        }
        self.calls_in_window += routine_calls;
        if self.calls_in_window >= CROWD {
            self.lasts_until = self.window_end + WINDOW;
        }
    }

    fn is_there(&self, now: Instant) -> bool {
        now < self.lasts_until
    }
}

/// This task's turn comes after those of the connections that were ready with a batch's first call.
pub(super) async fn hand_over(mut queued: UnboundedReceiver<Queued>, inputs: mpsc::Sender<Input>) {
    let mut crowd = Crowd::new(Instant::now());
    let mut batch = Vec::new();
    while queued.recv_many(&mut batch, CALLS_PER_TICK).await > 0 {
        let now = Instant::now();
        if crowd.is_there(now) {
            // Running out of time is the usual end of a hold.
            let _ = timeout_at(now + HOLD, gather(&mut queued, &mut batch)).await;
        }
        crowd.note(batch.iter().filter(|call| is_routine(call)).count(), now);

        let calls = batch.drain(..).map(|(call, _)| call).collect();
        if inputs.send(Input::Calls(calls)).is_err() {
            return;
        }
    }
}

/// Adds to a batch until it is full or has a prompt call.
async fn gather(queued: &mut UnboundedReceiver<Queued>, batch: &mut Vec<Queued>) {
    let mut checked = 0;
    while checked < batch.len() && batch[checked..].iter().all(is_routine) {
        checked = batch.len();
        queued.recv_many(batch, CALLS_PER_TICK - checked).await;
    }
}

fn is_routine((_, urgency): &Queued) -> bool {
    *urgency == Urgency::Routine
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::mpsc::unbounded_channel;

    use super::{Urgency::*, *};

    #[test]
    fn a_few_hosts_never_make_a_crowd() {
        let mut now = Instant::now();
        let mut crowd = Crowd::new(now);
        for _ in 0..100 {
            crowd.note(CROWD - 1, now);
            assert!(!crowd.is_there(now));
            now += WINDOW;
        }
    }

    #[test]
    fn a_crowd_lasts_through_the_next_window_and_no_longer() {
        let start = Instant::now();
        let mut crowd = Crowd::new(start);
        crowd.note(CROWD - 1, start);
        crowd.note(1, start + HOLD);
        crowd.note(1, start + WINDOW);
        assert!(crowd.is_there(start + WINDOW + HOLD));
        assert!(!crowd.is_there(start + 2 * WINDOW));
    }

    /// The size of the batch, and whether it is still held.
    fn gathered(first: Urgency, others: &[Urgency]) -> (usize, bool) {
        let call = |urgency| -> Queued { (Box::new(|_, _| ()), urgency) };
        let (calls, mut queued) = unbounded_channel();
        for &urgency in others {
            calls.send(call(urgency)).unwrap();
        }
        let mut batch = vec![call(first)];
        let is_held = gather(&mut queued, &mut batch).now_or_never().is_none();
        (batch.len(), is_held)
    }

    #[test]
    fn a_batch_is_held_until_it_is_full_or_has_a_prompt_call() {
        assert_eq!(gathered(Routine, &[Routine, Routine]), (3, true));
        assert_eq!(gathered(Prompt, &[]), (1, false));
        assert_eq!(gathered(Routine, &[Routine, Prompt]), (3, false));
        let too_many = [Routine; CALLS_PER_TICK];
        assert_eq!(gathered(Routine, &too_many), (CALLS_PER_TICK, false));
    }
}
