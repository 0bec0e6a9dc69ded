"""Results as tables for a paper, in Markdown or LaTeX."""

import re
from typing import Any, Literal

import polars as pl
from tabulate import tabulate

from loc_metrics import catalog
from loc_metrics.errors import InputError, require_choice
from loc_metrics.output.values import as_csv_types, printable
from loc_metrics.sources import Frame

STYLES = {"markdown": "pipe", "latex": "latex_booktabs"}
MOST_CELLS = 1_000_000
MOST_DIGITS = 17
# An underscore inside a word, as in macro_f1, is plain text in Markdown.
MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<|&~$]|(?<![^\W_])_|_(?![^\W_])")


def format_table(
    result: Frame, format: Literal["markdown", "latex"] = "markdown", digits: int = 3
) -> str:
    """A result as the text of a table, in Markdown or in LaTeX with the booktabs package.

    A result of `bootstrap` gets a column for each metric, with cells such as 0.821 (0.811–0.830).
    Over several runs they have the mean and the standard deviation, as in 0.814 ± 0.005.

    Args:
        result: Any result, or a selection of its rows and columns.
        format: The language of the table.
        digits: The number of decimals. Thresholds and the values of groups keep all of theirs.

    >>> print(format_table(pl.DataFrame({"model": ["a|b"], "f1": [2 / 3]})), end="")
    | model   |    f1 |
    |:--------|------:|
    | a\\|b    | 0.667 |
    """
    require_choice("format", format, tuple(STYLES))
    if type(digits) is not int or not 0 <= digits <= MOST_DIGITS:
        raise InputError(f"digits= takes a whole number from 0 to {MOST_DIGITS}, not {digits!r}.")
    most_rows = MOST_CELLS // max(len(result.collect_schema()), 1)
    table = as_csv_types(result.lazy().head(most_rows + 1).collect())
    if table.height > most_rows:
        raise InputError(
            f"A table for a paper holds {MOST_CELLS:,} cells. Filter the result first, or write it "
            "as CSV or Parquet."
        )
    has_intervals = {"metric", "estimate", "lower", "upper"} <= set(table.columns)
    headings, rows = (_column_per_metric if has_intervals else _plain)(table, digits)
    texts = [name for name in table.columns if not table[name].dtype.is_numeric()]
    sides = ["left" if name in texts else "right" for name in headings]
    lines = [[printable(text) for text in line] for line in (headings, *rows)]
    if format == "markdown":
        lines = [[MARKDOWN_SIGNS.sub(r"\\\g<0>", text) for text in line] for line in lines]
    text = tabulate(
        lines[1:], lines[0], STYLES[format], disable_numparse=True, colalign=sides if rows else None
    )
    return (_mended_latex(text) if format == "latex" else text) + "\n"


def _plain(table: pl.DataFrame, digits: int) -> tuple[list[str], list[list[str]]]:
    """The columns before the first metric name the row, so a learning rate of 0.0001 stays."""
    metrics = {"metric", *(name for measure in catalog.measures() for name in measure.metrics)}
    first_metric = next((i for i, name in enumerate(table.columns) if name in metrics), 0)
    columns = []
    for place, column in enumerate(table):
        is_short = column.dtype.is_float() and (column.round_sig_figs(6) == column).all()
        if column.name.endswith("threshold") or (place < first_metric and is_short):
            columns.append(_exact(column))
        elif column.name in ("p_value", "p_adjusted"):
            least = 10.0**-digits
            below = f"< {least:.{digits}f}"
            columns.append(
                [below if p is not None and p < least else _rounded(p, digits) for p in column]
            )
        else:
            columns.append([_rounded(value, digits) for value in column])
    return table.columns, [list(row) for row in zip(*columns, strict=True)]


def _column_per_metric(table: pl.DataFrame, digits: int) -> tuple[list[str], list[list[str]]]:
    """The columns before `metric` name the row."""
    start = table.columns.index("metric")
    cells: dict[tuple[str, ...], dict[str, str]] = {}
    keys = zip(*map(_exact, table[:, :start]), strict=True) if start else [()] * table.height
    for key, row in zip(keys, table[:, start:].iter_rows(named=True), strict=True):
        if row["metric"] in cells.setdefault(key, {}):
            raise InputError(
                f"Two rows give {row['metric']!r} for the same place in the table. Put the column "
                "that tells them apart before 'metric'."
            )
        cells[key][row["metric"]] = _with_spread(row, digits)
    metrics = table["metric"].unique(maintain_order=True).to_list()
    rows = [[*key, *(row.get(name, "–") for name in metrics)] for key, row in cells.items()]
    return [*table.columns[:start], *metrics], rows


def _with_spread(row: dict[str, Any], digits: int) -> str:
    estimate, lower, upper = (_rounded(row[n], digits) for n in ("estimate", "lower", "upper"))
    if row.get("std") is not None:
        return f"{estimate} ± {_rounded(row['std'], digits)}"
    if row["lower"] is None or row["upper"] is None:
        return estimate
    # A dash beside a minus sign could not be read.
    return f"{estimate} ({lower}{' to ' if lower.startswith('−') else '–'}{upper})"


def _rounded(value: object, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:z.{digits}f}".replace("-", "−")
    return "–" if value is None else str(value)


def _exact(column: pl.Series) -> list[str]:
    if column.dtype.is_float():
        column = column.cast(pl.String).str.strip_suffix(".0")
    return ["–" if value is None else str(value) for value in column]


def _mended_latex(text: str) -> str:
    """What tabulate leaves unescaped, and LaTeX would read as something else."""
    # After the \\ that ends a row, [ and * would be its arguments.
    text = re.sub(r"(?m)^( *)([\[*])", r"\1{}\2", text)
    # Two hyphens would be joined into a dash.
    text = re.sub(r"-(?=-)", "-{}", text)
    return text.replace("|", r"\textbar{}").replace("−", "$-$")
