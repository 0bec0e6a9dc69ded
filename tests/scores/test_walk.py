"""Exact results do not depend on how the rows are cut into ranges, or on where they wait."""

import errno
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import loc_metrics as lm
from engines import assert_same, lazy, parquet
from loc_metrics.core.ordering import thresholds_passed
from loc_metrics.counting import stores
from loc_metrics.scores import walk
from small_pieces import in_few_rows, shrink

SCORE = pl.col("score")
SHAPES = {
    "uniform": SCORE,
    "crowded": 1 - SCORE**40,
    "tied": SCORE.round(1).cast(pl.Float32),
    "mostly 0": SCORE * (SCORE > 0.8),
    "infinite": ((SCORE.round(2) - 0.5) / (SCORE.round(1) * 10 % 2)).fill_nan(0),
    "integer": (SCORE * 400).clip(0, 255).cast(pl.UInt8),
    "large": (SCORE * 1000).cast(pl.Int64) - 2**62,
    "constant": SCORE * 0,
}
BY_CLASS = {"truth": "truth", "scores": {0: "score", 1: "other"}, "labels": [1, 0]}
EXACT = {
    "auc": BY_CLASS | {"max_fpr": 0.4},
    "auc_summary": BY_CLASS | {"zero_division": 1},
    "best_threshold": BY_CLASS | {"maximize": "mcc", "min_recall": 0.2},
    "threshold_curve": BY_CLASS,
    "macro_roc_curve": BY_CLASS,
    "coverage_curve": {"labels": [0, 2]},
    "coverage_summary": {},
    "precision_at_coverage": {"coverage": [0.01, 0.5, 0.9, 1]},
    "coverage_at_precision": {"precision": [0.5, 0.7, 0.95]},
}
GRID = {"thresholds": [0.1, 0.5, 0.7, 0.9]}
ONE_CLASS = {"truth": "truth", "scores": {0: "score"}}
BINNED = [
    ("threshold_curve", BY_CLASS | GRID),
    ("macro_roc_curve", BY_CLASS | GRID),
    ("coverage_curve", GRID),
    *(("calibration_curve", ONE_CLASS | {"bins": bins}) for bins in (4, "quantile", "isotonic")),
    *(("probability_summary", ONE_CLASS | {"bins": bins}) for bins in ([0.1, 0.7], "quantile")),
]


