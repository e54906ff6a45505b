//! Feeds the data-frame parser arbitrary bytes, split arbitrarily.

#![no_main]

// The file itself and not its crate, so that gRPC and TLS need not be built with instrumentation.
#[allow(dead_code)]
#[path = "../../transport/src/codec.rs"]
mod codec;

use bytes::BytesMut;
use codec::Codec;
use convoy_control::data::{Frame, HEADER, MAX_BODY};
use tokio_util::codec::{Decoder, Encoder};
use twox_hash::XxHash3_64;

/// Puts checksums right, which a fuzzer could never do, so that it reaches what lies behind them.
fn seal(mut wire: &mut [u8]) {
    while let Some((header, rest)) = wire.split_first_chunk_mut::<HEADER>() {
        let length = u32::from_be_bytes([header[1], header[2], header[3], header[4]]) as usize;
        let Some((body, rest)) = rest.split_at_mut_checked(length) else {
            return;
        };
        let (fields, sum) = header.split_at_mut(HEADER - 8);
        sum.copy_from_slice(
            &XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(fields), body).to_be_bytes(),
        );
        wire = rest;
    }
}

fn read(wire: &[u8], step: usize) -> Vec<Frame> {
    let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
    for piece in wire.chunks(step) {
        buffer.extend_from_slice(piece);
        loop {
            match Codec.decode(&mut buffer) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(_) => return frames,
            }
        }
        assert!(buffer.capacity() <= 8 * MAX_BODY + 2 * wire.len());
    }
    frames
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mode, step, wire @ ..] = input else {
        return;
    };
    let mut wire = wire.to_vec();
    if mode % 4 != 0 {
        seal(&mut wire);
    }
    let frames = read(&wire, usize::from(*step) + 1);
    assert_eq!(frames, read(&wire, usize::MAX));

    let mut again = BytesMut::new();
    for frame in frames.clone() {
        Codec
            .encode(frame, &mut again)
            .expect("a frame that was read can be written");
    }
    assert_eq!(read(&again, usize::MAX), frames);
});
