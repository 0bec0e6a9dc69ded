"""Ordinary mistakes with labels are refused, and tables that only look like them pass."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import loc_metrics as lm
from engines import assert_same, connection, sql
from loc_metrics.core.labels import refuse_fractions
from tables import assert_has, calls


def sides(truth, prediction):
    return pl.DataFrame({"truth": truth, "prediction": prediction})


@pytest.mark.parametrize(
    ("truth", "prediction", "message"),
    [
        (["Nucleus", "Golgi"], ["0", "1"], "share no label"),
        (["Nucleus", "Cytosol"], ["NUC", "CYT"], "share no label"),
        ([1, 2], [3, 4], "share no label"),
        (["True", "False"], ["1", "1"], "'1'.*'True'"),
        (["Golgi", "golgi"], ["Golgi", "Golgi"], "'golgi', which is never predicted"),
        (["Golgi", "Golgi."], ["Golgi", "Golgi"], "never predicted"),
        (["ER", "ＥＲ"], ["ER", "ER"], "never predicted"),
        (["Cell wall"], ["Cell\xa0 wall"], "not in the truth"),
        (["a", "a ", "b"], ["b", "b", "b"], "never predicted"),
        (["a|b", "a", "b"], ["a", "a", "b"], r"'truth' holds 'a\|b'.*separators"),
        (["a", "b"], ["a", "b; a"], "'prediction' holds 'b; a'.*';'"),
        (["x, y|b", "x, y"], ["b", "b"], r"name '\|'"),
        (["['a', 'b']", "c"], ["c", "c"], "multilabel.summary"),
        (["[1, 2]", "[3]"], ["[2, 1]", "[3]"], "multilabel.summary"),
    ],
)
def test_refused_unless_labels_are_given(engine, truth, prediction, message):
    table = sides(truth, prediction)
    with pytest.raises(lm.InputError, match=message):
        engine("summary", table)
    assert_has(engine("summary", table, labels=truth[:1]), n=len(truth))


@pytest.mark.parametrize(
    ("truth", "prediction", "accuracy"),
    [
        (["a", "b"], ["b", "a"], 0),
        (["a", "b"], ["z", "z"], 0),
        (["a", "A"], ["A", "a"], 0),
        (["None", "a"], ["None", "a"], 1),
        (["Nucleus, inner", "Nucleus"], ["Nucleus", "Nucleus"], 0.5),
        (["[0,10]", "(10,20]"], ["[0,10]", "(10,20]"], 1),
        (["[CLS]", "[SEP]"], ["[CLS]", "[CLS]"], 0.5),
        (["a", None, None], ["a", "a|a", "A"], 1),
    ],
)
def test_tables_that_are_meant(engine, truth, prediction, accuracy):
    assert_has(engine("summary", sides(truth, prediction)), accuracy=accuracy)


@pytest.mark.parametrize(
    ("truth", "prediction"),
    [([True, False], [1, 0]), ([True, False], [1.0, 0.0]), ([1, 0], [True, False])],
)
def test_booleans_are_0_and_1_in_the_type_of_the_truth(engine, truth, prediction):
    for labels in (None, [0, 1], [False, True]):
        result = engine("per_class", sides(truth, prediction), labels=labels)
        assert result.select("label", "tp").rows() == [(0, 1), (1, 1)]
        assert type(result["label"][0]) is type(truth[0])
    result = engine("multilabel_per_class", sides([truth[:1]], [prediction[:1]]))
    assert (result["tp"].item(), type(result["label"].item())) == (1, type(truth[0]))


def test_booleans_against_other_numbers_are_refused(engine):
    with pytest.raises(lm.InputError, match=r"numbers but .*booleans"):
        engine("summary", sides([1, 2], [True, False]))


VECTORS = sides([[1, 0, 0], [0, 1, 1], None], [[0, 1, 1], [1, 0, 0], [1, 1, 1]])


@pytest.mark.parametrize(
    "table",
    [
        VECTORS,
        VECTORS.cast(pl.List(pl.Boolean)),
        VECTORS.drop_nulls().cast(pl.Array(pl.Float32, 3)),
        pytest.param(
            VECTORS.cast(pl.Array(pl.Float32, 3)),
            marks=pytest.mark.skipif(pa.cpp_version_info < (26,), reason="null Arrays in Parquet"),
        ),
        sides(["[1 0 0]", "[0 1 1]"], ["[0, 1, 1]", "[1.0, 0.0, 0.0]"]),
    ],
)
def test_0_1_vectors_need_positions(engine, table):
    with pytest.raises(lm.InputError, match=r"length 3.*positions"):
        engine("multilabel_summary", table)
    assert_has(engine("multilabel_summary", table, positions=list("abc")), micro_f1=0, n=2)


def test_vectors_on_one_side_and_sets_of_0_and_1(engine):
    with pytest.raises(lm.InputError, match="'prediction' holds 0/1 vectors"):
        engine("multilabel_summary", sides([[2], [0]], [[0, 0, 1], [1, 0, 0]]), labels=[0, 1])
    # The first file alone would pass for vectors.
    assert_has(engine("multilabel_summary", sides([[0, 1], [1]], [[0, 1], [0]])), exact_match=0.5)


@pytest.mark.parametrize(
    ("vector", "positions"), [([1, 0], "abc"), ([1, 2], "ab"), ([1, None], "ab"), ([1, 0], "aa")]
)
def test_vectors_that_do_not_fit_the_positions(engine, vector, positions):
    with pytest.raises(lm.InputError, match=r"positions|indicator"):
        engine("multilabel_summary", sides([vector], [vector]), positions=list(positions))


@pytest.mark.parametrize(
    "write",
    [
        repr,
        json.dumps,
        lambda labels: repr(tuple(labels)),
        lambda labels: repr(set(labels)),
        lambda labels: str(np.array(labels)),
        lambda labels: repr(list(np.array(labels))),
    ],
)
@pytest.mark.parametrize("separators", [None, ","])
def test_lists_written_as_text(engine, write, separators):
    odd = ["it's", 'a "b", [c]', "'\"", "é\\x41\\", "😀\xadx", "None"]
    lists = sides([["a", "b"], odd, [], ["a"]], [["b", "a"], odd[1:], ["b"], []])
    texts = sides(*([write(row) for row in side.to_list()] for side in lists))
    found = engine("multilabel_per_class", texts, separators=separators)
    assert_same(found, lm.multilabel_per_class(lists))


@pytest.mark.parametrize("text", ["[a, b]", 'c("a", "b")', "{a,b}", "[0 1 ... 1, 0]"])
def test_lists_in_other_styles_are_not_cut_apart(engine, text):
    with pytest.raises(lm.InputError, match="part of a list"):
        engine("multilabel_summary", sides([text], [text]), separators=",")


def test_a_separator_that_was_left_out(engine):
    with pytest.raises(lm.InputError, match=r"name ';' in (--)?separators"):
        engine("multilabel_summary", sides(["a|b"], ["a;b"]), separators="|")


def test_fractions_are_refused_from_one_batch():
    refuse_fractions("p", pa.array([1.0, None, float("nan")]))
    for column in (pa.array([1, None, 0.25], pa.float32()), pa.array([[1.0], None, [0.25]])):
        with pytest.raises(lm.InputError, match=r"'p' holds 0\.25"):
            refuse_fractions("p", column)


def test_lists_as_group_keys_keep_their_order_and_repeats(engine):
    keys = [["a", "b"], ["b", "a"], ["a", "a", "b"], ["a", "b"], [], None]
    found = engine("summary", calls("a" * 6, "a" * 6, g=keys), group_by="g").select("g", "n")
    assert found.rows() == [([], 1), (keys[2], 1), (keys[0], 2), (keys[1], 1), (None, 1)]


@pytest.mark.parametrize("keys", [[b"a", b"\xff"], [datetime.timedelta(1), datetime.timedelta(2)]])
def test_bytes_and_durations_as_group_keys(keys):
    found = lm.summary(calls("aaa", "aaa", g=[*keys, keys[1]]), group_by="g")
    assert found.select("g", "n").rows() == [(keys[0], 1), (keys[1], 2)]


@pytest.mark.parametrize(
    "key",
    [
        pd.PeriodIndex(["2020-01"], freq="M").array,
        pd.IntervalIndex.from_breaks([0, 1]).array,
        pa.array([(1, 0, 0)], pa.month_day_nano_interval()),
        pa.array([1], pa.decimal256(50)),
    ],
)
def test_group_keys_that_a_result_cannot_hold(key):
    with pytest.raises(lm.InputError, match="Cast it to text"):
        lm.summary(pa.table({"truth": ["a"], "prediction": ["a"], "g": key}), group_by="g")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("truth,prediction", "header is repeated"),
        ("Total,", "a total or a note"),
        ("Source: lab,", "a total or a note"),
        ("NA,a", "'truth' holds 'NA'.*nullstr := 'NA'"),
        ("a,#N/A", "'prediction' holds '#N/A'"),
        ("a,\\N", "missing value"),
        ("a,None", "missing value"),
    ],
)
def test_macros_refuse_what_is_no_row_of_a_text_file(tmp_path, line, message):
    (path := tmp_path / "a.csv").write_text(f"truth,prediction\na,a\nb,a\n{line}\n")
    with pytest.raises(lm.InputError, match=message):
        sql("summary", str(path))


def test_macros_take_markers_that_are_meant(tmp_path):
    (path := tmp_path / "a.csv").write_text("truth,prediction\nNone,None\nNA,a\nTotal,Total\n")
    assert_has(sql("summary", str(path), labels=["NA"]), n=3)
    query = f"WITH t AS (FROM read_csv('{path}', nullstr := 'NA')) SELECT n FROM loc_summary('t')"
    assert connection().sql(query).fetchall() == [(2,)]
    assert_has(sql("summary", sides(["NA", "Total"], ["NA", "NA"])), n=2)
