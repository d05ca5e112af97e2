"""No flag that is given twice drops a value in silence."""

import click
import pytest

from boostgate.cli.group import group, run


def leaves(command, words=()):
    if not isinstance(command, click.Group):
        yield words, command
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from leaves(command.get_command(context, name), (*words, name))


def test_every_flag_of_every_command_keeps_both_values_or_is_refused(capsys):
    n_refused = 0
    for words, command in leaves(group):
        for flag in command.params:
            if not isinstance(flag, click.Option) or flag.multiple:
                continue
            name = flag.opts[0]
            if flag.secondary_opts:
                twice = [name, flag.secondary_opts[0]]
            elif flag.is_flag:
                continue
            else:
                twice = [name, "1", f"--{name[2:].replace('-', '_')}=2"]
            assert run([*words, *twice]) == 2
            message = capsys.readouterr().err
            assert name in message
            assert "not both" in message or "is given 2" in message
            n_refused += 1
    assert n_refused > 100


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare a b --dataset d --param k=1 --param k=2", "--param sets 'k' twice"),
        ("train d.csv --param max-depth=1 --param max_depth=2", "--param sets 'max_depth' twice"),
        ("train d.csv --target y --param max_depth=1 --max-depth 2", "by --param and by its own flag"),
        ("compare a b --dataset absent --target y --target y --json --json", "does not exist"),
        ("compare a b --dataset absent --target --target", "does not exist"),
    ],
)
def test_only_a_value_that_would_be_lost_is_refused(line, message, capsys):
    assert run(line.split()) == 2
    assert message in capsys.readouterr().err
