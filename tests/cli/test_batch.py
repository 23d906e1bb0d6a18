import io
import json
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.runtime.batch import items as batch_items
from termchat.runtime.batch.items import read_lines
from tests.support.serving import STALL, Answer, scripted_remote, wait_for
from tests.support.terminal import TERMCHAT
from tests.support.tiny import tiny_model

BATCH = [TERMCHAT, "run", "--threads", "1", "--max-tokens", "4", "--batch"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def read(data):
    return list(batch_items.read_lines(io.BufferedReader(io.BytesIO(data))))


def said(text, *then):
    chunk = {"choices": [{"delta": {"content": text}}]}
    end = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    lines = [f"data: {json.dumps(each)}\n\n".encode() for each in (chunk, end)]
    return Answer([lines[0], *then, lines[1], b"data: [DONE]\n\n"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    lines = ['{"id": "a", "prompt": "Café?", "Top-K": 3, "seed": null}', "", " Plain\u2028one "]
    first, second = read(newline.join(lines).encode(encoding))
    assert (first.id, first.prompt, first.sampling) == ("a", "Café?", {"top_k": 3})
    assert (second.id, second.prompt) == (3, "Plain\u2028one")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"prompt": "cut', "not valid JSON"),
        (b'{"id": 2}', "needs a prompt"),
        (b'{"prompt": "Hi", "temprature": 0}', "Did you mean temperature"),
        (b'{"prompt": "Hi", "attach": [1]}', "attach must be a path"),
        (b'{"prompt": "Hi", "id": NaN}', "id must be"),
        pytest.param(b'{"prompt": ' + b"[" * 10**6, "nests too deeply", id="deep"),
        pytest.param(b"x" * 3 * 10**6, "over 2,000,000 characters", id="long"),
    ],
)
def test_a_bad_line_is_named_and_spoils_no_other(line, cause, monkeypatch):
    monkeypatch.setattr(batch_items, "LONGEST_LINE", 2 * 10**6)
    before, bad, after = read(b"One\n" + line + b"\nThree\n")
    assert (before.prompt, bad.id, after.prompt, after.id) == ("One", 2, "Three", 3)
    assert bad.error.message.startswith("Line 2: ") and cause in bad.error.message


def test_a_late_line_in_another_encoding_is_not_guessed_at():
    *_, bad, after = read(b"Hello\n" * (io.DEFAULT_BUFFER_SIZE // 4) + b"caf\xe9\nBye")
    assert "not UTF-8" in bad.error.message and after.prompt == "Bye"


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_refused_whole(indent):
    with pytest.raises(TermchatError, match="each object on a line of its own"):
        read(json.dumps([{"prompt": "Hi"}], indent=indent).encode())


@given(st.lists(st.text(min_size=1), max_size=5))
def test_any_prompt_arrives_as_it_was_written(prompts):
    data = "".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts)
    assert [item.prompt for item in read(data.encode())] == prompts


def test_a_markdown_fence_is_no_question():
    assert [item.prompt for item in read(b'```jsonl\n{"prompt": "Hi"}\n```\n')] == ["Hi"]


def test_answers_come_in_order_and_a_failure_stops_no_other(tmp_path):
    lines = [{"id": "long", "prompt": "a", "max_tokens": 40}, {"prompt": "b", "attach": "gone.txt"}]
    file = tmp_path / "batch.jsonl"
    file.write_text("\n".join([*map(json.dumps, lines), *["plain"] * 30]))
    command = [*BATCH, file, "-m", tiny_model(tmp_path / "tiny.gguf"), "--ignore-eos"]
    done = subprocess.run(command, capture_output=True, text=True)
    long, failed, *rest = map(json.loads, done.stdout.rstrip("\n").split("\n"))
    assert (long["id"], long["usage"]["completion_tokens"]) == ("long", 40)
    assert (failed["id"], failed["finish_reason"]) == (2, "error")
    assert "gone.txt" in failed["error"]["message"]
    assert [(a["id"], a["finish_reason"]) for a in rest] == [(n, "length") for n in range(3, 33)]
    assert done.returncode == 1 and "32 of 32 · 1 failed" in done.stderr


def test_a_remote_is_asked_concurrently_and_ctrl_c_keeps_what_is_done():
    with scripted_remote() as remote:
        remote.replies(said("One"), said("Half", STALL), said("Three"))
        with subprocess.Popen([*BATCH, "-", "--remote", remote.url, "Say:"], **PIPES) as process:

            def ask(line):
                asked = len(remote.requests)
                process.stdin.write(line)
                process.stdin.flush()
                wait_for(lambda: len(remote.requests) > asked and remote.requests[-1].body)

            ask(b"first\n")
            assert json.loads(process.stdout.readline())["text"] == "One"  # stdin is still open
            ask(b"second\n")
            ask(b"third\n")
            ask(b"fourth\n")
            process.send_signal(signal.SIGINT)
            stalled, third, _ = map(json.loads, process.stdout)
            assert process.wait() == 130 and b"Traceback" not in process.stderr.read()
    assert (stalled["id"], stalled["finish_reason"]) == (2, "cancelled")
    assert (third["id"], third["text"]) == (3, "Three")
    assert remote.requests[-1].body["messages"][-1]["content"] == "Say:\n\nfourth"


def test_batch_is_one_file_whatever_its_name_and_batch_size_is_the_load_option(tmp_path):
    model = ["-m", tiny_model(tmp_path / "tiny.gguf"), "--ignore-eos"]
    (tmp_path / "64").write_text("one\ntwo\n")

    def run(*arguments):
        command = [*BATCH, *arguments, *model]
        return subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)

    answers = run("64", "--batch-size", "auto").stdout.rstrip("\n").split("\n")
    assert [json.loads(line)["id"] for line in answers] == [1, 2]
    assert "8192" in run("64", "--batch-size", "99999").stderr.replace(",", "")
    assert "Give one file" in run("64", "--batch", "64").stderr


def test_an_answer_says_what_its_folder_left_out(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "a.txt").write_text("Words")
    (folder / "b.bin").write_bytes(bytes(range(256)) * 4)
    line = json.dumps({"prompt": "Hi", "attach": [str(folder)]}).encode()
    command = [*BATCH, "-", "-m", tiny_model(tmp_path / "tiny.gguf")]
    (name,) = json.loads(subprocess.check_output(command, input=line))["left_out"]
    assert name.endswith("b.bin")


@pytest.mark.parametrize(
    ("lines", "prompts"),
    [
        ('# Mine\n\n{"prompt": "A"}\n  // Next\n/* too */\n{"prompt": "# B"}', {3: "A", 6: "# B"}),
        ('// {"prompt": "A"}\n#{"prompt": "B"}', {}),
        (
            "#1 hit of 1999?\nWhy?\n// in Python?",
            {1: "#1 hit of 1999?", 2: "Why?", 3: "// in Python?"},
        ),
    ],
)
def test_comments_are_skipped_among_json_lines_only(lines, prompts):
    items = read_lines(io.BufferedReader(io.BytesIO(lines.encode())))
    assert {item.id: item.prompt for item in items} == prompts


def test_an_items_notice_reaches_stderr_under_its_id(tmp_path):
    (tmp_path / "log.txt").write_text("The tide came in.\n\n" * 200)
    item = json.dumps({"id": "tide", "prompt": "Which tide?", "attach": "log.txt"})
    command = [*BATCH, "-", "-m", tiny_model(tmp_path / "m.gguf"), "--read", "passages"]
    done = subprocess.run(command, input=item, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Item tide: The search goes by words alone" in done.stderr
