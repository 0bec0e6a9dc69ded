"""The forecast of Fmax and Smin, against a recount of each protein at each threshold."""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loc_metrics as lm
import oracles
import strategies
from engines import assert_same
from tables import annotations, assert_has, only

SHARES = st.sampled_from([Fraction(n, 4) for n in (0, 1, 2, 3, 4)])
RATIOS = st.sampled_from([Fraction(n, 2) for n in (0, 1, 2, 3, 9)])
GRID = [0.1, 0.29, 0.5, 1.0]


def after(tp, fp, known, rho, ratio, removed, removed_ratio):
    """A protein's true positives and true terms after the change. A ratio of None is the best."""
    new, gone, recall = rho * known, removed * known, oracles.share(tp, known) or 0
    found = min(fp, new if ratio is None else new * min(1, ratio * recall))
    lost = min(max(gone * removed_ratio * recall, gone - (known - tp)), gone, tp)
    return tp + found - lost, known + new - gone


def recount(proteins, cuts, information, normalization, rho, information_rho, *ratios):
    """Fmax and Smin of proteins, each a set of true terms and a mapping to scores."""

    def weigh(terms):
        return sum(Fraction(information.get(term, 0)) for term in terms)

    f1s, distances = [], []
    for cut in cuts:
        precisions, recalls, missed, wrong = [], [], [], []
        for true, scores in proteins:
            called = {term for term, score in scores.items() if score >= cut}
            if not called and normalization == "pred":
                continue
            tp, size = after(len(true & called), len(called - true), len(true), rho, *ratios)
            precisions.append(oracles.share(tp, len(called)))
            recalls.append(oracles.share(tp, size) or 0)
            counts = weigh(true & called), weigh(called - true), weigh(true)
            tp, size = after(*counts, information_rho, *ratios)
            missed.append(size - tp)
            wrong.append(weigh(called) - tp)
        precision = oracles.mean(
            [p or 0 for p in precisions] if normalization == "gt" else precisions
        )
        if precision is not None:
            recall = oracles.mean(recalls)
            f1s.append(oracles.share(2 * precision * recall, precision + recall) or 0)
        if missed:
            distances.append(math.hypot(oracles.mean(missed), oracles.mean(wrong)))
    return max(f1s, default=None), min(distances, default=None)


@given(strategies.ontologies(), SHARES, SHARES, RATIOS, SHARES, RATIOS, st.data())
def test_the_forecast_equals_a_recount(
    drawn, rho, information_rho, ratio, removed, removed_ratio, data
):
    (graph, terms), dag = drawn, oracles.Dag(drawn[0])
    truth, predictions = (data.draw(strategies.annotations(terms, s)) for s in (False, True))
    information = data.draw(strategies.information(terms))
    settings = {
        "information": information,
        "thresholds": data.draw(st.sampled_from([GRID, "exact"])),
        "normalization": data.draw(st.sampled_from(["cafa", "pred", "gt"])),
        "mode": data.draw(st.sampled_from(["full", "partial"])),
    }
    scores, expected = dag.scores(predictions.filter(pl.col("score") > 0)), []
    for space in "mn":
        inside = {term for term in terms if dag.namespace[term] == space and dag.parents[term]}
        proteins = [
            (true & inside, {term: s for term, s in scores[protein].items() if term in inside})
            for protein, true in dag.sets(truth).items()
            if true & inside
        ]
        if not proteins:
            continue
        held = [protein for protein in proteins if protein[1] or settings["mode"] == "full"]
        exact = {score for _, called in held for score in called.values()}
        cuts = exact if settings["thresholds"] == "exact" else GRID
        fixed = (
            held,
            cuts,
            dict(information.rows()),
            settings["normalization"],
            rho,
            information_rho,
        )
        row = {"namespace": space}
        for prefix, k in (("", ratio), ("worst_", 0), ("best_", None)):
            row[f"{prefix}fmax"], row[f"{prefix}smin"] = recount(*fixed, k, removed, removed_ratio)
        expected.append(row)
    change = {"rho": rho, "information_rho": information_rho, "recall_ratio": ratio}
    change |= {"removed": removed, "removed_ratio": removed_ratio}
    inputs = predictions, truth, graph
    found = lm.cafa_forecast(*inputs, **{k: float(v) for k, v in change.items()}, **settings)
    oracles.assert_rows(found, expected)
    today = lm.cafa_summary(*inputs, **settings).select("fmax", "smin")
    assert_same(found.select(pl.col(m) - pl.col(f"delta_{m}") for m in today.columns), today)
    assert_same(lm.cafa_forecast(*inputs, rho=0, **settings).select(today.columns), today)


