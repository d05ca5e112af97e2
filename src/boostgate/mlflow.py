"""The MLflow flavour: save, log, register and serve a model.

As a pyfunc it returns `Predictions.values`: probabilities for a classifier, never labels. With the params
`interval=0.9` it returns intervals, or a classifier's sets, and with `reasons=4` the frame of reasons.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

import boostgate
from boostgate.data.dataset import as_list
from boostgate.data.feature import Feature
from boostgate.errors import BoostgateError, ModelFileError, ParameterError
from boostgate.model.example import synthetic_example
from boostgate.model.metadata import column_kind
from boostgate.model.model import Model, load
from boostgate.model.offsets import as_names
from boostgate.model.storage import needs_its_code
from boostgate.objectives.base import Objective
from boostgate.support.tracking import import_mlflow, legal_name
from boostgate.support.urls import without_password
from boostgate.support.wheel import write_wheel
from boostgate.training.record import with_record_of

import_mlflow()

import mlflow  # noqa: E402
import yaml  # noqa: E402
from mlflow.exceptions import MlflowException  # noqa: E402
from mlflow.models import ModelSignature  # noqa: E402
from mlflow.models.model import MLMODEL_FILE_NAME, ModelInfo  # noqa: E402
from mlflow.models.utils import _save_example  # noqa: E402
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema, TensorSpec  # noqa: E402
from mlflow.utils.environment import _process_conda_env  # noqa: E402
from mlflow.utils.model_utils import _validate_and_copy_code_paths  # noqa: E402
from mlflow.utils.validation import _validate_metric_name  # noqa: E402

__all__ = ["load_model", "log_model", "register", "save_model"]

FLAVOR_NAME = "boostgate"

_MODEL_FILE = "model.bgm"
_OBJECTIVE_FILE = "objective.pkl"
_COLUMN_TYPES = {"number": "double", "text": "string", "time": "datetime"}
_PARAMS = ParamSchema([ParamSpec("interval", "double", 0.0), ParamSpec("reasons", "long", 0)])  # 0 is off
_PINNED = ("numba", "numpy")

_Requirements = Iterable[str] | str | os.PathLike[str] | None


def save_model(
    model: Model,
    path: str | os.PathLike[str],
    *,
    signature: ModelSignature | Literal["typed", False] | None = None,
    training_data: boostgate.Dataset | None = None,
    input_example: Any = None,
    metadata: Mapping[str, Any] | None = None,
    pip_requirements: _Requirements = None,
    extra_pip_requirements: _Requirements = None,
    conda_env: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    code_paths: Sequence[str] | str | None = None,
    mlflow_model: mlflow.models.Model | None = None,
) -> None:
    """Write the model as an MLflow model, in a folder that is new or empty.

    Args:
        signature: By default it names the columns and leaves their types to the model, because MLflow's own
            checks refuse integers for doubles and categories for strings. "typed" declares the types.
        training_data: Gives a record of its training rows to a model that has none, such as an imported one.
        input_example: Asks for an example. The one that is stored is made up, so that no real row travels.
        metadata: Stored beside the model's own, such as its classes and the kind of its predictions.
        pip_requirements: A list or a file's path, with "-r" and "-c" lines as in MLflow's own flavours.
            boostgate is not on PyPI, so the default ones name a wheel of it that goes into the folder. These
            replace them, and must say where to get boostgate.
        extra_pip_requirements: Likewise, but added to the default ones.
        conda_env: A dict or a file's path, in place of any pip requirements.
        code_paths: Files or folders of code to store with it, such as that of your own objective.

    Example:
        ```python
        boostgate.mlflow.save_model(model, "churn_model", signature="typed")
        mlflow.pyfunc.load_model("churn_model").predict(X)
        ```
    """
    if not isinstance(model, Model):
        raise ParameterError(
            f"Expected a boostgate Model, not {type(model).__name__}. Of an estimator, pass its model_."
        )
    if training_data is not None:
        model = Model(with_record_of(model.core, training_data))
    folder = Path(path).absolute()
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ParameterError(f"{os.fspath(path)!r} already exists. Give a folder that is new or empty.")
    description = mlflow_model or mlflow.models.Model()
    description.signature = _signature(model, signature)
    description.metadata = {**(description.metadata or {}), **(metadata or {}), **model.core.metadata()}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".boostgate-", dir=folder.parent) as scratch:
        draft = Path(scratch) / "model"
        _write_data(model, draft / "data")
        if pip_requirements is None and conda_env is None:
            pip_requirements = _default_requirements(model, draft)
        _write_environment(*_environment(conda_env, pip_requirements, extra_pip_requirements), draft)
        code = _validate_and_copy_code_paths(list(map(os.fspath, as_list(code_paths))) or None, str(draft))
        example = None if input_example is None else synthetic_example(model.core)
        _save_example(description, example, str(draft))
        mlflow.pyfunc.add_to_model(
            description,
            __name__,
            data="data",
            code=code,
            conda_env="conda.yaml",
            python_env="python_env.yaml",
        )
        description.add_flavor(FLAVOR_NAME, boostgate_version=boostgate.__version__, data="data")
        description.save(str(draft / MLMODEL_FILE_NAME))
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)


def log_model(
    model: Model,
    artifact_path: str | None = None,
    *,
    name: str | None = None,
    registered_model_name: str | None = None,
    **options: Any,
) -> ModelInfo:
    """Log the model to the active run.

    Args:
        name: Its name in the run, by default "model". `artifact_path` is MLflow's older word for it.
        registered_model_name: Also add it to the registry, as the next version of this name.
        options: Those of `save_model` and of MLflow's own `log_model` functions.

    Returns:
        MLflow's description of it, whose `model_uri` loads it.

    Example:
        ```python
        with mlflow.start_run():
            uri = boostgate.mlflow.log_model(model).model_uri
        ```
    """
    return mlflow.models.Model.log(
        artifact_path=None,
        name=name or artifact_path or "model",
        flavor=sys.modules[__name__],
        registered_model_name=registered_model_name,
        model=model,
        **options,
    )


def register(
    model: Model,
    name: str,
    *,
    params: Mapping[str, Any] | None = None,
    metrics: Mapping[str, float] | None = None,
    tags: Mapping[str, Any] | None = None,
    training_data: boostgate.Dataset | None = None,
) -> str:
    """Log the model, in the active run or a new one, as the next version of `name`.

    Args:
        params: Logged to the run, as are `metrics` and `tags`. A metric "ndcg@10" becomes "ndcg_at_10".
        training_data: As for `save_model`.

    Returns:
        The new version's number.

    Example:
        ```python
        version = boostgate.mlflow.register(model, "churn", metrics={"auc": 0.83})
        ```
    """
    try:
        with contextlib.nullcontext() if mlflow.active_run() else mlflow.start_run(run_name=name):
            mlflow.log_params(dict(params or {}))
            mlflow.log_metrics({_metric_name(key): value for key, value in (metrics or {}).items()})
            mlflow.set_tags(dict(tags or {}))
            # MLflow announces the new version on standard output, which is for a command's results.
            with contextlib.redirect_stdout(sys.stderr):
                logged = log_model(model, registered_model_name=name, training_data=training_data)
                return str(logged.registered_model_version)
    except MlflowException as error:
        raise ParameterError(f"MLflow could not register the model as {name!r}: {error.message}") from error


def _metric_name(name: str) -> str:
    try:
        _validate_metric_name(name)
    except MlflowException:
        return legal_name(name)
    return name


def load_model(
    model_uri: str | os.PathLike[str], dst_path: str | None = None, *, objective: Objective | None = None
) -> Model:
    """The Model at a path or an MLflow URI. Unlike `mlflow.pyfunc.load_model`, this runs none of its code.

    So a model that was trained with an objective of your own needs an instance of it as `objective`.
    `dst_path` is a folder to download it to.

    Example:
        ```python
        model = boostgate.mlflow.load_model("models:/churn@champion")
        ```
    """
    uri = os.fspath(model_uri)
    try:
        folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path=dst_path))
        flavors = mlflow.models.Model.load(folder).flavors
    except (MlflowException, OSError) as error:
        raise ModelFileError(without_password(f"Can't load the MLflow model {uri!r}: {error}")) from error
    if FLAVOR_NAME not in flavors:
        raise ModelFileError(f"{uri!r} has the flavours {', '.join(flavors)}, but not boostgate's.")
    return load(folder / "data" / _MODEL_FILE, objective)


class _Pyfunc:
    def __init__(self, model: Model) -> None:
        self._model = model

    def get_raw_model(self) -> Model:
        return self._model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        model, asked = self._model, {name: value for name, value in (params or {}).items() if value}
        try:
            if {"interval", "reasons"} <= asked.keys():
                raise ParameterError("interval and reasons give different tables. Ask for one at a time.")
            if "reasons" in asked:
                return model.reasons(model_input, asked["reasons"]).astype({"value": str})
            if "interval" in asked:
                method = model.predict_interval if model.classes is None else model.predict_set
                return method(model_input, asked["interval"])
            return model.predict(model_input).values
        except BoostgateError as error:  # the scoring server shows the message of no other kind
            raise _InputError(str(error), error_code=mlflow.exceptions.INVALID_PARAMETER_VALUE) from error


class _InputError(MlflowException, BoostgateError):
    pass


def _load_pyfunc(path: str) -> _Pyfunc:
    objective = None
    pickled = Path(path) / _OBJECTIVE_FILE
    if pickled.exists():
        import cloudpickle

        objective = cloudpickle.loads(pickled.read_bytes())
    return _Pyfunc(load(Path(path) / _MODEL_FILE, objective))


def _write_data(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True)
    model.save(folder / _MODEL_FILE)
    if needs_its_code(model.objective):
        import cloudpickle

        (folder / _OBJECTIVE_FILE).write_bytes(cloudpickle.dumps(model.objective))


def _default_requirements(model: Model, folder: Path) -> list[str]:
    """Write the wheel that they name, where MLflow's environment managers look for it."""
    names = [*_PINNED, *["cloudpickle"] * needs_its_code(model.objective)]
    pins = [f"{name}=={importlib.metadata.version(name).partition('+')[0]}" for name in names]
    wheel = write_wheel(folder / "wheels").relative_to(folder)
    return [f"mlflow=={mlflow.__version__}", *pins, wheel.as_posix()]


