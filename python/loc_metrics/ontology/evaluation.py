"""Preparing a CAFA evaluation: the benchmark once, and then each submission in turn."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, get_args

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.checks import read_numbers_argument
from loc_metrics.core.groups import Columns, require_free_names, to_series
from loc_metrics.core.numbers import read_numbers
from loc_metrics.core.series import column, series_to_arrow
from loc_metrics.errors import InputError, listed, require_choice, require_columns, require_size
from loc_metrics.ontology.arguments import Grid, Ids, Mode, Normalization, Propagation
from loc_metrics.ontology.benchmark import (
    Benchmark,
    Targets,
    cut_to,
    load_proteins,
    require_shared_protein,
    targets_of,
)
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.inputs import (
    annotation_columns,
    load_annotations,
    load_ids,
    load_information,
    load_vocabulary,
    read_layout,
)
from loc_metrics.ontology.layouts import Layout
from loc_metrics.ontology.submissions import Submission
from loc_metrics.ontology.vocabulary import Index, Vocabulary, log, report
from loc_metrics.sources import Data, open_source

GAINED_COLUMNS = ("knowledge", "namespace", "protein", "term")
MOST_PREDICTIONS = (1 << 28) - 1


@dataclass(frozen=True)
class Settings:
    """The arguments of a CAFA function that decide the benchmark and the averages."""

    information: Data | None = None
    known: Data | None = None
    terms: Ids | None = None
    max_terms: int | None = None
    propagation: Propagation = "max"
    include_roots: bool = False
    proteins: Ids | None = None
    mode: Mode = "full"
    normalization: Normalization = "cafa"
    separators: str | None = None
    positions: Ids | None = None

    def __post_init__(self) -> None:
        require_choice("propagation", self.propagation, get_args(Propagation))
        require_choice("mode", self.mode, get_args(Mode))
        require_choice("normalization", self.normalization, get_args(Normalization))
        if self.max_terms is not None:
            require_size("max_terms", self.max_terms, MOST_PREDICTIONS)

    @cached_property
    def layout(self) -> Layout:
        return read_layout(self.separators, self.positions)

    @staticmethod
    def among(arguments: Mapping[str, Any]) -> "Settings":
        names = (field.name for field in fields(Settings))
        return Settings(**{name: arguments[name] for name in names if name in arguments})


@dataclass(frozen=True)
class TermWeights:
    """Each term's information, and which scored terms have none and so weigh 0."""

    vocabulary: Vocabulary
    values: Array
    is_lacking: Array

    def report(self, owner: str, terms: Array) -> None:
        """Warn of those among the terms and their ancestors that have no value."""
        if not self.is_lacking.any():
            return
        used = np.flatnonzero(np.bincount(terms))
        zeros = np.zeros(len(used), np.int32)
        used = self.vocabulary.graph.propagate(Annotations(zeros, used, zeros)).term
        if len(names := self.vocabulary.names(used[self.is_lacking[used]]).sort()):
            message = "%s: %s terms have no information value, and weigh 0: %s"
            log.warning(message, owner, f"{len(names):,}", listed(names, 3))


@dataclass(frozen=True)
class ScoredTerms:
    """A submission's predictions for the benchmark's units, and the rows of `_unknown_rows`."""

    submission: Submission
    target: Array
    term: Array
    score: Array
    unknown: pl.DataFrame

    def at(self, grid: Grid) -> tuple[Annotations, Array]:
        """The predictions with the rank of each score, and the thresholds of those ranks."""
        rank, thresholds = grid.ranks(self.score, self.submission.name)
        return Annotations(self.target, self.term, rank), thresholds


