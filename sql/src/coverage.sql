{% import "shared.sql" as shared %}
{% import "classes.sql" as classes %}
{% import "label_checks.sql" as checks %}
-- Precision against coverage.

{% macro parameters(extra="") -%}
data, truth := 'truth', prediction := 'prediction', score := 'score', {{ extra }}group_by := [], labels := NULL, weight := NULL, zero_division := NULL, separators := NULL
{%- endmacro %}

{# loc__scored(k, t, p, s, w), and the classes, which are fixed before any threshold applies. #}
{% macro scored(with_thresholds=false) %}
loc__rows AS NOT MATERIALIZED (
    SELECT * FROM (
        SELECT {{ shared.group_key() }} AS k, COLUMNS([truth]) AS t, COLUMNS([prediction]) AS p,
            loc__number(COLUMNS([score]), score) AS s, {{ shared.row_weight() }} AS w
        FROM {{ shared.source() }}
    ) WHERE w <> 0
),
{{ shared.leveled("loc__rows", "loc__numbers(thresholds)") if with_thresholds }}
loc__scored AS MATERIALIZED (
    {% if with_thresholds %}
    FROM loc__rows WHERE thresholds IS NULL
    UNION ALL
    SELECT k, t, p, CASE WHEN count(*) FILTER (s IS NULL OR isnan(s)) = 0 THEN level END, loc__sum(w)
    FROM loc__leveled
    WHERE thresholds IS NOT NULL
    GROUP BY k, t, p, level
    {% else %}
    FROM loc__rows
    {% endif %}
),
loc__counted AS MATERIALIZED (
    SELECT {{ shared.group_key() }} AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w, loc__unscored AS unscored
    FROM (
        SELECT k.*, t AS loc__t, p AS loc__p, {{ shared.sum_of("w") }} AS loc__w,
            count(*) FILTER (s IS NULL OR isnan(s)) AS loc__unscored
        FROM loc__scored GROUP BY ALL
    )
),
loc__cells AS MATERIALIZED (
    SELECT * REPLACE (loc__alike(p, t[1], prediction, truth) AS p) FROM (
        SELECT k, w, unscored, is_single, given, called, loc__set(given, separators, truth, is_single) AS t, loc__label(called, prediction) AS p
        FROM (SELECT k, w, unscored, t AS given, p AS called, {{ shared.is_single("t") }} AS is_single FROM loc__counted)
    )
),
{{ shared.wanted("SELECT t[1] FROM loc__cells") }}
{{ shared.group_totals("(SELECT k, t, w FROM loc__cells)", "true") }}
{% call classes.classes("loc__groups") %}
SELECT k, label, CASE WHEN label = p THEN w ELSE 0 END, 0, CASE WHEN label = p THEN 0 ELSE w END
FROM (SELECT k, p, w, unnest(list_distinct(t)) AS label FROM loc__cells)
UNION ALL
SELECT k, p, 0, w, 0 FROM loc__cells WHERE NOT list_contains(t, p)
{% endcall %}
{{ shared.numbered_groups }}
-- A slot is the number of one class in one group. Numbers sort and hash much faster than labels.
loc__slots AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS slot, gid, k, label, reported::INTEGER AS is_reported, tp + fn AS support, tn + fp AS others
    FROM loc__classes JOIN loc__numbered USING (k)
),
loc__calls AS NOT MATERIALIZED (
    SELECT gid, slot, is_reported, is_right, s, w
    FROM loc__scored JOIN (
        SELECT c.k, given AS t, called AS p, gid, slot, is_reported, list_contains(c.t, label) AS is_right
        FROM loc__cells c JOIN loc__slots class ON class.k = c.k AND label = c.p WHERE c.t IS NOT NULL
    ) USING (k, t, p)
),
{% endmacro %}

