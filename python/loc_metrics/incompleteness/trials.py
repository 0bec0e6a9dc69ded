"""Running trials in blocks of bounded size, and the statistics of their draws."""

from collections.abc import Callable, Sequence

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.ordering import count_at_most
from loc_metrics.core.rates import ratio
from loc_metrics.core.seeds import Seeds
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.errors import InputError

MOST_TRIALS = 2_000_000
MOST_DRAWS = 10**11
BLOCK_VALUES = 1 << 17
# Drawing trial by trial, this many times more rows share a block's random numbers.
SHARING = 8
CACHED_VALUES = 1 << 16
STATISTICS = ("mean", "std", "lower", "upper", "valid_share")


Block = Callable[[Array, np.random.Generator], Array]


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
