//! Writing many pieces of data with one call.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// The most slices in one write. A batch of large frames has no more.
const SLICES: usize = 64;

/// The first of `pieces`, for a vectored write.
pub(crate) fn slices(pieces: &VecDeque<Bytes>) -> Vec<IoSlice<'_>> {
    let first = pieces.iter().take(SLICES);
    first.map(|piece| IoSlice::new(piece)).collect()
}

/// Drops the bytes that have been `written`.
pub(crate) fn advance(pieces: &mut VecDeque<Bytes>, mut written: usize) {
    while let Some(whole) = pieces.pop_front_if(|piece| piece.len() <= written) {
        written -= whole.len();
    }
    if let Some(piece) = pieces.front_mut() {
        piece.advance(written);
    }
}

/// If this is cancelled, `pieces` are what is left to write.
pub(crate) async fn write_all(
    writer: &mut (impl AsyncWrite + Unpin),
    pieces: &mut VecDeque<Bytes>,
) -> io::Result<()> {
    // Writing nothing would look like a failure.
    advance(pieces, 0);
    while !pieces.is_empty() {
        let written = writer.write_vectored(&slices(pieces)).await?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        advance(pieces, written);
    }
    Ok(())
}
