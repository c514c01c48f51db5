"""`twitter_filter`, `twitter_sample` and `twitter_filter_stream`."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

import msgspec

from stook_harvesters.capture.channel import Channel, Reply, Send
from stook_harvesters.problems import Fatal, Transient
from stook_harvesters.source import Feed
from stook_harvesters.sources import Job
from stook_harvesters.sources.parsing import UNREADABLE, decode_json, read_token
from stook_harvesters.sources.x import rules
from stook_harvesters.sources.x.client import POST_PRICE_USD, V2_FIELDS, XClient, uses_v1
from stook_harvesters.sources.x.errors import Error, check
from stook_harvesters.sources.x.queries import rules_from_filter
from stook_harvesters.sources.x.refill import RefillFeed, post_ids
from stook_harvesters.sources.x.search import recent_search
from stook_harvesters.streaming.held import Held
from stook_harvesters.streaming.run import run_stream
from stook_harvesters.streaming.source import Connection, Line, Rule, StreamSource, Subscription
from stook_messages.errors import BadMessage
from stook_messages.harvest import HarvestStart


class _Filter(msgspec.Struct, forbid_unknown_fields=True):
    track: str = ""
    follow: str = ""
    locations: str = ""
    language: str = ""


class _RuleToken(msgspec.Struct, forbid_unknown_fields=True):
    rule: str = ""
    tag: str = ""


class _Empty(msgspec.Struct, gc=False):
    pass


class _Match(msgspec.Struct, gc=False):
    id: str | int


class _Disconnect(msgspec.Struct):
    reason: str = ""


class _Line(msgspec.Struct, gc=False):
    data: _Empty | None = None
    matching_rules: list[_Match] | None = None
    errors: msgspec.Raw = msgspec.Raw()
    id_str: str | None = None
    limit: _Empty | None = None
    disconnect: _Disconnect | None = None


_LINE = msgspec.json.Decoder(_Line)


def collect(job: Job) -> None:
    run_stream(job, partial(_V1Stream if uses_v1(job.start) else _V2Stream, job))


class _XStream(StreamSource):
    def __init__(self, job: Job, channel: Channel, app_only: bool, stall_seconds: int) -> None:
        self.client = XClient(job.start, job.settings, channel, app_only)
        self.stall_seconds = job.settings.stall_seconds or stall_seconds

    def open(self, send: Send) -> Connection:
        return self.client.channel.stream(send, self.stall_seconds, _refusal)

    def read(self, line: bytes) -> Line:
        try:
            found = decode_json(_LINE, line)
            if found.data is not None or found.id_str:
                matches = found.matching_rules if self.rules else None
                return Line(True, [str(match.id) for match in matches] if matches else None)
            errors = msgspec.json.decode(found.errors or b"[]", type=list[Error])
        except UNREADABLE:
            return Line()  # kept all the same, for the reader to report
        reasons = [error.detail or error.title for error in errors if "disconnect" in error.title]
        if found.disconnect:
            reasons.append(found.disconnect.reason or "no reason given")
        return Line(withheld=found.limit is not None, disconnect=next(iter(reasons), None))


class _V2Stream(_XStream):
    price_usd = POST_PRICE_USD

    def __init__(self, job: Job, channel: Channel) -> None:
        self.rules = _rules(job.start)
        super().__init__(job, channel, app_only=True, stall_seconds=30)  # keep-alives: every 20 s
        self._path = f"/2/tweets/{'search' if self.rules else 'sample'}/stream"
        self._held = Held(job, post_ids)

    def connection_name(self) -> str:
        return f"{self.client.identity()} {self._path}"

    def connect(self) -> Connection:
        return self.open(self.client.getter(self._path, V2_FIELDS))

    def subscribe(
        self, wanted: Sequence[Rule], created: dict[str, str], save: Callable[[], None]
    ) -> Subscription:
        return rules.subscribe(self.client, wanted, created, save) if self.rules else Subscription()

    def refills(self, seed_id: str, start: datetime, end: datetime) -> Sequence[Feed]:
        self._held.look_at(start, end)
        searches = [recent_search(self.client, seed_id, r.value, start, end) for r in self.rules]
        return [
            RefillFeed(**vars(search), held=self._held, is_last=search is searches[-1])
            for search in searches
        ]


class _V1Stream(_XStream):
    def __init__(self, job: Job, channel: Channel) -> None:
        self._form: dict[str, str] = {}
        if job.start.type == "twitter_filter":
            if len(job.start.seeds) > 1:
                raise BadMessage("on API v1.1, twitter_filter takes one seed")
            token = msgspec.structs.asdict(read_token(job.start.seeds[0], _Filter, "track"))
            self._form = {name: value for name, value in token.items() if value}
            if self._form.keys() <= {"language"}:
                raise BadMessage("a filter needs `track`, `follow` or `locations`")
        super().__init__(job, channel, app_only=False, stall_seconds=90)

    def connection_name(self) -> str:
        return f"{self.client.identity()} v1.1 {self._form}"

    def connect(self) -> Connection:
        warnings = {"stall_warnings": "true"}
        if self._form:
            return self.open(
                self.client.form_poster("/1.1/statuses/filter.json", self._form | warnings)
            )
        return self.open(self.client.getter("/1.1/statuses/sample.json", warnings))


def _rules(start: HarvestStart) -> list[Rule]:
    found = []
    for seed in start.seeds:
        if start.type == "twitter_filter":
            token = read_token(seed, _Filter, "track")
            values = rules_from_filter(token.track, token.follow, token.locations, token.language)
            found += [Rule(value, str(seed.id)[:100]) for value in values]
        elif start.type == "twitter_filter_stream":
            rule = read_token(seed, _RuleToken, "rule")
            if not rule.rule:
                raise BadMessage(f"seed {seed.id!r} needs a `rule`")
            found.append(Rule(rule.rule, rule.tag or rule.rule[:100]))
    return found


def _refusal(reply: Reply) -> None:
    if reply.status == 406:
        raise Fatal("harvest_Invalid_Request", "X rejected the filter's terms (HTTP 406)")
    check(reply)
    raise Transient("bad_answer", f"X answered HTTP {reply.status} and no stream")
