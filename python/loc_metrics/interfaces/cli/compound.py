"""The commands that are more than one function call. Each is made when it is asked for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import polars as pl

from loc_metrics import catalog
from loc_metrics.core.unstable import register_io_source
from loc_metrics.errors import InputError
from loc_metrics.interfaces.cli.command import Command
from loc_metrics.interfaces.cli.display import print_result
from loc_metrics.interfaces.cli.options import given, option, options_of
from loc_metrics.interfaces.cli.report import report_command
from loc_metrics.interfaces.cli.run import output_options, reading_options, started
from loc_metrics.interfaces.cli.tables import open_inputs, table_options
from loc_metrics.interfaces.macros import macro_text
from loc_metrics.output.saving import CHART_ENDINGS, save_table
from loc_metrics.sources import open_source
from loc_metrics.sources.synthetic import example, example_batches

COMMANDS: dict[str, Callable[[], Command]] = {
    name: partial(report_command, name) for name in ("report", "cafa-report")
}
Callback = Callable[..., None]


def _command(
    name: str, parameters: Callable[[], list[click.Parameter]], folder: str = ""
) -> Callable[[Callback], Callback]:
    def register(callback: Callback) -> Callback:
        def make() -> Command:
            command = Command(name, callback=callback, params=parameters())
            command.help, command.folder = click.command(callback).help, folder
            return command

        COMMANDS[name] = make
        return callback

    return register


def _default(name: str, text: str, default: Any, **settings: Any) -> click.Parameter:
    return option(name, text, default=default, show_default=True, **settings)


STEPS = _default("steps", "Grid cells along each axis.", 50)


def _example_parameters() -> list[click.Parameter]:
    return [
        click.Argument(["path"], required=False),
        output_options(has_chart=False)[0],
        _default("rows", "Any number; it is written in batches.", 30_000),
        _default("seed", "For another table.", 0),
    ]


@_command("example", _example_parameters)
def _example(path: str | None, output: str | None, rows: int, seed: int) -> None:
    """Write a synthetic table of three models' localisation predictions, to PATH or -o."""
    with started({"output": path or output}) as run:
        batches = example_batches(rows, seed)
        if run.output is None:
            run.end_progress()
            print_result(pl.concat(batches), ["protein"])
            return

        def written(*_: object) -> Any:
            done = 0
            for batch in batches:
                done += batch.height
                run.progress(done / rows)
                yield batch

        save_table(register_io_source(written, schema=example(1).schema), run.output)


def _sql_parameters() -> list[click.Parameter]:
    text = "As TEMP macros, for a read-only or pre-1.4 database."
    return [option("temporary", text, is_flag=True)]


@_command("sql", _sql_parameters)
def _sql(temporary: bool) -> None:
    """Print the DuckDB macros, for the DuckDB CLI to .read."""
    click.echo(macro_text(temporary).encode(), nl=False)


def _simulate_parameters() -> list[click.Parameter]:
    for_f1 = options_of(catalog.load("simulate_f1"), ["data"])
    return [
        click.Argument(["data"], nargs=-1, metavar="[PATH...]"),
        _default("measure", "What to simulate.", "f1", type=click.Choice(["f1", "s2"])),
        *for_f1,
        *options_of(catalog.load("simulate_s2"), ["data", *(o.name or "" for o in for_f1)]),
        _default("known", "The grid's known terms, or information for S2.", 50.0),
        STEPS,
        *table_options([], []),
        *reading_options(),
        *output_options(has_chart=True),
    ]


@_command("simulate", _simulate_parameters, "incompleteness")
def _simulate(measure: str, known: float, steps: int, **options: Any) -> None:
    """Simulate how F1 or S2 moves when annotations arrive or leave.

    PATH is a table of tp, fp, fn, or for S2 of known_information, remaining_uncertainty and
    misinformation, as cafa-per-protein writes. Without one, a grid is simulated.
    """
    options, simulator = given(options), catalog.measure(f"simulate_{measure}")
    assert simulator is not None
    other = catalog.load("simulate_s2" if measure == "f1" else "simulate_f1")
    for foreign in options_of(other, ["data", *simulator.bind(None, 0)]):
        if foreign.name in options:
            raise click.UsageError(f"{foreign.opts[0]} does not go with --measure {measure}.")
    with started(options) as run:
        if "data" not in options:
            size = int(known) if known.is_integer() else known
            options["data"] = open_source(catalog.load(f"{measure}_grid")(size, steps))
        source = open_inputs(run, options, simulator.function)
        run.finish(simulator, simulator.function(source, **options))


def _figures_parameters() -> list[click.Parameter]:
    sizes = "A saved result of growth --information, for the sizes in Figures 5 and 6."
    return [
        click.Argument(["folder"], type=click.Path(file_okay=False, path_type=Path)),
        option("growth", sizes, metavar="FILE"),
        _default(
            "format", "Of the files.", "png", type=click.Choice([e[1:] for e in CHART_ENDINGS])
        ),
        _default("trials", "Draws for each cell.", 10_000),
        _default("seed", "For other draws.", 0),
        STEPS,
    ]


@_command("figures", _figures_parameters, "incompleteness")
def _figures(
    folder: Path, growth: str | None, format: str, steps: int, trials: int, seed: int
) -> None:
    """Draw the analyses of Figures 2 to 6 of Jiang et al. (2014, supplement) into FOLDER."""
    from loc_metrics.output.plot import save
    from loc_metrics.output.plot.figures import supplement_figures

    sizes = None if growth is None else open_source(growth).read((), ["added", "added_information"])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make the folder: {error.strerror}.") from None
    for name, chart in supplement_figures(sizes, steps, trials, seed):
        save(chart, folder / f"{name}.{format}")
        click.echo(folder / f"{name}.{format}")
