"""The weights of terms, from a table of information."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from loc_metrics.core.arrays import Array
from loc_metrics.errors import InputError, listed
from loc_metrics.ontology.graph import Annotations
from loc_metrics.ontology.inputs import load_information
from loc_metrics.ontology.vocabulary import Vocabulary, log
from loc_metrics.sources import Data


@dataclass(frozen=True)
class Weights:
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


def read_weights(information: Data, vocabulary: Vocabulary, is_scored: Array) -> Weights:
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
    return Weights(vocabulary, np.nan_to_num(by_term), np.isnan(by_term) & is_scored)
