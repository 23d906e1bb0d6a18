import json
import re
import signal
import subprocess

import pytest

import termchat
from termchat.store.sessions.file import SessionFile
from tests.remote.driving import saying
from tests.support.samples import circle, pdf
from tests.support.serving import scripted_remote
from tests.support.terminal import TERMCHAT, Terminal
from tests.support.tiny import THINKING_TEMPLATE, tiny_model


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "tiny.gguf")


def run(*arguments, stdin=b""):
    command = [TERMCHAT, "run", "--threads", "1", "--max-tokens", "12", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True)
    assert b"Traceback" not in done.stderr
    return done


def run_json(*arguments, **options):
    return json.loads(run("--json", *arguments, **options).stdout)


def test_the_reply_alone_goes_to_stdout_and_nothing_is_left_behind(text_model, folders):
    done = run("What is the capital of France?", "-m", text_model.path, "--top-k", "1")
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"Paris" in done.stdout and done.stdout.endswith(b"\n")
    assert not folders.sessions.exists()
    assert sum(entry.stat().st_size for entry in folders.cache.glob("entries/*")) < 100_000


def test_json_has_the_documented_fields_and_a_repeat_is_replayed(model):
    asked = ("hi", "-m", model, "--seed", "7", "--n-probs", "2", "--cache")
    first, second = run_json(*asked), run_json(*asked)
    assert list(first) == [
        *("text", "thinking", "finish_reason", "error", "model", "seed", "session", "replayed"),
        *("dropped_messages", "usage", "timings", "probs", "sources", "tool_calls"),
    ]
    assert (first["finish_reason"], first["seed"], first["session"]) == ("length", 7, None)
    assert first["usage"] == {"prompt_tokens": 22, "cached_tokens": 0, "completion_tokens": 12}
    assert list(first["timings"]) == ["load_s", "first_token_s", "tokens_per_s", "thinking_s"]
    assert "".join(each["token"] for each in first["probs"]) == first["text"]
    assert list(first["probs"][0]["top"][1]) == ["token", "p"]
    assert (first["replayed"], second["replayed"], second["probs"]) == (False, True, first["probs"])


def test_a_saved_conversation_is_continued_from_its_snapshot(model, folders):
    first = run_json("a long question " * 60, "-m", model, "--save", "--system", "Be brief.")
    second = run_json("-c", "more", "--top-k", "3")
    uncached = run_json("-r", "long quest", "again", "--no-cache")
    assert first["session"] == second["session"] == uncached["session"] and "probs" not in first
    assert second["usage"]["cached_tokens"] > 960 and uncached["usage"]["cached_tokens"] == 0
    conversation = SessionFile(*folders.sessions.glob("*.toml")).read()
    assert [m.text for m in conversation.branch()[1:4]] == [first["text"], "more", second["text"]]
    assert conversation.system == "Be brief." and "top_k" not in conversation.sampling
    assert conversation.messages[4].sampling["top_k"] == 3


def test_no_cache_writes_nothing_to_the_cache(model, folders):
    assert run("hi", "-m", model, "--save", "--seed", "1", "--no-cache").returncode == 0
    assert not folders.cache.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_piped_text_follows_the_prompt(model, encoding):
    text = "Un café au lait et une crème brûlée, s'il vous plaît"
    piped = text.encode(encoding)
    shown = run("Translate:", "-m", model, "--show-prompt", stdin=piped).stdout.decode()
    assert f"Translate:\n\n{text}<|stop|>" in shown


def test_documents_reach_the_prompt_and_showing_it_saves_nothing(model, tmp_path, folders):
    (tmp_path / "paper.pdf").write_bytes(pdf("First page"))
    flags = ("-m", model, "-a", tmp_path / "paper.pdf", "--save", "--show-prompt")
    shown = run(*flags, stdin=pdf("Piped page")).stdout.decode()
    assert shown.index("paper.pdf") < shown.index("First page") < shown.index("Piped page")
    assert not folders.sessions.exists()


