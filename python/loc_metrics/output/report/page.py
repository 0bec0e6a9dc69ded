"""What a report is made of, and its HTML.

Any of these texts may hold names that `wording.name` has marked. The page shows each such name in
its own direction, so that a right-to-left one does not reorder what stands around it.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from loc_metrics.errors import InputError, import_extra, listed
from loc_metrics.output.plot.data import Chart
from loc_metrics.output.plot.export import to_svg
from loc_metrics.output.report.wording import NAME_MARK

MOST_GROUPS = 50
# Two columns of legend entries fit under a chart if none is longer than this.
SHORT_NAME = 18


@dataclass(frozen=True)
class Finding:
    verdict: str
    evidence: str = ""


@dataclass(frozen=True)
class Entry:
    """A value in a table, with its interval or another detail below it. Only text may wrap."""

    text: str
    detail: str = ""
    is_best: bool = False
    is_text: bool = False


@dataclass(frozen=True)
class ReportTable:
    """Each row has a name and its entries. The first of the `headings` is that of the names.

    A folded table shows only its caption until the reader opens it.
    """

    caption: str
    headings: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Entry]]]
    is_folded: bool = False

    @property
    def has_details(self) -> bool:
        return any(entry.detail for _, entries in self.rows for entry in entries)


@dataclass(frozen=True)
class Figure:
    """A chart of one panel, so that a narrow page can put the panels below each other."""

    caption: str
    chart: Chart
    has_legend: bool = True
    is_folded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    findings: Sequence[Finding] = ()
    tables: Sequence[ReportTable] = ()
    figures: Sequence[Figure] = ()


def panel_figures(chart: Any, captions: Sequence[str]) -> list[Figure]:
    """A figure for each panel of a chart, in the order of the panels."""
    facet = chart.facet.to_dict()
    panel = chart.spec.properties(data=chart.data)
    return [
        Figure(caption, panel.transform_filter({"field": facet["field"], "equal": value}))
        for caption, value in zip(captions, facet["sort"], strict=True)
    ]


def require_few_groups(columns: Sequence[str], count: int, most: int = MOST_GROUPS) -> None:
    if count > most:
        raise InputError(
            f"A report holds {most} groups, but {listed(columns)} make at least {count:,}. "
            "Filter the rows first, or group by fewer columns."
        )


def render(title: str, facts: Sequence[str], sections: list[Section], notes: Sequence[str]) -> str:
    jinja = import_extra("jinja2", "plot").Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters.update(image=_image, phrases=lambda text: text.split(NAME_MARK))
    template = files("loc_metrics.output.report").joinpath("page.html").read_text("utf-8")
    page = jinja.from_string(template).render(
        title=title, facts=facts, sections=sections, notes=notes
    )
    return str(page)


def _image(figure: Figure) -> str:
    """As an image, a chart can run no script and share no ids with another."""
    ink = {"labelColor": "#44505e", "titleColor": "#44505e", "titleFontWeight": "normal"}
    sizes = {"labelFontSize": 12, "titleFontSize": 12}
    spec = figure.chart.to_dict(validate=False)
    values = (value for rows in spec["datasets"].values() for row in rows for value in row.values())
    is_short = all(len(value) <= SHORT_NAME for value in values if isinstance(value, str))
    legend = {"orient": "bottom", "columns": 2 if is_short else 1, "disable": not figure.has_legend}
    spec["config"] = {
        "axis": {**ink, **sizes, "gridColor": "#e8ecf0", "domainColor": "#aab4bf"},
        "legend": {**ink, **sizes, **legend, "layout": {"bottom": {"direction": "vertical"}}},
        "view": {"stroke": None},
    }
    return "data:image/svg+xml;base64," + base64.b64encode(to_svg(spec).encode()).decode()
