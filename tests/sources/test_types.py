"""A column has one type for the whole input, whatever the order of its files and rows."""

import datetime as dt
from decimal import Decimal
from itertools import permutations

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import loc_metrics as lm
from engines import assert_same, cli, cli_table
from loc_metrics.core.common_types import common_type, stacked, widened
from loc_metrics.sources import open_source, spelling
from loc_metrics.sources.reshaped import reshaped
from tables import assert_has

NOON = dt.datetime(2024, 3, 3, 12)
WRITERS = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson"}


@pytest.fixture
def in_any_order(tmp_path):
    """The frames as files, listed in each order."""

    def write(*frames, ending="parquet"):
        paths = [tmp_path / f"{number}.{ending}" for number in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            getattr(frame, WRITERS[ending])(path)
        return [list(order) for order in permutations(paths)]

    return write


def rows_with(values, dtype=None, prediction="a"):
    table = pl.DataFrame({"x": pl.Series(values, dtype=dtype)})
    return table.with_columns(truth=pl.lit("a"), prediction=pl.lit(prediction))


@pytest.mark.parametrize(
    ("parts", "dtype", "values"),
    [
        ([([1], pl.Int8), ([300], pl.Int16)], pl.Int16, [1, 300]),
        ([([1], pl.Int64), ([1.5], pl.Float64), ([None], pl.Null)], pl.Float64, [1, 1.5, None]),
        ([([True], pl.Boolean), ([0], pl.Int32)], pl.Int32, [0, 1]),
        ([([0.7], pl.Float32), ([0.75], pl.Float64)], pl.Float64, [0.7, 0.75]),
        ([([Decimal("0.7")], pl.Decimal(3, 1)), ([1.0], pl.Float64)], pl.Float64, [0.7, 1]),
        ([([Decimal(2)], pl.Decimal(5, 0)), ([1], pl.Int64)], pl.Decimal(38, 0), [1, 2]),
        ([(["a"], pl.Categorical), (["b"], pl.String)], pl.String, ["a", "b"]),
        ([(["a"], pl.String), ([None], pl.Float64)], pl.String, ["a", None]),
        ([(["a"], pl.String), ([float("nan")], pl.Float64)], pl.String, ["a", None]),
        (
            [([NOON], pl.Datetime("us")), ([NOON.replace(hour=13)], pl.Datetime("ns"))],
            pl.Datetime("ns"),
            [NOON, NOON.replace(hour=13)],
        ),
        (
            [([NOON.date()], pl.Date), ([NOON], pl.Datetime("us"))],
            pl.Datetime("us"),
            [NOON.replace(hour=0), NOON],
        ),
    ],
)
def test_files_of_several_types_give_the_widest(in_any_order, parts, dtype, values):
    expected = pl.Series("x", values, dtype)
    for paths in in_any_order(*(rows_with(*part) for part in parts)):
        source = open_source(paths)
        found = [
            lm.summary(paths, group_by="x"),
            lm.summary(paths, group_by=pl.coalesce("x")),
            lm.summary(reshaped(source, settled=["x"]), group_by="x"),
            source.read(["x"]),
            source.lazy(["x"]).collect(),
        ]
        assert source.types(["x"])["x"] == dtype
        for table in found:
            assert table["x"].sort(nulls_last=True).equals(expected, check_dtypes=True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pl.Series([1]), pl.Series(["1"])),
        (pl.Series([2**53 + 1]), pl.Series([0.5])),
        (pl.Series([NOON]), pl.Series([NOON.replace(tzinfo=dt.UTC)])),
        (pl.Series([NOON.replace(year=9999)]), pl.Series([NOON], dtype=pl.Datetime("ns"))),
    ],
)
def test_files_that_no_type_holds_are_refused(in_any_order, first, second):
    for paths in in_any_order(rows_with(first), rows_with(second)):
        for group in ("x", pl.coalesce("x")):
            with pytest.raises(lm.InputError, match=r"(?s)\.parquet.*one type"):
                lm.summary(paths, group_by=group)


def test_lists_and_structs_widen_inside():
    first = pl.DataFrame({"v": [[0, 1], None], "s": [{"a": 1}, None]})
    second = pl.DataFrame({"v": [[0.4, 0.6]], "s": [{"a": 0.5, "b": "x"}]})
    assert stacked([first, second]).rows() == [
        ([0, 1], {"a": 1, "b": None}),
        (None, None),
        ([0.4, 0.6], {"a": 0.5, "b": "x"}),
    ]
    assert common_type([pl.Array(pl.Int8, 2), pl.Array(pl.Float32, 2)]) == pl.Array(pl.Float32, 2)
    assert common_type([pl.List(pl.String), pl.List(pl.Int8)]) is None
    assert widened(pl.Series([1.0, 10.0, 1.5]), pl.String).to_list() == ["1", "10", "1.5"]


