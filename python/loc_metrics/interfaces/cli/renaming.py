"""`--rename`: other names for the classes, in the labels and in the names of score columns."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from loc_metrics.core.labels import Spelled, folded
from loc_metrics.core.series import column
from loc_metrics.errors import InputError, listed
from loc_metrics.measures.columns import Table, each_of
from loc_metrics.measures.score_columns import score_columns
from loc_metrics.sources.base import Source
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.reshaped import reshaped


def renamed(
    source: Source, file: FileSource, options: dict[str, Any], defaults: Mapping[str, str]
) -> Source:
    names = _read_names(file)
    roles = {r: options.get(r, r) for r in ("truth", "prediction") if r in defaults}
    table = Table(source, [own for given in roles.values() for own in each_of(given)])
    if "positions" in options:
        options["positions"] = [Spelled(names.get(own) or own) for own in options["positions"]]
        roles = {role: own for role, own in roles.items() if not _is_numbers(table, own)}
    elif "scores" in options or "prefix" in options:
        found = score_columns(table, options.get("scores"), options.get("prefix"), None)
        if names.keys() & found:
            options["scores"] = _renamed_keys(found, names)
            options.pop("prefix", None)
    if "prediction" not in options and "prediction" not in table.schema:
        roles.pop("prediction", None)
    if len(each_of(roles["truth"])) > 1 if "truth" in roles else False:
        given = roles.pop("truth")
        options["truth"] = _renamed_keys(
            given if isinstance(given, dict) else {n: n for n in given}, names
        )
    computed = {
        name: _replaced(name, table.dtype(name), names, options.get("separators"))
        for given in roles.values()
        for name in each_of(given)
    }
    return reshaped(table.source, computed, expected=table.expected)


def _read_names(file: FileSource) -> dict[str, str | None]:
    header = file.names(["from", "to"])
    if not {"from", "to"} <= set(header):
        raise InputError(f"rename= needs a table with the header from,to, not {listed(header)}.")
    pairs = file.read_as_typed(["from", "to"]).cast(pl.String).drop_nulls("from").unique()
    if len(repeated := pairs["from"].filter(pairs["from"].is_duplicated()).unique()):
        raise InputError(f"rename= gives several names for {listed(repeated)}.")
    return {old: new or None for old, new in pairs.rows()}


def _is_numbers(table: Table, given: Any) -> bool:
    return any(getattr(table.dtype(own), "inner", pl.String) != pl.String for own in each_of(given))


def _renamed_keys(columns: Mapping[Any, Any], names: Mapping[str, str | None]) -> dict[Any, Any]:
    kept = [(new, own) for old, own in columns.items() if (new := names.get(old, old)) is not None]
    if len(dict(kept)) < len(kept):
        raise InputError("rename= gives two columns the same label. Their scores cannot be merged.")
    return {Spelled(new): own for new, own in kept}


def _without_near_misses(
    known: set[str | None], twins: Mapping[Any, str], labels: pl.Series
) -> pl.Series:
    """Once its twin has another name, no later check could tell that a label is misspelt."""
    for label in set(labels.drop_nulls().unique()) - known:
        if (twin := twins.get(folded(label))) is not None:
            raise InputError(
                f"rename= has {twin!r}, but the table holds {label!r}. Give that a row of its own."
            )
    return labels


def _replaced(
    name: str, dtype: pl.DataType, names: Mapping[str, str | None], separators: str | None
) -> pl.Expr:
    twins = {folded(old): old for old, new in names.items() if old != new}
    check = partial(_without_near_misses, {*names, *names.values()}, twins)

    def replace(labels: pl.Expr) -> pl.Expr:
        return (
            labels.cast(pl.String)
            .map_batches(check, pl.String, is_elementwise=True)
            .replace(list(names), pl.Series(names.values(), dtype=pl.String))
        )

    values = column(name).fill_nan(None).cast(pl.Int64) if dtype.is_float() else column(name)
    if isinstance(dtype, pl.List | pl.Array):
        return values.cast(pl.List(pl.String)).list.eval(replace(pl.element()).drop_nulls())
    if not separators:
        return replace(values)
    parts = values.cast(pl.String).str.extract_all(f"[^{re.escape(separators)}]+")
    label = pl.element().str.strip_chars()
    return parts.list.eval(replace(label.filter(label != "")).drop_nulls())
