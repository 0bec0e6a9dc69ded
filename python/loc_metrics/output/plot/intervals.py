"""Charts with a row for each estimate: intervals, differences and slices."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import altair as alt
import polars as pl

from loc_metrics import catalog
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.metrics import LOWER
from loc_metrics.output.plot.data import (
    Chart,
    as_text,
    chart_of,
    colour,
    name_axis,
    order_of,
    panels,
    row_height,
    with_groups,
)
from loc_metrics.output.values import printable
from loc_metrics.sources import Frame

MOST_SLICES = 60
BLUE = "#4c78a8"


def bootstrap(result: Frame, metrics: Sequence[str] | None = None) -> Chart:
    """Each estimate with its interval, and the models side by side within a class or a slice.

    A panel's heading names the method. Over several runs, a wide bar shows one standard deviation.

    Args:
        result: A result of `bootstrap`.
        metrics: The metrics that get a panel. By default, the main ones.
    """
    table = result.lazy().collect()
    require_columns(["metric"], table.columns)
    keys = table.columns[: table.columns.index("metric")]
    in_rows = ["slice"] if "slice" in keys else keys[-1:]
    coloured = [MODEL] if MODEL in keys else [name for name in keys if name not in in_rows]
    table, row_title, legend_title = _rows(table, coloured, "estimate", metrics)
    has_runs = table["std"].is_not_null().any()
    title = "Mean of the runs (wide bar: ± 1 SD)" if has_runs else None
    layers = [*_whiskers(table, "estimate", row_title, legend_title, title)]
    if has_runs:
        bars = layers[0].transform_calculate(
            low=alt.datum.estimate - alt.datum.std, high=alt.datum.estimate + alt.datum.std
        )
        bars = bars.mark_rule(strokeWidth=9, opacity=0.3, color=BLUE)
        layers.insert(0, bars.encode(x=alt.X("low:Q", title=title), x2="high:Q"))
    return _panel_per_metric(layers, table)


def compare(result: Frame, metrics: Sequence[str] | None = None) -> Chart:
    """Each pair's difference with its interval, beside the line of no difference.

    Args:
        result: A result of `compare`.
        metrics: The metrics that get a panel. By default, the main ones.
    """
    table = result.lazy().collect()
    require_columns(["model_a", "model_b", "metric"], table.columns)
    table, row_title, _ = _rows(table, ["model_a", "model_b"], "difference", metrics, " − ")
    rule, point = _whiskers(table, "difference", row_title, title="Difference", zero=True)
    zero = alt.Chart(rule.data).mark_rule(strokeDash=[4, 4], color="gray").encode(x=alt.datum(0))
    return _panel_per_metric([zero, rule, point], table)


def simulate_ranking(result: Frame) -> Chart:
    """Each model's F1 now (hollow) and after growth (solid), with its chance to win."""
    table, groups = with_groups(result, "f1", ["mean_f1", "lower", "upper", "p_best"])
    chance = (pl.col("p_best").fill_null(0) * 100).round().cast(int)
    table = table.with_columns(
        group=pl.format("{} (best in {}%)", "group", chance), colour=pl.lit("")
    )
    rule, point = _whiskers(
        table, "mean_f1", groups, title="F1 now (hollow) and after growth (solid)"
    )
    now = point.mark_point(size=60, color="gray").encode(x="f1:Q")
    return alt.layer(rule, point, now)


def slices(result: Frame, metric: str | None = None) -> Chart:
    """One metric of each slice, the worst first, beside a line for the whole table.

    By default it is the first main metric. Only the 60 worst slices are drawn.
    """
    table = result.lazy().collect()
    require_columns(["slice", "depth"], table.columns)
    measures = [measure for measure in catalog.measures() if measure.metrics]
    records = {name: record for measure in measures for name, record in measure.metrics.items()}
    scored = table.columns[table.columns.index("depth") + 1 :]
    present = [name for name in scored if name in records]
    if not (metric or present):
        raise InputError("These slices have no metric to draw.")
    metric = metric or _main_metrics(present)[0]
    require_columns([metric], table.columns)
    keys = table.columns[: table.columns.index("slice")]
    keys += takewhile({key for measure in measures for key in measure.keys}.__contains__, scored)
    table = pl.DataFrame(
        {
            "group": as_text([table[name] for name in keys], table.height),
            "slice": as_text([table["slice"]], table.height),
            "value": table[metric],
            "is_whole": table["depth"] == 0,
        }
    ).drop_nulls("value")
    is_loss = metric in records and records[metric].better == LOWER
    ranked = table.sort("value", descending=is_loss, maintain_order=True)
    worst = order_of(ranked.filter(~pl.col("is_whole")), "slice")[:MOST_SLICES]
    table = table.filter(pl.col("is_whole") | pl.col("slice").is_in(worst))
    base = chart_of(table, 280, row_height(worst) * max(len(worst), 1)).encode(
        x=alt.X("value:Q", title=f"{metric} (dashed: the whole table)").scale(
            zero=False, padding=10
        )
    )
    whole = base.transform_filter(alt.datum.is_whole).mark_rule(strokeDash=[4, 4], color="gray")
    points = (
        base.transform_filter(~alt.datum.is_whole)
        .mark_point(filled=True, size=70, opacity=1)
        .encode(y=name_axis(worst, "slice"))
    )
    chart: Chart = panels(alt.layer(whole, points), table, title=printable(", ".join(keys)))
    return chart


