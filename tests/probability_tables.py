"""Small tables of probabilities, with ties, weights, Float32 and scores on the edges of bins."""

from fractions import Fraction

import numpy as np
import polars as pl
from hypothesis import strategies as st

import strategies

# Naive bins misplace 0.29, 0.57 and 0.58 among 100, and edges from linspace 5/6 among 6.
SCORES = [0.0, 1e-20, 0.1, 0.2, 0.29, 0.3, 1 / 3, 0.5, 0.57, 0.58, 0.7, 5 / 6, 1 - 1e-9, 1.0]
BINS = st.sampled_from([1, 2, 6, 10, 15, 100])
WEIGHTS = [(pl.Int64, [1]), (pl.Int32, [0, 1, 2, 1000]), (pl.Float64, [0.0, 0.1, 1.0, 7.7])]


@st.composite
def probabilities(draw):
    """A table of g, truth, w and scores; the call's arguments; and whether classes exclude."""
    size = draw(st.integers(1, 20))

    def some(values):
        return draw(st.lists(values, min_size=size, max_size=size))

    kind, alphabet = draw(st.sampled_from(strategies.ALPHABETS))
    form = draw(st.sampled_from(["one", "exclusive", "sets"]))
    labels = draw(st.permutations(alphabet))
    labels = labels[: 1 if form == "one" else draw(st.integers(2, len(labels)))]
    if form == "exclusive":
        parts = st.lists(st.integers(0, 3), min_size=len(labels), max_size=len(labels)).filter(any)
        rows = [[part / sum(row) for part in row] for row in some(parts)]
        truth = some(st.sampled_from([*labels, None]))
    else:
        rows = some(st.tuples(*[st.sampled_from(SCORES)] * len(labels)))
        truth = [labels[0], *some(st.sampled_from([*alphabet, None]))[1:]]
    if form == "sets":
        truth = [labels[:1], *some(st.none() | st.lists(st.sampled_from(alphabet), max_size=3))[1:]]
    weight_type, weights = draw(st.sampled_from(WEIGHTS))
    scores = {label: f"s{place}" for place, label in enumerate(labels)}
    floats = draw(st.sampled_from([pl.Float64, pl.Float32]))
    table = pl.DataFrame(rows, dict.fromkeys(scores.values(), floats), orient="row").with_columns(
        g=pl.Series(some(st.sampled_from(["x", "y", None])), dtype=pl.String),
        truth=pl.Series(truth, dtype=pl.List(kind) if form == "sets" else kind),
        w=pl.Series([1, *some(st.sampled_from(weights))[1:]], dtype=weight_type),
    )
    options = {
        "scores": scores,
        "bins": draw(BINS),
        "group_by": draw(st.sampled_from([[], ["g"]])),
        "weight": None if (table["w"] == 1).all() else "w",
    }
    return table, options, form == "exclusive"


def groups_of(table, options):
    """Each group's weights, and by sorted label whether rows have it, and their scores."""
    table, labels = table.filter(pl.col("w") > 0), sorted(options["scores"])
    parts = table.sort("g", nulls_last=True).partition_by("g") if options["group_by"] else [table]
    for part in parts:
        rows = part.drop_nulls("truth")
        truths = [
            truth if isinstance(truth, list) else [truth] for truth in rows["truth"].to_list()
        ]
        is_true = np.array([[label in truth for label in labels] for truth in truths], bool)
        scores = rows.select(options["scores"][label] for label in labels).to_numpy()
        yield rows["w"].to_numpy().astype(float), is_true.reshape(-1, len(labels)), scores


def bins_of(scores, bins):
    edges = np.array([float(Fraction(edge, bins)) for edge in range(1, bins)], scores.dtype)
    return (scores[:, None] > edges).sum(axis=1)
