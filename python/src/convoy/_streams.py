"""The two ends of a stream, for asyncio."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Protocol, Self

from ._errors import StreamFailed
from ._frames import MAX_BODY, Frame, Frames, Kind

# A reader that closes with nothing unread waits this many seconds for the stream's end.
_END_WAIT = 5.0


class Lease(Protocol):
    """Keeps a stream's coflow alive while it is written."""

    async def finish(self) -> None: ...

    def drop(self) -> None: ...


def _in_background(frames: Frames, *expected: Kind) -> asyncio.Task[Frame]:
    """The next frame, which nobody need wait for."""
    task = asyncio.create_task(frames.receive(*expected))
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    return task


class AsyncEnd(ABC):
    """An `async with` closes it, or aborts it if that raises."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def abort(self) -> None: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            await self.close()
        else:
            self.abort()


class AsyncWriter(AsyncEnd):
    """The writing end of a stream.

    Only `close`, or the end of an `async with` that raised nothing, ends it well. Anything else
    fails the flow, so that a reader never takes a part for the whole.
    """

    def __init__(self, frames: Frames, lease: Lease | None = None) -> None:
        frames.reset_on_close()
        self.closed = False
        self._frames = frames
        self._lease = lease
        self._offset = 0
        # Before the end, the daemon speaks only to say that the stream has failed.
        self._verdict = _in_background(frames, Kind.DONE)

    async def write(self, data: bytes | bytearray | memoryview) -> int:
        """Writes all of `data`, and waits while the schedule holds it back."""
        if self.closed:
            raise ValueError("the stream is closed")
        view = memoryview(data)
        if not view.nbytes:
            return 0
        view = view.cast("B")
        try:
            for start in range(0, len(view), MAX_BODY):
                await self._send(Kind.DATA, bytes(view[start : start + MAX_BODY]))
        except BaseException:
            # How much of it was written is not known.
            self.abort()
            raise
        return len(view)

    async def close(self) -> None:
        """Ends the stream, and returns once its reader has had the last byte."""
        if self.closed:
            return
        try:
            await self._send(Kind.END)
            await self._verdict
            if self._lease:
                await self._lease.finish()
        finally:
            self.abort()

    def abort(self) -> None:
        """Fails the flow, unless it has ended."""
        self.closed = True
        self._verdict.cancel()
        self._frames.close()
        if self._lease:
            self._lease.drop()

    async def _send(self, kind: Kind, body: bytes = b"") -> None:
        # A send that does not block would never let the verdict be read.
        await asyncio.sleep(0)
        if self._verdict.done():
            self._verdict.result()
        offset = self._offset
        self._offset += len(body)
        await self._frames.send(kind, offset, body)


class AsyncReader(AsyncEnd):
    """The reading end of a stream. It gives end of file only after the whole stream."""

    def __init__(self, frames: Frames) -> None:
        self.closed = False
        self._frames = frames
        self._offset = 0
        self._unread = memoryview(b"")
        self._has_ended = False
        # A task, so that a read that is cancelled loses no part of a frame.
        self._next = _in_background(frames, Kind.DATA, Kind.END)

    async def read(self, size: int = -1) -> bytes:
        """At most `size` bytes, or all that are left if it is negative. It is empty only at the end."""
        if size < 0:
            return b"".join([piece async for piece in self])
        if self.closed:
            raise ValueError("the stream is closed")
        await self._fill()
        piece = self._unread[:size]
        self._unread = self._unread[size:]
        return bytes(piece)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """The stream in pieces of any size."""
        while piece := await self.read(MAX_BODY):
            yield piece

    async def close(self) -> None:
        """Fails the flow if any of it is unread."""
        try:
            # A format that knows its own length, such as pickle, does not read on to the end of file.
            if not self.closed:
                with suppress(TimeoutError, StreamFailed):
                    await asyncio.wait_for(self._fill(), _END_WAIT)
        finally:
            self.abort()

    def abort(self) -> None:
        """Fails the flow, unless its end has been read."""
        self.closed = True
        self._next.cancel()
        self._frames.close()

    async def _fill(self) -> None:
        while not self._unread and not self._has_ended:
            await asyncio.wait([self._next])
            frame = self._next.result()
            if frame.value != self._offset:
                raise StreamFailed("the daemon sent a frame out of turn")
            if frame.kind == Kind.END:
                self._has_ended = True
                await self._frames.send(Kind.DONE)
                return
            self._offset += len(frame.body)
            self._unread = memoryview(frame.body)
            self._next = _in_background(self._frames, Kind.DATA, Kind.END)
