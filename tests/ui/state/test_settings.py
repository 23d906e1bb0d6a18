import pytest

from termchat.core.errors import TermchatError
from termchat.core.protocol import Generate, Load, Retune
from termchat.runtime.models import recovery
from termchat.ui.settings.state.editor import CUSTOM, MODEL_PRESET
from termchat.ui.updates import ModelWanted
from tests.ui.state.rig import configure, open_rig


def session(folders, top):
    folders.sessions.mkdir(parents=True, exist_ok=True)
    path = folders.sessions / "typed.toml"
    path.write_text(f'{top}\n[[messages]]\nrole = "user"\ntext = "Typed"\n')
    return path


async def test_each_source_of_a_setting_outranks_the_one_before(plain, folders):
    async def top_k(*arguments, **flags):
        return (await open_rig(*arguments, **flags)).settings.values.sampling.top_k

    assert [await top_k(start=False), await top_k()] == [40, 7]
    configure(folders, "sampling.top_k = 8")
    assert await top_k() == 8
    configure(folders, "sampling.top_k = 8\nmodels.plain.sampling.top_k = 9")
    path = session(folders, "sampling.top_k = 10")
    assert [await top_k(), await top_k(path), await top_k(path, sampling={"top_k": 11})] == [
        9,
        10,
        11,
    ]
    settings = (await open_rig(path, sampling={"top_k": 11})).settings
    settings.set("top_k", 12)
    assert settings.values.sampling.top_k == 12
    settings.set("top_k", None)
    assert settings.values.sampling.top_k == 9


async def test_flags_join_a_new_conversation_but_only_lie_over_a_resumed_one(plain):
    first = await open_rig(sampling={"top_k": 1}, system="Brief")
    await first.send("One")
    second = await open_rig(first.chat.saver.path, sampling={"top_k": 2}, system="Long")
    await second.send("Two")
    saved = second.saved()
    assert (saved.system, saved.sampling) == ("Brief", {"top_k": 1})
    records = [(reply.system, reply.sampling) for reply in saved.branch()[1::2]]
    assert records == [(None, None), ("Long", {"top_k": 2})]


async def test_earlier_replies_keep_the_settings_that_they_had(rig):
    await rig.send("One")
    rig.settings.set("temperature", "0.3")
    rig.settings.set_system("Brief")
    await rig.send("Two")
    records = [(reply.system, reply.sampling) for reply in rig.saved().branch()[1::2]]
    assert records == [("", {"top_k": 7}), (None, {"top_k": 7, "temperature": 0.3})]
    assert (await open_rig(rig.chat.saver.path)).settings.values.sampling.temperature == 0.3


async def test_the_configs_system_prompt_is_recorded_and_can_be_turned_off_and_on(plain, folders):
    configure(folders, 'system = "Configured"')
    rig = await open_rig()
    for system in (None, "", None):
        rig.settings.set_system(system)
        await rig.send("Q")
    sent = [command.prompt.system for command in rig.engine.of(Generate)]
    assert sent == ["Configured", "", "Configured"]
    assert [reply.system or "" for reply in rig.saved().branch()[1::2]] == sent


async def test_a_change_reaches_the_reply_in_progress(rig):
    await rig.begin("Q")
    rig.settings.set("temperature", 0)
    (retune,) = rig.engine.of(Retune)
    assert (retune.id, retune.sampling.temperature) == (rig.engine.of(Generate)[0].id, 0)


async def test_a_preset_is_recognised_and_leaves_the_length_alone(rig):
    settings = rig.settings
    assert settings.preset(settings.presets()) == MODEL_PRESET
    settings.set("max_tokens", 5)
    settings.apply_preset(settings.presets()["Precise"])
    assert (settings.preset(settings.presets()), settings.values.sampling.max_tokens) == (
        "Precise",
        5,
    )
    settings.set("top_p", 0.5)
    assert settings.preset(settings.presets()) == CUSTOM
    await rig.do(settings.save_preset("Mine"))
    later = (await open_rig()).settings
    later.apply_preset(later.presets()["Mine"])
    assert (later.values.sampling.top_p, later.values.sampling.temperature) == (0.5, 0.2)


