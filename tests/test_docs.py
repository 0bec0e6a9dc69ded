"""Every example in the manual runs, and prints what the `text` block after it shows."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import duckdb
import pytest

import loc_metrics as lm
from engines import takes_macros_under_over

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXAMPLES = {page.name: BLOCK.findall(page.read_text("utf-8")) for page in PAGES}


def run_shell(code):
    # The README's two commands begin by installing, which .ci/run does for real.
    code = re.sub(r"^python3 -m venv .*?install -q [^&]*&& (\S*pytest.*)?", "", code).replace(
        ".venv/bin/", ""
    )
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    subprocess.run(["bash", "-e", "-c", code], check=True, env=os.environ | {"PATH": path})


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples(page, tmp_path, monkeypatch, request):
    if page == "tutorial.md":
        monkeypatch.setenv(
            "LOC_METRICS_REFERENCE_DATA", str(request.getfixturevalue("reference").resolve())
        )
    monkeypatch.chdir(tmp_path)
    lm.example(3000).write_parquet("example.parquet")
    lm.install(connection := duckdb.connect())
    program, shown = "", ""
    for language, code in EXAMPLES[page]:
        assert language in ("python", "text", "sh", "sql")
        if language == "sh":
            run_shell(code)
        elif language == "sql":
            for statement in connection.extract_statements(code):
                if " OVER " not in statement.query or takes_macros_under_over():
                    connection.execute(statement).fetchall()
        program += code * (language == "python")
        shown += code * (language == "text")
    Path("page.py").write_text(program, "utf-8")
    printed = subprocess.check_output([sys.executable, "page.py"], encoding="utf-8")
    assert re.sub(" +\n", "\n", printed) == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
