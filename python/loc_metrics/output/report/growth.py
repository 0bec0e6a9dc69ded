"""The sections on what new annotations would change."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from loc_metrics import formulas
from loc_metrics.core.series import column
from loc_metrics.counting.reshaping import MODEL
from loc_metrics.errors import InputError
from loc_metrics.incompleteness.expected import expected_change
from loc_metrics.incompleteness.ranking import simulate_ranking
from loc_metrics.ontology.cafa import cafa_per_protein
from loc_metrics.output.report.cafa_inputs import Evaluation
from loc_metrics.output.report.classes import MOST_LISTED_CLASSES
from loc_metrics.output.report.estimates import Estimate, Key, spelt
from loc_metrics.output.report.leads import MOST_TOLD, placed
from loc_metrics.output.report.page import Entry, Finding, Section, Table
from loc_metrics.output.report.predictions import Predictions
from loc_metrics.output.report.wording import name, number, percent

RHOS = (0.1, 0.25, 0.5, 1.0)


def class_sections(focus: Predictions, whose: str) -> list[Section]:
    if focus.positive is not None:
        return []
    classes = focus.result(focus.per_class).filter(pl.col("support") > 0)
    if classes.height > MOST_LISTED_CLASSES:
        classes = classes.sort("f1", maintain_order=True).head(MOST_LISTED_CLASSES)
    text = (
        "What would change if a class gained that share of new annotations, and the predictor "
        "found them at its present recall. A dash: it has too few false positives for that."
    )
    names = [spelt([label]) for label in classes["label"]]
    table = _table(f"The change in the F1{whose}", "Class", names, classes)
    return [Section("Sensitivity to incomplete annotations", text, tables=[table])]


def _table(
    caption: str, first: str, names: Sequence[str], rates: pl.DataFrame, recall_ratio: float = 1
) -> Table:
    """Each row's F1, and its absolute change for each of the `RHOS`."""
    changes = [
        expected_change(rates.select("precision", "recall"), rho, recall_ratio)["delta_f1"]
        for rho in RHOS
    ]
    rows = [
        (own, [Entry(number(f1)), *(Entry(number(change, "+")) for change in each)])
        for own, f1, *each in zip(names, rates["f1"], *changes, strict=True)
    ]
    return Table(caption, [first, "F1 now", *(f"{percent(rho)} more" for rho in RHOS)], rows)


def cafa_section(
    evaluation: Evaluation, leaders: list[Key], best: pl.DataFrame, keys: list[str]
) -> Section:
    rho, ratio = evaluation.arguments["rho"], evaluation.arguments["recall_ratio"]
    counts = evaluation.result(cafa_per_protein, threshold=best)
    sums = counts.group_by(map(column, keys), maintain_order=True).agg(pl.sum("tp", "fp", "fn"))
    tp, fp, fn = (sums[own].to_numpy() for own in ("tp", "fp", "fn"))
    each = formulas.precision(tp, fp), formulas.recall(tp, fn), formulas.f1(tp, fp, fn)
    rates = pl.DataFrame(each, ["precision", "recall", "f1"], orient="col", nan_to_null=True)
    rows = [row[: len(keys)] for row in sums.iter_rows()]
    changes = dict(
        zip(rows, expected_change(rates, rho, ratio)["f1", "delta_f1"].rows(), strict=True)
    )
    simulated = _simulated(evaluation, counts, keys)
    pace = "its present recall" if ratio == 1 else f"{ratio:g} times its present recall"
    told = [f"Suppose that each model finds the new ones at {pace}."]
    for key in leaders[:MOST_TOLD]:
        (f1, change), model = changes[key], name(key[0])
        effect = f"there are too few false positives of {model} for that."
        if change is not None:
            effect = (
                f"the pooled F1 of {model} would go from {number(f1)} to {number(f1 + change)}."
            )
        if key in simulated:
            effect += f" It comes first in {percent(simulated[key][1])} of the simulations."
        told.append(placed(key[1:], effect))
    text = (
        "A true term that nobody has annotated yet counts as a false positive. Here the counts "
        "of all proteins are pooled at each model's Fmax threshold, so this F1 is not Fmax. Each "
        f"model finds the new annotations at {pace}. A dash: it has too few false positives."
    )
    if simulated:
        text += " The simulation applies that limit to each protein, and so tends to gain less."
    entries = [(spelt(key), [f1.entry(), Entry(percent(p))]) for key, (f1, p) in simulated.items()]
    tables = [
        _table(
            "The change in F1 with more annotations", "Model", [*map(spelt, rows)], rates, ratio
        ),
        Table(f"Simulated, with {percent(rho)} more", ["Model", "F1 then", "First in"], entries),
    ]
    finding = Finding(f"What if the annotations grew by {percent(rho)}?", " ".join(told))
    return Section("Incomplete annotations", text, [finding], tables)


def _simulated(
    evaluation: Evaluation, counts: pl.DataFrame, keys: list[str]
) -> dict[Key, tuple[Estimate, float]]:
    """Each model's F1 once every protein has gained its share, and its chance to be first."""
    arguments = evaluation.arguments
    new = ((pl.col("tp") + pl.col("fn")) * arguments["rho"]).round().cast(pl.Int64)
    options = {own: arguments[own] for own in ("recall_ratio", "seed", "level")}
    options |= {"group_by": keys[1:], "trials": arguments["resamples"]}
    if counts[MODEL].n_unique() > 1:
        # Models that are held to different proteins cannot be ranked.
        with suppress(InputError):
            ranking = simulate_ranking(counts.with_columns(new=new), new="new", **options)
            rows = ranking.select(
                map(column, [*keys, "mean_f1", "lower", "upper", "p_best"])
            ).rows()
            return {row[:-4]: (Estimate(*row[-4:-1]), row[-1] or 0) for row in rows}
    return {}
