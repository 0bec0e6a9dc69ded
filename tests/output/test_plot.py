"""Charts are rendered, and their marks read back against the axes as a person would."""

from xml.etree import ElementTree

import altair as alt
import numpy as np
import polars as pl
import pytest
import vl_convert

import loc_metrics as lm
from engines import cli
from tables import calls

INHERITED = ["constructor", "constructor ", "__proto__", "toString", "valueOf", "hasOwnProperty"]
BINARY = pl.DataFrame({"truth": [1, 0, 1, 1, 0, 0, 0], "p": [0.9, 0.8, 0.7, 0.4, 0.4, 0.2, 0.1]})
CALLS = calls("aaaabb", "aaabba").with_columns(score=pl.Series([0.9, 0.7, 0.5, 0.3, 0.8, 0.6]))


def marks_in(node, role):
    for item in node.get("items", []):
        yield from [item] if item.get("role") == role else marks_in(item, role)


def text_of(item):
    """A long name has several lines."""
    return "".join(item["text"])


class Drawing:
    def __init__(self, chart):
        self.scene = vl_convert.vegalite_to_scenegraph(chart.to_dict())["scenegraph"]

    def marks(self, kind):
        """The items of each mark of this kind, such as the points of each line."""
        found = marks_in(self.scene, "mark")
        return [mark["items"] for mark in found if mark["marktype"] == kind and mark["items"]]

    def texts(self, role, within=None):
        return [text_of(i) for mark in marks_in(within or self.scene, role) for i in mark["items"]]

    def axes(self, side):
        axes = (mark["items"][0] for mark in marks_in(self.scene, "axis"))
        return [axis for axis in axes if axis["orient"] == side]

    def titles(self):
        """Of the x and y axes."""
        sides = (self.axes("bottom"), self.axes("left"))
        return tuple({t for a in side for t in self.texts("axis-title", a)}.pop() for side in sides)

    def ticks(self, coordinate):
        for axis in self.axes("bottom" if coordinate == "x" else "left"):
            for labels in marks_in(axis, "axis-label"):
                return {text_of(item): item[coordinate] for item in labels["items"]}

    def value(self, item, field):
        ticks = sorted(self.ticks(field[0]).items(), key=lambda tick: tick[1])
        values = [float(text.replace("−", "-")) for text, _ in ticks]
        return np.interp(item[field], [place for _, place in ticks], values)

    def name(self, place, coordinate):
        ticks = self.ticks(coordinate)
        return min(ticks, key=lambda text: abs(ticks[text] - place))

    def points(self, items):
        return np.array([[self.value(item, field) for field in "xy"] for item in items])

    def legend(self):
        """What each colour stands for."""
        symbols = [i for mark in marks_in(self.scene, "legend-symbol") for i in mark["items"]]
        colours = [i["fill"] if i["fill"] != "transparent" else i["stroke"] for i in symbols]
        return dict(zip(colours, self.texts("legend-label"), strict=True))

    def lines(self):
        """The solid ones."""
        return [line for line in self.marks("line") if "strokeDash" not in line[0]]


def near(points):
    """To within a pixel or so."""
    return pytest.approx(np.array(points, float), abs=0.005)


def test_roc_has_recall_over_the_false_positive_rate_from_corner_to_corner():
    drawing = Drawing(lm.plot.threshold_curve(lm.threshold_curve(BINARY, "truth", "p")))
    assert drawing.titles() == ("False positive rate", "Recall")
    chance, curve = drawing.marks("line")
    fpr, recall = [4, 4, 3, 2, 1, 1, 0, 0], [3, 3, 3, 3, 2, 1, 1, 0]
    assert drawing.points(curve) == near(np.c_[fpr, recall] / [4, 3])
    assert drawing.points(chance) == near([(1, 1), (0, 0)])


def test_pr_has_precision_over_recall_in_steps():
    drawing = Drawing(lm.plot.threshold_curve(lm.threshold_curve(BINARY, "truth", "p"), "pr"))
    assert drawing.titles() == ("Recall", "Precision")
    (curve,) = drawing.marks("line")
    expected = [(1, 3 / 7), (1, 3 / 6), (1, 3 / 5), (2 / 3, 2 / 3), (1 / 3, 1 / 2), (1 / 3, 1)]
    assert drawing.points(curve) == near(expected)
    assert curve[0]["interpolate"] == "step-after"


def test_macro_roc_has_a_line_for_each_group_in_its_legends_colour():
    table = pl.concat(
        [BINARY.with_columns(m=pl.lit("old")), BINARY[2:].with_columns(m=pl.lit("new"))]
    )
    result = lm.macro_roc_curve(
        table.rename({"m": "a.b[0]"}), scores="p", thresholds=[0.5], group_by="a.b[0]"
    )
    drawing = Drawing(lm.plot.macro_roc_curve(result.lazy()))
    assert drawing.titles() == ("Macro false positive rate", "Macro recall")
    assert drawing.texts("legend-title") == ["a.b[0]"]
    lines = {drawing.legend()[line[0]["stroke"]]: drawing.points(line) for line in drawing.lines()}
    assert lines["old"] == near([(1, 1), (1 / 4, 2 / 3), (0, 0)])
    assert lines["new"] == near([(1, 1), (0, 1 / 2), (0, 0)])


