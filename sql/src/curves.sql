{% import "shared.sql" as shared %}
{% import "scores.sql" as scores %}
-- ROC and precision-recall curves from one score column per class.

{% macro parameters(extra="") -%}
data, truth, scores, {{ extra }}group_by := [], labels := NULL, weight := NULL, separators := NULL, zero_division := NULL, positions := NULL
{%- endmacro %}

{% set problems = [shared.bad_zero_division] + scores.problems + [scores.missing_score()] %}

{# `name`(slot, roc_auc, average_precision, ...), from `gains` and the `slots` with their totals. #}
{% macro areas(name, gains="loc__gains", slots="loc__slots", balanced=false, partial=false) %}
{{ name }} AS (
    SELECT *,
        loc__clipped(1 - outranked / nullif(positives::DOUBLE * negatives, 0)) AS roc_auc,
        {% if balanced %}
        loc__clipped(1 - balanced_outranked / nullif(positives * balanced, 0)) AS pairwise_auc,
        {% endif %}
        {{ shared.rate("precisions", "positives") }} AS average_precision
    FROM {{ slots }} LEFT JOIN (
        -- A tied negative is half above the positive.
        SELECT slot, sum(hits * (fp - misses / 2)) AS outranked,
            {% if balanced %}
            sum(hits * (balanced_fp - balanced / 2)) AS balanced_outranked, sum(balanced) AS balanced,
            {% endif %}
            {% if partial %}
            sum(CASE WHEN max_fpr IS NOT NULL THEN {{ formula("trapezoid", x0=0, y0="tp - hits", x="kept", y="tp - hits + hits * kept / nullif(misses, 0)") }} END) AS partial,
            {% endif %}
            sum(hits * {{ formula("precision") }}) AS precisions
        FROM (
            SELECT *, sum(hits::DOUBLE) OVER down AS tp, sum(misses::DOUBLE) OVER down AS fp,
                {% if balanced %}
                sum(balanced) OVER down AS balanced_fp,
                {% endif %}
                {% if partial %}
                least(misses, greatest(max_fpr * negatives - (fp - misses), 0)) AS kept,
                {% endif %}
            FROM {{ gains }}{{ " JOIN (SELECT slot, negatives::DOUBLE AS negatives FROM loc__slots) USING (slot)" if partial }}
            WINDOW down AS (PARTITION BY slot {{ shared.down }})
        )
        GROUP BY slot
    ) USING (slot)
),
{% endmacro %}

{# loc__macro(k, s, x, y), and each point's predecessor. #}
{% macro macro_curve(with_thresholds=false) %}
loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (positives > 0) AS with_recall, count(*) FILTER (negatives > 0) AS with_fpr
    FROM loc__slots GROUP BY gid
),
loc__macro AS (
    SELECT gid, s, {{ shared.class_mean("fprs", "with_fpr", "every") }} AS x, {{ shared.class_mean("recalls", "with_recall", "every") }} AS y,
        lag(x, 1, 0) OVER down AS x0, lag(y, 1, 0) OVER down AS y0
    FROM (
        SELECT gid, s, sum(coalesce(sum(recall_step), 0)) OVER down AS recalls, sum(coalesce(sum(fpr_step), 0)) OVER down AS fprs
        FROM (
            SELECT gid, s, {{ formula("recall", tp="hits", fn="positives - hits") }} AS recall_step,
                {{ formula("fpr", fp="misses", tn="negatives - misses") }} AS fpr_step
            FROM loc__gains JOIN loc__slots USING (slot)
            {% if with_thresholds %}
            UNION ALL
            SELECT gid, s, 0, 0 FROM loc__numbered, {{ shared.levels }}
            {% endif %}
        )
        GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid {{ shared.down }})
    ) JOIN loc__class_numbers USING (gid)
    WINDOW down AS (PARTITION BY gid ORDER BY s DESC)
),
{% endmacro %}

