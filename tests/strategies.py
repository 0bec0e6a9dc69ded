"""Hypothesis strategies for small tables."""

import math

import polars as pl
from hypothesis import strategies as st

ALPHABETS = [
    (pl.String, ["a", "b", "c", "é'\""]),
    (pl.Int64, [-3, 0, 1, 10**15]),
    (pl.Int8, [-128, 0, 1, 127]),
    (pl.Boolean, [False, True]),
]
SCORES = [
    (pl.Float64, [-math.inf, -2.5, -0.0, 0.0, 0.1, math.nextafter(0.1, 1), 0.7, 1e300, math.inf]),
    (pl.Float64, [0.125, 0.25, 0.5, 0.75]),
    (pl.Float32, [-1.5, 0.0, 0.25, 0.5, 3.0, math.inf]),
    (pl.Int64, [-5, 0, 1, 2, 10**12]),
    (pl.UInt8, [0, 1, 255]),
]
WEIGHTS = [
    (pl.Int64, [1]),
    (pl.Int32, [0, 1, 2, 2**31 - 1]),
    (pl.Float64, [0.0, 0.1, 0.3, 1.0, 7.7]),
]


@st.composite
def predictions(draw, score_columns=(), weights=WEIGHTS):
    """A table of g, truth, prediction, w and scores, and the labels that it may hold."""
    size = draw(st.integers(0, 25))

    def column(dtype, values):
        return pl.Series(
            draw(st.lists(st.sampled_from(values), min_size=size, max_size=size)), dtype=dtype
        )

    dtype, alphabet = draw(st.sampled_from(ALPHABETS))
    scores = draw(st.sampled_from(SCORES))
    columns = {
        "g": column(pl.String, ["x", "y", None]),
        "truth": column(dtype, [*alphabet, None]),
        "prediction": column(dtype, [*alphabet, None]),
        "w": column(*draw(st.sampled_from(weights))),
        **{name: column(*scores) for name in score_columns},
    }
    return pl.DataFrame(columns), alphabet


def options(data, table, alphabet):
    labels = st.lists(st.sampled_from(alphabet), min_size=1, unique=True)
    rows = table.filter(pl.col("truth").is_not_null(), pl.col("w") > 0)
    sides = [
        rows[side].explode() if rows[side].dtype == pl.List else rows[side]
        for side in ("truth", "prediction")
    ]
    true, predicted = (set(side.drop_nulls()) for side in sides)
    # Sides that share no label are refused without labels=.
    labels = (
        labels
        if min(len(true), len(predicted)) > 1 and not true & predicted
        else st.none() | labels
    )
    return {
        "group_by": data.draw(st.sampled_from([[], ["g"]])),
        "labels": data.draw(labels),
        "weight": None if (table["w"] == 1).all() else "w",
        "zero_division": data.draw(st.sampled_from([None, 0])),
    }


@st.composite
def ontologies(draw):
    """A DAG in two namespaces, with edges across them, retired ids and an obsolete one."""
    terms = draw(st.permutations([f"T{i}" for i in range(draw(st.integers(3, 9)))]))
    spaces = ["m", "m", *(draw(st.sampled_from("mmn")) for _ in terms[2:])]
    rows = []
    for position, (term, space) in enumerate(zip(terms, spaces, strict=True)):
        parents = (
            draw(st.sets(st.sampled_from(terms[:position]), min_size=position == 1, max_size=3))
            if position
            else ()
        )
        rows += [(term, parent, space, term) for parent in sorted(parents) or [None]]
    rows += [("old", None, "m", terms[1]), ("gone", None, None, None)]
    rows += [("split", None, spaces[i], terms[i]) for i in (0, 2)]
    schema = dict.fromkeys(["term", "parent", "namespace", "live_term"], pl.String)
    return pl.DataFrame(rows, schema, orient="row"), terms


def annotations(terms, scored=False):
    """Protein P always has the second term, which is never a root."""
    parts = [st.sampled_from("PQRS"), st.sampled_from([*terms, "old", "gone", "split", "strange"])]
    first = ("P", terms[1])
    if scored:
        parts.append(st.sampled_from([0.0, 0.1, 0.29, 0.3, 0.57, 1.0]))
        first += (0.3,)
    names = ["protein", "term", "score"][: len(parts)]
    rows = st.lists(st.tuples(*parts), max_size=14)
    return rows.map(lambda rows: pl.DataFrame([first, *rows], names, orient="row"))


def information(terms):
    values = st.lists(
        st.sampled_from([0.0, 0.1, 1.0, 2.5]), min_size=len(terms) - 1, max_size=len(terms) - 1
    )
    return values.map(lambda v: pl.DataFrame({"term": terms[:-1], "information": v}))
