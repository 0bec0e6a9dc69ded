import itertools
import math
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import loc_metrics as lm
from engines import ENGINES, assert_same, cli_table, on_all_engines, sql
from probability_tables import bins_of, groups_of, probabilities

METRICS = ["log_loss", "brier", "d2_log_loss", "d2_brier", "ece", "top_k_accuracy"]
THREE = pl.DataFrame(
    {
        "truth": ["a", "b", "c", "c"],
        "a": [0.5, 0.4, 0.2, 0.1],
        "b": [0.3, 0.4, 0.6, 0.1],
        "c": [0.2, 0.2, 0.2, 0.8],
    }
)
ABC = ["a", "b", "c"]
BINARY = pl.DataFrame({"truth": [1, 0, 1, 0], "p": [0.8, 0.3, 0.4, 0.1]})
BINARY_LOSS = -math.log(0.8 * 0.7 * 0.4 * 0.9) / 4


def calibration_error(weights, is_right, scores, bins):
    place = bins_of(scores, bins)
    gaps = [weights[place == b] @ (is_right - scores.astype(float))[place == b] for b in set(place)]
    return np.abs(gaps).sum() / weights.sum()


def share_in_top(scores, true, k):
    """Over every order in which ties might be broken."""
    orders = itertools.permutations(range(len(scores)))
    return np.mean([true in sorted(order, key=lambda i: -scores[i])[:k] for order in orders])


def losses(weights, is_true, scores, is_exclusive):
    """Log loss and Brier score, as scikit-learn has them."""
    if is_exclusive:
        problems = [(is_true.argmax(axis=1), scores, list(range(scores.shape[1])))]
    else:
        problems = [(y.astype(int), p, [0, 1]) for y, p in zip(is_true.T, scores.T, strict=True)]
    return [
        np.mean([loss(y, p, sample_weight=weights, labels=labels) for y, p, labels in problems])
        for loss in (metrics.log_loss, metrics.brier_score_loss)
    ]


def summary_of(weights, is_true, scores, is_exclusive, bins, k):
    if not len(weights):
        return [0, *[None] * 6]
    found = losses(weights, is_true, scores, is_exclusive)
    shares = np.tile(np.average(is_true, 0, weights).clip(0, 1), (len(weights), 1))
    baselines = losses(weights, is_true, shares, is_exclusive)
    varies = (is_true != is_true[0]).any()
    d2 = [1 - loss / base if varies else None for loss, base in zip(found, baselines, strict=True)]
    if is_exclusive:
        true = is_true.argmax(axis=1)
        ece = calibration_error(weights, scores.argmax(axis=1) == true, scores.max(axis=1), bins)
        top = np.average(list(map(share_in_top, scores, true, itertools.repeat(k))), 0, weights)
    else:
        pairs = zip(is_true.T, scores.T, strict=True)
        ece, top = np.mean([calibration_error(weights, y, p, bins) for y, p in pairs]), None
    return [weights.sum(), *found, *d2, ece, top]


@given(probabilities(), st.integers(1, 5))
def test_the_summary_equals_scikit_learns(drawn, k):
    table, options, is_exclusive = drawn
    result = on_all_engines("probability_summary", table, "truth", top_k=k, **options)
    rows = result.select("n", *METRICS).rows()
    for row, group in zip(rows, groups_of(table, options), strict=True):
        expected = summary_of(*group, is_exclusive, options["bins"], k)
        # scikit-learn computes in Float32 where the scores are.
        close = 1e-5 if table["s0"].dtype == pl.Float32 else 1e-9
        expected = pytest.approx(np.array(expected, float), rel=close, abs=close, nan_ok=True)
        assert np.array(row, float) == expected


def test_the_published_example(engine, reference):
    table = pl.read_csv(reference / "yardstick/hpc_cv.csv")
    result = engine("probability_summary", table, "obs", ["VF", "F", "M", "L"])
    assert result.columns == ["n", *METRICS]
    expected = (3467, 0.802137, 0.421679, 0.289180, 0.325590, 0.071205, 0.906547)
    assert result.row(0) == pytest.approx(expected, abs=1e-6)
    for rows in (table, table.with_columns(obs=pl.col("obs") == "M")):
        result = engine("probability_summary", rows, "obs", "M")
        assert result.row(0)[1:3] == pytest.approx((0.297210, 0.086325), abs=1e-6)


