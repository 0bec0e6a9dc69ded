"""The command of a declared measure."""

import inspect
from functools import partial
from typing import Any

import click

from loc_metrics import catalog
from loc_metrics.interfaces.cli.command import Command
from loc_metrics.interfaces.cli.options import given, option, options_of, takes_table
from loc_metrics.interfaces.cli.run import output_options, reading_options, started
from loc_metrics.interfaces.cli.tables import (
    add_file_arguments,
    has_rows,
    open_inputs,
    table_options,
)
from loc_metrics.measures.arguments import documentation
from loc_metrics.measures.declaration import Measure

# The command has options of its own for these.
NOT_OPTIONS = ("executor", "storage_options", "of")


def declared_as(command: str) -> Measure | None:
    found = catalog.measure(command.replace("-", "_"))
    if found is not None and found.command == command:
        return found
    return next((m for m in catalog.measures() if m.command == command), None)


def file_roles(measure: Measure) -> list[str]:
    """The tables that it must be given, as the command takes them: the ontology first."""
    roles = [
        name
        for name, parameter in inspect.signature(measure.body).parameters.items()
        if takes_table(parameter) and parameter.default is parameter.empty
        if parameter.kind is not parameter.KEYWORD_ONLY
    ]
    return sorted(roles, key=lambda role: role != "ontology")


def command_of(measure: Measure) -> Command:
    is_analysis = "of" in inspect.signature(measure.body).parameters
    command = (_Analysis if is_analysis else Command)(measure.command)
    command.help = documentation(measure.function).prose
    command.folder = measure.body.__module__.partition(".")[2].partition(".")[0]
    if isinstance(command, _Analysis):
        command.analysis = measure
        command.apply_to(inspect.signature(measure.body).parameters["of"].default.__name__)
    else:
        _equip(command, measure, None)
    return command


class _Analysis(Command):
    """A command with `--of`, which has the options of the measure that this names."""

    analysis: Measure

    def apply_to(self, name: str) -> None:
        found = catalog.measure(name) or declared_as(name)
        if found is None or not (found.metrics or found.reads):
            names = ", ".join(m.command or "" for m in catalog.measures() if m.metrics)
            raise click.UsageError(f"--of must be one of {names}, not {name!r}.")
        _equip(self, found, self.analysis)
        text = "The command whose metrics to take. Add --help to see its options."
        self.params.insert(0, option("of", f"{text}  [default: summary]", expose_value=False))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        finder = click.Command(None, params=[click.Option(["--of"])], add_help_option=False)
        found, _, _ = finder.make_parser(
            click.Context(finder, ignore_unknown_options=True)
        ).parse_args(list(args))
        if isinstance(found.get("of"), str):
            self.apply_to(found["of"])
        return super().parse_args(ctx, args)


def _equip(command: Command, measure: Measure, analysis: Measure | None) -> None:
    roles, names = file_roles(measure), inspect.signature(measure.body).parameters
    add_file_arguments(command, roles)
    if analysis is not None:
        command.params += options_of(analysis.function, ["data", *NOT_OPTIONS])
    taken = [param.name or "" for param in command.params]
    command.params += options_of(measure.function, [*taken, *NOT_OPTIONS])
    intervals = []
    if analysis is None and measure.metrics:
        without = ["data", *NOT_OPTIONS, *names]
        intervals = options_of(catalog.load("bootstrap"), without, "Intervals")
        text = "Give each metric with its interval, as bootstrap does."
        command.params += [option("interval", text, "Intervals", is_flag=True), *intervals]
    command.params += table_options(names, roles) + reading_options("executor" in names)
    command.params += output_options(bool((analysis or measure).chart or intervals))
    if measure.lists_faults:
        text = "Exit with status 3 if anything is listed."
        command.params.append(option("require_empty", text, "Output", is_flag=True))
    command.callback = partial(_run, measure, analysis, [param.name or "" for param in intervals])


def _run(
    measure: Measure, analysis: Measure | None, resampling: list[str], /, **options: Any
) -> None:
    options = given(options)
    if options.pop("interval", False):
        analysis = catalog.measure("bootstrap")
    shown = analysis or measure
    for name in [] if analysis else resampling + ["plot"] * (not shown.chart):
        if name in options:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --interval.")
    must_be_empty = options.pop("require_empty", False)
    with started(options) as run:
        functions = [m.function for m in (measure, analysis) if m]
        data = open_inputs(run, options, *functions)
        if run.executor is not None and measure.reads is None:
            options["executor"] = run.executor
        result = shown.function(data, **options, **({"of": measure.function} if analysis else {}))
        # Beside a truth file the table is a plan, and so is the result.
        result = result.lazy().collect(engine="streaming")
        run.finish(shown, result, partial(has_rows, data, options) if must_be_empty else None)
