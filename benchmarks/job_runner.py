"""Has a model do jobs, under this release or the last, and prints a line of JSON about each.

python -m benchmarks.job_runner MODEL_PATH JOB_NUMBER...
"""

import json
import os
import shutil
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import termchat
from benchmarks.job_list import JOBS, PROJECTS, Job
from benchmarks.measure import sized

_LOADING: dict[str, Any] = {"ctx": 8192, "threads": 1}
_SAMPLING: dict[str, Any] = {"temperature": 0, "max_tokens": sized(400, 4), "think_budget": 64}


def main(path: str, numbers: list[int]) -> None:
    """All jobs get one folder, since the last release keeps to the first that it works in."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        folder.mkdir()
        os.chdir(folder)
        with termchat.load(path, **_LOADING) as model:
            for number in sorted(numbers, key=lambda number: JOBS[number].project):
                chat = model.chat(tools=["files"], allow=["files"], **_SAMPLING)
                print(
                    json.dumps({"job": number} | _attempt(chat, JOBS[number], folder)), flush=True
                )


def _attempt(chat: termchat.Chat, job: Job, folder: Path) -> dict[str, Any]:
    for entry in folder.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    for name, text in PROJECTS[job.project].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    started = time.monotonic()
    try:
        answer = chat.send(job.request).answer()
    except termchat.TermchatError as error:
        answer = termchat.Answer(error=error)
    files = (file for file in folder.rglob("*") if file.is_file())
    after = {file.relative_to(folder).as_posix(): file.read_bytes().decode() for file in files}
    return {
        "done": not answer.error and job.is_done(answer.text, after),
        "seconds": round(time.monotonic() - started, 1),
        "calls": [asdict(call) for call in answer.tool_calls],
        "answer": answer.text,
        "thinking": answer.thinking,
        "ending": answer.error.message if answer.error else answer.finish_reason,
    }


if __name__ == "__main__":
    main(sys.argv[1], [int(number) for number in sys.argv[2:]])