@pytest.mark.parametrize("ending", WRITERS)
def test_expressions_see_a_late_fraction(in_any_order, ending):
    whole, late = rows_with([1, 2] * 6000), rows_with([1.5, 1.0], prediction="b")
    for paths in in_any_order(whole, late, ending=ending):
        found = lm.summary(paths, group_by=pl.col("x") * 1)
        assert found.select("x", "n").rows() == [(1, 6001), (1.5, 1), (2, 6000)]
        found = lm.summary(paths, group_by=pl.col("x").cast(pl.String))
        assert found["x"].to_list() == ["1.0", "1.5", "2.0"]


@pytest.mark.parametrize(
    ("fields", "dtype"),
    [
        ("3.1 3.10", pl.String),
        ("3.9 3.10 3.11", pl.String),
        ("0.1 0.10", pl.String),
        ("2139 02139", pl.String),
        ("NA", pl.String),
        ("0.50 0.55 1.00", pl.Float64),
        ("0.9 0.80", pl.Float64),
        ("9.5 10.50", pl.Float64),
        ("0.5 0.50 0.123456", pl.Float64),
        ("1 1.0 NA", pl.Float64),
        ("NaN", pl.Float64),
        ("1 -2 null", pl.Int64),
        ("True 0 1", pl.Boolean),
        ("2024-03-03 2024-03-03T12:00", pl.Datetime("us")),
    ],
)
def test_the_type_of_text_is_that_of_all_its_rows(save, fields, dtype):
    for first, *others in permutations(fields.split()):
        path = save("x,y\n" + f"{first},0\n" * 10_001 + "".join(f"{x},0\n" for x in others))
        source = open_source(path)
        assert source.types(["x"])["x"] == dtype == source.lazy(["x"]).collect()["x"].dtype


FIELDS = ["1", "0", "2", "07", "1.5", "1.50", "1.0", "1e3", "true", "NA", "x", "2024-03-03"]


@given(st.lists(st.lists(st.sampled_from(FIELDS), min_size=1, max_size=4), min_size=1, max_size=3))
def test_the_telling_fields_of_batches_give_the_type_of_all_fields(batches):
    telling = set().union(*(spelling.telling_fields(pl.Series(batch), False) for batch in batches))
    every = [field for batch in batches for field in batch]
    assert spelling.type_of_fields(telling, False) == spelling.type_of_fields(every, False)


def test_versions_are_kept_apart_by_a_filter(save):
    path = save("v,truth,prediction\n" + "3.1,a,a\n" * 10_001 + "3.10,a,b\n")
    assert_has(cli_table("summary", path, "--where", "v = '3.10'"), n=1, accuracy=0)
    kept = lm.summary(reshaped(open_source(path), where=pl.col("v") == "3.1"), group_by="v")
    assert kept["v"].to_list() == ["3.1"]
    with pytest.raises(lm.InputError, match=r"'3\.10' beside '3\.1'"):
        lm.summary(path, group_by=pl.col("v") > 3)


def test_a_decimal_comma_is_named_as_the_cause(save):
    path, is_high = save("x;truth;prediction\n0,25;a;a\n0,75;a;b\n"), pl.col("x") > 0.5
    with pytest.raises(lm.InputError, match="decimal_comma="):
        lm.summary(path, group_by=is_high)
    found = lm.summary(lm.files(path, decimal_comma=True), group_by=is_high)
    assert found["accuracy"].to_list() == [1, 0]


def test_a_filter_on_the_truth_does_not_type_it_apart_from_the_prediction(save):
    path = save("truth,prediction\n1,1\n2,other\n3,3\n")
    found = lm.confusion_matrix(reshaped(open_source(path), where=pl.col("truth") < 3))
    assert found.rows() == [("1", "1", 1), ("2", "other", 1)]


@pytest.mark.parametrize("ending", WRITERS)
def test_a_column_that_is_empty_for_12000_rows(in_any_order, ending):
    empty, filled = rows_with([None] * 12_000), rows_with([0.4, 0.6, 0.7])
    for paths in in_any_order(empty, filled, ending=ending):
        assert_has(cli_table("summary", *paths, "--where", "x > 0.5"), n=2)
        assert lm.summary(paths, group_by=pl.col("x") > 0.5)["n"].to_list() == [1, 2, 12_000]


