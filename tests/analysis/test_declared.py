"""A new streamed measure gets its method, its command and its intervals from its declaration."""

import numpy as np
import polars as pl
import pytest

import loc_metrics as lm
from engines import cli_table
from loc_metrics import catalog
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import number_groups
from loc_metrics.counting.counts import tally_sums
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.metrics import (
    HIGHER,
    Metric,
)
from loc_metrics.sources import Data

SCORES = np.random.default_rng(0).normal(50, 10, 5000)
TABLE = pl.DataFrame({"truth": "a", "prediction": "a", "score": SCORES})
ERROR = SCORES.std() / len(SCORES) ** 0.5


def count(batch, job):
    return tally_sums(batch, {"score": batch.scores[0]})


@pytest.fixture
def mean_confidence():
    @measure(reads=shapes.confidences, metrics=[Metric("mean", HIGHER, "mean")])
    def mean_confidence(
        data: Data,
        truth: Column = "truth",
        prediction: Columns = "prediction",
        score: Columns = "score",
        *,
        group_by: Columns = (),
    ) -> Recipe:
        """The mean score of a row."""

        def derive(counts, job):
            groups = number_groups(job.groups, counts.keys)
            total, n = (
                sum_by(groups.index, own, groups.count) for own in (counts.sums["score"], counts.n)
            )
            return groups.table(None, {"mean": total / np.where(n, n, np.nan)})

        return Recipe(derive, count)

    yield mean_confidence
    del catalog.DECLARED["mean_confidence"]


def test_it_is_a_method_and_a_command(mean_confidence, tmp_path):
    TABLE.write_parquet(path := tmp_path / "rows.parquet")
    for found in (
        TABLE.lazy().loc_metrics.mean_confidence().collect(),
        cli_table("mean-confidence", path),
    ):
        assert found.to_dicts() == [{"mean": pytest.approx(SCORES.mean())}]


def test_it_has_intervals(mean_confidence, tmp_path):
    TABLE.write_parquet(path := tmp_path / "rows.parquet")
    expected = pytest.approx(SCORES.mean() + ERROR * np.array([0, -1.96, 1.96]), abs=0.3 * ERROR)
    for found in (
        lm.bootstrap(TABLE.lazy(), of=mean_confidence, seed=1).collect(),
        cli_table("mean-confidence", path, "--interval", "--seed", 1),
        cli_table("bootstrap", path, "--of", "mean-confidence", "--seed", 1),
    ):
        assert found["metric"].to_list() == ["mean"]
        assert found["estimate", "lower", "upper"].row(0) == expected


def test_it_has_paired_comparisons(mean_confidence):
    table = TABLE.with_columns(new="prediction", higher=pl.col("score") + ERROR)
    options = {"prediction": ["prediction", "new"], "score": ["score", "higher"]}
    found = lm.compare(table, of=mean_confidence, seed=1, **options)
    assert found["difference"].item() == pytest.approx(ERROR)
    assert found["lower"].item() > 0
