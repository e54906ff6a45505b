//! The first line and the headers of requests and responses.

use http::{StatusCode, uri::Authority};
use httparse::{EMPTY_HEADER, Header};
use tokio::io::{self, AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::body::Framing;
use crate::{Error, proxy::route::Target};

/// More than common servers accept, so the proxy refuses nothing that they would take.
const MAX_HEAD: usize = 256 * 1024;
const HTTP_PORT: u16 = 80;
/// Addressed to the proxy, and no business of the server's.
const PROXY_HEADERS: [&str; 2] = ["proxy-connection", "proxy-authorization"];

pub(super) fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

pub(super) fn cut_short() -> io::Error {
    io::Error::new(
        io::ErrorKind::UnexpectedEof,
        "the connection closed before the end of the message",
    )
}

pub(super) fn is_empty_line(line: &[u8]) -> bool {
    matches!(line, b"\r\n" | b"\n")
}

/// Reads a line, with its ending.
pub(super) async fn read_line(source: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    let mut bounded = source.take(MAX_HEAD as u64);
    bounded.read_until(b'\n', &mut line).await?;
    if line.ends_with(b"\n") {
        Ok(line)
    } else if line.len() == MAX_HEAD {
        Err(invalid(format!("a line is longer than {MAX_HEAD} bytes")))
    } else {
        Err(cut_short())
    }
}

/// Reads a head, through the empty line that ends it.
pub(super) async fn read(source: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    loop {
        let line = read_line(source).await?;
        let is_last = is_empty_line(&line) && !head.is_empty();
        head.extend(line);
        if head.len() > MAX_HEAD {
            return Err(invalid(format!(
                "the headers are longer than {MAX_HEAD} bytes"
            )));
        }
        if is_last {
            return Ok(head);
        }
    }
}

pub(super) enum Request {
    Connect(Target),
    Forward(Forwarded),
}

/// A request that the proxy passes on.
pub(super) struct Forwarded {
    pub(super) target: Target,
    /// As the server is to get it.
    pub(super) head: Vec<u8>,
    pub(super) framing: Framing,
    pub(super) persistent: bool,
    pub(super) wants_upgrade: bool,
    wants_body: bool,
}

impl Request {
    pub(super) fn parse(head: &[u8]) -> io::Result<Self> {
        let mut headers = room_for_headers(head);
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(head).map_err(not_http)?;
        let (Some(method), Some(url), Some(version)) = (parsed.method, parsed.path, parsed.version)
        else {
            return Err(not_http("no first line"));
        };
        if method == "CONNECT" {
            return Ok(Self::Connect(target(url, None)?));
        }
        let headers = Headers(parsed.headers);
        let framing = match headers.framing()? {
            Some(Framing::UntilClose) => return Err(invalid("its body has no stated end")),
            Some(framing) => framing,
            None => Framing::Length(0),
        };
        let (authority, path) = split_url(url)?;
        let first_line = format!("{method} {path} HTTP/1.{version}\r\n");
        Ok(Self::Forward(Forwarded {
            target: target(authority, Some(HTTP_PORT))?,
            head: headers.for_origin(first_line, authority),
            framing,
            persistent: headers.is_persistent(version),
            wants_upgrade: headers.has("upgrade"),
            wants_body: method != "HEAD",
        }))
    }
}

pub(super) enum Response {
    /// Another response follows.
    Interim,
    Upgrade,
    Final {
        framing: Framing,
        persistent: bool,
    },
}

impl Response {
    pub(super) fn parse(head: &[u8], request: &Forwarded) -> io::Result<Self> {
        let mut headers = room_for_headers(head);
        let mut parsed = httparse::Response::new(&mut headers);
        // The head is passed on as it is, so the client can be the judge of these.
        httparse::ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .parse_response(&mut parsed, head)
            .map_err(not_http)?;
        let (Some(status), Some(version)) = (parsed.code, parsed.version) else {
            return Err(not_http("no first line"));
        };
        let status = StatusCode::from_u16(status).map_err(not_http)?;
        let headers = Headers(parsed.headers);
        let framing = match status {
            StatusCode::SWITCHING_PROTOCOLS => return Ok(Self::Upgrade),
            _ if status.is_informational() => return Ok(Self::Interim),
            StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED => Framing::Length(0),
            _ if !request.wants_body => Framing::Length(0),
            _ => headers.framing()?.unwrap_or(Framing::UntilClose),
        };
        Ok(Self::Final {
            framing,
            persistent: framing != Framing::UntilClose && headers.is_persistent(version),
        })
    }
}

/// The proxy's own response. The failure may quote the client, so it goes only in the body.
pub(super) fn error_response(status: StatusCode, failure: &Error) -> String {
    let body = format!("convoy: {failure}\n");
    format!(
        "HTTP/1.1 {status}\r\n\
         Content-Type: text/plain; charset=utf-8\r\n\
         X-Content-Type-Options: nosniff\r\n\
         Content-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    )
}

fn not_http(problem: impl std::fmt::Display) -> io::Error {
    invalid(format!("it is not HTTP/1 ({problem})"))
}

fn room_for_headers(head: &[u8]) -> Vec<Header<'_>> {
    let lines = head.iter().filter(|&&byte| byte == b'\n').count();
    vec![EMPTY_HEADER; lines]
}

/// A URL's `HOST[:PORT]`, and its path and query as a server expects them.
fn split_url(url: &str) -> io::Result<(&str, String)> {
    let rest = match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
        _ => {
            return Err(invalid(format!(
                "this is a proxy, and {url:?} is not an http:// URL; use CONNECT for other schemes"
            )));
        }
    };
    let path_start = rest.find(['/', '?']).unwrap_or(rest.len());
    let (authority, path) = rest.split_at(path_start);
    let without_user = authority.rsplit('@').next().unwrap_or(authority);
    let root = if path.starts_with('/') { "" } else { "/" };
    Ok((without_user, format!("{root}{path}")))
}

