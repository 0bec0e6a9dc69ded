from functools import partial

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
    x, y = (np.repeat(list(labels), sizes) for labels in ("aabb", "abab"))
    return pl.DataFrame({"truth": "a", "x": x, "y": y})


def accuracy(table, **options):
    found = lm.compare(table, prediction=["x", "y"], seed=1, **options)
    return only(found.filter(metric="accuracy"))


@pytest.mark.parametrize(("only_x", "only_y"), [(4, 0), (9, 2), (20, 32), (3, 3)])
def test_the_p_value_of_accuracy_is_mcnemars_exact_one(only_x, only_y):
    row = accuracy(discordant(100, only_x, only_y))
    assert row["p_value"] == pytest.approx(stats.binomtest(only_x, only_x + only_y).pvalue)
    assert row["method"] == "exact McNemar"
    assert (row["lower"] <= 0 <= row["upper"]) == (row["p_value"] >= 0.05)


def test_mcnemars_test_stays_exact_among_many_classes_and_units():
    random, rows = np.random.default_rng(0), 8000
    truth = random.integers(0, 200, rows)
    x, y = np.where(random.random((2, rows)) < 0.7, truth, random.integers(0, 200, (2, rows)))
    table = pl.DataFrame({"truth": truth, "x": x, "y": y, "id": range(rows)})
    long = table.unpivot(
        ["x", "y"], index=["truth", "id"], variable_name="model", value_name="prediction"
    )
    wins, losses = (((a == truth) > (b == truth)).sum() for a, b in ((x, y), (y, x)))
    found = only(lm.compare(long, unit="id").filter(metric="accuracy"))
    assert found["p_value"] == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


def test_many_models_or_classes_leave_a_clear_difference_significant():
    random, truth = np.random.default_rng(0), np.arange(200) % 2
    guesses = {f"m{number}": random.integers(0, 2, 200) for number in range(7)}
    table = pl.DataFrame({"truth": truth, "right": truth, **guesses})
    found = lm.compare(table, prediction=["right", *guesses], resamples=9).filter(model_b="right")
    assert found.filter(pl.col("metric") != "coverage")["p_adjusted"].max() < 1e-9

    truth = np.arange(77 * 40) % 77
    table = pl.DataFrame({"truth": truth, "old": truth, "new": np.maximum(truth, 1)})
    found = lm.compare(table, prediction=["old", "new"], of=lm.per_class).filter(label=0)
    assert found.filter(metric="recall")["p_adjusted"].item() == pytest.approx(77 * 2 / 2**40)
    assert found.filter(metric="f1")["p_adjusted"].item() < 1e-4


def test_a_resampled_p_value_has_no_floor():
    random, truth = np.random.default_rng(0), np.arange(300) % 2
    table = pl.DataFrame(
        {"truth": truth, "good": random.normal(4 * truth), "poor": random.normal(0 * truth)}
    )
    found = lm.compare(
        table, of=lm.best_threshold, scores_by_model=["good", "poor"], resamples=50, seed=1
    )
    row = only(found.filter(metric="f1"))
    assert (row["method"], row["p_value"] < 1e-6) == ("Bayesian bootstrap", True)


@pytest.mark.parametrize(
    ("of", "options"), [(lm.summary, {}), (lm.multilabel_summary, {"separators": "|"})]
)
def test_models_are_averaged_over_the_classes_of_the_truth(of, options):
    table = pl.DataFrame({"truth": list("aaaabbbb"), "x": list("aaacbbbb"), "y": list("aabbbbbb")})
    run = partial(lm.compare, table, prediction=["x", "y"], of=of, **options)
    assert_has(run().filter(metric="macro_f1"), estimate_a=13 / 14, estimate_b=11 / 15)
    assert_has(run().filter(metric="micro_precision"), estimate_a=7 / 8)
    assert_has(run(labels=list("abc")).filter(metric="macro_f1"), estimate_a=13 / 21)


def test_independent_samples_get_the_chi_squared_test(python_engine):
    table = calls("aaaa", "abab", n=[80, 20, 45, 25], week=[1, 1, 2, 2])
    found = python_engine("compare", table, model="week", paired=False, weight="n")
    expected = stats.chi2_contingency([[80, 20], [45, 25]], correction=False).pvalue
    assert_has(
        found.filter(metric="accuracy"),
        difference=0.8 - 45 / 70,
        p_value=expected,
        n=170,
        method="chi-squared",
    )


