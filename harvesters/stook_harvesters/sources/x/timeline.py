"""`twitter_user_timeline` and `twitter_user_timeline_2`: look accounts up, then read each."""

import re
from dataclasses import dataclass
from functools import partial

import msgspec

from stook_archive.history import History
from stook_archive.ledger import Progress
from stook_harvesters.capture.channel import Reply
from stook_harvesters.source import Feed
from stook_harvesters.sources import Job
from stook_harvesters.sources.x.client import USER_FIELDS, USER_PRICE_USD, XClient, uses_v1
from stook_harvesters.sources.x.errors import Error, error_of, parse
from stook_harvesters.sources.x.feeds import (
    SfmState,
    V1Feed,
    V2Feed,
    account_refusal,
    v1_reason,
    v2_reason,
)
from stook_messages.harvest import Seed
from stook_messages.seed_file import token_text

_BATCH = 100
# X serves the newest 3,200 posts, less those that are withheld or deleted.
_NEAR_THE_CAP = 3000
_NAME = re.compile(r"(?:(?:https?://)?(?:\w+\.)?(?:twitter|x)\.com/)?@?(\w{1,15})(?:[/?].*)?", re.A)


class _User(msgspec.Struct):
    id: int | str
    username: str = ""
    screen_name: str = ""
    protected: bool | None = False

    @property
    def name(self) -> str:
        return self.username or self.screen_name


class _Users(msgspec.Struct):
    data: list[_User] = []
    errors: list[Error] = []


_V2_USERS = msgspec.json.Decoder(_Users)
_V1_USERS = msgspec.json.Decoder(list[_User])


@dataclass(frozen=True)
class _Account:
    seed_id: str
    name: str  # as the seed spells it, if it does
    uid: str  # from the seed, or from an earlier harvest
    named_by: str  # "uid" or "token", which begins its warnings' codes

    @property
    def key(self) -> str:
        return f"x account {self.uid or self.name.lower()}"

    def is_well_formed(self) -> bool:
        return bool(
            re.fullmatch("[0-9]{1,19}", self.uid) if self.uid else _NAME.fullmatch(self.name)
        )


def collect(job: Job) -> None:
    client = XClient(job.start, job.settings, job.channel)
    state = SfmState(job.loop.journal.collection.folder)
    known = _ids_from_earlier_runs(job)
    accounts = [_account(seed, known) for seed in job.start.seeds]
    accounts.sort(key=lambda account: job.loop.last_checked(_feed_key(account.uid)))
    done = job.loop.journal.is_done
    pending = [a for a in accounts if not done(a.key) and not done(_feed_key(a.uid))]
    # Look-ups are billed, so a run that resumes does not repeat them.
    unchecked = [a for a in pending if not done(_readable_key(a.uid))]
    checked = [(a, a.uid) for a in pending if done(_readable_key(a.uid))]

    def sweep(readable: list[tuple[_Account, str]]) -> None:
        for account, uid in readable:
            feed = _feed(job, client, account, uid)
            feed.inherited = state.cursor(account.seed_id, f"timeline.{uid}")
            job.loop.sweep(feed)

    sweep(checked)
    for first in range(0, len(unchecked), _BATCH):
        job.loop.remaining()
        sweep(_look_up(job, client, unchecked[first : first + _BATCH]))


def _name_in(seed: Seed) -> str:
    text = "" if seed.token is None else token_text(seed.token)
    found = _NAME.fullmatch(text)
    return found[1] if found else text


def _account(seed: Seed, known: dict[str, str]) -> _Account:
    name, uid = _name_in(seed), str(seed.uid or "").strip()
    return _Account(
        str(seed.id), name, uid or known.get(name.lower(), ""), "uid" if uid else "token"
    )


def _ids_from_earlier_runs(job: Job) -> dict[str, str]:
    """So that a seed with only a name follows its account through a rename."""
    return {
        _name_in(seed).lower(): run.progress.uids[str(seed.id)]
        for run in job.loop.journal.collection.look_up(History.runs_with_uids)
        if run.start.type.startswith("twitter_user_timeline")
        for seed in run.start.seeds
        if str(seed.id) in run.progress.uids
    }


