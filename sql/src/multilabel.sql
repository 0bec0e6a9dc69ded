{% import "shared.sql" as shared %}
{% import "classes.sql" as classes %}
{% import "label_checks.sql" as checks %}
-- Several labels per row.

{% set parameters = "data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight := NULL, separators := NULL, zero_division := NULL, positions := NULL" %}

{% macro label_set(items, name) -%}
{{ shared.either("positions IS NULL", items, "loc__indicated(" ~ items ~ ", positions, " ~ name ~ ")") }}
{%- endmacro %}

{% macro scored(column) %}
list_distinct(CASE WHEN labels IS NULL THEN {{ column }}
    ELSE list_filter({{ column }}, lambda item: list_contains(cast_to_type(labels, t), item)) END)
{%- endmacro %}

{% macro multilabel_classes() %}
{{ shared.count_pairs() }}
loc__lists AS MATERIALIZED (
    SELECT k, w, loc__set(t, separators, truth, false) AS t, loc__set(p, separators, prediction, false) AS p FROM loc__counted
),
loc__items AS MATERIALIZED (
    SELECT k, w, {{ scored("t") | indent(4) }} AS t,
        coalesce({{ scored("p") | indent(8) }}, []) AS p
    FROM (
        SELECT k, w, t, CASE WHEN typeof(p) = typeof(t) THEN cast_to_type(p, t)
            ELSE list_transform(p, lambda item: loc__alike(item, t[1], prediction, truth)) END AS p
        FROM (
            SELECT k, w,
                {{ label_set("t", "truth") | indent(16) }} AS t,
                {{ label_set("p", "prediction") | indent(16) }} AS p
            FROM loc__lists
        )
    )
),
{{ shared.wanted("SELECT t[1] FROM loc__items") }}
{{ shared.group_totals("loc__items", "true") }}
{% call classes.classes("loc__groups") %}
SELECT k, label, CASE WHEN is_hit THEN w ELSE 0 END, 0, CASE WHEN is_hit THEN 0 ELSE w END
FROM (SELECT k, label, w, list_contains(p, label) AS is_hit FROM (SELECT k, p, w, unnest(t) AS label FROM loc__items))
UNION ALL
SELECT k, label, 0, w, 0 FROM (SELECT k, t, w, unnest(p) AS label FROM loc__items) WHERE NOT list_contains(t, label)
UNION ALL
-- The classes that positions names count in every group, though they may never occur.
SELECT k, cast_to_type(named, (SELECT t[1] FROM loc__items LIMIT 1)), 0, 0, 0
FROM loc__groups, (SELECT unnest(positions) AS named) WHERE labels IS NULL
{% endcall %}
{% endmacro %}

{% set problems %}
{{ shared.bad_positions | trim }},
CASE WHEN positions IS NULL THEN coalesce(
    {{ checks.vectors("loc__lists", "t", "truth") | trim }},
    {{ checks.vectors("loc__lists", "p", "prediction") | trim }}
) END,
{{ classes.problems(in_sets="true") }}
{% endset %}

{% call shared.table("multilabel_per_class", parameters) %}
{{ multilabel_classes() }}
{{ classes.class_table([problems]) }}
{% endcall %}

{% call shared.table("multilabel_summary", parameters) %}
{{ multilabel_classes() }}
{{ classes.averages() }}
loc__item_means AS (
    SELECT k,
        {% for metric in classes.averaged + [metrics.CLASS_METRICS.jaccard] %}
        {{ shared.weighted_mean(shared.or_zero(formula(metric.formula)), "w") }} AS item_{{ metric.name }},
        {% endfor %}
        sum(w * (fp + fn = 0)::INTEGER) / sum(w) AS exact_match,
        sum(w * (tp > 0)::INTEGER) / sum(w) AS any_match,
        {{ shared.weighted_mean(formula("hamming_loss"), "w") }} AS hamming_loss
    FROM (
        SELECT k, w, len(list_intersect(t, p)) AS tp, len(p) - tp AS fp, len(t) - tp AS fn,
            n_labels, coalesce(n_labels, 0) - tp - fp - fn AS tn
        FROM loc__items LEFT JOIN loc__averages ON k = averaged WHERE t IS NOT NULL
    )
    GROUP BY k
),
{% call shared.result(problems=[problems]) %}
SELECT n, unlabelled, coalesce(n_labels, 0) AS n_labels,
    {{ shared.filled(["exact_match", "any_match", "hamming_loss"]) }}
    {{ shared.filled(classes.averaged | names, "item_") }}
    {{ classes.average_columns() }}
    {{ shared.filled(["item_jaccard"]) }}
FROM loc__groups LEFT JOIN loc__item_means USING (k) LEFT JOIN loc__averages ON k IS NOT DISTINCT FROM averaged
{% endcall %}
{% endcall %}
