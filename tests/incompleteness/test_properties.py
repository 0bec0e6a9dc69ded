import math
from fractions import Fraction
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from scipy import stats

import loc_metrics as lm
from engines import connection, literal, on_all_engines
from loc_metrics.incompleteness import f1_trials
from oracles import close
from tables import only

COUNT, POSITIVE = st.integers(0, 40), st.integers(1, 40)
TRIALS = 200_000


def f1(tp, fp, fn):
    return Fraction(2 * tp, 2 * tp + fp + fn)


def recounted(tp, fp, fn, new, predicted, removed=0, lost=0):
    """The change in F1 from the new counts, or None if they cannot come about."""
    if predicted > min(new, fp) or lost > min(removed, tp) or removed - lost > fn:
        return None
    after = tp + predicted - lost, fp - predicted + lost, fn + (new - predicted) - (removed - lost)
    return f1(*after) - f1(tp, fp, fn) if any(after) else None


def closed_form(tp, fp, fn, new, predicted, removed=0, lost=0):
    precision, recall = Fraction(tp, tp + fp), Fraction(tp, tp + fn)
    return lm.formulas.delta_f1(
        precision,
        recall,
        Fraction(new, tp + fn),
        Fraction(predicted, new) / recall,
        Fraction(removed, tp + fn),
        Fraction(lost, removed or 1) / recall,
    )


@given(POSITIVE, COUNT, COUNT, POSITIVE, st.data())
def test_closed_forms_equal_recounting_up_to_each_limit(tp, fp, fn, new, data):
    def around(limit):
        return {data.draw(st.integers(0, limit)), 0, limit, limit + 1}

    for predicted, lost, missed in product(around(min(new, fp)), around(tp), around(fn)):
        counts = tp, fp, fn, new, predicted, lost + missed, lost
        expected = recounted(*counts)
        assert closed_form(*counts) == expected
        assert lm.formulas.delta_f1_from_counts(*map(Fraction, counts)) == expected


def test_more_cannot_have_been_predicted_than_were_removed():
    assert lm.formulas.delta_f1_from_counts(9, 9, 9, 0, 0, removed=1, removed_predicted=2) is None
    assert lm.formulas.delta_f1(0.5, 0.8, 0, removed=0.1, removed_ratio=1.5) is None


@given(POSITIVE, COUNT, COUNT, POSITIVE, COUNT)
@example(1, 1, 1, 4, 1)
def test_f1_rises_exactly_when_new_recall_passes_half_of_it(tp, spare, fn, new, predicted):
    predicted %= new + 1
    change = closed_form(tp, predicted + spare, fn, new, predicted)
    assert (change > 0) == (Fraction(predicted, new) > f1(tp, predicted + spare, fn) / 2)


def binomial_outcomes(sizes, rate):
    return [
        (size, hits, math.comb(size, hits) * rate**hits * (1 - rate) ** (size - hits) / len(sizes))
        for size in sizes
        for hits in range(size + 1)
    ]


def check_against_every_outcome(row, new, ratio, removed, removed_ratio):
    """A row of simulate_f1 at a level of 0.8."""
    counts = row["tp"], row["fp"], row["fn"]
    recall = row["tp"] / (row["tp"] + row["fn"])
    outcomes = [
        (float(change), gain[2] * loss[2])
        for gain in binomial_outcomes(new, recall * ratio)
        for loss in binomial_outcomes(removed, recall * removed_ratio)
        if (change := recounted(*counts, *gain[:2], *loss[:2])) is not None
    ]
    changes, chances = np.array(outcomes).reshape(-1, 2).T
    valid = min(chances.sum(), 1)
    assert (
        abs(row["valid_share"] - valid) <= 5 * math.sqrt(valid * (1 - valid) / TRIALS) + 2 / TRIALS
    )
    if valid == 0:
        assert row["delta_f1"] is row["exact_delta_f1"] is None
        return
    chances /= valid
    mean = chances @ changes
    assert row["exact_delta_f1"] == pytest.approx(mean, abs=1e-12)
    if valid > 0.05:
        std = math.sqrt(chances @ (changes - mean) ** 2)
        assert abs(row["delta_f1"] - mean) <= 5 * std / math.sqrt(valid * TRIALS) + 1e-6
        assert row["std"] == pytest.approx(std, rel=0.05, abs=1e-3)
        for end, cut in (("lower", 0.1), ("upper", 0.9)):
            assert chances[changes < row[end] - 1e-12].sum() < cut + 0.015
            assert chances[changes <= row[end] + 1e-12].sum() > cut - 0.015


@pytest.fixture(params=[0, math.inf], ids=["by trial", "by outcome"])
def each_sampler(request, monkeypatch):
    monkeypatch.setattr(f1_trials, "FEW_OUTCOMES", request.param)


SIZES, RATIO = (
    st.lists(st.just(0) | st.integers(0, 25), min_size=1, max_size=3),
    st.sampled_from([1, 0.5, 0]),
)


@pytest.mark.usefixtures("each_sampler")
@given(COUNT, COUNT, COUNT, SIZES, RATIO, SIZES, RATIO)
@example(25, 25, 25, [50], 1, [0], 1)
@example(3, 0, 2, [0, 2], 1, [5], 1)
@example(0, 0, 2, [0, 2], 1, [2, 0], 1)
@example(0, 0, 2, [0], 1, [2], 1)
@example(30, 5, 1, [3], 1, [25], 0.1)
def test_simulated_f1_agrees_with_every_outcome(tp, fp, fn, new, ratio, removed, removed_ratio):
    assume(tp + fn)
    table = pl.DataFrame({"tp": [tp], "fp": fp, "fn": fn})
    options = {"level": 0.8, "removed": removed, "removed_ratio": removed_ratio}
    row = only(lm.simulate_f1(table, new, ratio, TRIALS, seed=1, **options))
    check_against_every_outcome(row, new, ratio, removed, removed_ratio)


