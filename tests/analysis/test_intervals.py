import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, f1_score

import loc_metrics as lm
from engines import assert_same
from loc_metrics import catalog
from loc_metrics.analysis import reweighting
from tables import annotations, assert_has, calls, only

EXAMPLE = lm.example(450)
ONE = EXAMPLE.filter(model="ngram")
EVERY, LOCATIONS = EXAMPLE.columns[5:], EXAMPLE.columns[5:8]
SETS = EXAMPLE.with_columns(lm.labels_above(EVERY, 0.2), truth=pl.col("truth").str.split("o"))
PREDICTED = EXAMPLE.drop("score").unpivot(
    LOCATIONS, index=["model", "protein"], variable_name="term", value_name="score"
)
TRUE = EXAMPLE.select("protein", term="truth").drop_nulls().unique()
INFORMATION = pl.DataFrame({"term": LOCATIONS, "information": [1.0, 2.0, 0.5]})
CAFA = {"truth": TRUE, "ontology": None, "information": INFORMATION}
AT = {"thresholds": [0.3, 0.6]}
CALLS = {
    "summary": (EXAMPLE, {}),
    "per_class": (EXAMPLE, {"labels": LOCATIONS}),
    "multilabel_summary": (SETS, {}),
    "multilabel_per_class": (SETS, {"labels": ["Nucleus", "Membrane"]}),
    "auc": (EXAMPLE, {"scores": LOCATIONS, "max_fpr": 0.5}),
    "auc_summary": (EXAMPLE, {"scores": EVERY}),
    "best_threshold": (EXAMPLE, {"scores": LOCATIONS}),
    "threshold_curve": (EXAMPLE, {"scores": LOCATIONS, **AT}),
    "macro_roc_curve": (EXAMPLE, {"scores": LOCATIONS, **AT}),
    "probability_summary": (EXAMPLE, {"scores": EVERY}),
    "calibration_curve": (EXAMPLE, {"scores": LOCATIONS[:1], "bins": 3}),
    "coverage_curve": (EXAMPLE, AT),
    "coverage_summary": (EXAMPLE, {}),
    "precision_at_coverage": (EXAMPLE, {}),
    "coverage_at_precision": (EXAMPLE, {"precision": 0.7}),
    "cafa_summary": (PREDICTED, CAFA),
    "cafa_score": (PREDICTED, CAFA),
    "cafa_curve": (PREDICTED, CAFA | AT),
    "cafa_per_term": (PREDICTED, {"truth": TRUE, "ontology": None}),
}
COUNTED = [name for name in CALLS if catalog.measure(name).reads]


def values_of(result, intervals):
    """The result's value for each row of the intervals."""
    intervals = intervals.rename(
        {"bin_lower": "lower", "bin_upper": "upper", "lower": "a", "upper": "b"}, strict=False
    )
    keys = intervals.columns[: intervals.columns.index("metric")]
    long = result.unpivot(
        intervals["metric"].unique().to_list(), index=keys, variable_name="metric"
    )
    found = intervals.join(long, [*keys, "metric"], "left", nulls_equal=True, maintain_order="left")
    return found["value"]


def bounds(result, **where):
    return result.filter(**where).select("lower", "upper").row(0)


def test_every_function_with_metrics_is_tried():
    """The tests of incompleteness have the intervals of `observed_change`."""
    assert {*CALLS, "observed_change"} == {each.name for each in catalog.measures() if each.metrics}


@pytest.mark.parametrize("name", CALLS)
def test_estimates_are_the_functions_own_and_lie_inside_intervals_with_width(name):
    of, (table, options) = getattr(lm, name), CALLS[name]
    plan = lm.bootstrap(table.lazy(), of=of, resamples=40, seed=1, group_by="model", **options)
    found = plan.collect()
    assert found.schema == plan.collect_schema()
    expected = values_of(of(table, group_by="model", **options), found)
    assert_same(found.select("estimate"), expected.to_frame("estimate"))
    estimate, lower, upper = found.drop_nulls("estimate")["estimate", "lower", "upper"]
    assert ((lower <= estimate) & (estimate <= upper) & (lower < upper)).all(ignore_nulls=False)


