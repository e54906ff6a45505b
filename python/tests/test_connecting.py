import os
import select
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import eventually, free_address

import convoy


def test_tls_and_the_environment(cluster, monkeypatch):
    cluster.secure("--host", "a,b", "--reader", "guest", "--tenant", "red").start("a", "b")
    monkeypatch.setenv("CONVOY_COORDINATOR", cluster.address)
    monkeypatch.setenv("CONVOY_TLS", str(cluster.tls))
    with convoy.Client() as admin, convoy.Client(tls=cluster.tls / "tenants/red") as red:
        admin.set_tenant("red")
        with red.send("a", "b", name="secret") as writer:
            writer.write(bytes(300_000))
            with pytest.raises(TimeoutError):
                admin.receive("secret", timeout=0.3)
            with red.receive("secret") as reader, ThreadPoolExecutor() as pool:
                read = pool.submit(reader.read)
                writer.close()
                assert read.result() == bytes(300_000)
        assert admin.coflow("secret").wait().tenant == "red"

    with convoy.Client(tls=cluster.tls / "readers/guest") as guest:
        assert len(guest.hosts()) == 2
        with pytest.raises(convoy.Refused):
            guest.submit([("a", "b", 1)])
    monkeypatch.delenv("CONVOY_TLS")
    with convoy.Client() as plain, pytest.raises(convoy.Unreachable, match="tls"):
        plain.hosts()


def test_a_server_of_another_authority_is_not_trusted(cluster):
    cluster.secure("--host", "a").start("a")
    cluster.run("certs", "--out", cluster.folder / "other")
    with (
        cluster.client(tls=cluster.folder / "other") as client,
        pytest.raises(convoy.Unreachable, match="verify"),
    ):
        client.hosts()


def test_faulty_settings_are_named(tmp_path):
    for address in ("", "host", "host:0", "a:1,b", "http://a:1", "me@a:1"):
        with pytest.raises(convoy.InvalidRequest, match="not an address"):
            convoy.Client(address)
    with pytest.raises(convoy.InvalidRequest, match="convoy certs"):
        convoy.Client(tls=tmp_path)
    with convoy.Client(free_address()) as client, pytest.raises(convoy.Unreachable, match="cannot reach"):
        client.hosts()


def endpoint(address):
    host, port = address.split(":")
    return host, int(port)


def test_a_submission_whose_answer_is_lost_takes_effect_once(cluster, client):
    submissions = []

    def relay(server):
        """Passes the first submission on, and then breaks the connection in place of its answer."""
        for _ in range(2):
            with server.accept()[0] as near, socket.create_connection(endpoint(cluster.address)) as far:
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if ready is near else near).sendall(data)
                    if ready is near and b"only once" in data:
                        submissions.append(data)
                        if len(submissions) == 1:
                            eventually(lambda: client.coflows(ended=True))
                            break

    address = free_address()
    with socket.create_server(endpoint(address)) as server:
        thread = threading.Thread(target=relay, args=[server], daemon=True)
        thread.start()
        with convoy.Client(address) as relayed:
            assert relayed.submit([("a", "b", 1)], name="only once").id == 1
        thread.join()
    assert (len(submissions), len(client.coflows(ended=True))) == (2, 1)
    assert [client.submit([("a", "b", 1)], key="nightly").id for _ in range(2)] == [2, 2]


def test_a_wait_rides_through_a_restart_but_is_not_shown_another_coflow(cluster, client):
    coflow = client.submit([("a", "b", 10**12)])
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(coflow.wait)
        cluster.coordinator.kill()
        cluster.coordinator.wait()
        cluster.start()
        coflow.cancel()
        assert waited.exception().state.status == "cancelled"

    cluster.coordinator.kill()
    cluster.coordinator.wait()
    shutil.rmtree(cluster.folder / "state")
    cluster.start()
    with pytest.raises((convoy.Refused, convoy.InvalidRequest)):
        coflow.state()


@pytest.mark.skipif(not shutil.which("etcd"), reason="needs etcd")
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_calls_follow_the_lead_to_a_standby(cluster, fault):
    url, peer = (f"http://{free_address()}" for _ in range(2))
    etcd = ["etcd", "--data-dir", cluster.folder / "etcd", "--listen-peer-urls", peer]
    cluster.spawn(
        [*etcd, "--listen-client-urls", url, "--advertise-client-urls", url], stderr=subprocess.DEVNULL
    )
    addresses = [free_address() for _ in range(2)]
    servers = {
        address: cluster.serve("coordinator", "--listen", address, "--etcd", url) for address in addresses
    }
    cluster.address = ",".join(addresses)
    cluster.add("a", "b")

    with convoy.Client([free_address(), *addresses]) as client, ThreadPoolExecutor() as pool:
        bulk = client.submit([("a", "b", 10**12)], limit_mbit=1)
        waited = pool.submit(bulk.wait)
        servers[cluster.json("status")["leadership"]["leader"]].send_signal(fault)
        client.submit([("b", "a", 1)]).wait()
        bulk.cancel()
        assert waited.exception().state.status == "cancelled"
        assert len(client.coflows(ended=True)) == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_is_told_to_make_its_own_client(cluster, client):
    client.hosts()
    if (child := os.fork()) == 0:
        try:
            with pytest.raises(convoy.Error, match="fork"):
                client.hosts()
            os._exit(len(cluster.client().hosts()))
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


@pytest.mark.skipif(not os.getenv("CONVOY_RELEASED"), reason="needs the release's binary in CONVOY_RELEASED")
def test_the_first_release_takes_plain_work_and_is_not_sent_options(cluster, monkeypatch):
    monkeypatch.setattr("conftest.BINARY", os.environ["CONVOY_RELEASED"])
    with cluster.start("a", "b").client() as client:
        assert client.submit([("a", "b", 1000)]).wait().bytes == 1000
        with pytest.raises(convoy.Refused, match="lacks the feature"):
            client.submit([("a", "b", 1000)], deadline=5)
