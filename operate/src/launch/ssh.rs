//! One ssh session. Its remote command is always the same; all that varies goes to it on stdin, as
//! data.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{ChildStdin, Command, Stdio},
    thread,
    time::Duration,
};

use backon::{BlockingRetryable, ExponentialBuilder};

use super::Machine;

/// Reads a folder's name from the first line, unpacks the rest there and runs the script in it. One
/// line, with nothing that any login shell reads specially between single quotes.
///
/// The script is read whole before it runs, because it removes its own folder, and NFS cannot
/// remove a folder in which a file is open.
const REMOTE: &str = concat!(
    r#"sh -c 'IFS= read -r folder && CDPATH= && mkdir -p -- "$folder" && cd -- "$folder" && "#,
    r#"rm -rf incoming && mkdir -m 700 incoming && tar -xmof - -C incoming && "#,
    r#"script=$(cat incoming/remote.sh) && eval "$script"'"#,
);
const OPTIONS: [&str; 4] = [
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=10",
    "ForwardAgent=no",
];
/// What ssh exits with when it has failed itself.
const SSH_FAILED: i32 = 255;
/// What ssh says of a server that hangs up before the login, as sshd does past its `MaxStartups`.
const DROPPED: [&str; 3] = [
    "exchange_identification",
    "Connection closed by",
    "Connection reset by",
];
/// Waits of 4 to 8 s in all, in which other logins finish.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_times(4)
    .with_jitter();

/// What remote.sh is to do.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Action {
    /// Print the address at which ssh arrived.
    Address,
    Up,
    Down,
}

enum Failure {
    /// ssh itself failed, and said this.
    Ssh(String),
    Other(String),
}

impl Failure {
    fn is_dropped_connection(&self) -> bool {
        match self {
            Self::Ssh(message) => DROPPED.iter().any(|phrase| message.contains(phrase)),
            Self::Other(_) => false,
        }
    }
}

/// Files for a host, with an action of remote.sh to run on them.
pub(super) struct Session<'a> {
    machine: &'a Machine,
    ssh_config: Option<&'a Path>,
    folder: PathBuf,
    texts: Vec<(&'static str, String)>,
    files: Vec<(String, PathBuf)>,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        ssh_config: Option<&'a Path>,
        folder: PathBuf,
        action: Action,
    ) -> Self {
        let texts = vec![
            ("remote.sh", include_str!("remote.sh").into()),
            ("action", action.to_string()),
        ];
        Self {
            machine,
            ssh_config,
            folder,
            texts,
            files: Vec::new(),
        }
    }

    pub(super) fn add_text(&mut self, name: &'static str, text: String) {
        self.texts.push((name, text));
    }

    pub(super) fn add_file(&mut self, name: &str, local: PathBuf) {
        self.files.push((name.into(), local));
    }

    /// What the action printed, or why it failed.
    pub(super) fn run(self) -> Result<String, String> {
        if self.folder.as_os_str().as_bytes().contains(&b'\n') {
            return Err("the folder's name holds a line break".into());
        }
        let outcome = (|| self.attempt())
            .retry(BACKOFF)
            .sleep(thread::sleep)
            .when(Failure::is_dropped_connection)
            .call();
        outcome.map_err(|failure| match failure {
            Failure::Ssh(message) => {
                let host = &self.machine.host;
                format!("{message}\n  ssh must reach {host} without asking anything")
            }
            Failure::Other(message) => message,
        })
    }

    fn attempt(&self) -> Result<String, Failure> {
        let files = self.open_files()?;
        let cannot_run = |error| Failure::Other(format!("cannot run ssh: {error}"));
        let mut child = self.command().spawn().map_err(cannot_run)?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            if let Some(stdin) = stdin {
                // If this is cut short, the other end fails and says why.
                scope.spawn(|| self.pack(stdin, files));
            }
            child.wait_with_output()
        });
        let output = output.map_err(cannot_run)?;
        let message = printable(&output.stderr).replace('\n', "\n  ");
        match output.status.code() {
            Some(0) => {
                // The login shell may have printed lines of its own first.
                let printed = printable(&output.stdout);
                Ok(printed.lines().last().unwrap_or_default().to_owned())
            }
            Some(SSH_FAILED) => Err(Failure::Ssh(message)),
            _ => Err(Failure::Other(message)),
        }
    }

    fn open_files(&self) -> Result<Vec<(&str, File)>, Failure> {
        let mut files = Vec::new();
        for (name, path) in &self.files {
            let file = File::open(path)
                .map_err(|error| Failure::Other(format!("{}: {error}", path.display())))?;
            files.push((name.as_str(), file));
        }
        Ok(files)
    }

    fn command(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-T");
        for option in OPTIONS {
            ssh.args(["-o", option]);
        }
        if let Some(config) = self.ssh_config {
            ssh.arg("-F").arg(config);
        }
        if let Some(user) = &self.machine.user {
            ssh.args(["-l", user]);
        }
        if let Some(port) = self.machine.port {
            ssh.args(["-p", &port.to_string()]);
        }
        ssh.args(["--", &self.machine.host, REMOTE]);
        ssh.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        ssh
    }

    fn pack(&self, stdin: ChildStdin, files: Vec<(&str, File)>) -> io::Result<()> {
        let mut stdin = BufWriter::new(stdin);
        stdin.write_all(&[self.folder.as_os_str().as_bytes(), b"\n"].concat())?;
        let mut archive = tar::Builder::new(stdin);
        let header = |size| {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o600);
            header
        };
        for (name, text) in &self.texts {
            archive.append_data(&mut header(text.len() as u64), name, text.as_bytes())?;
        }
        for (name, file) in files {
            archive.append_data(&mut header(file.metadata()?.len()), name, file)?;
        }
        archive.into_inner()?.flush()
    }
}

/// A host's output, without the control characters that could drive a terminal.
fn printable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let text = text.replace(|c: char| c.is_control() && c != '\n', "");
    text.trim().to_owned()
}
