import pytest
from textual.events import MouseDown, MouseMove, MouseUp

from termchat.core.sampling import SAMPLING
from termchat.ui.widgets.controls import LABEL_WIDTH
from tests.support.scripted import install


async def open_at(user, name):
    """Opens the panel and its groups, and walks down to a control."""
    await user.press("ctrl+s")
    await user.sees("Temperature")
    while (row := user.app.focused.row).name != name:
        wanted = name in SAMPLING and row.name == SAMPLING[name].group
        await user.press(*["enter"] * wanted, "down")


async def test_a_slider_takes_steps_a_typed_value_and_a_reset(launch):
    steps = [
        (["right"], "0.85"),
        (["shift+left"], "0.60"),
        (["pageup"], "0.85"),
        (["end", "right"], "2.00"),
        (["home", "left"], "0.00"),
        (["3", ".", "5", "9", "backspace", "enter"], "3.50"),
        (["9", "escape"], "3.50"),
        (["delete"], "0.80"),
        (["1", "down"], "1.00"),
    ]
    async with launch() as user:
        await open_at(user, "temperature")
        for keys, value in steps:
            await user.press(*keys)
            await user.until(lambda value=value: value in user.line("Temperature"))
            assert user.settings.values.sampling.temperature == float(value)
        await user.enter("1.5")
        await user.sees("top_k must be a whole number", "‹ Custom ›", "1.00")
        await user.press("escape")
        await user.loses_sight_of("Temperature")


async def test_a_slider_follows_a_click_and_a_drag(launch):
    async with launch() as user:
        await open_at(user, "temperature")
        await user.click("Top-p", right=LABEL_WIDTH)
        assert user.settings.values.sampling.top_p == 0
        x, y = user.at("Top-p")
        await user.mouse(MouseDown, x + LABEL_WIDTH + 7, y)
        await user.until(lambda: 0.4 < user.settings.values.sampling.top_p < 0.6)
        await user.mouse(MouseMove, 79, y + 1)
        await user.mouse(MouseUp, 79, y + 1)
        await user.mouse(MouseMove, x + LABEL_WIDTH, y)
        assert (
            user.settings.values.sampling.top_p,
            user.settings.values.sampling.min_p,
        ) == (1, 0.05)


async def test_every_slider_can_walk_to_both_of_its_ends(launch):
    async with launch() as user:
        await open_at(user, "temperature")
        for row in (row for row in SAMPLING.values() if row.numeric):
            slider = user.main.side_panel.form.controls[row.name]
            for key, end in zip(("left", "right"), row.slider or row.limits, strict=True):
                with slider.prevent(slider.Changed):
                    for _ in range(110):
                        slider.press(key, "")
                        row.parse(slider.value)
                assert slider.value == pytest.approx(end), row.name


async def test_what_mirostat_overrides_is_dimmed(launch):
    def style(label):
        return next(s.style for strip in user.strips for s in strip if label in s.text)

    async with launch(size=(80, 40)) as user:
        await open_at(user, "mirostat")
        await user.sees("Target")
        assert style("Top-k") == style("Temperature") != style("Target")
        await user.press("right")
        await user.until(lambda: style("Top-k") != style("Temperature") == style("Target"))


async def test_the_chart_reshapes_as_a_slider_moves(launch):
    async with launch() as user:
        await user.ask("Q", "The red door")
        await open_at(user, "temperature")
        await user.sees("After The red")
        assert "%" in user.line("·other")
        await user.press("home")
        await user.until(lambda: "100%" in user.line("·door") and "cut" in user.line("·other"))


async def test_presets_are_stepped_through_and_saved(launch):
    async with launch() as user:
        await open_at(user, "temperature")
        await user.press("up", "right")
        await user.sees("‹ Creative ›", "1.15")
        await user.click("Creative")
        assert not user.in_dialog
        await user.sees("‹ Model's own ›")
        await user.press("down", "right", "up")
        await user.sees("‹ Custom ›")
        await user.press("enter")
        await user.enter("Mine")
        await user.sees("‹ Mine ›")
        assert user.settings.presets()["Mine"] == {"temperature": 0.85}


async def test_the_open_panel_follows_a_change_of_model(launch, folders):
    install(folders.models, "warm", metadata={"general.sampling.temp": 1.5})
    async with launch() as user:
        await open_at(user, "temperature")
        await user.press("tab")
        await user.enter("/model warm")
        await user.sees("1.50", "‹ Model's own ›")


async def test_the_system_prompt_and_thinking_are_edited_here(launch):
    async with launch(config='system = "Be"') as user:
        await open_at(user, "system")
        await user.press("enter", "ctrl+j")
        await user.enter("brief")
        await user.sees("Be↵brief")
        await user.press("delete", "down", "left")
        await user.sees("‹ off ›")
        assert (user.settings.values.system, user.settings.values.think) == (
            "Be",
            False,
        )


async def test_stop_sequences_come_back_from_their_editor_as_they_were(launch):
    async with launch() as user:
        user.settings.set("stop", ["\n\n", "C:\\new"])
        await open_at(user, "stop")
        await user.press("enter", "ctrl+j")
        await user.enter("User:")
        await user.until(lambda: user.settings.values.sampling.stop == ("\n\n", "C:\\new", "User:"))
