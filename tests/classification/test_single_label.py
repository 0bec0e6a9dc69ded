import datetime

import polars as pl
import pytest

import loc_metrics as lm
from engines import IS_DUCKDB_1
from tables import assert_has, calls

# Correct and total by class, from Table S2 of the supplement to ngLOC.
TABLE_S2 = {
    "Gneg-PLoc": ([177, 13, 325, 10, 43], [210, 20, 345, 13, 49], 568 / 637),
    "ngLOC": ([205, 20, 345, 13, 48], [210, 20, 345, 13, 49], 631 / 637),
    "ngLOC, unseen": ([61, 6, 49, 1, 6], [62, 6, 49, 1, 7], 123 / 125),
}


def test_table_s2(engine):
    rows = [
        (name, place, place if item < right else (place + 1) % 5)
        for name, (correct, totals, _) in TABLE_S2.items()
        for place, (right, total) in enumerate(zip(correct, totals, strict=True))
        for item in range(total)
    ]
    table = pl.DataFrame(rows, ["predictor", "truth", "prediction"], orient="row")
    recalls = [
        r / t
        for correct, totals, _ in TABLE_S2.values()
        for r, t in zip(correct, totals, strict=True)
    ]
    assert engine("per_class", table, group_by="predictor")["recall"].to_list() == recalls
    assert engine("summary", table, group_by="predictor")["accuracy"].to_list() == [
        a for *_, a in TABLE_S2.values()
    ]


@pytest.mark.parametrize(
    ("truth", "prediction", "options", "expected"),
    [
        ("aa", "aa", {}, {"mcc": None, "kappa": None, "accuracy": 1}),
        ("ab", "ab", {"labels": list("abc")}, {"macro_f1": 1, "n_labels": 3}),
        ("ab", "ab", {"labels": list("abc"), "zero_division": 0}, {"macro_f1": 2 / 3}),
        ("aabb", "azbb", {}, {"macro_f1": 5 / 9}),
        ("aabb", "azbb", {"labels": ["a", "b"]}, {"macro_f1": 5 / 6, "accuracy": 0.75, "n": 4}),
        ("aaab", "aaaa", {}, {"macro_f1": 3 / 7, "macro_precision": 0.75, "n_never_predicted": 1}),
        ("aabb", "a-b-", {}, {"coverage": 0.5, "micro_precision": 1, "accuracy": 0.5}),
        ("a--", "az-", {}, {"n": 1, "unlabelled": 2, "n_labels": 1}),
        ("ab", "--", {}, {"coverage": 0, "micro_precision": None, "macro_f1": 0, "mcc": None}),
        ("", "", {}, {"n": 0, "accuracy": None, "n_labels": 0}),
    ],
)
def test_small_summaries(engine, truth, prediction, options, expected):
    assert_has(engine("summary", calls(truth, prediction), **options), **expected)


def test_a_class_that_is_never_predicted(engine):
    assert_has(engine("per_class", calls("aaab", "aaaa"))[1], label="b", f1=0, precision=None)


@pytest.mark.parametrize("times", [1, 10**6])
def test_counts_beyond_32_bits(engine, times):
    table = calls("aabb", "abab", n=[n * times for n in (60_000, 20_000, 20_000, 60_000)])
    assert_has(engine("summary", table, weight="n"), mcc=0.5, kappa=0.5)
    first = engine("per_class", table, weight="n").row(0, named=True)
    assert (first["mcc"], first["tp"], first["support"]) == (0.5, 60_000 * times, 80_000 * times)


def test_integer_weights_are_summed_exactly_and_never_wrap(python_engine):
    assert (
        python_engine("confusion_matrix", calls("aa", "aa", w=[2**60, 1]), weight="w")["n"][0]
        == 2**60 + 1
    )
    with pytest.raises(lm.InputError, match=r"2\^63"):
        python_engine("summary", calls("aaaa", "aaaa", w=[2**62] * 4), weight="w")


def test_null_is_a_group_and_sorts_last(engine):
    assert engine("summary", calls("aaa", "aaa", g=[None, "x", "x"]), group_by="g").select(
        "g", "n"
    ).rows() == [("x", 2), (None, 1)]


def test_several_group_columns_keep_their_types(engine):
    day = datetime.date(2020, 1, 2)
    table = calls(
        "aaa",
        "aab",
        day=[day] * 3,
        fold=pl.Series([10, 9, 10], dtype=pl.Int16),
        ok=[True, False, True],
    )
    result = engine("summary", table, group_by=["day", "fold", "ok"])
    assert result.select("day", "fold", "ok", "n").rows() == [
        (day, 9, False, 1),
        (day, 10, True, 2),
    ]
    assert result.schema["fold"] == pl.Int16


def test_enum_groups_keep_their_own_order():
    table = calls("aa", "aa", g=pl.Series(["high", "low"], dtype=pl.Enum(["low", "high"])))
    for rows in (table, table.lazy()):
        assert lm.summary(rows, group_by="g").lazy().collect()["g"].to_list() == ["low", "high"]


def test_labels_order_the_rows_and_filter_none(engine):
    table = calls("abc-", "b-ca")
    assert engine("per_class", table, labels=["c", "a"]).select("label", "tn").rows() == [
        ("c", 2),
        ("a", 2),
    ]
    cells = [("c", "c", 1), ("a", "b", 1), ("b", None, 1), (None, "a", 1)]
    assert engine("confusion_matrix", table, labels=["c", "a"]).rows() == cells


