"""Requests to the Graph API, and its errors, which go by their codes and not by HTTP's."""

import hmac
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

import msgspec
import requests

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import Fatal, RateLimited, SeedInvalid, Transient
from stook_harvesters.sources import Job
from stook_harvesters.sources.parsing import UNREADABLE, read_answer

VERSION = "v27.0"
_THROTTLED = (4, 17, 32, 613, 80001)
_T = TypeVar("_T")

Params = Mapping[str, str | int | None]


class BadField(SeedInvalid):
    """A field or metric that Facebook does not have, or no longer has."""


class TooMuch(Transient):
    """Worth another try with a smaller page."""


class _Error(msgspec.Struct):
    message: str = ""
    code: int = 0
    error_subcode: int = 0


class _Failure(msgspec.Struct):
    error: _Error


class _Granted(msgspec.Struct):
    access_token: str | None = None
    expires_in: int | None = None


class Graph:
    def __init__(self, job: Job, session: requests.Session, app_secret: str | None) -> None:
        self._job, self._session, self._app_secret = job, session, app_secret
        version = job.settings.variables.get("STOOK_FACEBOOK_VERSION") or VERSION
        self._base = f"{job.settings.facebook_url or 'https://graph.facebook.com'}/{version}"

    def get(self, path: str, params: Params, token: str) -> Reply:
        url, signed = f"{self._base}/{path}", self._signed(params, token)
        return self._job.channel.fetch(partial(self._session.get, url, params=signed, stream=True))

    def grant(self, path: str, params: Params, token: str | None = None) -> _Granted:
        """Ask for a token. Neither the request nor its answer is recorded."""
        signed = self._signed(params, token) if token else params
        bodies = []

        def fetch() -> Reply:
            response = self._session.get(f"{self._base}/{path}", params=signed, stream=True)
            reply = self._job.channel.unrecorded(response)
            bodies.append(response.content)  # the reply's own has known secrets blanked
            return reply

        decoder = msgspec.json.Decoder(_Granted)
        self._job.loop.ask(fetch, partial(parse, decoder=decoder))
        granted = decoder.decode(bodies[-1])
        self._job.channel.secrets.add(granted.access_token)
        return granted

    def _signed(self, params: Params, token: str) -> dict[str, Any]:
        proof = None
        if self._app_secret:
            proof = hmac.digest(self._app_secret.encode(), token.encode(), "sha256").hex()
        self._job.channel.secrets.add(token, proof)
        return {**params, "access_token": token, "appsecret_proof": proof}


def parse(reply: Reply, decoder: msgspec.json.Decoder[_T]) -> _T:
    if reply.status != 200:
        raise _problem(reply)
    return read_answer(decoder, reply.body, "Facebook")


def _problem(reply: Reply) -> Exception:
    try:
        error = msgspec.json.decode(reply.body, type=_Failure).error
    except UNREADABLE:
        return Transient("platform_unavailable", f"Facebook answered HTTP {reply.status}")
    code, said = error.code, f"code {error.code}: {error.message[:300]}"
    if code in _THROTTLED:
        usage = reply.headers.get("x-business-use-case-usage", "")
        minutes = re.findall(r'"estimated_time_to_regain_access": *(\d{1,6})', usage)
        return RateLimited(60 * max([1, *map(int, minutes)]))
    if code in (102, 190):
        return Fatal("bad_credentials", f"login needed: give a new temp_access_token ({said})")
    if code in (1, 2, 341):
        return (TooMuch if code == 1 else Transient)("platform_unavailable", f"Facebook: {said}")
    if code == 10 or 200 <= code < 300:
        return SeedInvalid("token_unauthorized", f"the token lacks a permission ({said})")
    if code == 100 and error.error_subcode == 33:
        return SeedInvalid("token_not_found", f"the Page is missing or hidden ({said})")
    return (BadField if code in (12, 100) else SeedInvalid)("bad_request", f"Facebook: {said}")
