"""The same tests on a folder and on a real S3-compatible server."""

import os
import socket
from datetime import UTC, datetime, timedelta

import pytest

from plait_coordinator.packages import Packages
from plait_proto.errors import PlaitError
from plait_proto.wire import CHUNK
from tests.rig import buckets

ID = "w0123456789-t1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program = buckets.rclone()
    with buckets.s3_server(program, tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    for name, value in server.items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{tmp_path.name}/packages"


@pytest.fixture(params=["tmp_path", "bucket"])
def packages(request):
    return Packages(request.getfixturevalue(request.param))


def put(packages, id, content=b"sealed"):
    with packages.receiving(id) as file:
        file.write(content)


def test_a_package_comes_back_whole_in_small_pieces_until_it_is_deleted(packages):
    put(packages, ID, content := os.urandom(9 << 20))
    pieces = list(packages.read(ID))
    assert b"".join(pieces) == content and max(map(len, pieces)) <= CHUNK

    packages.delete([ID, ID])
    with pytest.raises(FileNotFoundError):
        next(packages.read(ID))


def test_an_upload_that_breaks_off_leaves_nothing(packages):
    with pytest.raises(ConnectionError), packages.receiving(ID) as file:
        file.write(b"half")
        raise ConnectionError
    with pytest.raises(FileNotFoundError):
        next(packages.read(ID))


def test_only_old_packages_expire_and_no_other_file(packages):
    for name in (ID, "thesis"):
        put(packages, name)
    packages.expire(datetime.now(UTC))
    assert list(packages.read(ID)) == [b"sealed"]

    packages.expire(datetime.now(UTC) + timedelta(days=1))

    assert list(packages.read("thesis")) == [b"sealed"]
    with pytest.raises(FileNotFoundError):
        next(packages.read(ID))


def test_a_store_that_is_away_fails_all_but_deleting(bucket, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        packages = Packages(bucket)
        packages.delete([ID])
        packages.expire(datetime.now(UTC))
        for call in (lambda: put(packages, ID), lambda: next(packages.read(ID))):
            with pytest.raises(OSError, match="The package store failed"):
                call()


@pytest.mark.parametrize("url", ["s3://", "gs://bucket", "s3://key:secret@bucket/x", "s3://bucket/../x"])
def test_a_url_that_is_no_bucket_is_refused(url):
    with pytest.raises(PlaitError, match="cannot be kept"):
        Packages(url)
