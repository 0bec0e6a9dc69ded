"""One option for each argument of the functions. Defaults stay with the functions."""

import csv
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import click

from loc_metrics.core.labels import Spelled


def split_list(text: str) -> list[str]:
    """Items between commas. Double quotes keep a comma inside an item, as in CSV."""
    return next(csv.reader([text], skipinitialspace=True)) or [text]


def _labels(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    return [Spelled(label) for value in values for label in split_list(value)] or None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a valid float.") from None


def _numbers(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    if values == ("exact",):
        return "exact"
    items = [item for value in values for item in split_list(value)]
    return [_number(item) for item in items] or None


def _pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    if any("=" not in value for value in values):
        raise click.BadParameter("write it as KEY=VALUE.")
    pairs = (value.split("=", 1) for value in values)
    return {key: {"true": True, "false": False}.get(value, value) for key, value in pairs} or None


def _column(text: str) -> dict[str, Any]:
    return {"metavar": "COLUMN", "help": text}


def _columns(text: str) -> dict[str, Any]:
    return {"metavar": "COLUMN,...", "multiple": True, "help": text}


def _number_list(text: str) -> dict[str, Any]:
    return {"metavar": "X,...", "multiple": True, "callback": _numbers, "help": text}


def _file(text: str) -> dict[str, Any]:
    return {"metavar": "FILE", "help": text}


def _flag(text: str) -> dict[str, Any]:
    return {"is_flag": True, "help": text}


OPTIONS: dict[str, dict[str, Any]] = {
    "truth": _column("The true label."),
    "prediction": _column("The predicted label."),
    "score": _column("The confidence in the prediction."),
    "scores": _columns("Score columns, each named after its label or given as LABEL=COLUMN."),
    "group_by": _columns("Score each group apart."),
    "labels": {
        "metavar": "LABEL,...",
        "multiple": True,
        "callback": _labels,
        "help": "The classes to report and average, in order.",
    },
    "weight": _column("Row weights; n for saved counts."),
    "separators": {
        "metavar": "CHARACTERS",
        "help": "What stands between several labels in a cell.",
    },
    "zero_division": {"type": int, "metavar": "0", "help": "Count undefined values as 0."},
    "thresholds": _number_list("Report at these scores. The CAFA commands also take 'exact'."),
    "coverage": _number_list("Target coverages."),
    "precision": _number_list("Target precisions."),
    "information": _file("Each term's information."),
    "known": _file("Earlier annotations, which are left out on both sides."),
    "terms": _file("The only terms to score, one a line."),
    "max_terms": {"type": int, "help": "Keep each protein's best terms per namespace."},
    "propagation": {"type": click.Choice(["max", "fill"]), "help": "How scores reach ancestors."},
    "include_roots": _flag("Score the roots too."),
    "include_new_proteins": _flag("List proteins that only the new release annotates."),
    "normalization": {
        "type": click.Choice(["cafa", "pred", "gt"]),
        "help": "Which proteins to average over.",
    },
    "threshold": {"metavar": "X|FILE", "help": "A score, or a saved result of the cafa command."},
    "base": {"type": float, "help": "Of the logarithm."},
    "rho": _number_list("New annotations as a share of the known ones."),
    "recall_ratio": {"type": float, "help": "Recall on new annotations over recall on known ones."},
    "odds_ratio": {"type": float, "help": "The same for the odds of recall, for S2."},
    "new": {
        "metavar": "X|COLUMN|FILE",
        "help": "How much arrives: a number, a column, or a saved result of growth to draw from.",
    },
    "trials": {"type": int, "help": "Draws for each row."},
    "model": _column("The model."),
    "unit": _column("What is resampled whole, such as the protein."),
    "resamples": {"type": int, "help": "Bootstrap resamples."},
    "level": {"type": float, "help": "Of the intervals."},
    "seed": {"type": int, "help": "For a result that repeats."},
    "interval": _flag("Give each metric with its bootstrap interval."),
    "separator": {
        "metavar": "CHARACTER",
        "help": "Between the columns of a text file, if not a comma, semicolon or tab.",
    },
    "encoding": {"help": "Of text files, if not UTF-8."},
    "decimal_comma": _flag("Numbers in text files are written as 0,5."),
    "no_call": {
        "metavar": "VALUE",
        "multiple": True,
        "help": "A prediction that means an abstention.",
    },
    "truth_file": _file("Take the truth from this table, matched by --on."),
    "on": _columns("The id that --truth-file shares with the predictions."),
    "storage_options": {
        "metavar": "KEY=VALUE",
        "multiple": True,
        "callback": _pairs,
        "help": "A setting of the object store.",
    },
    "scheduler": {"metavar": "ADDRESS", "help": "Count on this Dask cluster."},
    "plot": _file("Also draw the result, as .png, .svg or .html."),
    "output": _file("Write .parquet, .csv, .tsv, .json or .jsonl instead of printing."),
}
READING = ("separator", "encoding", "decimal_comma", "storage_options")
RESAMPLING = ("unit", "resamples", "level", "seed")


def options_for(
    names: Iterable[str], *functions: Callable[..., Any], strict: bool = True
) -> list[click.Parameter]:
    """With `strict`, an argument that has no default is required."""
    known = {
        p.name: p for f in reversed(functions) for p in inspect.signature(f).parameters.values()
    }
    options: list[click.Parameter] = []
    for name in dict.fromkeys(names):
        settings = dict(OPTIONS[name])
        default = known[name].default if name in known else None
        if name == "truth":
            default = "truth"
        if default is inspect.Parameter.empty:
            settings["required"] = strict
        elif default:
            values = default if isinstance(default, tuple) else [default]
            settings["help"] += f"  [default: {','.join(map(str, values))}]"
        flags = ["-o"] if name == "output" else []
        options.append(click.Option([*flags, "--" + name.replace("_", "-")], **settings))
    return options


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: v for name, v in options.items() if v is not None and v is not False and v != ()}
