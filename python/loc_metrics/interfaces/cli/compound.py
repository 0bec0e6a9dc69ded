"""The commands that are more than one function call."""

from pathlib import Path
from typing import Any

import click
import polars as pl
from polars.io.plugins import register_io_source

from loc_metrics.analysis.intervals import bootstrap
from loc_metrics.errors import InputError
from loc_metrics.incompleteness.grids import f1_grid, s2_grid
from loc_metrics.incompleteness.simulation import S2_COLUMNS, simulate_f1, simulate_s2
from loc_metrics.interfaces.cli.display import print_result
from loc_metrics.interfaces.cli.options import READING, RESAMPLING, given, options_for
from loc_metrics.interfaces.cli.run import started
from loc_metrics.interfaces.cli.scoring import PATHS, read_new
from loc_metrics.interfaces.cli.tables import open_table
from loc_metrics.interfaces.macros import macro_text
from loc_metrics.output.saving import CHART_ENDINGS, replacing, save_table
from loc_metrics.sources import open_source
from loc_metrics.sources.synthetic import example, example_batches

STEPS = click.Option(
    ["--steps"], type=int, default=50, show_default=True, help="Grid cells along each axis."
)


@click.command("sql")
@click.option(
    "--temporary", is_flag=True, help="As TEMP macros, for a read-only or pre-1.4 database."
)
def sql(temporary: bool) -> None:
    """Print the DuckDB macros, for the DuckDB CLI to .read."""
    click.echo(macro_text(temporary).encode(), nl=False)


@click.command("example", params=options_for(["output"]))
@click.argument("path", required=False)
@click.option(
    "--rows",
    type=int,
    default=30_000,
    show_default=True,
    help="Any number; it is written in batches.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="For another table.")
def write_example(path: str | None, output: str | None, rows: int, seed: int) -> None:
    """Write a synthetic table of three models' localisation predictions, to PATH or -o."""
    with started({"output": path or output}) as run:
        batches = example_batches(rows, seed)
        if run.output is None:
            run.end_progress()
            print_result(pl.concat(batches))
            return

        def written(*_: object) -> Any:
            done = 0
            for batch in batches:
                done += batch.height
                run.progress(done / rows)
                yield batch

        save_table(register_io_source(written, schema=example(1).schema), run.output)


@click.command(
    "simulate",
    params=[
        STEPS,
        *options_for(
            [
                "new",
                "recall_ratio",
                "odds_ratio",
                "trials",
                "seed",
                "level",
                *READING,
                "plot",
                "output",
            ],
            simulate_f1,
            simulate_s2,
        ),
    ],
)
@click.argument("paths", nargs=-1, metavar="[PATH...]")
@click.option(
    "--measure",
    type=click.Choice(["f1", "s2"]),
    default="f1",
    show_default=True,
    help="What to simulate.",
)
@click.option(
    "--known",
    type=float,
    default=50,
    show_default=True,
    help="The grid's known terms, or information for S2.",
)
def simulate(
    paths: tuple[str, ...], measure: str, known: float, steps: int, **options: Any
) -> None:
    """Simulate how F1 or S2 moves when new annotations arrive.

    PATH is a table of tp, fp, fn, or for S2 of known_information, remaining_uncertainty and
    misinformation, as cafa-per-protein writes. Without one, a grid is simulated.
    """
    options, is_f1 = given(options), measure == "f1"
    if (other := "odds_ratio" if is_f1 else "recall_ratio") in options:
        raise click.UsageError(f"--{other.replace('_', '-')} does not go with --measure {measure}.")
    function, columns = (simulate_f1, ("tp", "fp", "fn")) if is_f1 else (simulate_s2, S2_COLUMNS)
    with started(options) as run:
        if is_f1 and known % 1:
            raise InputError(f"known= must be a whole number of terms, not {known}.")
        grid = None if paths else f1_grid(int(known), steps) if is_f1 else s2_grid(known, steps)
        source = open_source(run.open(paths) if grid is None else grid)
        new = read_new(
            run, options.pop("new"), source, "added" if is_f1 else "added_information", columns
        )
        run.finish(function.__name__, function(source, new, **options))


@click.command("figures", params=[STEPS])
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--growth",
    metavar="FILE",
    help="A saved result of growth --information, for the sizes in Figures 5 and 6.",
)
@click.option(
    "--format",
    "ending",
    type=click.Choice([e[1:] for e in CHART_ENDINGS]),
    default="png",
    show_default=True,
)
@click.option("--trials", type=int, default=10_000, show_default=True, help="Draws for each cell.")
@click.option("--seed", type=int, default=0, show_default=True, help="For other draws.")
def figures(
    folder: Path, growth: str | None, ending: str, steps: int, trials: int, seed: int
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
        save(chart, folder / f"{name}.{ending}")
        click.echo(folder / f"{name}.{ending}")


@click.command(
    "report",
    params=[
        PATHS,
        *options_for(
            [
                *("truth", "prediction", "score", "scores", "group_by", "labels", "weight"),
                *("zero_division", *RESAMPLING, *READING, "no_call", "truth_file", "on"),
            ],
            bootstrap,
        ),
    ],
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="report.html",
    show_default=True,
    help="The page to write.",
)
@click.option("--title", default="Prediction report", show_default=True, help="Its heading.")
def report(paths: tuple[str, ...], title: str, **options: Any) -> None:
    """Write one self-contained HTML page on the predictions.

    It has the summary with intervals and, for each group, the per-class table, the confusion heat
    map and the sensitivity to incomplete annotations. A column called score adds the coverage
    table, and columns named after all the labels add the curves; --score and --scores name others.
    """
    from loc_metrics.output.report import Report

    options = given(options)
    with started(options, (".html", ".htm")) as run:
        roles = ["truth", "prediction", *(["score"] if "score" in options else [])]
        source = open_table(run, paths, options, {role: role for role in roles})
        resampling = {name: options.pop(name) for name in RESAMPLING if name in options}
        page = Report(source, resampling=resampling, **options).html(title)
        assert run.output is not None
        with replacing(run.output) as draft:
            draft.write_text(page, encoding="utf-8")


COMMANDS = (sql, write_example, simulate, figures, report)
