import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same
from tables import assert_has

LISTS = pl.DataFrame(
    {
        "truth": [["a", "b", "a"], [], None, ["b"], ["c"]],
        "prediction": [["b", "a"], [], ["z"], None, ["a", "c"]],
    }
)


def test_empty_null_and_repeated(engine):
    expected = {"n": 4, "unlabelled": 1, "n_labels": 3, "exact_match": 0.5, "any_match": 0.5}
    assert_has(
        engine("multilabel_summary", LISTS),
        **expected,
        hamming_loss=1 / 6,
        item_precision=0.75,
        item_recall=2 / 3,
    )


def test_other_labels_are_ignored_on_both_sides(engine):
    assert_has(engine("multilabel_summary", LISTS, labels=["c"]), exact_match=1, n=4, n_labels=1)


def test_joined_text_equals_lists(engine):
    text = pl.DataFrame(
        {"truth": ["a|b; a", "", None, "b;", "c"], "prediction": ["b]a", " ", "z", None, "a^c"]}
    )
    for name in ("multilabel_per_class", "multilabel_summary"):
        assert_same(engine(name, text, separators="^|;]-"), engine(name, LISTS))


def test_lists_of_categories_and_fixed_arrays():
    table = pl.DataFrame({"truth": [["a", "b"]], "prediction": [["b", "c"]]})
    other = table.cast({"truth": pl.Array(pl.String, 2), "prediction": pl.List(pl.Categorical)})
    for rows in (other, other.lazy()):
        assert_same(lm.multilabel_per_class(rows).lazy().collect(), lm.multilabel_per_class(table))


@pytest.mark.parametrize(
    ("truth", "prediction", "message"),
    [
        ("a|b", "a", "separators"),
        (["a"], [1], "text but .* numbers"),
        (["a"], ["A"], "'A'.*'a'"),
        ([1], [0.5], "0.5"),
    ],
)
def test_refusals(engine, truth, prediction, message):
    with pytest.raises(lm.InputError, match=message):
        engine("multilabel_summary", pl.DataFrame({"truth": [truth], "prediction": [prediction]}))


def test_whole_floats_in_written_lists_are_integers(engine):
    table = pl.DataFrame({"truth": ["[1.0, 20.0]", "[2.5]"], "prediction": ["[1, 20]", "[2.5]"]})
    found = engine("multilabel_per_class", table)
    assert found["label", "tp"].rows() == [("1", 1), ("2.5", 1), ("20", 1)]
