//! This host's workers: orders from the coordinator, and updates for it. The workers carry on while
//! it is away.

mod output;
mod process;
mod table;
mod tail;

use std::{
    convert::Infallible,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use convoy_proto::{
    MESSAGE_LIMIT,
    v1::{WorkerNews, WorkerOrder, daemon_workers_client::DaemonWorkersClient, worker_order::Step},
};
use convoy_transport::describe;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, transport::Channel};

pub use self::process::WorkerConfig;
use self::table::Table;

/// The pause after a call that ended while its connection lasted.
const RETRY: Duration = Duration::from_millis(500);
/// How long output may wait to be sent. Exits and reports go at once.
const OUTPUT_DELAY: Duration = Duration::from_millis(100);
/// Updates share their connection with the sync, so they go in messages of about this size.
const MESSAGE_BYTES: usize = 64 << 10;
/// For the same reason, they go at no more than 4 MB/s.
const TIME_PER_BYTE: Duration = Duration::from_nanos(250);

pub(crate) struct Workers {
    host: String,
    config: WorkerConfig,
    /// The tenants whose commands are run.
    exec_tenants: Vec<String>,
    root: Option<PathBuf>,
    table: Arc<Table>,
}

impl Workers {
    pub(crate) fn new(
        host: &str,
        config: &WorkerConfig,
        exec_tenants: Vec<String>,
        root: Option<PathBuf>,
    ) -> Arc<Self> {
        Arc::new(Self {
            host: host.to_owned(),
            config: config.clone(),
            exec_tenants,
            root,
            table: Arc::default(),
        })
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.table.is_empty()
    }

    /// Takes orders over a session's connection, for as long as it is polled.
    pub(crate) async fn serve(
        self: Arc<Self>,
        channel: Channel,
        data_port: SocketAddr,
    ) -> Infallible {
        let data_port = from_this_host(data_port);
        loop {
            let (sender, updates) = mpsc::channel(1);
            // The channel is new, so it has room.
            let _ = sender.try_send(self.hello());
            tokio::select! {
                () = self.send_updates(sender) => {}
                Err(status) = self.take_orders(channel.clone(), updates, data_port) => {
                    tracing::debug!("cannot take workers: {}", describe(&status));
                }
            }
            sleep(RETRY).await;
        }
    }

    /// Lists the workers, and has all about them sent again.
    fn hello(&self) -> WorkerNews {
        WorkerNews {
            host: self.host.clone(),
            allow_exec: self.config.allow_exec,
            exec_tenants: self.exec_tenants.clone(),
            counts_words: self.root.is_some(),
            workers: self.table.resend_all(),
        }
    }

    async fn take_orders(
        &self,
        channel: Channel,
        updates: mpsc::Receiver<WorkerNews>,
        data_port: SocketAddr,
    ) -> Result<Infallible, Status> {
        let mut client = DaemonWorkersClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT);
        let response = client.supervise(ReceiverStream::new(updates)).await?;
        let mut orders = response.into_inner();
        while let Some(order) = orders.message().await? {
            match order.step() {
                Step::Start => self.start(order, data_port),
                Step::Forget => self.table.remove(order.id),
                step => self.table.advance(order.id, step),
            }
            // Starting a process holds the thread for a moment, so flows get a turn in between.
            tokio::task::yield_now().await;
        }
        Err(Status::unavailable("it ended the call"))
    }

    fn start(&self, order: WorkerOrder, data_port: SocketAddr) {
        let steps = self.table.insert(order.id, order.output_limit as usize);
        let command = process::command(&self.config, self.root.as_deref(), data_port);
        tokio::spawn(process::supervise(
            self.table.clone(),
            command,
            order,
            steps,
        ));
    }

    /// Returns once the call has ended.
    async fn send_updates(&self, sender: mpsc::Sender<WorkerNews>) {
        loop {
            if self.is_idle() {
                self.table.urgent_update().await;
            } else {
                let _ = timeout(OUTPUT_DELAY, self.table.urgent_update()).await;
            }
            let mut unsent = self.table.unsent();
            while !unsent.is_empty() {
                let (message, bytes) = self.next_message(&mut unsent);
                if sender.send(message).await.is_err() {
                    return;
                }
                if bytes > 0 {
                    sleep(TIME_PER_BYTE * bytes as u32).await;
                }
            }
        }
    }

    /// Takes workers off `unsent` until their updates fill a message. Also returns its size.
    fn next_message(&self, unsent: &mut Vec<u64>) -> (WorkerNews, usize) {
        let mut message = WorkerNews::default();
        let mut bytes = 0;
        while bytes < MESSAGE_BYTES
            && let Some(id) = unsent.pop()
        {
            if let Some(update) = self.table.take_update(id) {
                bytes += update.output.len() + update.report.len();
                message.workers.push(update);
            }
        }
        (message, bytes)
    }
}

/// Where a process on this host reaches a port that is bound to `address`.
fn from_this_host(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}
