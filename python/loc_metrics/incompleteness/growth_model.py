"""How many annotations arrive or go: a number, a column, or a sample of sizes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import in_range, number_column
from loc_metrics.core.ordering import count_at_most
from loc_metrics.errors import InputError

New: TypeAlias = float | str | Iterable[float]

MOST_COUNT = 10**15


@dataclass(frozen=True)
class Sizes:
    """The sizes that each row may meet (rows by rising choices), and the choices' chances."""

    values: Array
    chances: Array

    @property
    def largest(self) -> Array:
        return self.values[:, -1]

    def of(self, rows: Array) -> Array:
        """These rows' choices: one row for all, unless they come from a column."""
        return self.values[rows] if self.values.strides[0] else self.values[:1]

    def draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Positions among the choices."""
        if len(self.chances) == 1:
            return np.zeros((*shape[:-1], 1), np.intp)
        so_far = self.chances.cumsum()[:-1]
        return count_at_most(so_far, generator.random(shape).ravel(), 0, len(so_far)).reshape(shape)


def read_sizes(name: str, given: New, table: pl.DataFrame, whole: bool = True) -> Sizes:
    if isinstance(given, str):
        return Sizes(require_counts(name, number_column(table, given), whole)[:, None], np.ones(1))
    try:
        sample = np.array([given] if isinstance(given, Real) else given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}= takes a number, a column's name or a list of sizes.") from None
    if sample.size == 0 or np.isnan(sample).any():
        raise InputError(f"{name}= needs at least one size, and no nulls.")
    if isinstance(given, pl.DataFrame) and given.width > 1:
        raise InputError(f"{name}= takes one column of sizes, not a table. Select the column.")
    distinct, counts = np.unique(in_range(name, sample), return_counts=True)
    require_counts(name, distinct, whole)
    return Sizes(np.broadcast_to(distinct, (table.height, len(distinct))), counts / sample.size)


def size_columns(*given: New) -> list[str]:
    return [sizes for sizes in given if isinstance(sizes, str)]


def read_counts(table: pl.DataFrame, names: Sequence[str] = ("tp", "fp", "fn")) -> list[Array]:
    return [require_counts(name, number_column(table, name), whole=False) for name in names]


def require_counts(name: str, values: Array, whole: bool) -> Array:
    if (largest := np.fmax.reduce(values, initial=0)) > MOST_COUNT:
        raise InputError(f"{name} is {largest:g}, above the limit of {MOST_COUNT:g}.")
    if whole and len(bad := values[values % 1 > 0]):
        raise InputError(f"{name} must be a whole number of annotations, not {bad[0]}.")
    return values


def draw_sizes(
    kinds: Sequence[Sizes], rows: Array, generator: np.random.Generator, trials: int
) -> tuple[list[Array], int]:
    """Each kind's sizes in the trials that change something, and how many trials those are.

    One sequence serves all the rows.
    """
    sizes = [kind.of(rows).take(kind.draw(generator, (trials,)), axis=1) for kind in kinds]
    is_kept = np.arange(trials) == 0
    for size in sizes:
        is_kept |= size.any(axis=0)
    kept = np.flatnonzero(is_kept)
    return [size.take(kept, axis=1) if size.shape[1] > 1 else size for size in sizes], len(kept)
