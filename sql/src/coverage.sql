{% import "shared.sql" as shared %}
{% import "classes.sql" as classes %}
-- Precision against coverage.

{% macro parameters(extra="") -%}
data, truth := 'truth', prediction := 'prediction', score := 'score', {{ extra }}group_by := [], labels := NULL, weight := NULL, zero_division := NULL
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
loc__scored AS MATERIALIZED (
    {% if with_thresholds %}
    FROM loc__rows WHERE thresholds IS NULL
    UNION ALL
    SELECT k, t, p, CASE WHEN count(*) FILTER (s IS NULL OR isnan(s)) = 0 THEN level END, loc__count(sum(w))
    FROM (SELECT *, loc__level(s, loc__numbers(thresholds)) AS level FROM loc__rows)
    WHERE thresholds IS NOT NULL
    GROUP BY k, t, p, level
    {% else %}
    FROM loc__rows
    {% endif %}
),
loc__counted AS MATERIALIZED (
    SELECT k, t, p, loc__total(sum(w), weight) AS w, count(*) FILTER (s IS NULL OR isnan(s)) AS unscored
    FROM loc__scored GROUP BY k, t, p
),
{{ classes.single_label_classes() }}
loc__calls AS NOT MATERIALIZED (
    SELECT k, cast_to_type(p, t) AS label, t = cast_to_type(p, t) AS is_right, s, w
    FROM (SELECT k, loc__label(t, truth) AS t, loc__alike(loc__label(p, prediction), loc__label(t, truth), prediction, truth) AS p, s, w FROM loc__scored) labelled
    WHERE t IS NOT NULL AND p IS NOT NULL
),
{% endmacro %}

{% set unscored %}
(SELECT min('Score column ''' || score || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
    FROM loc__counted WHERE unscored > 0 AND loc__label(t, truth) IS NOT NULL AND loc__label(p, prediction) IS NOT NULL)
{% endset %}
{% set problems = [unscored] + classes.problems %}

{# loc__curve. Each class's metrics change only at its own scores; those changes are accumulated. #}
{% macro curve(calls, with_thresholds=false) %}
loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0
    FROM (
        SELECT k, label, s, sum(w * is_right::INTEGER)::DOUBLE AS hits, sum(w * (NOT is_right)::INTEGER)::DOUBLE AS misses,
            loc__count(sum(w)) AS w
        FROM {{ calls }} GROUP BY k, label, s
    )
    WINDOW above AS (PARTITION BY k, label {{ shared.above }})
),
loc__changes AS (
    SELECT k, s, w, counts * hits AS hits, counts * misses AS misses, counts * (tp0 + fp0 = 0)::INTEGER AS firsts,
        counts * ({{ formula("precision", tp="tp0 + hits", fp="fp0 + misses") }}
            - coalesce({{ formula("precision", tp="tp0", fp="fp0") }}, 0)) AS precisions,
        counts * {{ formula("recall", tp="hits", fn="tp + fn - hits") }} AS recalls,
        counts * {{ formula("fpr", fp="misses", tn="tn + fp - misses") }} AS fprs
    FROM loc__steps JOIN (SELECT *, reported::INTEGER AS counts FROM loc__classes) USING (k, label)
    {% if with_thresholds %}
    UNION ALL
    SELECT k, s, 0, 0, 0, 0, 0, 0, 0 FROM loc__groups, {{ shared.levels }}
    {% endif %}
),
loc__class_numbers AS (
    SELECT k AS numbered, count(*) AS every,
        count(*) FILTER (tp + fn > 0 OR zero_division = 0) AS with_recall,
        count(*) FILTER (tn + fp > 0 OR zero_division = 0) AS with_fpr
    FROM loc__classes WHERE reported GROUP BY k
),
loc__curve AS (
    SELECT sums.k, s, loc__count(covered) AS covered, {{ shared.rate("covered", "n") }} AS share,
        {{ formula("precision") }} AS micro_precision,
        {{ shared.rate("precisions", "CASE WHEN zero_division = 0 THEN every ELSE firsts END") }} AS macro_precision,
        {{ shared.rate("recalls", "with_recall") }} AS macro_recall,
        {{ shared.rate("fprs", "with_fpr") }} AS macro_fpr
    FROM (
        SELECT k, s, sum(sum(w)) OVER down AS covered, sum(sum(hits)) OVER down AS tp, sum(sum(misses)) OVER down AS fp,
            sum(sum(firsts)) OVER down AS firsts, sum(sum(precisions)) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)) OVER down AS recalls, sum(coalesce(sum(fprs), 0)) OVER down AS fprs
        FROM loc__changes GROUP BY k, s
        WINDOW down AS (PARTITION BY k {{ shared.down }})
    ) sums
    JOIN (FROM loc__groups LEFT JOIN loc__class_numbers ON k IS NOT DISTINCT FROM numbered) totals
        ON sums.k IS NOT DISTINCT FROM totals.k
),
{% endmacro %}

{% set rates = {"coverage": "share", "micro_precision": "micro_precision", "macro_precision": "macro_precision",
    "macro_recall": "macro_recall", "macro_fpr": "macro_fpr"} %}

