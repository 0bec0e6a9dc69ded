"""The section on whether scores are probabilities that come true, judged against sampling noise."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from loc_metrics.core.seeds import Seeds
from loc_metrics.core.series import column
from loc_metrics.errors import InputError
from loc_metrics.measures.decisions import top_label
from loc_metrics.output import plot
from loc_metrics.output.report.estimates import (
    Estimate,
    by_metric,
    estimates_of,
    folded_if_long,
)
from loc_metrics.output.report.page import Figure, Finding, Section
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.reading import PRIVATE, are_rates
from loc_metrics.output.report.wording import (
    amount,
    capital,
    class_name,
    name,
    names,
    percent,
    told_apart,
)
from loc_metrics.scores.calibration import calibration_curve
from loc_metrics.scores.probabilities import probability_summary

BINS = 15
DRAWS = 2000
MOST_PANELS = 12
FEWEST_DRAWN_ROWS = 5
# An error that few uses would notice, and noise that could hide one that they would. Each is given
# outright and as a part of the rarer outcome's rate, since 0.005 is much beside a rate of 0.01.
SMALL_ERROR, SMALL_PART = 0.02, 0.1
MUCH_NOISE, MUCH_PART = 0.05, 0.25
# The label of the one claim that a score among several classes makes: its prediction is right.
TOP_CLASS = None
WEIGHT, UNIT = f"{PRIVATE}weight", f"{PRIVATE}unit"


class Bin(NamedTuple):
    """Rows with like scores for a label: their weight, their mean score and their rate of hits."""

    label: Any
    n: float
    claimed: float
    observed: float


@dataclass(frozen=True)
class Miscalibration:
    """The ECE of some rows, beside the most that noise would give if the scores were right."""

    error: float
    noise: float
    bins: list[Bin]

    @property
    def n(self) -> float:
        return sum(part.n for part in self.bins)

    def mean(self, rate: str) -> float:
        return float(sum(part.n * getattr(part, rate) for part in self.bins) / self.n)

    @property
    def rarer_rate(self) -> float:
        return min(self.mean("observed"), 1 - self.mean("observed"))

    @property
    def is_real(self) -> bool:
        return self.error > self.noise + 1e-12

    @property
    def is_large(self) -> bool:
        return self.is_real and self.error >= min(SMALL_ERROR, SMALL_PART * self.rarer_rate)

    def direction(self, too_high: str, too_low: str) -> str | None:
        """One of these words, if nearly all of the error goes one way."""
        excess = self.mean("claimed") - self.mean("observed")
        return None if abs(excess) < 0.8 * self.error else too_high if excess > 0 else too_low


def sections(table: Predictions, focus: Predictions) -> list[Section]:
    model = focus.columns
    if not model.scores and (model.confidence is None or table.is_multilabel):
        return []
    try:
        losses = [table.result(probability_summary)] if model.scores else []
        figures = _figures(table)
    except InputError as refusal:
        is_partial = are_rates(focus.rows, model.scores.values() or [model.confidence or ""])
        kind = "a full set of probabilities" if is_partial else "probabilities"
        verdict = f"The scores are not {kind}, so their calibration is not judged."
        return [Section("Calibration", f"{verdict} {name(refusal)}", [Finding(verdict)])]
    found = estimates_of(len(table.groups), *losses)
    for key, group in table.each_group().items():
        if whole := _measured(group, _claims(group)):
            errors = {"ece": Estimate(whole.error), "noise_limit": Estimate(whole.noise)}
            found.setdefault(key, {}).update(errors)
    metrics = ["ece", "noise_limit", *(["log_loss", "brier"] if losses else [])]
    grid = by_metric("Lower is better", names(table.groups, ""), found, metrics)
    subject = "the confidence in the prediction" if _is_top(table) else "each class's probability"
    if table.positive is not None:
        subject = f"the probability of {class_name(table.positive)}"
    text = (
        f"Whether {subject} comes true as often as it says. The ECE is the mean gap over {BINS} "
        f"bins. Perfect probabilities would stay under the noise limit in {percent(_level(table))} "
        f"of samples like this one.{table.independence_note}"
    )
    if figures and table.are_counts:
        text += f" The charts leave out bins of under {FEWEST_DRAWN_ROWS} rows."
    return [Section("Calibration", text, _findings(focus), [folded_if_long(grid)], figures)]


def _is_top(table: Predictions) -> bool:
    return table.positive is None and not table.is_multilabel and len(table.columns.scores) != 1


def _can_fire(table: Predictions) -> bool:
    return table.is_multilabel or table.usual is not None


def _level(table: Predictions) -> float:
    """All rows, those where the model fires, and the others each get a third of the risk."""
    return float(1 - (1 - table.settings["level"]) / (3 if _can_fire(table) else 1))


def _claims(table: Predictions) -> Iterator[tuple[Any, pl.DataFrame]]:
    """For each label of one model: each row's score, if it came true, and if the model fired."""
    model, truth, rows = table.columns, column(table.truth), table.independent().rows
    weight = pl.lit(1.0) if table.weight is None else column(table.weight).cast(pl.Float64)
    unit = pl.int_range(pl.len()) if table.unit is None else column(table.unit).rank("dense")
    rows = rows.with_columns(weight.alias(WEIGHT), unit.alias(UNIT)).filter(weight > 0)
    for label in [TOP_CLASS] if _is_top(table) else table.scored_labels:
        predicted = column(model.prediction)
        if label is TOP_CLASS:
            score = pl.max_horizontal(
                map(column, model.scores.values() or [model.confidence or ""])
            )
            predicted = top_label(model.scores) if model.scores else predicted
            is_true, fires = truth == predicted, predicted.ne_missing(table.usual)
        elif table.is_multilabel:
            score = column(model.scores[label])
            is_true, fires = truth.list.contains(label), predicted.list.contains(label)
        else:
            score = column(model.scores[label])
            is_true, fires = truth == label, predicted.eq_missing(label)
        claims = rows.select(
            score=score * 1.0, is_true=is_true, fires=fires, weight=WEIGHT, unit=UNIT
        )
        yield label, claims.drop_nulls("is_true")


