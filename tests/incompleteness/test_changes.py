import os
import subprocess
import sys

import polars as pl
import pytest

import loc_metrics as lm
from engines import assert_same, connection
from tables import assert_has, calls, only


def counts(tp, fp, fn, **more):
    return pl.DataFrame({"tp": [tp], "fp": fp, "fn": fn, **more})


def distances(known, ru, mi):
    return pl.DataFrame(
        {"known_information": [known], "remaining_uncertainty": ru, "misinformation": mi}
    )


@pytest.mark.parametrize(
    ("tp", "fp", "fn", "new", "ratio", "closed", "exact", "valid"),
    [
        (25, 75, 25, 50, 1, 0.166667, 0.166667, 1),
        (25, 25, 25, 50, 1, 0.166667, 0.133019, 0.556138),
        (5, 5, 5, 10, 1, 0.166667, 0.100836, 0.623047),
        (25, 10, 25, 50, 0.5, None, -0.088344, 0.262202),
    ],
)
def test_checked_f1_values(engine, tp, fp, fn, new, ratio, closed, exact, valid):
    rates = pl.DataFrame({"precision": [tp / (tp + fp)], "recall": tp / (tp + fn)})
    assert_has(
        engine("expected_change", rates, rho=new / (tp + fn), recall_ratio=ratio),
        delta_f1=closed,
        feasible=closed is not None,
    )
    simulated = lm.simulate_f1(counts(tp, fp, fn), new, ratio, trials=10**6, seed=0)
    assert_has(simulated, exact_delta_f1=exact)
    assert simulated.select("delta_f1", "valid_share").row(0) == pytest.approx(
        (exact, valid), abs=2e-3
    )


def test_checked_value_with_removals(engine):
    # The column `removed` is the user's own, and has nothing to do with the argument.
    rates = pl.DataFrame({"precision": [0.25], "recall": 0.5, "removed": 7})
    found = engine("expected_change", rates, rho=1, removed=0.2, removed_ratio=0.4)
    assert_has(found, delta_f1=0.171930, relative_delta_f1=0.515789, feasible=True, removed=7)
    assert_has(
        engine("expected_change", rates, rho=1, removed=0.8, removed_ratio=0.4), feasible=False
    )


def test_checked_value_with_removals_from_counts():
    assert connection().sql(
        "SELECT loc_delta_f1_from_counts(25, 75, 25, 50, 25, removed := 10, removed_predicted := 2)"
    ).fetchall() == [(pytest.approx(96 / 190 - 1 / 3),)]


@pytest.mark.parametrize("removed", [10, "gone", [10, 10]])
def test_simulated_removals(python_engine, removed):
    table = counts(25, 75, 25, gone=10)
    found = python_engine("simulate_f1", table, 50, seed=1, removed=removed, removed_ratio=0.4)
    assert_has(found, exact_delta_f1=0.171930, valid_share=1)
    assert found["delta_f1"].item() == pytest.approx(0.171930, abs=0.002)


@pytest.mark.parametrize("sizes", [[0, 0, 0, 6], [0, 6, 6, 6], [0]])
def test_trials_in_which_nothing_arrives_count_as_no_change(sizes):
    table = pl.concat([distances(8, 0, 10), distances(8, 8, 0), distances(8, 0, 1)])
    found, share = (
        lm.simulate_s2(table, sizes, trials=10**5, seed=1, level=0.8),
        sum(sizes) / 6 / len(sizes),
    )
    most, spread = max(sizes), 6 * (share * (1 - share)) ** 0.5
    assert found.select("delta_s2", "std", "lower", "upper", "valid_share").rows() == [
        pytest.approx(row, abs=0.04)
        for row in [
            (-6 * share, spread, -most, 0, 1),
            (6 * share, spread, 0, most, 1),
            (0, 0, 0, 0, 1 - share),
        ]
    ]


def test_a_column_of_new_information(python_engine):
    table = pl.concat([distances(4, 0, 9)] * 2).with_columns(d=pl.Series([2.5, 1]))
    assert python_engine("simulate_s2", table, "d")["delta_s2"].to_list() == [-2.5, -1]


