async def compare_three(user):
    user.engine.replies += ["Red.", "Green.", "Blue."]
    await user.enter("/variants 3 Name a colour")
    await user.sees("Name a colour", "Red.", "Green.", "Blue.", "80 tok/s")
    return [user.at(text) for text in ("Red.", "Green.", "Blue.")]


async def test_variants_stand_side_by_side_and_one_key_picks(launch):
    async with launch(size=(140, 45)) as user:
        assert len({y for _, y in await compare_three(user)}) == 1
        await user.press("2")
        await user.loses_sight_of("Red.")
        await user.sees("Green.", "2/3")
        await user.ask("Why?")
        assert user.texts == ["Name a colour", "Green.", "Why?", "A"]


async def test_in_a_narrow_terminal_they_are_stacked_and_can_be_clicked(launch):
    async with launch() as user:
        assert len({x for x, _ in await compare_three(user)}) == 1
        await user.click("Blue.")
        await user.click("Blue.")
        await user.loses_sight_of("Red.")
        assert user.texts[-1] == "Blue."


async def test_typing_during_a_comparison_goes_on_from_the_marked_reply(launch):
    async with launch() as user:
        await compare_three(user)
        await user.press("right")
        await user.ask("Why 1?")
        assert user.texts == ["Name a colour", "Green.", "Why 1?", "A"]


async def test_a_reply_elsewhere_shows_in_the_status_line_and_the_list(launch):
    async with launch() as user:
        await user.begin("Pier repairs")
        await user.press("ctrl+n")
        await user.sees("1 replying", "F3 back")
        await user.press("ctrl+r")
        await user.until(lambda: "replying" in user.line("Pier repairs"))
        user.engine.finish()
        await user.until(lambda: "unread" in user.line("Pier repairs"))
        await user.press("escape")
        await user.sees("1 unread")
        await user.press("f3")
        await user.sees("one two three four")
        await user.loses_sight_of("unread")