{% call shared.table("threshold_curve", parameters("thresholds := NULL, ")) %}
{{ scores.scored(with_thresholds=true) }}
{{ scores.steps() }}
loc__curve AS (
    SELECT slot, s, sum(hits::DOUBLE) OVER down AS tp, sum(misses::DOUBLE) OVER down AS fp
    FROM (
        FROM loc__gains WHERE thresholds IS NULL
        UNION ALL
        SELECT slot, s, coalesce(hits, 0), coalesce(misses, 0)
        FROM (SELECT slot, s FROM loc__slots, {{ shared.levels }}) LEFT JOIN loc__gains USING (slot, s)
        WHERE thresholds IS NOT NULL
    )
    WINDOW down AS (PARTITION BY slot {{ shared.down }})
),
loc__outcomes AS (
    SELECT *, loc__remainder(positives, tp) AS fn, loc__remainder(negatives, fp) AS tn
    FROM (
        SELECT * REPLACE (cast_to_type(tp, positives) AS tp, cast_to_type(fp, positives) AS fp)
        FROM loc__curve JOIN loc__slots USING (slot)
    )
),
{% call shared.result(order=["s"], problems=[shared.bad_thresholds] + problems, key="slot") %}
SELECT label, {{ shared.threshold }} AS threshold, tp, fp, fn, tn,
    {% for name in ["recall", "precision", "fpr"] %}
    {{ shared.or_zero(formula(name)) }} AS {{ name }},
    {% endfor %}
FROM loc__outcomes
{% endcall %}
{% endcall %}

{% call shared.table("macro_roc_curve", parameters("thresholds := NULL, ")) %}
{{ scores.scored(with_thresholds=true) }}
{{ scores.steps() }}
{{ macro_curve(with_thresholds=true) }}
{% call shared.result(order=["s"], problems=[shared.bad_thresholds] + problems, key="gid") %}
SELECT {{ shared.threshold }} AS threshold, y AS macro_recall, x AS macro_fpr
FROM loc__macro JOIN loc__numbered USING (gid) WHERE thresholds IS NULL OR s > 0
{% endcall %}
{% endcall %}

{% set bad_max_fpr %}
CASE WHEN NOT (max_fpr > 0 AND max_fpr <= 1) THEN 'max_fpr must be above 0 and up to 1, such as 0.1.' END
{% endset %}

{% call shared.table("auc", parameters() ~ ", max_fpr := NULL") %}
{% set standardized = formula("standardized_area", area="partial / nullif(positives::DOUBLE * negatives, 0)") %}
{{ scores.scored() }}
{{ scores.steps() }}
{{ areas("loc__areas", partial=true) }}
{% call shared.result(problems=[bad_max_fpr] + problems, key="slot") %}
SELECT label, positives AS support,
    {{ shared.or_zero("CASE WHEN max_fpr IS NULL THEN roc_auc ELSE " ~ standardized ~ " END") }} AS roc_auc,
    {{ shared.filled(["average_precision"]) }} n
FROM loc__areas
{% endcall %}
{% endcall %}

{% call shared.table("auc_summary", parameters()) %}
{{ scores.scored() }}
{{ scores.steps(balanced=true) }}
{{ areas("loc__areas", balanced=true) }}
{{ macro_curve() }}
-- Pooled, the classes of a group are one slot.
loc__pooled_slots AS (SELECT gid AS slot, sum(positives) AS positives, sum(negatives) AS negatives FROM loc__slots GROUP BY gid),
loc__pooled_gains AS (
    SELECT gid AS slot, s, sum(hits::DOUBLE) AS hits, sum(misses::DOUBLE) AS misses FROM loc__gains JOIN loc__slots USING (slot) GROUP BY gid, s
),
{{ areas("loc__pooled", "loc__pooled_gains", "loc__pooled_slots") }}
loc__means AS (
    SELECT gid, avg(pairwise_auc) AS hand_till_auc,
        {% for name, area in {"auc": "roc_auc", "average_precision": "average_precision"}.items() %}
        avg({{ shared.or_zero(area) }}) AS macro_{{ name }},
        {{ shared.weighted_mean(shared.or_zero(area), "positives") }} AS weighted_{{ name }},
        {% endfor %}
    FROM loc__areas GROUP BY gid
),
{% call shared.result(problems=problems + [scores.unscored_class]) %}
SELECT macro_auc, {{ shared.filled(["weighted_auc"]) }}
    CASE WHEN {{ scores.is_single }} THEN {{ shared.or_zero("hand_till_auc") }} END AS hand_till_auc,
    {{ shared.filled(["macro_curve_auc"]) }} macro_average_precision,
    {{ shared.filled(["micro_auc", "micro_average_precision", "weighted_average_precision"]) }}
FROM loc__means JOIN loc__numbered USING (gid)
JOIN (SELECT slot AS gid, roc_auc AS micro_auc, average_precision AS micro_average_precision FROM loc__pooled) USING (gid)
LEFT JOIN (SELECT gid, {{ shared.closed_area() }} AS macro_curve_auc FROM loc__macro GROUP BY gid) USING (gid)
{% endcall %}
{% endcall %}