@pytest.mark.parametrize("name", ["coverage_curve", "precision_at_coverage"])
def test_coverage_has_a_panel_for_each_precision(name):
    result = getattr(lm, name)(CALLS)
    drawing = Drawing(getattr(lm.plot, name)(result))
    assert drawing.titles() == ("Coverage", "Precision")
    assert drawing.texts("title-text") == ["Micro precision", "Macro precision"]
    for line, metric in zip(drawing.lines(), ["micro_precision", "macro_precision"], strict=True):
        assert drawing.points(line) == near(result["coverage", metric].rows())


def test_reliability_has_the_observed_share_over_the_mean_score_with_its_bounds():
    result = lm.calibration_curve(BINARY, "truth", "p", bins=2)
    drawing = Drawing(lm.plot.calibration_curve(result))
    assert drawing.titles() == ("Predicted probability", "Observed share")
    (line,), (points,), (diagonal, bars) = map(drawing.marks, ["line", "symbol", "rule"])
    for items in (line, points):
        assert drawing.points(items) == near([(0.275, 1 / 4), (0.8, 2 / 3)])
    assert points[0]["size"] > points[1]["size"]
    ends = [[drawing.value(i, f) for f in ("x", "y", "y2")] for i in bars]
    assert ends == near(result["mean_score", "observed_lower", "observed_upper"].rows())
    assert [[drawing.value(i, f) for f in ("x", "y", "x2", "y2")] for i in diagonal] == near(
        [[0, 0, 1, 1]]
    )


def test_the_heat_map_has_the_truth_in_rows_and_shades_by_its_share():
    table = calls(["a", "a", "a", "b", "b", None], ["b", "b", "a", None, None, "a"])
    drawing = Drawing(lm.plot.confusion_matrix(lm.confusion_matrix(table)))
    assert drawing.titles() == ("Predicted", "True")
    (numbers,), (cells,) = drawing.marks("text"), drawing.marks("rect")
    found = [(drawing.name(i["y"], "y"), drawing.name(i["x"], "x"), i["text"]) for i in numbers]
    assert found == [("a", "a", "1"), ("a", "b", "2"), ("b", "(no call)", "2")]
    red = [int(cell["fill"][4:].split(",")[0]) for cell in cells]
    assert red[0] > red[1] > red[2]


@pytest.mark.parametrize("options", [{}, {"metrics": ["mcc", "fpr"]}])
def test_bars_reach_each_classs_value_in_each_metrics_panel(options):
    result = lm.per_class(calls("aaaabbc", "abbbacc"))
    drawing = Drawing(lm.plot.per_class(result, **options))
    metrics = options.get("metrics", ["precision", "recall", "f1"])
    assert drawing.texts("title-text") == metrics
    for metric, bars in zip(metrics, drawing.marks("rect"), strict=True):
        assert [drawing.name(bar["y"] + bar["height"] / 2, "y") for bar in bars] == list("abc")
        # One end is at 0.
        lengths = [drawing.value(bar, "x") + drawing.value(bar, "x2") for bar in bars]
        assert lengths == pytest.approx(result[metric].to_list(), abs=0.02)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("per_class", "rect"),
        ("confusion_matrix", "rect"),
        ("calibration_curve", "symbol"),
        ("threshold_curve", "line"),
        ("macro_roc_curve", "line"),
        ("coverage_curve", "symbol"),
    ],
)
def test_classes_and_groups_named_like_javascripts_properties_are_drawn(name, kind):
    def drawn(names):
        table = pl.DataFrame({"truth": names}).join(pl.DataFrame({"g": names}), how="cross")
        table = table.with_columns(
            *((pl.col("truth") == own).cast(float).alias(own) for own in names)
        )
        chart = getattr(lm.plot, name)(getattr(lm, name)(table, scores=names, group_by="g"))
        return sum(map(len, Drawing(chart).marks(kind)))

    assert drawn(INHERITED) == drawn(list("abcdef")) > 0


