"""Charts of annotation growth, and of how it moves F1 and semantic distance."""

import altair as alt
import numpy as np
import polars as pl

from loc_metrics import formulas
from loc_metrics.errors import require_columns
from loc_metrics.output.plot.data import Chart, as_text, chart_of, panels, with_groups
from loc_metrics.sources import Frame

MOST_BARS = 30
COLOURS = {"added": "#4c78a8", "removed": "#f58518"}


def expected_change(result: Frame, relative: bool = False) -> Chart:
    """The closed-form change in F1 over precision and recall, with a panel for each rho.

    A grid gives a heat map, in which infeasible cells are blank. Other rows are drawn as points.
    """
    table = result.lazy().collect()
    require_columns(["rho"], table.columns)
    return _f1_map(table, relative, pl.format("ρ = {}", "rho"))


def simulate_f1(result: Frame, relative: bool = False) -> Chart:
    """The simulated change in F1 over precision and recall. Cells with no valid draw are blank."""
    table = result.lazy().collect()
    require_columns(["tp", "fp", "fn"], table.columns)
    tp, fp, fn = pl.col("tp"), pl.col("fp"), pl.col("fn")
    return _f1_map(
        table.with_columns(formulas.precision(tp, fp), formulas.recall(tp, fn)),
        relative,
        pl.lit(""),
    )


def simulate_s2(result: Frame, relative: bool = False) -> Chart:
    """The simulated change in S2 over misinformation and remaining uncertainty."""
    axes = {"remaining_uncertainty": "Remaining uncertainty", "misinformation": "Misinformation"}
    return _change_map(result.lazy().collect(), axes, "s2", relative, pl.lit(""))


def annotation_growth(result: Frame) -> Chart:
    """A histogram of the terms added per protein, beside those removed, for each namespace.

    The last bars hold the largest 1%, and the counts are on a square-root scale.
    """
    table, _ = with_groups(result, "namespace", list(COLOURS))
    top = max(int(table[change].quantile(0.99) or 0) for change in COLOURS)
    width = top // MOST_BARS + 1
    terms, is_removed = pl.col("terms"), pl.col("change") == "removed"
    bars = (
        table.unpivot(list(COLOURS), index="namespace", variable_name="change", value_name="terms")
        .group_by("namespace", "change", terms.clip(0, top) // width * width)
        .len("proteins")
        # The two bars of a bin stand on either side of its middle.
        .with_columns(start=terms + (width - 1) / 2 - 0.45 * width * ~is_removed)
        .with_columns(end=pl.col("start") + 0.45 * width)
        .sort("namespace", "start")
    )
    bars = bars.with_columns(namespace=as_text([bars["namespace"]], bars.height, ""))
    title = f"Terms added or removed (the last bars: {top // width * width} or more)"
    colours = alt.Scale(domain=list(COLOURS), range=list(COLOURS.values()))
    histogram = (
        chart_of(bars, 300, 220)
        .mark_rect()
        .encode(
            x=alt.X("start:Q", title=title)
            .scale(nice=False)
            .axis(tickMinStep=1, format="d", grid=False),
            x2="end:Q",
            y=alt.Y("proteins:Q", title="Proteins (square-root scale)").scale(type="sqrt"),
            y2=alt.datum(0),
            color=alt.Color("change:N", title=None, scale=colours),
        )
    )
    chart: Chart = panels(histogram, bars, "namespace")
    return chart


def _f1_map(table: pl.DataFrame, relative: bool, panel: pl.Expr) -> Chart:
    prefix = "grid_" if "grid_recall" in table.columns else ""
    axes = {f"{prefix}recall": "Recall", f"{prefix}precision": "Precision"}
    return _change_map(table, axes, "f1", relative, panel)


def _change_map(
    table: pl.DataFrame, axes: dict[str, str], measure: str, relative: bool, panel: pl.Expr
) -> Chart:
    change = f"relative_delta_{measure}" if relative else f"delta_{measure}"
    require_columns([*axes, change], table.columns)
    (x, x_title), (y, y_title) = axes.items()
    table = table.select(
        x=pl.col(x).cast(float), y=pl.col(y).cast(float), change=change, group=panel
    ).drop_nulls(["x", "y"])
    steps = {axis: table[axis].unique().sort().to_numpy() for axis in "xy"}
    is_grid = min(map(len, steps.values())) > 1 and table.select("x", "y").n_unique() == len(
        steps["x"]
    ) * len(steps["y"])
    # Relative changes of values near 0 are huge, and would wash out all the rest.
    reach = table["change"].abs().quantile(0.95 if relative else 1) or 1
    # Blue is for the better: a higher F1, or a lower distance.
    scale = alt.Scale(
        domain=[-reach, reach],
        domainMid=0,
        scheme="redyellowblue",
        clamp=True,
        reverse=measure == "s2",
    )
    title = f"{'Relative change' if relative else 'Change'} in {measure.upper()}"
    shade = alt.Color("change:Q", title=title, scale=scale).legend(
        format="+.0%" if relative else "+.2f"
    )
    if is_grid:
        for axis, values in steps.items():
            middles = (values[1:] + values[:-1]) / 2
            edges = np.concatenate(
                [[2 * values[0] - middles[0]], middles, [2 * values[-1] - middles[-1]]]
            )
            place = values.searchsorted(table[axis].to_numpy())
            table = table.with_columns(
                pl.Series(axis, edges[place]), pl.Series(f"{axis}2", edges[place + 1])
            )
    drawn = chart_of(table.drop_nulls("change"))
    # Cells overlap by a hair, which hides the seams between them.
    cells = drawn.mark_rect(x2Offset=0.5, y2Offset=-0.5).encode(x2="x2:Q", y2="y2:Q")
    marks = cells if is_grid else drawn.mark_circle(size=90, opacity=1, stroke="gray")

    def span(axis: str) -> alt.Scale:
        if is_grid:
            return alt.Scale(
                domain=list(table.select(pl.min(axis), pl.max(f"{axis}2")).row(0)),
                nice=False,
                zero=False,
            )
        return alt.Scale(domain=[0, 1]) if measure == "f1" else alt.Scale()

    marks = marks.encode(
        x=alt.X("x:Q", title=x_title, scale=span("x")).axis(grid=not is_grid),
        y=alt.Y("y:Q", title=y_title, scale=span("y")).axis(grid=not is_grid),
        color=shade,
    )
    chart: Chart = panels(marks, table)
    return chart
