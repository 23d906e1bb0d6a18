"""`make bench`, or `python -m benchmarks NAME...` for some benchmarks or groups. Prints a table."""

import compileall
import platform
import statistics
import sys
import time
import traceback
from collections.abc import Iterator

import psutil

import termchat
from benchmarks import (
    agent,
    calls,
    conversation,
    decoding,
    embedding,
    engine,
    images,
    intake,
    jobs,
    large_model,
    launch,
    models,
    parallel,
    reading,
    scaling,
    screen,
    search,
    serving,
    soak,
    tables,
)
from benchmarks.measure import HEADER, MISSED, NOT_JUDGED, TINY, Result

GROUPS = {
    "speed": (
        *(decoding.decode, engine.prefill, engine.resume, engine.image, engine.speculation),
        *(engine.speculation_large, engine.stop, engine.switches, conversation.conversation),
        *(parallel.parallel, parallel.shared_prompt, parallel.few_at_once, decoding.warm),
        *(reading.passages, intake.intake, embedding.embedding, search.large_folder),
        *(screen.streaming, screen.ui_thread, screen.memory, launch.launch, launch.dialogs),
        *(screen.long_chat, large_model.large_model, tables.large_table),
        *(models.header, models.fit, models.import_memory, scaling.scaling, serving.serving),
        *(agent.agent, soak.soak, serving.deep, images.images),
    ),
    "accuracy": (
        *(search.search, tables.tables, calls.calls, calls.calls_granite),
        *(jobs.jobs, jobs.jobs_large),
    ),
}
BENCHMARKS = {benchmark.__name__: benchmark for group in GROUPS.values() for benchmark in group}
_MOST_STOLEN = 0.02


def main(asked: list[str]) -> None:
    members = {name: [each.__name__ for each in group] for name, group in GROUPS.items()}
    names = [name for each in asked for name in members.get(each, [each])]
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"No benchmark is named {unknown.pop()}. There are: {', '.join(BENCHMARKS)}.")
    compileall.compile_dir(termchat.__path__[0], quiet=1)  # as installing it would
    cores, memory = psutil.cpu_count(logical=False), psutil.virtual_memory().total / 2**30
    print(f"{platform.platform()}, {cores} cores, {memory:.0f} GiB. Median (range).\n\n{HEADER}")
    faults = []
    for name in names or BENCHMARKS:
        try:
            for result in _report(name):
                if result.verdict in (MISSED, NOT_JUDGED) and not TINY:
                    row = f"{result.work}, {result.subject}, beside {result.peer}"
                    faults.append(f"{name}: {result.verdict}: {row}")
        except Exception:  # the whole run takes hours, so one fault must not end it
            traceback.print_exc()
            faults.append(f"{name}: did not finish")
    if faults:
        sys.exit("\n".join(faults))


def _report(name: str) -> Iterator[Result]:
    started, stolen, result = time.monotonic(), _stolen_s(), None
    for result in BENCHMARKS[name]():
        print(result.row(), flush=True)
        yield result
    if result is None:
        raise RuntimeError(f"{name} measured nothing.")
    share = (_stolen_s() - stolen) / (time.monotonic() - started)
    if share > _MOST_STOLEN:
        print(f"| `{name}` was disturbed: the host took {share:.0%} of the CPU. |", flush=True)


def _stolen_s() -> float:
    """How long a virtual machine's cores have waited for its host, on average. Only Linux tells."""
    return statistics.mean(getattr(core, "steal", 0) for core in psutil.cpu_times(percpu=True))


if __name__ == "__main__":
    main(sys.argv[1:])
