"""All that we use of Polars and that it marks as unstable, so that a change is met in one place."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

__all__ = ["Int128", "UInt128", "register_io_source"]

Int128, UInt128 = pl.Int128, pl.UInt128


def own_categories(name: str | None = None) -> pl.Categorical:
    """Categories of our own, so that the user's global ones do not grow. Unnamed ones are new."""
    return pl.Categorical(pl.Categories(name) if name else pl.Categories.random())


def from_codes(codes: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The Categorical or Enum values that have these physical codes."""
    assert isinstance(dtype, pl.Categorical | pl.Enum)
    return codes.cat.to(dtype)


def batches_of(plan: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    return plan.collect_batches(chunk_size=rows)


def arrow_layout(shares_text: bool) -> pl.CompatLevel:
    """The newest layout shares its text with Polars instead of copying it."""
    return pl.CompatLevel.newest() if shares_text else pl.CompatLevel.oldest()
