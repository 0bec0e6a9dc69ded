"""The errors of areas and losses, against DeLong's pairs, SciPy and numerical derivatives."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import loc_metrics as lm
from engines import assert_same
from loc_metrics.analysis import resampling
from loc_metrics.counting import stores
from tables import assert_has, only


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
    return sum(side.var(ddof=1) / len(side) for side in (wins.mean(axis=0), wins.mean(axis=1)))


def error_of(row, fewest, level=0.95):
    """From the nearer bound. The other allows for skew."""
    reach = min(row["estimate"] - row["lower"], row["upper"] - row["estimate"])
    return reach / stats.t.ppf(0.5 + level / 2, fewest - 1)


def against_a_copy(table, metric, **options):
    """Taken as independent, a table and its copy differ by √2 times the error of either."""
    twins = table.join(pl.DataFrame({"model": [1, 2]}), how="cross")
    return only(lm.compare(twins, paired=False, **options).filter(metric=metric))


def area(table, metric="roc_auc", **options):
    return only(lm.bootstrap(table, "truth", "a", of=lm.auc, **options).filter(metric=metric))


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_each_group_has_delongs_variance(python_engine, level):
    table = binary(600).with_columns(g=pl.col("id") % 2)
    found = python_engine("bootstrap", table, scores="a", of=lm.auc, group_by="g", level=level)
    for g in (0, 1):
        part, row = table.filter(g=g), only(found.filter(g=g, metric="roc_auc"))
        assert error_of(row, part["truth"].sum(), level) ** 2 == pytest.approx(
            delong(part["truth"], part["a"])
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
    assert (row["method"], gap > 0) == ("DeLong", True)
    assert row["lower"] == pytest.approx(gap - error * student.ppf(0.95))
    assert 1 <= (row["upper"] - gap) / (gap - row["lower"]) < 1.25
    wide = python_engine("compare", table, scores_by_model=["a", "b"], of=lm.auc, level=0.9)
    assert_same(wide, found)
    assert row["p_value"] == pytest.approx(2 * student.sf(gap / error))


@pytest.mark.parametrize(
    ("metric", "score"),
    [("roc_auc", roc_auc_score), ("average_precision", average_precision_score)],
)
def test_weights_follow_the_derivatives_of_scikit_learns_areas(metric, score):
    table = binary(80, gap=0.5)
    truth, a, w = (table[name].to_numpy() for name in ("truth", "a", "w"))
    nudged = [score(truth, a, sample_weight=w * (1 + 1e-6 * nudge)) for nudge in np.eye(len(w))]
    effects = (np.array(nudged) - score(truth, a, sample_weight=w)) / 1e-6
    sides = [effects[truth], effects[~truth]]
    error = sum(side @ side * len(side) / (len(side) - 1) for side in sides) ** 0.5
    fewest = w[truth].sum() ** 2 / (w[truth] ** 2).sum()
    for unit in (None, "id"):
        row = against_a_copy(table, metric, of=lm.auc, scores="a", weight="w", unit=unit)
        assert row["upper"] == pytest.approx(
            stats.t.ppf(0.975, 2 * fewest - 2) * error * 2**0.5, rel=1e-4
        )


def test_frequencies_are_rows_and_copies_are_one_unit():
    table = binary(200)
    counts = table.group_by("truth", "a").len("n")
    assert area(counts, weight="n") == pytest.approx(area(table))
    assert area(pl.concat([table] * 3), unit="id")["upper"] == pytest.approx(
        area(table)["upper"], abs=0.002
    )


def test_an_area_of_1_leaves_room_for_positives_that_were_not_seen():
    table = pl.DataFrame({"truth": [1] * 15 + [0] * 85, "a": range(100, 0, -1)})
    row = area(table)
    assert (row["lower"], row["upper"]) == pytest.approx(stats.binomtest(15, 15).proportion_ci())


def test_a_class_without_rows_has_no_bounds():
    table = pl.DataFrame({"truth": [0, 0, 0], "a": [1, 2, 3]})
    found = lm.bootstrap(table, scores="a", of=lm.auc).select("estimate", "lower", "upper")
    assert_same(found, found.clear(2))


def probabilities(rows):
    table = binary(rows, 9)
    return table.with_columns(
        (1 / (1 + (0.9 - pl.col("a", "b")).exp())).name.keep(), user=pl.col("id") // 5
    )


def losses(table, metric):
    """Each row's loss under either model."""
    of_truth = [np.where(table["truth"], table[model], 1 - table[model]) for model in "ab"]
    return -np.log(of_truth) if metric == "log_loss" else (1 - np.array(of_truth)) ** 2


