"""Where the table is in a text file: its header, its separator, and a totals row after it."""

import csv
import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from loc_metrics.errors import InputError, listed
from loc_metrics.sources.locations import DataFile

SEPARATORS = ",\t;"
HEADER_WITHIN_LINES = 100
TAIL_BYTES = 1 << 16
TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")
AMOUNT = re.compile(r"[\d.,%eE+\s-]+")


@dataclass(frozen=True)
class TextFormat:
    separator: str | None = None
    encoding: str | None = None
    decimal_comma: bool = False


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    names: list[str]
    following: Sequence[str] = field(default=(), compare=False)

    def marked_as_text(self) -> set[str]:
        """The columns whose first cells have an apostrophe, as text has in a saved result."""
        rows = csv.reader(self.following, delimiter=self.separator)
        cells = (pair for row in rows for pair in zip(self.names, row, strict=False))
        return {name for name, cell in cells if cell.startswith("'")}


def open_text(file: DataFile, encoding: str | None) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(file.open_stream(), encoding or "utf-8-sig")
    except LookupError:
        raise InputError(f"encoding= does not know {encoding!r}.") from None


def find_header(file: DataFile, form: TextFormat, expected: Sequence[str]) -> Header:
    """The header is the first line that names the most of the expected columns.

    A name in another letter case takes the expected spelling.
    """
    with open_text(file, form.encoding) as text:
        lines = [line.lstrip("\ufeff") for line in islice(text, HEADER_WITHIN_LINES)]
    if not any(map(str.strip, lines)):
        raise InputError("The file is empty.")
    if "\0" in lines[0]:
        raise UnicodeError
    spelling = {name.lower(): name for name in expected}
    header, best = None, (-1, 0)
    for number, line in enumerate(lines):
        for separator in form.separator or SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            is_whole = len(names) > 1 and all(names[1:])
            fit = (len(spelling.keys() & map(str.lower, names)), is_whole)
            if fit > best:
                header, best = Header(number, separator, cells, names), fit
        if best == (len(spelling), True):
            break
    assert header is not None
    respelt = {low: name for low, name in spelling.items() if name not in header.names}
    names = [name if name in expected else respelt.get(name.lower(), name) for name in header.names]
    if repeated := [name for name in expected if names.count(name) > 1]:
        raise InputError(f"The header names {listed(repeated)} more than once. Rename one.")
    return replace(header, names=names, following=lines[header.line + 1 :])


def refuse_totals(path: str, header: Header) -> None:
    """A last line such as `Total,,120` would pass for a class or a group."""
    with open(path, "rb") as raw:
        raw.seek(max(0, os.path.getsize(path) - TAIL_BYTES))
        tail = raw.read().decode(errors="replace")
    line = tail.rstrip(f" \t\n{header.separator}").rpartition("\n")[2]
    cells = [cell.strip(' "') for cell in line.split(header.separator)]
    name, *amounts = list(filter(None, cells)) or [""]
    has_gap = 0 < len(amounts) < len(header.names) - 1
    if TOTAL.fullmatch(name) and has_gap and all(map(AMOUNT.fullmatch, amounts)):
        raise InputError(
            f"The last line looks like a totals row: {line[:200]!r}. "
            "Delete it or, if it is data, move it up."
        )
