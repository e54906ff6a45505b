"""The blocking client, which hands each call to the asyncio one."""

import io
import os
import weakref
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from types import EllipsisType
from typing import Self, Unpack

from ._async_client import AsyncClient
from ._async_coflow import AsyncCoflow
from ._files import Reader, Writer
from ._loop import loop_of
from ._requests import CopyOptions, Flow, Priority, Terms, submission
from ._state import CoflowState, CopyNote, Host, Tenant


class Client:
    """A connection to a cluster, which threads may share. It connects when it is first used.

    `coordinator` is `HOST:PORT`, or several that stand by for each other, and `tls` is a folder made by
    `convoy certs`. They default to `CONVOY_COORDINATOR` and `CONVOY_TLS`. `tenant` owns the work that
    names no other. A call keeps trying for `patience` seconds while the coordinator is away, and takes
    effect at most once.
    """

    def __init__(
        self,
        coordinator: str | Sequence[str] | None = None,
        *,
        tls: str | os.PathLike[str] | None = None,
        tenant: str | None = None,
        patience: float = 60.0,
    ) -> None:
        self._client = AsyncClient(coordinator, tls=tls, tenant=tenant, patience=patience)
        self._loop = loop_of(os.getpid())
        self._disconnect = weakref.finalize(self, self._loop.soon, self._client._route.close)

    def submit(self, flows: Iterable[Flow], **terms: Unpack[Terms]) -> "Coflow":
        """Starts a coflow, and returns once the coordinator has it on disk."""
        # The caller's iterator runs on the caller's thread, where it may use this client.
        request = submission(flows, terms, self._client._tenant)
        return Coflow(self, self._loop.run(self._client._submit(request)))

    def copy(self, *locations: str, **options: Unpack[CopyOptions]) -> "Coflow":
        """Starts to copy `HOSTS:PATH` sources to a target, which comes last, as `convoy cp` does."""
        return Coflow(self, self._loop.run(self._client.copy(*locations, **options)))

    def coflow(self, which: int | str) -> "Coflow":
        """A coflow by its number, or by its name: the one that is running, or else the newest."""
        return Coflow(self, self._loop.run(self._client.coflow(which)))

    def coflows(self, *, ended: bool = False) -> list[CoflowState]:
        """The running coflows, newest first. With `ended`, also those whose results are still kept."""
        return self._loop.run(self._client.coflows(ended=ended))

    def send(self, source: str, destination: str, **terms: Unpack[Terms]) -> io.BufferedWriter:
        """Opens a stream to write, which `receive` or `convoy receive` finds by its `name`.

        Closing the file returns once the reader has had the last byte. If it is dropped, or its `with`
        raises, the stream fails, so that a reader never takes a part for the whole.
        """
        return Writer(self._loop, self._loop.run(self._client.send(source, destination, **terms)), self)

    def receive(self, name: str, *, timeout: float | None = None) -> io.BufferedReader:
        """Opens the oldest stream of this name that has no reader, whether it is sent before or after."""
        return Reader(self._loop, self._loop.run(self._client.receive(name, timeout=timeout)), self)

    def hosts(self) -> list[Host]:
        """Every host that the coordinator knows, in order of name."""
        return self._loop.run(self._client.hosts())

    def tenants(self) -> list[Tenant]:
        """The tenants, in order of name. A tenant's certificate sees only its own."""
        return self._loop.run(self._client.tenants())

    def set_tenant(
        self, name: str, *, weight: float | None = None, cap_mbit: float | None | EllipsisType = ...
    ) -> Tenant:
        """Makes a tenant, or changes what is given. A cap of `None` lifts the cap."""
        return self._loop.run(self._client.set_tenant(name, weight=weight, cap_mbit=cap_mbit))

    def remove_tenant(self, name: str) -> None:
        """Raises `Refused` while the tenant has work running."""
        self._loop.run(self._client.remove_tenant(name))

    def close(self) -> None:
        """Disconnects. Coflows that were submitted go on."""
        self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Coflow:
    """A coflow that has been submitted. Its calls ride through restarts of the coordinator."""

    def __init__(self, client: Client, coflow: AsyncCoflow) -> None:
        self.id = coflow.id
        self._client = client
        self._loop = client._loop
        self._coflow = coflow

    def __repr__(self) -> str:
        return f"<Coflow {self.id}>"

    def state(self) -> CoflowState:
        """How it stands now."""
        return self._loop.run(self._coflow.state())

    def wait(self, timeout: float | None = None) -> CoflowState:
        """Its result. Raises `CoflowFailed` unless it completes, or `TimeoutError` and leaves it running."""
        return self._loop.run(self._coflow.wait(timeout))

    def watch(self, interval: float = 0.2) -> Iterator[CoflowState]:
        """Its state now, and then at most every `interval` seconds. The last is its result, of any kind."""
        # If this is left early, the loop closes the generator once it is dropped.
        states = self._coflow.watch(interval)
        while state := self._loop.run(_next(states)):
            yield state

    def cancel(self) -> CoflowState:
        """Stops it. One that has ended keeps its result."""
        return self._loop.run(self._coflow.cancel())

    def change(
        self, *, priority: Priority | None = None, limit_mbit: float | None | EllipsisType = ...
    ) -> CoflowState:
        """Changes what is given. A limit of `None` lifts the limit."""
        return self._loop.run(self._coflow.change(priority=priority, limit_mbit=limit_mbit))

    def notes(self) -> list[CopyNote]:
        """The first of the paths that its copies deleted or left out, or in a dry run would change."""
        return self._loop.run(self._coflow.notes())

    def writer(self, flow: int = 0) -> io.BufferedWriter:
        """Opens the `Stream` at this index among its flows, to write. Run it on the source's machine."""
        return Writer(self._loop, self._loop.run(self._coflow.writer(flow)), self._client)

    def reader(self, flow: int = 0) -> io.BufferedReader:
        """Opens the `Stream` at this index among its flows, to read. Run it on the destination's machine."""
        return Reader(self._loop, self._loop.run(self._coflow.reader(flow)), self._client)


async def _next(states: AsyncGenerator[CoflowState]) -> CoflowState | None:
    return await anext(states, None)
