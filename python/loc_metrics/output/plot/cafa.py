"""The charts of a CAFA evaluation."""

from typing import Any, Literal

import altair as alt
import polars as pl

from loc_metrics.errors import InputError, require_choice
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

# The axes, the measure whose optimum is marked, and that optimum's name.
KINDS = {
    "pr": ("recall", "precision", "f1", "Fmax"),
    "ru-mi": ("remaining_uncertainty", "misinformation", "s2", "Smin"),
}
LINE = ["group", "namespace"]
HEADROOM = 1.5


def cafa_curve(result: Frame, kind: Literal["pr", "ru-mi"] = "pr") -> Chart:
    """Precision against recall with Fmax marked, or the ru-mi curve with Smin, per namespace.

    Misinformation at low thresholds dwarfs that at Smin, so the ru-mi curves end at the top of a
    panel that is about as high as it is wide.
    """
    require_choice("kind", kind, tuple(KINDS))
    x, y, measure, optimum = KINDS[kind]
    table, groups = with_groups(result, "namespace", [x, y, measure])
    if table[measure].null_count() == table.height:
        raise InputError(f"Column {measure!r} is all null. The ru-mi curve needs information=.")
    best = pl.col(measure).arg_max() if kind == "pr" else pl.col(measure).arg_min()
    table = (
        table.with_columns(namespace=as_text([table["namespace"]], table.height, ""))
        .drop_nulls([x, y])
        .with_columns(is_best=(pl.int_range(pl.len()) == best).over(LINE))
    )
    table = (table if kind == "pr" else _near_smin(table, x, y)).with_row_index("step")
    kept = thinned(table.rename({"step": "row"}), x, y, LINE)["row"]
    table = table.filter(pl.col("step").is_in(kept.implode()) | pl.col("is_best")).with_columns(
        note=pl.format(f"{optimum} {{}}", pl.col(measure).round(3)),
        note_y=12 + 13 * pl.col("group").rle_id().over("namespace"),
    )
    scale = UNIT_SCALE if kind == "pr" else alt.Scale(zero=True)
    lines = chart_of(table).encode(
        x=alt.X(f"{x}:Q", title=x.replace("_", " ").capitalize(), scale=scale),
        y=alt.Y(f"{y}:Q", title=y.capitalize(), scale=scale),
        **colour(table, "group", groups),
    )
    marked = lines.transform_filter(alt.datum.is_best)
    layers = alt.layer(
        lines.mark_line().encode(order="step:Q"),
        marked.mark_point(size=90, filled=True, opacity=1, stroke="black"),
        marked.mark_text(align="right", fontWeight="bold").encode(
            text="note:N", x=alt.value(314), y=alt.Y("note_y:Q", scale=None)
        ),
    )
    chart = panels(layers, table, "namespace")
    is_shared = kind == "pr" or chart is layers
    resolved: Chart = chart if is_shared else chart.resolve_scale(x="independent", y="independent")
    return resolved


def cafa_forecast(result: Frame, measure: Literal["fmax", "smin"] | None = None) -> Chart:
    """Each model's Fmax and Smin against rho, from today's value, between its worst and best.

    By default both are drawn, or Fmax alone if there is no Smin.
    """
    if measure is None:
        fmax = cafa_forecast(result, "fmax")
        has_smin = result.lazy().select(pl.col("smin").is_not_null().any()).collect().item()
        return alt.vconcat(fmax, cafa_forecast(result, "smin")) if has_smin else fmax  # type: ignore[arg-type]
    require_choice("measure", measure, ("fmax", "smin"))
    fields = {measure: "value", f"worst_{measure}": "worst", f"best_{measure}": "best"}
    table, groups = with_groups(
        result, "namespace", ["rho", "recall_ratio", f"delta_{measure}", *fields]
    )
    table = table.with_columns(namespace=as_text([table["namespace"]], table.height, ""))
    table = table.rename(fields).drop_nulls("value")
    if table.is_empty():
        raise InputError(f"Column {measure!r} is all null. Smin needs information=.")
    lines = [*LINE, "recall_ratio"]
    now = pl.col("value") - pl.col(f"delta_{measure}")
    today = table.filter((pl.col("rho") > 0).all().over(lines)).unique(lines, maintain_order=True)
    table = pl.concat([today.with_columns(rho=0.0, value=now, worst=now, best=now), table])
    x = alt.X("rho:Q", title="New annotations, as a share of the known").axis(
        format="%", tickCount=5
    )
    y = alt.Y("value:Q", title=measure.capitalize(), scale=alt.Scale(zero=False))
    base = chart_of(table).encode(x=x, **colour(table, "group", groups))
    band = base.transform_filter(alt.datum.recall_ratio == table["recall_ratio"][0])
    dashes = alt.StrokeDash("recall_ratio:N", title="Recall ratio")
    several: dict[str, Any] = {"strokeDash": dashes} if table["recall_ratio"].n_unique() > 1 else {}
    worst = alt.Y("worst:Q", title=measure.capitalize())
    # The legend takes the look of the first layer, so the faint band comes last.
    layers = alt.layer(
        base.mark_point(filled=True, opacity=1).encode(y=y),
        base.mark_line().encode(y=y, **several),
        band.mark_area(opacity=0.15).encode(y=worst, y2="best:Q"),
    )
    chart = panels(layers, table, "namespace")
    resolved: Chart = chart if chart is layers else chart.resolve_scale(y="independent")
    return resolved


def _near_smin(table: pl.DataFrame, x: str, y: str) -> pl.DataFrame:
    """The points under each panel's ceiling, and those at which the lines cross it."""
    ru, mi = pl.col(x), pl.col(y)
    highest = pl.max_horizontal(ru.max(), HEADROOM * mi.filter("is_best").max())
    ceiling = highest.over("namespace")
    next_ru, next_mi = ru.shift(-1).over(LINE), mi.shift(-1).over(LINE)
    crossing = ru + (next_ru - ru) * (mi - ceiling) / (mi - next_mi)
    return (
        table.with_columns(
            pl.when(mi > ceiling).then(crossing).otherwise(ru).alias(x),
            pl.min_horizontal(mi, ceiling).alias(y),
            is_shown=(mi <= ceiling) | (next_mi < ceiling),
        )
        .filter("is_shown")
        .drop("is_shown")
    )
