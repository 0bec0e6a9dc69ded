import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from scipy import stats

import loc_metrics as lm
from engines import connection, literal, on_all_engines
from oracles import close
from tables import only

COUNT, POSITIVE = st.integers(0, 40), st.integers(1, 40)
TRIALS = 200_000


def f1(tp, fp, fn):
    return Fraction(2 * tp, 2 * tp + fp + fn)


def recounted(tp, fp, fn, new, predicted):
    return f1(tp + predicted, fp - predicted, fn + new - predicted) - f1(tp, fp, fn)


def closed_form(tp, fp, fn, new, predicted):
    precision, recall = Fraction(tp, tp + fp), Fraction(tp, tp + fn)
    return lm.formulas.delta_f1(
        precision, recall, Fraction(new, tp + fn), Fraction(predicted, new) / recall
    )


@given(POSITIVE, COUNT, COUNT, POSITIVE, st.data())
def test_closed_form_equals_recounting_and_is_feasible_up_to_fp(tp, fp, fn, new, data):
    predicted = data.draw(
        st.integers(0, new) | st.sampled_from([fp, fp + 1]).filter(lambda b: b <= new)
    )
    expected = recounted(tp, fp, fn, new, predicted) if predicted <= fp else None
    assert closed_form(tp, fp, fn, new, predicted) == expected
    assert (
        lm.formulas.delta_f1_from_counts(*map(Fraction, (tp, fp, fn, new, predicted))) == expected
    )


@given(POSITIVE, COUNT, COUNT, POSITIVE, COUNT)
@example(1, 1, 1, 4, 1)
def test_f1_rises_exactly_when_new_recall_passes_half_of_it(tp, spare, fn, new, predicted):
    predicted %= new + 1
    change = closed_form(tp, predicted + spare, fn, new, predicted)
    assert (change > 0) == (Fraction(predicted, new) > f1(tp, predicted + spare, fn) / 2)


# 100 trials take the path that draws each one; many take the multinomial path.
@given(
    POSITIVE,
    COUNT,
    COUNT,
    st.lists(COUNT, min_size=1, max_size=3),
    st.sampled_from([1, 0.5]),
    st.booleans(),
)
@example(25, 75, 25, [50], 1, True)
@example(25, 25, 25, [50], 1, False)
def test_simulated_f1_agrees_with_the_truncated_binomial(tp, fp, fn, sizes, ratio, in_one_go):
    rate = Fraction(tp, tp + fn) * Fraction(ratio)
    outcomes = [
        (
            math.comb(new, b) * rate**b * (1 - rate) ** (new - b) / len(sizes),
            recounted(tp, fp, fn, new, b),
        )
        for new in sizes
        for b in range(min(new, fp) + 1)
    ]
    valid = sum(chance for chance, _ in outcomes)
    assume(valid > 0.05)
    mean = sum(chance * change for chance, change in outcomes) / valid
    std = math.sqrt(sum(chance * (change - mean) ** 2 for chance, change in outcomes) / valid)
    rows = 1 if in_one_go else TRIALS // 3
    table = pl.DataFrame({"tp": [tp] * rows, "fp": fp, "fn": fn})
    found = lm.simulate_f1(table, sizes if in_one_go else sizes[0], ratio, TRIALS // rows, seed=1)
    if not in_one_go:
        assume(len(set(sizes)) == 1)
    share = found["valid_share"]
    simulated = (found["delta_f1"] * share).sum() / share.sum()
    assert abs(simulated - mean) <= 5 * std / math.sqrt(valid * TRIALS) + 1e-12
    assert abs(share.mean() - valid) <= 5 * math.sqrt(valid * (1 - valid) / TRIALS) + 2 / TRIALS
    assert found["exact_delta_f1"][0] == pytest.approx(float(mean), abs=1e-12)
    if fp >= max(sizes) == min(sizes):
        closed = lm.formulas.delta_f1(tp / (tp + fp), tp / (tp + fn), sizes[0] / (tp + fn), ratio)
        assert abs(simulated - closed) <= 5 * std / math.sqrt(TRIALS) + 1e-12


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
    result = only(lm.simulate_s2(table, new, ratio, TRIALS, seed=1))
    error = change.std() / math.sqrt(valid * TRIALS)
    assert abs(result["delta_s2"] - change.mean()) <= 5 * error
    assert (
        abs(result["valid_share"] - valid)
        <= 5 * math.sqrt(valid * (1 - valid) / TRIALS) + 2 / TRIALS
    )
    assert result["std"] == pytest.approx(change.std(), rel=0.05)
    assert [(change < result[end]).mean() for end in ("lower", "upper")] == pytest.approx(
        [0.025, 0.975], abs=0.01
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
)
def test_engines_agree_on_expected_change(rates, ratio):
    table = pl.DataFrame(rates, {"precision": pl.Float64, "recall": pl.Float64}, orient="row")
    found = on_all_engines("expected_change", table, rho=[0.0, 0.5, 2.0], recall_ratio=ratio)
    assert found.height == 3 * len(rates)
