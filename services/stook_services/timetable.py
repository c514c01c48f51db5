"""When a schedule is due: at an interval, or by a cron expression."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from cronsim import CronSim, CronSimError

from stook_messages.errors import StookError

_UNITS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SPELLINGS = {
    spelling: seconds
    for unit, seconds in _UNITS.items()
    for spelling in (unit[0], unit, f"{unit}s")
} | {"hr": 3600, "hrs": 3600, "min": 60, "mins": 60, "sec": 1, "secs": 1}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *([a-z]+) *"
_LONGEST_SECONDS = 366 * 86400
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Interval(msgspec.Struct, frozen=True, tag="interval", tag_field="kind"):
    seconds: int

    @classmethod
    def parse(cls, text: str) -> "Interval":
        tidy = text.strip().lower()
        parts = re.findall(_PART, tidy) if re.fullmatch(f"(?:{_PART})+", tidy) else []
        if not parts or any(unit not in _SPELLINGS for _, unit in parts):
            raise StookError(f"{text!r} is not an interval such as 90s, 15m, 1h30m, 1d or 2w")
        seconds = round(sum(float(number) * _SPELLINGS[unit] for number, unit in parts))
        if not 1 <= seconds <= _LONGEST_SECONDS:
            raise StookError("an interval must be between 1 second and 366 days")
        return cls(seconds)

    def __str__(self) -> str:
        unit, size = next(item for item in _UNITS.items() if self.seconds % item[1] == 0)
        return f"every {self.seconds // size}{unit[0]}"

    def first(self, now: datetime) -> datetime:
        return now

    def after(self, now: datetime, due: datetime) -> datetime:
        """The first time after `now` that is in step with `due`."""
        step = timedelta(seconds=self.seconds)
        return due + ((now - due) // step + 1) * step


class Cron(msgspec.Struct, frozen=True, tag="cron", tag_field="kind"):
    expression: str
    timezone: str

    @classmethod
    def parse(cls, text: str, timezone: str) -> "Cron":
        fields = _NICKNAMES.get(text.strip().lower(), text).split()
        if len(fields) != 5:  # programs disagree on what a sixth is
            raise StookError(f"{text!r} needs five fields: minute, hour, day, month and weekday")
        cron = cls(" ".join(fields), timezone)
        cron.first(datetime.now(UTC))
        return cron

    def __str__(self) -> str:
        return f"{self.expression} ({self.timezone})"

    def first(self, now: datetime) -> datetime:
        try:
            zone = UTC if self.timezone.upper() == "UTC" else ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise StookError(f"{self.timezone!r} is not a time zone such as Europe/Paris") from None
        try:
            times = (
                time.astimezone(UTC) for time in CronSim(self.expression, now.astimezone(zone))
            )
            # In the hour that repeats each autumn, the first match may be in the past.
            return next(time for time in times if time > now)
        except CronSimError as error:
            raise StookError(f"{self.expression!r} is not a cron expression: {error}") from None
        except StopIteration:
            raise StookError(f"{self.expression!r} matches no date") from None

    def after(self, now: datetime, due: datetime) -> datetime:
        return self.first(now)
