{#- Ontologies as integer ids, and propagation. tid is a term's id, and pid a protein's in one
part of the truth (see parts.sql). Where the truth is not split, part and link are 1. -#}
{% import "shared.sql" as shared %}

{% macro filled(column, name) -%}
coalesce({{ column }}, error('Column ''{{ name }}'' holds a null or NaN. Drop those rows.'))
{%- endmacro %}

{# Kaggle's files call the protein EntryID. After a `*`, a column called protein keeps its name. #}
{% set protein = "struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein" %}

{# A user's table with a row for each protein and term, which is loc__term. #}
{% macro long(table) -%}
(SELECT *, {{ protein }}, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM {{ shared.source(table) }} loc__table)
{%- endmacro %}

{% set pair = filled("a.protein", "protein") ~ " AS protein, " ~ filled("a.loc__term", "term") ~ " AS term" %}

{% macro annotations(name, table) %}
{{ name }} AS MATERIALIZED (SELECT {{ pair }} FROM {{ long(table) }} a),
{% endmacro %}

{# A 0/1 column that is the same in all of a protein's rows may just describe the protein. #}
{% macro false_rows(table, spared="['model'] || loc__names(group_by)") %}
(SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
    FROM (
        SELECT name FROM (
            SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
            FROM (
                SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                    list_transform(['protein', 'entryid', 'term'] || {{ spared }}, lambda other: lower(other))) AS DOUBLE)
                FROM {{ shared.source(table) }}
            ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
            WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
        )
        GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
            AND (bool_or(lowest < highest) OR lower(name) IN {{ constant("ontology.layouts:LABEL_NAMES") }})
    ))
{% endmacro %}

{# The group columns that the rows have. A model column always sets groups apart. #}
{% set keys -%}
COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
{%- endset %}

{# `named` only makes a misspelt group column an error. #}
{% macro given(table, score, named="1") %}
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*{{ keys }}) AS k,
            {{ named }} AS named,
            {{ pair }},
            loc__number({{ score }}, 'score') AS s
        FROM {{ long(table) }} a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),
{% endmacro %}

{% macro predictions(table, score) %}
{{ given(table, score, shared.group_key()) }}
loc__sources AS (SELECT k, sid AS mid, 1 AS link, is_signed FROM loc__given_keys),
loc__groups AS (SELECT k, sid AS gid, sid AS mid, 1 AS part FROM loc__given_keys),
{% endmacro %}

{% set bad_scores %}
(SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
    HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0)
{% endset %}

{# loc__terms, loc__live, loc__edges and loc__closure. Flat labels are the terms of `tables`. #}
{% macro graph(tables) %}
loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM ({% for table in tables %}{{ " UNION " if not loop.first }}SELECT DISTINCT term FROM {{ table }}{% endfor %})
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),
{% endmacro %}

{% set separator = constant("ontology.vocabulary:USUAL_SEPARATOR") | text %}
{% set problems %}
(SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
    FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
        AND (regexp_matches(term, {{ constant("ontology.vocabulary:TWO_IDS") | text }}) OR term IN (
            SELECT whole FROM (
                SELECT term AS whole, unnest(regexp_split_to_array(term, {{ separator }})) AS piece
                FROM loc__flat WHERE regexp_matches(term, {{ separator }})
            ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
(SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
    FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child)
{% endset %}

{% macro no_match(table, what) %}
CASE WHEN NOT EXISTS (FROM {{ table }} JOIN loc__live USING (term))
    THEN 'No term of the {{ what }} is in the ontology. Check that the ids are spelt alike.' END
{% endmacro %}

{% set bad_propagation %}
CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END
{% endset %}

{% macro proteins(tables) %}
loc__proteins AS MATERIALIZED (
    SELECT protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY protein)::INTEGER AS pid, 1 AS part, 1 AS link
    FROM ({% for table in tables %}{{ " UNION " if not loop.first }}SELECT DISTINCT protein FROM {{ table }}{% endfor %})
),
{% endmacro %}

{# The annotations of loc__proteins in `table`, with their ancestors. #}
{% macro pairs(table, on="true") -%}
(SELECT DISTINCT pid, ancestor AS tid FROM {{ table }} a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND {{ on }}
    JOIN loc__live USING (term) JOIN loc__closure USING (tid))
{%- endmacro %}

{# loc__propagated(gid, pid, tid, s), from loc__given. 0 is no prediction, except among negative scores. #}
{% macro propagated(max_terms="NULL", propagation="propagation", keep_zeros=false) %}
loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE {{ keep_zeros }} OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE {{ max_terms }} IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE {{ max_terms }} IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= {{ max_terms }}
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE {{ propagation }} = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE {{ propagation }} = 'max'
        UNION ALL
        FROM loc__filled WHERE {{ propagation }} = 'fill'
    )
    GROUP BY ALL
),
{% endmacro %}
