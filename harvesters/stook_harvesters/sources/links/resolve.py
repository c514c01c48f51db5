"""`link_resolve`: follows links through redirects and meta refresh, many at once, each once."""

from collections import Counter, deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from queue import Empty, Queue
from urllib.parse import urlsplit

from stook_archive.ledger import Progress
from stook_archive.links.notes import Visit, note_record
from stook_archive.links.pages import Article, Markup, decode_page, text_extractor, with_text
from stook_archive.links.urls import Matcher, canonical_url, unwrap
from stook_archive.redaction import redact_url
from stook_harvesters import link_cache
from stook_harvesters.capture.channel import Reply
from stook_harvesters.journal import counted
from stook_harvesters.problems import Problem, SeedRefused, Transient
from stook_harvesters.sources import Job
from stook_harvesters.sources.fetching import (
    MAX_REDIRECTS,
    Fetcher,
    bad_url,
    next_hop,
    too_many_redirects,
)
from stook_messages.harvest import LinkRules
from stook_messages.seed_file import token_text
from stook_messages.wire import Notice

PER_HOST = 2
_PUT_OFF = "put_off"
_FAILURES_IN_A_ROW = 5  # after which a host is left alone until a later harvest


@dataclass(frozen=True)
class _Step:
    """What one request came to."""

    onward: str | None = None
    declared: str | None = None
    article: Article | None = None
    problem: Problem | None = None
    records: list[bytes] = field(default_factory=list)
    told_to_wait: bool = False


def collect(job: Job) -> None:
    urls = (token_text(seed.token) for seed in job.start.seeds)
    resolve(job, urls, text=(job.start.options.links or LinkRules()).article_text)


