"""What links lead to: from the WordPress REST API, or else from the page's own metadata."""

import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urljoin

from warcio.archiveiterator import ArchiveIterator

from stook_analysis.fans import wordpress
from stook_analysis.fans.facts import Page
from stook_analysis.fans.study import Study
from stook_archive.collection import find_collection
from stook_archive.links.pages import Article
from stook_harvesters.sources.fetching import MAX_REDIRECTS
from stook_messages.harvest import Options, Seed
from stook_messages.routing import WEB
from stook_services.fans.harvests import Harvests
from stook_services.links.resolving import resolve_links

_MAX_ANSWER_BYTES = 10 * 2**20


def describe(study: Study, harvests: Harvests, links: Iterable[str]) -> dict[str, Page]:
    """By link. One that leads to no article is left out, and is tried again the next time."""
    if not (links := list(links)):
        return {}
    collection = f"{study.collection}-pages"
    with_text = find_spec("trafilatura") is not None
    found = resolve_links(
        harvests.settings, links, collection, text=with_text, on_status=harvests.on_status
    )
    urls = {link: resolved.url for link, resolved in found.items() if resolved.url}
    pages = {
        one.url: _page(one.url, one.article) for one in found.values() if one.url and one.article
    }
    if study.wordpress != "off":
        # A site that was named is asked even about pages that refuse to be fetched.
        articles = pages.keys() if study.wordpress == "auto" else urls.values()
        pages |= _from_wordpress(harvests, collection, sorted(articles), study.wordpress)
    return {link: pages[url] for link, url in urls.items() if url in pages}


def _page(url: str, article: Article) -> Page:
    terms = {"section": article.sections, "keywords": article.topics}
    text = (article.text or article.description or "")[: wordpress.TEXT_LENGTH]
    return Page(url, article.title or "", article.published or "", terms, text)


def _from_wordpress(
    harvests: Harvests, collection: str, articles: list[str], site: str
) -> dict[str, Page]:
    """Each site is asked about one article first, and about the rest if WordPress answers."""
    questions = {url: asked for url in articles if (asked := wordpress.question(url, site))}
    roots = {url: wordpress.api_root(url, site) for url in questions}
    probes = {roots[url]: asked for url, asked in questions.items()}
    bodies = _fetch(harvests, collection, probes.values())
    answering = {r for r, url in probes.items() if wordpress.read_posts(bodies[url]) is not None}
    rest = {asked for url, asked in questions.items() if roots[url] in answering} - bodies.keys()
    bodies |= _fetch(harvests, collection, sorted(rest))
    pages = {
        url: wordpress.page_among(wordpress.read_posts(bodies.get(asked, b"")) or [], url)
        for url, asked in questions.items()
    }
    return {url: page for url, page in pages.items() if page}


def _fetch(harvests: Harvests, collection: str, urls: Collection[str]) -> dict[str, bytes]:
    """As a `web` harvest. What is refused has an empty body."""
    if not urls:
        return {}
    name = f"fans-wordpress-{uuid.uuid4().hex[:10]}"
    harvests.run(WEB, name, collection, [Seed(id=url, token=url) for url in urls], Options())
    answers = _answers(
        folder.folder / warc.path
        for folder in find_collection(harvests.settings, collection)
        for run in folder.runs.values()
        if run.start.id == name
        for warc in run.warcs
    )
    return {url: _final_body(answers, url) for url in urls}


def _answers(paths: Iterable[Path]) -> dict[str, bytes | str]:
    """A body, or where the URL redirects to."""
    answers: dict[str, bytes | str] = {}
    for path in paths:
        with path.open("rb") as file:
            for record in ArchiveIterator(file):
                if record.rec_type == "response" and (http := record.http_headers):
                    url = record.rec_headers.get_header("WARC-Target-URI")
                    if http.get_statuscode() == "200":
                        answers[unquote(url)] = record.content_stream().read(_MAX_ANSWER_BYTES)
                    elif location := http.get_header("Location"):
                        with suppress(ValueError):
                            answers[unquote(url)] = urljoin(url, location)
    return answers


def _final_body(answers: dict[str, bytes | str], url: str) -> bytes:
    for _ in range(MAX_REDIRECTS + 1):
        if isinstance(answer := answers.get(unquote(url), b""), bytes):
            return answer
        url = answer
    return b""
