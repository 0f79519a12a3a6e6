from types import SimpleNamespace
from unittest.mock import AsyncMock

from plait_coordinator.rpc.host_service import HostService
from plait_proto.v1 import host_pb2 as pb
from tests.coordinator.test_store import add_host, core, finish, new, opened

__all__ = ["core", "opened"]


async def test_an_upload_whose_answer_was_lost_can_be_repeated(core):
    core.hosts.disconnected(beta := add_host(core, "beta"))
    finish(core, work := core.works.create(new(core)))
    core.hosts.published(beta, [pb.OneTimeKey(id="one")])
    id = core.hosts.desired(core.alpha)[0].assignments[0].sends[0].label.transfer_id
    alone = SimpleNamespace(lending=SimpleNamespace(services={}))
    service = HostService(SimpleNamespace(state=core.state, hosts=core.hosts, relay=None, replica=alone))
    context = SimpleNamespace(auth_context=lambda: {"x509_common_name": [core.alpha.encode()]}, abort=AsyncMock())

    async def upload(content):
        yield pb.UploadRequest(work_id=work.id, transfer_id=id)
        yield pb.UploadRequest(chunk=content, complete=True)

    for content in b"first", b"again":
        await service.Upload(upload(content), context)

    assert (context.abort.called, list(core.state.packages.read(id))) == (False, [b"first"])