@dataclass(frozen=True)
class Evaluation:
    """What all the submissions of one call are scored against."""

    vocabulary: Vocabulary
    targets: Targets
    benchmark: Benchmark
    unknown_in_truth: pl.DataFrame
    weights: TermWeights | None
    settings: Settings

    def pair_keys(self, table: pl.DataFrame) -> Array:
        """A later release's annotations of the benchmark's proteins, propagated and scored."""
        graph = self.vocabulary.graph
        annotations, unknown = self.targets.annotations(table, self.vocabulary)
        report("the new release", unknown)
        keys = graph.pair_keys(annotations)
        return np.asarray(keys[self.benchmark.is_scored[keys % graph.terms]])

    def unit_columns(self, unit: Array) -> dict[str, pl.Series]:
        target, namespace = np.divmod(unit, self.vocabulary.graph.namespaces)
        protein = self.targets.proteins.ids.gather(self.targets.protein[target])
        return {"namespace": self.vocabulary.namespaces.gather(namespace), "protein": protein}

    def table(
        self, submission: Submission, segment: Array, names: Sequence[str], columns: Columns
    ) -> pl.DataFrame:
        """The named columns, among which may be `namespace`, after the keys of each segment."""
        require_free_names(self.targets.keys.columns, names)
        part, namespace = np.divmod(segment, self.vocabulary.graph.namespaces)
        columns = {"namespace": self.vocabulary.namespaces.gather(namespace), **columns}
        keys = [key.gather(part) for key in self.targets.keys]
        return submission.beside(pl.DataFrame([*keys, *table_of(names, columns)]))

    def score_each(self, submissions: Sequence[Submission]) -> Iterator[ScoredTerms]:
        """Read one submission at a time. It is an error if none of them meets the benchmark."""
        meets = False
        for submission in submissions:
            scored = _read_submission(submission, self)
            meets |= len(scored.score) > 0
            if self.weights is not None:
                self.weights.report(submission.name, scored.term)
            yield scored
        if not meets:
            keys = "".join(f", {key.name} like {listed(key, 2)}" for key in self.targets.keys)
            raise InputError(
                "No prediction is for a protein of the benchmark and a term of its ontology, with "
                f"a score above 0. Check that proteins are spelt like "
                f"{listed(self.targets.proteins.ids, 2)}{keys}, "
                f"and terms like {listed(self.vocabulary.ids.ids, 2)}."
            )

    def unknown_terms(self, scored: ScoredTerms) -> Array:
        """For each scored segment, the distinct terms of the model and the truth that are not live.

        Each counts once in a part: in its namespace, or in the first if that is not scored.
        """
        pairs = []
        for table in (self.unknown_in_truth, scored.unknown):
            rows, part = self.targets.find_parts(table)
            pairs.append(pl.DataFrame({"part": part, "term": table["term"].gather(rows)}))
        distinct, segments = pl.concat(pairs).unique(), self.benchmark.scored_segments
        spaces, position = self.vocabulary.graph.namespaces, self.vocabulary.ids.find
        first = distinct["part"].to_numpy() * spaces
        home = first + self.vocabulary.id_namespace[position(distinct["term"])]
        place = segments.searchsorted(np.where(np.isin(home, segments), home, first))
        is_scored = np.isin(first, segments - segments % spaces)
        return np.bincount(place[is_scored], minlength=len(segments))


