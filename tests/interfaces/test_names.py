"""The public names and arguments, on every interface that has them."""

import ast
import graphlib
import inspect
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import loc_metrics as lm
from engines import connection
from loc_metrics.interfaces.cli import main

LABELS = "data truth prediction group_by labels weight"
CLASS_SCORES = "data truth scores group_by labels weight"
CAFA = "predictions truth ontology information group_by known terms max_terms propagation include_roots"
EVERYWHERE = {
    "confusion_matrix": LABELS,
    "per_class": f"{LABELS} zero_division",
    "summary": f"{LABELS} zero_division",
    "multilabel_per_class": f"{LABELS} separators",
    "multilabel_summary": f"{LABELS} separators",
    "coverage_curve": f"{LABELS} score thresholds",
    "precision_at_coverage": f"{LABELS} score coverage",
    "coverage_at_precision": f"{LABELS} score precision",
    "coverage_summary": f"{LABELS} score",
    "threshold_curve": f"{CLASS_SCORES} thresholds",
    "macro_roc_curve": f"{CLASS_SCORES} thresholds",
    "auc": CLASS_SCORES,
    "auc_summary": CLASS_SCORES,
    "propagate": "annotations ontology propagation",
    "information_accretion": "annotations ontology base",
    "cafa_curve": f"{CAFA} thresholds normalization",
    "cafa_summary": f"{CAFA} thresholds normalization",
    "cafa_per_protein": f"{CAFA} threshold",
    "expected_change": "data rho recall_ratio",
    "annotation_growth": "old new ontology information",
    "observed_change": "predictions old new ontology threshold information",
}
WITHOUT_MACROS = {
    "simulate_f1": "data new recall_ratio trials seed",
    "simulate_s2": "data new odds_ratio trials seed",
    "bootstrap": "data of unit resamples level seed",
    "compare": "data model unit of",
    "simulate_ranking": "counts model unit new group_by recall_ratio trials seed",
}
COMMANDS = {
    "cafa_summary": "cafa",
    "annotation_growth": "growth",
    "simulate_f1": "simulate",
    "simulate_s2": "simulate",
}


@pytest.mark.parametrize("name", [*EVERYWHERE, *WITHOUT_MACROS])
def test_names_and_arguments(name):
    signature = inspect.signature(getattr(lm, name))
    arguments = [
        a
        for a in signature.parameters
        if a not in ("executor", "storage_options", "arguments", "options")
    ]
    assert set((EVERYWHERE | WITHOUT_MACROS)[name].split()) <= set(arguments)
    for frame in (pl.DataFrame(), pl.LazyFrame()):
        assert (
            list(inspect.signature(getattr(frame.loc_metrics, name)).parameters)
            == list(signature.parameters)[1:]
        )
    options = {
        option.name for option in main.commands[COMMANDS.get(name, name.replace("_", "-"))].params
    }
    assert set(arguments) - {"data", "counts"} <= options
    macros = (
        connection()
        .sql(f"SELECT parameters FROM duckdb_functions() WHERE function_name = 'loc_{name}'")
        .fetchall()
    )
    assert macros == ([(arguments,)] if name in EVERYWHERE else [])


def test_expressions_formulas_and_the_rest():
    metrics = ["accuracy", "recall", "precision", "specificity", "fpr", "f1", "mcc", "counts"]
    expected = dict.fromkeys(metrics, "prediction label average labels weight zero_division")
    expected |= dict.fromkeys(["roc_auc", "average_precision"], "score label weight zero_division")
    for name, arguments in expected.items():
        assert (
            list(inspect.signature(getattr(pl.col("a").loc_metrics, name)).parameters)
            == arguments.split()
        )
    assert {*metrics[1:-1], "fnr", "npv", "jaccard", "f_beta", "delta_f1", "delta_s2"} <= set(
        lm.arithmetic.FORMULAS
    )
    assert set(lm.__all__) == {*lm.catalog.HOMES, "InputError", "formulas"}
    assert all(getattr(lm, name).__doc__ for name in lm.__all__)
    assert issubclass(lm.InputError, ValueError)


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_importing_loads_no_other_engine():
    program = "import sys, polars; before = set(sys.modules); import loc_metrics; print(*set(sys.modules) - before)"
    loaded = {name.partition(".")[0] for name in run_python(program).stdout.split()}
    assert loaded - sys.stdlib_module_names == {"loc_metrics"}


@pytest.mark.parametrize(
    ("module", "program", "extra"),
    [
        ("altair", "import loc_metrics as lm; lm.plot", "plot"),
        (
            "altair",
            "from loc_metrics.interfaces.cli import main; main(['report', 'a.csv'])",
            "plot",
        ),
        (
            "distributed",
            "from loc_metrics.interfaces.cli import main; main(['summary', 'a.csv', '--scheduler', 'x'])",
            "dask",
        ),
    ],
)
def test_a_missing_extra_is_named(module, program, extra):
    assert (
        f'pip install ".[{extra}]"'
        in run_python(f"import sys; sys.modules[{module!r}] = None; {program}").stderr
    )


def test_modules_import_one_way():
    root, imports = Path(lm.__file__).parents[1], {}
    for path in (root / "loc_metrics").rglob("*.py"):
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        nodes = [
            n for n in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(n, ast.ImportFrom)
        ]
        imports[name] = [
            (node.module, f"{node.module}.{alias.name}") for node in nodes for alias in node.names
        ]
    graph = {
        name: {whole if whole in imports else module for module, whole in pairs} & imports.keys()
        for name, pairs in imports.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(imports)
    assert all(
        ".cli" in name or "__main__" in name
        for name, used in graph.items()
        if any(".cli" in u for u in used)
    )
    assert graph["loc_metrics.formulas"] == {"loc_metrics.arithmetic"}
