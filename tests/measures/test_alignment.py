import datetime
import logging

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import loc_metrics as lm

TRUTH = pl.DataFrame({"id": [1, 2], "truth": ["a", "b"]})
PREDICTIONS = pl.DataFrame(
    {"model": ["x", "x", None], "id": [1, 3, 2], "prediction": ["a", "a", "b"]}
)
DAYS = pl.DataFrame({"day": [1, 1, 2], "id": [1, 3, 2], "prediction": ["a", "a", "b"]})
MIDNIGHTS = pl.Series([datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 2)])


def test_every_model_is_held_to_every_truth_item():
    aligned = lm.align(TRUTH, PREDICTIONS, on="id", group_by="model")
    found = lm.summary(aligned, group_by="model").select(
        "model", "n", "unlabelled", "coverage", "accuracy"
    )
    assert found.rows() == [("x", 2, 1, 0.5, 0.5), (None, 2, 0, 0.5, 0.5)]


@given(
    st.sets(st.integers(0, 5)),
    st.sets(st.tuples(st.sampled_from(["x", "y", None]), st.integers(0, 5))),
    st.sampled_from(["truth", "predictions", "both"]),
    st.booleans(),
)
def test_the_rows_are_those_of_a_join_by_hand(known, predicted, keep, is_lazy):
    known, predicted = {9, *known}, {("x", 9), *predicted}
    truth = pl.DataFrame([(i, f"t{i}", 2.5) for i in known], ["id", "truth", "w"], orient="row")
    rows = [(group, i, f"{group}{i}") for group, i in predicted]
    predictions = pl.DataFrame(rows, ["g", "key", "prediction"], orient="row")
    wanted = {
        "truth": predicted | {(group, i) for group, _ in predicted for i in known},
        "predictions": predicted,
        "both": {(group, i) for group, i in predicted if i in known},
    }[keep]
    expected = [
        (
            g,
            i,
            *((f"t{i}", 2.5) if i in known else (None, 1)),
            f"{g}{i}" if (g, i) in predicted else None,
        )
        for g, i in wanted
    ]
    options = {"on": {"id": "key"}, "group_by": "g", "keep": keep, "weight": "w"}
    found = lm.align(truth.lazy() if is_lazy else truth, predictions, **options)
    assert isinstance(found, pl.LazyFrame) == is_lazy
    assert sorted(found.lazy().collect().rows(), key=str) == sorted(expected, key=str)


def test_a_lazy_join_reads_nothing_until_it_runs_and_then_only_what_it_needs():
    read = []

    def watched(name):
        def note(values):
            read.append(name)
            return values

        return pl.col(name).map_batches(note, pl.self_dtype(), is_elementwise=True)

    predictions = DAYS.lazy().with_columns(watched("day"), watched("prediction"))
    plan = lm.summary(lm.align(TRUTH, predictions, on="id"))
    assert read == []
    assert plan.collect()["accuracy"].item() == 1
    assert set(read) == {"prediction"}
    with pytest.raises(lm.InputError, match="repeats in the truth"):
        lm.summary(lm.align(pl.concat([TRUTH, TRUTH]), predictions, on="id")).collect()


def test_days_are_not_taken_for_models():
    for predictions in (DAYS, DAYS.filter(day=1)):
        with pytest.raises(lm.InputError, match=r"'day' share hardly any id.*keep="):
            lm.align(TRUTH, predictions, on="id", group_by="day")
    aligned = lm.align(TRUTH, DAYS, on="id", group_by="day", keep="predictions")
    found = lm.summary(aligned, group_by="day").select("day", "n", "unlabelled", "accuracy")
    assert found.rows() == [(1, 1, 1, 1), (2, 1, 0, 1)]
    rivals = pl.concat([DAYS.with_columns(day=1), DAYS[:2].with_columns(day=2)])
    assert lm.align(TRUTH, rivals, on="id", group_by="day").height == 6


def test_one_id_that_comes_again_does_not_make_days_into_models():
    truth = pl.DataFrame({"id": range(100), "truth": "a"})
    days = pl.DataFrame({"id": [*range(100), 0], "day": [1] * 50 + [2] * 51, "prediction": "a"})
    with pytest.raises(lm.InputError, match="keep="):
        lm.align(truth, days, on="id", group_by="day")


def test_the_day_on_which_a_label_came_is_not_matched_with_that_of_the_prediction():
    late = TRUTH.with_columns(day=2)
    with pytest.raises(lm.InputError, match="1 ids have another 'day' in the truth"):
        lm.align(late, DAYS, on="id", group_by="day", keep="predictions")
    assert lm.align(late, DAYS, on=["id", "day"], group_by="day", keep="both").height == 1


