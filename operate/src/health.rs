//! A health check for places with no other HTTP client, such as a container that holds only Convoy.

use std::{io, time::Duration};

use convoy_transport::security::{Identity, Security, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_ANSWER: u64 = 4096;

/// Succeeds if `server`, whose `--http` is `address`, answers `path` with 200.
pub async fn check(
    address: &str,
    path: &str,
    security: &Security,
    server: &Identity,
) -> io::Result<()> {
    let answer = within(PATIENCE, async {
        let mut connection = security.dial(address, server, PATIENCE, |_| Ok(())).await?;
        // HTTP/1.0 has no chunks, and the server closes the connection after its answer.
        connection
            .write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())
            .await?;
        connection.flush().await?;
        let mut answer = Vec::new();
        connection
            .take(LONGEST_ANSWER)
            .read_to_end(&mut answer)
            .await?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    });
    let answer = answer.await?;
    match answer
        .split_once("\r\n\r\n")
        .filter(|(head, _)| head.starts_with("HTTP/1."))
    {
        Some((head, _)) if head.split(' ').nth(1) == Some("200") => Ok(()),
        Some((_, body)) => Err(io::Error::other(
            body.replace(char::is_control, " ").trim().to_owned(),
        )),
        None => Err(io::Error::other(
            "the answer is not HTTP; give the server's --http address and its --tls",
        )),
    }
}
