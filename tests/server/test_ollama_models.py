"""The routes and fields by which Ollama's clients find, load and unload models."""

import math
from datetime import UTC, datetime

import pytest

from termchat.core.protocol import Generate, Load, PromptAccepted, ReplyFinished, Unload
from termchat.engine import hardware
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from termchat.server.errors import RefusalError
from termchat.server.ollama.requests import parse_chat, parse_model_request
from tests.models import builders
from tests.support.serving import Puppet, client, server_over, wait_for
from tests.support.tiny import THINKING_TEMPLATE, tiny_model

ASKING = {"model": "talker", "prompt": "Hi", "stream": False, "options": {"num_predict": 2}}


def running(http):
    return {model["name"]: model for model in http.get("/api/ps").json()["models"]}


def seconds_left(model):
    return (datetime.fromisoformat(model["expires_at"]) - datetime.now(UTC)).total_seconds()


def test_the_server_greets_as_ollama_does_and_says_what_it_does_not_offer(http):
    assert (http.head("/").status_code, http.get("/").text) == (200, "Ollama is running")
    assert http.get("/api/version").json()["version"] == "0.24.0"
    for call in ("POST create", "POST push", "POST copy", "DELETE delete", "POST blobs/sha256:0"):
        method, route = call.split()
        refused = http.request(method, f"/api/{route}", json={"model": "tiny"})
        assert refused.status_code == 501
        assert refused.json()["error"].startswith("termchat does not ")


def test_show_tells_what_a_model_can_do_without_loading_it(live, folders):
    tiny_model(folders.models / "thinker.gguf", template=THINKING_TEMPLATE)
    builders.model(folders.models / "eyes/seer.gguf", {"general.sampling.temp": 0.5})
    builders.projector(folders.models / "eyes/mmproj.gguf")
    names = ("talker", "thinker", "seer", "bert")
    shown = {name: live.post("/api/show", json={"name": name}).json() for name in names}
    assert [set(each["capabilities"]) for each in shown.values()] == [
        {"completion", "tools"},
        {"completion", "tools", "thinking"},
        {"completion", "tools", "vision"},
        {"embedding"},
    ]
    assert shown["thinker"]["template"] == THINKING_TEMPLATE
    assert shown["bert"]["model_info"]["bert.context_length"] == 64
    assert shown["seer"]["parameters"].split() == ["temperature", "0.5"]
    assert str(folders.models) not in str(shown)
    assert live.post("/api/show", json={"model": "absent"}).status_code == 404
    assert running(live) == {}


def test_names_resolve_as_ollama_writes_them(http, folders):
    for label in ("Q8_0", "Q4_K_M"):
        builders.model(folders.models / f"Org/Repo-GGUF/{label}/m-{label}.gguf")
    for size in ("1b", "7b"):
        builders.model(folders.models / f"org/sizes/{size}/m.gguf")
    for asked, label in [
        ("hf.co/Org/Repo-GGUF:Q8_0", "Q8_0"),
        ("huggingface.co/org/repo-gguf:q8_0", "Q8_0"),
        ("Org/Repo-GGUF:Q8_0:latest", "Q8_0"),
        ("hf.co/Org/Repo-GGUF:latest", "Q4_K_M"),
        ("Org/Repo-GGUF", "Q4_K_M"),
    ]:
        assert http.get(f"/v1/models/{asked}").json()["id"] == f"Org/Repo-GGUF:{label}"
    for asked in ("hf.co/Org/Repo-GGUF:Q2_K", "org/sizes:latest", "hf.co/"):
        assert http.get(f"/v1/models/{asked}").json()["error"]["code"] == "model_not_found"


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        *[(None, None), ("", None), (0, 0), ("0", 0), ("0s", 0), (1.5, 1.5), ("300", 300)],
        *[("5m", 300), ("1h30m0.5s", 5400.5), ("250ms", 0.25), (".5h", 1800)],
        *[(-1, math.inf), ("-1", math.inf), ("-1m", math.inf), (10**400, math.inf)],
    ],
)
def test_keep_alive_is_seconds_or_a_duration(given, seconds):
    assert parse_model_request({"keep_alive": given}).keep_alive_s == seconds


