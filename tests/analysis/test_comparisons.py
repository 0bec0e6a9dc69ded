import numpy as np
import polars as pl
import pytest
from scipy import stats

import loc_metrics as lm
from engines import assert_same
from tables import assert_has, calls, only

EXAMPLE = lm.example(450)
LOCATIONS = EXAMPLE.columns[5:]
MODELS = ["baseline", "ngram", "transformer"]


def discordant(both, only_x, only_y, neither=5):
    """Two models of one class, by which of them is right."""
    sizes = [both, only_x, only_y, neither]
    x, y = (np.repeat(list(own), sizes) for own in ("aabb", "abab"))
    return pl.DataFrame({"truth": "a", "x": x, "y": y})


def accuracy(table, **options):
    found = lm.compare(table, prediction=["x", "y"], seed=1, **options)
    return only(found.filter(metric="accuracy"))


@pytest.mark.parametrize(("only_x", "only_y"), [(4, 0), (9, 2), (20, 32), (3, 3)])
def test_the_p_value_of_accuracy_is_mcnemars_exact_one(only_x, only_y):
    row = accuracy(discordant(100, only_x, only_y), resamples=20_000)
    assert row["p_value"] == pytest.approx(
        stats.binomtest(only_x, only_x + only_y).pvalue, abs=0.01
    )


@pytest.mark.parametrize("resamples", [19, 999])
def test_the_least_p_value_counts_the_data_as_one_more_resample(resamples):
    assert accuracy(discordant(9, 200, 0), resamples=resamples)["p_value"] == 2 / (resamples + 1)


@pytest.mark.parametrize("level", [0.95, 0.5])
def test_the_difference_has_the_paired_standard_error(level):
    row = accuracy(discordant(7000, 1600, 1395), level=level, resamples=4000)
    reach = stats.norm.ppf(0.5 + level / 2) * (0.2995 - 0.0205**2) ** 0.5 / 100
    assert (row["difference"], row["estimate_a"], row["estimate_b"], row["n"]) == pytest.approx(
        (0.0205, 0.86, 0.8395, 10_000)
    )
    assert (0.0205 - row["lower"], row["upper"] - 0.0205) == pytest.approx((reach, reach), rel=0.1)


@pytest.mark.parametrize(
    ("of", "options"),
    [
        (lm.per_class, {}),
        (lm.multilabel_summary, {"separators": "o"}),
        (lm.auc, {"scores": LOCATIONS}),
        (lm.probability_summary, {"scores": LOCATIONS}),
        (lm.coverage_summary, {}),
    ],
)
def test_a_model_does_not_differ_from_its_shuffled_copy(of, options):
    one = EXAMPLE.filter(model="ngram")
    twins = pl.concat([one, one.with_columns(model=pl.lit("twin")).reverse()])
    found = lm.compare(twins.lazy(), of=of, unit="protein", resamples=50, **options).collect()
    found = found.drop_nulls("difference")
    assert found["model_a", "model_b", "p_value"].unique().rows() == [("ngram", "twin", 1)]
    assert found["difference"].abs().max() < 1e-12
    assert (found["lower"] < 0).all()
    assert (found["upper"] > 0).all()


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("has_scores", [False, True])
def test_columns_of_models_are_paired_by_row(python_engine, weight, has_scores):
    random, rows = np.random.default_rng(0), 400
    old, score = random.integers(0, 2, rows), random.random(rows)
    new = np.where(np.arange(rows) < 30, 1, old)
    table = pl.DataFrame(
        {"truth": 1, "old": old, "new": new, "s": score, "t": score, "w": random.random(rows) + 1}
    )
    options = (
        {"score": ["s", "t"], "of": lm.precision_at_coverage, "coverage": 1} if has_scores else {}
    )
    found = python_engine(
        "compare", table, prediction=["old", "new"], weight=weight, seed=1, **options
    )
    row = only(found.filter(metric="micro_precision"))
    weights = table["w"].to_numpy() if weight else np.ones(rows)
    gain = np.average(new - old, weights=weights)
    error = np.linalg.norm(weights * (new - old - gain)) / weights.sum()
    assert (row["model_a"], row["n"], row["difference"]) == ("new", rows, pytest.approx(gain))
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.96 * error + 2 / rows, rel=0.15)


