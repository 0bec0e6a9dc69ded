"""GAF 2.x files."""

from collections.abc import Collection
from functools import partial

import polars as pl

from loc_metrics.errors import InputError, listed
from loc_metrics.ontology.files.lines import Lines, first_lines, parse_lines
from loc_metrics.sources.data_file import DataFile

EXPERIMENTAL_EVIDENCE = (
    *("EXP", "IDA", "IPI", "IMP", "IGI", "IEP"),
    *("HTP", "HDA", "HMP", "HGI", "HEP"),
    *("TAS", "IC"),
)
FIELDS = (
    *("database", "protein", "symbol", "qualifier", "term", "reference", "evidence", "with"),
    *("aspect", "name", "synonym", "type", "taxon", "date", "assigned_by"),
)


def is_gaf(file: DataFile, encoding: str | None) -> bool:
    lines = first_lines(file, encoding)
    rows = (line for line in lines if line.strip() and line[0] not in "!#")
    return lines[0].startswith("!gaf-version") or next(rows, "").count("\t") >= 6


def parse_gaf(
    files: list[DataFile], encoding: str | None, evidence: str | Collection[str] | None
) -> pl.DataFrame:
    codes = EXPERIMENTAL_EVIDENCE if evidence is None else evidence
    parse = partial(_rows, codes=[codes] if isinstance(codes, str) else codes)
    rows = pl.concat(batch for file in files for batch in parse_lines(file, encoding, parse))
    if rows["database"].n_unique() > 1:
        ids = rows.select("protein", "database").unique().sort(pl.all())
        for protein in ids.filter(pl.col("protein").is_duplicated())["protein"][:1]:
            databases = ids.filter(protein=protein)["database"].to_list()
            raise InputError(
                f"{files[0].name}: the id {protein!r} occurs under the databases "
                f"{listed(databases)}, and may be two proteins. Put the database before the ids "
                "in the second column, and in the predictions, or keep one database's rows."
            )
    return rows.drop("database")


def _rows(lines: Lines, codes: Collection[str]) -> pl.DataFrame:
    used = ("database", "protein", "qualifier", "term", "evidence", "assigned_by")
    rows = lines.fields(FIELDS).select("number", pl.col(used).fill_null("").str.strip_chars())
    rows = rows.filter(
        ~pl.col("database").str.starts_with("!"), pl.any_horizontal(pl.col(used) != "")
    )
    is_short = pl.any_horizontal(pl.col("protein", "term", "evidence", "assigned_by") == "")
    lines.refuse(rows, is_short, "the 15 to 17 tab-separated columns of GAF")
    rows = rows.filter(~pl.col("qualifier").str.contains(r"(?i)(^|\|)NOT($|\|)"))
    if "all" not in codes:
        rows = rows.filter(pl.col("evidence").is_in([code.upper() for code in codes]))
    return rows.select("database", "protein", "term")