def prepare(
    truth: Data,
    ontology: Data | None,
    settings: Settings,
    submissions: Sequence[Submission] = (),
    later: Sequence[pl.DataFrame] = (),
    proteins: Index | None = None,
    split_by: Sequence[str] = (),
) -> Evaluation:
    """`submissions` and `later` releases give their terms to a flat vocabulary."""
    whole = load_truth(truth, settings.layout, split_by)
    chosen_proteins = load_proteins(settings.proteins)
    table = cut_to(whole, chosen_proteins, "the truth")

    def terms_in_use() -> Iterator[pl.Series]:
        yield from (frame["term"] for frame in (table, *later))
        yield from (block["term"].unique() for each in submissions for block in each.blocks())

    vocabulary = load_vocabulary(ontology, terms_in_use)
    vocabulary.require_match(table["term"], "truth")
    graph, targets = vocabulary.graph, targets_of(table, split_by, proteins)
    annotations, unknown = targets.annotations(table, vocabulary)
    report("the truth", unknown)
    is_scored = ~graph.is_root | settings.include_roots
    if settings.terms is not None:
        chosen = load_ids(settings.terms, "term")["term"]
        is_scored &= np.isin(np.arange(graph.terms), vocabulary.resolve(chosen)[1])
    keys, ignored = graph.pair_keys(annotations), np.empty(0, np.int64)
    if settings.known is None:
        _require_nothing_known(table)
    else:
        earlier = load_annotations(settings.known, settings.layout)
        mend = ", or leave known= out if nothing was known"
        require_shared_protein(earlier["protein"], "known=", whole, "the truth", mend)
        if ontology is not None:
            vocabulary.require_match(earlier["term"], "known= table")
        ignored = graph.pair_keys(targets.annotations(earlier, vocabulary)[0])
        keys = without(keys, ignored)
    keys = targets.listed(keys[is_scored[keys % graph.terms]], chosen_proteins, vocabulary)
    if len(keys) == 0:
        raise InputError(
            "The benchmark is empty: every true term is a root, is in known=, or is not in terms=."
        )
    weights = None
    if settings.information is not None:
        weights = _read_weights(settings.information, vocabulary, is_scored)
        weights.report("the truth", keys % graph.terms)
    information, fill = weights.values if weights else None, settings.propagation == "fill"
    benchmark = Benchmark(graph, targets.part, keys, ignored, is_scored, information, fill)
    lacked = _unknown_rows(table, unknown, targets)
    return Evaluation(vocabulary, targets, benchmark, lacked, weights, settings)


def load_truth(truth: Data, layout: Layout, keys: Sequence[str]) -> pl.DataFrame:
    """The pairs, and the keys that it has; of a result of `cafa_benchmark`, all the columns."""
    source = open_source(truth)
    is_gained = set(GAINED_COLUMNS) <= set(annotation_columns(source))
    return load_annotations(source, layout, [*keys, *GAINED_COLUMNS * is_gained])


def _require_nothing_known(truth: pl.DataFrame) -> None:
    """What was known before would come back as ancestors of the gains, or as false positives."""
    is_gained = set(GAINED_COLUMNS) <= set(truth.columns)
    if is_gained and "partial" in truth["knowledge"].cast(pl.String):
        raise InputError(
            "The truth holds only what proteins with partial knowledge gained. Pass the old "
            "release as known=, or drop the rows whose knowledge is 'partial'."
        )


def table_of(names: Sequence[str], columns: Columns) -> pl.DataFrame:
    return pl.DataFrame([to_series(name, columns[name]) for name in names])


def without(keys: Array, others: Array) -> Array:
    """The sorted keys that are not among the sorted others."""
    return np.asarray(keys[np.append(others, -1)[others.searchsorted(keys)] != keys])


def namespace_thresholds(
    threshold: float | Data, submission: Submission, evaluation: Evaluation
) -> Array:
    """Each segment's threshold: the number, or its Fmax threshold in a summary."""
    benchmark = evaluation.benchmark
    if isinstance(threshold, int | float | np.number):
        return np.repeat(read_numbers_argument("threshold", float(threshold)), benchmark.segments)
    summary = open_source(threshold).read(["namespace"], ["fmax_threshold"], others=True)
    wanted = evaluation.table(submission, benchmark.scored_segments, ["namespace"], {})
    require_columns(wanted.columns, summary.columns)
    texts = [column(name).cast(pl.String) for name in wanted.columns]
    best = pl.col("fmax_threshold").cast(pl.Float64).fill_null(np.inf)
    given = defaultdict(list)
    for *keys, value in summary.select(*texts, best).rows():
        given[tuple(keys)].append(value)
    chosen = np.full(benchmark.segments, np.inf)
    for segment, key in zip(benchmark.scored_segments, wanted.select(texts).rows(), strict=True):
        if len(rows := given[key]) != 1:
            raise InputError(
                f"threshold= has {len(rows)} rows for {listed(key)}. "
                "Pass a number, or the cafa_summary of these predictions."
            )
        chosen[segment] = rows[0]
    return chosen