def test_an_expression_across_rows_sees_all_files_and_the_same_labels(save):
    paths = [
        save("x,truth,prediction\n1,1,1\n2,2,other\n"),
        save("x,truth,prediction\n9,1,2\n", "b.csv"),
    ]
    found = lm.summary(paths, group_by=pl.col("x") > pl.col("x").mean())
    assert found.select("x", "n", "accuracy").rows() == [(False, 2, 0.5), (True, 1, 0)]
    with pytest.raises(lm.InputError, match="holds 'NA'"):
        lm.summary(save("x,truth,prediction\n1,a,NA\n"), group_by=pl.col("x").rank())


def test_a_value_that_an_expression_fails_on_is_refused(save):
    with pytest.raises(lm.InputError, match=r"table\.csv.*does not fit.*old"):
        lm.summary(save("x,truth,prediction\nold,a,a\n"), group_by=pl.col("x").cast(pl.Int64))


LABEL_TYPES = [pl.Boolean, pl.Int8, pl.Float64, pl.Decimal(5, 0)]


@pytest.mark.parametrize(("first", "second"), list(permutations(LABEL_TYPES, 2)))
def test_booleans_and_numbers_are_the_same_labels(in_any_order, first, second):
    plain = pl.DataFrame({"truth": [0, 1, 1, 0], "old": [0, 1, 0, 1], "new": [0, 1, 1, 1]})
    models = plain.cast({"old": first, "new": second})
    expected = lm.per_class(plain, prediction=["old", "new"])
    ((path,),), ((text,),) = in_any_order(models), in_any_order(models, ending="csv")
    for data in (models, models.lazy(), models.to_arrow(), path, text):
        found = lm.per_class(data, prediction=["old", "new"]).lazy().collect()
        assert_same(found, expected, check_dtypes=False)
    for paths in in_any_order(plain[:2].cast(first), plain[2:].cast(second)):
        found = lm.per_class(paths, prediction="old")
        assert_same(found, lm.per_class(plain, prediction="old"), check_dtypes=False)


def test_a_model_of_text_beside_one_of_numbers_is_refused_by_name(in_any_order):
    models = pl.DataFrame({"truth": ["1"], "old": ["1"], "new": [1]})
    for data in (models, *in_any_order(models)):
        with pytest.raises(lm.InputError, match=r"'old'.*'new'"):
            lm.summary(data, prediction=["old", "new"])


def test_a_float32_score_passes_its_threshold_beside_a_float64(in_any_order):
    wide = pl.DataFrame({"truth": [1], "p": [0.7]})
    narrow = wide.cast({"p": pl.Float32})
    for paths in in_any_order(narrow, wide):
        assert_has(lm.summary(paths, scores="p", threshold=0.7), accuracy=1)
        assert_has(lm.summary(paths, prediction=pl.col("p") >= 0.7), accuracy=1)
        curve = lm.threshold_curve(paths, scores="p", thresholds=[0.7])
        assert curve["tp"].to_list() == [2]
    models = narrow.with_columns(q=0.7, old=1, new=1)
    options = {"prediction": ["old", "new"], "score": ["p", "q"], "thresholds": [0.7]}
    for data in (models, models.to_arrow()):
        assert lm.coverage_curve(data, **options)["coverage"].to_list() == [1, 1]


def test_whole_vectors_do_not_truncate_those_of_another_file(in_any_order):
    whole = pl.DataFrame({"truth": [1], "p": [[0, 1]]})
    fractions = pl.DataFrame({"truth": [0, 1], "p": [[0.6, 0.4], [0.4, 0.6]]})
    for ending in ("parquet", "jsonl"):
        for paths in in_any_order(whole, fractions, ending=ending):
            assert lm.auc(paths, scores="p")["roc_auc"].to_list() == [1, 1]


@pytest.mark.parametrize("missing", ["", "NaN", "NA", "null"])
def test_a_truth_of_nothing_but_missing_values(save, missing):
    path = save(f"truth,p,prediction\n{missing},0.2,0\n{missing},0.7,1\n")
    assert_has(lm.summary(path), n=0, unlabelled=2)
    assert_has(lm.summary(path, scores="p", threshold=0.5), n=0)
    assert_has(lm.auc(path, scores="p"), label=1, roc_auc=None)


