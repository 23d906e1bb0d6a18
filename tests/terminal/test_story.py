"""The installed command, in a pseudo-terminal, on real models."""

from tests.support.hub import serving
from tests.support.samples import circle
from tests.support.terminal import TERMCHAT, Terminal
from tests.support.tiny import tiny_model


def finished(saved, count):
    conversation = saved()
    branch = conversation.branch() if conversation else []
    return len(branch) == count and branch[-1].finish != "interrupted"


def test_chat_about_an_image_then_quit_and_carry_on(with_models, saved, tmp_path):
    picture = circle(tmp_path / "circle.png", "red")
    flags = ("--seed", "1", "--top-k", "1", "--max-tokens", "12")
    with Terminal(TERMCHAT, "-m", "smolvlm", *flags, cwd=tmp_path) as term:
        term.wait_for("Ask anything")
        term.press("ctrl+o")
        term.wait_for(r"circle\.png")
        term.type("circ\r")
        term.wait_for(r"\[img-0\] 256×256")
        term.wait_until(lambda: "ff0000" in term.colours())
        term.type("What colour is the circle?\r")
        term.wait_until(lambda: finished(saved, 2))
        term.wait_for(r"(?i)^ .*\bred\b")

        term.press("ctrl+s")
        term.wait_for("Higher is more varied")
        term.press("left", "left")
        term.wait_for(r"Temperature.*0\.70")
        term.press("ctrl+l")
        term.wait_for("135M")
        term.type("135\r")
        term.wait_for(r"SmolLM2-135M-Instruct · Q8_0[\s\S]*CPU")
        term.press("ctrl+q")
        assert term.wait_for_exit() == 0 and term.usable
        assert b"llama_" not in term.output

    picture.unlink()
    with Terminal(TERMCHAT, "-c") as term:
        term.wait_for(r"SmolLM2-135M-Instruct · Q8_0[\s\S]*circle\.png[\s\S]*What colour")
        term.wait_until(lambda: "ff0000" in term.colours())
        term.type("What is the capital of France?\r")
        term.wait_for("Paris")
        term.wait_until(lambda: finished(saved, 4))
        term.press("ctrl+s")
        term.wait_for(r"Temperature.*0\.70")


def test_a_first_run_offers_starters_and_downloads_one(saved, tmp_path, monkeypatch):
    with serving() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        model = tiny_model(tmp_path / "tiny.gguf").read_bytes()
        hub.repos["unsloth/Qwen3.5-2B-GGUF"] = {"tiny-Q4_K_M.gguf": model}
        with Terminal(TERMCHAT, "--max-tokens", "9") as term:
            term.wait_for(r"no model here yet[\s\S]*SmolVLM")
            assert hub.requests == []
            term.type("Qwen3.5-2B\r")
            term.wait_for(r"Qwen3.5-2B-GGUF.*\n[\s\S]*Ask anything[\s\S]*CPU")
            term.type("hello\r")
            term.wait_for("9 tokens")
    assert saved().model == "unsloth/Qwen3.5-2B-GGUF:Q4_K_M"


def test_a_broken_session_and_model_leave_the_app_up(tmp_path):
    (tmp_path / "broken.toml").write_text("[[messages]]\nrole = 'robot'\ntext = ''")
    with Terminal(TERMCHAT, "-r", tmp_path / "broken.toml", "-m", "absent", size=(140, 45)) as term:
        term.wait_for("robot")
        term.wait_for("absent")
        term.press("ctrl+q")
        assert term.wait_for_exit() == 0


def test_the_editor_gets_the_terminal_and_gives_it_back(tmp_path, monkeypatch):
    monkeypatch.setenv("EDITOR", """sh -c 'echo editing >&2; echo " and more" >> "$0"'""")
    with Terminal(TERMCHAT, "-m", tiny_model(tmp_path / "tiny.gguf")) as term:
        term.wait_for("Ask anything")
        term.type("begun\x07")
        term.wait_for("❯ begun and more")
        assert b"editing" in term.output
