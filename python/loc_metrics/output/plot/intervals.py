"""Charts of estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from loc_metrics import catalog
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.output.plot.data import (
    Chart,
    chart_of,
    colour,
    order_of,
    panels,
    spelt,
    with_groups,
)
from loc_metrics.sources import Frame


def bootstrap(result: Frame, metrics: Sequence[str] | None = None) -> Chart:
    """Each estimate with its interval, and the models side by side within a class.

    Args:
        result: A result of `bootstrap`.
        metrics: The metrics that get a panel. By default, the function's main ones.
    """
    table = result.lazy().collect()
    require_columns(["metric"], table.columns)
    names = table.columns[: table.columns.index("metric")]
    keys = {key for own in catalog.measures() if own.metrics for key in own.keys}
    groups = [name for name in names if name.removeprefix("bin_") not in keys]
    table, titles = _placed(table, [MODEL] if MODEL in groups else groups, "estimate", metrics)
    return _by_metric(alt.layer(*_whiskers(table, "estimate", *titles)), table)


def compare(result: Frame, metrics: Sequence[str] | None = None) -> Chart:
    """Each pair's difference with its interval, beside the line of no difference.

    Args:
        result: A result of `compare`.
        metrics: The metrics that get a panel. By default, the function's main ones.
    """
    table = result.lazy().collect()
    require_columns(["model_a", "model_b", "metric"], table.columns)
    pair = pl.format(
        "{} − {}", *(pl.lit(spelt([table[name]], 0)) for name in ("model_a", "model_b"))
    )
    table = table.with_columns(model_a=pair).drop("model_b")
    table, (rows, _) = _placed(table, ["model_a"], "difference", metrics)
    rows = "" if rows == "model_a" else rows
    rule, point = _whiskers(table, "difference", rows, title="Difference", zero=True)
    none = alt.Chart(rule.data).mark_rule(strokeDash=[4, 4], color="gray").encode(x=alt.datum(0))
    return _by_metric(alt.layer(none, rule, point), table)


def simulate_ranking(result: Frame) -> Chart:
    """Each model's F1 now (hollow) and after growth (solid), with its chance to win."""
    table, groups = with_groups(result, "f1", ["mean_f1", "lower", "upper", "p_best"])
    chance = (pl.col("p_best").fill_null(0) * 100).round().cast(int)
    table = table.with_columns(group=pl.format("{} (best in {}%)", "group", chance))
    rule, point = _whiskers(
        table, "mean_f1", groups, title="F1 now (hollow) and after growth (solid)"
    )
    now = point.mark_point(size=60, color="gray").encode(x="f1:Q")
    return alt.layer(rule, point, now)


def _placed(
    table: pl.DataFrame, models: list[str], value: str, metrics: Sequence[str] | None
) -> tuple[pl.DataFrame, tuple[str, str]]:
    """The chosen metrics by `group` and, within it, by `model`; and the titles of those two."""
    present = order_of(table, "metric")
    wanted = _main(present, table.columns) if metrics is None else list(metrics)
    if absent := [name for name in wanted if name not in present]:
        raise InputError(f"metrics= names {listed(absent)}, but the result has {listed(present)}.")
    place = pl.col("metric").replace_strict(wanted, range(len(wanted)), default=None)
    table = table.filter(place.is_not_null()).sort(place, maintain_order=True)
    models = models if len(models) < table.columns.index("metric") else []
    rows, title = with_groups(table.drop(models), "metric", [value, "lower", "upper"])
    within, legend = with_groups(table.select(*(table[n] for n in models), "metric"), "metric", [])
    return rows.with_columns(model=within["group"]), (title, legend)


def _main(present: list[str], columns: list[str]) -> list[str]:
    """Of the functions that could have given these metrics, those with the fewest others."""
    fitting = [
        own
        for own in catalog.measures()
        if own.metrics.keys() >= set(present) and (not own.keys or own.keys[0] in columns)
    ]
    fewest = min((len(own.metrics) for own in fitting), default=0)
    main = [name for own in fitting if len(own.metrics) == fewest for name in own.main]
    return [name for name in dict.fromkeys(main) if name in present] or present[:3]


def _whiskers(
    table: pl.DataFrame,
    value: str,
    groups: str,
    models: str = "",
    title: str | None = None,
    zero: bool = False,
) -> tuple[Any, Any]:
    order = order_of(table, "group")
    within = order_of(table, "model") if "model" in table.columns else []
    apart = colour(table, "model", models) if within else {}
    if apart:
        apart["yOffset"] = alt.YOffset("model:N", sort=within)
    rows = chart_of(table, 240, (10 + 12 * max(len(within), 1)) * len(order)).encode(
        y=alt.Y("group:N", title=groups or None, sort=order).axis(labelLimit=360), **apart
    )
    x = alt.X("lower:Q", title=title, scale=alt.Scale(zero=zero, padding=10)).axis(tickCount=5)
    rule = rows.mark_rule(strokeWidth=2, color="#4c78a8").encode(x=x, x2="upper:Q")
    return rule, rows.mark_point(filled=True, size=60, opacity=1).encode(x=f"{value}:Q")


def _by_metric(layers: Any, table: pl.DataFrame) -> Chart:
    chart: Chart = panels(layers, table, "metric").resolve_scale(x="independent")
    return chart
