"""Charts of curves over thresholds or scores. Long ones are thinned for drawing only."""

from typing import Any, Literal

import altair as alt
import polars as pl

from loc_metrics.errors import require_choice
from loc_metrics.output.plot.data import (
    UNIT_SCALE,
    Chart,
    as_text,
    chart_of,
    colour,
    panels,
    thinned,
    with_groups,
)
from loc_metrics.sources import Frame

RARE_SCORE = 0.05
TITLES = {
    "coverage": "Coverage",
    "precision": "Precision",
    "recall": "Recall",
    "fpr": "False positive rate",
    "macro_recall": "Macro recall",
    "macro_fpr": "Macro false positive rate",
}


def coverage_curve(result: Frame) -> Chart:
    """Micro and macro precision against coverage, with a line for each group."""
    return _coverage(result, "threshold")


def precision_at_coverage(result: Frame) -> Chart:
    """Micro and macro precision at the coverage that each target achieved."""
    return _coverage(result, "target")


def threshold_curve(result: Frame, kind: Literal["roc", "pr"] = "roc") -> Chart:
    """Each class's ROC or precision-recall curve, with a panel for each group."""
    require_choice("kind", kind, ("roc", "pr"))
    x, y = ("fpr", "recall") if kind == "roc" else ("recall", "precision")
    table, groups = with_groups(result, "label", [x, y])
    table = thinned(table, x, y, ["group", "label"])
    table = table.with_columns(label=as_text([table["label"]], table.height))
    if kind == "roc":
        lines = _roc(table, x, y, "label", "Class")
    else:
        # Thresholds rise along the line, and each precision holds down to the next recall.
        lines = _lines(table, x, y, "label", "Class").mark_line(interpolate="step-after")
    chart: Chart = panels(lines, table, title=groups)
    return chart


def macro_roc_curve(result: Frame) -> Chart:
    """The macro-averaged ROC curves of all groups in one chart."""
    x, y = "macro_fpr", "macro_recall"
    table, groups = with_groups(result, "threshold", [x, y])
    chart: Chart = _roc(thinned(table.drop("threshold"), x, y, ["group"]), x, y, "group", groups)
    return chart


def calibration_curve(result: Frame) -> Chart:
    """Observed against predicted probability, with a panel for each class and a line per group.

    A point's area shows its number of rows, or their weight, and its bar the Wilson bounds.
    """
    columns = ("n", "mean_score", "observed", "observed_lower", "observed_upper")
    table, groups = with_groups(result, "label", columns)
    table = table.with_columns(label=as_text([table["label"]], table.height))
    table = table.with_columns(is_first=pl.col("label").is_first_distinct(), zero=0, one=1)
    # The points of a rare class would all lie in one corner of a linear scale.
    is_rare = (table["mean_score"] < RARE_SCORE).sum() > table.height / 2
    scale = alt.Scale(domain=[0, 1], type="sqrt") if is_rare else UNIT_SCALE
    axis = (
        alt.Axis(values=[0, 0.01, 0.05, 0.1, 0.2, 0.5, 1], format="~g") if is_rare else alt.Axis()
    )
    base = chart_of(table, 260, 260)
    diagonal = (
        base.transform_filter(alt.datum.is_first)
        .mark_rule(color="#bbb", strokeDash=[4, 4])
        .encode(x="zero:Q", y="zero:Q", x2="one:Q", y2="one:Q")
    )
    points = base.encode(
        x=alt.X("mean_score:Q", title="Predicted probability", scale=scale, axis=axis),
        y=alt.Y("observed:Q", title="Observed share", scale=scale, axis=axis),
        **colour(table, "group", groups),
    )
    bars = points.mark_rule(opacity=0.5, color="#4c78a8").encode(
        y=alt.Y("observed_lower:Q", title="Observed share"), y2="observed_upper:Q"
    )
    size = alt.Size(
        "n:Q",
        title="Rows" if table["n"].dtype.is_integer() else "Weight",
        scale=alt.Scale(range=[10, 200]),
    )
    marks = points.mark_circle(opacity=0.9).encode(size=size)
    layers = alt.layer(diagonal, bars, points.mark_line(strokeWidth=1.5), marks)
    chart: Chart = panels(layers, table, "label")
    return chart


def _coverage(result: Frame, first: str) -> Chart:
    measures = {"micro_precision": "Micro precision", "macro_precision": "Macro precision"}
    table, groups = with_groups(result, first, ["coverage", *measures])
    table = pl.concat(
        thinned(
            table.select("group", "coverage", precision=name, panel=pl.lit(title)),
            "coverage",
            "precision",
            ["group"],
        )
        for name, title in measures.items()
    )
    lines = _lines(table, "coverage", "precision", "group", groups)
    is_sparse = table.height <= 40 * table["group"].n_unique()
    lines = lines.mark_line(point=is_sparse).encode(
        y=alt.Y("precision:Q", title="Precision").scale(zero=False)
    )
    chart: Chart = panels(lines, table, "panel")
    return chart


def _lines(table: pl.DataFrame, x: str, y: str, series: str, title: str) -> Any:
    return (
        chart_of(table)
        .mark_line()
        .encode(
            x=alt.X(f"{x}:Q", title=TITLES[x], scale=UNIT_SCALE),
            y=alt.Y(f"{y}:Q", title=TITLES[y], scale=UNIT_SCALE),
            order="step:Q",
            **colour(table, series, title),
        )
    )


def _roc(table: pl.DataFrame, x: str, y: str, series: str, title: str) -> Any:
    """The curves closed at both corners, over the diagonal of chance."""
    lines = table.drop(x, y, "step").unique(maintain_order=True)
    corners = [
        lines.with_columns(
            pl.lit(corner).alias(x), pl.lit(corner).alias(y), step=step, is_corner=True
        )
        for corner, step in ((1.0, -1), (0.0, 2**40))
    ]
    curves = _lines(pl.concat([table, *corners], how="diagonal_relaxed"), x, y, series, title)
    chance = curves.transform_filter(alt.datum.is_corner).mark_line(
        strokeDash=[4, 4], strokeWidth=1
    )
    return alt.layer(chance.encode(color=alt.value("#bbb")), curves)