def test_d2_is_scikit_learns(engine):
    result, scores = engine("probability_summary", THREE, "truth", ABC), THREE[ABC].to_numpy()
    truth = THREE["truth"].to_numpy()
    assert result["d2_log_loss"][0] == pytest.approx(metrics.d2_log_loss_score(truth, scores))
    assert result["d2_brier"][0] == pytest.approx(metrics.d2_brier_score(truth, scores))


def test_ties_share_the_kth_place_and_the_top_goes_to_the_first_label(engine):
    result = engine("probability_summary", THREE, "truth", ABC[::-1], top_k=1, bins=1)
    assert result.select("top_k_accuracy", "ece").row(0) == pytest.approx((2.5 / 4, 0.3 / 4))
    numbers = pl.DataFrame({"truth": ["9"], "10": [0.5], "9": [0.5]}).with_columns(
        pl.col("10", "9") - 0.1, **{"11": 0.2}
    )
    result = engine("probability_summary", numbers, "truth", ["10", "11", "9"])
    assert result["ece"][0] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("dtype", "bits"), [(pl.Float64, 52), (pl.Float32, 23), (pl.Int8, 52), (pl.Boolean, 52)]
)
def test_a_sure_mistake_is_clipped_by_the_scores_type(engine, dtype, bits):
    table = pl.DataFrame({"truth": [1, 0], "p": pl.Series([0, 1]).cast(dtype)})
    result = engine("probability_summary", table, "truth", "p")
    assert result.row(0)[1:3] == pytest.approx((bits * math.log(2), 1))


def test_vectors_and_joined_labels_give_the_plain_result(engine):
    expected = lm.probability_summary(THREE, "truth", ABC)
    vectors = THREE.select("truth", p=pl.concat_list("c", "a", "b"))
    assert_same(
        engine("probability_summary", vectors, "truth", "p", positions=list("cab")), expected
    )
    joined = THREE.with_columns(truth=pl.Series(["a;b", "", "c", "a"]), c=pl.lit(0.9))
    result = engine("probability_summary", joined, "truth", ABC, separators=";", labels=["a", "c"])
    expected = metrics.log_loss([1, 0, 0, 1, 0, 0, 1, 0], [*THREE["a"], *[0.9] * 4])
    assert result.select("n", "log_loss").row(0) == pytest.approx((4, expected))


def test_a_prefix_and_indicator_columns(python_engine):
    table = THREE.rename({name: f"p_{name}" for name in ABC})
    result = python_engine("probability_summary", table, prefix="p_")
    assert_same(result, lm.probability_summary(THREE, "truth", ABC))
    marked = table.with_columns((pl.col("truth") == name).alias(name) for name in ABC)
    lists = THREE.with_columns(pl.concat_list("truth"))
    result = python_engine("probability_summary", marked, ABC, prefix="p_")
    assert_same(result, lm.probability_summary(lists, "truth", ABC))


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("True", "False")])
def test_a_text_files_labels_find_their_columns(tmp_path, yes, no):
    table = BINARY.with_columns(
        pl.col("truth").replace_strict({1: yes, 0: no}), **{"1": "p", "0": 1 - pl.col("p")}
    )
    table.write_csv(path := tmp_path / "scores.csv", quote_style="never")
    for scores in ("p", "1", "0", "1,0"):
        result = cli_table("probability-summary", path, "--scores", scores)
        assert result["log_loss"][0] == pytest.approx(BINARY_LOSS)


def test_shards_of_one_class_each_add_up_on_other_processes(tmp_path):
    names = {"a": "[0,1]", "b": "[1,2)", "c": "more"}
    table = THREE.with_columns(pl.col("truth").replace(names)).rename(names)
    for place, part in enumerate([*table.partition_by("truth"), table.clear(1)]):
        part.write_parquet(tmp_path / f"{place}.parquet")
    with ProcessPoolExecutor(1, get_context("spawn")) as workers:
        for function in (lm.probability_summary, lm.calibration_curve):
            result = function(tmp_path, "truth", list(names.values()), executor=workers)
            assert_same(result, function(table, "truth", list(names.values())))
    assert_same(
        lm.probability_summary(table, "truth", list(names.values())),
        lm.probability_summary(THREE, "truth", ABC),
    )


def test_no_rows_and_one_class(engine):
    assert engine("probability_summary", BINARY[:0], "truth", "p").rows() == [(0, *[None] * 6)]
    result = engine("probability_summary", BINARY.filter(truth=0), "truth", "p")
    assert result.row(0)[2:] == pytest.approx((0.05, None, None, 0.2, None))


