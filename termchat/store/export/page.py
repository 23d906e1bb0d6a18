"""Writes a conversation as one web page, which fetches nothing and runs nothing."""

import base64
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from termchat.core.calls import NOT_RUN, PairedCall, Round, by_reply
from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, ImagePart, Message
from termchat.core.text import byte_size, one_line, printable
from termchat.media.files import content
from termchat.store.export.content import exported_file, sources
from termchat.store.sessions.labels import shown_tags, title_of

_MAX_MARKDOWN, _MAX_HIGHLIGHTED = 200_000, 20_000
_MAX_PIXELS = 4096 * 4096
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_WEB_IMAGES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
_WORD = re.compile(r"[^\W_]+")
_MARKS = re.compile(r"\*+|_+")
# What stands before a run of stars that may open emphasis, and after one that may close it.
_OPENS = re.compile(r"""[\s(\["'“—\u3000-\U0010ffff]?\Z""")
_CLOSES = re.compile(r"""[.,;:!?)\]"'”]*(?:[\s—\u3000-\U0010ffff]|\Z)""")
_STYLE = """
:root { color-scheme: light dark; --muted: #68707f; --line: #8884; --shade: #8881 }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
article { margin: 1.5rem 0 }
article.user { background: var(--shade); border-radius: .6rem; padding: .7rem 1rem }
header { font-weight: 600; margin-bottom: .3rem }
small, summary, details, .ending { color: var(--muted); font-weight: 400 }
.plain { white-space: pre-wrap }
code { font: .9em ui-monospace, monospace; background: var(--shade); padding: .1em .3em }
pre { background: var(--shade); padding: .8rem; border-radius: .4rem; overflow-x: auto }
pre code { background: none; padding: 0 }
table { border-collapse: collapse } td, th { border: 1px solid var(--line); padding: .3rem .6rem }
blockquote { border-left: 3px solid var(--line); margin-left: 0; padding-left: 1rem }
figure { margin: .5rem 0 } img { display: block; max-width: 100%; max-height: 32rem }
.k, .kn, .kd, .kc, .kt, .ow { color: #a05ad6 } .s, .s1, .s2, .sd { color: #3c9a4f }
.c, .c1, .cm { color: var(--muted) } .mi, .mf { color: #d0762c } .nf, .nc { color: #3d82e0 }
@media (prefers-color-scheme: dark) { :root { --muted: #9aa1b0 } }
"""


def to_html(conversation: Conversation, folder: Path) -> str:
    """Write the branch being shown, with its attachments from `folder` inside the page."""
    title, markdown = _text(one_line(title_of(conversation), 1000)), _parser()
    parts = [
        '<!doctype html>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>",
        f'<h1 dir="auto">{title}</h1>',
    ]
    if conversation.tags:
        parts.append(f"<small>{_text(shown_tags(conversation.tags))}</small>")
    if conversation.system:
        parts.append(_folded("System prompt", conversation.system))
    for rounds in by_reply(conversation.branch()):
        parts += _article(rounds, conversation.model, folder, markdown)
    return "\n".join(parts) + "\n"


def _article(
    rounds: Sequence[Round], model: str, folder: Path, markdown: MarkdownIt
) -> Iterator[str]:
    message = rounds[0].message
    is_reply = message.role == "assistant"
    # Leave out a model's folder, which would name the user to whoever gets the page.
    name = re.split(r"[/\\]", message.model or model)[-1] or "Assistant"
    when = f" <small>{message.created:%Y-%m-%d %H:%M} UTC</small>" if message.created else ""
    yield f'<article class="{message.role}">'
    yield f"<header>{_text(one_line(name)) if is_reply else 'You'}{when}</header>"
    for message, calls in rounds:
        yield from (_attachment(item, folder) for item in message.files)
        if message.thinking:
            yield _folded("Thinking", message.thinking)
        yield _formatted(message.text, markdown) if is_reply else _plain(message.text)
        yield from (_call(each, folder) for each in calls)
        yield from (_folded(label, text) for label, text in sources(message))
        if message.finish not in (None, "stop"):
            yield f'<p class="ending">Ended: {_text(message.error or message.finish)}</p>'
    yield "</article>"


