import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loc_metrics as lm
import oracles
import strategies
from engines import assert_same, frame, on_all_engines, sql

RATES = ["recall", "precision", "fpr", "f1", "mcc", "share", "lift"]
COLUMNS = ["label", "threshold", "tp", "fp", "fn", "tn", *RATES]
TABLE = pl.DataFrame({"truth": [1, 1, 0, 1, 0, 0, 1, 0, 0, 0], "p": range(10, 0, -1)})
OBJECTIVES = [
    "f1",
    "mcc",
    "jaccard",
    "precision",
    "recall",
    "specificity",
    "npv",
    "accuracy",
    "youden",
]
GOALS = st.sampled_from(
    [{"maximize": name} for name in OBJECTIVES]
    + [{"costs": costs} for costs in ([1, 1], [0.1, 0.3], [5, 0], [0, 2])]
)
LIMITS = st.dictionaries(
    st.sampled_from(["min_precision", "min_recall", "max_fpr", "max_share"]),
    st.sampled_from([0.0, 0.2, 0.5, 1.0]),
    max_size=2,
)
WEIGHTS = [(pl.Int64, [1]), (pl.Int32, [0, 1, 2, 9]), (pl.Float64, [0.0, 0.1, 0.3, 1.0, 7.7])]


def exact(number):
    return Fraction(str(number))