BOTH = pytest.mark.parametrize("name", ["probability_summary", "calibration_curve"])


@BOTH
def test_a_row_without_a_truth_needs_no_probabilities(engine, name):
    unlabelled = pl.DataFrame({"a": [None, math.inf, 0.1], "b": [math.nan, -1, 0.1], "c": 0.1})
    table = pl.concat([THREE, unlabelled], how="diagonal")
    assert_same(engine(name, table, "truth", ABC), engine(name, THREE, "truth", ABC))


@BOTH
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (80.0, "'c' holds 80.0, but a probability"),
        (-0.25, "'c' holds -0.25, but a probability"),
        (1.0002, "'c' holds 1.0002, but a probability"),
        (-0.0002, "'c' holds -0.0002, but a probability"),
        (math.inf, "'c' holds inf"),
        (math.nan, "'c' holds a null or NaN"),
        (None, "'c' holds a null or NaN"),
        (0.86, "sum to 1.06"),
        (0.74, "sum to 0.94"),
    ],
)
@pytest.mark.parametrize("engine", [ENGINES["parquet"], sql])
def test_what_is_no_probability_is_refused(engine, name, value, message):
    table = THREE.with_columns(c=pl.Series([0.2, 0.2, 0.2, value]))
    with pytest.raises(lm.InputError, match=message):
        engine(name, table, "truth", ABC)


@BOTH
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("scores", [["a"], ["a", "b"]])
def test_a_probability_just_outside_0_to_1_is_clipped(engine, name, dtype, scores):
    a = pl.Series([1.0001, -0.0001, 1.00002, 0.25], dtype=dtype)
    table = pl.DataFrame(
        {"truth": list("abba"), "a": a, "b": a.gather([1, 0, 1, 3]).scatter(3, 0.75)}
    )
    clipped = table.with_columns(pl.col("a", "b").clip(0, 1))
    assert_same(engine(name, table, "truth", scores), getattr(lm, name)(clipped, "truth", scores))


def test_sums_near_1_are_not_rescaled(engine):
    table = pl.DataFrame({"truth": ["a", "a"], "a": [0.5, 0.5], "b": [0.45, 0.55]})
    result = engine("probability_summary", table, "truth", ["a", "b"])
    assert result["log_loss"][0] == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        ("abcd", {}, "holds 'd', for which there is no score column"),
        ("abcd", {"labels": ABC}, "holds 'd', for which there is no score column"),
        ("abcc", {"labels": ["a", "b"]}, "must name every score column"),
        ("abcc", {"labels": ["d"]}, "names 'd', for which there is no score column"),
        ("xyxy", {"scores": {"a": "a"}}, "scores are for 'a', but column 'truth' holds 'x'"),
        (["a|b", *ABC], {}, "separators"),
        ("abcc", {"top_k": 0}, "top_k=? must be a whole number"),
        ("abcc", {"bins": 0}, "bins=? must be a whole number"),
        ("abcc", {"bins": 10**6}, "bins=? must be a whole number"),
        ("abcc", {"bins": 2.5}, "bins=? must be a whole number"),
    ],
)
@pytest.mark.parametrize("engine", [ENGINES["frame"], sql])
def test_mistakes_are_refused(engine, truth, options, message):
    table = THREE.with_columns(truth=pl.Series(list(truth)))
    with pytest.raises(lm.InputError, match=message):
        engine("probability_summary", table, "truth", **{"scores": ABC} | options)


def test_a_class_that_never_occurs_is_scored_if_it_is_listed(engine):
    result = engine("probability_summary", THREE, "truth", {"z": "a"}, labels=["z"])
    assert result["log_loss"][0] == pytest.approx(-math.log(0.5 * 0.6 * 0.8 * 0.9) / 4)


def test_a_lone_column_that_is_named_like_a_number():
    table = BINARY.rename({"p": "2"})
    with pytest.raises(lm.InputError, match="Map labels to columns"):
        lm.probability_summary(table, "truth", "2")
    third = table.with_columns(truth=pl.Series([2, 1, 2, 0]))
    for result in (
        lm.probability_summary(table, "truth", {1: "2"}),
        lm.probability_summary(third, "truth", "2"),
    ):
        assert result["log_loss"][0] == pytest.approx(BINARY_LOSS)
