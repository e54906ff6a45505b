import asyncio
import io
import pickle
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import convoy

DATA = random.Random(1).randbytes(3_000_001)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


def receive(client, name, read=lambda file: file.read()):
    with client.receive(name, timeout=30) as file:
        return read(file)


@pytest.mark.parametrize("data", [b"", b"x", DATA], ids=len)
def test_streams_go_to_and_from_the_command_line(cluster, client, pool, data):
    received = pool.submit(cluster.run, "receive", "--coflow", "out")
    with client.send("a", "b", name="out") as file:
        assert file.write(data) == len(data)
    assert client.coflow("out").state().status == "completed"
    assert received.result() == data

    sent = pool.submit(cluster.run, "send", "--coflow", "in", "--from", "b", "--to", "a", input=data)
    assert receive(client, "in") == data
    sent.result()


def test_the_files_serve_pickle_and_lines_of_text(client, pool):
    received = pool.submit(receive, client, "object", pickle.load)
    with client.send("a", "b", name="object") as file:
        pickle.dump({"weights": DATA}, file)
    assert received.result() == {"weights": DATA}

    received = pool.submit(receive, client, "lines", list)
    with io.TextIOWrapper(client.send("a", "b", name="lines"), encoding="utf-8") as text:
        print("one\né", file=text)
    assert received.result() == [b"one\n", "é\n".encode()]


@pytest.mark.parametrize("ending", ["raises", "is dropped"])
def test_a_part_is_never_taken_for_the_whole(client, ending):
    file = client.send("a", "b", name="part")
    file.write(b"part")
    file.flush()
    with client.receive("part") as reader:
        assert reader.read(4) == b"part"
        if ending == "raises":
            with pytest.raises(KeyError), file:
                raise KeyError
        del file
        with pytest.raises(convoy.StreamFailed) as raised:
            reader.read()
    assert raised.value.failure == "client_gone"


def test_a_writer_hears_that_its_reader_has_left(client, pool):
    received = pool.submit(receive, client, "left", lambda file: file.read(1))
    with (
        pytest.raises(convoy.StreamFailed, match="reader went away"),
        client.send("a", "b", name="left") as file,
    ):
        for _ in range(1000):
            file.write(DATA)
    assert received.result() == DATA[:1]


def test_a_silent_writer_keeps_its_lease(client, pool):
    received = pool.submit(receive, client, "slow")
    with client.send("a", "b", name="slow") as file:
        time.sleep(12)
        file.write(b"late")
    assert received.result() == b"late"


def test_a_reader_hears_that_its_daemon_has_died(cluster, client):
    command = cluster.command("send", "--coflow", "cut", "--from", "a", "--to", "b")
    cluster.spawn(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with pytest.raises(convoy.StreamFailed, match="daemon went away"), client.receive("cut") as file:
        cluster.daemons["b"].kill()
        file.read()
    with pytest.raises(TimeoutError):
        client.receive("never", timeout=0.1)


def test_one_coflow_holds_several_streams_under_asyncio(cluster, client):
    async def write(coflow, flow):
        async with await coflow.writer(flow) as writer:
            await writer.write(DATA[flow:])

    async def read(coflow, flow):
        async with await coflow.reader(flow) as reader:
            return await reader.read(10) + await reader.read()

    async def work():
        async with convoy.AsyncClient(cluster.address) as own:
            coflow = await own.submit([convoy.Stream("a", "b"), convoy.Stream("b", "a")])
            return await asyncio.gather(*(end(coflow, flow) for end in (read, write) for flow in (0, 1)))

    assert asyncio.run(work())[:2] == [DATA, DATA[1:]]
    assert client.coflow(1).wait().bytes == 2 * len(DATA) - 1
