//! Programs as they are installed, fetching through `convoy run` from servers on loopback.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::Arc,
};

use rand::{Rng, SeedableRng};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tempfile::TempDir;

use super::{cluster, server};
use crate::support::{Cluster, complaint, eventually};

const SIZE: usize = 1_000_000;

/// Publishes the file `payload` as it is, in a git repository and in a wheel.
const PUBLISH: &str = r#"
openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -keyout key.pem -out cert.pem \
    -addext subjectAltName=IP:127.0.0.1
git init -q source && cp payload source && git -C source add payload
git -C source -c user.name=test -c user.email=test@localhost commit -qm Add
git clone -q --bare source repository.git && git -C repository.git update-server-info
mkdir demo-1.0.dist-info
printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' >demo-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nTag: py3-none-any\n' >demo-1.0.dist-info/WHEEL
$PYTHON -m zipfile -c demo-1.0-py3-none-any.whl payload demo-1.0.dist-info
"#;

/// Each leaves the file in `out/payload`, fetched from `$URL` and checked against `$CA`.
const CLIENTS: [(&str, &str); 6] = [
    (
        "curl",
        "curl -sS --fail --cacert $CA -o out/payload $URL/payload",
    ),
    ("wget", "wget -t1 --ca-certificate $CA -P out $URL/payload"),
    (
        "git",
        "git -c http.sslCAInfo=$CA clone $URL/repository.git out",
    ),
    (
        "urllib",
        "SSL_CERT_FILE=$CA $PYTHON -c \"import urllib.request as r; \
         r.urlretrieve('$URL/payload', 'out/payload')\"",
    ),
    (
        "requests",
        "$PYTHON -c \"import requests; r = requests.get('$URL/payload', verify='$CA'); \
         r.raise_for_status(); open('out/payload', 'wb').write(r.content)\"",
    ),
    (
        "pip",
        "$PYTHON -m pip --isolated --disable-pip-version-check --cert $CA download --retries 0 \
         --no-index --no-deps $URL/demo-1.0-py3-none-any.whl && $PYTHON -m zipfile -e *.whl out",
    ),
];

/// A command that inherits no proxies or authorities, and none of the user's configuration.
fn isolate<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.ends_with("_PROXY") || upper.ends_with("_CA_BUNDLE") || upper.starts_with("GIT_") {
            command.env_remove(name);
        }
    }
    let python = env::var_os("CONVOY_PYTHON").unwrap_or("python3".into());
    command
        .current_dir(folder)
        .env("PYTHON", python)
        .env("HOME", folder)
        .env("PIP_CONFIG_FILE", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1")
}

/// Answers each GET on a connection with a file under `root`.
fn serve_files(root: &Path, connection: impl Read + Write) -> io::Result<()> {
    let mut connection = BufReader::new(connection);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if connection.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let path = head.strip_prefix("GET /").unwrap().split([' ', '?']).next();
        let (status, body) = match fs::read(root.join(path.unwrap())) {
            Ok(body) => ("200 OK", body),
            Err(_) => ("404 Not Found", Vec::new()),
        };
        let length = body.len();
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n");
        connection
            .get_mut()
            .write_all(&[head.as_bytes(), &body].concat())?;
        connection.get_mut().flush()?;
    }
}

fn http_server(root: PathBuf) -> SocketAddr {
    server(move |socket| drop(serve_files(&root, socket)))
}

fn https_server(root: PathBuf) -> SocketAddr {
    let certificate = CertificateDer::from_pem_file(root.join("cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(root.join("key.pem")).unwrap();
    #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let config = Arc::new(config.unwrap());
    server(move |socket| {
        let tls = rustls::ServerConnection::new(config.clone()).unwrap();
        drop(serve_files(&root, rustls::StreamOwned::new(tls, socket)));
    })
}

struct Site {
    folder: TempDir,
    /// Random, so that no client gets by with fewer bytes by compressing them.
    payload: Vec<u8>,
}

impl Site {
    fn publish() -> Self {
        let folder = TempDir::new().unwrap();
        let mut payload = vec![0; SIZE];
        rand_chacha::ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut payload);
        fs::write(folder.path().join("payload"), &payload).unwrap();
        let mut shell = Command::new("sh");
        let output = isolate(shell.args(["-ec", PUBLISH]), folder.path()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{:?}", complaint(&output));
        Self { folder, payload }
    }

    /// Runs one of [`CLIENTS`] under `convoy run`, in a folder of its own.
    fn fetch(&self, cluster: &Cluster, coflow: &str, script: &str, url: &str) -> Fetched {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("out")).unwrap();
        let mut run = cluster.command(&["run", "--from", "a", "--to", "b", "--coflow", coflow]);
        isolate(run.args(["--", "sh", "-c", script]), folder.path())
            .env("URL", url)
            .env("CA", self.folder.path().join("cert.pem"));
        Fetched {
            output: run.output().unwrap(),
            file: fs::read(folder.path().join("out/payload")).ok(),
        }
    }
}

struct Fetched {
    output: Output,
    file: Option<Vec<u8>>,
}

fn bytes_carried(cluster: &Cluster, name: &str) -> u64 {
    let status = cluster.json(&["status"]);
    let coflows = status["coflows"].as_array().unwrap().iter();
    coflows
        .filter(|coflow| coflow["name"] == name)
        .map(|coflow| coflow["sent_bytes"].as_u64().unwrap())
        .sum()
}

#[test]
#[ignore = "needs curl, wget, git, openssl, and a Python with pip and requests"]
fn common_clients_fetch_over_http_and_https_and_only_from_allowed_targets() {
    let site = Site::publish();
    let http = http_server(site.folder.path().into());
    let https = https_server(site.folder.path().into());
    let unlisted = TcpListener::bind("127.0.0.1:0").unwrap();
    let unlisted_address = unlisted.local_addr().unwrap();
    let cluster = cluster(&[http, https], "1Gbit");

    for (client, script) in CLIENTS {
        for (scheme, address) in [("http", http), ("https", https)] {
            let case = format!("{client} over {scheme}");
            let url = format!("{scheme}://{address}");
            let fetched = site.fetch(&cluster, &case, script, &url);
            let (code, stderr) = complaint(&fetched.output);
            assert_eq!(code, 0, "{case}: {stderr}");
            assert!(!stderr.contains("carried nothing"), "{case}: {stderr}");
            assert!(fetched.file.as_ref() == Some(&site.payload), "{case}");
            eventually(&format!("Convoy has counted the bytes of {case}"), || {
                bytes_carried(&cluster, &case) > SIZE as u64
            });

            let url = format!("{scheme}://{unlisted_address}");
            let refused = site.fetch(&cluster, "refused", script, &url);
            let (code, stderr) = complaint(&refused.output);
            assert!(code != 0 && refused.file.is_none(), "{case}: {stderr}");
            assert!(stderr.contains("--allow-forward"), "{case}: {stderr}");
            // wget names the status of a refused CONNECT without its number.
            let names_status = stderr.contains(" 403") || stderr.contains("Forbidden");
            assert!(names_status, "{case}: {stderr}");
        }
    }
    unlisted.set_nonblocking(true).unwrap();
    let error = unlisted.accept().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::WouldBlock);
}
