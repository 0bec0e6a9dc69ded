"""Every formula, once.

Each public one takes numbers, NumPy arrays or Polars expressions, and is also the SQL macro
`loc_<name>`. Where it is undefined it gives None, NaN or null, in that order. An argument out of
range is refused if it is a number, and gives null in an expression.
"""

from collections.abc import Callable
from inspect import unwrap

from loc_metrics.arithmetic import (
    Value,
    at_most,
    bounds,
    checked,
    formula,
    log,
    only_where,
    or_one,
    require,
)


@formula
def recall(tp: Value, fn: Value) -> Value:
    """Share of a class that was found (sensitivity): tp/(tp+fn). Null if it never occurs.

    >>> recall(3, 1)
    0.75
    """
    return tp / (tp + fn)


@formula
def precision(tp: Value, fp: Value) -> Value:
    """Share of a class's predictions that are right: tp/(tp+fp). Null if it is never predicted.

    >>> precision(0, 0) is None
    True
    """
    return tp / (tp + fp)


@formula
def specificity(tn: Value, fp: Value) -> Value:
    """Share of other classes' rows that were left alone: tn/(tn+fp). Null if there are none.

    >>> specificity(9, 1)
    0.9
    """
    return tn / (tn + fp)


@formula
def fpr(fp: Value, tn: Value) -> Value:
    """False positive rate: fp/(tn+fp). Null if no other class occurs.

    >>> fpr(1, 9)
    0.1
    """
    return fp / (tn + fp)


@formula
def fnr(fn: Value, tp: Value) -> Value:
    """False negative rate: fn/(tp+fn). Null if the class never occurs.

    >>> fnr(1, 3)
    0.25
    """
    return fn / (tp + fn)


@formula
def npv(tn: Value, fn: Value) -> Value:
    """Negative predictive value: tn/(tn+fn). Null if the class is always predicted.

    >>> npv(3, 1)
    0.75
    """
    return tn / (tn + fn)


@formula
def jaccard(tp: Value, fp: Value, fn: Value) -> Value:
    """Intersection over union: tp/(tp+fp+fn). Null if the class is on neither side.

    >>> jaccard(2, 1, 1)
    0.5
    """
    return tp / (tp + fp + fn)


@formula
def f1(tp: Value, fp: Value, fn: Value) -> Value:
    """Harmonic mean of precision and recall: 2tp/(2tp+fp+fn). Null if all three are 0.

    >>> f1(3, 1, 1)
    0.75
    """
    return 2 * tp / (2 * tp + fp + fn)


@formula
def f_beta(tp: Value, fp: Value, fn: Value, beta: Value = 1) -> Value:
    """F-measure in which recall counts beta times as much as precision. Null at 0/0.

    >>> f_beta(1, 3, 0, beta=2)
    0.625
    """
    found = (1 + beta * beta) * tp
    return found / (found + beta * beta * fn + fp)


