from functools import partial

import numpy as np
import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same
from tables import annotations, assert_has, calls, only

EXAMPLE = lm.example(450)
LOCATIONS = EXAMPLE.columns[5:8]
SETS = EXAMPLE.with_columns(
    lm.labels_above(EXAMPLE.columns[5:], 0.2), truth=pl.col("truth").str.split("o")
)
PREDICTED = EXAMPLE.drop("score").unpivot(
    LOCATIONS, index=["model", "protein"], variable_name="term", value_name="score"
)
TRUE = EXAMPLE.select("protein", term="truth").drop_nulls().unique()
INFORMATION = pl.DataFrame({"term": LOCATIONS, "information": [1.0, 2.0, 0.5]})
CAFA = {"truth": TRUE, "ontology": None, "information": INFORMATION}
SCORERS = [
    (lm.summary, EXAMPLE, {}),
    (lm.per_class, EXAMPLE, {"labels": LOCATIONS}),
    (lm.multilabel_summary, SETS, {}),
    (lm.multilabel_per_class, SETS, {"labels": ["Nucleus", "Membrane"]}),
    (lm.auc, EXAMPLE, {"truth": "truth", "scores": LOCATIONS}),
    (lm.precision_at_coverage, EXAMPLE, {}),
    (lm.cafa_summary, PREDICTED, CAFA),
    (lm.cafa_summary, PREDICTED, CAFA | {"thresholds": "exact", "normalization": "gt"}),
]


def long(result, intervals):
    keys = intervals.columns[: intervals.columns.index("metric")]
    values = result.unpivot(
        intervals["metric"].unique().to_list(), index=keys, variable_name="metric"
    )
    return intervals.join(
        values, on=[*keys, "metric"], how="left", nulls_equal=True, maintain_order="left"
    )["value"]


@pytest.mark.parametrize(("of", "table", "options"), SCORERS)
@pytest.mark.parametrize("unit", [None, "protein"])
def test_estimates_are_the_functions_own_and_a_seed_repeats(
    python_engine, of, table, options, unit
):
    settings = {"of": of, "unit": unit, "resamples": 50, "seed": 1, "group_by": "model", **options}
    found = python_engine("bootstrap", table, **settings)
    assert_same(found, lm.bootstrap(table, **settings))
    assert_same(
        found.select("estimate"),
        long(of(table, group_by="model", **options), found).to_frame("estimate"),
    )
    assert (found["lower"] < found["upper"]).any()


@pytest.mark.parametrize(("of", "table", "options"), SCORERS)
def test_a_resample_equals_scoring_the_repeated_proteins(monkeypatch, of, table, options):
    """With one known resample, both ends of the interval are that resample's value."""
    proteins = TRUE["protein"].sort()
    times = np.random.default_rng(0).multinomial(len(proteins), [1 / len(proteins)] * len(proteins))
    monkeypatch.setattr("loc_metrics.analysis.resampling._draw", lambda *_: times[None])
    monkeypatch.setattr(
        "loc_metrics.analysis.units._pooled", lambda stratum, *_: np.ones(len(stratum), int)
    )
    found = lm.bootstrap(table, of=of, unit="protein", resamples=1, group_by="model", **options)
    copies = pl.DataFrame({"protein": np.repeat(proteins, times)}).with_row_index("copy")

    def repeated(rows):
        return rows.join(copies, on="protein").with_columns(protein="copy")

    options = options | ({"truth": repeated(TRUE)} if of is lm.cafa_summary else {})
    assert_same(
        found.select("lower"),
        long(of(repeated(table), group_by="model", **options), found).to_frame("lower"),
    )


@pytest.mark.parametrize(("of", "table", "options"), SCORERS)
def test_a_model_against_its_own_copy(of, table, options):
    one = table.filter(model="ngram")
    twins = pl.concat([one, one.with_columns(model=pl.lit("twin")).reverse()])
    found = (
        lm.compare(twins.lazy(), of=of, unit="protein", resamples=50, **options)
        .collect()
        .drop_nulls("difference")
    )
    assert found.select(
        "model_a", "model_b", "difference", "lower", "upper", "p_value"
    ).unique().rows() == [("ngram", "twin", 0, 0, 0, 1)]


