import numpy as np
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

import loc_metrics as lm
from tables import assert_has, calls


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
@pytest.mark.parametrize("labels", [None, [30, 0, 99, 20, 10]])
def test_weighted_kappa_equals_scikit_learn(engine, weights, labels):
    random = np.random.default_rng(0)
    truth, prediction, group = random.integers(0, [[4], [4], [3]], (3, 90)) * 10
    table = pl.DataFrame({"truth": truth, "prediction": prediction, "g": group})
    table = table.with_columns(w=random.random(90))
    expected = [
        cohen_kappa_score(t, p, labels=labels or [0, 10, 20, 30], weights=weights, sample_weight=w)
        for t, p, _, w in table.sort("g").partition_by("g")
    ]
    found = engine("summary", table, kappa_weights=weights, labels=labels, group_by="g", weight="w")
    assert found["kappa"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize(("weights", "kappa"), [("linear", 0.593303), ("quadratic", 0.691892)])
def test_hpc_cv(engine, reference, weights, kappa):
    table = pl.read_csv(reference / "yardstick/hpc_cv.csv")
    options = {"labels": ["VF", "F", "M", "L"], "kappa_weights": weights}
    assert_has(engine("summary", table, "obs", "pred", **options), kappa=kappa)


def test_an_abstention_is_the_largest_disagreement(engine):
    options = {"labels": list("abc"), "kappa_weights": "quadratic"}
    # Observed: 4 in 3 rows. By chance, in 9 pairs: 5 for the call a, 2 for b, 12 for none.
    assert_has(engine("summary", calls("abc-", "ab-a"), **options), kappa=1 - (4 / 3) / (19 / 9))
    assert_has(engine("summary", calls("aa", "aa"), **options), kappa=None)


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        (["low", "high"], {}, "in order"),
        ([1, 2, 4], {}, "evenly spaced"),
        (["a", "b", "c"], {"labels": ["a", "b"]}, "Add 'c'"),
        (list(range(1001)), {}, "1,000 classes"),
        ([1, 2], {"kappa_weights": "cubic"}, "quadratic"),
    ],
)
def test_a_scale_that_is_unclear(engine, truth, options, message):
    table = pl.DataFrame({"truth": truth, "prediction": truth})
    with pytest.raises(lm.InputError, match=message):
        engine("summary", table, **{"kappa_weights": "linear"} | options)
