{% import "shared.sql" as shared %}
{% import "classes.sql" as classes %}
{% import "label_checks.sql" as checks %}
-- One true and one predicted label per row.

{% set parameters = "data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight := NULL" %}

{% call shared.table("confusion_matrix", parameters) %}
{{ shared.count_pairs() }}
{{ classes.cells() }}
{% call shared.result(order=["true_place", "t", "predicted_place", "p"],
    problems=[shared.bad_labels, shared.truth_among("[prediction]", "prediction"), checks.mistake(
        "SELECT t, true, false FROM loc__cells UNION ALL SELECT p, false, true FROM loc__cells WHERE t IS NOT NULL")]) %}
SELECT t AS "truth", p AS "prediction", w AS n
FROM (
    FROM loc__cells WHERE t IS NOT NULL AND p IS NOT NULL
    -- Null and NaN are one cell.
    UNION ALL SELECT k, t, p, loc__sum(w) FROM loc__cells WHERE t IS NULL OR p IS NULL GROUP BY ALL
)
LEFT JOIN loc__wanted a(t, true_place) USING (t)
LEFT JOIN loc__wanted b(p, predicted_place) USING (p)
{% endcall %}
{% endcall %}

{% call shared.table("per_class", parameters ~ ", zero_division := NULL") %}
{{ shared.count_pairs() }}
{{ classes.single_label_classes() }}
{{ classes.class_table([classes.problems()]) }}
{% endcall %}

{% set MOST_GRADES = constant("classification.ordinal:MOST_GRADES") %}

{# loc__ordinal(k, weighted_kappa). An abstention, whose grade is null, costs as much as the worst prediction. #}
{% macro weighted_kappa() %}
{% set cost = "pow(coalesce(abs(true_grade - grade), (SELECT greatest(count(*) - 1, 1) FROM loc__grades)), 1 + (kappa_weights = 'quadratic')::INTEGER)" %}
loc__grades AS MATERIALIZED (
    SELECT label, place, row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC) AS grade,
        try_cast(label AS HUGEINT) - lag(try_cast(label AS HUGEINT)) OVER (ORDER BY label ASC) AS gap
    FROM (SELECT DISTINCT unnest([t, p]) AS label FROM loc__cells) FULL JOIN loc__wanted USING (label)
    WHERE kappa_weights IS NOT NULL AND label IS NOT NULL
),
loc__graded AS MATERIALIZED (
    SELECT k, w::DOUBLE AS w, a.grade AS true_grade, b.grade
    FROM loc__cells JOIN loc__grades a ON a.label = t LEFT JOIN loc__grades b ON b.label = p
    WHERE kappa_weights IS NOT NULL AND a.grade <= {{ MOST_GRADES }}
),
loc__ordinal AS (
    SELECT k, 1 - observed / nullif(expected, 0) AS weighted_kappa
    FROM (SELECT k, sum(w * {{ cost }}) * sum(w) AS observed FROM loc__graded GROUP BY k) JOIN (
        SELECT k, sum(a.w * b.w * {{ cost }}) AS expected
        FROM (SELECT k, true_grade, sum(w) AS w FROM loc__graded GROUP BY ALL) a
        JOIN (SELECT k, grade, sum(w) AS w FROM loc__graded GROUP BY ALL) b USING (k)
        GROUP BY k
    ) USING (k)
),
{% endmacro %}

{% set bad_scale %}
(SELECT CASE
    WHEN kappa_weights NOT IN ('linear', 'quadratic') THEN 'kappa_weights must be ''linear'' or ''quadratic''.'
    WHEN count(*) > {{ MOST_GRADES }} THEN 'kappa_weights takes up to {{ "{:,}".format(MOST_GRADES) }} classes.'
    WHEN labels IS NOT NULL
        THEN 'kappa_weights needs a place for every class. Add ''' || min(label) FILTER (place IS NULL) || ''' to labels.'
    WHEN bool_or(typeof(label) = 'VARCHAR') OR min(gap) < max(gap)
        THEN 'kappa_weights needs the classes in order, unless they are evenly spaced numbers. List every step of the scale in labels.'
END FROM loc__grades)
{% endset %}

{% call shared.table("summary", parameters ~ ", zero_division := NULL, kappa_weights := NULL") %}
{% set macro_only = metrics.macro_only_metrics() %}
{{ shared.count_pairs() }}
{{ classes.single_label_classes() }}
{{ classes.averages(macro_only) }}
{{ weighted_kappa() }}
loc__agreement AS (
    SELECT k, n, unlabelled, called / nullif(n, 0) AS coverage,
        {{ formula("multiclass_accuracy") }} AS accuracy,
        {{ formula("multiclass_mcc") }} AS mcc,
        {{ formula("kappa") }} AS kappa
    FROM loc__groups LEFT JOIN loc__classes USING (k)
    GROUP BY k, n, unlabelled, called, abstained
),
{% call shared.result(problems=[classes.problems(), bad_scale]) %}
SELECT n, unlabelled, {{ shared.filled(["coverage"]) }} coalesce(n_labels, 0) AS n_labels,
    {{ shared.filled(["accuracy", "mcc"]) }}
    {{ shared.or_zero("CASE WHEN kappa_weights IS NULL THEN kappa ELSE weighted_kappa END") }} AS kappa,
    {{ classes.average_columns(macro_only) }}
    coalesce(n_never_predicted, 0) AS n_never_predicted
FROM loc__agreement LEFT JOIN loc__ordinal USING (k) LEFT JOIN loc__averages ON k IS NOT DISTINCT FROM averaged
{% endcall %}
{% endcall %}
