"""Results as chart data. Users' column names never become field names, which Vega would parse."""

import textwrap
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import altair as alt
import polars as pl

from loc_metrics.errors import InputError, require_columns
from loc_metrics.output.values import printable
from loc_metrics.sources import Frame

Chart: TypeAlias = alt.TopLevelMixin

MOST_MARKS = 50_000
MOST_PANELS = 60
UNIT_SCALE = alt.Scale(domain=[0, 1])
LINE_LENGTH, LINE_HEIGHT = 32, 13
LINES = "split(datum.label, '\\n')"
# By default Vega cuts a long label short, so that two names can look alike.
WHOLE_NAMES: dict[str, Any] = {"labelLimit": 0, "labelExpr": LINES}
LEFT_TO_RIGHT, RIGHT_TO_LEFT, END_OF_DIRECTION = "\u2066", "\u2067", "\u2069"
# Vega keeps values as the keys of JavaScript objects, which all inherit these.
INHERITED = (
    r"^(constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf"
    r"|__(proto|(define|lookup)[GS]etter)__) *$"
)


def with_groups(result: Frame, first: str, needed: Sequence[str]) -> tuple[pl.DataFrame, str]:
    """The needed columns beside `group`, which joins those before `first`; and their names."""
    table = result.lazy().collect()
    require_columns([first, *needed], table.columns)
    names = table.columns[: table.columns.index(first)]
    group = as_text([table[name] for name in names], table.height).alias("group")
    return table.select(*dict.fromkeys([first, *needed]), group), printable(", ".join(names))


def as_text(
    columns: Sequence[pl.Series], length: int, null: str = "(none)", between: str = ", "
) -> pl.Series:
    """Each row's values as one name that is safe to draw, with line breaks if it is long."""
    if not columns:
        return pl.repeat("", length, eager=True)
    rows = list(zip(*(column.cast(pl.String).fill_null(null) for column in columns), strict=True))
    names = {row: _lines([printable(value) for value in row], between) for row in set(rows)}
    return pl.Series([names[row] for row in rows], dtype=pl.String).str.replace(INHERITED, "$0 ")


def _lines(values: list[str], between: str) -> str:
    """The values on one line if they fit, and else each on as many lines as it needs."""
    if len(between.join(values)) <= LINE_LENGTH:
        return between.join(_isolated(value, value) for value in values)
    wrap = partial(textwrap.wrap, width=LINE_LENGTH, drop_whitespace=False)
    each = ("\n".join(_isolated(line, value) for line in wrap(value)) for value in values)
    return f"{between}\n".join(each)


def _isolated(line: str, whole: str) -> str:
    """A line of a name in the direction of the name's first letter, as HTML's <bdi> shows it."""
    letters = [way for way in map(unicodedata.bidirectional, whole) if way in ("L", "R", "AL")]
    if set(letters) <= {"L"}:
        return line
    return (LEFT_TO_RIGHT if letters[0] == "L" else RIGHT_TO_LEFT) + line + END_OF_DIRECTION


def name_axis(order: list[str], field: str, title: str = "") -> alt.Y:
    """A row for each name, with the name whole and centred on it."""
    centred = alt.ExprRef(f"{-LINE_HEIGHT / 2} * (length({LINES}) - 1)")
    axis = alt.Axis(labelOffset=centred, labelLineHeight=LINE_HEIGHT, **WHOLE_NAMES)
    return alt.Y(f"{field}:N", title=title or None, scale=alt.Scale(domain=order), axis=axis)


def row_height(names: Sequence[str], least: int = 22) -> int:
    """The height that the tallest name needs."""
    return max([least, *(LINE_HEIGHT * name.count("\n") + 20 for name in names if "\n" in name)])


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
    legend = alt.Legend(symbolLimit=0, titleLimit=0, **WHOLE_NAMES)
    return {"color": alt.Color(f"{field}:N", title=title, scale=scale, legend=legend)}


def panels(
    chart: Any, table: pl.DataFrame, field: str = "group", title: str = "", columns: int = 3
) -> Any:
    order = order_of(table, field)
    if len(order) > MOST_PANELS:
        raise InputError(f"A chart holds {MOST_PANELS} panels, not {len(order):,}. Filter first.")
    if order in ([], [""]):
        return chart
    header = alt.Header(labelFontSize=12, labelFontWeight="bold", **WHOLE_NAMES)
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