@pytest.fixture
def log(tmp_path):
    lines = [f"Day {day}: the tide came in and went out again." for day in range(1, 201)]
    lines[119] = "Day 120: Osvald mended the bell."
    (tmp_path / "log.txt").write_text("\n".join(lines))
    return tmp_path / "log.txt"


@pytest.mark.parametrize("piped", [False, True])
def test_a_long_document_is_searched_and_its_sources_are_named(model, log, piped):
    flags = ("Who mended the bell?", "-m", model, "--ctx", "2048", *(() if piped else ("-a", log)))
    stdin, name = (log.read_bytes(), "standard input") if piped else (b"", "log.txt")
    done = run(*flags, "--json", "--save", stdin=stdin)
    best = json.loads(done.stdout)["sources"][0]
    first, last = map(int, best["where"].removeprefix("lines ").split("-"))
    lines = log.read_text().splitlines()[first - 1 : last]
    assert best == {"name": name, "where": best["where"], "text": "\n".join(lines)}
    assert first <= 120 <= last
    said = rf"termchat: {name}: \d of 1\d passages read.\n  \[1\] {name}, {best['where']}\n"
    hint, rest = done.stderr.decode().split("\n", 1)
    assert "by words alone" in hint and re.match(said, rest)
    shown = run(*flags, "--show-prompt", stdin=stdin).stdout.decode()
    assert best["text"] in shown and "Day 1:" not in shown
    assert "Day 7:" in run_json("-c", "And day 7?", "--ctx", "2048")["sources"][0]["text"]


def test_run_says_that_it_read_whole_or_by_parts(model, log):
    whole = run("hi", "-m", model, "-a", log, "--ctx", "16384", "--json")
    assert whole.stderr == b"termchat: log.txt: read whole.\n"
    assert json.loads(whole.stdout)["sources"] == []
    said = run("Summarise this.", "-m", model, "-a", log, "--ctx", "4096").stderr.decode()
    assert re.search(r"reading part 1 of (\d+).*log.txt: read in \1 parts", said, re.DOTALL)


def test_whole_is_refused_with_both_sizes_and_a_way_that_works(model, log):
    done = run("hi", "-m", model, "-a", log, "--ctx", "2048", "--read", "whole")
    assert done.returncode == 1
    assert re.search(r"needs 9,\d+ tokens.* holds 2,048.*--read passages", done.stderr.decode())


def test_an_attached_image_reaches_the_vision_model(vision_model, tmp_path):
    picture = circle(tmp_path / "shape.png", "green")
    flags = ("-m", vision_model.path, "-a", picture, "--temperature", "0", "--threads", "0")
    assert b"green" in run("What colour is the circle?", *flags).stdout.lower()


def test_thinking_and_notices_go_to_stderr(tmp_path):
    done = run("hi", "-m", tiny_model(tmp_path / "t.gguf", template=THINKING_TEMPLATE))
    assert (done.stdout, len(done.stderr.strip())) == (b"", 12)
    assert (
        b"no chat template" in run("hi", "-m", tiny_model(tmp_path / "u.gguf", template="")).stderr
    )


def test_a_grammar_comes_from_a_file(model, tmp_path):
    (tmp_path / "g.gbnf").write_text('root ::= "yes" [a-z]+\r\n', "utf-8-sig")
    assert run("hi", "-m", model, "--grammar", tmp_path / "g.gbnf").stdout.startswith(b"yes")


@pytest.mark.parametrize(
    ("arguments", "stdin", "kind", "cause"),
    [
        (["-m", "absent.gguf"], b"", "model", "absent.gguf"),
        (["-c"], b"", "session", "no conversation"),
        (["-a", "red.png"], b"", "attachment", "cannot see red.png"),
        (["-a", "."], b"", "attachment", "no text to read"),
        ([], bytes(range(256)), "attachment", "standard input"),
        (["--ctx", "64"], b"x" * 400, "context", "holds 64. Shorten it, or enlarge"),
        (["--template", "nonesuch"], b"", "template", "nonesuch"),
    ],
)
def test_a_failure_names_its_cause(
    model, tmp_path, folders, monkeypatch, arguments, stdin, kind, cause
):
    monkeypatch.chdir(circle(tmp_path / "red.png", "red").parent)
    done = run("hi", "--json", "--save", "-m", model, *arguments, stdin=stdin)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["finish_reason"], answer["error"]["kind"]) == (1, "error", kind)
    assert cause in answer["error"]["message"] and cause in done.stderr.decode()
    assert not list(folders.sessions.glob("*.toml"))


