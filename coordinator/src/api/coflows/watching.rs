//! Following a coflow for a client, until it has a result.

use std::time::Duration;

use convoy_control::CoflowView;
use convoy_proto::v1;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::watch;
use tonic::Status;

use super::Subject;
use crate::{api::caller::Caller, driver::StateHandle};

const DEFAULT_INTERVAL: Duration = Duration::from_millis(200);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// The coflow as it is now, and then each time that it has changed.
pub(super) async fn watch(
    state: &StateHandle,
    caller: Caller,
    request: v1::WatchRequest,
) -> Result<impl Stream<Item = CoflowView> + use<>, Status> {
    let subject = Subject::new(caller, request.id, request.submitted_ns, 0);
    let begun = state.call(move |driver, now| {
        let id = subject.verify(&mut driver.state.cluster, now)?;
        let is_running = driver.state.cluster.is_running(id);
        let result = is_running.then(|| driver.waiters.coflow_result(id));
        Ok((driver.state.cluster.view(id)?, result))
    });
    let (first, result) = begun.await?;
    let interval = match request.interval_ms {
        0 => DEFAULT_INTERVAL,
        millis => Duration::from_millis(millis.into()).max(SHORTEST_INTERVAL),
    };
    let watch = Watch {
        state: state.clone(),
        interval,
        result,
        last: first.clone(),
    };
    Ok(stream::iter([first]).chain(stream::unfold(watch, Watch::next)))
}

/// One client's watch on a coflow.
struct Watch {
    state: StateHandle,
    interval: Duration,
    /// Nothing once the client has been sent the result.
    result: Option<watch::Receiver<Option<CoflowView>>>,
    last: CoflowView,
}

impl Watch {
    /// Waits for the coflow to change: for its progress until the interval is up, and for its
    /// result no longer than it takes.
    async fn next(mut self) -> Option<(CoflowView, Self)> {
        let id = self.last.summary.id;
        loop {
            let result = self.result.as_mut()?;
            let view = match tokio::time::timeout(self.interval, result.changed()).await {
                Ok(_) => result.borrow().clone()?,
                Err(_) => {
                    let view = self
                        .state
                        .call(move |driver, _| driver.state.cluster.view(id));
                    view.await.ok()?
                }
            };
            if view.summary.status != convoy_control::Status::Running {
                self.result = None;
            }
            if view != self.last {
                self.last = view.clone();
                return Some((view, self));
            }
        }
    }
}
