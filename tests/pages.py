"""Reports read back as their sentences and tables."""

import re
from html.parser import HTMLParser
from unittest.mock import patch

import loc_metrics as lm
from engines import cli


class Page(HTMLParser):
    """`tables[caption][row][heading]` is an entry's text. Of like captions, the first is kept."""

    def __init__(self, html):
        super().__init__()
        self.findings, self.sections, self.notes, self.figures, self.tables = [], [], [], [], {}
        self.words, self.facts, self.folded = "", "", []
        self.feed(html)
        self.said = " ".join(self.findings)

    def handle_starttag(self, tag, attributes):
        if tag in ("p", "h2", "li", "caption", "figcaption", "summary", "th", "td"):
            self.words, self.attributes = "", dict(attributes)

    def handle_data(self, data):
        self.words += data

    def handle_endtag(self, tag):
        words = " ".join(self.words.split())
        if tag == "caption":
            self.tables.setdefault(words, table := {})
            self.table = table
        elif tag == "th" and self.attributes["scope"] == "row":
            self.row = self.table.setdefault(words, {})
        elif tag == "td":
            self.row[self.attributes["data-heading"]] = words
        elif tag == "summary":
            self.folded.append(words)
        elif tag == "p" and not self.sections:
            self.facts = words
        elif tag == "p" and self.sections == ["Findings"]:
            self.findings.append(words)
        elif tag in ("h2", "li", "figcaption"):
            {"h2": self.sections, "li": self.notes, "figcaption": self.figures}[tag].append(words)


def command(folder, *arguments):
    result = cli(*arguments, "--resamples", 200, "--seed", 3, "-o", folder / "page.html")
    assert result.exit_code == 0, result.stderr
    return Page((folder / "page.html").read_text("utf-8"))


def told(result, value="estimate", **keys):
    """A row of `bootstrap` or `compare`, as a sentence has it."""
    row = result.filter(**keys).row(0, named=True)
    assert row["lower"] < row["upper"]
    return f"{row[value]:.3f} ({row['lower']:.3f} to {row['upper']:.3f})".replace("-", "−")


def entered(*arguments, **keys):
    return re.sub("[()]", "", told(*arguments, **keys))


def undrawn_report(data, *arguments, **options):
    """The page without its charts, which take most of the time."""
    with patch("loc_metrics.output.report.page._image", return_value=""):
        return Page(lm.report(data, *arguments, **{"resamples": 200, "seed": 3} | options))
