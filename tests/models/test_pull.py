import logging
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.errors import StoppedError, TermchatError
from termchat.models.catalog.catalog import Catalog
from termchat.models.gguf.checks import EMBEDDING
from termchat.models.progress import ProgressReporter
from termchat.models.pull import variants
from termchat.runtime.pull import pull
from tests.models import builders
from tests.support.hub import cut, flipped_bit, serving, status
from tests.support.peers import free_port

REPO, FILE, NAME = "org/m-GGUF", "m-Q4_K_M.gguf", "org/m-GGUF:Q4_K_M"
MODEL = builders.content(builders.model, width=128)
OTHER = builders.content(builders.model, {"general.name": "newer"}, width=128)
EYES = builders.content(builders.projector, width=128)
HALF = len(MODEL) // 2


@pytest.fixture(autouse=True)
def repository(hub):
    hub.add(REPO, {FILE: MODEL, "README.md": b"words"})


@pytest.fixture
def pauses(monkeypatch):
    """Records each wait instead of waiting."""
    waits = []
    monkeypatch.setattr(
        ProgressReporter, "pause", lambda _, stage, note, seconds: waits.append(seconds)
    )
    return waits


def pulled(models, reference=REPO):
    return Catalog(models).find(pull(reference, models, lambda _: None))


def failure(models, reference=REPO, kind="download", **options):
    with pytest.raises(TermchatError) as caught:
        pull(reference, models, lambda _: None, **options)
    assert caught.value.kind == kind
    assert Catalog(models).scan() == Catalog(models / "nothing").scan()
    return caught.value.message


def stop_halfway(hub, models):
    hub.fail(FILE, cut(HALF))
    seen = []
    with pytest.raises(StoppedError):
        pull(REPO, models, seen.append, lambda: any(p.stage == "retrying" for p in seen))
    assert Catalog(models).entries() == []


def test_a_pull_brings_every_shard_and_the_projector(hub, folders, tmp_path):
    builders.model(tmp_path / "m-Q8_0.gguf", width=128, split_max_tensors=1)
    shards = {f"Q8_0/{path.name}": path.read_bytes() for path in tmp_path.glob("*.gguf")}
    hub.add(REPO, shards | {"mmproj-F32.gguf": b"unwanted", "mmproj-F16.gguf": EYES})
    hub.page_size = 2
    seen = []
    assert pull(f"{REPO}:q8_0", folders.models, seen.append) == f"{REPO}:Q8_0"
    (entry,) = Catalog(folders.models).entries()
    assert entry.mmproj.read_bytes() == EYES
    assert seen[-1].done == seen[-1].total == entry.size == len(b"".join(shards.values()) + EYES)


def test_a_model_that_is_already_there_costs_no_request(hub, folders):
    pulled(folders.models)
    hub.requests.clear()
    assert pulled(folders.models).name == pulled(folders.models, NAME.replace("K_M", "k_m")).name
    assert hub.requests == []


def test_a_page_address_names_the_file_and_revision(hub, folders):
    hub.add(REPO, {"m-Q8_0.gguf": OTHER})
    entry = pulled(folders.models, f"{hub.url}/{REPO}/blob/v2/m-Q8_0.gguf?download=true")
    assert entry.path.read_bytes() == OTHER
    assert "/resolve/v2/" in hub.downloads()[0].path


@pytest.mark.parametrize("revision", ["v2", "v2%2Bfix", "a" * 40])
def test_another_revision_is_fetched_and_kept_beside_the_first(hub, folders, revision):
    first = pulled(folders.models)
    hub.add(REPO, {FILE: OTHER})
    second = pulled(folders.models, address := f"{hub.url}/{REPO}/tree/{revision}")
    assert (first.path.read_bytes(), second.path.read_bytes()) == (MODEL, OTHER)
    assert second.name.startswith(f"{NAME}-") and Catalog(folders.models).find(REPO) == first
    assert pulled(folders.models, address) == second and len(hub.downloads()) == 2


def test_variants_are_listed_without_downloading(hub, folders):
    hub.add(REPO, {"m-Q8_0.gguf": OTHER, "mmproj-F16.gguf": EYES, "imatrix.gguf": b"x"})
    offered = variants(f"{hub.url}/{REPO}/tree/v2")
    assert [(v.quantisation, v.size, v.default) for v in offered] == [
        ("Q4_K_M", len(MODEL + EYES), True),
        ("Q8_0", len(OTHER + EYES), False),
    ]
    assert hub.downloads() == []
    assert pulled(folders.models, offered[1].reference).path.read_bytes() == OTHER


@pytest.mark.parametrize("part", ["/tree/", FILE])
@pytest.mark.parametrize(
    ("code", "advice"),
    [(401, "set HF_TOKEN"), (403, "accept its terms"), (404, "spelling"), (451, "(451)")],
)
def test_a_refusal_is_explained_and_not_retried(hub, folders, part, code, advice):
    hub.fail(part, status(code))
    assert advice in failure(folders.models)


