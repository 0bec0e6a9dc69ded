"""Intervals from each unit's first-order effect on a metric, as in DeLong's variance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loc_metrics.analysis.extremes import Labelled
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.seeds import tails
from loc_metrics.core.threads import run_tasks

Influence = Callable[[Array, Array, Array | None], dict[str, Array]]


@dataclass(frozen=True)
class Linearised:
    """For each row of the result, its metrics by units, and how many units its rarer side has."""

    estimate: Array
    effects: list[Array]
    fewest: Array
    freedom: float

    def bounds(self, level: float) -> list[Array]:
        """Normal on the logit scale, and wide enough for a share of units that was not seen."""
        from scipy.special import expit, logit

        value, spread = self.estimate, self._quantile(level) * self._errors(self.effects)
        inner = value.clip(ROUNDING, 1 - ROUNDING)
        reach = np.where(inner == value, spread / (inner * (1 - inner)), 0)
        with np.errstate(divide="ignore"):
            seen = tails(level)[0] ** (1 / self.fewest[:, None])
        return [
            np.minimum(expit(logit(value) - reach), value * seen),
            np.maximum(expit(logit(value) + reach), 1 - (1 - value) * seen),
        ]

    def versus(self, own: Array, other: "Linearised", theirs: Array, level: float) -> list[Array]:
        """The error is at least the effect of one unit that only one model leaves in a tie."""
        from scipy.special import stdtr

        gap = self.estimate[own] - other.estimate[theirs]
        effects = [self.effects[i] - other.effects[j] for i, j in zip(own, theirs, strict=True)]
        least = 0.5 / np.maximum(self.fewest[own, None], 0.5)
        error = np.maximum(self._errors(effects).reshape(gap.shape), least)
        reach = self._quantile(level) * error
        p_value = 2 * stdtr(self.freedom, -np.abs(gap) / error)
        return [np.maximum(gap - reach, -1), np.minimum(gap + reach, 1), p_value]

    def _errors(self, effects: list[Array]) -> Array:
        return np.sqrt([np.einsum("ij,ij->i", own, own) for own in effects])

    def _quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, tails(level)[1]))


def linearise(
    estimate: Array,
    metrics: list[str],
    labelled: Labelled,
    columns: list[int],
    influence: Influence,
) -> Linearised:
    """Each row of the estimate is the class of one of these score columns, against the rest."""
    units = labelled.units
    amount, unit = units.rows.weights, units.unit
    times = units.frequency if units.size != len(units.frequency) else None

    def by_unit(values: Array) -> Array:
        values = values if amount is None else values * amount
        return values if unit is None else np.bincount(unit, values, len(units.frequency))

    def total(values: Array) -> float:
        return float(values.sum() if times is None else values @ times.astype(float))

    def effects(column: int) -> tuple[Array, float]:
        is_true = labelled.has(column)
        sides = [by_unit(~is_true), by_unit(is_true)]
        fewest = min(total(own) ** 2 / (total(own * own) or 1) for own in sides)
        # As in a sample variance, each side loses one degree of freedom.
        counts = np.array([total(own > 0) for own in sides])
        scale = np.sqrt(counts / np.maximum(counts - 1, 1)).take(is_true)
        found = influence(units.rows.scores[column], is_true, amount if times is None else times)
        each = np.stack([by_unit(found[name] * scale) for name in metrics])
        return np.nan_to_num(each if times is None else each * np.sqrt(times), copy=False), fewest

    each, fewest = zip(*run_tasks(effects, columns), strict=True)
    are_rows = units.size >= len(units.rows.scores[0])
    return Linearised(
        estimate, list(each), np.array(fewest), np.inf if are_rows else units.size - 1
    )
