"""Intervals for the metrics of any measure, and paired differences between models."""

from collections.abc import Callable, Iterator
from itertools import combinations, groupby
from typing import Any, Concatenate, TypeAlias

import numpy as np
import polars as pl

from loc_metrics import catalog
from loc_metrics.analysis.counted import over_counts
from loc_metrics.analysis.resampling import Resampler
from loc_metrics.classification.single_label import summary
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Columns, every_pair, keyed_table
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.core.study import Estimated, Sample, Study
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError, listed, require_size
from loc_metrics.measures.columns import Column
from loc_metrics.measures.declaration import measure
from loc_metrics.sources import Data, Frame

Scorer: TypeAlias = Callable[Concatenate[Any, ...], Any]
Part: TypeAlias = tuple[Array, Array, list[str], Array]

MOST_RESAMPLES = 1_000_000
ARGUMENTS = {
    "arguments": "The other positional arguments of `of`.",
    "of": "The function whose metrics to take.",
    "unit": "The column whose values are the independent units, such as a protein or a patient "
    "with several rows. By default each row is one.",
    "frequencies": "Whether a weight stands for so many rows, and does not weigh one row. Whole "
    "numbers need it, unless their column is named `n` or there is a unit.",
    "resamples": "How many resamples to draw.",
    "options": "The other keyword arguments of `of`.",
}


@measure(keys=["metric"], chart="bootstrap", arguments=ARGUMENTS)
def bootstrap(
    data: Data,
    /,
    *arguments: Any,
    of: Scorer = summary,
    unit: Column | None = None,
    frequencies: bool | None = None,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    **options: Any,
) -> Frame:
    """An interval for each metric of any measure.

    Each resample gives a group's labelled rows, or its units, random weights, and adds one row
    where it moves the metric most. So the intervals hold for rare classes, and have width at a
    rate of 0 or 1. Those of `auc` come from DeLong's variance. A group of one unit has none.

    >>> frame = pl.DataFrame({"truth": ["a"] * 13, "prediction": ["a"] * 13})
    >>> row = bootstrap(frame, seed=1).filter(metric="accuracy").row(0, named=True)
    >>> 0.7 < row["lower"] < 0.8, row["upper"]
    (True, 1.0)
    """
    resampler = _resampler(resamples, level, seed)

    def finish(study: Study) -> pl.DataFrame:
        parts = [
            _part((number, number), own.rows, own.metrics, _bounded(own, of, level))
            for number, own in enumerate(_each(study, resampler))
        ]
        group, columns = _columns(study, parts, ("estimate", "lower", "upper"))
        return keyed_table(study.groups, group[:, 0], columns)

    return _over(of, (data, *arguments), options, unit, None, frequencies, resampler, finish)


@measure(keys=["metric"], chart="compare", arguments=ARGUMENTS)
def compare(
    data: Data,
    /,
    *arguments: Any,
    model: str = "model",
    baseline: str | int | bool | None = None,
    unit: Column | None = None,
    frequencies: bool | None = None,
    of: Scorer = summary,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    **options: Any,
) -> Frame:
    """For each pair of models, each metric's difference a − b, with its interval and p-value.

    Both models meet the same resamples, so they must have been scored on the same units. Several
    columns in `prediction` are paired by row. `n` is the number of units, and `p_adjusted` is
    Holm's adjustment over the result's rows of the same metric.

    Args:
        model: The column that names the models.
        baseline: The model that each other one is held against, as `model_b`. Without it, all
            pairs are given, in the order of an Enum or else of the names.

    >>> frame = pl.DataFrame({"truth": [1, 0], "old": [1, 1], "new": [1, 0]})
    >>> found = compare(frame, prediction=["old", "new"], baseline="old")
    >>> found.filter(metric="accuracy").select("model_a", "difference", "n").row(0)
    ('new', 0.5, 2)
    """
    resampler = _resampler(resamples, level, seed)

    def finish(study: Study) -> pl.DataFrame:
        *groups, models = study.groups
        pairs = _pairing(models, baseline)
        every = sorted(enumerate(_each(study, resampler)), key=lambda own: own[1].stratum)
        parts = [
            _part((a, b), *_difference(stratum[a], stratum[b], level))
            for stratum in (dict(own) for _, own in groupby(every, lambda own: own[1].stratum))
            for a, b in pairs(list(stratum))
        ]
        names = ("difference", "lower", "upper", "p_value", "estimate_a", "estimate_b", "n")
        pair, columns = _columns(study, parts, names)
        named = {"model_a": models.gather(pair[:, 0]), "model_b": models.gather(pair[:, 1])}
        table = keyed_table(groups, pair[:, 0], {**named, **columns, "p_adjusted": columns["n"]})
        return table.with_columns(pl.col("n").cast(pl.Int64), p_adjusted=_holm(table))

    return _over(of, (data, *arguments), options, unit, model, frequencies, resampler, finish)


