"""The `loc-metrics` command."""

import logging
import re
from typing import Any

import click
import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.interfaces.cli import compound, scoring
from loc_metrics.interfaces.cli.options import OPTIONS
from loc_metrics.output.saving import printable

__all__ = ["main"]


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Bad input ends in one message, which names options as the command line spells them."""
        log, notices = logging.getLogger("loc_metrics"), _Notices()
        log.setLevel(logging.INFO)
        log.addHandler(notices)
        try:
            return super().invoke(ctx)
        except (InputError, ModuleNotFoundError, pl.exceptions.PolarsError) as error:
            message = str(error).partition("\n\n")[0]
            raise click.ClickException(printable(_with_flags(message))) from None
        except MemoryError:
            raise click.ClickException("Out of memory. See the limits in docs/batch.md.") from None
        finally:
            log.removeHandler(notices)


def _with_flags(message: str) -> str:
    def flag(match: re.Match[str]) -> str:
        return "--" + match[1].replace("_", "-") if match[1] in OPTIONS else match[0]

    return re.sub(r"(?<![\w'/])(\w+)=(?=[ .,:]|$)", flag, message).replace(
        "lm.align", "--truth-file"
    )


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="loc-metrics")
def main() -> None:
    """Score classifiers on large tables.

    Results print as a table on a terminal, and as CSV into a pipe. Try:

    \b
      loc-metrics example -o example.parquet
      loc-metrics summary example.parquet --group-by model
    """


for command in (*scoring.commands(), *compound.COMMANDS):
    main.add_command(command)
