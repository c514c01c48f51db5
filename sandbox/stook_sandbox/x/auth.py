"""Bearer tokens and OAuth 1.0a signatures."""

import hmac
from base64 import b64encode
from collections.abc import Mapping
from typing import Literal
from urllib.parse import quote, unquote
from urllib.request import parse_http_list, parse_keqv_list

from stook_sandbox.web import Request, Response
from stook_sandbox.x import errors

Kind = Literal["app", "user"]

# Dummies, distinctive enough to search any output for.
CREDENTIALS = {
    "consumer_key": "SandboxConsumerKey7Qm2Vd9x",
    "consumer_secret": "SandboxConsumerSecret4Hn8Rw3Kp6Zt1Bc5Yf0Lg7Js2Xe9M",
    "access_token": "1000000001-SandboxAccessToken5Tg8Nq2Wz6Dk3Pv9Hb4Rc",
    "access_token_secret": "SandboxAccessSecret8Fy3Mj6Cs1Ux5Ea9Gw2Zr7Kd4Q",
    "bearer_token": "AAAAAAAAAAAAAAAAAAAAASandboxBearerToken6Lp1Xv8Bn3Sh7Jq4Ym9Tc2Wf5Dz0Rk8Gu3Ne",
}


def authenticate(request: Request, credentials: Mapping[str, str]) -> Kind:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and value == credentials["bearer_token"]:
        return "app"
    if scheme.lower() == "oauth":
        if _is_signed(request, value, credentials):
            return "user"
        if errors.is_legacy(request):
            raise errors.legacy(401, 32, "Could not authenticate you.")
    raise errors.unauthorized(request)


def issue_token(request: Request, credentials: Mapping[str, str]) -> Response:
    pair = f"{credentials['consumer_key']}:{credentials['consumer_secret']}"
    if request.headers.get("Authorization") != f"Basic {b64encode(pair.encode()).decode()}":
        raise errors.legacy(403, 99, "Unable to verify your credentials")
    if (request.query | request.form).get("grant_type") != "client_credentials":
        raise errors.legacy(403, 170, "Missing required parameter: grant_type")
    return Response.json({"token_type": "bearer", "access_token": credentials["bearer_token"]})


def _is_signed(request: Request, header: str, credentials: Mapping[str, str]) -> bool:
    """Check an HMAC-SHA1 signature (RFC 5849) against the URL that the request was sent to."""
    try:
        given = parse_keqv_list(parse_http_list(header))
    except (ValueError, IndexError):
        return False
    oauth = {name: unquote(value) for name, value in given.items() if name != "realm"}
    signature = oauth.pop("oauth_signature", None)
    pairs = [*oauth.items(), *request.query_pairs, *request.form_pairs]
    parameters = "&".join(map("=".join, sorted((_escape(k), _escape(v)) for k, v in pairs)))
    host = request.headers.get("Host", "").lower().removesuffix(":443")
    base = "&".join(map(_escape, [request.method, f"https://{host}{request.path}", parameters]))
    key = "&".join(_escape(credentials[k]) for k in ("consumer_secret", "access_token_secret"))
    return (
        oauth.get("oauth_consumer_key") == credentials["consumer_key"]
        and oauth.get("oauth_token") == credentials["access_token"]
        and signature == b64encode(hmac.digest(key.encode(), base.encode(), "sha1")).decode()
    )


def _escape(text: str) -> str:
    return quote(text, safe="")
