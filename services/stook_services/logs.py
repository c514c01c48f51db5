"""Logs on standard error: readable on a terminal, JSON lines otherwise, and free of secrets."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

import msgspec

from stook_archive.redaction import Secrets
from stook_archive.settings import Settings
from stook_messages.errors import StookError

_OURS = ("stook", "stook_services", "stook_harvesters", "stook_analysis", "stook_archive")
# These log credentials or whole requests. What goes wrong in them reaches us as an exception.
_SILENCED = ("twarc", "oauthlib", "requests_oauthlib", "warcprox", "urllib3", "pika", "pymongo")
_SECRET_NAME = re.compile(r"(SECRET|TOKEN|PASSWORD|KEY)$", re.IGNORECASE)
_URL_USER = re.compile(r"://[^\s/]*@")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_subject: ContextVar[str | None] = ContextVar("subject", default=None)
_secrets: ContextVar[tuple[str, ...]] = ContextVar("secrets", default=())


def configure_logging(settings: Settings, *, debug: bool = False, style: str | None = None) -> None:
    """For entry points only. STOOK_LOG_FORMAT is `text` or `json`."""
    default = style or ("text" if sys.stderr.isatty() else "json")
    style = settings.variables.get("STOOK_LOG_FORMAT", "").strip().lower() or default
    if style not in ("text", "json"):
        raise StookError("STOOK_LOG_FORMAT must be text or json")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings, as_json=style == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.DEBUG if debug else logging.INFO)
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


@contextmanager
def log_context(subject: str | None, secrets: Iterable[str] = ()) -> Iterator[None]:
    """Name a harvest or export in this thread's log lines, and hide its credentials."""
    subject_token, secrets_token = _subject.set(subject), _secrets.set(tuple(secrets))
    try:
        yield
    finally:
        _subject.reset(subject_token)
        _secrets.reset(secrets_token)


def redact(text: str, settings: Settings) -> str:
    """Hide passwords in URLs, secret variables and the credentials of `log_context`."""
    variables = (value for name, value in settings.variables.items() if _SECRET_NAME.search(name))
    secrets = Secrets()
    secrets.add(*variables, *_secrets.get())
    return secrets.scrub_text(_URL_USER.sub("://", text))


def printable(text: str) -> str:
    """Text that cannot steer a terminal or pass for another line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings, *, as_json: bool) -> None:
        super().__init__()
        self._settings = settings
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        message = printable(redact(record.getMessage(), self._settings))
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        trace_lines = [printable(line) for line in redact(trace, self._settings).splitlines()]
        subject = printable(_subject.get() or "")
        if self._as_json:
            fields = {
                "time": time.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "id": subject,
                "message": message,
                "exception": "\n".join(trace_lines),
            }
            return msgspec.json.encode({key: text for key, text in fields.items() if text}).decode()
        about = f"[{subject}] " if subject else ""
        line = f"{time:%Y-%m-%d %H:%M:%S}Z {record.levelname.lower():7} {about}{message}"
        return "\n".join([line, *trace_lines])
