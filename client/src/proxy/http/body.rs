//! Copies a message's body unchanged, and not a byte past its end.

use tokio::io::{self, AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

use super::head::{cut_short, invalid, is_empty_line, read_line};

/// Where a body ends (RFC 9112, section 6.3).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

/// The side of a copy that failed.
#[derive(Debug)]
pub(super) enum CopyError {
    Read(io::Error),
    Write(io::Error),
}

impl From<CopyError> for io::Error {
    fn from((CopyError::Read(error) | CopyError::Write(error)): CopyError) -> Self {
        error
    }
}

pub(super) async fn copy(
    framing: Framing,
    source: &mut (impl AsyncBufRead + Unpin),
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<(), CopyError> {
    match framing {
        Framing::Length(length) => copy_exactly(length, source, sink).await,
        Framing::Chunked => copy_chunks(source, sink).await,
        Framing::UntilClose => {
            while copy_some(u64::MAX, source, sink).await? > 0 {}
            Ok(())
        }
    }
}

/// Writes and flushes, since the other side may be waiting for these very bytes.
pub(super) async fn send(
    sink: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
) -> Result<(), CopyError> {
    sink.write_all(bytes).await.map_err(CopyError::Write)?;
    sink.flush().await.map_err(CopyError::Write)
}

/// Copies what one read gives, up to `limit`, and returns how much that was.
async fn copy_some(
    limit: u64,
    source: &mut (impl AsyncBufRead + Unpin),
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<u64, CopyError> {
    let available = source.fill_buf().await.map_err(CopyError::Read)?;
    let count = limit.min(available.len() as u64);
    send(sink, &available[..count as usize]).await?;
    source.consume(count as usize);
    Ok(count)
}

async fn copy_exactly(
    mut remaining: u64,
    source: &mut (impl AsyncBufRead + Unpin),
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<(), CopyError> {
    while remaining > 0 {
        match copy_some(remaining, source, sink).await? {
            0 => return Err(CopyError::Read(cut_short())),
            count => remaining -= count,
        }
    }
    Ok(())
}

async fn copy_chunks(
    source: &mut (impl AsyncBufRead + Unpin),
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<(), CopyError> {
    loop {
        let size_line = read_line(source).await.map_err(CopyError::Read)?;
        let size = chunk_size(&size_line).map_err(CopyError::Read)?;
        send(sink, &size_line).await?;
        if size == 0 {
            return copy_trailers(source, sink).await;
        }
        copy_exactly(size, source, sink).await?;
        let chunk_end = read_line(source).await.map_err(CopyError::Read)?;
        if !is_empty_line(&chunk_end) {
            return Err(CopyError::Read(invalid("a chunk is longer than it says")));
        }
        send(sink, &chunk_end).await?;
    }
}

fn chunk_size(line: &[u8]) -> io::Result<u64> {
    // `httparse` reads a line with no digits as the last chunk.
    let has_digits = line.first().is_some_and(u8::is_ascii_hexdigit);
    match httparse::parse_chunk_size(line) {
        Ok(httparse::Status::Complete((_, size))) if has_digits => Ok(size),
        _ => Err(invalid("a chunk's size is malformed")),
    }
}

async fn copy_trailers(
    source: &mut (impl AsyncBufRead + Unpin),
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<(), CopyError> {
    loop {
        let line = read_line(source).await.map_err(CopyError::Read)?;
        send(sink, &line).await?;
        if is_empty_line(&line) {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNKS: &[u8] = b"3;note=1\r\nabc\r\nA\r\n0\r\n\r\n56789\r\n0\r\nDigest: x\r\n\r\n";

    #[tokio::test]
    async fn a_body_is_copied_as_it_is_and_no_further() {
        for (framing, body) in [
            (Framing::Length(0), &b""[..]),
            (Framing::Length(3), b"abc"),
            (Framing::Chunked, CHUNKS),
        ] {
            let input = [body, b"next"].concat();
            let mut source = io::BufReader::with_capacity(2, &input[..]);
            let mut copied = Vec::new();
            copy(framing, &mut source, &mut copied).await.unwrap();
            assert_eq!(copied, body);
            let rest = [source.buffer(), source.get_ref()].concat();
            assert_eq!(rest, b"next");
        }
    }

    #[tokio::test]
    async fn a_body_that_is_cut_anywhere_is_an_error() {
        for framing in [Framing::Chunked, Framing::Length(CHUNKS.len() as u64)] {
            for length in 0..CHUNKS.len() {
                let copied = copy(framing, &mut &CHUNKS[..length], &mut Vec::new()).await;
                let error = io::Error::from(copied.unwrap_err());
                assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof, "at {length}");
            }
        }
    }

    #[tokio::test]
    async fn malformed_chunks_are_an_error() {
        for body in [
            "\r\n\r\n",
            "x\r\n",
            "1\r\nab\r\n0\r\n\r\n",
            "11111111111111111\r\n",
        ] {
            let copied = copy(Framing::Chunked, &mut body.as_bytes(), &mut Vec::new()).await;
            let error = io::Error::from(copied.unwrap_err());
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{body:?}");
        }
    }
}
