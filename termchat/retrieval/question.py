"""Tells whether a question is about all of its documents, a place in them, or neither.

An embedder tells that in any language that it knows, from a few English examples. The plainest
English requests are known without one.
"""

import re
from typing import Literal

import numpy as np

from termchat.retrieval.contents import Scores

Scope = Literal["summary", "whole", "place", "none"]
"""What a message needs of the documents: a plain summary, all of the text, a place, or nothing."""
ABOUT_ALL = ("summary", "whole")
_EXAMPLES: dict[Scope, tuple[str, ...]] = {
    "summary": (
        "Summarise this.",
        "Summarize it",
        "Can you summarise this document?",
        "Please give me a short summary of the report",
        "Write a brief summary of these files",
        "Sum it up",
        "Sum up the report",
        "Bring it all together in a few words",
        "Condense this document",
        "Give me the gist of this",
        "TL;DR",
        "What is this about?",
        "What's this text about?",
        "What are the main points?",
        "What are the key takeaways?",
        "Give me an overview",
    ),
    "whole": (
        "Summarise what it says about each problem",
        "Summarize the findings and the risks",
        "What are the main themes in my notes?",
        "Outline the whole book",
        "Review this",
        "Review this code for bugs",
        "Proofread the text and fix the spelling",
        "Translate this into English",
        "Rewrite it in a friendlier tone",
        "Explain this file",
        "Describe what this project does",
        "Analyse the entire document",
        "List all the names in it",
        "Extract every date from the document",
    ),
    "place": (
        "What does the summary say about the costs?",
        "Where is the summary?",
        "Where is this function defined?",
        "Who wrote the review?",
        "When is the report due?",
        "What does the document say about holidays?",
        "What is the total price?",
        "What was the main idea behind his invention?",
        "What does this word mean?",
        "How do I list the files in a folder?",
        "How does it work?",
        "Which one is the best?",
        "Explain how the engine starts",
        "Tell me about the garden",
        "Give me the address",
        "Can you find the phone number?",
        "Is this right?",
        "Why?",
        "Tell me more",
        "Replace a word in a string",
    ),
    "none": (
        "Thank you",
        "Great, that is what I needed",
        "OK",
        "Hello",
        "Hi there",
        "Perfect",
        "Goodbye",
        "Make it shorter",
        "Put your answer more simply",
        "Say that again in French",
        "In Spanish, please",
        "Turn that into bullet points",
    ),
}
EXAMPLES = [example for examples in _EXAMPLES.values() for example in examples]
_SCOPES = [scope for scope, examples in _EXAMPLES.items() for _ in examples]
_PLAINLY, _SAME_REQUEST = 0.2, 0.65
_SMOOTHING = 0.1

_THIS = r"(?:this|it|these|(?:this|these|the|my)(?: attached| whole)? \w+)"
_OPENING = r"\W*(?:please |briefly |(?:can|could|would) you )*"
_SUMMARY = (
    rf"{_OPENING}(?:summari[sz]e|recap|tl;?dr|sum(?: {_THIS})? up|summary(?: please)?\W*$"
    r"|(?:give|write)(?: me)?(?: \w+){1,2} (?:summary|overview)"
    rf"|what(?:'s| is| are) {_THIS} about|what are the (?:main|key) (?:points|themes|takeaways))"
)
_WHOLE = (
    rf"{_OPENING}(?:review|proofread|critique|(?:list|find|extract) (?:all|every)"
    rf"|(?:translate|rewrite) {_THIS}(?: (?:to|into|in|as|for)|\W*$)"
    r"|(?:explain|describe) (?:this|these)(?: \w+)?\W*$)"
)
_NOTHING = r"(?:(?:thanks|thank you|ok|okay|great|hello|hi|make it \w+er)\W*)+"
_OF_THE_DOCUMENT = (
    r"(?: (?:of |in )?(?:it|th(?:is|ese)(?: \w+)?|the (?:\w+ )?(?:file|document|text|report)))?"
)


def scope_by_words(question: str) -> Scope:
    text = " ".join(question[:300].lower().replace("’", "'").split())
    if not text or re.fullmatch(rf"{_SUMMARY}{_OF_THE_DOCUMENT}(?: for me|,? please)?\W*", text):
        return "summary"
    if re.fullmatch(_NOTHING, text):
        return "none"
    return "whole" if re.match(rf"(?:{_SUMMARY}|{_WHOLE})(?!\w)", text) else "place"


def scope_by_meaning(question: Scores, examples: Scores) -> Scope:
    """Weigh a question's likeness to each of the `EXAMPLES`, by kernel ridge regression."""
    centred = np.vstack([examples, question]) - examples.mean(axis=0)  # what all requests share
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9)
    cosines = (centred @ centred[:-1].T).clip(0)
    among_examples = cosines[:-1] ** 2 + _SMOOTHING * np.eye(len(examples))
    labels = [[1 if s in wanted else -1 for wanted in (ABOUT_ALL, ("none",))] for s in _SCOPES]
    about_all, about_nothing = cosines[-1] ** 2 @ np.linalg.solve(among_examples, labels)
    if about_all < _PLAINLY:
        return "place" if about_nothing < _PLAINLY else "none"
    plain = _SCOPES[cosines[-1].argmax()] == "summary" and cosines[-1].max() > _SAME_REQUEST
    return "summary" if plain else "whole"
