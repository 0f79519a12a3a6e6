import asyncio
import io
import os
import tarfile
from unittest.mock import Mock

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from plait_host_agent.exchange.sealing import Refusal, Sealer
from plait_host_agent.exchange.transfers import Exchange
from plait_host_agent.folders import Folders
from plait_host_agent.holdings import notes
from plait_host_agent.site import Site
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import fingerprint

SECRET = b"the code itself " * 2000


class Party:
    def __init__(self, folder, name):
        identity = Ed25519PrivateKey.generate()
        self.name, self.folder = name, folder / name
        self.sealer = Sealer(name, identity, self.folder / "keys")
        self.peer = pb.Peer(host_id=name, identity_key=identity.public_key().public_bytes_raw())
        self.folder.mkdir()

    def send(self, receiver, key=None):
        key = key or receiver.sealer.new_key()
        label = pb.Label(transfer_id="t", attempt=1, sender_id=self.name, receiver_id=receiver.name, key_id=key.id)
        (self.folder / "plain").write_bytes(SECRET)
        transfer = pb.Transfer(label=label, peer=receiver.peer, key=key)
        head = self.sealer.seal(transfer, self.folder / "plain", self.folder / "sealed")
        return head + (self.folder / "sealed").read_bytes(), pb.Transfer(label=label, peer=self.peer)

    def open(self, package, transfer):
        (self.folder / "package").write_bytes(package)
        self.sealer.open(transfer, self.folder / "package", self.folder / "opened")
        return (self.folder / "opened").read_bytes()


@pytest.fixture
def parties(tmp_path):
    return [Party(tmp_path, name) for name in ("alpha", "beta", "gamma")]


def test_a_package_opens_for_its_receiver_until_the_key_is_destroyed(parties):
    alpha, beta, _ = parties
    package, transfer = alpha.send(beta)
    assert SECRET[:16] not in package
    assert beta.open(package, transfer) == SECRET
    beta.sealer.destroy([transfer.label.key_id])
    with pytest.raises(Refusal) as refusal:
        beta.open(package, transfer)
    assert refusal.value.fault == pb.FAULT_UNKNOWN_KEY


def test_any_cut_or_changed_byte_is_refused_before_anything_is_decrypted(parties):
    alpha, beta, _ = parties
    package, transfer = alpha.send(beta)

    @given(st.integers(0, 1500) | st.integers(0, len(package) - 1), st.integers(0, 255))
    def refused(place, mask):
        damaged = package[:place] + (bytes([package[place] ^ mask]) + package[place + 1 :] if mask else b"")
        with pytest.raises(Refusal):
            beta.open(damaged, transfer)
        assert not (beta.folder / "opened").exists()

    refused()


def test_a_package_for_another_host_or_attempt_or_from_another_sender_is_refused(parties):
    alpha, beta, gamma = parties
    package, transfer = alpha.send(beta)
    with pytest.raises(Refusal, match="another host"):
        gamma.open(package, transfer)
    with pytest.raises(Refusal, match="signature"):
        beta.open(package, pb.Transfer(label=transfer.label, peer=gamma.peer))
    transfer.label.attempt = 2
    with pytest.raises(Refusal, match="not what was expected"):
        beta.open(package, transfer)


def test_nothing_is_sealed_to_a_key_that_the_receiver_did_not_sign(parties):
    alpha, beta, gamma = parties
    with pytest.raises(Refusal, match="signature"):
        alpha.send(beta, key=gamma.sealer.new_key())


def test_an_unused_key_is_private_and_is_destroyed_when_it_expires(parties):
    alpha = parties[0]
    old, fresh = alpha.sealer.new_key(), alpha.sealer.new_key()
    assert (alpha.folder / "keys" / old.id).stat().st_mode & 0o077 == 0
    os.utime(alpha.folder / "keys" / old.id, (0, 0))
    alpha.sealer.destroy_expired()
    assert alpha.sealer.key_ids() == {fresh.id}


def test_a_well_sealed_but_damaged_archive_is_reported_and_not_held(parties, tmp_path):
    alpha, beta, _ = parties
    site = Site("beta", "beta", Folders(tmp_path), Mock(), None, None)
    site.folders.packages.mkdir()
    exchange, item = Exchange(site, beta.sealer, Mock()), pb.Item(id="i", report=fingerprint(b"a report"))
    with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w") as archive:
        (tmp_path / "note").write_bytes(b"a report")
        archive.add(tmp_path / "note", item.report)
    good, key = whole.getvalue(), beta.sealer.new_key()
    label = pb.Label(transfer_id="t", sender_id="alpha", receiver_id="beta", key_id=key.id, item=item)

    async def receive(plain):
        transfer = pb.Transfer(label=label, peer=alpha.peer)
        async with exchange._transferring(transfer) as folder:
            (folder / "given").write_bytes(plain)
            sealing = pb.Transfer(label=label, peer=beta.peer, key=key)
            head = alpha.sealer.seal(sealing, folder / "given", folder / "body")
            (folder / "sealed").write_bytes(head + (folder / "body").read_bytes())
            exchange._open(pb.Assignment(work_id="w"), transfer, folder)
            return notes.get(site.folders, "w", item.report)
        return site.journal.report.call_args.args[0].transfer_failed.fault

    @given(st.integers(0, 1600), st.integers(0, 255), st.booleans())
    def intact_or_reported(place, mask, cut):
        damaged = good[:place] + (b"" if cut else bytes([good[place] ^ mask]) + good[place + 1 :])
        assert asyncio.run(receive(damaged)) in (b"a report", pb.FAULT_DAMAGED)

    assert asyncio.run(receive(good)) == b"a report"
    intact_or_reported()
