"""What `booster_` and `get_booster()` give: the model, with the methods that scripts call on the peers'."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from boostgate.errors import ParameterError, suggest
from boostgate.export.lightgbm import lightgbm_text, to_lightgbm
from boostgate.export.xgboost import to_xgboost
from boostgate.model.model import Model
from boostgate.peers import Peer
from boostgate.sklearn.outputs import Output
from boostgate.support.parameters import check_choice

if TYPE_CHECKING:
    from boostgate.sklearn.base import Estimator

_IMPORTANCES = ("gain", "split", "weight", "total_gain", "cover", "total_cover")


def importances(model: Model, kind: str | None, peer: Peer | None = None) -> np.ndarray:
    """Under the peers' names too. "gain" is a total, except that XGBoost's is the mean of a split."""
    if kind == "gain" and peer == "XGBoost":
        return importances(model, "gain") / np.maximum(1, importances(model, "split"))
    if kind not in (None, *_IMPORTANCES):
        raise ParameterError(f"importance_type is {kind!r}. {suggest(kind, _IMPORTANCES)}")
    if kind in ("cover", "total_cover"):
        covers = model.trees_frame().groupby("feature").cover.agg("mean" if kind == "cover" else "sum")
        return covers.reindex(model.feature_names, fill_value=0.0).to_numpy()
    try:
        found = model.importances("gain" if kind == "total_gain" else kind)  # type: ignore[arg-type]
    except ParameterError:
        if kind != "weight":
            raise
        found = model.importances("split")  # XGBoost's word for it
    return np.array(list(found.values()))


@contextlib.contextmanager
def _or_our_format() -> Iterator[None]:
    try:
        yield
    except ParameterError as refusal:
        raise ParameterError(f"{refusal} The estimator's own save_model writes any model.") from None


class _View:
    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self.model_, self._names = estimator, estimator.model_, estimator.feature_name_
        self._best_round, self.best_score = estimator.best_iteration, estimator.best_score_

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"boostgate lacks Booster.{name}. The estimator's model_ is a boostgate Model.")

    def _predict(self, X: Any, keywords: dict[str, Any]) -> np.ndarray:
        output = Output(self.model_, keywords)
        special = output.special(X)
        return output.predictions(X).values if special is None else special

    def trees_to_dataframe(self) -> Any:
        """With the columns of `Model.trees_frame`."""
        return self.model_.trees_frame()


class LightGBMView(_View):
    def __init__(self, estimator: Estimator, offset: float | None) -> None:
        """`offset` is 0 after a fit with `init_score`, which LightGBM's predictions and files leave out."""
        super().__init__(estimator)
        self._offset = offset

    @property
    def best_iteration(self) -> int:
        """Counted from 1, and 0 if there is none."""
        return 0 if self._best_round is None else self._best_round + 1

    def current_iteration(self) -> int:
        return self.model_.n_rounds

    def num_model_per_iteration(self) -> int:
        return self.model_.objective.n_outputs

    def num_trees(self) -> int:
        return self.model_.trees_frame().tree.nunique()

    def num_feature(self) -> int:
        return len(self._names)

    def feature_name(self) -> list[str]:
        return self._names

    @property
    def params(self) -> dict[str, Any]:
        return getattr(self.model_.booster, "__dict__", {}) | {"objective": self._estimator.objective_}

    def feature_importance(self, importance_type: str = "split", iteration: int | None = None) -> np.ndarray:
        values = importances(self._up_to(iteration), importance_type)
        return values.astype(np.int64) if importance_type == "split" else values

    def predict(self, data: Any, **keywords: Any) -> np.ndarray:
        return self._predict(data, {"offset": self._offset} | keywords)

    def model_to_string(self, num_iteration: int | None = None, *, importance_type: str = "split") -> str:
        return lightgbm_text(self._up_to(num_iteration), offset=self._offset)

    def save_model(
        self,
        filename: str | os.PathLike[str],
        num_iteration: int | None = None,
        *,
        importance_type: str = "split",
    ) -> None:
        """In LightGBM's format, without importances. If that can't hold the model, the file is left alone."""
        with _or_our_format():
            to_lightgbm(self._up_to(num_iteration), filename, offset=self._offset)

    def _up_to(self, num_iteration: int | None) -> Model:
        return Output(self.model_, {"num_iteration": num_iteration}).model


class XGBoostView(_View):
    def __init__(self, estimator: Estimator, rename: Callable[[list[str]], None]) -> None:
        """`rename` gives the estimator new names for its features."""
        super().__init__(estimator)
        self._rename = rename

    @property
    def best_iteration(self) -> int | None:
        return self._best_round

    @property
    def feature_names(self) -> list[str]:
        return self._names

    @feature_names.setter
    def feature_names(self, names: Sequence[str]) -> None:
        if len(names) != len(self._names):
            raise ParameterError(f"feature_names has {len(names)} names, for {len(self._names)} features.")
        self._names = list(names)
        self._rename(self._names)

    def num_boosted_rounds(self) -> int:
        return self.model_.n_rounds

    def num_features(self) -> int:
        return len(self._names)

    def inplace_predict(self, data: Any, predict_type: str = "value", **keywords: Any) -> np.ndarray:
        is_raw = check_choice("predict_type", predict_type, ("value", "margin")) == "margin"
        return self._predict(data, {"raw_score": is_raw, **keywords})

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """In XGBoost's format. If that can't hold the model, the file is left alone."""
        with _or_our_format():
            to_xgboost(self.model_.core, fname)

    def get_score(self, importance_type: str = "weight") -> dict[str, float]:
        """Of the features in use. Here "gain" is the mean of a split, as in XGBoost."""
        values = importances(self.model_, importance_type, "XGBoost")
        return {name: value for name, value in zip(self._names, values.tolist(), strict=True) if value}

    def get_fscore(self) -> dict[str, float]:
        return self.get_score()
