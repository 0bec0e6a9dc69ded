import inspect
import re
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

import loc_metrics as lm
from engines import streams_few_groups_together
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
        (TRUTH.accuracy(pl.col("prediction").fill_null("b")), 0.8),
        (TRUTH.accuracy("prediction", average="macro"), 0.6),
        (TRUTH.fnr("prediction", label="b"), 1 / 3),
        (TRUTH.npv("prediction", label="a"), 3 / 4),
        (TRUTH.youden("prediction", label="a"), 0.5),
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
    score = pl.col("g").filter(kept)
    area = pl.col("truth").filter(kept).loc_metrics.roc_auc(score, label="b", zero_division=1)
    assert table.group_by("g").agg(area)["roc_auc"].to_list() == [1, 1]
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
        (lambda: TRUTH.f1(pl.lit("a"), weight="w"), "holds -1"),
        (lambda: TRUTH.roc_auc("w"), "needs label="),
        (lambda: TRUTH.f1("truth"), "'truth' is the truth"),
        (lambda: lm.col("truth").summary(pl.col("truth").alias("p")), "'truth' is the truth"),
        (
            lambda: lm.col(pl.col("w") > 0).accuracy(pl.col("w") > 0),
            "'computed from w' is the truth",
        ),
        (lambda: TRUTH.brier({"a": "w", "b": "truth"}), "'truth' is the truth"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(lm.InputError, match=message):
        calls("a", "A", w=[-1]).select(build())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lm.col("lists").f1("truth"), "multilabel_summary"),
        (lambda: lm.col("day").accuracy("truth"), "cast it first"),
        (lambda: TRUTH.f1("day", label="a"), "cast it first"),
        (lambda: TRUTH.f1(["prediction"]), "name or an expression"),
        (lambda: TRUTH.f1(labels="ab"), "takes a list"),
        (lambda: TRUTH.brier([]), "score= takes"),
        (lambda: TRUTH.log_loss("p", label="froud"), "never holds 'froud'"),
        (lambda: TRUTH.accuracy(weight=pl.lit(2**62)), r"more than 2\^63"),
    ],
)
def test_columns_and_arguments_of_the_wrong_shape(build, message):
    table = calls("ab", "ab", lists=[["a"], ["b"]], day=[date(2020, 1, 1)] * 2, p=[0.5, 0.5])
    with pytest.raises(lm.InputError, match=message):
        table.select(build())


@pytest.mark.parametrize("name", ["roc_auc", "log_loss"])
@pytest.mark.parametrize(("negative", "positive"), [("p0", "p1"), (".pred_0", ".pred_1")])
def test_the_score_of_class_0_must_say_so(name, negative, positive):
    table = pl.DataFrame({"truth": [0, 1], negative: [0.75, 0.25], positive: [0.25, 0.75], "g": 1})
    metric = getattr(TRUTH, name)
    for rows in (table.select, table.lazy().group_by("g").agg):
        with pytest.raises(lm.InputError, match="label=0"):
            rows(metric(negative)).lazy().collect()
    assert table.select(metric(negative, label=0)).equals(table.select(metric(positive)))
    assert table.drop(positive).select(metric(negative)).item() is not None


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Int8, pl.Float64])
def test_score_columns_may_be_named_after_numbers(dtype):
    table = pl.DataFrame({"truth": ["0", "2"], "0": [0.5, 0.25], "2": [0.5, 0.75]})
    found = table.cast({"truth": dtype}).select(TRUTH.brier(["2", "0"])).item()
    assert found == (0.25 + 0.0625) / 2


def test_groups_without_the_label_are_scored_if_another_has_it():
    table = calls("abb", "abb", g=[1, 2, 2], p=[0.5, 0.5, 0.5])
    found = table.group_by("g").agg(TRUTH.accuracy(label="a"), TRUTH.brier("p", label="a"))
    assert found.sort("g").rows() == [(1, 1, 0.25), (2, 1, 0.25)]


def test_names_are_literal():
    table = pl.DataFrame({"*": list("aab"), "^.*$": list("abb"), "": [1, 2, 1]})
    metrics = lm.col("*")
    found = table.select(metrics.accuracy("^.*$", weight=""), metrics.recall("^.*$"))
    assert found.row(0) == (0.5, 0.75)