def _read_weights(information: Data, vocabulary: Vocabulary, is_scored: Array) -> TermWeights:
    """A retired id's value is not its successor's."""
    table = load_information(information).unique()
    values = table["information"].cast(pl.Float64).to_numpy()
    if len(bad := values[~(np.isfinite(values) & (values >= 0))]):
        raise InputError(f"Information must be finite and not negative, but one value is {bad[0]}.")
    if len(repeated := table["term"].filter(table["term"].is_duplicated()).unique().sort()):
        raise InputError(f"The information table gives several values for {listed(repeated, 3)}.")
    vocabulary.require_match(table["term"], "information table")
    by_id = np.full(len(vocabulary.ids.ids) + 1, np.nan)
    by_id[vocabulary.ids.find(table["term"])] = values
    by_term = by_id[vocabulary.id_of_term]
    return TermWeights(vocabulary, np.nan_to_num(by_term), np.isnan(by_term) & is_scored)


def _read_submission(submission: Submission, evaluation: Evaluation) -> ScoredTerms:
    vocabulary, targets, benchmark = evaluation.vocabulary, evaluation.targets, evaluation.benchmark
    is_member, max_terms = benchmark.is_member, evaluation.settings.max_terms
    has_unit = is_member.reshape(len(targets.part), -1).any(1)
    is_inside = np.zeros(len(targets.proteins.ids) + 1, bool)
    is_inside[targets.protein[has_unit]] = True
    parts, unknown, is_signed = [], [], False
    outside: set[object] = set()
    for block in submission.blocks():
        rows, term, lacking = vocabulary.resolve(block["term"])
        unknown.append(_unknown_rows(block, lacking, targets))
        protein, score = targets.proteins.find(block["protein"]), score_values(block)
        outside.update(block["protein"].filter(~is_inside[protein]).unique())
        is_signed |= bool(score.min(initial=0) < 0)
        found, target = targets.find(block, protein, rows)
        kept = is_member[benchmark.unit_of(target, term[found])]
        parts.append((target[kept], term[found[kept]], score[rows[found[kept]]]))
    lacked = pl.concat(unknown, how="vertical_relaxed").unique()
    report(submission.name, set(lacked["term"]), outside)
    columns = [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
    # Among logits or log-probabilities, 0 is a score like any other.
    if not is_signed and not columns[-1].all():
        columns = [values[columns[-1] != 0] for values in columns]
    if len(columns[0]) > MOST_PREDICTIONS:
        raise InputError(f"One model may have at most {MOST_PREDICTIONS:,} predictions.")
    target, term, score = columns if max_terms is None else _best(vocabulary, max_terms, *columns)
    return ScoredTerms(submission, target, term, score, lacked)


def _unknown_rows(table: pl.DataFrame, unknown: set[str], targets: Targets) -> pl.DataFrame:
    """The terms that the ontology lacks, beside the keys that tell the truth's parts apart."""
    term = pl.col("term").cast(pl.String)
    rows = table.filter(term.is_in(list(unknown))) if unknown else table.clear()
    return rows.select(*map(column, targets.shared_with(table)), term).unique()


def score_values(block: pl.DataFrame) -> Array:
    return read_numbers(series_to_arrow(block["score"]), "score")


def _best(
    vocabulary: Vocabulary, most: int, target: Array, term: Array, score: Array
) -> list[Array]:
    namespace, name = vocabulary.graph.namespace[term], vocabulary.id_of_term[term]
    columns = {"target": target, "term": term, "score": score, "space": namespace, "id": name}
    best = (
        pl.LazyFrame(columns)
        .group_by("target", "space", "id", "term")
        .max()
        .sort("target", "space", "score", "id", descending=[False, False, True, False])
        .filter(pl.int_range(pl.len()).over("target", "space") < most)
        .collect()
    )
    return [best[name].to_numpy() for name in ("target", "term", "score")]