def _look_up(job: Job, client: XClient, accounts: list[_Account]) -> list[tuple[_Account, str]]:
    """The accounts that can be read, with their ids. The others get warnings."""
    found: dict[str, _User | str] = {}
    by_id = [a.uid for a in accounts if a.uid and a.is_well_formed()]
    by_name = [a.name.lower() for a in accounts if not a.uid and a.is_well_formed()]
    ask = _ask_v1 if uses_v1(job.start) else _ask_v2
    for values, are_ids in ((by_id, True), (by_name, False)):
        if values:
            answers = ask(job, client, list(dict.fromkeys(values)), are_ids)
            found |= {f"{are_ids} {value}": answer for value, answer in answers.items()}
    readable, news = [], Progress()
    for account in accounts:
        user = found.get(f"{bool(account.uid)} {account.uid or account.name.lower()}", "not_found")
        if isinstance(user, _User):
            if account.named_by == "token":
                news.uids[account.seed_id] = str(user.id)
            if user.name != account.name:
                news.token_updates[account.seed_id] = user.name
            if not user.protected:
                readable.append((account, str(user.id)))
                news.done.append(_readable_key(str(user.id)))
                continue
        reason = user if isinstance(user, str) else "unauthorized"
        refusal = account_refusal(account.named_by, reason, account.name or account.uid)
        job.loop.refuse(account.seed_id, refusal, done=account.key)
    job.loop.commit(news)
    return readable


def _ask_v2(job: Job, client: XClient, values: list[str], ids: bool) -> dict[str, _User | str]:
    path, name = ("/2/users", "ids") if ids else ("/2/users/by", "usernames")
    fetch = partial(client.get, path, {name: ",".join(values), **USER_FIELDS})
    users, reply = job.loop.ask(fetch, partial(parse, decoder=_V2_USERS))
    job.loop.commit(Progress(cost_usd=len(users.data) * USER_PRICE_USD), reply)
    reasons = {str(error.value).lower(): v2_reason(error) for error in users.errors}
    return {**reasons, **_indexed(users.data, ids)}


def _ask_v1(job: Job, client: XClient, values: list[str], ids: bool) -> dict[str, _User | str]:
    def read_users(reply: Reply) -> list[_User]:
        return [] if reply.status == 404 else parse(reply, _V1_USERS)

    def read_reason(reply: Reply) -> str:
        if reply.status == 404 or 63 in error_of(reply).codes:
            return v1_reason(reply)
        parse(reply, msgspec.json.Decoder(_User))
        return "unknown_error"

    name = "user_id" if ids else "screen_name"
    fetch = partial(client.get, "/1.1/users/lookup.json", {name: ",".join(values)})
    users, reply = job.loop.ask(fetch, read_users)
    job.loop.commit(Progress(), reply)
    found: dict[str, _User | str] = {**_indexed(users, ids)}
    for value in values:
        if value not in found:  # only a single look-up says why
            fetch = partial(client.get, "/1.1/users/show.json", {name: value})
            found[value], reply = job.loop.ask(fetch, read_reason)
            job.loop.commit(Progress(), reply)
    return found


def _indexed(users: list[_User], ids: bool) -> dict[str, _User]:
    return {str(user.id) if ids else user.name.lower(): user for user in users}


def _readable_key(uid: str) -> str:
    return f"x readable {uid}"


def _feed_key(uid: str) -> str:
    return f"x timeline {uid}"


def _feed(job: Job, client: XClient, account: _Account, uid: str) -> Feed:
    feed: V1Feed | V2Feed
    key, seed_id = _feed_key(uid), account.seed_id
    if uses_v1(job.start):
        path, params = "/1.1/statuses/user_timeline.json", {"user_id": uid}
        feed = V1Feed(key=key, seed_id=seed_id, client=client, path=path, params=params, most=200)
    else:
        path = f"/2/users/{uid}/tweets"
        feed = V2Feed(key=key, seed_id=seed_id, client=client, path=path, params={})
        feed.fewest, feed.token_name = 5, "pagination_token"
    feed.account, feed.depth = account.named_by, _NEAR_THE_CAP
    return feed
