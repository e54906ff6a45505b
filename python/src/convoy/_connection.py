"""A connection to one coordinator."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

from google.protobuf.message import Message
from grpclib import GRPCError, Status
from grpclib.client import Channel, UnaryStreamMethod, UnaryUnaryMethod
from grpclib.config import Configuration
from grpclib.exceptions import ProtocolError, StreamTerminatedError
from h2.exceptions import H2Error

from ._methods import GET_LEADER, Answer, Method
from ._security import Security, split_address
from .v1.coordinators_pb2 import GetLeaderRequest

CALL_ERRORS = (GRPCError, StreamTerminatedError, ProtocolError, H2Error, OSError)

_PROBE_SECONDS = 1.0
# A coordinator's certificate names its role, and not its machine.
_CONFIGURATION = Configuration(ssl_target_name_override="coordinator.convoy")


class Connection:
    """Once it is closed it stays so, since another coordinator may lead by then."""

    def __init__(self, address: str, security: Security, silence: float) -> None:
        """A coordinator that says nothing for `silence` seconds is given up."""
        host, port = split_address(address)
        self.is_closed = False
        self._channel = Channel(host, port, ssl=security.context("h2"), config=_CONFIGURATION)
        self._silence = silence
        self._calls = 0
        self._probing: asyncio.Task[None] | None = None

    async def leads(self) -> bool:
        """A coordinator that says no passes calls on to the leader."""
        try:
            return (await self._ask(GET_LEADER, GetLeaderRequest())).leads
        except GRPCError as error:
            # A release that does not know the call has no standbys.
            if error.status in (Status.UNIMPLEMENTED, Status.PERMISSION_DENIED):
                return True
            raise

    async def call(self, method: Method[Answer], request: Message) -> Answer:
        with self._probed():
            return await self._ask(method, request)

    async def stream(self, method: Method[Answer], request: Message) -> AsyncGenerator[Answer]:
        call = UnaryStreamMethod(self._channel, method.path, type(request), method.answer)
        with self._probed():
            async with call.open() as answers:
                await answers.send_message(request, end=True)
                async for answer in answers:
                    yield answer

    def close(self) -> None:
        """Calls that are under way fail."""
        self.is_closed = True
        self._channel.close()
        if self._probing:
            self._probing.cancel()

    async def _ask(self, method: Method[Answer], request: Message) -> Answer:
        return await UnaryUnaryMethod(self._channel, method.path, type(request), method.answer)(request)

    @contextmanager
    def _probed(self) -> Iterator[None]:
        if self.is_closed:
            raise ConnectionError("the connection was lost")
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe())
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    async def _probe(self) -> None:
        """A frozen coordinator, or one that is cut off, would otherwise hold calls for ever."""
        await asyncio.sleep(_PROBE_SECONDS)
        while self._calls:
            try:
                await asyncio.wait_for(self.leads(), self._silence)
            except GRPCError:
                pass
            except CALL_ERRORS:
                self.close()
            await asyncio.sleep(_PROBE_SECONDS)
