"""The built-in objectives, and the base class for your own."""

from boostgate.objectives.base import Objective
from boostgate.objectives.binary import Hinge, Logistic
from boostgate.objectives.multiclass import Softmax
from boostgate.objectives.positive import Gamma, Poisson, Tweedie
from boostgate.objectives.quantile import Absolute, Quantile
from boostgate.objectives.ranking import LambdaRank
from boostgate.objectives.registry import get
from boostgate.objectives.regression import PseudoHuber, Squared
from boostgate.objectives.survival import AFT, Cox

__all__ = [
    "AFT",
    "Absolute",
    "Cox",
    "Gamma",
    "Hinge",
    "LambdaRank",
    "Logistic",
    "Objective",
    "Poisson",
    "PseudoHuber",
    "Quantile",
    "Softmax",
    "Squared",
    "Tweedie",
    "get",
]
