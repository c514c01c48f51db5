"""Calls to the AppView: direct, or through the account's own server where there is a login."""

from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from stook_archive.ledger import Cursor, Progress
from stook_harvesters.capture.channel import Reply
from stook_harvesters.credentials import bluesky_credentials
from stook_harvesters.problems import Fatal
from stook_harvesters.sources import Job
from stook_harvesters.sources.bluesky.answers import error_of, parse
from stook_harvesters.sources.bluesky.login import Login, Tokens, bearer

SEARCH = "app.bsky.feed.searchPosts"

Params = Mapping[str, str | int | Sequence[str] | None]


class _Identity(msgspec.Struct):
    did: str


_IDENTITY = msgspec.json.Decoder(_Identity)


class Client:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._http = job.channel.session()
        keys = bluesky_credentials(job.start.credentials, job.settings)
        self._login = keys and Login(keys, job.settings, job.channel, self._http)
        self._tokens: Tokens | None = None
        self._resolved: dict[str, str | None] = {}

    def get(self, method: str, params: Params) -> Reply:
        if not self._login:
            # The cached host does not serve searches.
            host = "api.bsky.app" if method == SEARCH else "public.api.bsky.app"
            return self._get(self._job.settings.bluesky_url or f"https://{host}", method, params)
        for renew in (False, True):
            if renew or not self._tokens:
                self._tokens = self._login.tokens(refused=self._tokens)
            reply = self._get(self._tokens.server, method, params, bearer(self._tokens.access))
            error = error_of(reply)
            if reply.status != 401 and error.error not in ("ExpiredToken", "InvalidToken"):
                return reply
        raise Fatal("bad_credentials", f"Bluesky refuses a new login's token: {error}")

    def did_of(self, actor: str) -> str | None:
        """The account that has a handle now."""
        if actor.startswith("did:"):
            return actor
        if actor not in self._resolved:
            fetch = partial(self.get, "com.atproto.identity.resolveHandle", {"handle": actor})
            self._resolved[actor], reply = self._job.loop.ask(fetch, _resolved_did)
            self._job.loop.commit(Progress(), reply)
        return self._resolved[actor]

    def followed_did(self, actor: str) -> str | None:
        """The account that had a handle when this collection first asked: handles change hands."""
        key = f"bluesky handle {actor}"
        if known := self._job.loop.journal.cursor(key):
            return known.newest
        if (did := self.did_of(actor)) and did != actor:
            self._job.loop.commit(Progress(cursors={key: Cursor(seed=actor, newest=did)}))
        return did

    def _get(
        self, server: str, method: str, params: Params, headers: dict[str, str] | None = None
    ) -> Reply:
        url = f"{server}/xrpc/{method}"
        send = partial(self._http.get, url, params=params, headers=headers, stream=True)
        return self._job.channel.fetch(send)


def _resolved_did(reply: Reply) -> str | None:
    return None if reply.status == 400 else parse(reply, _IDENTITY).did
