"""Refusing a flag that is given twice, of which Click would keep the last value and say nothing."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import click

_ASSIGNMENT = "NAME=VALUE"  # the metavar of a repeatable flag that sets each name once


def refuse_repeats(command: click.Command, words: Sequence[str], parent: click.Context) -> None:
    """Parse the words as if every option were repeatable, to see all its values. Equal ones lose nothing."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    lenient = click.Command(command.name, params=[*map(_repeatable, options)], add_help_option=False)
    is_group = isinstance(command, click.Group)
    context = click.Context(lenient, parent, allow_interspersed_args=not is_group)
    try:
        given, rest, _ = lenient.make_parser(context).parse_args(list(words))
    except click.UsageError:  # the real parse says so, or shows the help
        return
    for option in options:
        _check_values(option, given.get(str(option.name), ()))
    if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
        refuse_repeats(inner, rest[1:], context)


def _repeatable(option: click.Option) -> click.Option:
    twin = copy.copy(option)
    twin.multiple = True
    return twin


def _check_values(option: click.Option, values: Sequence[Any]) -> None:
    flag, distinct = option.opts[0], list(dict.fromkeys(values))
    if option.metavar == _ASSIGNMENT:
        names = [value.partition("=")[0].strip().replace("-", "_") for value in distinct]
        for name in names:
            if names.count(name) > 1:
                raise click.UsageError(f"{flag} sets {name!r} twice. Keep one.")
    elif len(distinct) > 1 and option.secondary_opts:
        raise click.UsageError(f"Give {flag} or {option.secondary_opts[0]}, not both.")
    elif len(distinct) > 1 and not option.multiple:
        raise click.UsageError(f"{flag} takes one value, and is given {len(distinct)}. Keep one.")
