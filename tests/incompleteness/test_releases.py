import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loc_metrics as lm
from engines import assert_same, on_all_engines
from oracles import close
from tables import annotations, assert_has, only, ontology

PAIRS = st.sets(st.sampled_from([f"{p}:{t}" for p in "PQR" for t in "ABCD"]), min_size=1)


def test_additions_and_removals_are_reported_apart(engine):
    old, new = annotations("P:A P:B Q:A"), annotations("P:A P:C P:D Q:A R:A")
    growth = engine("annotation_growth", old, new, None)
    assert growth.select("protein", "known", "added", "removed", "added_information").rows() == [
        ("P", 2, 2, 1, None),
        ("Q", 1, 0, 0, None),
    ]
    predictions = annotations("P:A:1 P:C:1 P:E:1 P:B:0.4")
    assert_has(
        engine("observed_change", predictions, old, new, None, threshold=0.5),
        known=3,
        added=2,
        added_predicted=1,
        removed=1,
        new_recall=0.5,
        f1_old=1 / 3,
        f1_grown=0.5,
        f1_new=4 / 7,
        expected_delta_f1=1 / 12,
        removed_predicted=0,
        removed_recall=0,
    )
    change = engine("observed_change", predictions, old, new, None, threshold=0.3)
    assert change.columns[13:16] == ["expected_delta_f1", "removed_predicted", "removed_recall"]
    assert_has(change, removed_predicted=1, removed_recall=1)
    with pytest.raises(lm.InputError, match="share no annotated protein"):
        engine("annotation_growth", old, annotations("p:A"), None)


@settings(max_examples=6)
@given(PAIRS, PAIRS, PAIRS)
def test_the_closed_form_explains_the_observed_change(old, new, called):
    old, new, called = old | {"P:A"}, new | {"P:A"}, called | {"P:A"}
    tables = [annotations(" ".join(sorted(pairs))) for pairs in (called, old, new)]
    tables[0] = tables[0].with_columns(score=1.0)
    row = only(on_all_engines("observed_change", *tables, None, threshold=0.5))
    called = {pair for pair in called if pair[0] in {known[0] for known in old}}
    lost = len((old - new) & called)
    assert row["removed_predicted"] == lost
    assert row["removed_recall"] == close(lost / len(old - new) if old - new else None)
    counts = len(old & called), len(called - old), len(old - called)
    moves = (row[name] for name in ("added", "added_predicted", "removed", "removed_predicted"))
    assert lm.formulas.delta_f1_from_counts(*counts, *moves) == pytest.approx(
        row["f1_new"] - row["f1_old"]
    )


def test_the_pooled_counts_are_at_the_old_fmax_threshold_by_default(engine):
    old, new = annotations("P:A Q:A"), annotations("P:A P:B")
    predictions = annotations("P:A:0.9 P:B:0.4 Q:A:0.9")
    information = pl.DataFrame({"term": ["A", "B"], "information": [1.0, 3.0]})
    found = engine("observed_change", predictions, old, new, None, information=information)
    assert_has(
        found, added_predicted=0, f1_grown=0.8, fmax_old=1, fmax_grown=1, information_rho=1.5
    )
    # Q has no term left, so it is in the pooled counts but not in the new Fmax.
    assert_has(found, f1_new=0.5, fmax_new=1, smin_new=0, delta_fmax=0, delta_smin=0)


def test_scores_on_another_scale_need_thresholds_only_for_the_optima(engine):
    inputs = annotations("P:A:7 P:B:-2"), annotations("P:A"), annotations("P:A P:B"), None
    assert_has(engine("observed_change", *inputs, threshold=0), f1_grown=2 / 3, fmax_grown=None)
    assert_has(engine("observed_change", *inputs, thresholds="exact"), f1_grown=2 / 3, fmax_grown=1)
    with pytest.raises(lm.InputError, match="thresholds span"):
        engine("observed_change", *inputs)


def test_roots_information_and_new_proteins(engine):
    graph, old, new = ontology("R A<R B<R"), annotations("P:A"), annotations("P:B Q:A")
    information = pl.DataFrame({"term": ["R", "A", "B"], "information": [1.0, 2.0, 4.0]})
    options = {"include_roots": True, "include_new_proteins": True}
    assert engine("annotation_growth", old, new, graph, information, **options).rows() == [
        ("n", "P", 2, 1, 1, 0.5, 3, 4),
        ("n", "Q", 0, 2, 0, None, 0, 3),
    ]


def test_groups_roots_and_information(engine):
    graph, old, new = ontology("R A<R B<R"), annotations("P:A"), annotations("P:B")
    information = pl.DataFrame({"term": ["R", "A", "B"], "information": [1.0, 3.0, 4.0]})
    predictions = annotations("P:A:1 P:B:1").with_columns(team=pl.Series(["x", "y"]))
    options = {"information": information, "group_by": "team", "include_roots": True}
    found = engine("observed_change", predictions, old, new, graph, threshold=0.5, **options)
    assert found.select("team", "known", "removed_predicted", "f1_new", "s2_new").rows() == [
        ("x", 2, 1, 0.5, 5),
        ("y", 2, 0, 1, 0),
    ]


@pytest.mark.parametrize("also_in", ["new", "predictions"])
def test_a_group_column_of_the_old_release_splits_the_benchmark(engine, also_in):
    def tagged(text, parts):
        return annotations(text).with_columns(part=pl.Series(parts))

    # P is in both parts, so it matters which part a later row or a prediction belongs to.
    whole = {
        "predictions": tagged("P:A:1 P:C:1 Q:B:1 P:B:1 R:D:1", [1, 1, 1, 2, None]),
        "old": tagged("P:A Q:A P:B R:A", [1, 1, 2, None]),
        "new": tagged("P:A P:C Q:B P:B P:D R:D", [1, 1, 1, 2, 2, None]),
    }
    given = [t if name in ("old", also_in) else t.drop("part") for name, t in whole.items()]
    found = engine("observed_change", *given, None, threshold=0.5, group_by="part")
    assert found["part"].to_list() == [1, 2, None]
    for place, part in enumerate(found["part"]):
        alone = [t.filter(pl.col("part").eq_missing(part)) if "part" in t else t for t in given]
        assert_same(found[place].drop("part"), lm.observed_change(*alone, None, threshold=0.5))
