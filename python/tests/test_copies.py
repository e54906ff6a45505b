import shutil

import pytest

import convoy

HOSTS = ("a", "w1", "w2", "w3")


def entries(cluster, host):
    """A daemon clears its staging folder a moment after a copy has completed."""
    return [path for path in cluster.root(host).iterdir() if not path.name.startswith(".convoy-staging")]


def files_of(cluster):
    tops = [top for host in HOSTS for top in entries(cluster, host)]
    paths = [path for top in tops for path in (top, *top.rglob("*")) if path.is_file()]
    return {str(path.relative_to(cluster.folder)): path.read_text() for path in paths}


def fill(cluster):
    for host in HOSTS:
        for path in entries(cluster, host):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        (cluster.root(host) / "logs").mkdir()
        (cluster.root(host) / "logs" / f"{host} é.log").write_text(host)
    (cluster.root("a") / "model").write_text("weights")


def test_a_copy_does_what_the_command_line_does(cluster):
    with cluster.start(*HOSTS).client() as client:
        for locations in [
            ("a:model", "w[1-3]:models/"),
            ("a:model", "a, w[1,3]:"),
            ("a:model", "w[2-3],w2:{to}.bin"),
            ("w[1-3]:logs", "a:from/{host}/"),
            ("w1:logs/*.log", "w2:found"),
            ("w2:logs", "a:model", "w3:all"),
            ("a:logs/.", "a,w1:"),
        ]:
            fill(cluster)
            before = files_of(cluster)
            cluster.run("cp", *locations)
            expected = files_of(cluster)
            fill(cluster)
            client.copy(*locations).wait()
            assert files_of(cluster) == expected != before, locations


def test_a_copy_takes_options_and_a_deadline(cluster, client):
    for name in ("a/tree/new", "a/tree/skip.tmp", "b/tree/old"):
        (cluster.folder / name).parent.mkdir(exist_ok=True)
        (cluster.folder / name).write_bytes(bytes(1_000_000))
    trial = client.copy("a:tree", "b:", delete=True, dry_run=True, exclude="*.tmp")
    trial.wait()
    assert {("copy", "tree/new"), ("delete", "tree/old")} <= {
        (note.action, note.path) for note in trial.notes()
    }
    with pytest.raises(convoy.Refused, match="deadline"):
        client.copy("a:tree", "b:", deadline=0.001)
    client.copy("a:tree", "b:", delete=True, exclude=["*.tmp"], deadline=60).wait()
    assert [path.name for path in (cluster.root("b") / "tree").iterdir()] == ["new"]
    with pytest.raises(convoy.CoflowFailed, match="missing"):
        client.copy("a:missing", "b:").wait()


@pytest.mark.parametrize(
    ("locations", "cause"),
    [
        (["a:x"], "needs a source and a target"),
        (["model", "b:"], "names no host"),
        (["./a:x", "b:"], "names no host"),
        (["a:x", "a:./x"], "onto itself"),
        (["a:x", "a,:"], "not a host name"),
        (["a:x", "w[3-1]:"], "not a range"),
        (["a:x", "w[1-:"], "not a range"),
        (["a:x", "w[0-99999999999999999]:"], "limit of 10000 hosts"),
        (["a[1-5000]:x", "w[1-5000]:"], "limit of 1000000 flows"),
    ],
)
def test_faulty_locations_are_refused_before_any_call(cluster, locations, cause):
    with cluster.client() as client, pytest.raises(convoy.InvalidRequest, match=cause):
        client.copy(*locations)
