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
from loc_metrics import catalog
from loc_metrics.interfaces.cli import main
from loc_metrics.measures.arguments import documentation

MEASURES = {declared.name: declared for declared in catalog.measures()}
MACROS = dict(
    connection()
    .sql(
        "SELECT function_name[5:], parameters FROM duckdb_functions() WHERE function_type = 'table_macro' AND NOT internal"
    )
    .fetchall()
)
WITHOUT_MACROS = {
    "cafa_forecast",
    "align",
    "bootstrap",
    "compare",
    "simulate_f1",
    "simulate_s2",
    "simulate_ranking",
    "cafa_benchmark",
    "naive_predictions",
    "slices",
    "weak_slices",
    "report",
}
# In SQL a CTE does the reshaping.
SHAPING = {
    "prefix",
    "scores",
    "positions",
    "threshold",
    "at_least_one",
    "scores_by_model",
    "logits",
}
RUNNING = {"executor", "storage_options", "arguments", "options"}
# What the first release's arguments were, in order. Later ones may only be added.
LABELS = "data truth prediction group_by labels weight"
CLASS_SCORES = "data truth scores group_by labels weight separators zero_division"
CAFA = "predictions truth ontology information group_by"
RELEASED = {
    "confusion_matrix": LABELS,
    "per_class": f"{LABELS} zero_division",
    "summary": f"{LABELS} zero_division",
    "multilabel_per_class": f"{LABELS} separators zero_division",
    "multilabel_summary": f"{LABELS} separators zero_division",
    "coverage_curve": "data truth prediction score thresholds group_by labels weight zero_division",
    "precision_at_coverage": "data truth prediction score coverage group_by labels weight zero_division",
    "auc": CLASS_SCORES,
    "auc_summary": CLASS_SCORES,
    "propagate": "annotations ontology group_by propagation",
    "cafa_summary": f"{CAFA} thresholds known terms max_terms propagation include_roots normalization",
    "expected_change": "data rho recall_ratio",
    "annotation_growth": "old new ontology information include_roots include_new_proteins",
}


def arguments_of(name):
    return [a for a in inspect.signature(getattr(lm, name)).parameters if a not in RUNNING]


@pytest.mark.parametrize("name", list(MEASURES))
def test_every_interface_has_the_functions_arguments(name):
    first, *others = arguments_of(name)
    for frame in (pl.DataFrame(), pl.LazyFrame()):
        method = inspect.signature(getattr(frame.loc_metrics, name))
        assert [a for a in method.parameters if a not in RUNNING] == others
    command = MEASURES[name].command or {"align": None, "report": name}.get(name, "simulate")
    if command:
        assert set(others) <= {option.name for option in main.get_command(None, command).params}
    assert (name in MACROS) != (name in WITHOUT_MACROS)
    if name in MACROS:
        assert {first, *others} - SHAPING <= set(MACROS[name]) <= {first, *others}


@pytest.mark.parametrize("name", list(RELEASED))
def test_positional_calls_of_released_macros_keep_their_meaning(name):
    released = RELEASED[name].split()
    assert MACROS[name][: len(released)] == released


@pytest.mark.parametrize("name", [n for n in lm.__all__ if inspect.isfunction(getattr(lm, n))])
def test_every_argument_is_explained(name):
    function = getattr(lm, name)
    assert list(documentation(function).arguments) == list(inspect.signature(function).parameters)


def test_a_frame_has_only_the_functions_that_take_one():
    assert set(dir(pl.DataFrame().loc_metrics)) == set(MEASURES)
    assert not hasattr(pl.DataFrame().loc_metrics, "read_obo")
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


LAYERS = "errors arithmetic formulas metrics catalog core counting sources measures classification scores ontology incompleteness analysis output interfaces __init__ __main__"


def test_folders_and_modules_import_one_way():
    root, imports = Path(lm.__file__).parent, {}
    for path in root.rglob("*.py"):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        )
        tree = ast.parse(path.read_text("utf-8"))
        tree.body = [
            n for n in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(n, "test", ast.Pass()))
        ]
        nodes = [n for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
        imports[name] = [(n.module, f"{n.module}.{alias.name}") for n in nodes for alias in n.names]
    graph = {
        name: {whole if whole in imports else module for module, whole in pairs} & imports.keys()
        for name, pairs in imports.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(imports)

    def layer(name):
        return LAYERS.split().index([*name.split("."), "__init__"][1])

    assert [(a, b) for a, used in graph.items() for b in used if layer(b) > layer(a)] == []
    assert len(list(root.glob("*.py"))) <= 8
