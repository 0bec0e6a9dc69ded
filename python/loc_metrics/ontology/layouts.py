"""Tables of annotations or predictions as people keep them, as a row per protein and term.

`term` may hold one term, a list or joined text. Or a row has a vector, of scores or of 0 and 1,
whose places `positions=` names.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.checks import require_filled
from loc_metrics.core.coded import encode
from loc_metrics.core.label_sets import LIST_TEXT, read_sets
from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.core.threads import slices
from loc_metrics.errors import InputError
from loc_metrics.measures.vectors import WRITTEN_VECTOR, as_lists, is_list_type
from loc_metrics.sources.base import Source

PAIR = ("protein", "term")
# Columns that say, with 0 or 1, whether the protein has the term.
LABEL_NAMES = ("label", "truth", "true", "is_true", "target", "y", "y_true", "value", "score")
BLOCK_VALUES = 1 << 21


@dataclass(frozen=True)
class Layout:
    """What the user said of the tables' form."""

    separators: str | None = None
    positions: pl.Series | None = None

    def columns(self, source: Source, keys: Sequence[str], scored: bool) -> dict[str, str]:
        """The stored columns to read, each with the name that `blocks` knows it by."""
        types = source.schema(["term"])
        names = {name: name for name in keys} | {protein_column(types.names()): "protein"}
        vectors = [name for name, dtype in types.items() if is_list_type(dtype)]
        if self.positions is not None and "term" not in types:
            vector = vectors[0] if len(vectors) == 1 else "score" if scored else "term"
            return names | {vector: "score" if scored else "term"}
        if "term" not in types and vectors:
            raise InputError(
                f"There is no column 'term'. If {vectors[0]!r} holds lists of terms, rename it. If "
                "it holds vectors, name the term of each place in positions=."
            )
        if scored:
            return names | {"term": "term", "score": "score"}
        flags = [name for name, dtype in types.items() if dtype.is_numeric() or dtype == pl.Boolean]
        return names | {name: name for name in ["term", *flags] if name not in names}

    def blocks(
        self, rows: pl.DataFrame, keys: Sequence[str] = (), scored: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The keys, protein, term and any score, in one or more blocks."""
        kept = [*keys, *PAIR, *["score"] * scored]
        if "term" not in rows.columns:
            blocks = self._from_vectors(rows, "score")
        elif self.positions is not None and not scored and _holds_vectors(rows["term"]):
            blocks = map(_marked, self._from_vectors(rows.rename({"term": "score"}), "term"))
        else:
            _require_only_true_rows(rows, [name for name in rows.columns if name not in kept])
            blocks = iter([self._from_terms(rows)])
        for block in blocks:
            columns = [block.get_column(name) for name in kept]
            require_filled(pl.DataFrame(columns[len(keys) :]))
            yield pl.DataFrame(columns)

    def _from_terms(self, rows: pl.DataFrame) -> pl.DataFrame:
        term = rows["term"]
        is_text = term.dtype in (pl.String, pl.Categorical, pl.Enum)
        if not (is_list_type(term.dtype) or _is_list_text(term) or (is_text and self.separators)):
            return rows
        sets = read_sets("term", encode(series_to_arrow(term)), self.separators)
        terms = pl.Series("term", sets.labels.decode())
        if "score" not in rows.columns or not is_list_type(rows["score"].dtype):
            return rows.drop("term")[sets.row].with_columns(terms)
        scores = as_lists(rows["score"])
        if (scores.list.len().fill_null(0) != np.bincount(sets.row, minlength=len(term))).any():
            raise InputError("The lists in 'term' and 'score' must be of one length in each row.")
        return rows.drop("term", "score")[sets.row].with_columns(terms, _items(scores))

    def _from_vectors(self, rows: pl.DataFrame, name: str) -> Iterator[pl.DataFrame]:
        """A few proteins at a time, since a row for each place takes far more memory."""
        assert self.positions is not None
        terms, width = self.positions, len(self.positions)
        terms = terms.cast(pl.Enum(terms)) if terms.dtype == pl.String else terms
        for piece in slices(rows.height, max(1, BLOCK_VALUES // width)):
            vectors = as_lists(rows["score"][piece])
            for length in vectors.list.len().fill_null(0).unique().sort():
                if length != width:
                    raise InputError(
                        f"Column {name!r} holds a vector of length {length}, but positions= names "
                        f"{width:,} terms."
                    )
            row, place = np.divmod(np.arange(len(vectors) * width), width)
            yield rows[piece].drop("score")[row].with_columns(terms.gather(place), _items(vectors))


PLAIN = Layout()


def protein_column(names: Sequence[str]) -> str:
    """Kaggle's files call it EntryID."""
    others = (name for name in names if name.lower() == "entryid" and "protein" not in names)
    return next(others, "protein")


def _require_only_true_rows(rows: pl.DataFrame, others: Sequence[str]) -> None:
    """A 0/1 column that is the same in all of a protein's rows may just describe the protein."""
    for name in others:
        flag = column(name).cast(pl.Float64, strict=False).fill_nan(None)
        is_label = (flag.min() < flag.max()).over("protein").any() | (name.lower() in LABEL_NAMES)
        if rows.select(flag.is_in([0.0, 1.0]).all() & (flag == 0).any() & is_label).item():
            raise InputError(
                f"Column {name!r} holds 0 and 1, but every row of annotations counts as true. If 0 "
                "means false, keep only the rows with 1. If not, drop that column."
            )


def _marked(rows: pl.DataFrame) -> pl.DataFrame:
    """The terms at whose places a vector of annotations holds 1."""
    mark = rows["score"]
    if len(others := mark.filter(mark.ne_missing(0) & mark.ne_missing(1))):
        raise InputError(f"A vector of true terms holds only 0 and 1, but one holds {others[0]}.")
    return rows.filter(pl.col("score") == 1)


def _is_list_text(series: pl.Series) -> bool:
    """As pandas writes a column of lists to a text file."""
    filled = series.drop_nulls() if series.has_nulls() else series
    first = filled[0] if len(filled) else None
    return isinstance(first, str) and first[:1] == "[" and bool(re.match(LIST_TEXT, first))


def _holds_vectors(series: pl.Series) -> bool:
    if isinstance(series.dtype, pl.List | pl.Array):
        return bool(series.dtype.inner.is_numeric() or series.dtype.inner == pl.Boolean)
    return series.dtype == pl.String and series.str.contains(WRITTEN_VECTOR).all()


def _items(lists: pl.Series) -> pl.Series:
    items = lists.drop_nulls().explode(empty_as_null=False)
    return items.cast(pl.Int8) if items.dtype == pl.Boolean else items
