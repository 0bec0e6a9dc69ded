"""OBO 1.2 and 1.4 files."""

from collections import defaultdict

import polars as pl

from loc_metrics.errors import InputError
from loc_metrics.ontology.files.lines import LINE, Lines, parse_lines, refuse_lines
from loc_metrics.sources.data_file import DataFile, blaming

TAGS = (
    "id",
    "name",
    "namespace",
    "default-namespace",
    "is_a",
    "relationship",
    "intersection_of",
    "alt_id",
    "replaced_by",
    "is_obsolete",
)
UNUSED_CLAUSE = "^(def|synonym|xref|comment|subset|property_value|creat(ed_by|ion_date)):"
PART_OF = r"^(?:part_of|BFO:0000050)(?:\s+|$)"
WORD = r"(?:\\.|[^\s!{\\])+"
PHRASE = rf"{WORD}(?:[ \t]+{WORD})*"
# Such a clause holds only for those of the term that meet a condition.
CONDITIONAL = r"^[^!{]*\{[^}]*\bgci_(?:relation|filler)\s*="
# A name may hold braces itself, so only qualifiers at its end and a comment are cut off.
AFTER_NAME = r"(?:\s+\{[^}]*=[^}]*\})?(?:\s+!.*)?$"
ESCAPES = {r"\W": " ", r"\n": "\n", r"\t": "\t", "\\\\": "\\", "\\": ""}
HEADING = r"^\s*\[\w+\]\s*(!.*)?$"
TEXT, TAG, VALUE = pl.col("text"), pl.col("tag"), pl.col("value")


def parse_obo(file: DataFile, encoding: str | None) -> pl.DataFrame:
    clauses = pl.concat(parse_lines(file, encoding, _clauses)).with_columns(
        stanza=TAG.str.starts_with("[").cum_sum(),
        heading=pl.when(TAG.str.starts_with("[")).then(TAG).forward_fill(),
    )
    default = clauses.filter(pl.col("stanza") == 0, TAG == "default-namespace")["value"].first()
    clauses = clauses.filter(pl.col("heading") == "[Term]")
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
        set(live["term"].to_list()),
        obsolete["term"].to_list(),
        pairs(TAG == "alt_id", "old").select("old", "term").rows(),
        pairs(TAG == "replaced_by", "new").rows(),
    ).join(live.select("live_term", "namespace"), on="live_term", how="left")
    every = pl.concat([live, retired], how="diagonal")
    # A definition implies its edges, which published files mostly state as well.
    is_only_defined = (TAG == "intersection_of") & ~(TAG == "is_a").any().over("term")
    edges = (
        pairs(TAG.is_in(["is_a", "relationship"]) | is_only_defined, "named_parent")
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
    table = table.join(pairs(TAG == "name", "name").unique("term", keep="first"), "term", "left")
    return table.select("term", "parent", "namespace", "live_term", "name").sort(pl.all())


def _clauses(batch: Lines) -> pl.DataFrame:
    """The stanza headings and the clauses that matter, without comments and qualifiers."""
    lines = batch.whole()
    if lines["line"].str.ends_with("\\").any():
        lines = lines.filter(~LINE.shift(fill_value="").str.contains(r"(^|[^\\])(\\\\)*\\$"))
    # Most of a file is clauses of no concern, so they go before the slower steps.
    lines = lines.filter(~LINE.str.contains(UNUSED_CLAUSE))
    lines = lines.with_columns(text=LINE.str.strip_chars()).filter(~TEXT.str.starts_with("!"))
    lines = lines.with_columns(TEXT.str.splitn(":", 2).struct.rename_fields(["tag", "value"]))
    lines = lines.unnest("text")
    is_heading, is_relationship = TAG.str.starts_with("["), TAG == "relationship"
    is_malformed = pl.when(is_heading).then(~LINE.str.contains(HEADING)).otherwise(VALUE.is_null())
    refuse_lines(lines, is_malformed, "'tag: value' or a heading such as [Term]")
    lines = lines.with_columns(TAG.str.strip_chars_end(), VALUE.str.strip_chars_start())
    has_relation = VALUE.str.contains(rf"^{WORD}\s+{WORD}")
    refuse_lines(lines, is_relationship & ~has_relation, "a value after the tag")
    is_related = TAG.is_in(["relationship", "intersection_of"]) & has_relation
    is_edge = (~is_related | VALUE.str.contains(PART_OF)) & ~VALUE.str.contains(CONDITIONAL)
    lines = lines.filter(is_heading | (TAG.is_in(TAGS) & is_edge))
    value = pl.when(is_related).then(VALUE.str.replace(PART_OF, "")).otherwise(VALUE)
    # Patterns without groups run several times faster.
    lines = lines.with_columns(
        tag=pl.when(is_heading).then(TAG.str.extract(r"^\[\w+\]", 0)).otherwise(TAG),
        value=pl.when(TAG.str.ends_with("namespace"))
        .then(VALUE.str.extract(f"^{PHRASE}", 0))
        .when(TAG == "name")
        .then(VALUE.str.replace(AFTER_NAME, ""))
        .otherwise(value.str.extract(f"^{WORD}", 0)),
    )
    refuse_lines(lines, ~is_heading & VALUE.is_null(), "a value after the tag")
    refuse_lines(lines, (TAG == "is_obsolete") & ~VALUE.is_in(["true", "false"]), "true or false")
    return lines.with_columns(VALUE.str.replace_many(ESCAPES, leftmost=True))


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
