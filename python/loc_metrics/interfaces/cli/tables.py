"""From a command's paths and options to the tables and the arguments of a function."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import click

from loc_metrics.core.labels import NUMBER
from loc_metrics.core.series import column
from loc_metrics.errors import InputError, listed
from loc_metrics.interfaces.cli.conditions import Condition, filtered
from loc_metrics.interfaces.cli.options import InputFile, Names, Sizes, option
from loc_metrics.interfaces.cli.renaming import renamed
from loc_metrics.interfaces.cli.run import Run
from loc_metrics.measures.alignment import join_truth
from loc_metrics.measures.call import COLUMN_ARGUMENTS, SCORE_ARGUMENTS
from loc_metrics.measures.columns import Table, each_of
from loc_metrics.measures.score_columns import prefixed_columns
from loc_metrics.sources.base import Source
from loc_metrics.sources.frames import FrameSource

TABLE_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "where": ("Take only the rows that meet this SQL condition.", {"metavar": "CONDITION"}),
    "no_call": ("A prediction that means an abstention.", {"metavar": "VALUE", "multiple": True}),
    "unlabelled": ("A truth that means unannotated.", {"metavar": "VALUE", "multiple": True}),
    "rename": (
        "Other names for the classes: two columns, from and to. An empty to is null.",
        {"metavar": "FILE"},
    ),
    "truth_file": ("Take the truth from this table, matched by --on.", {"metavar": "FILE"}),
    "on": (
        "The id that --truth-file shares, or TRUTH_ID=PREDICTION_ID.",
        {"metavar": "COLUMN,...", "multiple": True},
    ),
    "keep": (
        "Which rows --truth-file scores: all of the truth in every group, the predicted rows "
        "(unlabelled until their truth arrives), or the ids that both have.",
        {"type": click.Choice(["truth", "predictions", "both"])},
    ),
}


def add_file_arguments(command: click.Command, roles: Sequence[str]) -> None:
    """Any number of paths for a command with one table, and else one path for each."""
    if len(roles) == 1:
        command.params = [click.Argument(roles, nargs=-1, required=True, metavar="PATH...")]
        return

    def as_input(_: click.Context, role: click.Parameter, path: str) -> InputFile | None:
        return None if (role.name, path) == ("ontology", "none") else InputFile(path)

    command.params = [click.Argument([role], callback=as_input) for role in roles]
    command.epilog = "ONTOLOGY is an OBO file, or 'none' for flat labels."


def table_options(arguments: Collection[str], roles: Collection[str]) -> list[click.Parameter]:
    names = ["where", *["no_call"] * ("prediction" in arguments)]
    if "truth" in arguments and "truth" not in roles:
        names += ["unlabelled", "rename", "truth_file", "on", "keep"]
    return [option(n, TABLE_OPTIONS[n][0], "Reading", **TABLE_OPTIONS[n][1]) for n in names]


def open_inputs(run: Run, options: dict[str, Any], *functions: Callable[..., Any]) -> Source:
    """The first function's first table. Its other tables and column lists are put in `options`."""
    parameters = {k: v for f in functions for k, v in inspect.signature(f).parameters.items()}
    first = next(iter(parameters))
    paths = options.pop(first)
    where = Condition.parse("where", options.pop("where")) if "where" in options else None
    for name, value in options.items():
        if isinstance(value, InputFile):
            options[name] = run.open(value)
    if isinstance(paths, Source):
        source = filtered(paths, where) if where else paths
    elif "ontology" in parameters:
        options.setdefault("ontology", None)
        source = _ontology_table(run.open(paths, is_main=True), first, options, where)
    else:
        # Such as truth="truth": the columns that a function reads unless others are named.
        defaults = {k: v.default for k, v in parameters.items() if v.default == k}
        source = _scored_table(run, paths, options, defaults, where)
    for name, value in options.items():
        if isinstance(value, Sizes):
            stored = "added" if name == "new" else name
            stored += "" if "recall_ratio" in parameters else "_information"
            options[name] = _sizes(run, value, source, stored)
    return source


def has_rows(source: Source, options: Mapping[str, Any]) -> bool:
    truth = each_of(options.get("truth", "truth"))
    return not source.lazy(truth, text=truth).head(1).collect().is_empty()


def _scored_table(
    run: Run,
    paths: Sequence[str],
    options: dict[str, Any],
    defaults: dict[str, str],
    where: Condition | None,
) -> Source:
    truth_file = options.pop("truth_file", None)
    if (truth_file is None) != ("on" not in options):
        raise InputError("truth_file= and on= go together.")
    if truth_file is None and "keep" in options:
        raise InputError("keep= needs truth_file=.")
    if truth_file is not None:
        options["on"] = Names(options["on"], may_map=True)

    def open_tables() -> list[Source]:
        return [run.open(paths, is_main=True), *([run.open(truth_file)] if truth_file else [])]

    _split_names(options, open_tables, defaults.values())
    columns = {role: each_of(options.get(role, name)) for role, name in defaults.items()}
    no_calls, unlabelled = options.pop("no_call", ()), options.pop("unlabelled", ())
    # An abstention's score is often spelt like it, but a number there is a score.
    no_scores = [value for value in no_calls if not NUMBER.fullmatch(value)]
    nulls = dict.fromkeys(columns.get("score", ()) if no_scores else (), no_scores)
    nulls |= dict.fromkeys(columns.get("prediction", ()) if no_calls else (), no_calls)
    truth_nulls = dict.fromkeys(columns.get("truth", ()) if unlabelled else (), unlabelled)
    # These help to find the header of a text file, and give its names their letter case.
    named = (options.get(role, defaults.get(role)) for role in (*COLUMN_ARGUMENTS, "by", "unit"))
    expected = [name for names in named for name in each_of(names)]

    source: Source
    clashes: Mapping[str, str] = {}
    if truth_file is None:
        source = run.open(paths, nulls | truth_nulls, is_main=True)
    else:
        known, predicted = run.open(truth_file, truth_nulls), run.open(paths, nulls, is_main=True)
        source, clashes = _joined(known, predicted, options, columns, where)
    if "rename" in options:
        source = renamed(source, run.open(options.pop("rename")), options, defaults)
    return filtered(source, where, expected, clashes) if where else source


