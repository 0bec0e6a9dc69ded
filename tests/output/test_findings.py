"""The findings are claims. Each table here has a known fact, and the page must state just that."""

import re
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import loc_metrics as lm
from loc_metrics.output.report.wording import cutoff, told_apart
from pages import undrawn_report as report

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "benchmarks/report_findings.py")


def draw(random, chance):
    return (random.random(len(chance)) < chance) * 1


def rare_events(rows, seed=0):
    """Calibrated scores of an event in about 1% of the rows, of which a model finds over half."""
    random = np.random.default_rng(seed)
    chance = expit(random.normal(-13, 4.5, rows) + 2.2)
    return random, chance, draw(random, chance)


@pytest.mark.parametrize("from_scores", [True, False])
def test_a_blind_channel_is_named_and_not_the_one_with_most_positives(from_scores):
    random = np.random.default_rng(0)
    channel = random.choice(["web", "app", "shop", "phone"], 20_000)
    truth = draw(random, np.where(channel == "web", 0.05, 0.01))
    fires = draw(random, np.where(truth, 0.7, 0.004) * (channel != "phone"))
    rows = pl.DataFrame({"channel": channel, "truth": truth, "p": 0.1 + 0.8 * fires})
    assert lm.weak_slices(rows, scores="p", threshold=0.5, by="channel")["slice"][0].endswith(
        "'web'"
    )
    options = {"scores": "p"} if from_scores else {"prediction": pl.col("p") > 0.5}
    page = report(rows, by="channel", **options)
    assert "The recall of class 1 is weak where channel = 'phone'. It is 0.000 there" in page.said
    assert "web" not in page.said


def test_rare_classes_beside_a_usual_one_are_searched_by_their_recall():
    random = np.random.default_rng(0)
    site = random.choice(["a", "b", "c"], 9000)
    truth = draw(random, np.where(site == "a", 0.2, 0.02)) * random.integers(1, 4, 9000)
    prediction = truth * draw(random, 0.8 * (site != "c"))
    page = report(pl.DataFrame({"site": site, "truth": truth, "prediction": prediction}), by="site")
    assert "The recall of the classes other than class 0 is weak where site = 'c'." in page.said
    assert "site = 'a'" not in page.said


def test_false_alarms_are_searched_too():
    random = np.random.default_rng(0)
    lot, truth = random.integers(0, 4, 8000), draw(random, np.full(8000, 0.03))
    prediction = draw(random, np.where(truth, 0.8, np.where(lot == 2, 0.05, 0.01)))
    page = report(pl.DataFrame({"lot": lot, "truth": truth, "prediction": prediction}), by="lot")
    rate = prediction[(lot == 2) & (truth == 0)].mean()
    assert f"The false alarm rate is high where lot = 2. It is {rate:.3f} there" in page.said


def test_slices_with_few_positives_are_not_cleared():
    rows = pl.DataFrame({"lot": ["x"] * 300 + ["y"] * 100, "truth": ([1] + [0] * 19) * 20})
    rows = rows.with_columns(prediction=pl.col("truth") * (pl.int_range(400) % 40 == 0))
    assert "The table cannot tell for lot = 'y', with under 10" in report(rows, by="lot").said
    assert "too few rows to tell if a slice is weak" in report(rows[200:], by="lot").said


@pytest.mark.parametrize("is_wide", [True, False])
def test_where_each_model_is_worse_than_the_other(is_wide):
    random = np.random.default_rng(0)
    country = random.choice(["DE", "FR", "JP", "US"], 40_000)
    truth = draw(random, np.full(40_000, 0.01))
    old = draw(random, np.where(truth, np.where(country == "US", 0.5, 0.8), 0.003))
    new = draw(random, np.where(truth, 0.85 * (country != "JP"), 0.003))
    rows = pl.DataFrame({"id": range(40_000), "country": country, "truth": truth})
    rows = rows.with_columns(old=0.1 + 0.8 * old, new=0.1 + 0.8 * new)
    options = {"scores_by_model": ["old", "new"]}
    if not is_wide:
        rows = rows.unpivot(["old", "new"], index=rows.columns[:3], variable_name="model")
        options = {"scores": "value", "model": "model", "unit": "id"}
    said = report(rows, by="country", **options).said
    found = old[(truth == 1) & (country == "JP")].mean()
    assert (
        "new has a worse recall of class 1 than old where country = 'JP'. There it is 0.000, "
        f"against {found:.3f}: p < 0.001"
    ) in said
    assert "old has a worse recall of class 1 than new where country = 'US'." in said
    assert "'DE'" not in said