@given(
    st.integers(1, 9),
    st.integers(0, 30),
    st.integers(0, 9),
    st.tuples(SHARES, RATIOS, SHARES, RATIOS),
)
def test_one_protein_at_one_threshold_follows_the_closed_form(tp, fp, fn, change):
    truth = pl.DataFrame({"protein": "P", "term": range(tp + fn)})
    predictions = pl.DataFrame({"protein": "P", "term": range(-fp, tp), "score": 0.5})
    options = dict(
        zip(("rho", "recall_ratio", "removed", "removed_ratio"), map(float, change), strict=True)
    )
    closed = lm.formulas.delta_f1(tp / (tp + fp), tp / (tp + fn), **options)
    row = only(lm.cafa_forecast(predictions, truth, None, thresholds=[0.5], **options))
    assert row["worst_fmax"] - 1e-12 <= row["fmax"] <= row["best_fmax"] + 1e-12
    if closed is not None:
        assert row["delta_fmax"] == pytest.approx(closed, abs=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([0.5, 1]), st.sampled_from([-3, 0, 3]))
def test_real_additions_land_between_the_worst_and_the_best(seed, rho, liking):
    """With `liking`, the new terms tend to be ones that the model scores high, or low."""
    random, old, new, scored = np.random.default_rng(seed), [], [], []
    for protein in range(5):
        size, scores = 2 * random.integers(1, 4), random.integers(0, 5, 14) / 4
        others = size + np.argsort(random.random(14 - size) - liking * scores[size:])
        old += [(protein, term) for term in range(size)]
        new += [(protein, int(term)) for term in others[: int(rho * size)]]
        scored += [(protein, term, score) for term, score in enumerate(scores)]
    old, new = (pl.DataFrame(rows, ["protein", "term"], orient="row") for rows in (old, old + new))
    predictions = pl.DataFrame(scored, ["protein", "term", "score"], orient="row")
    information = pl.DataFrame({"term": range(14), "information": 1.5})
    limits = only(lm.cafa_forecast(predictions, old, None, rho=rho, information=information))
    seen = only(lm.cafa_summary(predictions, new, None, information=information))
    assert limits["worst_fmax"] - 1e-12 <= seen["fmax"] <= limits["best_fmax"] + 1e-12
    assert limits["best_smin"] - 1e-12 <= seen["smin"] <= limits["worst_smin"] + 1e-12


def contest(seed, skills=(1.0, 0.9, 0.7, 0.0)):
    random = np.random.default_rng(seed)
    pairs = pl.DataFrame({"protein": range(30)}).join(
        pl.DataFrame({"term": range(20)}), how="cross"
    )
    is_true = random.random(600) < 0.25
    predictions = pl.concat(
        pairs.with_columns(
            model=pl.lit(f"m{place}"), score=(random.random(600) + skill * is_true / 2) / 1.5
        )
        for place, skill in enumerate(skills)
    )
    return predictions, pairs.filter(is_true), None


@pytest.mark.parametrize(("seed", "removed"), [(0, 0), (1, 0), (2, 0.2)])
def test_the_tipping_ratio_is_the_least_that_reaches_the_leader(seed, removed):
    predictions, *rest = contest(seed)
    found = lm.cafa_forecast(
        predictions, *rest, rho=[0.1, 0.6], recall_ratio=[0, 0.7], removed=removed
    )
    found = found.with_columns(target=pl.max("fmax").over("rho", "recall_ratio"))
    for row in found.iter_rows(named=True):
        tipping, target = row["tipping_ratio"], row["target"]
        ratios = [1e9] if tipping is None else [tipping * (1 - 1e-6), tipping]
        alone = predictions.filter(model=row["model"])
        reached = lm.cafa_forecast(
            alone, *rest, rho=row["rho"], recall_ratio=ratios, removed=removed
        )
        if tipping is None:
            assert row["fmax"] == target or reached["fmax"].item() < target
        else:
            assert reached["fmax"][0] < target == pytest.approx(reached["fmax"][1], abs=1e-10)
    assert 4 < found["tipping_ratio"].null_count() < 12


