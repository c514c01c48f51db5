"""The README, the docs and each command's help stay true."""

import re
import shlex
import subprocess
import sys
from itertools import takewhile

import click
import pytest

from stook.cli import stook as root
from stook_sandbox import Sandbox, demo
from tests.support import ROOT
from tests.tools.posts import lines, post

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"stook": [], "smet-collect": ["bundle"]}


def commands(command=root, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def invocations(script):
    """The arguments of each use of the command in some lines of shell."""
    for line in script.replace("\\\n", " ").splitlines():
        if re.search(r"\b(stook|smet-collect) ", line):
            words = shlex.shlex(line, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            words = list(words)
            for index, word in enumerate(words):
                if word in PROGRAMS:
                    rest = takewhile(
                        lambda w: w[0] not in "|&;<>" if w else True, words[index + 1 :]
                    )
                    yield [*PROGRAMS[word], *rest]


def check_usage(arguments):
    """Raises for an unknown command or option. Values are not converted: files may be absent."""
    command, context = root, None
    while True:
        context = click.Context(command, parent=context, **command.context_settings)
        _, arguments, _ = command.make_parser(context).parse_args(list(arguments))
        if not isinstance(command, click.Group):
            assert not arguments, "too many arguments"
        if not arguments:
            return
        _, command, arguments = command.resolve_command(context, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_example_uses_commands_and_options_that_exist():
    scripts = [script for page in PAGES for script in blocks(page, "sh")]
    scripts += [(command.help or "").partition("Example")[2] for _, command in commands()]
    used = [arguments for script in scripts for arguments in invocations(script)]
    assert len(used) > 100
    for arguments in used:
        check_usage(arguments)
    with pytest.raises(click.UsageError):
        check_usage(["threads", "--no-such-option"])


def test_every_command_has_an_example():
    assert [path for path, command in commands() if path and "Example" not in command.help] == []


def test_the_first_examples_run_as_written(stook, tmp_path):
    (stook.folder / "tweets.jsonl").write_text(lines(post(0, "ann", mentions=["AcmeAir"])))
    (stook.folder / "brands.csv").write_text("AcmeAir\n")
    names = ["README.md", "docs/getting-started.md", "docs/cases.md", "docs/recovery.md"]
    scripts = "".join(script for name in names for script in blocks(ROOT / name, "sh"))
    chosen = [line for line in scripts.splitlines() if re.match(r"stook (?!serve)", line)]
    program = f'set -eo pipefail; stook() {{ {shlex.quote(sys.executable)} -m stook "$@"; }}\n'
    with Sandbox(tmp_path / "sandbox") as sandbox:
        (stook.folder / "ids.txt").write_text(demo.populate(sandbox)[0])
        for account in ("bsky.app", "owls.test"):
            sandbox.bluesky.post(account, "hello")
        here = {"cwd": stook.folder, "env": stook.env | sandbox.variables, "capture_output": True}
        result = subprocess.run(["bash", "-c", program + "\n".join(chosen)], **here)
    assert result.returncode == 0, result.stderr.decode()
    for made in ("posts.xlsx", "owls.xlsx", "owls-bag/bagit.txt", "cases.jsonl", "posts.jsonl"):
        assert (stook.folder / made).stat().st_size
    (example,) = blocks(ROOT / "docs/python.md", "python")
    assert b"1 NO_RESPONSE" in subprocess.run([sys.executable, "-c", example], **here).stdout