def resolve(job: Job, urls: Iterable[str], *, text: bool) -> bool:
    """Record a Visit for each link that has none. False if some are worth another try."""
    if text:
        text_extractor()
    rules = job.start.options.links or LinkRules()
    pool = ThreadPoolExecutor(rules.connections, "link")
    try:
        with Fetcher(job) as fetcher:
            return _Resolver(job, rules, fetcher, pool, text).run(urls)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _Resolver:
    """Other threads only fetch and parse. Each hop waits in its own host's line."""

    def __init__(
        self, job: Job, rules: LinkRules, fetcher: Fetcher, pool: ThreadPoolExecutor, text: bool
    ) -> None:
        self._loop, self._fetcher, self._pool, self._text = job.loop, fetcher, pool, text
        self._matcher = Matcher(rules)
        self._uses_cache = job.start.options.incremental
        self._steps: dict[str, _Step] = {}
        self._waiting: dict[str, list[tuple[str, ...]]] = {}  # the ways that have reached a URL
        self._lines: dict[str, deque[str]] = {}
        self._busy: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._answers: Queue[tuple[str, Future[_Step]]] = Queue()
        self._progress = Progress()
        self._records: list[bytes] = []
        self._is_complete = True

    def run(self, urls: Iterable[str]) -> bool:
        journal = self._loop.journal
        for key, url in {self._key(url): url for url in reversed(list(urls))}.items():
            is_known = self._uses_cache and link_cache.is_settled(journal.cursor(key))
            if not (is_known or journal.is_done(key)):
                self._advance((url,))
        self._commit()
        while self._waiting:
            self._loop.check_interruptions()
            self._loop.remaining()
            try:
                answers = [self._answers.get(timeout=0.2)]
            except Empty:
                continue
            answers += [self._answers.get() for _ in range(self._answers.qsize())]
            for url, future in answers:
                self._take(url, future.result())
            self._commit()
        return self._is_complete

    def _key(self, url: str) -> str:
        return link_cache.cursor_key(self._matcher, url, text=self._text)

    def _advance(self, hops: tuple[str, ...]) -> None:
        if canonical_url(hops[-1]) is None:
            self._finish(hops, _Step(problem=bad_url()))
        elif (url := _asked(hops[-1])) in self._steps:
            self._follow(hops, self._steps[url])
        elif url in self._waiting:
            self._waiting[url].append(hops)
        else:
            self._waiting[url] = [hops]
            self._lines.setdefault(_host(url), deque()).append(url)
            self._serve(_host(url))

    def _serve(self, host: str) -> None:
        while self._lines[host] and self._busy[host] < PER_HOST:
            self._busy[host] += 1
            self._submit(self._lines[host].popleft(), self._failures[host] >= _FAILURES_IN_A_ROW)

    def _submit(self, url: str, is_spared: bool) -> None:
        work = _spared if is_spared else self._step
        self._pool.submit(work, url).add_done_callback(lambda done: self._answers.put((url, done)))

    def _take(self, url: str, step: _Step) -> None:
        host = _host(url)
        self._busy[host] -= 1
        if isinstance(step.problem, Transient):
            self._failures[host] += _FAILURES_IN_A_ROW if step.told_to_wait else 1
        elif self._failures[host] < _FAILURES_IN_A_ROW:
            self._failures[host] = 0
        self._records += step.records
        self._steps[url] = replace(step, records=[])
        self._serve(host)
        for hops in self._waiting.pop(url):
            self._follow(hops, step)

    def _follow(self, hops: tuple[str, ...], step: _Step) -> None:
        if step.onward is None:
            self._finish(hops, step)
        elif _asked(step.onward) in map(_asked, hops):
            self._finish(hops, _Step(problem=SeedRefused("redirect_loop", "a redirect loop")))
        elif len(hops) > MAX_REDIRECTS:
            self._finish(hops, _Step(problem=too_many_redirects()))
        else:
            self._advance((*hops, step.onward))

    def _finish(self, hops: tuple[str, ...], step: _Step) -> None:
        now, key, problem = datetime.now(UTC), self._key(hops[0]), step.problem
        hops = tuple(map(redact_url, hops))
        visit = Visit(
            at=now,
            hops=hops,
            declared=step.declared and redact_url(step.declared),
            article=step.article,
            error=str(problem) if problem else None,
        )
        self._records.append(note_record(visit))
        # A refused host may be allowed later.
        again = isinstance(problem, Transient) or bool(problem and problem.code == "host_refused")
        earlier = self._loop.journal.cursor(key)
        news = Progress(posts=counted(0 if problem else 1), done=[key] if again else [])
        news.cursors[key] = link_cache.after_visit(
            earlier,
            hops[0],
            now,
            failed=again,
            was_asked=not (problem and problem.code == _PUT_OFF),
        )
        if problem:
            news.warnings.append(Notice(f"link_{problem.code}", f"{hops[0][:300]}: {problem}"))
        self._progress.add(news)
        self._is_complete &= not again

    def _commit(self) -> None:
        if self._records:
            self._loop.commit_records(self._progress, self._records)
            self._progress, self._records = Progress(), []

    def _step(self, url: str) -> _Step:
        reply = None
        try:
            reply = self._fetcher.get(url)
            onward = next_hop(url, reply)
        except Problem as problem:
            records, status = (reply.records, reply.status) if reply else ([], None)
            return _Step(problem=problem, records=records, told_to_wait=status == 429)
        if onward or not (html := _html_in(reply)):
            return _Step(onward, records=reply.records)
        markup = Markup(html, url)
        # A story that names itself has a refresh only to reload, or for those without scripts.
        is_story = markup.canonical and self._matcher.key(markup.canonical) == self._matcher.key(
            url
        )
        if markup.refresh and not is_story and _asked(markup.refresh) != url:
            return _Step(markup.refresh, records=reply.records)
        article = with_text(markup.article(), html, url) if self._text else markup.article()
        return _Step(None, markup.canonical, article, records=reply.records)


def _html_in(reply: Reply) -> str | None:
    media_type = reply.headers.get("content-type", "text/html")
    return decode_page(reply.body, media_type) if "html" in media_type.lower() else None


def _spared(url: str) -> _Step:
    return _Step(problem=Transient(_PUT_OFF, f"{_host(url)} is failing or busy, so it must wait"))


def _asked(url: str) -> str:
    return unwrap(url).partition("#")[0]


def _host(url: str) -> str:
    return urlsplit(url).netloc.lower()
