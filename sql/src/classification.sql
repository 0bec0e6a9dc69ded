{% import "shared.sql" as shared %}
{% import "classes.sql" as classes %}
-- One true and one predicted label per row.

{% set parameters = "data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight := NULL" %}

{% call shared.table("confusion_matrix", parameters) %}
{{ shared.count_pairs() }}
{{ classes.cells() }}
{% call shared.result(order=["true_place", "t", "predicted_place", "p"],
    problems=[shared.bad_labels, shared.near_miss(
        "SELECT t, true FROM loc__cells UNION ALL SELECT p, false FROM loc__cells WHERE t <> p", classes.holder)]) %}
SELECT t AS "truth", p AS "prediction", w AS n
FROM (
    FROM loc__cells WHERE t IS NOT NULL AND p IS NOT NULL
    -- Null and NaN are one cell.
    UNION ALL SELECT k, t, p, loc__count(sum(w)) FROM loc__cells WHERE t IS NULL OR p IS NULL GROUP BY ALL
)
LEFT JOIN loc__wanted a(t, true_place) USING (t)
LEFT JOIN loc__wanted b(p, predicted_place) USING (p)
{% endcall %}
{% endcall %}

{% call shared.table("per_class", parameters ~ ", zero_division := NULL") %}
{{ shared.count_pairs() }}
{{ classes.single_label_classes() }}
{{ classes.class_table() }}
{% endcall %}

{% call shared.table("summary", parameters ~ ", zero_division := NULL") %}
{% set columns = {
    "n": "n", "unlabelled": "unlabelled", "coverage": shared.or_zero("called / nullif(n, 0)"),
    "n_labels": "coalesce(n_labels, 0)", "accuracy": shared.or_zero("accuracy"),
    "mcc": shared.or_zero("mcc"), "kappa": shared.or_zero("kappa")} %}
{{ shared.count_pairs() }}
{{ classes.single_label_classes() }}
{{ classes.averages(columns, formulas.MACRO_ONLY_METRICS) }}
{% set _ = columns.update({"n_never_predicted": "coalesce(n_never_predicted, 0)"}) %}
loc__agreement AS (
    SELECT k, n, unlabelled, called,
        {{ formula("recall", tp="sum(tp)", fn="sum(fn)") }} AS accuracy,
        {{ formula("multiclass_mcc") }} AS mcc,
        {{ formula("kappa") }} AS kappa
    FROM loc__groups LEFT JOIN loc__classes USING (k)
    GROUP BY k, n, unlabelled, called, abstained
),
{% call shared.result(columns, [], classes.problems) %}
FROM loc__agreement LEFT JOIN loc__averages ON k IS NOT DISTINCT FROM averaged
{% endcall %}
{% endcall %}
