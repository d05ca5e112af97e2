"""What users may rely on, one fact a line.

`python -m tests.public_surface` adds what is new to the snapshot. It never takes a line away.
"""

import ast
import dataclasses
import enum
import importlib
import inspect
import re
from pathlib import Path

import click

import boostgate as bg
from boostgate.cli import group as cli
from boostgate.data.io import ReadOptions
from boostgate.evaluation.results import History
from boostgate.replay import outcome
from boostgate.training.cross_validation import CVResult

PACKAGE = Path(bg.__file__).parent
SNAPSHOT = Path(__file__).with_name("public_names.txt")
MODULES = (
    "callbacks",
    "dask",
    "metrics",
    "mlflow",
    "objectives",
    "onnx",
    "plot",
    "replay",
    "shap",
    "sklearn",
)
BASES = (bg.Objective, bg.Metric, bg.callbacks.Callback, bg.BoostgateError, ValueError, ImportError)
# Users get these from us, and never name or build them.
RETURNED = (
    History,
    CVResult,
    *(outcome.RunInfo, outcome.Comparison, outcome.Check, outcome.Slice, outcome.Violations, outcome.Example),
)
# These are exported for annotations and `isinstance`, and only we build them.
BUILT_BY_US = ("Model", "Progress", "Result")


def surface():
    return [*_library(), *_commands()]


def snapshot():
    return [line for line in SNAPSHOT.read_text(encoding="utf-8").splitlines() if line[:1] not in ("", "#")]


def _library():
    described = []
    for module in map(importlib.import_module, ["boostgate", *(f"boostgate.{name}" for name in MODULES)]):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield path
            if not any(value is each for each in described):
                described.append(value)
                yield from _class(path, value) if inspect.isclass(value) else _parameters(path, value)
    yield from (f"boostgate.Dataset.from_file({each.name}=)" for each in dataclasses.fields(ReadOptions))
    for returned in RETURNED:
        yield from _members(returned.__name__, returned)


def _class(path, cls):
    bases = [base for base in BASES if issubclass(cls, base) and base is not cls]
    yield from (f"{path} extends {base.__name__}" for base in bases)
    if cls.__name__ not in BUILT_BY_US and not issubclass(cls, Exception | enum.Enum):
        yield from _parameters(path, cls.__init__)
    inherited = {line for base in bases for line in _members(path, base)}
    yield from (line for line in _members(path, cls) if line not in inherited)


def _members(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("boostgate")]
    names = {
        name for base in ours for name in [*vars(base), *inspect.get_annotations(base), *_assigned(base)]
    }
    # scikit-learn generates the set_*_request methods.
    for name in sorted(name for name in names if not re.fullmatch(r"_.*|set_\w+_request", name)):
        yield f"{path}.{name}"
        yield from _parameters(f"{path}.{name}", getattr(cls, name, None))


def _assigned(cls):
    """The attributes that methods set on `self`."""
    methods = [inspect.unwrap(member) for member in vars(cls).values() if inspect.isfunction(member)]
    for method in (each for each in methods if Path(each.__code__.co_filename).is_relative_to(PACKAGE)):
        for node in ast.walk(ast.parse(f"class _:\n{inspect.getsource(method)}")):
            match node:
                case ast.Attribute(value=ast.Name("self"), ctx=ast.Store()):
                    yield node.attr


def _parameters(path, function):
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            place = "" if each.kind is each.KEYWORD_ONLY else f"{position}: "
            yield f"{path}({place}{each.name}{'' if each.default is each.empty else '='})"


def _commands():
    yield from _command("boostgate", cli.group)
    for name in ("BAD_INPUT", "BROKE", "INTERRUPTED", "PIPE_CLOSED"):
        yield f"exit code {getattr(cli, name)}: {name.lower().replace('_', ' ')}"
    for verdict in outcome.Verdict:
        yield f"exit code {outcome.EXIT_CODES[verdict]}: {verdict}"


def _command(path, command):
    yield f"$ {path}"
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    yield from (f"$ {path} {position}: {each.name.upper()}" for position, each in enumerate(arguments))
    for option in (each for each in command.params if isinstance(each, click.Option)):
        for flag in [*option.opts, *option.secondary_opts]:
            yield f"$ {path} {flag.replace('_', '-')}{'' if option.is_flag else ' VALUE'}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _command(f"{path} {name}", command.get_command(context, name))


def main():
    heading = [line for line in SNAPSHOT.read_text(encoding="utf-8").splitlines() if line.startswith("#")]
    lines = dict.fromkeys([*heading, *surface(), *snapshot()])
    SNAPSHOT.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
