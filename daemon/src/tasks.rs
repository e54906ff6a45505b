//! Starts the tasks that the state machine asks for.

use std::{collections::HashMap, sync::Arc};

use convoy_control::data::Endpoint;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{
    cap::Cap,
    config::Config,
    copy::{Files, Target},
    endpoint::{Handle, Sink, Source},
    forward::Forwarding,
    send::Sending,
    state::{State, Task},
};

pub(crate) struct Tasks {
    state: Arc<State>,
    config: Arc<Config>,
    cap: Arc<Cap>,
    files: Files,
    /// What writes each flow's files, until its coflow is over.
    writers: HashMap<Endpoint, (JoinHandle<()>, Arc<Target>)>,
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
            Task::ReadFiles { source, path, held } => {
                let source = Source(Handle::new(state, source));
                tokio::spawn(self.files.clone().read(source, path, held));
            }
            Task::WriteFiles {
                sink,
                token,
                path,
                into_directory,
            } => {
                let sink = Sink(Handle::new(state, sink));
                let endpoint = sink.0.endpoint();
                let transfer = self.files.transfer(endpoint.flow, token);
                let target = Arc::new(Target {
                    path,
                    into_directory,
                    transfer,
                });
                let writer = tokio::spawn(self.files.clone().write(sink, target.clone()));
                self.writers.insert(endpoint, (writer, target));
            }
            Task::DiscardFiles(sink) => {
                if let Some((writer, target)) = self.writers.remove(&sink) {
                    let files = self.files.clone();
                    tokio::spawn(async move {
                        // However the writer has ended, it stages nothing more.
                        let _ = writer.await;
                        files.discard(target.transfer.clone()).await;
                    });
                }
            }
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
}
