"""The commands that each call one function, built from its signature."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import click

from loc_metrics import catalog
from loc_metrics.analysis.intervals import SCORERS, bootstrap, compare
from loc_metrics.interfaces.cli.options import OPTIONS, READING, RESAMPLING, given, options_for
from loc_metrics.interfaces.cli.run import Run, started
from loc_metrics.interfaces.cli.tables import open_table, split_columns
from loc_metrics.ontology.inputs import PAIR, field_files
from loc_metrics.sources.base import Source

TABLE_FUNCTIONS = (
    *catalog.MODULES["classification.single_label"],
    *catalog.MODULES["classification.multilabel"],
    *catalog.MODULES["scores.coverage"],
    *catalog.MODULES["scores.curves"],
    "expected_change",
    "simulate_ranking",
)
# The files that each ontology command takes, in order.
ONTOLOGY_FILES = {
    "propagate": ("ontology", "annotations"),
    "information_accretion": ("ontology", "annotations"),
    "cafa_summary": ("ontology", "predictions", "truth"),
    "cafa_curve": ("ontology", "predictions", "truth"),
    "cafa_per_protein": ("ontology", "predictions", "truth"),
    "annotation_growth": ("ontology", "old", "new"),
    "observed_change": ("ontology", "predictions", "old", "new"),
}
SHORT_NAMES = {"cafa_summary": "cafa", "annotation_growth": "growth"}
CHARTED = (
    *("confusion_matrix", "per_class", "multilabel_per_class", "coverage_curve"),
    *("precision_at_coverage", "threshold_curve", "macro_roc_curve", "cafa_curve"),
    *("annotation_growth", "expected_change", "simulate_ranking"),
)
PATHS = click.Argument(["paths"], nargs=-1, required=True, metavar="PATH...")


def command_name(function: str) -> str:
    return SHORT_NAMES.get(function, function).replace("_", "-")


def commands() -> Iterator[click.Command]:
    for name in (*TABLE_FUNCTIONS, *ONTOLOGY_FILES):
        function = catalog.load(name)
        names = _option_names(function)
        if function in SCORERS:
            names += ["interval", *RESAMPLING]
        if name in CHARTED or function in SCORERS:
            names.append("plot")
        files = [click.Argument([role]) for role in ONTOLOGY_FILES.get(name, ())]
        yield click.Command(
            command_name(name),
            callback=partial(_score, function),
            params=[*(files or [PATHS]), *options_for([*names, "output"], function, bootstrap)],
            help=_help(
                function, "ONTOLOGY is an OBO file, or 'none' for flat labels." if files else ""
            ),
        )
    scorers = {command_name(scorer.__name__): scorer for scorer in SCORERS}
    for resampler in (bootstrap, compare):
        own = ["model"] if resampler is compare else []
        names = [
            *own,
            *RESAMPLING,
            *(name for f in SCORERS for name in _option_names(f)),
            "plot",
            "output",
        ]
        of = click.Option(
            ["--of"],
            type=click.Choice(list(scorers)),
            default="summary",
            show_default=True,
            help="What to resample.",
        )
        yield click.Command(
            resampler.__name__,
            callback=partial(_resample, resampler, scorers),
            params=[PATHS, of, *options_for(names, resampler, *SCORERS, strict=False)],
            help=_help(resampler, "With --of cafa, the paths are ONTOLOGY PREDICTIONS TRUTH."),
        )


def read_new(run: Run, text: str, source: Source, column: str, expected: Sequence[str]) -> Any:
    """A number, a column of the table, or the sizes in a saved result of `growth`."""
    try:
        return float(text)
    except ValueError:
        is_file = text not in source.names([*expected, text]) and (
            os.path.exists(text) or "://" in text
        )
        return run.open(text).read((), [column]).to_series() if is_file else text


def _option_names(function: Callable[..., Any]) -> list[str]:
    parameters = list(inspect.signature(function).parameters)
    files = ONTOLOGY_FILES.get(function.__name__, ())
    names = [name for name in parameters if name in OPTIONS and name not in (*files, *READING)]
    names += READING
    if "prediction" in parameters:
        names.append("no_call")
    if "truth" in names:
        names += ["truth_file", "on"]
    if "executor" in parameters:
        names.append("scheduler")
    return names


def _help(function: Callable[..., Any], note: str) -> str:
    prose = (inspect.getdoc(function) or "").partition(">>>")[0]
    return prose.replace("`", "") + note


def _score(function: Callable[..., Any], /, **options: Any) -> None:
    options = given(options)
    has_interval = options.pop("interval", False)
    if function in SCORERS and not has_interval:
        needless = [name for name in RESAMPLING if name in options]
        needless += ["plot"] if "plot" in options and function.__name__ not in CHARTED else []
        if needless:
            raise click.UsageError(f"--{needless[0]} needs --interval.")
    _run(function, bootstrap if has_interval else None, options)


def _resample(
    resampler: Callable[..., Any], scorers: dict[str, Any], /, of: str, **options: Any
) -> None:
    function, options = scorers[of], given(options)
    allowed = {"paths", "model", "plot", "output", *RESAMPLING, *_option_names(function)}
    if strange := [name for name in options if name not in allowed]:
        raise click.UsageError(f"--{strange[0].replace('_', '-')} does not go with --of {of}.")
    if "scores" in allowed and "scores" not in options:
        raise click.UsageError(f"--of {of} needs --scores.")
    if roles := ONTOLOGY_FILES.get(function.__name__):
        if len(options["paths"]) != len(roles):
            raise click.UsageError(f"--of {of} takes the paths {' '.join(roles).upper()}.")
        options.update(zip(roles, options.pop("paths"), strict=True))
    _run(function, resampler, options)


def _run(
    function: Callable[..., Any], resampler: Callable[..., Any] | None, options: dict[str, Any]
) -> None:
    name, parameters = function.__name__, inspect.signature(function).parameters
    with started(options) as run:
        if name in ONTOLOGY_FILES:
            data = _open_ontology_files(run, name, options, next(iter(parameters)))
        else:
            defaults = {
                role: role for role in ("truth", "prediction", "score") if role in parameters
            }
            options = {"truth": "truth", **options} if "truth" in defaults else options
            defaults |= {"model": "model"} if resampler is compare else {}
            data = open_table(run, options.pop("paths"), options, defaults)
            if "new" in options:
                options["new"] = read_new(run, options["new"], data, "added", ["tp", "fp", "fn"])
        if run.executor is not None:
            options["executor"] = run.executor
        result = (
            function(data, **options)
            if resampler is None
            else resampler(data, of=function, **options)
        )
        run.finish(name if resampler is None else resampler.__name__, result)


def _open_ontology_files(run: Run, name: str, options: dict[str, Any], first: str) -> Source:
    if options["ontology"] == "none":
        options["ontology"] = None
    for role in (*ONTOLOGY_FILES[name], "information", "known", "terms"):
        if options.get(role) is not None:
            options[role] = run.open(options[role])
    if "threshold" in options:
        try:
            options["threshold"] = float(options["threshold"])
        except ValueError:
            options["threshold"] = run.open(options["threshold"])
    data: Source = options.pop(first)
    split_columns(data, options, ["protein", "term"])
    if first == "predictions" and field_files(data, PAIR):
        # Even a single submission is named after its file.
        options["group_by"] = ["model", *options.get("group_by", ())]
    return data