@formula
def mcc(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """Matthews correlation of one class with the rest. Null if either side is constant.

    >>> mcc(60_000, 20_000, 20_000, 60_000)
    0.5
    """
    return (tp * tn - fp * fn) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5


@formula
def accuracy(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """Share of rows that are right about one class: (tp+tn)/(tp+fp+fn+tn). Null without rows.

    >>> accuracy(3, 1, 1, 5)
    0.8
    """
    return (tp + tn) / (tp + fp + fn + tn)


@formula
def youden(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """Youden's J: recall less the false positive rate. Null if the truth is constant.

    >>> youden(3, 1, 1, 3)
    0.5
    """
    return unwrap(recall)(tp, fn) - unwrap(fpr)(fp, tn)


@checked
def share(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """The share of all rows that pass a threshold."""
    return (tp + fp) / (tp + fp + fn + tn)


@checked
def lift(tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """Precision over prevalence: how much richer in the class the rows that pass are."""
    prevalence = (tp + fn) / (tp + fp + fn + tn)
    return unwrap(precision)(tp, fp) / prevalence


def multiclass_accuracy(total: Callable[[Value], Value], tp: Value, fn: Value) -> Value:
    """The share of rows whose prediction is right; `total` sums over classes."""
    return unwrap(recall)(total(tp), total(fn))


def multiclass_mcc(
    total: Callable[[Value], Value], tp: Value, fp: Value, fn: Value, tn: Value, abstained: Value
) -> Value:
    """Gorodkin's correlation; `total` sums over classes. No huge squares are subtracted."""
    truth_spread = total((tp + fn) * (tn + fp))
    prediction_spread = total((tp + fp) * (tn + fn)) + abstained * total(tp + fp)
    return total(tp * tn - fp * fn) / (truth_spread * prediction_spread) ** 0.5


def kappa(total: Callable[[Value], Value], tp: Value, fp: Value, fn: Value, tn: Value) -> Value:
    """Cohen's kappa; `total` sums over classes."""
    return total(tp * tn - fp * fn) / total((tp + fn) * (tn + fn))


def hamming_loss(fp: Value, fn: Value, n_labels: Value) -> Value:
    """The share of a row's labels that were decided wrongly."""
    return (fp + fn) / n_labels


def risk_area(gain: Value, precision: Value) -> Value:
    """What a point of the coverage curve adds to AURC, given its gain in coverage."""
    return gain * (1 - precision)


def trapezoid(x0: Value, y0: Value, x: Value, y: Value) -> Value:
    """The area under the line from (x0, y0) to (x, y)."""
    return (x - x0) * (y + y0) / 2


def standardized_area(area: Value, max_fpr: Value) -> Value:
    """A ROC area up to `max_fpr` on McClish's scale, where chance is 0.5 and the best is 1."""
    chance = max_fpr * max_fpr / 2
    return (1 + (area - chance) / (max_fpr - chance)) / 2


def log_loss(probability: Value, epsilon: Value) -> Value:
    """The loss of a row whose true class had this probability, held `epsilon` from 0 and 1."""
    return 0 - log(probability.clip(epsilon, 1 - epsilon))


def squared_error(probability: Value, is_true: Value) -> Value:
    """What one class adds to a row's Brier score."""
    return (probability - is_true) ** 2


def accretion(annotated: Value, eligible: Value, base: Value) -> Value:
    """A term's information, from the proteins that have it and those that have all its parents."""
    return log((eligible + 1) / (annotated + 1)) / log(base)


@checked
def normalized(part: Value, whole: Value) -> Value:
    """A share of the information in a protein's true and predicted terms. Undefined at 0/0."""
    return part / whole


@formula
def harmonic_mean(precision: Value, recall: Value) -> Value:
    """F1 from precision and recall, and 0 if both are 0.

    >>> harmonic_mean(0.25, 0.75)
    0.375
    """
    return 2 * precision * recall / or_one(precision + recall)


@formula
def s2(ru: Value, mi: Value) -> Value:
    """Semantic distance: the Euclidean norm of remaining uncertainty and misinformation.

    >>> s2(3, 4)
    5.0
    """
    return (ru * ru + mi * mi) ** 0.5


def net_delta_f1(tp: Value, fp: Value, fn: Value, grown: Value, gained: Value) -> Value:
    """Change in F1 when the annotations grow by `grown` and tp by `gained`, of either sign."""
    return (2 * gained - unwrap(f1)(tp, fp, fn) * grown) / (2 * tp + fp + fn + grown)


def _can_lose(tp: Value, fn: Value, removed: Value, predicted: Value) -> Value:
    return at_most(predicted, removed) & at_most(predicted, tp) & at_most(removed - predicted, fn)


@formula
def delta_f1_from_counts(
    tp: Value,
    fp: Value,
    fn: Value,
    new: Value,
    predicted: Value,
    removed: Value = 0,
    removed_predicted: Value = 0,
) -> Value:
    """Change in F1 when `new` annotations arrive and `removed` ones go. Null if counts forbid it.

    Of the new ones `predicted` had been predicted, and of the removed ones `removed_predicted`.
    With δ, β, ε and λ for the four, ΔF1 = (2(β − λ) − F1·(δ − ε))/(2tp + fp + fn + δ − ε). It is
    null unless β ≤ min(δ, fp), λ ≤ min(ε, tp) and ε − λ ≤ fn.

    >>> delta_f1_from_counts(1, 1, 1, new=4, predicted=1)
    0.0
    >>> round(delta_f1_from_counts(25, 75, 25, 50, 25, removed=10, removed_predicted=2), 6)
    0.17193
    """
    change = net_delta_f1(tp, fp, fn, new - removed, predicted - removed_predicted)
    can_gain = at_most(predicted, fp) & at_most(predicted, new)
    return only_where(can_gain & _can_lose(tp, fn, removed, removed_predicted), change)


@formula
def delta_f1(
    precision: Value,
    recall: Value,
    rho: Value,
    recall_ratio: Value = 1,
    removed: Value = 0,
    removed_ratio: Value = 1,
) -> Value:
    """Change in F1 when annotations gain the share rho and lose the share `removed`, or null.

    With recall k·rc on the new annotations and m·rc on the share σ that is removed,
    ΔF1 = F1·(ρ(2k·rc − F1) − σ(2m·rc − F1))/(2rc + F1·(ρ − σ)). It is null unless pr ≤ 1/(1 + kρ),
    k·rc ≤ 1, and there are enough true positives and false negatives to remove.

    >>> round(delta_f1(0.25, 0.5, rho=1), 6)
    0.166667
    >>> delta_f1(0.9, 0.5, rho=1) is None
    True
    >>> round(delta_f1(0.25, 0.5, rho=1, removed=0.2, removed_ratio=0.4), 6)
    0.17193
    """
    before = unwrap(harmonic_mean)(precision, recall)
    new_recall, removed_recall = recall_ratio * recall, removed_ratio * recall
    gain = before * rho * (2 * new_recall - before)
    loss = before * removed * (2 * removed_recall - before)
    change = (gain - loss) / or_one(2 * recall + before * (rho - removed))
    can_gain = at_most(precision, 1 / (1 + recall_ratio * rho)) & at_most(new_recall, 1)
    can_lose = _can_lose(recall, 1 - recall, removed, removed * removed_recall)
    return only_where(can_gain & can_lose, change)


@formula
def delta_s2(ru: Value, mi: Value, new: Value, predicted: Value) -> Value:
    """Change in S2 when `new` information arrives, `predicted` of which had been predicted.

    Null unless predicted ≤ min(new, mi).

    >>> delta_s2(ru=3, mi=4, new=4, predicted=4)
    -2.0
    """
    distance = unwrap(s2)
    change = distance(ru + (new - predicted), mi - predicted) - distance(ru, mi)
    return only_where(at_most(predicted, mi) & at_most(predicted, new), change)


def wilson_bound(successes: Value, n: Value, z: Value) -> Value:
    """An end of Wilson's score interval: the lower for a negative z. Undefined at n = 0."""
    spread = (successes * (n - successes) / n + z * z / 4) ** 0.5
    # In this form one part is exactly 0 at either extreme, so the bound is exactly 0 or 1.
    hits, misses = successes + z * (z / 2 + spread), n - successes + z * (z / 2 - spread)
    return hits / (hits + misses)


def wilson(successes: Value, n: Value, z: Value = 1.959964) -> Value:
    """Wilson's score interval for a proportion, as `lower` and `upper`. Null if n is 0.

    Numbers and arrays give a named pair, and Polars gives a struct.

    Args:
        successes: How many of the cases count, such as tp.
        n: How many cases there are, such as tp + fn.
        z: The normal quantile of the level. The default is that of 95%.

    >>> lower, upper = wilson(3, 3)
    >>> round(lower, 4), upper
    (0.4385, 1.0)
    """

    def end(sign: int) -> Value:
        @checked
        def bound(successes: Value, n: Value, z: Value) -> Value:
            is_valid = (successes <= n) & (z > 0)
            require(is_valid, "wilson needs 0 <= successes <= n and z > 0", successes, n, z)
            return only_where(is_valid, wilson_bound(successes, n, sign * z))

        return bound(successes, n, z)

    return bounds("wilson", end(-1), end(1))
