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

import loc_metrics as lm
from engines import assert_same
from loc_metrics import catalog
from loc_metrics.analysis.resampling import Resampler, unknown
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
    assert set(CALLS) == {own.name for own in catalog.measures() if own.metrics}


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
        "import loc_metrics as lm; t = lm.example(9000)\n"
        "for of, unit in (lm.summary, 'protein'), (lm.coverage_summary, None):\n"
        "    print(*lm.bootstrap(t, of=of, unit=unit, resamples=300, seed=1)['lower'])"
    )
    one, three = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"POLARS_MAX_THREADS": threads}
        ).split()
        for threads in "13"
    )
    assert np.array(one, float) == pytest.approx(np.array(three, float), abs=1e-12)
    assert not lm.bootstrap(ONE, seed=1).equals(lm.bootstrap(ONE, seed=2))


@pytest.mark.parametrize("name", COUNTED)
def test_a_resample_is_the_function_on_reweighted_proteins(monkeypatch, name):
    of, (table, options), samples = getattr(lm, name), CALLS[name], []
    monkeypatch.setattr(Resampler, "spread", lambda _, s, v: samples.append(s) or unknown(v))
    table = table.filter(model="ngram").drop_nulls("truth").sort("protein")
    found = lm.bootstrap(table, of=of, unit="protein", **options)
    weights = np.random.default_rng(0).exponential(size=table.height)
    times = np.pad(weights, (0, len(samples[0].frequency) - len(weights)))
    drawn = np.stack(list(samples[0].evaluate(times[None]).values()), axis=-1).ravel()
    expected = values_of(of(table.with_columns(w=weights), weight="w", **options), found)
    assert drawn == pytest.approx(expected.to_numpy(), nan_ok=True)


@pytest.mark.parametrize(("right", "rows"), [(13, 13), (0, 5), (1, 2), (19, 20), (700, 1000)])
@pytest.mark.parametrize("level", [0.95, 0.6])
def test_a_single_rate_has_clopper_and_pearsons_bounds(right, rows, level):
    table = calls("a" * rows + "bb", "a" * right + "b" * (rows - right + 2))
    found = lm.bootstrap(table, of=lm.per_class, resamples=20_000, level=level, seed=1)
    exact = stats.binomtest(right, rows).proportion_ci(level)
    tolerance = 0.025 * (exact.high - exact.low)
    assert bounds(found, label="a", metric="recall") == pytest.approx(exact, abs=tolerance)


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
    found = lm.bootstrap(table, of=of, group_by="g", resamples=4000, seed=1, **options)
    assert bounds(found, g=0, metric=metric) == pytest.approx((0.025 ** (1 / 13), 1), abs=0.02)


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


def test_a_group_may_lack_the_scored_class():
    table = ONE.with_columns(g=pl.col("truth") == "Nucleus").drop_nulls("truth")
    options = {"scores": ["Nucleus"], "thresholds": [0.5], "group_by": "g", "resamples": 50}
    found = lm.bootstrap(table, of=lm.threshold_curve, **options).drop_nulls("lower")
    assert ("fpr", False) in found["metric", "g"].rows()


def test_copies_of_a_row_count_once_as_a_unit():
    once = lm.bootstrap(ONE, unit="protein", seed=1)
    assert_same(lm.bootstrap(pl.concat([ONE] * 4), unit="protein", seed=1), once)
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


@pytest.mark.parametrize("unit", [None, "id"])
def test_many_rows_are_pooled_and_keep_their_standard_errors(unit):
    random, rows = np.random.default_rng(0), 40_000
    score = random.random(rows)
    truth = (random.random(rows) < score).astype(int)
    table = pl.DataFrame({"truth": truth, "prediction": 1, "score": score, "id": range(rows)})
    run = partial(lm.bootstrap, table, unit=unit, resamples=600, seed=1)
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
        (ONE, {"level": 95}, "level="),
        (ONE, {"resamples": 0}, "resamples="),
        (
            ONE,
            {"of": lm.per_class, "labels": list(map(str, range(99))), "resamples": 10**6},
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
