import shlex
import tomllib
from pathlib import Path

import pytest

from stook_archive.extras import needs_extra

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(("extra", "packages"), PROJECT["optional-dependencies"].items())
def test_the_advice_installs_the_extras_packages_and_never_the_name_stook(extra, packages):
    command = needs_extra("this", extra).partition(": ")[2]
    assert shlex.split(command) == ["pip", "install", *sorted(packages)]
