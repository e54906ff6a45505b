//! Buffers for fast flows, used again and again.
//!
//! The allocator hands large blocks back to the kernel, and faulting them in again would be a
//! quarter of a fast flow's CPU time.

use std::{collections::VecDeque, io};

use bytes::{Bytes, BytesMut};
use convoy_control::data::{Frame, HEADER, MAX_BODY};
use convoy_transport::Codec;
use parking_lot::Mutex;
use tokio_util::codec::{Decoder, Encoder};

/// The size of a buffer for a source's bytes, and how many spare ones are kept.
pub(crate) const BUFFER: usize = 256 << 10;
const SPARE_BUFFERS: usize = 32;
/// The same for what arrives from a peer. Any frame fits.
const ARRIVAL: usize = 2 * (HEADER + MAX_BODY);
const SPARE_ARRIVALS: usize = 36;
/// A connection's own buffer does for frames shorter than this.
const LARGE_FRAME: usize = 32 << 10;

static BUFFERS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
/// Each can be used again once the frames that were cut from it have been dropped.
static ARRIVALS: Mutex<VecDeque<BytesMut>> = Mutex::new(VecDeque::new());

/// A buffer that becomes spare when it is dropped. It may hold the bytes of its last use.
pub(crate) struct Buffer(pub(crate) Vec<u8>);

impl Buffer {
    pub(crate) fn take() -> Self {
        let spare = BUFFERS.lock().pop();
        Self(spare.unwrap_or_else(|| Vec::with_capacity(BUFFER)))
    }

    /// What `read` puts in a buffer.
    pub(crate) fn read(read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<Bytes> {
        let mut buffer = Self::take();
        buffer.0.resize(BUFFER, 0);
        let count = read(&mut buffer.0)?;
        Ok(buffer.into_bytes(count))
    }

    /// A few bytes are copied, or they would keep a whole buffer in use.
    pub(crate) fn into_bytes(self, length: usize) -> Bytes {
        if length < BUFFER / 4 {
            return Bytes::copy_from_slice(&self.0[..length]);
        }
        Bytes::from_owner(self).slice(..length)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spare = BUFFERS.lock();
        if spare.len() < SPARE_BUFFERS && self.0.capacity() == BUFFER {
            spare.push(std::mem::take(&mut self.0));
        }
    }
}

/// Like [`Codec`], for a connection whose frames may be kept after more have been read.
#[derive(Default)]
pub(crate) struct Recycling {
    /// The last frame was a large one, so the next probably is.
    is_fast: bool,
}

impl Decoder for Recycling {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        let is_short_of_room = buffer.capacity() < HEADER + 2 * LARGE_FRAME;
        if self.is_fast && is_short_of_room {
            replace(buffer);
        }
        let frame = Codec.decode(buffer)?;
        if let Some(Frame::Data { bytes, .. }) = &frame {
            self.is_fast = bytes.len() >= LARGE_FRAME;
        }
        Ok(frame)
    }
}

impl Encoder<Frame> for Recycling {
    type Error = io::Error;

    fn encode(&mut self, frame: Frame, buffer: &mut BytesMut) -> io::Result<()> {
        Codec.encode(frame, buffer)
    }
}

/// Moves what is left in `buffer` to one with room. The newest that is free is likeliest to be in
/// the cache.
fn replace(buffer: &mut BytesMut) {
    let rest = buffer.split();
    let mut spare = ARRIVALS.lock();
    let free = spare.iter_mut().rposition(|used| used.try_reclaim(ARRIVAL));
    let next = free.and_then(|place| spare.remove(place));
    if spare.len() >= SPARE_ARRIVALS {
        spare.pop_front();
    }
    spare.push_back(std::mem::take(buffer));
    drop(spare);
    *buffer = next.unwrap_or_else(|| BytesMut::with_capacity(ARRIVAL));
    buffer.extend_from_slice(&rest);
}
