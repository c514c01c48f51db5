"""The broker login that Social Feed Manager's commands take as arguments."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn
from urllib.parse import quote

from stook_archive.settings import Settings


def restart_without_login(
    arguments: Sequence[str], host: str, user: str, password: str, workdir: str | None
) -> NoReturn:
    """Become `stook ARGUMENTS` with the password in the environment, out of the process list."""
    url = f"amqp://{quote(user, safe='')}:{quote(password, safe='')}@{host}/"
    environment = os.environ | {"STOOK_AMQP_URL": url}
    if workdir and not Settings.load().variables.get("STOOK_HOME"):
        environment["STOOK_HOME"] = os.path.realpath(workdir)
    os.execve(sys.executable, [sys.executable, "-P", "-m", "stook", *arguments], environment)
