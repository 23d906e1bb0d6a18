import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from termchat.store.state import MAX_PROMPTS, State, StateFile


def test_state_comes_back_with_its_types(folders):
    def change(state):
        state.presets["Mine"] = {"stop": ("a",), "temperature": 1.0}
        state.loading["smol"] = {"ctx": 512}

    assert StateFile(folders.state).read() == State()
    StateFile(folders.state).update(change)
    expected = State()
    change(expected)
    assert StateFile(folders.state).read() == expected


def test_two_writers_lose_nothing(folders):
    def remember(word):
        StateFile(folders.state).update(lambda state: state.said.append(word))

    words = [str(number) for number in range(20)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(remember, words))
    assert sorted(StateFile(folders.state).read().said) == sorted(words)


def test_history_keeps_the_newest_prompts(folders):
    prompts = [str(number) for number in range(MAX_PROMPTS + 5)]
    StateFile(folders.state).update(lambda state: state.prompts.extend([*prompts, "x" * 10**5]))
    assert StateFile(folders.state).read().prompts == prompts[5:]


@pytest.mark.parametrize("damage", ["{", "[]", '{"prompts": [1]}', '{"presets": {"a": 1}}'])
def test_a_damaged_state_is_set_aside(tmp_path, damage):
    file = StateFile(tmp_path)
    file.path.write_text(damage)
    assert file.read() == State()
    file.update(lambda state: state.said.append("hi"))
    assert file.read().said == ["hi"]
    assert [path.read_text() for path in tmp_path.glob("*.damaged-*")] == [damage]


def test_another_versions_keys_stay(tmp_path):
    file = StateFile(tmp_path)
    file.path.write_text('{"later": 1}')
    file.update(lambda state: None)
    assert json.loads(file.path.read_text())["later"] == 1


def test_a_change_that_cannot_be_written_is_told_once_and_holds_until_it_can(tmp_path):
    (blocked := tmp_path / "file").touch()
    file, told = StateFile(blocked), []
    file.save = lambda: told.extend(filter(None, [file.write()]))
    for word in ("one", "two"):
        file.update(lambda state, word=word: state.said.append(word))
    assert ([error.kind for error in told], file.read().said) == (["disk"], ["one", "two"])
    blocked.unlink()
    file.update(lambda state: state.said.append("three"))
    assert StateFile(blocked).read().said == file.read().said == ["one", "two", "three"]
