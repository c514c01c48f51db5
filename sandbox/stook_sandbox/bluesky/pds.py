"""Logins and their tokens."""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta

import msgspec

from stook_sandbox.bluesky.world import Account
from stook_sandbox.clock import Clock
from stook_sandbox.web import Json, Refusal, Request

PASSWORD = "sand-b0x0-pass-w0rd"
_LIFETIMES = {"access": timedelta(hours=2), "refresh": timedelta(days=90)}
_LOGIN_LIMITS = ((30, timedelta(minutes=5)), (300, timedelta(days=1)))


class _Login(msgspec.Struct):
    identifier: str
    password: str


def refusal(error: str, message: str, status: int = 400, **headers: str) -> Refusal:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Refusal(status, {"error": error, "message": message}, named)


class Pds:
    def __init__(self, clock: Clock, account: Account, url: Callable[[], str]) -> None:
        self.account = account
        self.logins: list[datetime] = []
        self.tokens: dict[str, tuple[str, datetime]] = {}  # each with its scope and its end
        self._clock = clock
        self._url = url

    def create_session(self, request: Request) -> Json:
        try:
            login = msgspec.json.decode(request.body, type=_Login)
        except msgspec.DecodeError as error:
            raise refusal("InvalidRequest", str(error)) from None
        now = self._clock.now
        for limit, window in _LOGIN_LIMITS:
            if sum(time > now - window for time in self.logins) >= limit:
                wait = str(int(window.total_seconds()))
                raise refusal("RateLimitExceeded", "Rate Limit Exceeded", 429, retry_after=wait)
        self.logins.append(now)
        known = login.identifier.lower() in (self.account.handle, self.account.did)
        if not known or login.password != PASSWORD:
            raise refusal("AuthenticationRequired", "Invalid identifier or password", 401)
        return self._session()

    def refresh_session(self, request: Request) -> Json:
        if not (token := self.checked_token(request, "refresh")):
            raise refusal("AuthMissing", "Authentication Required", 401)
        grace = self._clock.now + _LIFETIMES["access"]
        self.tokens[token] = "refresh", min(self.tokens[token][1], grace)
        return self._session()

    def checked_token(self, request: Request, scope: str = "access") -> str | None:
        if not (token := request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return None
        if token not in self.tokens or self.tokens[token][0] != scope:
            raise refusal("InvalidToken", "Token could not be verified")
        if self.tokens[token][1] <= self._clock.now:
            raise refusal("ExpiredToken", "Token has expired")
        return token

    def _session(self) -> Json:
        session: Json = {"did": self.account.did, "handle": self.account.handle, "active": True}
        for scope, lifetime in _LIFETIMES.items():
            token = session[f"{scope}Jwt"] = f"eyJhbGciOiJIUzI1NiJ9.{secrets.token_urlsafe()}.x"
            self.tokens[token] = scope, self._clock.now + lifetime
        service = {"id": "#atproto_pds", "type": "AtprotoPersonalDataServer"}
        services = [service | {"serviceEndpoint": self._url()}]
        return session | {"didDoc": {"id": self.account.did, "service": services}}