def _joined(
    known: Source,
    predicted: Source,
    options: dict[str, Any],
    columns: Mapping[str, list[str]],
    where: Condition | None,
) -> tuple[Source, Mapping[str, str]]:
    """The predictions with their truth, and the joined names of the columns that `where` means.

    A name that both tables have is the truth's, but in the options that name a model's output. So
    is it in `where`, unless the rows that are kept are those of the predictions.
    """
    on, keep, truth = options.pop("on"), options.pop("keep", None), columns["truth"]
    has_scores = any(name in options for name in SCORE_ARGUMENTS)
    predictions = [] if has_scores else columns.get("prediction", [])
    in_truth = known.names([*each_of(list(on) if isinstance(on, dict) else on), *truth])
    if missing := [name for name in truth if name not in in_truth]:
        raise InputError(
            f"truth_file= has no column {missing[0]!r}. Name one of {listed(in_truth)} in truth=."
        )
    model = options.get("model", "model" if "model" in columns else None)
    groups = [*each_of(options.get("group_by")), *filter(None, [model, options.get("run")])]
    if len(predictions) > 1 or "scores_by_model" in options:
        # These add the group themselves.
        groups = [name for name in groups if name != "model"]
    expected = [*each_of(on), *predictions, *groups]
    outputs = [name for role in ("score", "scores") for name in each_of(options.get(role))]
    in_predictions = predicted.names([*expected, *outputs])
    is_of_predictions = where is not None and keep in ("predictions", "both")
    if where:
        # Filtering before the join skips partitions. With `rename=`, it would see the old labels.
        labels = [*truth, *(predictions if "rename" in options else ())]
        names = set(in_predictions).difference(labels)
        if is_of_predictions:
            early = where.implied_on(names)
        else:
            # The truth of a dropped prediction stays, beside nulls, so those must fail as well.
            early = where.implied_on(names.difference(in_truth, groups))
            early = None if early is None or early.may_hold_for_nulls() else early
        predicted = filtered(predicted, early, expected) if early else predicted
    joined = join_truth(
        known,
        predicted,
        on=on,
        group_by=list(dict.fromkeys(groups)),
        keep=keep,
        model=(model or "model") if options.get("paired", True) else "",
        compared=[*truth, *predictions] if len(truth) == 1 else (),
        separators=options.get("separators"),
        weight=options.get("weight"),
    )
    clashes, prefix = joined.renamed, options.get("prefix")
    if prefix and "scores" not in options and any(name.startswith(prefix) for name in in_truth):
        options["scores"] = prefixed_columns(Table(predicted, expected), prefix, False)
    truth_only = set(in_truth).difference(in_predictions)
    for role in ("prediction", "score", "scores", "scores_by_model"):
        if role in options or (role in columns and role in clashes and not has_scores):
            options[role] = _on_predictions_side(options.get(role, role), clashes, truth_only)
    meant = {old: new for old, new in clashes.items() if is_of_predictions and old not in truth}
    return FrameSource(joined.checked()), meant


def _on_predictions_side(given: Any, clashes: Mapping[str, str], truth_only: set[str]) -> Any:
    """Each column keeps its name, which may be that of a class or a model."""
    if isinstance(given, dict):
        return {key: _on_predictions_side(v, clashes, truth_only) for key, v in given.items()}
    if isinstance(given, list):
        return [_on_predictions_side(name, clashes, truth_only) for name in given]
    if given in truth_only:
        raise InputError(
            f"Column {given!r} is only in truth_file=, so the truth would be scored against "
            "itself. Name a column of the predictions."
        )
    return column(clashes[given]).alias(given) if given in clashes else given


def _ontology_table(
    source: Source, role: str, options: dict[str, Any], where: Condition | None
) -> Source:
    from loc_metrics.ontology.inputs import field_files
    from loc_metrics.ontology.layouts import PAIR

    _split_names(options, lambda: [source], PAIR)
    is_cafa_text = field_files(source, PAIR) is not None
    if is_cafa_text and role == "predictions":
        # Even a single submission is named after its file.
        options["group_by"] = ["model", *each_of(options.get("group_by"))]
    if is_cafa_text and where:
        raise InputError("where= needs a table with a header, not the field's own text formats.")
    return filtered(source, where, PAIR) if where else source


def _split_names(
    options: dict[str, Any], open_tables: Callable[[], list[Source]], expected: Collection[str]
) -> None:
    lists = {name: value for name, value in options.items() if isinstance(value, Names)}
    present = []
    if not all(value.is_plain for value in lists.values()):
        expected = [*expected, *(name for names in lists.values() for name in names.typed)]
        present = [name for table in open_tables() for name in table.names(expected)]
    options |= {name: value.split(present) for name, value in lists.items()}


def _sizes(run: Run, text: str, source: Source, stored: str) -> Any:
    if NUMBER.fullmatch(text.lower()):
        return float(text)
    is_file = text not in source.names([text]) and (os.path.exists(text) or "://" in text)
    return run.open(text).read((), [stored]).to_series() if is_file else str(text)
