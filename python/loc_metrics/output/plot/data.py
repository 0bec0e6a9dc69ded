"""Results as chart data. Users' column names never become field names, which Vega would parse."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import altair as alt
import polars as pl

from loc_metrics.errors import InputError, require_columns
from loc_metrics.output.saving import printable
from loc_metrics.sources import Frame

Chart: TypeAlias = alt.TopLevelMixin

MOST_MARKS = 50_000
MOST_PANELS = 60
UNIT_SCALE = alt.Scale(domain=[0, 1])
# Vega keeps values as the keys of JavaScript objects, which all inherit these.
INHERITED = (
    r"^(constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf"
    r"|__(proto|(define|lookup)[GS]etter)__) *$"
)


def with_groups(result: Frame, first: str, needed: Sequence[str]) -> tuple[pl.DataFrame, str]:
    """The needed columns beside `group`, which spells those before `first`; and their names."""
    table = result.lazy().collect()
    require_columns([first, *needed], table.columns)
    names = table.columns[: table.columns.index(first)]
    group = spelt([table[name] for name in names], table.height).alias("group")
    return table.select(*dict.fromkeys([first, *needed]), group), printable(", ".join(names))


def spelt(columns: Sequence[pl.Series], length: int, null: str = "(none)") -> pl.Series:
    """The columns' values joined as text that is safe to draw."""
    texts = [column.cast(pl.String).fill_null(null) for column in columns]
    if not texts:
        return pl.repeat("", length, eager=True)
    joined = pl.select(pl.concat_str(texts, separator=", ")).to_series()
    distinct = joined.unique()
    safe = pl.Series(map(printable, distinct), dtype=pl.String).str.replace(INHERITED, "$0 ")
    return joined.replace(distinct, safe)


def chart_of(table: pl.DataFrame, width: int = 320, height: int = 320) -> alt.Chart:
    """Plain records pass Altair's row limit without a change to its global settings."""
    if table.height > MOST_MARKS:
        raise InputError(f"A chart holds {MOST_MARKS:,} marks, not {table.height:,}. Filter first.")
    return alt.Chart({"values": table.to_dicts()}, width=width, height=height)


def order_of(table: pl.DataFrame, field: str) -> list[Any]:
    return table[field].unique(maintain_order=True).to_list()


def colour(table: pl.DataFrame, field: str, title: str) -> dict[str, Any]:
    """The colour channel, if there is anything to tell apart."""
    order = order_of(table, field)
    if order in ([], [""]):
        return {}
    scale = alt.Scale(domain=order, scheme="tableau10" if len(order) <= 10 else "tableau20")
    return {"color": alt.Color(f"{field}:N", title=title, scale=scale)}


def panels(
    chart: Any, table: pl.DataFrame, field: str = "group", title: str = "", columns: int = 3
) -> Any:
    order = order_of(table, field)
    if len(order) > MOST_PANELS:
        raise InputError(f"A chart holds {MOST_PANELS} panels, not {len(order):,}. Filter first.")
    if order in ([], [""]):
        return chart
    header = alt.Header(labelFontSize=12, labelFontWeight="bold", labelLimit=400)
    facet = alt.Facet(f"{field}:N", title=title or None, sort=order, header=header)
    return chart.facet(facet, columns=columns).resolve_axis(x="independent")


def thinned(table: pl.DataFrame, x: str, y: str, series: Sequence[str]) -> pl.DataFrame:
    """Points at even steps along each line, with its ends. `step` keeps their order."""
    table = table.drop_nulls([x, y]).with_row_index("step")
    points = max(10, min(300, 2000 // max(table.select(series).n_unique(), 1)))
    if table.height <= points:
        return table
    moves = [
        (pl.col(c).diff().abs() / (pl.col(c).max() - pl.col(c).min())).fill_nan(0) for c in (x, y)
    ]
    distance = (moves[0] + moves[1]).fill_null(0).cum_sum()
    stretch = (distance / distance.last() * points).fill_nan(0).floor()
    is_kept = (stretch != stretch.shift()) | (stretch != stretch.shift(-1))
    return table.filter(is_kept.fill_null(True).over(series))
