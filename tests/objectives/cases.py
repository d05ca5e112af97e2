"""Every objective, with targets that suit it and its loss written out in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp

import boostgate as bg
from boostgate import PredictionKind as Kind
from boostgate import objectives
from tests.objectives.own import OwnLogistic, OwnSquared


@dataclass(frozen=True)
class Case:
    objective: bg.Objective
    kind: bg.PredictionKind
    draw: Callable  # (generator, signal of shape (rows, 1)) -> targets (rows, columns)
    loss: Callable | None  # (margins, targets) -> the loss of each row, or of each row and output

    def data(self, n_rows=300, seed=0):
        generator = np.random.default_rng(seed)
        X = generator.normal(size=(n_rows, 3))
        y = self.draw(generator, X[:, :1] + 0.5 * X[:, 1:2]).astype(float)
        return X, y

    def dataset(self, n_rows=300, seed=0, **columns):
        groups = np.arange(n_rows) % 20 if self.objective.task_kind == bg.TaskKind.RANKING else None
        return bg.Dataset(*self.data(n_rows, seed), group=groups, **columns)


def noisy(generator, signal):
    return generator.normal(signal, 0.5)


def two_noisy(generator, signal):
    return noisy(generator, signal * [1, -2] + [0, 5])


def coin(generator, signal):
    return generator.random(signal.shape) < expit(2 * signal - 1)


def grades(generator, signal):
    return np.digitize(noisy(generator, signal), [0, 1])


def counts(generator, signal):
    return generator.poisson(np.exp(signal))


def amounts(generator, signal):
    return generator.gamma(2, np.exp(signal))


def censored(generator, signal):
    """Times and events, with ties."""
    times, ends = np.exp(noisy(generator, signal)), generator.exponential(4, signal.shape)
    return np.hstack([np.ceil(20 * np.minimum(times, ends)) / 20, times <= ends])


def partial_likelihood(margins, targets):
    """Each event's share of Cox's loss, which depends on other rows' margins."""
    times, events = targets.T
    return (events * (logsumexp(margins.T, 1, b=times >= times[:, None]) - margins[:, 0]))[:, None]


def failure_time(noise, scale):
    def loss(margins, targets):
        z = (np.log(targets[:, :1]) - margins) / scale
        return -np.where(targets[:, 1:] > 0, noise.logpdf(z), noise.logsf(z))

    return loss


def squared(margins, targets):
    return (margins - targets) ** 2 / 2


def log_loss(margins, targets):
    return np.logaddexp(0, margins) - targets * margins


def pinball(levels):
    return lambda m, y: np.maximum(np.array(levels) * (y - m), (np.array(levels) - 1) * (y - m))


def cross_entropy(margins, targets):
    return logsumexp(margins, 1, keepdims=True) - np.take_along_axis(margins, targets.astype(int), 1)


CASES = {
    "squared": Case(objectives.Squared(), Kind.VALUE, noisy, squared),
    "two targets": Case(objectives.Squared(2), Kind.VALUE, two_noisy, squared),
    "absolute": Case(objectives.Absolute(), Kind.VALUE, noisy, lambda m, y: abs(m - y)),
    "pseudo_huber": Case(
        objectives.PseudoHuber(0.7), Kind.VALUE, noisy, lambda m, y: 0.49 * np.hypot(1, (m - y) / 0.7)
    ),
    "poisson": Case(objectives.Poisson(), Kind.VALUE, counts, lambda m, y: np.exp(m) - y * m),
    "gamma": Case(objectives.Gamma(), Kind.VALUE, amounts, lambda m, y: m + y * np.exp(-m)),
    "tweedie": Case(
        objectives.Tweedie(1.3),
        Kind.VALUE,
        lambda *given: counts(*given) * 1.5,
        lambda m, y: y * np.exp(-0.3 * m) / 0.3 + np.exp(0.7 * m) / 0.7,
    ),
    "quantile": Case(
        objectives.Quantile([0.1, 0.5, 0.9], False, False), Kind.VALUE, noisy, pinball([0.1, 0.5, 0.9])
    ),
    "quantile per target": Case(
        objectives.Quantile([0.2, 0.7], False, False), Kind.VALUE, two_noisy, pinball([0.2, 0.7])
    ),
    "logistic": Case(objectives.Logistic(), Kind.PROBABILITY, coin, log_loss),
    "soft labels": Case(objectives.Logistic(), Kind.PROBABILITY, lambda *g: expit(noisy(*g)), log_loss),
    "multi-label": Case(
        objectives.Logistic(2), Kind.PROBABILITY, lambda g, s: coin(g, s * [1, -1]), log_loss
    ),
    "hinge": Case(objectives.Hinge(), Kind.MARGIN, coin, lambda m, y: np.maximum(0, 1 - (2 * y - 1) * m)),
    "softmax": Case(objectives.Softmax(3), Kind.PROBABILITY, grades, cross_entropy),
    "lambdarank": Case(objectives.LambdaRank(), Kind.RANK_SCORE, grades, None),
    "cox": Case(objectives.Cox(), Kind.RANK_SCORE, censored, partial_likelihood),
    **{
        f"aft {name}": Case(objectives.AFT(name, scale), Kind.VALUE, censored, failure_time(noise, scale))
        for name, noise, scale in [
            ("normal", stats.norm, 0.7),
            ("logistic", stats.logistic, 0.5),
            ("extreme", stats.gumbel_l, 1.5),
        ]
    },
    "own squared": Case(OwnSquared(), Kind.VALUE, noisy, squared),
    "own logistic": Case(OwnLogistic(), Kind.PROBABILITY, coin, log_loss),
}
