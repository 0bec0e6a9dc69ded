"""Joining truth and predictions that come in separate tables.

A first scan reads the ids alone, checks them, and counts how many match. Then Polars streams the
join, and reads only the columns that are used.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast, get_args

import numpy as np
import polars as pl
import polars.selectors as cs

from loc_metrics.core.common_types import common_type, converted
from loc_metrics.core.series import TEXT, column
from loc_metrics.core.sorting import sort
from loc_metrics.core.unstable import batches_of
from loc_metrics.counting.job import group_columns
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError, listed, require_choice, require_columns
from loc_metrics.measures.declaration import measure
from loc_metrics.sources import Data, Frame, StorageOptions, open_source
from loc_metrics.sources.base import BATCH_ROWS, Source
from loc_metrics.sources.frames import FrameSource
from loc_metrics.sources.plans import scan_of

On: TypeAlias = str | Sequence[str] | Mapping[str, str]
Keep: TypeAlias = Literal["truth", "predictions", "both"]

SUFFIX = "_predicted"
IN_TRUTH, ITEM = "\x1fin truth", "\x1fitem"
# Rival models predict mostly the same ids. Days or segments share none, or the odd one.
LEAST_SHARED_IDS = 0.1
log = logging.getLogger("loc_metrics")


@measure(command=None)
def align(
    truth: Data,
    predictions: Data,
    *,
    on: On,
    group_by: str | Sequence[str] = (),
    keep: Keep | None = None,
    compared: Sequence[str] = ("truth", "prediction"),
    separators: str | None = None,
    weight: str | None = None,
    storage_options: StorageOptions | None = None,
) -> Frame:
    """Join separate tables of truth and predictions by their ids.

    A missing prediction becomes an abstention, and a prediction without truth is unlabelled.
    Repeated and null ids are refused. A group column that the truth has as well is matched, not
    crossed. Any other column in both tables gets the suffix `_predicted` on the predictions' side.
    If either table is a LazyFrame, so is the result, which then streams, in no set order.

    Args:
        truth: The table with a row for each item.
        predictions: The table with a row for each item and group.
        on: The id columns, or a mapping from their names in the truth to those in the predictions.
        group_by: The columns, such as the model or the day, within which an id is unique.
        keep: "truth" holds every group to all the truth, as suits rival models. "predictions"
            keeps the predicted rows, as suits days whose labels come late, and "both" the shared
            ids. These two leave out truth that has no id. The default is "truth", but refuses a
            group column other than `model` whose values share hardly any id.
        compared: The columns of labels. In text files they become numbers only if all of them can.
        separators: What joins the labels in those columns, if anything. They then stay text.
        weight: A column of weights in the truth. Predictions without truth get a weight of 1.

    >>> truth = pl.DataFrame({"id": [1, 2], "truth": ["a", "b"]})
    >>> predictions = pl.DataFrame({"id": [1, 3], "prediction": ["a", "b"]})
    >>> align(truth, predictions, on="id").rows()
    [(1, 'a', 'a'), (2, 'b', None), (3, None, 'b')]
    >>> align(truth, predictions, on="id", keep="predictions").rows()
    [(1, 'a', 'a'), (3, None, 'b')]
    """
    known, predicted = (open_source(data, None, storage_options) for data in (truth, predictions))
    join = join_truth(known, predicted, on, group_by, keep, compared, separators, weight)
    if not any(isinstance(data, pl.LazyFrame) for data in (truth, predictions)):
        return join.checked().collect().sort(map(column, join.first_columns), nulls_last=True)

    def batches(names: list[str]) -> Iterator[pl.DataFrame]:
        return batches_of(join.checked().select(map(column, names)), BATCH_ROWS)

    return scan_of(batches, join.plan("left", is_truth_smaller=True).collect_schema())


def join_truth(
    known: Source,
    predicted: Source,
    on: On,
    group_by: str | Sequence[str] = (),
    keep: Keep | None = None,
    compared: Sequence[str] = (),
    separators: str | None = None,
    weight: str | None = None,
    model: str = MODEL,
) -> "Join":
    """As `align`, before any id is read. `model` is the group column of the models."""
    require_choice("keep", keep, (*get_args(Keep), None))
    pairs = dict(on) if isinstance(on, Mapping) else {name: name for name in group_columns(on)}
    ids, groups = list(pairs), group_columns(group_by)
    if not ids:
        raise InputError("on= needs the column that identifies an item.")
    sources, sides_ids = [known.repeatable(), predicted.repeatable()], [ids, list(pairs.values())]
    in_truth, in_predictions = sides = [
        source.names([*side_ids, *groups, *compared])
        for source, side_ids in zip(sources, sides_ids, strict=True)
    ]
    require_columns(ids, in_truth)
    require_columns(pairs.values(), in_predictions)
    require_columns(groups, list(dict.fromkeys([*in_truth, *in_predictions])))
    truth, predictions = _read_together(sources, sides, compared, bool(separators))
    shared = [g for g in groups if g in in_truth and g in in_predictions and g not in ids]
    renamed = {name: name + SUFFIX for name in in_predictions if name in in_truth}
    renamed = {name: new for name, new in renamed.items() if name not in shared}
    renamed |= {name: new for new, name in pairs.items()}
    renamed = {name: new for name, new in renamed.items() if name != new}
    for name, new in renamed.items():
        if name not in pairs.values() and new in (*in_truth, *in_predictions):
            raise InputError(f"Both tables have {name!r}, and one has {new!r} too. Rename one.")
    truth, predictions = _with_like_keys(truth, predictions.rename(renamed), [*ids, *shared])
    groups = tuple(dict.fromkeys(g if g in in_truth else renamed.get(g, g) for g in groups))
    crossed = [name for name in groups if name not in in_truth]
    weight = weight if weight in in_truth else None
    return Join(truth, predictions, ids, groups, shared, crossed, keep, weight, model, renamed)


@dataclass(frozen=True)
class Join:
    """Two tables whose keys have the same names and types.

    Attributes:
        shared: The group columns that both tables have. With the `ids`, they identify an item.
        crossed: The group columns that only the predictions have.
        renamed: The new names of those of the predictions' columns that have one.
    """

    truth: pl.LazyFrame
    predictions: pl.LazyFrame
    ids: list[str]
    groups: Sequence[str]
    shared: list[str]
    crossed: list[str]
    keep: Keep | None
    weight: str | None
    model: str
    renamed: Mapping[str, str]

    @property
    def first_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.groups, *self.ids]))

    def checked(self) -> pl.LazyFrame:
        """Check the ids now, and give the plan of the join."""
        item, holds_to_truth = [*self.shared, *self.ids], self.keep in (None, "truth")
        known, predicted = self._keys(item)
        if nulls := predicted[ITEM].null_count():
            raise InputError(f"{nulls:,} rows of the predictions have a null id. Drop them.")
        if (nulls := known.null_count()) and holds_to_truth:
            raise InputError(
                f"{nulls:,} rows of the truth have a null id. Drop them, or set keep= to "
                "'predictions' or 'both'."
            )
        overlap = _Overlap(known, predicted[ITEM])
        if overlap.in_truth < known.count():
            self._refuse_repeats(self.truth, "truth", item)
        if (_distinct(predicted) if self.crossed else overlap.in_predictions) < predicted.height:
            self._refuse_repeats(self.predictions, "predictions", [*self.crossed, *item])
        matched = overlap.predicted_at_least(1)
        if self.shared and matched < min(overlap.in_truth, overlap.in_predictions):
            self._refuse_unlike_groups(matched)
        if not matched and len(overlap.marks) and self.keep != "predictions":
            found, given = (
                listed(rows.select(column(self.ids[0])).head(2).collect().to_series())
                for rows in (self.truth, self.predictions)
            )
            raise InputError(f"No id matches. The truth has {found}, and the predictions {given}.")
        groups = predicted.drop(ITEM).unique() if self.crossed else pl.DataFrame()
        times = max(groups.height, 1) if holds_to_truth else 1
        missing = overlap.in_truth - overlap.predicted_at_least(times)
        for name in self.crossed if missing and self.keep is None else ():
            least = overlap.in_predictions * (1 + LEAST_SHARED_IDS)
            if name != self.model and _distinct(predicted[[ITEM, name]]) < least:
                raise InputError(
                    f"The values of {name!r} share hardly any id, so they may be days or segments. "
                    "To score each on its own rows, set keep= to 'predictions'. If they are rival "
                    "models, set it to 'truth', which holds each to all the truth."
                )
        log.info(
            "%s ids of the truth lack a prediction, and %s predicted ids lack a truth.%s",
            f"{missing:,}",
            f"{overlap.in_predictions - matched:,}",
            f" {nulls:,} rows of the truth have no id, and are left out." if nulls else "",
        )
        if missing and holds_to_truth:
            return self.plan("full", len(known) * times < predicted.height, groups)
        return self.plan("inner" if self.keep == "both" else "left", len(known) < predicted.height)

    def plan(
        self,
        how: Literal["left", "inner", "full"],
        is_truth_smaller: bool,
        groups: pl.DataFrame | None = None,
    ) -> pl.LazyFrame:
        """The predictions joined with the truth, which is repeated for any crossed `groups`."""
        truth, keys = self.truth, [*self.shared, *self.ids]
        order = [*self.first_columns, *truth.collect_schema(), *self.predictions.collect_schema()]
        if groups is not None and groups.width:
            truth, keys = truth.join(groups.lazy(), how="cross"), [*self.crossed, *keys]
        if self.weight is not None:
            truth = truth.with_columns(pl.lit(True).alias(IN_TRUTH))
        # A join takes no selectors before Polars 2, and would expand a name such as `*`.
        plain = {name: f"\x1fkey {place}" for place, name in enumerate(keys)}
        joined = self.predictions.rename(plain).join(
            truth.rename(plain),
            [*plain.values()],
            how,
            coalesce=True,
            nulls_equal=True,
            # Left to choose, Polars would hold much of both tables to see which is smaller.
            build_side="force_right" if is_truth_smaller else "force_left",
        )
        joined = joined.rename({new: name for name, new in plain.items()})
        if self.weight is not None:
            weights = pl.when(IN_TRUTH).then(column(self.weight)).otherwise(1)
            joined = joined.with_columns(weights.cast(truth.collect_schema()[self.weight]))
        return joined.select(map(column, dict.fromkeys(order)))

    def _keys(self, item: list[str]) -> tuple[pl.Series, pl.DataFrame]:
        """An integer for each row's item, or null without an id. Predictions have groups too."""
        has_id = pl.all_horizontal(column(name).is_not_null() for name in self.ids)
        key = pl.struct(map(column, item)) if len(item) > 1 else column(item[0])
        is_integer = len(item) == 1 and self.truth.collect_schema()[item[0]].is_integer()
        number = pl.when(has_id).then(key if is_integer else key.hash()).alias(ITEM)
        known = self.truth.select(number).collect(engine="streaming").to_series()
        predicted = self.predictions.select(number, *map(column, self.crossed))
        return known, predicted.collect(engine="streaming")

    def _refuse_repeats(self, rows: pl.LazyFrame, side: str, keys: list[str]) -> None:
        """Two keys may have one hash, so this looks at the keys themselves."""
        rows = rows.drop_nulls(cs.by_name(self.ids)).select(map(column, keys))
        repeated = (
            rows.filter(pl.struct(pl.all()).is_duplicated()).unique().sort(pl.all()).collect()
        )
        if repeated.height:
            examples = repeated.to_series() if len(keys) == 1 else repeated.rows()
            raise InputError(
                f"{listed(keys)} repeats in the {side}: {listed(examples, 5)}. Keep one row for "
                "each, or name the column that tells them apart in group_by=."
            )

    def _refuse_unlike_groups(self, matched: int) -> None:
        """A truth's `day` may be the day on which a label came, and would then hide late ones."""
        known, predicted = self._keys(self.ids)
        overlap = _Overlap(known, predicted[ITEM])
        ids_suffice = overlap.in_truth == known.count() and _distinct(predicted) == predicted.height
        if ids_suffice and (lost := overlap.predicted_at_least(1) - matched):
            raise InputError(
                f"{lost:,} ids have another {listed(self.shared)} in the truth than in the "
                "predictions. If that is part of the id, add it to on=. If it means something else "
                "in the truth, such as the day on which a label came, rename it there."
            )


