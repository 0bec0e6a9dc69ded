"""Simulated changes in F1 and semantic distance."""

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import one_number
from loc_metrics.core.groups import with_columns
from loc_metrics.core.ordering import run_lengths, run_starts
from loc_metrics.core.rates import ratio
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.errors import InputError, require_size
from loc_metrics.incompleteness.distributions import BetaDraws
from loc_metrics.incompleteness.f1_trials import F1Trials, Side
from loc_metrics.incompleteness.trials import (
    MOST_TRIALS,
    SHARING,
    STATISTICS,
    New,
    draw_sizes,
    read_counts,
    read_sizes,
    run_blocks,
    size_columns,
    summarise,
)
from loc_metrics.measures.declaration import measure
from loc_metrics.sources import Data, Frame, open_source

S2_COLUMNS = ("known_information", "remaining_uncertainty", "misinformation")


@measure(chart="simulate_f1", command=None)
def simulate_f1(
    data: Data,
    new: New,
    recall_ratio: float = 1,
    trials: int = 10_000,
    seed: int | None = None,
    *,
    level: float = 0.95,
    removed: New = 0,
    removed_ratio: float = 1,
) -> Frame:
    """Add the simulated change in F1 to a table of `tp, fp, fn`.

    Of the new annotations, Binomial(new, recall_ratio · recall) had been predicted, and of the
    removed ones, Binomial(removed, removed_ratio · recall). Draws that need more false positives,
    true positives or false negatives than there are, are discarded, and a row with none left is
    null. `lower` and `upper` hold `level` of the valid draws between them. `exact_delta_f1` is the
    mean that endless trials would give.

    Args:
        new: How many annotations arrive: a number, a column, or a sample of sizes to draw from.
        recall_ratio: The recall on the new annotations over the present recall.
        trials: The draws for each row.
        removed: How many known annotations go: a number, a column, or a sample that is drawn from
            independently.
        removed_ratio: The recall on the removed annotations over the present recall.

    >>> counts = pl.DataFrame({"tp": [25], "fp": [25], "fn": [25]})
    >>> round(simulate_f1(counts, new=50, seed=1)["exact_delta_f1"].item(), 6)
    0.133019
    """
    require_size("trials", trials, MOST_TRIALS)
    gain = one_number("recall_ratio", recall_ratio)
    loss = one_number("removed_ratio", removed_ratio)
    seeds, cuts = Seeds(seed), tails(level)

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        tp, fp, fn = counts = read_counts(table)
        recall, endless = formulas.recall(tp, fn), np.full(table.height, np.inf)
        added = Side.of(read_sizes("new", new, table), gain * recall, fp, endless)
        lost = Side.of(read_sizes("removed", removed, table), loss * recall, tp, fn)
        model = F1Trials(counts, added, lost, trials, cuts)
        columns = _named("f1", model.statistics(seeds), formulas.f1(*counts))
        return with_columns(table, columns | {"exact_delta_f1": model.exact_means()})

    numbers = ["tp", "fp", "fn", *size_columns(new, removed)]
    return open_source(data).compute(compute, (), numbers, others=True)


@measure(chart="simulate_s2", command=None)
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

    The share of the new information that had been predicted is
    Beta(odds_ratio · (known − remaining), remaining). Draws above the misinformation are
    discarded, and a row with none left is null.

    Args:
        new: How much information arrives: a number, a column, or a sample of sizes to draw from.
        odds_ratio: The odds of recall on the new information over the present odds.
        trials: The draws for each row.

    >>> columns = {"known_information": 4, "remaining_uncertainty": 0, "misinformation": 3}
    >>> simulate_s2(pl.DataFrame(columns), new=2, seed=1)["delta_s2"].item()
    -2.0
    """
    require_size("trials", trials, MOST_TRIALS)
    factor = one_number("odds_ratio", odds_ratio)
    seeds, cuts = Seeds(seed), tails(level)

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        known, ru, mi = read_counts(table, S2_COLUMNS)
        if len(known) and np.isnan(known).all():
            raise InputError("known_information is all null. Count the proteins with information=.")
        if len(bad := np.flatnonzero(ru > known * (1 + 1000 * ROUNDING))):
            raise InputError(
                f"remaining_uncertainty is {ru[bad[0]]} where "
                f"known_information is only {known[bad[0]]}."
            )
        sizes = read_sizes("new", new, table, whole=False)
        found = factor * np.maximum(known - ru, 0)
        is_open = ~np.isnan(found + mi + sizes.largest) & ((found + ru > 0) | (sizes.largest == 0))

        def by_trial(rows: Array, generator: np.random.Generator) -> Array:
            (size,), drawn = draw_sizes([sizes], rows, generator, trials)
            beta = BetaDraws(generator, drawn)

            def changes(few: slice) -> Array:
                chosen, added = rows[few], size[few] if len(size) > 1 else size
                # Neighbours with the same distribution share their draws, as a grid's rows do.
                starts = run_starts(found[chosen], ru[chosen])
                predicted = beta(found[chosen[starts]], ru[chosen[starts]])
                predicted = predicted.repeat(run_lengths(starts, len(chosen)), axis=0)
                predicted *= added
                return np.asarray(
                    formulas.delta_s2(ru[chosen, None], mi[chosen, None], added, predicted)
                )

            return summarise(changes, (len(rows), drawn), trials, cuts)

        rows = np.flatnonzero(is_open)[np.lexsort((found[is_open], ru[is_open]))]
        statistics = run_blocks([(by_trial, rows, trials, SHARING)], table.height, seeds)
        return with_columns(table, _named("s2", statistics, formulas.s2(ru, mi)))

    return open_source(data).compute(compute, (), [*S2_COLUMNS, *size_columns(new)], others=True)


def _named(measure: str, statistics: Array, before: Array) -> dict[str, Array]:
    mean, *others = statistics
    return {
        f"delta_{measure}": mean,
        f"relative_delta_{measure}": ratio(mean, before),
        **dict(zip(STATISTICS[1:], others, strict=True)),
    }
