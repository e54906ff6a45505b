"""The calls of the gRPC API that the clients make."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from google.protobuf.message import Message

from .v1 import cluster_pb2, coflows_pb2, coordinators_pb2, inspect_pb2, tenants_pb2

Answer = TypeVar("Answer", bound=Message)


@dataclass(frozen=True)
class Method(Generic[Answer]):
    name: str
    answer: type[Answer]

    @property
    def path(self) -> str:
        return f"/convoy.v1.{self.name}"


GET_LEADER = Method("Coordinators/GetLeader", coordinators_pb2.GetLeaderResponse)
GET_CLUSTER = Method("Cluster/GetCluster", cluster_pb2.ClusterState)
GET_DIAGNOSTICS = Method("Inspect/GetDiagnostics", inspect_pb2.Diagnostics)
SUBMIT = Method("Coflows/Submit", coflows_pb2.Accepted)
RENEW = Method("Coflows/Renew", coflows_pb2.Coflow)
CLOSE = Method("Coflows/Close", coflows_pb2.Coflow)
CANCEL = Method("Coflows/Cancel", coflows_pb2.Coflow)
GET = Method("Coflows/Get", coflows_pb2.Coflow)
WATCH = Method("Coflows/Watch", coflows_pb2.Coflow)
LIST = Method("Coflows/List", coflows_pb2.ListResponse)
LIST_FLOWS = Method("Coflows/ListFlows", coflows_pb2.ListFlowsResponse)
LOCATE_STREAM = Method("Coflows/LocateStream", coflows_pb2.StreamLocation)
LIST_COPY_NOTES = Method("Coflows/ListCopyNotes", coflows_pb2.CopyNotes)
SET_TENANT = Method("Tenants/SetTenant", tenants_pb2.Tenant)
REMOVE_TENANT = Method("Tenants/RemoveTenant", tenants_pb2.RemoveTenantResponse)
CHANGE_COFLOW = Method("Tenants/ChangeCoflow", coflows_pb2.Coflow)
