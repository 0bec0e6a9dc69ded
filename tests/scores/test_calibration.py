import numpy as np
import polars as pl
import pytest
from hypothesis import given
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression

import loc_metrics as lm
from engines import assert_same, frame, lazy, on_all_engines, parquet, sql
from probability_tables import bins_of, groups_of, probabilities

COLUMNS = ["label", "lower", "upper", "n", "mean_score", "observed"]
BOUNDS = ["observed_lower", "observed_upper"]
TABLE = pl.DataFrame({"truth": [1, 0, 1, 1], "p": [0.6, 0.7, 0.8, 0.9]})


def classes_of(table, options):
    for weights, is_true, scores in groups_of(table, options):
        if len(weights):
            for place, label in enumerate(sorted(options["scores"])):
                yield label, weights, is_true[:, place], scores[:, place]


def means(rows, weights, is_true, scores):
    weights = weights[rows]
    return weights.sum(), *(
        np.average(v[rows].astype(float), 0, weights) for v in (scores, is_true)
    )


def assert_rows(result, expected):
    assert result.select(COLUMNS).rows() == [pytest.approx(row, abs=1e-12) for row in expected]


@given(probabilities())
def test_bins_equal_brute_force(drawn):
    table, options, _ = drawn
    bins, options = options["bins"], options | {"frequencies": False}
    expected = [
        (label, b / bins, (b + 1) / bins, *means(bins_of(rows[-1], bins) == b, *rows))
        for label, *rows in classes_of(table, options)
        for b in sorted(set(bins_of(rows[-1], bins)))
    ]
    assert_rows(on_all_engines("calibration_curve", table, "truth", **options), expected)


@given(probabilities())
def test_isotonic_steps_equal_scikit_learns_fit(drawn):
    table, options = drawn[0], drawn[1] | {"bins": "isotonic", "frequencies": False}
    expected = []
    for label, weights, is_true, scores in classes_of(table, options):
        # By ranks, since scikit-learn joins scores that are very close.
        ranks = np.unique(scores, return_inverse=True)[1].astype(float)
        fit = IsotonicRegression().fit_transform(ranks, is_true, sample_weight=weights).round(10)
        expected += [
            (label, scores[rows].min(), scores[rows].max(), *means(rows, weights, is_true, scores))
            for rows in (fit == level for level in sorted(set(fit)))
        ]
    result = frame("calibration_curve", table, "truth", **options)
    assert_rows(result, expected)
    for other in (lazy, parquet):
        assert_same(other("calibration_curve", table, "truth", **options), result)


def test_one_heavy_point_pools_a_long_rising_run(python_engine):
    hits = np.arange(1, 200)
    table = pl.DataFrame(
        {
            "truth": [1] * 199 + [0] * 200,
            "p": np.r_[hits, hits, 200] / 200,
            "w": np.r_[hits, 200 - hits, 10**5],
        }
    )
    options = {"bins": "isotonic", "weight": "w", "frequencies": True}
    result = python_engine("calibration_curve", table, "truth", "p", **options)
    fit = IsotonicRegression().fit(table["p"], table["truth"], table["w"])
    assert result["observed"].to_numpy() == pytest.approx(np.unique(fit.y_thresholds_))


def test_the_published_example_equals_scikit_learns(engine, reference):
    table = pl.read_csv(reference / "yardstick/two_class_example.csv")
    result = engine("calibration_curve", table, "truth", ["Class1", "Class2"], labels=["Class2"])
    assert result.columns == COLUMNS + BOUNDS
    expected = calibration_curve(table["truth"] == "Class2", table["Class2"], n_bins=15)
    assert pytest.approx(np.array(expected)) == result["observed", "mean_score"].to_numpy().T


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_every_edge_is_in_the_bin_below_it(engine, dtype):
    edges = np.arange(101) / 100
    on = pl.Series(edges).cast(dtype).to_numpy()
    table = pl.DataFrame({"p": np.r_[on, np.nextafter(on[:-1], 1)], "truth": [1] * 101 + [0] * 100})
    result = engine("calibration_curve", table, "truth", "p", bins=100)
    assert result["upper"].to_list() == edges[1:].tolist()
    assert result["observed"].to_list() == [2 / 3] + [0.5] * 99


