"""particle.yml in all its forms, as start messages."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stook_analysis.links.stories import DEFAULT_COLLECTION
from stook_archive.files import read_text
from stook_archive.links.rules import check_rules
from stook_archive.links.urls import canonical_url
from stook_archive.tables import read_rows
from stook_archive.yaml_files import read_yaml
from stook_messages.errors import BadMessage, StookError
from stook_messages.harvest import Credentials, HarvestStart, LinkRules, Options, Seed
from stook_messages.wire import Ref
from stook_services.links.section import ParticleConfigException, Section

TASKS = ("twitter", "facebook", "bluesky", "mastodon", "rssfeeds", "promopages")

_GLOBAL = ("bucket", "newsroom_timezone", "content_regexes", "short_regexes", "collection")
_X_KEYS = ("consumer_key", "consumer_secret", "access_token", "access_token_secret", "bearer_token")
_LIST = ("owner", "list_owner", "screen_names", "list_screen_names", "limit")
_FACEBOOK_KEYS = (
    *("app_id", "app_secret", "temp_access_token"),
    *("stable_access_token", "stable_access_token_expires_at"),
)
_FACEBOOK = ("pages", "page_limit", "insights_pages", "insights_limit", "insights_metrics")
_NAME = re.compile(
    r"(?:https?://(?:\w+\.)?(?:twitter|x)\.com/)?@?([0-9]{1,19}|\w{1,15})/?", re.ASCII
)
_HEADINGS = ("screen_name", "screen_names", "screen name", "username", "handle", "user_id", "id")

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Config:
    collection: str
    rules: LinkRules
    starts: dict[str, list[HarvestStart]]  # by task

    def chosen(self, tasks: str | Iterable[str] | None) -> list[HarvestStart]:
        """By default, those of every section that the config has."""
        names = tasks.split(",") if isinstance(tasks, str) else list(tasks or ())
        names = [name.strip().lower() for name in names if name.strip()] or list(self.starts)
        for name in names:
            if name not in self.starts:
                have = ", ".join(self.starts) or "none"
                raise ParticleConfigException(f"the config has no task {name!r}; it has {have}")
        if not names:
            raise ParticleConfigException(f"the config needs one of {', '.join(TASKS)}")
        return [start for name in dict.fromkeys(names) for start in self.starts[name]]

    @property
    def sources(self) -> set[str]:
        """The names that events go under."""
        prefixes = {task: f"{task}_" for task in TASKS} | {"rssfeeds": "", "promopages": ""}
        return {
            f"{prefixes[task]}{seed.id}"
            for task, starts in self.starts.items()
            for start in starts
            for seed in start.seeds
        }


def load_config(source: ConfigSource) -> Config:
    """From a YAML or JSON file, or a dict."""
    try:
        top, folder = _open(source)
        top = top.with_keys("global", *TASKS, strict=True)
        settings = top.section("global").with_keys(*_GLOBAL)
        builder = _Builder(settings, folder)
        given = (task for task in TASKS if top.value.get(task))
        starts = {task: getattr(builder, task)(top.section(task)) for task in given}
    except StookError as error:
        raise ParticleConfigException(str(error)) from None
    return Config(builder.collection, builder.rules, starts)


def _open(source: ConfigSource) -> tuple[Section, Path]:
    if isinstance(source, Mapping):
        return Section(source, lambda *keys: "the config"), Path()
    path = Path(source).expanduser()
    try:
        if path.suffix.lower() == ".json":
            return Section(json.loads(read_text(path)), lambda *keys: str(path)), path.parent
        file = read_yaml(path)
    except OSError as error:
        raise StookError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise StookError(f"{path}, line {getattr(error, 'lineno', 1)}: not JSON") from None
    return Section(file.value, lambda *keys: f"{path}, line {file.line(*keys)}"), path.parent


class _Builder:
    """A method for each task."""

    def __init__(self, settings: Section, folder: Path) -> None:
        self._folder = folder
        self.collection = settings.text("collection") or DEFAULT_COLLECTION
        if "content_regexes" not in settings.value:
            raise settings.error("needs `content_regexes`; [] accepts every link")
        self.rules = LinkRules(
            content_regexes=tuple(settings.texts("content_regexes")),
            short_regexes=tuple(settings.texts("short_regexes")),
            bucket=settings.number("bucket"),
            newsroom_timezone=settings.required("newsroom_timezone"),
        )
        try:
            check_rules(self.rules)
        except BadMessage as error:
            raise settings.error(f"has a bad {error}") from None

    def twitter(self, section: Section) -> list[HarvestStart]:
        section = section.with_keys(*_X_KEYS, "lists", "list_slug", *_LIST)
        lists = section.section("lists") if section.value.get("lists") else None
        named = (
            {slug: lists.section(slug).with_keys(*_LIST) for slug in lists.value} if lists else {}
        )
        if slug := section.text("list_slug"):
            named[slug] = section
        if not named:
            raise section.error("needs `lists`, or a `list_slug`")
        seeds = []
        for slug, one in named.items():
            owner = one.text("list_owner") or one.text("owner") or section.text("list_owner")
            if not (owner or slug.isdecimal()):
                raise one.error("needs an `owner`")
            token = {
                "list": f"{owner}/{slug}" if owner else slug,
                "members": self._members(one),
                "limit": one.number("limit", section.number("limit", 200)),
            }
            seeds.append(Seed(id=slug, token=token))
        return [self._start("twitter", "twitter_list", seeds, _credentials(section, _X_KEYS))]

    def facebook(self, section: Section) -> list[HarvestStart]:
        section = section.with_keys(*_FACEBOOK_KEYS, *_FACEBOOK)
        own = {page.lower() for page in section.texts("insights_pages")}
        listed = [*section.texts("insights_pages"), *section.texts("pages")]
        seeds = []
        for page in {page.lower(): page for page in listed}.values():
            token: dict[str, Any] = {"page": page, "limit": section.number("page_limit", 100)}
            if page.lower() in own:
                token |= {"insights": True, "insights_limit": section.number("insights_limit", 200)}
                if metrics := section.texts("insights_metrics"):
                    token["metrics"] = metrics
            seeds.append(Seed(id=page, token=token))
        if not seeds:
            raise section.error("needs `pages`")
        credentials = _credentials(section, _FACEBOOK_KEYS)
        return [self._start("facebook", "facebook_page", seeds, credentials)]

    def bluesky(self, section: Section) -> list[HarvestStart]:
        section = section.with_keys("accounts", "limit", "identifier", "password")
        login = _credentials(section, ("identifier", "password"))
        seeds, first = _accounts(section), section.number("limit", 200)
        return [self._start("bluesky", "bluesky_user_timeline", seeds, login, first)]

    def mastodon(self, section: Section) -> list[HarvestStart]:
        section = section.with_keys("accounts", "limit", "access_token")
        login = _credentials(section, ("access_token",))
        seeds, first = _accounts(section), section.number("limit", 200)
        return [self._start("mastodon", "mastodon_user_timeline", seeds, login, first)]

    def rssfeeds(self, section: Section) -> list[HarvestStart]:
        seeds = []
        for name, value in section.value.items():
            if isinstance(value, Mapping):
                feed = section.section(name).with_keys("feed_url", "full_text", "feed_text")
                full_text = feed.flag("full_text", feed.flag("feed_text", False))
                token = {"url": _url(feed, "feed_url"), "full_text": full_text}
            else:
                token = {"url": _url(section, name), "full_text": False}
            seeds.append(Seed(id=name, token=token))
        return [self._start("rssfeeds", "feed", seeds)]

    def promopages(self, section: Section) -> list[HarvestStart]:
        seeds = [Seed(id=name, token=_url(section, name)) for name in section.value]
        return [self._start("promopages", "promo_page", seeds)]

    def _start(
        self,
        task: str,
        kind: str,
        seeds: list[Seed],
        credentials: Credentials | None = None,
        first_posts: int | None = None,
    ) -> HarvestStart:
        return HarvestStart(
            type=kind,
            id=f"{self.collection}-{task}",
            seeds=tuple(seeds),
            options=Options(links=self.rules, first_posts=first_posts),
            credentials=credentials,
            collection=Ref(id=self.collection),
        )

    def _members(self, section: Section) -> list[str]:
        key = "screen_names" if "screen_names" in section.value else "list_screen_names"
        given = section.value.get(key)
        if isinstance(given, str) and (key == "screen_names" or not _NAME.fullmatch(given.strip())):
            places = Path(given).expanduser(), self._folder / given
            if not (path := next((place for place in places if place.is_file()), None)):
                raise section.error(f"names the file {given}, which is not there", key)
            return _names_in(path)
        names = []
        for name in section.texts(key):
            if not (found := _NAME.fullmatch(name)):
                raise section.error(f"has {name[:40]!r}, which is no screen name or id", key)
            names.append(found[1])
        return names


def _names_in(path: Path) -> list[str]:
    names = []
    for number, (line, cells) in enumerate(read_rows(read_text(path), path)):
        text = " ".join(filter(None, cells))
        if number == 0 and text.lower() in _HEADINGS:
            continue
        if not (found := _NAME.fullmatch(text)):
            raise StookError(f"{path}, line {line}: {text[:40]!r} is not one screen name or id")
        names.append(found[1])
    if not names:
        raise StookError(f"{path} holds no screen names")
    return names


def _accounts(section: Section) -> list[Seed]:
    if not (names := section.texts("accounts")):
        raise section.error("needs `accounts`")
    return [Seed(id=name, token=name) for name in dict.fromkeys(n.lstrip("@") for n in names)]


def _credentials(section: Section, names: Iterable[str]) -> Credentials | None:
    """With none in the config, they come from the environment."""
    values = {name: section.text(name) for name in names}
    return Credentials(**values) if any(values.values()) else None


def _url(section: Section, key: str) -> str:
    if not canonical_url(url := section.required(key)):
        raise section.error("must be an http or https URL", key)
    return url
