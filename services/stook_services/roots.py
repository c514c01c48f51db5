"""Where a queued message may point."""

from pathlib import Path

from stook_archive.settings import Settings
from stook_messages.errors import BadMessage


def check_path(settings: Settings, path: str) -> None:
    try:
        permitted = settings.permits(Path(path).expanduser())
    except (OSError, RuntimeError, ValueError):
        raise BadMessage(f"the path {path!r} cannot be followed") from None
    if not permitted:
        raise BadMessage(
            f"the path {path!r} is outside STOOK_HOME; add its folder to the workers' "
            "STOOK_DATA_ROOTS"
        )
