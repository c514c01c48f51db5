"""`web`: media and linked pages."""

from stook_archive.ledger import Progress
from stook_archive.redaction import redact_url
from stook_harvesters.cursors import short_name
from stook_harvesters.journal import counted
from stook_harvesters.problems import Problem, SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.fetching import Fetcher
from stook_messages.seed_file import token_text


def collect(job: Job) -> None:
    with Fetcher(job) as fetcher:
        for seed in job.start.seeds:
            url = token_text(seed.token)
            if job.loop.journal.is_done(key := short_name(url)):
                continue
            job.loop.remaining()
            try:
                reply = fetcher.capture(url)
            except Problem as problem:
                refusal = SeedRefused(problem.code, f"{url}: {problem}")
                job.loop.refuse(redact_url(str(seed.id)), refusal, done=key)
            else:
                job.loop.commit(Progress(posts=counted(1), done=[key]), reply)
