"""The texts and conversations that the benchmarks feed to every contender."""

import random
from pathlib import Path

from termchat.core.conversation import Conversation, now
from termchat.core.message import Message
from termchat.store.sessions.file import SessionFile

CONTEXT = 8192
STORY = "Write a very long story about a lighthouse keeper."
TUTORIAL = (
    "Write a long Markdown tutorial on sorting in Python, with headings, bullet lists "
    "and several code blocks."
)
CODE = '''def summarise(orders, tax_rate):
    """Total the orders of each customer."""
    totals = {}
    for order in orders:
        if order.cancelled or order.quantity == 0:
            continue
        price = order.unit_price * order.quantity
        if order.quantity > 10:
            price = price * 0.9
        totals[order.customer] = totals.get(order.customer, 0) + price
    report = []
    for customer, total in sorted(totals.items()):
        report.append({"customer": customer, "net": total, "gross": total * (1 + tax_rate)})
    return report
'''
MISSPELT = (
    "The harbour was quiet that mornning, and the boats lay still on the grey water. A few gulls "
    "walked along the wall, looking for scraps from the night before. The keeper of the lighthouse "
    "came down the hill with a basket of bread, as he did every day, and stoped to talk with the "
    "woman who mended the nets. They spoke about the weather, the price of oil, and the ship that "
    "was expected from the south before the end of the weak."
)
_REPLY = """## Answer {0}

There are **three** things to check, and `sorted` helps with the first:

- whether the list is empty
- whether its items can be compared

```python
def smallest_{0}(items):
    return sorted(items)[0]
```"""
_WHO = ("The keeper", "A fisher", "The pilot", "An engineer", "The clerk", "A visitor")
_DID = ("repaired", "inspected", "painted", "measured", "ordered", "returned", "cleaned")
_WHAT = ("the lamp", "the north pier", "a rowing boat", "the fog bell", "two ropes", "the stairs")


def document(sentences: int) -> str:
    """A harbour's log, at about 14 tokens a sentence."""
    pick = random.Random(1).choice
    return " ".join(
        f"On day {day} {pick(_WHO).lower()} {pick(_DID)} {pick(_WHAT)}." for day in range(sentences)
    )


def save_conversation(path: Path, messages: int) -> Path:
    conversation = Conversation(title=f"Problems {path.stem}", created=now(), head=messages)
    for index in range(messages):
        text = _REPLY.format(index) if index % 2 else f"How do I solve problem {index}?"
        conversation.messages[index + 1] = Message.of(
            "assistant" if index % 2 else "user", text, id=index + 1, parent=index, created=now()
        )
    SessionFile(path).write(conversation)
    return path
