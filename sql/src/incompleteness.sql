{% import "shared.sql" as shared %}
{% import "graph.sql" as graph %}
{% import "parts.sql" as parts %}
{% import "benchmark.sql" as benchmark %}
{% import "judging.sql" as judging %}
{% import "cafa.sql" as cafa %}
-- Incomplete annotations.

{% set expected_problems %}
(SELECT 'Column ''' || list_min(list_filter(struct_keys(loc__given), lambda name:
        lower(name) IN ('rho', 'delta_f1', 'relative_delta_f1', 'feasible')))
        || ''' is named like a column of the result. Rename it.'
    FROM query_table(data) loc__given LIMIT 1),
CASE WHEN NOT coalesce(list_bool_and(list_transform(loc__numbers(rho), lambda rate: {{ allowed("rho", "rate") }})), false)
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

{# loc__both: every scored pair that either release has, with ancestors. #}
{% macro both(earlier, later) %}
loc__both AS MATERIALIZED (
    SELECT pid, tid, space, ia, a.tid IS NOT NULL AS was, b.tid IS NOT NULL AS stays
    FROM {{ earlier | indent(4) }} a
    FULL JOIN {{ later | indent(4) }} b USING (pid, tid)
    JOIN loc__scored USING (tid)
),
{% endmacro %}

{% set later_problems = [graph.no_match("loc__later", "new release"),
    "CASE WHEN NOT EXISTS (FROM loc__both JOIN loc__units USING (pid, space) WHERE stays)
    THEN 'The two releases share no annotated protein. Check that the ids match.' END"] %}

{% call shared.table("annotation_growth", "old, new, ontology, information := NULL, include_roots := false, include_new_proteins := false, separators := NULL") %}
{{ graph.annotations("loc__truth", "old") }}
{{ graph.annotations("loc__later", "new") }}
{{ graph.graph(["loc__truth", "loc__later"]) }}
{{ graph.proteins(["loc__truth", "loc__later WHERE include_new_proteins"]) }}
{{ benchmark.scored_terms() }}
{{ both(graph.pairs("loc__truth"), graph.pairs("loc__later")) }}
loc__true AS (FROM loc__both WHERE was),
{{ benchmark.units() }}
{% call shared.result(order=["space", "pid"], problems=[graph.false_rows("old", "[]"), graph.false_rows("new", "[]")] + benchmark.problems + later_problems, grouped=false) %}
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

{% set needs_grid = "(threshold IS NULL OR thresholds IS NOT NULL OR threshold_step IS NOT NULL)" %}
{% set stages = {"old": "was", "grown": "(was OR stays)", "new": "stays"} %}
{% call shared.table("observed_change", "predictions, old, new, ontology, threshold := NULL, information := NULL, group_by := [], include_roots := false, "
    ~ "thresholds := NULL, known := NULL, terms := NULL, max_terms := NULL, propagation := 'max', normalization := 'cafa', " ~ judging.scope) %}
loc__later AS MATERIALIZED (
    SELECT struct_pack(*{{ graph.keys }}) AS k,
        {{ graph.pair }}
    FROM {{ graph.long("new") }} a
),
{{ judging.judged(truth="old", more_terms=["loc__later"]) }}
loc__later_keys AS MATERIALIZED (SELECT k, row_number() OVER ()::INTEGER AS lid FROM loc__later GROUP BY k),
loc__spelt_later AS {{ parts.spelt("loc__later_keys", "lid") }},
-- A later row belongs to the parts that agree with it in the keys that both releases have.
loc__later_parts AS (
    SELECT k, part FROM loc__later_keys
    JOIN (SELECT lid, {{ parts.like("k", "loc__spelt_parts") }} AS shared FROM loc__spelt_later) USING (lid)
    JOIN (SELECT part, {{ parts.like(parts.like("k", "loc__spelt_later"), "loc__spelt_parts") }} AS shared FROM loc__spelt_parts) USING (shared)
),
{{ both("(SELECT pid, tid FROM loc__true)", "(FROM " ~ graph.pairs("(FROM loc__later JOIN loc__later_parts USING (k))", "p.part = a.part")
    ~ " ANTI JOIN loc__ignored USING (pid, tid))") }}
loc__staged AS MATERIALIZED (
    SELECT gid, pid, j.space, tid, s, j.ia, is_true AS was, coalesce(stays, false) AS stays
    FROM (FROM loc__judged SEMI JOIN loc__units USING (pid, space)) j LEFT JOIN loc__both USING (pid, tid)
),
loc__held AS (SELECT DISTINCT gid, space FROM loc__groups JOIN loc__units USING (part)),
{{ cafa.ranks }}
{% for stage, is_true in stages.items() %}
loc__{{ stage }} AS MATERIALIZED (
    WITH loc__stage_judged AS (SELECT *, {{ is_true }} AS is_true FROM loc__staged),
    loc__stage_units AS (
        SELECT pid, space, part, count(*) AS n_true, sum(ia) AS true_ia
        FROM loc__both JOIN loc__units USING (pid, space) WHERE {{ is_true }} GROUP BY pid, space, part
    ),
    {{ cafa.summary("loc__stage_judged", "loc__stage_units") | trim | trim(",") | indent(4) }}
    SELECT gid, space, fmax_threshold, fmax AS fmax_{{ stage }}, smin AS smin_{{ stage }}
    FROM loc__summary JOIN loc__groups USING (gid) LEFT JOIN loc__ranges USING (mid)
    -- The pooled counts need no grid, so scores on another scale only leave the optima null.
    WHERE {{ needs_grid }} OR coalesce(lowest >= 0 AND highest BETWEEN {{ cafa.step }} AND 1, true)
),
{% endfor %}
{{ benchmark.cuts(otherwise="(SELECT gid, space, fmax_threshold FROM loc__held LEFT JOIN loc__old USING (gid, space))") }}
loc__outcomes AS (
    SELECT gid, pid, space, tid, any_value(ia) AS ia, bool_or(was) AS was, bool_or(stays) AS stays, bool_or(predicted) AS predicted
    FROM (
        SELECT gid, pid, space, tid, ia, was, stays, false AS predicted
        FROM loc__both JOIN loc__units USING (pid, space) JOIN loc__groups USING (part)
        WHERE mode = 'full' OR (gid, pid, space) IN (SELECT (gid, pid, space) FROM loc__staged)
        UNION ALL
        SELECT gid, pid, space, tid, ia, false, false, true FROM loc__staged JOIN loc__cuts USING (gid, space) WHERE s::DOUBLE >= cut
    )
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
        count(*) FILTER (stays AND NOT was) AS added, count(*) FILTER (was AND NOT stays) AS removed,
        sum(ia * (NOT was AND stays)::INTEGER) / nullif(sum(ia * was::INTEGER), 0) AS information_rho
    FROM loc__held LEFT JOIN loc__outcomes USING (gid, space) GROUP BY gid, space
),
loc__rated AS (
    SELECT *, added / nullif(n_true, 0) AS growth,
        {{ formula("precision", tp="tp_old", fp="fp_old") }} AS old_precision,
        {{ formula("recall", tp="tp_old", fn="fn_old") }} AS old_recall
    FROM loc__pooled
),
{% call shared.result(order=["space"], problems=[judging.problems("old"), graph.false_rows("new"), benchmark.information_problems]
    + later_problems + [cafa.step_as_threshold, cafa.curve_problems(needs_grid), benchmark.bad_cuts("false")]) %}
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
    tp_grown - tp_new AS removed_predicted, (tp_grown - tp_new) / nullif(removed, 0) AS removed_recall,
    fmax_old, fmax_grown, fmax_new, smin_old, smin_grown, smin_new, information_rho,
    fmax_grown - fmax_old AS delta_fmax, smin_grown - smin_old AS delta_smin
FROM loc__rated JOIN loc__groups USING (gid) JOIN loc__spaces USING (space)
{% for stage in stages %}
LEFT JOIN (SELECT * EXCLUDE (fmax_threshold) FROM loc__{{ stage }}) USING (gid, space)
{% endfor %}
{% endcall %}
{% endcall %}
