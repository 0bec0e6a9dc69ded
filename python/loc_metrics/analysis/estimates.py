"""Estimates, and how much they vary, from the effect that each unit has on them.

A unit is what is independent: a row, or all the rows with one value of `unit=`. Its effect is how
far it moves a metric. The variance of a metric is the sum of the squared effects, and so is that of
a difference between two models, whose effects subtract unit by unit. That is what pairs them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np
import polars as pl

from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.metrics import Metric


class Technique(Enum):
    """How the effects are found. COUNTS is for rates, which are ratios of two sums."""

    COUNTS = "counts"
    INFLUENCE = "delta method"
    JACKKNIFE = "jackknife"
    BOOTSTRAP = "Bayesian bootstrap"


@dataclass(frozen=True)
class Effects:
    """The effects of some units, as units by result rows by metrics.

    Unit i stands for frequency[i] like units. A rate also has what each unit adds to its numerator
    and to its denominator. `bias` is how far the estimate is expected to lie above the true value.
    """

    frequency: Array
    values: Array
    bias: Array | float = 0.0
    successes: Array | None = None
    trials: Array | None = None


@dataclass(frozen=True)
class GroupEstimate:
    """The metrics of one group that share a technique. Arrays are result rows by metrics.

    Attributes:
        rows: The result rows, as positions among the keys of the whole result.
        effects: Gives the effects, part by part. Paired estimates have the same parts.
        units: The number of units.
        unit_ids: Their ids, unless each row is a unit.
        support: How many rows the metric rests on. For a macro average, those of its rarest class.
        classes: How many classes it averages, of which the rarest is one.
        rows_per_unit: The typical size of a unit.
        is_weighted: Whether rows differ in weight, other than as frequencies.
    """

    technique: Technique
    metrics: list[Metric]
    rows: Array
    value: Array
    effects: Callable[[], Iterable[Effects]]
    units: int
    unit_ids: pl.Series | None
    support: Array
    classes: Array
    rows_per_unit: float = 1
    is_weighted: bool = False

    @property
    def is_binomial(self) -> bool:
        """Whether these are rates of independent rows, which vary as their counts alone say."""
        are_rows = self.rows_per_unit == 1 and not self.is_weighted
        return self.technique is Technique.COUNTS and are_rows

    @cached_property
    def is_mean(self) -> Array:
        return np.array([metric.statistic == "mean" for metric in self.metrics])

    @cached_property
    def is_area(self) -> Array:
        return np.array([metric.statistic == "area" for metric in self.metrics])

    @cached_property
    def is_delong(self) -> Array:
        return self.is_area & (self.technique is Technique.INFLUENCE)

    @cached_property
    def is_biased_up(self) -> Array:
        return np.array([metric.biased_up for metric in self.metrics])

    @cached_property
    def range(self) -> tuple[Array, Array]:
        """The ends of each metric's range. An end that the estimate passes was not meant."""
        (least, most), margin = np.array([m.range for m in self.metrics]).T, np.sqrt(ROUNDING)
        least = np.where(self.value < least - margin, -np.inf, least)
        return least, np.where(self.value > most + margin, np.inf, most)

    @property
    def one_row(self) -> Array:
        """The most that one row can weigh in the metric."""
        return np.asarray(1 / np.maximum(self.support * self.classes, 1))

    def method(self, of_mean: Array | str) -> Array:
        """The name of each metric's method, given that of a mean."""
        name = np.where(self.is_delong, "DeLong", self.technique.value)
        return np.where(self.is_mean | (self.technique is Technique.COUNTS), of_mean, name)

    def on(self, rows: Array) -> "GroupEstimate":
        """The estimate for other result rows, with NaN in those that it lacks."""
        if np.array_equal(rows, self.rows):
            return self
        position = np.full(rows.max(initial=0) + 1, -1)
        position[self.rows] = np.arange(len(self.rows))

        def moved(values: Array, filler: float = 0) -> Array:
            padding = [(0, 0)] * (values.ndim - 2) + [(0, 1), (0, 0)]
            return np.pad(values, padding, constant_values=filler)[..., position[rows], :]

        def effects() -> Iterator[Effects]:
            for part in self.effects():
                arrays = {k: moved(v) for k, v in vars(part).items() if np.ndim(v) > 1}
                yield replace(part, **arrays)

        moving = replace(self, rows=rows, value=moved(self.value, np.nan), effects=effects)
        return replace(moving, support=moved(self.support), classes=moved(self.classes, 1))


class Spread:
    """Sums over the units, for one estimate or for a weighted sum of paired ones.

    Attributes:
        units: How many units the effects were found for, which may be groups of them.
        variance: The sum of the squared effects.
        cubes: The sum of their cubes, which shows to which side the rare large effects lie.
        fourth_powers: The sum of their fourth powers, which is large if few units matter.
        trials: For one rate, the sum of the units' denominators.
        squared_trials: The sum of their squares.
        wins: For two rates, the rows in which only the first succeeds. NaN unless both rates are
            shares of the same independent rows.
        losses: Those in which only the second does.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.units = 0.0
        self.variance, self.cubes, self.fourth_powers, self.bias = np.zeros((4, *shape))
        self.trials, self.squared_trials, self.wins, self.losses = np.zeros((4, *shape))

    def add(self, terms: Sequence[tuple[Array | float, Effects]]) -> None:
        """Take in one part of the units: each estimate's coefficient, and its effects there."""
        (coefficient, first), *others = terms
        effects = coefficient * first.values
        for coefficient, other in others:
            effects += coefficient * other.values

        def total(values: Array) -> Array:
            return np.tensordot(first.frequency, values, 1)

        self.units += first.frequency.sum()
        squares = np.square(effects)
        self.variance += total(squares)
        self.cubes += total(np.multiply(squares, effects, out=effects))
        self.fourth_powers += total(np.square(squares, out=squares))
        self.bias += sum(coefficient * part.bias for coefficient, part in terms)
        if first.trials is not None and not others:
            self.trials += total(first.trials)
            self.squared_trials += total(first.trials**2)
        elif first.trials is not None and len(others) == 1:
            ((_, second),) = others
            assert first.successes is not None
            is_one_row = (first.trials == second.trials) & (first.trials == first.trials**2)
            unless_shared = np.where(is_one_row.all(axis=0), 0, np.nan)
            self.wins += total(first.successes > second.successes) + unless_shared
            self.losses += total(first.successes < second.successes)


def spreads(
    estimates: Mapping[int, GroupEstimate], sums: Sequence[Mapping[int, Array | float]]
) -> list[Spread]:
    """The spread of each weighted sum of the estimates, in one pass over their effects."""
    found = [Spread(next(iter(estimates.values())).value.shape) for _ in sums]
    needed = sorted({group for coefficients in sums for group in coefficients})
    for parts in zip(*(estimates[group].effects() for group in needed), strict=True):
        part_of = dict(zip(needed, parts, strict=True))
        for spread, coefficients in zip(found, sums, strict=True):
            if coefficients:
                spread.add([(times, part_of[group]) for group, times in coefficients.items()])
    return found