@pytest.mark.parametrize(
    ("name", "table"), [("simulate_f1", counts(5, 5, 5)), ("simulate_s2", distances(9, 4, 5))]
)
def test_trials_and_seed(python_engine, name, table):
    first, again, other = (
        only(python_engine(name, table, 10, trials=101, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert 0 < first["valid_share"] < 1
    assert first["valid_share"] * 101 == pytest.approx(round(first["valid_share"] * 101))


def test_the_grids_follow_their_arguments():
    assert lm.f1_grid(known=8, steps=2).rows() == [
        (0.5, 0.5, 4, 4, 4, 0.5, 0.5),
        (0.5, 1, 8, 8, 0, 0.5, 1),
        (1, 0.5, 4, 0, 4, 1, 0.5),
        (1, 1, 8, 0, 0, 1, 1),
    ]
    assert lm.s2_grid(4, 2, max_misinformation=9).rows() == [
        (4, 0, 0),
        (4, 0, 9),
        (4, 4, 0),
        (4, 4, 9),
    ]


@pytest.mark.parametrize(
    ("known", "ru", "mi", "ratio", "mean", "valid"),
    [
        (20, 10, 10, 1, 1.684612, 1),
        (20, 10, 5, 0.5, 5.837143, 0.910217),
        (20, 4, 20, 1, -6.974178, 1),
    ],
)
def test_checked_s2_values(python_engine, known, ru, mi, ratio, mean, valid):
    row = only(python_engine("simulate_s2", distances(known, ru, mi), 10, ratio, 500_000, seed=0))
    assert row["delta_s2"] == pytest.approx(mean, abs=4 * row["std"] / 450_000**0.5)
    assert row["valid_share"] == pytest.approx(valid, abs=2e-3)
    assert row["relative_delta_s2"] == pytest.approx(row["delta_s2"] / (ru**2 + mi**2) ** 0.5)


@pytest.mark.parametrize(
    ("precision", "recall", "rho", "expected"),
    [
        (0.0, 0.0, 1, {"delta_f1": 0, "relative_delta_f1": None, "feasible": True}),
        (0.5, 0.5, 0, {"delta_f1": 0, "relative_delta_f1": 0}),
        (None, 0.0, 1, {"delta_f1": None, "feasible": None}),
        (1 / 1.1, 0.5, 0.1, {"feasible": True}),
        (0.25, 0.5, 1, {"relative_delta_f1": 0.5}),
    ],
)
def test_limits_of_the_closed_form(engine, precision, recall, rho, expected):
    rates = pl.DataFrame({"precision": [precision], "recall": [recall]}).cast(pl.Float64)
    assert_has(engine("expected_change", rates, rho=rho), **expected)


@pytest.mark.parametrize(
    ("table", "new", "options", "expected"),
    [
        (counts(0, 3, 4), 5, {}, {"delta_f1": 0, "relative_delta_f1": None, "valid_share": 1}),
        (counts(2, 3, 4), 0, {}, {"delta_f1": 0, "std": 0, "exact_delta_f1": 0}),
        (counts(0, 3, 0), 5, {}, {"delta_f1": None, "exact_delta_f1": None}),
        (
            counts(4, 1, 0),
            2,
            {},
            {"delta_f1": None, "lower": None, "valid_share": 0, "exact_delta_f1": None},
        ),
        (counts(4, 2, 0, d=2), "d", {}, {"delta_f1": 0.2, "lower": 0.2, "upper": 0.2}),
        (counts(3, 9, 1), 2, {"recall_ratio": 2}, {"delta_f1": None}),
        (distances(4, 0, 3), 2, {}, {"delta_s2": -2, "std": 0}),
        (distances(4, 0, 3), 4, {}, {"delta_s2": None, "valid_share": 0}),
        (distances(3, 3, 0), 2, {}, {"delta_s2": 2, "valid_share": 1}),
        (distances(3, 1, 1), 0, {}, {"delta_s2": 0}),
        (distances(0, 0, 1), 1, {}, {"delta_s2": None}),
    ],
)
def test_limits_of_the_simulators(python_engine, table, new, options, expected):
    name = "simulate_f1" if "tp" in table.columns else "simulate_s2"
    assert_has(python_engine(name, table, new, seed=0, **options), **expected)


def test_counts_of_billions_beside_small_ones(python_engine):
    table = pl.DataFrame(
        {"tp": [5 * 10**9, 5], "fp": [15 * 10**9, 15], "fn": [5 * 10**9, 5], "d": [10**10, 10]}
    )
    found = python_engine("simulate_f1", table, "d", seed=0)
    assert found["exact_delta_f1"].to_list() == pytest.approx([1 / 6] * 2, abs=1e-12)
    assert found["delta_f1"][0] == pytest.approx(1 / 6, abs=1e-6)
    assert found["std"][0] == pytest.approx(2 * 50_000 / (4 * 10**10), rel=0.05)


def test_observed_sizes_in_both_samplers(python_engine):
    sizes = [0, 0, 0, 400, 900]
    for trials in (2000, 200_000):
        row = only(
            python_engine("simulate_f1", counts(300, 450, 300), sizes, trials=trials, seed=1)
        )
        assert row["delta_f1"] == pytest.approx(
            row["exact_delta_f1"], abs=5 * row["std"] / trials**0.5
        )
        assert row["lower"] == 0 < row["upper"]


def test_a_seed_gives_one_result_on_any_number_of_threads():
    program = (
        "import loc_metrics as lm\n"
        "print(lm.simulate_f1(lm.f1_grid(10**5, 9), [10, 10**4], seed=3).rows())\n"
        "print(lm.simulate_s2(lm.s2_grid(9, 20), 2, seed=3).rows())\n"
        "print(lm.simulate_f1(lm.f1_grid(90, 20), range(60), seed=3, removed=[0, 4]).rows())\n"
        "print(lm.bootstrap(lm.example().lazy(), unit='protein', seed=3).collect().rows())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"POLARS_MAX_THREADS": threads}
        )
        for threads in ("1", "5")
    }
    assert len(outputs) == 1
    assert not lm.simulate_f1(counts(9, 9, 9), 9, seed=1).equals(
        lm.simulate_f1(counts(9, 9, 9), 9, seed=2)
    )


def test_the_grid_meets_the_closed_form_at_its_whole_counts():
    grid = lm.f1_grid(known=50, steps=20)
    closed = lm.expected_change(grid, rho=1).filter(pl.col("fp") >= 50)
    exact = lm.simulate_f1(grid, 50, trials=10).filter(pl.col("fp") >= 50)
    assert closed.height > 50
    assert closed["delta_f1"].to_list() == pytest.approx(exact["exact_delta_f1"].to_list())


def test_one_chain_and_one_query():
    table = calls("aabbb", "abbaa")
    chained = table.lazy().loc_metrics.per_class().loc_metrics.expected_change(rho=0.5).collect()
    connection().register("chained", table)
    query = "WITH classes AS (FROM loc_per_class('chained')) FROM loc_expected_change('classes', rho := 0.5)"
    assert_same(connection().sql(query).pl(), chained)


@pytest.mark.parametrize(
    ("rates", "options", "message"),
    [
        ((1.5, 0.5), {"rho": 1}, "precision must be between 0 and 1"),
        ((0.5, 0.5), {"rho": -1}, "rho must be"),
        ((0.5, 0.5), {"rho": 1, "recall_ratio": -1}, "recall_ratio must be"),
        ((0.5, 0.5), {"rho": 1, "removed": 10}, "is a share"),
        ((0.5, 0.5), {"rho": 1, "removed": -0.1}, "removed must be"),
        ((0.5, 0.5), {"rho": 1, "removed_ratio": -1}, "removed.ratio must be"),
    ],
)
def test_the_closed_form_refuses(engine, rates, options, message):
    with pytest.raises(lm.InputError, match=message):
        engine(
            "expected_change",
            pl.DataFrame([rates], ["precision", "recall"], orient="row"),
            **options,
        )


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: lm.simulate_f1(counts(-1, 1, 1), 1), "tp must be"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), -1), "new must be"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1.5), "whole number"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), []), "at least one"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), counts(1, 2, 3)), "one column"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1, removed=0.2), "removed must be a whole"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1, removed=[-1]), "removed must be"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1, removed="gone"), "no column 'gone'"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1, removed_ratio=-1), "removed_ratio"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1e30), "limit"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1, trials=10**12), "trials="),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1, float("nan")), "recall_ratio"),
        (lambda: lm.simulate_f1(counts(1, 1, 1), 1, seed=-1), "seed="),
        (lambda: lm.simulate_s2(lm.s2_grid(5, 500), 1, trials=10**6), "draws"),
        (lambda: lm.simulate_s2(distances(1, 2, 1), 1), "only 1"),
        (lambda: lm.simulate_s2(distances(None, None, None), 1), "all null"),
        (lambda: lm.f1_grid(steps=10**6), "steps="),
        (lambda: lm.s2_grid(-1), "above 0"),
        (lambda: lm.formulas.delta_f1(2, 0.5, 1), "between 0 and 1"),
        (lambda: lm.formulas.delta_s2(-1, 1, 1, 1), "not negative"),
    ],
)
def test_refusals(run, message):
    with pytest.raises(lm.InputError, match=message):
        run()
