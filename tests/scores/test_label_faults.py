"""Labels, shapes and rounding in the functions that take scores."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import loc_metrics as lm
import oracles
from engines import assert_same, frame, sql
from tables import assert_has, calls

SCORES = [0.9, 0.8, 0.3, 0.1]


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        (["fraud", "ok", "ok", "ok"], {"Fraud": "p"}, "'Fraud'.*'fraud'"),
        (["p", "P", "q", "q"], "p", "'P', which has no score column"),
        (["p", "p|q", "q", "q"], "p", "separators"),
        (["p", "['p', 'q']", "q", "q"], "p", "lists"),
        ([[1, 0], [0, 1], [1, 1], [0, 0]], {1: "p"}, "positions"),
        ([1, 2, 2, 1], "p", "cannot be a label"),
        (["yes", "no", "no", "no"], "p", "None of the score columns"),
    ],
)
def test_refusals(engine, truth, scores, message):
    with pytest.raises(lm.InputError, match=message):
        engine("auc", pl.DataFrame({"truth": truth, "p": SCORES}), "truth", scores)


@pytest.mark.parametrize(
    ("truth", "scores", "options"),
    [
        (["p", "p|q", "q", "q"], "p", {"separators": "|"}),
        (["['p']", '["q", "p"]', "['q']", "[]"], "p", {}),
        (["p", "p", "q", "Q"], "p", {}),
        (["p", "p", "P", "P"], "p", {"labels": ["p"]}),
        (["[0,1]", "[0,1]", "(1,2]", "(1,2]"], {"[0,1]": "p"}, {}),
        ([True, True, False, False], {1: "p"}, {}),
        (pl.Series([2**64 - 1] * 2 + [2**64 - 2] * 2, dtype=pl.UInt64), {2**64 - 1: "p"}, {}),
    ],
)
def test_truths_that_are_read(engine, truth, scores, options):
    table = pl.DataFrame({"truth": truth, "p": SCORES})
    assert_has(engine("auc", table, "truth", scores, **options), roc_auc=1, support=2, n=4)


@pytest.mark.parametrize("truth", [[True, True, False, False], [1, 1, 0, 0]])
@pytest.mark.parametrize(("name", "label"), [("p", 1), ("n", 1), ("0.4", 1), ("0", 0)])
def test_a_lone_score_column_is_the_positive_class(engine, truth, name, label):
    found = engine("auc", pl.DataFrame({"truth": truth, name: SCORES}), "truth", name)
    assert_has(found, label=label, roc_auc=label)


def test_a_lone_score_column_without_positives(engine):
    found = engine("auc", pl.DataFrame({"truth": [0, 0], "p": [0.1, 0.2]}), "truth", "p")
    assert_has(found, label=1, roc_auc=None)


def test_large_integer_scores_beside_a_null(engine):
    table = pl.DataFrame({"truth": [1, 0, None], "p": [2**60 + 1, 2**60, None]})
    assert_has(engine("auc", table, "truth", {1: "p"}), roc_auc=1)


@pytest.fixture(scope="module")
def model():
    """Three classes, with tied scores and weights."""
    random = np.random.default_rng(0)
    scores = random.integers(0, 10, (3, 60)).astype("f4") / 10
    truth = random.choice(list("cab"), 60)
    table = pl.DataFrame(
        {"truth": truth, "w": random.random(60), **dict(zip("cab", scores, strict=True))}
    )
    return table.with_columns(
        vector=pl.concat_list(*"cab"),
        one_hot=pl.concat_list((pl.col("truth") == c).cast(pl.Int8) for c in "cab"),
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [("auc", {}), ("macro_roc_curve", {}), ("threshold_curve", {"thresholds": [0.3, 0.7]})],
)
def test_vectors_equal_columns(engine, model, name, options):
    expected = engine(name, model, "truth", list("cab"), **options)
    fixed = model.cast({"vector": pl.Array(pl.Float32, 3)})
    for table, truth in ((model, "truth"), (fixed, "truth"), (model, "one_hot")):
        found = engine(name, table, truth, "vector", positions=list("cab"), **options)
        assert_same(found, expected)


def test_the_places_of_a_vector_are_the_integers_from_0(engine):
    table = pl.DataFrame({"truth": [0, 1, None], "p": [[0.9, 0.4], [0.2, 0.3], None]})
    assert engine("auc", table, "truth", "p").select("label", "roc_auc").rows() == [(0, 1), (1, 0)]


@pytest.mark.parametrize("options", [{}, {"positions": [0, 1]}, {"thresholds": [0.5]}])
@pytest.mark.parametrize("other", [[0.1], [0.1, 0.2, 0.7], [], None, [0.1, None]])
def test_a_vector_of_another_length(engine, other, options):
    table = pl.DataFrame({"truth": [0, 1], "p": [[0.9, 0.1], other]})
    with pytest.raises(lm.InputError, match=r"length|null"):
        engine("threshold_curve", table, "truth", "p", **options)


@pytest.mark.parametrize("max_fpr", [0.01, 0.3, 1.0])
def test_partial_areas_equal_scikit_learn(engine, model, max_fpr):
    expected = [
        metrics.roc_auc_score(
            model["truth"] == c, model[c], sample_weight=model["w"], max_fpr=max_fpr
        )
        for c in "abc"
    ]
    found = engine("auc", model, "truth", list("abc"), weight="w", max_fpr=max_fpr)
    assert found["roc_auc"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("max_fpr", [0.0, 5.0, float("nan")])
def test_max_fpr_is_a_share(engine, model, max_fpr):
    with pytest.raises(lm.InputError, match=r"max.fpr"):
        engine("auc", model, "truth", "a", max_fpr=max_fpr)


def test_pooled_areas_equal_scikit_learn(engine, model):
    sides = np.array(model["one_hot"].to_list()), np.array(model["vector"].to_list())
    weights = {"sample_weight": model["w"].to_numpy()}
    precision = metrics.average_precision_score
    assert_has(
        engine("auc_summary", model, "truth", list("abc"), weight="w"),
        micro_auc=metrics.roc_auc_score(*sides, average="micro", **weights),
        micro_average_precision=precision(*sides, average="micro", **weights),
        weighted_average_precision=precision(*sides, average="weighted", **weights),
    )


def test_hpc_cv(engine, reference):
    table = pl.read_csv(reference / "yardstick/hpc_cv.csv")
    assert_has(engine("auc", table, "obs", "M", max_fpr=0.1), roc_auc=0.643951, n=3467)
    assert_has(
        engine("auc_summary", table, "obs", ["VF", "F", "M", "L"]),
        micro_auc=0.902839,
        micro_average_precision=0.767397,
        weighted_average_precision=0.738896,
    )


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        ([["a", "b", "a"], ["b"], [], ["a"], None], {}),
        (["a|b", "b", "", "a", None], {"separators": "|"}),
        (["['a', 'b']", "['b']", "[]", "['a']", None], {}),
    ],
)
def test_a_call_is_right_if_it_is_among_the_true_labels(engine, truth, options):
    table = calls("-----", "baa-a", score=[0.9, 0.8, 0.7, None, None]).with_columns(
        truth=pl.Series(truth)
    )
    curve = engine("coverage_curve", table, **options)
    assert curve.select("coverage", "micro_precision", "macro_recall", "macro_fpr").rows() == [
        (0.75, pytest.approx(1 / 3), 0.25, 0.5),
        (0.5, 0.5, 0.25, 0.25),
        (0.25, 1, 0.25, 0),
    ]
    assert_has(engine("precision_at_coverage", table, coverage=0.5, **options), threshold=0.8)
    assert_has(engine("coverage_at_precision", table, precision=0.9, **options), threshold=0.9)
    assert_has(engine("coverage_summary", table, **options), aurc=(1 / 2 + 2 / 3) / 4)


@pytest.mark.parametrize(("filler", "mean"), [(float("nan"), 0.5), (0, 0.25), (1, 0.75)])
def test_zero_division_in_a_mean_over_classes(engine, filler, mean):
    table = calls("aa", "aa", score=[0.9, 0.1], other=[0.9, 0.9])
    options = {"thresholds": [0.5], "zero_division": filler}
    assert_has(engine("coverage_curve", table, labels=["a", "b"], **options), macro_recall=mean)
    scores = {"a": "score", "b": "other"}
    assert_has(engine("macro_roc_curve", table, "truth", scores, **options), macro_recall=mean)


def test_a_target_is_reached_in_spite_of_rounding(engine):
    assert (0.1 + 0.7) / 1.0 < 0.8
    table = calls("aab", "aaa", score=[0.9, 0.8, 0.7], w=[0.1, 0.7, 0.2])
    assert_has(engine("precision_at_coverage", table, coverage=0.8, weight="w"), threshold=0.8)
    assert_has(engine("coverage_at_precision", table, precision=0.8, weight="w"), threshold=0.7)


def test_many_equal_weights_reach_the_same_thresholds_as_none(engine):
    rows = 100_000
    table = calls("a" * rows, "a" * rows, score=np.arange(rows), w=np.full(rows, 0.1))
    found = engine("precision_at_coverage", table, weight="w")
    assert found["threshold"].to_list() == [50_000, 30_000, 5_000, 0]


@given(st.data(), st.sampled_from([None, 0, 1]))
def test_coverage_of_several_true_labels_equals_brute_force(data, filler):
    label = st.sampled_from("abc")
    row = st.tuples(st.lists(label), st.none() | label, st.sampled_from(SCORES), st.integers(1, 3))
    rows = data.draw(st.lists(row, min_size=1, max_size=12))
    schema = {"truth": pl.List(str), "prediction": str, "score": float, "w": int}
    expected = []
    for threshold in sorted(SCORES):
        judged = [{"t": t, "p": p if s >= threshold else None, "w": w} for t, p, s, w in rows]
        each = [
            oracles.outcomes(judged, lambda r, c=c: c in r["t"], lambda r, c=c: c == r["p"])
            for c in "ab"
        ]
        means = {m: [rates[m] for rates in each] for m in ("precision", "recall", "fpr")}
        expected.append({f"macro_{m}": oracles.mean(rates, filler) for m, rates in means.items()})
    options = {"labels": ["a", "b"], "weight": "w", "zero_division": filler, "thresholds": SCORES}
    for engine in (frame, sql):
        table = pl.DataFrame(rows, schema, orient="row")
        oracles.assert_rows(engine("coverage_curve", table, **options), expected)
