"""Numbers, names and lists as a report writes them."""

from collections.abc import Iterable

from loc_metrics.output.saving import printable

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


def cutoff(value: float) -> str:
    """A threshold, with the digits that tell it from 1."""
    return f"{value:{'.8g' if 0.999 < value < 1 else '.4g'}}".replace("-", "−", value < 0)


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


def joined(items: Iterable[str], most: int = 5) -> str:
    every = list(items)
    if len(every) > most:
        every[most - 1 :] = [f"{len(every) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))
