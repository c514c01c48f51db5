"""However posts arrive, the store ends with what the batch rules give."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stook_analysis import indexing
from stook_analysis.brands import Brands
from stook_analysis.threads import build_conversations
from stook_archive.reading import Tally, read_posts
from stook_archive.store import open_store
from stook_archive.store.shelf import Shelf
from stook_services.pipeline import Enricher, InProcess, ThreadBuilder
from tests.store.tools import NO_BRANDS, Heard, MadeWarc, batch_lines, stored_lines, tweet

# So few ids that copies which disagree, self-replies, cycles and missing parents are common.
IDS = st.integers(1, 12)
POSTS = st.builds(tweet, IDS, st.none() | IDS | IDS, st.integers(1, 3), st.integers(0, 5))
FILES = st.lists(st.lists(st.lists(POSTS, min_size=1, max_size=3), min_size=1, max_size=3))
BRANDS = st.sampled_from([(), (), ("user1",), ("user2",)])
names = (f"c{number}" for number in count())


def messages_for(warcs, chance):
    messages = [warc.created for warc in warcs]
    messages += [warc.grew(group) for warc in warcs for group in range(len(warc.ends))]
    messages += chance.sample(messages, len(messages) // 4)
    chance.shuffle(messages)
    return messages


def assert_batch_result(either, name, warcs, enriched, brands=NO_BRANDS):
    paths = [warc.path for warc in warcs]
    assert stored_lines(either, name) == batch_lines(paths, brands)
    sizes = {c.id: len(c.posts) for c in build_conversations(read_posts(paths, Tally()))}
    with closing(open_store(either)) as store:
        shelf = Shelf(store, name)
        assert sorted((t.root, t.size) for t in shelf.all_threads()) == sorted(sizes.items())
        assert list(shelf.news()) == []
    in_order = sorted(enriched, key=lambda message: message.version)
    told = {message.id: message.enrichments["size_of_conversation"] for message in in_order}
    assert sizes.items() <= told.items()


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(files=FILES.filter(bool), brands=st.lists(BRANDS, min_size=4), seed=st.integers(0, 99))
def test_any_order_duplication_and_split(either, files, brands, seed):
    name, chance = next(names), random.Random(seed)
    named = list(zip(files[:4], brands, strict=False))
    warcs = [
        MadeWarc(either.home, age, *groups, collection=name, brands=specs)
        for age, (groups, specs) in enumerate(named)
    ]
    updates, enriched = Heard(), Heard()
    with (
        ThreadBuilder(either, updates) as builder,
        Enricher(either, enriched, NO_BRANDS, []) as enricher,
    ):
        for message in messages_for(warcs, chance):
            builder.handle(message)
            chance.shuffle(updates)
            while updates and chance.random() < 0.5:
                enricher.handle(updates.pop())
        for update in updates:
            enricher.handle(update)
    latest = next((specs for _, specs in reversed(named) if specs), ())
    assert_batch_result(either, name, warcs, enriched, Brands.from_specs(latest))


def test_several_workers_at_once(either, monkeypatch):
    monkeypatch.setattr(indexing, "_SMALL_COMMIT", 4)
    chance = random.Random(1)

    def group():
        ids = (chance.randint(2, 300) for _ in range(12))
        return [tweet(i, chance.choice([None, i - 1, i // 2, i // 2, i + 7]), i % 5) for i in ids]

    warcs = [MadeWarc(either.home, age, group(), group()) for age in range(20)]
    messages, enriched = iter(messages_for(warcs, chance)), Heard()

    def work(_):
        with (
            Enricher(either, enriched, NO_BRANDS, []) as enricher,
            ThreadBuilder(either, lambda key, update: enricher.handle(update)) as builder,
        ):
            for message in messages:
                builder.handle(message)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert_batch_result(either, "c", warcs, enriched)


def test_a_growing_thread_is_not_read_again_for_each_warc(settings, monkeypatch):
    size, step = 3000, 50
    shapes = {
        "star": [tweet(i, 1 if i > 1 else None) for i in range(1, size)],
        "chain": [tweet(i, i - 1) for i in range(1, size)],
        "backwards": [tweet(i, i - 1) for i in reversed(range(1, size))],
    }
    loaded, members = [], Shelf.members
    monkeypatch.setattr(
        Shelf, "members", lambda *given: loaded.append(found := members(*given)) or found
    )
    monkeypatch.setattr("stook_services.pipeline._SLOW_SECONDS", 0)
    monkeypatch.setattr("stook_services.pipeline._REST_FACTOR", 10**6)
    for name, lines in shapes.items():
        loaded.clear()
        groups = (lines[start : start + step] for start in range(0, size, step))
        warcs = [MadeWarc(settings.home, n, g, collection=name) for n, g in enumerate(groups)]
        with InProcess(settings, NO_BRANDS, []) as pipeline:
            for warc in warcs:
                pipeline.publish("warc_created", warc.created)
        assert sum(map(len, loaded)) < 2 * size
        assert stored_lines(settings, name) == batch_lines(warc.path for warc in warcs)