def _over(
    of: Scorer,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    unit: Column | None,
    model: str | None,
    frequencies: bool | None,
    resampler: Resampler,
    finish: Callable[[Study], pl.DataFrame],
) -> Frame:
    name = str(getattr(of, "__name__", of))
    declared = catalog.DECLARED.get(name) if callable(of) else None
    if declared is None or declared.function is not of or not declared.metrics:
        names = ", ".join(f"lm.{own.name}" for own in catalog.measures() if own.metrics)
        raise InputError(f"of= must be one of {names}, not {name!r}.")
    if not isinstance(frequencies, bool | None):
        raise InputError(f"frequencies= takes True or False, not {frequencies!r}.")
    bound = declared.bind(*arguments, **options)
    if declared.study is None:
        return over_counts(declared, bound, unit, model, frequencies, resampler, finish)
    groups = tuple(name for name in group_columns(bound["group_by"]) if name != model)
    return declared.study(bound, groups + ((model,) if model else ()), unit, model, finish)


def _resampler(resamples: int, level: float, seed: int | None) -> Resampler:
    require_size("resamples", resamples, MOST_RESAMPLES)
    tails(level)
    return Resampler(resamples, Seeds(seed))


def _each(study: Study, resampler: Resampler) -> Iterator[Estimated]:
    return (resampler.estimated(own) if isinstance(own, Sample) else own for own in study.samples)


def _bounded(own: Estimated, of: Scorer, level: float) -> list[Array]:
    lower, upper = own.spread.bounds(level)
    is_inflated = [catalog.DECLARED[of.__name__].metrics[name].biased_up for name in own.metrics]
    return [own.value, np.where(is_inflated, (2 * lower - own.value).clip(min=0), lower), upper]


def _pairing(models: pl.Series, baseline: Any) -> Callable[[list[int]], list[tuple[int, int]]]:
    """The pairs among some rows of the models. A command gives the baseline as text."""
    if models.n_unique() == 1:
        raise InputError(
            f"Column {models.name!r} holds only {models[0]!r}; compare needs two models."
        )
    place = models.arg_sort(nulls_last=True).arg_sort().to_list()
    names = models.to_list()
    is_base = [_spelt(own) == _spelt(baseline) for own in names]
    if baseline is not None and names and not any(is_base):
        raise InputError(
            f"baseline= is {baseline!r}, but the models are {listed(dict.fromkeys(names))}."
        )

    def pairs(rows: list[int]) -> list[tuple[int, int]]:
        rows = sorted(rows, key=place.__getitem__)
        if baseline is None:
            return list(combinations(rows, 2))
        return [(a, b) for b in rows if is_base[b] for a in rows if a != b]

    return pairs


def _spelt(name: object) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)


def _difference(a: Estimated, b: Estimated, level: float) -> tuple[Array, list[str], list[Array]]:
    _, *found = np.intersect1d(a.rows, b.rows, return_indices=True)
    in_a, in_b = (own[np.argsort(found[0])] for own in found)
    first, second = a.value[in_a], b.value[in_b]
    tested = a.spread.versus(in_a, b.spread, in_b, level)
    size = np.full(first.shape, a.size)
    return a.rows[in_a], a.metrics, [first - second, *tested, first, second, size]


def _holm(table: pl.DataFrame) -> pl.Series:
    p = pl.col("p_value")
    stepped = (p * (p.count() - pl.int_range(pl.len()))).cum_max().clip(upper_bound=1)
    ordered = table.select("metric", p).with_row_index().sort(p, nulls_last=True)
    return ordered.with_columns(stepped.over("metric")).sort("index")["p_value"]


def _part(groups: tuple[int, int], rows: Array, metrics: list[str], values: list[Array]) -> Part:
    """A line for each row and metric: its groups, its row, the metric's name and the values."""
    row, _ = every_pair(len(rows), len(metrics))
    numbers = np.stack([value.ravel() for value in values], axis=1)
    return np.full((len(row), 2), groups), rows[row], metrics * len(rows), numbers


def _columns(study: Study, parts: list[Part], names: tuple[str, ...]) -> tuple[Array, Columns]:
    """The edges of a bin are keys, and must not be taken for the bounds."""
    empty = _part((0, 0), np.empty(0, np.intp), [], [np.empty(0)] * len(names))
    groups, rows, metrics, values = zip(empty, *parts, strict=True)
    keys = {
        f"bin_{key.name}" if key.name in names else key.name: key.gather(np.concatenate(rows))
        for key in study.keys
    }
    metric = pl.Series([name for own in metrics for name in own], dtype=pl.String)
    numbers = dict(zip(names, np.concatenate(values).T.copy(), strict=True))
    return np.concatenate(groups), {**keys, "metric": metric, **numbers}
