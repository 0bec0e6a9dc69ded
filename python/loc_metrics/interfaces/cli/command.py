"""What all commands do alike: their help, their notices, and one message for bad input."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from itertools import groupby
from typing import Any

import click
import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.output.saving import printable

NULLS = "--unlabelled (for the truth) or --no-call (for a prediction)"
PYTHON_ONLY = {"lm.align": "--truth-file", "nulls=": NULLS, "lm.files(nulls=)": NULLS}
WITH_VALUE = re.compile(r"`(\w+)=([^`]+)`|(?<= )(\w+)=(True|False)\b")
QUOTED_OR_NAME = re.compile(
    r"""(?<!\w)('[^']*'|"[^"]*")|(?<![\w/.-])(lm\.\w+(?:\(\w+=\))?|\w+=?)(?![\w/=-])"""
)


class Option(click.Option):
    section = "Options"


class Command(click.Command):
    folder = ""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, seen = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(seen).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise click.UsageError(f"{option.opts[-1]} takes one value, but is repeated.", ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [own for own in self.get_params(ctx) if isinstance(own, click.Option)]
        sections = [getattr(own, "section", Option.section) for own in options]
        ordered = sorted(
            zip(sections, options, strict=True), key=lambda own: sections.index(own[0])
        )
        for section, own in groupby(ordered, lambda own: own[0]):
            rows = filter(None, (option.get_help_record(ctx) for _, option in own))
            with formatter.section(section):
                formatter.write_dl([(flags, self.in_shell_terms(text)) for flags, text in rows])

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(self.in_shell_terms(self.help or ""))

    def in_shell_terms(self, text: str) -> str:
        return in_shell_terms(
            text, [own.name for own in self.params if isinstance(own, click.Option)]
        )

    def invoke(self, ctx: click.Context) -> Any:
        log, notices = logging.getLogger("loc_metrics"), _Notices()
        log.setLevel(logging.INFO)
        log.addHandler(notices)
        try:
            return super().invoke(ctx)
        except (InputError, ModuleNotFoundError, pl.exceptions.PolarsError) as error:
            message = str(error).partition("\n\n")[0]
            raise click.ClickException(printable(self.in_shell_terms(message))) from None
        except MemoryError:
            raise click.ClickException("Out of memory. See the limits in docs/batch.md.") from None
        finally:
            log.removeHandler(notices)


def in_shell_terms(text: str, options: Collection[str | None]) -> str:
    """Arguments and functions as the command line spells them. Quoted values stay as they are."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1] or match[3], match[2] or match[4]
        option = name.replace("_", "-")
        spellings = {"True": f"--{option}", "False": f"--no-{option}"}
        return spellings.get(value, f"--{option} {value}") if name in options else match[0]

    def spelt(match: re.Match[str]) -> str:
        word = match[2] or ""
        if word.endswith("=") and word[:-1] in options:
            return "--" + word[:-1].replace("_", "-")
        return PYTHON_ONLY.get(word, match[0])

    return QUOTED_OR_NAME.sub(spelt, re.sub(r"`([^`]+)`", r"\1", WITH_VALUE.sub(flag, text)))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)
