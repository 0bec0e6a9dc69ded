"""Columns that are made on the way from the stored ones, to a plan or to one batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import polars as pl
import polars.selectors as cs
import pyarrow as pa

from loc_metrics.core.arrays import decoded, plain_type, repeated
from loc_metrics.core.common_types import alike, common_type, converted
from loc_metrics.core.series import TEXT, column, series_to_arrow
from loc_metrics.errors import InputError

Columns: TypeAlias = Mapping[str, pa.Array]
# From a column's name, a batch of it and its settled type, to the batch in that type.
Convert: TypeAlias = Callable[[str, pa.Array, pl.DataType], pa.Array]

MODEL = "model"
KEPT = "\x1fkept"


@dataclass(frozen=True)
class Reshape:
    """Keep the rows that meet `where`, add the `computed` columns, and repeat them for each model.

    Attributes:
        convert: How the source brings a batch of a column to its settled type.
        models: For each model, the columns of its own that are stacked under shared names, as in
            `{"old": {"score": "p_old"}, "new": {"score": "p_new"}}`.
        stacked_as: The column that says which model a stacked row is of.
        schema: All the source's columns. Those in `typed` have their settled types.
        typed: The columns that the expressions read in their settled types.
        numbers: The columns that the expressions read as scores, each batch in its own type.
        settled: Those of `typed` that are also passed on in their settled types.
        is_row_wise: No expression looks across rows, as a rank or a mean would.
    """

    convert: Convert
    computed: Mapping[str, pl.Expr] = field(default_factory=dict)
    where: pl.Expr | None = None
    models: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    stacked_as: str = MODEL
    schema: Mapping[str, pl.DataType] = field(default_factory=dict)
    typed: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    settled: tuple[str, ...] = ()
    is_row_wise: bool = True

    @property
    def expressions(self) -> list[pl.Expr]:
        return [expression.alias(name) for name, expression in self.computed.items()]

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.typed + self.numbers

    def origins(self, names: Iterable[str]) -> list[str]:
        """The columns that these are copied from. Those that are computed have none."""
        if self.models:
            names = [name for name in names if name != self.stacked_as]
            names = [model.get(name, name) for name in names for model in self.models.values()]
        return [name for name in dict.fromkeys(names) if name not in self.computed]

    def padded(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """With nulls for the columns that were not read, so that selectors keep their meaning."""
        read = rows.collect_schema()
        nulls = [null for name, null in self._nulls.items() if name not in read]
        return rows.with_columns(nulls).select(cs.by_name(*self.schema))

    @cached_property
    def _nulls(self) -> dict[str, pl.Expr]:
        return {name: pl.lit(None, dtype).alias(name) for name, dtype in self.schema.items()}

    def of_plan(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        plan = plan if self.where is None else plan.filter(self.where)
        plan = plan.with_columns(self.expressions)
        if not self.models:
            return plan
        schema = plan.collect_schema()
        shared = {name: self.stacked_type(name, schema) for name in self.shared_names}
        return pl.concat(
            plan.with_columns(
                *(
                    converted(column(model[name]), schema[model[name]], dtype).alias(name)
                    for name, dtype in shared.items()
                ),
                pl.lit(title, pl.String).alias(self.stacked_as),
            )
            for title, model in self.models.items()
        )

    @property
    def shared_names(self) -> list[str]:
        return list(next(iter(self.models.values()), ()))

    def stacked_type(self, name: str, schema: pl.Schema) -> pl.DataType:
        """Text where there is no other: in a text file, one model may only predict digits."""
        dtype = common_type(schema[model[name]] for model in self.models.values())
        return pl.String() if dtype is None or isinstance(dtype, TEXT) else dtype

    def of_batches(self, batches: Iterable[Columns]) -> Iterator[Columns]:
        for batch in map(self._computed, batches if self.is_row_wise else [_joined(batches)]):
            if not self.models:
                yield batch
                continue
            shared = {
                name: _comparable(batch, [model[name] for model in self.models.values()])
                for name in self.shared_names
                if all(model[name] in batch for model in self.models.values())
            }
            for place, title in enumerate(self.models):
                chosen = {name: arrays[place] for name, arrays in shared.items()}
                yield {**batch, **chosen, self.stacked_as: repeated(title, _length(batch))}

    def _computed(self, batch: Columns) -> Columns:
        typed = {name: self.convert(name, batch[name], self.schema[name]) for name in self.typed}
        passed = {**batch, **{name: typed[name] for name in self.settled}}
        if self.where is None and not self.computed:
            return passed
        inputs = typed | {name: batch[name] for name in self.numbers}
        # Constants read no column, but must still be as long as the batch.
        inputs = inputs or {KEPT: pa.nulls(_length(batch))}
        series = [pl.Series(name, decoded(array)) for name, array in inputs.items()]
        rows = self.padded(pl.LazyFrame(series))
        with refusing_misfits():
            if self.where is not None:
                kept = _columns(rows, [self.where.fill_null(False).alias(KEPT)])[KEPT]
                rows, mask = rows.filter(kept), series_to_arrow(kept)
                passed = {name: _filtered(array, mask) for name, array in passed.items()}
            made = _columns(rows, self.expressions)
        return passed | {values.name: series_to_arrow(values) for values in made}


@contextmanager
def refusing_misfits(hint: str = "") -> Iterator[None]:
    """Polars' complaint about an expression, without the plan that it prints below."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"An expression does not fit the table: {reason}. {hint}".strip()
        ) from None


def require_stackable(types: Mapping[str, pl.DataType]) -> None:
    """Floats may go with text, since pandas gives them to a model that predicts nothing."""
    if common_type(dtype for dtype in types.values() if not dtype.is_float()) is None:
        held = " and ".join(f"{dtype} in {name!r}" for name, dtype in types.items())
        raise InputError(f"The models' columns hold {held}. Give them one type.")


def _columns(rows: pl.LazyFrame, expressions: Sequence[pl.Expr]) -> pl.DataFrame:
    """Each as long as the rows, even a constant."""
    names = [expression.meta.output_name() for expression in expressions]
    return rows.with_columns(expressions).select(map(column, names)).collect(engine="in-memory")


def _length(batch: Columns) -> int:
    return len(next(iter(batch.values())))


def _joined(batches: Iterable[Columns]) -> Columns:
    batches = list(batches)
    return {
        name: pa.concat_arrays(alike([decoded(batch[name]) for batch in batches]))
        for name in batches[0]
    }


def _comparable(batch: Columns, names: list[str]) -> list[pa.Array]:
    """Floats are widened as in a plan. Other types are made alike once they are counted."""
    arrays = [batch[name] for name in names]
    filled = [name for name in names if batch[name].null_count < len(batch[name])]
    require_stackable({n: pl.Series(pa.nulls(0, plain_type(batch[n].type))).dtype for n in filled})
    return alike(arrays) if all(pa.types.is_floating(array.type) for array in arrays) else arrays


def _filtered(array: pa.Array, mask: pa.Array) -> pa.Array:
    """Arrow cannot filter text views."""
    if isinstance(array, pa.DictionaryArray):
        return array.filter(mask)
    return series_to_arrow(pl.Series(array).filter(pl.Series(mask)))