def test_models_compete_within_their_groups_on_every_interface(python_engine):
    (first, truth, _), (second, *_) = contest(0, [1, 0.9]), contest(0, [0.4, 0.5])
    predictions = pl.concat([first.with_columns(run=1), second.with_columns(run=2)])
    information = pl.DataFrame({"term": range(20), "information": np.arange(20.0)})
    options = {"rho": [0.5, 0.2], "information_rho": [0.6, 0.9], "information": information}
    found = python_engine("cafa_forecast", predictions, truth, None, group_by="run", **options)
    assert found.columns == [
        *("model", "run", "namespace", "rho", "recall_ratio", "fmax", "smin"),
        *("delta_fmax", "delta_smin", "worst_fmax", "best_fmax", "worst_smin", "best_smin"),
        "tipping_ratio",
    ]
    alone = lm.cafa_forecast(second, truth, None, **options | {"rho": 0.2, "information_rho": 0.9})
    assert_same(found.filter(run=2, rho=0.2).drop("run"), alone)
    assert alone["tipping_ratio"].null_count() == 1


def test_an_executor_and_small_blocks_change_nothing(monkeypatch):
    expected = lm.cafa_forecast(*contest(0))
    monkeypatch.setattr("loc_metrics.ontology.graph.BLOCK_ROWS", 50)
    with ThreadPoolExecutor(2) as executor:
        assert_same(lm.cafa_forecast(*contest(0), executor=executor), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rho": -1}, "rho must be finite"),
        ({"rho": []}, "rho= takes"),
        ({"recall_ratio": math.inf}, "recall_ratio must be finite"),
        ({"recall_ratio": "half"}, "recall_ratio= takes numbers"),
        ({"removed": 5}, "share of the known"),
        ({"information_rho": 1, "information": None}, "needs information="),
        ({"information_rho": [1, 2]}, "or 3 as rho= has"),
        ({"rho": range(40), "recall_ratio": range(40)}, "at most 1,000"),
    ],
)
def test_refusals(options, message):
    options = {"information": pl.DataFrame({"term": ["A"], "information": [1]})} | options
    with pytest.raises(lm.InputError, match=message):
        lm.cafa_forecast(annotations("P:A:1"), annotations("P:A"), None, **options)


def test_blast_on_cellular_component(reference):
    """The values come from dense NumPy tables of proteins by terms."""
    names = (
        "blast_cco.parquet",
        "leafonly_CCO.txt",
        "go_2013_cco.obo",
        "cco_all_type1.txt",
        "ia_cco.tsv",
    )
    *inputs, proteins, information = (reference / "cafa2" / name for name in names)
    found = lm.cafa_forecast(
        *inputs, proteins=proteins, information=information, rho=0.25, recall_ratio=[0.5, 1]
    )
    assert_has(found[0], fmax=0.348642, smin=6.189069, worst_fmax=0.315383, worst_smin=6.229603)
    assert_has(found[1], fmax=0.381147, smin=6.146779, best_fmax=0.434675, best_smin=5.990204)


def test_the_chart_runs_from_today_between_the_limits():
    information = pl.DataFrame({"term": range(20), "information": 2})
    forecast = lm.cafa_forecast(*contest(0), information=information)
    today = lm.cafa_summary(*contest(0), information=information)
    panels = lm.plot.cafa_forecast(forecast).to_dict()
    for measure, panel in zip(("fmax", "smin"), panels["vconcat"], strict=True):
        _, line, band = (layer["encoding"] for layer in panel["layer"])
        assert line["y"]["title"] == measure.capitalize()
        drawn = pl.DataFrame(panels["datasets"][panel["data"]["name"]])
        drawn = drawn.select(
            channel["field"] for channel in (line["x"], line["y"], band["y"], band["y2"])
        )
        assert (
            drawn[4:].rows()
            == forecast["rho", measure, f"worst_{measure}", f"best_{measure}"].rows()
        )
        assert drawn[:4].to_numpy() == pytest.approx(np.outer(today[measure], [0, 1, 1, 1]))
    with pytest.raises(lm.InputError, match="needs information="):
        lm.plot.cafa_forecast(lm.cafa_forecast(*contest(0)), "smin")
