"""Columns that are made on the way from the stored ones, to a plan or to one batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from loc_metrics.core.arrays import repeated
from loc_metrics.core.series import column, series_to_arrow

Columns = Mapping[str, pa.Array]

MODEL = "model"
KEPT = "\x1fkept"


@dataclass(frozen=True)
class Reshape:
    """Keep the rows `where` says, add the `computed` columns, and repeat the rows for each model.

    The expressions read `inputs`, among the columns of `schema`.
    `models` maps each model's name to its own columns, which are
    stacked under the names that they map from.
    """

    inputs: tuple[str, ...] = ()
    computed: Mapping[str, pl.Expr] = field(default_factory=dict)
    where: pl.Expr | None = None
    models: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    schema: Mapping[str, pl.DataType] = field(default_factory=dict)
    stacked_as: str = MODEL

    @property
    def expressions(self) -> list[pl.Expr]:
        return [expression.alias(name) for name, expression in self.computed.items()]

    def origins(self, names: Iterable[str]) -> list[str]:
        """The columns that these are copied from. Those that are computed have none."""
        if self.models:
            own = self.models.values()
            names = [of.get(name, name) for name in names if name != self.stacked_as for of in own]
        return [name for name in dict.fromkeys(names) if name not in self.computed]

    def widened(self, rows: pl.DataFrame, length: int) -> pl.DataFrame:
        """With nulls for the columns that were not read, so that selectors keep their meaning."""
        return pl.DataFrame(
            [
                rows[name]
                if name in rows
                else pl.Series(name, [None], dtype).new_from_index(0, length)
                for name, dtype in self.schema.items()
            ]
        )

    def of_plan(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        plan = (plan if self.where is None else plan.filter(self.where)).with_columns(
            self.expressions
        )
        stacked = [
            plan.with_columns(
                *(_plain(plan, stored).alias(name) for name, stored in own.items()),
                pl.lit(model, pl.String).alias(self.stacked_as),
            )
            for model, own in self.models.items()
        ]
        return pl.concat(stacked, how="vertical_relaxed") if stacked else plan

    def of_batches(self, batches: Iterable[Columns]) -> Iterator[Columns]:
        for batch in map(self._computed, batches):
            if not self.models:
                yield batch
            for model, own in self.models.items():
                chosen = {name: batch[stored] for name, stored in own.items() if stored in batch}
                yield {**batch, **chosen, self.stacked_as: repeated(model, _length(batch))}

    def _computed(self, batch: Columns) -> Columns:
        if self.where is None and not self.computed:
            return batch
        rows = pl.DataFrame([_series(name, batch[name]) for name in self.inputs])
        rows = self.widened(rows, _length(batch))
        if self.where is not None:
            kept = rows.with_columns(self.where.fill_null(False).alias(KEPT))[KEPT]
            rows, mask = rows.filter(kept), series_to_arrow(kept)
            batch = {name: _filtered(array, mask) for name, array in batch.items()}
        rows = rows.with_columns(self.expressions)
        return {**batch, **{name: series_to_arrow(rows[name]) for name in self.computed}}


def _length(batch: Columns) -> int:
    return len(next(iter(batch.values())))


def _plain(plan: pl.LazyFrame, name: str) -> pl.Expr:
    """Two models' categories need not be the same."""
    is_coded = isinstance(plan.collect_schema()[name], pl.Categorical | pl.Enum)
    return column(name).cast(pl.String) if is_coded else column(name)


def _series(name: str, array: pa.Array) -> pl.Series:
    """Plain values: Polars would add a dictionary's to the user's global categories."""
    if isinstance(array, pa.DictionaryArray):
        return pl.Series(name, array.dictionary).gather(pl.Series(array.indices))
    return pl.Series(name, array)


def _filtered(array: pa.Array, mask: pa.Array) -> pa.Array:
    """Arrow cannot filter text views."""
    if isinstance(array, pa.DictionaryArray):
        return array.filter(mask)
    return series_to_arrow(pl.Series(array).filter(pl.Series(mask)))
