import polars as pl
import pytest

import loc_metrics as lm

TRUTH = pl.DataFrame({"id": [1, 2], "truth": ["a", "b"]})
PREDICTIONS = pl.DataFrame(
    {"model": ["x", "x", None], "id": [1, 3, 2], "prediction": ["a", "a", "b"]}
)


def test_every_group_is_held_to_every_truth_item():
    aligned = lm.align(TRUTH, PREDICTIONS, on="id", group_by="model")
    found = lm.summary(aligned, group_by="model").select(
        "model", "n", "unlabelled", "coverage", "accuracy"
    )
    assert found.rows() == [("x", 2, 1, 0.5, 0.5), (None, 2, 0, 0.5, 0.5)]
    assert (
        TRUTH.lazy()
        .loc_metrics.align(PREDICTIONS, on="id", group_by="model")
        .collect()
        .equals(aligned)
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.UInt8, pl.Float64])
def test_ids_of_another_type_and_a_clashing_column(dtype):
    predictions = TRUTH.cast({"id": dtype})
    assert lm.align(TRUTH, predictions, on="id").select("truth", "truth_predicted").rows() == [
        ("a", "a"),
        ("b", "b"),
    ]


def test_a_group_that_both_have_is_matched():
    folds = TRUTH.with_columns(fold=pl.col("id"))
    assert (
        lm.align(folds, folds.rename({"truth": "prediction"}), on="id", group_by="fold").height == 2
    )


@pytest.mark.parametrize(
    ("truth", "predictions", "message"),
    [
        (pl.concat([TRUTH, TRUTH[1]]), PREDICTIONS, "repeats in the truth: 2"),
        (TRUTH, PREDICTIONS.with_columns(id=7), "repeats in the predictions: 7"),
        (TRUTH.with_columns(pl.col("id").replace(1, None)), PREDICTIONS, "null 'id'"),
    ],
)
def test_refusals(truth, predictions, message):
    with pytest.raises(lm.InputError, match=message):
        lm.align(truth, predictions, on="id")
