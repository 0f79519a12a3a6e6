"""Enrolment: a join code's secret in exchange for a certificate."""

import grpc

from plait_coordinator.access import Access
from plait_coordinator.authority import Authority, requested_key
from plait_coordinator.settings import Settings
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1 import host_pb2_grpc


class EnrolmentService(host_pb2_grpc.EnrolmentServiceServicer):
    def __init__(self, access: Access, authority: Authority, settings: Settings) -> None:
        self._access, self._authority, self._settings = access, authority, settings

    def Enrol(self, request: pb.EnrolRequest, context: grpc.ServicerContext) -> pb.EnrolResponse:
        try:
            key = requested_key(request.signing_request)
            if len(request.identity_key) != 32:
                raise invalid("That is not an Ed25519 identity key.")
            host, token = self._access.enrol(request.secret, request.name, request.identity_key)
        except PlaitError as error:
            bad_code = error.kind is Kind.UNAUTHORIZED
            context.set_code(grpc.StatusCode.PERMISSION_DENIED if bad_code else grpc.StatusCode.INVALID_ARGUMENT)
            context.set_details(str(error))
            return pb.EnrolResponse()
        return pb.EnrolResponse(
            host_id=host.id,
            certificate=self._authority.for_host(host.id, key),
            hosts_port=self._settings.hosts_port,
            api_port=self._settings.api_port,
            api_tls=not self._settings.loopback,
            api_token=token,
        )
