{% import "shared.sql" as shared %}
{% import "scores.sql" as scores %}
-- ROC and precision-recall curves from one score column per class.

{% macro parameters(extra="") -%}
data, truth, scores, {{ extra }}group_by := [], labels := NULL, weight := NULL, separators := NULL, zero_division := NULL, positions := NULL
{%- endmacro %}

{% set problems = [shared.bad_zero_division] + scores.problems + [scores.missing_score()] %}

{# A group's weights are divided by its `unit`, which is at least their sum, and a power of two so
   that this is exact. They are then counted in steps of 2^-95, which leaves room for 2^31 slots. #}
{% set unit = "pow(2, ceil(log2(greatest(n, 1e-300))))" %}
{% set steps_in_unit = "pow(2, 95)" %}

{# `name`: the `slots`, with their roc_auc and average_precision. `rows` has (slot, s, is_hit, w, unit).

   The rows are sorted once, by slot and falling score. A window with no partition and no order then
   streams over them, several times as fast as a window for each slot. Its totals run on from one
   slot into the next, so they are whole numbers, from which those of the earlier slots can be taken
   off exactly. #}
{% macro areas(name, rows, slots="loc__slots", balanced=false, partial=false) %}
{% set totals = {"tp": "CASE WHEN is_hit THEN w ELSE 0 END", "fp": "CASE WHEN is_hit THEN 0 ELSE w END"} %}
{% set totals = dict(totals, balanced_fp="CASE WHEN is_hit THEN 0 ELSE balanced_w END") if balanced else totals %}
{% set running = "OVER (ROWS UNBOUNDED PRECEDING)" %}
{{ name }}_sorted AS (
    SELECT slot, s, is_hit, w / unit AS w{{ ", w * balance AS balanced_w" if balanced }} FROM {{ rows | indent(4) }}
    ORDER BY slot ASC, s DESC NULLS LAST
),
-- The last row of each score, with the totals there and, as tp0 and fp0, at the score before.
{{ name }}_points AS (
    SELECT *, slot IS DISTINCT FROM lag(slot) OVER () AS is_first,
        {% for total in totals %}
        lag({{ total }}, 1, 0) OVER () AS {{ total }}0,
        {% endfor %}
    FROM (
        SELECT slot, s, slot IS DISTINCT FROM lead(slot) OVER () AS is_last, s IS DISTINCT FROM lead(s) OVER () AS ends_tie,
            {% for total, term in totals.items() %}
            sum(({{ term }} * {{ steps_in_unit }})::HUGEINT) {{ running }} AS {{ total }},
            {% endfor %}
        FROM {{ name }}_sorted
    ) WHERE is_last OR ends_tie
),
-- Only the points that gain a positive add to an area. Here the totals begin anew in each slot.
{{ name }}_steps AS (
    SELECT slot, s, (tp - tp0)::DOUBLE AS hits,
        {% for total in totals %}
        ({{ total }} - {{ total }}_before)::DOUBLE AS {{ total }}, ({{ total }}0 - {{ total }}_before)::DOUBLE AS {{ total }}0,
        {% endfor %}
    FROM (
        SELECT *,
            {% for total in totals %}
            max(CASE WHEN is_first THEN {{ total }}0 END) {{ running }} AS {{ total }}_before,
            {% endfor %}
        FROM {{ name }}_points WHERE tp > tp0 OR is_first OR is_last
    )
),
{{ name }} AS MATERIALIZED (
    FROM {{ slots }} LEFT JOIN (
        -- A null score is the last of its slot, and a NaN the first. A tied negative is half above a positive.
        SELECT slot, bool_or(s IS NULL OR isnan(s)) AS lacks_score,
            loc__clipped(1 - sum(hits * (fp0 + fp) / 2) / nullif(max(tp) * max(fp), 0)) AS roc_auc,
            {% if balanced %}
            loc__clipped(1 - sum(hits * (balanced_fp0 + balanced_fp) / 2) / nullif(max(tp) * max(balanced_fp), 0)) AS pairwise_auc,
            {% endif %}
            {% if partial %}
            -- The area beside these hits and left of the limit: a rectangle, and a triangle under a tie.
            sum(hits * greatest(most_fp - fp, 0) + CASE WHEN fp0 < least(fp, most_fp) THEN {{ formula("trapezoid",
                x0="fp0", y0=0, x="least(fp, most_fp)", y="hits * (least(fp, most_fp) - fp0) / (fp - fp0)") }} ELSE 0 END)
                / nullif(max(tp) * max(fp), 0) AS partial_area,
            {% endif %}
            {{ shared.rate("sum(hits * " ~ formula("precision") ~ ")", "max(tp)") }} AS average_precision
        FROM {{ name }}_steps
        {% if partial %}
        JOIN (SELECT slot, max_fpr::DOUBLE * negatives / {{ unit }} * {{ steps_in_unit }} AS most_fp FROM loc__slots) USING (slot)
        {% endif %}
        GROUP BY slot
    ) USING (slot)
),
{% endmacro %}

{% set area_problems = [shared.bad_zero_division] + scores.problems + [scores.missing_score("SELECT slot FROM loc__areas WHERE lacks_score")] %}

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
{% set standardized = formula("standardized_area", area="partial_area") %}
{{ scores.scored() }}
loc__with_units AS (SELECT *, {{ unit }} AS unit FROM loc__labelled),
{{ areas("loc__areas", scores.each_score("loc__with_units", ["unit"]), partial=true) }}
{% call shared.result(problems=[bad_max_fpr] + area_problems, key="slot") %}
SELECT label, positives AS support,
    {{ shared.or_zero("CASE WHEN max_fpr IS NULL THEN roc_auc ELSE " ~ standardized ~ " END") }} AS roc_auc,
    {{ shared.filled(["average_precision"]) }} n
FROM loc__areas
{% endcall %}
{% endcall %}

{% call shared.table("auc_summary", parameters()) %}
{{ scores.scored() }}
{{ scores.steps() }}
-- Hand and Till's measure is the mean AUC when every class weighs the same.
loc__balanced AS (
    SELECT c.*, coalesce(1 / nullif(positives, 0), 0) AS balance
    FROM (SELECT *, {{ unit }} AS unit FROM loc__labelled) c LEFT JOIN loc__slots class ON class.gid = c.gid AND class.label = t[1]
),
{% set rows = scores.each_score("loc__balanced", ["unit", "balance"]) %}
{{ areas("loc__areas", rows, balanced=true) }}
{{ macro_curve() }}
-- Pooled, the classes of a group are one slot.
{{ areas("loc__pooled", "(SELECT * REPLACE (gid AS slot) FROM " ~ rows ~ ")", "(SELECT gid AS slot FROM loc__numbered)") }}
loc__means AS (
    SELECT gid, avg(pairwise_auc) AS hand_till_auc,
        {% for name, area in {"auc": "roc_auc", "average_precision": "average_precision"}.items() %}
        avg({{ shared.or_zero(area) }}) AS macro_{{ name }},
        {{ shared.weighted_mean(shared.or_zero(area), "positives") }} AS weighted_{{ name }},
        {% endfor %}
    FROM loc__areas GROUP BY gid
),
{% call shared.result(problems=area_problems + [scores.unscored_class]) %}
SELECT macro_auc, {{ shared.filled(["weighted_auc"]) }}
    CASE WHEN {{ scores.is_single }} THEN {{ shared.or_zero("hand_till_auc") }} END AS hand_till_auc,
    {{ shared.filled(["macro_curve_auc"]) }} macro_average_precision,
    {{ shared.filled(["micro_auc", "micro_average_precision", "weighted_average_precision"]) }}
FROM loc__means JOIN loc__numbered USING (gid)
JOIN (SELECT slot AS gid, roc_auc AS micro_auc, average_precision AS micro_average_precision FROM loc__pooled) USING (gid)
LEFT JOIN (SELECT gid, {{ shared.closed_area() }} AS macro_curve_auc FROM loc__macro GROUP BY gid) USING (gid)
{% endcall %}
{% endcall %}