def _measured(
    table: Predictions,
    claims: Iterable[tuple[Any, pl.DataFrame]],
    by_rank: bool = False,
    has_units: bool = False,
) -> Miscalibration | None:
    """The means over the labels. Bins are of equal width, or `by_rank` of about equal size.

    The noise is simulated in two ways, and the larger stands. Each bin draws its hits from a
    binomial, which suits independent rows however rare the hits are. Where rows belong to units,
    each unit's residuals are also multiplied by one standard normal number (a wild cluster
    bootstrap), which keeps whatever its rows have in common.
    """
    generator = Seeds(table.settings["seed"]).generator()
    errors, limits, bins = [], [], []
    for label, rows in claims:
        if rows.is_empty():
            continue
        score, is_true, weight = (rows[name].to_numpy() for name in ("score", "is_true", "weight"))
        edges = np.arange(1, BINS) / BINS
        edges = np.quantile(score, edges) if by_rank else edges
        place = edges.astype(score.dtype).searchsorted(score)
        sums = np.array([np.bincount(place, weight * x) for x in (1, score, is_true, weight)])
        is_filled = sums[0] > 0
        n, claimed_hits, hits, squares = sums[:, is_filled]
        # Unless weights count rows, a bin is worth Kish's effective number of rows.
        trials = np.rint(n if table.are_counts else n * n / squares).astype(np.int64)
        drawn = generator.binomial(trials, (claimed_hits / n).clip(0, 1), (DRAWS, len(n)))
        gaps = [drawn / trials * n - claimed_hits]
        if has_units or table.unit is not None:
            by_unit = csr_array((weight * (is_true - score), (rows["unit"].to_numpy(), place)))
            # The sums over the units are normal with this covariance, so no unit is drawn.
            covariance = (by_unit.T @ by_unit).toarray()[is_filled][:, is_filled]
            gaps.append(generator.multivariate_normal(0 * n, covariance, DRAWS, "ignore"))
        errors.append(abs(hits - claimed_hits).sum() / n.sum())
        limits.append(max(np.quantile(abs(g).sum(axis=1), _level(table)) for g in gaps) / n.sum())
        bins += [(label, *values) for values in zip(n, claimed_hits / n, hits / n, strict=True)]
    if not bins:
        return None
    return Miscalibration(float(np.mean(errors)), float(np.mean(limits)), list(starmap(Bin, bins)))


