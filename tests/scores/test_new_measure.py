"""The Kolmogorov-Smirnov statistic, written as docs/architecture.md says, is right everywhere."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

import loc_metrics as lm
from engines import assert_same
from loc_metrics import catalog, formulas
from loc_metrics.measures import shapes
from loc_metrics.measures.declaration import measure
from loc_metrics.metrics import HIGHER, Metric
from loc_metrics.scores.class_scores import read_class_scores
from loc_metrics.scores.scanning import exactly
from loc_metrics.scores.walk import MAXIMUM
from small_pieces import in_few_rows


@pytest.fixture(scope="module")
def ks():
    def gaps(steps):
        return {"ks": abs(formulas.youden(**steps.confusion()))}

    @measure(reads=shapes.class_scores, keys=["label"], metrics=[Metric("ks", HIGHER, "optimum")])
    def ks(data, truth="truth", scores=None, *, group_by=(), labels=None, weight=None):
        """The greatest gap between the score distributions of a class and of the rest."""

        def derive(counts, job):
            scored = read_class_scores(counts, job, labels)
            return scored.table(scored.reduce_steps(gaps, MAXIMUM))

        return exactly(derive)

    yield ks
    del catalog.DECLARED["ks"]


def synthetic(rows):
    """The scores are tied on one site, and the wrong way round on another."""
    random = np.random.default_rng(rows)
    truth, site = random.random(rows) < 0.3, random.integers(0, 3, rows)
    p = random.normal(truth * np.array([0.5, 1, -0.7])[site])
    return pl.DataFrame({"truth": truth, "site": site, "p": np.where(site == 1, p.round(1), p)})


def by_scipy(table):
    sides = (table.filter(truth=side)["p"] for side in (True, False))
    return pytest.approx(ks_2samp(*sides, method="asymp").statistic)


def test_a_million_rows(ks):
    table = synthetic(1_000_000)
    assert ks(table, "truth", "p")["ks"].item() == by_scipy(table)


def test_groups_weights_and_unlabelled_rows_in_ranges_of_a_few_rows(ks, monkeypatch):
    table = synthetic(90).with_columns(n=pl.int_range(90) % 3)
    repeated = table[np.arange(90).repeat(table["n"])]
    odd = pl.DataFrame({"truth": [None, False, None], "site": [0, 3, 4], "p": 9.0, "n": [50] * 3})
    in_few_rows(monkeypatch)
    result = ks(pl.concat([table, odd]), "truth", "p", group_by="site", weight="n")
    expected = [by_scipy(repeated.filter(site=site)) for site in range(3)]
    assert result["ks"].to_list() == [*expected, None, None]


def test_every_interface_follows(ks, tmp_path):
    table = synthetic(500)
    table.write_csv(path := tmp_path / "scores.csv")
    expected = ks(table, "truth", "p")
    assert_same(table.lazy().loc_metrics.ks("truth", "p").collect(), expected)
    assert_same(ks(path, "truth", "p"), expected)
    with pytest.raises(lm.InputError, match="'Cat', which has no score column"):
        ks(pl.DataFrame({"truth": ["cat", "Cat"], "cat": [0.2, 0.1]}), "truth", "cat")


def test_slices(ks):
    table = synthetic(400_000)
    result = lm.slices(table, "truth", "p", of=ks, by="site")
    parts = [table, *(table.filter(site=site) for site in range(3))]
    assert result["ks"].to_list() == list(map(by_scipy, parts))


def test_bootstrap(ks):
    # 200 resamples of 2,000 rows fill several ranges.
    table = synthetic(6000).filter(site=0)
    result = lm.bootstrap(table, "truth", "p", of=ks, resamples=200, seed=0)
    estimate, lower, upper = result.select("estimate", "lower", "upper").row(0)
    assert estimate == by_scipy(table)
    # Unit normals half a unit apart have a statistic of 0.197, here with an error of about 0.023.
    assert lower < 0.197 < upper
    assert 0.06 < upper - lower < 0.14
