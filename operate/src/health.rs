//! A health check for places with no other HTTP client, such as a container that holds only Convoy.

use std::{io, time::Duration};

use convoy_transport::security::{Identity, Security, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Shorter than the 5 s that the health checks in `deploy/` allow.
const TIMEOUT: Duration = Duration::from_secs(3);
/// A health path answers with one line, so more than this is another server's page.
const LONGEST_ANSWER: u64 = 4096;

/// Succeeds if `server`, whose `--http` is `address`, answers `path` with 200.
pub async fn check(
    address: &str,
    path: &str,
    security: &Security,
    server: &Identity,
) -> io::Result<()> {
    let answer = within(TIMEOUT, get(address, path, security, server)).await?;
    let parts = answer.split_once("\r\n\r\n");
    let Some((head, body)) = parts.filter(|(head, _)| head.starts_with("HTTP/1.")) else {
        let cause = "the answer is not HTTP; give the server's --http address and its --tls";
        return Err(io::Error::other(cause));
    };
    let status = head.split(' ').nth(1);
    if status == Some("200") {
        return Ok(());
    }
    let cause = body.replace(char::is_control, " ");
    Err(io::Error::other(cause.trim()))
}

async fn get(
    address: &str,
    path: &str,
    security: &Security,
    server: &Identity,
) -> io::Result<String> {
    let mut connection = security.dial(address, server, TIMEOUT, |_| Ok(())).await?;
    // HTTP/1.0 has no chunks, and the server closes the connection after its answer.
    let request = format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n");
    connection.write_all(request.as_bytes()).await?;
    connection.flush().await?;
    let mut answer = Vec::new();
    connection
        .take(LONGEST_ANSWER)
        .read_to_end(&mut answer)
        .await?;
    Ok(String::from_utf8_lossy(&answer).into_owned())
}
