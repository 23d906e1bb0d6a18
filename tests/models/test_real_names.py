"""Models whose files say little are named after their folders, and stored names still work."""

from pathlib import Path

import pytest

from termchat.runtime.models.resolver import ModelResolver
from termchat.runtime.workspace import Flags, Workspace
from tests.models.builders import model
from tests.support.serving import Puppet, client, server_over

CONFIG = '[models."model-Q8_0"]\nsystem = "Ahoy"\nloading = { ctx = 512 }'


@pytest.fixture
def other(folders, tmp_path):
    """The home of another termchat, with three imported checkpoints."""
    for name in ("alpha", "beta", "gamma"):
        model(tmp_path / f"other/models/org/{name}/Q8_0/model-Q8_0.gguf")
    configure(folders, tmp_path / "other/models")
    return tmp_path / "other"


def configure(folders, extra, more=""):
    folders.config.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(f"model_folders = ['{extra}']\n{more}")


def catalog():
    return Workspace(Flags()).catalog


def names():
    return [entry.name for entry in catalog().entries()]


@pytest.mark.parametrize("named", ["", "models"])
def test_another_termchats_models_have_the_names_that_they_have_there(folders, other, named):
    model(other / "models/org/pulled-GGUF/UD-Q4_K_XL/pulled-UD-Q4_K_XL.gguf")
    configure(folders, other / named)
    assert names() == [
        "org/alpha:Q8_0",
        "org/beta:Q8_0",
        "org/gamma:Q8_0",
        "org/pulled-GGUF:UD-Q4_K_XL",
    ]
    assert catalog().find("org/beta").name == catalog().find("bet").name == "org/beta:Q8_0"


def test_a_file_with_no_name_of_its_own_takes_its_folders_and_namesakes_tell_theirs(
    folders, tmp_path
):
    files = ["llama/ggml-model-f16", "phi/Q4_0/model", "a/same", "b/same", "c/same", "x/y/z/own"]
    for name in files:
        model(tmp_path / f"{name}.gguf")
    configure(folders, tmp_path)
    assert names() == ["llama:F16", "own", "phi:Q4_0", "same", "same (c)", "same (folder)"]


def test_each_name_that_a_session_may_hold_leads_to_the_same_file(folders, other):
    third = str(other / "models/org/gamma/Q8_0/model-Q8_0.gguf")
    found = [catalog().find(name).name for name in ("model-Q8_0", "model-Q8_0 (folder)", third)]
    assert found == ["org/alpha:Q8_0", "org/beta:Q8_0", "org/gamma:Q8_0"]
    studio = model(Path.home() / ".lmstudio/models/org/alpha/alpha-Q8_0.gguf")
    assert catalog().find("org/alpha:Q8_0").path == studio
    assert catalog().find("model-Q8_0").name == "org/alpha:Q8_0 (folder)"


def test_settings_that_were_stored_under_the_earlier_name_still_apply(folders, other):
    configure(folders, other / "models", CONFIG)
    workspace = Workspace(Flags())
    workspace.state.update(lambda state: state.loading.update({"model-Q8_0": {"threads": 3}}))
    resolved = (resolver := ModelResolver(workspace)).resolve("org/alpha")
    options = resolved.spec.options
    assert (resolved.system, options.ctx, options.threads) == ("Ahoy", 512, 3)
    resolver.remember_option("org/alpha:Q8_0", "threads", None)
    assert ModelResolver(workspace).resolve("org/alpha").spec.options.threads != 3
    assert resolver.resolve("org/beta").system != "Ahoy"


def test_the_server_lists_every_model_under_a_name_of_its_own(folders, other, tmp_path):
    model(folders.models / "tiny.gguf")
    given = model(tmp_path / "elsewhere/tiny.gguf")
    with server_over(Puppet(), model=str(given)) as url, client(url) as http:
        listed = [each["id"] for each in http.get("/v1/models").json()["data"]]
    assert listed == ["tiny", "org/alpha:Q8_0", "org/beta:Q8_0", "org/gamma:Q8_0", "tiny (2)"]
