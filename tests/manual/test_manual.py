"""The README, the docs and each command's help stay true."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import click
import pytest

from stook.cli import stook as root
from tests.manual.reader import NOT_RUN, PAGES, Reader, blocks, steps
from tests.support import ROOT, clean_environment

PROGRAMS = {"stook": [], "smet-collect": ["bundle"]}


def commands(command=root, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


def invocations(script):
    """The arguments of each use of the command in some lines of shell."""
    for line in script.replace("\\\n", " ").splitlines():
        if re.search(r"\b(stook|smet-collect) ", line):
            words = shlex.shlex(line, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            words = list(words)
            for index, word in enumerate(words):
                if word in PROGRAMS and "localhost" not in words[:index]:  # there, a user's name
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
    found = [step for page in PAGES for block in blocks(page) for step in steps(block)]
    scripts = [step.command for step in found if step.language == "sh"]
    inline = r"`(stook (?!service NAME)[^`]*)`"
    scripts += [span for page in PAGES for span in re.findall(inline, page.read_text())]
    scripts += [(command.help or "").partition("Example")[2] for _, command in commands()]
    used = [arguments for script in scripts for arguments in invocations(script)]
    assert len(used) > 100
    for arguments in used:
        check_usage(arguments)
    with pytest.raises(click.UsageError):
        check_usage(["threads", "--no-such-option"])


def test_every_command_has_an_example():
    assert [path for path, command in commands() if path and "Example" not in command.help] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_with_examples_has_a_test_that_follows_it(page):
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_pages_*.py"))
    name = page.stem.lower().replace("-", "_")
    is_followed = f"def test_{name}(page" in tests
    assert is_followed or not blocks(page)


def test_what_is_not_run_is_in_use_and_names_targets_that_exist():
    lines = [step.command for page in PAGES for block in blocks(page) for step in steps(block)]
    assert all(any(line.startswith(start) for line in lines) for start in NOT_RUN)
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    named = re.findall(r"(?:^|`)make (\w+)", "".join(page.read_text() for page in PAGES), re.M)
    assert set(named) <= set(targets)


@pytest.mark.parametrize(
    "example",
    [
        "```sh\nfalse | cat\n```",
        "```console\n$ echo one\ntwo\n```",
        "```python\nundefined\n```",
        "```yaml\nnever: used\n```",
        "```sh\necho https://unmapped.test/\n```",
    ],
)
def test_a_wrong_example_fails(tmp_path, example):
    (page := tmp_path / "page.md").write_text(example)
    with pytest.raises(AssertionError):
        Reader(page, tmp_path, clean_environment(tmp_path / "home")).finish()
