"""Logins, kept between runs because Bluesky allows an account only 300 a day."""

import hashlib
from contextlib import suppress

import msgspec
import requests

from stook_archive.files import locked, make_folder, replacing
from stook_archive.settings import Settings
from stook_harvesters.capture.channel import Channel, Reply
from stook_harvesters.problems import Fatal
from stook_harvesters.sources.bluesky.answers import error_of, parse
from stook_messages.errors import StookError

FORMAT_VERSION = 1
_ENTRYWAY = "https://bsky.social"
_REFUSED = (400, 401, 403)


class Tokens(msgspec.Struct, frozen=True):
    version: int
    server: str  # the only one that they are sent to
    access: str
    refresh: str


class _Service(msgspec.Struct, rename="camel"):
    id: str = ""
    service_endpoint: object = None


class _Document(msgspec.Struct):
    service: list[_Service] = []


class _Session(msgspec.Struct, rename="camel"):
    access_jwt: str
    refresh_jwt: str
    did_doc: _Document | None = None


_SESSION = msgspec.json.Decoder(_Session)


class Login:
    def __init__(
        self, keys: tuple[str, str], settings: Settings, channel: Channel, http: requests.Session
    ) -> None:
        self._identifier, self._password = keys
        self._gateway = settings.bluesky_url
        self._channel = channel
        self._http = http
        channel.secrets.add(self._password)
        # The password is part of the name, so that a message without it cannot borrow the login.
        salt = f"{self._gateway or _ENTRYWAY} {self._identifier.lower()}".encode()
        name = hashlib.scrypt(self._password.encode(), salt=salt, n=2**12, r=8, p=1, dklen=16)
        self._path = settings.home / "logins" / f"bluesky-{name.hex()}.json"

    def tokens(self, refused: Tokens | None = None) -> Tokens:
        """The kept tokens, or new ones if those are the `refused`."""
        make_folder(self._path.parent.parent)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with locked(self._path.with_suffix(".lock")):
            kept = self._kept()
            if kept and kept != refused:  # another process may have renewed them
                return kept
            fresh = (kept and self._refresh(kept)) or self._log_in()
            with replacing(self._path, mode=0o600) as file:
                file.write(msgspec.json.encode(fresh))
            return fresh

    def _kept(self) -> Tokens | None:
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):
            kept = msgspec.json.decode(self._path.read_bytes(), type=Tokens)
            if kept.version > FORMAT_VERSION:
                raise StookError(f"{self._path} was written by a newer Stook; upgrade to read it")
            self._channel.secrets.add(kept.access, kept.refresh)
            return kept
        return None

    def _refresh(self, old: Tokens) -> Tokens | None:
        url = f"{old.server}/xrpc/com.atproto.server.refreshSession"
        reply = self._read(self._http.post(url, headers=bearer(old.refresh), stream=True))
        return None if reply.status in _REFUSED else self._tokens_in(reply, old.server)

    def _log_in(self) -> Tokens:
        server = self._gateway or _ENTRYWAY
        body = {"identifier": self._identifier, "password": self._password}
        url = f"{server}/xrpc/com.atproto.server.createSession"
        reply = self._read(self._http.post(url, json=body, stream=True))
        if reply.status in _REFUSED:
            text = f"Bluesky refused the login: {error_of(reply)}. Use an app password"
            raise Fatal("bad_credentials", text)
        return self._tokens_in(reply, server)

    def _read(self, response: requests.Response) -> Reply:
        reply = self._channel.unrecorded(response)
        if not response.ok:
            return reply
        return Reply(reply.status, reply.headers, response.content, [], reply.now)  # tokens and all

    def _tokens_in(self, reply: Reply, server: str) -> Tokens:
        session = parse(reply, _SESSION)
        self._channel.secrets.add(session.access_jwt, session.refresh_jwt)
        for service in session.did_doc.service if session.did_doc and not self._gateway else ():
            endpoint = str(service.service_endpoint)
            if service.id.endswith("#atproto_pds") and endpoint.startswith("https://"):
                server = endpoint.rstrip("/")
        return Tokens(FORMAT_VERSION, server, session.access_jwt, session.refresh_jwt)


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
