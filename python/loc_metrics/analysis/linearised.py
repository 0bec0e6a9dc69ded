"""Intervals from each unit's first-order effect on a metric, as in DeLong's variance."""

from dataclasses import dataclass

import numpy as np

from loc_metrics.analysis.extremes import Labelled
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.seeds import tails
from loc_metrics.core.study import Influence
from loc_metrics.core.threads import run_tasks


@dataclass(frozen=True)
class Linearised:
    """For each row of the result, its metrics by units, and how many units its rarer side has."""

    estimate: Array
    effects: list[Array]
    fewest: Array

    def bounds(self, level: float) -> list[Array]:
        """Student's on the logit scale, and wide enough for a share of units that was not seen."""
        from scipy.special import expit, logit

        value, spread = self.estimate, self._quantiles(level) * _errors(self.effects)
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
        error = np.maximum(_errors(effects).reshape(gap.shape), least)
        reach = self._quantiles(level)[own] * error
        p_value = 2 * stdtr(self._freedom[own], -np.abs(gap) / error)
        return [np.maximum(gap - reach, -1), np.minimum(gap + reach, 1), p_value]

    @property
    def _freedom(self) -> Array:
        return (self.fewest[:, None] - 1).clip(min=1)

    def _quantiles(self, level: float) -> Array:
        from scipy.special import stdtrit

        return np.asarray(stdtrit(self._freedom, tails(level)[1]))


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
    times = units.frequency.astype(float) if units.size != len(units.frequency) else None
    weights = amount if times is None else times

    def effects(column: int) -> tuple[Array, float]:
        is_true = labelled.has(column)
        kind, found = influence(units.rows.scores[column], is_true, weights)
        each = np.nan_to_num([found[name] for name in metrics])
        if unit is None:
            # Rows that are paired with nothing need only be summed by their kind.
            rows = np.bincount(kind, times, each.shape[1])
            by_kind = [
                rows if amount is None or not power else np.bincount(kind, amount**power, len(rows))
                for power in (0.0, 1.0, 2.0)
            ]
            sums = np.array([own.reshape(-1, 2).sum(axis=0) for own in by_kind], float)
        else:
            sides = np.bincount(2 * unit + is_true, amount, 2 * units.size).reshape(-1, 2).T
            sums = np.array([[np.count_nonzero(s), s.sum(), s @ s] for s in sides], float).T
        # As in a sample variance, each side loses one degree of freedom.
        each *= np.resize(np.sqrt(sums[0] / np.maximum(sums[0] - 1, 1)), each.shape[1])
        fewest = np.min(sums[1] ** 2 / np.where(sums[2], sums[2], 1))
        if unit is None:
            return each * np.sqrt(by_kind[2]), fewest
        by_row = (own.take(kind) if amount is None else own.take(kind) * amount for own in each)
        return np.array([np.bincount(unit, own, units.size) for own in by_row]), fewest

    each, fewest = zip(*run_tasks(effects, columns), strict=True)
    return Linearised(estimate, list(each), np.array(fewest))


def _errors(effects: list[Array]) -> Array:
    return np.sqrt([np.einsum("ij,ij->i", own, own) for own in effects])
