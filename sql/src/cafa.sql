{% import "shared.sql" as shared %}
{% import "benchmark.sql" as benchmark %}
{% import "judging.sql" as judging %}
-- The CAFA measures.

{% set step = constant("ontology.arguments:DEFAULT_STEP") %}
{% call shared.scalar("loc__cafa_stride", "Internal: the step between thresholds, as a whole number of small units.") %}
(step) AS round(CASE WHEN step BETWEEN {{ 1 / MOST_THRESHOLDS }} AND 1 THEN step::DOUBLE ELSE {{ step }} END * {{ judging.units }})::BIGINT
{% endcall %}

{% call shared.scalar("loc__cafa_grid", "Internal: the thresholds, or else the exact multiples of a step.") %}
(x, step) AS coalesce(loc__numbers(x), list_transform(
    generate_series(loc__cafa_stride(step), {{ judging.units }}, loc__cafa_stride(step)), lambda multiple: multiple / {{ judging.units }}))
{% endcall %}

{% set parameters = "information := NULL, group_by := [], thresholds := NULL, " ~ judging.options ~ ", normalization := 'cafa', " ~ judging.scope %}
{% set is_exact = "coalesce(thresholds::VARCHAR = 'exact', false)" %}
{% set grid = "loc__cafa_grid(thresholds, threshold_step)" %}

{% set problems = [judging.problems(), benchmark.information_problems] %}
{% macro curve_problems(is_needed="true") %}
CASE WHEN normalization NOT IN ('cafa', 'pred', 'gt') THEN 'normalization must be ''cafa'', ''pred'' or ''gt''.'
    WHEN thresholds IS NOT NULL AND threshold_step IS NOT NULL THEN 'Pass thresholds or threshold_step, not both.'
    WHEN typeof(thresholds) = 'VARCHAR' AND thresholds::VARCHAR <> 'exact' THEN 'thresholds takes numbers, or ''exact''.' END,
CASE WHEN typeof(thresholds) <> 'VARCHAR' THEN {{ shared.bad_thresholds | trim }} END,
{{ judging.grid_problems(grid, "thresholds IS NULL AND " ~ is_needed, "(" ~ is_exact ~ " OR NOT " ~ is_needed ~ ")") }}
{% endmacro %}
{% set step_as_threshold %}
CASE WHEN len(loc__numbers(thresholds)) = 1 AND loc__numbers(thresholds)[1] > 0 AND loc__numbers(thresholds)[1] <= {{ step }}
    THEN 'thresholds is one threshold, which looks like a step. For its multiples pass threshold_step; for the measures at it, use loc_cafa_curve.' END
{% endset %}

{% set reach = ["covered", "covered_true", "covered_ia", "covered_informed"] %}
{% set sums = ["hits", "misses", "hit_ia", "miss_ia", "informative", "precisions", "recalls", "ia_precisions", "ia_recalls",
    "normalizable", "normalized_ru", "normalized_mi"] + reach %}

