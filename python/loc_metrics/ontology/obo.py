"""OBO 1.2 and 1.4 files."""

from collections import defaultdict

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.ontology.lines import LINE, parse_lines, refuse_lines
from loc_metrics.sources.locations import DataFile
from loc_metrics.sources.reader import blaming

TAGS = (
    "id",
    "namespace",
    "default-namespace",
    "is_a",
    "relationship",
    "alt_id",
    "replaced_by",
    "is_obsolete",
)
PART_OF = ("part_of", "BFO:0000050")
TAG, VALUE = pl.col("tag"), pl.col("value")


def parse_obo(file: DataFile, encoding: str | None) -> pl.DataFrame:
    clauses = pl.concat(parse_lines(file, encoding, _clauses)).with_columns(
        stanza=TAG.str.starts_with("[").cum_sum(),
        kind=pl.when(TAG.str.starts_with("[")).then(TAG).forward_fill(),
    )
    default = clauses.filter(pl.col("stanza") == 0, TAG == "default-namespace")["value"].first()
    clauses = clauses.filter(pl.col("kind") == "[Term]")
    with blaming(file):
        if clauses.is_empty():
            raise InputError("there is no [Term] stanza. Is it an OBO file?")
        ids = (TAG == "id").sum().over("stanza")
        refuse_lines(clauses, (TAG == "[Term]") & (ids != 1), "one id in the stanza")
    named = clauses.filter(TAG == "id").select("stanza", term=VALUE)
    clauses = clauses.join(named, on="stanza", maintain_order="left")

    def pairs(chosen: pl.Expr, name: str) -> pl.DataFrame:
        return clauses.filter(chosen).select("term", VALUE.alias(name))

    obsolete = pairs((TAG == "is_obsolete") & (VALUE == "true"), "flag")
    live = (
        named.select(pl.col("term").unique())
        .join(obsolete, on="term", how="anti")
        .join(pairs(TAG == "namespace", "namespace").unique("term", keep="first"), "term", "left")
        .with_columns(pl.col("namespace").fill_null(pl.lit(default, pl.String)), live_term="term")
    )
    retired = _retired(
        set(live["term"]),
        obsolete["term"].to_list(),
        pairs(TAG == "alt_id", "old").select("old", "term").rows(),
        pairs(TAG == "replaced_by", "new").rows(),
    ).join(live.select("live_term", "namespace"), on="live_term", how="left")
    every = pl.concat([live, retired], how="diagonal")
    edges = (
        pairs(TAG.is_in(["is_a", "relationship"]), "named_parent")
        .join(live, on="term")
        .join(
            every.select("namespace", named_parent="term", parent="live_term"),
            on=["named_parent", "namespace"],
            nulls_equal=True,
        )
        .select("term", "parent")
        .drop_nulls()
        .unique()
    )
    table = every.join(edges, on="term", how="left")
    return table.select("term", "parent", "namespace", "live_term").sort(pl.all())


def _clauses(lines: pl.DataFrame) -> pl.DataFrame:
    """The stanza headings and the clauses that matter, without comments and qualifiers."""
    continues = LINE.shift(fill_value="").str.contains(r"(^|[^\\])(\\\\)*\\$")
    text = LINE.str.strip_chars()
    parts = text.str.splitn(":", 2).struct
    lines = lines.filter(~continues, ~text.str.starts_with("!")).with_columns(
        tag=pl.when(text.str.starts_with("["))
        .then(text.str.extract(r"^(\[\w+\])\s*(!.*)?$"))
        .when(parts[1].is_not_null())
        .then(parts[0].str.strip_chars_end()),
        value=parts[1],
    )
    refuse_lines(lines, TAG.is_null(), "'tag: value' or a heading such as [Term]")
    is_heading, is_relationship = TAG.str.starts_with("["), TAG == "relationship"
    word = r"((?:\\.|[^\s!{\\])+)"
    words = VALUE.str.extract_groups(rf"^\s*{word}(?:\s+{word})?").struct
    lines = lines.filter(is_heading | TAG.is_in(TAGS)).with_columns(
        relation=pl.when(is_relationship).then(words[0]),
        value=pl.when(is_relationship).then(words[1]).otherwise(words[0]),
    )
    refuse_lines(lines, ~is_heading & VALUE.is_null(), "a value after the tag")
    refuse_lines(lines, (TAG == "is_obsolete") & ~VALUE.is_in(["true", "false"]), "true or false")
    return lines.filter(~is_relationship | pl.col("relation").is_in(PART_OF)).with_columns(
        VALUE.str.replace_all(r"\\(.)", "$1")
    )


def _retired(
    live: set[str],
    obsolete: list[str],
    alternatives: list[tuple[str, ...]],
    replacements: list[tuple[str, ...]],
) -> pl.DataFrame:
    """Each retired id with the live terms that it leads to, or with null."""
    successors: defaultdict[str, set[str]] = defaultdict(set, {term: set() for term in obsolete})
    for old, new in alternatives + replacements:
        if old not in live:
            successors[old].add(new)
    rows: list[tuple[str, str | None]] = []
    for term, following in successors.items():
        reached: set[str] = set()
        while following := following - reached:
            reached |= following
            following = {later for step in following for later in successors.get(step, ())}
        rows += [(term, successor) for successor in reached & live] or [(term, None)]
    return pl.DataFrame(rows, {"term": pl.String, "live_term": pl.String}, orient="row")