@pytest.mark.parametrize("name", ["per_class", "multilabel_summary", "coverage_summary", "auc"])
@pytest.mark.parametrize("unit", [None, "protein"])
def test_a_seed_gives_one_result_on_every_engine(python_engine, name, unit):
    table, options = CALLS[name]
    options = {
        "of": getattr(lm, name),
        "unit": unit,
        "resamples": 20,
        "group_by": "model",
        **options,
    }
    found = python_engine("bootstrap", table, seed=1, **options)
    assert_same(found, lm.bootstrap(table, seed=1, **options))


def test_a_seed_gives_one_result_on_any_number_of_threads_and_another_seed_another():
    program = (
        "import loc_metrics as lm; t = lm.example(6000)\n"
        "for of, unit in (lm.summary, 'protein'), (lm.precision_at_coverage, None):\n"
        "    print(*lm.bootstrap(t, of=of, unit=unit, resamples=120, seed=1)['lower'].drop_nulls())"
    )
    one, three = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"POLARS_MAX_THREADS": threads}
        ).split()
        for threads in "13"
    )
    assert np.array(one, float) == pytest.approx(np.array(three, float), abs=1e-12)
    run = partial(lm.bootstrap, ONE, of=lm.precision_at_coverage, resamples=20)
    assert not run(seed=1).equals(run(seed=2))
    assert lm.bootstrap(ONE).equals(lm.bootstrap(ONE))


@pytest.mark.parametrize("name", COUNTED)
def test_each_metric_has_the_method_of_its_record(name):
    of, (table, options) = getattr(lm, name), CALLS[name]
    found = lm.bootstrap(table.filter(model="ngram"), of=of, resamples=9, **options)
    expected = {
        "rate": {"Clopper-Pearson"},
        "mean": {"Student's t", "matched beta"},
        "smooth": {"jackknife", "delta method"},
        "area": {"jackknife"},
        "optimum": {"Bayesian bootstrap"},
    }
    for metric, method in found["metric", "method"].rows():
        assert method in expected[catalog.measure(name).metrics[metric].statistic], metric


@pytest.mark.parametrize("unit", [None, "unit"])
@pytest.mark.parametrize(
    ("metric", "score"),
    [("macro_f1", partial(f1_score, average="macro")), ("kappa", cohen_kappa_score)],
)
def test_the_jackknife_leaves_out_each_unit_of_scikit_learns_metric(metric, score, unit):
    random, rows = np.random.default_rng(0), 180
    truth, ids = random.integers(0, 3, rows), np.arange(rows) // (3 if unit else 1)
    prediction = np.where(random.random(rows) < 0.3, truth, random.integers(0, 3, rows))
    left_out = np.array([score(truth[ids != i], prediction[ids != i]) for i in np.unique(ids)])
    units, value = len(left_out), score(truth, prediction)
    error, bias = left_out.std() * (units - 1) ** 0.5, (units - 1) * (left_out.mean() - value)
    table = pl.DataFrame({"truth": truth, "prediction": prediction, "unit": ids})
    lower, upper = bounds(lm.bootstrap(table, unit=unit), metric=metric)
    reaches = sorted([value - max(bias, 0) - lower, upper - value + min(bias, 0)])
    # One side allows for skew, and few large units lose degrees of freedom.
    student = stats.t.ppf(0.975, units - 1) * error
    assert reaches[0] == pytest.approx(student, rel=1e-2 if unit else 1e-9)
    assert student <= reaches[1] < 1.2 * student


@pytest.mark.parametrize(("right", "rows"), [(13, 13), (0, 5), (1, 2), (19, 20), (700, 1000)])
@pytest.mark.parametrize("level", [0.95, 0.6])
def test_a_single_rate_has_clopper_and_pearsons_bounds(right, rows, level):
    table = calls("a" * rows + "bb", "a" * right + "b" * (rows - right + 2))
    found = lm.bootstrap(table, of=lm.per_class, level=level)
    exact = stats.binomtest(right, rows).proportion_ci(level)
    assert bounds(found, label="a", metric="recall") == pytest.approx(exact)


