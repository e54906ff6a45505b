//! How a process asks its host's daemon to put it in a coflow.
//!
//! It connects to an abstract Unix socket, which only its own network namespace has, and sends the
//! program's label. The kernel says which process is calling, so none can ask for another. The answer
//! is `joined`, `unscheduled` or `refused`, a space, and the reason if there is one.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{self, SocketAddr},
    },
    sync::Arc,
    time::Duration,
};

use convoy_control::{check_host_name, limits, terms::Program};
use convoy_kernel::Cgroup;
use futures_util::{StreamExt, stream};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::oneshot,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{config::Config, state::State};

/// A daemon's socket has this name, and then its host's.
const SOCKET_PREFIX: &str = "convoy/direct/";
const JOINED: &str = "joined";
const UNSCHEDULED: &str = "unscheduled";
const REFUSED: &str = "refused";

const MOST_AT_ONCE: usize = 64;
/// How long a caller has to send its name, and the daemon to answer.
const NAME_WAIT: Duration = Duration::from_secs(2);
const ANSWER_WAIT: Duration = Duration::from_secs(10);
const LONGEST_ANSWER: u64 = 4096;
/// The pause after a failure to accept, which means that files have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Why a process has not joined a coflow.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// The request could not be met as it stands.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
}

/// Puts this process in the program's coflows, through the daemon of `host` or else the only one
/// that shapes here. Returns the reason if its traffic is not being scheduled just now.
pub fn join_coflow(host: Option<&str>, program: &Program) -> Result<Option<String>, JoinError> {
    program
        .check()
        .map_err(|refusal| JoinError::Invalid(refusal.to_string()))?;
    let host = choose_host(host)?;
    let answer = ask(&host, &program.label()).map_err(|error| {
        JoinError::Failed(format!("the daemon of {host:?} did not answer: {error}"))
    })?;
    match answer.split_once(' ') {
        Some((JOINED, _)) => Ok(None),
        Some((UNSCHEDULED, reason)) => Ok(Some(reason.to_owned())),
        Some((REFUSED, reason)) => Err(JoinError::Failed(reason.to_owned())),
        _ => Err(JoinError::Failed(format!(
            "the daemon of {host:?} stopped before it had answered"
        ))),
    }
}

fn choose_host(wanted: Option<&str>) -> Result<String, JoinError> {
    let sockets = procfs::net::unix()
        .map_err(|error| JoinError::Failed(format!("cannot list this host's sockets: {error}")))?;
    let paths = sockets.iter().filter_map(|socket| socket.path.as_ref());
    let mut hosts: Vec<&str> = paths
        .filter_map(|path| {
            path.to_str()?
                .strip_prefix('@')?
                .strip_prefix(SOCKET_PREFIX)
        })
        .filter(|host| check_host_name(host).is_ok())
        .collect();
    hosts.sort_unstable();
    hosts.dedup();
    let all = hosts.join(", ");
    match (wanted, &hosts[..]) {
        (_, []) => Err(JoinError::Failed(
            "no daemon in this network namespace shapes an interface; start this host's with \
             --shape INTERFACE"
                .into(),
        )),
        (None, &[only]) => Ok(only.to_owned()),
        (None, _) => Err(JoinError::Invalid(format!(
            "several daemons shape interfaces here; choose among {all} with --from"
        ))),
        (Some(host), _) if hosts.contains(&host) => Ok(host.to_owned()),
        (Some(host), _) => Err(JoinError::Invalid(format!(
            "the daemon of {host:?} shapes no interface here; that of {all} does"
        ))),
    }
}

fn ask(host: &str, name: &str) -> io::Result<String> {
    let mut stream = net::UnixStream::connect_addr(&address_of(host)?)?;
    stream.set_read_timeout(Some(ANSWER_WAIT))?;
    stream.write_all(name.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    io::read_to_string(stream.take(LONGEST_ANSWER))
}

fn address_of(host: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{SOCKET_PREFIX}{host}"))
}

/// A process that wants to join, as the shaping thread gets it.
pub(super) struct Applicant {
    pub(super) pid: i32,
    pub(super) user: u32,
    pub(super) name: String,
    answer: oneshot::Sender<(Result<Cgroup, String>, Option<String>)>,
}

impl Applicant {
    /// `trouble` is why the interface is not being shaped just now.
    pub(super) fn answer(self, cgroup: Result<Cgroup, String>, trouble: Option<String>) {
        // The daemon may be stopping.
        let _ = self.answer.send((cgroup, trouble));
    }
}

pub(super) fn listen(host: &str) -> io::Result<UnixListener> {
    let listener = net::UnixListener::bind_addr(&address_of(host)?).map_err(|error| {
        let cause = format!("cannot listen on @{SOCKET_PREFIX}{host}: {error}");
        io::Error::new(error.kind(), cause)
    })?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// Answers callers for good. `pass_on` hands one to the shaping thread.
pub(super) async fn serve(
    listener: UnixListener,
    state: Arc<State>,
    config: Arc<Config>,
    pass_on: impl Fn(Applicant),
) {
    let callers = stream::poll_fn(|context| listener.poll_accept(context).map(Some));
    let answer = |caller| answer(caller, &state, &config, &pass_on);
    callers.for_each_concurrent(MOST_AT_ONCE, answer).await;
}

async fn answer<A>(
    caller: io::Result<(UnixStream, A)>,
    state: &State,
    config: &Config,
    pass_on: &impl Fn(Applicant),
) {
    let Ok((mut stream, _)) = caller else {
        return sleep(ACCEPT_PAUSE).await;
    };
    let answer = match admit(&mut stream, state, config, pass_on).await {
        Ok(None) => format!("{JOINED} "),
        Ok(Some(reason)) => format!("{UNSCHEDULED} {reason}"),
        Err(reason) => format!("{REFUSED} {reason}"),
    };
    // The caller may have gone.
    let _ = stream.write_all(answer.as_bytes()).await;
}

async fn admit(
    stream: &mut UnixStream,
    state: &State,
    config: &Config,
    pass_on: &impl Fn(Applicant),
) -> Result<Option<String>, String> {
    let caller = stream.peer_cred().map_err(|error| error.to_string())?;
    let pid = caller.pid().unwrap_or_default();
    let program = read_program(stream).await?;
    config.check_user(caller.uid(), &program.terms)?;
    if let Some(refusal) = state.update(|machine| machine.shaper()?.refusal_of(&program.terms)) {
        return Err(refusal);
    }

    let (answer, answered) = oneshot::channel();
    pass_on(Applicant {
        pid,
        user: caller.uid(),
        name: program.label(),
        answer,
    });
    let (cgroup, trouble) = answered.await.map_err(|_| "the daemon is stopping")?;
    let cgroup = cgroup?;
    let moved = spawn_blocking(move || cgroup.admit(pid)).await;
    let moved = moved.map_err(|error| error.to_string())?;
    moved.map_err(|error| error.to_string())?;

    let is_scheduled = state.read(|machine| machine.is_scheduled(state.now()));
    let no_coordinator = || "the daemon has no schedule from its coordinator".to_owned();
    Ok(trouble.or_else(|| (!is_scheduled).then(no_coordinator)))
}

async fn read_program(stream: &mut UnixStream) -> Result<Program, String> {
    let mut name = String::new();
    let mut bounded = stream.take(limits::LABEL as u64 + 1);
    let read = timeout(NAME_WAIT, bounded.read_to_string(&mut name)).await;
    let read = read.map_err(|_| "no name came in time")?;
    read.map_err(|error| error.to_string())?;
    Program::of_label(&name).map_err(|refusal| refusal.to_string())
}
