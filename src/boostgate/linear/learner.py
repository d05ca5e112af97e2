"""One round of the linear booster: a sweep over the coefficients, shortened if it went too far."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from boostgate.errors import DataError
from boostgate.learning import Problem, Rows
from boostgate.linear import descent
from boostgate.linear.columns import read_columns
from boostgate.linear.weights import LinearWeights
from boostgate.objectives.targets import Targets
from boostgate.runtime.threads import run_tasks

if TYPE_CHECKING:
    from boostgate.linear.booster import GBLinear

_ENTRIES_PER_CALL = 1 << 27  # Ctrl-C is seen between calls
_GREEDY_PICKS = 8  # each pick measures all the columns, so a round has few
_MAX_HALVINGS = 20  # a millionth of a sweep that still raises the loss is no step
_TOLERANCE = 1e-12  # of a round's gain, against the squared gradients
_QUIET_ROUNDS = 10  # so many in a row whose gain is lost in rounding end the fit


class LinearLearner:
    def __init__(self, settings: GBLinear, problem: Problem, start: LinearWeights | None) -> None:
        self._settings, self._problem = settings, problem
        self._columns, self._weights = read_columns(problem, start)
        n_outputs, n_rows = problem.train.margins.shape
        # Margins are rebuilt from these every round, as prediction builds them, so warm starts are exact.
        self._origins = [_origin(rows) for rows in (problem.train, *problem.watched)]
        # Gradients are divided by a unit that keeps them inside float32, so the penalties are too.
        targets = Targets(problem.targets, problem.weights, self._origins[0].T, problem.groups)
        unit = problem.objective.hessian_unit(targets, np.zeros(n_outputs))
        self._write_gradients = problem.objective.gradient_writer(targets, unit)
        self._l1, self._l2 = (n_rows * (penalty or 0.0) / unit for penalty in (settings.l1, settings.l2))
        self._pairs, self._next_pairs = np.empty((2, n_outputs, n_rows, 2), np.float32)
        self._working = np.empty(2 * n_rows, np.float32)  # one output's pairs, as a sweep changes them
        self._next_margins = np.empty((n_outputs, n_rows))
        self._write_gradients(problem.train.margins, self._pairs, problem.n_threads)
        self._quiet_rounds = 0
        self._first_size = self._gradient_size()

    @property
    def converged(self) -> bool:
        return self._quiet_rounds >= _QUIET_ROUNDS or self._gradient_size() <= _TOLERANCE * self._first_size

    def checkpoint(self) -> LinearWeights:
        return self._weights

    def ensemble(self, checkpoint: Any) -> LinearWeights:
        return checkpoint

    def step(self, learning_rate: float) -> None:
        coefficients, bias = self._weights.coefficients.copy(), self._weights.bias.copy()
        quiet = True
        for output in range(len(bias)):
            change, is_quiet = self._descend(output, coefficients[output], learning_rate)
            bias[output] += change
            quiet &= is_quiet
        if not (np.isfinite(coefficients).all() and np.isfinite(bias).all()):
            raise DataError("The linear model's coefficients overflowed. Rescale the features or the target.")
        weights = self._shortened(coefficients, bias, max_halvings=0 if quiet else _MAX_HALVINGS)
        self._problem.train.margins[:] = self._next_margins
        self._pairs, self._next_pairs = self._next_pairs, self._pairs
        for rows, origin in zip(self._problem.watched, self._origins[1:], strict=True):
            rows.margins[:] = origin
            weights.add_margins(rows.matrix, rows.margins, self._problem.n_threads)
        self._quiet_rounds = self._quiet_rounds + 1 if quiet else 0
        self._weights = weights

    def _gradient_size(self) -> float:
        """It vanishes where the data is fitted exactly, or the classes are separable."""
        return descent.totals(self._pairs.ravel())[2]

    def _descend(self, output: int, coefficients: np.ndarray, rate: float) -> tuple[float, bool]:
        """Update one output's coefficients. Returns the change of its bias, and whether little was gained."""
        self._working[:] = self._pairs[output].ravel()
        gradient, hessian, size = descent.totals(self._working)
        if not hessian > 0:
            return 0.0, True
        before = coefficients.copy()
        shift = -rate * gradient / hessian
        state = np.array([gradient + shift * hessian, hessian, shift, gradient * gradient / hessian])
        if self._settings.selector == "greedy":
            for _ in range(self._settings.top_k or min(len(coefficients), _GREEDY_PICKS)):
                self._sweep(self._ranked(state, coefficients)[:1], self._working, state, coefficients, rate)
        elif self._settings.updater == "shotgun":
            self._sweep_in_parallel(self._order(output, state, coefficients), state, coefficients, rate)
        else:
            self._sweep(self._order(output, state, coefficients), self._working, state, coefficients, rate)
        change = state[descent.SHIFT] - ((coefficients - before) * self._columns.centres).sum()
        return change, bool(state[descent.GAIN] <= _TOLERANCE * size * size / hessian)

    def _order(self, output: int, state: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        n_columns, selector = len(coefficients), self._settings.selector
        if selector == "thrifty":
            return self._ranked(state, coefficients)[: self._settings.top_k]
        if selector not in ("shuffle", "random"):
            return np.arange(n_columns)
        generator = np.random.default_rng([self._problem.seed, self._weights.n_rounds, output])
        return generator.choice(n_columns, n_columns, replace=selector == "random").astype(np.int64)

    def _ranked(self, state: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The columns by what each would gain on its own, most first."""
        gains = self._sweep(np.arange(len(coefficients)), self._working, state, coefficients, 0.0)
        return np.argsort(-gains, kind="stable")

    def _sweep(
        self,
        order: np.ndarray,
        pairs: np.ndarray,
        state: np.ndarray,
        coefficients: np.ndarray,
        rate: float,
    ) -> np.ndarray:
        gains = np.zeros(len(coefficients))
        columns = tuple(self._columns)
        n_calls = 1 + (self._columns.dense.size + 8 * self._columns.values.size) // _ENTRIES_PER_CALL
        for part in np.array_split(order, n_calls):
            descent.sweep(columns, part, pairs, state, coefficients, gains, self._l1, self._l2, rate)
        return gains

    def _sweep_in_parallel(
        self, order: np.ndarray, state: np.ndarray, coefficients: np.ndarray, rate: float
    ) -> None:
        """Each thread updates its own columns, unaware of the others until the round ends."""
        n_threads = self._problem.n_threads
        states = np.tile(state, (n_threads, 1))

        def sweep_share(share: int, thread: int) -> None:
            own = order[order * n_threads // len(coefficients) == share]
            self._sweep(own, self._working.copy(), states[share], coefficients, rate)

        run_tasks(sweep_share, n_threads, n_threads)
        state += (states - state).sum(axis=0)

    def _shortened(self, coefficients: np.ndarray, bias: np.ndarray, max_halvings: int) -> LinearWeights:
        """The new weights, pulled back until they improve on the old. Sets the next margins and gradients."""
        old, problem = self._weights, self._problem
        for _ in range(max_halvings + 1):
            new = dataclasses.replace(old, coefficients=coefficients, bias=bias, n_rounds=old.n_rounds + 1)
            self._next_margins[:] = self._origins[0]
            new.add_margins(problem.train.matrix, self._next_margins, problem.n_threads)
            self._write_gradients(self._next_margins, self._next_pairs, problem.n_threads)
            if self._improves(coefficients):
                break
            coefficients, bias = (coefficients + old.coefficients) / 2, (bias + old.bias) / 2
        return new

    def _improves(self, coefficients: np.ndarray) -> bool:
        """Armijo's test. Objectives don't state their loss, so its change is taken from the two slopes."""
        arrays = self._problem.train.margins, self._next_margins, self._pairs, self._next_pairs
        before, after = descent.slopes(*(array.ravel() for array in arrays))
        old = self._weights.coefficients
        penalty = self._l1 * (np.abs(coefficients) - np.abs(old)).sum()
        if self._l2:
            penalty += self._l2 / 2 * ((coefficients - old) * (coefficients + old)).sum()
        promised = before + penalty
        return bool(promised >= 0 or (before + after) / 2 + penalty <= promised / 4)


def _origin(rows: Rows) -> np.ndarray:
    return rows.margins.copy() if rows.origin is None else rows.origin
