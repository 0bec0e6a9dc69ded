"""Charts of estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from loc_metrics.errors import require_columns
from loc_metrics.output.plot.data import Chart, chart_of, order_of, panels, with_groups
from loc_metrics.sources import Frame

HEADLINE_METRICS = (
    *("accuracy", "mcc", "macro_f1", "exact_match", "micro_f1", "f1", "recall", "precision"),
    *("roc_auc", "average_precision", "micro_precision", "macro_precision"),
    *("fmax", "information_fmax", "smin"),
)


def bootstrap(result: Frame, metrics: Sequence[str] | None = None) -> Chart:
    """Each estimate with its interval, and a panel for each metric: by default the main three."""
    table, groups = with_groups(result, "metric", ["estimate", "lower", "upper"])
    table = _chosen(table, metrics)
    return _by_metric(alt.layer(*_whiskers(table, "estimate", groups)), table)


def compare(result: Frame, metrics: Sequence[str] | None = None) -> Chart:
    """Each pair's difference with its interval, beside the line of no difference."""
    table = result.lazy().collect()
    require_columns(["model_a", "model_b"], table.columns)
    pair = pl.format(
        "{} − {}",
        *(pl.col(name).cast(pl.String).fill_null("(none)") for name in ("model_a", "model_b")),
    )
    table, _ = with_groups(
        table.with_columns(model_a=pair).drop("model_b"), "metric", ["difference", "lower", "upper"]
    )
    table = _chosen(table, metrics)
    rule, point = _whiskers(table, "difference", "", "Difference", zero=True)
    none = alt.Chart(rule.data).mark_rule(strokeDash=[4, 4], color="gray").encode(x=alt.datum(0))
    return _by_metric(alt.layer(none, rule, point), table)


def simulate_ranking(result: Frame) -> Chart:
    """Each model's F1 now (hollow) and after growth (solid), with its chance to win."""
    table, groups = with_groups(result, "f1", ["mean_f1", "lower", "upper", "p_best"])
    chance = (pl.col("p_best").fill_null(0) * 100).round().cast(int)
    table = table.with_columns(group=pl.format("{} (best in {}%)", "group", chance))
    rule, point = _whiskers(table, "mean_f1", groups, "F1 now (hollow) and after growth (solid)")
    now = point.mark_point(size=60, color="gray").encode(x="f1:Q")
    return alt.layer(rule, point, now)


def _chosen(table: pl.DataFrame, metrics: Sequence[str] | None) -> pl.DataFrame:
    present = order_of(table, "metric")
    wanted = (
        [name for name in HEADLINE_METRICS if name in present][:3] if metrics is None else metrics
    )
    require_columns(wanted, present)
    return table.filter(pl.col("metric").is_in(list(wanted)))


def _whiskers(
    table: pl.DataFrame, value: str, groups: str, title: str | None = None, zero: bool = False
) -> tuple[Any, Any]:
    order = order_of(table, "group")
    rows = chart_of(table, 240, 22 * len(order)).encode(
        y=alt.Y("group:N", title=groups or None, sort=order).axis(labelLimit=360)
    )
    x = alt.X("lower:Q", title=title, scale=alt.Scale(zero=zero, padding=10)).axis(tickCount=5)
    rule = rows.mark_rule(strokeWidth=2, color="#4c78a8").encode(x=x, x2="upper:Q")
    return rule, rows.mark_point(filled=True, size=60, opacity=1).encode(x=f"{value}:Q")


def _by_metric(layers: Any, table: pl.DataFrame) -> Chart:
    chart: Chart = panels(layers, table, "metric").resolve_scale(x="independent")
    return chart
