//! Starts the tasks that the state machine asks for.

use std::{collections::HashMap, sync::Arc};

use convoy_control::{FlowId, data::Endpoint};
use convoy_files::Terms;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{
    cap::Cap,
    config::Config,
    copy::{Feed, Files, Origin, Target, as_path},
    endpoint::{Handle, Sink, Source},
    forward::Forwarding,
    send::Sending,
    state::{ReadFiles, State, Task, WriteFiles},
};

pub(crate) struct Tasks {
    state: Arc<State>,
    config: Arc<Config>,
    cap: Arc<Cap>,
    files: Files,
    /// For each flow of files that arrives here, until its coflow is over.
    writers: HashMap<Endpoint, Writer>,
    /// Those of the flows that may have to be passed on.
    feeds: HashMap<FlowId, Feed>,
}

struct Writer {
    task: JoinHandle<()>,
    files: Files,
    /// The name that it stages files under.
    transfer: String,
}

impl Tasks {
    pub(crate) fn new(state: Arc<State>, config: Arc<Config>, files: Files) -> Self {
        let cap = Arc::new(Cap::new(config.link));
        Self {
            state,
            config,
            cap,
            files,
            writers: HashMap::new(),
            feeds: HashMap::new(),
        }
    }

    pub(crate) async fn run(mut self, mut to_start: mpsc::UnboundedReceiver<Task>) {
        while let Some(task) = to_start.recv().await {
            self.start(task);
        }
    }

    fn start(&mut self, task: Task) {
        let state = &self.state;
        match task {
            Task::Dial {
                connection,
                signal,
                peer,
                address,
                paced,
            } => {
                let sending = Sending {
                    state: state.clone(),
                    config: self.config.clone(),
                    cap: self.cap.clone(),
                    connection,
                    signal,
                };
                tokio::spawn(sending.run(peer, address, paced));
            }
            Task::ReadFiles(task) => self.read_files(task),
            Task::WriteFiles(task) => self.write_files(task),
            Task::DiscardFiles(sink) => self.discard_files(sink),
            Task::Forward {
                request,
                reply,
                target,
            } => {
                let forwarding = Forwarding {
                    config: self.config.clone(),
                    target,
                    request: Handle::new(state, request),
                    reply: Handle::new(state, reply),
                };
                tokio::spawn(forwarding.run());
            }
        }
    }

    fn read_files(&self, task: ReadFiles) {
        let ReadFiles {
            token,
            path,
            held,
            role,
            ..
        } = task;
        let source = Source(Handle::new(&self.state, task.source));
        let origin = match role.feed {
            Some(feed) => Origin::Relay(self.feeds.get(&feed).cloned()),
            None if role.options.is_clients(&path) => {
                tokio::spawn(self.files.clients.clone().read(source, token, held));
                return;
            }
            None => Origin::Tree(path, role.options),
        };
        tokio::spawn(
            self.files
                .confined_to(role.tenant)
                .read(source, origin, held),
        );
    }

    fn write_files(&mut self, task: WriteFiles) {
        let WriteFiles {
            token, path, role, ..
        } = task;
        let sink = Sink(Handle::new(&self.state, task.sink));
        if role.options.is_clients(&path) {
            tokio::spawn(self.files.clients.clone().write(sink, token));
            return;
        }
        let endpoint = sink.0.endpoint();
        let transfer = self.files.transfer(endpoint.flow, token);
        let feed = role.is_passed_on.then(Feed::default);
        self.feeds
            .extend(feed.clone().map(|feed| (endpoint.flow, feed)));
        let (relay, arrivals) = feed.map(|feed| (feed.relay, feed.arrivals)).unzip();
        let own_source = task
            .own_source
            .filter(|from| !role.options.is_clients(from));
        let target = Target {
            path,
            into_directory: task.into_directory,
            transfer: transfer.clone(),
            terms: Terms {
                options: role.options,
                relay,
                own_source: own_source.map(|from| as_path(&from).into()),
                requested: None,
            },
            arrivals,
        };
        let files = self.files.confined_to(role.tenant);
        let writer = Writer {
            task: tokio::spawn(files.clone().write(sink, target)),
            files,
            transfer,
        };
        self.writers.insert(endpoint, writer);
    }

    fn discard_files(&mut self, sink: Endpoint) {
        self.feeds.remove(&sink.flow);
        if let Some(writer) = self.writers.remove(&sink) {
            tokio::spawn(async move {
                // However the writer has ended, it stages nothing more.
                let _ = writer.task.await;
                writer.files.discard(writer.transfer).await;
            });
        }
    }
}
