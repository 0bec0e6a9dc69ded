"""Results and progress on a terminal, and CSV into a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl

from loc_metrics.output.saving import shown

MOST_SHOWN_ROWS = 200
GAP = 2
KEY_ENDS = ("prediction", "metric", "label", "target", "protein", "term", "namespace", "threshold")


def print_result(table: pl.DataFrame) -> None:
    if sys.stdout.isatty():
        _print_table(table)
        return
    for number, rows in enumerate(table.iter_slices(100_000) if table.height else [table]):
        sys.stdout.buffer.write(rows.write_csv(include_header=number == 0).encode())
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Gives the function that takes the share done. The bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=1)
        yield lambda share: bar.update(task, completed=share)


def _print_table(table: pl.DataFrame) -> None:
    """Columns that do not fit continue below, beside the key columns again. Nothing is cut."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    head = table.head(MOST_SHOWN_ROWS)
    cells = [[shown(column.name), *map(shown, column)] for column in head]
    widths = [max(map(cell_len, column)) + GAP + 1 for column in cells]
    keys = list(range(_key_count(table)))
    bands: list[list[int]] = []
    for position in range(len(keys), table.width):
        if not bands or sum(widths[i] for i in [*bands[-1], position]) > console.width:
            bands.append(list(keys))
        bands[-1].append(position)
    for number, band in enumerate(bands or [keys]):
        drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for i in band:
            is_number = table.dtypes[i].is_numeric()
            drawn.add_column(
                Text(cells[i][0]), justify="right" if is_number else "left", overflow="fold"
            )
        for row in zip(*(cells[i][1:] for i in band), strict=True):
            drawn.add_row(*map(Text, row))
        console.print(*([""] if number else []), drawn)
    if table.height > head.height:
        console.print(
            f"... and {table.height - head.height:,} more rows. Pipe the result, or use -o."
        )


def _key_count(table: pl.DataFrame) -> int:
    """The columns up to the first count or measure."""
    names = table.columns
    for end in KEY_ENDS:
        if end in names:
            return names.index(end) + 1
    return next(
        (i for i, column in enumerate(table) if column.name == "n" or column.dtype.is_float()), 0
    )
