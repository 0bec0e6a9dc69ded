"""The role of each column in a call: the truth, and each model's predictions or scores."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl

from loc_metrics.core.coded import encode
from loc_metrics.core.label_sets import holds_sets
from loc_metrics.core.labels import Spelled, folded, read_labels, spell_numbers
from loc_metrics.core.series import TEXT, series_to_arrow
from loc_metrics.counting.job import Job
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.measures import score_columns, top_k
from loc_metrics.measures.binding import (
    ColumnName,
    LoneScore,
    bind_scores,
    refuse_negative_column,
    stands_for_positive,
)
from loc_metrics.measures.columns import Column, Table, describe, each_of, is_same
from loc_metrics.measures.positions import holds_integer_labels, read_positions, with_names
from loc_metrics.measures.truth import read_truth
from loc_metrics.measures.vectors import (
    holds_indicators,
    holds_vectors,
    is_list_type,
    label_lists,
    places_of,
)
from loc_metrics.sources.base import Source

Arguments: TypeAlias = Mapping[str, Any]
ScoreColumns: TypeAlias = dict[Any, Column]

COLUMN_ARGUMENTS = ("group_by", "truth", "prediction", "score", "scores", "weight")
SCORE_ARGUMENTS = ("scores", "prefix", "scores_by_model")


class Call:
    """The arguments of one call, as columns of its table.

    Predictions and scores are kept by the name of their model, which is "" if there is only one.
    """

    def __init__(
        self, source: Source, arguments: Arguments, has_one_true_label: bool = False
    ) -> None:
        self.arguments = arguments
        given = [column for name in COLUMN_ARGUMENTS for column in each_of(arguments.get(name))]
        for scores in each_of(arguments.get("scores_by_model")):
            given += each_of(scores)
        if self.given(*SCORE_ARGUMENTS):
            given = [c for c in given if not isinstance(c, str) or c not in self._defaults]
        self.table = Table(source, given)
        self.groups = self.table.expand("group_by", arguments.get("group_by"))
        positions = arguments.get("positions")
        self.positions = None if positions is None else read_positions(positions)
        self._has_used_positions = False
        # The lists of labels that are built from 0/1 columns or from scores, and their classes.
        self.built_sets: list[Column] = []
        self.named_classes: list[Any] = []
        self._true_columns = self._expand_truth(has_one_true_label)
        self.truth = self._truth(has_one_true_label)

    # The truth and the predicted labels

    def _expand_truth(self, has_one_label: bool) -> dict[Any, Column]:
        given, table = self.arguments["truth"], self.table
        if isinstance(given, Mapping) and not has_one_label:
            return {label: table.one("truth", column) for label, column in given.items()}
        found = table.expand("truth", given)
        if has_one_label or len(found) < 2:
            return {None: table.one("truth", given)}
        return {Spelled(title): column for title, column in found.items()}

    def _truth(self, has_one_label: bool) -> Column:
        if None not in self._true_columns:
            return self._from_indicators(self._true_columns, "truth")
        (given,) = self._true_columns.values()
        return self._named(given) if has_one_label else self._as_sets(given)

    def predictions(self, as_sets: bool = False) -> dict[str, Column]:
        given = self.arguments.get("prediction") if self.given("prediction") else "prediction"
        found = self.table.expand("prediction", given) or {"": "prediction"}
        self._refuse_truth("prediction", found)
        read = self._as_sets if as_sets else self._named
        return {model: read(column) for model, column in found.items()}

    def _named(self, given: Column) -> Column:
        """Under a mapping such as `id2label`, integer labels get their names."""
        positions = self.positions
        if positions and positions.names_integers and holds_integer_labels(self.table, given):
            self._has_used_positions = True
            return with_names(self.table, given, positions.labels)
        return given

    def _as_sets(self, given: Column) -> Column:
        """0/1 vectors become lists of the labels in `positions=`."""
        positions, table = self.positions, self.table
        if positions is None or not holds_vectors(table, given):
            return self._named(given)
        if positions.allows_integer_labels and not holds_indicators(table, given):
            return self._named(given)
        self._has_used_positions = True
        places = places_of(table, given, len(positions.labels))
        indicators = dict(zip(positions.labels, places, strict=True))
        return self._from_indicators(indicators, describe(given))

    def _from_indicators(self, indicators: Mapping[Any, Column], title: str) -> Column:
        labels = list(indicators)
        if spell_numbers(labels) and not self._has_text_labels():
            labels = read_labels(labels, int, title)
        columns = dict(zip(labels, indicators.values(), strict=True))
        self.built_sets.append(sets := label_lists(columns, f"{title} (labels)"))
        self.named_classes += labels
        return sets

    def _has_text_labels(self) -> bool:
        """Whether the call has labels that are surely text, so that a name such as "0" is too."""
        scores = self.arguments.get("scores")
        given = [
            *each_of(self.arguments.get("labels")),
            *(scores if isinstance(scores, Mapping) else ()),
        ]
        if any(type(label) is str for label in given):
            return True
        if self.given(*SCORE_ARGUMENTS) or not self.given("prediction"):
            return False
        columns = [
            *self._true_columns.values(),
            *self.table.expand("prediction", self.arguments["prediction"]).values(),
        ]
        return any(self._is_text(column) and not self._are_indicators(column) for column in columns)

    def _are_indicators(self, given: Column) -> bool:
        table = self.table
        return (
            bool(self.positions) and holds_vectors(table, given) and holds_indicators(table, given)
        )

    def _is_text(self, given: Column) -> bool:
        dtype = self.table.dtype(given)
        return isinstance(getattr(dtype, "inner", dtype), TEXT)

    @cached_property
    def is_multilabel(self) -> bool:
        dtype, separators = self.table.dtype(self.truth), self.arguments.get("separators")
        if not isinstance(dtype, TEXT):
            return is_list_type(dtype)
        first = self.table.first_values(self.truth).cast(pl.String)
        return holds_sets(encode(series_to_arrow(first)), separators)

    def _refuse_truth(self, argument: str, found: Mapping[Any, Column]) -> None:
        """Scored against itself, the truth would be perfect."""
        true_columns = list(self._true_columns.values())
        stored = {column for column in true_columns if isinstance(column, str)}
        for given in found.values():
            if (
                given in stored
                if isinstance(given, str)
                else any(is_same(given, true) for true in true_columns)
            ):
                raise InputError(
                    f"Column {describe(given)!r} is in both truth= and {argument}=, so it would "
                    f"be scored against itself. Name the model's column in {argument}=."
                )

    # The scores

    def has_scores(self) -> bool:
        """Whether labels are predicted from scores. Arguments of the other way are refused."""
        has_scores = bool(self.given(*SCORE_ARGUMENTS))
        named = [n for n in self.given("prediction", "score") if n not in self._defaults]
        for name in named if has_scores else self.given("threshold", "at_least_one", "logits"):
            verb = "does not go with" if has_scores else "needs"
            raise InputError(f"{name}= {verb} scores= or prefix=, from which labels are predicted.")
        return has_scores

    @cached_property
    def model_scores(self) -> dict[str, ScoreColumns]:
        """Each model's score columns. All models have the same labels, in the same order."""
        by_model = self.arguments.get("scores_by_model")
        if by_model is None:
            given = {"": self.arguments.get("scores")}
        elif self.given("scores", "prefix"):
            raise InputError("scores_by_model= takes the place of scores= and prefix=. Drop those.")
        elif isinstance(by_model, Mapping):
            given = {str(model): scores for model, scores in by_model.items()}
        else:
            given = dict(self.table.expand("scores_by_model", by_model))
        if not given:
            raise InputError("scores_by_model= needs the score column of at least one model.")
        found = self._score_columns(given)
        if by_model is not None:
            found = _with_shared_labels(found)
        return {model: self._with_class_names(scores) for model, scores in found.items()}

    @property
    def score_labels(self) -> tuple[Any, ...]:
        return tuple(next(iter(self.model_scores.values())))

    def _score_columns(self, given: Mapping[str, Any]) -> dict[str, ScoreColumns]:
        table, prefix = self.table, self.arguments.get("prefix")
        found, top_k_columns = {}, {}
        for model, scores in given.items():
            columns = self._expand_scores(scores, prefix)
            first = next(iter(columns.values()))
            if isinstance(scores, Mapping):
                found[model] = columns
            elif len(columns) == 1 and top_k.entries_type(table.dtype(first)):
                top_k_columns[model] = first
            elif len(columns) == 1 and holds_vectors(table, first):
                self._has_used_positions = True
                found[model] = score_columns.vector_columns(
                    table, first, self.positions, self._implied_length()
                )
            else:
                found[model] = score_columns.named_columns(table, columns, prefix or "")
            stored = found.get(model, {}).values()
            table.scores += [column for column in stored if isinstance(column, str)]
        if top_k_columns:
            found |= self._from_top_k(top_k_columns)
        if self.given("logits"):
            for model, logits in found.items():
                softmax = len(logits) > 1 and not self.is_multilabel
                found[model] = score_columns.from_logits(table, logits, softmax)
        return {model: found[model] for model in given}

    def _implied_length(self) -> int:
        """A threshold for one label per row goes with one score, and `labels=` needs its places."""
        if self.given("threshold") and not self.is_multilabel:
            return 1
        places = [folded(str(label)) for label in each_of(self.arguments.get("labels"))]
        return max([2, *(int(place) + 1 for place in places if not isinstance(place, str))])

    def _expand_scores(self, scores: Any, prefix: str | None) -> dict[Any, Column]:
        table = self.table
        if isinstance(scores, Mapping) and scores and prefix is not None:
            raise InputError(
                "prefix= does not go with a mapping in scores=, which names the labels."
            )
        if isinstance(scores, Mapping):
            found = {label: table.one("scores", column) for label, column in scores.items()}
        else:
            if scores is None and prefix is not None:
                are_numbers = not any(map(self._is_text, self._true_columns.values()))
                are_numbers &= None in self._true_columns
                scores = score_columns.prefixed_columns(table, prefix, are_numbers)
            found = table.expand("scores", scores)
        if not found:
            raise InputError("Name the score columns in scores=, or how they begin in prefix=.")
        require_columns([c for c in found.values() if isinstance(c, str)], table.schema.names())
        self._refuse_truth("scores", found)
        return found

    def _from_top_k(self, columns: Mapping[str, Column]) -> dict[str, ScoreColumns]:
        """A column for each class that is listed or true. One that a row leaves out scores 0."""
        table, labels = self.table, self.arguments.get("labels")
        table.source = table.source.repeatable()
        stored = sorted(
            {x for given in columns.values() for x in top_k.listed_labels(table, given)}, key=str
        )
        # A lone column's name may say nothing of its class, but a listed label always does.
        as_label = ColumnName if len(stored) > 1 else Spelled
        given = [as_label(label) if isinstance(label, str) else label for label in stored]
        given = list(self._with_class_names(dict.fromkeys(given, "")))

        name = describe(self.truth)
        source = (
            table.source if isinstance(self.truth, str) else table.with_columns({name: self.truth})
        )
        separators = self.arguments.get("separators")
        job = Job((), (name,), has_labels=labels is not None, has_sets=bool(separators))
        job = replace(job, built_sets=(name,) if self.built_sets else ())
        truth = read_truth(job, source.count(job).keys[0], labels, separators)
        bound = bind_scores(given, name, truth, labels) if given else []
        never_listed = [label for label in truth.classes.labels if label not in bound]
        if not bound and not never_listed:
            # A table without rows has a result too, and a lazy plan learns its schema from that.
            never_listed = read_labels([Spelled(0), Spelled(1)], truth.classes.kind, name)

        unlisted = -math.inf if self.given("logits") else 0.0
        found: dict[str, ScoreColumns] = {}
        for model, column in columns.items():
            *scores, left_out = top_k.score_of_each(table, column, stored, unlisted)
            found[model] = dict(zip(bound, scores, strict=True))
            found[model] |= {x: left_out.alias(f"{describe(column)}[{x}]") for x in never_listed}
        return found

    def _with_class_names(self, scores: ScoreColumns) -> ScoreColumns:
        """Under a mapping such as `id2label`, scores that stand for integers get their names."""
        positions = self.positions
        if not scores or positions is None or not positions.names_integers:
            return scores
        names, labels = positions.labels, list(scores)
        if set(labels) <= set(names):
            return scores
        if len(names) == 2 and stands_for_positive(labels):
            refuse_negative_column(labels[0])
            places: list[Any] = [1]
        else:
            places = [folded(label) if isinstance(label, Spelled) else label for label in labels]
        if not set(places) <= set(range(len(names))):
            raise InputError(
                f"The scores are for {listed(labels)}, but positions= names {listed(names)}. Map "
                "each of those to its column in scores=."
            )
        self._has_used_positions = True
        return {names[int(place)]: c for place, c in zip(places, scores.values(), strict=True)}

    def require_used_positions(self) -> None:
        if self.positions is not None and not self._has_used_positions:
            raise InputError("positions= names the places of vectors, but no column holds any.")

    @property
    def _defaults(self) -> set[str]:
        """The default columns, which stand aside for scores unless they were asked for."""
        given = {name: self.arguments.get(name) for name in ("prediction", "score")}
        return {
            name for name, column in given.items() if isinstance(column, str) and column == name
        }

    def given(self, *names: str) -> list[str]:
        """Those of these arguments that the call gives."""
        values = {name: self.arguments.get(name) for name in names}
        return [name for name, value in values.items() if value is not None and value is not False]


def _with_shared_labels(models: Mapping[str, ScoreColumns]) -> dict[str, ScoreColumns]:
    """A model's only column is named after the model, and not after a class."""
    found = {}
    for model, scores in models.items():
        is_lone = len(scores) == 1 and isinstance(next(iter(scores)), ColumnName)
        found[model] = {LoneScore("score"): next(iter(scores.values()))} if is_lone else scores
    (first, labels), *_ = found.items()
    for model, scores in found.items():
        by_spelling = {str(label): column for label, column in scores.items()}
        if by_spelling.keys() != set(map(str, labels)):
            raise InputError(
                f"Model {first!r} has scores for {listed(labels)}, but {model!r} for "
                f"{listed(scores)}. In scores_by_model=, map each model to its columns by label."
            )
        found[model] = {label: by_spelling[str(label)] for label in labels}
    return found
