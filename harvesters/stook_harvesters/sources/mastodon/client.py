"""Requests to any number of servers, each with its own token or none."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from stook_harvesters.capture.channel import Channel, Reply, Send
from stook_harvesters.problems import Problem, SeedInvalid, SeedRefused
from stook_harvesters.sources import Job
from stook_harvesters.sources.mastodon.addresses import host_of, server_of
from stook_harvesters.sources.mastodon.answers import Status, parse
from stook_harvesters.sources.mastodon.logins import tokens_by_server
from stook_harvesters.sources.mastodon.privacy import OPEN, public_part
from stook_messages.errors import BadMessage
from stook_messages.wire import Notice

_T = TypeVar("_T")
_MAX_REDIRECTS = 5


class Client:
    def __init__(self, job: Job, servers: Iterable[str], channel: Channel | None = None) -> None:
        """`servers` are those that the seeds name."""
        self.job = job
        self.channel = channel or job.channel
        self.tokens = tokens_by_server(job.start.credentials, job.settings, servers)
        self.keeps_private = job.start.options.private_posts
        self.channel.secrets.add(*self.tokens.values())
        self._session = self.channel.session()

    def sender(self, url: str, token: str | None) -> Send:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._session.cookies.clear()
        return partial(self._session.get, url, headers=headers, stream=True, allow_redirects=False)

    def get(
        self,
        server: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        kept: Callable[[bytes], bytes] = bytes,
    ) -> Reply:
        """The reply's body is the whole answer. Its records hold only what may be kept."""
        url = server + path + (f"?{urlencode(params, doseq=True)}" if params else "")
        for _ in range(_MAX_REDIRECTS + 1):
            # Each hop gets the token of its own server, so none follows a redirect elsewhere.
            send = self.sender(url, self.tokens.get(server))
            reply = self.channel.fetch(send, lambda body: kept(self.kept_part(body)))
            try:
                if (onward := reply.redirect(url)) is None:
                    return reply
                url, server = onward, server_of(onward)
            except (ValueError, BadMessage):
                break
        raise SeedInvalid("bad_redirect", f"the redirects of {host_of(server)} lead nowhere")

    def ask(
        self,
        server: str,
        path: str,
        params: Mapping[str, Any] | None,
        decoder: msgspec.json.Decoder[_T],
    ) -> tuple[_T, Reply]:
        """One request on the run loop. The caller commits the reply."""
        read = partial(parse, decoder=decoder, host=host_of(server))
        return self.job.loop.ask(partial(self.get, server, path, params), read)

    def kept_part(self, body: bytes) -> bytes:
        return body if self.keeps_private else public_part(body)

    def kept(self, statuses: Iterable[Status]) -> list[Status]:
        return [one for one in statuses if self.keeps_private or one.visibility in OPEN]

    @contextmanager
    def working_on(self, seed_id: str, done: str) -> Iterator[None]:
        """Seeds are on different servers, so the failure of one must not stop the rest."""
        try:
            yield
        except SeedRefused as refusal:
            self.job.loop.refuse(seed_id, refusal, done)
        except Problem as problem:
            self.job.loop.errors.append(Notice(problem.code, str(problem), seed_id))