def synthetic(rows, shape="uniform"):
    """Group 0 has half of the rows, many groups are tiny, and group 2 has no truth."""
    random = np.random.default_rng(rows)
    truth, score, other = random.integers(0, 3, rows), *random.random((2, rows))
    is_right = random.random(rows) < score
    table = pl.DataFrame(
        {
            "g": (1 / random.random(rows) - 1).clip(0, 40).astype(int),
            "truth": truth,
            "prediction": np.where(is_right, truth, random.integers(0, 4, rows)),
            "score": np.where(truth == 0, score**0.5, score),
            "other": other,
            "w": random.integers(0, 4, rows) / 7,
        }
    )
    return table.with_columns(
        pl.col("prediction").replace(3, None),
        truth=pl.when(pl.col("g") != 2).then("truth"),
        score=SHAPES[shape],
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", [{}, {"group_by": "g"}, {"group_by": "g", "weight": "w"}])
def test_results_do_not_depend_on_the_ranges(monkeypatch, tmp_path, shape, options):
    table = synthetic(700, shape)
    for number, part in enumerate(table.iter_slices(200)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    whole = {
        name: getattr(lm, name)(table, **arguments, **options) for name, arguments in EXACT.items()
    }
    shrink(monkeypatch, 150)
    for name, arguments in EXACT.items():
        assert_same(getattr(lm, name)(tmp_path, **arguments, **options), whole[name])


@pytest.mark.parametrize(("name", "arguments"), [*EXACT.items(), *BINNED])
@pytest.mark.parametrize(
    ("shape", "options"), [("uniform", {}), ("tied", {"group_by": "g", "weight": "w"})]
)
def test_ranges_and_batches_of_a_few_rows_change_nothing(
    monkeypatch, name, arguments, shape, options
):
    table = synthetic(50, shape).with_columns(pl.col("g").clip(0, 2))
    expected = getattr(lm, name)(table, **arguments, **options)
    in_few_rows(monkeypatch)
    assert_same(getattr(lm, name)(table, **arguments, **options), expected)


def test_every_measure_of_scores_is_tried_in_few_rows():
    functions = [getattr(lm, name) for name in lm.__all__]
    names = {
        f.__name__
        for f in functions
        if getattr(f, "__module__", "").startswith("loc_metrics.scores")
    }
    assert names == {*EXACT, *dict(BINNED)}


@pytest.mark.parametrize("shape", ["tied", "mostly 0", "integer", "large"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_merging_tied_rows_changes_nothing(monkeypatch, shape, weight):
    # The last batch has no truth, and so no rows to merge.
    table = pl.concat([synthetic(30, shape).with_columns(other="score")] * 100)
    table = pl.concat([table, table.clear(1500).with_columns(w=1.0)])
    monkeypatch.setattr("loc_metrics.sources.base.BATCH_ROWS", 1500)
    monkeypatch.setattr("loc_metrics.scores.rows.TASK_ROWS", 1500)
    calls = [partial(getattr(lm, name), table, **EXACT[name], weight=weight) for name in EXACT]
    expected, merged, merge_ties = [call() for call in calls], [], walk._merge_ties
    monkeypatch.setattr(walk, "FEWEST_MERGED_ROWS", 0)
    monkeypatch.setattr(
        walk, "_merge_ties", lambda rows: merged.append(len(rows.score)) or merge_ties(rows)
    )
    for call, result in zip(calls, expected, strict=True):
        assert_same(call(), result)
    assert 0 in merged


@pytest.mark.parametrize("run", [lazy, parquet])
def test_areas_of_a_sorted_table_equal_scikit_learn(monkeypatch, run):
    table = synthetic(3000).drop_nulls("truth").sort("score")
    shrink(monkeypatch, 400)
    expected = [
        area(table["truth"] == 0, table["score"], sample_weight=table["w"])
        for area in (metrics.roc_auc_score, metrics.average_precision_score)
    ]
    found = run("auc", table, "truth", {0: "score"}, weight="w")
    assert found.select("roc_auc", "average_precision").row(0) == pytest.approx(expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_thinning_to_the_deciding_bins_loses_nothing(shape, weight):
    table = synthetic(12_000, shape).with_columns(pl.col("g").clip(0, 3))
    targets, options = [0.001, 0.3, 0.5, 0.5001, 0.8, 1.0], {"group_by": "g", "weight": weight}
    found = lm.precision_at_coverage(table, coverage=targets, **options)
    reaching = (
        found.select("g", "target")
        .join(lm.coverage_curve(table, **options), on="g")
        .filter(pl.col("coverage") >= pl.col("target") - 1e-11)
    )
    expected = reaching.sort("n").group_by("g", "target").first().sort("g", "target")
    assert_same(found.drop_nulls("n"), expected)


@given(
    st.lists(st.floats(allow_nan=False), min_size=1, max_size=6) | st.just([0.1, 0.2, 0.3, 0.7]),
    st.sampled_from([np.float16, np.float32, np.float64, np.int64]),
)
def test_the_thresholds_passed_equal_a_binary_search(thresholds, dtype):
    thresholds = np.unique(thresholds)
    with np.errstate(all="ignore"):
        typed = thresholds.astype(dtype)
        near = [np.nextafter(typed, dtype(side)).astype(dtype) for side in (-9, 9)]
        scores = np.tile(np.concatenate([typed, *near, np.arange(-2, 3, dtype=dtype)]), 16)
    expected = (scores[:, None] >= (thresholds if dtype == np.int64 else typed)).sum(axis=1)
    assert thresholds_passed(scores, thresholds).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("name", "shape"), [("auc", "uniform"), ("auc", "mostly 0"), ("coverage_summary", "crowded")]
)
def test_memory_does_not_grow_with_the_rows(monkeypatch, tmp_path, name, shape):
    synthetic(20_000, shape).write_parquet(tmp_path / "0.parquet")
    shrink(monkeypatch, 30_000)
    monkeypatch.setattr("loc_metrics.scores.external_sort.MOST_PARTITIONS", 1024)
    monkeypatch.setattr("loc_metrics.core.threads.thread_count", lambda: 1)
    monkeypatch.setattr("loc_metrics.sources.file_source.MOST_TASK_BYTES", 1)
    peaks = []
    for files in (4, 24):
        for number in range(1, files):
            (tmp_path / f"{number}.parquet").write_bytes((tmp_path / "0.parquet").read_bytes())
        tracemalloc.start()
        getattr(lm, name)(tmp_path, **EXACT[name])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Holding a cell and a score for each further row would take nine bytes.
    assert peaks[1] - peaks[0] < 3 * 20 * 20_000


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    shrink(monkeypatch, 100)
    monkeypatch.setattr(stores._File, "append", full)
    with pytest.raises(lm.InputError, match=r"No space left.*TMPDIR"):
        parquet("auc", synthetic(700), **BY_CLASS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    table = synthetic(60_000).with_columns(score=pl.when(pl.col("g") != 2).then(SCORE))
    for number, part in enumerate(table.iter_slices(20_000)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def rewriting(path, function, *arguments):
    pl.read_parquet(path).reverse().write_parquet(path)
    return function(*arguments)


@pytest.mark.xdist_group("clusters")
def test_dask_leaves_the_scores_on_its_workers(monkeypatch, folder):
    options = {"group_by": pl.col("g").clip(0, 2)}
    names = [name for name in EXACT if "curve" not in name]
    expected = {name: getattr(lm, name)(folder, **EXACT[name], **options) for name in names}
    monkeypatch.setattr("loc_metrics.scores.walk.MOST_REMOTE_ROWS", 45_000)
    monkeypatch.setattr("loc_metrics.scores.selective.MOST_BINS", 64)
    local = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**local) as cluster, Client(cluster, set_as_default=False) as client:
        fetched, gather = [], client._gather

        async def noting(*args, **kwargs):
            found = await gather(*args, **kwargs)
            fetched.append(len(pickle.dumps(found)))
            return found

        monkeypatch.setattr(client, "_gather", noting)
        for name in names:
            fetched.clear()
            found = getattr(lm, name)(folder, **EXACT[name], **options, executor=client)
            assert_same(found, expected[name])
            assert 0 < sum(fetched) < 2 * 60_000, name
        with pytest.raises(lm.InputError, match="'score' holds a null"):
            lm.auc(folder, pl.col("other") > 0.5, "score", executor=client)
        # A worker that is lost after the scan would read the other version.
        monkeypatch.setattr(walk, "walk", partial(rewriting, folder / "0.parquet", walk.walk))
        with pytest.raises(lm.InputError, match="changed while it was read"):
            lm.auc(folder, **BY_CLASS, executor=client)


def test_a_process_pool_sends_its_rows_to_temporary_files(monkeypatch, folder):
    expected = lm.auc_summary(folder, **BY_CLASS, weight="w")
    shrink(monkeypatch, 30_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(lm.auc_summary(folder, **BY_CLASS, weight="w", executor=pool), expected)