def test_na_alone_is_a_class_if_it_is_listed(save):
    path = save("truth,prediction\nNA,NA\n")
    assert_has(lm.summary(path, labels=["EU", "NA"]), accuracy=1)


def test_a_partition_has_the_type_of_all_its_folders(save, tmp_path):
    for folder in ("g=1", "g=01"):
        save("truth,prediction\na,a\n", f"rows/{folder}/a.csv")
    result = tmp_path / "result.parquet"
    cli("summary", tmp_path / "rows", "--where", "g = '1'", "--group-by", "g", "-o", result)
    assert pl.read_parquet(result)["g"].to_list() == ["1"]
    source = open_source(tmp_path / "rows")
    assert sorted(source.partition_values(["g", "truth"])["g"]) == ["01", "1"]


def test_a_file_that_changes_between_the_scans_of_a_call_is_refused(save):
    path = save("x,truth,prediction\n1,a,a\n")
    filtered = reshaped(lm.files(path), where=pl.col("x") > 0)
    save("x,truth,prediction\n0.5,a,b\n")
    with pytest.raises(lm.InputError, match="changed while it was read"):
        lm.summary(filtered)


def test_any_source_is_a_lazy_scan(in_any_order):
    table = pl.DataFrame({"id": range(9), "g": list("abcabcabc"), "x": np.arange(9) / 2})
    stream = pa.RecordBatchReader.from_stream(table)
    relation = duckdb.connect().from_arrow(table.to_arrow())
    files = [in_any_order(table[:4], table[4:], ending=ending)[0] for ending in WRITERS]
    for data in (table, table.to_pandas(), stream, relation, *files):
        source = reshaped(open_source(data), {"y": pl.col("x") * 2}, where=pl.col("id") > 1)
        plan = source.lazy(["g", "y"])
        assert plan.filter(g="a").collect().rows() == [("a", 3), ("a", 6)]
        assert plan.head(2).collect()["y"].to_list() == [2, 3]
        assert plan.select(pl.len()).collect().item() == 7


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_a_refusal_in_a_lazy_scan_keeps_its_type(save, engine):
    plan = open_source(save("id,truth\n1,a\n2,NA\n")).lazy(["id", "truth"], labels=["truth"])
    for query in (plan, plan.filter(id=1), plan.select(pl.len()), plan.join(plan, "id")):
        with pytest.raises(lm.InputError, match="holds 'NA'"):
            query.collect(engine=engine)


def test_a_pandas_column_of_objects_has_the_type_of_all_its_rows():
    frame = rows_with([0] * 10_002).to_pandas()
    frame["x"] = pd.Series([1] * 10_001 + [1.5], dtype=object)
    assert lm.summary(frame, group_by=pl.col("x") * 1)["x"].to_list() == [1, 1.5]


def test_a_mapping_of_arrays_is_a_table():
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 3, 50), random.dirichlet([1, 1, 1], 50)
    expected = metrics.roc_auc_score(truth, scores, multi_class="ovr", average=None)
    for y, p in (
        (truth, scores),
        (truth.tolist(), scores.tolist()),
        (pd.Series(truth, index=range(50, 0, -1)), pd.DataFrame(scores)),
        (pl.Series(truth), np.asfortranarray(scores)),
        (pa.array(truth), list(scores)),
    ):
        assert lm.auc({"truth": y, "p": p}, scores="p")["roc_auc"].to_list() == pytest.approx(
            expected
        )
    labels = {"truth": np.array(["a", np.nan], object), "prediction": np.array(["a", "b"])}
    assert_has(lm.summary(labels), n=1, unlabelled=1)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ([1], "same number of rows.*'truth' has 1"),
        ("ab", "a list or an array"),
        ({0, 1}, "a list or an array"),
        (np.zeros((2, 2, 2)), "a value or a vector"),
        ([1, "a"], "values of one type"),
    ],
)
def test_a_mapping_that_is_no_table_is_refused(truth, message):
    with pytest.raises(lm.InputError, match=message):
        lm.summary({"truth": truth, "prediction": [0, 1]})


@pytest.mark.parametrize(
    "spellings",
    [("1", "1.0", "1.5"), ("2024-03-01 01:00:00", "2024-03-01T01:00:00.000", "2024-03-02")],
)
def test_a_group_that_text_files_write_in_two_ways_is_one_group(tmp_path, spellings):
    for number, group in enumerate(spellings):
        (tmp_path / f"{number}.csv").write_text(f"g,truth,prediction\n{group},a,a\n")
    assert lm.summary(tmp_path, group_by="g")["n"].to_list() == [2, 1]
