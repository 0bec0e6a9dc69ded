"""Results and progress on a terminal, and CSV into a pipe."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.output.values import as_csv_types, shown

MOST_SHOWN_ROWS = 200
GAP = 2


def print_result(table: pl.DataFrame, keys: Sequence[str], is_error: bool = False) -> None:
    """`keys` are the columns that tell the rows of a group apart."""
    stream = sys.stderr if is_error else sys.stdout
    try:
        if stream.isatty():
            _print_table(table, keys, is_error)
            return
        for number, rows in enumerate(table.iter_slices(100_000) if table.height else [table]):
            left = memoryview(as_csv_types(rows).write_csv(include_header=number == 0).encode())
            # An unbuffered stream takes what fits, and fails only on the rest.
            while left:
                left = left[stream.buffer.write(left) :]
        stream.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would try to flush it again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise InputError(f"Cannot write the result: {error.strerror}.") from None


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Gives the function that takes the fraction done. The bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def _print_table(table: pl.DataFrame, names: Sequence[str], is_error: bool) -> None:
    """Columns that do not fit continue below, beside the key columns again. Nothing is cut."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(stderr=is_error)
    head = table.head(MOST_SHOWN_ROWS)
    cells = [[shown(column.name), *map(shown, column)] for column in head]
    widths = [max(map(cell_len, column)) + GAP + 1 for column in cells]
    keys = list(range(_key_count(table, names)))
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


def _key_count(table: pl.DataFrame, keys: Sequence[str]) -> int:
    """The columns up to the first count or measure."""
    if places := [place for place, name in enumerate(table.columns) if name in keys]:
        return places[-1] + 1
    return next(
        (i for i, column in enumerate(table) if column.name == "n" or column.dtype.is_float()), 0
    )
