"""Sphinx settings. The reference is made from the docstrings and from the installed macros."""

import re
from importlib.metadata import version as installed
from itertools import groupby

import duckdb

import loc_metrics as lm
from loc_metrics.interfaces.cli import JOBS

project, release = "loc-metrics", installed("loc-metrics")
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
toc_object_entries_show_parents = "hide"
html_theme_options = {"page_width": "1100px", "sidebar_width": "280px"}


def functions():
    def job(name):
        folder = getattr(lm, name).__module__.split(".")[1]
        return list(JOBS).index(folder if folder in JOBS else "")

    names = [name for name in lm.__all__ if name not in ("formulas", "InputError")]
    for place, functions in groupby(sorted(names, key=job), job):
        title = list(JOBS.values())[place]
        yield f"{title}\n{'-' * len(title)}"
        yield from (f".. autofunction:: loc_metrics.{name}" for name in functions)


def macros():
    lm.install(connection := duckdb.connect())
    listed = connection.execute(
        r"""SELECT function_name, parameters, comment FROM duckdb_functions()
            WHERE regexp_matches(function_name, '^loc_[a-z]') ORDER BY function_type DESC, 1"""
    )
    for name, parameters, comment in listed.fetchall():
        twin = name.removeprefix("loc_")
        link = f" Its arguments are those of :func:`loc_metrics.{twin}`." * (twin in lm.__all__)
        text = re.sub(r"([*|_])", r"\\\1", comment)
        yield f".. function:: {name}({', '.join(parameters)})\n\n   {text}{link}"


def setup(app):
    def fill(_, page, source):
        for listing in (functions, macros):
            source[0] = source[0].replace(f".. all {listing.__name__}", "\n\n".join(listing()))

    app.connect("source-read", fill)
