"""The field's line-based files, in batches that Polars parses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import DataFile, blaming
from loc_metrics.sources.formats.text import read_lines, require_utf8

LINE = pl.col("line")


@dataclass(frozen=True)
class Lines:
    """Whole lines as UTF-8 with Unix line ends, and the number of the first."""

    number: int
    text: bytes

    def fields(self, names: Sequence[str], numbers: Sequence[str] = ()) -> pl.DataFrame:
        """A row for each line, with its `number` and its first fields.

        Those that it lacks are null, as are `numbers` that it spells otherwise.
        """
        header = "\t".join(names).encode() + b"\n"
        rows = pl.read_csv(
            header + self.text,
            separator="\t",
            quote_char=None,
            schema={name: pl.Float64 if name in numbers else pl.String for name in names},
            ignore_errors=True,
            truncate_ragged_lines=True,
        )
        return rows.with_row_index("number", self.number)

    def whole(self) -> pl.DataFrame:
        """A table of `number` and `line`, without the blank lines."""
        lines = (
            pl.Series("line", [self.text])
            .cast(pl.String)
            .str.split("\n")
            .explode(empty_as_null=False)
            .to_frame()
        )
        return lines.with_row_index("number", self.number).filter(LINE.str.contains(r"\S"))

    def refuse(self, rows: pl.DataFrame, is_malformed: pl.Expr, expected: str) -> None:
        if rows.select(is_malformed.any()).item():
            number = rows.filter(is_malformed)["number"][0]
            line = self.text.split(b"\n")[number - self.number].decode()
            raise _malformed(number, line, expected)


def parse_lines(
    file: DataFile, encoding: str | None, parse: Callable[[Lines], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    with blaming(file):
        yield from run_tasks(parse, _batches(file, encoding))


def first_lines(file: DataFile, encoding: str | None) -> list[str]:
    with blaming(file):
        return next(_batches(file, encoding)).text[: 1 << 16].decode(errors="ignore").split("\n")


def refuse_lines(lines: pl.DataFrame, is_malformed: pl.Expr, expected: str) -> None:
    for number, line in lines.filter(is_malformed).select("number", "line").head(1).rows():
        raise _malformed(number, line, expected)


def _malformed(number: int, line: str, expected: str) -> InputError:
    return InputError(f"line {number} is malformed: {line[:200]!r}. Expected {expected}.")


def _batches(file: DataFile, encoding: str | None) -> Iterator[Lines]:
    number = 1
    for text in read_lines(file, encoding):
        require_utf8(text)
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # Files that were joined keep their BOMs.
        yield Lines(number, text if text.isascii() else text.replace("\ufeff".encode(), b""))
        number += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
