"""The long-lived token: from the config, or bought with the temporary one and kept owner-only."""

import hashlib
import time
from datetime import UTC, datetime

import msgspec

from stook_archive.files import make_folder, replacing
from stook_archive.ledger import Progress
from stook_harvesters.problems import Fatal, SeedInvalid
from stook_harvesters.sources import Job
from stook_harvesters.sources.facebook.graph import Graph
from stook_messages.errors import StookError
from stook_messages.harvest import Credentials
from stook_messages.wire import Notice

WARNING_SECONDS = 14 * 86400


class _Kept(msgspec.Struct):
    token: str
    expires_at: int | None = None
    version: int = 1


def user_token(job: Job, graph: Graph, given: Credentials) -> str:
    kept = _Kept(given.stable_access_token or "", int(given.stable_access_token_expires_at or 0))
    has_expired = kept.expires_at and kept.expires_at < time.time()
    if given.temp_access_token and (has_expired or not kept.token):
        kept = _exchanged(job, graph, given)
    job.channel.secrets.add(kept.token)
    if kept.expires_at and kept.expires_at < time.time() + WARNING_SECONDS:
        day = f"{datetime.fromtimestamp(kept.expires_at, UTC):%Y-%m-%d}"
        text = (
            f"The Facebook token is good only until {day}: give a new temp_access_token, "
            "and remove any stable_access_token"
        )
        job.loop.commit(Progress(warnings=[Notice("login_expiring", text)]))
    return kept.token


def _exchanged(job: Job, graph: Graph, given: Credentials) -> _Kept:
    # Named after the temporary token, so that a new one is exchanged at once.
    name = hashlib.sha256(f"{given.app_id} {given.temp_access_token}".encode()).hexdigest()[:24]
    path = job.settings.home / "tokens" / f"facebook-{name}.json"
    if path.exists():
        try:
            return msgspec.json.decode(path.read_bytes(), type=_Kept)
        except msgspec.DecodeError:
            raise StookError(f"{path} is damaged: give a new temp_access_token") from None
    params = {
        "grant_type": "fb_exchange_token",
        "client_id": given.app_id,
        "client_secret": given.app_secret,
        "fb_exchange_token": given.temp_access_token,
    }
    try:
        granted = graph.grant("oauth/access_token", params)
    except SeedInvalid as refusal:
        raise Fatal("bad_credentials", f"check app_id and app_secret ({refusal})") from None
    if not granted.access_token:
        raise Fatal("bad_credentials", "Facebook gave no token for the temporary one")
    expires_at = int(time.time()) + granted.expires_in if granted.expires_in else None
    kept = _Kept(granted.access_token, expires_at)
    make_folder(job.settings.home)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with replacing(path, mode=0o600) as file:
        file.write(msgspec.json.encode(kept))
    return kept
