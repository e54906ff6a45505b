use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::Duration,
};

use convoy_scheduler::Rate;
use convoy_testbed::{Link, Network, Node};
use tempfile::TempDir;

use crate::support::{Process, complaint, convoy, eventually};

/// A folder's name that would do things, were a shell to read it.
const REMOTE: &str = "-it's a \"folder\"; $(echo x) `echo y` *";
/// With a /run of its own for sshd, and a /sys that shows the namespace's interface.
const SSHD: &str = "mount -t tmpfs run /run && mkdir /run/sshd && mount -t sysfs sys /sys && \
                    exec /usr/sbin/sshd -D -e -f \"$0\"";

/// Three hosts that run sshd, and a fourth that does not.
struct Lab {
    _servers: Vec<Process>,
    network: Network,
    folder: TempDir,
}

impl Lab {
    fn new() -> Self {
        let link = Link {
            rate: Rate::mbit(10_000.0),
            queue: Duration::from_millis(20),
        };
        let network = Network::new(&[link; 4]).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let at = folder.path().display();
        for key in ["host", "user"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(format!("{at}/{key}"));
            assert!(keygen.status().unwrap().success());
        }
        let host_key = fs::read_to_string(format!("{at}/host.pub")).unwrap();
        fs::write(format!("{at}/known"), format!("* {host_key}")).unwrap();
        let first = network.address(Node::Host(0));
        let ssh = format!(
            "IdentityFile {at}/user\nIdentitiesOnly yes\nIdentityAgent none\n\
             UserKnownHostsFile {at}/known\nUpdateHostKeys no\nHost alias\nHostName {first}\n"
        );
        fs::write(format!("{at}/ssh"), ssh).unwrap();
        let servers = (0..3).map(|host| {
            let home = format!("{at}/home{host}");
            fs::create_dir(&home).unwrap();
            let sshd = format!(
                "HostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nStrictModes no\n\
                 PidFile none\nLogLevel ERROR\n\
                 PasswordAuthentication no\nKbdInteractiveAuthentication no\nSetEnv HOME={home}\n\
                 ForceCommand cd && eval \"$SSH_ORIGINAL_COMMAND\"\n"
            );
            fs::write(format!("{at}/sshd{host}"), sshd).unwrap();
            // In a namespace of processes too, so that all that it starts ends with it.
            let mut command = network.command(Node::Host(host), "unshare");
            command.args(["--pid", "--kill-child", "--mount-proc"]);
            command.args(["sh", "-c", "sh -c \"$1\" \"$0\" & wait"]);
            Process::spawn(command.arg(format!("{at}/sshd{host}")).arg(SSHD))
        });
        let lab = Self {
            _servers: servers.collect(),
            network,
            folder,
        };
        for host in 0..3 {
            let mut ssh = lab.network.command(Node::Coordinator, "ssh");
            ssh.current_dir(&lab.folder).args([
                "-q",
                "-F",
                "ssh",
                "-oBatchMode=yes",
                &lab.address(host),
                "true",
            ]);
            eventually("sshd lets us in", || {
                ssh.stdin(Stdio::null()).status().unwrap().success()
            });
        }
        lab
    }

    fn address(&self, host: usize) -> String {
        self.network.address(Node::Host(host)).to_string()
    }

    fn remote(&self, host: usize) -> PathBuf {
        self.folder.path().join(format!("home{host}")).join(REMOTE)
    }

    fn run(&self, arguments: &[&str]) -> Output {
        let mut command = self
            .network
            .command(Node::Coordinator, convoy().get_program());
        command
            .args(arguments)
            .env("CONVOY_COORDINATOR", format!("{}:7400", self.address(0)))
            .env("CONVOY_TLS", "certs");
        command.current_dir(&self.folder).output().unwrap()
    }

