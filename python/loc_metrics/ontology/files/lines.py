"""Line-based files, in blocks that Polars parses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import InputError
from loc_metrics.sources.layout import open_text
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.reader import blaming

BLOCK_CHARACTERS = 1 << 22
LINE = pl.col("line")


@dataclass(frozen=True)
class Block:
    """Whole lines as UTF-8, and the number of the first."""

    number: int
    text: bytes

    def lines(self) -> pl.DataFrame:
        """A table of `number` and `line`, without the blank lines."""
        lines = pl.Series("line", [self.text]).cast(pl.String).str.split("\n").explode().to_frame()
        return lines.with_row_index("number", self.number).filter(LINE.str.contains(r"\S"))


def parse_blocks(
    file: DataFile, encoding: str | None, parse: Callable[[Block], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    def blocks() -> Iterator[Block]:
        with open_text(file, encoding) as text:
            number = 1
            while (read := text.read(BLOCK_CHARACTERS) + text.readline()) or number == 1:
                block = read.encode()
                if b"\0" in block[:100]:
                    raise UnicodeError
                yield Block(number, block)
                number += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) or 1

    with blaming(file):
        yield from run_tasks(parse, blocks())


def refuse_lines(lines: pl.DataFrame, is_malformed: pl.Expr, expected: str) -> None:
    for number, line in lines.filter(is_malformed).select("number", "line").head(1).rows():
        raise InputError(f"line {number} is malformed: {line[:200]!r}. Expected {expected}.")
