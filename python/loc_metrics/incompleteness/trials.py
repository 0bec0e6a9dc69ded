"""Running trials in blocks of bounded size, and the statistics of their draws."""

from collections.abc import Callable, Sequence

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.rates import ratio
from loc_metrics.core.seeds import Seeds
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.errors import InputError

MOST_TRIALS = 2_000_000
MOST_DRAWS = 10**11
BLOCK_VALUES = 1 << 17
STATISTICS = ("mean", "std", "lower", "upper", "valid_share")


Block = Callable[[Array, np.random.Generator], Array]


def require_draws(draws: float) -> None:
    if draws > MOST_DRAWS:
        raise InputError(
            f"That is {draws:.3g} draws; the limit is {MOST_DRAWS:g}. Use fewer trials."
        )


def run_blocks(plan: Sequence[tuple[Block, Array, float]], cells: int, seeds: Seeds) -> Array:
    """Blocks and their random streams depend on the input alone, never on the threads."""
    require_draws(sum(len(rows) * width for _, rows, width in plan))
    blocks = [
        (block, rows[piece])
        for block, rows, width in plan
        for piece in slices(len(rows), max(1, int(BLOCK_VALUES // width)))
        if len(rows)
    ]
    found = np.full((len(STATISTICS), cells), np.nan)

    def simulate(number: int) -> None:
        block, rows = blocks[number]
        found[:, rows] = block(rows, seeds.generator(number))

    list(run_tasks(simulate, range(len(blocks))))
    return found


def summarise(values: Array, cuts: tuple[float, float]) -> Array:
    """The statistics of each row's draws, of which the discarded ones are NaN."""
    values.sort(axis=1)
    is_discarded = np.isnan(values)
    valid = values.shape[1] - np.count_nonzero(is_discarded, axis=1)
    rows = np.arange(len(values))
    lower, upper = (values[rows, np.maximum(_place(cut, valid) - 1, 0)] for cut in cuts)
    # Measured from one of the draws, the spread loses no digits.
    values -= lower[:, None]
    np.copyto(values, 0, where=is_discarded)
    offset = ratio(values.sum(axis=1), valid)
    variance = ratio(np.einsum("ij,ij->i", values, values), valid) - offset**2
    return np.stack(
        [lower + offset, np.sqrt(variance.clip(0)), lower, upper, valid / values.shape[1]]
    )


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
