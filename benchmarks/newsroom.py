"""A link tracker's collection and a superfan study, for the suites that read them."""

import random
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import fans
from benchmarks.make_corpus import WORDS
from benchmarks.measure import STOOK, run
from stook_archive.collection import Collection
from stook_archive.ledger import Progress
from stook_archive.links.notes import Anchor, Entry, Note, Rendering, Visit, note_record
from stook_archive.settings import Settings
from stook_archive.store.interface import batched
from stook_messages.harvest import HarvestStart

_BEGAN, _SPAN = datetime(2019, 3, 1, tzinfo=UTC), timedelta(days=30)
_NEW_IN_A_POLL = 10
_POLLS_SHOWN = 3
_NOTES_IN_A_WARC = 5000


def story_url(number: int) -> str:
    return f"https://example.org/2019/story-{number}.html"


def write_stories(variables: Mapping[str, str], count: int, seed: int) -> None:
    """The WARCs of the collection `links`. `stook rebuild` puts them in the store."""
    collection = Collection.for_writing(Settings.from_variables(variables), "links")
    harvest = collection.begin_run(HarvestStart(type="feed", id="news"))
    for notes in batched(_notes(count, random.Random(seed)), _NOTES_IN_A_WARC):
        warc = collection.open_warc(harvest)
        warc.append(list(map(note_record, notes)), Progress())
        collection.file_warc(warc)


def _notes(count: int, chance: random.Random) -> Iterator[Note]:
    """Each story is in a feed, has a short link, and moves down the home page until it is gone."""
    shown: list[tuple[str, str]] = []
    for numbers in batched(range(count), _NEW_IN_A_POLL):
        at = _BEGAN + _SPAN * numbers[0] / count
        for number in numbers:
            url, title = story_url(number), " ".join(chance.choices(WORDS, k=8))
            yield Entry(at=at, source="wire", link=url, title=title)
            yield Visit(at=at, hops=(f"https://bit.ly/s{number}", url))
            shown = [(url, title), *shown][: _NEW_IN_A_POLL * _POLLS_SHOWN]
        anchors = tuple(Anchor(*story, 20, 40, 80 * n) for n, story in enumerate(shown))
        yield Rendering(at=at, source="home", url="https://example.org/", anchors=anchors)


def study_fans(variables: Mapping[str, str], folder: Path, posts: int, seed: int) -> float:
    """The study `default`, whose hashtags are t0, t1 and so on. Returns its import's seconds."""
    with (source := folder / "readers.jsonl").open("wb") as file:
        file.writelines(fans.pages(posts, posts // 5, seed))
    (config := folder / "fans.yml").write_text("account: owlnews\nname: default\n")
    imported = run([*STOOK, "import", source, "--collection", "readers"], env=variables)
    run([*STOOK, "fans", "score", "-c", config, "--collection", "readers"], env=variables)
    source.unlink()
    return imported.seconds