fn target(authority: &str, default_port: Option<u16>) -> io::Result<Target> {
    let malformed = || invalid(format!("{authority:?} is not HOST:PORT"));
    let parsed: Authority = authority.parse().map_err(|_| malformed())?;
    let host = parsed.host();
    let port = match authority.strip_prefix(host) {
        Some("" | ":") => default_port,
        Some(_) => parsed.port_u16(),
        None => None,
    };
    match port {
        Some(port @ 1..) if !host.is_empty() => Ok(Target {
            host: host.to_owned(),
            port,
        }),
        _ => Err(malformed()),
    }
}

struct Headers<'a>(&'a [Header<'a>]);

impl Headers<'_> {
    fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    /// The comma-separated values of every header with this name.
    fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.0
            .iter()
            .filter(move |header| header.name.eq_ignore_ascii_case(name))
            .flat_map(|header| header.value.split(|&byte| byte == b','))
            .map(<[u8]>::trim_ascii)
    }

    fn is_persistent(&self, minor_version: u8) -> bool {
        let says = |option: &[u8]| {
            self.values("connection")
                .any(|value| value.eq_ignore_ascii_case(option))
        };
        !says(b"close") && (minor_version > 0 || says(b"keep-alive"))
    }

    /// Refuses framing that two readers could take differently.
    fn framing(&self) -> io::Result<Option<Framing>> {
        let mut lengths = self.values("content-length");
        match (self.values("transfer-encoding").last(), lengths.next()) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err(invalid("it has both Transfer-Encoding and Content-Length")),
            (Some(coding), None) if coding.eq_ignore_ascii_case(b"chunked") => {
                Ok(Some(Framing::Chunked))
            }
            (Some(_), None) => Ok(Some(Framing::UntilClose)),
            (None, Some(first)) => match decimal(first) {
                Some(length) if lengths.all(|other| other == first) => {
                    Ok(Some(Framing::Length(length)))
                }
                _ => Err(invalid("its Content-Length is not one number")),
            },
        }
    }

    /// The head that the client would have sent to the server with no proxy between them.
    fn for_origin(&self, first_line: String, authority: &str) -> Vec<u8> {
        let mut head = first_line.into_bytes();
        if !self.has("host") {
            head.extend(format!("Host: {authority}\r\n").bytes());
        }
        for Header { name, value } in self.0 {
            let is_for_proxy = PROXY_HEADERS
                .iter()
                .any(|own| name.eq_ignore_ascii_case(own));
            if !is_for_proxy {
                head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        head
    }
}

/// Stricter than `str::parse`, which takes a leading `+`.
fn decimal(digits: &[u8]) -> Option<u64> {
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_target_and_the_path() {
        for (url, expected_target, expected_path) in [
            ("http://b/x?y=http://c/", "b:80", "/x?y=http://c/"),
            ("HTTP://b:81", "b:81", "/"),
            ("http://b:?q", "b:80", "/?q"),
            ("http://user:secret@b:81/a@c", "b:81", "/a@c"),
            ("http://[::1]:81/", "[::1]:81", "/"),
            ("http://[::1]/", "[::1]:80", "/"),
        ] {
            let (authority, path) = split_url(url).unwrap();
            let target = target(authority, Some(HTTP_PORT)).unwrap();
            assert_eq!(target.to_string(), expected_target, "{url}");
            assert_eq!(path, expected_path, "{url}");
        }
    }

    #[test]
    fn a_bad_port_is_never_taken_for_the_default() {
        for authority in ["", ":80", "b:0", "b:65536", "b:http", "b:80:80", "[::1]x"] {
            assert!(target(authority, Some(HTTP_PORT)).is_err(), "{authority}");
        }
    }
}