class _Overlap:
    """How many distinct items each table has, and both have. A sort tells faster than a join.

    Each item gets a last bit of 0 in the truth, and of 1 in the predictions. Once these marks are
    sorted, an item's mark from the truth is followed directly by those of its predictions.
    """

    def __init__(self, known: pl.Series, predicted: pl.Series) -> None:
        items = pl.concat([known.drop_nulls(), predicted], rechunk=False)
        # Small ids sort twice as fast as hashes.
        is_small = items.is_empty() or 0 <= cast(int, items.min()) <= cast(int, items.max()) < 2**31
        marks = (items.cast(pl.UInt32) if is_small else items.hash()).to_numpy(writable=True)
        marks <<= 1
        marks[known.count() :] |= 1
        self.marks = sort(marks)
        repeats = self.marks[1:][self.marks[1:] == self.marks[:-1]]
        self.in_truth = known.count() - int(np.count_nonzero(repeats & 1 == 0))
        self.in_predictions = len(predicted) - int(np.count_nonzero(repeats & 1 == 1))

    def predicted_at_least(self, times: int) -> int:
        """How many of the truth's items have so many predictions or more."""
        differs_in_last_bit = (self.marks[times:] ^ self.marks[:-times]) == 1
        return int(np.count_nonzero(differs_in_last_bit))


