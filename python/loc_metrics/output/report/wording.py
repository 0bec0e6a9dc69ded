"""Numbers, names and lists as a report writes them."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_FLOOR, Context
from typing import Any

import polars as pl

from loc_metrics.output.values import printable

# Stands on both sides of a user's text in a sentence. `printable` text never holds it.
NAME_MARK = "\x1f"
TERMS = {
    "f1": "F1",
    "mcc": "MCC",
    "auc": "AUC",
    "roc": "ROC",
    "fpr": "FPR",
    "ece": "ECE",
    "aupr": "AUPR",
    "fmax": "Fmax",
    "smin": "Smin",
    "brier": "Brier score",
    "hamming": "Hamming",
    "jaccard": "Jaccard",
    "information": "weighted",
}


def name(value: object) -> str:
    return NAME_MARK + printable(value) + NAME_MARK


def names(values: Iterable[object], empty: str = "All rows") -> str:
    """The values of a key, such as a model and a fold."""
    return ", ".join(name(value) for value in values if value is not None) or empty


def captioned(title: str, values: Iterable[object]) -> str:
    return f"{title}, {names(values, '')}".removesuffix(", ")


def where(columns: Sequence[str], values: Sequence[object]) -> str:
    """A group by its columns and values, such as "fold 3"."""
    pairs = zip(columns, values, strict=True)
    return ", ".join(
        f"{name(column)} {name(value)}" for column, value in pairs if value is not None
    )


def class_name(label: object) -> str:
    """A bare number would read as an amount."""
    return name(label) if isinstance(label, str) else f"class {name(label)}"


def term(metric: str) -> str:
    """A result's column in words."""
    return " ".join(TERMS.get(word, word) for word in metric.split("_"))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def number(value: float | None, sign: str = "") -> str:
    """Three decimals, or two digits of what those would show as 0."""
    if value is None:
        return "–"
    form = ".2g" if 0 < abs(value) < 0.0005 else ".3f"
    return f"{value + 0.0:{sign}{form}}".replace("-", "−")


def told_apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers with at least two digits each, and with enough to show which is larger."""
    for decimals in range(3, 13):
        texts = f"{first:.{decimals}f}", f"{second:.{decimals}f}"
        has_digits = all(value == 0 or value >= 10 ** (1 - decimals) for value in (first, second))
        if has_digits and (texts[0] != texts[1] or first == second):
            break
    return texts


def cutoff(value: float, scores: pl.Series | None = None) -> str:
    """A threshold that lets the same scores pass as this one, in four digits if those will do.

    It is rounded down, since a score that equals the threshold must still pass. So among the
    scores 1/3 and 2/3 the second is 0.6666. Without the scores, it keeps all its digits.
    """
    exact = repr(float(value))
    if scores is not None:
        next_lower: Any = scores.filter(scores < value).max()
        shorter = (Context(digits, ROUND_FLOOR).create_decimal(exact) for digits in range(4, 18))
        # Beside Float32 scores, a threshold is rounded to their type.
        passing = (
            float(short)
            for short in shorter
            if next_lower is None or pl.Series([float(short)]).cast(scores.dtype)[0] > next_lower
        )
        exact = repr(next(passing, float(value)))
    return exact.removesuffix(".0")


def amount(value: float) -> str:
    """A number of rows, or a sum of weights."""
    return f"{value:,.0f}" if value % 1 == 0 or value >= 100 else f"{value:.3g}"


def counted(value: float, one: str, several: str = "") -> str:
    return f"{amount(value)} {one if value == 1 else several or one + 's'}"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:.{0 if 0.1 <= share <= 0.99 else 1}f}".removesuffix(".0") + "%"


def p_value(value: float | None) -> str:
    return "–" if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"


def p_equals(value: float) -> str:
    return f"p {p_value(value)}" if value < 0.001 else f"p = {p_value(value)}"


def joined(items: Iterable[str], most: int = 5) -> str:
    every = list(items)
    if len(every) > most:
        every[most - 1 :] = [f"{len(every) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))
