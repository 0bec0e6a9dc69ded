"""Charts of confusion counts and per-class metrics."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from loc_metrics.output.plot.data import (
    UNIT_SCALE,
    Chart,
    chart_of,
    colour,
    order_of,
    panels,
    spelt,
    with_groups,
)
from loc_metrics.sources import Frame

MOST_NUMBERED_CLASSES = 20
NO_CALL = "(no call)"


def confusion_matrix(result: Frame) -> Chart:
    """A heat map of each true class's shares, with the counts. Unannotated rows are left out."""
    table, groups = with_groups(result, "truth", ["prediction", "n"])
    table = table.drop_nulls("truth")
    table = table.with_columns(
        truth=spelt([table["truth"]], table.height),
        prediction=spelt([table["prediction"]], table.height, NO_CALL),
        share=pl.col("n") / pl.col("n").sum().over("group", "truth"),
    )
    true = order_of(table, "truth")
    predicted = sorted(dict.fromkeys([*true, *order_of(table, "prediction")]), key=NO_CALL.__eq__)
    side = 44 if len(predicted) <= MOST_NUMBERED_CLASSES else max(4, 880 // len(predicted))
    cells = chart_of(table, side * len(predicted), side * len(true)).encode(
        x=alt.X("prediction:N", title="Predicted", scale=alt.Scale(domain=predicted)).axis(
            labelAngle=-40
        ),
        y=alt.Y("truth:N", title="True", scale=alt.Scale(domain=true)),
    )
    shade = alt.Color(
        "share:Q", title="Share of true class", scale=alt.Scale(domain=[0, 1], scheme="blues")
    )
    layers = [cells.mark_rect().encode(color=shade)]
    if len(predicted) <= MOST_NUMBERED_CLASSES:
        ink = alt.when(alt.datum.share > 0.5).then(alt.value("white")).otherwise(alt.value("black"))
        is_short = table["n"].dtype.is_integer() and (table["n"] < 10**6).all()
        number = alt.Text("n:Q", format="," if is_short else ".3~s")
        layers.append(cells.mark_text(fontSize=10).encode(text=number, color=ink))
    chart: Chart = panels(alt.layer(*layers), table, title=groups)
    return chart


def per_class(result: Frame, metrics: Sequence[str] = ("precision", "recall", "f1")) -> Chart:
    """Bars for each class, a panel for each metric, and a colour for each group."""
    table, groups = with_groups(result, "label", metrics)
    table = table.with_columns(label=spelt([table["label"]], table.height))
    table = table.unpivot(list(metrics), index=["group", "label"], variable_name="metric")
    labels, order = order_of(table, "label"), order_of(table, "group")
    scale = alt.Scale(domain=[-1, 1]) if (table["value"] < 0).any() else UNIT_SCALE
    bars = (
        chart_of(table, 200, min(1200, len(labels) * (10 * len(order) + 10)))
        .mark_bar()
        .encode(
            x=alt.X("value:Q", title=None, scale=scale),
            y=alt.Y("label:N", title="Class", sort=labels),
            yOffset=alt.YOffset("group:N", sort=order),
            **colour(table, "group", groups),
        )
    )
    chart: Chart = panels(bars, table, "metric")
    return chart


multilabel_per_class = per_class
