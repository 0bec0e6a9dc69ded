"""The paths that only large inputs take, against plain NumPy and Polars."""

from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loc_metrics as lm
from engines import assert_same, on_all_engines
from loc_metrics.core import cells, ordering
from loc_metrics.core.coded import Coded
from loc_metrics.counting.counts import Batch, merge, tally

SEEDS = st.integers(0, 2**32)


@given(
    SEEDS, st.sampled_from([1, 3, 2**30]), st.sampled_from([1, 2**20, 2**64]), st.integers(0, 64)
)
def test_sorting_equals_lexsort_at_any_key_width(seed, segments, spread, noise_bits):
    random = np.random.default_rng(seed)
    segment = random.choice(random.integers(0, segments, 4), 500)
    key = random.choice(random.integers(0, spread, 5, np.uint64), 500) ^ random.integers(
        0, 2**noise_bits, 500, np.uint64
    )
    found_segment, found_key, rows = ordering.sort_rows(segment, key, np.arange(500))
    order = np.lexsort((key, segment))
    assert (rows.tolist(), found_key.tolist()) == (order.tolist(), key[order].tolist())
    assert found_segment.tolist() == segment[order].tolist()


@given(SEEDS, st.lists(st.sampled_from([1, 3, 1000, 2**31]), min_size=1, max_size=5))
def test_cells_equal_unique_rows_however_many_combinations(seed, sizes):
    random = np.random.default_rng(seed)
    codes = [random.choice(random.integers(0, size, 3), 200) for size in sizes]
    rows, inverse, counts = np.unique(
        np.stack(codes, 1), axis=0, return_inverse=True, return_counts=True
    )
    for weights, expected in (
        (None, counts),
        (np.full(200, 2**50), counts * 2**50),
        (np.full(200, 0.5), counts / 2),
    ):
        found, sums = cells.count_cells(codes, sizes, weights)
        assert (np.stack(found, 1).tolist(), sums.tolist()) == (rows.tolist(), expected.tolist())
    assert cells.find_cells(codes, sizes)[1].tolist() == inverse.tolist()


@given(st.lists(st.integers(0, 9), max_size=40), st.lists(st.integers(-1, 10)))
def test_branchless_search_equals_searchsorted(ordered, values):
    ordered, values = np.sort(ordered), np.array(values)
    assert (
        ordering.count_at_most(ordered, values, 0, len(ordered)).tolist()
        == ordered.searchsorted(values, "right").tolist()
    )


@pytest.mark.parametrize("bits", [20, 50, 64])
def test_threads_share_a_long_sort(bits):
    random, rows = np.random.default_rng(bits), 2 * ordering.FEWEST_SHARED_ROWS + 1
    key, segment = random.integers(0, 2**bits, rows, np.uint64), random.integers(0, 3, rows)
    found = ordering.sort_rows(segment, key, key % 2 == 1)
    order = np.lexsort((key, segment))
    np.testing.assert_array_equal(found, np.array([segment, key, key % 2], float)[:, order])
    np.testing.assert_array_equal(found[1], key[order])


def test_a_heavy_run_does_not_swamp_the_running_sums_of_a_light_one():
    values = np.random.default_rng(0).random((200, 3)) * np.tile([1e14, 1e-6], 100)[:, None]
    found = ordering.running_sums(values.ravel(), np.arange(0, 600, 3))
    assert found == pytest.approx(values.cumsum(axis=1).ravel(), rel=1e-9, abs=0)


@pytest.mark.parametrize(("classes", "groups"), [(5000, 3), (4, 40_000)])
def test_many_classes_or_groups_across_batches(classes, groups):
    random, rows = np.random.default_rng(1), 600_000
    sizes = {"g": groups, "truth": classes, "prediction": classes}
    table = pl.DataFrame(
        {name: random.integers(0, size, rows) for name, size in sizes.items()}
    ).cast(pl.String)
    expected = table.group_by(pl.all()).agg(n=pl.len().cast(pl.Int64)).sort(pl.all())
    assert_same(on_all_engines("confusion_matrix", table, group_by="g"), expected)
    assert (
        on_all_engines("per_class", table, group_by="g")["tp"].sum()
        == (table["truth"] == table["prediction"]).sum()
    )


def test_many_groups_of_scores_and_many_labels_in_sets():
    table = lm.example(9000).with_columns(
        g=pl.col("protein") % 300, w=pl.col("score").cast(float) ** 8
    )
    for name in ("auc", "auc_summary"):
        on_all_engines(name, table, "truth", table.columns[5:11], group_by="g", weight="w")
    on_all_engines("coverage_curve", table, group_by="g", weight="w")
    sets = table.select(
        truth=pl.concat_list("g", pl.col("protein") % 7),
        prediction=pl.concat_list("g", pl.col("protein") % 11),
    )
    exact = sum(set(t) == set(p) for t, p in sets.rows()) / sets.height
    assert on_all_engines("multilabel_summary", sets)["exact_match"].item() == pytest.approx(exact)


@pytest.mark.parametrize("distinct", [1, 40, 140, 3000])
@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_text_coded_by_its_views(distinct, is_rebuilt):
    """Short and long labels with one prefix, and nulls that hide a label."""
    random = np.random.default_rng(distinct)
    names = pl.Series([f"same{' and longer' * (i % 2)} {i}" for i in range(distinct)])
    table = pl.DataFrame(
        {
            side: names.gather(random.integers(0, distinct, 40_000))
            for side in ("truth", "prediction")
        }
    )
    table = table.with_columns(
        prediction=pl.when(pl.int_range(pl.len()) % 7 > 0).then("prediction")
    )[3:]
    table = pl.DataFrame(table.to_dict(as_series=False)) if is_rebuilt else table
    expected = (
        table.group_by(pl.all()).agg(n=pl.len().cast(pl.Int64)).sort(pl.all(), nulls_last=True)
    )
    assert_same(lm.confusion_matrix(table), expected)


@pytest.mark.parametrize("seed", range(5))
def test_batches_that_are_coded_apart_add_up_to_a_counter(seed):
    random = np.random.default_rng(seed)
    alphabets = [
        ["a", "b"],
        ["b", "a"],
        ["a", "b", None],
        [str(i) for i in range(181)],
        [str(i) for i in range(182)],
    ]
    batches = []
    for choice in random.integers(0, len(alphabets), 12):
        values = pa.array(alphabets[choice])
        for rows in random.choice([0, 1, 100], 3):
            batches.append(
                Batch([Coded(random.integers(0, len(values), rows), values) for _ in "tp"])
            )

    def pairs(keys):
        return zip(*(key.decode().to_pylist() for key in keys), strict=True)

    counts = merge(map(tally, batches))
    expected = Counter(pair for batch in batches for pair in pairs(batch.keys))
    assert dict(zip(pairs(counts.keys), counts.n, strict=True)) == expected
