"""The areas' standard errors, against DeLong's matrix of pairs and numerical derivatives."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn.metrics import average_precision_score, roc_auc_score

import loc_metrics as lm
from engines import assert_same
from tables import only


def binary(rows, decimals=1, gap=1):
    random = np.random.default_rng(0)
    truth = random.random(rows) < 0.4
    a = random.normal(size=rows) + gap * truth
    columns = {"a": a.round(decimals), "b": (a + random.normal(size=rows)).round(decimals)}
    return pl.DataFrame(
        {"truth": truth, **columns, "w": random.random(rows) + 0.5, "id": range(rows)}
    )


def delong(truth, *scores):
    """The variance of one area, or of the difference of two."""
    truth = truth.to_numpy()
    wins = [np.sign(s.to_numpy()[truth, None] - s.to_numpy()[~truth]) / 2 for s in scores]
    wins = wins[0] - sum(wins[1:])
    return sum(own.var(ddof=1) / len(own) for own in (wins.mean(axis=0), wins.mean(axis=1)))


def error_of(row, fewest, level=0.95):
    reach = np.diff(special.logit([row["lower"], row["upper"]]))[0] / 2
    return (
        reach * row["estimate"] * (1 - row["estimate"]) / stats.t.ppf(0.5 + level / 2, fewest - 1)
    )


def area(table, metric="roc_auc", **options):
    return only(lm.bootstrap(table, "truth", "a", of=lm.auc, **options).filter(metric=metric))


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_each_group_has_delongs_variance(python_engine, level):
    table = binary(600).with_columns(g=pl.col("id") % 2)
    found = python_engine("bootstrap", table, scores="a", of=lm.auc, group_by="g", level=level)
    for g in (0, 1):
        own, row = table.filter(g=g), only(found.filter(g=g, metric="roc_auc"))
        assert error_of(row, own["truth"].sum(), level) ** 2 == pytest.approx(
            delong(own["truth"], own["a"])
        )


@pytest.mark.parametrize("gap", [1, 3])
def test_the_steps_of_many_scores_keep_the_variance(gap):
    table = binary(200_000, 9, gap)
    positives, negatives = (
        table.filter(truth=side)["a"].sort().to_numpy() for side in (True, False)
    )
    sides = (negatives, positives), (positives, negatives)
    variance = sum((a.searchsorted(b) / len(a)).var(ddof=1) / len(b) for a, b in sides)
    assert error_of(area(table), len(positives)) == pytest.approx(variance**0.5, rel=1e-3)


@pytest.mark.parametrize("id_type", [pl.Int64, pl.String])
def test_paired_areas_have_delongs_test(python_engine, id_type):
    table = binary(300)
    long = table.unpivot(["a", "b"], index=["truth", "id"], variable_name="model")
    long = long.sample(fraction=1, shuffle=True, seed=0).cast({"id": id_type})
    found = python_engine("compare", long, scores="value", of=lm.auc, unit="id", level=0.9)
    row = only(found.filter(metric="roc_auc"))
    gap = roc_auc_score(table["truth"], table["a"]) - roc_auc_score(table["truth"], table["b"])
    error, student = delong(*table["truth", "a", "b"]) ** 0.5, stats.t(table["truth"].sum() - 1)
    assert (row["lower"], row["upper"]) == pytest.approx(gap + error * student.ppf([0.05, 0.95]))
    assert row["p_value"] == pytest.approx(2 * student.sf(gap / error))


@pytest.mark.parametrize(
    ("metric", "score"),
    [("roc_auc", roc_auc_score), ("average_precision", average_precision_score)],
)
def test_weights_follow_the_derivatives_of_scikit_learns_areas(metric, score):
    table = binary(80, gap=0.5)
    truth, a, w = (table[name].to_numpy() for name in ("truth", "a", "w"))
    nudged = [score(truth, a, sample_weight=w * (1 + 1e-6 * own)) for own in np.eye(len(w))]
    effects = (np.array(nudged) - score(truth, a, sample_weight=w)) / 1e-6
    sides = [effects[truth], effects[~truth]]
    error = sum(own @ own * len(own) / (len(own) - 1) for own in sides) ** 0.5
    fewest = w[truth].sum() ** 2 / (w[truth] ** 2).sum()
    for unit in (None, "id"):
        row = area(table, metric, weight="w", unit=unit)
        assert error_of(row, fewest) == pytest.approx(error, rel=1e-4)


def test_frequencies_are_rows_and_copies_are_one_unit():
    table = binary(200)
    counts = table.group_by("truth", "a").len("n")
    assert area(counts, weight="n") == pytest.approx(area(table))
    assert area(pl.concat([table] * 3), unit="id") == pytest.approx(area(table))


def test_an_area_of_1_leaves_room_for_positives_that_were_not_seen():
    table = pl.DataFrame({"truth": [1] * 15 + [0] * 85, "a": range(100, 0, -1)})
    row = area(table)
    assert (row["lower"], row["upper"]) == pytest.approx(stats.binomtest(15, 15).proportion_ci())


def test_a_class_without_rows_has_no_bounds():
    table = pl.DataFrame({"truth": [0, 0, 0], "a": [1, 2, 3]})
    found = lm.bootstrap(table, scores="a", of=lm.auc).select("estimate", "lower", "upper")
    assert_same(found, found.clear(2))
