from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.store.sessions.file import SessionFile
from termchat.store.settings.personas import PersonaLibrary, load_persona, system_prompt

REVIEWER = Persona("Reviewer", "Be exact.", "qwen", False, ("files", "git"), {"top_k": 20})


@pytest.fixture
def library(tmp_path):
    return PersonaLibrary(tmp_path / "personas")


def written(library, content):
    library.folder.mkdir(exist_ok=True)
    data = content if isinstance(content, bytes) else content.encode()
    (library.folder / "Reviewer.toml").write_bytes(data)
    return library


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_typed_persona_is_read_in_any_clear_spelling(library, encoding):
    text = 'System = "Be exact."\r\nmodel = " qwen"\r\nthink = "no"\r\ntools = "files, git,files"'
    written(library, f'{text}\r\n[Sampling]\r\nTop-K = "20"'.encode(encoding))
    assert library.load("reviewer") == library.load(" REVIEWER.toml") == REVIEWER


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("temperature = 0.2", r"temperature belongs under \[sampling\]"),
        ('[sampling]\nsystem = "x"', r"system belongs above the line \[sampling\]"),
        ('sytem = "x"', "Did you mean system"),
        ('prompt = "x"', "The keys are: system"),
        ("[sampling]\ntop_p = 7", "top_p must be a number from 0 to 1"),
        ("tools = true", "tools must be a list of toolset names"),
        ('tools = ["npx -y some-server"]', "tools must be a list of toolset names"),
        ('tools = [{ command = "sh" }]', "tools must be a list of toolset names"),
    ],
)
def test_a_wrong_persona_names_its_file_and_the_cause(library, content, cause):
    with pytest.raises(TermchatError, match=rf"Reviewer\.toml.*{cause}"):
        written(library, content).load("reviewer")


def test_a_missing_persona_gets_a_way_out(library):
    with pytest.raises(TermchatError, match="Save one in the app with /persona"):
        library.load("poet")
    library.save(REVIEWER)
    for name, way_out in (("reviwer", "Did you mean Reviewer"), ("poet", "Yours are: Reviewer")):
        with pytest.raises(TermchatError, match=way_out):
            library.load(name)


@pytest.mark.parametrize("name", ["", " ", "../config", "a/b", "a\\b", ".hidden", "x" * 61, "a\nb"])
def test_a_name_is_never_a_path(library, tmp_path, name):
    (tmp_path / "config.toml").write_text("")
    for attempt in (lambda: library.save(Persona(name)), lambda: library.load(name)):
        with pytest.raises(TermchatError):
            attempt()
    assert library.files() == {}


def test_whatever_is_saved_reads_back_from_one_file(library):
    @given(st.none() | st.text(), st.none() | st.booleans(), st.sampled_from(["Café", "CAFÉ"]))
    def check(system, think, name):
        settings = (system, "m", think, ("git",), {"stop": ("\r\n",)})
        library.save(Persona(name, *settings))
        (stored,) = library.files()
        assert library.load("café") == Persona(stored, *settings)

    check()


@pytest.mark.parametrize(
    ("keys", "persona", "tools", "unknown"),
    [
        ('persona = "poet"\ntools = ["files"]', "poet", ("files",), {}),
        ("persona = 3\ntools = [{ a = 1 }]", "", (), {"persona": 3, "tools": [{"a": 1}]}),
    ],
)
def test_a_session_keeps_these_keys_whatever_they_hold(tmp_path, keys, persona, tools, unknown):
    (tmp_path / "a.toml").write_text(f'title = "T"\n{keys}')
    SessionFile(tmp_path / "b.toml").write(SessionFile(tmp_path / "a.toml").read())
    again = SessionFile(tmp_path / "b.toml").read()
    assert (again.persona, again.tools, again.extra) == (persona, tools, unknown)


@pytest.mark.parametrize("typed", ["Be brief.", "@all of you: be brief.", "@a.txt\nis a name", "@"])
def test_a_system_prompt_that_names_no_file_is_itself(typed):
    assert system_prompt(typed) == typed


@pytest.mark.parametrize("typed", ["@rules", "@my rules.txt", "@'~/my rules'"])
def test_a_missing_system_prompt_file_is_an_error(typed):
    with pytest.raises(TermchatError, match="does not exist"):
        system_prompt(typed)


def test_attachments_are_the_same_files_from_any_folder(tmp_path):
    (file := tmp_path / "p.toml").write_text(
        'attach = ["~/notes", "docs/*.md", "https://a.test/b"]'
    )
    expected = (str(Path.home() / "notes"), str(tmp_path / "docs/*.md"), "https://a.test/b")
    assert load_persona(file).attach == expected
    file.write_text('attach = "~/notes"')
    assert load_persona(file).attach == expected[:1]
    file.write_text("attach = [3]")
    with pytest.raises(TermchatError, match="a list of paths"):
        load_persona(file)