def test_windows_equal_scikit_learn():
    table = lm.example(60).drop_nulls().with_row_index("i").with_columns(pl.col("i").cast(int))
    found = [
        TRUTH.accuracy(),
        TRUTH.recall(label="Nucleus", zero_division=0),
        TRUTH.f1(),
        TRUTH.brier("Nucleus", label="Nucleus"),
    ]

    def expected(rows):
        true, called = rows["truth"], rows["prediction"]
        return pytest.approx(
            (
                accuracy_score(true, called),
                recall_score(true == "Nucleus", called == "Nucleus", zero_division=0),
                f1_score(true, called, average="macro"),
                ((rows["Nucleus"] - (true == "Nucleus")) ** 2).mean(),
            ),
            rel=1e-6,
        )

    rolling = table.rolling("i", period="10i").agg(found).drop("i")
    dynamic = table.group_by_dynamic("i", every="10i", period="20i").agg(found).drop("i")
    over = table.select(metric.over(pl.col("i") // 10) for metric in found)
    assert rolling.row(3) == expected(table[:4])
    assert rolling.row(25) == expected(table[16:26])
    assert dynamic.row(1) == expected(table[10:30])
    assert over.row(25) == expected(table[20:30])


def test_weights_leave_nothing_behind_in_a_rolling_window():
    random = np.random.default_rng(0)
    true, called = random.random((2, 300)) < 0.2
    weights = random.random(300) * 10.0 ** random.integers(-2, 3, 300) * (random.random(300) < 0.7)
    table = pl.DataFrame({"truth": true, "prediction": called, "w": weights}).with_row_index("i")
    found = table.rolling("i", period="3i").agg(TRUTH.precision(label=1, weight="w"))["precision"]
    tp, flagged = (np.convolve(weights * x, np.ones(3))[:300] for x in (true & called, called))
    assert found.is_null().to_list() == (flagged == 0).tolist()
    assert found.drop_nulls().to_list() == pytest.approx(tp[flagged > 0] / flagged[flagged > 0])


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_the_whole_column_is_judged(engine):
    if engine == "streaming" and not streams_few_groups_together():
        pytest.skip("this Polars shows the rules a part of the groups")
    rows = pl.DataFrame({"g": [i * 7 % 300_000 for i in range(300_000)]}).with_columns(
        truth=pl.when(pl.col("g") == 299_999).then(2).otherwise(pl.col("g") % 2)
    )
    rows = rows.with_columns(prediction="truth")
    assert rows.group_by("g").agg(TRUTH.f1())["f1"].min() == 1
    scores = rows.lazy().group_by("g").agg(TRUTH.f1()).collect(engine=engine)
    assert scores["f1"].min() == 1
    misspelt = rows.lazy().with_columns(
        truth=pl.lit("a"),
        prediction=pl.when(pl.col("g") == 200_001).then(pl.lit("A")).otherwise(pl.lit("a")),
    )
    for metric in (TRUTH.accuracy(), TRUTH.recall(label="a")):
        with pytest.raises(lm.InputError, match="Spell them alike"):
            misspelt.group_by("g").agg(metric).collect(engine=engine)


def test_an_expression_keeps_nothing_of_an_earlier_table():
    accuracy = TRUTH.accuracy()
    assert [calls(text, text).select(accuracy).item() for text in ("ab", "A")] == [1, 1]
    with pytest.raises(lm.InputError, match="Spell them alike"):
        calls("a", "A").select(accuracy)


@pytest.mark.parametrize("count", [70, 300])
def test_many_labels(count):
    names = [f"class {i}" for i in range(count)]
    table = pl.DataFrame({"truth": names, "prediction": [names[0], *names[:0:-1]]})
    expected = f1_score(*table, labels=names, average="macro")
    assert table.select(TRUTH.f1(labels=names), all=TRUTH.f1()).row(0) == pytest.approx(
        [expected] * 2
    )


def test_every_argument_is_explained():
    methods = [getattr(TRUTH, name) for name in dir(TRUTH) if not name.startswith("_")]
    for method in [*methods, lm.col]:
        assert re.findall(r"^    (\w+): ", inspect.getdoc(method), re.M) == list(
            inspect.signature(method).parameters
        )