@pytest.mark.parametrize("arguments", [[], ["hi", "--top-p", "2"], ["hi", "-c", "-r", "x"]])
def test_wrong_usage_exits_with_2(arguments):
    assert run(*arguments).returncode == 2


@pytest.mark.parametrize("how", ["interrupt", "closed pipe"])
def test_a_reply_that_is_cut_off_is_kept(text_model, folders, how):
    command = [TERMCHAT, "run", "Go on.", "-m", text_model.path, "--save", "--ignore-eos"]
    command += ["--top-k", "1"]  # a drawn reply might have a character astride its fifth byte
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **pipes) as process:
        begun = process.stdout.read(5).decode()
        process.send_signal(signal.SIGINT) if how == "interrupt" else process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (130 if how == "interrupt" else 1, b"")
    reply = SessionFile(*folders.sessions.glob("*.toml")).read().branch()[-1]
    assert reply.text.startswith(begun) and reply.finish == "cancelled"


def test_a_models_escape_sequence_never_reaches_the_terminal(tmp_path):
    (tmp_path / "g.gbnf").write_text(r'root ::= "a\x1b[2J"')
    model = tiny_model(tmp_path / "any.gguf", says=None)
    with Terminal(TERMCHAT, "run", "hi", "-m", model, "--grammar", tmp_path / "g.gbnf") as term:
        assert term.wait_for_exit() == 0
        assert term.output.decode().strip() == "a␛[2J"


def test_the_python_api(model):
    answer = termchat.ask("hi", model=str(model), max_tokens=5, seed=1)
    assert isinstance(answer, termchat.Answer) and (len(answer.text), answer.seed) == (5, 1)
    with pytest.raises(termchat.TermchatError, match="Did you mean top_k"):
        termchat.ask("hi", topk=1)
    assert set(termchat.__all__) == {"Answer", "TermchatError", "__version__", "ask"} | {
        "Chat",
        "Model",
        "Reply",
        "load",
    }


def test_an_incomplete_structured_reply_is_a_failure(text_model):
    model = text_model.path
    schema = json.dumps({"const": {"name": "Ingrid"}})
    asked = ("-m", model, "--schema", schema, "--max-tokens", "3")
    done, batch = run("Who?", *asked), run("--batch", "-", *asked, stdin=b"Who?")
    assert (done.returncode, batch.returncode) == (1, 1) and b"max_tokens" in done.stderr
    assert "max_tokens" in json.loads(batch.stdout)["error"]["message"]
    with termchat.load(model, threads=1) as loaded:
        with pytest.raises(termchat.TermchatError, match="max_tokens, which is 3"):
            loaded.chat().send("Who?", schema=schema, max_tokens=3).answer()
        whole = loaded.chat().send("Who?", schema=schema).answer()
    assert json.loads(whole.text) == {"name": "Ingrid"}


def test_the_system_prompt_is_read_from_a_file(model, tmp_path):
    (path := tmp_path / "my rules.txt").write_text("Be bréf.\r\n", "utf-16")
    shown = run("hi", "-m", model, "--show-prompt", "--system", f"@{path}").stdout.decode()
    assert "Be bréf." in shown and "@" not in shown


@pytest.mark.parametrize(
    ("pieces", "thought"),
    [
        (("Hmm, ", "so", "</think>", "\n\nYes", " indeed"), b"Hmm, so"),
        (("Hmm, so</think>Yes indeed",), b"Hmm, so"),
        (("Yes", " indeed"), b""),
    ],
)
def test_a_pipe_gets_only_the_answer_of_a_remote_that_never_opens_its_thinking(pieces, thought):
    with scripted_remote() as remote:
        remote.replies(saying(*pieces))
        done = run("Well?", "--remote", remote.url)
    assert (done.stdout, done.stderr.strip()) == (b"Yes indeed\n", thought)
