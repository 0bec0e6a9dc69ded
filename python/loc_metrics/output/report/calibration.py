"""The section on whether scores are probabilities that come true, judged against sampling noise."""

from dataclasses import replace

import numpy as np
import polars as pl

from loc_metrics.core.seeds import Seeds
from loc_metrics.core.series import TEXT, column
from loc_metrics.errors import InputError
from loc_metrics.measures.decisions import top_label
from loc_metrics.output import plot
from loc_metrics.output.report.estimates import Estimate, by_metric, estimates_of, split_by
from loc_metrics.output.report.page import Figure, Finding, Section
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.score_roles import are_rates
from loc_metrics.output.report.wording import capital, class_name, counted, names, number, percent
from loc_metrics.scores.calibration import calibration_curve
from loc_metrics.scores.probabilities import probability_summary

DRAWS = 2000
MOST_PANELS = 12
FEWEST_DRAWN_ROWS = 5
# An error that few uses would notice, and noise that could hide one that they would.
SMALL_ERROR, MUCH_NOISE = 0.02, 0.05
RIGHT, TOP, WEIGHT, SQUARES, WORTH = (f"\x1f{n}" for n in ("right", "top", "weight", "w²", "worth"))


def sections(table: Predictions, focus: Predictions, whose: str) -> list[Section]:
    if not (table.scores or table.confidences) or (table.has_sets and not table.scores):
        return []
    try:
        losses = [table.result(probability_summary)] if table.scores else []
        curve = _curve(_claims(table))
    except InputError as refusal:
        columns = [*table.scores.values()] or table.confidences.values()
        kind = "a full set of probabilities" if are_rates(table.rows, columns) else "probabilities"
        verdict = f"The scores are not {kind}, so their calibration is not judged."
        return [Section("Calibration", f"{verdict} {names([refusal])}", [Finding(verdict)])]
    found = estimates_of(len(table.groups), *losses)
    for key, own in split_by(curve, table.groups).items():
        error, noise = _error_and_noise(own, table)
        found.setdefault(key, {}).update(ece=Estimate(error), noise_limit=Estimate(noise))
    metrics = ["ece", "noise_limit", *["log_loss", "brier"] * bool(losses)]
    is_top = table.positive is None and not table.has_sets and len(table.scores) != 1
    subject = "the confidence in the top class" if is_top else "each class's probability"
    if table.positive is not None:
        subject = f"the probability of {class_name(table.positive)}"
    text = (
        f"Whether {subject} comes true as often as it says. The ECE is the mean gap over 15 bins. "
        f"Perfect probabilities would stay under the noise limit in "
        f"{percent(table.settings['level'])} of samples of this size. The charts leave out bins "
        f"of under {FEWEST_DRAWN_ROWS} rows, and a point's area shows how many it has."
    )
    labels = split_by(curve.filter(pl.col(WORTH) > FEWEST_DRAWN_ROWS - 0.5), ["label"])
    figures = [
        Figure(
            "The top class" if is_top else capital(class_name(label[0])),
            plot.calibration_curve(own.insert_column(len(table.groups), pl.lit("").alias("label"))),
            has_legend=bool(table.groups),
        )
        for label, own in (labels.items() if len(labels) <= MOST_PANELS else ())
    ]
    finding = _finding(_curve(_claims(focus)) if table.groups else curve, focus, whose, is_top)
    tables = [by_metric("Lower is better", names(table.groups, ""), found, metrics)]
    return [Section("Calibration", text, finding, tables, figures)]


def _claims(table: Predictions) -> Predictions:
    """Scores that each claim one thing. Among several classes, that is "the top one is right"."""
    if table.scores and (table.positive is not None or table.has_sets or len(table.scores) == 1):
        return table
    if table.scores:
        claims = {
            "": (top_label(table.scores), pl.max_horizontal(map(column, table.scores.values())))
        }
    else:
        claims = {m: (column(table.calls[m]), column(own)) for m, own in table.confidences.items()}
    stacked = []
    for model, (call, score) in claims.items():
        pair = table.rows.select(truth=column(table.truth), call=call)
        is_text = any(isinstance(dtype, TEXT) for dtype in pair.dtypes)
        pair = pair.cast(pl.String if is_text else pl.Float64)
        named = [pl.lit(model).alias(table.groups[0])] if table.is_wide else []
        rows = table.rows.with_columns(
            (pair["truth"] == pair["call"]).alias(RIGHT), score.alias(TOP), *named
        )
        stacked.append(rows.filter(pl.col(RIGHT).is_not_null()))
    return replace(
        table,
        rows=pl.concat(stacked, how="vertical_relaxed"),
        truth=RIGHT,
        calls={},
        scores={True: TOP},
        stored_groups=table.groups,
        settings={**table.settings, "labels": [True]},
    )