def _environment(
    conda_env: Any, given: _Requirements, extra: _Requirements
) -> tuple[dict[str, Any], list[str], list[str]]:
    """The conda environment, the requirements and the constraints, as MLflow reads them."""
    if conda_env is not None and (given is not None or extra):
        raise ParameterError("conda_env lists its own requirements. Give it or pip requirements, not both.")
    try:
        if conda_env is None:
            pip = [*_requirement_lines(given), *_requirement_lines(extra)]
            dependencies = [f"python={platform.python_version()}", "pip", {"pip": pip}]
            conda_env = {"name": "mlflow-env", "channels": ["conda-forge"], "dependencies": dependencies}
        return _process_conda_env(os.fspath(conda_env) if isinstance(conda_env, os.PathLike) else conda_env)
    except OSError as error:
        raise ParameterError(
            f"Can't read the requirements in {error.filename!r}: {error.strerror}. "
            "Name a file, or give a list such as ['numpy']."
        ) from error
    except (TypeError, MlflowException) as error:
        raise ParameterError(f"MLflow can't use these requirements: {error}") from error


def _requirement_lines(given: _Requirements) -> list[str]:
    return [f"-r {os.fspath(given)}"] if isinstance(given, str | os.PathLike) else list(given or ())


def _write_environment(
    conda_env: dict[str, Any], requirements: list[str], constraints: list[str], folder: Path
) -> None:
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in requirements))
    if constraints:
        (folder / "constraints.txt").write_text("".join(f"{line}\n" for line in constraints))
    python_env = {
        "python": platform.python_version(),
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda_env))
    (folder / "python_env.yaml").write_text(yaml.safe_dump(python_env))


