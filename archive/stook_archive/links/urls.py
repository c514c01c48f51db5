"""The many spellings of one URL, and the key that they share. Nothing here uses the network."""

import re
import string
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from stook_archive.redaction import redact_url
from stook_messages.errors import BadMessage
from stook_messages.harvest import LinkRules

MAX_URL_LENGTH = 4096

_SHORT_HOSTS = re.compile(
    r"(?:1url\.com|abcn\.ws|adf\.ly|aje\.io|amzn\.to|ap(?:ne\.ws|ple\.co)|bbc\.in|bit\.(?:do|ly)"
    r"|bitly\.com|bloom\.bg|buff\.ly|cbsn\.ws|cli\.gs|cnb\.cx|cnn\.it|cutt\.ly|db\.tt|dlvr\.it"
    r"|econ\.st|fb\.me|feedproxy\.google\.com|flip\.it|fxn\.ws|goo\.gl|gu\.com|hubs\.l[iy]|ht\.ly"
    r"|huff\.to|ift\.tt|is\.gd|j\.mp|lat\.ms|lnkd\.in|n\.pr|nbcnews\.to|nyti\.ms|ow\.ly|po\.st"
    r"|on\.(?:ft\.com|wsj\.com|mash\.to)|politi\.co|propub\.li|rb\.gy|rebrand\.ly|reut\.rs"
    r"|shar\.es|shorturl\.at|snip\.ly|snipurl\.com|spr\.ly|su\.pr|t\.co|t\.ly|tcrn\.ch|ti\.me"
    r"|tiny\.(?:cc|one)|tinyurl\.com|tr\.im|trib\.al|v\.gd|wapo\.st|wp\.me|x\.co|youtu\.be|zpr\.io)"
)
_TRACKING = re.compile(
    r"(?:(?:utm|at|ns|pk|mtm|fb_action)_[^=]*|fbclid|gclid|dclid|gbraid|wbraid|msclkid|twclid|yclid"
    r"|igsh(?:id)?|mc_[ce]id|_ga|_gl|_hs(?:enc|mi)|mkt_tok|ref_(?:src|url)|fb_(?:ref|source)|smid"
    r"|smtyp|cmpid|cmp|ocid|ncid|xtor|wt\.mc_id|__twitter_impression|amp|_amp|amp_js_v|amp_gsa|usqp)"
    r"(?:=.*)?|(?:output|outputtype|format)=amp",
    re.IGNORECASE,
)
_EDITIONS = re.compile(r"^(?:(?:www|m|mobile|amp)\.)+(?=[^.]+\.)")
_AMP_CACHE = re.compile(
    r"https?://(?:(?:www\.)?google\.[a-z.]{2,6}/amp|(?:[\w-]+\.)?cdn\.ampproject\.org/[cv])/(s/)?(.+)"
)
_AMP_PATH = re.compile(r"^/amp(?=/.)|(?<=.)/amp(?:\.html)?/?$|\.amp(?=\.html$|$)")
_SHIMS = ("l.facebook.com", "lm.facebook.com")
_PATH_PARAMETERS = re.compile(r";[^/]*$")
_ADDRESS_AS_VALUE = re.compile(r"=(?:https?:/)?/[^&]*", re.IGNORECASE)
_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")
_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))


def unwrap(url: str) -> str:
    """The address inside an AMP cache's or Facebook's own."""
    url = url.strip()
    if (parts := _split(url)) and parts.hostname in _SHIMS:
        url = parse_qs(parts.query).get("u", [url])[0]
    if cached := _AMP_CACHE.fullmatch(url):
        url = f"http{'s' if cached[1] else ''}://{cached[2]}"
    return url


def canonical_url(url: str) -> str | None:
    """A URL without its fragment, tracking and AMP marks. None if it is no http(s) URL."""
    if not (parts := _split(redact_url(unwrap(url)))):
        return None
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    path = _AMP_PATH.sub("", _PATH_PARAMETERS.sub("", parts.path)) or "/"
    kept = sorted(item for item in parts.query.split("&") if item and not _TRACKING.fullmatch(item))
    return f"{parts.scheme}://{host}{path}{'?' if kept else ''}{'&'.join(kept)}"


