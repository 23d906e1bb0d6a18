"""Pulls and remotes behind a SOCKS proxy. Only the proxy knows where `far.test` is."""

import os
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from termchat.core.errors import TermchatError
from termchat.models.pull import variants
from termchat.remote.address import Address
from tests.remote.driving import saying
from tests.support.socks import socks_proxy


@pytest.fixture(params=["pull", "remote"])
def side(request, hub, remote, driver, monkeypatch):
    """A server's port, and a function that uses the server under a host's name."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    of = Address.of  # a remote on loopback would never be given to a proxy
    monkeypatch.setattr(Address, "of", lambda remote: replace(of(remote), loopback=False))
    hub.add("org/m-GGUF", {"m-Q8_0.gguf": b"weights"})
    remote.replies(saying("Hello"))
    port = urlsplit((hub if request.param == "pull" else remote).url).port

    def use(host):
        if request.param == "pull":
            monkeypatch.setenv("HF_ENDPOINT", f"http://{host}:{port}")
            return [variant.quantisation for variant in variants("org/m-GGUF")] == ["Q8_0"]
        if error := getattr(driver.load(f"http://{host}:{port}").last, "error", None):
            raise error
        return driver.ask("Hi").text == "Hello"

    return port, use


def test_a_socks_proxy_is_used_except_for_an_exempt_host(side, monkeypatch):
    port, use = side
    with socks_proxy(port) as (url, hosts):
        monkeypatch.setenv("ALL_PROXY", url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert use("127.0.0.1")
        assert hosts == []
        assert use("far.test")
        assert set(hosts) == {"far.test"}


def test_a_proxy_that_speaks_no_socks_is_named(side, monkeypatch):
    port, use = side
    with socks_proxy(port, greeting=b"HTTP/1.1 400 Bad Request\r\n\r\n") as (url, _):
        monkeypatch.setenv("ALL_PROXY", url)
        with pytest.raises(TermchatError, match="does not answer as a SOCKS5 proxy"):
            use("far.test")


def test_a_kind_of_proxy_that_cannot_be_used_is_named_without_its_password(side, monkeypatch):
    port, use = side
    monkeypatch.setenv("ALL_PROXY", f"socks4://me:sesame@127.0.0.1:{port}")
    with pytest.raises(TermchatError, match="socks5://") as refused:
        use("127.0.0.1")
    assert "sesame" not in refused.value.message
