import numpy as np
import pytest

import termchat
from termchat.retrieval.question import EXAMPLES, scope_by_meaning, scope_by_words
from tests.cli.test_index import NOTES
from tests.support.samples import write_files
from tests.support.tiny import tiny_model


@pytest.mark.parametrize(
    ("question", "scope"),
    [
        ("", "summary"),
        ("Summarise this.", "summary"),
        ("Please give me a short summary of the report", "summary"),
        ("TL;DR?", "summary"),
        ("What's this document about?", "summary"),
        ("What are the main points?", "summary"),
        ("Summarize the safety warnings", "whole"),
        ("Review this code for races", "whole"),
        ("Review:", "whole"),
        ("List all the dates", "whole"),
        ("Translate it into French", "whole"),
        ("OK, thanks! Make it shorter.", "none"),
        ("Hi, where is the key?", "place"),
        ("Translate the word Haus", "place"),
        ("Reviewers' names?", "place"),
        ("Who wrote the review?", "place"),
        ("Where is summarise() defined?", "place"),
        ("How do I resume a chat?", "place"),
        ("What does the keeper do?", "place"),
        ("What was the main idea of Tesla's motor?", "place"),
    ],
)
def test_the_plainest_english_requests_are_known_without_an_embedder(question, scope):
    assert scope_by_words(question) == scope


def test_an_embedder_tells_a_request_for_the_whole_in_other_languages(search_model):
    whole = [
        "Fasse den Bericht zusammen",
        "О чём этот текст?",
        "请总结这份文件",
        "Résume ce document",
    ]
    place = ["Was steht in der Zusammenfassung über die Kosten?", "房租是多少？", "Где ключ?"]
    with termchat.load(search_model.path) as model:
        examples, asked = np.array(model.embed(EXAMPLES)), np.array(model.embed(whole + place))
    is_place = [scope_by_meaning(vector, examples) == "place" for vector in asked]
    assert is_place == [False] * len(whole) + [True] * len(place)


async def test_with_the_real_embedder_only_what_a_message_needs_is_sent(search_model, folders):
    folders.config_file.parent.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(f"embedder = '{search_model.path}'")
    write_files(notes := folders.config / "notes", NOTES)
    with termchat.load(tiny_model(folders.config / "tiny.gguf"), threads=1) as model:
        chat = model.chat(max_tokens=1, temperature=0)
        first = await chat.send("What is the monthly rent?", attach=notes, read="passages")
        others = (
            "Who won the World Cup in 1998?",
            "Thanks, that helps",
            "When does the vehicle get serviced next?",
        )
        answers = [first, *[await chat.send(text) for text in others]]
    best = [[source.name for source in answer.sources[:1]] for answer in answers]
    assert best == [["notes/flat.md"], [], [], ["notes/car.md"]]
