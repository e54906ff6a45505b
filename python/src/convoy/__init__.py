"""Clients for a Convoy cluster.

>>> client = convoy.Client()
>>> client.submit([("a", "b", 10_000_000)]).wait().cct_ms
>>> client.copy("a:model", "w[1-8]:models/").wait()

`AsyncClient` has the same methods, for asyncio.
"""

from ._async_client import AsyncClient
from ._async_coflow import AsyncCoflow
from ._blocking import Client, Coflow
from ._errors import CoflowFailed, Error, InvalidRequest, Refused, StreamFailed, Unreachable
from ._requests import CopyOptions, Files, Flow, Priority, Stream, Terms
from ._state import CoflowState, CopyNote, Host, Status, Tenant
from ._streams import AsyncReader, AsyncWriter

__all__ = [
    "AsyncClient",
    "AsyncCoflow",
    "AsyncReader",
    "AsyncWriter",
    "Client",
    "Coflow",
    "CoflowFailed",
    "CoflowState",
    "CopyNote",
    "CopyOptions",
    "Error",
    "Files",
    "Flow",
    "Host",
    "InvalidRequest",
    "Priority",
    "Refused",
    "Status",
    "Stream",
    "StreamFailed",
    "Tenant",
    "Terms",
    "Unreachable",
]
