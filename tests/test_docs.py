"""The docs and the example sessions agree with the code."""

import re
from pathlib import Path

import pytest

from scripts.reference import DOCS, refreshed
from termchat.store.sessions.attachments import locate
from termchat.store.sessions.file import SessionFile
from termchat.store.settings.config import load_config
from termchat.ui.commands.keymap import Keymap
from termchat.ui.registry import ACTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_tables_are_current_and_its_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    assert refreshed(text) == text, "run make docs"
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_example_config_is_valid(tmp_path):
    example = re.search(r"```toml\n(.*?)```", (DOCS / "configuration.md").read_text(), re.DOTALL)
    (tmp_path / "config.toml").write_text(example[1])
    config = load_config(tmp_path / "config.toml")
    assert config.sampling and config.keys and not Keymap(ACTIONS, config.keys).problems


def test_the_example_sessions_of_format_1_open_whole():
    examples = {path.stem: SessionFile(path).read() for path in ROOT.glob("sessions/*.toml")}
    question, reply = examples["red-circle"].branch()[:2]
    assert "red" in reply.text.lower() and reply.usage.prompt_tokens > 100
    assert locate(ROOT / "sessions", *question.attachments).kind == "image"
    assert examples["palindrome"].sampling["temperature"] == 0.3
    assert len(examples["palindrome"].branch()) == 4
