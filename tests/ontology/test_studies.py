"""What the CAFA functions offer to resampling."""

import numpy as np
import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same
from loc_metrics import catalog
from tables import ontology

GRAPH = ontology("R A<R B<R C<A D<A S X<S Y<S Z<X", dict.fromkeys("SXYZ", "other"))
TERMS = list("ABCDXYZ")
INFORMATION = pl.DataFrame({"term": TERMS, "information": [1.0, 0.0, 2.5, 0.3, 0.0, 1.5, 2.0]})


def drawn(seed, rows):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "protein": random.integers(0, 24, rows),
            "term": random.choice(TERMS, rows),
            "score": random.integers(1, 20, rows) / 20,
        }
    )


PREDICTED, KNOWN = drawn(0, 60), drawn(2, 10).drop("score")
TRUE = drawn(1, 70).select("protein", "term", half=pl.col("protein") % 2)
CALLS = [
    ("cafa_summary", {"information": INFORMATION}),
    ("cafa_summary", {"information": INFORMATION, "mode": "partial", "normalization": "pred"}),
    ("cafa_summary", {"thresholds": "exact", "normalization": "gt"}),
    ("cafa_curve", {"information": INFORMATION, "threshold_step": 0.25}),
    ("cafa_score", {"information": INFORMATION}),
    ("cafa_score", {"information": INFORMATION, "measure": "smin", "mode": "partial"}),
    ("cafa_per_term", {"min_support": 1}),
    ("cafa_per_term", {"min_support": 1, "mode": "partial", "threshold_step": 0.25}),
]


def samples_of(name, options):
    declared, found = catalog.measure(name), []

    def finish(study):
        found.extend(study.samples)
        return pl.DataFrame()

    arguments = declared.bind(PREDICTED, TRUE, GRAPH, known=KNOWN, **options)
    declared.study(arguments, (), None, finish)
    return found


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_fractional_weights_equal_repeated_proteins(name, options):
    times = np.random.default_rng(3).integers(1, 5, 24)
    copies = pl.DataFrame({"protein": np.repeat(np.arange(24), times)}).with_row_index("copy")
    predicted, true, known = (
        table.join(copies, on="protein").with_columns(protein="copy")
        for table in (PREDICTED, TRUE, KNOWN)
    )
    expected = getattr(lm, name)(predicted, true, GRAPH, known=known, **options)
    members = lm.cafa_per_protein(PREDICTED, TRUE, GRAPH, known=KNOWN, threshold=1)
    units = [members] if name == "cafa_score" else members.partition_by("namespace")
    values = []
    for sample, proteins in zip(samples_of(name, options), units, strict=True):
        assert sample.units.to_list() == proteins["protein"].unique().sort().to_list()
        weights = times[sample.units] / 7
        values.append(sample.evaluate(weights[None]))
    for metric in values[0]:
        found = np.concatenate([each[metric].ravel() for each in values])
        np.testing.assert_allclose(found, expected[metric].to_numpy(), atol=1e-12, err_msg=metric)


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_estimates_are_the_functions_own(python_engine, name, options):
    of, options = (
        getattr(lm, name),
        {"truth": TRUE, "ontology": GRAPH, "group_by": "half", **options},
    )
    found = python_engine("bootstrap", PREDICTED, of=of, resamples=30, seed=1, **options)
    keys = found.columns[: found.columns.index("metric")]
    expected = of(PREDICTED, **options).unpivot(
        found["metric"].unique().to_list(),
        index=keys,
        variable_name="metric",
        value_name="estimate",
    )
    assert_same(found.select(expected.columns), expected, check_row_order=False)
    assert (found["lower"] < found["upper"]).any()


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_models_meet_the_same_resamples(name, options):
    twins = PREDICTED.join(pl.DataFrame({"model": ["a", "b"]}), how="cross")
    found = lm.compare(
        twins, TRUE, GRAPH, of=getattr(lm, name), group_by="half", resamples=30, **options
    )
    assert set(found["difference"].drop_nulls()) == {0}
    assert found.drop_nulls("p_value")["p_value"].min() == 1


