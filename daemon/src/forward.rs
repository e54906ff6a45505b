//! The far end of a forwarded connection: this daemon's own connection to the target.

use std::{
    io,
    ops::RangeInclusive,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use convoy_control::data::reasons::{NOT_ALLOWED, REFUSED};
use convoy_control::{FlowId, limits::RESET_GRACE};
use convoy_transport::security::within;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    time::{Instant, sleep_until},
};

use crate::{
    host::Host,
    receive::{Drain, Piece},
    send::Spout,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));
const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
const READ_SIZES: RangeInclusive<usize> = 16 * 1024..=256 * 1024;

/// Targets that a daemon may connect to: `HOST:PORT`, or `HOST:FIRST-LAST` for a range of ports.
///
/// The host is matched as written, and not by what it resolves to, so a client cannot reach more by way of DNS.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allowed {
    host: String,
    ports: RangeInclusive<u16>,
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (host, ports) = text.rsplit_once(':')?;
            let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
            convoy_transport::check_address(&format!("{host}:{first}"))
                .ok()
                .filter(|_| !host.contains('*'))?;
            let ports = first.parse().ok()?..=last.parse().ok()?;
            (!ports.is_empty()).then(|| Self {
                host: host.to_owned(),
                ports,
            })
        };
        parse().ok_or_else(|| {
            format!("{text:?} is not a target; write HOST:PORT or HOST:FIRST-LAST, such as 127.0.0.1:873")
        })
    }
}

impl Allowed {
    fn covers(&self, target: &str) -> bool {
        target.rsplit_once(':').is_some_and(|(host, port)| {
            host.eq_ignore_ascii_case(&self.host)
                && port.parse().is_ok_and(|port| self.ports.contains(&port))
        })
    }
}

/// The listed target that stands for `target`. A daemon's own name also stands for its loopback addresses.
fn permitted(allowed: &[Allowed], own_name: &str, target: &str) -> Option<String> {
    let own_port = target
        .rsplit_once(':')
        .filter(|(host, _)| host.eq_ignore_ascii_case(own_name));
    let aliases = own_port
        .into_iter()
        .flat_map(|(_, port)| LOOPBACK.map(|host| format!("{host}:{port}")));
    [target.to_owned()]
        .into_iter()
        .chain(aliases)
        .find(|target| allowed.iter().any(|one| one.covers(target)))
}

/// Delivers the flow `request` to `target`, and sends back what it answers as the next flow.
pub(crate) fn connect(host: &Arc<Host>, request: FlowId, target: &str, mut drain: Drain) {
    let reply = request.coflow().flow(request.index() + 1);
    let (mut request_fate, mut reply_fate) = (host.streams.fate(request), host.streams.fate(reply));
    let (host, target, spout) = (
        host.clone(),
        target.to_owned(),
        host.streams.await_reply(reply),
    );
    tokio::spawn(async move {
        // Waiting for the reply flow first means that both are known here, so that both can be failed.
        let Ok(spout) = spout.await else { return };
        let carry = async {
            // The target is not disturbed for a client that never comes, and one that does hears of a refusal.
            let first = tokio::select! {
                biased;
                reason = request_fate.failure() => return Err(reason),
                reason = reply_fate.failure() => return Err(reason),
                first = drain.next() => first,
            };
            let mut stream = dial(&host, &target).await?;
            let (reader, writer) = stream.split();
            let lost = |error: io::Error| format!("the connection to {target} broke: {error}");
            let reset = AtomicBool::new(false);
            let up = async {
                tokio::select! {
                    biased;
                    reason = request_fate.failure() => return Err(reason),
                    // A target may stop reading and still have more to say, so the reply goes on.
                    outcome = deliver(first, drain, writer) => if let Err(error) = outcome {
                        reset.store(error.kind() != io::ErrorKind::BrokenPipe, Relaxed);
                        host.fail(request, lost(error));
                    }
                }
                Ok(())
            };
            let down = async {
                tokio::select! {
                    biased;
                    reason = reply_fate.failure() => return Err(reason),
                    outcome = collect(reader, spout, &reset) => outcome.map_err(lost)?,
                }
                reply_fate.wait().await
            };
            tokio::try_join!(up, down)?;
            SockRef::from(&stream).set_linger(None).map_err(lost)
        };
        if let Err(reason) = carry.await {
            [request, reply]
                .into_iter()
                .for_each(|flow| host.fail(flow, reason.clone()));
        }
    });
}

