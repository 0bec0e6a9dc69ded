"""The arguments that several ontology functions share, and the thresholds that they ask for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import MOST_THRESHOLDS, read_numbers_argument
from loc_metrics.core.ordering import thresholds_passed
from loc_metrics.errors import InputError
from loc_metrics.sources import Data

Ids: TypeAlias = Data | Collection[str] | Collection[int]
Thresholds: TypeAlias = Iterable[float] | Literal["exact"] | None
Propagation: TypeAlias = Literal["max", "fill"]
Normalization: TypeAlias = Literal["cafa", "pred", "gt"]
Mode: TypeAlias = Literal["full", "partial"]
Measure: TypeAlias = Literal[
    "fmax", "information_fmax", "information_micro_fmax", "smin", "normalized_smin", "aupr"
]

ARGUMENTS = {
    "predictions": "Rows of `protein, term, score`, or CAFA submission files. A score of 0 is no "
    "prediction.",
    "truth": "The true annotations: rows of `protein, term`, or a GAF file.",
    "annotations": "Rows of `protein, term`, or a GAF file.",
    "old": "The earlier release of annotations: rows of `protein, term`, or a GAF file.",
    "new": "The later release of annotations.",
    "ontology": "An OBO file or a `read_obo` table. None means flat labels.",
    "information": "Each term's weight, as rows of `term, information`. A term that it lacks "
    "weighs 0.",
    "group_by": "Columns to score apart, beside `model`. One that the truth has splits the "
    "benchmark.",
    "thresholds": 'The thresholds to try, or "exact" for every distinct score. By default they '
    "follow from `threshold_step`.",
    "threshold_step": "Try every multiple of this up to 1, as exact decimals. The default is 0.01.",
    "known": "Earlier annotations. They and their ancestors are left out of both the truth and "
    "the predictions.",
    "terms": "Score only these terms: a list, a table with a `term` column, or a file of ids.",
    "proteins": "Cut the benchmark to these proteins: a list, a table with a `protein` column, or "
    "a file of ids. A table's `namespace` column gives each namespace its own list.",
    "max_terms": "Keep this many of the best predictions per protein and namespace, before "
    "propagation.",
    "propagation": 'With "max" a term takes the highest score at or below it. With "fill" it '
    "keeps its own, and without one takes the highest of its direct children.",
    "include_roots": "Score the roots too.",
    "normalization": 'With "cafa", precision is averaged over the proteins predicted at the '
    'threshold, and all else over the benchmark. "pred" averages all over the former, and "gt" '
    "over the latter.",
    "separators": "The characters that stand between several terms in one cell.",
    "positions": "The term of each place, where a protein's row has a vector of scores or of 0 and "
    "1: a list, a table with a `term` column, or a file of ids.",
    "mode": 'With "partial", a model is held only to the proteins for which it predicts something '
    "in the namespace, at any score.",
}


DEFAULT_STEP = 0.01
# A whole number of these is exact as a float, so one division gives the float nearest a decimal.
STEP_UNITS = 10**12


@dataclass(frozen=True)
class Grid:
    """Rising thresholds, or None for every distinct score. `is_stepped` ones span 0..1."""

    thresholds: Array | None
    is_stepped: bool = False

    def suits(self, score: Array) -> bool:
        """Whether multiples of a step are of any use for these scores."""
        assert self.thresholds is not None
        return not len(score) or bool(score.min() >= 0 and self.thresholds[0] <= score.max() <= 1)

    def ranks(self, score: Array, owner: str) -> tuple[Array, Array]:
        """Each score's rank, which is how many thresholds it passes, and those thresholds."""
        if self.thresholds is None:
            distinct, position = np.unique(score + 0, return_inverse=True)
            return position + 1, distinct.astype(float)
        if self.is_stepped and len(outside := score[(score < 0) | (score > 1)]):
            raise InputError(
                f"A score of {owner} is {outside[0]}, but the thresholds span 0..1. Rescale the "
                'scores, or pass thresholds= on their scale, or "exact".'
            )
        passed = thresholds_passed(score, self.thresholds)
        if len(score) and not passed.any():
            raise InputError(
                f"Every score of {owner} is below the lowest threshold, {self.thresholds[0]}: the "
                f"highest is {score.max()}. Lower threshold_step=, or set thresholds= to exact."
            )
        return passed, self.thresholds


def _multiples(step: float) -> Array:
    if not isinstance(step, Real) or not 1 / MOST_THRESHOLDS <= step <= 1:
        raise InputError(
            f"threshold_step= must be a number from {1 / MOST_THRESHOLDS:f} to 1, not {step!r}."
        )
    units = round(float(step) * STEP_UNITS)
    return np.arange(units, STEP_UNITS + 1, units) / STEP_UNITS


def read_grid(thresholds: Thresholds, step: float | None, is_searched: bool = False) -> Grid:
    """`is_searched` says that the caller looks for the best of the thresholds."""
    if thresholds is None:
        return Grid(_multiples(DEFAULT_STEP if step is None else step), is_stepped=True)
    if step is not None:
        raise InputError("Pass thresholds= or threshold_step=, not both.")
    if isinstance(thresholds, str) and thresholds == "exact":
        return Grid(None)
    numbers = read_numbers_argument("thresholds", thresholds)
    if is_searched and len(numbers) == 1 and 0 < numbers[0] <= DEFAULT_STEP:
        raise InputError(
            f"thresholds= is the one threshold {numbers[0]}, which looks like a step. For its "
            f"multiples pass it as threshold_step= instead; for the measures at it, use cafa_curve."
        )
    return Grid(numbers)
