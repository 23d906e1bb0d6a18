import pytest

from termchat.core.errors import TermchatError
from termchat.server.access import AccessPolicy
from termchat.server.errors import RefusalError
from tests.models import builders
from tests.support import samples
from tests.support.serving import client, scripted_remote, server_over


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_an_address_beyond_loopback_needs_a_key(address):
    with pytest.raises(TermchatError, match="TERMCHAT_API_KEY"):
        AccessPolicy(address, "")


def test_a_public_server_answers_to_addresses_and_given_names_only():
    access = AccessPolicy("0.0.0.0", "key", ["Box.example"])
    for host in ("192.0.2.1:8080", "[2001:db8::1]", "box.example"):
        access.check_source({"host": host})
    with pytest.raises(RefusalError):
        access.check_source({"host": "other.example"})


def test_a_web_page_cannot_drive_the_server(http):
    own = str(http.base_url).rstrip("/")
    for headers in ({"Host": "localhost:1"}, {"Host": "[::1]"}, {"Origin": own}):
        assert http.get("/api/tags", headers=headers).status_code == 200
    for headers in (
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "page.example"},
        {"Host": "localhost.page.example"},
        {"Host": "192.0.2.1"},
    ):
        assert http.post("/api/generate", json={}, headers=headers).status_code == 403
        assert http.get("/health", headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("allowed", "taken", "refused"),
    [
        ("tauri://localhost", "tauri://localhost", "tauri://localhost.page.example"),
        (" HTTP://Tauri.localhost/ ", "http://tauri.localhost", "http://tauri-localhost"),
        ("vscode-file://vscode-app", "vscode-file://vscode-app", "null"),
        ("vscode-webview://*", "vscode-webview://1a2b", "https://1a2b"),
        ("http://localhost:*", "http://localhost:3000", "http://localhost.page.example:3000"),
        ("https://*.ours.example:443", "https://a.ours.example", "https://yours.example"),
    ],
)
def test_a_named_origin_is_let_in_and_no_other(allowed, taken, refused):
    access = AccessPolicy("127.0.0.1", "", origins=["http://other.example", allowed])
    access.check_source({"host": "localhost", "origin": taken})
    with pytest.raises(RefusalError, match=f"--allow-origin {refused}"):
        access.check_source({"host": "localhost", "origin": refused})


def test_an_origin_must_be_one_and_every_page_needs_a_key():
    for origin in ("", "localhost:3000", "http://a.example/chat", "http://local*"):
        with pytest.raises(TermchatError, match="is no origin"):
            AccessPolicy("127.0.0.1", "key", origins=[origin])
    for origin in ("*", "null", "https://*"):
        with pytest.raises(TermchatError, match="needs a key"):
            AccessPolicy("127.0.0.1", "", origins=[origin])
        sent = {"host": "localhost", "origin": origin.replace("*", "page.example")}
        AccessPolicy("127.0.0.1", "key", origins=[origin]).check_source(sent)


def test_a_preflight_needs_no_key_and_the_page_can_read_any_answer(puppet):
    jan, shared = {"Origin": "tauri://localhost"}, "access-control-allow-origin"
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,x-stainless-os",
        "Access-Control-Request-Private-Network": "true",
    }
    with server_over(puppet, key="sesame", origins=jan.values()) as url, client(url) as http:
        granted = http.options("/api/chat", headers=jan | asking)
        assert (granted.status_code, granted.headers[shared]) == (200, jan["Origin"])
        assert "x-stainless-os" in granted.headers["access-control-allow-headers"]
        for key, status in [("wrong", 401), ("sesame", 200)]:
            answer = http.get("/api/tags", headers=jan | {"Authorization": f"Bearer {key}"})
            assert (answer.status_code, answer.headers[shared]) == (status, jan["Origin"])
        other = http.options("/api/chat", headers={"Origin": "https://page.example"} | asking)
        assert (other.status_code, other.headers.get(shared)) == (403, None)


def test_a_foreign_host_is_told_the_flag_that_allows_it():
    sent = {"host": "host.docker.internal:8080"}
    with pytest.raises(RefusalError, match=r"--allow-host host\.docker\.internal$"):
        AccessPolicy("127.0.0.1", "").check_source(sent)
    for name in ("host.docker.internal", "Host.Docker.Internal:8080"):
        AccessPolicy("127.0.0.1", "", [name]).check_source(sent)


def test_a_key_guards_everything_but_health(puppet):
    with server_over(puppet, key="sesame") as url, client(url) as http:
        for wrong in (b"", b"Bearer sesam", b"Basic sesame", b"Bearer \xe9"):
            refused = http.get("/v1/models", headers={b"Authorization": wrong})
            assert (refused.status_code, refused.json()["error"]["code"]) == (
                401,
                "invalid_api_key",
            )
        assert http.post("/api/pull", json={}).status_code == 401
        assert http.get("/v1/models", headers={"Authorization": "Bearer sesame"}).is_success
        assert http.get("/health").is_success


def test_a_path_never_names_a_model(http, puppet, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unlisted = builders.model(tmp_path / "other.gguf")
    for name in (unlisted, folders.models / "tiny.gguf", "other.gguf", "./other.gguf", "tiny@box"):
        assert http.post("/api/generate", json={"model": str(name)}).status_code == 404
    assert puppet.commands.empty()


def test_a_model_given_by_path_is_listed_first_without_its_folder(puppet, tmp_path):
    path = builders.model(tmp_path / "zebra.gguf")
    with server_over(puppet, model=str(path)) as url, client(url) as http:
        models, tags = http.get("/v1/models"), http.get("/api/tags")
    assert [model["id"] for model in models.json()["data"]] == ["zebra", "tiny"]
    assert tmp_path.name not in models.text + tags.text


def test_an_image_is_never_fetched_or_read_from_disk(http, tmp_path):
    picture = samples.circle(tmp_path / "red.png", "red")
    with scripted_remote() as listener:
        for address in (f"{listener.url}/red.png", picture.as_uri(), str(picture)):
            content = [{"type": "image_url", "image_url": {"url": address}}]
            messages = [{"role": "user", "content": content}]
            assert http.post("/v1/chat/completions", json={"messages": messages}).status_code == 400
            assert http.post("/api/generate", json={"images": [address]}).status_code == 400
        assert not listener.requests