async fn dial(host: &Host, target: &str) -> Result<TcpStream, String> {
    let name = &host.config.name;
    let listed = permitted(&host.config.allow_forward, name, target).ok_or_else(|| {
        format!(
            "host {name:?} {NOT_ALLOWED} {target}; start its daemon with --allow-forward {target}"
        )
    })?;
    let connect = async {
        let stream = TcpStream::connect(listed).await?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        // Closing resets the connection, even if this process is killed, until it is known to have ended well.
        // Otherwise the target could take a request cut short for a whole one.
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        Ok(stream)
    };
    within(CONNECT_TIMEOUT, connect)
        .await
        .map_err(|error| match error.kind() {
            io::ErrorKind::ConnectionRefused => {
                format!("host {name:?} cannot connect to {target}: {REFUSED}")
            }
            _ => format!("host {name:?} cannot connect to {target}: {error}"),
        })
}

async fn deliver(
    mut next: Option<Piece>,
    mut drain: Drain,
    mut writer: WriteHalf<'_>,
) -> io::Result<()> {
    let mut length = 0;
    while let Some(piece) = next {
        match piece {
            Piece::Data(bytes) => {
                writer.write_all(&bytes).await?;
                length += bytes.len() as u64;
                drain.consumed(bytes.len());
            }
            Piece::End => {
                // The target has every byte, even if it has closed without waiting to hear that there are no more.
                let _ = writer.shutdown().await;
                drain.complete(length);
                break;
            }
            Piece::Attempt { .. } => {}
        }
        next = drain.next().await;
    }
    Ok(())
}

/// A socket reports a reset once. If a write has seen it, as `reset` says, reading gives a false clean end.
async fn collect(mut reader: ReadHalf<'_>, spout: Spout, reset: &AtomicBool) -> io::Result<()> {
    let (mut buffer, mut piece) = (BytesMut::new(), Bytes::new());
    while spout.pour(piece).await.is_ok() {
        let poured = Instant::now();
        reader.readable().await?;
        if buffer.capacity() < *READ_SIZES.start() {
            buffer.reserve(
                spout
                    .appetite()
                    .clamp(4 * READ_SIZES.start(), *READ_SIZES.end()),
            );
        }
        match reader.read_buf(&mut buffer).await {
            Ok(1..) => piece = buffer.split().freeze(),
            Ok(0) if !reset.load(Relaxed) => {
                let _ = spout.finish().await;
                break;
            }
            broken => {
                sleep_until(poured + RESET_GRACE).await;
                return Err(broken
                    .err()
                    .unwrap_or(io::ErrorKind::ConnectionReset.into()));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_host_and_ports_are_covered() {
        let allowed: Allowed = "Store:8000-8002".parse().unwrap();
        for (target, expected) in [
            ("store:8000", true),
            ("STORE:8002", true),
            ("store:8003", false),
            ("store.other:8000", false),
            ("store", false),
            ("store:8000-8001", false),
        ] {
            assert_eq!(allowed.covers(target), expected, "{target}");
        }
    }

    #[test]
    fn a_daemons_own_name_reaches_only_its_listed_loopback_ports() {
        let allowed = ["127.0.0.1:80", "b:81", "other:82"].map(|text| text.parse().unwrap());
        for (target, expected) in [
            ("B:80", Some("127.0.0.1:80")),
            ("b:81", Some("b:81")),
            ("b:82", None),
            ("c:80", None),
        ] {
            assert_eq!(
                permitted(&allowed, "b", target).as_deref(),
                expected,
                "{target}"
            );
        }
    }

    #[test]
    fn a_target_needs_a_host_and_ports() {
        for text in [
            "",
            "store",
            ":80",
            "store:",
            "store:0",
            "store:9-8",
            "store:70000",
            "*:80",
        ] {
            assert!(text.parse::<Allowed>().is_err(), "{text}");
        }
    }
}
