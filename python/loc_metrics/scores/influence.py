"""How much each row moves the areas and the losses, for intervals that need no resampling."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from loc_metrics.core.arrays import Array
from loc_metrics.core.ordering import thresholds_passed
from loc_metrics.core.rates import ratio
from loc_metrics.core.sorting import sort
from loc_metrics.core.study import BIAS_SHOWN_BY_RESAMPLES, Chunks, Influence, ScoredChunk
from loc_metrics.core.threads import run_tasks, slices
from loc_metrics.counting.counts import Batch
from loc_metrics.counting.job import Job
from loc_metrics.measures.declaration import FindInfluence
from loc_metrics.scores.areas import AREAS, area_terms, areas_from, weight_above
from loc_metrics.scores.bins import FixedBins, Terms, fixed_bins

LOSSES = ("log_loss", "brier")
STEPS_PER_TAIL = 2048
PLACED_ROWS = 1 << 17


def area_influence(arguments: Mapping[str, Any]) -> FindInfluence | None:
    """A partial area is left to the jackknife."""
    return _of_areas if arguments.get("max_fpr") in (None, 1) else None


def _of_areas(chunks: Chunks, job: Job) -> Influence:
    """Rows with the same score and side have the same influence, so it is looked up in a table."""
    every = list(chunks())
    first = every[0]
    weights = None if first.weights is None else np.concatenate([chunk.weights for chunk in every])
    ends = np.cumsum([len(chunk.truth.codes) for chunk in every])[:-1]

    def of_class(number: int) -> tuple[list[Array], dict[str, Array]]:
        score = np.concatenate([chunk.scores[first.columns[number]] for chunk in every])
        is_true = np.concatenate([chunk.is_true[number] for chunk in every])
        step, steps = _steps(score, is_true)
        # A table of the steps by the two sides, flattened.
        cell = 2 * step + is_true
        totals = np.bincount(cell, weights, 2 * steps).reshape(steps, 2).astype(float)
        rows = totals.sum(axis=0)
        if weights is not None and first.frequencies is None:
            rows = np.bincount(is_true, minlength=2)
        # DeLong's variance takes one row off each side, where others take one off the whole.
        scale = np.sqrt(rows / np.maximum(rows - 1, 1) * (1 - 1 / rows.sum()))
        tables = {name: (scale * of).ravel() for name, of in _derivatives(*totals.T).items()}
        return np.split(cell, ends), tables

    classes = list(run_tasks(of_class, range(len(first.columns))))

    def of_rows(chunk: int) -> dict[str, Array]:
        return {
            name: np.array([of[name].take(cell[chunk]) for cell, of in classes]) for name in AREAS
        }

    return Influence(zip(every, map(of_rows, range(len(every))), strict=True))


def _derivatives(new_fps: Array, new_tps: Array) -> dict[str, Array]:
    """Each area's derivative by the weight of a negative and of a positive, at each falling step.

    For ROC AUC they follow from DeLong's placements: how much of the other side a row is in the
    right order with.
    """
    tps, fps = np.cumsum(new_tps), np.cumsum(new_fps)
    positives, negatives = tps[-1:], fps[-1:]
    sums = {name: of.sum() for name, of in area_terms(new_tps, new_fps, tps, fps).items()}
    areas = areas_from(sums, positives, negatives)
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, found_here = tps / (tps + fps), new_tps / (tps + fps)
        # A row also changes the precision at its own step and at every step below it.
        lost, reached = (np.cumsum(of[::-1])[::-1] for of in (found_here * precision, found_here))
        sides = {
            "roc_auc": (
                (weight_above(new_tps, tps) / positives - areas["roc_auc"]) / negatives,
                (1 - weight_above(new_fps, fps) / negatives - areas["roc_auc"]) / positives,
            ),
            "average_precision": (
                -lost / positives,
                (precision - areas["average_precision"] + reached - lost) / positives,
            ),
        }
    return {name: np.nan_to_num(np.stack(both, axis=1)) for name, both in sides.items()}


def _steps(score: Array, is_true: Array) -> tuple[Array, int]:
    """Each row's step, from the highest score down, and the number of steps.

    Every score is a step. Of very many, those at either end of each side are, and ever fewer
    between, where neighbours have nearly the same influence. That spares ranking the rows.
    """

    def edges_of(side: Array) -> Array:
        sort(side)
        ranks = (np.linspace(0, 1, STEPS_PER_TAIL) ** 2 * (len(side) // 2)).astype(np.intp)
        return side if len(side) < 2 * STEPS_PER_TAIL else np.append(side[ranks], side[-1 - ranks])

    edges = np.unique(np.concatenate([*run_tasks(edges_of, (score[is_true], score[~is_true]))]))
    parts = slices(len(score), PLACED_ROWS)
    passed = np.concatenate([*run_tasks(lambda rows: thresholds_passed(score[rows], edges), parts)])
    return len(edges) - passed, len(edges)


def probability_influence(
    row_terms: Callable[..., Iterator[Terms]], arguments: Mapping[str, Any]
) -> FindInfluence | None:
    """Quantile bins move with the rows, so they are left to the general methods."""
    bins = fixed_bins(arguments["bins"], "quantile")
    terms = partial(row_terms, top_k=arguments["top_k"], separators=arguments["separators"])
    return None if bins is None else partial(_of_probabilities, terms, bins)


def _of_probabilities(
    row_terms: Callable[[Batch, Job], Iterator[Terms]], bins: FixedBins, chunks: Chunks, job: Job
) -> Influence:
    """One pass finds the totals, and a second how far each row lies from them."""

    def problems(chunk: ScoredChunk) -> list[Terms]:
        """All classes at once if they exclude each other, and else each that is reported."""
        found = list(row_terms(Batch([chunk.truth], None, chunk.scores), job))
        return found if len(found) == 1 else [found[column] for column in chunk.columns]

    def means(terms: list[Terms]) -> dict[str, Array]:
        names = [name for name in (*LOSSES, "top_k") if name in terms[0][1]]
        return {name: np.asarray(sum(of[name] for _, of in terms)) / len(terms) for name in names}

    def totals_of(chunk: ScoredChunk) -> dict[str, Any]:
        terms, rows = problems(chunk), len(chunk.truth.codes)
        weights = np.ones(rows) if chunk.weights is None else chunk.weights.astype(float)
        squares = weights**2 if chunk.frequencies is None else weights
        errors = [(bins(score).codes, of["right"] - of["score"]) for score, of in terms]
        size = len(bins.edges) - 1
        return {
            "n": weights.sum(),
            **{name: weights @ values for name, values in means(terms).items()},
            "truths": np.bincount(chunk.truth.codes, weights, len(chunk.truth.values)),
            "positives": np.array([weights @ is_true for is_true in chunk.is_true]),
            "errors": np.array([np.bincount(b, weights * error, size) for b, error in errors]),
            "variances": np.array(
                [np.bincount(b, squares * error**2, size) for b, error in errors]
            ),
        }

    parts = list(run_tasks(totals_of, chunks()))
    total: dict[str, Any] = {name: sum(part[name] for part in parts) for name in parts[0]}
    n, errors = total["n"], total["errors"]
    ece, signs = np.abs(errors).sum() / len(errors) / n, np.sign(errors) / len(errors)

    # D² holds a loss against that of predicting each class's prevalence, which the truth decides.
    first = next(iter(chunks()))
    prevalence, truths = np.zeros(len(first.scores)), np.arange(len(first.truth.values))
    prevalence[first.columns] = total["positives"] / n
    constant = [np.full(len(truths), share) for share in prevalence]
    baselines = means(
        problems(replace(first, truth=replace(first.truth, codes=truths), scores=constant))
    )
    baselines = {name: np.where(total["truths"] > 0, baselines[name], 0) for name in LOSSES}

    def of_rows(chunk: ScoredChunk) -> tuple[ScoredChunk, dict[str, Array]]:
        terms = problems(chunk)
        values = means(terms)
        found = {name: values[name] - total[name] / n for name in values}
        for name in LOSSES:
            baseline = total["truths"] @ baselines[name]
            expected = (baselines[name] * np.nan_to_num(ratio(total[name], baseline))).take(
                chunk.truth.codes
            )
            found[f"d2_{name}"] = (expected - values[name]) * np.nan_to_num(ratio(n, baseline))
        found["top_k_accuracy"] = found.pop("top_k", np.zeros(len(chunk.truth.codes)))
        found["ece"] = -ece + sum(
            sign.take(bins(score).codes) * (of["right"] - of["score"])
            for sign, (score, of) in zip(signs, terms, strict=True)
        )
        return chunk, {name: (of / n)[None] for name, of in found.items()}

    bias = _bias_of_sizes(errors, np.sqrt(total["variances"])).sum() / len(errors) / n
    return Influence(run_tasks(of_rows, chunks()), {"ece": bias})


def _bias_of_sizes(errors: Array, noise: Array) -> Array:
    """By how much normal noise has raised each error's size, judged by adding as much again."""
    from scipy.special import ndtr

    size = np.nan_to_num(ratio(np.abs(errors), noise))
    raised = np.sqrt(2 / np.pi) * np.exp(-(size**2) / 2) - 2 * size * ndtr(-size)
    return np.asarray(noise * raised / BIAS_SHOWN_BY_RESAMPLES)
