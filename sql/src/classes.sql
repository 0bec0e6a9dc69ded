{#- From confusion cells to counts per class, and from those to metrics. -#}
{% import "shared.sql" as shared %}
{% import "label_checks.sql" as checks %}

{# From loc__counted: loc__cells with checked labels, loc__wanted and loc__groups. #}
{% macro cells() %}
loc__cells AS MATERIALIZED (
    SELECT k, t, loc__alike(p, t, prediction, truth) AS p, w
    FROM (SELECT k, loc__label(t, truth) AS t, loc__label(p, prediction) AS p, w FROM loc__counted)
),
{{ shared.wanted("SELECT t FROM loc__cells") }}
{{ shared.group_totals("loc__cells", "p IS NOT NULL") }}
{% endmacro %}

{# From the caller's rows of (k, label, tp, fp, fn): loc__classes, with every wanted label.
   `totals` gives each group's n. #}
{% macro classes(totals) %}
loc__summed AS MATERIALIZED (
    SELECT {{ shared.group_key() }} AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            {% for count in ["loc__tp", "loc__fp", "loc__fn"] %}
            {{ shared.sum_of(count) }} AS {{ count }}{{ "," if not loop.last }}
            {% endfor %}
        FROM (
            {{ caller() | trim | indent(12) }}
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM {{ totals }}) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),
{% endmacro %}

{% macro single_label_classes() %}
{{ cells() }}
{% call classes("(SELECT k, loc__sum(tp + fn) AS n FROM loc__summed GROUP BY k)") %}
-- With very many groups, two narrow sums are quicker than one wide one.
SELECT {{ shared.group_key() }}, loc__class, loc__tp, 0, loc__fn FROM (
    SELECT k.*, t AS loc__class,
        {{ shared.sum_of("CASE WHEN t = p THEN w ELSE 0 END") }} AS loc__tp,
        {{ shared.sum_of("CASE WHEN t = p THEN 0 ELSE w END") }} AS loc__fn
    FROM loc__cells WHERE t IS NOT NULL GROUP BY ALL
)
UNION ALL
SELECT k, p, 0, w, 0 FROM loc__cells WHERE t <> p
{% endcall %}
{% endmacro %}

{% macro problems(in_sets="false") %}
{{ shared.bad_labels | trim }},
{{ shared.bad_zero_division | trim }},
{{ shared.truth_among("[prediction]", "prediction") | trim }},
{{ checks.mistake("SELECT label, is_true, is_called FROM loc__places", in_sets=in_sets) }}
{% endmacro %}

{% macro class_table(problems) %}
{% call shared.result(order=["place"], problems=problems, key="position") %}
SELECT label, tp + fn AS support, tp, fp, fn, tn,
    {% for metric in metrics.per_class_metrics() %}
    {{ shared.or_zero(formula(metric.formula)) }} AS {{ metric.name }},
    {% endfor %}
FROM loc__classes WHERE reported
{% endcall %}
{% endmacro %}

{% set averaged = metrics.averaged_metrics() %}

{# loc__averages, with a row for each group that has a class. #}
{% macro averages(macro_only=[]) %}
loc__averages AS (
    SELECT k AS averaged, count(*) AS n_labels, count(*) FILTER (tp + fp = 0) AS n_never_predicted,
        {% for metric in averaged %}
        {{ formula(metric.formula, tp="sum(tp)", fp="sum(fp)", fn="sum(fn)", tn="sum(tn)") }} AS micro_{{ metric.name }},
        {{ shared.weighted_mean(shared.or_zero(formula(metric.formula)), "(tp + fn)") }} AS weighted_{{ metric.name }},
        {% endfor %}
        {% for metric in averaged + macro_only %}
        avg({{ shared.or_zero(formula(metric.formula)) }}) AS macro_{{ metric.name }},
        {% endfor %}
    FROM loc__classes WHERE reported GROUP BY k
),
{% endmacro %}

{# The result's columns from loc__averages. #}
{% macro average_columns(macro_only=[]) %}
{% for average in metrics.AVERAGES %}
{{ shared.filled(averaged | names, average ~ "_") }}
{% endfor %}
{{ shared.filled(macro_only | names, "macro_") }}
{%- endmacro %}