def rates(tp, fp, fn, tn):
    """Exact fractions. MCC is squared with its sign, which keeps its order."""
    gain, n = tp * tn - fp * fn, tp + fp + fn + tn
    parts = {
        "recall": (tp, tp + fn),
        "precision": (tp, tp + fp),
        "fpr": (fp, fp + tn),
        "f1": (2 * tp, 2 * tp + fp + fn),
        "mcc": (gain * abs(gain), (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        "jaccard": (tp, tp + fp + fn),
        "specificity": (tn, tn + fp),
        "npv": (tn, tn + fn),
        "accuracy": (tp + tn, n),
        "youden": (gain, (tp + fn) * (fp + tn)),
        "share": (tp + fp, n),
        "lift": (tp * n, (tp + fp) * (tp + fn)),
    }
    return {name: Fraction(part, whole) if whole else None for name, (part, whole) in parts.items()}


def best_of(rows, label, column, goal, limits, zero_division):
    candidates, columns = [], list(dict.fromkeys([*COLUMNS, goal.get("maximize", "f1")]))
    for threshold in {row[column] for row in rows}:
        tp, fp, fn, tn = counts = [
            sum(
                exact(row["w"])
                for row in rows
                if (row[column] >= threshold, row["truth"] == label) == outcome
            )
            for outcome in [(True, True), (True, False), (False, True), (False, False)]
        ]
        found, prices = rates(*counts), list(map(exact, goal.get("costs", [])))
        merit = -prices[0] * fp - prices[1] * fn if prices else found[goal["maximize"]]
        held = [(found[name[4:]], exact(limit), name[:3]) for name, limit in limits.items()]
        if merit is not None and all(
            rate is not None and (rate >= limit if side == "min" else rate <= limit)
            for rate, limit, side in held
        ):
            candidates.append((merit, -fp - fn, threshold, [tp, fp, fn, tn]))
    if not candidates:
        return {"label": label, **dict.fromkeys(columns[1:])}
    *_, threshold, counts = max(candidates)
    found = rates(*counts)
    found["mcc"] = found["mcc"] and math.copysign(abs(found["mcc"]) ** 0.5, found["mcc"])
    shown = [zero_division if found[name] is None else float(found[name]) for name in columns[6:]]
    return dict(zip(columns, [label, threshold, *map(float, counts), *shown], strict=True))


@given(strategies.predictions(["s0", "s1"], WEIGHTS), GOALS, LIMITS, st.data())
def test_the_best_threshold_equals_brute_force(drawn, goal, limits, data):
    table, options = drawn[0], strategies.options(data, *drawn)
    scores = dict(zip(drawn[1], ["s0", "s1"], strict=False))
    options["labels"] = data.draw(st.sampled_from([None, list(scores)[::-1]]))
    expected = [
        best_of(labelled, label, scores[label], goal, limits, options["zero_division"])
        for _, rows in oracles.by_group(table, bool(options["group_by"]))
        for labelled in [[row for row in rows if row["truth"] is not None]]
        for label in options["labels"] or sorted(scores)
    ]
    result = on_all_engines("best_threshold", table, "truth", scores, **goal, **limits, **options)
    oracles.assert_rows(result, expected)


def test_the_published_example(engine, reference):
    table = pl.read_csv(reference / "yardstick/hpc_cv.csv")
    result = engine("best_threshold", table, "obs", "M")
    assert result.columns == COLUMNS
    assert result["f1", "threshold"].row(0) == pytest.approx((0.451820, 0.217892), abs=1e-6)
    result = engine("best_threshold", table, "obs", "M", maximize="recall", max_fpr=0.05)
    assert result["recall"].item() == pytest.approx(0.347087, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({}, 7),
        ({"min_precision": 0.8}, 9),
        ({"min_recall": 0.8}, 4),
        ({"maximize": "recall", "max_fpr": 0.4}, 7),
        # Precision is 1 at 10 and at 9, which has fewer errors.
        ({"maximize": "precision"}, 9),
        # Two errors at 9 and at 7.
        ({"costs": [1, 1]}, 9),
        ({"costs": [1, 5]}, 4),
        ({"maximize": "youden"}, 7),
        ({"maximize": "recall", "max_share": 0.3}, 9),
        ({"maximize": "recall", "max_share": 0.4}, 7),
        ({"max_share": 0.05}, None),
        ({"min_precision": 0.8, "min_recall": 0.8, "zero_division": 0}, None),
    ],
)
def test_limits_costs_and_ties(engine, options, threshold):
    result = engine("best_threshold", TABLE, "truth", "p", **options)
    assert result["threshold"].item() == threshold
    assert sum(result.null_count().row(0)) == (12 if threshold is None else 0)


def test_joined_labels_and_vectors(engine):
    table = TABLE.select(
        pl.col("truth").replace_strict({1: "a;b", 0: "b"}), p=pl.concat_list(-pl.col("p"), "p")
    )
    result = engine("best_threshold", table, "truth", "p", separators=";", positions=["b", "a"])
    assert result["label", "threshold", "f1"].rows() == [("a", 7, 0.75), ("b", -10, 1)]


def test_the_threshold_gives_its_counts_again():
    table = TABLE.with_columns((pl.col("p") / 10).cast(pl.Float32))
    for engine in (frame, sql):
        best = engine("best_threshold", table, "truth", "p")
        again = lm.per_class(table, scores="p", threshold=best).filter(label=1)
        assert_same(again.select(COLUMNS[2:-2]), best.select(COLUMNS[2:-2]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maximize": "fpr"}, "maximize=? must be one of"),
        ({"maximize": "mcc", "costs": [1, 2]}, "costs=? does not go with maximize"),
        *(
            ({"costs": costs}, "costs=? takes two")
            for costs in (
                [1],
                3,
                [1, 2, 3],
                [0, 0],
                [-1, 2],
                [1, math.inf],
                [math.nan, 1],
                [1, None],
            )
        ),
        ({"min_precision": 90}, "min_precision=? must be between 0 and 1"),
        ({"min_recall": -0.1}, "min_recall=? must be between 0 and 1"),
        ({"max_share": 5}, "max_share=? must be between 0 and 1"),
        ({"max_fpr": math.nan}, "max_fpr"),
        ({"scores": "missing"}, "holds a null or NaN"),
    ],
)
@pytest.mark.parametrize("engine", [frame, sql])
def test_mistakes_are_refused(engine, options, message):
    table = TABLE.with_columns(missing=pl.col("p").replace(3, None))
    with pytest.raises(lm.InputError, match=message):
        engine("best_threshold", table, "truth", **{"scores": "p"} | options)


@pytest.mark.parametrize(
    ("function", "limit"),
    [
        (lm.auc, "max_fpr"),
        *((lm.best_threshold, name) for name in ("max_fpr", "min_recall", "max_share")),
    ],
)
@pytest.mark.parametrize("value", [(0.1, 0.3), [0.1], np.array([0.1, 0.3]), {0.1}, "low", [1, [2]]])
def test_a_limit_is_one_number(function, limit, value):
    with pytest.raises(lm.InputError, match=f"{limit}= takes"):
        function(TABLE, "truth", "p", **{limit: value})