@pytest.mark.parametrize("name", [" ", "Precise", " Precise ", CUSTOM])
async def test_a_preset_needs_a_name_of_its_own(rig, name):
    with pytest.raises(TermchatError, match="name of its own"):
        rig.settings.save_preset(name)


async def test_the_model_comes_from_the_flag_the_session_the_config_or_habit(seeing, folders):
    assert (await open_rig()).state.model is None
    await open_rig(model="seeing")
    assert (await open_rig()).state.model.name == "seeing"
    configure(folders, 'model = "plain"')
    assert (await open_rig()).state.model.name == "plain"
    path = session(folders, 'model = "seeing"')
    assert [
        (await open_rig(path)).state.model.name,
        (await open_rig(path, model="plain")).state.model.name,
    ] == [
        "seeing",
        "plain",
    ]


async def test_a_conversation_whose_model_is_gone_opens_and_asks_for_another(rig, folders):
    await rig.do(rig.state.open(session(folders, 'model = "vanished"')))
    assert (rig.texts, rig.state.model) == (["Typed"], None)
    assert not await rig.send("More")
    assert "vanished" in rig.told(ModelWanted)[0].reason


async def test_a_mistyped_model_suggests_the_nearest(seeing):
    assert "seeing" in (await open_rig(model="seenig")).told(ModelWanted)[0].reason


async def test_a_truncated_model_leaves_the_one_in_use(rig, seeing):
    seeing.write_bytes(seeing.read_bytes()[:-100])
    with pytest.raises(TermchatError, match="cut short"):
        await rig.do(rig.state.use_model(str(seeing)))
    assert rig.state.model.info.name == "plain"


async def test_a_session_cannot_name_an_address(plain, folders):
    path = session(folders, 'model = "big@127.0.0.1:9"')
    rig = await open_rig(path)
    assert not await rig.send("Secret")
    assert not rig.engine.commands
    assert "--remote" in rig.told(ModelWanted)[0].reason
    named = await open_rig(path, remote="http://127.0.0.1:9/v1")
    assert named.engine.of(Load)[0].model.model == "big"


async def test_a_remote_that_is_no_address_is_refused_before_anything_starts(plain):
    with pytest.raises(TermchatError, match="--remote takes"):
        await open_rig(remote="nonsense", start=False)


async def test_a_model_that_crashed_its_load_is_loaded_again_only_when_asked(plain, monkeypatch):
    await open_rig(hold_loads=True)
    monkeypatch.setattr(recovery, "is_running", lambda _: False)
    rig = await open_rig()
    assert not rig.engine.of(Load)
    assert "crashed" in rig.told(ModelWanted)[0].reason
    await rig.do(rig.state.use_model("plain"))
    assert (await open_rig()).state.model.info


async def test_a_cancelled_load_is_not_taken_for_a_crash(plain, monkeypatch):
    rig = await open_rig(hold_loads=True)
    assert await rig.do(rig.state.stop())
    monkeypatch.setattr(recovery, "is_running", lambda _: False)
    assert (await open_rig()).state.model.info


async def test_an_unloaded_model_comes_back_for_the_next_message(rig):
    await rig.do(rig.state.unload())
    assert not rig.engine.loaded
    await rig.send("Q", "A")
    assert rig.texts == ["Q", "A"]


async def test_a_load_option_outranks_the_config_until_it_is_forgotten(plain, folders):
    configure(folders, "loading.threads = 3")
    resolver = (rig := await open_rig()).state.resolver
    await rig.do(resolver.remember_option("plain", "threads", 5))
    assert (await open_rig()).engine.of(Load)[0].model.options.threads == 5
    assert (await open_rig(loading={"threads": 1})).engine.of(Load)[0].model.options.threads == 1
    resolver.remember_option("plain", "threads", None)
    assert resolver.options("plain").threads == 3
