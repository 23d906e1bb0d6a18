import logging
import socket

import pytest

from termchat.core.errors import TermchatError
from termchat.core.loading import Remote
from termchat.core.protocol import ModelUnloaded, NoticeRaised, PromptAccepted, TokenGenerated
from termchat.remote import client, discovery
from termchat.remote.discovery import list_models
from tests.remote.driving import chunk, event, saying
from tests.support.serving import DROP, STALL, Answer, scripted_remote

LOADING = Answer.whole({"error": {"message": "Loading model"}}, 503)
SECRET = "sesame-0123456789"


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ([event({"error": {"message": "out of memory"}})], "failed: out of memory"),
        ([b'error: {"message": "slot lost"}\n\n'], "closed the connection"),
        ([b"data: {broken\n\n"], "not JSON"),
        ([STALL], "stalled"),
        ([b'data: {"cho', DROP], "dropped the connection"),
        ([], "closed the connection"),
    ],
)
def test_a_broken_stream_keeps_its_text_names_the_cause_and_can_be_retried(
    driver, remote, monkeypatch, ending, cause
):
    if STALL in ending:
        monkeypatch.setattr(client, "STALL_S", 0.5)
    remote.replies(Answer([chunk("Half"), *ending]), saying("Whole"))
    driver.load(remote.url)
    broken = driver.ask("Hi")
    assert broken.of(PromptAccepted)
    assert broken.text == "Half"
    assert cause in broken.error
    assert driver.ask("Hi").text == "Whole"


def test_a_reply_that_has_ended_survives_a_dropped_connection(driver, remote):
    remote.replies(Answer([chunk("All", "stop"), DROP]))
    driver.load(remote.url)
    assert driver.ask("Hi").last.reason == "stop"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer.whole({"error": "no such thing\x1b[2J"}, 400), "HTTP 400: no such thing␛[2J"),
        (Answer.whole({}, 401), "TERMCHAT_REMOTE_KEY"),
        (Answer([b"Bad gateway"], 502), "HTTP 502: Bad gateway"),
        (Answer([b"<p>Log in"], 200, {"Content-Type": "text/html"}), "OpenAI-compatible"),
        (Answer([event({"error": {"message": "busy"}})]), "busy"),
    ],
)
def test_a_refused_prompt_is_never_reported_as_accepted(driver, remote, answer, cause):
    remote.replies(answer)
    driver.load(remote.url)
    refused = driver.ask("Hi")
    assert len(refused.events) == 1
    assert cause in refused.error


def test_cancel_ends_a_stall_and_hangs_up(driver, remote):
    remote.replies(Answer([chunk("Half"), STALL]))
    driver.load(remote.url)
    reply = driver.ask("Hi", on_event=driver.cancel_at(TokenGenerated))
    assert (reply.text, reply.last.reason) == ("Half", "cancelled")
    assert remote.abandoned.wait(30)


def test_a_loading_server_is_waited_for_with_one_notice(driver, remote):
    remote.answers["/v1/models"][:0] = [LOADING, LOADING]
    remote.replies(LOADING, saying("Ready"))
    notice, loaded = driver.load(remote.url).events
    assert "still loading" in notice.message
    assert loaded.info.name == "model@box"
    assert driver.ask("Hi").text == "Ready"


def test_the_wait_for_a_loading_server_can_be_cancelled(driver, remote):
    remote.answers["/v1/models"] = [LOADING]
    waited = driver.load(remote.url, on_event=driver.cancel_at(NoticeRaised))
    assert isinstance(waited.last, ModelUnloaded)


def test_a_redirect_is_not_followed(driver, remote):
    with scripted_remote() as other:
        remote.replies(Answer([], 307, {"Location": f"{other.url}/v1/chat/completions"}))
        driver.load(remote.url)
        assert "redirects" in driver.ask("Private").error
        assert not other.requests


@pytest.mark.parametrize("place", ["variable", "password", "query"])
def test_a_key_reaches_the_server_but_no_error_or_log(driver, remote, monkeypatch, caplog, place):
    caplog.set_level(logging.DEBUG)
    url = remote.url + (f"?key={SECRET}" if place == "query" else "")
    if place == "variable":
        monkeypatch.setenv("TERMCHAT_REMOTE_KEY", f"{SECRET}\n")
    if place == "password":
        url = url.replace("//", f"//me:{SECRET}@")
    remote.replies(Answer.whole({"error": f"The key {SECRET} has expired"}, 403))
    loaded, refused = driver.load(url), driver.ask("Hi")
    sent = remote.requests[-1]
    assert {
        "variable": sent.authorization == f"Bearer {SECRET}",
        "password": sent.authorization == "Basic bWU6c2VzYW1lLTAxMjM0NTY3ODk=",
        "query": sent.target.endswith(SECRET),
    }[place]
    assert "[hidden] has expired" in refused.error
    assert SECRET not in f"{loaded} {refused.error} {caplog.text}"


def test_a_key_that_no_header_can_hold_is_refused_unshown(driver, remote, monkeypatch):
    monkeypatch.setenv("TERMCHAT_REMOTE_KEY", f"{SECRET}\nmore")
    error = driver.load(remote.url).error
    assert "TERMCHAT_REMOTE_KEY" in error
    assert SECRET not in error


def test_models_are_listed_in_the_servers_order(remote):
    remote.lists("b", "a")
    assert list_models(Remote("box", remote.url)) == ["b", "a"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(Answer([STALL]), "did not answer"), (Answer([b"<html>"]), "OpenAI-compatible")],
)
def test_a_listing_that_fails_names_the_cause(remote, monkeypatch, answer, cause):
    if STALL in answer.pieces:
        monkeypatch.setattr(discovery, "LISTING_S", 0.2)
    remote.answers["/v1/models"] = [answer]
    with pytest.raises(TermchatError, match=cause):
        list_models(Remote("box", remote.url))


def test_a_closed_port_is_named_without_the_password(driver):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = driver.load(f"http://me:{SECRET}@127.0.0.1:{unheard.getsockname()[1]}").error
    assert "cannot be reached at http://127.0.0.1:" in error
    assert SECRET not in error


@pytest.mark.parametrize("url", ["http://[::1", "http://127.0.0.1:port", "http://"])
def test_a_malformed_address_is_refused(driver, url):
    assert "not valid" in driver.load(url).error
