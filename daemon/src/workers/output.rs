//! What a worker prints: reports, and a log of which only the end is kept.

use std::{io, time::Duration};

use convoy_placement::running::REPORT_PREFIX;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::Workers;

const MAX_TAIL: usize = 64 << 10;
/// A longer line is logged in pieces.
const PIECE: u64 = 16 << 10;
const MAX_REPORT: u64 = 16 << 20;
/// Reading pauses after so many bytes, each line counting for a hundred more. A worker that floods its
/// output is slowed down, and the daemon's flows are not.
const BURST: usize = 128 << 10;
const PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Tail {
    text: String,
    limit: usize,
    /// Bytes ever added, and how many of them the coordinator has been sent.
    end: u64,
    sent: u64,
}

impl Tail {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            text: String::new(),
            limit: limit.min(MAX_TAIL),
            end: 0,
            sent: 0,
        }
    }

    fn last(&self, bytes: usize) -> usize {
        self.text
            .ceil_char_boundary(self.text.len().saturating_sub(bytes))
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.end += text.len() as u64;
        if self.text.len() > 2 * self.limit {
            self.text.drain(..self.last(self.limit));
        }
    }

    /// What is new and still kept, and where it ends.
    pub(super) fn take_unsent(&mut self) -> (String, u64) {
        let unsent =
            (self.end - std::mem::replace(&mut self.sent, self.end)).min(self.limit as u64);
        (self.text[self.last(unsent as usize)..].to_owned(), self.end)
    }

    pub(super) fn rewind(&mut self) {
        self.sent = 0;
    }
}

/// Reads one of a worker's pipes to its end.
pub(super) async fn read(
    workers: &Workers,
    id: u64,
    pipe: Option<impl AsyncRead + Unpin>,
) -> io::Result<()> {
    let Some(mut pipe) = pipe.map(BufReader::new) else {
        return Ok(());
    };
    let (mut line, mut burst) = (Vec::new(), 0);
    while (&mut pipe).take(PIECE).read_until(b'\n', &mut line).await? > 0 {
        if line.starts_with(REPORT_PREFIX.as_bytes()) && !line.ends_with(b"\n") {
            (&mut pipe)
                .take(MAX_REPORT)
                .read_until(b'\n', &mut line)
                .await?;
        }
        let text = String::from_utf8_lossy(&line);
        match text.strip_prefix(REPORT_PREFIX) {
            Some(report) => {
                workers.change(id, |held| held.update.report = report.to_owned());
                workers.urgent.notify_one();
            }
            None => workers.change(id, |held| held.output.push(&text)),
        }
        burst += line.len() + 100;
        line.clear();
        if burst > BURST {
            burst = 0;
            tokio::time::sleep(PAUSE).await;
        }
    }
    Ok(())
}
