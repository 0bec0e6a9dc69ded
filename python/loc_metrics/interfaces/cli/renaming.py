"""`--rename`: other names for the classes, in the labels and in the names of score columns."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.labels import Spelled, folded
from loc_metrics.core.series import column
from loc_metrics.errors import InputError, listed
from loc_metrics.measures import top_k
from loc_metrics.measures.columns import Table, each_of, expression
from loc_metrics.measures.positions import read_positions
from loc_metrics.measures.score_columns import named_columns, prefixed_columns
from loc_metrics.sources.base import Source
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.reshaped import reshaped

# From each old name to the new one, or to None for a class that is dropped.
NewNames: TypeAlias = Mapping[str, str | None]


def renamed(
    source: Source, file: FileSource, options: dict[str, Any], defaults: Mapping[str, str]
) -> Source:
    """The source with new labels. The options that name labels are changed in place."""
    names = _read_names(file)
    truth = options.get("truth", "truth")
    predictions = each_of(options.get("prediction", defaults.get("prediction")))
    table = Table(source, [*each_of(truth), *predictions])
    if "prediction" not in options and "prediction" not in table.schema:
        predictions = []
    # Beside a truth file, a prediction may be an alias of the joined table's column.
    labels = list(
        table.expand("prediction", [expression(p).meta.undo_aliases() for p in predictions])
    )
    computed = {}
    if len(each_of(truth)) > 1:
        indicators = truth if isinstance(truth, dict) else {name: name for name in truth}
        options["truth"] = _renamed_keys(indicators, names)
        computed = _unlabelled_if_dropped(list(indicators.values()), options["truth"])
    else:
        labels += each_of(truth)
    types = source.types(labels, table.expected)
    if "positions" in options:
        places = read_positions(options["positions"])
        new = [Spelled(names.get(label) or label) for label in places.labels]
        options["positions"] = dict(enumerate(new)) if places.names_integers else new
        # Vectors of numbers take their labels from the positions, and so may single integers.
        labels = [name for name in labels if not _holds_places(types[name], places.names_integers)]
    _rename_scores(table, options, names)
    for name in labels:
        computed[name] = _replaced(name, types[name], names, options.get("separators"))
    return reshaped(source, computed, expected=table.expected)


def _read_names(file: FileSource) -> NewNames:
    header = file.names(["from", "to"])
    if not {"from", "to"} <= set(header):
        raise InputError(f"rename= needs a table with the header from,to, not {listed(header)}.")
    pairs = file.lazy(["from", "to"], text=["from", "to"]).collect()
    pairs = pairs.cast(pl.String).drop_nulls("from").unique()
    if len(repeated := pairs["from"].filter(pairs["from"].is_duplicated()).unique()):
        raise InputError(f"rename= gives several names for {listed(repeated)}.")
    return {old: new or None for old, new in pairs.rows()}


def _holds_places(dtype: pl.DataType, are_integers_places: bool) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner != pl.String
    return are_integers_places and dtype.is_numeric()


def _rename_scores(table: Table, options: dict[str, Any], names: NewNames) -> None:
    """Score columns that are named after a class become a mapping from its new name."""

    def with_new_labels(scores: Any, prefix: str = "") -> Any:
        if isinstance(scores, dict):
            return _renamed_keys(scores, names)
        columns = table.expand("scores", scores or prefixed_columns(table, prefix, False))
        first = next(iter(columns.values()))
        if not top_k.entries_type(table.dtype(first)):
            labelled = named_columns(table, columns, prefix)
            return _renamed_keys(labelled, names) if names.keys() & labelled else scores
        if old := [x for x in top_k.listed_labels(table, first) if names.get(str(x), x) != x]:
            raise InputError(f"rename= cannot change {listed(old)} inside lists of scores.")
        return scores

    if by_model := options.get("scores_by_model"):
        models = by_model if isinstance(by_model, dict) else {x: x for x in each_of(by_model)}
        renamed_models = {model: with_new_labels(scores) for model, scores in models.items()}
        if any(isinstance(scores, dict) for scores in renamed_models.values()):
            options["scores_by_model"] = renamed_models
    elif "scores" in options or "prefix" in options:
        scores = with_new_labels(options.get("scores"), options.get("prefix", ""))
        if isinstance(scores, dict):
            options["scores"] = scores
            options.pop("prefix", None)


def _renamed_keys(columns: Mapping[Any, Any], names: NewNames) -> dict[Any, Any]:
    kept = [(new, c) for old, c in columns.items() if (new := names.get(old, old)) is not None]
    if len(dict(kept)) < len(kept):
        raise InputError("rename= gives two columns the same label. Their scores cannot be merged.")
    return {Spelled(new): given for new, given in kept}


def _unlabelled_if_dropped(indicators: list[str], kept: Mapping[Any, str]) -> dict[str, pl.Expr]:
    """Nulls in the 0/1 columns of a row whose true labels are all dropped."""
    if len(kept) in (0, len(indicators)):
        return {}
    had_label, has_label = (
        pl.any_horizontal(column(name).cast(pl.Float64) == 1 for name in columns)
        for columns in (indicators, kept.values())
    )
    is_lost = (had_label & ~has_label).fill_null(False)
    return {name: pl.when(~is_lost).then(column(name)) for name in kept.values()}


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


def _replaced(name: str, dtype: pl.DataType, names: NewNames, separators: str | None) -> pl.Expr:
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
        old = values.cast(pl.List(pl.String))
    elif separators:
        parts = values.cast(pl.String).str.extract_all(f"[^{re.escape(separators)}]+")
        label = pl.element().str.strip_chars()
        old = parts.list.eval(label.filter(label != ""))
    else:
        return replace(values)
    new = old.list.eval(replace(pl.element()).drop_nulls())
    # A row that loses all its labels is null, as a row with one label would be.
    return pl.when((new.list.len() > 0) | (old.list.len() == 0)).then(new)
