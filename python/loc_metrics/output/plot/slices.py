"""Charts of slices."""

import altair as alt
import polars as pl

from loc_metrics import catalog
from loc_metrics.errors import InputError, require_columns
from loc_metrics.metrics import (
    LOWER,
)
from loc_metrics.output.plot.data import Chart, chart_of, order_of, panels, spelt, with_groups
from loc_metrics.sources import Frame

MOST_ROWS = 60
ROW_HEIGHT = 22
SLICE_AXIS = alt.Axis(labelLimit=420)


def slices(result: Frame, metric: str | None = None) -> Chart:
    """One metric of each slice, the worst first, beside a line for the whole table.

    By default it is the first main metric of the measure. Only the 60 worst slices are drawn.
    """
    table = result.lazy().collect()
    require_columns(["slice", "depth"], table.columns)
    fitting = [m for m in catalog.measures() if m.metrics and set(m.metrics) <= set(table.columns)]
    if not fitting:
        raise InputError("These slices have no metric to draw.")
    scored = max(fitting, key=lambda own: len(own.metrics))
    metric = metric or next(iter(scored.main or scored.metrics))
    require_columns([metric], table.columns)
    keys = [*table.columns[: table.columns.index("slice")], *scored.keys]
    table = pl.DataFrame(
        {
            "group": spelt([table[name] for name in keys], table.height),
            "slice": spelt([table["slice"]], table.height),
            "value": table[metric],
            "is_whole": table["depth"] == 0,
        }
    ).drop_nulls("value")
    is_loss = metric in scored.metrics and scored.metrics[metric].better == LOWER
    ranked = table.sort("value", descending=is_loss, maintain_order=True)
    worst = order_of(ranked.filter(~pl.col("is_whole")), "slice")[:MOST_ROWS]
    table = table.filter(pl.col("is_whole") | pl.col("slice").is_in(worst))
    base = chart_of(table, 280, ROW_HEIGHT * max(len(worst), 1)).encode(
        x=alt.X("value:Q", title=f"{metric} (dashed: the whole table)").scale(
            zero=False, padding=10
        )
    )
    whole = base.transform_filter(alt.datum.is_whole).mark_rule(strokeDash=[4, 4], color="gray")
    points = (
        base.transform_filter(~alt.datum.is_whole)
        .mark_point(filled=True, size=70, opacity=1)
        .encode(y=alt.Y("slice:N", title=None, scale=alt.Scale(domain=worst), axis=SLICE_AXIS))
    )
    chart: Chart = panels(alt.layer(whole, points), table, title=", ".join(keys))
    return chart


def weak_slices(result: Frame) -> Chart:
    """Each weak slice's metric (solid) beside its reference (hollow), with its number of rows."""
    table, groups = with_groups(result, "slice", ["n", "estimate", "reference"])
    names = [f"{name} ({n:,} rows)" for name, n in table.select("slice", "n").rows()]
    table = table.with_columns(slice=spelt([pl.Series(names, dtype=pl.String)], table.height))
    order = order_of(table, "slice")
    rows = chart_of(table, 280, ROW_HEIGHT * max(len(order), 1)).encode(
        y=alt.Y("slice:N", title=None, scale=alt.Scale(domain=order), axis=SLICE_AXIS)
    )
    title = "In the slice (solid) and its reference (hollow)" if order else "No slice is weak"
    x = alt.X("estimate:Q", title=title, scale=alt.Scale(domain=[0, 1]))
    layers = alt.layer(
        rows.mark_rule(color="#bbb", strokeWidth=2).encode(x=x, x2="reference:Q"),
        rows.mark_point(size=60, color="gray", fill="white", opacity=1).encode(x="reference:Q"),
        rows.mark_point(size=70, color="#c0392b", filled=True, opacity=1).encode(x=x),
    )
    chart: Chart = panels(layers, table, title=groups)
    return chart
