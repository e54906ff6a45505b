"""The frames of a daemon's data port, as docs/api.md gives them."""

import asyncio
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from xxhash import xxh3_64_intdigest

from ._errors import StreamFailed
from ._security import Security, split_address
from ._state import enum_name

MAX_BODY = 256 * 1024

# The kind, the body's length, the flow and a value.
_FIELDS = struct.Struct(">BIQQ")
_CHECKSUM = struct.Struct(">Q")
_FLOW_INDEX_BITS = 20


class Kind(IntEnum):
    ATTACH = 0xC1
    WELCOME = 0xC2
    DATA = 0xC6
    END = 0xC7
    DONE = 0xC9
    FAIL = 0xCB


@dataclass(frozen=True)
class Frame:
    kind: int
    value: int
    body: bytes


class Frames:
    """A connection to the daemon at one end of a stream."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, flow: int) -> None:
        self._reader = reader
        self._writer = writer
        self._flow = flow

    @classmethod
    async def connect(cls, security: Security, host: str, address: str, coflow: int, index: int) -> Self:
        context = security.context()
        reader, writer = await asyncio.open_connection(
            *split_address(address),
            ssl=context,
            server_hostname=f"{host}.host.convoy" if context else None,
            limit=MAX_BODY,
        )
        return cls(reader, writer, (coflow << _FLOW_INDEX_BITS) + index)

    def reset_on_close(self) -> None:
        """A plain close would wait behind unread bytes, and the daemon would not see a writer's death."""
        linger = struct.pack("ii", 1, 0)
        self._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    async def send(self, kind: Kind, value: int = 0, body: bytes = b"") -> None:
        fields = _FIELDS.pack(kind, len(body), self._flow, value)
        with _as_stream_failure():
            self._writer.write(fields + _checksum(fields, body) + body)
            await self._writer.drain()

    async def receive(self, *expected: Kind) -> Frame:
        with _as_stream_failure():
            fields = await self._reader.readexactly(_FIELDS.size)
            kind, length, _, value = _FIELDS.unpack(fields)
            if kind not in list(Kind) or length > MAX_BODY:
                raise StreamFailed(
                    "the peer does not speak Convoy's data protocol, or only one side uses TLS"
                )
            checksum = await self._reader.readexactly(_CHECKSUM.size)
            body = await self._reader.readexactly(length)
        if checksum != _checksum(fields, body):
            raise StreamFailed("a frame's checksum is wrong")
        if kind == Kind.FAIL:
            raise StreamFailed(body.decode(errors="replace"), enum_name("FailureCode", value))
        if kind not in expected:
            raise StreamFailed("the daemon sent a frame out of turn")
        return Frame(kind, value, body)

    def close(self) -> None:
        self._writer.transport.abort()


def _checksum(fields: bytes, body: bytes) -> bytes:
    return _CHECKSUM.pack(xxh3_64_intdigest(body, seed=xxh3_64_intdigest(fields)))


@contextmanager
def _as_stream_failure() -> Iterator[None]:
    try:
        yield
    except StreamFailed:
        raise
    except (OSError, EOFError) as error:
        raise StreamFailed("the daemon went away before the stream's end") from error
