"""Measures the wait for an answer about a picture, and whether it is right, beside llama-server."""

import base64
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import termchat
from benchmarks import pictures
from benchmarks.app import running, seconds_until, settle
from benchmarks.measure import Result, isolated, own_home, sized
from benchmarks.pictures import Picture
from benchmarks.servers import MODEL, Timed, llama_cpp_url, stream_chat
from tests.support.peers import find_peer
from tests.support.real_models import VISION, real_model

_PICTURES, _TYPING_S, _ANSWER_TOKENS = sized(4, 1), sized(5, 0.1), sized(24, 1)
Ask = Callable[[Path, str], Timed]


def images() -> Iterator[Result]:
    """llama-server is sent nothing until Enter, so typing does not change its wait."""
    for draw in (pictures.photo, pictures.screenshot)[: sized(None, 1)]:
        at_once, typed, right, their_waits, their_right = [], [], 0, [], 0
        with tempfile.TemporaryDirectory() as folder, _llama_server() as ask:
            drawn = [draw(Path(folder), seed) for seed in range(_PICTURES)]
            for picture in drawn:
                at_once.append(_wait_in_the_app(picture, 0))
                typed.append(_wait_in_the_app(picture, _TYPING_S))
                right += _count_right(picture, isolated(_answers, picture)())
                if ask:
                    replies = [ask(picture.path, question) for question in picture.questions]
                    their_waits.append(replies[0].first_token_s)
                    their_right += _count_right(picture, [reply.text for reply in replies])
        row = partial(Result, subject=f"SmolVLM, {draw.__name__}", peer="llama-server")
        waits = partial(row, theirs=their_waits, unit="s", target="<= 0.5")
        yield waits("Enter to first token, at once", ours=at_once)
        yield waits(f"The same after {_TYPING_S} s of typing", ours=typed)
        work = f"Right answers, of {sum(len(picture.questions) for picture in drawn)}"
        theirs = [their_right] if ask else []
        yield row(work, ours=[right], theirs=theirs, unit="answers", target=">= 1")


def _wait_in_the_app(picture: Picture, typing_s: float) -> float:
    """With no time for typing, the wait begins with the Enter that attaches the picture."""
    question = next(iter(picture.questions))
    with running("--max-tokens", 1, model=VISION) as term:
        settle(term)
        term.type(f"/attach {picture.path}")
        settle(term)
        started = time.perf_counter()
        term.press("enter")
        for letter in question:
            term.idle(typing_s / len(question))
            term.type(letter)
        before_enter = 0 if typing_s else time.perf_counter() - started
        return before_enter + seconds_until(term, "\r", "token limit")


def _answers(picture: Picture) -> list[str]:
    with own_home(), termchat.load(real_model(VISION).path) as model:
        chat = partial(model.chat, temperature=0, max_tokens=_ANSWER_TOKENS)
        return [chat().send(each, attach=picture.path).answer().text for each in picture.questions]


def _count_right(picture: Picture, answers: list[str]) -> int:
    pairs = zip(picture.questions.values(), answers, strict=True)
    return sum(right.casefold() in answer.casefold() for right, answer in pairs)


@contextmanager
def _llama_server() -> Iterator[Ask | None]:
    def ask(path: Path, question: str) -> Timed:
        data = f"data:image/{path.suffix[1:]};base64,{base64.b64encode(path.read_bytes()).decode()}"
        image = {"type": "image_url", "image_url": {"url": data}}
        content = [image, {"type": "text", "text": question}]
        return stream_chat(url, MODEL, [content], _ANSWER_TOKENS, temperature=0, ignore_eos=False)

    if not find_peer("llama-server"):
        yield None
        return
    entry = real_model(VISION)
    with (
        tempfile.TemporaryDirectory() as home,
        llama_cpp_url(Path(home), entry.path, "--mmproj", str(entry.mmproj)) as url,
    ):
        yield ask
