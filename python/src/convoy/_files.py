"""The two ends of a stream, as binary file objects."""

import io
from collections.abc import Callable
from typing import Any

from ._frames import MAX_BODY
from ._loop import Loop
from ._streams import AsyncEnd, AsyncReader, AsyncWriter


class _End(io.RawIOBase):
    def __init__(self, loop: Loop, end: AsyncEnd, client: object) -> None:
        self._loop = loop
        self._end = end
        # A client disconnects when nothing refers to it.
        self._client = client

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        self._loop.run(self._end.close())

    def abort(self) -> None:
        super().close()
        self._loop.soon(self._end.abort)

    def __del__(self) -> None:
        self.abort()


class _RawWriter(_End):
    _end: AsyncWriter

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        # A copy, since the buffer is only lent, and an interrupted write outlives this call.
        return self._loop.run(self._end.write(bytes(memoryview(data)[:MAX_BODY])))


class _RawReader(_End):
    _end: AsyncReader

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._loop.run(self._end.read(len(buffer)))
        buffer[: len(piece)] = piece
        return len(piece)

    def readall(self) -> bytes:
        return self._loop.run(self._end.read())


class _Buffered:
    """Only `close`, or the end of a `with` that raised nothing, ends the stream well."""

    _raw: _End
    close: Callable[[], None]

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._raw.abort()

    def __del__(self) -> None:
        self._raw.abort()


class Writer(_Buffered, io.BufferedWriter):
    def __init__(self, loop: Loop, end: AsyncWriter, client: object) -> None:
        self._raw = _RawWriter(loop, end, client)
        super().__init__(self._raw, MAX_BODY)

    def close(self) -> None:
        # The base class would end the stream even after a flush that was interrupted.
        try:
            if not self.closed:
                self.flush()
            super().close()
        finally:
            self._raw.abort()


class Reader(_Buffered, io.BufferedReader):
    def __init__(self, loop: Loop, end: AsyncReader, client: object) -> None:
        self._raw = _RawReader(loop, end, client)
        super().__init__(self._raw, MAX_BODY)
