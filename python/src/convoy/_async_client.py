"""The client for asyncio, on which the blocking one is built."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from types import EllipsisType
from typing import Self, Unpack

from . import _methods
from ._async_coflow import LEASE, AsyncCoflow, Renewal
from ._copies import copies
from ._errors import InvalidRequest, Refused, StreamFailed
from ._requests import CopyOptions, Flow, Stream, Terms, ceiling, copy_submission, submission
from ._route import Route
from ._security import Security
from ._state import CoflowState, Host, Tenant
from ._streams import AsyncReader, AsyncWriter
from .v1 import cluster_pb2, coflows_pb2, inspect_pb2, tenants_pb2

_DEFAULT_COORDINATOR = "127.0.0.1:7400"
# How often a receiver looks for its stream, in seconds, and how many coflows it asks for at a time.
_RECEIVE_POLL = 0.05
_RECEIVE_PAGE = 16
_MOST_LISTED = 10


class AsyncClient:
    """A connection to a cluster, for one event loop. It connects when it is first used.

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
        if coordinator is None:
            coordinator = os.getenv("CONVOY_COORDINATOR") or _DEFAULT_COORDINATOR
        addresses = coordinator if isinstance(coordinator, str) else ",".join(coordinator)
        security = Security(tls or os.getenv("CONVOY_TLS") or None)
        self._route = Route(addresses, security, patience)
        self._is_tenant: bool | None = None
        self._tenant = tenant

    async def submit(self, flows: Iterable[Flow], **terms: Unpack[Terms]) -> AsyncCoflow:
        """Starts a coflow, and returns once the coordinator has it on disk."""
        return await self._submit(submission(flows, terms, self._tenant))

    async def copy(self, *locations: str, **options: Unpack[CopyOptions]) -> AsyncCoflow:
        """Starts to copy `HOSTS:PATH` sources to a target, which comes last, as `convoy cp` does."""
        return await self._submit(copy_submission(copies(locations), options, self._tenant))

    async def coflow(self, which: int | str) -> AsyncCoflow:
        """A coflow by its number, or by its name: the one that is running, or else the newest."""
        if isinstance(which, int) or (which.isascii() and which.isdigit()):
            if not 0 <= int(which) < 2**64:
                raise InvalidRequest(f"there is no coflow {which}")
            request = coflows_pb2.CoflowRequest(id=int(which))
            return self._handle(await self._route.call(_methods.GET, request))
        if not which:
            raise InvalidRequest("a coflow's name cannot be empty")
        running = [coflow async for coflow in self._list(running_only=True) if self._is_named(coflow, which)]
        if len(running) > 1:
            numbers = ", ".join(str(coflow.id) for coflow in running[:_MOST_LISTED])
            raise InvalidRequest(
                f"{len(running)} running coflows are named {which!r}; give a number: {numbers}"
            )
        if running:
            return self._handle(running[0])
        async for coflow in self._list(running_only=False):
            if self._is_named(coflow, which):
                return self._handle(coflow)
        raise InvalidRequest(f"no coflow is named {which!r}")

    async def coflows(self, *, ended: bool = False) -> list[CoflowState]:
        """The running coflows, newest first. With `ended`, also those whose results are still kept."""
        return [CoflowState._read(coflow) async for coflow in self._list(running_only=not ended)]

    async def send(self, source: str, destination: str, **terms: Unpack[Terms]) -> AsyncWriter:
        """Opens a stream to write, which `receive` or `convoy receive` finds by its `name`."""
        if not terms.get("name"):
            raise InvalidRequest("a stream needs a name, by which its receiver finds it")
        request = submission([Stream(source, destination)], terms, self._tenant)
        request.open = True
        request.lease_ms = LEASE * 1000
        coflow = await self._submit(request)
        renewal = Renewal(coflow)
        try:
            return AsyncWriter(await coflow._attach(0, is_writing=True), renewal)
        except BaseException:
            renewal.drop()
            raise

    async def receive(self, name: str, *, timeout: float | None = None) -> AsyncReader:
        """Opens the oldest stream of this name that has no reader, whether it is sent before or after."""
        async with asyncio.timeout(timeout):
            seen = await self._newest()
            found = [coflow async for coflow in self._list(running_only=True)]
            while True:
                for coflow in reversed(found):
                    if reader := await self._take(coflow, name):
                        return reader
                await asyncio.sleep(_RECEIVE_POLL)
                found = await self._newer_than(seen)
                seen = found[0].id if found else seen

    async def hosts(self) -> list[Host]:
        """Every host that the coordinator knows, in order of name."""
        return [Host._read(host) for host in (await self._cluster()).hosts]

    async def tenants(self) -> list[Tenant]:
        """The tenants, in order of name. A tenant's certificate sees only its own."""
        return [Tenant._read(tenant) for tenant in (await self._cluster()).tenants]

    async def set_tenant(
        self, name: str, *, weight: float | None = None, cap_mbit: float | None | EllipsisType = ...
    ) -> Tenant:
        """Makes a tenant, or changes what is given. A cap of `None` lifts the cap."""
        cap = None if cap_mbit is ... else ceiling(cap_mbit)
        request = tenants_pb2.SetTenantRequest(name=name, weight=weight, cap=cap)
        return Tenant._read(await self._route.call(_methods.SET_TENANT, request))

    async def remove_tenant(self, name: str) -> None:
        """Raises `Refused` while the tenant has work running."""
        await self._route.call(_methods.REMOVE_TENANT, tenants_pb2.RemoveTenantRequest(name=name))

    async def close(self) -> None:
        """Disconnects. Coflows that were submitted go on."""
        self._route.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _handle(self, coflow: coflows_pb2.Coflow | coflows_pb2.Accepted) -> AsyncCoflow:
        return AsyncCoflow(self._route, coflow.id, coflow.submitted_ns)

    async def _cluster(self) -> cluster_pb2.ClusterState:
        return await self._route.call(_methods.GET_CLUSTER, cluster_pb2.GetClusterRequest())

    async def _submit(self, request: coflows_pb2.SubmitRequest) -> AsyncCoflow:
        await self._check_features(request.requires)
        coflow = self._handle(await self._route.call(_methods.SUBMIT, request))
        if request.terms.HasField("deadline_ms"):
            await coflow._await_admission()
        return coflow

    async def _check_features(self, required: Sequence[str]) -> None:
        """A coordinator of the first release would ignore the options that it does not know."""
        if not required:
            return
        diagnostics = await self._route.call(_methods.GET_DIAGNOSTICS, inspect_pb2.GetDiagnosticsRequest())
        for feature in required:
            if feature not in diagnostics.features:
                raise Refused(
                    f"the coordinator lacks the feature {feature!r}, which this request needs; upgrade it"
                )

    async def _list(self, *, running_only: bool, page_size: int = 0) -> AsyncIterator[coflows_pb2.Coflow]:
        request = coflows_pb2.ListRequest(running_only=running_only, page_size=page_size)
        while True:
            page = await self._route.call(_methods.LIST, request)
            for coflow in page.coflows:
                yield coflow
            if not page.next_before:
                return
            request.before = page.next_before

    async def _newest(self) -> int:
        page = await self._route.call(_methods.LIST, coflows_pb2.ListRequest(page_size=1))
        return page.coflows[0].id if page.coflows else 0

    async def _newer_than(self, seen: int) -> list[coflows_pb2.Coflow]:
        newer = []
        async for coflow in self._list(running_only=False, page_size=_RECEIVE_PAGE):
            if coflow.id <= seen:
                break
            newer.append(coflow)
        return newer

    def _is_named(self, coflow: coflows_pb2.Coflow, name: str) -> bool:
        return coflow.name == name and self._tenant in (None, coflow.terms.tenant or "default")

    async def _may_receive(self, coflow: coflows_pb2.Coflow) -> bool:
        """Unless it names a tenant, an administrator takes nothing that came with a tenant's certificate."""
        if not self._route.security.has_tls:
            return True
        is_tenant = await self._has_tenants_certificate()
        return coflow.confined == is_tenant or (coflow.confined and self._tenant is not None)

    async def _has_tenants_certificate(self) -> bool:
        """Only such a certificate is kept from seeing the default tenant."""
        if self._is_tenant is None:
            visible = [tenant.name for tenant in await self.tenants()]
            if not visible:
                # The role cannot be told yet, so it is asked for again next time.
                return False
            self._is_tenant = "default" not in visible
        return self._is_tenant

    async def _take(self, listed: coflows_pb2.Coflow, name: str) -> AsyncReader | None:
        """Nothing unless the coflow is a stream of that name, which has had no reader."""
        coflow = self._handle(listed)
        if not self._is_named(listed, name) or listed.flows != 1:
            return None
        if not await self._may_receive(listed) or not await coflow._is_unread_stream():
            return None
        try:
            return await coflow.reader()
        except (StreamFailed, Refused) as error:
            is_taken = isinstance(error, StreamFailed) and error.failure == "stream_taken"
            if is_taken or not await coflow._is_unread_stream():
                return None
            raise