def test_paired_counts_are_frequencies():
    table = discordant(50, 9, 2)
    counts = table.group_by(table.columns).len("n")
    assert accuracy(counts, weight="n") == accuracy(table)
    assert accuracy(counts, weight="n", frequencies=False)["n"] == 4


def test_a_baseline_is_always_model_b(python_engine):
    options = {"unit": "protein", "resamples": 50, "seed": 1}
    found = python_engine("compare", EXAMPLE, baseline="ngram", **options)
    assert found.columns == [
        *("model_a", "model_b", "metric", "difference", "lower", "upper", "p_value"),
        *("estimate_a", "estimate_b", "n", "p_adjusted"),
    ]
    scores = dict(lm.summary(EXAMPLE, group_by="model")["model", "mcc"].rows())
    for name, row in zip(MODELS[::2], found.filter(metric="mcc").iter_slices(1), strict=True):
        a, b, n = scores[name], scores["ngram"], EXAMPLE.filter(model=name)["truth"].count()
        assert_has(
            row, model_a=name, model_b="ngram", difference=a - b, estimate_a=a, estimate_b=b, n=n
        )


def test_models_may_be_numbers_in_a_column_of_any_name(python_engine):
    table = EXAMPLE.with_columns(step=pl.col("model").replace_strict(MODELS, [9, 10, 100]))
    found = python_engine("compare", table, model="step", baseline=10, unit="protein", resamples=9)
    assert found["model_a", "model_b"].unique(maintain_order=True).rows() == [(9, 10), (100, 10)]


def test_pairs_follow_an_enum():
    table = EXAMPLE.cast({"model": pl.Enum(["ngram", "transformer", "baseline"])})
    found = lm.compare(table.lazy(), unit="protein", resamples=9).collect().filter(metric="mcc")
    pairs = [("ngram", "transformer"), ("ngram", "baseline"), ("transformer", "baseline")]
    assert found["model_a", "model_b"].rows() == pairs
    assert found["difference"].sign().to_list() == [-1, 1, 1]


def test_holm_adjusts_over_all_the_rows_of_a_metric():
    table = EXAMPLE.with_columns(half=pl.col("protein") % 2)
    found = lm.compare(
        table, of=lm.per_class, unit="protein", group_by="half", resamples=400, seed=1
    )
    assert found["p_value"].has_nulls()
    assert found["p_adjusted"].min() < 0.5
    for _, rows in found.group_by("metric"):
        p = sorted(rows["p_value"].drop_nulls())
        expected = [
            None
            if own is None
            else min(1.0, max(q * (len(p) - i) for i, q in enumerate(p) if q <= own))
            for own in rows["p_value"]
        ]
        assert_same(rows.select("p_adjusted"), pl.DataFrame({"p_adjusted": expected}))


def test_cafa_models_are_paired_by_protein():
    predictions = EXAMPLE.select("model", "protein", "score", term="prediction").drop_nulls()
    truth = EXAMPLE.select("protein", term="truth").drop_nulls().unique()
    found = lm.compare(predictions, truth, None, of=lm.cafa_summary, baseline="baseline", seed=1)
    fmax = lm.cafa_summary(predictions, truth, None, group_by="model")["fmax"]
    found = found.filter(metric="fmax")
    assert found["difference"].to_list() == pytest.approx((fmax[1:] - fmax[0]).to_list())
    assert (found["lower"] > 0).all()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (EXAMPLE, {}, "needs unit="),
        (EXAMPLE.filter(model="ngram"), {"unit": "protein"}, "two models"),
        (EXAMPLE, {"unit": "protein", "baseline": "old"}, "'old', but the models are 'baseline'"),
        (EXAMPLE.drop_nulls("truth")[1:], {"unit": "protein"}, "different units: 1 .*lm.align"),
        (calls("aa", "aa", id=[1, 1]), {"unit": "id"}, "'model'"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(lm.InputError, match=message):
        lm.compare(table, **options)
