"""What lets one formula serve numbers, NumPy arrays, Polars expressions and SQL.

A formula uses operators and the helpers here, so it runs on whatever overloads them. It comes to
0/0 where it is undefined, and `formula` turns that into the caller's kind of null.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache, wraps
from numbers import Integral, Real
from typing import Any, NamedTuple, ParamSpec, TypeAlias

import polars as pl

from loc_metrics.errors import InputError

Value: TypeAlias = Any
Options = ParamSpec("Options")

ROUNDING = 1e-12
RATES = ("precision", "recall")
FORMULAS: dict[str, Callable[..., Value]] = {}


class Bounds(NamedTuple):
    lower: Value
    upper: Value


def bounds(name: str, lower: Value, upper: Value) -> Value:
    """The ends of an interval: a named pair or, for Polars, a struct that is null if they are."""
    if not isinstance(lower, pl.Expr | pl.Series):
        return Bounds(lower, upper)
    both = pl.when(lower.is_not_null()).then(pl.struct(lower=lower, upper=upper)).alias(name)
    return both if isinstance(lower, pl.Expr) else pl.select(both).to_series()


def or_one(denominator: Value) -> Value:
    """1 in place of 0, for a ratio whose limit there is 0."""
    return denominator + (denominator == 0)


def log(value: Value) -> Value:
    """The natural logarithm of a number above 0."""
    if isinstance(value, Real):
        return math.log(value)
    return value.log() if hasattr(value, "log") else value.__array_namespace__().log(value)


def only_where(condition: Value, value: Value) -> Value:
    """The value where the condition holds, and 0/0 elsewhere."""
    return value * condition / condition


def at_most(value: Value, limit: Value) -> Value:
    return value <= limit + ROUNDING


def allowed(name: str, value: Value) -> Value:
    """Whether an argument is in its range: rates in 0..1, all else finite and not negative."""
    return (value >= 0) & (value <= 1 if name in RATES else value < math.inf)


def requirement(name: str) -> str:
    return f"{name} must be " + ("between 0 and 1" if name in RATES else "finite and not negative")


def require(condition: Value, need: str, *given: Value) -> None:
    """Refuse plain numbers that fail a condition. Arrays and columns are left to `only_where`."""
    if condition is False:
        raise InputError(f"{need}, not {', '.join(map(str, given))}.")


def formula(function: Callable[Options, Value]) -> Callable[Options, Value]:
    """Make a function public: as a Python function, a Polars expression and a SQL macro."""
    evaluate = FORMULAS[function.__name__] = checked(function)
    return evaluate


def checked(function: Callable[Options, Value]) -> Callable[Options, Value]:
    """Check a function's arguments, run it in floats, and give null where it is undefined."""
    signature = inspect.signature(function)

    @wraps(function)
    def evaluate(*args: Options.args, **kwargs: Options.kwargs) -> Value:
        given = signature.bind(*args, **kwargs).arguments if args else kwargs
        if any(value is None for value in given.values()):
            return None
        given = {name: _operand(name, value) for name, value in given.items()}
        return _evaluate(function, given)

    return evaluate


def apply(public: Callable[..., Value], operands: dict[str, Value]) -> Value:
    """Call a formula on those of the operands that it names."""
    return public(**{name: operands[name] for name in _parameters(public) if name in operands})


@cache
def _parameters(function: Callable[..., Value]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _operand(name: str, value: Value) -> Value:
    if isinstance(value, str):
        raise InputError(f"{name} is the text {value!r}. For a column, pass pl.col({value!r}).")
    if not isinstance(value, Real):
        return value
    if not allowed(name, value):
        raise InputError(f"{requirement(name)}, not {value}.")
    # NumPy's scalars would wrap around where Python's do not.
    if isinstance(value, Integral):
        return int(value)
    return value.item() if hasattr(value, "item") else value


def _evaluate(function: Callable[..., Value], given: dict[str, Value]) -> Value:
    """Run in 64-bit floats, since products of integer counts overflow silently."""
    if columns := {name: v.cast(float) for name, v in given.items() if hasattr(v, "fill_nan")}:
        in_range: Value = True
        for name, column in columns.items():
            in_range = allowed(name, column) & in_range
        # Each part is named once, as an eager select computes it again at every mention.
        result = function(**given | columns) + 0 / in_range.cast(float)
        return result.replace(math.nan, None).alias(function.__name__)
    if arrays := [name for name, value in given.items() if hasattr(value, "astype")]:
        import numpy as np

        with np.errstate(divide="ignore", invalid="ignore"):
            return function(**given | {name: np.asarray(given[name], float) for name in arrays})
    try:
        return function(**given)
    except ZeroDivisionError:
        return None
