import polars as pl
import pytest

import loc_metrics as lm
from tables import calls

TRUTH = pl.col("truth").loc_metrics


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (TRUTH.accuracy("prediction"), 0.6),
        (TRUTH.accuracy("prediction", label="a"), 0.8),
        (TRUTH.recall("prediction", label="a"), 0.5),
        (TRUTH.precision("prediction", label="b"), 1),
        (TRUTH.precision("prediction", label="absent"), None),
        (TRUTH.precision("prediction", label="absent", zero_division=0), 0),
        (TRUTH.specificity("prediction", label="z"), 0.8),
        (TRUTH.fpr("prediction", label="z"), 0.2),
        (TRUTH.f1("prediction"), (2 / 3 + 4 / 5) / 3),
        (TRUTH.f1("prediction", labels=["a", "b"]), (2 / 3 + 4 / 5) / 2),
        (TRUTH.mcc("prediction", label="a"), 3 / 24**0.5),
        (TRUTH.accuracy(pl.col("truth")), 1),
        (TRUTH.accuracy(pl.lit("b")), 0.6),
        (TRUTH.accuracy("prediction", weight=pl.col("w") * 2), 9 / 15),
    ],
)
def test_values(expression, expected):
    found = calls("aabbb-", "azbb-a", w=[1, 1, 4, 4, 5, 9]).select(expression).item()
    assert found == (expected and pytest.approx(expected))


@pytest.mark.parametrize(
    ("dtype", "counted"),
    [(pl.UInt8, pl.Int64), (pl.UInt64, pl.Int64), (pl.Boolean, pl.Int64), (pl.Float32, pl.Float64)],
)
def test_counts_are_a_struct_of_the_weights_kind(dtype, counted):
    table = calls("aab", "abb", w=pl.Series([1, 1, 0]).cast(dtype))
    plan = table.lazy().select(TRUTH.counts("prediction", label="a", weight="w")).unnest("counts")
    assert plan.collect().row(0) == (1, 0, 1, 0)
    assert set(plan.collect_schema().dtypes()) == set(plan.collect().dtypes) == {counted}


def test_groups_that_a_filter_empties_are_null():
    table = calls("ab", "aa", g=[1, 2])
    kept = pl.col("g") == 2
    accuracy = pl.col("truth").filter(kept).loc_metrics.accuracy(pl.col("prediction").filter(kept))
    assert table.group_by("g").agg(accuracy, TRUTH.counts("prediction")).sort("g")[
        "accuracy"
    ].to_list() == [None, 0]
    assert table.clear().select(TRUTH.f1("prediction")).item() is None
    assert table.clear().group_by("g").agg(TRUTH.f1("prediction")).height == 0


def test_a_boolean_column_must_say_what_is_meant():
    table = pl.DataFrame(
        {"truth": [True, True, False], "prediction": [True, False, False], "score": [3, 1, 2]}
    )
    with pytest.raises(lm.InputError, match="label=True"):
        table.select(TRUTH.recall("prediction"))
    found = table.select(
        one=TRUTH.recall(label=True), both=TRUTH.recall(average="macro"), auc=TRUTH.roc_auc()
    )
    assert found.row(0) == (0.5, 0.75, 0.5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TRUTH.f1("prediction", label="a", average="macro"), "not both"),
        (lambda: TRUTH.f1("prediction", average="mean"), "average="),
        (lambda: TRUTH.f1("prediction", label="a"), "'A'.*'a'"),
        (lambda: TRUTH.f1("w"), "text but column 'w' holds numbers"),
        (lambda: TRUTH.f1("truth", weight="w"), "holds -1"),
        (lambda: TRUTH.roc_auc("w"), "needs label="),
    ],
)
def test_refusals(build, message):
    with pytest.raises(lm.InputError, match=message):
        calls("a", "A", w=[-1]).select(build())