def _distinct(rows: pl.DataFrame) -> int:
    hashes = sort(rows.hash_rows().to_numpy(writable=True))
    return len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def _read_together(
    sources: Sequence[Source], names: Sequence[list[str]], compared: Sequence[str], has_sets: bool
) -> list[pl.LazyFrame]:
    """Labels in text files stay text if any of those that they are compared with is text."""
    labels = [[name for name in compared if name in side] for side in names]
    sides = list(zip(sources, names, labels, strict=True))
    types = [dtype for source, side, its in sides for dtype in source.types(its, side).dtypes()]
    items = [getattr(dtype, "inner", dtype) for dtype in types]
    is_text = has_sets or any(isinstance(item, TEXT) or item.is_temporal() for item in items)
    if labels[0] and types[0].is_float() and not isinstance(sources[0], FrameSource):
        # Classes such as 3.1 are names, whereas 1.0 is how pandas writes 1.
        fractions = sources[0].lazy(names[0]).select(column(labels[0][0]).fill_nan(0) % 1 != 0)
        is_text |= fractions.max().collect().item() is True
    sets = [labels[0] if has_sets else [], []]
    return [
        source.lazy(side, text=its if is_text else (), labels=its, sets=its_sets)
        for (source, side, its), its_sets in zip(sides, sets, strict=True)
    ]


def _with_like_keys(
    truth: pl.LazyFrame, predictions: pl.LazyFrame, keys: Sequence[str]
) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """Keys get their common type. Numbers beside text become text, in which 1.0 is "1"."""
    schemas = truth.collect_schema(), predictions.collect_schema()
    changed: tuple[list[pl.Expr], list[pl.Expr]] = [], []
    for name in keys:
        types = [schema[name] for schema in schemas]
        common = common_type(types)
        if common is None and not all(t.is_numeric() or t in (*TEXT, pl.Date) for t in types):
            raise InputError(
                f"Column {name!r} holds {types[0]} in the truth and {types[1]} in the predictions, "
                "which cannot be matched. Give it one type in both."
            )
        for have, columns in zip(types, changed, strict=True):
            key = column(name).fill_nan(None) if have.is_float() else column(name)
            key = converted(key, have, common or pl.String())
            if common is None and isinstance(have, TEXT):
                key = key.str.replace(r"^(-?\d+)\.0+$", "${1}")
            columns.append(key)
    return truth.with_columns(changed[0]), predictions.with_columns(changed[1])