def test_rare_scores_that_are_a_third_too_low_in_many_units():
    random = np.random.default_rng(0)
    chance = random.beta(1, 99, 200_000)
    rows = pl.DataFrame({"p": chance, "truth": draw(random, 1.5 * chance)})
    rows = rows.with_columns(user=random.integers(0, 1000, 200_000), right=1.5 * pl.col("p"))
    page = report(rows, scores="p", unit="user")
    assert "The scores are not calibrated: they are too low." in page.said
    error, noise = map(float, re.findall(r"off by (\S+) .* up to (\S+)\.", page.said)[0])
    assert (error, noise) == (pytest.approx(0.005, rel=0.15), pytest.approx(0.0008, rel=0.4))
    assert "The scores look calibrated." in report(rows, scores="right", unit="user").said


@pytest.mark.parametrize(("claim", "verdict"), [(0.99, "overconfident"), (0.61, "underconfident")])
def test_calibration_is_judged_where_the_model_fires(claim, verdict):
    _, chance, truth = rare_events(100_000)
    rows = pl.DataFrame({"truth": truth, "p": np.where(chance > 0.6, claim, chance)})
    fired = rows.filter(pl.col("p") >= 0.5)
    assert (
        f"The scores are {verdict} where the model fires. Where it predicts class 1, it claims "
        f"{fired['p'].mean():.0%} on average, and is right in {fired['truth'].mean():.0%} of "
        f"{fired.height:,} rows."
    ) in report(rows, scores="p").said


@pytest.mark.parametrize(("shift", "verdict"), [(0.15, "overconfident"), (-0.15, "underconfident")])
def test_a_confidence_is_over_or_under(shift, verdict):
    random = np.random.default_rng(0)
    truth, chance = random.integers(0, 3, 3000), random.uniform(0.5, 0.85, 3000)
    prediction = (truth + 1 - draw(random, chance)) % 3
    rows = pl.DataFrame({"truth": truth, "prediction": prediction, "score": chance + shift})
    assert f"The scores are not calibrated: they are {verdict}." in report(rows).said


def test_errors_that_cancel_within_the_lowest_bin_are_found():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"p": random.uniform(0, 0.04, 60_000)})
    rows = rows.with_columns(truth=draw(random, np.full(60_000, 0.02)))
    assert "not calibrated where the model does not fire" in report(rows, scores="p").said


def test_a_printed_threshold_gives_its_own_rows_recall():
    random = np.random.default_rng(0)
    votes = random.integers(0, 4, 3000)
    rows = pl.DataFrame({"p": votes / 3, "truth": draw(random, np.array([0, 0.02, 0.7, 1])[votes])})
    table = report(rows, scores="p").tables["All rows"]
    assert table["Highest F1"]["Threshold"] == "0.6666"
    for row in table.values():
        found = lm.per_class(rows, scores="p", threshold=float(row["Threshold"]), labels=[1, 0])
        assert row["Recall"] == f"{found['recall'][0]:.3f}"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_keeps_its_rows_among_close_scores(dtype):
    random = np.random.default_rng(0)
    close = 1 - 10 ** -random.uniform(0, 7, 60)
    scores = np.concatenate([close, -close, 1e6 * close, [0, 0.7, 1e-30]]).astype(dtype)
    scores = np.append(scores, np.nextafter(scores[:20], dtype(2)))
    for score in scores:
        assert ((scores >= dtype(cutoff(score, pl.Series(scores)))) == (scores >= score)).all()


def test_an_error_and_its_noise_never_print_alike():
    assert told_apart(0.00149, 0.00051) == ("0.00149", "0.00051")
    assert told_apart(0.0312, 0.0314) == ("0.0312", "0.0314")
    assert told_apart(0.088, 0) == ("0.088", "0.000")


