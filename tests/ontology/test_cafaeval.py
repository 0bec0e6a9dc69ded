"""Agreement with cafaeval, which is run and never copied."""

import numpy as np
import polars as pl
import pytest
from cafaeval.evaluation import cafa_eval

import loc_metrics as lm
from engines import ENGINES, assert_same

COLUMNS = {
    "cov": "coverage",
    "pr": "precision",
    "rc": "recall",
    "f": "f1",
    "pr_micro": "micro_precision",
    "rc_micro": "micro_recall",
    "f_micro": "micro_f1",
    "pr_w": "information_precision",
    "rc_w": "information_recall",
    "f_w": "information_f1",
    "mi_w": "misinformation",
    "ru_w": "remaining_uncertainty",
    "s_w": "s2",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Synthetic files: two namespaces of 40 terms, and 30 proteins, some without predictions."""
    folder, random = tmp_path_factory.mktemp("cafa"), np.random.default_rng(5)
    stanzas = [
        f"[Term]\nid: GO:{i}\nname: t\nnamespace: n{i % 2}\nalt_id: ALT:{i}\n"
        + "".join(
            f"is_a: GO:{p}\n" for p in set(random.choice(range(i % 2, i, 2), 2) if i > 1 else ())
        )
        for i in range(80)
    ]
    (folder / "go.obo").write_text("format-version: 1.2\n\n" + "\n".join(stanzas))
    (folder / "ia.tsv").write_text(
        "".join(f"GO:{i}\t{random.uniform(0.1, 3) * (i > 1)}\n" for i in range(80))
    )
    (folder / "truth.tsv").write_text(
        "".join(f"P{p}\tGO:{t}\n" for p in range(30) for t in random.integers(2, 80, 3))
    )
    (folder / "submissions").mkdir()
    (folder / "submissions/a.tsv").write_text(
        "".join(
            f"P{p}\t{random.choice(['GO', 'ALT'])}:{t}\t{random.integers(1, 100) / 100}\n"
            for p in range(4, 33)
            for t in random.integers(2, 80, 12)
        )
    )
    return folder


@pytest.mark.filterwarnings("ignore:::cafaeval")
@pytest.mark.parametrize("name", ["frame", "sql"])
@pytest.mark.parametrize("normalization", ["cafa", "pred", "gt"])
@pytest.mark.parametrize("propagation", ["max", "fill"])
@pytest.mark.parametrize("include_roots", [False, True])
def test_curves_agree(folder, name, normalization, propagation, include_roots):
    obo, submissions, truth, ia = (
        str(folder / n) for n in ("go.obo", "submissions", "truth.tsv", "ia.tsv")
    )
    theirs, _ = cafa_eval(
        obo,
        submissions,
        truth,
        ia=ia,
        no_orphans=not include_roots,
        norm=normalization,
        prop=propagation,
        n_cpu=1,
    )
    theirs = pl.from_pandas(theirs.reset_index()).rename({"ns": "namespace", "tau": "threshold"})
    ours = ENGINES[name](
        "cafa_curve",
        *(lm.read_predictions(submissions), lm.read_annotations(truth), lm.read_obo(obo)),
        information=lm.read_information(ia),
        thresholds=np.arange(0.01, 1, 0.01).tolist(),
        normalization=normalization,
        propagation=propagation,
        include_roots=include_roots,
    ).filter(pl.col("coverage") > 0)
    # Under "pred", cafaeval divides the uncertainty of all proteins by the number of predicted ones.
    columns = dict(list(COLUMNS.items())[: -2 if normalization == "pred" else None])
    expected = theirs.select("namespace", "threshold", **{v: k for k, v in columns.items()})
    assert expected.height > 190
    if normalization == "pred":
        over_all = lm.cafa_curve(
            submissions,
            truth,
            obo,
            information=ia,
            thresholds=ours["threshold"],
            propagation=propagation,
            include_roots=include_roots,
        )
        rescaled = over_all.filter(pl.col("coverage") > 0).select(
            ru_w=pl.col("remaining_uncertainty") / pl.col("coverage")
        )
        assert_same(rescaled, theirs.sort("namespace", "threshold").select("ru_w"))
    assert_same(ours.select(expected.columns), expected.sort("namespace", "threshold"))


@pytest.mark.filterwarnings("ignore:::cafaeval")
def test_the_kaggle_score_agrees(folder, tmp_path):
    """Scores lie between the thresholds, where both grids agree, and some are 0."""
    obo, truth, ia = (str(folder / name) for name in ("go.obo", "truth.tsv", "ia.tsv"))
    score = pl.col("score")
    rows = lm.read_predictions(folder / "submissions/a.tsv")
    rows = rows.with_columns(score=pl.when(score > 0.2).then(score / 10 + 0.0005).otherwise(0))
    rows.write_csv(tmp_path / "a.tsv", separator="\t", include_header=False)
    theirs, _ = cafa_eval(
        obo, str(tmp_path), truth, ia=ia, prop="fill", th_step=0.001, max_terms=500, n_cpu=1
    )
    options = {"propagation": "fill", "threshold_step": 0.001, "max_terms": 500}
    ours = lm.cafa_score(tmp_path, truth, obo, information=ia, include_roots=True, **options)
    assert ours["score"].item() == pytest.approx(theirs["f_w"].groupby("ns").max().mean())
