"""Bootstrap intervals, and paired differences between models."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, Concatenate, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.analysis.resampling import Resampled, resample
from loc_metrics.analysis.table_studies import over_table
from loc_metrics.arithmetic import ROUNDING
from loc_metrics.classification.multilabel import multilabel_per_class, multilabel_summary
from loc_metrics.classification.single_label import per_class, summary
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import Columns, every_pair, keyed_table
from loc_metrics.core.seeds import Seeds, tails
from loc_metrics.core.study import Study, percentiles
from loc_metrics.counting.job import group_columns
from loc_metrics.errors import InputError, require_size
from loc_metrics.measures.declaration import measure
from loc_metrics.ontology.cafa import cafa_summary
from loc_metrics.ontology.study import over_cafa
from loc_metrics.scores.coverage import precision_at_coverage
from loc_metrics.scores.curves import auc
from loc_metrics.sources import Data, Frame

Scorer: TypeAlias = Callable[Concatenate[Any, ...], Any]

MOST_RESAMPLES = 1_000_000
MOST_KEPT_VALUES = 500_000_000
SCORERS: tuple[Scorer, ...] = (
    *(per_class, summary, multilabel_per_class, multilabel_summary),
    *(auc, precision_at_coverage, cafa_summary),
)


@measure(keys=["metric"], chart="bootstrap")
def bootstrap(
    data: Data,
    /,
    *arguments: Any,
    of: Scorer = summary,
    unit: str | None = None,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    **options: Any,
) -> Frame:
    """Percentile intervals for each metric of the function `of`, which takes the other arguments.

    Each group's labelled rows are resampled, or with `unit` the values of that column, whole.
    Without `unit`, weights are frequencies and must be whole numbers. Resamples in which a metric
    is undefined are skipped, and a group of one unit has no interval.

    >>> frame = pl.DataFrame({"truth": ["a", "b"] * 50, "prediction": ["a"] * 100})
    >>> row = bootstrap(frame, seed=1).filter(metric="accuracy").row(0, named=True)
    >>> 0.35 < row["lower"] < row["estimate"] < row["upper"] < 0.65
    True
    """
    draw, cuts = _resampler(resamples, seed), tails(level)

    def finish(study: Study) -> pl.DataFrame:
        parts = [
            _part(number, own.rows, own.metrics, [own.estimate, *percentiles(own.values, cuts)])
            for number, own in enumerate(draw(study))
        ]
        group, columns = _columns(study, parts, ("estimate", "lower", "upper"))
        return keyed_table(study.groups, group[:, 0], columns)

    return _over(of, (data, *arguments), options, unit, None, finish)


@measure(keys=["metric"], chart="compare")
def compare(
    data: Data,
    /,
    *arguments: Any,
    model: str = "model",
    unit: str | None = None,
    of: Scorer = summary,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = None,
    **options: Any,
) -> Frame:
    """For each pair of models, each metric's difference a − b, with its interval and p-value.

    Both models meet the same resamples of `unit`, so they must have been scored on the same units.
    The two-sided p-value is twice the share of resamples on the rarer side of 0, with one added
    above and below. It is not adjusted for the number of comparisons.

    >>> rows = pl.DataFrame({"id": [1, 2], "truth": ["a", "b"], "prediction": ["a", "a"]})
    >>> frame = pl.DataFrame({"model": ["x", "y"]}).join(rows, how="cross")
    >>> compare(frame, unit="id").filter(metric="accuracy").select("difference", "p_value").row(0)
    (0.0, 1.0)
    """
    if unit is None and of is not cafa_summary:
        raise InputError(
            "compare needs unit=: the column, such as a protein id, that pairs the models' rows."
        )
    draw, cuts = _resampler(resamples, seed), tails(level)

    def finish(study: Study) -> pl.DataFrame:
        *groups, models = study.groups
        if models.n_unique() == 1:
            raise InputError(
                f"Column {model!r} holds only {models[0]!r}; compare needs two models."
            )
        strata: defaultdict[int, list[tuple[int, Resampled]]] = defaultdict(list)
        for number, own in enumerate(draw(study)):
            strata[own.stratum].append((number, own))
        parts = [
            _part((first, second), *_difference(a, b, cuts))
            for stratum in sorted(strata)
            for (first, a), (second, b) in combinations(strata[stratum], 2)
        ]
        pair, columns = _columns(study, parts, ("difference", "lower", "upper", "p_value"))
        names = {"model_a": models.gather(pair[:, 0]), "model_b": models.gather(pair[:, -1])}
        return keyed_table(groups, pair[:, 0], {**names, **columns})

    return _over(of, (data, *arguments), options, unit, model, finish)


def _over(
    of: Scorer,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    unit: str | None,
    model: str | None,
    finish: Callable[[Study], pl.DataFrame],
) -> Frame:
    if of not in SCORERS:
        names = ", ".join(f"lm.{scorer.__name__}" for scorer in SCORERS)
        raise InputError(f"of= must be one of {names}, not {getattr(of, '__name__', of)!r}.")
    bound = inspect.signature(of).bind(*arguments, **options)
    bound.apply_defaults()
    groups = tuple(name for name in group_columns(bound.arguments["group_by"]) if name != model)
    groups += () if model is None else (model,)
    if of is cafa_summary:
        return over_cafa(bound.arguments, groups, unit, model, finish)
    return over_table(of.__name__, bound.arguments, groups, unit, model is not None, finish)


def _resampler(resamples: int, seed: int | None) -> Callable[[Study], Iterator[Resampled]]:
    require_size("resamples", resamples, MOST_RESAMPLES)
    seeds = Seeds(seed)

    def draw(study: Study) -> Iterator[Resampled]:
        for sample in study.samples:
            if 8 * len(sample.rows) * resamples > MOST_KEPT_VALUES:
                raise InputError(
                    f"{resamples:,} resamples of {len(sample.rows):,} classes are too many. "
                    "Ask for fewer resamples, or for some classes in labels=."
                )
            yield resample(sample, resamples, seeds)

    return draw


def _difference(
    a: Resampled, b: Resampled, cuts: tuple[float, float]
) -> tuple[Array, list[str], list[Array]]:
    rows, in_a, in_b = np.intersect1d(a.rows, b.rows, return_indices=True)
    gaps = a.values[:, in_a] - b.values[:, in_b]
    # Equal counts can reach a metric by different sums, and so differ in the last digit.
    gaps[np.abs(gaps) < ROUNDING] = 0
    valid = np.count_nonzero(~np.isnan(gaps), axis=0)
    rarer = np.minimum((gaps <= 0).sum(axis=0), (gaps >= 0).sum(axis=0))
    p_value = np.where(valid > 0, np.minimum(1, 2 * (rarer + 1) / (valid + 1)), np.nan)
    return rows, a.metrics, [a.estimate[in_a] - b.estimate[in_b], *percentiles(gaps, cuts), p_value]


def _part(
    groups: int | tuple[int, int], rows: Array, metrics: list[str], values: list[Array]
) -> tuple[Array, Array, list[str], Array]:
    """A line for each row and metric: its groups, its row, the metric's name and the values."""
    row, _ = every_pair(len(rows), len(metrics))
    numbers = np.stack([value.ravel() for value in values], axis=1)
    return np.full((len(row), 2), groups), rows[row], metrics * len(rows), numbers


def _columns(
    study: Study, parts: list[tuple[Array, Array, list[str], Array]], names: tuple[str, ...]
) -> tuple[Array, Columns]:
    empty = _part(0, np.empty(0, np.intp), [], [np.empty(0)] * len(names))
    groups, rows, metrics, values = zip(empty, *parts, strict=True)
    key = {own.name: own.gather(np.concatenate(rows)) for own in study.keys or ()}
    metric = pl.Series([name for own in metrics for name in own], dtype=pl.String)
    numbers = dict(zip(names, np.concatenate(values).T.copy(), strict=True))
    return np.concatenate(groups), {**key, "metric": metric, **numbers}