@pytest.mark.parametrize(
    ("of", "metric", "options"),
    [
        (lm.summary, "accuracy", {}),
        (lm.multilabel_summary, "exact_match", {"separators": "|"}),
        (lm.precision_at_coverage, "micro_precision", {"coverage": 1}),
        (lm.threshold_curve, "recall", {"scores": {"a": "score"}, "thresholds": [0.1]}),
        (lm.calibration_curve, "observed", {"scores": {"a": "score"}}),
    ],
)
def test_thirteen_of_thirteen_of_one_class_leave_room_for_errors(of, metric, options):
    table = calls("a" * 13 + "b", "a" * 14, score=[0.5] * 14, g=[0] * 13 + [1])
    found = lm.bootstrap(table, of=of, group_by="g", resamples=50, **options)
    assert bounds(found, g=0, metric=metric) == pytest.approx((0.025 ** (1 / 13), 1))


@pytest.mark.parametrize("name", COUNTED)
@pytest.mark.parametrize("rows", ["", "-", "a", "aaa"])
def test_tables_of_one_class_or_none(name, rows):
    table = calls(rows, rows).with_columns(score=0.5)
    declared, options = catalog.measure(name), {"separators": "|"} if "multi" in name else {}
    takes = declared.bind(table)
    options |= {} if "prediction" in takes else {"scores": {"a": "score"}}
    options |= AT if "thresholds" in takes else {}
    found = lm.bootstrap(table, of=declared.function, resamples=9, **options)
    expected = values_of(declared.function(table, **options), found) if found.height else []
    assert found["estimate"].to_list() == pytest.approx(list(expected))
    assert found["lower"].is_null().all() == (len(rows) < 2 or found["estimate"].is_null().all())


def test_a_label_that_is_only_predicted_does_not_widen_macro_recall():
    counts = calls("aabb", "abb?", n=[9000, 1000, 9999, 1])
    lower, upper = bounds(lm.bootstrap(counts, weight="n", seed=1), metric="macro_recall")
    assert (lower, upper) == pytest.approx((0.947, 0.953), abs=0.001)


def test_a_label_of_one_row_does_not_widen_hamming_loss():
    table = pl.DataFrame({"truth": ["a"] * 400 + ["b"] * 100, "prediction": ["a"] * 499 + ["b|c"]})
    wrong = np.repeat([0, 2, 1], [400, 99, 1]) / 3
    found = lm.bootstrap(table, of=lm.multilabel_summary, separators="|")
    expected = stats.t.interval(0.95, 499, wrong.mean(), stats.sem(wrong))
    assert bounds(found, metric="hamming_loss") == pytest.approx(expected, rel=0.02)


def test_a_group_may_lack_the_scored_class():
    table = ONE.with_columns(g=pl.col("truth") == "Nucleus").drop_nulls("truth")
    options = {"scores": ["Nucleus"], "thresholds": [0.5], "group_by": "g", "resamples": 50}
    found = lm.bootstrap(table, of=lm.threshold_curve, **options).drop_nulls("lower")
    assert ("fpr", False) in found["metric", "g"].rows()


def test_copies_of_a_row_count_once_as_a_unit():
    once = lm.bootstrap(ONE, unit="protein", seed=1)
    copies, width = (
        lm.bootstrap(pl.concat([ONE] * 4), unit="protein"),
        pl.col("upper") - pl.col("lower"),
    )
    assert copies.select(width).to_numpy() == pytest.approx(once.select(width).to_numpy(), rel=0.1)
    assert_same(lm.bootstrap(ONE, unit=pl.col("protein") * 2, seed=1), once)


def test_a_unit_may_be_named_like_a_key():
    options = {"of": lm.precision_at_coverage, "resamples": 20, "seed": 1}
    found = lm.bootstrap(ONE.rename({"protein": "target"}), unit="target", **options)
    assert_same(found, lm.bootstrap(ONE, unit="protein", **options))


def test_one_unit_gives_no_interval():
    found = lm.bootstrap(calls("aa", "ab", u=[1, 1], w=[0.5, 1.5]), unit="u", weight="w")
    assert_has(found.filter(metric="accuracy"), estimate=0.25, lower=None, upper=None)