    #[track_caller]
    fn json(&self, arguments: &[&str]) -> serde_json::Value {
        let output = self.run(&[arguments, &["--json"]].concat());
        assert!(output.status.success(), "{:?}", complaint(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn cluster(&self, action: &[&str], hosts: &str) -> Output {
        fs::write(self.folder.path().join("hosts"), hosts).unwrap();
        let remote = format!("--remote-dir={REMOTE}");
        self.run(
            &[
                &["cluster"],
                action,
                &["--hosts", "hosts", "--ssh-config", "ssh", &remote],
            ]
            .concat(),
        )
    }
}

fn private_keys(folder: &Path) -> Vec<PathBuf> {
    let mut keys = Vec::new();
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            keys.extend(private_keys(&path));
        } else if fs::read(&path)
            .unwrap()
            .starts_with(b"-----BEGIN PRIVATE KEY")
        {
            assert_eq!(
                path.metadata().unwrap().permissions().mode() & 0o077,
                0,
                "{path:?}"
            );
            keys.push(path);
        }
    }
    keys.sort();
    keys
}

#[test]
#[ignore = "needs root and sshd"]
fn a_cluster_comes_up_over_ssh_carries_a_file_and_goes_down() {
    let lab = Lab::new();
    let hosts = format!(
        "host,name,link\nalias,a,100Mbit\nroot@{},b,100Mbit\n{},c,\n",
        lab.address(1),
        lab.address(2)
    );

    let (code, text) = complaint(&lab.cluster(&["up"], &format!("{hosts}{},d,\n", lab.address(3))));
    assert!(
        code == 1 && text.contains("d: ssh: connect to host"),
        "{text}"
    );
    assert_eq!(
        private_keys(&lab.remote(0)),
        [""; 0].map(PathBuf::from),
        "nothing is installed unless all answer"
    );

    let up = lab.cluster(&["up"], &hosts);
    assert!(up.status.success(), "{:?}", complaint(&up));
    assert!(
        String::from_utf8(up.stdout)
            .unwrap()
            .contains(&format!("{}:7400", lab.address(0)))
    );
    let status = lab.json(&["status"]);
    let links: Vec<_> = status["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|host| host["link_mbit"].as_f64().unwrap())
        .collect();
    assert_eq!(
        links,
        [100.0, 100.0, 10_000.0],
        "c takes the speed that a veth reports"
    );
    for (host, own) in [
        (0, &["coordinator", "hosts/a"][..]),
        (1, &["hosts/b"]),
        (2, &["hosts/c"]),
    ] {
        let sent: Vec<_> = private_keys(&lab.remote(host))
            .iter()
            .map(|key| fs::read(key).unwrap())
            .collect();
        let issued = own.iter().map(|name| {
            fs::read(lab.folder.path().join("certs").join(name).join("key.pem")).unwrap()
        });
        assert!(
            sent.into_iter().eq(issued),
            "host {host} has keys that are not its own"
        );
    }

    let content: Vec<u8> = (0..1_000_000u32).map(|at| (at % 251) as u8).collect();
    fs::write(lab.remote(1).join("hosts/b/data/file"), &content).unwrap();
    let id = lab.json(&["cp", "b:file", "c:file"])["id"].to_string();
    assert!(fs::read(lab.remote(2).join("hosts/c/data/file")).unwrap() == content);

    fs::write(
        lab.folder.path().join("more.toml"),
        "policy = \"aalo\"\nlisten = \"127.0.0.1:1\"",
    )
    .unwrap();
    let again = lab.cluster(&["up", "--coordinator-config", "more.toml"], &hosts);
    assert!(again.status.success(), "{:?}", complaint(&again));
    assert_eq!(lab.json(&["show", &id])["status"], "completed");
    assert_eq!(lab.json(&["status"])["settings"]["policy"], "aalo");
    assert_eq!(lab.json(&["doctor", "--no-rates"])["problems"], 0);

    for said in ["has stopped", "was not running"] {
        let (code, text) = complaint(&lab.cluster(&["down"], &hosts));
        assert_eq!((code, text.matches(said).count()), (0, 4), "{text}");
    }
    assert_eq!(complaint(&lab.run(&["status"])).0, 1);
    assert!(lab.remote(2).join("hosts/c/data/file").exists());
}
