import pytest

from termchat.engine.native.context import Context
from termchat.engine.sampling.sampler import Sampler
from termchat.system.cache import Cache
from tests.support.driver import Driver
from tests.support.tiny import tiny_model


@pytest.fixture
def cache(folders):
    return Cache(folders.cache, keep_unsaved=True)


@pytest.fixture
def driver():
    with Driver() as driver:
        yield driver


@pytest.fixture
def batches(monkeypatch):
    """The runs of each batch that llama.cpp is given."""
    seen, decode = [], Context.decode
    monkeypatch.setattr(
        Context, "decode", lambda self, runs: (seen.append(runs), decode(self, runs))
    )
    return seen


@pytest.fixture
def tiny(driver, tmp_path):
    """Loads a tiny model into `driver`."""

    def load(kind="llama", *, options=None, name="tiny", **details):
        path = tiny_model(tmp_path / f"{name}.gguf", kind, **details)
        driver.loaded = driver.load(path, **{"threads": 1, **(options or {})})
        return driver

    return load


@pytest.fixture(scope="module")
def smol(text_model):
    with Driver() as driver:
        driver.load(text_model.path, ctx=1024)
        yield driver


@pytest.fixture
def wants(monkeypatch):
    """Has the model much prefer to write a text, or some pieces of text, and then to end."""
    sample = Sampler.sample

    def steer(text):
        def steered(self, logits, constraint):
            vocabulary = self._vocabulary
            pieces = [text] if isinstance(text, str) else text
            wanted = [token for piece in pieces for token in vocabulary.tokenize(piece)]
            left = wanted[written[self] :]
            logits[left[0] if left else vocabulary.eos] += 100
            return sample(self, logits, constraint)

        monkeypatch.setattr(Sampler, "sample", steered)

    written, remember = {}, Sampler.add_history

    def count(self, tokens):
        written[self] = written[self] + len(tokens) if self in written else 0  # first, the prompt
        remember(self, tokens)

    monkeypatch.setattr(Sampler, "add_history", count)
    return steer
