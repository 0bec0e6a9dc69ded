"""From the groups' estimates to the lines of a result: each group, each mean of runs, each pair.

What one line is about is a contrast: the mean over one model's runs, or that of model a less that
of model b. Without `run=`, a model has one run.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.analysis import methods
from loc_metrics.analysis.estimates import GroupEstimate, Spread, spreads
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import keyed_table
from loc_metrics.core.rates import ratio
from loc_metrics.core.study import different_units
from loc_metrics.errors import InputError, listed

# The numbers of the groups that are one model's runs, in the order of the runs' names.
Runs: TypeAlias = tuple[int, ...]
Contrast: TypeAlias = tuple[Runs, ...]

INTERVAL_COLUMNS = ("estimate", "lower", "upper")
DIFFERENCE_COLUMNS = ("difference", "lower", "upper", "p_value", "estimate_a", "estimate_b", "n")


@dataclass(frozen=True)
class Estimator:
    """The groups and the keys of a measure's result, and its metrics in order.

    `estimate` gives the estimates of some groups, whose effects can be added if they share units.
    """

    groups: list[pl.Series]
    keys: list[pl.Series]
    metrics: list[str]
    estimate: Callable[[Sequence[int]], list[list[GroupEstimate]]]


@dataclass(frozen=True)
class Question:
    """What is asked of the estimates. Without a `model`, that is an interval for each."""

    tail: float
    run: str | None
    model: str | None = None
    baseline: Any = None
    paired: bool = True

    def answer(self, estimator: Estimator) -> pl.DataFrame:
        column: dict[str | None, pl.Series] = {key.name: key for key in estimator.groups}
        models, runs = column.pop(self.model, None), column.pop(self.run, None)
        if runs is not None and runs.has_nulls():
            raise InputError(f"Run column {self.run!r} holds a null. Give every row a run.")
        others = list(column.values())
        parts: list[dict[str, Array]] = []
        for of_models in _runs_by_model(others, models, runs):
            contrasts: list[Contrast] = [(of_models[0],)]
            if models is not None:
                contrasts = self._pairs(of_models, models, runs)
            parts += self._lines(estimator, of_models, contrasts)

        def joined(name: str, dtype: type = float) -> Array:
            return np.concatenate([np.empty(0, dtype), *(part[name] for part in parts)])

        names = INTERVAL_COLUMNS if models is None else DIFFERENCE_COLUMNS
        a, b, row, metric = (joined(name, int) for name in ("a", "b", "row", "metric"))
        # The edges of a bin are keys, and must not be taken for the bounds.
        keys = {f"bin_{k.name}" if k.name in names else k.name: k[row] for k in estimator.keys}
        keys["metric"] = pl.Series(estimator.metrics, dtype=pl.String)[metric]
        columns: dict[str, Array | pl.Series] = {**keys, **{name: joined(name) for name in names}}
        if models is not None:
            columns = {"model_a": models[a], "model_b": models[b], **columns, "n": joined("n", int)}
            columns["p_adjusted"] = holm(joined("p_value"), metric)
        method = pl.Series(joined("method", str).tolist(), dtype=pl.String)
        return keyed_table(others, a, {**columns, "method": method, "std": joined("std")})

    def _pairs(self, each: list[Runs], models: pl.Series, runs: pl.Series | None) -> list[Contrast]:
        """The pairs among one group's models. A command gives the baseline as text."""
        if models.n_unique() == 1:
            raise InputError(
                f"Column {models.name!r} holds only {models[0]!r}; compare needs two models."
            )
        pairs, baseline = list(combinations(each, 2)), _as_text(self.baseline)
        if self.baseline is not None:
            if baseline not in map(_as_text, names := models.unique(maintain_order=True)):
                raise InputError(
                    f"baseline= is {self.baseline!r}, but the models are {listed(names)}."
                )
            bases = [b for b in each if _as_text(models[b[0]]) == baseline]
            pairs = [(a, b) for b in bases for a in each if a != b]
        for a, b in pairs:
            if self.paired and runs is not None and (odd := {*runs[[*a]]} ^ {*runs[[*b]]}):
                raise InputError(
                    f"Only one of {models[a[0]]!r} and {models[b[0]]!r} has {listed(sorted(odd))} "
                    f"in {self.run!r}, so their runs cannot be paired. Drop those runs, or pass "
                    "paired=False."
                )
        return [*pairs]

    def _lines(
        self, estimator: Estimator, of_models: list[Runs], contrasts: list[Contrast]
    ) -> Iterator[dict[str, Array]]:
        """The lines of each contrast of one group, by result row and then by metric."""
        together = [tuple(chain(*of_models))] if self.paired else of_models
        found = chain.from_iterable(map(estimator.estimate, together))
        of_groups = dict(zip(chain(*together), found, strict=True))
        rows_of = {group: estimates[0].rows.tolist() for group, estimates in of_groups.items()}
        rows = np.array([*dict.fromkeys(chain(*rows_of.values()))], np.intp)

        # Each technique has its own metrics, and so some columns of each contrast's lines.
        of_contrasts: list[list[dict[str, Array]]] = [[] for _ in contrasts]
        for of_technique in zip(*of_groups.values(), strict=True):
            estimates = {
                group: e.on(rows) for group, e in zip(of_groups, of_technique, strict=True)
            }
            metric = [estimator.metrics.index(metric.name) for metric in of_technique[0].metrics]
            each = zip(contrasts, self._spreads(estimates, contrasts), of_contrasts, strict=True)
            for contrast, spread, blocks in each:
                columns = self._infer([[estimates[g] for g in runs] for runs in contrast], spread)
                columns |= {"a": contrast[0][0], "b": contrast[-1][0], "row": rows[:, None]}
                columns["metric"] = metric
                blocks.append(
                    dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))
                )

        for contrast, blocks in zip(contrasts, of_contrasts, strict=True):
            # A pair has the rows that both models have, in any of their runs.
            has_row = [
                np.isin(rows, [*chain(*map(rows_of.__getitem__, runs))]) for runs in contrast
            ]
            lines = {name: np.hstack([block[name] for block in blocks]) for name in blocks[0]}
            shown = np.ix_(np.all(has_row, axis=0), lines["metric"][:1].ravel().argsort())
            yield {name: values[shown].ravel() for name, values in lines.items()}

    def _spreads(
        self, estimates: dict[int, GroupEstimate], contrasts: list[Contrast]
    ) -> list[list[Spread]]:
        """Paired models have one spread together, and independent samples one each."""
        if not self.paired:
            alone = {
                runs: spreads(estimates, [self._coefficients(estimates, (runs,))])[0]
                for runs in set(chain(*contrasts))
            }
            return [[alone[runs] for runs in contrast] for contrast in contrasts]
        for contrast in contrasts:
            for a, b in zip(contrast[0], contrast[-1], strict=True):
                _require_same_units(estimates[a].unit_ids, estimates[b].unit_ids)
        sums = [self._coefficients(estimates, contrast) for contrast in contrasts]
        return [[spread] for spread in spreads(estimates, sums)]

    def _coefficients(
        self, estimates: dict[int, GroupEstimate], contrast: Contrast
    ) -> dict[int, Array]:
        """The contrast as a weighted sum of groups. It is empty if no effects are needed."""
        each = [estimates[group] for group in chain(*contrast)]
        if self.run is None:
            needs_effects = len(each) > 1 or self.model is not None or not each[0].is_binomial
        else:
            # The units add to the variance over runs only if some are in several runs.
            ids = [e.unit_ids for e in each[: len(contrast[0])] if e.unit_ids is not None]
            needs_effects = bool(ids) and pl.concat(ids).is_duplicated().any()
        if not needs_effects or min(e.units for e in each) < 2 or not each[0].value.size:
            return {}
        coefficients: dict[int, Array] = {}
        for runs, sign in zip(contrast, (1, -1), strict=False):
            is_defined = ~np.isnan([estimates[group].value for group in runs])
            of_runs = sign * np.nan_to_num(ratio(is_defined, is_defined.sum(axis=0)))
            coefficients |= dict(zip(runs, of_runs, strict=True))
        return coefficients

    def _infer(self, sides: list[list[GroupEstimate]], spread: list[Spread]) -> dict[str, Any]:
        """The columns of one contrast, from the estimates of each model's runs."""
        a, b = sides[0][0], sides[-1][0]
        values = [np.array([estimate.value for estimate in runs]) for runs in sides]
        sizes = [runs[0].units if self.run is None else len(runs) for runs in sides]
        if self.run is not None:
            samples = values
            if self.model is not None and self.paired:
                samples = [values[0] - values[1]]
                values = [np.where(np.isnan(samples[0]), np.nan, of_runs) for of_runs in values]
            found = methods.across_runs(a, samples, [s for s in spread if s.units], self.tail)
        elif self.model is None:
            found = methods.interval(a, spread[0], self.tail)
        elif self.paired:
            found = methods.paired(a, b, spread[0], self.tail)
        else:
            found = methods.unpaired(a, b, spread, self.tail)

        first, second = methods.mean_of_runs(values[0]), methods.mean_of_runs(values[-1])
        least, most = a.range
        ends = (least, most) if self.model is None else (least - most, most - least)
        found = found._replace(lower=found.lower.clip(*ends), upper=found.upper.clip(*ends))
        # One unit, or one run, says nothing of how they vary.
        is_known = ~np.isnan(first - second) & (min(sizes) > 1)
        return {
            **{
                name: np.where(is_known, getattr(found, name), np.nan) for name in found._fields[1:]
            },
            "estimate": first,
            "estimate_a": first,
            "estimate_b": second,
            "difference": first - second,
            "n": sizes[0] if self.paired else sum(sizes),
            "method": found.method,
        }


