//! One ssh session. Its remote command is always the same; all that varies goes to it on stdin, as data.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{ChildStdin, Command, Stdio},
};

use super::Machine;

/// Reads a folder's name from the first line, unpacks the rest there and runs the script in it. One line, with
/// nothing that any login shell reads specially between single quotes.
const REMOTE: &str = r#"sh -c 'IFS= read -r folder && CDPATH= && mkdir -p -- "$folder" && cd -- "$folder" && rm -rf incoming && mkdir -m 700 incoming && tar -xmof - -C incoming && exec sh incoming/remote.sh'"#;
const OPTIONS: [&str; 4] = [
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=10",
    "ForwardAgent=no",
];
/// What ssh exits with when it has failed itself.
const SSH_FAILED: i32 = 255;

/// Files for a host, with an action of remote.sh to run on them.
pub(super) struct Order<'a> {
    machine: &'a Machine,
    ssh_config: Option<&'a Path>,
    folder: PathBuf,
    texts: Vec<(&'static str, String)>,
    files: Vec<(String, PathBuf)>,
}

impl<'a> Order<'a> {
    pub(super) fn new(
        machine: &'a Machine,
        ssh_config: Option<&'a Path>,
        folder: PathBuf,
        action: &str,
    ) -> Self {
        let texts = vec![
            ("remote.sh", include_str!("remote.sh").into()),
            ("action", action.into()),
        ];
        Self {
            machine,
            ssh_config,
            folder,
            texts,
            files: Vec::new(),
        }
    }

    pub(super) fn text(&mut self, name: &'static str, text: String) {
        self.texts.push((name, text));
    }

    pub(super) fn file(&mut self, name: &str, local: PathBuf) {
        self.files.push((name.into(), local));
    }

    /// What the action printed, or why it failed.
    pub(super) fn send(self) -> Result<String, String> {
        if self.folder.as_os_str().as_bytes().contains(&b'\n') {
            return Err("the folder's name holds a line break".into());
        }
        let open = |(name, path): &(String, PathBuf)| {
            File::open(path)
                .map(|file| (name.clone(), file))
                .map_err(|error| format!("{}: {error}", path.display()))
        };
        let files = self.files.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let mut child = self
            .command()
            .spawn()
            .map_err(|error| format!("cannot run ssh: {error}"))?;
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            // If this is cut short, the other end fails and says why.
            scope.spawn(|| stdin.map(|stdin| self.pack(stdin, files)));
            child.wait_with_output()
        });
        let output = output.map_err(|error| error.to_string())?;
        let text = |bytes| {
            String::from_utf8_lossy(bytes)
                .replace(|c: char| c.is_control() && c != '\n', "")
                .trim()
                .to_owned()
        };
        let complaint = text(&output.stderr).replace('\n', "\n  ");
        match output.status.code() {
            Some(0) => Ok(text(&output.stdout)),
            Some(SSH_FAILED) => Err(format!(
                "{complaint}\n  ssh must reach {} without asking anything",
                self.machine.host
            )),
            _ => Err(complaint),
        }
    }

    fn command(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-T")
            .args(OPTIONS.iter().flat_map(|option| ["-o", option]));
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

    fn pack(&self, stdin: ChildStdin, files: Vec<(String, File)>) -> io::Result<()> {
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
