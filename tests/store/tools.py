"""Made-up posts, WARCs that hold them, and the batch result to compare the store with."""

import json
from datetime import UTC, datetime, timedelta
from itertools import accumulate

from stook_analysis.brands import Brands
from stook_analysis.enrichments import enrich
from stook_analysis.lines import conversation_line
from stook_analysis.stored import stored_conversations
from stook_analysis.threads import build_conversations
from stook_archive.reading import Tally, read_posts
from stook_archive.warc_writer import warc_record
from stook_messages.harvest import HarvestRef, Warc, WarcCreated, WarcGrew
from stook_messages.wire import Ref

START = datetime(2020, 1, 1, tzinfo=UTC)
NO_BRANDS = Brands()


def tweet(number, parent=None, user=1, second=None, text="owls"):
    time = START + timedelta(seconds=number if second is None else second)
    fields = {
        "created_at": f"{time:%a %b %d %H:%M:%S +0000 %Y}",
        "id_str": str(number),
        "text": text,
        "user": {"id_str": str(user), "screen_name": f"user{user}"},
        "in_reply_to_status_id_str": parent and str(parent),
        "entities": {"user_mentions": []},
    }
    return json.dumps(fields).encode() + b"\n"


def response(body, url="https://api.twitter.com/1.1/search/tweets.json", status=200, headers=b""):
    head = b"HTTP/1.1 %d X\r\nContent-Type: application/json\r\n%b\r\n" % (status, headers)
    kind = "application/http;msgtype=response"
    return warc_record("response", head + body, kind, headers={"WARC-Target-URI": url})


class MadeWarc:
    """One response for each group of lines. A higher `age` is a later file."""

    def __init__(self, folder, age, *groups, collection="c", brands=(), kind="twitter_search"):
        records = [response(b"".join(group)) for group in groups]
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{collection}-{age}.warc.gz"
        self.path.write_bytes(b"".join(records))
        self.ends = list(accumulate(map(len, records)))
        self._time = START + timedelta(minutes=age)
        self._about = {
            "harvest": HarvestRef(id="h", type=kind),
            "collection": Ref(id=collection),
            "brands": brands,
        }

    @property
    def created(self):
        warc = Warc("w", str(self.path), "", self.ends[-1], self._time)
        return WarcCreated(warc=warc, collection_set=Ref(id="s"), **self._about)

    def grew(self, group):
        start, end = [0, *self.ends][group : group + 2]
        return WarcGrew(str(self.path), f"{self.path}.open", start, end, self._time, **self._about)


def batch_lines(paths, brands=NO_BRANDS):
    conversations = build_conversations(read_posts(list(paths), Tally()))
    return [conversation_line(each, enrich(each, brands)) for each in conversations]


def stored_lines(settings, collection="c"):
    return list(stored_conversations(settings, collection, enriched=True))


def stored(settings, collection="c"):
    return [json.loads(line) for line in stored_lines(settings, collection)]


class Heard(list):
    """A `publish` that keeps the messages."""

    def __call__(self, key, message):
        self.append(message)
