"""Reports: one offline page that opens with its findings. They need the `plot` extra."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from loc_metrics.core.labels import Label
from loc_metrics.core.seeds import tails
from loc_metrics.core.threads import Cluster
from loc_metrics.errors import InputError, import_extra
from loc_metrics.measures.arguments import documented
from loc_metrics.measures.columns import Column, Columns
from loc_metrics.measures.decisions import Threshold
from loc_metrics.measures.positions import Positions
from loc_metrics.measures.score_columns import Scores, ScoresByModel
from loc_metrics.ontology.arguments import (
    ARGUMENTS,
    Ids,
    Measure,
    Mode,
    Normalization,
    Propagation,
    Thresholds,
)
from loc_metrics.output.saving import replacing, require_ending
from loc_metrics.output.values import printable
from loc_metrics.sources import Data, StorageOptions, open_source

ENDINGS = (".html", ".htm")
SHARED = {
    "output": "The file to write the page to.",
    "title": "The heading of the page.",
    "resamples": "How many resamples to draw for the intervals.",
}


@partial(documented, family=SHARED)
def report(
    data: Data,
    truth: Columns = "truth",
    prediction: Columns | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    title: str = "Prediction report",
    score: Columns | None = None,
    scores: Scores | None = None,
    prefix: str | None = None,
    positions: Positions | None = None,
    scores_by_model: ScoresByModel | None = None,
    logits: bool = False,
    threshold: Threshold | None = None,
    at_least_one: bool = False,
    label: Label | None = None,
    group_by: Columns = (),
    model: str | None = None,
    metric: str | None = None,
    by: Columns = (),
    labels: Sequence[Label] | None = None,
    weight: Column | None = None,
    frequencies: bool | None = None,
    separators: str | None = None,
    zero_division: float | None = None,
    unit: Column | None = None,
    run: Column | None = None,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = 0,
    executor: Cluster | None = None,
    storage_options: StorageOptions | None = None,
) -> str:
    """Make an HTML page on the predictions, which opens with its findings.

    It names the best model and says whether its lead is real, the weakest classes, the commonest
    errors, and whether the scores are calibrated. It fits binary scores, several classes, and
    several labels per row; for ontology terms there is the CAFA report. The data is read once.

    Args:
        prediction: The column of predicted labels, or one for each model. By default it is
            `prediction` if there is one, and else the labels follow from the scores.
        score: The column with the confidence in the prediction, which is not the probability of
            one class. With over two classes, a column called `score` is taken for it.
        scores: The score columns, each named after its label or mapped to from it; one column of
            vectors; or one column for a Boolean or 0/1 truth. If each class has a column of
            floats with its name, those are taken.
        threshold: The least score at which a label is predicted: a number, one for each label, or
            a result of `best_threshold`. Where probabilities need one, the default is 0.5.
        label: The positive one of two classes that both have a score. By default it is 1, or else
            the rarer.
        model: The column that names the models. By default it is a group called `model`.
        metric: What decides which model is best. By default it is roc_auc for binary scores,
            macro_f1 for classes, and micro_f1 for several labels per row.
        by: The columns in whose slices to look for weak ones, and for gaps between the models.
        frequencies: Whether a weight stands for so many rows, and does not weigh one row. Whole
            numbers need it, unless their column is named `n` or there is a unit.
        unit: The column whose values are the independent units, such as a protein. It pairs the
            models' rows, for a test of the lead.
        run: The column of folds or training runs. Each metric is then a mean over the runs, and
            its interval shows how much they differ.

    >>> import loc_metrics as lm
    >>> "The weakest class" in report(lm.example(300).select("truth", "prediction"))
    True
    """
    arguments = dict(locals())
    save = page_saver(output, level)
    from loc_metrics.output.report import overview, reading

    table = reading.read_predictions(open_source(data, executor, storage_options), arguments)
    return save(overview.page_of(table, metric, printable(title)))


@partial(documented, family=ARGUMENTS | SHARED)
def cafa_report(
    predictions: Data,
    truth: Data,
    ontology: Data | None,
    *,
    output: str | os.PathLike[str] | None = None,
    title: str = "CAFA report",
    information: Data | None = None,
    metric: Measure = "fmax",
    rho: float = 0.25,
    recall_ratio: float = 1,
    group_by: str | Sequence[str] = (),
    thresholds: Thresholds = None,
    known: Data | None = None,
    terms: Ids | None = None,
    max_terms: int | None = None,
    propagation: Propagation = "max",
    include_roots: bool = False,
    normalization: Normalization = "cafa",
    proteins: Ids | None = None,
    threshold_step: float | None = None,
    mode: Mode = "full",
    information_rho: float | None = None,
    separators: str | None = None,
    positions: Ids | None = None,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | None = 0,
) -> str:
    """Make an HTML page on a CAFA evaluation, which opens with its findings.

    For each namespace it names the best model and says whether its lead is real. It has Fmax and
    Smin with intervals, the curves, the weakest terms, and the forecast of `cafa_forecast`.

    Args:
        metric: What decides which model is best. All but "fmax" and "aupr" need `information`.
        rho: The new annotations to imagine, as a share of the known ones.
        recall_ratio: The recall on the new annotations over the present recall.
        information_rho: The new information, as a share of the known. By default it is rho.
    """
    arguments = dict(locals())
    save = page_saver(output, level)
    from loc_metrics.output.report import cafa

    return save(cafa.page_of(arguments, printable(title)))


def require_extra() -> None:
    for module in ("altair", "jinja2", "vl_convert"):
        import_extra(module, "plot")


def page_saver(output: str | os.PathLike[str] | None, level: float) -> Callable[[str], str]:
    """What can be refused is refused before the work begins."""
    require_extra()
    tails(level)
    if output is not None:
        require_ending(output, ENDINGS)
        if not Path(output).resolve().parent.is_dir():
            raise InputError(f"{os.fspath(output)}: its folder does not exist on this machine.")

    def save(page: str) -> str:
        if output is not None:
            with replacing(output) as draft:
                draft.write_text(page, encoding="utf-8")
        return page

    return save
