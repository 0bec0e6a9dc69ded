"""Tables for a paper, read back by a Markdown parser and, where it is installed, set by LaTeX."""

import shutil
import subprocess

import polars as pl
import pytest
from markdown_it import MarkdownIt

import loc_metrics as lm
from engines import cli
from loc_metrics.output.tables import format_table
from tables import calls

AWKWARD = [
    *("a|b", "*bold*", "_it_", "__init__", "snake_case", "`code`", "<b>x</b>", "[a](b)", "&amp;"),
    *("~~gone~~", "back\\slash", "\\input{x}", "50% & #1", "$x^2$", "[12]", "a--b", "007", "1e3"),
]
INTERVALS = pl.DataFrame(
    {
        "model": ["a", "a", "b", "b"],
        "metric": ["f1", "mcc"] * 2,
        "estimate": [0.8214, -0.01, 0.7, None],
        "lower": [0.8106, -0.2, None, None],
        "upper": [0.83, 0.1, None, None],
    }
)


def rendered(text):
    """The text of each cell as a reader sees it. Any markup in one is a fault."""
    rows = []
    for token in MarkdownIt("gfm-like", {"linkify": False}).parse(text):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            assert {child.type for child in token.children} <= {"text"}
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def test_intervals_get_a_column_for_each_metric():
    assert rendered(format_table(INTERVALS.lazy())) == [
        ["model", "f1", "mcc"],
        ["a", "0.821 (0.811–0.830)", "−0.010 (−0.200 to 0.100)"],
        ["b", "0.700", "–"],
    ]
    over_runs = INTERVALS[0].drop("model").with_columns(std=0.0052)
    assert rendered(format_table(over_runs, digits=2)) == [["f1"], ["0.82 ± 0.01"]]


def test_a_real_result_of_bootstrap_keeps_its_keys():
    result = lm.bootstrap(calls("aaabb", "aabbb"), of=lm.per_class, seed=0)
    headings, *rows = rendered(format_table(result))
    lower, upper = result.filter(label="a", metric="recall")["lower", "upper"].row(0)
    assert headings[:2] == ["label", "recall"]
    assert [rows[0][:2], rows[1][0]] == [["a", f"0.667 ({lower:.3f}–{upper:.3f})"], "b"]


def test_groups_thresholds_and_p_values_are_not_rounded_away():
    result = pl.DataFrame(
        {
            "rate": [0.0001, 0.00025],
            "threshold": [2 / 3, 0.5],
            "f1": 0.8125,
            "p_value": [1e-9, 0.04],
        }
    )
    assert rendered(format_table(result))[1:] == [
        ["0.0001", "0.6666666666666666", "0.812", "< 0.001"],
        ["0.00025", "0.5", "0.812", "0.040"],
    ]


def test_text_stays_text_in_markdown():
    result = pl.DataFrame({"*a|b*": [*AWKWARD, "two\nlines"]})
    assert rendered(format_table(result)) == [["*a|b*"], *([t] for t in AWKWARD), ["two\\nlines"]]
    assert rendered(format_table(result.clear())) == [["*a|b*"]]


def test_text_stays_text_in_latex(tmp_path):
    text = format_table(pl.DataFrame({"macro_f1": AWKWARD, "mcc": -0.5}), "latex")
    cells = [line.split(" & ")[0].strip() for line in text.splitlines()]
    expected = [r"macro\_f1", r"a\textbar{}b", r"50\% \& \#1", "{}[12]", "{}*bold*", "a-{}-b"]
    assert set(expected) <= set(cells)
    assert r"\input" not in text
    assert "$-$0.500" in text
    if shutil.which("pdflatex"):
        body = text + format_table(INTERVALS, "latex")
        source = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
        (tmp_path / "paper.tex").write_text(source % body, "utf-8")
        flags = ["-halt-on-error", "-interaction=batchmode", "-no-shell-escape"]
        subprocess.run(["pdflatex", *flags, "paper.tex"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("ending", "style"), [("md", "markdown"), ("tex", "latex")])
def test_the_command_writes_them(tmp_path, ending, style):
    (table := calls("aab", "abb")).write_csv(path := tmp_path / "calls.csv")
    assert cli("per-class", path, "-o", tmp_path / f"t.{ending}").exit_code == 0
    assert (tmp_path / f"t.{ending}").read_text("utf-8") == format_table(lm.per_class(table), style)


@pytest.mark.parametrize(
    ("result", "options", "message"),
    [
        (INTERVALS, {"format": "html"}, "format= must be one of"),
        (INTERVALS, {"digits": -1}, "digits= takes"),
        (INTERVALS.drop("model"), {}, "Two rows give 'f1'"),
        (pl.DataFrame({"n": range(1_000_001)}), {}, "holds 1,000,000 cells"),
    ],
)
def test_refusals(result, options, message):
    with pytest.raises(lm.InputError, match=message):
        format_table(result, **options)
