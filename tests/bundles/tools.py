import json
import logging
import os
import signal
from unittest import mock

from click.testing import CliRunner

from stook.commands.bundle import command
from stook_messages.errors import StookError

CONFIG = """\
- race: Owls
  year: 2031
  candidates:
  - name: Ada O'Neil
    search: [barn]
  - name: Bo
    search: [tawny]
"""
KEYS = [
    *["id", "text", "date", "fav", "rtc", "u", "uid", "ufol", "hashtags", "rt_id", "rt_text"],
    *["rt_date", "rt_fav", "rt_rtc", "rt_u", "rt_uid", "rt_ufol", "candidate", "qs"],
]
FIRST_ID = 1294030472427835393


def run_name(number):
    return f"2020-08-{number:02}-00-00-00-000000_run"


def tweet(number, text="hoot", user=1, tags=(), **more):
    return {
        "id": FIRST_ID + number,
        "id_str": str(FIRST_ID + number),
        "created_at": f"Thu Aug 13 21:58:{number % 60:02} +0000 2020",
        "text": text,
        "favorite_count": 1,
        "retweet_count": 2,
        "user": {"id": user, "screen_name": f"User{user}", "followers_count": 3},
        "entities": {"hashtags": [{"text": tag} for tag in tags]},
    } | more


class Folder:
    """A bundle, whose commands run in this process unless `process` is called."""

    def __init__(self, root, stook, monkeypatch):
        self.root, self.stook = root, stook
        root.mkdir()
        monkeypatch.chdir(stook.folder)
        self.configure(CONFIG)

    def configure(self, text):
        (self.root / "config.yaml").write_text(text)

    def __call__(self, *args, expect=0):
        """Gives all that was printed."""
        numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
        handlers = {number: signal.getsignal(number) for number in numbers}
        with (
            mock.patch.dict(os.environ, self.stook.env, clear=True),
            mock.patch.object(logging.root, "handlers", []),
            mock.patch("stook_services.logs.configure_logging"),
        ):
            result = CliRunner().invoke(command, [*map(str, args), str(self.root)])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if not isinstance(result.exception, StookError | SystemExit | None):
            raise result.exception
        text = result.output + str(result.exception or "")
        assert result.exit_code == expect, text
        return text

    def process(self, *args, **options):
        return self.stook("bundle", *args, self.root, **options)

    def add_page(self, run, query, tweets, slug="owls"):
        folder = self.root / "raw" / slug / run_name(run)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"2020-08-01-00-00-00-{len(list(folder.iterdir())):06}.json"
        newest = max((one["id_str"] for one in tweets if "id_str" in one), default="0")
        metadata = {"query": query, "max_id_str": newest}
        path.write_text(json.dumps({"statuses": tweets, "search_metadata": metadata}, indent=4))
        return path

    def paths(self, pattern):
        return sorted(self.root.glob(pattern))

    def contents(self, pattern):
        return {path: path.read_bytes() for path in self.paths(pattern) if path.is_file()}

    def rows(self, slug="*"):
        files = self.paths(f"pruned/{slug}/*_run.json")
        return [row for path in files for row in json.loads(path.read_bytes())]

    def ids(self, slug="*"):
        return sorted(str(row["id"]) for row in self.rows(slug))
