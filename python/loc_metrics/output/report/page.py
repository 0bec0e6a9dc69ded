"""What a report is made of, and its HTML."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from loc_metrics.errors import import_extra
from loc_metrics.output.plot.data import Chart
from loc_metrics.output.plot.export import to_svg
from loc_metrics.output.report.wording import NAME_MARK

MOST_COLUMNS = 8


@dataclass(frozen=True)
class Finding:
    verdict: str
    evidence: str = ""


@dataclass(frozen=True)
class Entry:
    """A value in a table, with its interval or another detail below it."""

    text: str
    detail: str = ""
    is_best: bool = False


@dataclass(frozen=True)
class Table:
    """Each row has a name and its entries. The first of the `headings` is that of the names."""

    caption: str
    headings: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Entry]]]

    @property
    def has_details(self) -> bool:
        return any(entry.detail for _, entries in self.rows for entry in entries)

    def parts(self) -> list["Table"]:
        """Tables of about equal width that fit the page."""
        width = len(self.headings) - 1
        step = -(-width // -(-width // MOST_COLUMNS))
        return [
            Table(
                self.caption + " (continued)" * (start > 0),
                [self.headings[0], *self.headings[1:][start : start + step]],
                [(name, entries[start : start + step]) for name, entries in self.rows],
            )
            for start in range(0, width, step)
        ]


@dataclass(frozen=True)
class Figure:
    """A chart of one panel, so that a narrow page can put the panels below each other."""

    caption: str
    chart: Chart
    has_legend: bool = True


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    findings: Sequence[Finding] = ()
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()


def render(title: str, facts: Sequence[str], sections: list[Section], notes: Sequence[str]) -> str:
    jinja = import_extra("jinja2", "plot").Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters.update(image=_image, phrases=re.compile(NAME_MARK).split)
    template = files("loc_metrics.output.report").joinpath("page.html").read_text("utf-8")
    page = jinja.from_string(template).render(
        title=title, facts=facts, sections=sections, notes=notes
    )
    return str(page)


def _image(figure: Figure) -> str:
    """As an image, a chart can run no script and share no ids with another."""
    ink = {"labelColor": "#44505e", "titleColor": "#44505e", "titleFontWeight": "normal"}
    sizes = {"labelFontSize": 12, "titleFontSize": 12}
    legend = {"orient": "bottom", "columns": 2, "labelLimit": 170, "disable": not figure.has_legend}
    styled = figure.chart.configure(
        axis={**ink, **sizes, "gridColor": "#e8ecf0", "domainColor": "#aab4bf"},
        legend={**ink, **sizes, **legend},
        view={"stroke": None},
    )
    return "data:image/svg+xml;base64," + base64.b64encode(to_svg(styled).encode()).decode()
