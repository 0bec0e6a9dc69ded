{% import "shared.sql" as shared %}
{% import "graph.sql" as graph %}
{% import "parts.sql" as parts %}
{% import "benchmark.sql" as benchmark %}
-- Incomplete annotations.

{% set expected_problems %}
(SELECT 'Column ''' || list_min(list_filter(struct_keys(loc__given), lambda name:
        lower(name) IN ('rho', 'delta_f1', 'relative_delta_f1', 'feasible')))
        || ''' is named like a column of the result. Rename it.'
    FROM query_table(data) loc__given LIMIT 1),
CASE WHEN NOT coalesce(list_bool_and(list_transform(loc__numbers(rho), lambda share: {{ allowed("rho", "share") }})), false)
    THEN '{{ requirement("rho") }}.'
    {% for name in ["recall_ratio", "removed", "removed_ratio"] %}
    WHEN NOT coalesce({{ allowed(name) }}, false) THEN '{{ requirement(name) }}.'
    {% endfor %}
    WHEN removed::DOUBLE > 1 THEN 'removed is a share of the known annotations, up to 1, not ' || removed || '.' END
{% endset %}

{% call shared.table("expected_change", "data, rho, recall_ratio := 1, removed := 0, removed_ratio := 1") %}
loc__rates AS (
    SELECT *,
        {% for name in ["precision", "recall"] %}
        {% set column = 't."' ~ name ~ '"' %}
        CASE WHEN {{ allowed(name, column) }} THEN {{ column }}
            WHEN {{ column }}::VARCHAR NOT LIKE '%nan' THEN error('{{ requirement(name) }}, not ' || {{ column }} || '.')
        END AS loc__{{ name }},
        {% endfor %}
    FROM (
        -- Without unnest, a single rho stays a constant.
        SELECT *, loc__numbers(rho)[1] AS loc__rho FROM query_table(data) WHERE len(loc__numbers(rho)) = 1
        UNION ALL
        SELECT *, unnest(loc__numbers(rho)) FROM query_table(data) WHERE len(loc__numbers(rho)) > 1
    ) t
),
loc__changes AS (
    SELECT *, {{ formula("delta_f1", precision="loc__precision", recall="loc__recall", rho="loc__rho") }} AS loc__change FROM loc__rates
),
{{ shared.refusal([expected_problems]) }}
SELECT COLUMNS(lambda name: NOT starts_with(name, 'loc__')), loc__rho AS rho, loc__change AS delta_f1,
    loc__change / nullif({{ formula("harmonic_mean", precision="loc__precision", recall="loc__recall") }}, 0) AS relative_delta_f1,
    CASE WHEN loc__precision + loc__recall IS NOT NULL THEN loc__change IS NOT NULL END AS feasible
FROM loc__changes
WHERE (FROM loc__checked)
{% endcall %}

{# loc__both: every pair that either release has, with ancestors. #}
{% macro releases(earlier, later) %}
{{ benchmark.scored_terms() }}
loc__both AS MATERIALIZED (
    SELECT pid, tid, space, ia, a.tid IS NOT NULL AS was, b.tid IS NOT NULL AS stays
    FROM {{ earlier | indent(4) }} a
    FULL JOIN {{ later | indent(4) }} b USING (pid, tid)
    JOIN loc__scored USING (tid)
),
loc__true AS (FROM loc__both WHERE was),
{{ benchmark.units() }}
{% endmacro %}

{% set problems = benchmark.problems + [graph.no_match("loc__later", "new release"),
    "CASE WHEN NOT EXISTS (FROM loc__both JOIN loc__units USING (pid, space) WHERE stays)
    THEN 'The two releases share no annotated protein. Check that the ids match.' END"] %}

{% call shared.table("annotation_growth", "old, new, ontology, information := NULL, include_roots := false, include_new_proteins := false, separators := NULL") %}
{{ graph.annotations("loc__truth", "old") }}
{{ graph.annotations("loc__later", "new") }}
{{ graph.graph(["loc__truth", "loc__later"]) }}
{{ graph.proteins(["loc__truth", "loc__later WHERE include_new_proteins"]) }}
{{ releases(graph.pairs("loc__truth"), graph.pairs("loc__later")) }}
{% call shared.result(order=["space", "pid"], problems=[graph.false_rows("old", "[]"), graph.false_rows("new", "[]")] + problems, grouped=false) %}
SELECT namespace, protein, n_true AS known, added, removed, added / nullif(n_true, 0) AS rho,
    true_ia AS known_information, added_ia AS added_information
FROM (
    SELECT pid, space, count(*) FILTER (was) AS n_true, count(*) FILTER (NOT was) AS added, count(*) FILTER (NOT stays) AS removed,
        sum(ia * was::INTEGER) AS true_ia, sum(ia * (NOT was)::INTEGER) AS added_ia
    FROM loc__both GROUP BY pid, space
) JOIN loc__spaces USING (space) JOIN loc__proteins USING (pid)
WHERE n_true > 0 OR include_new_proteins
{% endcall %}
{% endcall %}

{% set stages = {"old": "was", "grown": "(was OR stays)", "new": "stays"} %}
{% call shared.table("observed_change", "predictions, old, new, ontology, threshold, information := NULL, group_by := [], include_roots := false, separators := NULL") %}
{{ graph.given("predictions", "a.score") }}
{{ parts.split("old") }}
loc__later AS MATERIALIZED (
    SELECT struct_pack(*{{ graph.keys }}) AS k,
        {{ graph.pair }}
    FROM {{ graph.long("new") }} a
),
loc__later_keys AS MATERIALIZED (SELECT k, row_number() OVER ()::INTEGER AS lid FROM loc__later GROUP BY k),
loc__spelt_later AS {{ parts.spelt("loc__later_keys", "lid") }},
-- A later row belongs to the parts that agree with it in the keys that both releases have.
loc__later_parts AS (
    SELECT k, part FROM loc__later_keys
    JOIN (SELECT lid, {{ parts.like("k", "loc__spelt_parts") }} AS shared FROM loc__spelt_later) USING (lid)
    JOIN (SELECT part, {{ parts.like(parts.like("k", "loc__spelt_later"), "loc__spelt_parts") }} AS shared FROM loc__spelt_parts) USING (shared)
),
{{ graph.graph(["loc__truth", "loc__later", "loc__given"]) }}
{{ releases(parts.true_pairs, graph.pairs("(FROM loc__later JOIN loc__later_parts USING (k))", "p.part = a.part")) }}
{{ graph.propagated(propagation="'max'") }}
{{ benchmark.cuts() }}
loc__outcomes AS (
    SELECT gid, pid, space, tid, any_value(ia) AS ia, bool_or(was) AS was, bool_or(stays) AS stays, bool_or(predicted) AS predicted
    FROM (
        SELECT gid, pid, space, tid, ia, was, stays, false AS predicted
        FROM loc__both JOIN loc__proteins USING (pid) JOIN loc__groups USING (part)
        UNION ALL
        SELECT gid, pid, space, tid, ia, false, false, true
        FROM loc__propagated JOIN loc__scored USING (tid) JOIN loc__cuts USING (gid, space) WHERE s::DOUBLE >= cut
    ) SEMI JOIN loc__units USING (pid, space)
    GROUP BY gid, pid, space, tid
),
loc__pooled AS (
    SELECT gid, space, count(DISTINCT pid) AS n, count(*) FILTER (was) AS n_true,
        {% for stage, is_true in stages.items() %}
        count(*) FILTER (predicted AND {{ is_true }}) AS tp_{{ stage }},
        count(*) FILTER (predicted AND NOT {{ is_true }}) AS fp_{{ stage }},
        count(*) FILTER (NOT predicted AND {{ is_true }}) AS fn_{{ stage }},
        sum(ia * (NOT predicted AND {{ is_true }})::INTEGER) AS ru_{{ stage }},
        sum(ia * (predicted AND NOT {{ is_true }})::INTEGER) AS mi_{{ stage }},
        {% endfor %}
        count(*) FILTER (stays AND NOT was) AS added, count(*) FILTER (was AND NOT stays) AS removed
    FROM loc__outcomes GROUP BY gid, space
),
loc__rated AS (
    SELECT *, added / n_true AS growth,
        {{ formula("precision", tp="tp_old", fp="fp_old") }} AS old_precision,
        {{ formula("recall", tp="tp_old", fn="fn_old") }} AS old_recall
    FROM loc__pooled
),
{% call shared.result(order=["space"], problems=[graph.bad_scores, graph.false_rows("old"), graph.false_rows("new")] + problems + [benchmark.no_predictions, benchmark.bad_cuts]) %}
SELECT namespace, n_true AS known, added, tp_grown - tp_old AS added_predicted, removed, growth AS rho,
    (tp_grown - tp_old) / nullif(added, 0) AS new_recall,
    {% for stage in stages %}
    {{ formula("f1", tp="tp_" ~ stage, fp="fp_" ~ stage, fn="fn_" ~ stage) }} AS f1_{{ stage }},
    {% endfor %}
    {% for stage in stages %}
    {{ formula("s2", ru="ru_" ~ stage ~ " / n", mi="mi_" ~ stage ~ " / n") }} AS s2_{{ stage }},
    {% endfor %}
    {{ formula("delta_f1", precision="old_precision", recall="old_recall", rho="growth", recall_ratio=1, removed=0, removed_ratio=1) }}
        AS expected_delta_f1,
    tp_grown - tp_new AS removed_predicted, (tp_grown - tp_new) / nullif(removed, 0) AS removed_recall
FROM loc__rated JOIN loc__groups USING (gid) JOIN loc__spaces USING (space)
{% endcall %}
{% endcall %}
