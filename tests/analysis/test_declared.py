"""A new streamed measure gets its method, its command and its intervals from its declaration."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import loc_metrics as lm
from engines import cli_table
from loc_metrics import catalog
from loc_metrics.classification.confusion import read_confusion
from loc_metrics.core.cells import sum_by
from loc_metrics.core.groups import number_groups
from loc_metrics.core.rates import ratio
from loc_metrics.counting.counts import tally_sums
from loc_metrics.measures import shapes
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.declaration import Recipe, measure
from loc_metrics.metrics import HIGHER, LOWER, Metric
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
                sum_by(groups.index, x, groups.count) for x in (counts.sums["score"], counts.n)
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
    expected = pytest.approx(SCORES.mean() + ERROR * np.array([0, -1.96, 1.96]), abs=0.05 * ERROR)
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


@pytest.fixture(params=[(0, 100), (0, np.inf), (0, 1)])
def expected_cost(request):
    """A miss costs 100 and a false alarm 1. The declared range may say so, or nothing, or less."""

    @measure(reads=shapes.label_pairs, metrics=[Metric("cost", LOWER, "mean", request.param)])
    def expected_cost(
        data: Data,
        truth: Column = "truth",
        prediction: Columns = "prediction",
        *,
        group_by: Columns = (),
    ) -> Recipe:
        """The mean cost of a row."""

        def derive(counts, job):
            groups, cells = read_confusion(counts, job, None)
            costs = np.array([[0, 1], [100, 0]])[cells.truth, cells.prediction]
            total, n = cells.total(costs * cells.is_labelled), cells.total(cells.is_labelled)
            return groups.table(None, {"cost": ratio(total, n)})

        return Recipe(derive)

    yield expected_cost
    del catalog.DECLARED["expected_cost"]


def test_the_interval_of_a_rare_large_cost_holds(expected_cost):
    """Three tables in five have no miss."""
    chances, rows = np.array([0.8, 0.1, 0.001, 0.099]), 500
    cells = np.random.default_rng(0).choice(4, (100, rows), p=chances).ravel()
    tables = pl.DataFrame(
        {"truth": cells // 2, "prediction": cells % 2, "table": np.arange(len(cells)) // rows}
    )
    found, true = lm.bootstrap(tables, of=expected_cost, group_by="table"), chances @ [0, 1, 100, 0]
    assert found.select(pl.lit(true).is_between("lower", "upper").mean()).item() >= 0.92
    # The exact bounds for the misses alone are this wide.
    misses = np.bincount(np.flatnonzero(cells == 2) // rows, minlength=100)
    exact = np.mean([np.ptp(stats.binomtest(k, rows).proportion_ci()) for k in misses]) * 100
    assert (found["upper"] - found["lower"]).mean() < 1.15 * exact