def weak_slices(result: Frame) -> Chart:
    """Each weak slice's metric (solid) beside its reference (hollow), with its number of rows."""
    table, groups = with_groups(result, "slice", ["n", "estimate", "reference"])
    sizes = pl.Series([f"({n:,} rows)" for n in table["n"]], dtype=pl.String)
    table = table.with_columns(slice=as_text([table["slice"], sizes], table.height, between=" "))
    order = order_of(table, "slice")
    rows = chart_of(table, 280, row_height(order) * max(len(order), 1)).encode(
        y=name_axis(order, "slice")
    )
    title = "In the slice (solid) and its reference (hollow)" if order else "No slice is weak"
    # The scale fits the values and the ring is wider than the dot, so neither hides the other.
    x = alt.X("estimate:Q", title=title, scale=alt.Scale(zero=False, padding=12)).axis(tickCount=5)
    layers = alt.layer(
        rows.mark_rule(color="#bbb", strokeWidth=2).encode(x=x, x2="reference:Q"),
        rows.mark_point(size=170, color="gray", fill="white", opacity=1).encode(x="reference:Q"),
        rows.mark_point(size=70, color="#c0392b", filled=True, opacity=1).encode(x=x),
    )
    chart: Chart = panels(layers, table, title=groups)
    return chart


def _main_metrics(present: list[str]) -> list[str]:
    """The longest declared list of main metrics that is all there, or else the first three.

    A panel for every metric would bury the three that people look for among some twenty.
    """
    complete = [measure.main for measure in catalog.measures() if set(measure.main) <= set(present)]
    return max(map(list, complete), key=len) or present[:3]


def _rows(
    table: pl.DataFrame,
    coloured: list[str],
    value: str,
    metrics: Sequence[str] | None,
    between: str = ", ",
) -> tuple[pl.DataFrame, str, str]:
    """The chosen metrics with each one's row (`group`) and `colour`, and the titles of those two.

    The `coloured` columns get the colours, and the other keys the rows. Without other keys, they
    get the rows themselves.
    """
    require_columns([value, "lower", "upper"], table.columns)
    present = order_of(table, "metric")
    wanted = _main_metrics(present) if metrics is None else list(metrics)
    if absent := [name for name in wanted if name not in present]:
        raise InputError(f"metrics= names {listed(absent)}, but the result has {listed(present)}.")
    place = pl.col("metric").replace_strict(wanted, range(len(wanted)), default=None)
    table = table.filter(place.is_not_null()).sort(place, maintain_order=True)
    start = table.columns.index("metric")
    others = [name for name in table.columns[:start] if name not in coloured]
    colours = as_text([table[name] for name in coloured], table.height, between=between)
    rows = as_text([table[name] for name in others], table.height)
    numbers = table[:, start:]
    # Results that were saved by earlier releases lack these two columns.
    lacking = [pl.lit(None).alias(name) for name in ("method", "std") if name not in numbers]
    methods = pl.col("method").cast(pl.String).drop_nulls().unique(maintain_order=True)
    heading = pl.format("{}\n{}", "metric", methods.str.join("\n").over("metric"))
    numbers = numbers.with_columns(lacking).select(
        value, "lower", "upper", "std", panel=heading.str.strip_chars()
    )
    row_title, legend_title = printable(", ".join(others)), printable(between.join(coloured))
    if others:
        return numbers.with_columns(group=rows, colour=colours), row_title, legend_title
    return numbers.with_columns(group=colours, colour=rows), legend_title, ""


def _whiskers(
    table: pl.DataFrame,
    value: str,
    row_title: str,
    legend_title: str = "",
    title: str | None = None,
    zero: bool = False,
) -> tuple[Any, Any]:
    """The line of each interval, and the point of its value."""
    order, colours = order_of(table, "group"), order_of(table, "colour")
    side_by_side = colour(table, "colour", legend_title)
    if side_by_side:
        side_by_side["yOffset"] = alt.YOffset("colour:N", sort=colours)
    height = row_height(order, 10 + 12 * len(colours)) * len(order)
    y = name_axis(order, "group", row_title)
    # The gap between two rows must be wider than that between the colours of one.
    y["scale"]["paddingInner"] = 0.3
    rows = chart_of(table, 240, height).encode(y=y, **side_by_side)
    x = alt.X("lower:Q", title=title, scale=alt.Scale(zero=zero, padding=10)).axis(tickCount=5)
    rule = rows.mark_rule(strokeWidth=2, color=BLUE).encode(x=x, x2="upper:Q")
    return rule, rows.mark_point(filled=True, size=60, opacity=1).encode(x=f"{value}:Q")


def _panel_per_metric(layers: list[Any], table: pl.DataFrame) -> Chart:
    chart: Chart = panels(alt.layer(*layers), table, "panel").resolve_scale(x="independent")
    return chart
