import os
import signal

import pytest

from tests.support.terminal import TERMCHAT, Terminal
from tests.support.tiny import tiny_model
from tests.terminal.drill import SCENES, drill

CRASHES = {"SIGABRT", "SIGSEGV"}


@pytest.mark.parametrize("scene", SCENES)
def test_the_crash_drill(tmp_path, scene):
    assert drill(tmp_path, scene, kills=3)["kills"] == 3


@pytest.mark.parametrize("death", ["SIGKILL", "SIGTERM", "hang up", *sorted(CRASHES)])
def test_after_a_death_in_mid_reply_the_next_start_continues_it(text_model, saved, death):
    with Terminal(TERMCHAT, "-m", text_model.path, "--ignore-eos", "--threads", "1") as term:
        term.wait_for("Ask anything")
        term.type("Tell a long story.\r")
        term.wait_until(lambda: saved() and len(saved().branch()[-1].text) > 20)
        if death == "hang up":
            term.hang_up()
        else:
            term.process.send_signal(getattr(signal, death))
        term.wait_for_exit()
        if death == "SIGTERM" or death in CRASHES:
            assert term.usable
        assert (b"crashed in native code" in term.output) == (death in CRASHES)

    partial = saved().branch()[-1].text
    with Terminal(TERMCHAT, "--max-tokens", "5", "--threads", "1") as term:
        term.wait_for("interrupted")
        term.type("/continue\r")
        term.wait_until(lambda: saved().branch()[-1].finish == "length")
        term.press("ctrl+q")
        term.wait_for_exit()
    _, reply = saved().branch()
    assert reply.text.startswith(partial) and len(reply.text) > len(partial)
    with Terminal(TERMCHAT) as term:
        term.wait_for("New conversation")


def test_a_model_that_crashed_its_load_is_not_loaded_again_unasked(folders, tmp_path):
    folders.config.mkdir(parents=True)
    folders.config_file.write_text(f"model = '{tiny_model(tmp_path / 'tiny.gguf')}'")
    # Python imports this at start-up. It turns the native load into a real abort.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, llama_cpp.llama_cpp as native\n"
        "native.llama_model_load_from_file = lambda *_: os.abort()\n"
    )
    with Terminal(TERMCHAT, env={**os.environ, "PYTHONPATH": str(tmp_path)}) as term:
        assert term.wait_for_exit() == -signal.SIGABRT and term.usable
    with Terminal(TERMCHAT, size=(140, 45)) as term:
        term.wait_for("crashed while loading")
    with Terminal(TERMCHAT, "-m", tmp_path / "tiny.gguf") as term:
        term.wait_for("CPU")
    with Terminal(TERMCHAT) as term:
        term.wait_for("CPU")