@pytest.mark.parametrize("metric", ["log_loss", "brier"])
def test_losses_have_scipys_t_tests(python_engine, metric):
    table = probabilities(200)
    a, b = losses(table, metric)
    long = table.unpivot(["a", "b"], index=["truth", "user"], variable_name="model")
    wide = {"data": table, "scores_by_model": ["a", "b"]}
    by_user = a.reshape(-1, 5).mean(axis=1), b.reshape(-1, 5).mean(axis=1)
    for options, method, expected in (
        (wide, "paired t", stats.ttest_rel(a, b)),
        ({"data": long, "scores": "value", "unit": "user"}, "paired t", stats.ttest_rel(*by_user)),
        (
            {"data": long, "scores": "value", "paired": False},
            "Welch's t",
            stats.ttest_ind(a, b, equal_var=False),
        ),
    ):
        found = python_engine("compare", options.pop("data"), of=lm.probability_summary, **options)
        lower, upper = expected.confidence_interval()
        assert_has(
            found.filter(metric=metric),
            lower=lower,
            upper=upper,
            p_value=expected.pvalue,
            method=method,
        )
    row = only(lm.bootstrap(table, scores="a", of=lm.probability_summary).filter(metric=metric))
    assert error_of(row, 200) == pytest.approx(stats.sem(a))


@pytest.mark.parametrize("truth", ["truth", "sets"])
@pytest.mark.parametrize("metric", ["brier", "d2_log_loss", "d2_brier", "ece", "top_k_accuracy"])
def test_the_influence_of_a_row_is_the_derivative_by_its_weight(metric, truth):
    random, rows = np.random.default_rng(0), 40
    table = pl.DataFrame(random.dirichlet([1, 1, 1], rows), list("xyz")).with_columns(
        truth=random.choice(list("xyz"), rows),
        sets=pl.Series(random.choice(list("xyz"), (rows, 2)).tolist()),
        w=random.random(rows) + 0.5,
    )
    options = {"truth": truth, "scores": list("xyz"), "weight": "w", "bins": 2}
    nudged = pl.concat(
        table.with_columns(pl.col("w") * (1 + 1e-6 * nudge), nudged=number)
        for number, nudge in enumerate([np.zeros(rows), *np.eye(rows)])
    )
    value, *each = lm.probability_summary(nudged, group_by="nudged", **options)[metric].to_numpy()
    error = np.linalg.norm(np.array(each) - value) / 1e-6 * (rows / (rows - 1)) ** 0.5
    row = against_a_copy(table, metric, of=lm.probability_summary, **options)
    reach = stats.t.ppf(0.975, 2 * rows - 2) * error * 2**0.5
    assert (row["upper"] or np.nan) == pytest.approx(reach, rel=0.02, nan_ok=True)


def test_a_loss_does_not_differ_from_itself_for_one_score_of_0():
    score = np.append(0, np.full(499, 0.9))
    table = pl.DataFrame({"truth": 1, "a": score, "b": score})
    found = lm.compare(table, scores_by_model=["a", "b"], of=lm.probability_summary)
    assert_has(found.filter(metric="log_loss"), lower=0, upper=0, p_value=1)


def test_the_losses_of_a_path_take_no_more_memory_for_more_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(resampling, "BATCH_VALUES", 1 << 15)
    table, peaks = probabilities(1 << 17).select("truth", "a", "b"), []
    for files in (8, 32):
        for number in range(files):
            table.write_parquet(tmp_path / f"{number}.parquet", compression="uncompressed")
        tracemalloc.start()
        lm.bootstrap(tmp_path, scores="a", of=lm.probability_summary)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 24 * table["a"].estimated_size() / 2