def test_thinning_keeps_the_area():
    table = lm.example(9000)
    scores = table.columns[5:]
    drawing = Drawing(lm.plot.macro_roc_curve(lm.macro_roc_curve(table, "truth", scores)))
    (line,) = drawing.lines()
    x, y = np.array([(point["x"] / 320, 1 - point["y"] / 320) for point in line[::-1]]).T
    assert len(line) < 700
    area = lm.auc_summary(table, "truth", scores)["macro_curve_auc"].item()
    assert np.trapezoid(y, x) == pytest.approx(area, abs=1e-4)
    assert alt.data_transformers.active == "default"


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(lm.InputError, match="kind= must be one of 'roc', 'pr'"):
        lm.plot.threshold_curve(lm.threshold_curve(BINARY, "truth", "p"), "det")
    with pytest.raises(lm.InputError, match="no column 'n'"):
        lm.plot.calibration_curve(lm.per_class(CALLS))
    many = pl.DataFrame({"truth": 1, "prediction": 1, "g": range(20_000)})
    with pytest.raises(lm.InputError, match="holds 60 panels, not 61"):
        lm.plot.confusion_matrix(lm.confusion_matrix(many[:61], group_by="g"))
    with pytest.raises(lm.InputError, match="holds 50,000 marks, not 60,000"):
        lm.plot.per_class(lm.per_class(many, group_by="g"))


@pytest.mark.parametrize(
    ("ending", "start"),
    [("png", b"\x89PNG"), ("svg", b"<svg"), ("pdf", b"%PDF"), ("html", b"<!doctype")],
)
def test_export_keeps_labels_as_text(tmp_path, ending, start):
    table = calls("ab", "ab").with_columns(pl.all().replace({"a": "</script><b>", "b": "\x00"}))
    lm.plot.save(
        lm.plot.confusion_matrix(lm.confusion_matrix(table)), path := tmp_path / f"chart.{ending}"
    )
    assert path.read_bytes().startswith(start)
    assert b"<script" not in path.read_bytes()
    assert b"</script><b>" not in path.read_bytes()


@pytest.mark.parametrize(
    ("command", "axes"),
    [
        ("threshold-curve", ["False positive rate", "Recall", "Recall", "Precision"]),
        ("calibration-curve", ["Observed share", "Predicted probability"]),
    ],
)
def test_the_commands_draw(tmp_path, command, axes):
    BINARY.write_csv(path := tmp_path / "scores.csv")
    assert cli(command, path, "--scores", "p", "--plot", tmp_path / "chart.svg").exit_code == 0
    titles = ElementTree.parse(tmp_path / "chart.svg").findall(
        ".//*[@class='mark-text role-axis-title']/*"
    )
    assert [title.text for title in titles] == axes


def test_the_commands_draw_the_figures_and_a_simulation(tmp_path):
    flags = ["--steps", 6, "--trials", 200, "--format", "svg"]
    cli("figures", tmp_path, *flags)
    drawn = sorted(path.name for path in tmp_path.iterdir())
    assert drawn == [f"figure-{number}.svg" for number in range(2, 7)]
    assert "synthetic" in (tmp_path / "figure-5.svg").read_text("utf-8")
    (growth := tmp_path / "growth.csv").write_text("added,added_information\n0,0.0\n4,3.0\n")
    cli("figures", tmp_path, *flags, "--growth", growth)
    assert "observed sizes (mean 1.5)" in (tmp_path / "figure-6.svg").read_text("utf-8")
    cli("simulate", "--new", 5, "--steps", 4, "--plot", tmp_path / "f1.svg")
    assert "Change in F1" in (tmp_path / "f1.svg").read_text("utf-8")


def test_a_chart_as_html_has_a_title_and_fits_a_phone(tmp_path):
    lm.plot.save(lm.plot.per_class(lm.per_class(CALLS)), path := tmp_path / "R&D.html")
    assert "<title>R&amp;D</title>" in path.read_text("utf-8")
    assert '<meta name="viewport"' in path.read_text("utf-8")


def test_a_large_heat_map_has_a_key_and_a_line_for_each_name():
    names = [f"class {number}" for number in range(77)]
    drawing = Drawing(lm.plot.confusion_matrix(lm.confusion_matrix(calls(names, names))))
    assert drawing.texts("legend-title") == ["Share of true class"]
    for coordinate in "xy":
        assert sorted(drawing.ticks(coordinate)) == sorted(names)
        assert np.diff(sorted(drawing.ticks(coordinate).values())).min() >= 13


def test_a_weak_slice_close_to_its_reference_shows_both_points():
    result = pl.DataFrame(
        {"slice": ["a", "b"], "n": 9, "estimate": [0.985, 0.1], "reference": 0.99}
    )
    rings, dots = Drawing(lm.plot.weak_slices(result)).marks("symbol")
    assert rings[0]["size"] > 2 * dots[0]["size"]
    _, dots = Drawing(lm.plot.weak_slices(result[0])).marks("symbol")
    assert dots[0]["x"] < 50


def test_slices_of_classes_get_a_panel_for_each_class():
    table = CALLS.with_columns(lot=pl.Series([1, 2] * 3))
    drawing = Drawing(lm.plot.slices(lm.slices(table, of=lm.per_class, by="lot")))
    assert drawing.texts("title-text") == ["label", "a", "b"]
    assert drawing.texts("axis-title")[0].startswith("f1")
