"""Excel workbooks. A sheet is read as the delimited text that it would be saved as."""

import csv
import io
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from functools import lru_cache
from itertools import chain
from typing import Any

from loc_metrics.errors import InputError, import_extra, listed
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Options, Request
from loc_metrics.sources.formats.delimited import Delimited
from loc_metrics.sources.formats.layout import find_header


class Excel(Delimited):
    def options(self, given: Options) -> Options:
        return Options(separator=",", nulls=given.nulls)

    def texts(self, file: DataFile, request: Request) -> Iterator[bytes]:
        """The sheet whose header names the most of the columns."""
        with file.seekable() as stored:
            sheets = _sheets(stored.read())
        wanted = set(request.columns)
        fits = {
            name: len(wanted.intersection(find_header(text, ",", request.columns).names))
            for name, text in sheets.items()
        }
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1 and fits[best[0]]:
            raise InputError(
                f"The sheets {listed(best)} all have the columns. Save each as a file of its own."
            )
        yield sheets[best[0]] if best else b""


@lru_cache(1)
def _sheets(workbook: bytes) -> dict[str, bytes]:
    """The sheets that hold anything. The header and the rows are asked for apart."""
    openpyxl = import_extra("openpyxl", "excel")
    try:
        # It warns of styles and extensions that it drops, which hold no values.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(workbook), read_only=True, data_only=is_values)
                for is_values in (True, False)
            )
            sheets = {s.title: _text(s, formulas[s.title]) for s in values.worksheets}
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"the file is damaged or cannot be read: {error}") from None
    return {name: text for name, text in sheets.items() if text.strip(b",\r\n")}


def _text(sheet: Any, formulas: Any) -> bytes:
    # Writers may state the size wrongly, and rows beyond it would be left out.
    sheet.reset_dimensions()
    formulas.reset_dimensions()
    cells = list(sheet.iter_rows())
    rows = [[cell.value for cell in row] for row in cells]
    if any(None in row for row in rows):
        for cell, formula in zip(chain(*cells), chain(*formulas.iter_rows()), strict=True):
            # A formula whose result is empty text has the type "str".
            if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"The formula in {formula.coordinate} has no stored result. "
                    "Open the workbook in a spreadsheet program, and save it."
                )
    width, text = max(map(len, rows), default=0), io.StringIO()
    csv.writer(text).writerows([*map(_shown, row), *[None] * (width - len(row))] for row in rows)
    return text.getvalue().encode()


def _shown(value: object) -> object:
    """Excel keeps a date as its midnight."""
    return value.date() if isinstance(value, datetime) and value.time() == time() else value
