import click
import pytest

from stook import cli
from stook.commands.numbers import Number
from stook.commands.text_table import echo_table


def parameters(command):
    yield from command.params
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from parameters(command.get_command(context, name))


def test_a_table_is_aligned_and_cannot_steer_a_terminal(capsys):
    echo_table([["NAME", "N", "WHY"], ["a\x1b[0m", "100%", ""], ["é\u200d", "", "%s\nb"]])
    assert capsys.readouterr().out.splitlines() == [
        "NAME      N     WHY",
        "a\\x1b[0m  100%",
        "é\u200d              %s\\nb",
    ]


def test_no_option_takes_nan_for_a_number(stook):
    kinds = [one.type for one in parameters(cli.stook) if "float" in one.type.name]
    assert kinds and all(isinstance(kind, Number) for kind in kinds)
    assert "not a number" in stook("fans", "follow", "--budget", "nan", expect=2).stderr


@pytest.mark.parametrize("command", ["pool", "score"])
def test_an_input_is_not_overwritten(stook, command):
    (path := stook.folder / "posts.csv").write_text(text := "t_id,t_text\n616115346622296064,hi\n")
    said = stook("fans", command, "--posts", "posts.csv", "-o", path, expect=2).stderr
    assert "overwrite an input" in said and path.read_text() == text
