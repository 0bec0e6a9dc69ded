"""From the groups' estimates to the lines of a result: each group, each mean of runs, each pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.analysis import methods
from loc_metrics.analysis.estimates import Estimate, Spread, spreads
from loc_metrics.analysis.methods import Inference
from loc_metrics.core.arrays import Array
from loc_metrics.core.groups import keyed_table
from loc_metrics.core.rates import ratio
from loc_metrics.core.study import different_units
from loc_metrics.errors import InputError, listed

# The groups that are one model's runs, by the run's name. Without runs it is one group.
Runs: TypeAlias = dict[Any, int]
# One model's runs, or those of a and of b.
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
    estimate: Callable[[Sequence[int]], list[list[Estimate]]]


@dataclass(frozen=True)
class Question:
    """What is asked of the estimates. Without a `model`, that is an interval for each."""

    tail: float
    run: str | None
    model: str | None = None
    baseline: Any = None
    paired: bool = True

    def answer(self, estimator: Estimator) -> pl.DataFrame:
        column = {key.name: key for key in estimator.groups}
        others = [key for key in estimator.groups if key.name not in (self.model, self.run)]
        models = None if self.model is None else column[self.model]
        if self.run is not None and column[self.run].has_nulls():
            raise InputError(f"Run column {self.run!r} holds a null. Give every row a run.")
        parts = [
            lines
            for of_models in _nested(others, models, column.get(self.run or ""))
            for lines in self._lines(estimator, of_models, models)
        ]
        names = INTERVAL_COLUMNS if models is None else DIFFERENCE_COLUMNS
        lines = {
            name: np.concatenate([np.empty(0, dtype), *(part[name] for part in parts)])
            for name, dtype in {
                **dict.fromkeys(("a", "b", "row", "metric"), int),
                **dict.fromkeys((*names, "std"), float),
                "method": str,
            }.items()
        }
        # The edges of a bin are keys, and must not be taken for the bounds.
        columns: dict[str, Array | pl.Series] = {
            f"bin_{key.name}" if key.name in names else key.name: key.gather(lines["row"])
            for key in estimator.keys
        }
        columns["metric"] = pl.Series(estimator.metrics, dtype=pl.String).gather(lines["metric"])
        columns |= {name: lines[name] for name in names}
        if models is not None:
            pair = {"model_a": models.gather(lines["a"]), "model_b": models.gather(lines["b"])}
            columns = {**pair, **columns, "n": lines["n"].astype(np.int64)}
            columns["p_adjusted"] = holm(lines["p_value"], lines["metric"])
        columns |= {
            "method": pl.Series(lines["method"].tolist(), dtype=pl.String),
            "std": lines["std"],
        }
        return keyed_table(others, lines["a"], columns)

    def _lines(
        self, estimator: Estimator, of_models: list[Runs], models: pl.Series | None
    ) -> Iterator[dict[str, Array]]:
        """The lines of one group: for each contrast, by result row and then by metric."""
        contrasts = [(of_models[0],)] if models is None else self._pairs(of_models, models)
        estimates: dict[int, list[Estimate]] = {}
        every = [[*runs.values()] for runs in of_models]
        for groups in [list(chain(*every))] if self.paired else every:
            estimates |= dict(zip(groups, estimator.estimate(groups), strict=True))
        families = [
            self._infer(dict(zip(estimates, family, strict=True)), contrasts)
            for family in zip(*estimates.values(), strict=True)
        ]
        for contrast, *found in zip(contrasts, *families, strict=True):
            if not found:
                continue
            names = [metric.name for like, _ in found for metric in like.metrics]
            metric = np.array(list(map(estimator.metrics.index, names)))
            rows, order = found[0][0].rows, metric.argsort()
            is_shown = np.all(
                [
                    np.isin(rows, np.concatenate([estimates[g][0].rows for g in runs.values()]))
                    for runs in contrast
                ],
                axis=0,
            )
            lines = {
                name: np.hstack([np.broadcast_to(c[name], like.value.shape) for like, c in found])[
                    is_shown
                ][:, order].ravel()
                for name in found[0][1]
            }
            size = len(lines["method"])
            a, b = (next(iter(runs.values())) for runs in (contrast[0], contrast[-1]))
            places = {
                "row": rows[is_shown].repeat(len(order)),
                "metric": np.resize(metric[order], size),
            }
            yield {"a": np.full(size, a), "b": np.full(size, b), **places, **lines}

    def _pairs(self, of_models: list[Runs], models: pl.Series) -> list[Contrast]:
        """A command gives the baseline as text."""
        if models.n_unique() == 1:
            raise InputError(
                f"Column {models.name!r} holds only {models[0]!r}; compare needs two models."
            )
        present = models.gather([next(iter(runs.values())) for runs in of_models])
        ordered = [(present[i], of_models[i]) for i in present.arg_sort(nulls_last=True)]
        if self.baseline is None:
            pairs = list(combinations(ordered, 2))
        elif _as_text(self.baseline) in map(_as_text, names := models.unique(maintain_order=True)):
            bases = [model for model in ordered if _as_text(model[0]) == _as_text(self.baseline)]
            pairs = [(a, b) for b in bases for a in ordered if a is not b]
        else:
            raise InputError(f"baseline= is {self.baseline!r}, but the models are {listed(names)}.")
        for (name_a, a), (name_b, b) in pairs if self.paired else ():
            if odd := sorted(a.keys() ^ b.keys()):
                raise InputError(
                    f"Only one of {name_a!r} and {name_b!r} has {listed(odd)} in {self.run!r}, so "
                    "their runs cannot be paired. Drop those runs, or pass paired=False."
                )
        return [(a, b) for (_, a), (_, b) in pairs]

    def _infer(
        self, estimates: dict[int, Estimate], contrasts: list[Contrast]
    ) -> list[tuple[Estimate, dict[str, Any]]]:
        """The columns of each contrast, for the metrics of one technique."""
        rows = np.concatenate([estimate.rows for estimate in estimates.values()])
        rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
        estimates = {group: estimate.on(rows) for group, estimate in estimates.items()}
        for a, b in contrasts if self.paired and self.model else ():
            for run in a:
                _require_same_units(estimates[a[run]].unit_ids, estimates[b[run]].unit_ids)

        # Paired models have one spread together, and independent samples one each.
        if self.paired:
            sums = [self._coefficients(estimates, contrast) for contrast in contrasts]
            each = [[spread] for spread in spreads(estimates, sums)]
        else:
            sides = {tuple(runs.values()): runs for contrast in contrasts for runs in contrast}
            alone = {
                groups: spreads(estimates, [self._coefficients(estimates, (runs,))])[0]
                for groups, runs in sides.items()
            }
            each = [[alone[tuple(runs.values())] for runs in contrast] for contrast in contrasts]
        results = []
        for contrast, spread in zip(contrasts, each, strict=True):
            values = [
                np.array([estimates[group].value for group in runs.values()]) for runs in contrast
            ]
            first = [estimates[next(iter(runs.values()))] for runs in contrast]
            if self.run is None:
                sizes = [estimate.units for estimate in first]
                inference = self._of_groups(first, spread)
            else:
                sizes = list(map(len, contrast))
                if self.paired and self.model:
                    values[1] = np.array([estimates[contrast[1][run]].value for run in contrast[0]])
                    values = list(np.where(np.isnan(values[0] - values[1]), np.nan, values))
                samples = [values[0] - values[1]] if self.paired and self.model else values
                shared = [of_rows for of_rows in spread if of_rows.units]
                inference = methods.across_runs(
                    first[0], samples, shared, self.tail, bool(self.model)
                )
            a, b = map(methods.mean_of_runs, (values[0], values[-1]))
            value = a - b if self.model else a
            # One unit, or one run, says nothing of how they vary.
            is_known = ~np.isnan(value) & (min(sizes) > 1)
            columns = {
                name: np.where(is_known, getattr(inference, name), np.nan)
                for name in ("lower", "upper", "p_value", "std")
            }
            columns |= {"estimate": a, "estimate_a": a, "estimate_b": b, "difference": value}
            n = sizes[0] if self.paired else sum(sizes)
            results.append((first[0], {**columns, "n": n, "method": inference.method}))
        return results

    def _of_groups(self, estimates: list[Estimate], spread: list[Spread]) -> Inference:
        if self.model is None:
            return methods.interval(estimates[0], spread[0], self.tail)
        a, b = estimates
        return (
            methods.paired(a, b, spread[0], self.tail)
            if self.paired
            else methods.unpaired(a, b, spread, self.tail)
        )

    def _coefficients(self, estimates: dict[int, Estimate], contrast: Contrast) -> dict[int, Any]:
        """The contrast as a weighted sum of groups. It is empty if no effects are needed."""
        each = [estimates[group] for runs in contrast for group in runs.values()]
        if min(estimate.units for estimate in each) < 2 or not each[0].value.size:
            return {}
        if self.run is None:
            is_counted = len(each) == 1 and self.model is None and methods.is_binomial(each[0])
            return (
                {}
                if is_counted
                else {runs[None]: sign for runs, sign in zip(contrast, (1, -1), strict=False)}
            )
        ids = [estimates[group].unit_ids for group in contrast[0].values()]
        if ids[0] is None or not pl.concat([i for i in ids if i is not None]).is_duplicated().any():
            return {}
        coefficients = {}
        for runs, sign in zip(contrast, (1, -1), strict=False):
            is_defined = ~np.isnan([estimates[group].value for group in runs.values()])
            share = np.nan_to_num(ratio(is_defined, is_defined.sum(axis=0)))
            coefficients |= dict(zip(runs.values(), sign * share, strict=True))
        return coefficients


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


def _nested(
    others: list[pl.Series], models: pl.Series | None, runs: pl.Series | None
) -> list[list[Runs]]:
    """The numbers of the groups: by their other columns, then by model, then by run."""
    keys = [key for key in (*others, models, runs) if key is not None]
    count = len(keys[0]) if keys else 1

    def ranks(columns: list[pl.Series]) -> list[int]:
        return pl.DataFrame(columns).to_struct().rank("dense").to_list() if columns else [0] * count

    found: dict[int, dict[int, Runs]] = {}
    names = [None] * count if runs is None else runs.to_list()
    for group, (other, model, run) in enumerate(
        zip(ranks(others), ranks([] if models is None else [models]), names, strict=True)
    ):
        found.setdefault(other, {}).setdefault(model, {})[run] = group
    return [list(by_model.values()) for by_model in found.values()]


def _require_same_units(a: pl.Series | None, b: pl.Series | None) -> None:
    if a is not None and b is not None and not a.equals(b):
        odd = (both := pl.concat([a, b])).filter(both.is_unique()).sort()
        raise different_units(len(odd), a.name, odd[0])


def _as_text(name: object) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)
