from pathlib import Path

import pytest

from benchmarks import release
from benchmarks.measure import alternate

_WHERE = "import benchmarks, termchat; print(termchat.__path__[0], *benchmarks.__path__, sep='\\n')"


@pytest.fixture(autouse=True)
def _nothing_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(release, "PEERS", tmp_path / "peers")
    monkeypatch.setattr(release.compileall, "compile_dir", lambda *_, **__: True)


def test_each_side_imports_its_own_termchat_and_todays_benchmarks(tmp_path):
    def imported(tree):
        done = release.python(tree, tmp_path, "-c", _WHERE, cwd=release.WORKING_TREE)
        return [Path(line).parent for line in done.stdout.splitlines()]

    if not (old := release.last_release()):
        pytest.skip("This copy lacks the repository's history.")
    ours, theirs = alternate(1, *release.on_both(imported))
    assert ours == [[release.WORKING_TREE, release.WORKING_TREE]]
    assert theirs == [[old, release.WORKING_TREE]]


def test_the_release_is_an_absent_peer_in_a_copy_without_its_commit(monkeypatch):
    monkeypatch.setattr(release, "COMMIT", "0" * 40)
    assert alternate(1, *release.on_both(str)) == [[str(release.WORKING_TREE)], []]
