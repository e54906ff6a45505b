"""What can go wrong."""

from ._state import CoflowState


class Error(Exception):
    """The base of all of Convoy's errors."""


class InvalidRequest(Error, ValueError):
    """The request is malformed, is past a limit, or names something that is not there."""


class Refused(Error):
    """The request is not possible now, or not allowed with this certificate."""


class Unreachable(Error, ConnectionError):
    """No coordinator answered in time. The request may still have taken effect."""


class CoflowFailed(Error):
    """A coflow has ended without completing: it failed, or was cancelled."""

    def __init__(self, state: CoflowState) -> None:
        super().__init__(state)
        self.state = state

    def __str__(self) -> str:
        return f"coflow {self.state.id} did not complete: {self.state.reason}"


class StreamFailed(Error, OSError):
    """A stream broke before its end. `failure` is the daemon's code for the cause, if it gave one."""

    def __init__(self, reason: str, failure: str | None = None) -> None:
        super().__init__(reason)
        self.failure = failure
