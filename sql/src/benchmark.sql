{#- The benchmark of a CAFA evaluation. ia is a term's information, or null if none is given. -#}
{% import "shared.sql" as shared %}
{% import "graph.sql" as graph %}

{% macro scored_terms(restricted=false, information="information") %}
loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce({{ information }}, 'loc__no_information')) i
),
{% if restricted %}
loc__listed AS (SELECT unnest(loc__names(terms)) AS term),
{% endif %}
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN {{ information }} IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
        {% if restricted %}
        AND (terms IS NULL OR tid IN (SELECT l.tid FROM query_table(loc__table_name(terms, 'loc__listed')) chosen
            JOIN loc__live l ON l.term = chosen.term::VARCHAR))
        {% endif %}
),
{% endmacro %}

{# The benchmark's proteins in each namespace, from loc__true(pid, tid, space, ia). #}
{% macro units() %}
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),
{% endmacro %}

{% set information_problems %}
(SELECT 'Information must be finite and not negative.' FROM loc__information
    HAVING count(*) FILTER (ia IS NULL OR ia < 0) > 0 OR NOT isfinite(sum(ia))),
(SELECT min('The information table gives several values for ''' || term || '''.')
    FROM (SELECT term FROM loc__information GROUP BY term HAVING count(*) > 1)),
CASE WHEN information IS NOT NULL THEN {{ graph.no_match("loc__information", "information table") | trim }} END
{% endset %}

{% set empty %}
CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END
{% endset %}

{% set problems = [graph.problems, graph.no_match("loc__truth", "truth"), information_problems, empty] %}

{% set no_predictions %}
CASE WHEN NOT EXISTS (FROM (SELECT DISTINCT pid, space FROM loc__direct_kept JOIN loc__terms USING (tid)) JOIN loc__units USING (pid, space))
    THEN 'No prediction is for a protein of the benchmark and a term of its ontology, with a score above 0. Check that the ids are spelt alike.' END
{% endset %}

{# loc__cuts(gid, space, cut): `threshold` is a number, or names a table from loc_cafa_summary. If it is null, the summary `otherwise` serves. #}
{% macro cuts(cut="min(cut)", otherwise=none) %}
loc__fixed AS (
    SELECT * EXCLUDE (loc__one)
    {% if otherwise %}
    FROM (SELECT unnest(k), namespace, coalesce(loc__numbers(threshold)[1], o.fmax_threshold) AS fmax_threshold
        FROM {{ otherwise }} o JOIN loc__groups USING (gid) JOIN loc__spaces USING (space))
    {% else %}
    FROM (SELECT unnest(k), namespace, loc__numbers(threshold)[1] AS fmax_threshold FROM loc__groups, loc__spaces)
    {% endif %}
),
loc__cuts AS MATERIALIZED (
    SELECT gid, space, count(summary.k) AS found,
        coalesce(loc__rounded({{ cut }}, typeof((SELECT s FROM loc__given LIMIT 1)) = 'FLOAT'), 'inf'::DOUBLE) AS cut
    FROM loc__groups g JOIN (SELECT DISTINCT part, space, namespace FROM loc__units JOIN loc__spaces USING (space)) spaces USING (part)
    LEFT JOIN (
        SELECT cast_to_type(struct_pack(*COLUMNS(*)), (SELECT k FROM loc__groups LIMIT 1)) AS k,
            t.namespace::VARCHAR AS namespace, t.fmax_threshold::DOUBLE AS cut
        FROM {{ shared.source("loc__table_name(threshold, 'loc__fixed')") }} t
    ) summary ON summary.k = g.k AND summary.namespace IS NOT DISTINCT FROM spaces.namespace
    GROUP BY gid, space
),
{% endmacro %}

{% macro bad_cuts(is_missing="threshold IS NULL") %}
(SELECT 'threshold needs one row for each group and namespace. Pass a number, or the loc_cafa_summary of these predictions.'
    FROM loc__cuts HAVING count(*) FILTER (found <> 1 OR isnan(cut) OR {{ is_missing }}) > 0)
{% endmacro %}
