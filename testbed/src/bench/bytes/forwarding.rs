//! One busy connection through `convoy forward`, perhaps beside idle ones.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    thread,
    time::Instant,
};

use super::{Cost, consume, convoy, joined, produce};
use crate::{
    LocalCluster,
    bench::{cpu, usage::cpu_seconds},
    process::Process,
};

/// Counts the forwarder, the daemons and the coordinator, and not the client or the server.
pub(super) fn carry(cluster: &LocalCluster, bytes: u64, idle: usize) -> io::Result<Cost> {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut command = convoy(
        cluster,
        "forward --exit-with-stdin --from h0 --to h1 --listen 127.0.0.1:0",
    );
    command
        .arg("--target")
        .arg(server.local_addr()?.to_string());
    let mut forwarder = Process::spawn(&mut command)?;
    let address = forwarder.listening_address()?;
    let address = address.ok_or_else(|| io::Error::other("convoy forward did not start"))?;
    let connect = |_| -> io::Result<[TcpStream; 2]> {
        let mut client = TcpStream::connect(&address)?;
        client.write_all(b"?")?;
        let (mut served, _) = server.accept()?;
        served.read_exact(&mut [0])?;
        Ok([client, served])
    };
    let _idle = (0..idle).map(connect).collect::<io::Result<Vec<_>>>()?;
    let [client, served] = connect(idle)?;

    let total = || Ok::<_, io::Error>(cpu::cpu_seconds(cluster)? + cpu_seconds(forwarder.id())?);
    let before = total()?;
    let began = Instant::now();
    thread::scope(|scope| {
        let consuming = scope.spawn(move || consume(served, bytes));
        produce(client, bytes)?;
        joined(consuming)
    })?;
    Ok(Cost {
        elapsed: began.elapsed().as_secs_f64(),
        cpu: total()? - before,
    })
}
