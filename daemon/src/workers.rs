//! This host's workers: orders from the coordinator, and news for it. They carry on while it is away.

mod output;
mod process;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use convoy_proto::{
    MESSAGE_LIMIT,
    v1::{
        WorkerNews, WorkerOrder, WorkerUpdate, daemon_workers_client::DaemonWorkersClient,
        worker_order::Step,
    },
};
use convoy_transport::describe;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, transport::Channel};

use self::output::Tail;
use crate::Config;

const RETRY: Duration = Duration::from_millis(500);
/// How long output may wait to be sent. Exits and reports go at once.
const OUTPUT_DELAY: Duration = Duration::from_millis(100);
/// News shares its connection with the sync, so it goes in small messages and at about 4 MB/s.
const NEWS_BYTES: usize = 64 << 10;
const TIME_PER_BYTE: Duration = Duration::from_nanos(250);

/// What a host's workers may do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct WorkerConfig {
    /// Run users' own commands, as the daemon's user.
    pub allow_exec: bool,
    /// The folder of the daemon's certificates, with which workers attach to their streams.
    pub tls: Option<PathBuf>,
}

pub(crate) struct Workers {
    host: String,
    config: WorkerConfig,
    /// Until the coordinator has each one's exit on disk.
    held: Mutex<BTreeMap<u64, Held>>,
    urgent: Notify,
}

struct Held {
    /// Dropping this kills the worker.
    step: watch::Sender<Step>,
    /// All but its output.
    update: WorkerUpdate,
    output: Tail,
    unsent: bool,
}

impl Workers {
    pub(crate) fn new(config: &Config) -> Arc<Self> {
        let (host, config) = (config.name.clone(), config.workers.clone());
        Arc::new(Self {
            host,
            config,
            held: Mutex::default(),
            urgent: Notify::new(),
        })
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.held.lock().is_empty()
    }

    /// Takes orders over a session's connection, for as long as it is polled. `data` is the data port.
    pub(crate) async fn serve(
        self: Arc<Self>,
        channel: Channel,
        mut data: SocketAddr,
    ) -> Infallible {
        if data.ip().is_unspecified() {
            data.set_ip(if data.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        loop {
            let (news, receiver) = mpsc::channel(1);
            let _ = news.try_send(self.hello());
            tokio::select! {
                () = self.tell(news) => {}
                Err(status) = self.obey(channel.clone(), receiver, data) => {
                    tracing::debug!("cannot take workers: {}", describe(&status));
                }
            }
            sleep(RETRY).await;
        }
    }

    /// Lists the workers, and has all about them sent again.
    fn hello(&self) -> WorkerNews {
        let mut workers = Vec::new();
        for (&id, held) in self.held.lock().iter_mut() {
            held.unsent = true;
            held.output.rewind();
            workers.push(WorkerUpdate {
                id,
                ..WorkerUpdate::default()
            });
        }
        self.urgent.notify_one();
        WorkerNews {
            host: self.host.clone(),
            allow_exec: self.config.allow_exec,
            workers,
        }
    }

    async fn obey(
        self: &Arc<Self>,
        channel: Channel,
        news: mpsc::Receiver<WorkerNews>,
        data: SocketAddr,
    ) -> Result<Infallible, Status> {
        let mut client = DaemonWorkersClient::new(channel).max_decoding_message_size(MESSAGE_LIMIT);
        let mut orders = client
            .supervise(ReceiverStream::new(news))
            .await?
            .into_inner();
        loop {
            let order = orders
                .message()
                .await?
                .ok_or_else(|| Status::unavailable("it ended the call"))?;
            match order.step() {
                Step::Start => self.start(order, data),
                Step::Forget => drop(self.held.lock().remove(&order.id)),
                step => self.change(order.id, |held| {
                    held.step
                        .send_modify(|current| *current = step.max(*current))
                }),
            }
            // Starting a process holds the thread for a moment, so flows get a turn in between.
            tokio::task::yield_now().await;
        }
    }

    fn start(self: &Arc<Self>, order: WorkerOrder, data: SocketAddr) {
        let (step, steps) = watch::channel(Step::Start);
        let update = WorkerUpdate {
            id: order.id,
            ..WorkerUpdate::default()
        };
        let output = Tail::new(order.output_limit as usize);
        self.held.lock().insert(
            order.id,
            Held {
                step,
                update,
                output,
                unsent: false,
            },
        );
        self.urgent.notify_one();
        tokio::spawn(process::supervise(self.clone(), order, data, steps));
    }

    fn change(&self, id: u64, change: impl FnOnce(&mut Held)) {
        if let Some(held) = self.held.lock().get_mut(&id) {
            change(held);
            held.unsent = true;
        }
    }

    async fn tell(&self, news: mpsc::Sender<WorkerNews>) {
        loop {
            let patience = if self.is_idle() {
                Duration::MAX
            } else {
                OUTPUT_DELAY
            };
            let _ = timeout(patience, self.urgent.notified()).await;
            let mut unsent: Vec<u64> = self
                .held
                .lock()
                .iter()
                .filter(|(_, held)| held.unsent)
                .map(|(&id, _)| id)
                .collect();
            while !unsent.is_empty() {
                let (workers, bytes) = self.collect(&mut unsent);
                if news
                    .send(WorkerNews {
                        workers,
                        ..WorkerNews::default()
                    })
                    .await
                    .is_err()
                {
                    return;
                }
                if bytes > 0 {
                    sleep(TIME_PER_BYTE * bytes as u32).await;
                }
            }
        }
    }

    /// One message's worth of news of these workers, and its size.
    fn collect(&self, ids: &mut Vec<u64>) -> (Vec<WorkerUpdate>, usize) {
        let (mut all, mut updates, mut bytes) = (self.held.lock(), Vec::new(), 0);
        while let Some(id) = ids.pop_if(|_| bytes < NEWS_BYTES) {
            let Some(held) = all.get_mut(&id) else {
                continue;
            };
            let (output, output_end) = held.output.take_unsent();
            let update = WorkerUpdate {
                output,
                output_end,
                ..held.update.clone()
            };
            // The last report holds the final counts, so it stays for a coordinator that restarts.
            if update.exit.is_empty() {
                held.update.report.clear();
            }
            held.unsent = false;
            bytes += update.output.len() + update.report.len();
            updates.push(update);
        }
        (updates, bytes)
    }
}
