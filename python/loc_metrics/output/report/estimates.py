"""Results as values by group, and as the tables that set groups side by side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.series import column
from loc_metrics.output.report.page import Entry, Table
from loc_metrics.output.report.wording import amount, capital, cutoff, number, term
from loc_metrics.output.saving import printable

Key: TypeAlias = tuple[Any, ...]

AMOUNTS = {
    "n": "Rows",
    "support": "True rows",
    "tp": "Found",
    "fp": "False alarms",
    "fn": "Missed",
    "proteins": "Proteins",
}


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


# By the group and the result's own keys, and then by the metric.
Estimates: TypeAlias = dict[Key, dict[str, Estimate]]


def estimates_of(keys: int, *results: pl.DataFrame) -> Estimates:
    """From results that begin with so many keys. Those of `bootstrap` bring their intervals."""
    found: Estimates = {}
    for result in results:
        names = result.columns[keys:]
        for row in result.iter_rows():
            own, values = found.setdefault(row[:keys], {}), row[keys:]
            if names[0] == "metric":
                own[values[0]] = Estimate(*values[1:4])
            else:
                own |= {name: Estimate(v) for name, v in zip(names, values, strict=True)}
    return found


def spelt(key: Iterable[Any], empty: str = "All rows") -> str:
    return ", ".join(printable(value) for value in key if value is not None) or empty


def parts(result: pl.DataFrame, names: Sequence[str]) -> dict[Key, pl.DataFrame]:
    """The result for each value of these columns, without them."""
    if not names:
        return {(): result}
    groups = result.group_by(map(column, names), maintain_order=True)
    return {key: pl.DataFrame([c for c in own if c.name not in names]) for key, own in groups}


def heading(metric: str) -> str:
    return AMOUNTS.get(metric) or capital(term(metric))


def entry(metric: str, own: Mapping[str, Estimate], is_best: bool = False) -> Entry:
    found = own.get(metric, Estimate())
    if found.value is not None and (metric in AMOUNTS or metric.endswith("threshold")):
        return Entry((amount if metric in AMOUNTS else cutoff)(found.value))
    return found.entry(is_best)


def by_metric(caption: str, first: str, found: Estimates, metrics: Sequence[str]) -> Table:
    """A row for each key, and a column for each metric."""
    rows = [(spelt(key), [entry(metric, own) for metric in metrics]) for key, own in found.items()]
    return Table(caption, [first, *map(heading, metrics)], rows)


def by_group(caption: str, first: str, found: Estimates, metric: str, marks: bool) -> Table:
    """A row for each last key, and a column for each group. It `marks` each row's highest."""
    groups, rows = list(dict.fromkeys(key[:-1] for key in found)), []
    for last in dict.fromkeys(key[-1] for key in found):
        each = [found.get((*group, last), {}) for group in groups]
        values = [own.get(metric, Estimate()).value for own in each]
        distinct = {value for value in values if value is not None}
        best = [marks and len(distinct) > 1 and value == max(distinct) for value in values]
        rows.append((spelt([last]), list(map(entry, [metric] * len(each), each, best))))
    return Table(caption, [first, *map(spelt, groups)], rows)
