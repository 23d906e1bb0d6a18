"""`termchat serve`."""

from importlib.util import find_spec
from typing import Any

import click

from termchat.cli.flags import SectionedCommand, engine_flags, flags_from
from termchat.core.errors import TermchatError
from termchat.core.text import printable
from termchat.runtime.events import Noticed, RuntimeEvent
from termchat.runtime.runtime import Runtime
from termchat.runtime.turn.queue import QUEUE_LENGTH
from termchat.runtime.workspace import Workspace
from termchat.server.access import KEY_VARIABLE, AccessPolicy


@click.command(
    cls=SectionedCommand,
    context_settings={"show_default": True},
    short_help="Serve models to OpenAI, Anthropic and Ollama clients.",
)
@click.option("--host", default="127.0.0.1", metavar="H", help="Beyond loopback, needs a key.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, metavar="N", help="0 takes a free one."
)
@click.option(
    "--api-key",
    default="",
    envvar=KEY_VARIABLE,
    metavar="KEY",
    help=f"What clients must send. Other users can see a flag, so prefer {KEY_VARIABLE}.",
)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="Another name that clients call it by."
)
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    help="A web page or an editor that may call it, such as http://localhost:3000.",
)
@click.option(
    "--queue",
    type=click.IntRange(0),
    default=QUEUE_LENGTH,
    metavar="N",
    help="How many requests may wait for their turn.",
)
@engine_flags
def serve(
    host: str,
    port: int,
    api_key: str,
    allow_host: tuple[str, ...],
    allow_origin: tuple[str, ...],
    queue: int,
    **params: Any,
) -> None:
    """Serve models to other programs, over OpenAI's, Anthropic's and Ollama's protocols."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        problem = "serve needs Starlette and uvicorn."
        way_out = "Install termchat again with its extra: pip install '.[serve]' in its folder."
        raise TermchatError("config", f"{problem} {way_out}")
    from termchat.server.running import Server, listen, resolve, url_of

    flags = flags_from(params)
    if flags.mmproj and not flags.model:
        raise click.UsageError("--mmproj needs -m, to say which model it belongs to.")
    address = resolve(host)
    access = AccessPolicy(address, api_key.strip(), (host, *allow_host), allow_origin)
    runtime = Runtime(Workspace(flags))
    runtime.observer = _mention
    with listen(address, port) as listener:
        server = Server(runtime, access, queue)
        click.echo(f"Serving on {url_of(listener)}")
        server.run([listener])


def _mention(event: RuntimeEvent) -> None:
    if isinstance(event, Noticed):
        click.echo(printable(event.message), err=True)