{% set problems %}
{{ shared.truth_among("[score]", "score") | trim }},
(SELECT min('Score column ''' || score || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
    FROM loc__cells WHERE unscored > 0 AND t IS NOT NULL AND p IS NOT NULL),
(SELECT 'Column ''' || truth || ''' holds 0/1 vectors. Turn them into lists of labels in a CTE, with list_where.'
    FROM loc__cells HAVING {{ checks.are_vectors("t") }}),
{{ classes.problems(in_sets="(SELECT NOT any_value(is_single) FROM loc__cells)") }}
{% endset %}

{# loc__curve. Each class's metrics change only at its own scores; those changes are accumulated. #}
{% macro curve(calls, with_thresholds=false) %}
loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0
    FROM (
        SELECT slot, s, sum(w::DOUBLE * is_right::INTEGER) AS hits, sum(w::DOUBLE * (NOT is_right)::INTEGER) AS misses,
            {{ shared.sum_of("w") }} AS w
        FROM {{ calls }} GROUP BY slot, s
    )
    WINDOW above AS (PARTITION BY slot {{ shared.above }})
),
loc__changes AS (
    SELECT gid, s, w, is_reported * hits AS hits, is_reported * misses AS misses, is_reported * (tp0 + fp0 = 0)::INTEGER AS newly_called,
        is_reported * ({{ formula("precision", tp="tp0 + hits", fp="fp0 + misses") }}
            - coalesce({{ formula("precision", tp="tp0", fp="fp0") }}, 0)) AS precisions,
        is_reported * {{ formula("recall", tp="hits", fn="support - hits") }} AS recalls,
        is_reported * {{ formula("fpr", fp="misses", tn="others - misses") }} AS fprs
    FROM loc__steps JOIN loc__slots USING (slot)
    {% if with_thresholds %}
    UNION ALL
    SELECT gid, s, 0, 0, 0, 0, 0, 0, 0 FROM loc__numbered, {{ shared.levels }}
    {% endif %}
),
loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (support > 0) AS with_recall, count(*) FILTER (others > 0) AS with_fpr
    FROM loc__slots WHERE is_reported = 1 GROUP BY gid
),
loc__curve AS (
    SELECT gid, s, loc__count(covered) AS covered, {{ shared.rate("covered", "n") }} AS covered_share,
        {{ formula("precision") }} AS micro_precision,
        {{ shared.class_mean("precisions", "newly_called", "every") }} AS macro_precision,
        {{ shared.class_mean("recalls", "with_recall", "every") }} AS macro_recall,
        {{ shared.class_mean("fprs", "with_fpr", "every") }} AS macro_fpr
    FROM (
        SELECT gid, s, sum(loc__sum(w)) OVER down AS covered, sum(sum(hits)) OVER down AS tp, sum(sum(misses)) OVER down AS fp,
            sum(sum(newly_called)::DOUBLE) OVER down AS newly_called, sum(sum(precisions)) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)) OVER down AS recalls, sum(coalesce(sum(fprs), 0)) OVER down AS fprs
        FROM loc__changes GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid {{ shared.down }})
    ) JOIN (FROM loc__numbered LEFT JOIN loc__class_numbers USING (gid)) USING (gid)
),
{% endmacro %}

{% set rates = {"coverage": "covered_share", "micro_precision": "micro_precision", "macro_precision": "macro_precision",
    "macro_recall": "macro_recall", "macro_fpr": "macro_fpr"} %}

{# The curve's row for each target. The caller's rows (gid, s, reached) give the candidate cuts. #}
{% macro at_targets(targets, calls, pick) %}
{% set bad_targets %}
CASE WHEN NOT coalesce(list_min(loc__numbers({{ targets }})) > 0 AND list_max(loc__numbers({{ targets }})) <= 1, false)
    THEN '{{ targets }} takes shares above 0 and up to 1, such as 0.95.' END
{% endset %}
loc__cuts AS MATERIALIZED (
    SELECT gid, target, {{ pick }}(s) AS s
    FROM (
        SELECT gid, len(list_filter(loc__numbers({{ targets }}), lambda target: target <= reached + {{ ROUNDING }})) AS targets_met, {{ pick }}(s) AS s
        FROM ({{ caller() | trim | indent(8) }})
        GROUP BY ALL
    ), unnest(loc__numbers({{ targets }})) targets(target)
    WHERE target <= loc__numbers({{ targets }})[targets_met]
    GROUP BY ALL
),
-- With each score lowered to the cut that it passes, the curve has no other points.
loc__lowered AS (
    SELECT slot, is_right, w, list_max(list_filter(cuts, lambda cut: cut <= c.s)) AS s
    FROM {{ calls }} c
    JOIN (SELECT gid, list(s) AS cuts, min(s) AS lowest FROM loc__cuts GROUP BY gid) USING (gid)
    WHERE c.s >= lowest
),
{{ curve("loc__lowered") }}
{% call shared.result(order=["target"], problems=[bad_targets, problems], key="gid") %}
SELECT target, s::DOUBLE AS threshold, covered AS n,
    {% for name, value in rates.items() %}
    CASE WHEN s IS NOT NULL THEN {{ shared.or_zero(value) }} END AS {{ name }},
    {% endfor %}
FROM (SELECT gid, k, unnest(loc__numbers({{ targets }})) AS target FROM loc__numbered)
LEFT JOIN (FROM loc__cuts JOIN loc__curve USING (gid, s)) USING (gid, target)
{% endcall %}
{% endmacro %}

{% call shared.table("coverage_curve", parameters("thresholds := NULL, ")) %}
{{ scored(with_thresholds=true) }}
{{ curve("loc__calls", with_thresholds=true) }}
{% call shared.result(order=["s"], problems=[shared.bad_thresholds, problems], key="gid") %}
SELECT {{ shared.threshold }} AS threshold, covered AS n,
    {% for name, value in rates.items() %}
    {{ shared.or_zero(value) }} AS {{ name }},
    {% endfor %}
FROM loc__curve JOIN loc__numbered USING (gid) WHERE thresholds IS NULL OR s > 0
{% endcall %}
{% endcall %}

{% call shared.table("precision_at_coverage", parameters("coverage := [0.5, 0.7, 0.95, 1.0], ")) %}
{{ scored() }}
-- Only the bins in which a target is reached keep their exact scores. Small groups get one bin.
loc__scale AS MATERIALIZED (
    SELECT low, bins, least(bins / greatest(high - low, 1e-300), 1e300) AS scale
    FROM (SELECT coalesce(min(s::DOUBLE / 2), 0) AS low, max(s::DOUBLE / 2) AS high,
        least(256, count(*) // (64 * (SELECT count(*) + 1 FROM loc__slots))) AS bins FROM loc__scored WHERE isfinite(s))
),
loc__binned AS MATERIALIZED (
    SELECT c.*, floor(least(greatest((s::DOUBLE / 2 - low) * scale, 0), bins))::SMALLINT AS bin FROM loc__calls c, loc__scale
),
loc__bins AS MATERIALIZED (
    SELECT gid, bin, s, len(list_filter(loc__numbers(coverage),
        lambda target: target BETWEEN (covered - w) / n - 1e-9 AND covered / n + 1e-9)) > 0 AS decides
    FROM (
        SELECT *, sum(w) OVER (PARTITION BY gid {{ shared.down }}) AS covered
        FROM (SELECT gid, bin, max(s) AS s, loc__sum(w) AS w FROM loc__binned GROUP BY ALL)
    ) JOIN loc__numbered USING (gid)
),
loc__narrowed AS MATERIALIZED (
    SELECT gid, slot, is_right, CASE WHEN decides THEN c.s ELSE b.s END AS s, {{ shared.sum_of("w") }} AS w
    FROM loc__binned c JOIN loc__bins b USING (gid, bin) GROUP BY ALL
),
{% call at_targets("coverage", "loc__narrowed", "max") %}
SELECT gid, s, sum(w::DOUBLE) OVER (PARTITION BY gid ORDER BY s DESC) / n AS reached
FROM loc__narrowed JOIN loc__numbered USING (gid)
{% endcall %}
{% endcall %}

{% call shared.table("coverage_at_precision", parameters("precision := [0.95, 0.99], ")) %}
{{ scored() }}
loc__kept AS MATERIALIZED (FROM loc__calls),
{% call at_targets("precision", "loc__kept", "min") %}
SELECT gid, s, {{ formula("precision") }} AS reached FROM (
    SELECT gid, s, sum(w::DOUBLE * is_reported * is_right::INTEGER) OVER down AS tp,
        sum(w::DOUBLE * is_reported * (NOT is_right)::INTEGER) OVER down AS fp
    FROM loc__kept WINDOW down AS (PARTITION BY gid ORDER BY s DESC)
)
{% endcall %}
{% endcall %}

{% call shared.table("coverage_summary", parameters()) %}
{{ scored() }}
{{ curve("loc__calls") }}
loc__areas AS (
    SELECT gid, {{ shared.closed_area() }} AS confidence_auc, sum({{ formula("risk_area", precision="micro") }}) AS aurc
    FROM (
        SELECT gid, {{ shared.or_zero("macro_fpr") }} AS x, {{ shared.or_zero("macro_recall") }} AS y,
            lag(x, 1, 0) OVER down AS x0, lag(y, 1, 0) OVER down AS y0,
            covered_share - lag(covered_share, 1, 0) OVER down AS gain, {{ shared.or_zero("micro_precision") }} AS micro
        FROM loc__curve
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC)
    )
    GROUP BY gid
),
{% call shared.result(problems=[problems]) %}
SELECT confidence_auc, aurc
FROM loc__numbered LEFT JOIN loc__areas USING (gid)
{% endcall %}
{% endcall %}
