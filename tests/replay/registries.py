"""Real MLflow registries, and a short way to put a model in one."""

import itertools
import json
import os
import signal
import sys
import time

import mlflow
import pyarrow as pa
import pyarrow.parquet as pq

from boostgate.cli.group import run as run_command


class Registry:
    def __init__(self, uri, folder):
        self.uri, self.folder = uri, folder
        self.client = mlflow.MlflowClient(uri, uri)
        self._numbers = itertools.count()

    def new_name(self, name="model"):
        name = f"{name}-{next(self._numbers)}"
        self.client.create_registered_model(name)
        return name

    def add(self, name, model, flavour=None, **options):
        """A function of the frame becomes a custom pyfunc. Returns the version."""
        path = self.folder / f"files-{next(self._numbers)}"
        options.setdefault("pip_requirements", [])
        if flavour is None:
            mlflow.pyfunc.save_model(path, python_model=as_python_model(model), **options)
        else:
            flavour.save_model(model, path, **options)
        return self.client.create_model_version(name, str(path)).version

    def versions(self, *models, **options):
        """A new name, whose versions 1, 2, ... are the models."""
        name = self.new_name()
        for model in models:
            self.add(name, model, **options)
        return name

    def stage(self, name, version):
        return self.client.get_model_version(name, str(version)).tags.get("stage")


def as_python_model(function):
    class FunctionModel(mlflow.pyfunc.PythonModel):
        _skip_type_hint_validation = True

        def predict(self, context, model_input, params=None):
            return function(model_input, **(params or {}))

    return FunctionModel()


def write_rows(path, row_group_size=None, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)
    return path


def history(capsys, *arguments):
    capsys.readouterr()
    assert run_command(["history", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def pausing_model(folder):
    """Writes its process id to `paused`, and predicts x + 0.5 only once `resume` exists."""

    def predict(frame):
        (folder / "pid").write_text(str(os.getpid()))
        (folder / "pid").replace(folder / "paused")
        while not (folder / "resume").exists():
            time.sleep(0.02)
        return frame["x"] + 0.5

    return predict


def command_in_process(arguments, environment, start=None, killed=None):
    """For a process of its own. `killed` is "before" or "after" the registry is told to move an alias."""
    from boostgate.replay.sources.registry import RegistryAlias

    os.environ.update(environment)
    move_to = RegistryAlias.move_to

    def fatal_move(alias, version):
        if killed == "after":
            move_to(alias, version)
        os.kill(os.getpid(), signal.SIGKILL)

    if killed:
        RegistryAlias.move_to = fatal_move
    if start is not None:
        start.wait()
    sys.exit(run_command(arguments))
