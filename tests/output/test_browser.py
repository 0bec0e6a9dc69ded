"""Each kind of page in headless Chromium, with long and right-to-left names."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import loc_metrics as lm

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed"),
    pytest.mark.xdist_group("browser"),
]

WIDTHS = (360, 1280)
MODELS = [f"a_very_long_experiment_name_with_all_of_its_settings_model_{n}" for n in (1, 2)]
MIXED = "خطأ 404 في API!"
CLASSES = ["شكوى", "استفسار", MIXED, "Endoplasmic reticulum membrane, on the side of the cytosol"]
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"

# It opens what is folded, and puts each chart's SVG in place of its image, to measure the names.
MEASURE = """
function measure(page) {
  page.querySelectorAll("details").forEach(part => part.open = true);
  const root = page.documentElement, box = node => node.getBoundingClientRect();
  const sticksOut = (a, b) => a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  const found = {scroll: root.scrollWidth - root.clientWidth, cut: [], overlapping: [], drawn: [], backwards: []};
  found.broken = [...page.images].filter(image => !image.naturalWidth).length;
  for (const cell of page.querySelectorAll("th, td, caption, figcaption, p, li, h1"))
    if (cell.scrollWidth > cell.clientWidth + 1) found.cut.push(cell.textContent);
  // With the last row of a folded table at the top of the window, its headings are still there.
  const folded = page.querySelector("details table");
  if (folded) {
    folded.rows[folded.rows.length - 1].scrollIntoView();
    found.headings = box(folded.querySelector("thead th")).top;
  }
  for (const image of [...page.images]) {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), letter => letter.charCodeAt(0));
    image.outerHTML = new TextDecoder().decode(bytes);
  }
  for (const text of page.querySelectorAll("svg text")) {
    found.drawn.push(text.textContent);
    if (text.textContent && sticksOut(box(text), box(text.closest("svg")))) found.cut.push(text.textContent);
  }
  for (const axis of page.querySelectorAll(".role-axis-label")) {
    const upright = [...axis.children].filter(t => t.getAttribute("opacity") != "0" && !/rotate\\((320|-40)/.test(t.getAttribute("transform")));
    upright.slice(1).forEach((text, i) => {
      const a = box(upright[i]), b = box(text);
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2) found.overlapping.push(text.textContent);
    });
  }
  // A right-to-left name begins at the right, even if it ends in Latin letters.
  const walker = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, start = node.data.indexOf(MIXED);
    if (start < 0) continue;
    const [first, last] = [start, start + MIXED.length - 2].map(at => {
      const range = page.createRange(); range.setStart(node, at); range.setEnd(node, at + 1); return box(range);
    });
    if (first.width && Math.abs(first.top - last.top) < 3) found.backwards.push(first.left < last.left);
  }
  return found;
}
onload = () => document.querySelector("output").textContent = JSON.stringify(
  Object.fromEntries([...document.querySelectorAll("iframe")].map(f => [f.name, measure(f.contentDocument)])));
"""


def scored_rows(classes, rows=400, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(0, len(classes), rows)
    shared = {"id": range(rows), "truth": np.array(classes)[truth]}
    shared["البلد"] = random.choice(["مصر", MIXED], rows)
    frames = []
    for model, skill in zip(MODELS, (3, 2), strict=True):
        is_known = (shared["البلد"] == "مصر") | (skill == 2)
        logits = random.normal(np.eye(len(classes))[truth] * skill * is_known[:, None])
        scores = dict(zip(classes, softmax(logits, axis=1).T, strict=True))
        frames.append(pl.DataFrame({"model": model, **shared, **scores}))
    return pl.concat(frames)


def cafa_tables():
    random = np.random.default_rng(0)
    terms = [f"GO:000000{number}" for number in range(4)]
    ontology = pl.DataFrame(
        {"term": ["GO:1", *terms], "parent": [None] + ["GO:1"] * 4, "name": ["root", *CLASSES]}
    )
    ontology = ontology.with_columns(namespace=pl.lit("cellular_component"), live_term="term")
    pairs = pl.DataFrame({"protein": range(60)}).join(pl.DataFrame({"term": terms}), how="cross")
    is_true = random.random(240) < 0.4
    predictions = pl.concat(
        pairs.with_columns(model=pl.lit(model), score=expit(random.normal(skill * is_true)))
        for model, skill in zip([*MODELS, MIXED], (2, 1, 0.5), strict=True)
    )
    return predictions, pairs.filter(is_true), ontology


def write_pages(folder):
    options = {"model": "model", "unit": "id", "resamples": 50, "title": MODELS[0]}
    rows = scored_rows(CLASSES)
    many = [MIXED, *(f"{CLASSES[3]} {number}" for number in range(29))]
    predicted = scored_rows(many).with_columns(lm.top_label(many)).drop(many)
    sets = rows.with_columns(pl.concat_list("truth"))
    information = pl.DataFrame({"term": cafa_tables()[2]["term"], "information": 1.0})
    pages = {
        "classes": lm.report(rows, by="البلد", **options),
        "many": lm.report(predicted, group_by="البلد", **options),
        "binary": lm.report(scored_rows(CLASSES[2:]), by="البلد", **options),
        "sets": lm.report(sets, scores=CLASSES, **options),
        "cafa": lm.cafa_report(*cafa_tables(), information=information, resamples=50),
    }
    for kind, page in pages.items():
        (folder / f"{kind}.html").write_text(page, "utf-8")
    chart = lm.plot.per_class(lm.per_class(rows, scores=CLASSES, group_by="model"))
    lm.plot.save(chart, folder / "chart.html")


KINDS = ("classes", "many", "binary", "sets", "cafa", "chart")


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    write_pages(folder := tmp_path_factory.mktemp("pages"))
    frames = (
        f"<iframe name={k}{w} src={k}.html width={w}></iframe>" for k in KINDS for w in WIDTHS
    )
    script = f"<script>const MIXED = {json.dumps(MIXED)};{MEASURE}</script>"
    (folder / "frames.html").write_text(
        f"<!doctype html><output></output>{''.join(frames)}{script}"
    )
    flags = [*FLAGS.split(), "allow-file-access-from-files", "dump-dom", "hide-scrollbars"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND", f"user-data-dir={folder}/profile"]
    flags += ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [BROWSER, *(f"--{flag}" for flag in flags), (folder / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True)
    return json.loads(html.unescape(re.search("<output>(.*)</output>", dom.stdout)[1]))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_scrolls_sideways_and_no_name_is_cut(measured, kind, width):
    found = measured[f"{kind}{width}"]
    assert (found["scroll"], found["broken"]) == (0, 0)
    assert found["cut"] == found["overlapping"] == []
    assert not any("…" in text for text in found["drawn"])
    assert all(any(model in text for text in found["drawn"]) for model in MODELS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_right_to_left_name_reads_from_the_right(measured, kind):
    assert set(measured[f"{kind}1280"]["backwards"]) == {False}


def test_the_headings_of_a_long_table_stick(measured):
    assert measured["many1280"]["headings"] == pytest.approx(0, abs=1)
