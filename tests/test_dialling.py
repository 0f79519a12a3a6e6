import pytest

from plait_proto.dialling import proxy_for
from plait_proto.errors import PlaitError


@pytest.fixture(autouse=True)
def proxied(monkeypatch):
    for name in ("https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "Inside.test, .ts.net,100.64.0.0/10")


@pytest.mark.parametrize("address", ["localhost", "127.0.0.2", "::1", "inside.test", "a.b.ts.net", "100.100.1.2"])
def test_loopback_and_what_no_proxy_lists_are_dialled_directly(address):
    assert proxy_for(address) is None


@pytest.mark.parametrize("address", ["notinside.test", "ts.net.test", "100.128.0.1"])
def test_anything_else_goes_through_the_proxy(address):
    assert proxy_for(address).geturl() == "http://proxy.test:3128"


@pytest.mark.parametrize("url", ["socks5://me:secret@proxy.test", "https://proxy.test", "http://proxy.test:x"])
def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(monkeypatch, url):
    monkeypatch.setenv("https_proxy", url)
    with pytest.raises(PlaitError, match="not an http:// URL") as error:
        proxy_for("studio.test")
    assert "secret" not in str(error.value)