def holm(p_values: Array, family: Array) -> Array:
    """Holm's adjustment within each family. Missing values are no tests.

    >>> holm(np.array([0.01, 0.04, 0.03, np.nan]), np.zeros(4)).tolist()
    [0.03, 0.06, 0.06, nan]
    """
    p = pl.col("p")
    stepped = (p * (p.count() - pl.int_range(pl.len()))).cum_max().clip(upper_bound=1)
    table = pl.DataFrame({"p": p_values, "family": family}, nan_to_null=True).with_row_index()
    ordered = table.sort(p, nulls_last=True).with_columns(stepped.over("family"))
    return ordered.sort("index")["p"].to_numpy()


def _runs_by_model(
    others: list[pl.Series], models: pl.Series | None, runs: pl.Series | None
) -> list[list[Runs]]:
    """For each group of the other columns, the runs of each model, with the models in order."""
    given = [key for key in (*others, models, runs) if key is not None]
    if not given:
        return [[(0,)]]
    zeros = pl.zeros(len(given[0]), eager=True)
    columns = {
        "others": pl.DataFrame(others).to_struct() if others else None,
        "model": models,
        "run": runs,
    }
    table = pl.DataFrame({name: zeros if key is None else key for name, key in columns.items()})
    table = table.with_row_index().with_columns(others=pl.col("index").min().over("others"))
    table = table.sort("others", "model", "run", nulls_last=True)
    for keys in (["others", "model"], ["others"]):
        table = table.group_by(keys, maintain_order=True).agg("index")
    return [list(map(tuple, of_models)) for of_models in table["index"].to_list()]


def _require_same_units(a: pl.Series | None, b: pl.Series | None) -> None:
    if a is not None and b is not None and a is not b and not a.equals(b):
        odd = (both := pl.concat([a, b])).filter(both.is_unique()).sort()
        raise different_units(len(odd), a.name, odd[0])


def _as_text(name: object) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)