@pytest.mark.parametrize(
    ("name", "metric"),
    [("cafa_summary", "fmax"), ("cafa_score", "score"), ("cafa_per_term", "roc_auc")],
)
def test_a_perfect_model_on_few_proteins_is_not_certain(name, metric):
    options = {"measure": "fmax"} if name == "cafa_score" else {}
    perfect = TRUE.with_columns(score=0.8)
    found = lm.bootstrap(perfect, TRUE, GRAPH, of=getattr(lm, name), seed=1, **options)
    rows = found.filter(metric=metric).drop_nulls("estimate")
    assert rows["estimate"].to_list() == pytest.approx([1] * rows.height)
    counts = lm.cafa_per_protein(perfect, TRUE, GRAPH, threshold=0.5)
    n = counts.group_by("namespace", maintain_order=True).len()
    if name == "cafa_per_term":
        terms = lm.cafa_per_term(perfect, TRUE, GRAPH).join(n, on="namespace").drop_nulls()
        units = terms.select(
            pl.min_horizontal("support", pl.col("len") - pl.col("support"))
        ).to_series()
    else:
        units = [counts["protein"].n_unique()] if name == "cafa_score" else n["len"]
    # Clopper and Pearson's bound where so many units all succeed.
    assert rows["lower"].to_list() == pytest.approx([0.025 ** (1 / size) for size in units])


def test_a_score_that_is_a_distance_may_pass_1():
    options = {"measure": "smin", "information": INFORMATION}
    row = lm.bootstrap(PREDICTED, TRUE, GRAPH, of=lm.cafa_score, seed=1, **options).row(
        0, named=True
    )
    assert 0.5 < row["lower"] < 1 < row["estimate"] < row["upper"]


def test_the_observed_change_is_resampled(python_engine):
    # Proteins from 20 up lose every term, and the namespace "other" loses all its proteins.
    new = drawn(4, 60).drop("score").filter(pl.col("protein") < 20, pl.col("term") < "X")
    twins = PREDICTED.join(pl.DataFrame({"model": ["a", "b"]}), how="cross")
    options = {"old": TRUE.drop("half"), "new": new, "ontology": GRAPH, "information": INFORMATION}
    found = python_engine("bootstrap", twins, of=lm.observed_change, resamples=50, **options)
    expected = lm.observed_change(twins, **options).unpivot(
        pl.selectors.contains("fmax", "smin"),
        index=["model", "namespace"],
        variable_name="metric",
        value_name="estimate",
    )
    assert_same(found.select(expected.columns), expected, check_row_order=False)
    assert (found["lower"] < found["upper"]).filter(found["namespace"] == "n").all()
    gaps = python_engine("compare", twins, of=lm.observed_change, resamples=50, **options)
    assert set(gaps["difference"].drop_nulls()) == {0}


def test_intervals_of_the_optima_hold():
    """Each of 150 benchmarks of 40 synthetic proteins is a sample of them all."""
    random, size = np.random.default_rng(5), 150 * 40
    pairs = pl.DataFrame({"protein": range(size)}).join(pl.DataFrame({"term": TERMS}), how="cross")
    is_true = random.random(pairs.height) < 0.3
    predicted = pairs.with_columns(score=(random.random(pairs.height) + 0.4 * is_true) / 1.4)
    true = pairs.filter(is_true).with_columns(sample=pl.col("protein") // 40)
    options = {"information": INFORMATION, "threshold_step": 0.05}
    whole = lm.cafa_summary(predicted, true, None, **options)
    found = lm.bootstrap(
        predicted,
        true,
        None,
        of=lm.cafa_summary,
        group_by="sample",
        resamples=100,
        seed=1,
        **options,
    )
    for metric in ("fmax", "smin"):
        rows = found.filter(metric=metric)
        holds = (rows["lower"] <= whole[metric].item()) & (whole[metric].item() <= rows["upper"])
        assert holds.mean() >= 0.92
        assert (rows["upper"] - rows["lower"]).mean() < 1.6 * 3.92 * rows["estimate"].std()


def test_an_exact_curve_has_no_common_thresholds():
    with pytest.raises(lm.InputError, match="threshold_step="):
        lm.bootstrap(PREDICTED, TRUE, GRAPH, of=lm.cafa_curve, thresholds="exact")