@pytest.mark.usefixtures("each_sampler")
@pytest.mark.parametrize(
    ("new", "removed"), [([0, 0, 3, 9], [0, 4]), (7, "e"), ("d", 2), ("d", "e")]
)
def test_rows_that_share_draws_each_keep_their_own_distribution(new, removed):
    tp, d, e = [9, 0, 10, 12, 10, 11, 20, 13], [4, 1, 0, 9, 2, 5, 3, 7], [1, 2, 0, 5, 8, 0, 3, 1]
    table = pl.DataFrame({"tp": tp, "fp": d[::-1], "fn": [20 - n for n in tp], "d": d, "e": e})
    found = lm.simulate_f1(table, new, 0.9, TRIALS, seed=1, level=0.8, removed=removed)
    for row in found.rows(named=True):
        sizes = [
            [row.get(given, given)] if np.ndim(given) == 0 else given for given in (new, removed)
        ]
        check_against_every_outcome(row, sizes[0], 0.9, sizes[1], 1)


@given(POSITIVE, COUNT, POSITIVE, POSITIVE, RATIO, COUNT, RATIO)
def test_the_simulator_meets_the_closed_form_where_nothing_is_discarded(
    tp, spare, fn, new, ratio, removed, removed_ratio
):
    fp, removed = new + spare, removed % (min(tp, fn) + 1)
    table = pl.DataFrame({"tp": [tp], "fp": fp, "fn": fn})
    options = {"removed": removed, "removed_ratio": removed_ratio}
    row = only(lm.simulate_f1(table, new, ratio, TRIALS, seed=1, **options))
    known = tp + fn
    closed = lm.formulas.delta_f1(
        tp / (tp + fp), tp / known, new / known, ratio, removed / known, removed_ratio
    )
    assert row["valid_share"] == 1
    assert row["exact_delta_f1"] == pytest.approx(closed, abs=1e-12)
    assert abs(row["delta_f1"] - closed) <= 5 * row["std"] / math.sqrt(TRIALS) + 1e-12


@given(
    st.floats(1, 20),
    st.floats(1, 20),
    st.floats(0.5, 20),
    st.floats(0.5, 20),
    st.sampled_from([1, 0.5]),
)
def test_simulated_s2_agrees_with_numerical_integration(found, ru, mi, new, ratio):
    beta, limit = stats.beta(ratio * found, ru), min(1, mi / new)
    valid = beta.cdf(limit)
    assume(valid > 0.05)
    # The midpoint rule over the quantiles of the valid draws.
    predicted = new * beta.ppf((np.arange(20_000) + 0.5) / 20_000 * valid)
    change = np.hypot(ru + new - predicted, mi - predicted) - math.hypot(ru, mi)
    table = pl.DataFrame(
        {"known_information": found + ru, "remaining_uncertainty": ru, "misinformation": mi}
    )
    result = only(lm.simulate_s2(table, new, ratio, TRIALS, seed=1, level=0.8))
    error = change.std() / math.sqrt(valid * TRIALS)
    assert abs(result["delta_s2"] - change.mean()) <= 5 * error
    assert (
        abs(result["valid_share"] - valid)
        <= 5 * math.sqrt(valid * (1 - valid) / TRIALS) + 2 / TRIALS
    )
    assert result["std"] == pytest.approx(change.std(), rel=0.05)
    assert [(change < result[end]).mean() for end in ("lower", "upper")] == pytest.approx(
        [0.1, 0.9], abs=0.01
    )


@pytest.mark.parametrize("name", list(lm.arithmetic.FORMULAS))
@given(data=st.data())
def test_a_formula_is_the_same_for_numbers_arrays_polars_and_sql(name, data):
    formula = getattr(lm.formulas, name)
    names = formula.__wrapped__.__code__.co_varnames[: formula.__wrapped__.__code__.co_argcount]
    rates, counts = (
        st.sampled_from([0.0, 0.25, 0.5, 0.9, 1.0]),
        st.sampled_from([0, 1, 2, 7, 2 * 10**9]),
    )
    values = {n: data.draw(rates if n in ("precision", "recall") else counts) for n in names}
    expected = close(formula(**values), 1e-6 if name == "delta_s2" else 1e-12)
    table = pl.DataFrame(values).with_columns(pl.col(pl.Int64).cast(pl.Int32))
    assert table.select(formula(*map(pl.col, names))).item() == expected
    assert (
        pl.Series(formula(*(column.to_numpy() for column in table)), nan_to_null=True).item()
        == expected
    )
    assert connection().sql(
        f"SELECT loc_{name}({', '.join(map(literal, values.values()))})"
    ).fetchall() == [(expected,)]


@given(
    st.lists(st.tuples(*[st.none() | st.floats(0, 1, allow_subnormal=False)] * 2), max_size=6),
    st.floats(0, 3),
    st.sampled_from([0, 0.2, 1]),
    st.floats(0, 2),
)
def test_engines_agree_on_expected_change(rates, ratio, removed, removed_ratio):
    table = pl.DataFrame(rates, {"precision": pl.Float64, "recall": pl.Float64}, orient="row")
    found = on_all_engines(
        "expected_change",
        table,
        rho=[0.0, 0.5, 2.0],
        recall_ratio=ratio,
        removed=removed,
        removed_ratio=removed_ratio,
    )
    assert found.height == 3 * len(rates)