def test_faults_are_retried_with_growing_delays(hub, folders, pauses):
    hub.fail("/tree/", status(502))
    hub.fail(FILE, status(503), times=3)
    assert pulled(folders.models).path.read_bytes() == MODEL
    assert pauses[1:] == [pauses[0], 2 * pauses[0], 4 * pauses[0]]


def test_a_lasting_fault_ends_in_a_message(hub, folders, pauses):
    hub.fail(FILE, status(500), times=100)
    assert "the hub has a fault (500)" in failure(folders.models)


def test_retry_after_is_obeyed_in_seconds_or_as_a_date(hub, folders, pauses):
    hub.fail(FILE, status(429, Retry_After="7"))
    hub.fail(FILE, status(429, Retry_After=formatdate(time.time() + 200, usegmt=True)))
    hub.fail(FILE, status(429, Retry_After="soon"))
    assert pulled(folders.models).name == NAME
    assert pauses[0] == 7
    assert pauses[2] < 1 < pauses[1] <= 200


def test_the_hubs_rate_limit_is_waited_out_or_reported(hub, folders, pauses):
    hub.fail("/tree/", status(429, RateLimit='"api";r=0;t=3000'))
    assert "Try in 50 minutes" in failure(folders.models)
    hub.fail("/tree/", status(429, RateLimit='"api";r=0;t=55'))
    hub.fail(FILE, status(429, RateLimit='"resolvers";r=0;t=280', Retry_After="1"))
    hub.fail(FILE, status(429, RateLimit="soon"))
    assert pulled(folders.models).name == NAME
    assert pauses[:2] == [55, 280]
    assert pauses[2] < 1


def test_a_very_long_retry_after_is_reported_instead(hub, folders):
    hub.fail("/tree/", status(429, Retry_After="3600"))
    assert "Try in 60 minutes" in failure(folders.models)


def test_an_unreachable_hub_is_named(folders, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    assert "127.0.0.1 cannot be reached" in failure(folders.models)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"{}x", b"[1]", b'[{"type": "file"}]'])
def test_a_listing_that_is_none_is_reported(hub, folders, body):
    hub.fail("/tree/", lambda reply: setattr(reply, "body", body))
    assert "did not answer with a list of files" in failure(folders.models)


def test_a_connection_that_keeps_dropping_still_finishes(hub, folders):
    step = len(MODEL) // 20
    hub.fail(FILE, cut(step), times=19)
    assert pulled(folders.models).path.read_bytes() == MODEL
    assert [r.range for r in hub.downloads()[1:]] == [f"bytes={n * step}-" for n in range(1, 20)]


def test_a_stopped_pull_carries_on_where_it_was(hub, folders):
    stop_halfway(hub, folders.models)
    assert pulled(folders.models).path.read_bytes() == MODEL
    assert hub.downloads()[-1].range == f"bytes={HALF}-"


