"""The section on whether scores are probabilities that come true, judged against sampling noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array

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
    split_by,
)
from loc_metrics.output.report.page import Figure, Finding, Section
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.reading import are_rates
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
# An error that few uses would notice, and noise that could hide one that they would. Each is given
# outright and as a part of the rarer outcome's rate, since 0.005 is much beside a rate of 0.01.
SMALL_ERROR, SMALL_PART = 0.02, 0.1
MUCH_NOISE, MUCH_PART = 0.05, 0.25
# The label of the one claim that a score among several classes makes: its prediction is right.
TOP_CLASS = None


@dataclass(frozen=True)
class Miscalibration:
    """The ECE of some rows, beside the most that noise would give if the scores were right.

    `bins` has each label's bins, with their weight `n`, and their `claimed` and `observed` rates.
    """

    error: float
    noise: float
    bins: pl.DataFrame

    def mean(self, rate: str) -> float:
        return float(np.average(self.bins[rate], weights=self.bins["n"]))

    @property
    def rarer_rate(self) -> float:
        return min(self.mean("observed"), 1 - self.mean("observed"))

    @property
    def is_real(self) -> bool:
        return self.error > self.noise + 1e-12

    @property
    def is_large(self) -> bool:
        return self.is_real and self.error >= min(SMALL_ERROR, SMALL_PART * self.rarer_rate)

    @property
    def is_noisy(self) -> bool:
        return self.noise > min(MUCH_NOISE, MUCH_PART * self.rarer_rate)

    def direction(self, too_high: str, too_low: str) -> str | None:
        """One of these words, if nearly all of the error goes one way."""
        excess = self.mean("claimed") - self.mean("observed")
        return None if abs(excess) < 0.8 * self.error else too_high if excess > 0 else too_low


def sections(table: Predictions, focus: Predictions) -> list[Section]:
    model = focus.columns
    if not model.scores and (model.confidence is None or table.is_multilabel):
        return []
    # The rows as a whole, those where the model fires, and the others each get a part of the risk.
    tests = 3 if table.is_multilabel or table.usual is not None else 1
    level = 1 - (1 - table.settings["level"]) / tests
    try:
        losses = [table.result(probability_summary)] if model.scores else []
        claims = {key: _claims(group) for key, group in table.each_group().items()}
        figures = _figures(table, claims)
    except InputError as refusal:
        is_partial = are_rates(focus.rows, model.scores.values() or [model.confidence or ""])
        kind = "a full set of probabilities" if is_partial else "probabilities"
        verdict = f"The scores are not {kind}, so their calibration is not judged."
        return [Section("Calibration", f"{verdict} {name(refusal)}", [Finding(verdict)])]
    found = estimates_of(len(table.groups), *losses)
    for key, rows in claims.items():
        if rows.height:
            whole = _measured(rows, table, level)
            found.setdefault(key, {}).update(
                ece=Estimate(whole.error), noise_limit=Estimate(whole.noise)
            )
    metrics = ["ece", "noise_limit", *["log_loss", "brier"] * bool(losses)]
    grid = by_metric("Lower is better", names(table.groups, ""), found, metrics)
    subject = "the confidence in the prediction" if _is_top(focus) else "each class's probability"
    if table.positive is not None:
        subject = f"the probability of {class_name(table.positive)}"
    text = (
        f"Whether {subject} comes true as often as it says. The ECE is the mean gap over {BINS} "
        f"bins. Perfect probabilities would stay under the noise limit in {percent(level)} of "
        f"samples like this one.{focus.independence_note}"
    )
    return [Section("Calibration", text, _findings(focus, level), [folded_if_long(grid)], figures)]


def _is_top(table: Predictions) -> bool:
    return table.positive is None and not table.is_multilabel and len(table.columns.scores) != 1


def _claims(table: Predictions) -> pl.DataFrame:
    """A row for each score of one model: its label, if it came true, and if the model fired."""
    model, truth = table.columns, column(table.truth)
    prediction = column(model.prediction)
    claims: dict[Any, tuple[pl.Expr, pl.Expr, pl.Expr]] = {}
    if _is_top(table):
        score = pl.max_horizontal(map(column, model.scores.values() or [model.confidence or ""]))
        prediction = top_label(model.scores) if model.scores else prediction
        fires = pl.lit(False) if table.usual is None else prediction != table.usual
        claims[TOP_CLASS] = score, truth == prediction, fires
    for label in () if _is_top(table) else table.scored_labels:
        has = [
            c.list.contains(label) if table.is_multilabel else c == label
            for c in (truth, prediction)
        ]
        claims[label] = column(model.scores[label]), *has
    rows = table.independent().rows
    frames = (
        rows.select(
            (score * 1.0).alias("score"),
            is_true.alias("is_true"),
            fires.fill_null(False).alias("fires"),
            label=pl.lit(label),
            weight=pl.lit(1.0) if table.weight is None else column(table.weight).cast(pl.Float64),
            unit=pl.int_range(pl.len()) if table.unit is None else column(table.unit).rank("dense"),
        ).filter(pl.col("is_true").is_not_null(), pl.col("weight") > 0)
        for label, (score, is_true, fires) in claims.items()
    )
    return pl.concat(frames, how="vertical_relaxed")


def _measured(
    claims: pl.DataFrame,
    table: Predictions,
    level: float,
    by_rank: bool = False,
    has_units: bool = False,
) -> Miscalibration:
    """The means over the labels. Bins are of equal width, or `by_rank` of about equal size.

    The noise is simulated in two ways, and the larger stands. Each bin draws its hits from a
    binomial, which suits independent rows however rare the hits are. Where rows belong to units,
    each unit's residuals are also multiplied by one standard normal number (a wild cluster
    bootstrap), which keeps whatever its rows have in common.
    """
    generator = Seeds(table.settings["seed"]).generator()
    errors, limits, every_bin = [], [], []
    for (label,), rows in split_by(claims, ["label"]).items():
        score, is_true, weight = (rows[name].to_numpy() for name in ("score", "is_true", "weight"))
        edges = np.arange(1, BINS) / BINS
        edges = np.quantile(score, edges) if by_rank else edges
        _, place = np.unique(edges.astype(score.dtype).searchsorted(score), return_inverse=True)
        n = np.bincount(place, weight)
        claimed, observed, squares = (
            np.bincount(place, weight * x) / n for x in (score, is_true, weight)
        )
        # Unless weights count rows, a bin is worth Kish's effective number of rows.
        trials = np.rint(n if table.are_counts else n / squares).astype(np.int64)
        drawn = generator.binomial(trials, claimed.clip(0, 1), (DRAWS, len(n))) / trials
        gaps = [(drawn - claimed) * n]
        if has_units or table.unit is not None:
            sums = coo_array((weight * (is_true - score), (rows["unit"].to_numpy(), place))).tocsr()
            # The sums over the units are normal with this covariance, so no unit is drawn.
            covariance = (sums.T @ sums).toarray()
            gaps.append(generator.multivariate_normal(0 * n, covariance, DRAWS, "ignore"))
        errors.append(abs(observed - claimed) @ n / n.sum())
        limits.append(max(np.quantile(abs(gap).sum(axis=1), level) for gap in gaps) / n.sum())
        every_bin.append(
            pl.DataFrame({"label": label, "n": n, "claimed": claimed, "observed": observed})
        )
    return Miscalibration(float(np.mean(errors)), float(np.mean(limits)), pl.concat(every_bin))


def _findings(focus: Predictions, level: float) -> list[Finding]:
    claims, scores = _claims(focus), f"The scores{focus.whose}"
    if claims.is_empty():
        return []
    whole = _measured(claims, focus, level)
    fired = quiet = None
    if focus.is_multilabel or focus.usual is not None:
        if (rows := claims.filter("fires")).height:
            # Few rows fire for any one label, so the labels are pooled, with a row as their unit.
            pooled = rows.with_columns(label=pl.lit(TOP_CLASS))
            fired = _measured(pooled, focus, level, has_units=focus.is_multilabel)
        if (rows := claims.filter(~pl.col("fires"))).height:
            # The scores of a rare class would share one bin of equal width, and hide their errors.
            quiet = _measured(rows, focus, level, by_rank=True)
    is_quiet_off = quiet is not None and quiet.is_large
    if fired and fired.is_large and not is_quiet_off:
        state = fired.direction("overconfident", "underconfident") or "not calibrated"
        evidence = f"{_where_it_fires(fired, focus)} There {_error_in_words(fired)}"
        return [Finding(f"{scores} are {state} where the model fires.", evidence)]

    off = quiet if quiet and is_quiet_off and not whole.is_large else whole
    evidence = f"{'Over all rows' if off is whole else 'There'} {_error_in_words(off)}"
    if off.is_large:
        words = ("overconfident", "underconfident") if _is_top(focus) else ("too high", "too low")
        direction = off.direction(*words)
        verdict = f"{scores} are not calibrated" + " where the model does not fire" * (off is quiet)
        verdict += f": they are {direction}." if direction else "."
        evidence += f" {_worst_bin(off, focus)}"
    elif any(part and part.is_real for part in (whole, fired, quiet)):
        verdict = f"{scores} are nearly calibrated."
    elif whole.is_noisy:
        few = "rows" if focus.unit is None else f"rows or values of {name(focus.unit)}"
        verdict = f"There are too few {few} to tell if the scores{focus.whose} are calibrated."
    else:
        verdict = f"{scores} look calibrated."
    if fired:
        evidence += f" {_where_it_fires(fired, focus)}"
        if not fired.is_real and fired.noise > 2 * MUCH_NOISE:
            evidence += " Those are too few to judge."
    return [Finding(verdict, evidence)]


def _error_in_words(found: Miscalibration) -> str:
    error, noise = told_apart(found.error, found.noise)
    return f"they are off by {error} on average (ECE), and noise alone could give up to {noise}."


def _where_it_fires(fired: Miscalibration, focus: Predictions) -> str:
    what = "a label" if focus.is_multilabel else f"a class other than {class_name(focus.usual)}"
    if not (_is_top(focus) or focus.is_multilabel):
        what = class_name(focus.scored_labels[0])
    n = float(fired.bins["n"].sum())
    size = f"{amount(n)} cases" if focus.is_multilabel and focus.are_counts else focus.amount(n)
    return (
        f"Where it predicts {what}, it claims {percent(fired.mean('claimed'))} on average, and is "
        f"right in {percent(fired.mean('observed'))} of {size}."
    )


def _worst_bin(found: Miscalibration, focus: Predictions) -> str:
    excess = (pl.col("observed") - pl.col("claimed")).abs() * pl.col("n")
    label, n, claimed, observed = found.bins.sort(excess)["label", "n", "claimed", "observed"].row(
        -1
    )
    claim = "a confidence" if label is TOP_CLASS else f"{class_name(label)} a probability"
    return (
        f"Where they give {claim} of about {percent(claimed)}, that comes true in "
        f"{percent(observed)} of {focus.amount(n)}."
    )


def _figures(table: Predictions, claims: Mapping[Any, pl.DataFrame]) -> list[Figure]:
    """A chart for each label, with a line for each group. Scores outside 0..1 are refused here."""
    frames = (
        rows.select("is_true", "score", "weight", claim="label", group=pl.lit(", ".join(key)))
        for key, rows in claims.items()
    )
    curves = calibration_curve(
        pl.concat(frames, how="vertical_relaxed"),
        "is_true",
        "score",
        group_by=["claim", "group"],
        weight="weight",
        frequencies=table.are_counts,
    ).with_columns(pl.col("n").cast(int if table.are_counts else float), label=pl.lit(""))
    labels = split_by(curves, ["claim"])
    return [
        Figure(
            "The predicted class" if label is TOP_CLASS else capital(class_name(label)),
            plot.calibration_curve(curve),
            has_legend=bool(table.groups),
        )
        for (label,), curve in (labels.items() if len(labels) <= MOST_PANELS else ())
    ]
