import asyncio
import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from conftest import eventually

import convoy

ENDLESS = [("a", "b", 10**12)]


def test_a_result_is_what_the_command_line_shows(cluster, client):
    result = client.submit([("a", "b", 2_000_000), ("b", "a", 0)], name="née", limit_mbit=400).wait()
    assert (result.status, result.bytes, result.flows, result.limit_mbit) == ("completed", 2_000_000, 2, 400)
    shown = cluster.json("show", result.id)
    fields = json.loads(json.dumps(dataclasses.asdict(result)))
    assert fields == {name: shown[name] for name in fields}


def test_a_coflow_is_watched_changed_and_cancelled(client):
    coflow = client.submit(ENDLESS, name="bulk")
    with pytest.raises(TimeoutError):
        coflow.wait(timeout=0.1)
    changed = coflow.change(priority="background", limit_mbit=8)
    assert (changed.priority, changed.limit_mbit) == ("background", 8)
    assert coflow.change(priority="high").limit_mbit == 8
    assert coflow.change(limit_mbit=None).limit_mbit is None

    statuses = []
    for state in coflow.watch(interval=0.02):
        statuses.append(state.status)
        if len(statuses) == 3:
            client.coflow("bulk").cancel()
    assert statuses[:3] == ["running"] * 3 and statuses[-1] == "cancelled"
    with pytest.raises(convoy.CoflowFailed, match="did not complete") as raised:
        coflow.wait()
    assert pickle.loads(pickle.dumps(raised.value)).state.failure == "cancelled"


def test_a_name_means_the_running_coflow_or_else_the_newest(client):
    first = client.submit(ENDLESS, name="etl")
    second = client.submit(ENDLESS, name="etl")
    with pytest.raises(convoy.InvalidRequest, match="2 running coflows .* 2, 1"):
        client.coflow("etl")
    second.cancel()
    assert client.coflow("etl").cancel().id == first.id
    assert [client.coflow(which).id for which in ("etl", "1", 1)] == [second.id, 1, 1]
    assert (client.coflows(), len(client.coflows(ended=True))) == ([], 2)
    for which in ("other", "", 9, -1):
        with pytest.raises(convoy.InvalidRequest):
            client.coflow(which)


def test_tenants_deadlines_and_dependencies(cluster, client):
    assert client.set_tenant("red", weight=3, cap_mbit=80).cap_mbit == 80
    assert client.set_tenant("red", cap_mbit=None).weight == 3
    assert [(tenant.name, tenant.cap_mbit) for tenant in client.tenants()] == [
        ("default", None),
        ("red", None),
    ]
    with cluster.client(tenant="red") as red:
        bulk = red.submit(ENDLESS)
        assert bulk.state().tenant == "red"
        with pytest.raises(convoy.Refused):
            client.remove_tenant("red")
        waiting = client.submit([("a", "b", 1)], after=[bulk], tenant="red")
        assert waiting.state().waiting_for == (bulk.id,)
        bulk.cancel()
    with pytest.raises(convoy.CoflowFailed) as raised:
        waiting.wait()
    assert raised.value.state.failure == "awaited_failed"
    client.remove_tenant("red")

    result = client.submit([("a", "b", 1000)], deadline=timedelta(minutes=1)).wait()
    assert (result.admitted, result.deadline_ms) == (True, 60_000)
    with pytest.raises(convoy.Refused, match="deadline"):
        client.submit(ENDLESS, deadline=1)


@pytest.mark.parametrize(
    ("flows", "terms", "cause"),
    [
        ([("a", "z", 1)], {}, '"z"'),
        ([("a", "b", -1)], {}, "not a flow"),
        ([("a", "b", "1MB")], {}, "not a flow"),
        (("a", "b", 1), {}, "not a flow"),
        ([], {}, "flow"),
        (ENDLESS, {"priority": "low"}, "not a priority"),
        (ENDLESS, {"tenant": "nobody"}, "nobody"),
        (ENDLESS, {"deadline": float("nan")}, "deadline"),
    ],
)
def test_a_faulty_submission_is_refused_with_its_cause(client, flows, terms, cause):
    with pytest.raises(convoy.InvalidRequest, match=cause):
        client.submit(flows, **terms)
    assert client.coflows(ended=True) == []


def test_a_misspelt_keyword_is_not_ignored(client):
    with pytest.raises(TypeError, match="'dedline'"):
        client.submit(ENDLESS, dedline=1)


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda size: client.submit([("a", "b", size)]).wait().bytes, range(40))
        assert list(results) == list(range(40))


def test_asyncio_waits_for_many_at_once_and_a_cancelled_wait_leaves_its_coflow(cluster, client):
    async def work():
        async with convoy.AsyncClient(cluster.address) as own:
            coflows = await asyncio.gather(*(own.submit([("a", "b", size)]) for size in range(300)))
            results = await asyncio.gather(*(coflow.wait() for coflow in coflows))
            assert [result.bytes for result in results] == list(range(300))
            bulk = await own.submit(ENDLESS)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(bulk.wait(), 0.1)
            assert (await bulk.state()).status == "running"

    asyncio.run(work())
    eventually(lambda: client.coflows()[0].sent_bytes)
