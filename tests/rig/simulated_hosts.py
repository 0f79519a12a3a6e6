"""Hosts that speak the real protocol over mutual TLS, and run nothing: their agents only say that they run."""

import asyncio
import itertools
import os

import grpc
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from plait_coordinator.rules.model.fleet import Host
from plait_proto.ids import new_id
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import HostServiceStub
from plait_proto.wire import CLIENT_OPTIONS, PROTOCOL

HARNESS = "simulated"
_ABILITIES = ["approvals", "guidance", "resume"]
_OFFER = pb.Offer(
    protocol=PROTOCOL,
    max_agents=4,
    harnesses=[{"name": HARNESS, "ready": True, "version": "1.0", "abilities": _ABILITIES}],
    consent={"grants": [{}]},
)
_KEY_BYTES = 1216


class SimulatedHost:
    def __init__(self, core, transaction, owner, name):
        """It is enrolled straight in the database."""
        self.record = Host(
            id=new_id("h"),
            team=owner.team,
            name=name,
            owner=owner.person,
            identity_key=os.urandom(32).hex(),
            seen_at=transaction.now,
        )
        transaction.records.add_host(self.record)
        key = ec.generate_private_key(ec.SECP256R1())
        self._credentials = grpc.ssl_channel_credentials(
            core.authority.certificate,
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
            core.authority.for_host(self.record.id, key.public_key()),
        )
        self._target = f"127.0.0.1:{core.settings.hosts_port}"
        self._outbox, self._done = asyncio.Queue(), set()
        self.connected, self.sent, self.acknowledged = asyncio.Event(), 0, 0
        self.running = {}  # each attempt's report, by its id

    def send(self, **body):
        self._outbox.put_nowait(pb.ConnectRequest(**body))

    def report(self, *reports):
        for report in reports:
            report.sequence = self.sent = self.sent + 1
        self.send(reports=pb.Reports(reports=reports))

    async def run(self):
        options = [*CLIENT_OPTIONS, ("grpc.enable_http_proxy", 0)]
        async with grpc.aio.secure_channel(self._target, self._credentials, options) as channel:
            service = HostServiceStub(channel)
            call = service.Connect()
            await call.write(pb.ConnectRequest(offer=_OFFER))
            writing = asyncio.create_task(self._write(call))
            try:
                async for message in call:
                    await self._take(message, service)
            finally:
                writing.cancel()
        raise ConnectionError("the coordinator hung up")

    async def _write(self, call):
        while True:
            await call.write(await self._outbox.get())

    async def _take(self, message, service):
        match message.WhichOneof("body"):
            case "acknowledged":
                self.acknowledged = message.acknowledged
            case "desired":
                self.connected.set()
                if reports := [*itertools.chain(*map(self._reconcile, message.desired.assignments))]:
                    self.report(*reports)
            case "keys_wanted":
                keys = [{"id": new_id("k"), "public_key": bytes(_KEY_BYTES)} for _ in range(message.keys_wanted)]
                self.send(keys={"keys": keys})
            case "query":
                assert message.query.HasField("offer"), message
                parts = {"query_id": message.query.id}, {"chunk": _OFFER.SerializeToString()}, {"complete": True}
                await service.Answer(iter([pb.AnswerRequest(**part) for part in parts]))

    def _reconcile(self, assignment):
        work = assignment.work_id
        if assignment.seek_base and work not in self._done:
            self._done.add(work)
            yield pb.Report(work_id=work, holds="base")
        for order in assignment.attempts:
            if order.attempt_id not in self.running:
                setup = {"tool": HARNESS, "version": "1.0", "model": "none", "confined": True}
                state = pb.Running(attempt_id=order.attempt_id, fence=order.fence, setup=setup)
                self.running[order.attempt_id] = report = pb.Report(work_id=work, running=state)
                yield report
