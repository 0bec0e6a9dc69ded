"""A submission's rows as numbers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.core.series import column
from loc_metrics.errors import InputError
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.grid import Grid
from loc_metrics.ontology.inputs import Submission
from loc_metrics.ontology.targets import Targets
from loc_metrics.ontology.truth import Benchmark
from loc_metrics.ontology.vocabulary import Vocabulary, report

MOST_PREDICTIONS = (1 << 28) - 1


@dataclass(frozen=True)
class Scored:
    """A submission's predictions for the benchmark's units, and the rows of `unknown_rows`."""

    submission: Submission
    target: Array
    term: Array
    score: Array
    unknown: pl.DataFrame

    def at(self, grid: Grid) -> tuple[Annotations, Array]:
        """The predictions with the level of each score, and the thresholds of those levels."""
        level, thresholds = grid.levels(self.score, self.submission.name)
        return Annotations(self.target, self.term, level), thresholds


def read_submission(
    submission: Submission,
    vocabulary: Vocabulary,
    targets: Targets,
    benchmark: Benchmark,
    max_terms: int | None,
) -> Scored:
    is_member = benchmark.is_member
    has_unit = is_member.reshape(len(targets.part), -1).any(1)
    is_inside = np.zeros(len(targets.proteins.ids) + 1, bool)
    is_inside[targets.protein[has_unit]] = True
    parts, unknown, is_signed = [], [], False
    outside: set[object] = set()
    for block in submission.blocks():
        rows, term, lacking = vocabulary.resolve(block["term"])
        unknown.append(unknown_rows(block, lacking, targets))
        protein, score = targets.proteins.find(block["protein"]), score_values(block)
        outside.update(block["protein"].filter(~is_inside[protein]).unique())
        is_signed |= bool(score.min(initial=0) < 0)
        found, target = targets.find(block, protein, rows)
        kept = is_member[benchmark.unit_of(target, term[found])]
        parts.append((target[kept], term[found[kept]], score[rows[found[kept]]]))
    lacked = pl.concat(unknown, how="vertical_relaxed").unique()
    report(submission.name, set(lacked["term"]), outside)
    columns = [np.concatenate(own) for own in zip(*parts, strict=True)]
    # Among logits or log-probabilities, 0 is a score like any other.
    if not is_signed and not columns[-1].all():
        columns = [values[columns[-1] != 0] for values in columns]
    if len(columns[0]) > MOST_PREDICTIONS:
        raise InputError(f"One model may have at most {MOST_PREDICTIONS:,} predictions.")
    target, term, score = columns if max_terms is None else _best(vocabulary, max_terms, *columns)
    return Scored(submission, target, term, score, lacked)


def unknown_rows(table: pl.DataFrame, unknown: set[str], targets: Targets) -> pl.DataFrame:
    """The terms that the ontology lacks, beside the keys that tell the truth's parts apart."""
    term = pl.col("term").cast(pl.String)
    rows = table.filter(term.is_in(list(unknown))) if unknown else table.clear()
    return rows.select(*map(column, targets.shared_with(table)), term).unique()


def score_values(block: pl.DataFrame) -> Array:
    score = block["score"]
    # By way of text, a decimal becomes the float nearest to it.
    return (
        score.cast(pl.String).cast(pl.Float64) if score.dtype.is_decimal() else score
    ).to_numpy()


def _best(
    vocabulary: Vocabulary, most: int, target: Array, term: Array, score: Array
) -> list[Array]:
    namespace, name = vocabulary.graph.namespace[term], vocabulary.id_of_term[term]
    best = (
        pl.LazyFrame(
            {"target": target, "term": term, "score": score, "space": namespace, "id": name}
        )
        .group_by("target", "space", "id", "term")
        .max()
        .sort("target", "space", "score", "id", descending=[False, False, True, False])
        .filter(pl.int_range(pl.len()).over("target", "space") < most)
        .collect()
    )
    return [best[name].to_numpy() for name in ("target", "term", "score")]
