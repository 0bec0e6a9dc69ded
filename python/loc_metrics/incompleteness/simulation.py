"""Simulated changes in F1 and semantic distance."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import number_column, one_number
from loc_metrics.core.groups import with_columns
from loc_metrics.core.ordering import run_starts
from loc_metrics.core.rates import ratio
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.core.threads import slices
from loc_metrics.errors import InputError, require_size
from loc_metrics.incompleteness.growth_model import (
    New,
    Sizes,
    binomial_at_most,
    log_binomial,
    read_sizes,
    require_counts,
)
from loc_metrics.incompleteness.trials import (
    BLOCK_VALUES,
    MOST_TRIALS,
    STATISTICS,
    run_blocks,
    summarise,
    summarise_counted,
)
from loc_metrics.sources import Data, Frame, open_source, table_function

S2_COLUMNS = ("known_information", "remaining_uncertainty", "misinformation")


@table_function
def simulate_f1(
    data: Data,
    new: New,
    recall_ratio: float = 1,
    trials: int = 10_000,
    seed: int | None = None,
    *,
    level: float = 0.95,
) -> Frame:
    """Add the simulated change in F1 to a table of `tp, fp, fn`.

    `new` annotations arrive: a number, a column, or a sample of sizes to draw from. Of them,
    Binomial(new, recall_ratio · recall) had been predicted. Draws above fp are discarded, and a
    row with none left is null. `lower` and `upper` hold `level` of the valid draws between them.
    `exact_delta_f1` is the mean that endless trials would give.

    >>> counts = pl.DataFrame({"tp": [25], "fp": [25], "fn": [25]})
    >>> round(simulate_f1(counts, new=50, seed=1)["exact_delta_f1"].item(), 6)
    0.133019
    """
    require_size("trials", trials, MOST_TRIALS)
    one_number("recall_ratio", recall_ratio)
    seeds, cuts = Seeds(seed), tails(level)

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        tp, fp, fn = read_counts(table)
        sizes = read_sizes(new, table, whole=True)
        largest = sizes.values.max(axis=1)
        rate = np.where(largest == 0, 0, recall_ratio * formulas.recall(tp, fn))
        rate = np.where(rate <= 1 + ROUNDING, np.minimum(rate, 1), np.nan)
        is_open = ~np.isnan(rate + largest + formulas.f1(tp, fp, fn))
        outcomes = len(sizes.chances) * (np.minimum(largest, np.floor(fp)) + 1)

        def change(rows: Array, size: Array, predicted: Array) -> Array:
            own = rows.reshape(-1, *[1] * (size.ndim - 1))
            return np.asarray(
                formulas.delta_f1_from_counts(tp[own], fp[own], fn[own], size, predicted)
            )

        def by_outcome(rows: Array, generator: np.random.Generator) -> Array:
            """How often each outcome comes up among the trials is one multinomial draw."""
            size = sizes.values[rows][:, :, None]
            predicted = np.arange(outcomes[rows].max() // len(sizes.chances))
            values = change(rows, size, predicted).reshape(len(rows), -1)
            chances = np.exp(
                log_binomial(np.zeros(1), len(predicted), size[..., 0], rate[rows, None])
            )
            chances = (chances * sizes.chances[:, None]).reshape(values.shape) * ~np.isnan(values)
            chances /= np.maximum(1, chances.sum(axis=1, keepdims=True))
            # NumPy gives the chance that is left to the last outcome: here, the discarded draws.
            counts = generator.multinomial(trials, np.pad(chances, ((0, 0), (0, 1))))
            return summarise_counted(values, counts[:, :-1], trials, cuts)

        def by_trial(rows: Array, generator: np.random.Generator) -> Array:
            size = _drawn_sizes(sizes, rows, generator, trials)
            predicted = generator.binomial(
                size.astype(np.int64), rate[rows, None], (len(rows), trials)
            )
            return summarise(change(rows, size, predicted), cuts)

        is_small = is_open & (outcomes <= trials / 4)
        small = np.flatnonzero(is_small)[np.argsort(outcomes[is_small], kind="stable")]
        plan = [
            (by_outcome, small, outcomes[small].max(initial=1)),
            (by_trial, np.flatnonzero(is_open & ~is_small), trials),
        ]
        found = run_blocks(plan, table.height, seeds)
        exact, rows = np.full(table.height, np.nan), np.flatnonzero(is_open)
        for piece in slices(len(rows), max(1, BLOCK_VALUES // len(sizes.chances))):
            own = rows[piece]
            exact[own] = _exact_change(tp[own], fp[own], fn[own], rate[own], sizes.take(own))
        columns = _named("f1", found, formulas.f1(tp, fp, fn))
        return with_columns(table, columns | {"exact_delta_f1": exact})

    return open_source(data).compute(compute, (), _inputs(("tp", "fp", "fn"), new), others=True)


@table_function
def simulate_s2(
    data: Data,
    new: New,
    odds_ratio: float = 1,
    trials: int = 10_000,
    seed: int | None = None,
    *,
    level: float = 0.95,
) -> Frame:
    """Add the simulated change in S2 to a table of known, remaining and false information.

    `new` information arrives: a number, a column, or a sample of sizes to draw from. The share of
    it that had been predicted is Beta(odds_ratio · (known − remaining), remaining). Draws above
    the misinformation are discarded, and a row with none left is null.

    >>> columns = {"known_information": 4, "remaining_uncertainty": 0, "misinformation": 3}
    >>> simulate_s2(pl.DataFrame(columns), new=2, seed=1)["delta_s2"].item()
    -2.0
    """
    require_size("trials", trials, MOST_TRIALS)
    one_number("odds_ratio", odds_ratio)
    seeds, cuts = Seeds(seed), tails(level)

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        known, ru, mi = (
            require_counts(n, number_column(table, n), whole=False) for n in S2_COLUMNS
        )
        if len(known) and np.isnan(known).all():
            raise InputError("known_information is all null. Count the proteins with information=.")
        if len(bad := np.flatnonzero(ru > known * (1 + 1000 * ROUNDING))):
            raise InputError(
                f"remaining_uncertainty is {ru[bad[0]]} where "
                f"known_information is only {known[bad[0]]}."
            )
        sizes = read_sizes(new, table, whole=False)
        found, largest = odds_ratio * np.maximum(known - ru, 0), sizes.values.max(axis=1)
        is_open = ~np.isnan(found + mi + largest) & ((found + ru > 0) | (largest == 0))

        def by_trial(rows: Array, generator: np.random.Generator) -> Array:
            # Neighbours with the same distribution share their draws, as a grid's rows do.
            starts = run_starts(found[rows], ru[rows])
            a, b = found[rows[starts], None], ru[rows[starts], None]
            is_fixed = (a == 0) | (b == 0)
            share = generator.beta(a + is_fixed, b + is_fixed, (len(starts), trials))
            share[is_fixed[:, 0]] = (b == 0)[is_fixed, None]
            size = _drawn_sizes(sizes, rows, generator, trials)
            predicted = np.repeat(share, np.diff(starts, append=len(rows)), axis=0)
            predicted *= size
            return summarise(
                formulas.delta_s2(ru[rows, None], mi[rows, None], size, predicted), cuts
            )

        rows = np.flatnonzero(is_open)[np.lexsort((found[is_open], ru[is_open]))]
        statistics = run_blocks([(by_trial, rows, trials)], table.height, seeds)
        return with_columns(table, _named("s2", statistics, formulas.s2(ru, mi)))

    return open_source(data).compute(compute, (), _inputs(S2_COLUMNS, new), others=True)


def read_counts(table: pl.DataFrame) -> list[Array]:
    return [require_counts(n, number_column(table, n), whole=False) for n in ("tp", "fp", "fn")]


def _inputs(columns: Sequence[str], new: New) -> list[str]:
    return [*columns, new] if isinstance(new, str) else list(columns)


def _drawn_sizes(sizes: Sizes, rows: Array, generator: np.random.Generator, trials: int) -> Array:
    """One sequence of sizes serves a whole block; each row's own draws stay independent."""
    return np.asarray(sizes.values[rows][:, sizes.draw(generator, (trials,))])


def _exact_change(tp: Array, fp: Array, fn: Array, rate: Array, sizes: Sizes) -> Array:
    """ΔF1 is linear in the number predicted, so only that number's truncated mean is needed."""
    tp, fp, fn, rate, size = tp[:, None], fp[:, None], fn[:, None], rate[:, None], sizes.values
    limit = np.floor(fp)
    valid = binomial_at_most(limit, size, rate)
    predicted = ratio(size * rate * binomial_at_most(limit - 1, size - 1, rate), valid)
    change = formulas.delta_f1_from_counts(
        tp, fp, fn, size, np.minimum(predicted, np.minimum(limit, size))
    )
    # Near the smallest float, the ratio of two tails has no digits left.
    weights = np.where(valid > 1e-290, valid * sizes.chances, 0)
    return ratio(np.where(weights > 0, change * weights, 0).sum(axis=1), weights.sum(axis=1))


def _named(measure: str, statistics: Array, before: Array) -> dict[str, Array]:
    mean, *others = statistics
    return {
        f"delta_{measure}": mean,
        f"relative_delta_{measure}": ratio(mean, before),
        **dict(zip(STATISTICS[1:], others, strict=True)),
    }