def _findings(focus: Predictions) -> list[Finding]:
    whole, scores = _measured(focus, _claims(focus)), f"The scores{focus.whose}"
    if whole is None:
        return []
    fired = quiet = None
    if _can_fire(focus):
        # Few rows fire for any one label, so the labels are pooled, with a row as their unit.
        pooled = pl.concat(
            (rows.filter("fires") for _, rows in _claims(focus)), how="vertical_relaxed"
        )
        fired = _measured(focus, [(TOP_CLASS, pooled)], has_units=focus.is_multilabel)
        # The scores of a rare class would share one bin of equal width, and hide their errors.
        others = ((label, rows.filter(fires=False)) for label, rows in _claims(focus))
        quiet = _measured(focus, others, by_rank=True)
    is_quiet_off = quiet is not None and quiet.is_large
    if fired and fired.is_large and not is_quiet_off:
        state = fired.direction("overconfident", "underconfident") or "not calibrated"
        evidence = f"{_where_it_fires(fired, focus)} There {_error_in_words(fired)}"
        evidence += focus.independence_note
        return [Finding(f"{scores} are {state} where the model fires.", evidence)]

    off = quiet if quiet and is_quiet_off and not whole.is_large else whole
    evidence = f"{'Over all rows' if off is whole else 'There'} {_error_in_words(off)}"
    if off.is_large:
        words = ("overconfident", "underconfident") if _is_top(focus) else ("too high", "too low")
        place = "" if off is whole else " where the model does not fire"
        how = f": they are {direction}" if (direction := off.direction(*words)) else ""
        verdict = f"{scores} are not calibrated{place}{how}."
        evidence += f" {_worst_bin(off, focus)}"
    elif any(part and part.is_real for part in (whole, fired, quiet)):
        verdict = f"{scores} are nearly calibrated."
    elif whole.noise > min(MUCH_NOISE, MUCH_PART * whole.rarer_rate):
        few = "rows" if focus.unit is None else f"rows or values of {name(focus.unit)}"
        verdict = f"There are too few {few} to tell if the scores{focus.whose} are calibrated."
    else:
        verdict = f"{scores} look calibrated."
    if fired:
        evidence += f" {_where_it_fires(fired, focus)}"
        if not fired.is_real and fired.noise > 2 * MUCH_NOISE:
            evidence += " Those are too few to judge."
    return [Finding(verdict, evidence + focus.independence_note)]


def _error_in_words(found: Miscalibration) -> str:
    error, noise = told_apart(found.error, found.noise)
    return f"they are off by {error} on average (ECE), and noise alone could give up to {noise}."


def _where_it_fires(fired: Miscalibration, focus: Predictions) -> str:
    what = "a label" if focus.is_multilabel else f"a class other than {class_name(focus.usual)}"
    if not (_is_top(focus) or focus.is_multilabel):
        what = class_name(focus.scored_labels[0])
    n = fired.n
    size = f"{amount(n)} cases" if focus.is_multilabel and focus.are_counts else focus.amount(n)
    return (
        f"Where it predicts {what}, it claims {percent(fired.mean('claimed'))} on average, and is "
        f"right in {percent(fired.mean('observed'))} of {size}."
    )


def _worst_bin(found: Miscalibration, focus: Predictions) -> str:
    label, n, claimed, observed = max(found.bins, key=lambda b: b.n * abs(b.observed - b.claimed))
    claim = "a confidence" if label is TOP_CLASS else f"{class_name(label)} a probability"
    return (
        f"Where they give {claim} of about {percent(claimed)}, that comes true in "
        f"{percent(observed)} of {focus.amount(n)}."
    )


def _figures(table: Predictions) -> list[Figure]:
    """A chart for each label, with a line for each group. A confidence outside 0..1 is refused."""
    if not _is_top(table) and len(table.scored_labels) > MOST_PANELS:
        return []
    curves: dict[Any, list[pl.DataFrame]] = {}
    for key, group in table.each_group().items():
        for label, rows in _claims(group):
            curve = calibration_curve(
                rows, "is_true", "score", weight="weight", frequencies=table.are_counts
            )
            if table.are_counts:
                curve = curve.filter(pl.col("n") >= FEWEST_DRAWN_ROWS).cast({"n": int})
            curve = curve.with_columns(label=pl.lit("")).select(
                pl.lit(", ".join(key)).alias("group"), pl.all()
            )
            curves.setdefault(label, []).append(curve)
    return [
        Figure(
            "The predicted class" if label is TOP_CLASS else capital(class_name(label)),
            plot.calibration_curve(pl.concat(lines)),
            has_legend=bool(table.groups),
        )
        for label, lines in curves.items()
        if any(line.height for line in lines)
    ]
