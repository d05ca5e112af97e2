"""The group of commands, and what becomes of their errors and warnings."""

from __future__ import annotations

import contextlib
import errno
import importlib
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import click

from boostgate import __version__
from boostgate.cli.repeats import refuse_repeats
from boostgate.errors import BoostgateError
from boostgate.peers import ADVICE, OUR_NAME
from boostgate.support.urls import without_password

BAD_INPUT, BROKE, INTERRUPTED, PIPE_CLOSED = 2, 4, 130, 141

# The summaries stand here so that --help imports no command.
_COMMANDS = {
    "demo": "Train, register and gate example models.",
    "train": "Train a model on a file.",
    "predict": "Write a model's predictions for a file.",
    "evaluate": "Score a model on a labelled file.",
    "register": "Add a model file to the MLflow registry.",
    "compare": "Judge any model against another, with no registry.",
    "replay": "Judge a model version against a baseline.",
    "decide": "Judge saved scores again, under other criteria.",
    "promote": "Move an alias to a version that has passed.",
    "monitor": "Watch a model against a baseline on a growing log.",
    "rollback": "Undo the last promotion.",
    "history": "List earlier replays.",
    "policy": "Register policy versions.",
    "compile": "Compile all kernels ahead of time.",
}
_BAD_PATH = {errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EROFS, errno.ENAMETOOLONG}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"boostgate.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command is not None:
            refuse_repeats(command, words, ctx)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # Click would exit with 1, which here means FAIL
            return _pipe_closed()

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(
    "boostgate",
    cls=_Commands,
    context_settings={
        "token_normalize_func": lambda token: token.replace("_", "-"),
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
    },
    epilog="Exit codes: 0 done or PASS, 1 FAIL, 2 bad usage or input, 3 INCONCLUSIVE, 4 the run broke.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.option("--debug", is_flag=True, expose_value=False, help="Show the traceback of an error.")
def group() -> None:
    """Train gradient-boosted models, and gate them against a baseline before they go live."""


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit code. `--debug` may stand anywhere."""
    debug = "--debug" in arguments
    try:
        with _warnings_as_lines():
            code = group.main(
                [word for word in arguments if word != "--debug"], "boostgate", standalone_mode=False
            )
        sys.stdout.flush()
        return code if type(code) is int else 0
    except BrokenPipeError:
        return _pipe_closed()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            click.echo(without_password(traceback.format_exc()), err=True, nl=False)
        message, code = _explain(error)
        say(f"Error: {message}")
        return code


def say(message: object) -> None:
    """One line on standard error. Text from a file can neither add lines nor steer the terminal."""
    line = " ".join(part.strip() for part in without_password(str(message)).splitlines())
    click.echo("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), err=True)


def _explain(error: BaseException) -> tuple[str, int]:
    match error:
        case click.Abort() | KeyboardInterrupt():
            return "Interrupted.", INTERRUPTED
        case click.NoSuchOption(option_name=name, ctx=click.Context(command=command)):
            theirs = name.lstrip("-").replace("-", "_")
            if command.name == "train" and theirs in ADVICE:
                return f"No such option {name}. {ADVICE[theirs]}", BAD_INPUT
            ours = OUR_NAME.get(theirs)
            if any(flag.name == ours for flag in command.params):
                return (
                    f"No such option {name}. boostgate calls it --{str(ours).replace('_', '-')}.",
                    BAD_INPUT,
                )
            return error.format_message(), BAD_INPUT
        case click.ClickException():
            return error.format_message(), BAD_INPUT
        case BoostgateError():
            return str(error), getattr(error, "exit_code", BAD_INPUT)
        case OSError(strerror=str(reason)):
            where = f"{error.filename}: " if error.filename else ""
            return f"{where}{reason}.", BAD_INPUT if error.errno in _BAD_PATH and where else BROKE
        case MemoryError():
            return "The machine ran out of memory.", BROKE
    return f"{type(error).__name__}: {error} (--debug shows the traceback)", BROKE


def _pipe_closed() -> int:
    with contextlib.suppress(OSError, ValueError):  # or Python complains again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return PIPE_CLOSED


@contextlib.contextmanager
def _warnings_as_lines() -> Iterator[None]:
    said: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            say(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
