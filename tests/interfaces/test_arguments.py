"""The arguments that many functions share work in each of them."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same
from tables import COUNTED, counted_options

ROWS = lm.example(600)
PLACES = sorted(ROWS.columns[5:])
TOP = ROWS.with_columns(prediction=lm.top_label(PLACES), score=pl.max_horizontal(PLACES))


def takes(name):
    return inspect.signature(getattr(lm, name)).parameters


@pytest.mark.parametrize("name", COUNTED)
def test_columns_of_other_names(name):
    renamed = {
        role: f"my {role}" for role in ("truth", "prediction", "score") if role in takes(name)
    }
    function, options = getattr(lm, name), counted_options(name, PLACES)
    assert_same(function(ROWS.rename(renamed), **renamed, **options), function(ROWS, **options))


@pytest.mark.parametrize("name", [name for name in COUNTED if not name.startswith("multilabel")])
def test_prefixed_columns_and_vectors(name):
    function = getattr(lm, name)
    expected = function(TOP, **counted_options(name, PLACES))
    prefixed = ROWS.select("truth", pl.col(PLACES).name.prefix("p_"))
    assert_same(function(prefixed, prefix="p_"), expected)
    vectors = ROWS.select("truth", p=pl.concat_list(PLACES[::-1]))
    assert_same(function(vectors, scores="p", positions=PLACES[::-1]), expected)


@pytest.mark.parametrize("name", [name for name in COUNTED if "separators" in takes(name)])
def test_joined_labels_are_lists(name):
    function, options = getattr(lm, name), counted_options(name, PLACES) | {"separators": "|"}
    joined = ROWS.with_columns(pl.col("truth") + "|Nucleus")
    lists = joined.with_columns(pl.col("truth").str.split("|"))
    assert_same(function(joined, **options), function(lists, **options))


def test_the_search_for_weak_slices(tmp_path):
    rows = pl.DataFrame({"x": range(1000), "truth": "a"}).with_columns(
        p_a=pl.when(pl.col("x") < 500).then(0.9).otherwise(0.1), p_b=0.5
    )
    rows.with_columns(p=pl.concat_list("p_b", "p_a")).write_parquet(path := tmp_path / "in.parquet")
    with ThreadPoolExecutor(2) as pool:
        for shape in ({"prefix": "p_"}, {"scores": "p", "positions": ["b", "a"]}):
            found = lm.weak_slices(path, by="x", bins=2, executor=pool, **shape)
            assert found.select("slice", "n", "estimate").rows() == [("x >= 500", 500, 0)]


def test_cafa_on_an_executor_and_by_group():
    calls = ROWS.select("model", "protein", "score", term="prediction").drop_nulls()
    truth = ROWS.select("protein", term="truth").drop_nulls()
    with ThreadPoolExecutor(2) as pool:
        for function, options in ((lm.cafa_curve, {}), (lm.cafa_score, {"measure": "fmax"})):
            expected = function(calls, truth, None, **options)
            assert_same(function(calls, truth, None, executor=pool, **options), expected)
    page = lm.cafa_report(calls, truth, None, title="Round 2", level=0.8, resamples=50)
    assert ">Round 2</h1>" in page
    assert "80% interval" in page
    tree = pl.DataFrame(
        {"term": ["a", "b"], "parent": [None, "a"], "namespace": "n", "live_term": ["a", "b"]}
    )
    pairs = pl.DataFrame({"lab": [1, 2], "protein": "P", "term": ["a", "b"]})
    found = lm.propagate(pairs, tree, group_by="lab")
    assert found.select("lab", "term").rows() == [(1, "a"), (2, "a"), (2, "b")]


def test_readers_take_a_spreadsheets_dialect(tmp_path):
    (path := tmp_path / "pairs.txt").write_text("GO:1;0,5\n")
    assert lm.read_information(path, separator=";", decimal_comma=True).rows() == [("GO:1", 0.5)]
    path.write_text("P;GO:1\n")
    assert lm.read_annotations(path, separator=";").rows() == [("P", "GO:1")]


def test_the_example_follows_its_seed():
    assert lm.example(30, seed=5).equals(lm.example(30, seed=5))
    assert not lm.example(30, seed=5).equals(lm.example(30))
