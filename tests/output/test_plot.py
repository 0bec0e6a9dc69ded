from xml.etree import ElementTree

import altair as alt
import polars as pl
import pytest

import loc_metrics as lm
from engines import cli
from loc_metrics.output.plot.export import to_svg
from tables import calls

TABLE = lm.example(9000).rename({"model": "a.b[0]"})
BY, SCORES = {"group_by": "a.b[0]"}, TABLE.columns[5:]
TRUE = TABLE.select("protein", term="truth").drop_nulls()
PREDICTED = TABLE.select("protein", "score", term="prediction", model="a.b[0]").drop_nulls()


def cafa():
    return lm.cafa_curve(
        PREDICTED, TRUE, None, information=lm.information_accretion(TRUE, None), thresholds="exact"
    )


CHARTS = {
    "confusion": (lambda: lm.plot.confusion_matrix(lm.confusion_matrix(TABLE, **BY)), "(no call)"),
    "bars": (lambda: lm.plot.per_class(lm.per_class(TABLE.lazy(), **BY)), "Peroxisome"),
    "coverage": (lambda: lm.plot.coverage_curve(lm.coverage_curve(TABLE, **BY)), "a.b[0]"),
    "targets": (
        lambda: lm.plot.precision_at_coverage(lm.precision_at_coverage(TABLE)),
        "Macro precision",
    ),
    "roc": (
        lambda: lm.plot.threshold_curve(lm.threshold_curve(TABLE, "truth", SCORES, **BY)),
        "False positive rate",
    ),
    "pr": (
        lambda: lm.plot.threshold_curve(lm.threshold_curve(TABLE, "truth", SCORES), "pr"),
        "Precision",
    ),
    "macro roc": (
        lambda: lm.plot.macro_roc_curve(lm.macro_roc_curve(TABLE, "truth", SCORES, **BY)),
        "transformer",
    ),
    "cafa": (lambda: lm.plot.cafa_curve(cafa()), "Fmax 0.8"),
    "ru-mi": (lambda: lm.plot.cafa_curve(cafa(), "ru-mi"), "Smin 0."),
    "growth": (
        lambda: lm.plot.annotation_growth(lm.annotation_growth(TRUE, PREDICTED, None)),
        "Terms added",
    ),
    "expected": (
        lambda: lm.plot.expected_change(lm.expected_change(lm.per_class(TABLE), [0.1, 1])),
        "ρ = 0.1",
    ),
    "f1": (
        lambda: lm.plot.simulate_f1(lm.simulate_f1(lm.f1_grid(steps=5), 50), True),
        "Relative change in F1",
    ),
    "s2": (lambda: lm.plot.simulate_s2(lm.simulate_s2(lm.s2_grid(9, 5), 3)), "Misinformation"),
    "bootstrap": (lambda: lm.plot.bootstrap(lm.bootstrap(TABLE, **BY)), "macro_f1"),
    "compare": (
        lambda: lm.plot.compare(lm.compare(TABLE, model="a.b[0]", unit="protein")),
        "baseline − ngram",
    ),
    "ranking": (
        lambda: lm.plot.simulate_ranking(
            lm.simulate_ranking(
                lm.cafa_per_protein(PREDICTED, TRUE, None, threshold=0.1), new=0, trials=5
            )
        ),
        "transformer (best in 100%)",
    ),
}


def text_of(chart):
    return " ".join(ElementTree.fromstring(to_svg(chart)).itertext())


def rows_of(chart):
    (rows,) = chart.to_dict()["datasets"].values()
    return rows


@pytest.mark.parametrize("name", list(CHARTS))
def test_a_chart_is_valid_and_says_what_it_shows(name):
    draw, expected = CHARTS[name]
    chart = draw()
    assert 0 < len(rows_of(chart)) <= 5000
    assert expected in text_of(chart)
    assert alt.data_transformers.active == "default"


def test_thinning_keeps_the_area_and_the_optimum():
    chart = lm.plot.macro_roc_curve(lm.macro_roc_curve(TABLE, "truth", SCORES))
    drawn = pl.DataFrame(rows_of(chart), infer_schema_length=None).sort("step")
    area = -drawn.select(
        (pl.col("macro_fpr").diff() * pl.col("macro_recall").rolling_mean(2)).sum()
    ).item()
    assert drawn.height < 700
    assert area == pytest.approx(
        lm.auc_summary(TABLE, "truth", SCORES)["macro_curve_auc"].item(), abs=1e-4
    )
    marked = [row["f1"] for row in rows_of(lm.plot.cafa_curve(cafa())) if row["is_best"]]
    assert marked == lm.cafa_summary(PREDICTED, TRUE, None, thresholds="exact")["fmax"].to_list()


def test_a_heat_map_is_centred_on_zero_and_leaves_infeasible_cells_blank():
    result = lm.expected_change(lm.f1_grid(steps=10), rho=1)
    chart = lm.plot.expected_change(result)
    low, high = chart.to_dict()["spec"]["encoding"]["color"]["scale"]["domain"]
    assert -low == high == result["delta_f1"].max()
    assert len(rows_of(chart)) == result["feasible"].sum() < result.height


@pytest.mark.parametrize(
    ("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<svg"), ("html", b"<!doctype")]
)
def test_export_keeps_labels_as_text(tmp_path, ending, start):
    table = calls("ab", "ab").with_columns(pl.all().replace({"a": "</script><b>", "b": "\x00"}))
    lm.plot.save(
        lm.plot.confusion_matrix(lm.confusion_matrix(table)), path := tmp_path / f"chart.{ending}"
    )
    assert path.read_bytes().startswith(start)
    assert b"<script" not in path.read_bytes()
    assert b"</script><b>" not in path.read_bytes()


def test_the_commands_draw(tmp_path):
    cli("figures", tmp_path, "--steps", 6, "--trials", 200, "--format", "svg")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"figure-{n}.svg" for n in range(2, 7)
    ]
    assert "synthetic" in (tmp_path / "figure-5.svg").read_text("utf-8")
    pl.DataFrame({"added": [0, 4], "added_information": [0.0, 3.0]}).write_csv(
        tmp_path / "growth.csv"
    )
    cli(
        "figures",
        tmp_path,
        "--steps",
        6,
        "--trials",
        200,
        "--format",
        "svg",
        "--growth",
        tmp_path / "growth.csv",
    )
    assert "observed sizes (mean 1.5)" in (tmp_path / "figure-6.svg").read_text("utf-8")
    cli("simulate", "--new", 5, "--steps", 4, "--plot", tmp_path / "f1.svg")
    assert "Change in F1" in (tmp_path / "f1.svg").read_text("utf-8")