{# A score's rank is how many thresholds it passes or, if they are exact, the score itself. #}
{% set ranks %}
{{ shared.leveled("(SELECT DISTINCT s FROM loc__direct_kept)", "loc__numbers(thresholds)") }}
loc__ranks AS (
    SELECT s, CASE WHEN {{ is_exact }} THEN s WHEN thresholds IS NULL THEN {{ judging.step_rank }} ELSE level END AS rank FROM loc__leveled
),
{% endset %}

{# loc__measures. What a protein adds changes only at its own scores; those changes are accumulated. #}
{% macro curve(judged="loc__judged", units="loc__units") %}
loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
        coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
    FROM (
        SELECT gid, pid, space, rank AS s, {{ judging.gains() | indent(12) }}
        FROM {{ judged }} JOIN loc__ranks USING (s) GROUP BY gid, pid, space, rank
    )
    WINDOW above AS (PARTITION BY gid, pid, space {{ shared.above }})
),
loc__changes AS (
    SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered,
        covered * n_true AS covered_true, covered * true_ia AS covered_ia, covered * (true_ia > 0)::INTEGER AS covered_informed,
        true_ia + wrong0 + miss_ia AS either, (1 - covered) * (true_ia + wrong0) AS either0,
        (either0 = 0 AND either > 0)::INTEGER AS normalizable,
        {{ formula("normalized", part="true_ia - found0 - hit_ia", whole="either") }}
            - coalesce({{ formula("normalized", part="true_ia - found0", whole="either0") }}, 0) AS normalized_ru,
        {{ formula("normalized", part="wrong0 + miss_ia", whole="either") }}
            - coalesce({{ formula("normalized", part="wrong0", whole="either0") }}, 0) AS normalized_mi,
        (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
        {{ formula("precision", tp="tp0 + hits", fp="fp0 + misses") }}
            - coalesce({{ formula("precision", tp="tp0", fp="fp0") }}, 0) AS precisions,
        {{ formula("recall", tp="hits", fn="n_true - hits") }} AS recalls,
        {{ formula("precision", tp="found0 + hit_ia", fp="wrong0 + miss_ia") }}
            - coalesce({{ formula("precision", tp="found0", fp="wrong0") }}, 0) AS ia_precisions,
        {{ formula("recall", tp="hit_ia", fn="true_ia - hit_ia") }} AS ia_recalls
    FROM loc__steps JOIN {{ units }} USING (pid, space)
    UNION ALL BY NAME
    SELECT gid, space, unnest(range(1, len({{ grid }}) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT {{ is_exact }}
),
loc__sums AS MATERIALIZED (
    SELECT gid, space, s,
        {% for name in sums %}
        sum(coalesce(sum({{ name }}), 0)::DOUBLE) OVER down AS {{ name }}{{ "," if not loop.last }}
        {% endfor %}
    FROM loc__changes GROUP BY gid, space, s
    WINDOW down AS (PARTITION BY gid, space {{ shared.down }})
),
loc__sizes AS MATERIALIZED (
    SELECT gid, space, coalesce(covered, 0) AS reached,
        {% for name in ["n", "n_true", "true_ia", "informed"] %}
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce({{ reach[loop.index0] }}, 0), whole.{{ name }}) ELSE whole.{{ name }} END AS {{ name }},
        {% endfor %}
    FROM loc__groups JOIN (
        SELECT part, space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia, count(*) FILTER (true_ia > 0) AS informed
        FROM {{ units }} GROUP BY part, space
    ) whole USING (part)
    LEFT JOIN (SELECT gid, space, max(COLUMNS({{ reach }})) FROM loc__sums GROUP BY gid, space) USING (gid, space)
),
loc__curve AS (
    SELECT gid, space, n, CASE WHEN {{ is_exact }} THEN s::DOUBLE ELSE {{ grid }}[s::BIGINT] END AS cut,
        CASE normalization WHEN 'pred' THEN covered ELSE n END AS averaged,
        CASE WHEN information IS NOT NULL THEN averaged END AS weighed,
        covered / nullif(n, 0) AS coverage,
        {{ shared.rate("precisions", "CASE normalization WHEN 'gt' THEN n ELSE covered END") }} AS "precision",
        {{ shared.rate("recalls", "averaged") }} AS recall,
        {{ formula("precision", tp="hits", fp="misses") }} AS micro_precision,
        {{ formula("recall", tp="hits", fn="n_true - hits") }} AS micro_recall,
        {{ formula("f1", tp="hits", fp="misses", fn="n_true - hits") }} AS micro_f1,
        {{ shared.rate("ia_precisions", "CASE normalization WHEN 'gt' THEN weighed ELSE informative END") }} AS information_precision,
        {{ shared.rate("ia_recalls", "weighed") }} AS information_recall,
        loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia) / nullif(weighed, 0) AS remaining_uncertainty,
        miss_ia / nullif(weighed, 0) AS misinformation,
        -- All the information of a protein with no prediction remains.
        CASE normalization WHEN 'pred' THEN 0 ELSE informed - covered_informed END AS missed,
        {{ formula("s2", ru=shared.rate("(normalized_ru + missed)", "normalizable + missed"), mi=shared.rate("normalized_mi", "normalizable + missed")) }} AS normalized_s2,
        {{ formula("precision", tp="hit_ia", fp="miss_ia") }} AS information_micro_precision,
        {{ formula("recall", tp="hit_ia", fn="loc__remainder(true_ia, hit_ia)") }} AS information_micro_recall,
        {{ formula("f1", tp="hit_ia", fp="miss_ia", fn="loc__remainder(true_ia, hit_ia)") }} AS information_micro_f1
    FROM loc__sums JOIN loc__sizes USING (gid, space)
    WHERE {{ is_exact }} OR s > 0
),
loc__measures AS (
    SELECT *, {{ formula("harmonic_mean", precision="c.precision") }} AS f1,
        {{ formula("harmonic_mean", precision="information_precision", recall="information_recall") }} AS information_f1,
        {{ formula("s2", ru="remaining_uncertainty", mi="misinformation") }} AS s2
    FROM loc__curve c
),
{% endmacro %}

{# loc__summary: a row for each group and namespace. #}
{% macro summary(judged="loc__judged", units="loc__units") %}
{{ curve(judged, units) }}
loc__optima AS (
    SELECT gid, space, fmax, information_fmax, smin, information_micro_fmax,
        min(cut) FILTER (f1 >= fmax - {{ ROUNDING }}) AS fmax_threshold,
        min(cut) FILTER (information_f1 >= information_fmax - {{ ROUNDING }}) AS information_fmax_threshold,
        min(cut) FILTER (s2 <= smin + {{ ROUNDING }} * greatest(1, smin)) AS smin_threshold,
        min(cut) FILTER (information_micro_f1 >= information_micro_fmax - {{ ROUNDING }}) AS information_micro_fmax_threshold,
        arg_min(y, cut) FILTER (f1 >= fmax - {{ ROUNDING }}) AS fmax_precision,
        arg_min(recall, cut) FILTER (f1 >= fmax - {{ ROUNDING }}) AS fmax_recall, min(normalized_s2) AS normalized_smin,
        CASE WHEN count(y) > 0 THEN coalesce(sum({{ formula("trapezoid", x="recall") }}), 0) END AS aupr
    FROM (
        SELECT *, max(f1) OVER whole AS fmax, max(information_f1) OVER whole AS information_fmax, min(s2) OVER whole AS smin,
            max(information_micro_f1) OVER whole AS information_micro_fmax,
            "precision" AS y, lag("precision") OVER down AS y0, lag(recall) OVER down AS x0
        FROM loc__measures WINDOW whole AS (PARTITION BY gid, space), down AS (PARTITION BY gid, space ORDER BY cut DESC)
    )
    GROUP BY gid, space, fmax, information_fmax, smin, information_micro_fmax
),
loc__summary AS (FROM loc__sizes LEFT JOIN loc__optima USING (gid, space)),
{% endmacro %}

{% call shared.table("cafa_curve", "predictions, truth, ontology, " ~ parameters) %}
{{ judging.judged() }}
{{ ranks }}
{{ curve() }}
{% call shared.result(order=["space", "cut"], problems=problems + [curve_problems()]) %}
SELECT namespace, cut AS threshold, n,
    {% for name in constant("ontology.curves:CURVE_METRICS") %}
    "{{ name }}",
    {% endfor %}
FROM loc__measures JOIN loc__groups USING (gid) JOIN loc__spaces USING (space)
{% endcall %}
{% endcall %}

{% call shared.table("cafa_summary", "predictions, truth, ontology, " ~ parameters) %}
{{ judging.judged() }}
{{ ranks }}
{{ summary() }}
-- A term that is not live counts once in a group: in its namespace, or in the first if that is not scored.
loc__unknown AS (
    SELECT gid, coalesce(home.space, earliest) AS space, count(*) AS unknown_terms
    FROM (
        SELECT gid, term FROM (SELECT DISTINCT k, term FROM loc__given ANTI JOIN loc__live USING (term))
        JOIN loc__sources USING (k) JOIN loc__links USING (link) JOIN loc__groups USING (mid, part)
        UNION
        SELECT gid, term FROM (SELECT DISTINCT k, term FROM loc__truth ANTI JOIN loc__live USING (term))
        JOIN loc__parts USING (k) JOIN loc__groups USING (part)
    )
    JOIN (SELECT gid, min(space) AS earliest FROM loc__sizes GROUP BY gid) USING (gid)
    LEFT JOIN (
        SELECT DISTINCT gid, term, space FROM (FROM loc__ontology ANTI JOIN loc__live USING (term)) o
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM o.namespace JOIN loc__sizes USING (space)
    ) home USING (gid, term)
    GROUP BY ALL
),
{% call shared.result(order=["space"], problems=problems + [step_as_threshold, curve_problems()]) %}
SELECT namespace, n, fmax, fmax_threshold, reached / nullif(n, 0) AS coverage, information_fmax, information_fmax_threshold,
    smin, smin_threshold, coalesce(unknown_terms, 0) AS unknown_terms, normalized_smin, information_micro_fmax, aupr,
    fmax_precision, fmax_recall, information_micro_fmax_threshold
FROM loc__summary JOIN loc__groups USING (gid) JOIN loc__spaces USING (space) LEFT JOIN loc__unknown USING (gid, space)
{% endcall %}
{% endcall %}

{% set choices = constant("ontology.arguments:Measure").__args__ %}
{% set bad_measure %}
CASE WHEN NOT coalesce(measure IN {{ choices }}, false) THEN 'measure must be one of {{ choices | join(", ") }}.'
    {% for name in choices if constant("ontology.curves:is_weighted")(name) %}
    WHEN measure = '{{ name }}' AND information IS NULL THEN 'The measure {{ name }} needs information. Pass it, or measure := ''fmax''.'
    {% endfor %}
END
{% endset %}

{% call shared.table("cafa_score", "predictions, truth, ontology, measure := 'information_fmax', " ~ parameters) %}
{{ judging.judged() }}
{{ ranks }}
{{ summary() }}
loc__values AS (
    SELECT gid, CASE measure
        {% for name in choices %}
        WHEN '{{ name }}' THEN {{ "coalesce(%s, 0)" | format(name) if name in constant("ontology.curves:F_MEASURES") else name }}
        {% endfor %}
    END AS value
    FROM loc__summary
),
{% call shared.result(problems=[bad_measure] + problems + [step_as_threshold, curve_problems()]) %}
SELECT score
FROM (SELECT gid, CASE WHEN count(value) = count(*) THEN avg(value) END AS score FROM loc__values GROUP BY gid) JOIN loc__groups USING (gid)
{% endcall %}
{% endcall %}

{% call shared.table("cafa_per_protein",
    "predictions, truth, ontology, threshold, information := NULL, group_by := [], " ~ judging.options ~ ", " ~ judging.scope) %}
{{ judging.judged() }}
{{ benchmark.cuts("CASE WHEN threshold_step IS NULL THEN min(cut) ELSE list_filter(" ~ judging.step_grid ~ ", lambda bound: bound >= min(cut))[1] END") }}
loc__counts AS (
    SELECT gid, pid, space, {{ judging.gains("s::DOUBLE >= cut") | indent(8) }}
    FROM loc__judged JOIN loc__cuts USING (gid, space) WHERE s::DOUBLE >= cut OR mode = 'partial' GROUP BY gid, pid, space
),
{% call shared.result(order=["space", "pid"], problems=problems + [benchmark.bad_cuts(),
    judging.grid_problems(judging.step_grid, "threshold_step IS NOT NULL", "(threshold_step IS NULL)")]) %}
SELECT namespace, protein, coalesce(hits, 0) AS tp, coalesce(misses, 0) AS fp, n_true - coalesce(hits, 0) AS fn,
    true_ia AS known_information, loc__remainder(true_ia, coalesce(hit_ia, 0)) AS remaining_uncertainty,
    coalesce(miss_ia, 0 * true_ia) AS misinformation
FROM loc__groups JOIN loc__units USING (part) JOIN loc__spaces USING (space) JOIN loc__proteins USING (pid)
LEFT JOIN loc__counts USING (gid, pid, space)
WHERE mode = 'full' OR hits IS NOT NULL
{% endcall %}
{% endcall %}