def test_labels_that_have_not_come_and_truth_without_an_id(caplog):
    truth = pl.DataFrame({"id": [7.0, None, float("nan")], "truth": "a"})
    with caplog.at_level(logging.INFO, "loc_metrics"):
        found = lm.align(truth, DAYS, on="id", keep="predictions")
    assert found["truth"].to_list() == [None] * 3
    assert caplog.messages == [
        "1 ids of the truth lack a prediction, and 3 predicted ids lack a truth. "
        "2 rows of the truth have no id, and are left out."
    ]
    with pytest.raises(lm.InputError, match="No id matches"):
        lm.align(truth, DAYS, on="id", keep="both")


@pytest.mark.parametrize(
    ("known", "predicted"),
    [
        ([1, 2], ["1", "2"]),
        ([1, 2], pl.Series([1, 2], dtype=pl.UInt8)),
        ([1, 2], [1.0, 2.0]),
        ([-1, 2**62], [-1, 2**62]),
        ([1.0, 2.0], ["1", "2"]),
        ([1.0, 2.5], ["1.0", "2.5"]),
        (pl.Series(["x", "y"], dtype=pl.Enum(["y", "x"])), ["x", "y"]),
        (MIDNIGHTS, MIDNIGHTS.dt.cast_time_unit("ns")),
        (MIDNIGHTS, MIDNIGHTS.dt.date()),
        (MIDNIGHTS.dt.date(), ["2024-03-01", "2024-03-02"]),
    ],
)
def test_ids_of_unlike_types_and_a_column_that_both_have(known, predicted):
    tables = [TRUTH.with_columns(id=pl.Series(ids)) for ids in (known, predicted)]
    for truth, predictions in (tables, tables[::-1]):
        found = lm.align(truth, predictions, on="id").select("truth", "truth_predicted")
        assert sorted(found.rows()) == [("a", "a"), ("b", "b")]


@pytest.mark.parametrize(
    ("truth", "predictions", "labels"),
    [
        ("1,1\n2,2", "1,1\n2,x", [("1", "1"), ("2", "x")]),
        ("1,1.0\n2,", "1,1\n2,NA", [(1, 1), (None, None)]),
        ("1,3.1\n2,3.2", "1,3.1\n2,3", [("3.1", "3.1"), ("3.2", "3")]),
        ("007,a\n7,b", "7,b", [("a", None), ("b", "b")]),
    ],
)
def test_the_labels_of_two_text_files_are_typed_together(tmp_path, truth, predictions, labels):
    (known := tmp_path / "truth.csv").write_text(f"id,truth\n{truth}\n")
    (predicted := tmp_path / "calls.csv").write_text(f"id,prediction\n{predictions}\n")
    assert lm.align(known, predicted, on="id").drop("id").rows() == labels


def test_truth_columns_of_0_and_1_beside_scores_of_the_same_names(tmp_path):
    (known := tmp_path / "truth.csv").write_text("id,a,b\n1,1,0\n2,0,1\n3,1,1\n")
    (predicted := tmp_path / "calls.csv").write_text("id,a,b\n3,.1,.9\n2,.2,.8\n1,.7,.3\n")
    rows = lm.align(known, predicted, on="id")
    found = lm.auc(rows, ["a", "b"], {"a": "a_predicted", "b": "b_predicted"})
    assert found["roc_auc"].to_list() == [0.5, 1]


def test_a_group_that_both_have_is_matched():
    folds = TRUTH.with_columns(fold=pl.col("id"))
    found = lm.align(folds, folds.rename({"truth": "prediction"}), on="id", group_by="fold")
    assert_frame_equal(found, folds.select("fold", "id", "truth", prediction="truth"))


@pytest.mark.parametrize(
    ("truth", "predictions", "options", "message"),
    [
        (pl.concat([TRUTH, TRUTH[1]]), PREDICTIONS, {}, "repeats in the truth: 2"),
        (TRUTH, PREDICTIONS.with_columns(id=7), {}, "repeats in the predictions: 7"),
        (TRUTH, PREDICTIONS.with_columns(id=1), {"group_by": "model"}, r"\('x', 1\)"),
        (TRUTH.with_columns(pl.col("id").replace(1, None)), PREDICTIONS, {}, "null id.*keep="),
        (TRUTH, DAYS.with_columns(id=None), {"keep": "predictions"}, "predictions have a null"),
        (TRUTH, DAYS, {"keep": "left"}, "keep= must be one of"),
        (TRUTH, TRUTH.with_columns(truth_predicted=1), {}, "'truth_predicted' too"),
        (
            TRUTH.with_columns(id=MIDNIGHTS),
            TRUTH.with_columns(id=MIDNIGHTS.dt.replace_time_zone("UTC")),
            {"keep": "predictions"},
            "cannot be matched",
        ),
    ],
)
def test_refusals(truth, predictions, options, message):
    with pytest.raises(lm.InputError, match=message):
        lm.align(truth, predictions, on="id", **options)