def test_saved_counts_are_frequencies():
    counts, expected = lm.confusion_matrix(EXAMPLE), lm.bootstrap(EXAMPLE, seed=1)
    assert_same(lm.bootstrap(counts, weight="n", seed=1), expected)
    renamed = counts.rename({"n": "rows"})
    assert_same(lm.bootstrap(renamed, weight="rows", frequencies=True, seed=1), expected)
    huge = lm.bootstrap(calls("aa", "ab", n=[10**12, 10**12]), weight="n", seed=1)
    lower, upper = bounds(huge, metric="accuracy")
    assert upper - lower == pytest.approx(2 * 1.96 * (0.25 / 2e12) ** 0.5, rel=0.15)


@pytest.mark.parametrize(
    ("of", "metric", "options"),
    [(lm.summary, "accuracy", {}), (lm.precision_at_coverage, "micro_precision", {"coverage": 1})],
)
def test_survey_weights_travel_with_their_rows(python_engine, of, metric, options):
    weights = np.random.default_rng(0).integers(800, 3001, 50)
    table = calls("a" * 50, "a" * 37 + "b" * 13, w=weights, score=[0.5] * 50)
    run = partial(python_engine, "bootstrap", of=of, weight="w", seed=1, **options)
    with pytest.raises(lm.InputError, match="'w' holds whole numbers"):
        run(table.cast({"w": float}))
    found = run(table, frequencies=False)
    assert_same(run(table.with_columns(pl.col("w") / 7)), found)
    rows, share = weights.sum() ** 2 / (weights**2).sum(), weights[:37].sum() / weights.sum()
    right, wrong = share * rows, (1 - share) * rows
    kish = stats.beta.ppf([0.025, 0.975], [right, right + 1], [wrong + 1, wrong])
    assert bounds(found, metric=metric) == pytest.approx(kish, abs=0.025)


def test_weights_of_0_and_1_only_choose_rows():
    table = ONE.with_columns(w=pl.col("protein") % 2)
    assert_same(lm.bootstrap(table, weight="w", seed=1), lm.bootstrap(table.filter(w=1), seed=1))


def test_few_large_units_cost_little_width():
    folds = pl.concat(calls("abab", "abba", n=[900, 900, 100, 100], fold=[f] * 4) for f in range(5))
    found = lm.bootstrap(folds, weight="n", unit="fold").filter(
        pl.col("metric").is_in(["accuracy", "macro_f1"])
    )
    assert 0.89 < found["lower"].min() < 0.9 < found["upper"].max() < 0.91


def test_units_get_korn_and_graubards_interval():
    right = np.array([9, 5, 10, 7, 8, 4, 10, 6, 9, 7, 6, 8])
    table = pl.concat(calls("aa", "ab", n=[k, 10 - k], u=[u, u]) for u, k in enumerate(right))
    rate, shrink = right.mean() / 10, stats.norm.ppf(0.975) / stats.t.ppf(0.975, 11)
    rows = rate * (1 - rate) / stats.sem(right / 10) ** 2 * shrink**2
    hits, misses = rate * rows, (1 - rate) * rows
    found = lm.bootstrap(table, weight="n", unit="u").filter(metric="accuracy")
    assert found["method"].item() == "Korn-Graubard"
    assert bounds(found, metric="accuracy") == pytest.approx(
        stats.beta.ppf([0.025, 0.975], [hits, hits + 1], [misses + 1, misses])
    )


def test_runs_get_students_interval(python_engine):
    table = ONE.with_columns(fold=pl.col("protein") % 5)
    each = lm.summary(table, group_by="fold")["macro_f1"].to_numpy()
    lower, upper = stats.t.interval(0.95, 4, each.mean(), stats.sem(each))
    expected = {"estimate": each.mean(), "std": each.std(ddof=1), "lower": lower, "upper": upper}
    # Folds share no protein, so naming the unit adds nothing.
    for unit in (None, "protein"):
        found = python_engine("bootstrap", table, run="fold", unit=unit)
        assert_has(found.filter(metric="macro_f1"), **expected, method="t across runs")