@pytest.mark.parametrize(
    ("truth", "prediction", "labels"),
    [
        (
            pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])),
            pl.Series(["b", None], dtype=pl.Categorical),
            ["a", "b"],
        ),
        (
            pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])),
            pl.Series(["b", None], dtype=pl.Enum(["z", "b"])),
            ["a", "b"],
        ),
        (pl.Series([10, 9], dtype=pl.UInt8), pl.Series([10, None], dtype=pl.Int64), [9, 10]),
        (
            pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
            pl.Series([2**64 - 1, None], dtype=pl.UInt64),
            [2**64 - 2, 2**64 - 1],
        ),
        ([2, 1], [2.0, float("nan")], [1, 2]),
        (pl.Series([2, 1], dtype=pl.Float32), [2.0, None], [1, 2]),
        ([True, False], [True, None], [False, True]),
    ],
)
def test_label_kinds(engine, truth, prediction, labels):
    result = engine("per_class", pl.DataFrame({"truth": truth, "prediction": prediction}))
    assert result.select("label", "tp", "fn").rows() == [(labels[0], 0, 1), (labels[1], 1, 0)]
    assert type(result["label"][0]) is type(labels[0])


@pytest.mark.parametrize("dtype", [pl.Null, pl.Float64, pl.Int32])
def test_a_column_of_abstentions_may_have_any_type(engine, dtype):
    table = pl.DataFrame({"truth": ["a"], "prediction": pl.Series([None], dtype=dtype)})
    assert_has(engine("summary", table), coverage=0, n=1)


def test_column_names_are_literal(engine):
    names = ["*", "^.*$", 'it\'s, "so"', "w.x"]
    table = pl.DataFrame(
        dict(zip(names, [["a", "b"], ["a", "a"], ["x", "x"], [1, 3]], strict=True))
    )
    result = engine("summary", table, names[0], names[1], group_by=[names[2]], weight=names[3])
    assert (result.columns[0], result["accuracy"].item()) == (names[2], 0.25)


def test_columns_named_like_the_inner_ones(engine):
    table = calls("ab", "aa", k=[1, 1], t=[2, 2], weight=[3, 3], labels=[4, 4])
    result = engine(
        "summary",
        table.rename({"truth": "prediction", "prediction": "truth"}),
        "prediction",
        "truth",
        group_by=["k", "t", "weight", "labels"],
    )
    assert_has(result, k=1, t=2, weight=3, labels=4, macro_recall=0.5)


def test_weights_decide_the_type_of_counts_and_zero_is_absent(engine):
    table = calls("ab", "az", i=[2, 0], f=pl.Series([2, 0], dtype=pl.Float32), g=["x", "y"])
    for weight, dtype in (("i", pl.Int64), ("f", pl.Float64)):
        result = engine("per_class", table, weight=weight, group_by="g")
        assert (result["label"].to_list(), result.schema["tp"], result.schema["tn"]) == (
            ["a"],
            dtype,
            dtype,
        )


def test_float_weights_leave_no_speck_in_place_of_a_null(engine):
    result = engine("per_class", calls("aaa", "abc", w=[0.1, 0.2, 0.3]), weight="w")
    assert_has(result[0], tn=0, specificity=None, mcc=None)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"truth": [1], "prediction": [0.5]}, {}, "'prediction' holds 0.5"),
        ({"truth": [1], "prediction": [float("inf")]}, {}, "'prediction' holds inf"),
        ({"truth": ["1"], "prediction": [1]}, {}, "text but .*'prediction' holds numbers"),
        ({"truth": [True], "prediction": [2]}, {}, "booleans but .*numbers"),
        ({"truth": [["a"]], "prediction": [["a"]]}, {}, "multilabel_per_class"),
        ({"truth": [datetime.date(2020, 1, 1)], "prediction": ["a"]}, {}, "Labels are text"),
        ({"truth": ["Nucleus"], "prediction": ["nucleus"]}, {}, "'nucleus'.*'Nucleus'"),
        ({"truth": ["a"], "prediction": ["a "]}, {}, "'a '.*'a'"),
        ({"truth": ["01", "x"], "prediction": ["1.0", "x"]}, {}, "'1.0'.*'01'"),
        ({"truth": ["é"], "prediction": ["e\u0301"]}, {}, "not in the truth"),
        ({"w": [-1]}, {"weight": "w"}, "'w' holds -1"),
        ({"w": [float("nan")]}, {"weight": "w"}, "(?i)'w' holds .*nan"),
        # DuckDB 1 sums an infinity to NaN.
        (
            {"w": [float("inf")]},
            {"weight": "w"},
            "'w' holds inf" + "|'w' holds -?nan" * IS_DUCKDB_1,
        ),
        ({"w": pl.Series([None], dtype=pl.Int64)}, {"weight": "w"}, "'w' holds a null"),
        ({"w": ["1"]}, {"weight": "w"}, "'w' must hold numbers"),
        ({"f1": [1]}, {"group_by": "f1"}, "'f1' is named like a column of the result"),
        ({}, {"group_by": "fold"}, "fold"),
        ({}, {"labels": ["a", "a"]}, "once"),
        ({"truth": [1], "prediction": [1]}, {"labels": ["a"]}, "numbers"),
        ({}, {"zero_division": 2}, "zero.division"),
    ],
)
def test_refusals(engine, columns, options, message):
    with pytest.raises(lm.InputError, match=message):
        engine(
            "per_class", pl.DataFrame({"truth": ["a"], "prediction": ["a"], **columns}), **options
        )


def test_a_missing_column_lists_those_that_exist(python_engine):
    with pytest.raises(
        lm.InputError, match=r"no column 'obs'\. The columns are 'truth', 'prediction'"
    ):
        python_engine("summary", calls("a", "a"), "obs")


def test_near_misses_that_are_meant(engine):
    assert engine("per_class", calls("a", "A"), labels=["a", "A"]).height == 2
    assert engine("per_class", calls("aA", "Aa")).height == 2
    assert engine("per_class", calls("a-", "aA")).height == 1
