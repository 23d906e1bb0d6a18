import gzip
import itertools
import time
from pathlib import Path

import pytest

from termchat.core.errors import TermchatError
from termchat.media import web
from termchat.media.sections import document_text
from termchat.media.web import WebAddress, addresses_in, path_or_address
from termchat.runtime.documents.attachments import attach
from tests.support import samples
from tests.support.site import serving_site


@pytest.fixture
def site():
    with serving_site() as site:
        yield site


async def attached(url):
    [file] = attach(await web.fetch(path_or_address(url)), None)
    return file


async def refusal(url):
    with pytest.raises(TermchatError) as raised:
        await attached(url)
    return raised.value.message


async def test_a_page_gives_its_readable_text_and_nothing_that_it_names_is_fetched(site):
    other = site.add("/other", b"Other")
    source = f"""<title>Pier</title><meta http-equiv=refresh content="0;url={other}">
    <script src={other}></script><p>Opens at <a href={other}>nine</a>.<img src={other} alt=Map>"""
    page = await attached(site.add("/pier?day=2", source.encode()) + "#top")
    assert document_text(page) == "# Pier\n\nOpens at nine.[linked picture 1, not shown: Map]"
    assert (page.name, page.left_out) == (f"{site.host}/pier?day=2", 1)
    assert site.asked == ["/pier?day=2"]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/html; charset=iso-8859-1", b"<p>\xa35 \x80"),
        ("text/html", b"<meta charset=windows-1252><p>\xa35 \x80"),
        ("text/html; charset=nonsense", "<p>£5 €".encode()),
        ("text/plain; charset=utf-16", "£5 €".encode("utf-16")),
    ],
)
async def test_a_declared_encoding_is_not_guessed(site, kind, body):
    assert document_text(await attached(site.add("/", body, kind))) == "£5 €"


async def test_a_file_is_known_by_its_content_and_named_without_its_secrets(site):
    site.add("/a%20b.pdf?key=hush", gzip.compress(samples.pdf("Fees")), Content_Encoding="gzip")
    file = await attached(f"http://me:hush@{site.host}/a%20b.pdf?key=hush")
    assert (file.name, document_text(file)) == (f"{site.host}/a b.pdf", "Fees")
    image = await attached(site.add("/p.png", samples.encoded(samples.disc("red")), "image/png"))
    assert (image.kind, image.name) == ("image", "p.png")


async def test_redirects_are_followed_up_to_a_limit(site):
    site.add("/0", b"<p>Here")
    hops = [site.add(f"/{n + 1}", status=302, Location=f"/{n}") for n in range(6)]
    assert document_text(await attached(hops[4])) == "Here"
    assert "redirects more than the limit of 5 times" in await refusal(hops[5])


async def test_a_redirect_reads_no_file(site, tmp_path):
    (tmp_path / "secret").write_text("hush")
    url = site.add("/", status=302, Location=(tmp_path / "secret").as_uri())
    assert "no valid web address" in await refusal(url)


async def test_a_public_site_cannot_redirect_into_the_users_network(site, monkeypatch):
    async def is_local(host):
        return host == "localhost"

    monkeypatch.setattr(web, "_is_local", is_local)
    monkeypatch.setenv("no_proxy", "*")
    url = site.add("/", status=302, Location=f"http://localhost:{site.server_port}/admin")
    assert "redirects into your own network" in await refusal(url)
    assert site.asked == ["/"]


async def test_what_is_too_large_is_refused_however_it_comes(site, monkeypatch):
    said = site.add("/said", Content_Length=str(10**9))
    assert "larger than the limit of 100 MB" in await refusal(said)
    endless = site.add("/endless", itertools.repeat(b"x" * 2**20))
    assert "larger than the limit of 100 MB" in await refusal(endless)
    nested = site.add("/nested", gzip.compress(gzip.compress(b"x")), Content_Encoding="gzip, gzip")
    assert "compressed in a way" in await refusal(nested)


async def test_a_server_that_trickles_is_given_up(site, monkeypatch):
    monkeypatch.setattr(web, "MAX_SECONDS", 0.5)
    drops = (time.sleep(0.05) or b"x" for _ in range(200))
    assert "takes more than the limit of 0.5 s" in await refusal(site.add("/", drops))


async def test_a_failure_names_its_cause(site):
    assert "the server says 404 Not Found" in await refusal(f"http://{site.host}/gone")
    assert "no valid web address" in await refusal("http://")
    assert "has no readable text" in await refusal(site.add("/app", b"<script>draw()</script>"))


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("Sum up https://example.org/a?b=1.", "https://example.org/a?b=1"),
        ("(see http://example.org/Pier_(band))", "http://example.org/Pier_(band)"),
        ("[this](https://example.org/a), or <https://example.org/a>?", "https://example.org/a"),
    ],
)
def test_an_address_in_a_sentence_ends_before_its_punctuation(text, url):
    assert addresses_in(text) == [WebAddress(url)]


def test_a_path_is_never_taken_for_an_address():
    assert path_or_address("example.org/a") == Path("example.org/a")
    assert path_or_address(Path("http://example.org")) == Path("http:/example.org")
