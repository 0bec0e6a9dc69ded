"""Line-based files, in blocks that Polars parses."""

from collections.abc import Callable, Iterator

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.parallel import run_tasks
from loc_metrics.sources.layout import open_text
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.reader import blaming

BLOCK_CHARACTERS = 1 << 22
LINE = pl.col("line")


def parse_lines(
    file: DataFile, encoding: str | None, parse: Callable[[pl.DataFrame], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """Parse each block, a table of `number` and `line` without the blank lines."""

    def blocks() -> Iterator[tuple[int, str]]:
        with open_text(file, encoding) as text:
            number = 1
            while (block := text.read(BLOCK_CHARACTERS) + text.readline()) or number == 1:
                if "\0" in block[:100]:
                    raise UnicodeError
                yield number, block
                number += block.count("\n") or 1

    def parse_block(numbered: tuple[int, str]) -> pl.DataFrame:
        number, block = numbered
        lines = pl.Series("line", [block]).str.split("\n").explode().to_frame()
        return parse(lines.with_row_index("number", number).filter(LINE.str.strip_chars() != ""))

    with blaming(file):
        yield from run_tasks(parse_block, blocks())


def refuse_lines(lines: pl.DataFrame, is_malformed: pl.Expr, expected: str) -> None:
    for number, line in lines.filter(is_malformed).select("number", "line").head(1).rows():
        raise InputError(f"line {number} is malformed: {line[:200]!r}. Expected {expected}.")
