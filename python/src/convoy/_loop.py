"""The event loop that runs blocking clients' calls, on a thread of its own."""

import asyncio
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ._errors import Error

Result = TypeVar("Result")


class Loop:
    def __init__(self) -> None:
        self._process = os.getpid()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="convoy", daemon=True).start()

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Waits for the work, and cancels it if the wait is interrupted."""
        if self._process != os.getpid():
            work.close()
            raise Error("a client cannot be used after a fork; make a new one in this process")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def soon(self, action: Callable[[], object]) -> None:
        """Does not wait, and so is safe in a finalizer."""
        if self._process == os.getpid():
            self._loop.call_soon_threadsafe(action)


@functools.cache
def loop_of(process: int) -> Loop:
    """One for each process, since a fork leaves the thread behind."""
    return Loop()
