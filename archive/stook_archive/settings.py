"""Settings, from the environment or a `.env` file. A message can never set them."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from stook_archive.files import read_text
from stook_messages.errors import StookError


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    home: Path
    data_roots: tuple[Path, ...] = ()
    amqp_url: str | None = None
    mongo_url: str | None = None
    x_url: str | None = None
    bluesky_url: str | None = None
    jetstream_url: str | None = None
    facebook_url: str | None = None
    ca_bundle: Path | None = None
    allow_hosts: frozenset[str] = frozenset()
    offline: bool = False
    min_free_mb: int | None = None
    stall_seconds: int | None = None
    # Every variable as it was read, for credentials and for child processes.
    variables: Mapping[str, str] = {}

    def __repr__(self) -> str:  # URLs and variables hold passwords
        return f"Settings(home={self.home!r}, ...)"

    @classmethod
    def load(cls) -> "Settings":
        """Read `.env` in the working directory, then the environment, which wins."""
        return cls.from_variables({**_dotenv(Path(".env")), **os.environ})

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> "Settings":
        def text(name: str) -> str | None:
            return variables.get(name, "").strip() or None

        def number(name: str) -> int | None:
            value = text(name)
            if value is not None and not value.isdecimal():
                raise StookError(f"{name} must be a whole number")
            return None if value is None else int(value)

        def url(name: str, *other_schemes: str) -> str | None:
            value = text(name)
            schemes = (*other_schemes, "https://", "http://")
            if value and not value.startswith(schemes):
                raise StookError(f"{name} must begin with {' or '.join(schemes)}")
            return value and value.rstrip("/")

        def listed(name: str) -> list[str]:
            return [item.strip() for item in (text(name) or "").split(",") if item.strip()]

        roots = [root for item in listed("STOOK_DATA_ROOTS") for root in item.split(os.pathsep)]
        bundle = text("STOOK_CA_BUNDLE")
        offline = (text("STOOK_OFFLINE") or "0").lower()
        return cls(
            home=_path(text("STOOK_HOME") or "stook-data"),
            data_roots=tuple(_path(root) for root in roots if root),
            amqp_url=text("STOOK_AMQP_URL"),
            mongo_url=text("STOOK_MONGO_URL"),
            x_url=url("STOOK_X_URL"),
            bluesky_url=url("STOOK_BLUESKY_URL"),
            jetstream_url=url("STOOK_JETSTREAM_URL", "wss://", "ws://"),
            facebook_url=url("STOOK_FACEBOOK_URL"),
            ca_bundle=_path(bundle) if bundle else None,
            allow_hosts=frozenset(host.lower() for host in listed("STOOK_ALLOW_HOSTS")),
            offline=offline not in ("0", "false", "no", "off"),
            min_free_mb=number("STOOK_MIN_FREE_MB"),
            stall_seconds=number("STOOK_STALL_SECONDS"),
            variables=dict(variables),
        )

    @property
    def base_urls(self) -> list[str]:
        urls = self.x_url, self.bluesky_url, self.jetstream_url, self.facebook_url
        return [url for url in urls if url]

    def permits(self, path: Path) -> bool:
        """Whether a queued message may point at `path`, once links are followed."""
        resolved = path.resolve()
        return any(resolved.is_relative_to(root) for root in (self.home, *self.data_roots))


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    import io

    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path, max_mb=1)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:  # dotenv would skip it, and the default would take its place
            written, line = binding.original
            line += written.removesuffix(written.lstrip()).count("\n")
            raise StookError(f"{path}, line {line}: expected NAME=value, with any quote closed")
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value is not None}
