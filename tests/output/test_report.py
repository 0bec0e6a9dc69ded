import html
import os
import shutil
import subprocess

import polars as pl
import pytest

import loc_metrics as lm
from engines import cli

LABEL = "</script><b>bold</b>"
SECTIONS = [
    "Summary",
    "Precision against coverage",
    "Macro ROC",
    "model: ngram",
    "Sensitivity to incomplete",
]


def write_report(folder, table, *flags):
    table.write_parquet(folder / "in.parquet")
    result = cli("report", folder / "in.parquet", "-o", folder / "report.html", "--seed", 1, *flags)
    assert result.exit_code == 0, result.stderr
    return (folder / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    table = lm.example(900).with_columns(pl.col("truth", "prediction").replace("Nucleus", LABEL))
    return write_report(
        tmp_path_factory.mktemp("report"),
        table.rename({"Nucleus": LABEL}),
        "--group-by",
        "model",
        "--title",
        LABEL,
    )


def test_the_page_is_whole_and_stands_alone(page):
    assert all(section in page for section in SECTIONS)
    row = lm.bootstrap(lm.example(900), group_by="model").filter(model="ngram", metric="accuracy")
    assert f"{row['estimate'].item():.3f} (0." in page
    assert html.escape(LABEL) in page
    assert not any(text in page for text in ("<b>", "<script", "http://", "https://"))


def test_in_a_browser_without_a_network(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    # The page allows no script, so a copy without that rule reports on its images.
    probe = "<script>onload = () => document.title = [...document.images].map(i => i.naturalWidth > 100)</script>"
    (tmp_path / "page.html").write_text(
        page.replace("Content-Security-Policy", "x") + probe, "utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    dom = subprocess.run(
        [
            browser,
            *(f"--{flag}" for flag in flags.split()),
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={tmp_path}/profile",
            (tmp_path / "page.html").as_uri(),
        ],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    assert f"<title>{','.join(['true'] * 12)}</title>" in dom
    assert "<td>&lt;/script&gt;&lt;b&gt;bold&lt;/b&gt;</td>" in dom
    assert "<b>" not in dom


def test_labels_alone_with_float_weights_and_an_unlabelled_group(tmp_path):
    table = pl.DataFrame(
        {"truth": [1, 2, None], "prediction": [1, 1, 1], "w": [0.5, 1, 1], "g": [None, None, 1]}
    )
    page = write_report(tmp_path, table, "--weight", "w", "--group-by", "g")
    assert "There are no intervals" in page
    assert "Macro ROC" not in page


def test_large_tables_are_drawn_at_thresholds(tmp_path, monkeypatch):
    monkeypatch.setattr("loc_metrics.output.report.MOST_EXACT_CURVE_SCORES", 10)
    assert write_report(tmp_path, lm.example(300), "--unit", "protein").count("<img") == 5
