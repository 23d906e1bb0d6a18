import gguf
import pytest

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart, Message
from termchat.engine.native.weights import Weights
from tests.support.driver import chat
from tests.support.samples import disc, encoded
from tests.support.tiny import tiny_model, tiny_projector

PICTURE = chat(Message.of("user", "look", (ImagePart("red.png", encoded(disc("red"))),)))


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "model.gguf", "gemma3")


def assert_refused(driver, model, cause, *files, **options):
    with pytest.raises(TermchatError, match=cause):
        driver.load(*files, **options)
    driver.load(model, threads=1)
    assert len(driver.generate("go", max_tokens=2).text) == 2


def test_a_load_reports_its_progress_and_prints_nothing(driver, model, capfd):
    outcome = driver.load(model, ctx=512)
    assert outcome.end.info == p.ModelInfo("model", 512, False, "CPU", parallel=8)
    assert [event.fraction for event in outcome.of(p.LoadProgressed)][-1] > 0.9
    assert capfd.readouterr() == ("", "")


def test_a_load_can_be_cancelled(driver, model):
    outcome = driver.load(model, watch=driver.after(1, p.LoadProgressed, p.Cancel))
    assert isinstance(outcome.end, p.ModelUnloaded)
    with pytest.raises(TermchatError, match="No model is loaded"):
        driver.generate("go")


@pytest.mark.parametrize(
    "options",
    [
        {"kv_type": "q4_0"},
        {"mmap": False},
        {"mlock": True},
        {"batch": 1},
        {"batch": 8192},
        {"ctx": 64},
    ],
)
def test_load_options_work(driver, model, options):
    driver.load(model, threads=1, **options)
    assert len(driver.generate("go", max_tokens=5).text) == 5


def test_switching_and_unloading_free_the_old_model(driver, model, monkeypatch):
    freed, close = [], Weights.close
    monkeypatch.setattr(Weights, "close", lambda self: (freed.append(self), close(self)))
    driver.load(model)
    driver.load(model, ctx=512)
    assert len(freed) == 1
    driver.unload()
    assert len(freed) == 2


def test_bad_model_files_are_refused_by_cause(driver, model, tmp_path):
    (tmp_path / "short.gguf").write_bytes(model.read_bytes()[:-100])
    (tmp_path / "notes.gguf").write_text("These are my notes, not a model.")
    assert_refused(driver, model, "absent.gguf", tmp_path / "absent.gguf")
    assert_refused(driver, model, "cut short", tmp_path / "short.gguf")
    assert_refused(driver, model, "GGUF", tmp_path / "notes.gguf")
    assert_refused(driver, model, "projector", tiny_projector(tmp_path / "p.gguf"))
    assert_refused(driver, model, "embedding", tiny_model(tmp_path / "bert.gguf", "bert"))
    assert_refused(driver, model, "future9", tiny_model(tmp_path / "new.gguf", "future9"))
    assert_refused(driver, model, "chat", tiny_model(tmp_path / "dream.gguf", "dream"))
    assert_refused(driver, model, "context", model, kv_type="q8_0", flash_attention="off")


def test_bad_projectors_are_refused_by_cause(driver, model, tmp_path):
    good = tiny_projector(tmp_path / "good.gguf", "gemma3")
    (tmp_path / "short.gguf").write_bytes(good.read_bytes()[: -gguf.GGUF_DEFAULT_ALIGNMENT - 8])
    assert_refused(driver, model, "cut short", model, tmp_path / "short.gguf")
    assert_refused(
        driver, model, "wide.gguf", model, tiny_projector(tmp_path / "wide.gguf", width=96)
    )
    assert_refused(driver, model, "projector", model, model)


@pytest.mark.parametrize("side", [128, 320], ids=["over the batch asked for", "over any batch"])
def test_a_large_image_that_attends_both_ways_does_not_abort(driver, model, tmp_path, side):
    driver.load(
        model, tiny_projector(tmp_path / "p.gguf", "gemma3", side=side), batch=32, threads=1
    )
    assert driver.generate(PICTURE, max_tokens=2).usage.prompt_tokens > (side // 8) ** 2


def test_a_text_model_gets_an_earlier_image_by_name(tiny):
    assert "[image: red.png]\nlook" in tiny().render(chat(PICTURE.messages[0], "red", "and?"))


def test_a_file_that_is_no_image_fails_only_its_request(driver, model, tmp_path):
    driver.load(model, tiny_projector(tmp_path / "p.gguf", "gemma3"), threads=1)
    with pytest.raises(TermchatError, match=r"fake\.png"):
        driver.generate(chat(Message.of("user", "look", (ImagePart("fake.png", b"words"),))))
    assert driver.generate(PICTURE, max_tokens=2).end.reason == "length"