@pytest.mark.parametrize(
    ("name", "each", "frequencies", "rows"),
    [
        ("n", 5, None, 20),
        ("w", 5, True, 20),
        ("w", 5, False, 4),
        ("w", 1, None, 4),
        ("n", 5, False, 4),
        ("n", 0.25, None, 4),
    ],
)
def test_only_frequencies_narrow_the_bounds(engine, name, each, frequencies, rows):
    table = TABLE.with_columns(pl.lit(each).alias(name))
    options = {"bins": 1, "weight": name, "frequencies": frequencies}
    result = engine("calibration_curve", table, "truth", "p", **options)
    expected = binomtest(rows * 3 // 4, rows).proportion_ci(method="wilson")
    assert result.select("n", *BOUNDS).row(0) == pytest.approx((4 * each, *expected))


@pytest.mark.parametrize("bins", [1, "isotonic"])
def test_uneven_weights_are_worth_fewer_rows(bins):
    # 6² / (3² + 1 + 1 + 1) = 3 rows.
    table = pl.DataFrame({"truth": [1, 1, 0, 0], "p": 0.5, "w": [3, 1, 1, 1]})
    result = lm.calibration_curve(table, "truth", "p", bins=bins, weight="w", frequencies=False)
    expected = binomtest(2, 3).proportion_ci(method="wilson")
    assert result.select(BOUNDS).row(0) == pytest.approx(expected)


def test_shapes_and_the_order_of_labels(engine):
    table = pl.DataFrame({"truth": ["a|b", "b"], "p": [[0.9, 0.2], [0.4, 0.7]]})
    options = {"separators": "|", "positions": ["a", "b"], "labels": ["b", "a"], "bins": 2}
    result = engine("calibration_curve", table, "truth", "p", **options)
    expected = [("b", 0.2, 1), ("b", 0.7, 1), ("a", 0.4, 0), ("a", 0.9, 1)]
    assert result["label", "mean_score", "observed"].rows() == expected


def test_a_prefix(python_engine):
    result = python_engine("calibration_curve", TABLE.rename({"p": "p_0"}), prefix="p_", bins=1)
    assert result["label", "observed"].rows() == [(0, 0.25)]


def test_whole_weights_must_say_what_they_are(engine):
    with pytest.raises(lm.InputError, match=r"holds whole numbers.*frequencies"):
        engine("calibration_curve", TABLE.with_columns(w=5), "truth", "p", weight="w")
    with pytest.raises(lm.InputError, match="holds fractions"):
        engine("calibration_curve", TABLE, "truth", "p", weight="p", frequencies=True)


def calibration_error(curve):
    return (curve["n"] * (curve["observed"] - curve["mean_score"]).abs()).sum() / curve["n"].sum()


@pytest.mark.parametrize("rows", [1, 2, 14, 45, 500])
@pytest.mark.parametrize("digits", [1, 9])
def test_quantile_bins_equal_scikit_learns(rows, digits):
    random = np.random.default_rng(rows)
    p = random.beta(1, 4, (2, rows)).round(digits).ravel()
    table = pl.DataFrame(
        {"g": [0] * rows + [1] * rows, "truth": random.random(2 * rows) < p, "p": p}
    )
    counted = table.group_by("g", "truth", "p").len("n")
    unlabelled = pl.DataFrame({"g": [0, 1, 2], "p": [0.9, None, 0.1], "n": 3}).cast(
        {"n": pl.UInt32}
    )
    for data, weight in [(table, None), (pl.concat([counted, unlabelled], how="diagonal"), "n")]:
        options = {"bins": "quantile", "group_by": "g", "weight": weight}
        curves = parquet("calibration_curve", data, "truth", "p", **options)
        summary = parquet("probability_summary", data, "truth", "p", **options)
        for g in (0, 1):
            truth, scores = table.filter(g=g)["truth", "p"]
            expected = calibration_curve(truth, scores, n_bins=15, strategy="quantile")
            curve = curves.filter(g=g)
            assert pytest.approx(np.array(expected)) == curve["observed", "mean_score"].to_numpy().T
            assert summary["ece"][g] == pytest.approx(calibration_error(curve))
        plain = lm.probability_summary(data, "truth", "p", group_by="g", weight=weight)
        assert_same(summary.drop("ece"), plain.drop("ece"))


def test_quantile_bins_hold_equal_weight(python_engine):
    random = np.random.default_rng(0)
    table = pl.DataFrame({"truth": 1, "p": random.random(3000) ** 3}).with_columns(
        w=pl.col("p") / 9
    )
    curve = python_engine("calibration_curve", table, "truth", "p", bins="quantile", weight="w")
    assert curve["n"].to_list() == pytest.approx([table["w"].sum() / 15] * 15, abs=1 / 9)
    assert (curve["lower"][1:] > curve["upper"][:-1]).all()


def test_quantile_bins_of_several_classes_go_by_the_top_label():
    random = np.random.default_rng(0)
    scores, truth = random.dirichlet([1, 2, 3], 200), random.integers(0, 3, 200)
    top = pl.DataFrame({"truth": scores.argmax(axis=1) == truth, "p": scores.max(axis=1)})
    table = pl.DataFrame({"truth": truth, "p": scores})
    found = lm.probability_summary(table, "truth", "p", bins="quantile")["ece"].item()
    assert found == pytest.approx(
        calibration_error(lm.calibration_curve(top, "truth", "p", bins="quantile"))
    )


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("edges", [[0, 0.01, 0.1, 0.7, 1], [0.7, 0.01, 0.1]])
def test_listed_edges_are_closed_above_and_reach_from_0_to_1(python_engine, dtype, edges):
    scores = pl.Series([0, 0.01, 0.011, 0.1, 0.7, 0.71, 1], dtype=dtype)
    table = pl.DataFrame({"truth": [0, 1, 0, 0, 1, 1, 1], "p": scores})
    curve = python_engine("calibration_curve", table, "truth", "p", bins=edges)
    assert curve["lower", "upper", "n", "observed"].rows() == [
        (0, 0.01, 2, 0.5),
        (0.01, 0.1, 2, 0),
        (0.1, 0.7, 1, 1),
        (0.7, 1, 2, 1),
    ]
    summary = python_engine("probability_summary", table, "truth", "p", bins=edges)
    assert summary["ece"].item() == pytest.approx(calibration_error(curve))


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        ("uniform", "a list of edges or one of 'quantile'"),
        ([0, 50, 100], "between 0 and 1"),
        ([10], "between 0 and 1"),
        ([-0.1, 0.5], "between 0 and 1"),
        ([], "bins= takes 1 to"),
        ([0.5, float("nan")], "NaN"),
        (0.5, "whole number"),
    ],
)
@pytest.mark.parametrize("function", [lm.calibration_curve, lm.probability_summary])
def test_other_bins_are_refused(function, bins, message):
    with pytest.raises(lm.InputError, match=message):
        function(TABLE, "truth", "p", bins=bins)


def test_fitted_bins_have_no_macro_and_need_probabilities_too():
    with pytest.raises(lm.InputError, match="bins must be a whole number"):
        sql("calibration_curve", TABLE, "truth", "p", bins="isotonic")
    for function, bins in [
        (lm.calibration_curve, "isotonic"),
        (lm.probability_summary, "quantile"),
    ]:
        with pytest.raises(lm.InputError, match="but a probability"):
            function(TABLE, "truth", pl.col("p") * 10, bins=bins)
