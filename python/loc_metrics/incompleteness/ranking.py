"""Whether today's winner would still win once the missing annotations arrive."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import number_column, one_number, require_filled
from loc_metrics.core.groups import require_free_names, to_series
from loc_metrics.core.rates import ratio
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.core.series import column
from loc_metrics.core.study import different_units, percentiles
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError, require_size
from loc_metrics.incompleteness.distributions import valid_draws
from loc_metrics.incompleteness.trials import (
    MOST_TRIALS,
    GrowthSizes,
    New,
    read_counts,
    read_sizes,
    require_draws,
    size_columns,
)
from loc_metrics.measures.declaration import measure
from loc_metrics.sources import Data, Frame, open_source

BLOCK_DRAWS = 1 << 16
COLUMNS = ("f1", "mean_f1", "lower", "upper", "p_best")


@measure(chart="simulate_ranking")
def simulate_ranking(
    counts: Data,
    model: str = "model",
    unit: str = "protein",
    *,
    new: New,
    group_by: str | Sequence[str] = (),
    recall_ratio: float | str = 1,
    trials: int = 10_000,
    seed: int | None = None,
    level: float = 0.95,
) -> Frame:
    """Each model's pooled F1 now and after the annotations grow, and its chance of being best.

    `counts` has `tp, fp, fn` for each model and unit, as `cafa_per_protein` gives. In a trial every
    unit gains `new` annotations, the same number for all models, and each model had predicted as
    many of them as a valid draw of `simulate_f1` says. Models that tie share the win.

    Args:
        counts: The table of `tp, fp, fn` for each model and unit.
        model: The column that names the model.
        unit: The column that names what gains annotations, such as the protein.
        new: How many each unit gains: a number, a column, or a sample of sizes to draw from.
        recall_ratio: The recall on the new annotations over the present recall: a number, or a
            column, so that the models can differ.
        trials: How many times the annotations grow.

    >>> counts = pl.DataFrame({"model": ["x", "y"], "protein": 1, "tp": [3, 2], "fp": 1, "fn": 1})
    >>> simulate_ranking(counts, new=0).select("model", "f1", "p_best").row(0)
    ('x', 0.75, 1.0)
    """
    require_size("trials", trials, MOST_TRIALS)
    if not isinstance(recall_ratio, str):
        one_number("recall_ratio", recall_ratio)
    groups = [name for name in group_columns(group_by) if name != model]
    require_free_names([*groups, model], COLUMNS)
    seeds, cuts = Seeds(seed), tails(level)
    numbers = ["tp", "fp", "fn", *size_columns(new, recall_ratio)]

    def rank_group(number: int, table: pl.DataFrame) -> Array:
        shape = _models_by_units(table, model, unit)
        tp, fp, fn = (values.reshape(shape) for values in read_counts(table))
        sizes = read_sizes("new", new, table)
        if isinstance(new, str) and np.ptp(sizes.values.reshape(shape), axis=0).any():
            raise InputError(f"Column {new!r} must give a unit the same size for every model.")
        # A unit without annotations has no recall of its own, and takes its model's.
        recall, pooled = formulas.recall(tp, fn), formulas.recall(tp.sum(1), fn.sum(1))
        is_column = isinstance(recall_ratio, str)
        factor = (
            number_column(table, str(recall_ratio)).reshape(shape)
            if is_column
            else float(recall_ratio)
        )
        rate = np.nan_to_num(np.where(np.isnan(recall), pooled[:, None], recall) * factor).clip(
            0, 1
        )
        added, predicted = _grow(sizes, rate, fp, trials, seeds, number)
        totals = tp.sum(1), fp.sum(1), fn.sum(1)
        after = formulas.f1(
            totals[0] + predicted, totals[1] - predicted, totals[2] + added - predicted
        )
        wins = after >= np.fmax.reduce(after, axis=1, keepdims=True) - ROUNDING
        p_best = ratio(wins, wins.sum(axis=1, keepdims=True)).mean(axis=0)
        now = formulas.f1(*totals)
        start = np.nan_to_num(now)
        return np.stack(
            [now, start + (after - start).mean(axis=0), *percentiles(after, cuts), p_best]
        )

    def compute(table: pl.DataFrame) -> pl.DataFrame:
        require_filled(table.select(map(column, dict.fromkeys([unit, *numbers]))))
        require_draws(table.height * trials)
        table = table.sort(map(column, [*groups, model, unit]), nulls_last=True)
        keys = table.select(map(column, [*groups, model])).unique(maintain_order=True)
        parts = (
            [part for _, part in table.group_by(map(column, groups), maintain_order=True)]
            if groups
            else [table]
        )
        found = [rank_group(number, part) for number, part in enumerate(parts) if part.height]
        values = np.concatenate([np.empty((len(COLUMNS), 0)), *found], axis=1)
        return keys.hstack(list(map(to_series, COLUMNS, values)))

    return open_source(counts).compute(compute, [*groups, model, unit], numbers)


def _models_by_units(table: pl.DataFrame, model: str, unit: str) -> tuple[int, int]:
    pairs = table.select(column(model), column(unit))
    if pairs.n_unique() < table.height:
        name, example = pairs.filter(pairs.is_duplicated()).row(0)
        raise InputError(
            f"{example!r} has several rows for model {name!r}. Name the column that tells them "
            "apart, such as namespace, in group_by=."
        )
    models, times = table[model].n_unique(), table[unit].alias("unit").value_counts()
    if len(lacking := times.filter(pl.col("count") < models)["unit"].sort()):
        raise different_units(len(lacking), unit, lacking[0])
    return models, times.height


def _grow(
    sizes: GrowthSizes, rate: Array, fp: Array, trials: int, seeds: Seeds, group: int
) -> tuple[Array, Array]:
    """Per trial, the annotations added in all, and how many of them each model had predicted."""

    def block(units: slice) -> Array:
        generator, size = seeds.generator(group, units.start), sizes.values[: rate.shape[1]][units]
        choice = sizes.draw(generator, (len(size), trials))
        added = np.broadcast_to(np.take_along_axis(size, choice, axis=1).sum(axis=0), trials)
        predicted = [
            valid_draws(generator, size, rates[units], limit[units], choice, trials).sum(axis=0)
            for rates, limit in zip(rate, fp, strict=True)
        ]
        return np.stack([added, *predicted], axis=1)

    step = max(
        1,
        BLOCK_DRAWS
        // max(
            trials,
            16 * len(sizes.chances),
            int(np.sqrt(sizes.largest[: rate.shape[1]][:1000].max())),
        ),
    )
    totals = sum(run_tasks(block, slices(rate.shape[1], step)), np.zeros((1, 1)))
    return totals[:, :1], totals[:, 1:]
