import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

import loc_metrics as lm
from engines import connection


def wilson_everywhere(successes, n, z):
    """(lower, upper) from numbers, arrays, series, expressions with a constant n, and SQL."""
    wilson, table = lm.formulas.wilson, pl.DataFrame({"s": [successes] * 2, "n": n})
    pair, arrays = wilson(successes, n, z), wilson(table["s"].to_numpy(), table["n"].to_numpy(), z)
    structs = [
        wilson(table["s"], table["n"], z)[0],
        table.select(wilson(pl.col("s"), pl.col("n"), z))["wilson"][0],
        table.select(wilson(pl.col("s"), n, z))["wilson"][0],
        connection().execute("SELECT loc_wilson(?, ?, z := ?)", [successes, n, z]).fetchall()[0][0],
    ]
    return [
        (pair.lower, pair.upper),
        (arrays.lower[0], arrays.upper[0]),
        *((struct["lower"], struct["upper"]) for struct in structs),
    ]


@given(st.integers(1, 10**6), st.floats(0, 1), st.sampled_from([0.5, 0.95, 0.999]))
@example(3, 1, 0.95)
@example(49, 0, 0.95)
def test_wilson_equals_scipy_and_ends_exactly_at_0_and_1(n, share, level):
    successes, z = round(share * n), float(stats.norm.ppf((1 + level) / 2))
    expected = stats.binomtest(successes, n, successes / n).proportion_ci(level, "wilson")
    for lower, upper in wilson_everywhere(successes, n, z):
        assert (lower, upper) == pytest.approx(tuple(expected), abs=1e-12)
        assert (lower == 0, upper == 1) == (successes == 0, successes == n)


def test_wilson_is_null_where_it_is_undefined():
    assert lm.formulas.wilson(0, 0) == lm.formulas.wilson(None, 3) == (None, None)
    table = pl.DataFrame({"s": [0, 4, -1, None], "n": [0, 3, 3, 3]})
    assert table.select(lm.formulas.wilson(pl.col("s"), pl.col("n"))).null_count().item() == 4
    assert np.isnan(lm.formulas.wilson(*table.to_numpy().T)).all()


@pytest.mark.parametrize("arguments", [(4, 3), (-1, 3), (1, 3, 0), (1, 3, -2), ("tp", "n")])
def test_wilson_refuses(arguments):
    with pytest.raises(lm.InputError, match=r"successes|z must"):
        lm.formulas.wilson(*arguments)
