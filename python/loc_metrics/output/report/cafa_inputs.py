"""The tables of a CAFA report, each read once, and the calls that score them."""

import inspect
from dataclasses import dataclass
from typing import Any

import polars as pl

from loc_metrics.counting.reshaping import MODEL
from loc_metrics.measures.shapes import Arguments
from loc_metrics.ontology.evaluation import Settings, load_truth
from loc_metrics.ontology.inputs import (
    annotation_columns,
    field_files,
    load_annotations,
    load_information,
    load_obo,
)
from loc_metrics.ontology.submissions import Submission, over_submissions
from loc_metrics.ontology.vocabulary import ONTOLOGY_COLUMNS, index_of
from loc_metrics.output.report.predictions import Function
from loc_metrics.sources import Data, open_source

LONE_MODEL = "the model"


@dataclass(frozen=True)
class Evaluation:
    """The arguments, with their tables in memory."""

    arguments: Arguments

    def options(self, function: Function) -> dict[str, Any]:
        names = list(inspect.signature(function).parameters)[3:]
        return {name: self.arguments[name] for name in names if name in self.arguments}

    def result(self, function: Function, of: Function | None = None, **more: Any) -> pl.DataFrame:
        tables = [self.arguments[role] for role in ("predictions", "truth", "ontology")]
        options = self.options(function) if of is None else {**self.options(of), "of": of}
        if of is not None:
            options |= {name: self.arguments[name] for name in ("resamples", "level", "seed")}
        found: pl.DataFrame = function(*tables, **options | more)
        return found


def read_inputs(arguments: Arguments, groups: tuple[str, ...]) -> dict[str, Any]:
    """The predictions always have a model, and lack most rows of proteins outside the truth."""
    source = open_source(arguments["truth"])
    names, layout = annotation_columns(source), Settings.among(arguments).layout
    split_by = [name for name in dict.fromkeys([MODEL, *groups]) if name in names]
    truth = load_truth(source, layout, split_by)
    proteins = index_of(truth["protein"])

    def needed(rows: pl.DataFrame) -> pl.DataFrame:
        is_kept = proteins.find(rows["protein"]) >= 0
        # A model without any such protein must not vanish.
        is_kept[:1] = True
        return rows.filter(is_kept)

    def stack(submissions: list[Submission]) -> pl.DataFrame:
        return pl.concat(
            (
                own.beside(pl.DataFrame([c for c in needed(rows) if c.name not in own.keys]))
                for own in submissions
                for rows in own.blocks()
            ),
            how="vertical_relaxed",
        )

    given = open_source(arguments["predictions"])
    predictions = over_submissions(
        given, layout, groups, stack, lambda keys: keys, split_by=split_by
    )
    rows = predictions.lazy().collect()
    model = (
        pl.col(MODEL).cast(pl.String).fill_null("(none)") if MODEL in rows else pl.lit(LONE_MODEL)
    )
    readers = {
        "ontology": _ontology,
        "information": load_information,
        "known": lambda known: load_annotations(known, layout),
    }
    return {
        "predictions": rows.with_columns(model.alias(MODEL)),
        "truth": truth,
        **{n: read(arguments[n]) for n, read in readers.items() if arguments[n] is not None},
    }


def _ontology(data: Data) -> pl.DataFrame:
    source = open_source(data)
    text = field_files(source, ONTOLOGY_COLUMNS)
    return source.read(ONTOLOGY_COLUMNS) if text is None else load_obo(text)
