"""The flows that `HOSTS:PATH` sources and a target stand for, as in `convoy cp`."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from ._errors import InvalidRequest
from ._requests import MOST_FLOWS, Files

_MOST_HOSTS = 10_000
_LONGEST_HOST = 63


@dataclass(frozen=True)
class _Location:
    hosts: list[str]
    path: str

    def path_in(self, source: str, destination: str) -> str:
        return self.path.replace("{host}", source).replace("{to}", destination)


def copies(locations: Sequence[str]) -> list[Files]:
    """A flow from each host of each source to each host of the target, which is the last location."""
    if len(locations) < 2:
        raise InvalidRequest("a copy needs a source and a target, such as 'a:model' and 'w[1-8]:models/'")
    *sources, target = map(_location, locations)
    if sum(len(source.hosts) for source in sources) * len(target.hosts) > MOST_FLOWS:
        raise InvalidRequest(f"that is past the limit of {MOST_FLOWS} flows in a coflow")
    return [flow for destination in target.hosts for flow in _copies_to(destination, sources, target)]


def _copies_to(destination: str, sources: list[_Location], target: _Location) -> Iterator[Files]:
    flows = [
        Files(host, source.path_in(host, destination), destination, target.path_in(host, destination))
        for source in sources
        for host in source.hosts
    ]
    writers = Counter(PurePosixPath(flow.destination_path) for flow in flows)
    for flow in flows:
        if writers[PurePosixPath(flow.destination_path)] > 1:
            # The trailing slash makes a target that several sources share a directory.
            yield replace(flow, destination_path=posixpath.join(flow.destination_path, ""))
        elif not _is_in_place(flow):
            yield flow
        elif len(target.hosts) == 1:
            raise InvalidRequest(f"{flow.source}:{flow.source_path} would be copied onto itself")


def _is_in_place(flow: Files) -> bool:
    """Whether the target is the source or its directory, as when a broadcast includes its sender."""
    if flow.source != flow.destination:
        return False
    source = PurePosixPath(flow.source_path)
    target = PurePosixPath(flow.destination_path)
    # `dir/.` is the contents of `dir`, which are not yet in its parent.
    is_contents = str(flow.source_path).endswith("/.")
    return source == target or (not is_contents and source.parent == target)


def _location(text: str) -> _Location:
    hosts, colon, path = str(text).partition(":")
    if not colon or "/" in hosts:
        raise InvalidRequest(
            f"{str(text)!r} names no host; write HOST:PATH, with a path under that daemon's root"
        )
    return _Location(_hosts(hosts), path or ".")


def _hosts(text: str) -> list[str]:
    """The hosts of a list such as `head,w[01-08,12]`, each once."""
    hosts: dict[str, None] = {}
    count = 0
    for pattern in _patterns(text):
        for host in _expand(pattern.strip()):
            count += 1
            if count > _MOST_HOSTS:
                raise InvalidRequest(f"{text!r} is past the limit of {_MOST_HOSTS} hosts")
            if not 0 < len(host) <= _LONGEST_HOST:
                raise InvalidRequest(f"{host!r} is not a host name")
            hosts[host] = None
    return list(hosts)


def _patterns(text: str) -> Iterator[str]:
    """Splits a list at the commas that are outside brackets."""
    start = 0
    for found in re.finditer(r"\[[^\]]*|,", text):
        if found[0] == ",":
            yield text[start : found.start()]
            start = found.end()
    yield text[start:]


def _expand(pattern: str) -> Iterator[str]:
    prefix, opening, rest = pattern.partition("[")
    if not opening:
        yield pattern
        return
    ranges, closing, suffix = rest.partition("]")
    for part in ranges.split(","):
        ends = re.fullmatch(r"\s*([0-9]{1,20})\s*(?:-\s*([0-9]{1,20})\s*)?", part)
        if not closing or not ends or int(ends[1]) > int(ends[2] or ends[1]):
            raise InvalidRequest(
                f"{pattern!r} is not a range of hosts; write one such as w[1-8] or w[01-04,09]"
            )
        for number in range(int(ends[1]), int(ends[2] or ends[1]) + 1):
            yield prefix + str(number).zfill(len(ends[1])) + suffix
