"""Trials of growth: how many annotations arrive or go, and the statistics of the draws."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import in_range, number_column
from loc_metrics.core.ordering import count_at_most
from loc_metrics.core.rates import ratio
from loc_metrics.core.seeds import Seeds
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.errors import InputError

New: TypeAlias = float | str | Iterable[float]

MOST_COUNT = 10**15
MOST_TRIALS = 2_000_000
MOST_DRAWS = 10**11
BLOCK_VALUES = 1 << 17
# Drawing trial by trial, this many times more rows share a block's random numbers.
SHARING = 8
CACHED_VALUES = 1 << 16
STATISTICS = ("mean", "std", "lower", "upper", "valid_share")


Block = Callable[[Array, np.random.Generator], Array]


@dataclass(frozen=True)
class GrowthSizes:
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


def read_sizes(name: str, given: New, table: pl.DataFrame, whole: bool = True) -> GrowthSizes:
    if isinstance(given, str):
        return GrowthSizes(
            require_counts(name, number_column(table, given), whole)[:, None], np.ones(1)
        )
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
    return GrowthSizes(
        np.broadcast_to(distinct, (table.height, len(distinct))), counts / sample.size
    )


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
    sides: Sequence[GrowthSizes], rows: Array, generator: np.random.Generator, trials: int
) -> tuple[list[Array], int]:
    """The sizes of the additions, and of any removals, and how many trials they are for.

    Trials in which nothing changes are left out. One sequence serves all the rows.
    """
    sizes = [side.of(rows).take(side.draw(generator, (trials,)), axis=1) for side in sides]
    is_kept = np.arange(trials) == 0
    for size in sizes:
        is_kept |= size.any(axis=0)
    kept = np.flatnonzero(is_kept)
    return [size.take(kept, axis=1) if size.shape[1] > 1 else size for size in sizes], len(kept)


def require_draws(draws: float) -> None:
    if draws > MOST_DRAWS:
        raise InputError(
            f"That is {draws:.3g} draws; the limit is {MOST_DRAWS:g}. Use fewer trials."
        )


def run_blocks(plan: Sequence[tuple[Block, Array, float, int]], cells: int, seeds: Seeds) -> Array:
    """Run each method on its rows, given the values that a row takes and the size of its blocks.

    Blocks and their random streams depend on the input alone, never on the threads.
    """
    require_draws(sum(len(rows) * width for _, rows, width, _ in plan))
    blocks = [
        (block, rows[piece])
        for block, rows, width, size in plan
        for piece in slices(len(rows), max(1, int(size * BLOCK_VALUES // width)))
        if len(rows)
    ]
    found = np.full((len(STATISTICS), cells), np.nan)

    def simulate(number: int) -> None:
        block, rows = blocks[number]
        found[:, rows] = block(rows, seeds.generator(number))

    list(run_tasks(simulate, range(len(blocks))))
    return found


def summarise(
    draws: Callable[[slice], Array], shape: tuple[int, int], trials: int, cuts: tuple[float, float]
) -> Array:
    """The statistics of each row's draws. Discarded ones are NaN; the trials left out gave 0.

    `draws` is asked for a few rows at a time, so that its arrays stay in the processor's cache.
    """
    values = np.empty(shape)
    for few in slices(shape[0], max(1, CACHED_VALUES // shape[1])):
        values[few] = draws(few)
    values.sort(axis=1)
    rows, width = np.arange(len(values)), values.shape[1]
    kept, negative = (
        count_at_most(values.ravel(), np.full(len(rows), bound), rows * width, width) - rows * width
        for bound in (np.inf, -5e-324)
    )
    zeros = trials - width
    valid = kept + zeros

    def quantile(cut: float) -> Array:
        place = _place(cut, valid) - 1
        is_zero = (place >= negative) & (place < negative + zeros)
        return np.where(
            is_zero, 0, values[rows, np.where(place < negative, place, (place - zeros).clip(0))]
        )

    lower, upper = map(quantile, cuts)
    # Measured from one of the draws, the spread loses no digits.
    values -= lower[:, None]
    np.copyto(values, 0, where=np.isnan(values))
    offset = ratio(values.sum(axis=1) - zeros * lower, valid)
    variance = ratio(np.einsum("ij,ij->i", values, values) + zeros * lower**2, valid) - offset**2
    return np.stack([lower + offset, np.sqrt(variance.clip(0)), lower, upper, valid / trials])


def summarise_counted(
    values: Array, counts: Array, trials: int, cuts: tuple[float, float]
) -> Array:
    """The same statistics, from the distinct draws and how often each came up."""
    order = values.argsort(axis=1)
    values, counts = (np.take_along_axis(array, order, axis=1) for array in (values, counts))
    values = np.where(counts > 0, values, 0)
    so_far = counts.cumsum(axis=1)
    valid, rows = so_far[:, -1], np.arange(len(values))
    mean = ratio((values * counts).sum(axis=1), valid)
    variance = ratio(((values - mean[:, None]) ** 2 * counts).sum(axis=1), valid)
    lower, upper = (
        np.where(
            valid > 0, values[rows, (so_far >= _place(cut, valid)[:, None]).argmax(axis=1)], np.nan
        )
        for cut in cuts
    )
    return np.stack([mean, np.sqrt(variance), lower, upper, valid / trials])


def _place(cut: float, valid: Array) -> Array:
    """The rank, from 1, of the draw that is this quantile."""
    return np.ceil(cut * valid - 1e-9).clip(1).astype(np.intp)
