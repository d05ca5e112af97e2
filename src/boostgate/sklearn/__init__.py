"""Estimators for scikit-learn's pipelines, searches and calibration."""

from boostgate.errors import import_extra

import_extra("sklearn", "sklearn")

from boostgate.sklearn.estimators import BoostgateClassifier, BoostgateRanker, BoostgateRegressor  # noqa: E402

__all__ = ["BoostgateClassifier", "BoostgateRanker", "BoostgateRegressor"]

for _name in __all__:  # pickles then name the public module
    globals()[_name].__module__ = __name__
