{#- What the CAFA macros share: each prediction judged against the benchmark, and the thresholds. -#}
{% import "shared.sql" as shared %}
{% import "graph.sql" as graph %}
{% import "parts.sql" as parts %}
{% import "benchmark.sql" as benchmark %}

{% set units = constant("ontology.arguments:STEP_UNITS") %}
{% set options = "known := NULL, terms := NULL, max_terms := NULL, propagation := 'max', include_roots := false" %}
{% set scope = "proteins := NULL, threshold_step := NULL, mode := 'full', separators := NULL" %}

{# loc__judged: each propagated prediction for the benchmark's proteins, and whether it is true. #}
{% macro judged(information="information", truth="truth", more_terms=[]) %}
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
{{ graph.given("predictions", "a.score") }}
{{ parts.split(truth, "proteins") }}
{{ graph.annotations("loc__known", "coalesce(known, 'loc__nothing_known')") }}
{{ graph.graph(["loc__given", "loc__truth", "loc__known"] + more_terms) }}
{{ benchmark.scored_terms(restricted=true, information=information) }}
loc__ignored AS MATERIALIZED {{ graph.pairs("loc__known") }},
loc__true AS MATERIALIZED (
    FROM {{ parts.true_pairs | indent(4) }} JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
    WHERE NOT EXISTS (FROM loc__chosen_proteins WHERE has_namespace) OR (pid, space) IN (
        SELECT (pid, space) FROM loc__chosen_proteins c JOIN loc__proteins USING (spelling)
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace)
),
{{ benchmark.units() }}
{{ graph.propagated("max_terms") }}
loc__judged AS NOT MATERIALIZED (
    SELECT gid, pid, c.space, tid, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
loc__ranges AS MATERIALIZED (
    SELECT mid, min(s) AS lowest, max(s) AS highest
    FROM loc__direct_kept JOIN loc__terms USING (tid) JOIN loc__groups USING (gid) SEMI JOIN loc__units USING (pid, space) GROUP BY mid
),
{% endmacro %}

{% macro gains(where="true") %}
count(*) FILTER (is_true AND {{ where }}) AS hits, count(*) FILTER (NOT is_true AND {{ where }}) AS misses,
sum(ia * (is_true AND {{ where }})::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND {{ where }})::INTEGER) AS miss_ia
{%- endmacro %}

{# How many multiples of the step the score s passes. It is the nearest multiple, or one less. #}
{% set step_rank %}
{% set nearest = "round(loc__clipped(s) * %d / loc__cafa_stride(threshold_step))" | format(units) %}
({{ nearest }} - (loc__rounded({{ nearest }} * loc__cafa_stride(threshold_step) / {{ units }}, typeof(s) = 'FLOAT') > loc__clipped(s))::INTEGER)::INTEGER
{%- endset %}

{% set step_grid = "loc__cafa_grid(NULL, threshold_step)" %}

{% set option_problems %}
(SELECT min('proteins has the namespace ' || coalesce('''' || namespace || '''', 'NULL') || ', but the ontology does not. Spell it alike, or drop that column.')
    FROM loc__chosen_proteins c ANTI JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace WHERE has_namespace),
CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.'
    WHEN mode NOT IN ('full', 'partial') THEN 'mode must be ''full'' or ''partial''.'
    WHEN NOT threshold_step BETWEEN {{ 1 / MOST_THRESHOLDS }} AND 1
        THEN 'threshold_step must be a number from {{ "%f" | format(1 / MOST_THRESHOLDS) }} to 1.'
    WHEN proteins IS NOT NULL AND NOT EXISTS (FROM loc__truth)
        THEN 'No protein of proteins is in the truth. Check that the ids are spelt alike.'
    WHEN known IS NULL AND EXISTS (FROM loc__truth WHERE contains(typeof(marks), 'namespace')
            AND cast_to_type(marks, {'loc__one': 1, 'knowledge': ''}).knowledge = 'partial')
        THEN 'The truth holds only what proteins with partial knowledge gained. Pass the old release as known, or drop the rows whose knowledge is ''partial''.'
    WHEN known IS NOT NULL AND NOT EXISTS (FROM loc__known WHERE protein::VARCHAR IN (SELECT protein::VARCHAR FROM loc__whole_truth))
        THEN 'No protein of known is in the truth. Check that the ids are spelt alike, or leave known out if nothing was known.'
    WHEN known IS NOT NULL AND ontology IS NOT NULL THEN {{ graph.no_match("loc__known", "known table") | trim }} END
{% endset %}

{% macro problems(truth="truth") %}
{{ [graph.bad_propagation, graph.bad_scores, option_problems, graph.problems, graph.no_match("loc__truth", "truth"),
    graph.false_rows(truth), graph.false_rows("coalesce(known, 'loc__nothing_known')", "[]"), benchmark.empty, benchmark.no_predictions] | map("trim") | join(",\n") }}
{% endmacro %}

{% macro grid_problems(grid, is_stepped, is_exact) %}
(SELECT min('A score is ' || CASE WHEN lowest < 0 THEN lowest ELSE highest END
        || ', but the thresholds span 0..1. Rescale the scores, or pass thresholds on their scale, or ''exact''.')
    FROM loc__ranges WHERE {{ is_stepped }} AND (lowest < 0 OR highest > 1)),
(SELECT min('Every score of a model is below the lowest threshold, ' || {{ grid }}[1] || ': the highest is ' || highest
        || '. Pass a smaller threshold_step, or thresholds := ''exact''.')
    FROM loc__ranges WHERE NOT {{ is_exact }} AND highest::DOUBLE < loc__rounded({{ grid }}[1], typeof(highest) = 'FLOAT'))
{% endmacro %}
