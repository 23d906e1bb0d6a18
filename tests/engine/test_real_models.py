import pytest
from PIL import Image, ImageDraw

from termchat.core import protocol as p
from termchat.core.message import ImagePart, Message
from termchat.engine.native.projector import Projector
from tests.support.driver import Driver, chat
from tests.support.samples import disc, encoded


def about(colour, question="What colour is the circle?", size=(256, 256)):
    return Message.of("user", question, (ImagePart(f"{colour}.png", encoded(disc(colour, size))),))


def test_smollm_names_the_capital_of_france(smol):
    reply = smol.generate("What is the capital of France?", temperature=0, max_tokens=12)
    assert "Paris" in reply.text


def test_scoring_gives_the_probabilities_that_generating_gave(smol):
    reply = smol.generate("Name three fruits.", seed=1, max_tokens=40, n_probs=3)
    smol.generate("Something else.", max_tokens=1)
    scored = smol.run(
        lambda id_: p.Score(id_, smol.model, chat("Name three fruits.", reply.text), 3)
    ).end.tokens
    assert [each.token for each in scored] == [each.token for each in reply.probabilities]
    assert [each.p for each in scored] == pytest.approx(
        [e.p for e in reply.probabilities], abs=0.08
    )


def test_smolvlm_tells_colours_and_encodes_each_image_once(vision_model, cache, monkeypatch):
    encoded_tiles, encode = [], Projector._encode
    monkeypatch.setattr(Projector, "_encode", lambda s, t: encoded_tiles.append(t) or encode(s, t))
    greedy = {"temperature": 0, "max_tokens": 8}
    with Driver(cache) as driver:
        driver.load(vision_model.path, vision_model.mmproj)
        blue = chat(about("blue"))
        tiled = chat(about("green", size=(1000, 1000)))
        stopped = driver.generate(tiled, watch=driver.after(2, p.PromptProgressed, p.Cancel))
        assert (stopped.end.reason, len(encoded_tiles)) == ("cancelled", 1)  # between two tiles
        assert "blue" in driver.generate(blue, **greedy).text.lower()
        red = driver.generate(chat(about("red")), **greedy)
        assert "red" in red.text.lower()
        follow_up = driver.generate(chat(about("red"), red.text, "What shape is it?"), **greedy)
        assert follow_up.usage.cached_tokens >= red.usage.prompt_tokens
    with Driver(cache) as driver:
        driver.load(vision_model.path, vision_model.mmproj)
        assert "blue" in driver.generate(blue, **greedy).text.lower()
    assert len(encoded_tiles) == len(set(encoded_tiles)) == 3


@pytest.mark.parametrize(
    ("detail", "size", "tiles"),
    [
        ("balanced", (256, 256), 1),
        ("balanced", (640, 480), 1),
        ("fast", (1600, 1200), 1),
        ("balanced", (1280, 720), 5),
        ("balanced", (2400, 300), 5),
        ("balanced", (1920, 1080), 7),
        ("balanced", (1200, 1600), 7),
        ("full", (256, 256), 17),
    ],
)
def test_image_detail_bounds_the_tiles(driver, vision_model, detail, size, tiles):
    driver.load(vision_model.path, vision_model.mmproj, image_detail=detail)
    assert driver.render(chat(about("red", size=size))).count("[image: 64 tokens]") == tiles


def test_a_small_picture_goes_between_the_markers_of_the_overview(driver, vision_model):
    driver.load(vision_model.path, vision_model.mmproj)
    around = "<fake_token_around_image>"
    prompt = driver.render(chat(about("red")))
    assert f"User: {around}<global-img>[image: 64 tokens]{around}What" in prompt


def test_small_text_in_a_full_screenshot_is_read_by_default(vision_model, cache):
    screen = Image.new("RGB", (1920, 1080), "white")
    lines = "Invoice: 5208\nCustomer: 7163\nAmount due: 9437"
    ImageDraw.Draw(screen).text((700, 300), lines, "black", font_size=16, spacing=16)
    question = Message.of("user", "What is the amount due?", (ImagePart("a.png", encoded(screen)),))
    with Driver(cache) as driver:
        driver.load(vision_model.path, vision_model.mmproj)
        assert "9437" in driver.generate(chat(question), temperature=0, max_tokens=16).text
