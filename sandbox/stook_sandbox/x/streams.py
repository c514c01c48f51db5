"""API v2's streams, their rules and their connections."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import msgspec

from stook_sandbox.web import Json, Refusal, Request, Response
from stook_sandbox.x import errors
from stook_sandbox.x.envelope import Envelope
from stook_sandbox.x.hub import Piece, Stream
from stook_sandbox.x.model import Post, first_id_at, timestamp
from stook_sandbox.x.parameters import ID, Parameters
from stook_sandbox.x.project import Project
from stook_sandbox.x.rules import Rule
from stook_sandbox.x.shape import Shape, read_shape
from stook_sandbox.x.world import span

_REPLAY = ("backfill_minutes", "start_time", "end_time")
_RECOVERY = timedelta(hours=24)


class _NewRule(msgspec.Struct):
    value: str
    tag: str | None = None


class _Deletion(msgspec.Struct):
    ids: list[str] = []
    values: list[str] = []


class _Change(msgspec.Struct, forbid_unknown_fields=True):
    add: list[_NewRule] = []
    delete: _Deletion | None = None


def filtered(x: Project, request: Request) -> Response:
    # Stream parameters keep their old names in both vocabularies.
    given, shape = read_shape(request, _REPLAY, "tweet")
    if not x.rulebook.listed():
        detail = "You must define rules prior to connecting to the stream."
        issue = {"connection_issue": "RuleConfigurationIssue"}
        raise Refusal(
            409, errors.problem("streaming-connection", "ConnectionException", detail, **issue)
        )

    def line(post: Post) -> bytes | None:
        rules = x.rulebook.matching(post)
        return as_line(_message(x, shape, post) | {"matching_rules": rules}) if rules else None

    return _connect(x, request, given, line)


def sample(x: Project, request: Request) -> Response:
    if not x.enterprise:
        raise errors.client_forbidden()
    given, shape = read_shape(request, ["backfill_minutes"], "tweet")
    return _connect(x, request, given, lambda post: as_line(_message(x, shape, post)))


def list_rules(x: Project, request: Request) -> Response:
    given = Parameters(request, ("ids", "max_results", "pagination_token"))
    size = given.number("max_results", 1, 1000, default=1000)
    token = given.values.get("pagination_token", "0" * 16)
    if not re.fullmatch("[0-9a-f]{16}", token):
        raise errors.bad_page_token(request)
    rules = x.rulebook.listed()
    if "ids" in given.values:
        ids = given.items("ids", ID, most=1000)
        rules = [rule for rule in rules if rule["id"] in ids]
    start = int(token, 16)
    page = rules[start : start + size]
    meta = {"sent": timestamp(x.now), "result_count": len(page)}
    if start + size < len(rules):
        meta["next_token"] = f"{start + size:016x}"
    return Response.json({"data": page, "meta": meta} if page else {"meta": meta})


def change_rules(x: Project, request: Request) -> Response:
    given = Parameters(request, ("dry_run", "delete_all"))
    dry_run = given.flag("dry_run")
    if given.flag("delete_all"):
        change = _Change(delete=_Deletion([rule["id"] for rule in x.rulebook.listed()]))
    else:
        change = _read_change(request)
    if change.delete:
        reply = x.rulebook.delete(change.delete.ids, change.delete.values, dry_run=dry_run)
    else:
        wanted = [Rule(rule.value, rule.tag) for rule in change.add]
        reply = x.rulebook.add(wanted, x.rule_cap, dry_run=dry_run)
    reply["meta"]["sent"] = timestamp(x.now)
    return Response.json(reply, 201 if "data" in reply and not dry_run else 200)


def close_all(x: Project, request: Request) -> Response:
    problem = errors.problem(
        "operational-disconnect",
        "operational-disconnect",
        "This stream has been disconnected for operational reasons.",
        disconnect_type="ForceDisconnect",
    )
    streams = [stream for stream in x.hub.open if stream.endpoint.startswith("/2/")]
    for stream in streams:
        stream.push([Piece(as_line({"errors": [problem]}))])
        x.hub.end(stream, clean=True)
    return Response.json({"data": {"successful_kills": len(streams), "failed_kills": 0}})


def as_line(message: Json) -> bytes:
    return msgspec.json.encode(message) + b"\r\n"


def _read_change(request: Request) -> _Change:
    if request.headers.get_content_type() != "application/json":
        raise errors.invalid({}, "Requests with bodies must have content-type of application/json.")
    try:
        change = msgspec.json.decode(request.body, type=_Change)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise errors.invalid({}, f"Invalid JSON: {error}") from None
    if bool(change.add) == bool(change.delete and change.delete != _Deletion()):
        raise errors.invalid({}, "Exactly one of either 'add' or 'delete' must be specified.")
    return change


def _message(x: Project, shape: Shape, post: Post) -> Json:
    envelope = Envelope(x.world, shape, x.vocabulary)
    envelope.add_post(post)
    return envelope.body() | {"data": envelope.data[0]}


def _connect(
    x: Project, request: Request, given: Parameters, line: Callable[[Post], bytes | None]
) -> Response:
    missed = _replayed(x, given)
    if not x.hub.has_room(request.path):
        raise errors.too_many_connections()

    def charge(posts: int) -> bool:
        if x.credits == 0:
            return False
        x.bill(posts)
        return True

    stream = Stream(request.path, line, charge)
    for post in missed:
        stream.offer(post)
    x.hub.join(stream)
    if "end_time" in given.values:
        x.hub.end(stream, clean=True)
    return Response(stream=partial(x.hub.serve, stream))


def _replayed(x: Project, given: Parameters) -> list[Post]:
    """The earlier posts that an Enterprise project asks to be sent first."""
    if not given.values.keys() & _REPLAY:
        return []
    if not x.enterprise:
        raise errors.client_forbidden()
    backfill = timedelta(minutes=given.number("backfill_minutes", 0, 5, default=0))
    start, end = given.time("start_time") or x.now - backfill, given.time("end_time") or x.now
    if start < x.now - _RECOVERY:
        raise given.refuse("start_time", "'start_time' must be within the last 24 hours")
    within = span(x.world.listed, first_id_at(start), first_id_at(end))
    return x.world.listed[within.start : within.stop]
