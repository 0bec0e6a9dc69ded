"""The reliability chart."""

import altair as alt
import polars as pl

from loc_metrics.output.plot.data import (
    UNIT_SCALE,
    Chart,
    chart_of,
    colour,
    panels,
    spelt,
    with_groups,
)
from loc_metrics.sources import Frame

COLUMNS = ("n", "mean_score", "observed", "observed_lower", "observed_upper")


def calibration_curve(result: Frame) -> Chart:
    """Observed against predicted probability, with a panel for each class and a line per group.

    A point's area shows its number of rows, and its bar the Wilson bounds.
    """
    table, groups = with_groups(result, "label", COLUMNS)
    table = table.with_columns(label=spelt([table["label"]], table.height))
    table = table.with_columns(is_first=pl.col("label").is_first_distinct(), zero=0, one=1)
    base = chart_of(table, 260, 260)
    diagonal = (
        base.transform_filter(alt.datum.is_first)
        .mark_rule(color="#bbb", strokeDash=[4, 4])
        .encode(x="zero:Q", y="zero:Q", x2="one:Q", y2="one:Q")
    )
    points = base.encode(
        x=alt.X("mean_score:Q", title="Predicted probability", scale=UNIT_SCALE),
        y=alt.Y("observed:Q", title="Observed share", scale=UNIT_SCALE),
        **colour(table, "group", groups),
    )
    bars = points.mark_rule(opacity=0.5, color="#4c78a8").encode(
        y=alt.Y("observed_lower:Q", title="Observed share"), y2="observed_upper:Q"
    )
    size = alt.Size("n:Q", title="Rows", scale=alt.Scale(range=[10, 200]))
    marks = points.mark_circle(opacity=0.9).encode(size=size)
    layers = alt.layer(diagonal, bars, points.mark_line(strokeWidth=1.5), marks)
    chart: Chart = panels(layers, table, "label")
    return chart