def test_a_killed_pull_carries_on_where_it_was(hub, folders):
    hold = threading.Event()
    hub.fail(FILE, cut(HALF, hold))
    with subprocess.Popen([sys.executable, "-m", "termchat", "pull", REPO]) as process:
        while not any(part.stat().st_size for part in folders.models.rglob("*.part")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    hold.set()
    assert Catalog(folders.models).entries() == []
    assert pulled(folders.models).path.read_bytes() == MODEL
    assert hub.downloads()[-1].range is not None


def test_a_server_that_ignores_range_still_gives_a_whole_file(hub, folders):
    hub.honours_range = False
    hub.fail(FILE, cut(HALF))
    assert pulled(folders.models).path.read_bytes() == MODEL


def test_a_server_that_ignores_range_and_always_drops_is_given_up_on(hub, folders, pauses):
    hub.honours_range = False
    hub.fail(FILE, cut(HALF), times=100)
    assert "the connection dropped" in failure(folders.models)


def test_a_file_that_changed_between_pulls_is_started_afresh(hub, folders):
    stop_halfway(hub, folders.models)
    hub.add(REPO, {FILE: OTHER})
    entry = pulled(folders.models)
    assert [path.read_bytes() for path in entry.path.parent.iterdir()] == [OTHER]


@pytest.mark.parametrize("changed", [OTHER, MODEL[:-4] + bytes(4)], ids=["size", "content"])
def test_a_file_that_changes_between_attempts_is_listed_again(hub, folders, changed):
    hub.fail(FILE, lambda reply: (cut(HALF)(reply), hub.add(REPO, {FILE: changed})))
    assert pulled(folders.models).path.read_bytes() == changed


def test_a_wrong_hash_leaves_nothing(hub, folders):
    hub.fail(FILE, flipped_bit, times=2)
    assert "does not match its listed size and checksum" in failure(folders.models)
    assert not any(path.stat().st_size for path in folders.models.rglob("*.gguf*"))


def test_a_model_damaged_later_is_finished_by_another_pull(hub, folders):
    hub.add(REPO, {"mmproj-F16.gguf": EYES})
    path = pulled(folders.models).path
    path.write_bytes(MODEL[:HALF])
    (path.parent / "notes.gguf").write_text("mine")
    hub.requests.clear()
    assert pulled(folders.models).path.read_bytes() == MODEL
    assert [request.range for request in hub.downloads()] == [f"bytes={HALF}-"]
    assert (path.parent / "notes.gguf").read_text() == "mine"


def test_disk_space_is_checked_first(hub, folders, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "1.0 kB is free" in failure(folders.models, kind="disk")
    assert hub.downloads() == []


def test_a_disk_that_fills_up_midway_keeps_what_arrived(hub, folders):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (HALF, before[1]))
    try:
        message = failure(folders.models, kind="disk")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "Free some space" in message
    assert pulled(folders.models).path.read_bytes() == MODEL
    assert hub.downloads()[-1].range == f"bytes={HALF}-"


@pytest.mark.parametrize("path", ["../../m-Q8_0.gguf", "/m-Q8_0.gguf", "a\\..\\m-Q8_0.gguf"])
def test_a_file_name_that_leaves_the_folder_is_refused(hub, folders, path):
    hub.add(REPO, {path: MODEL})
    assert "unsafe name" in failure(folders.models, f"{REPO}:Q8_0")
    assert hub.downloads() == []


def test_an_embedding_model_is_kept_but_not_offered_for_chat(hub, folders):
    hub.add(REPO, {FILE: builders.content(builders.model, architecture="bert")})
    assert pull(REPO, folders.models, lambda _: None) == NAME
    assert [entry.name for entry in Catalog(folders.models).entries(EMBEDDING)] == [NAME]
    assert Catalog(folders.models).entries() == []


def test_a_file_that_is_no_language_model_is_not_kept(hub, folders):
    hub.add(REPO, {FILE: builders.content(builders.model, architecture="t5")})
    assert f"{FILE} is a GGUF file, but no language model" in failure(folders.models, kind="model")
    assert list(folders.models.rglob("*.gguf")) == []


def test_two_pulls_at_once_download_once(hub, folders):
    hold = threading.Event()
    hub.fail(FILE, cut(HALF, hold))

    def release_on_waiting(progress):
        if progress.stage == "waiting":
            hold.set()

    with ThreadPoolExecutor() as pool:
        pulls = [pool.submit(pull, REPO, folders.models, release_on_waiting) for _ in range(2)]
    assert [each.result() for each in pulls] == [NAME, NAME]
    assert hold.is_set()
    assert len(hub.downloads()) == 1


def test_the_token_goes_to_the_hub_alone_and_into_no_log(hub, folders, monkeypatch, caplog):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    caplog.set_level(logging.DEBUG)
    with serving() as storage:
        hub.storage = storage
        storage.add(REPO, {})
        following = f'<{storage.url}/api/models/{REPO}/tree/main>; rel="next"'
        hub.fail("/tree/", lambda reply: reply.headers.update(Link=following))
        assert pulled(folders.models).path.read_bytes() == MODEL
    assert {request.authorization for request in hub.requests} == {"Bearer hf_secret"}
    assert [request.authorization for request in storage.requests] == [None, None]
    assert caplog.text
    assert "hf_secret" not in caplog.text


def test_a_malformed_token_is_not_quoted(folders, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret é")
    assert "secret" not in failure(folders.models)


def test_a_proxy_is_used(hub, folders, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("http_proxy", hub.url)
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    assert pulled(folders.models).path.read_bytes() == MODEL


def test_local_folders_can_be_forbidden(folders, tmp_path):
    builders.write_files(tmp_path, builders.checkpoint_files())
    assert "names no repository" in failure(folders.models, str(tmp_path), allow_folders=False)


FAULTS = st.sampled_from([status(500), status(404), status(416), status(206), flipped_bit])


@settings(max_examples=25)
@given(st.lists(FAULTS | st.builds(cut, st.integers(0, len(MODEL))), max_size=6), st.booleans())
def test_any_run_of_faults_ends_whole_or_in_a_message(hub, tmp_path_factory, faults, ranges):
    models = tmp_path_factory.mktemp("models")
    hub.recover()
    hub.honours_range = ranges
    for fault in faults:
        hub.fail(FILE, fault)
    try:
        pull(REPO, models, lambda _: None)
    except TermchatError:
        assert Catalog(models).entries() == []
    hub.recover()
    assert pulled(models).path.read_bytes() == MODEL