def test_runs_on_the_same_rows_add_the_variance_of_the_rows():
    table = EXAMPLE.drop_nulls("truth").sort("model", "protein")
    right = (table["truth"] == table["prediction"]).fill_null(False).to_numpy().reshape(3, -1)
    parts = np.array([stats.sem(right.mean(axis=1)), stats.sem(right.mean(axis=0))]) ** 2
    freedom = parts.sum() ** 2 / (parts**2 / [2, right.shape[1] - 1]).sum()
    expected = stats.t.interval(0.5, freedom, right.mean(), parts.sum() ** 0.5)
    found = lm.bootstrap(table, run="model", unit="protein", level=0.5)
    assert bounds(found, metric="accuracy") == pytest.approx(expected)


def test_a_class_is_averaged_over_the_runs_that_have_it():
    table = calls("aabaabaa", "aababaab", fold=[1, 1, 1, 2, 2, 2, 3, 3])
    found = lm.bootstrap(table, of=lm.per_class, run="fold").filter(label="b", metric="recall")
    assert_has(found, estimate=0.5, std=0.5**0.5, lower=0, upper=1)


@pytest.mark.parametrize(("of", "options"), [(lm.summary, {}), (lm.auc, {"scores": LOCATIONS})])
def test_each_slice_has_the_intervals_of_its_rows(python_engine, of, options):
    table = ONE.with_columns(odd=pl.col("protein") % 2)
    found = python_engine("bootstrap", table, of=of, by="odd", **options)
    rows = {"TRUE": table, "odd = 0": table.filter(odd=0), "odd = 1": table.filter(odd=1)}
    expected = pl.concat(
        lm.bootstrap(part, of=of, **options).select(pl.lit(name).alias("slice"), pl.all())
        for name, part in rows.items()
    )
    assert_same(found, expected)


@pytest.mark.parametrize("analysis", ["bootstrap", "compare"])
@pytest.mark.parametrize("true_type", [pl.Int64, pl.Boolean, pl.Decimal(3, 0)])
def test_booleans_and_decimals_stand_beside_whole_numbers(analysis, true_type):
    table = pl.DataFrame({"truth": [1, 0, 1, 0, 1], "p": [0.9, 0.6, 0.7, 0.2, 0.1], "old": 1})
    new, run = (pl.col("p") > 0.5).alias("new"), getattr(lm, analysis)
    expected = run(table, prediction=["old", new.cast(pl.Int64)])
    assert_same(run(table.cast({"truth": true_type}), prediction=["old", new]), expected)


def test_many_classes_are_left_out_in_groups_with_the_same_error(monkeypatch):
    random, rows = np.random.default_rng(0), 3000
    truth = random.integers(0, 40, rows)
    prediction = np.where(random.random(rows) < 0.6, truth, random.integers(0, 40, rows))
    table = pl.DataFrame({"truth": truth, "prediction": prediction})
    exact = lm.bootstrap(table)
    monkeypatch.setattr(reweighting, "MOST_EVALUATED_VALUES", 1)
    grouped, width = lm.bootstrap(table), pl.col("upper") - pl.col("lower")
    assert not grouped.equals(exact)
    assert grouped.select(width).to_numpy() == pytest.approx(
        exact.select(width).to_numpy(), rel=0.15
    )
    assert_same(lm.bootstrap(table.reverse()), grouped)


@pytest.mark.parametrize("unit", [None, "id"])
def test_many_rows_keep_their_standard_errors(unit):
    random, rows = np.random.default_rng(0), 40_000
    score = random.random(rows)
    truth = (random.random(rows) < score).astype(int)
    table = pl.DataFrame({"truth": truth, "prediction": 1, "score": score, "id": range(rows)})
    run = partial(lm.bootstrap, table, unit=unit, resamples=300, seed=1)
    squares = run(of=lm.probability_summary, scores="score"), "brier", (truth - score) ** 2
    # The cut at the median adds the variance of its own place.
    top = (truth - 0.5) * (score >= 0.5) * 2
    covered = run(of=lm.precision_at_coverage, coverage=0.5), "micro_precision", top
    for found, metric, each in (squares, covered):
        row, reach = only(found.filter(metric=metric)), 1.96 * each.std() / rows**0.5
        reaches = row["estimate"] - row["lower"], row["upper"] - row["estimate"]
        assert reaches == pytest.approx((reach, reach), rel=0.2)