def seeded():
    table = EXAMPLE.with_columns(seed=pl.col("protein") % 4).filter(pl.col("model") != "baseline")
    each = lm.summary(table, group_by=["model", "seed"])["accuracy"].to_numpy()
    return table, *each.reshape(2, 4)


def test_runs_of_one_name_are_paired(python_engine):
    table, a, b = seeded()
    expected = stats.ttest_rel(a, b)
    lower, upper = expected.confidence_interval()
    assert_has(
        python_engine("compare", table.reverse(), run="seed").filter(metric="accuracy"),
        lower=lower,
        upper=upper,
        p_value=expected.pvalue,
        n=4,
        estimate_a=a.mean(),
        std=(a - b).std(ddof=1),
        method="t across runs",
    )


def test_runs_that_differ_need_welchs_test():
    table, a, b = seeded()
    table = table.filter((pl.col("model") == "ngram") | (pl.col("seed") < 3))
    with pytest.raises(lm.InputError, match=r"has 3 in 'seed'.*paired=False"):
        lm.compare(table, run="seed")
    found = lm.compare(table, run="seed", paired=False).filter(metric="accuracy")
    assert_has(found, p_value=stats.ttest_ind(a, b[:3], equal_var=False).pvalue, n=7)


def test_seeds_on_the_same_rows_add_the_variance_of_the_rows():
    one = discordant(100, 12, 6).with_row_index("id")
    table = pl.concat(one.with_columns(seed=seed) for seed in range(3))
    assert accuracy(table, run="seed")["p_value"] < 1e-9
    gains = (one["x"] == "a").to_numpy().astype(int) - (one["y"] == "a").to_numpy()
    row = accuracy(table, run="seed", unit="id")
    assert row["method"] == "t across runs and units"
    assert row["p_value"] == pytest.approx(stats.ttest_1samp(gains, 0).pvalue, rel=0.05)


def test_holm_adjusts_over_the_whole_table_and_its_slices(python_engine):
    table = discordant(50, 9, 2).with_columns(odd=pl.int_range(pl.len()) % 2)
    found = python_engine("compare", table, prediction=["x", "y"], by="odd").filter(
        metric="accuracy"
    )
    parts = table, table.filter(odd=0), table.filter(odd=1)
    assert found.columns[0] == "slice"
    assert found["slice"].to_list() == ["TRUE", "odd = 0", "odd = 1"]
    assert found["p_value"].to_list() == pytest.approx(
        [accuracy(part)["p_value"] for part in parts]
    )
    assert found["p_adjusted"][0] == pytest.approx(3 * found["p_value"][0])


@pytest.mark.parametrize("level", [0.95, 0.5])
def test_the_difference_has_the_paired_standard_error(level):
    row = accuracy(discordant(7000, 1600, 1395), level=level)
    reach = stats.norm.ppf(0.5 + level / 2) * (0.2995 - 0.0205**2) ** 0.5 / 100
    assert (row["difference"], row["estimate_a"], row["estimate_b"], row["n"]) == pytest.approx(
        (0.0205, 0.86, 0.8395, 10_000)
    )
    assert (0.0205 - row["lower"], row["upper"] - 0.0205) == pytest.approx(
        (reach, reach), rel=0.005
    )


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
    assert (found["lower"] <= 0).all()
    assert (found["upper"] >= 0).all()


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
    assert gain - row["lower"] == pytest.approx(1.96 * error, rel=0.15)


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
        *("estimate_a", "estimate_b", "n", "p_adjusted", "method", "std"),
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
            if value is None
            else min(1.0, max(q * (len(p) - i) for i, q in enumerate(p) if q <= value))
            for value in rows["p_value"]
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
        (EXAMPLE, {}, "needs unit=.*prediction=.*paired=False"),
        (EXAMPLE, {"of": lm.auc, "scores": LOCATIONS}, "needs unit=.*scores_by_model="),
        (EXAMPLE, {"of": lm.auc, "prediction": LOCATIONS}, "no prediction=.*scores_by_model="),
        (EXAMPLE, {"paired": "no"}, "True or False"),
        (EXAMPLE.filter(model="ngram"), {"unit": "protein"}, "two models"),
        (EXAMPLE, {"unit": "protein", "baseline": "old"}, "'old', but the models are 'baseline'"),
        (EXAMPLE.drop_nulls("truth")[1:], {"unit": "protein"}, "different units: 1 .*lm.align"),
        (calls("aa", "aa", id=[1, 1]), {"unit": "id"}, "'model'"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(lm.InputError, match=message):
        lm.compare(table, **options)