def test_a_lead_must_survive_the_adjustment_for_all_pairs():
    """Model a has 13 rows right that each other model misses, and misses 3 that they have."""
    truth = np.arange(400) % 2
    wrong = {"a": range(3), **{model: range(3, 16) for model in "bcd"}}
    calls = {model: truth ^ np.isin(range(400), rows) for model, rows in wrong.items()}
    rows = pl.DataFrame({"truth": truth, **calls})
    tested = lm.compare(rows, prediction=list("abcd")).filter(metric="accuracy", model_a="a")
    assert (tested["p_value"] < 0.05).all()
    assert (tested["p_adjusted"] > 0.05).all()
    lead = report(rows, prediction=list("abcd"), metric="accuracy").findings[0]
    assert lead.startswith("No model is clearly the best.")
    assert f"could be chance: p = {tested['p_adjusted'][0]:.3f}" in lead
    assert report(rows, prediction=["a", "b"], metric="accuracy").said.startswith("a is the best")


def test_a_gap_in_one_slice_of_many_must_survive_the_adjustment():
    truth = np.arange(2000) % 4 % 3
    rows = pl.DataFrame({"lot": np.arange(2000) // 100, "truth": truth, "a": truth})
    rows = rows.with_columns(b=(truth + (np.arange(2000) < 7)) % 3)
    tested = lm.compare(rows, prediction=["a", "b"], by="lot").filter(metric="accuracy")
    assert tested.filter(slice="lot = 0").select(pl.col("p_value") < 0.05).item()
    assert (
        "a and b do not clearly differ in any" in report(rows, prediction=["a", "b"], by="lot").said
    )


def test_a_lead_over_seeds_is_held_to_the_spread_of_the_seeds():
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 4000)
    accuracies = {"a": [0.8, 0.86, 0.82, 0.78, 0.85], "b": [0.82, 0.78, 0.81, 0.83, 0.79]}
    rows = pl.concat(
        pl.DataFrame(
            {"model": model, "seed": seed, "id": range(4000), "truth": truth}
        ).with_columns(prediction=(truth + draw(random, np.full(4000, 1 - accuracy))) % 3)
        for model, each in accuracies.items()
        for seed, accuracy in enumerate(each)
    )
    assert report(rows, model="model").said.startswith("a is the best model.")
    page = report(rows, model="model", run="seed", unit="id")
    assert page.said.startswith("No model is clearly better.")
    mean = lm.summary(rows.filter(model="a"), group_by="seed")["macro_f1"].mean()
    assert f"The macro F1 of a is {mean:.3f} " in page.said


def test_all_models_are_averaged_over_the_classes_of_the_truth():
    rows = pl.DataFrame({"truth": list("aaaabbbb"), "x": list("aaacbbbb"), "y": list("aabbbbbb")})
    table = report(rows, prediction=["x", "y"]).tables["Main metrics"]
    assert [table[model]["Macro F1"][:5] for model in "xy"] == ["0.929", "0.733"]


@pytest.mark.parametrize("fact", SCRIPT["FACTS"])
def test_the_findings_hold_to_a_planted_fact(fact):
    """A quick version of benchmarks/report_findings.py. Each table risks a few chance findings."""
    judged = [SCRIPT["judged"](SCRIPT["planted"](fact, seed)) for seed in range(5)]
    assert sum(len(false) for false, _ in judged) <= 2
    assert sum(is_missed for _, is_missed in judged) <= 1


def test_a_gap_between_two_of_many_groups_must_survive_the_adjustment():
    truth = np.arange(1600) % 2
    is_wrong = np.arange(1600) % 200 < np.repeat([20, 38, 30, 30, 30, 30, 30, 30], 200)
    rows = pl.DataFrame(
        {"site": np.arange(1600) // 200, "truth": truth, "prediction": truth ^ is_wrong}
    )
    tested = lm.compare(rows, model="site", paired=False).filter(metric="accuracy")
    assert tested["p_value"].min() < 0.05
    finding = report(rows, group_by="site", metric="accuracy").findings[0]
    assert finding.startswith("The accuracy does not clearly differ by site.")
    assert f"p = {tested['p_adjusted'].min():.3f}" in finding
