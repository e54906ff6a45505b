//! Reads what a worker prints: reports, and its log.

use std::{io, time::Duration};

use convoy_placement::running::REPORT_PREFIX;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::table::Table;

/// A longer line is logged in pieces.
const MAX_LINE: u64 = 16 << 10;
/// Room for the rates of a job's 200,000 task pairs.
const MAX_REPORT: u64 = 16 << 20;
/// Reading pauses after this many bytes, so that a worker which floods its output is slowed down,
/// and the daemon's flows are not.
const BURST: usize = 128 << 10;
const PAUSE: Duration = Duration::from_millis(5);
/// Handling a line costs about as much as reading this many bytes.
const LINE_COST: usize = 100;

/// Reads one of a worker's pipes to its end.
pub(super) async fn read(
    table: &Table,
    id: u64,
    pipe: Option<impl AsyncRead + Unpin>,
) -> io::Result<()> {
    let Some(mut pipe) = pipe.map(BufReader::new) else {
        return Ok(());
    };
    let mut line = Vec::new();
    let mut burst = 0;
    loop {
        read_line(&mut pipe, &mut line).await?;
        if line.is_empty() {
            return Ok(());
        }
        let text = String::from_utf8_lossy(&line);
        match text.strip_prefix(REPORT_PREFIX) {
            Some(report) => table.set_report(id, report),
            None => table.add_output(id, &text),
        }
        burst += line.len() + LINE_COST;
        if burst > BURST {
            burst = 0;
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Replaces `line` with the next line, or a piece of it. It is left empty at the pipe's end.
async fn read_line(pipe: &mut (impl AsyncBufRead + Unpin), line: &mut Vec<u8>) -> io::Result<()> {
    line.clear();
    pipe.take(MAX_LINE).read_until(b'\n', line).await?;
    if line.starts_with(REPORT_PREFIX.as_bytes()) && !line.ends_with(b"\n") {
        pipe.take(MAX_REPORT).read_until(b'\n', line).await?;
    }
    Ok(())
}
