"""Media and linked pages. The URLs are strangers' input, and the proxy guards every hop."""

import hashlib
from functools import partial
from urllib.parse import urljoin

import requests

from stook_archive.ledger import Progress
from stook_archive.redaction import redact_url
from stook_archive.version import SOFTWARE
from stook_harvesters.capture.channel import Reply
from stook_harvesters.journal import counted
from stook_harvesters.problems import Problem, SeedRefused, Transient
from stook_harvesters.sources import Job
from stook_messages.seed_file import token_text

MAX_REDIRECTS = 10
USER_AGENT = f"Mozilla/5.0 (compatible; {SOFTWARE})"
_TRIES = 2  # dead links are common, and each wait holds up the rest


def collect(job: Job) -> None:
    with requests.Session() as session:
        job.channel.attach(session)
        session.headers["User-Agent"] = USER_AGENT
        for seed in job.start.seeds:
            url = token_text(seed.token)
            key = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]
            if job.loop.journal.is_done(key):
                continue
            job.loop.remaining()
            try:
                _capture(job, session, url, key)
            except Problem as problem:
                refusal = SeedRefused(problem.code, f"{url}: {problem}")
                job.loop.refuse(redact_url(str(seed.id)), refusal, done=key)
            session.cookies.clear()


def _capture(job: Job, session: requests.Session, url: str, key: str) -> None:
    for _ in range(MAX_REDIRECTS + 1):
        location, reply = job.loop.ask(partial(_download, job, session, url), redirect_in, _TRIES)
        if location is None:
            job.loop.commit(Progress(posts=counted(1), done=[key]), reply)
            return
        job.loop.commit(Progress(), reply)
        try:
            url = urljoin(url, location)
        except ValueError:
            raise SeedRefused("bad_url", "it redirects to something that is not a URL") from None
    raise SeedRefused("too_many_redirects", f"more than {MAX_REDIRECTS} redirects")


def _download(job: Job, session: requests.Session, url: str) -> Reply:
    try:
        return job.channel.download(partial(session.get, url, stream=True, allow_redirects=False))
    except ValueError:  # what requests raises for every URL that it cannot use
        raise SeedRefused("bad_url", "not an http or https URL") from None


def redirect_in(reply: Reply) -> str | None:
    if reply.status in (301, 302, 303, 307, 308) and "location" in reply.headers:
        # Headers are read as Latin-1, but servers send UTF-8.
        return reply.headers["location"].encode("latin-1").decode(errors="replace")
    if reply.status >= 500 or reply.status == 429:
        raise Transient("http_error", f"HTTP {reply.status}")
    if reply.status >= 400:
        raise SeedRefused("http_error", f"HTTP {reply.status}")
    if reply.cut_short:
        raise SeedRefused("truncated", f"kept only up to the limit on {reply.cut_short}")
    return None