def _curve(claims: Predictions) -> pl.DataFrame:
    """With `WORTH`: how many independent rows of one weight each bin is worth at least."""
    weight = pl.lit(1.0) if claims.weight is None else column(claims.weight).cast(pl.Float64)
    rows = claims.rows.with_columns(weight.alias(WEIGHT))
    # At worst, all the rows of a unit come true or fail together.
    together = pl.lit(1.0) if claims.are_counts else pl.col(WEIGHT)
    if claims.unit is not None:
        together = pl.sum(WEIGHT).over(*map(column, [*claims.groups, claims.unit]))
    rows = rows.with_columns((pl.col(WEIGHT) * together).alias(SQUARES))
    curve = claims.result(calibration_curve)
    squares = replace(claims, rows=rows, weight=SQUARES, frequencies=False).result(
        calibration_curve
    )
    return curve.with_columns((pl.col("n") / squares["n"] * pl.col("n")).alias(WORTH))


def _error_and_noise(curve: pl.DataFrame, table: Predictions) -> tuple[float, float]:
    """The ECE, and its upper quantile if the scores were right. Both are means over the classes."""
    generator, errors, limits = Seeds(table.settings["seed"]).generator(), [], []
    for own in split_by(curve, ["label"]).values():
        n, claimed, observed, rows = own.select("n", "mean_score", "observed", WORTH).to_numpy().T
        rows = np.maximum(rows.round(), 1).astype(np.int64)
        drawn = generator.binomial(rows, claimed.clip(0, 1), (DRAWS, len(n))) / rows
        errors.append(abs(observed - claimed) @ n / n.sum())
        limits.append(np.quantile(abs(drawn - claimed) @ n / n.sum(), table.settings["level"]))
    return float(np.mean(errors)), float(np.mean(limits))


def _finding(curve: pl.DataFrame, focus: Predictions, whose: str, is_top: bool) -> list[Finding]:
    if curve.is_empty():
        return []
    error, noise = _error_and_noise(curve, focus)
    evidence = (
        f"They are off by {number(error)} on average (ECE), where sampling noise alone could give "
        f"up to {number(noise)}."
    )
    if error <= noise + 1e-12:
        if noise > MUCH_NOISE:
            return [
                Finding(
                    f"There are too few rows to tell if the scores{whose} are calibrated.", evidence
                )
            ]
        return [Finding(f"The scores{whose} look calibrated.", evidence)]
    gap = pl.col("observed") - pl.col("mean_score")
    worst = curve.sort(gap.abs() * pl.col("n")).row(-1, named=True)
    claim = "a confidence" if is_top else f"{class_name(worst['label'])} a probability"
    evidence += (
        f" Where they give {claim} of about {percent(worst['mean_score'])}, that comes true in "
        f"{percent(worst['observed'])} of {counted(worst['n'], 'row')}."
    )
    bias, state = curve.select((gap * pl.col("n")).sum() / pl.sum("n")).item(), "not calibrated"
    if error < SMALL_ERROR:
        # A rare class's probability can be far off, and its mean gap still small.
        size = curve.select((pl.col("observed") * pl.col("n")).sum() / pl.sum("n")).item()
        state = "nearly calibrated" if error < 5 * SMALL_ERROR * min(size, 1 - size) else state
    if state == "not calibrated" and abs(bias) > 0.8 * error:
        directions = ("overconfident", "underconfident") if is_top else ("too high", "too low")
        state += f": they are {directions[bias > 0]}"
    return [Finding(f"The scores{whose} are {state}.", evidence)]
