//! Puts together the records and digests of a stream that is split anywhere.

use crate::format::{
    Body, CHECKSUM_BYTES, LENGTH_BYTES, MAX_RECORD, Record, declared_length, unframe,
};

/// Each method takes what it needs from the front of `input`, and gives nothing until it has all.
#[derive(Default)]
pub(crate) struct Decoder {
    /// The bytes so far of an item that is split between calls.
    buffer: Vec<u8>,
    records: u64,
}

impl Decoder {
    /// The next `length` bytes.
    pub(crate) fn bytes(&mut self, length: usize, input: &mut &[u8]) -> Option<Vec<u8>> {
        self.fill(length, input);
        if self.buffer.len() < length {
            return None;
        }
        Some(std::mem::take(&mut self.buffer))
    }

    /// The digest that follows a file's content.
    pub(crate) fn digest(&mut self, input: &mut &[u8]) -> Option<u64> {
        let bytes = self.bytes(CHECKSUM_BYTES, input)?;
        bytes.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// The next record, or why the stream is invalid.
    pub(crate) fn record(&mut self, input: &mut &[u8]) -> Result<Option<Body>, &'static str> {
        self.fill(LENGTH_BYTES, input);
        let Some(length) = declared_length(&self.buffer) else {
            return Ok(None);
        };
        if length > MAX_RECORD {
            return Err("a record is longer than 16 KiB");
        }
        let Some(frame) = self.bytes(LENGTH_BYTES + length + CHECKSUM_BYTES, input) else {
            return Ok(None);
        };
        let record = unframe(&frame, self.records);
        self.records += 1;
        match record {
            Some(Record { body: Some(body) }) => Ok(Some(body)),
            _ => Err("a record is damaged"),
        }
    }

    /// Moves bytes into the buffer until it holds `length`, or `input` is empty.
    fn fill(&mut self, length: usize, input: &mut &[u8]) {
        let missing = length.saturating_sub(self.buffer.len());
        let (taken, rest) = input.split_at(missing.min(input.len()));
        self.buffer.extend(taken);
        *input = rest;
    }
}
