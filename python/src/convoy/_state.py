"""What the coordinator answers. Fields are named as in the output of `convoy --json`."""

from dataclasses import dataclass
from typing import Literal, Self

from google.protobuf import descriptor_pool

from .v1 import cluster_pb2, coflows_pb2, tenants_pb2

Status = Literal["running", "completed", "failed", "cancelled"]

BYTES_PER_MBIT = 125_000

_STATUSES: dict[int, Status] = {
    coflows_pb2.STATUS_RUNNING: "running",
    coflows_pb2.STATUS_COMPLETED: "completed",
    coflows_pb2.STATUS_CANCELLED: "cancelled",
}


def enum_name(kind: str, number: int, otherwise: str = "other") -> str:
    """The name of a value of one of the API's enums, such as `host_lost` for FAILURE_CODE_HOST_LOST."""
    values = descriptor_pool.Default().FindEnumTypeByName(f"convoy.v1.{kind}").values_by_number
    # A later release may send a number that has no name here.
    if number == 0 or number not in values:
        return otherwise
    prefix = values[0].name.removesuffix("UNSPECIFIED")
    return str(values[number].name.removeprefix(prefix).lower())


@dataclass(frozen=True, kw_only=True)
class CoflowState:
    """A coflow at one moment."""

    id: int
    name: str
    status: Status
    reason: str | None
    """Why it did not complete."""
    failure: str | None
    """A code for that reason, such as `host_lost`."""
    open: bool
    submitted_ms: float
    cct_ms: float | None
    """From submission to the last byte's arrival. Only a completed coflow has one."""
    bytes: int
    """Its size, as far as that is known."""
    sent_bytes: int
    shortfall_bytes: int
    rate_mbit: float
    order: int | None
    """Its place in the policy's order, from 1, among its tenant's coflows on the same links."""
    flows: int
    finished_flows: int
    failed_flows: int
    tenant: str
    priority: str
    limit_mbit: float | None
    deadline_ms: float | None
    admitted: bool
    waiting_for: tuple[int, ...]
    eta_ms: float | None

    @classmethod
    def _read(cls, coflow: coflows_pb2.Coflow) -> Self:
        terms = coflow.terms
        return cls(
            id=coflow.id,
            name=coflow.name,
            status=_STATUSES.get(coflow.status, "failed"),
            reason=coflow.reason or None,
            failure=enum_name("FailureCode", coflow.failure) if coflow.reason else None,
            open=coflow.open,
            submitted_ms=coflow.submitted_ms,
            cct_ms=coflow.cct_ms if coflow.HasField("cct_ms") else None,
            bytes=coflow.bytes,
            sent_bytes=coflow.sent_bytes,
            shortfall_bytes=coflow.shortfall_bytes,
            rate_mbit=coflow.rate / BYTES_PER_MBIT,
            order=coflow.order if coflow.HasField("order") else None,
            flows=coflow.flows,
            finished_flows=coflow.finished_flows,
            failed_flows=coflow.failed_flows,
            tenant=terms.tenant or "default",
            priority=enum_name("Priority", terms.priority, "normal"),
            limit_mbit=terms.limit / BYTES_PER_MBIT if terms.HasField("limit") else None,
            deadline_ms=terms.deadline_ms if terms.HasField("deadline_ms") else None,
            admitted=coflow.admitted,
            waiting_for=tuple(coflow.waiting_for),
            eta_ms=coflow.eta_ms if coflow.HasField("eta_ms") else None,
        )


@dataclass(frozen=True, kw_only=True)
class CopyNote:
    """A path that a copy deleted or left out, or that a dry run would copy or delete."""

    action: str
    """`copy`, `delete` or `omit`."""
    host: str
    path: str
    reason: str | None

    @classmethod
    def _read(cls, note: coflows_pb2.CopyNotes.Note) -> Self:
        return cls(
            action=enum_name("CopyNotes.Action", note.action),
            host=note.host,
            path=note.path,
            reason=note.reason or None,
        )


@dataclass(frozen=True, kw_only=True)
class Host:
    """A machine that runs a daemon."""

    name: str
    state: str
    """`up`, `draining`, `silent` or `down`."""
    address: str
    rack: str | None
    link_mbit: float
    sending_mbit: float
    receiving_mbit: float

    @classmethod
    def _read(cls, host: cluster_pb2.Host) -> Self:
        return cls(
            name=host.name,
            state=enum_name("HostState", host.state),
            address=host.address,
            rack=host.rack or None,
            link_mbit=host.link / BYTES_PER_MBIT,
            sending_mbit=host.sending / BYTES_PER_MBIT,
            receiving_mbit=host.receiving / BYTES_PER_MBIT,
        )


@dataclass(frozen=True, kw_only=True)
class Tenant:
    """A team, with its share of every link."""

    name: str
    weight: float
    cap_mbit: float | None
    running_coflows: int
    rate_mbit: float
    sent_bytes: int

    @classmethod
    def _read(cls, tenant: tenants_pb2.Tenant) -> Self:
        return cls(
            name=tenant.name,
            weight=tenant.weight,
            cap_mbit=tenant.cap / BYTES_PER_MBIT if tenant.HasField("cap") else None,
            running_coflows=tenant.running_coflows,
            rate_mbit=tenant.rate / BYTES_PER_MBIT,
            sent_bytes=tenant.sent_bytes,
        )
