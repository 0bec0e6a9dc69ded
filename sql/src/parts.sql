{#- Group columns that the truth has split it into parts.

A group (gid) is a model (mid: the keys that only the predictions have) in a part. The keys that both
tables have are the link, by which a row of the predictions finds its parts. -#}
{% import "shared.sql" as shared %}
{% import "graph.sql" as graph %}

{# Keys match by their spelling, as ids do. #}
{% macro spelt(table, id) -%}
(SELECT loc__id::INTEGER AS {{ id }}, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT {{ id }} AS loc__id, unnest(k) FROM {{ table }})))
{%- endmacro %}

{# The keys of each part beside those of each source. Of two columns of one name, the part's keeps it. #}
{% macro paired(parts, sources) -%}
SELECT loc__part, loc__sid, {{ graph.keys }}
FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM {{ parts }} t, {{ sources }} s)
{%- endmacro %}

{% macro like(value, table) %}cast_to_type({{ value }}, (SELECT k FROM {{ table }} LIMIT 1)){% endmacro %}

{# loc__truth, and loc__sources, loc__groups and loc__proteins as graph.sql has them, from loc__given. #}
{% macro split(truth, proteins="NULL") %}
loc__whole_truth AS MATERIALIZED (
    SELECT struct_pack(*{{ graph.keys }}) AS k,
        {{ graph.pair }},
        -- Only a result of cafa_benchmark has both these columns.
        struct_pack(*COLUMNS(lambda name: name IN ('knowledge', 'namespace', 'loc__one'))) AS marks
    FROM {{ graph.long(truth) }} a
),
loc__listed_proteins AS (SELECT unnest(loc__names({{ proteins }})) AS protein),
loc__chosen_proteins AS MATERIALIZED (
    SELECT protein::VARCHAR AS spelling, contains(typeof(marks), 'namespace') AS has_namespace,
        cast_to_type(marks, {'loc__one': 1, 'namespace': ''}).namespace AS namespace
    FROM (
        SELECT *, {{ graph.protein }}, struct_pack(*COLUMNS(lambda name: name IN ('namespace', 'loc__one'))) AS marks
        FROM {{ shared.source("loc__table_name(" ~ proteins ~ ", 'loc__listed_proteins')") }}
    )
),
loc__truth AS MATERIALIZED (
    FROM loc__whole_truth WHERE {{ proteins }} IS NULL OR protein::VARCHAR IN (SELECT spelling FROM loc__chosen_proteins)
),
loc__parts AS MATERIALIZED (SELECT k, row_number() OVER (ORDER BY k)::INTEGER AS part FROM loc__truth GROUP BY k),
loc__spelt_parts AS {{ spelt("loc__parts", "part") }},
loc__spelt_sources AS {{ spelt("loc__given_keys", "sid") }},
loc__links AS MATERIALIZED (
    SELECT part, shared, min(part) OVER (PARTITION BY shared) AS link
    FROM (SELECT part, {{ like(like("k", "loc__spelt_sources"), "loc__spelt_parts") }} AS shared FROM loc__spelt_parts)
),
loc__source_links AS MATERIALIZED (
    SELECT sid, link FROM (SELECT sid, {{ like("k", "loc__spelt_parts") }} AS shared FROM loc__spelt_sources)
    JOIN (FROM loc__links WHERE part = link) USING (shared)
),
loc__models AS MATERIALIZED (
    SELECT sid, min(sid) OVER (PARTITION BY k) AS mid FROM (
        SELECT loc__sid AS sid, struct_pack(*{{ graph.keys }}) AS k
        FROM ({{ paired("(FROM loc__parts LIMIT 1)", "loc__given_keys") | indent(12) }})
    )
),
loc__sources AS MATERIALIZED (
    SELECT k, mid, link, bool_or(is_signed) OVER (PARTITION BY mid) AS is_signed
    FROM loc__given_keys JOIN loc__models USING (sid) LEFT JOIN loc__source_links USING (sid)
),
-- The empty half of the union puts the predictions' columns first, and `named` makes a misspelt one an error.
loc__groups AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS gid, mid, part FROM (
        SELECT struct_pack(*{{ graph.keys }}) AS k, {{ shared.group_key() }} AS named, loc__sid AS mid, loc__part AS part
        FROM (
            SELECT unnest(k) FROM loc__given_keys WHERE false
            UNION ALL BY NAME
            {{ paired("loc__parts", "(FROM loc__given_keys WHERE sid IN (SELECT mid FROM loc__models))") | indent(12) }}
        )
    )
),
loc__proteins AS MATERIALIZED (
    SELECT k AS part_key, protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY part, protein)::INTEGER AS pid, part, link
    FROM (SELECT DISTINCT k, protein FROM loc__truth) JOIN loc__parts USING (k) JOIN loc__links USING (part)
),
{% endmacro %}

{% set true_pairs = graph.pairs("loc__truth", "p.part_key = a.k") %}
