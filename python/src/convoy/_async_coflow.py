"""One coflow, for asyncio."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from types import EllipsisType

from . import _methods
from ._errors import CoflowFailed, Error, Refused, StreamFailed, Unreachable
from ._frames import Frames, Kind
from ._requests import Priority, ceiling, priority_of
from ._route import Route
from ._state import CoflowState, CopyNote
from ._streams import AsyncReader, AsyncWriter
from .v1 import coflows_pb2, tenants_pb2

# All times are in seconds.
LEASE = 10
# Several renewals in a row may be late before the lease runs out.
_RENEWAL_INTERVAL = 2.0
_ATTACH_TIME = 10.0
_POLL = 0.02
# Stands for no news of progress. A result is never delayed.
_RESULT_ONLY = 3600.0


class AsyncCoflow:
    """A coflow that has been submitted. Its calls ride through restarts of the coordinator."""

    def __init__(self, route: Route, id: int, submitted_ns: int) -> None:
        self.id = id
        self._route = route
        # A store that is restored from a backup may give the number out again, but not with this time.
        self._request = coflows_pb2.CoflowRequest(id=id, submitted_ns=submitted_ns)

    def __repr__(self) -> str:
        return f"<AsyncCoflow {self.id}>"

    async def state(self) -> CoflowState:
        """How it stands now."""
        return CoflowState._read(await self._route.call(_methods.GET, self._request))

    async def wait(self, timeout: float | None = None) -> CoflowState:
        """Its result. Raises `CoflowFailed` unless it completes, or `TimeoutError` and leaves it running."""
        async with asyncio.timeout(timeout):
            states = [state async for state in self.watch(_RESULT_ONLY)]
        if states[-1].status != "completed":
            raise CoflowFailed(states[-1])
        return states[-1]

    async def watch(self, interval: float = 0.2) -> AsyncGenerator[CoflowState]:
        """Its state now, and then at most every `interval` seconds. The last is its result, of any kind."""
        request = coflows_pb2.WatchRequest(
            id=self.id, submitted_ns=self._request.submitted_ns, interval_ms=max(1, round(interval * 1000))
        )
        async with aclosing(self._route.follow(_methods.WATCH, request)) as answers:
            async for answer in answers:
                state = CoflowState._read(answer)
                if state.status != "running":
                    break
                yield state
        yield state

    async def cancel(self) -> CoflowState:
        """Stops it. One that has ended keeps its result."""
        return CoflowState._read(await self._route.call(_methods.CANCEL, self._request))

    async def change(
        self, *, priority: Priority | None = None, limit_mbit: float | None | EllipsisType = ...
    ) -> CoflowState:
        """Changes what is given. A limit of `None` lifts the limit."""
        request = tenants_pb2.ChangeCoflowRequest(
            coflow=self._request,
            priority=priority_of(priority) if priority else None,
            limit=None if limit_mbit is ... else ceiling(limit_mbit),
        )
        return CoflowState._read(await self._route.call(_methods.CHANGE_COFLOW, request))

    async def notes(self) -> list[CopyNote]:
        """The first of the paths that its copies deleted or left out, or in a dry run would change."""
        answer = await self._route.call(_methods.LIST_COPY_NOTES, self._request)
        return [CopyNote._read(note) for note in answer.notes]

    async def writer(self, flow: int = 0) -> AsyncWriter:
        """Opens the `Stream` at this index among its flows, to write. Run it on the source's machine."""
        return AsyncWriter(await self._attach(flow, is_writing=True))

    async def reader(self, flow: int = 0) -> AsyncReader:
        """Opens the `Stream` at this index among its flows, to read. Run it on the destination's machine."""
        return AsyncReader(await self._attach(flow, is_writing=False))

    async def _await_admission(self) -> None:
        """A copy's deadline is judged only once its files have been listed."""
        while (state := await self.state()).status == "running" and not state.admitted:
            await asyncio.sleep(_POLL)
        if state.failure == "deadline_refused":
            raise Refused(state.reason)

    async def _stream_status(self, flow: int) -> coflows_pb2.Status | None:
        """Nothing if the flow is not a stream."""
        request = coflows_pb2.ListFlowsRequest(
            id=self.id, first=flow, submitted_ns=self._request.submitted_ns
        )
        flows = (await self._route.call(_methods.LIST_FLOWS, request)).flows
        return flows[0].status if flows and flows[0].flow.HasField("stream") else None

    async def _is_unread_stream(self) -> bool:
        """One that has failed counts, so that its receiver hears why."""
        return await self._stream_status(0) not in (None, coflows_pb2.STATUS_COMPLETED)

    async def _attach(self, flow: int, *, is_writing: bool) -> Frames:
        began = time.monotonic()
        while True:
            try:
                return await self._attach_once(flow, is_writing)
            except StreamFailed as error:
                # A daemon that has lost touch with the coordinator may not have heard of the stream yet.
                may_be_early = (
                    error.failure == "stream_over" and time.monotonic() - began < self._route.patience
                )
                if not may_be_early or await self._stream_status(flow) != coflows_pb2.STATUS_RUNNING:
                    raise
            await asyncio.sleep(_POLL)

    async def _attach_once(self, flow: int, is_writing: bool) -> Frames:
        request = coflows_pb2.LocateStreamRequest(id=self.id, flow=flow)
        place = await self._route.call(_methods.LOCATE_STREAM, request)
        if place.submitted_ns not in (0, self._request.submitted_ns):
            raise Refused(
                f"the coordinator no longer knows coflow {self.id}; its store may have been restored"
            )
        host = place.source if is_writing else place.destination
        address = place.source_address if is_writing else place.destination_address
        frames = None
        try:
            async with asyncio.timeout(_ATTACH_TIME):
                frames = await Frames.connect(self._route.security, host, address, self.id, flow)
                await frames.send(Kind.ATTACH, is_writing, place.token)
                await frames.receive(Kind.WELCOME)
                return frames
        except BaseException as error:
            if frames:
                frames.close()
            if isinstance(error, OSError) and not isinstance(error, Error):
                raise StreamFailed(f"cannot reach host {host!r} at {address}: {error!r}") from error
            raise


class Renewal:
    """Renews an open coflow's lease, so that it fails soon after this machine dies."""

    def __init__(self, coflow: AsyncCoflow) -> None:
        self._coflow = coflow
        self._task = asyncio.create_task(self._renew())

    async def finish(self) -> None:
        await self._coflow._route.call(_methods.CLOSE, self._coflow._request)
        await self._coflow.wait()

    def drop(self) -> None:
        self._task.cancel()

    async def _renew(self) -> None:
        with suppress(Error):
            while True:
                await asyncio.sleep(_RENEWAL_INTERVAL)
                with suppress(Unreachable):
                    await self._coflow._route.call(_methods.RENEW, self._coflow._request)