def test_many_unlike_sets_keep_their_standard_error():
    sets = np.random.default_rng(0).integers(0, 12, (2, 6000, 2))
    table = pl.DataFrame({"truth": sets[0].tolist(), "prediction": sets[1].tolist()})
    row = only(lm.bootstrap(table, of=lm.multilabel_summary, seed=1).filter(metric="any_match"))
    exact = stats.binomtest(round(row["estimate"] * 6000), 6000).proportion_ci()
    assert (row["lower"], row["upper"]) == pytest.approx(exact, abs=0.002)


def test_other_shapes_give_the_intervals_of_plain_columns(tmp_path):
    run = partial(lm.bootstrap, resamples=30, seed=1)
    plain = EXAMPLE.with_columns(lm.top_label(EVERY).alias("top"), odd=pl.col("protein") % 2)
    top = plain.with_columns(prediction=pl.col("top"))
    expected = run(top, group_by=["model", "odd"])
    groups = [cs.matches("^model$"), (pl.col("protein") % 2).alias("odd")]
    prefixed = EXAMPLE.rename({name: f"p_{name}" for name in EVERY})
    prefixed.write_csv(tmp_path / "rows.csv")
    with ThreadPoolExecutor(2) as executor:
        assert_same(run(tmp_path, prefix="p_", group_by=groups, executor=executor), expected)
    vectors = EXAMPLE.with_columns(p=pl.concat_list(EVERY))
    assert_same(run(vectors, scores="p", positions=EVERY, group_by=groups), expected)
    indicators = ONE.drop_nulls("truth").with_columns(
        (pl.col("truth") == name).cast(int).alias(f"is {name}") for name in LOCATIONS
    )
    truth = {name: f"is {name}" for name in LOCATIONS}
    assert_same(
        run(indicators, truth, LOCATIONS, of=lm.auc), run(indicators, "truth", LOCATIONS, of=lm.auc)
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (calls("aa", "aa", w=[0.5, 1]), {"weight": "w", "frequencies": True}, "fractions"),
        (ONE, {"frequencies": True}, "needs weight="),
        (ONE, {"frequencies": "n"}, "True or False"),
        (calls("aa", "aa", u=[1, None]), {"unit": "u"}, "'u' holds a null"),
        (
            calls("aa", "aa", u=[1, None], score=[1, 1]),
            {"unit": "u", "of": lm.coverage_summary},
            "'u' holds a null",
        ),
        (EXAMPLE, {"unit": "model", "group_by": cs.matches("mod")}, "both the unit and a group"),
        (ONE, {"of": lm.confusion_matrix}, "of= must be one of .*lm.auc_summary"),
        (ONE, {"of": "summary"}, "of= must be one of"),
        (ONE, {"of": lm.coverage_curve}, "need thresholds="),
        (
            ONE,
            {"of": lm.calibration_curve, "scores": ["Nucleus"], "bins": "isotonic"},
            "fixed bins",
        ),
        (EXAMPLE, {"run": "model", "group_by": "model"}, "both the run and a group"),
        (EXAMPLE, {"run": "model", "unit": "model"}, "both the unit and the run"),
        (calls("aa", "aa", fold=[1, None]), {"run": "fold"}, "'fold' holds a null"),
        (PREDICTED, {"of": lm.cafa_summary, "by": "model", **CAFA}, "group_by="),
        (ONE, {"level": 95}, "level="),
        (ONE, {"resamples": 0}, "resamples="),
        (
            ONE,
            {"of": lm.precision_at_coverage, "coverage": np.arange(1, 99) / 99, "resamples": 10**6},
            "too many",
        ),
        (
            annotations("P:A:1"),
            {"truth": annotations("P:A"), "ontology": None, "of": lm.cafa_summary, "unit": "term"},
            "by protein",
        ),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(lm.InputError, match=message):
        lm.bootstrap(table, **options)