def synthetic(random, studies, units, rows_per_unit, accuracy=0.8):
    """Studies whose accuracy is known. All the rows of a unit are right or wrong together."""
    truth, is_right = (
        random.integers(0, 3, studies * units),
        random.random(studies * units) < accuracy,
    )
    table = pl.DataFrame(
        {"truth": truth, "prediction": np.where(is_right, truth, (truth + 1) % 3)}
    ).with_row_index("unit")
    return pl.concat([table.with_columns(study=pl.col("unit") // units)] * rows_per_unit)


@pytest.mark.parametrize(
    ("rows_per_unit", "unit", "expected"), [(1, None, 0.95), (4, "unit", 0.95), (4, None, 0.673)]
)
def test_intervals_cover_the_truth(rows_per_unit, unit, expected):
    table = synthetic(np.random.default_rng(1), 400, 400, rows_per_unit)
    found = lm.bootstrap(table, group_by="study", unit=unit, resamples=500, seed=1)
    for metric in ("accuracy", "macro_f1"):
        covered = (
            found.filter(metric=metric)
            .select((pl.col("lower") <= 0.8) & (pl.col("upper") >= 0.8))
            .mean()
            .item()
        )
        assert covered == pytest.approx(expected, abs=3 * (expected * (1 - expected) / 400) ** 0.5)


@pytest.mark.parametrize(("accuracy", "low", "high"), [(0.8, 0.02, 0.08), (0.65, 0.95, 1)])
def test_compare_rejects_equal_models_rarely_and_unequal_ones_mostly(accuracy, low, high):
    random = np.random.default_rng(2)
    table = pl.concat(
        synthetic(random, 400, 400, 1, a).with_columns(model=i)
        for i, a in enumerate((0.8, accuracy))
    )
    found = lm.compare(table, group_by="study", unit="unit", resamples=500, seed=1).filter(
        metric="accuracy"
    )
    assert low <= (found["p_value"] < 0.05).mean() <= high


def test_pairing_sees_a_small_gap_that_separate_intervals_miss(python_engine):
    table = pl.concat(
        calls("a" * 400, "a" * right + "b" * (400 - right), id=range(400), model=[name] * 400)
        for name, right in (("x", 210), ("y", 200))
    )
    row = only(python_engine("compare", table, unit="id", seed=1).filter(metric="accuracy"))
    assert row["difference"] == pytest.approx(0.025)
    assert (row["lower"], row["upper"]) == pytest.approx((0.01, 0.0425), abs=0.003)
    assert row["p_value"] < 0.01


def test_weights_are_frequencies():
    counts = lm.confusion_matrix(EXAMPLE)
    assert_same(lm.bootstrap(counts, weight="n", seed=1), lm.bootstrap(EXAMPLE, seed=1))
    huge = lm.bootstrap(calls("aa", "ab", n=[10**12, 10**12]), weight="n", seed=1).filter(
        metric="accuracy"
    )
    assert (huge["upper"] - huge["lower"]).item() == pytest.approx(
        2 * 1.96 * (0.25 / 2e12) ** 0.5, rel=0.15
    )


def test_one_unit_gives_no_interval():
    found = lm.bootstrap(calls("aa", "ab", u=[1, 1], w=[0.5, 1.5]), unit="u", weight="w")
    assert_has(found.filter(metric="accuracy"), estimate=0.25, lower=None, upper=None)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (partial(lm.bootstrap, calls("aa", "aa", w=[0.5, 0.5]), weight="w"), "frequencies"),
        (partial(lm.bootstrap, calls("aa", "aa", u=[1, None]), unit="u"), "'u' holds a null"),
        (
            partial(lm.bootstrap, EXAMPLE, unit="model", group_by="model"),
            "both the unit and a group",
        ),
        (partial(lm.bootstrap, EXAMPLE, of=lm.confusion_matrix), "of= must be one of"),
        (partial(lm.bootstrap, EXAMPLE, level=95), "level="),
        (partial(lm.bootstrap, EXAMPLE, resamples=0), "resamples="),
        (
            partial(
                lm.bootstrap,
                annotations("P:A:1"),
                annotations("P:A"),
                None,
                of=lm.cafa_summary,
                unit="term",
            ),
            "by protein",
        ),
        (partial(lm.compare, EXAMPLE), "needs unit="),
        (partial(lm.compare, EXAMPLE.filter(model="ngram"), unit="protein"), "two models"),
        (
            partial(lm.compare, EXAMPLE.drop_nulls("truth")[1:], unit="protein"),
            "different units: 1 .*lm.align",
        ),
    ],
)
def test_refusals(run, message):
    with pytest.raises(lm.InputError, match=message):
        run()
