{% import "shared.sql" as shared %}
{% import "classes.sql" as classes %}
-- Several labels per row.

{% set parameters = "data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight := NULL, separators := NULL, zero_division := NULL" %}

{% macro label_set(column, name) %}
CASE WHEN {{ column }} IS NULL OR typeof({{ column }}) LIKE '%]' OR (separators IS NOT NULL AND typeof({{ column }}) SIMILAR TO 'VARCHAR|ENUM.*')
    THEN loc__set({{ column }}, separators, {{ name }})
    ELSE error('Column ''' || {{ name }} || ''' holds ' || typeof({{ column }}) || ', not lists of labels. If it is'
        || ' joined text, name the characters between the labels with separators.') END
{%- endmacro %}

{% macro scored(column) %}
list_distinct(CASE WHEN labels IS NULL THEN {{ column }}
    ELSE list_filter({{ column }}, lambda item: list_contains(cast_to_type(labels, t), item)) END)
{%- endmacro %}

{% macro multilabel_classes() %}
{{ shared.count_pairs() }}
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
            FROM loc__counted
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
{% endcall %}
{% endmacro %}

{% call shared.table("multilabel_per_class", parameters) %}
{{ multilabel_classes() }}
{{ classes.class_table() }}
{% endcall %}

{% call shared.table("multilabel_summary", parameters) %}
{% set columns = {"n": "n", "unlabelled": "unlabelled", "n_labels": "coalesce(n_labels, 0)",
    "exact_match": shared.or_zero("exact_match"), "any_match": shared.or_zero("any_match"),
    "hamming_loss": shared.or_zero("mistakes / nullif(n_labels, 0)")} %}
{{ multilabel_classes() }}
loc__item_means AS (
    SELECT k,
        {% for metric in formulas.AVERAGED_METRICS %}
        {% set name = "item_" ~ metric.__name__ %}
        {% set _ = columns.update({name: shared.or_zero(name)}) %}
        {{ shared.weighted_mean(shared.or_zero(formula(metric.__name__)), "w") }} AS {{ name }},
        {% endfor %}
        sum(w * (fp + fn = 0)::INTEGER) / sum(w) AS exact_match,
        sum(w * (tp > 0)::INTEGER) / sum(w) AS any_match,
        sum(w::DOUBLE * (fp + fn)) / sum(w) AS mistakes
    FROM (SELECT k, w, len(list_intersect(t, p)) AS tp, len(p) - tp AS fp, len(t) - tp AS fn FROM loc__items WHERE t IS NOT NULL)
    GROUP BY k
),
{{ classes.averages(columns) }}
{% call shared.result(columns, [], classes.problems) %}
FROM loc__groups LEFT JOIN loc__item_means USING (k) LEFT JOIN loc__averages ON k IS NOT DISTINCT FROM averaged
{% endcall %}
{% endcall %}
