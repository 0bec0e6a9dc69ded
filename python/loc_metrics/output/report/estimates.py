"""Results as values by group, and as the tables and figures that set groups side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.series import column
from loc_metrics.output import plot
from loc_metrics.output.report.page import Entry, Figure, ReportTable, panel_figures
from loc_metrics.output.report.wording import amount, capital, cutoff, names, number, term

# The values that name a row of a result: its groups, and then its label or the like.
Key: TypeAlias = tuple[Any, ...]

AMOUNTS = {
    "n": "Rows",
    "support": "True rows",
    "tp": "Found",
    "fp": "False alarms",
    "fn": "Missed",
    "proteins": "Proteins",
}
WEIGHTS = {"n": "Weight", "support": "True weight"}
MOST_UNFOLDED_ROWS = 24


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def interval(self) -> str:
        return "" if self.lower is None else f"{number(self.lower)} to {number(self.upper)}"

    def __str__(self) -> str:
        return number(self.value) + (f" ({self.interval})" if self.interval else "")

    def entry(self, is_best: bool = False) -> Entry:
        return Entry(number(self.value), self.interval, is_best)


# By the key, and then by the metric.
Estimates: TypeAlias = dict[Key, dict[str, Estimate]]


def estimates_of(keys: int, *results: pl.DataFrame) -> Estimates:
    """From results that begin with so many keys. Those of `bootstrap` bring their intervals."""
    found: Estimates = {}
    for result in results:
        columns = result.columns[keys:]
        for row in result.iter_rows():
            metrics = found.setdefault(row[:keys], {})
            values = dict(zip(columns, row[keys:], strict=True))
            if "metric" in values:
                bounds = values["lower"], values["upper"]
                metrics[values["metric"]] = Estimate(values["estimate"], *bounds)
            else:
                metrics |= {metric: Estimate(value) for metric, value in values.items()}
    return found


def split_by(result: pl.DataFrame, columns: Sequence[str]) -> dict[Key, pl.DataFrame]:
    """The result for each value of these columns, without them."""
    if not columns:
        return {(): result}
    parts = result.group_by(map(column, columns), maintain_order=True)
    return {key: pl.DataFrame([c for c in part if c.name not in columns]) for key, part in parts}


def heading(metric: str, are_rows: bool = True) -> str:
    amounts = AMOUNTS if are_rows else AMOUNTS | WEIGHTS
    return amounts.get(metric) or capital(term(metric))


def by_metric(
    caption: str,
    first: str,
    found: Estimates,
    metrics: Sequence[str],
    scores: pl.Series | None = None,
    are_rows: bool = True,
) -> ReportTable:
    """A row for each key, and a column for each metric.

    Given the `scores`, a threshold gets only the digits that it needs. Unless the amounts
    `are_rows`, they are called weights.
    """

    def entry(metric: str, values: Mapping[str, Estimate]) -> Entry:
        estimate = values.get(metric, Estimate())
        if estimate.value is not None and metric in AMOUNTS:
            return Entry(amount(estimate.value))
        if estimate.value is not None and metric.endswith("threshold"):
            return Entry(cutoff(estimate.value, scores))
        return estimate.entry()

    rows = [(names(key), [entry(metric, found[key]) for metric in metrics]) for key in found]
    return ReportTable(caption, [first, *(heading(metric, are_rows) for metric in metrics)], rows)


def folded_if_long(table: ReportTable) -> ReportTable:
    return replace(table, is_folded=len(table.rows) > MOST_UNFOLDED_ROWS)


def interval_figures(intervals: pl.DataFrame, metrics: Sequence[str]) -> list[Figure]:
    return panel_figures(plot.bootstrap(intervals, metrics), [heading(name) for name in metrics])
