import threading

import pytest

from termchat.core.protocol import Load
from termchat.engine import hardware
from termchat.models.catalog.starters import EMBEDDER
from termchat.models.memory.free import FreeMemory
from tests.models import builders
from tests.support.hub import cut, status
from tests.support.scripted import install
from tests.support.serving import scripted_remote
from tests.support.tiny import tiny_bert


@pytest.fixture(autouse=True)
def laptop(monkeypatch):
    monkeypatch.setattr(hardware, "free_memory", lambda _: FreeMemory(12 * 10**9, 0))


async def test_on_the_first_run_a_refused_starter_leaves_the_next_one_key_away(launch, hub):
    hub.add("ggml-org/gemma-4-E2B-it-GGUF", {"gemma-Q4_0.gguf": builders.content(builders.model)})
    hub.fail("Qwen3.5-4B", status(403))
    async with launch(model="", size=(100, 30)) as user:
        await user.sees("There is no model here yet", "❯ ↓ unsloth/Qwen3.5-4B-GGUF")
        assert "sees thinks tools" in user.line("↓ unsloth/Qwen3.5-4B")
        assert "tools" in user.line("granite-4.0-350m")
        assert "text only" in user.line("SmolLM2-360M")
        assert not hub.requests
        await user.press("enter")
        await user.sees("gated", "❯ ↓ ggml-org/gemma")
        await user.press("enter")
        await user.until(lambda: user.state.status.info and not user.in_dialog)
        assert user.state.status.model == "ggml-org/gemma-4-E2B-it-GGUF:Q4_0"


async def test_the_embedder_comes_after_a_starter_and_is_never_offered_for_chat(
    launch, hub, tmp_path
):
    hub.add("unsloth/Qwen3.5-4B-GGUF", {"q-Q4_K_M.gguf": builders.content(builders.model)})
    hub.add(EMBEDDER.reference, {"e-Q8_0.gguf": tiny_bert(tmp_path / "e.gguf").read_bytes()})
    async with launch(model="", size=(80, 24)) as user:
        await user.sees("With it comes a 223 MB model that searches documents by meaning.")
        await user.press("enter")
        await user.sees("The model that searches documents by meaning is ready.")
        assert user.state.status.model == "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"
        assert not user.state.resolver.lacks_embedder()
        await user.press("ctrl+l", "down")
        await user.sees("Enter downloads it.")
        assert "With it comes" not in user.screen
        assert "embedding" not in user.screen


async def test_another_embedding_model_is_not_taken_for_a_chat_model(launch, hub, tmp_path):
    hub.add("org/e", {"e-Q8_0.gguf": tiny_bert(tmp_path / "e.gguf").read_bytes()})
    async with launch(model="") as user:
        await user.sees("There is no model here yet")
        user.state.toggle_download("org/e")
        await user.sees("org/e:Q8_0 is an embedding model. To use it")
        assert user.in_dialog
        assert user.state.model is None


async def test_a_repository_is_listed_and_downloads_while_the_chat_goes_on(launch, hub):
    content, hold = builders.content(builders.model), threading.Event()
    hub.add("org/tiny", {"tiny-Q8_0.gguf": content, "tiny-Q4_K_M.gguf": content})
    hub.fail("tiny-Q4_K_M.gguf", cut(1000, hold))
    async with launch() as user:
        await user.press("ctrl+l")
        await user.sees("seeing")
        await user.enter("org/tiny")
        await user.sees("Q8_0")
        assert "Q4_K_M" in user.line("❯") and "fits" in user.line("❯")
        await user.press("enter")
        await user.sees("Enter pauses")
        await user.press("escape")
        await user.ask("Meanwhile")
        await user.sees("downloading")
        hold.set()
        await user.sees("org/tiny:Q4_K_M is downloaded")
        assert user.state.status.model == "plain"


async def test_a_download_is_paused_and_then_offered_for_use(launch, hub):
    hold = threading.Event()
    hub.add("org/tiny", {"tiny-Q8_0.gguf": builders.content(builders.model)})
    hub.fail("tiny-Q8_0.gguf", cut(1000, hold))
    async with launch() as user:
        await user.press("ctrl+l")
        await user.sees("seeing")
        await user.enter("org/tiny")
        await user.sees("Q8_0")
        await user.press("enter")
        await user.until(hub.downloads)
        await user.press("enter")
        hold.set()
        await user.sees("Enter downloads it.")
        await user.press("enter")
        await user.until(lambda: "termchat" in user.line("❯ org/tiny"))
        await user.press("enter")
        await user.until(lambda: user.state.status.model == "org/tiny:Q8_0")


async def test_a_checkpoint_says_why_its_download_is_larger_than_the_model(launch):
    async with launch(model="") as user:
        await user.sees("There is no model here yet")
        await user.type("granite")
        await user.sees("Downloads the 712 MB original, and keeps a 378 MB conversion.", "Enter d")


async def test_an_unknown_repository_is_named(launch):
    async with launch() as user:
        await user.press("ctrl+l")
        await user.sees("seeing")
        await user.enter("nobody/nothing")
        await user.until(lambda: "nobody/nothing" in user.line("has no"))


async def test_the_filter_is_fuzzy_and_the_last_used_comes_first(launch):
    async with launch() as user:
        await user.press("ctrl+l")
        await user.sees("❯ plain")
        assert all(fact in user.line("seeing") for fact in ("kB", "Q4_K_M", "4k", "vision", "fits"))
        await user.enter("seing")
        await user.until(lambda: user.state.status.info and user.state.status.model == "seeing")
        await user.press("ctrl+l")
        await user.sees("❯ seeing")


async def test_a_load_option_is_remembered_for_its_model(launch):
    async with launch(config="loading.threads = 3") as user:
        await user.press("ctrl+l")
        await user.sees("❯ plain", "parameters")
        assert "Threads" not in user.screen
        await user.press("tab", "right")
        await user.sees("2,048")
        await user.press("down", "right", "delete")
        await user.until(lambda: user.line("Threads").strip(" │▎▁▂▃▄▅▆▇").endswith("3"))
        await user.press("escape")
        await user.loses_sight_of("Threads")
        await user.press("enter")
        await user.until(lambda: len(user.engine.of(Load)) == 2)
        options = user.engine.of(Load)[-1].model.options
        assert (options.ctx, options.threads) == (2048, 3)
        assert user.state.resolver.options("seeing").ctx == 0


async def test_browsing_to_a_file_that_is_no_model_says_so(launch, tmp_path):
    (tmp_path / "page.gguf").write_text("<!DOCTYPE html><html>" + " " * 100)
    install(tmp_path, "mine")
    async with launch() as user:
        await user.press("ctrl+l")
        await user.sees("seeing")
        await user.press("pagedown", "pagedown", "enter")
        await user.sees("page.gguf")
        await user.enter("page")
        await user.sees("Models")
        await user.reads("an HTML page")
        await user.press("enter")
        await user.enter("mine/mine.gguf")
        await user.until(lambda: user.screen.startswith(" New") and "mine" in user.line(" New"))


async def test_a_remotes_models_are_marked_and_what_it_lacks_is_dimmed(launch):
    with scripted_remote() as remote:
        remote.lists("big")
        async with launch(config=f'remotes.box.url = "{remote.url}"') as user:
            await user.press("ctrl+l")
            await user.until(lambda: "remote" in user.line("big@box"))
            await user.enter("big@box")
            await user.until(
                lambda: user.state.status.info and user.state.status.model == "big@box"
            )
            await user.press("ctrl+s")
            await user.until(lambda: user.main.side_panel.form.controls["min_p"].dimmed)
