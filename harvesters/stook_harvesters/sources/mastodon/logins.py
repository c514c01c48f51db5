"""Access tokens, each tied to the one server that it may be sent to."""

import re
from collections.abc import Iterable

from stook_archive.settings import Settings
from stook_harvesters.sources.mastodon.addresses import server_of
from stook_messages.errors import BadMessage, StookError
from stook_messages.harvest import Credentials

_STORED = re.compile(r"(MASTODON_\w*)ACCESS_TOKEN")
HOW_TO_LOG_IN = "set MASTODON_INSTANCE and MASTODON_ACCESS_TOKEN, or `credentials.access_token`"


def tokens_by_server(
    given: Credentials | None, settings: Settings, servers: Iterable[str]
) -> dict[str, str]:
    """The stored tokens, and the message's own for the one server that its seeds name."""
    tokens = {}
    for name, value in settings.variables.items():
        if (found := _STORED.fullmatch(name)) and value.strip():
            partner = f"{found[1]}INSTANCE"
            try:
                server = server_of(settings.variables.get(partner, ""))
            except BadMessage:
                raise StookError(f"{partner} must name the server that issued {name}") from None
            tokens[server] = _checked(value, name)
    # A token with a secret is X's.
    if given and not given.access_token_secret and (token := (given.access_token or "").strip()):
        if len(named := set(servers)) > 1:
            raise BadMessage("with `credentials`, every seed must be on the token's own server")
        tokens |= dict.fromkeys(named, _checked(token, "`credentials.access_token`"))
    return tokens


def _checked(token: str, place: str) -> str:
    if not (token.strip().isascii() and token.strip().isprintable()):
        raise StookError(f"{place} holds a character that no token has")
    return token.strip()