def _call(each: PairedCall, folder: Path) -> str:
    title = one_line(each.call.name) + (f" ({one_line(each.error)})" if each.error else "")
    result = each.result or Message.of("tool", NOT_RUN)
    texts = (f"<pre>{_text(text)}</pre>" for text in (each.call.arguments, result.text))
    files = (_attachment(item, folder) for item in result.attachments)
    return f"<details><summary>{_text(title)}</summary>{''.join([*texts, *files])}</details>"


def _attachment(attachment: Attachment, folder: Path) -> str:
    if isinstance(attachment, DocumentPart) and not attachment.path:
        return f'<p class="ending">Attached: {_text(one_line(attachment.label))}</p>'
    if not (file := exported_file(folder, attachment)):
        return f'<p class="ending">{_text(one_line(attachment.name))} (missing)</p>'
    name, data = _text(one_line(file.name)), content(file)
    if isinstance(file, ImagePart) and (source := _image_source(file, data)):
        return f'<figure><img src="{source}" alt="{name}"><small>{name}</small></figure>'
    # Offer any other file as bytes to save: a browser would run the scripts of an HTML or SVG file.
    link = f'<a download="{name}" href="{_data("application/octet-stream", data)}">{name}</a>'
    return f"<p>{link} <small>{byte_size(len(data))}</small></p>"


def _image_source(image: ImagePart, data: bytes) -> str:
    """Return a data URL, converting an image that browsers cannot show. It is empty on failure."""
    if kind := next((kind for start, kind in _WEB_IMAGES.items() if data.startswith(start)), ""):
        return _data(f"image/{kind}", data)
    from termchat.media.images import load_image

    with suppress(TermchatError):
        load_image(image, _MAX_PIXELS).save(converted := io.BytesIO(), "JPEG", quality=90)
        return _data("image/jpeg", converted.getvalue())
    return ""


def _data(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _text(text: str) -> str:
    return escape(printable(text))


def _plain(text: str) -> str:
    return f'<div class="plain" dir="auto">{_text(text)}</div>'


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{_text(title)}</summary>{_plain(text)}</details>"


def _formatted(text: str, markdown: MarkdownIt) -> str:
    """Render Markdown, unless that would lose a word, as in a table row that is too long."""
    text = printable(text)
    if len(text) <= _MAX_MARKDOWN:
        tokens = markdown.parse(text)
        if not Counter(_WORD.findall(text)) - Counter(
            _WORD.findall(" ".join(_rendered_texts(tokens)))
        ):
            return f'<div dir="auto">{markdown.renderer.render(tokens, markdown.options, {})}</div>'
    return _plain(text)


def _rendered_texts(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        yield from (
            _rendered_texts(token.children) if token.children else (token.content, token.info)
        )
        yield from map(str, token.attrs.values())


def _parser() -> MarkdownIt:
    """Make a parser without the rules that fetch, or that swallow characters of code and maths."""
    parser = MarkdownIt("js-default", {"breaks": True, "highlight": _highlighted})
    parser.disable(["image", "reference", "lheading", "escape", "entity", "code"])
    parser.inline.ruler.before("emphasis", "literal_marks", _literal_marks)
    parser.validateLink = lambda url: bool(re.match(r"(?i)https?://|mailto:", url))  # type: ignore[method-assign]
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
    return parser


def _literal_marks(state: StateInline, silent: bool) -> bool:
    """Keep `__init__` and `6*7*8`: only stars at the edge of a word are emphasis."""
    if not (run := _MARKS.match(state.src, state.pos, state.posMax)):
        return False
    before = state.src[max(state.pos - 1, 0) : state.pos]
    if run[0][0] == "*" and (_OPENS.match(before) or _CLOSES.match(state.src, run.end())):
        return False
    state.pending += "" if silent else run[0]
    state.pos = run.end()
    return True


def _highlighted(code: str, language: str, _: str) -> str:
    """Return highlighted HTML, or an empty string to leave the code plain."""
    if len(code) <= _MAX_HIGHLIGHTED:
        with suppress(ClassNotFound):
            lexer = get_lexer_by_name(language, stripnl=False)
            return highlight(code, lexer, HtmlFormatter(nowrap=True))
    return ""
