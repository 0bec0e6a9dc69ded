"""CAFA's columns of text, which need no header: annotations, submissions, information and lists."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.ontology.files.lines import Lines, first_lines, parse_lines
from loc_metrics.ontology.layouts import PAIR
from loc_metrics.ontology.vocabulary import TWO_IDS
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.formats.base import Options

KEYWORD = r"^(?:[#!]|(?:AUTHOR|MODEL|KEYWORDS|ACCURACY|END)(?: |$))"
HEADINGS = ("term", "go_id", "go_term", "protein")
NUMBERS = ("score", "information")
# A term's id ends at a space, whereas a flat label may hold one.
SPACE_BESIDE_ID = r" [A-Za-z]+:\d+$|^[A-Za-z]+:\d+ "
SECTION = "section"
# In a file of annotations, a third column is not read, but it may show a mistake.
THIRD = "label"


def parse_columns(file: DataFile, options: Options, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Batches of the first columns. Tabs separate them or, in a line with too few, spaces too."""
    parse, models = partial(_columns, options=options, names=names), []
    for rows in parse_lines(file, options.encoding, parse):
        if SECTION in rows.columns:
            models += rows[SECTION].drop_nulls().to_list()
            rows = rows.filter(pl.col(SECTION).is_null())
        yield pl.DataFrame([rows[name] for name in (*names, THIRD) if name in rows.columns])
    if sum(line.startswith("MODEL") for line in models) > 1:
        rows = pl.concat(parse_lines(file, options.encoding, parse), how="diagonal")
        rows = rows.with_columns(part=pl.col(SECTION).is_not_null().cum_sum())
        parts = rows.filter(pl.col(SECTION).is_null()).partition_by("part")
        is_one_model = len(set(models)) == len({line.split()[0] for line in models})
        if not is_one_model or share_a_pair([part.select(names[:2]) for part in parts]):
            raise InputError(
                f"{file.name}: it has several MODEL lines, whose parts differ in author or model, "
                "or score the same pair. Give each model a file."
            )


def share_a_pair(tables: Sequence[pl.DataFrame] | Iterator[pl.DataFrame]) -> bool:
    hashes = pl.concat([pl.Series(dtype=pl.UInt64), *(t.hash_rows().unique() for t in tables)])
    return hashes.n_unique() < len(hashes)


def declared_model(file: DataFile, options: Options) -> str | None:
    """`Team_1` for a submission that begins with `AUTHOR Team` and `MODEL 1`."""
    lines = (
        line.replace(options.separator or "\t", " ").split()
        for line in first_lines(file, options.encoding)[:10]
    )
    declared = {words[0]: " ".join(words[1:]) for words in lines if words}
    author, model = declared.get("AUTHOR"), declared.get("MODEL")
    return f"{author}_{model}" if author and model else None


def _columns(lines: Lines, options: Options, names: Sequence[str]) -> pl.DataFrame:
    """With a `section` column for the AUTHOR and MODEL lines, if there are any."""
    text = lines.text.replace(b'"', b"")
    text = text.replace(options.separator.encode(), b"\t") if options.separator else text
    # Where single spaces are all that part the columns, the quick way of tabs serves too.
    if b"\t" not in text and not (b"  " in text or b"\n " in text or text.startswith(b" ")):
        text = text.replace(b" ", b"\t")
    # A single column takes a spare one, which a MODEL line's value may be in.
    read = [*names, "spare"] if len(names) == 1 else list(names)
    read += [THIRD] * (tuple(names) == PAIR)
    has_spaces = b" " in text
    numbers = () if has_spaces or options.decimal_comma else NUMBERS
    rows, first = Lines(lines.number, text).fields(read, numbers), pl.col(names[0])
    if has_spaces:
        rows = _parted_by_spaces(rows, names)
    heading = rows["term" if "term" in names else names[0]].first()
    if lines.number == 1 and str(heading).lower() in HEADINGS:
        rows = rows[1:]
    sections = None
    # A protein's lines mostly follow each other, so this tests far fewer values.
    starts = rows[names[0]].rle().struct.field("value")
    if starts.has_nulls() or starts.str.contains(KEYWORD).any():
        line = pl.concat_str(read, separator=" ", ignore_nulls=True).alias(SECTION)
        sections = rows.filter(first.str.contains("^(AUTHOR|MODEL)( |$)")).select("number", line)
        is_blank = pl.all_horizontal(pl.col(read).is_null())
        rows = rows.filter(~(is_blank | first.str.contains(KEYWORD).fill_null(False)))
    expected = f"{', '.join(names)}, with tabs between unless separator= names another character"
    for name in set(names).intersection(NUMBERS):
        number = pl.col(name).str.replace(",", ".") if options.decimal_comma else pl.col(name)
        if not numbers or rows[name].is_nan().any():
            rows = rows.with_columns(number.cast(pl.Float64, strict=False).fill_nan(None))
        expected += ". For numbers such as 0,5 set decimal_comma="
    if any(rows[name].has_nulls() for name in names):
        lines.refuse(rows, pl.any_horizontal(pl.col(names).is_null()), expected)
    if THIRD in read and rows[THIRD].null_count() < rows.height:
        term, third = (pl.col(name).str.extract(r"^[A-Za-z]+:", 0) for name in ("term", THIRD))
        one_cell = "one column of terms. Join several with commas, and set separators="
        lines.refuse(rows, term == third, one_cell)
    if sections is None or sections.is_empty():
        return rows
    return pl.concat([rows, sections], how="diagonal").sort("number")


def _parted_by_spaces(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    fields = pl.exclude("number").str.strip_chars(" ")
    rows = rows.with_columns(pl.when(fields != "").then(fields))
    text = pl.col(names)
    is_two_fields = text.str.contains(SPACE_BESIDE_ID) & ~text.str.contains(f"^[A-Za-z]*{TWO_IDS}")
    lacks_tabs = pl.any_horizontal(text.is_null() | is_two_fields)
    if len(names) == 1:
        lacks_tabs |= pl.col("spare").is_null()
    read = rows.columns[1:]
    line = pl.concat_str(read, separator=" ", ignore_nulls=True)
    words = rows.select(line.str.extract_all(r"\S+")).to_series()
    return rows.with_columns(
        pl.when(lacks_tabs)
        .then(words.list.get(i, null_on_oob=True))
        .otherwise(pl.col(name))
        .alias(name)
        for i, name in enumerate(read)
    )
