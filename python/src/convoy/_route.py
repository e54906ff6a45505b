"""Calls to whichever coordinator leads, repeated while it is away."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from google.protobuf.message import Message
from grpclib import GRPCError, Status

from ._connection import CALL_ERRORS, Connection
from ._errors import Error, InvalidRequest, Refused, Unreachable
from ._methods import Answer, Method
from ._security import Security, split_address

_MOST_COORDINATORS = 16
# All times are in seconds.
_PAUSE = 0.1
# With nothing at the address from the start, a wrong address is likelier than a restart.
_FIRST_PATIENCE = 1.0
# A coordinator holds a call for three seconds while there is an election.
_SEARCH_TIME = 4.0
# How long the leader has to answer for itself, once a standby has offered to pass calls on.
_LEADER_GRACE = 0.3
# Where another can take over, a silent coordinator is given up about when its lease ends.
_SILENCE_WITH_STANDBYS = 2.0
_SILENCE_ALONE = 10.0

_TRANSIENT = (Status.UNAVAILABLE, Status.RESOURCE_EXHAUSTED, Status.CANCELLED, Status.DEADLINE_EXCEEDED)
_INVALID = (Status.INVALID_ARGUMENT, Status.NOT_FOUND, Status.OUT_OF_RANGE)


class Route:
    def __init__(self, coordinators: str, security: Security, patience: float) -> None:
        self._addresses = [address.strip() for address in coordinators.split(",") if address.strip()]
        for address in self._addresses or [coordinators]:
            split_address(address)
        if len(self._addresses) > _MOST_COORDINATORS:
            raise InvalidRequest(f"that is past the limit of {_MOST_COORDINATORS} coordinators")
        self.security = security
        self.patience = patience
        self._has_answered = False
        self._is_closed = False
        self._connection: Connection | None = None
        self._search: asyncio.Task[Connection] | None = None

    async def call(self, method: Method[Answer], request: Message) -> Answer:
        """The request must be safe to repeat."""
        began = time.monotonic()
        while True:
            connection = None
            try:
                connection = await self._connect()
                return await connection.call(method, request)
            except CALL_ERRORS as error:
                await self._recover(error, connection, began)

    async def follow(self, method: Method[Answer], request: Message) -> AsyncGenerator[Answer]:
        """Answers without end. The call is made anew, with the request as it is then, whenever it ends."""
        failing_since = None
        while True:
            connection = None
            try:
                connection = await self._connect()
                async with aclosing(connection.stream(method, request)) as answers:
                    async for answer in answers:
                        failing_since = None
                        yield answer
                await asyncio.sleep(_PAUSE)
            except CALL_ERRORS as error:
                failing_since = failing_since or time.monotonic()
                await self._recover(error, connection, failing_since)

    def close(self) -> None:
        self._is_closed = True
        if self._connection:
            self._connection.close()

    async def _recover(self, error: Exception, connection: Connection | None, began: float) -> None:
        """Makes ready for another try, or raises what the caller should see."""
        status = error.status if isinstance(error, GRPCError) else Status.UNAVAILABLE
        cause = _describe(error)
        if status in _INVALID:
            raise InvalidRequest(cause) from None
        if status is Status.UNIMPLEMENTED:
            raise Refused("the coordinator's release lacks this call; upgrade it") from None
        if status not in _TRANSIENT:
            raise Refused(cause) from None
        if connection and status is not Status.RESOURCE_EXHAUSTED:
            connection.close()
        patience = self.patience if self._has_answered else min(self.patience, _FIRST_PATIENCE)
        if time.monotonic() - began < patience:
            await asyncio.sleep(_PAUSE)
        elif status is Status.RESOURCE_EXHAUSTED:
            raise Refused(cause) from None
        else:
            raise Unreachable(
                f"cannot reach the coordinator at {','.join(self._addresses)}: {cause}; "
                "check that it is running, and the client's address and tls"
            ) from error

    async def _connect(self) -> Connection:
        if self._is_closed:
            raise Error("the client is closed")
        if self._connection and not self._connection.is_closed:
            return self._connection
        # All calls share one search, which goes on if one of them is cancelled.
        if self._search is None or self._search.done():
            self._search = asyncio.create_task(self._find())
        return await asyncio.shield(self._search)

    async def _find(self) -> Connection:
        silence = _SILENCE_WITH_STANDBYS if len(self._addresses) > 1 else _SILENCE_ALONE
        candidates = [Connection(address, self.security, silence) for address in self._addresses]
        questions = [asyncio.create_task(self._ask(candidate)) for candidate in candidates]
        try:
            self._connection = await _best(questions)
            return self._connection
        finally:
            for candidate, question in zip(candidates, questions, strict=True):
                question.cancel()
                if candidate is not self._connection or self._is_closed:
                    candidate.close()

    async def _ask(self, candidate: Connection) -> tuple[Connection, bool | Exception]:
        answer: bool | Exception
        try:
            answer = await candidate.leads()
        except CALL_ERRORS as error:
            answer = error
        self._has_answered |= isinstance(answer, bool | GRPCError)
        return candidate, answer


async def _best(questions: list[asyncio.Task[tuple[Connection, bool | Exception]]]) -> Connection:
    """The leader, or else a standby. All are asked at once, so that one that hangs costs nothing."""
    standby = None
    failure: Exception = TimeoutError(f"no answer within {_SEARCH_TIME:g} s")
    waiting = set(questions)
    with suppress(TimeoutError):
        async with asyncio.timeout(_SEARCH_TIME) as limit:
            while waiting:
                answered, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
                for candidate, answer in (question.result() for question in answered):
                    if answer is True:
                        return candidate
                    if answer is False:
                        standby = candidate
                        limit.reschedule(asyncio.get_running_loop().time() + _LEADER_GRACE)
                    # A coordinator's own account says more than a connection that failed.
                    elif not isinstance(failure, GRPCError):
                        failure = answer
    if standby is None:
        raise failure
    return standby


def _describe(error: Exception) -> str:
    if isinstance(error, GRPCError):
        return error.message or error.status.name
    return str(error) or type(error).__name__
