import polars as pl
import pytest
from scipy import stats

import loc_metrics as lm
from tables import only


def counts(*rows):
    return pl.DataFrame(rows, ["model", "protein", "tp", "fp", "fn"], orient="row")


CLOSE = counts(
    ("bold", "P", 8, 9, 2), ("bold", "Q", 4, 9, 1), ("shy", "P", 5, 0, 5), ("shy", "Q", 2, 0, 3)
)


def test_without_new_annotations_the_ranking_is_todays(python_engine):
    found = python_engine("simulate_ranking", CLOSE, new=0)
    assert found.rows() == [("bold", *[24 / 45] * 4, 0), ("shy", *[14 / 22] * 4, 1)]


def test_false_positives_can_turn_the_ranking(python_engine):
    found = python_engine("simulate_ranking", CLOSE, new=[5, 8], seed=1)
    assert found["p_best"].to_list() == [1, 0]


@pytest.mark.parametrize(
    ("tp", "fp", "fn", "new"),
    [(25, 25, 25, 50), (25, 10, 25, 80), (10**9, 10**9, 10**9, 2 * 10**9)],
)
def test_one_unit_follows_the_truncated_binomial(tp, fp, fn, new):
    found = only(
        lm.simulate_ranking(counts(("x", "P", tp, fp, fn)), new=new, trials=200_000, seed=1)
    )
    exact = only(lm.simulate_f1(pl.DataFrame({"tp": [tp], "fp": fp, "fn": fn}), new))[
        "exact_delta_f1"
    ]
    assert found["mean_f1"] - found["f1"] == pytest.approx(
        exact, abs=0.004 * (found["upper"] - found["lower"])
    )


def test_the_chance_of_being_best_equals_that_of_two_binomials():
    table = counts(("x", "P", 5, 20, 5), ("y", "P", 5, 20, 5), ("z", "P", 0, 20, 10))
    assert lm.simulate_ranking(table, new=9, trials=10**5, seed=1)[
        "p_best"
    ].to_list() == pytest.approx([0.5, 0.5, 0], abs=0.01)
    found = lm.simulate_ranking(
        counts(("x", "P", 5, 20, 5), ("y", "P", 6, 19, 4)), new=9, trials=10**5, seed=1
    )
    x, y = stats.binom(9, 0.5), stats.binom(9, 0.6)
    expected = sum(x.pmf(b) * (y.cdf(b - 2) + y.pmf(b - 1) / 2) for b in range(10))
    assert found["p_best"][0] == pytest.approx(expected, abs=0.005)


def test_level_and_recall_ratio_set_the_interval(python_engine):
    table = counts(("x", "P", 50, 200, 50)).rename({"model": "team", "protein": "gene"})
    options = {"new": 100, "recall_ratio": 0.6, "level": 0.5, "trials": 10**5, "seed": 1}
    row = only(python_engine("simulate_ranking", table, model="team", unit="gene", **options))
    quartiles = stats.binom(100, 0.3).ppf([0.25, 0.75])
    assert [row["lower"], row["upper"]] == pytest.approx(2 * (50 + quartiles) / 450)
    assert row["mean_f1"] == pytest.approx(2 * 80 / 450, abs=3e-4)


def test_trials_and_seed():
    table = counts(("x", "P", 5, 20, 5), ("y", "P", 5, 21, 5))
    first, again, other = (
        lm.simulate_ranking(table, new=9, trials=101, seed=s).rows() for s in (1, 1, 2)
    )
    assert first == again != other
    assert 0 < first[0][-1] < 1
    assert first[0][-1] * 101 == pytest.approx(round(first[0][-1] * 101))


def test_all_models_meet_the_same_sizes():
    # With a recall of 1 each finds all that is new, so x stays ahead unless y meets more.
    table = counts(("x", "P", 5, 100, 0), ("y", "P", 5, 101, 0))
    assert lm.simulate_ranking(table, new=[0, 90], seed=1)["p_best"].to_list() == [1, 0]


def test_groups_and_a_column_of_sizes(python_engine):
    table = pl.concat(
        CLOSE.with_columns(namespace=pl.lit(name), d=size) for name, size in (("a", 0), ("b", 8))
    )
    assert python_engine("simulate_ranking", table, new="d", group_by="namespace", seed=1)[
        "p_best"
    ].to_list() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("table", "new", "message"),
    [
        (pl.concat([CLOSE, CLOSE]), 1, "group.by"),
        (CLOSE[1:], 1, "different units"),
        (CLOSE, "tp", "same size"),
    ],
)
def test_refusals(python_engine, table, new, message):
    with pytest.raises(lm.InputError, match=message):
        python_engine("simulate_ranking", table, new=new)


def test_a_column_gives_each_model_its_own_recall_ratio(python_engine):
    counts = pl.DataFrame({"model": ["x", "y"], "protein": 1, "tp": [6, 5], "fp": 20, "fn": 5})
    counts = counts.with_columns(k=pl.Series([0.0, 2.0]))
    found = python_engine("simulate_ranking", counts, new=4, recall_ratio="k", trials=50)
    assert found["p_best"].to_list() == [0, 1]
    assert found["mean_f1"].to_list() == pytest.approx([12 / 41, 18 / 39])
    with pytest.raises(lm.InputError, match="not negative"):
        python_engine("simulate_ranking", counts.with_columns(k=-1), new=4, recall_ratio="k")
