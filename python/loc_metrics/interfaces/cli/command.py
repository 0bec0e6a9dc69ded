"""What all commands do alike: their help, their notices, and one message for bad input."""

import logging
from collections import Counter
from typing import Any

import click
import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.output.values import printable

NULLS = "--unlabelled (for the truth) or --no-call (for a prediction)"
PYTHON_ONLY = {"lm.align": "--truth-file", "lm.files(nulls=)": NULLS, "nulls=": NULLS}


class Option(click.Option):
    section = "Options"


class Command(click.Command):
    """`folder` is that of its function, by which the main help groups the commands."""

    folder = ""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, seen = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(seen).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise click.UsageError(f"{option.opts[-1]} takes one value, but is repeated.", ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                rows = sections.setdefault(getattr(option, "section", Option.section), [])
                rows.append((record[0], self.with_option_names(record[1])))
        for section, rows in sections.items():
            with formatter.section(section):
                formatter.write_dl(rows)

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(self.with_option_names(self.help or ""))

    def with_option_names(self, text: str) -> str:
        """Help and messages are written once, for Python. Here `group_by=` becomes `--group-by`.

        Only whole words change, so a path such as `model=A/p.csv` and a quoted label do not.
        """
        flags = {p.name: p.opts[-1] for p in self.params if isinstance(p, click.Option)}

        def as_option(word: str) -> str:
            argument = word.strip("`(),.;:\n")
            name, equals, value = argument.partition("=")
            if not equals or name not in flags:
                return word
            switches = {"": flags[name], "True": flags[name], "False": f"--no-{flags[name][2:]}"}
            if value in switches:
                return word.replace(argument, switches[value])
            is_example = "`" in word or value.startswith('"')
            return word.replace(argument, f"{flags[name]} {value}") if is_example else word

        for python, shell in PYTHON_ONLY.items():
            text = text.replace(python, shell)
        lines = (" ".join(map(as_option, line.split(" "))) for line in text.split("\n"))
        return "\n".join(lines).replace("`", "")

    def invoke(self, ctx: click.Context) -> Any:
        log, notices = logging.getLogger("loc_metrics"), _Notices()
        log.setLevel(logging.INFO)
        log.addHandler(notices)
        try:
            return super().invoke(ctx)
        except (InputError, ModuleNotFoundError, pl.exceptions.PolarsError) as error:
            message = str(error).partition("\n\n")[0]
            raise click.ClickException(printable(self.with_option_names(message))) from None
        except MemoryError:
            raise click.ClickException("Out of memory. See the limits in docs/batch.md.") from None
        finally:
            log.removeHandler(notices)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)
