"""The arguments that several ontology functions share."""

from collections.abc import Collection, Iterable
from typing import Literal, TypeAlias

from loc_metrics.sources import Data

Ids: TypeAlias = Data | Collection[str] | Collection[int]
Thresholds: TypeAlias = Iterable[float] | Literal["exact"] | None
Propagation: TypeAlias = Literal["max", "fill"]
Normalization: TypeAlias = Literal["cafa", "pred", "gt"]
Mode: TypeAlias = Literal["full", "partial"]
Measure: TypeAlias = Literal[
    "fmax", "information_fmax", "information_micro_fmax", "smin", "normalized_smin", "aupr"
]

ARGUMENTS = {
    "predictions": "Rows of `protein, term, score`, or CAFA submission files. A score of 0 is no "
    "prediction.",
    "truth": "The true annotations: rows of `protein, term`, or a GAF file.",
    "annotations": "Rows of `protein, term`, or a GAF file.",
    "old": "The earlier release of annotations: rows of `protein, term`, or a GAF file.",
    "new": "The later release of annotations.",
    "ontology": "An OBO file or a `read_obo` table. None means flat labels.",
    "information": "Each term's weight, as rows of `term, information`. A term that it lacks "
    "weighs 0.",
    "group_by": "Columns to score apart, beside `model`. One that the truth has splits the "
    "benchmark.",
    "thresholds": 'The thresholds to try, or "exact" for every distinct score. By default they '
    "follow from `threshold_step`.",
    "threshold_step": "Try every multiple of this up to 1, as exact decimals. The default is 0.01.",
    "known": "Earlier annotations. They and their ancestors are left out of both the truth and "
    "the predictions.",
    "terms": "Score only these terms: a list, a table with a `term` column, or a file of ids.",
    "proteins": "Cut the benchmark to these proteins: a list, a table with a `protein` column, or "
    "a file of ids. A table's `namespace` column gives each namespace its own list.",
    "max_terms": "Keep this many of the best predictions per protein and namespace, before "
    "propagation.",
    "propagation": 'With "max" a term takes the highest score at or below it. With "fill" it '
    "keeps its own, and without one takes the highest of its direct children.",
    "include_roots": "Score the roots too.",
    "normalization": 'With "cafa", precision is averaged over the proteins predicted at the '
    'threshold, and all else over the benchmark. "pred" averages all over the former, and "gt" '
    "over the latter.",
    "separators": "The characters that stand between several terms in one cell.",
    "positions": "The term of each place, where a protein's row has a vector of scores or of 0 and "
    "1: a list, a table with a `term` column, or a file of ids.",
    "mode": 'With "partial", a model is held only to the proteins for which it predicts something '
    "in the namespace, at any score.",
}