def _signature(model: Model, choice: Any) -> ModelSignature | None:
    if choice is False or isinstance(choice, ModelSignature):
        return choice or None
    if choice not in (None, "typed"):
        raise ParameterError(f"signature is {choice!r}. Give a ModelSignature, 'typed', False or None.")
    output = model.core.base_prediction().values
    outputs = Schema([TensorSpec(output.dtype, (-1, *output.shape[1:]))])
    schema = model.core.schema
    if not schema.named:
        inputs = Schema([TensorSpec(np.dtype(np.float64), (-1, len(schema)))]) if choice else None
        return ModelSignature(inputs, outputs, _PARAMS)
    columns: list[Any] = [ColSpec(_column_type(f) if choice else AnyType(), f.name) for f in schema.features]
    offsets = [name for name in map(str, as_names(model.core.offset_columns)) if name not in schema.names]
    columns += [ColSpec("double" if choice else AnyType(), name, required=False) for name in offsets]
    return ModelSignature(Schema(columns), outputs, _PARAMS)


def _column_type(feature: Feature) -> Any:
    if feature.form in ("zoned", "nullable"):  # MLflow's datetime and boolean refuse them
        return AnyType()
    are_truths = feature.categories and all(isinstance(category, bool) for category in feature.categories)
    return "boolean" if feature.form == "boolean" or are_truths else _COLUMN_TYPES[column_kind(feature)]
