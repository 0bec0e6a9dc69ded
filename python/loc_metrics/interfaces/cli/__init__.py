"""The `loc-metrics` command."""

from itertools import groupby

import click

from loc_metrics import catalog
from loc_metrics.interfaces.cli import compound
from loc_metrics.interfaces.cli.measures import command_of, declared_as

__all__ = ["main"]

# By the folder of the function, in the order of the help.
JOBS = {
    "classification": "Predicted labels",
    "scores": "Scores and probabilities",
    "analysis": "Intervals, comparisons and slices",
    "ontology": "Ontologies and CAFA",
    "incompleteness": "Incomplete annotations",
    "": "Reports and helpers",
}


class _Commands(click.Group):
    """A command is made, and its module loaded, only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [m.command for m in catalog.measures() if m.command] + list(compound.COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in compound.COMMANDS:
            return compound.COMMANDS[cmd_name]()
        found = declared_as(cmd_name)
        return None if found is None else command_of(found)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = []
        for name in self.list_commands(ctx):
            command = self.get_command(ctx, name)
            job = getattr(command, "folder", "")
            place = list(JOBS).index(job if job in JOBS else "")
            rows.append(
                (place, name, getattr(command, "help", "").partition("\n")[0].replace("`", ""))
            )
        for place, commands in groupby(sorted(rows), lambda row: row[0]):
            with formatter.section(list(JOBS.values())[place]):
                formatter.write_dl([(name.ljust(21), summary) for _, name, summary in commands])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="loc-metrics")
def main() -> None:
    """Score classifiers on large tables.

    Results print as a table on a terminal, and as CSV into a pipe. Try:

    \b
      loc-metrics example -o example.parquet
      loc-metrics summary example.parquet --group-by model
    """
