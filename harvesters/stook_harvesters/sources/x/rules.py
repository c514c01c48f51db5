"""The filtered stream's rules, which X shares among all the programs of a project."""

from collections.abc import Callable, Sequence

import msgspec

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import Transient
from stook_harvesters.sources.x.client import XClient
from stook_harvesters.sources.x.errors import check, parse
from stook_harvesters.streaming.source import Rule, Subscription
from stook_messages.wire import Notice

_PATH = "/2/tweets/search/stream/rules"
_MAX_PAGES = 50


class _Listed(msgspec.Struct):
    """A rule, or an error about one."""

    id: str = ""
    value: str = ""
    title: str = ""
    detail: str = ""
    details: list[str] = []


class _Meta(msgspec.Struct):
    next_token: str | None = None


class _Answer(msgspec.Struct):
    data: list[_Listed] = []
    errors: list[_Listed] = []
    meta: _Meta = msgspec.field(default_factory=_Meta)


_ANSWER = msgspec.json.Decoder(_Answer)


def subscribe(
    client: XClient, wanted: Sequence[Rule], created: dict[str, str], save: Callable[[], None]
) -> Subscription:
    """A rule that is already there is used as it is, and stays if Stook did not create it."""
    present = _present(client)
    for value, rule_id in list(created.items()):
        rule_id = rule_id or present.get(value, "")
        if rule_id in present.values():
            created[value] = rule_id
        else:
            del created[value]
    by_value = {rule.value: rule for rule in reversed(wanted)}
    if spare := [value for value in created if value not in by_value]:
        check(client.post(_PATH, {"delete": {"ids": [created[value] for value in spare]}}))
        for value in spare:
            del created[value]
    known = present | created
    subscription = Subscription({value: known[value] for value in by_value if value in known})
    while missing := [
        rule
        for value, rule in reversed(by_value.items())
        if value not in subscription.routes and value not in subscription.refused
    ]:
        created |= {rule.value: "" for rule in missing}
        save()  # first, so that a crash cannot leave a rule that looks like another program's
        _add(client, missing, created, subscription)
    return subscription


def _present(client: XClient) -> dict[str, str]:
    rules: dict[str, str] = {}
    token = None
    for _ in range(_MAX_PAGES):
        answer = parse(client.get(_PATH, {"pagination_token": token}), _ANSWER)
        rules |= {rule.value: rule.id for rule in answer.data}
        if not (token := answer.meta.next_token):
            break
    return rules


def _add(
    client: XClient, rules: list[Rule], created: dict[str, str], subscription: Subscription
) -> None:
    """One invalid rule can keep X from adding any, so the caller goes on with the rest."""
    answer = _read_addition(client.post(_PATH, {"add": msgspec.to_builtins(rules)}))
    values = [rule.value for rule in rules]
    for value in values:
        del created[value]
    for rule in answer.data:
        subscription.routes[rule.value] = created[rule.value] = rule.id
    for error in answer.errors:
        for value in [error.value] if error.value in values else values:
            if error.title == "DuplicateRule" and error.id and error.value == value:
                subscription.routes[value] = error.id
            elif value not in subscription.routes:
                why = "; ".join(error.details) or error.detail or error.title
                code = "token_" + (error.title or "InvalidRule").replace(" ", "_")
                subscription.refused[value] = Notice(code, f"X refused the rule {value!r}: {why}")
    if not any(value in subscription.routes or value in subscription.refused for value in values):
        raise Transient("bad_answer", "X neither added nor refused the rules")


def _read_addition(reply: Reply) -> _Answer:
    if reply.status in (400, 422):
        try:
            answer = _ANSWER.decode(reply.body)
        except msgspec.DecodeError:
            answer = _Answer()
        if any(error.value for error in answer.errors):
            return answer
    return parse(reply, _ANSWER)