def url_key(canonical: str) -> str:
    """What a canonical URL shares with its http, www, mobile and percent-encoded forms."""
    parts = urlsplit(canonical)
    rest = parts.path.rstrip("/") + (f"?{parts.query}" if parts.query else "")
    return _EDITIONS.sub("", parts.netloc) + _ESCAPES.sub(_unescaped, rest)


def slug(url: str) -> str:
    """particle's name for a story. It ignores the host, so nothing is joined on it."""
    path = parts.path if (parts := _split(url)) else url
    return "-".join(path.translate(_PUNCTUATION).strip().removesuffix("html").split()).lower()


def is_front_page(canonical: str) -> bool:
    parts = urlsplit(canonical)
    return parts.path == "/" and not parts.query


class Matcher:
    """Which links are stories and which are short, by one set of rules."""

    def __init__(self, rules: LinkRules | None = None) -> None:
        rules = rules or LinkRules()
        self._content = _compiled(rules.content_regexes, "content_regexes")
        self._short = _compiled(rules.short_regexes, "short_regexes")
        self.canonical = lru_cache(maxsize=2**14)(self._canonical)

    def is_short(self, url: str) -> bool:
        if not (parts := _split(url := unwrap(url))):
            return False
        known = _SHORT_HOSTS.fullmatch((parts.hostname or "").removeprefix("www."))
        return bool(known) or any(pattern.search(url) for pattern in self._short)

    def is_content(self, url: str) -> bool:
        """With no content regexes, every link that is not short is."""
        if not (canonical := self.canonical(url)):
            return False
        if not self._content:
            return not self.is_short(url)
        return self._matches(canonical) or self._matches(unwrap(url).partition("#")[0])

    def is_wanted(self, url: str) -> bool:
        return self.is_content(url) or self.is_short(url)

    def key(self, url: str) -> str | None:
        canonical = self.canonical(url)
        return canonical and url_key(canonical)

    def story_among(self, hops: Sequence[str], declared: str | None) -> str | None:
        """The last content URL on a link's way, so that a login or front page joins nothing."""
        for url in [*filter(None, [declared]), *reversed(hops)]:
            canonical = self.canonical(url)
            if canonical and self.is_content(url) and not is_front_page(canonical):
                return canonical
        return None

    def _canonical(self, url: str) -> str | None:
        if not (canonical := canonical_url(url)):
            return None
        bare = canonical.partition("?")[0]
        return bare if not is_front_page(bare) and self._matches(bare) else canonical

    def _matches(self, url: str) -> bool:
        """A regex that names the www edition also takes in the bare and mobile ones."""
        scheme, _, rest = url.partition("://")
        plain = _EDITIONS.sub("", rest)
        spellings = {url, f"{scheme}://{plain}", f"{scheme}://www.{plain}"}
        return any(_finds(pattern, each) for pattern in self._content for each in spellings)


def _finds(pattern: re.Pattern[str], url: str) -> bool:
    """A login or share button has a story's address in its query, and is not that story."""
    page, mark, query = url.partition("?")
    if query and "=" not in pattern.pattern:
        url = page + mark + _ADDRESS_AS_VALUE.sub("=", query)
    return bool(pattern.search(url))


def _compiled(patterns: Sequence[str], field: str) -> list[re.Pattern[str]]:
    try:
        # A leading `.*` changes no search's result, and makes it quadratic.
        return [re.compile(re.sub(r"^\.\*(?![?+*{])", "", pattern)) for pattern in patterns]
    except re.error as error:
        raise BadMessage(f"`{field}`: {error.pattern!r} is not a regex: {error.msg}") from None


def _split(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url[:MAX_URL_LENGTH])
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts if usable and len(url) <= MAX_URL_LENGTH else None


def _unescaped(escapes: re.Match[str]) -> str:
    try:
        text = unquote(escapes[0], errors="strict")
    except UnicodeDecodeError:
        return escapes[0].upper()
    return "".join(f"%{ord(each):02X}" if each in "%/?#&=+;" else each for each in text)
