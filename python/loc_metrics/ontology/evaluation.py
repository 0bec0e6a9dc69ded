"""Preparing a CAFA evaluation: the benchmark once, and then each submission's rows as numbers."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.errors import InputError, listed, require_choice, require_columns, require_size
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.inputs import (
    Submission,
    load_annotations,
    load_information,
    load_terms,
    load_vocabulary,
)
from loc_metrics.ontology.truth import Benchmark
from loc_metrics.ontology.vocabulary import Index, Vocabulary, index_of
from loc_metrics.scores.rows import levels
from loc_metrics.sources import Data, open_source

Thresholds: TypeAlias = Iterable[float] | Literal["exact"] | None

DEFAULT_THRESHOLDS = np.array([hundredths / 100 for hundredths in range(1, 101)])
MOST_PREDICTIONS = (1 << 28) - 1
log = logging.getLogger("loc_metrics")


@dataclass(frozen=True)
class Settings:
    information: Data | None = None
    known: Data | None = None
    terms: Data | Collection[str] | None = None
    max_terms: int | None = None
    propagation: str = "max"
    include_roots: bool = False

    def __post_init__(self) -> None:
        require_choice("propagation", self.propagation, ("max", "fill"))
        if self.max_terms is not None:
            require_size("max_terms", self.max_terms, MOST_PREDICTIONS)


@dataclass(frozen=True)
class Scored:
    """A submission's predictions for the benchmark's proteins, with live terms."""

    submission: Submission
    protein: Array
    term: Array
    score: Array
    unknown_terms: int

    def at(self, thresholds: Array | Literal["exact"] | None) -> tuple[Annotations, Array]:
        """The predictions with the level of each score, and the thresholds of those levels."""
        if isinstance(thresholds, str):
            distinct, position = np.unique(self.score + 0, return_inverse=True)
            return Annotations(self.protein, self.term, position + 1), distinct.astype(float)
        if thresholds is None:
            thresholds = DEFAULT_THRESHOLDS
            if len(outside := self.score[(self.score < 0) | (self.score > 1)]):
                raise InputError(
                    f"A score of {self.submission.name} is {outside[0]}, but the default "
                    'thresholds span 0..1. Pass thresholds= on their scale, or "exact".'
                )
        return Annotations(self.protein, self.term, levels(self.score, thresholds)), thresholds


@dataclass(frozen=True)
class Evaluation:
    vocabulary: Vocabulary
    proteins: Index
    benchmark: Benchmark
    unknown_in_truth: set[str]
    max_terms: int | None

    def pair_keys(self, table: pl.DataFrame) -> Array:
        """A later release's annotations of the benchmark's proteins, propagated and scored."""
        graph = self.vocabulary.graph
        annotations, unknown = self.vocabulary.annotations(table, self.proteins)
        report("the new release", unknown)
        keys = graph.pair_keys(annotations)
        return np.asarray(keys[self.benchmark.is_scored[keys % graph.terms]])

    def unit_columns(self, unit: Array) -> dict[str, pl.Series]:
        protein, namespace = np.divmod(unit, self.vocabulary.graph.namespaces)
        spaces, proteins = self.vocabulary.namespaces, self.proteins.ids
        return {"namespace": spaces.gather(namespace), "protein": proteins.gather(protein)}

    def score_each(self, submissions: Sequence[Submission]) -> Iterator[Scored]:
        """Read one submission at a time. It is an error if none of them meets the benchmark."""
        is_member, meets = self.benchmark.is_member, False
        graph = self.vocabulary.graph
        for submission in submissions:
            scored = self._read(submission)
            meets |= bool(
                is_member[scored.protein * graph.namespaces + graph.namespace[scored.term]].any()
            )
            yield scored
        if not meets:
            raise InputError(
                "No prediction is for a protein of the benchmark and a term of its ontology. "
                f"Check that the ids are spelt like {listed(self.proteins.ids, 2)} "
                f"and {listed(self.vocabulary.ids.ids, 2)}."
            )

    def _read(self, submission: Submission) -> Scored:
        is_member = np.append(
            self.benchmark.known.reshape(len(self.proteins.ids), -1).any(1), False
        )
        parts: list[tuple[Array, Array, Array]] = []
        unknown: set[str] = set()
        outside: set[object] = set()
        for block in submission.blocks():
            rows, term, lacking = self.vocabulary.resolve(block["term"])
            protein = self.proteins.find(block["protein"])
            unknown |= lacking
            outside.update(block["protein"].filter(~is_member[protein]).unique())
            kept = is_member[protein[rows]]
            parts.append((protein[rows[kept]], term[kept], score_values(block)[rows[kept]]))
        report(submission.name, unknown, outside)
        protein, term, score = map(np.concatenate, zip(*parts, strict=True))
        if len(score) > MOST_PREDICTIONS:
            raise InputError(f"One model may have at most {MOST_PREDICTIONS:,} predictions.")
        if self.max_terms is not None:
            protein, term, score = self._best(protein, term, score)
        return Scored(submission, protein, term, score, len(unknown | self.unknown_in_truth))

    def _best(self, protein: Array, term: Array, score: Array) -> list[Array]:
        namespace, name = self.vocabulary.graph.namespace[term], self.vocabulary.id_of_term[term]
        best = (
            pl.LazyFrame(
                {"protein": protein, "term": term, "score": score, "space": namespace, "id": name}
            )
            .group_by("protein", "space", "id", "term")
            .max()
            .sort("protein", "space", "score", "id", descending=[False, False, True, False])
            .filter(pl.int_range(pl.len()).over("protein", "space") < self.max_terms)
            .collect()
        )
        return [best[column].to_numpy() for column in ("protein", "term", "score")]


def prepare(
    truth: Data,
    ontology: Data | None,
    settings: Settings,
    submissions: Sequence[Submission] = (),
    later: Sequence[pl.DataFrame] = (),
    proteins: Index | None = None,
) -> Evaluation:
    """`submissions` and `later` releases give their terms to a flat vocabulary."""
    table = load_annotations(truth)

    def terms_in_use() -> Iterator[pl.Series]:
        yield from (frame["term"] for frame in (table, *later))
        yield from (block["term"].unique() for own in submissions for block in own.blocks())

    vocabulary = load_vocabulary(ontology, terms_in_use)
    vocabulary.require_match(table["term"], "truth")
    graph, proteins = vocabulary.graph, proteins or index_of(table["protein"])
    annotations, unknown = vocabulary.annotations(table, proteins)
    report("the truth", unknown)
    is_scored = ~graph.is_root | settings.include_roots
    if settings.terms is not None:
        is_scored &= np.isin(
            np.arange(graph.terms), vocabulary.resolve(load_terms(settings.terms))[1]
        )
    keys, ignored = graph.pair_keys(annotations), np.empty(0, np.int64)
    if settings.known is not None:
        earlier, _ = vocabulary.annotations(load_annotations(settings.known), proteins)
        ignored = graph.pair_keys(earlier)
        keys = without(keys, ignored)
    keys = keys[is_scored[keys % graph.terms]]
    if len(keys) == 0:
        raise InputError(
            "The benchmark is empty: every true term is a root, is in known=, or is not in terms=."
        )
    weights = None if settings.information is None else _weights(vocabulary, settings.information)
    fill = settings.propagation == "fill"
    benchmark = Benchmark(graph, len(proteins.ids), keys, ignored, is_scored, weights, fill)
    return Evaluation(vocabulary, proteins, benchmark, unknown, settings.max_terms)


def without(keys: Array, others: Array) -> Array:
    """The sorted keys that are not among the sorted others."""
    return np.asarray(keys[np.append(others, -1)[others.searchsorted(keys)] != keys])


def score_values(block: pl.DataFrame) -> Array:
    score = block["score"]
    # By way of text, a decimal becomes the float nearest to it.
    return (
        score.cast(pl.String).cast(pl.Float64) if score.dtype.is_decimal() else score
    ).to_numpy()


def report(name: str, unknown: Collection[str], outside: Collection[object] = ()) -> None:
    for what, ids in (
        ("terms that the ontology lacks", unknown),
        ("proteins outside the benchmark", outside),
    ):
        if ids:
            log.info(
                "%s: left out %s %s: %s",
                name,
                f"{len(ids):,}",
                what,
                listed(sorted(map(str, ids)), 3),
            )


def read_grid(thresholds: Thresholds) -> Array | Literal["exact"] | None:
    if thresholds is None or (isinstance(thresholds, str) and thresholds == "exact"):
        return thresholds
    return read_numbers_argument("thresholds", thresholds)


def namespace_thresholds(
    threshold: float | Data, submission: Submission, evaluation: Evaluation
) -> Array:
    """Each namespace's threshold: the number, or this group's Fmax threshold in a summary."""
    spaces = evaluation.vocabulary.namespaces
    if isinstance(threshold, int | float | np.number):
        return np.repeat(read_numbers_argument("threshold", float(threshold)), len(spaces))
    summary = open_source(threshold).read(["namespace"], ["fmax_threshold"], others=True)
    require_columns(submission.keys.columns, summary.columns)
    for key in submission.keys:
        summary = summary.filter(summary[key.name].cast(pl.String).eq_missing(key.cast(pl.String)))
    chosen = np.full(len(spaces), np.inf)
    for space in np.unique(evaluation.benchmark.members[0]).tolist():
        rows = summary.filter(pl.col("namespace").cast(pl.String).eq_missing(pl.lit(spaces[space])))
        if rows.height != 1:
            raise InputError(
                f"threshold= has {rows.height} rows for {submission.name} in namespace "
                f"{spaces[space]!r}. Pass a number, or the cafa_summary of these predictions."
            )
        chosen[space] = rows["fmax_threshold"].cast(pl.Float64).fill_null(np.inf).item()
    return chosen


def _weights(vocabulary: Vocabulary, information: Data) -> Array:
    """Each term's information. A retired id's value is not its successor's."""
    table = load_information(information).unique()
    values = table["information"].cast(pl.Float64).to_numpy()
    if len(bad := values[~(np.isfinite(values) & (values >= 0))]):
        raise InputError(f"Information must be finite and not negative, but one value is {bad[0]}.")
    if len(repeated := table["term"].filter(table["term"].is_duplicated()).unique().sort()):
        raise InputError(f"The information table gives several values for {listed(repeated, 3)}.")
    vocabulary.require_match(table["term"], "information table")
    by_id = np.zeros(len(vocabulary.ids.ids) + 1)
    by_id[vocabulary.ids.find(table["term"])] = values
    return np.asarray(by_id[vocabulary.id_of_term])
