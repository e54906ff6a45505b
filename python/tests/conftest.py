"""Clusters of real processes on loopback."""

import json
import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

import convoy

BINARY = os.getenv("CONVOY_BINARY") or shutil.which("convoy")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return found


def free_address():
    """On a loopback address of its own, so that nothing takes the port while its server restarts."""
    host = "127." + ".".join(str(random.randint(1, 250)) for _ in range(3))
    with socket.create_server((host, 0)) as server:
        return f"{host}:{server.getsockname()[1]}"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.address = free_address()
        self.tls = None
        self.processes = []

    def start(self, *hosts, link="1Gbit"):
        self.coordinator = self.serve(
            "coordinator", "--listen", self.address, "--state-dir", self.folder / "state"
        )
        return self.add(*hosts, link=link)

    def add(self, *hosts, link="1Gbit"):
        self.daemons = {}
        for host in hosts:
            self.root(host).mkdir()
            self.daemons[host] = self.serve(
                "daemon", "--name", host, "--link", link, "--root", self.root(host)
            )
        with self.client() as client:
            eventually(lambda: sum(host.state == "up" for host in client.hosts()) >= len(hosts))
        return self

    def secure(self, *flags):
        self.run("certs", "--out", self.folder / "certs", *flags)
        self.tls = self.folder / "certs"
        return self

    def root(self, host):
        return self.folder / host

    def client(self, **options):
        return convoy.Client(self.address, **{"tls": self.tls, **options})

    def command(self, *words):
        tls = ["--tls", self.tls] if self.tls else []
        return [BINARY, *map(str, words), "--coordinator", self.address, *tls]

    def run(self, *words, **options):
        return subprocess.run(self.command(*words), check=True, stdout=subprocess.PIPE, **options).stdout

    def json(self, *words):
        return json.loads(self.run(*words, "--json"))

    def spawn(self, command, **options):
        self.processes.append(subprocess.Popen(command, **options))
        return self.processes[-1]

    def serve(self, *words):
        command = self.command(*words, "--exit-with-stdin", "--log", "error")
        process = self.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdout.readline().startswith(b"listening on ")
        return process

    def stop(self):
        for process in self.processes:
            with process:
                process.kill()


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.delenv("CONVOY_COORDINATOR", raising=False)
    monkeypatch.delenv("CONVOY_TLS", raising=False)


@pytest.fixture
def cluster(tmp_path: Path):
    assert BINARY, "put convoy on PATH, or name it in CONVOY_BINARY"
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.stop()


@pytest.fixture
def client(cluster):
    """Of a cluster with the hosts a and b."""
    with cluster.start("a", "b").client() as client:
        yield client
