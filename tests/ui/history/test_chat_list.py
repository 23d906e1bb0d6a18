from termchat.core.conversation import Conversation
from termchat.core.message import Message
from termchat.store.sessions.file import SessionFile


def save(folders, title, *texts, **details):
    chat = Conversation(title, **details)
    for number, text in enumerate(texts or ["Hello"]):
        chat.add(chat.head, Message.of(("user", "assistant")[number % 2], text))
    SessionFile(path := folders.sessions / f"{title}.toml").write(chat)
    return path


async def test_a_hit_opens_at_its_message_and_typing_goes_to_the_composer(launch, folders):
    match = "After a great many deletions, the **index** wants a vacuum"
    save(folders, "Postgres", "Slow?", match, *["Filler"] * 40)
    save(folders, "Cleaning", "A vacuum cleaner")
    async with launch() as user:
        await user.press("ctrl+r")
        await user.type("vacuum index")
        await user.until(lambda: "index wants a vacuum" in user.line("❯ Postgres"))
        await user.loses_sight_of("Cleaning")
        await user.press("enter")
        await user.until(lambda: not user.in_dialog and "wants a vacuum" in user.screen)
        await user.type("Why?")
        assert user.draft == "Why?"


async def test_enter_typed_ahead_of_the_results_opens_the_best(launch, folders):
    save(folders, "Gulls", "About gulls")
    save(folders, "Seals")
    async with launch() as user:
        await user.press("ctrl+r")
        await user.enter("gulls")
        await user.until(lambda: user.texts == ["About gulls"])


async def test_the_list_pins_tags_and_filters_by_tag(launch, folders):
    old = save(folders, "Older")
    save(folders, "Newer")
    async with launch() as user:
        await user.press("ctrl+r")
        await user.sees("❯ Newer", "Older")
        await user.press("down", "ctrl+p")
        await user.sees("❯ ★ Older", "Newer")
        assert user.at("Older")[1] < user.at("Newer")[1]
        await user.press("ctrl+t")
        await user.enter("Work, [b]")
        await user.sees("#work #[b]")
        await user.press("tab")
        await user.sees("Filter by tag")
        await user.enter("work")
        await user.sees("Conversations tagged #work", "❯ ★ Older")
        assert "Newer" not in user.screen
        await user.press("ctrl+t", "ctrl+u", "enter")
        await user.sees("Nothing matches.")
    chat = SessionFile(old).read()
    assert (chat.pinned, chat.tags) == (True, ())


async def test_the_open_chat_is_pinned_and_tagged_beside_another_writers_tags(launch, folders):
    path = save(folders, "Open")
    async with launch(path) as user:
        user.state.workspace.library.edit(path, lambda chat: chat.retag(["theirs"]))
        await user.enter("/tag ours")
        await user.sees("Tagged #theirs #ours.")
        await user.enter("/pin")
        await user.sees("Pinned")
    chat = SessionFile(path).read()
    assert (chat.pinned, chat.tags) == (True, ("theirs", "ours"))
