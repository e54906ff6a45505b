//! The least that a copy can do: read and send on one thread, receive and write on another.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use super::{CHUNK, Cost, joined};

pub(super) fn carry(source: impl Read + Send, sink: impl Write + Send) -> io::Result<Cost> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let sending = TcpStream::connect(listener.local_addr()?)?;
    let (receiving, _) = listener.accept()?;
    let began = Instant::now();
    thread::scope(|scope| {
        let sender = scope.spawn(|| timed_pump(source, sending));
        let receiver = scope.spawn(|| timed_pump(receiving, sink));
        Ok(Cost {
            cpu: joined(sender)? + joined(receiver)?,
            elapsed: began.elapsed().as_secs_f64(),
        })
    })
}

/// Returns the CPU seconds of its thread.
fn timed_pump(source: impl Read, sink: impl Write) -> io::Result<f64> {
    pump(source, sink)?;
    let time = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
    Ok(time.map_err(io::Error::other)?.as_secs_f64())
}

/// `io::copy` would have the kernel splice, and so never look at the bytes.
pub(super) fn pump(mut source: impl Read, mut sink: impl Write) -> io::Result<u64> {
    let mut buffer = vec![0; CHUNK];
    let mut length = 0;
    while let count @ 1.. = source.read(&mut buffer)? {
        sink.write_all(&buffer[..count])?;
        length += count as u64;
    }
    Ok(length)
}
