"""One server: what it holds, how it is set up, and the ways for a test to change both."""

import re
from bisect import insort
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from itertools import count
from typing import TYPE_CHECKING, Literal

from stook_sandbox.mastodon.model import OPEN, Account, Status
from stook_sandbox.mastodon.streaming import Streams

if TYPE_CHECKING:
    from stook_sandbox.mastodon.network import Fediverse

Access = Literal["public", "authenticated", "disabled"]


def id_order(status_id: str) -> tuple[int, str]:
    return len(status_id), status_id


class Instance:
    def __init__(self, network: "Fediverse", number: int, url: Callable[[], str]) -> None:
        self.network = network
        self.token = f"sandbox-mastodon-token-{number}-not-a-secret"
        self.version = (4, 6)
        self.access: dict[str, dict[str, Access]] = {
            feeds: {"local": "public", "remote": "public"}
            for feeds in ("live_feeds", "hashtag_feeds")
        }
        self.needs_login = False  # for every endpoint
        self.streaming_url: str | None = None  # None: its own
        self.web_domain: Instance | None = None  # set, it answers only WebFinger, for that server
        self.next_serial: int | None = None  # set, ids count up from it and tell no time
        # Requests in a window of so many seconds: for all, and for those that page.
        self.limits = {"api": (300, 300.0), "paging": (300, 900.0)}
        self.windows: dict[tuple[str, bool], tuple[float, int]] = {}
        self.streams = Streams(self)
        self.accounts: dict[str, Account] = {}  # its own, by name in lower case
        self.account_ids: dict[Account, str] = {}
        self.ids: dict[Status, str] = {}
        self.statuses: dict[str, Status] = {}
        self.order: list[str] = []  # ids, oldest first
        self._url = url
        self._sequence = count(number * 1000)

    @property
    def url(self) -> str:
        return self._url()

    @property
    def host(self) -> str:
        return self.url.removeprefix("https://")

    def account(self, name: str) -> Account:
        account = self.accounts.setdefault(name.lower(), Account(self, name))
        self.account_id(account)
        return account

    def account_id(self, account: Account) -> str:
        if account not in self.account_ids:
            self.account_ids[account] = str(109_300_000_000_000_000 + next(self._sequence))
        return self.account_ids[account]

    def shows(self, status: Status, logged_in: bool) -> bool:
        """The token's owner follows everyone, and is party to every direct post."""
        is_held = status in self.ids and not status.author.suspended
        return is_held and (logged_in or status.visibility in OPEN)

    def post(
        self,
        name: str,
        text: str = "",
        *,
        reply_to: Status | None = None,
        boost: Status | None = None,
        quote: Status | None = None,
        visibility: str = "public",
        warning: str = "",
        images: int = 0,
        at: datetime | None = None,
        to: "Iterable[Instance] | None" = None,
    ) -> Status:
        """Publish a post, which reaches the servers in `to`: by default, all."""
        with self.network.lock:
            author, created_at = self.account(name), at or self.network.now
            status = Status(author, text, created_at, visibility, reply_to, boost, quote)
            status.warning, status.images = warning, images
            named = (self.accounts.get(one.lower()) for one in re.findall(r"@(\w+)", text))
            replied = [reply_to.author] if reply_to and reply_to.author is not author else []
            status.mentions = list(dict.fromkeys([*replied, *filter(None, named)]))
            if reply_to:
                reply_to.replies.append(status)
            if boost:
                boost.boosts.append(status)
            for server in (self, *(self.network.instances if to is None else to)):
                server.receive(status, created_at)
            return status

    def generate(self, number: int, text: str = "#owls", name: str = "night_watch") -> list[Status]:
        """Posts a millisecond apart, the last of them now."""
        with self.network.lock:
            first = self.network.now - timedelta(milliseconds=number - 1)
            times = (first + timedelta(milliseconds=step) for step in range(number))
            return [self.post(name, f"{text} {step}", at=time) for step, time in enumerate(times)]

    def receive(self, status: Status, at: datetime | None = None) -> None:
        """Take a post in, under an id that tells when it came."""
        with self.network.lock:
            if status in self.ids:
                return
            for inner in filter(None, (status.boosted, status.quoted)):
                self.receive(inner, inner.created_at)
            status_id = self._new_id(at or self.network.now)
            status.id = status.id or status_id
            self.ids[status], self.statuses[status_id] = status_id, status
            self.account_id(status.author)
            insort(self.order, status_id, key=id_order)
            self.streams.offer("update", status)

    def edit(self, status: Status, text: str) -> None:
        with self.network.lock:
            status.text, status.edited_at = text, self.network.now
            for server in self._holders(status):
                server.streams.offer("status.update", status)

    def delete(self, status: Status) -> None:
        with self.network.lock:
            for server in self._holders(status):
                server.streams.offer("delete", status)
                server.order.remove(status_id := server.ids.pop(status))
                del server.statuses[status_id]

    def lift_rate_limits(self) -> None:
        self.limits = dict.fromkeys(self.limits, (10**9, 300.0))

    def _holders(self, status: Status) -> list["Instance"]:
        return [server for server in self.network.instances if status in server.ids]

    def _new_id(self, time: datetime) -> str:
        if self.next_serial is None:
            return str(int(time.timestamp() * 1000) << 16 | next(self._sequence) % 2**16)
        self.next_serial += 1
        return str(self.next_serial - 1)
