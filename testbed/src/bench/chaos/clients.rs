//! A client on each host, which is cut off whenever its host is.

use convoy_client::Client;
use tokio::{runtime, sync::oneshot};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use crate::{LocalCluster, Node, bench::Error};

pub(super) struct HostClient {
    /// Its calls work from any thread, but attaching to a stream needs [`Self::spawn`].
    pub(super) client: Client,
    runtime: runtime::Handle,
    _stop_thread: DropGuard,
}

impl HostClient {
    pub(super) async fn start(cluster: &LocalCluster, host: usize) -> Result<Self, Error> {
        let stop = CancellationToken::new();
        let _stop_thread = stop.clone().drop_guard();
        let (sender, started) = oneshot::channel();
        let run = move || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| {
                let _ = sender.send(runtime.handle().clone());
                runtime.block_on(stop.cancelled());
            })
        };
        super::faults::network(cluster)?.spawn(Node::Host(host), run)?;
        let runtime = started
            .await
            .map_err(|_| Error::Failed(format!("cannot run a client on host {host}")))?;

        let coordinator = cluster.address(Node::Coordinator).to_owned();
        let connect = async move { Client::connect(&coordinator).await };
        Ok(Self {
            client: runtime.spawn(connect).await??,
            runtime,
            _stop_thread,
        })
    }

    /// Runs `work` where its sockets belong to this host.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> AbortOnDropHandle<T> {
        AbortOnDropHandle::new(self.runtime.spawn(work))
    }
}
