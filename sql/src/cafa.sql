{% import "shared.sql" as shared %}
{% import "graph.sql" as graph %}
{% import "benchmark.sql" as benchmark %}
-- The CAFA measures.

{% call shared.scalar("loc__cafa_grid", "Internal: the thresholds, or by default the exact hundredths.") %}
(x) AS coalesce(loc__numbers(x), {{ (DEFAULT_THRESHOLDS | string).replace(" ", "") | text }}::DOUBLE[])
{% endcall %}

{% set options = "known := NULL, terms := NULL, max_terms := NULL, propagation := 'max', include_roots := false" %}
{% set parameters = "predictions, truth, ontology, information := NULL, group_by := [], thresholds := NULL, " ~ options ~ ", normalization := 'cafa'" %}

{# loc__judged: each propagated prediction for the benchmark, and whether it is true. #}
{% macro judged() %}
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
{{ graph.predictions("predictions", "a.score") }}
{{ graph.annotations("loc__truth", "truth") }}
{{ graph.annotations("loc__known", "coalesce(known, 'loc__nothing_known')") }}
{{ graph.graph(["loc__given", "loc__truth"]) }}
{{ graph.proteins(["loc__truth"]) }}
{{ benchmark.scored_terms(restricted=true) }}
loc__ignored AS MATERIALIZED {{ graph.pairs("loc__known") }},
loc__true AS MATERIALIZED (
    FROM {{ graph.pairs("loc__truth") | indent(4) }} JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
),
{{ benchmark.units() }}
{{ graph.propagated("max_terms") }}
loc__judged AS (
    SELECT gid, pid, c.space, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
{% endmacro %}

{% set gains %}
count(*) FILTER (is_true) AS hits, count(*) FILTER (NOT is_true) AS misses,
sum(ia * is_true::INTEGER) AS hit_ia, sum(ia * (NOT is_true)::INTEGER) AS miss_ia
{%- endset %}

{% set problems = [graph.bad_propagation, graph.bad_scores,
    "CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.' END"]
    + benchmark.problems + [benchmark.no_predictions] %}
{% set curve_problems %}
CASE WHEN normalization NOT IN ('cafa', 'pred', 'gt') THEN 'normalization must be ''cafa'', ''pred'' or ''gt''.'
    WHEN typeof(thresholds) = 'VARCHAR' AND thresholds::VARCHAR <> 'exact' THEN 'thresholds takes numbers, or ''exact''.' END,
CASE WHEN typeof(thresholds) <> 'VARCHAR' THEN {{ shared.bad_thresholds | trim }} END,
(SELECT 'A score is ' || min(s) || ', but the default thresholds span 0..1. Pass thresholds on the scale of the scores, or ''exact''.'
    FROM loc__own WHERE thresholds IS NULL AND (s < 0 OR s > 1))
{% endset %}

{% set is_exact = "coalesce(thresholds::VARCHAR = 'exact', false)" %}
{% set grid = "loc__cafa_grid(thresholds)" %}
{% set measures = ["coverage", "precision", "recall", "f1", "micro_precision", "micro_recall", "micro_f1",
    "information_precision", "information_recall", "information_f1", "remaining_uncertainty", "misinformation", "s2"] %}
{% set sums = ["hits", "misses", "hit_ia", "miss_ia", "covered", "covered_ia", "informative", "precisions", "recalls",
    "ia_precisions", "ia_recalls"] %}

{# loc__curve. Each protein's share changes only at its own scores; those changes are accumulated. #}
{% macro curve() %}
{{ judged() }}
{{ shared.leveled("(SELECT DISTINCT s FROM loc__own)", grid) }}
loc__levels AS (SELECT s, CASE WHEN {{ is_exact }} THEN s ELSE level END AS level FROM loc__leveled),
loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
        coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
    FROM (
        SELECT gid, pid, space, level AS s, {{ gains | indent(12) }}
        FROM loc__judged JOIN loc__levels USING (s) GROUP BY gid, pid, space, level
    )
    WINDOW above AS (PARTITION BY gid, pid, space {{ shared.above }})
),
loc__changes AS (
    SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered, covered * true_ia AS covered_ia,
        (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
        {{ formula("precision", tp="tp0 + hits", fp="fp0 + misses") }}
            - coalesce({{ formula("precision", tp="tp0", fp="fp0") }}, 0) AS precisions,
        {{ formula("recall", tp="hits", fn="n_true - hits") }} AS recalls,
        {{ formula("precision", tp="found0 + hit_ia", fp="wrong0 + miss_ia") }}
            - coalesce({{ formula("precision", tp="found0", fp="wrong0") }}, 0) AS ia_precisions,
        {{ formula("recall", tp="hit_ia", fn="true_ia - hit_ia") }} AS ia_recalls
    FROM loc__steps JOIN loc__units USING (pid, space)
    UNION ALL BY NAME
    SELECT gid, space, unnest(range(1, len({{ grid }}) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT {{ is_exact }}
),
loc__sizes AS MATERIALIZED (
    SELECT space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia FROM loc__units GROUP BY space
),
loc__sums AS MATERIALIZED (
    SELECT gid, space, s,
        {% for name in sums %}
        sum(coalesce(sum({{ name }}), 0)::DOUBLE) OVER down AS {{ name }}{{ "," if not loop.last }}
        {% endfor %}
    FROM loc__changes GROUP BY gid, space, s
    WINDOW down AS (PARTITION BY gid, space {{ shared.down }})
),
loc__curve AS (
    SELECT gid, space, n, CASE WHEN {{ is_exact }} THEN s::DOUBLE ELSE {{ grid }}[s::BIGINT] END AS cut,
        CASE normalization WHEN 'pred' THEN covered ELSE n END AS proteins,
        CASE WHEN information IS NOT NULL THEN proteins END AS weighed,
        covered / n AS coverage,
        {{ shared.rate("precisions", "CASE normalization WHEN 'gt' THEN n ELSE covered END") }} AS "precision",
        {{ shared.rate("recalls", "proteins") }} AS recall,
        {{ formula("precision", tp="hits", fp="misses") }} AS micro_precision,
        {{ formula("recall", tp="hits", fn="n_true - hits") }} AS micro_recall,
        {{ formula("f1", tp="hits", fp="misses", fn="n_true - hits") }} AS micro_f1,
        {{ shared.rate("ia_precisions", "CASE normalization WHEN 'gt' THEN weighed ELSE informative END") }} AS information_precision,
        {{ shared.rate("ia_recalls", "weighed") }} AS information_recall,
        loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia) / nullif(weighed, 0) AS remaining_uncertainty,
        miss_ia / nullif(weighed, 0) AS misinformation
    FROM loc__sums JOIN loc__sizes USING (space)
    WHERE {{ is_exact }} OR s > 0
),
loc__measures AS (
    SELECT *, {{ formula("harmonic_mean", precision="c.precision") }} AS f1,
        {{ formula("harmonic_mean", precision="information_precision", recall="information_recall") }} AS information_f1,
        {{ formula("s2", ru="remaining_uncertainty", mi="misinformation") }} AS s2
    FROM loc__curve c
),
{% endmacro %}

{% call shared.table("cafa_curve", parameters) %}
{% set columns = {"namespace": "namespace", "threshold": "cut", "n": "n"} %}
{% for name in measures %}
{% set _ = columns.update({name: "loc__row." ~ name}) %}
{% endfor %}
{{ curve() }}
{% call shared.result(columns, ["space", "cut"], problems + [curve_problems]) %}
FROM loc__measures JOIN loc__groups USING (gid) JOIN loc__spaces USING (space)
{% endcall %}
{% endcall %}

{% call shared.table("cafa_summary", parameters) %}
{{ curve() }}
loc__optima AS (
    SELECT gid, space, fmax, information_fmax, smin,
        min(cut) FILTER (f1 >= fmax - {{ ROUNDING }}) AS fmax_threshold,
        min(cut) FILTER (information_f1 >= information_fmax - {{ ROUNDING }}) AS information_fmax_threshold,
        min(cut) FILTER (s2 <= smin + {{ ROUNDING }} * greatest(1, smin)) AS smin_threshold
    FROM (
        SELECT *, max(f1) OVER own AS fmax, max(information_f1) OVER own AS information_fmax, min(s2) OVER own AS smin
        FROM loc__measures WINDOW own AS (PARTITION BY gid, space)
    )
    GROUP BY ALL
),
loc__unknown AS (
    SELECT k, count(*) AS unknown_terms FROM (
        SELECT k, term FROM loc__given ANTI JOIN loc__live USING (term)
        UNION
        SELECT k, term FROM loc__groups, (SELECT DISTINCT term FROM loc__truth ANTI JOIN loc__live USING (term))
    ) GROUP BY k
),
{% call shared.result({"namespace": "namespace", "n": "n", "fmax": "fmax", "fmax_threshold": "fmax_threshold",
    "coverage": "coalesce(covered, 0) / n", "information_fmax": "information_fmax",
    "information_fmax_threshold": "information_fmax_threshold", "smin": "smin", "smin_threshold": "smin_threshold",
    "unknown_terms": "coalesce(unknown_terms, 0)"}, ["space"], problems + [curve_problems]) %}
FROM loc__groups CROSS JOIN loc__sizes JOIN loc__spaces USING (space)
LEFT JOIN loc__optima USING (gid, space)
LEFT JOIN (SELECT gid, space, max(covered) AS covered FROM loc__sums GROUP BY ALL) USING (gid, space)
LEFT JOIN loc__unknown USING (k)
{% endcall %}
{% endcall %}

{% call shared.table("cafa_per_protein", "predictions, truth, ontology, threshold, information := NULL, group_by := [], " ~ options) %}
{{ judged() }}
{{ benchmark.cuts() }}
{% call shared.result({"namespace": "namespace", "protein": "protein", "tp": "coalesce(hits, 0)", "fp": "coalesce(misses, 0)",
    "fn": "n_true - coalesce(hits, 0)", "known_information": "true_ia",
    "remaining_uncertainty": "loc__remainder(true_ia, coalesce(hit_ia, 0))", "misinformation": "coalesce(miss_ia, 0 * true_ia)"},
    ["space", "pid"], problems + [benchmark.bad_cuts]) %}
FROM loc__groups CROSS JOIN loc__units JOIN loc__spaces USING (space) JOIN loc__proteins USING (pid)
LEFT JOIN (
    SELECT gid, pid, space, {{ gains | indent(8) }}
    FROM loc__judged JOIN loc__cuts USING (gid, space) WHERE s::DOUBLE >= cut GROUP BY ALL
) USING (gid, pid, space)
{% endcall %}
{% endcall %}