{# The curve's row for each target: the one that `pick` takes among those that reach it. #}
{% macro at_targets(targets, measure, pick) %}
{% set columns = {"target": "target", "threshold": "point.s::DOUBLE", "n": "point.covered"} %}
{% for name, value in rates.items() %}
{% set _ = columns.update({name: "CASE WHEN point IS NOT NULL THEN " ~ shared.or_zero("point." ~ value) ~ " END"}) %}
{% endfor %}
{% set bad_targets %}
CASE WHEN NOT coalesce(list_min(loc__numbers({{ targets }})) > 0 AND list_max(loc__numbers({{ targets }})) <= 1, false)
    THEN '{{ targets }} takes shares above 0 and up to 1, such as 0.95.' END
{% endset %}
loc__points AS (
    SELECT k, target, {{ pick }}(point, point.s) AS point
    FROM (
        SELECT k, loc__numbers({{ targets }})[level] AS reached, {{ pick }}(loc__curve, s) AS point
        FROM loc__curve, (SELECT loc__level({{ measure }} + {{ ROUNDING }}, loc__numbers({{ targets }})) AS level)
        GROUP BY k, level
    ) JOIN (SELECT unnest(loc__numbers({{ targets }})) AS target) ON target <= reached
    GROUP BY k, target
),
{% call shared.result(columns, ["target"], [bad_targets] + problems) %}
FROM (SELECT k, unnest(loc__numbers({{ targets }})) AS target FROM loc__groups) LEFT JOIN loc__points USING (k, target)
{% endcall %}
{% endmacro %}

{% call shared.table("coverage_curve", parameters("thresholds := NULL, ")) %}
{% set columns = {"threshold": shared.threshold, "n": "covered"} %}
{% for name, value in rates.items() %}
{% set _ = columns.update({name: shared.or_zero(value)}) %}
{% endfor %}
{{ scored(with_thresholds=true) }}
{{ curve("loc__calls", with_thresholds=true) }}
{% call shared.result(columns, ["s"], [shared.bad_thresholds] + problems) %}
FROM loc__curve WHERE thresholds IS NULL OR s > 0
{% endcall %}
{% endcall %}

{% call shared.table("precision_at_coverage", parameters("coverage := [0.5, 0.7, 0.95, 1.0], ")) %}
{{ scored() }}
-- Only the bins in which a target is reached keep their exact scores.
loc__binned AS NOT MATERIALIZED (
    SELECT *, floor(least(greatest((s::DOUBLE / 2 - low) * scale, 0), 256))::INTEGER AS bin
    FROM loc__calls, (
        SELECT low, least(256 / greatest(high - low, 1e-300), 1e300) AS scale
        FROM (SELECT coalesce(min(s::DOUBLE / 2), 0) AS low, max(s::DOUBLE / 2) AS high FROM loc__scored WHERE isfinite(s))
    )
),
loc__bin_cells AS MATERIALIZED (
    SELECT k, bin, label, is_right, max(s) AS s, loc__count(sum(w)) AS w FROM loc__binned GROUP BY ALL
),
loc__bins AS MATERIALIZED (
    SELECT k, bin, s, len(list_filter(loc__numbers(coverage),
        lambda target: target BETWEEN (covered - w) / n - 1e-9 AND covered / n + 1e-9)) > 0 AS decides
    FROM (
        SELECT *, sum(w) OVER (PARTITION BY k {{ shared.down }}) AS covered
        FROM (SELECT k, bin, max(s) AS s, sum(w) AS w FROM loc__bin_cells GROUP BY ALL)
    ) JOIN loc__groups USING (k)
),
loc__narrowed AS (
    SELECT k, label, is_right, b.s, w FROM loc__bin_cells JOIN loc__bins b USING (k, bin) WHERE NOT decides
    UNION ALL
    SELECT k, label, is_right, s, w FROM loc__binned SEMI JOIN (FROM loc__bins WHERE decides) USING (bin, k)
),
{{ curve("loc__narrowed") }}
{{ at_targets("coverage", "share", "arg_max") }}
{% endcall %}

{% call shared.table("coverage_at_precision", parameters("precision := [0.95, 0.99], ")) %}
{{ scored() }}
{{ curve("loc__calls") }}
{{ at_targets("precision", "micro_precision", "arg_min") }}
{% endcall %}

{% call shared.table("coverage_summary", parameters()) %}
{{ scored() }}
{{ curve("loc__calls") }}
loc__areas AS (
    SELECT k, {{ shared.closed_area() }} AS confidence_auc, sum(gain * risk) AS aurc
    FROM (
        SELECT k, {{ shared.or_zero("macro_fpr") }} AS x, {{ shared.or_zero("macro_recall") }} AS y,
            lag(x, 1, 0) OVER down AS x0, lag(y, 1, 0) OVER down AS y0,
            share - lag(share, 1, 0) OVER down AS gain, 1 - {{ shared.or_zero("micro_precision") }} AS risk
        FROM loc__curve
        WINDOW down AS (PARTITION BY k ORDER BY s DESC)
    )
    GROUP BY k
),
{% call shared.result({"confidence_auc": "confidence_auc", "aurc": "aurc"}, [], problems) %}
FROM loc__groups LEFT JOIN loc__areas USING (k)
{% endcall %}
{% endcall %}
