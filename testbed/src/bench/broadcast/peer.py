"""One host of a broadcast that does without Convoy. Host 0 has the files.

It prints "ready", waits for a line, and prints "done" once it has its copy.
"""

import socket
import subprocess
import sys
from pathlib import Path

import libtorrent

PORT = 6881
CHUNK = 1 << 16


def wait_for_start() -> None:
    print("ready", flush=True)
    sys.stdin.readline()


def chain(name: str, host: int, addresses: list[str]) -> None:
    """Does what `nc -l | tee >(tar x) | nc NEXT` does, with the connections made beforehand."""
    upstream = socket.create_connection((addresses[host - 1], PORT)) if host > 0 else None
    listener = socket.create_server((addresses[host], PORT))
    wait_for_start()
    downstream = listener.accept()[0] if host + 1 < len(addresses) else None
    if upstream is None:
        assert downstream is not None
        subprocess.run(["tar", "c", name], stdout=downstream.fileno(), check=True)
        return
    with subprocess.Popen(["tar", "x", "--ignore-zeros"], stdin=subprocess.PIPE, bufsize=0) as tar:
        assert tar.stdin is not None
        while data := upstream.recv(CHUNK):
            if downstream is not None:
                downstream.sendall(data)
            tar.stdin.write(data)
        if downstream is not None:
            downstream.close()
    print("done", flush=True)


def make_torrent(name: str, path: Path) -> None:
    files = libtorrent.file_storage()
    libtorrent.add_files(files, name)
    creator = libtorrent.create_torrent(files, 0, libtorrent.create_torrent.v1_only)
    libtorrent.set_piece_hashes(creator, ".")
    path.write_bytes(libtorrent.bencode(creator.generate()))


def torrent(name: str, host: int, path: Path, addresses: list[str]) -> None:
    """Every host is given every other's address, so nothing is spent on finding them."""
    if host == 0:
        make_torrent(name, path)
    session = libtorrent.session(
        {
            "listen_interfaces": f"{addresses[host]}:{PORT}",
            "enable_dht": False,
            "enable_lsd": False,
            "enable_upnp": False,
            "enable_natpmp": False,
            "enable_incoming_utp": False,
            "enable_outgoing_utp": False,
            "alert_mask": libtorrent.alert_category.status,
        }
    )
    handle = session.add_torrent({"ti": libtorrent.torrent_info(str(path)), "save_path": "."})
    handle.unset_flags(libtorrent.torrent_flags.auto_managed)
    handle.resume()

    def wait_for(state: object) -> None:
        while handle.status().state != state:
            session.wait_for_alert(100)
            session.pop_alerts()

    states = libtorrent.torrent_status
    wait_for(states.seeding if host == 0 else states.downloading)
    wait_for_start()
    for address in addresses[:host]:
        handle.connect_peer((address, PORT))
    wait_for(states.seeding)
    print("done", flush=True)
    sys.stdin.read()


def main() -> None:
    tool, name, host, path, *addresses = sys.argv[1:]
    if tool == "chain":
        chain(name, int(host), addresses)
    else:
        torrent(name, int(host), Path(path), addresses)


main()
