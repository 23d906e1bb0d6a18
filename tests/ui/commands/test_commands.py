import pytest

from termchat.ui.commands.slash import SlashCommands
from termchat.ui.registry import ACTIONS

COMMANDS = SlashCommands(ACTIONS)


@pytest.mark.parametrize(
    ("text", "action", "argument"),
    [
        ("/exit", "quit", ""),
        ("/BYE \n", "quit", ""),
        ("/regen", "retry", ""),
        ("/?", "help", ""),
        ("/load qwen", "model", "qwen"),
        ("/show info", "show", ""),
        ("/temp 0.2", "set", "temperature 0.2"),
        ("/set model a b", "model", "a b"),
        ("/persona save Poet", "save_persona", "Poet"),
        ("/save_as a.toml", "save_as", "a.toml"),
    ],
)
def test_commands_from_other_programs_are_understood(text, action, argument):
    assert COMMANDS.parse(text) == (ACTIONS[action], argument)


def test_no_alias_is_given_twice_or_hides_a_command():
    names = [name for action in ACTIONS.values() for name in action.aliases]
    names += ["/temperature", "/temp", *(action.slash for action in ACTIONS.values())]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    "text",
    [
        *("/etc/hosts is empty", "/etc/hosts", "/tmp is full", "/tmp", "/clear the table, please"),
        *("/no_think What is 2+2?", "/think about it", " /quit", "/", "// a comment", "/r/python"),
    ],
)
def test_other_text_with_a_slash_is_a_message(text):
    assert COMMANDS.parse(text) is COMMANDS.typo(text) is None


@pytest.mark.parametrize(
    ("text", "mended"),
    [("/modle qwen", "/model qwen"), ("/claer", "/clear"), ("/retry 2", "/retry"), ("/xyzzy", "")],
)
def test_a_mistyped_command_gets_the_nearest(text, mended):
    assert COMMANDS.typo(text).corrected == mended


def test_an_alias_is_offered_only_where_its_command_is_not():
    assert all(
        command.slash == command.action.slash or command.setting
        for command in COMMANDS.completions("/")
    )
    assert [command.slash for command in COMMANDS.completions("/reg")] == ["/regen"]
    assert COMMANDS.completions("/q")[0].action.id == "quit"


def test_what_people_come_for_is_listed_and_completed_first():
    listed = [command.slash for command in COMMANDS.completions("/")]
    assert listed[:6] == ["/new", "/model", "/attach", "/chats", "/tools", "/persona"]
    firsts = [COMMANDS.completions(f"/{letter}")[0].slash for letter in "scrth"]
    assert firsts == ["/system", "/chats", "/retry", "/tools", "/help"]


@pytest.mark.parametrize("command", ["/system", "/set system"])
async def test_the_system_prompt_is_read_from_a_file(launch, tmp_path, command):
    (tmp_path / "rules.txt").write_text("Be brief.\n")
    async with launch() as user:
        await user.enter(f"{command} @rules.txt")
        await user.until(lambda: user.state.chat.conversation.system == "Be brief.")


async def test_a_mistyped_command_is_kept_and_can_be_mended_or_sent(launch):
    async with launch() as user:
        await user.enter("/modle seeing")
        await user.sees("Did you mean /model?")
        assert (user.draft, user.texts) == ("/modle seeing", [])
        await user.press("tab", "enter")
        assert (user.draft, user.state.model.name) == ("", "seeing")
        await user.enter("/xyzzy")
        await user.ask("", "Nothing happens.")
        assert user.texts[0] == "/xyzzy"


async def test_set_changes_settings_in_ollamas_words_too(launch):
    async with launch() as user:
        for line in (
            *("temperature 0.2", "parameter num_predict 64", "Top-P=0.5", "top_p default"),
            *('parameter stop "User: " END', 'system """Be brief."""', "nothink", "format json"),
        ):
            await user.enter(f"/set {line}")
        top = user.state.chat.conversation
        assert (top.system, top.think, user.texts) == ("Be brief.", False, [])
        assert top.sampling == {
            "temperature": 0.2,
            "max_tokens": 64,
            "stop": ("User: ", "END"),
            "schema": '{"type": "object"}',
        }
        user.app.clear_notifications()
        await user.enter("/set parameter num_ctx 512")
        await user.sees("/512 · CPU")
        user.app.clear_notifications()
        await user.enter("/show info")
        await user.sees("temperature 0.20", "of 512 tokens", "Be brief.")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("/set temprature 0.2", "Did you mean temperature?"),
        ("/set temperature hot", "temperature must be a number"),
        ("/set think hard", "think must be on, off or auto"),
    ],
)
async def test_a_refused_setting_stays_in_the_composer(launch, line, cause):
    async with launch() as user:
        await user.enter(line)
        await user.reads(cause)
        assert (user.draft, user.state.chat.conversation.sampling) == (line, {})


async def test_clear_starts_afresh_with_the_same_settings_and_loses_nothing(launch, folders):
    async with launch() as user:
        await user.enter("/temp 0.2")
        await user.enter("/system Be brief.")
        await user.ask("Q")
        await user.enter("/clear")
        top = user.state.chat.conversation
        assert (user.texts, top.system, top.sampling) == ([], "Be brief.", {"temperature": 0.2})
        assert len(list(folders.sessions.glob("*.toml"))) == 1
