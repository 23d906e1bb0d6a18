"""Measures how many small jobs a model finishes with the file tools, beside the last release."""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.job_list import HELD_OUT, JOBS, TUNING, Job
from benchmarks.measure import Result, sized
from benchmarks.release import LAST_RELEASE, WORKING_TREE, on_both, python
from tests.support.real_models import FULL_SIZE, THINKING, TOOLS, real_model


def jobs() -> Iterator[Result]:
    sides = _finished(real_model(TOOLS).path, JOBS[: sized(None, 1)])
    for name, asked in (("all", JOBS), ("tuning", TUNING), ("held-out", HELD_OUT)):
        work = f"Jobs finished, of {len(asked)} ({name})"
        ours, theirs = ([sum(job in asked for job in done) for done in side] for side in sides)
        yield Result(work, "Granite 350M", ours, "asked", [len(asked)], "jobs", ">= 0.7")
        yield Result(work, "Granite 350M", ours, LAST_RELEASE, theirs, "jobs", ">= 2")


def jobs_large() -> Iterator[Result]:
    """These models are slow, so they get the held-out jobs alone."""
    for repo, subject in ((FULL_SIZE, "SmolLM2-1.7B"), (THINKING, "SmolLM3-3B"))[sized(0, 1) :]:
        sides = _finished(real_model(repo, "Q4_0").path, HELD_OUT[: sized(None, 1)])
        ours, theirs = ([len(done) for done in side] for side in sides)
        work = f"Jobs finished, of {len(HELD_OUT)} (held-out)"
        yield Result(work, f"{subject} Q4_0", ours, LAST_RELEASE, theirs, "jobs", ">= 1.01")


def _finished(model: Path, asked: Sequence[Job]) -> list[list[list[Job]]]:
    """Nothing is timed, so the two releases work at once, with a thread each."""
    with ThreadPoolExecutor() as pool:
        sides = on_both(partial(_attempt, model, asked))
        return list(pool.map(lambda side: [side()] if side else [], sides))


def _attempt(model: Path, asked: Sequence[Job], tree: Path) -> list[Job]:
    """Return the jobs that were finished. What went wrong in the tuning jobs goes to stderr."""
    with tempfile.TemporaryDirectory() as home:
        numbers = (str(JOBS.index(job)) for job in asked)
        run = python(tree, Path(home), "-m", "benchmarks.job_runner", model, *numbers)
    if run.returncode:
        raise RuntimeError(run.stderr)
    outcomes = [(JOBS[row["job"]], row) for row in map(json.loads, run.stdout.splitlines())]
    for job, row in outcomes:
        if tree == WORKING_TREE and job in TUNING and not row["done"]:
            print(job.request, row, file=sys.stderr)
    return [job for job, row in outcomes if row["done"]]