@pytest.mark.parametrize("given", ["soon", "5 m", "m", "1m30", True, [], {}])
def test_any_other_keep_alive_is_refused_by_name(given):
    with pytest.raises(RefusalError, match="keep_alive"):
        parse_model_request({"keep_alive": given})


def test_every_level_of_thinking_is_taken_and_a_negative_top_k_is_off():
    body = {"messages": [{"role": "user", "content": "Hi"}], "options": {"top_k": -1}}
    levels = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    requests = [parse_chat(body | {"think": level}) for level in levels]
    assert [request.prompt.think for request in requests] == [False, *[True] * 6]
    assert requests[0].sampling["top_k"] == 0


def test_a_model_stays_as_long_as_the_last_request_that_said(live):
    live.post("/api/generate", json=ASKING)
    assert seconds_left(running(live)["talker"]) > 10**9
    live.post("/api/generate", json=ASKING | {"keep_alive": "1h"})
    live.post("/api/generate", json=ASKING)
    assert 3000 < seconds_left(running(live)["talker"]) <= 3600
    live.post("/api/generate", json=ASKING | {"keep_alive": "10ms"})
    wait_for(lambda: not running(live))
    assert live.post("/api/generate", json=ASKING | {"keep_alive": 0}).json()["eval_count"] == 2
    assert running(live) == {}


@pytest.mark.parametrize("route", ["/api/generate", "/api/chat"])
def test_keep_alive_0_loads_nothing_and_lets_a_reply_end_first(http, puppet, later, route):
    def stop():
        return http.post(route, json={"model": "tiny", "keep_alive": 0}).json()["done_reason"]

    assert stop() == "unload"
    assert puppet.commands.empty()
    asked = later(http.post, "/api/generate", json={"prompt": "Hi"})
    puppet.load()
    puppet.post(PromptAccepted(request := puppet.expect(Generate).id))
    assert stop() == "unload"
    assert puppet.commands.empty()
    puppet.post(ReplyFinished(request, "stop"))
    assert asked.result().json()["done_reason"] == "stop"
    wait_for(lambda: isinstance(puppet.commands.get(), Unload))


def test_stopping_the_default_model_while_it_loads_leaves_the_server_up(puppet):
    with server_over(puppet, model="tiny") as url, client(url) as http:
        puppet.expect(Load)
        http.post("/api/generate", json={"keep_alive": 0})
        assert http.get("/health").is_success
        assert not puppet.closed


def test_num_ctx_enlarges_the_context_as_far_as_it_was_trained_and_fits(live, monkeypatch):
    def context_after(size):
        options = {"num_predict": 1, "num_ctx": size}
        assert live.post("/api/generate", json=ASKING | {"options": options}).is_success
        return running(live)["talker"]["context_length"]

    monkeypatch.setattr(fit, "default_context", lambda *given: given[2].ctx or 256)
    assert [context_after(size) for size in (64, 1000, 512, None, -1)] == [256, *[1000] * 4]
    with monkeypatch.context() as tight:
        tight.setattr(hardware, "free_memory", lambda _: FreeMemory(1000))
        assert context_after(2048) == 1000
    assert context_after(10**30) == 4096


def test_num_ctx_yields_to_the_users_own_ctx(folders, later):
    builders.model(folders.models / "tiny.gguf", {"*.context_length": 8192})
    with server_over(puppet := Puppet(), ctx=512) as url, client(url) as http:
        asked = later(http.post, "/api/generate", json={"options": {"num_ctx": 4096}})
        assert puppet.load().model.options.ctx == 512
        assert asked.result().is_success
