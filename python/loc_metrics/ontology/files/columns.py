"""Annotation, prediction and information files: GAF, and the columns of text that CAFA uses."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.ontology.files.lines import LINE, Block, parse_blocks, refuse_lines
from loc_metrics.sources.layout import TextFormat, open_text
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.reader import blaming

EXPERIMENTAL_EVIDENCE = (
    *("EXP", "IDA", "IPI", "IMP", "IGI", "IEP"),
    *("HTP", "HDA", "HMP", "HGI", "HEP"),
    *("TAS", "IC"),
)
SUBMISSION_KEYWORDS = ("AUTHOR", "MODEL", "KEYWORDS", "ACCURACY", "END")
HEADINGS = ("term", "go_id", "go_term", "protein")
NUMBERS = ("score", "information")
GAF_FIELDS = {"protein": 1, "qualifier": 3, "term": 4, "evidence": 6, "assigned_by": 14}


def parse_columns(file: DataFile, form: TextFormat, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Blocks of the first columns. Tabs separate them or, in a line without any, spaces."""
    models = 0
    for block in parse_blocks(file, form.encoding, partial(_columns, form=form, names=names)):
        is_model_line = block[names[0]] == "MODEL"
        models += int(is_model_line.sum())
        if models > 1:
            raise InputError(f"{file.name}: it has several MODEL lines. Give each model a file.")
        yield block.filter(~is_model_line) if models else block


def parse_annotations(
    file: DataFile, form: TextFormat, evidence: str | Collection[str] | None
) -> Iterator[pl.DataFrame]:
    with blaming(file), open_text(file, form.encoding) as text:
        first = next((line for line in text if line.strip() and line[0] not in "!#"), "")
    if first.count("\t") < 6:
        return parse_columns(file, form, ("protein", "term"))
    codes = EXPERIMENTAL_EVIDENCE if evidence is None else evidence
    return parse_blocks(
        file, form.encoding, partial(_gaf, codes=[codes] if isinstance(codes, str) else codes)
    )


def _bare_columns(block: Block, names: Sequence[str]) -> pl.DataFrame | None:
    """Most blocks hold only values and tabs, which a CSV reader takes several times faster."""
    start = block.text[:200].decode(errors="ignore").lower() if block.number == 1 else ""
    if any(mark in block.text for mark in b' "#!') or any(word in start for word in HEADINGS):
        return None
    schema = {name: pl.Float64 if name in NUMBERS else pl.String for name in names}
    try:
        rows = pl.read_csv(block.text, has_header=False, separator="\t", schema=schema)
    except pl.exceptions.PolarsError:
        return None
    is_filled = not any(c.null_count() or (c.name in NUMBERS and c.is_nan().any()) for c in rows)
    return rows if is_filled and not rows[names[0]].is_in(SUBMISSION_KEYWORDS).any() else None


def _columns(block: Block, form: TextFormat, names: Sequence[str]) -> pl.DataFrame:
    if form.separator:
        block = Block(block.number, block.text.replace(form.separator.encode(), b"\t"))
    if (rows := _bare_columns(block, names)) is not None:
        return rows
    lines, text = block.lines(), LINE
    if b" " in block.text:
        text = (
            pl.when(LINE.str.contains("\t", literal=True))
            .then(LINE.str.strip_chars(" ").str.replace_all(" *\t *", "\t"))
            .otherwise(LINE.str.strip_chars().str.replace_all(" +", "\t"))
        )
    if b'"' in block.text:
        text = text.str.replace_all('"', "", literal=True)
    fields = text.str.split_exact("\t", len(names) - 1).struct.rename_fields(list(names))
    rows = lines.with_columns(fields.struct.unnest())
    first = pl.col(names[0])
    is_heading = pl.col("number") == 1
    is_heading &= pl.col("term").str.head(10).str.to_lowercase().is_in(HEADINGS).fill_null(False)
    if rows.head(1).select(is_heading).to_series().any():
        rows = rows.slice(1)
    is_keyword = first.is_in(SUBMISSION_KEYWORDS) | LINE.str.contains(r"^(AUTHOR|KEYWORDS) ")
    is_comment = first.str.starts_with("#") | first.str.starts_with("!")
    if form.decimal_comma:
        rows = rows.with_columns(pl.col(n).str.replace(",", ".") for n in names if n in NUMBERS)
    rows = rows.filter(~(is_keyword | is_comment) | (first == "MODEL")).with_columns(
        pl.col(name).cast(pl.Float64, strict=False).fill_nan(None)
        for name in names
        if name in NUMBERS
    )
    is_missing = pl.any_horizontal(
        pl.col(name).is_null() if name in NUMBERS else pl.col(name).fill_null("") == ""
        for name in names
    )
    expected = f"{', '.join(names)}, with tabs between unless separator= names another character"
    if names[-1] in NUMBERS:
        expected += ". For numbers such as 0,5 set decimal_comma="
    refuse_lines(rows, is_missing & (first != "MODEL"), expected)
    return rows.select(names)


def _gaf(block: Block, codes: Collection[str]) -> pl.DataFrame:
    fields = LINE.str.split_exact("\t", max(GAF_FIELDS.values())).struct
    rows = (
        block.lines()
        .filter(~LINE.str.starts_with("!"))
        .with_columns(
            fields[position].str.strip_chars().alias(name) for name, position in GAF_FIELDS.items()
        )
    )
    is_short = pl.col("assigned_by").is_null()
    is_blank = pl.any_horizontal(pl.col("protein", "term", "evidence") == "")
    refuse_lines(rows, is_short | is_blank, "the 15 to 17 tab-separated columns of GAF")
    rows = rows.filter(~pl.col("qualifier").str.contains(r"(?i)(^|\|)NOT($|\|)"))
    if "all" not in codes:
        rows = rows.filter(pl.col("evidence").is_in([code.upper() for code in codes]))
    return rows.select("protein", "term")
