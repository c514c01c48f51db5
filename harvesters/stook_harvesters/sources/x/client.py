"""twarc's authentication and requests. Its retries and waits give way to the run loop's."""

import base64
import inspect
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import requests
from twarc import Twarc2, expansions

from stook_archive.settings import Settings
from stook_harvesters.capture.channel import Channel, Reply, Send
from stook_harvesters.credentials import x_credentials
from stook_harvesters.problems import Fatal
from stook_harvesters.sources.x.errors import check
from stook_messages.harvest import Credentials, HarvestStart

POST_PRICE_USD = 0.005
USER_PRICE_USD = 0.010

USER_FIELDS = {"user.fields": ",".join([*expansions.USER_FIELDS, "profile_banner_url"])}
# twarc leaves out `note_tweet`, without which long posts are cut, and asks for the dead `source`.
_POST_FIELDS = [*(name for name in expansions.TWEET_FIELDS if name != "source"), "note_tweet"]
_EXPANSIONS = [*expansions.EXPANSIONS, "referenced_tweets.id.attachments.media_keys"]
V2_FIELDS = {
    "expansions": ",".join(_EXPANSIONS),
    "tweet.fields": ",".join(_POST_FIELDS),
    "media.fields": ",".join(expansions.MEDIA_FIELDS),
    "poll.fields": ",".join(expansions.POLL_FIELDS),
    "place.fields": ",".join(expansions.PLACE_FIELDS),
    **USER_FIELDS,
}
V1_FIELDS = {"tweet_mode": "extended", "include_ext_alt_text": "true"}

_TWARC_HOST = "https://api.twitter.com"
_get_once: Callable[..., requests.Response] = inspect.unwrap(Twarc2.get)

Params = Mapping[str, str | int | None]


def uses_v1(start: HarvestStart) -> bool:
    """Only the original types have v1.1 methods."""
    original = ("search", "user_timeline", "filter", "sample", "lookup")
    return str(start.options.api) == "1.1" and start.type.removeprefix("twitter_") in original


class _Twarc(Twarc2):  # type: ignore[misc]
    def __init__(self, credentials: Credentials, attach: Callable[[requests.Session], None]):
        self._attach = attach
        super().__init__(
            credentials.consumer_key,
            credentials.consumer_secret,
            credentials.access_token,
            credentials.access_token_secret,
            credentials.bearer_token,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        # `connect` makes its session and fetches a token with it in one step.
        if name == "client" and value is not None:
            self._attach(value)
        super().__setattr__(name, value)


class XClient:
    def __init__(
        self, start: HarvestStart, settings: Settings, channel: Channel, app_only: bool = False
    ) -> None:
        """`app_only` is for endpoints that refuse a user's token."""
        self.channel = channel
        self._base = settings.x_url
        self._twarc: _Twarc | None = None
        given = x_credentials(start.credentials, settings)
        key, secret = given.consumer_key, given.consumer_secret
        basic = base64.b64encode(f"{key}:{secret}".encode()).decode() if key and secret else None
        channel.secrets.add(*(getattr(given, name) for name in given.__struct_fields__), basic)
        if app_only:
            given = Credentials(key, secret, bearer_token=given.bearer_token)
        elif uses_v1(start) and key and secret and given.access_token and given.access_token_secret:
            given = Credentials(key, secret, given.access_token, given.access_token_secret)
        self._credentials = given
        for name in ("twarc", "oauthlib", "requests_oauthlib"):  # they log secrets
            logging.getLogger(name).setLevel(logging.WARNING)

    def get(self, path: str, params: Params) -> Reply:
        return self.channel.fetch(self.getter(path, params))

    def post(self, path: str, body: object) -> Reply:
        post = self._connected().client.post
        return self.channel.fetch(partial(post, self._url(path), json=body, stream=True))

    def delete(self, path: str) -> Reply:
        delete = self._connected().client.delete
        return self.channel.fetch(partial(delete, self._url(path), stream=True))

    def getter(self, path: str, params: Params) -> Send:
        return partial(_get_once, self._connected(), self._url(path), params=params, stream=True)

    def form_poster(self, path: str, form: Params) -> Send:
        return partial(self._connected().client.post, self._url(path), data=form, stream=True)

    def identity(self) -> str:
        """The same for every harvest whose requests X counts together."""
        twarc = self._connected()
        return f"{self._base} {twarc.bearer_token or twarc.access_token}"

    def _url(self, path: str) -> str:
        if path.startswith(("/1.1/statuses/filter", "/1.1/statuses/sample")):
            return (self._base or "https://stream.twitter.com") + path
        return (
            self._base or ("https://api.x.com" if path.startswith("/2/") else _TWARC_HOST)
        ) + path

    def _connected(self) -> _Twarc:
        if self._twarc is None:
            twarc = _Twarc(self._credentials, self._attach)
            if token := getattr(twarc.client, "access_token", None):
                # As a plain bearer, the token also works with a base URL that is not https.
                self.channel.secrets.add(token)
                twarc.bearer_token = token
                twarc.connect()
            self._twarc = twarc
        return self._twarc

    def _attach(self, session: requests.Session) -> None:
        token_url = f"{_TWARC_HOST}/oauth2/token"
        ours = (self._base or "https://api.x.com") + "/oauth2/token"
        self.channel.attach(session, lambda url: ours if url == token_url else url)
        if register := getattr(session, "register_compliance_hook", None):
            register("access_token_response", self._check_token)

    def _check_token(self, response: requests.Response) -> requests.Response:
        reply = self.channel.unrecorded(response)
        if reply.status in (400, 401, 403):
            raise Fatal("bad_credentials", "X rejected the consumer key and secret")
        check(reply)
        if b'"access_token"' not in reply.body:
            raise Fatal("bad_credentials", "X gave no token for the consumer key and secret")
        return response
