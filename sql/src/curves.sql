{% import "shared.sql" as shared %}
-- ROC and precision-recall curves from one score column per class.

{% macro parameters(extra="") -%}
data, truth, scores, {{ extra }}group_by := [], labels := NULL, weight := NULL, separators := NULL, zero_division := NULL
{%- endmacro %}

{% set score_columns = "COLUMNS(list_distinct(map_values(loc__score_columns(scores))))" %}
{% set is_map = "typeof(scores) LIKE 'MAP%'" %}

{# A row of loc__scored lists scores beside their columns' numbers. A slot is a class in a group. #}
{% macro scored(with_thresholds=false) %}
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name
    FROM (DESCRIBE SELECT {{ score_columns }} FROM query_table(data))
),
loc__rows AS NOT MATERIALIZED (
    SELECT * FROM (
        SELECT {{ shared.group_key() }} AS k, COLUMNS([truth]) AS t, {{ shared.row_weight() }} AS w,
            list_value(UNPACK(loc__number({{ score_columns }}, scores::VARCHAR))) AS values,
            list_value(UNPACK(typeof({{ score_columns }}) = 'FLOAT')) AS floats
        FROM {{ shared.source() }}
    ) WHERE w <> 0
),
{% if with_thresholds %}
{{ shared.leveled("(SELECT k, t, w, unnest(floats) AS is_float, unnest(values) AS s, generate_subscripts(values, 1) AS col FROM loc__rows)",
    "loc__numbers(thresholds)", "is_float") }}
{% endif %}
loc__scored AS MATERIALIZED (
    SELECT k, t, w, values, 0 AS skipped FROM loc__rows
    {% if with_thresholds %}
    WHERE thresholds IS NULL
    UNION ALL
    SELECT k, t, loc__count(sum(w)), [CASE WHEN count(*) FILTER (s IS NULL OR isnan(s)) = 0 THEN level END], col::INTEGER - 1
    FROM loc__leveled
    WHERE thresholds IS NOT NULL
    GROUP BY k, t, col, level
    {% endif %}
),
loc__cells AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS cell, k, t AS given, loc__set(t, separators, truth) AS t, loc__total(sum(w), weight) AS w,
        typeof(t) NOT LIKE '%]' AND (separators IS NULL OR typeof(t) NOT SIMILAR TO 'VARCHAR|ENUM.*') AS is_single
    FROM loc__scored WHERE skipped = 0 GROUP BY k, loc__scored.t
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
{{ shared.wanted("SELECT label FROM loc__true_labels") }}
{{ shared.group_totals("loc__cells", "true") }}
loc__bound AS MATERIALIZED (
    SELECT lower(entry.value) AS name, entry.value AS spelling, CASE
        WHEN {{ is_map }} THEN loc__alike(loc__label(entry.key, 'scores'), sample, 'scores', truth)
        ELSE coalesce(try(cast_to_type(entry.key, sample)), error('''' || entry.key || ''' cannot be a label of column '''
            || truth || '''. Name each score column after its label, or pass a MAP from label to column.'))
    END AS label
    FROM (SELECT unnest(map_entries(loc__score_columns(scores))) AS entry, (FROM loc__true_labels LIMIT 1) AS sample)
),
{{ shared.numbered_groups }}
loc__classes AS MATERIALIZED (
    SELECT col, spelling, label, row_number() OVER (ORDER BY place, label)::INTEGER AS place, count(*) OVER ()::INTEGER AS classes
    FROM loc__bound JOIN loc__columns USING (name) LEFT JOIN loc__wanted USING (label) WHERE labels IS NULL OR place IS NOT NULL
),
loc__labelled AS MATERIALIZED (FROM loc__cells JOIN loc__numbered USING (k) WHERE t IS NOT NULL),
loc__slots AS MATERIALIZED (
    SELECT gid * classes + place AS slot, gid, k, label, spelling, coalesce(w, 0) AS positives, loc__remainder(n, positives) AS negatives
    FROM loc__numbered CROSS JOIN loc__classes
    LEFT JOIN (
        SELECT gid, label, loc__count(sum(w)) AS w FROM (SELECT gid, w, unnest(list_distinct(t)) AS label FROM loc__labelled) GROUP BY ALL
    ) USING (gid, label)
),
{% endmacro %}

{% macro steps(balanced=false) %}
{% if balanced %}
-- Hand and Till's measure is the mean AUC when every class weighs the same.
loc__balanced AS (
    SELECT c.*, coalesce(1 / nullif(positives, 0), 0) AS balance
    FROM loc__labelled c LEFT JOIN loc__slots own ON own.gid = c.gid AND own.label = t[1]
),
{% endif %}
loc__gains AS MATERIALIZED (
    SELECT gid * classes + place AS slot, s,
        loc__count(sum(CASE WHEN list_contains(t, label) THEN w ELSE 0 END)) AS hits,
        loc__count(sum(CASE WHEN list_contains(t, label) THEN 0 ELSE w END)) AS misses
        {% if balanced %}
        , sum(CASE WHEN list_contains(t, label) THEN 0 ELSE w * balance END) AS balanced
        {% endif %}
    FROM (
        SELECT gid, c.t, r.w, {{ "balance, " if balanced }}unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN {{ "loc__balanced" if balanced else "loc__labelled" }} c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col)
    GROUP BY slot, s
),
{% endmacro %}

{% set problems = [shared.bad_labels, shared.bad_zero_division] %}
{% set score_problems %}
(SELECT min('Score column ''' || spelling || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
    FROM (SELECT slot FROM loc__gains GROUP BY slot HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0) JOIN loc__slots USING (slot)),
(SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as '''
        || min(label) || '''. Name each score column after its label, or pass a MAP from label to column.'
    FROM loc__true_labels WHERE NOT {{ is_map }} AND NOT EXISTS (FROM loc__bound JOIN loc__true_labels USING (label))),
(SELECT min('labels names ''' || label || ''', for which there is no score column.')
    FROM loc__wanted ANTI JOIN loc__bound USING (label)),
{{ shared.near_miss("SELECT label, true FROM loc__true_labels UNION ALL SELECT label, false FROM loc__bound WHERE NOT " ~ is_map, "'A score column is named'") }}
{% endset %}
{% set problems = problems + [score_problems] %}

{% macro class_areas(balanced=false) %}
loc__areas AS (
    SELECT slot, gid, k, label, positives,
        loc__clipped(1 - outranked / nullif(positives::DOUBLE * negatives, 0)) AS roc_auc,
        {% if balanced %}
        loc__clipped(1 - balanced_outranked / nullif(positives * balanced, 0)) AS pairwise_auc,
        {% endif %}
        {{ shared.rate("precisions", "positives") }} AS average_precision
    FROM loc__slots LEFT JOIN (
        -- A tied negative is half above the positive.
        SELECT slot, sum(hits * (fp - misses / 2)) AS outranked,
            {% if balanced %}
            sum(hits * (balanced_fp - balanced / 2)) AS balanced_outranked, sum(balanced) AS balanced,
            {% endif %}
            sum(hits * {{ formula("precision") }}) AS precisions
        FROM (
            SELECT *, sum(hits::DOUBLE) OVER down AS tp, sum(misses::DOUBLE) OVER down AS fp
                {% if balanced %}
                , sum(balanced) OVER down AS balanced_fp
                {% endif %}
            FROM loc__gains WINDOW down AS (PARTITION BY slot {{ shared.down }})
        )
        GROUP BY slot
    ) USING (slot)
),
{% endmacro %}

{# loc__macro(k, s, x, y), and each point's predecessor. #}
{% macro macro_curve(with_thresholds=false) %}
loc__class_numbers AS (
    SELECT gid, count(*) FILTER (positives > 0 OR zero_division = 0) AS with_recall,
        count(*) FILTER (negatives > 0 OR zero_division = 0) AS with_fpr
    FROM loc__slots GROUP BY gid
),
loc__macro AS (
    SELECT gid, s, {{ shared.rate("fprs", "with_fpr") }} AS x, {{ shared.rate("recalls", "with_recall") }} AS y,
        x - fpr_gain / with_fpr AS x0, y - recall_gain / with_recall AS y0
    FROM (
        SELECT gid, s, coalesce(sum(recall_step), 0) AS recall_gain, coalesce(sum(fpr_step), 0) AS fpr_gain,
            sum(recall_gain) OVER down AS recalls, sum(fpr_gain) OVER down AS fprs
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
),
{% endmacro %}

{% call shared.table("threshold_curve", parameters("thresholds := NULL, ")) %}
{% set columns = {"label": "label", "threshold": shared.threshold, "tp": "tp", "fp": "fp", "fn": "fn", "tn": "tn"} %}
{% for name in ["recall", "precision", "fpr"] %}
{% set _ = columns.update({name: shared.or_zero(formula(name))}) %}
{% endfor %}
{{ scored(with_thresholds=true) }}
{{ steps() }}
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
{% call shared.result(columns, ["s"], [shared.bad_thresholds] + problems, key="slot") %}
SELECT *, loc__remainder(positives, tp) AS fn, loc__remainder(negatives, fp) AS tn
FROM (
    SELECT * REPLACE (cast_to_type(tp, positives) AS tp, cast_to_type(fp, positives) AS fp)
    FROM loc__curve JOIN loc__slots USING (slot)
)
{% endcall %}
{% endcall %}

{% call shared.table("macro_roc_curve", parameters("thresholds := NULL, ")) %}
{{ scored(with_thresholds=true) }}
{{ steps() }}
{{ macro_curve(with_thresholds=true) }}
{% call shared.result({"threshold": shared.threshold, "macro_recall": "y", "macro_fpr": "x"}, ["s"],
    [shared.bad_thresholds] + problems, key="gid") %}
FROM loc__macro JOIN loc__numbered USING (gid) WHERE thresholds IS NULL OR s > 0
{% endcall %}
{% endcall %}

{% call shared.table("auc", parameters()) %}
{{ scored() }}
{{ steps() }}
{{ class_areas() }}
{% call shared.result({"label": "label", "support": "positives", "roc_auc": shared.or_zero("roc_auc"),
    "average_precision": shared.or_zero("average_precision")}, [], problems, key="slot") %}
FROM loc__areas
{% endcall %}
{% endcall %}

{% set is_single = "coalesce((SELECT any_value(is_single) FROM loc__cells), true)" %}
{% set unscored_class %}
(SELECT min('Column ''' || truth || ''' holds ''' || label || ''', for which there is no score column. Add one, name the'
        || ' classes to average in labels, or use loc_auc.')
    FROM loc__true_labels ANTI JOIN loc__bound USING (label) WHERE labels IS NULL AND {{ is_single }})
{% endset %}

{% call shared.table("auc_summary", parameters()) %}
{{ scored() }}
{{ steps(balanced=true) }}
{{ class_areas(balanced=true) }}
{{ macro_curve() }}
{% call shared.result({
    "macro_auc": "macro_auc", "weighted_auc": shared.or_zero("weighted_auc"),
    "hand_till_auc": "CASE WHEN " ~ is_single ~ " THEN " ~ shared.or_zero("hand_till_auc") ~ " END",
    "macro_curve_auc": shared.or_zero("area"), "macro_average_precision": "macro_average_precision"},
    [], problems + [unscored_class]) %}
FROM (
    SELECT gid, avg({{ shared.or_zero("roc_auc") }}) AS macro_auc, avg(pairwise_auc) AS hand_till_auc,
        {{ shared.weighted_mean(shared.or_zero("roc_auc"), "positives") }} AS weighted_auc,
        avg({{ shared.or_zero("average_precision") }}) AS macro_average_precision
    FROM loc__areas GROUP BY gid
) JOIN loc__numbered USING (gid) LEFT JOIN (SELECT gid, {{ shared.closed_area() }} AS area FROM loc__macro GROUP BY gid) USING (gid)
{% endcall %}
{% endcall %}
