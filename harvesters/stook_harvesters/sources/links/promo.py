"""`promo_page`: where each story stands on a rendered page, and a screenshot."""

from contextlib import closing
from datetime import UTC, datetime

import msgspec

from stook_archive.ledger import Cursor, Progress
from stook_archive.links.notes import Rendering, note_record
from stook_archive.links.urls import Matcher
from stook_archive.redaction import redact_url
from stook_archive.warc_writer import new_record_id, warc_record
from stook_harvesters.journal import counted
from stook_harvesters.problems import Problem
from stook_harvesters.sources import Job
from stook_harvesters.sources.links.browser import Browser
from stook_harvesters.sources.links.polling import missed, on_its_own
from stook_messages.seed_file import token_text


def collect(job: Job) -> None:
    matcher = Matcher(job.start.options.links)
    with closing(Browser(job)) as browser:
        for seed in job.start.seeds:
            name = redact_url(str(seed.id))
            if not job.loop.journal.is_done(key := f"promo {name}"):
                job.loop.check_interruptions()
                with on_its_own(job, name):
                    _poll(job, browser, matcher, key, name, token_text(seed.token))


def _poll(job: Job, browser: Browser, matcher: Matcher, key: str, name: str, url: str) -> None:
    now = datetime.now(UTC)
    note = Rendering(at=now, source=name, url=redact_url(url))
    try:
        seen = browser.render(url, name)
    except Problem as problem:
        failure = msgspec.structs.replace(note, error=job.reporter.scrub(str(problem)))
        job.loop.commit_records(missed(job, key, name, "page_failed"), [note_record(failure)])
        raise
    anchors = tuple(
        msgspec.structs.replace(anchor, href=redact_url(anchor.href))
        for anchor in seen.anchors
        if matcher.is_content(anchor.href)
    )
    about = {
        "WARC-Record-ID": new_record_id(),
        "WARC-Target-URI": f"screenshot:{note.url}",
        "Stook-Content": "web",
    }
    note = msgspec.structs.replace(note, anchors=anchors, screenshot=about["WARC-Record-ID"])
    picture = warc_record("resource", seen.screenshot, "image/png", date=now, headers=about)
    progress = Progress(posts=counted(1), cursors={key: Cursor(seed=name, checked=now)}, done=[key])
    job.loop.commit_records(progress, [picture, note_record(note)])
