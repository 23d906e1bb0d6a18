import importlib
import inspect
import pkgutil
from collections.abc import Iterator

import pytest

import benchmarks
from benchmarks import __main__ as bench
from benchmarks import install, tiny
from benchmarks.measure import Result, require, sized


@pytest.fixture
def terminals():
    """Marks a test whose code starts real terminals as slow."""


def result(ours, theirs, target, **details):
    return Result("Work", "135M", ours, "peer", theirs, "s", target, **details)


def run(monkeypatch, **listed):
    monkeypatch.setattr(bench, "BENCHMARKS", listed)
    monkeypatch.setattr(bench.compileall, "compile_dir", lambda *_, **__: True)
    bench.main([])


def test_every_benchmark_runs_at_a_tiny_size(terminals, capfd):
    status, printed = tiny.main(list(bench.BENCHMARKS)), capfd.readouterr()
    assert status == 0, printed.err
    assert "**missed**" not in printed.out and " met |" not in printed.out


def test_every_benchmark_is_listed():
    names = (each.name for each in pkgutil.iter_modules(benchmarks.__path__, "benchmarks."))
    found = {
        function
        for module in map(importlib.import_module, names)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if not name.startswith("_")
        and (signature := inspect.signature(function)).return_annotation == Iterator[Result]
        and all(each.default is not each.empty for each in signature.parameters.values())
    }
    assert found == set(bench.BENCHMARKS.values())


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (result([2], [1], ">= 2"), "met"),
        (result([1.9], [1], ">= 2"), "missed"),
        (result([1, 9, 1], [1, 1, 1], "<= 1"), "met"),
        (result([1], [0], "<= 0"), "missed"),
        (result([1.2], [1], "0.85..1.15"), "missed"),
        (result([1], [30], ">= 30", inverse=True), "met"),
        (result([1], [], "<= 2"), "not judged"),
        (result([], [], "<= 2"), "not judged"),
        (result([1], [], ""), ""),
    ],
)
def test_a_run_fails_unless_every_target_is_met(monkeypatch, capsys, row, verdict):
    later = result([7], [1], "")
    if verdict in ("met", ""):
        run(monkeypatch, one=lambda: [row, later])
    else:
        with pytest.raises(SystemExit, match=f"^one: {verdict}: Work, 135M, beside peer$"):
            run(monkeypatch, one=lambda: [row, later])
    assert verdict in row.row()
    assert f"{row.row()}\n{later.row()}\n" in capsys.readouterr().out


@pytest.mark.parametrize("broken", [list, lambda: require(False, "It went cold.")])
def test_a_benchmark_that_breaks_or_gives_nothing_fails_the_run_at_its_end(
    monkeypatch, capsys, broken
):
    with pytest.raises(SystemExit, match=r"^broken: did not finish$"):
        run(monkeypatch, broken=broken, next=lambda: [result([1], [1], "")])
    assert "| Work | 135M |" in capsys.readouterr().out


def test_a_group_stands_for_its_benchmarks(monkeypatch):
    ran = []
    monkeypatch.setattr(bench, "_report", lambda name: ran.append(name) or ())
    monkeypatch.setattr(bench.compileall, "compile_dir", lambda *_, **__: True)
    bench.main(["resume", "accuracy"])
    assert ran[:2] == ["resume", "search"] and "jobs" in ran and "decode" not in ran


def test_sizes_are_full_outside_a_tiny_run():
    assert sized(1000, 1) == 1000


def test_the_install_is_timed_until_the_first_screen(terminals, tmp_path):
    (tmp_path / "Makefile").write_text(
        "run:\n\t@sleep 0.2; printf '\\033[?1049hAsk anything'; sleep 60\n"
    )
    assert 0.2 < install.seconds_to_first_screen(tmp_path) < 30
