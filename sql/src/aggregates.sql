{% import "shared.sql" as shared %}
{% from "shared.sql" import scalar, or_zero %}
{% from "lists.sql" import pipeline, each, where, add, runs %}
-- Aggregates of true and predicted labels: one value per group or window.

{# A macro may go under OVER only if it holds a single aggregate. So each of these takes one
   histogram of its group's rows, and works on that as a list. #}

{% macro as_truth(given, name, sample) -%}
loc__alike(loc__label({{ given }}, '{{ name }}'), {{ sample }}, '{{ name }}', 'truth')
{%- endmacro %}

{% set cells, every, reported = "loc__prior.cells", "loc__prior.classes", "loc__prior.reported" %}

{# The result has, among others:
     cells      (t, p, w) for each pair of a true and a predicted label
     classes    (class, tp, fp, fn, tn) for each class that occurs or is wanted
     reported   those of the classes that `label` or `labels` names, or all #}
{% call scalar("loc__group", "Internal: a group's labelled cells and its classes, from a histogram of (t, p, w).") %}
(x, label, average, labels, zero_division) AS {% call pipeline() %}
coalesce(map_entries(x), [])
|> {{ each("loc__prior", "{'t': loc__item.key.t, 'p': loc__item.key.p, 'w': loc__weight(loc__item.key.w, 'weight'), 'times': loc__item.value::BIGINT}") }}
|> {{ each(where("loc__prior", "loc__item.w <> 0"), "{'t': loc__label(loc__item.t, 'truth'), 'p': loc__label(loc__item.p, 'prediction'),
    'w': loc__total(loc__item.w * loc__item.times, 'weight'), 'times': loc__item.times}") }}
|> {
    'cells': {{ where(each("loc__prior", "{'t': loc__item.t, 'p': loc__alike(loc__item.p, loc__item.t, 'prediction', 'truth'), 'w': loc__item.w}"), "loc__item.t IS NOT NULL") }},
    'unlabelled': loc__count({{ add("loc__prior", "CASE WHEN loc__item.t IS NULL THEN loc__item.w END") }}),
    'row_count': {{ add("loc__prior", "loc__item.times") }},
    'wanted': CASE WHEN label IS NOT NULL THEN [{{ as_truth("label", "label", "loc__prior[1].t") }}]
        ELSE {{ each("labels", as_truth("loc__item", "labels", "loc__prior[1].t")) }} END
}
{# A cell adds to its true class and, if it is wrong, to its predicted one. Sorted, each class is a run. #}
|> struct_insert(loc__prior,
    n := loc__count({{ add(cells, "loc__item.w") }}),
    abstained := {{ add(cells, "CASE WHEN loc__item.p IS NULL THEN loc__item.w END") }},
    additions := list_sort(
        {{ each(cells, "{'class': loc__item.t, 'tp': CASE WHEN loc__item.t = loc__item.p THEN loc__item.w ELSE 0 END, 'fp': 0,
            'fn': CASE WHEN loc__item.t = loc__item.p THEN 0 ELSE loc__item.w END}") }}
        || {{ each(where(cells, "loc__item.t <> loc__item.p"), "{'class': loc__item.p, 'tp': 0, 'fp': loc__item.w, 'fn': 0}") }}
        || {{ each("coalesce(loc__prior.wanted, [])", "{'class': loc__item, 'tp': 0, 'fp': 0, 'fn': 0}") }}, 'ASC'))
|> struct_insert(loc__prior, ends := loc__run_ends({{ each("loc__prior.additions", "loc__item.class") }}))
|> {
    {% for name in ["cells", "unlabelled", "row_count", "wanted", "n", "abstained"] %}
    '{{ name }}': loc__prior.{{ name }},
    {% endfor %}
    'classes': list_transform(list_transform({{ runs("loc__prior.additions", "loc__prior.ends") | indent(4) }},
        lambda loc__run: {
            'class': loc__run[1].class,
            {% for count in ["tp", "fp", "fn"] %}
            '{{ count }}': loc__count({{ add("loc__run", "loc__item." ~ count) }}),
            {% endfor %}
        }),
        lambda loc__item: struct_insert(loc__item, tn := loc__remainder(loc__prior.n, loc__item.tp + loc__item.fp + loc__item.fn)))
}
|> struct_insert(loc__prior,
    seen := {{ each(every, "{'label': loc__item.class::VARCHAR, 'is_true': loc__item.tp + loc__item.fn > 0, 'is_called': loc__item.tp + loc__item.fp > 0}") }},
    reported := {{ where(every, "coalesce(list_contains(loc__prior.wanted, loc__item.class), true)") }},
    is_text := typeof({{ every }}[1].class) = 'VARCHAR')
|> struct_insert(loc__prior,
    is_binary := NOT loc__prior.is_text AND loc__prior.n > 0 AND coalesce(len(labels) > 1, true)
        AND list_has_all(['0', '1', 'false', 'true'], {{ each(every, "loc__item.class::VARCHAR") }}),
    {# With a misspelt label every row would be a true negative, and the model would look perfect. #}
    lacks_label := loc__prior.is_text AND label IS NOT NULL AND labels IS NULL
        AND {{ add(reported, "loc__item.tp + loc__item.fp + loc__item.fn") }} = 0)
|> loc__unless(coalesce(
    {{ shared.bad_labels | trim | indent(4) }},
    {{ shared.bad_zero_division | trim }},
    CASE WHEN average NOT IN ('macro', 'micro', 'weighted') THEN 'average must be ''macro'', ''micro'' or ''weighted''.' END,
    CASE WHEN label IS NOT NULL AND average IS NOT NULL THEN 'Pass label for one class or average for several, not both.' END,
    {# It takes ten rows for each label to show that the sides share none. #}
    CASE WHEN labels IS NULL THEN loc__label_mistake(loc__prior.seen, 'truth', 'prediction', 'pass labels',
        is_text := loc__prior.is_text, has_few_rows := loc__prior.row_count < 10 * len(loc__prior.seen)) END
), loc__prior)
{% endcall %}
{% endcall %}

{% set outcomes = {"tp": "loc__item.tp", "fp": "loc__item.fp", "fn": "loc__item.fn", "tn": "loc__item.tn"} %}

{% macro averaged(metric, average) -%}
{% set of_class = or_zero(formula(metric.formula, **outcomes)) %}
{% if average == "micro" %}
{{ formula(metric.formula, tp=add(reported, outcomes.tp), fp=add(reported, outcomes.fp), fn=add(reported, outcomes.fn), tn=add(reported, outcomes.tn)) }}
{%- elif average == "macro" %}
list_avg({{ each(reported, of_class) }})
{%- else %}
list_sum({{ each(reported, of_class ~ " * (loc__item.tp + loc__item.fn)") }})
    / nullif({{ add(reported, "CASE WHEN " ~ of_class ~ " IS NOT NULL THEN loc__item.tp + loc__item.fn END") }}, 0)
{%- endif %}
{%- endmacro %}

{# A formula that sums over all the classes, whatever `labels` says. #}
{% macro over_classes(function) -%}
{{ formula(function, total=add(every, "{}"), abstained="loc__prior.abstained", **outcomes) }}
{%- endmacro %}

{% macro aggregate(name, comment, options="label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL", choice="label, average") %}
{% set value = caller() %}
{% call scalar("loc_" ~ name ~ "_agg", comment) %}
(truth, prediction, {{ options }}) AS {% call pipeline() %}
loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), {{ choice }}, labels, zero_division)
|> {{ value }}
{% endcall %}
{% endcall %}
{% endmacro %}

{# An aggregate sees one group and not the column, so any group of only 0 and 1 has to choose. #}
{% macro undecided(name) -%}
WHEN label IS NULL AND average IS NULL AND loc__prior.is_binary THEN error('For Boolean or 0/1 labels, {{ name }} could mean either'
    || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
{%- endmacro %}

{% for metric in metrics.CLASS_METRICS.values() %}
{% call aggregate(metric.name, "Aggregate of true and predicted labels. " ~ headline(metric.formula)) %}
{% set value %}
CASE
    WHEN loc__prior.lacks_label THEN NULL
    {% if metric.multiclass %}
    WHEN label IS NULL{{ " AND average IS NULL" if metric.has_averages }} THEN {{ over_classes(metric.multiclass) }}
    {% else %}
    {{ undecided(metric.name) | indent(4) }}
    {% endif %}
    WHEN average = 'micro' THEN {{ averaged(metric, "micro") }}
    WHEN average = 'weighted' THEN {{ averaged(metric, "weighted") | indent(4) }}
    ELSE {{ averaged(metric, "macro") }}
END
{%- endset %}
{{ or_zero(value) }}
{% endcall %}
{% endfor %}

{% call aggregate("counts", "Aggregate of true and predicted labels: a struct of tp, fp, fn and tn, over the classes.") %}
CASE {{ undecided("counts") }} WHEN NOT loc__prior.lacks_label THEN {
    {% for name, count in outcomes.items() %}
    '{{ name }}': loc__count({{ add(reported, count) }}),
    {% endfor %}
} END
{% endcall %}

{# As in the plain kappa, an abstention costs as much as the worst prediction. #}
{% macro cost(true_label, predicted) -%}
pow(coalesce(abs(list_position(loc__prior.wanted, {{ true_label }}) - list_position(loc__prior.wanted, {{ predicted }})), greatest(len(labels) - 1, 1)),
    list_position(['linear', 'quadratic'], kappa_weights))
{%- endmacro %}

{% set kappa %}
CASE WHEN kappa_weights IS NULL THEN {{ over_classes("kappa") }}
    WHEN kappa_weights NOT IN ('linear', 'quadratic') THEN error('kappa_weights must be ''linear'' or ''quadratic''.')
    WHEN labels IS NULL OR len({{ reported }}) < len({{ every }})
        THEN error('kappa_weights needs a place for every class. List every step of the scale in labels, in order.')
    ELSE 1 - loc__prior.n * {{ add(cells, "loc__item.w * " ~ cost("loc__item.t", "loc__item.p")) }}
        / nullif(list_sum(list_transform({{ every }}, lambda loc__true: (loc__true.tp + loc__true.fn) * (
            loc__prior.abstained * {{ cost("loc__true.class", "NULL") }}
            + {{ add(every, "(loc__item.tp + loc__item.fp) * " ~ cost("loc__true.class", "loc__item.class")) }}))), 0)
END
{%- endset %}

{% call aggregate("summary", "Aggregate of true and predicted labels: a struct of the columns of loc_summary.",
    "labels := NULL, weight := 1, zero_division := NULL, kappa_weights := NULL", "NULL, NULL") %}
{
    'n': loc__prior.n,
    'unlabelled': loc__prior.unlabelled,
    'coverage': {{ or_zero(add(cells, "CASE WHEN loc__item.p IS NOT NULL THEN loc__item.w END") ~ " / nullif(loc__prior.n, 0)") }},
    'n_labels': len({{ reported }}),
    'accuracy': {{ or_zero(over_classes("multiclass_accuracy")) }},
    'mcc': {{ or_zero(over_classes("multiclass_mcc")) }},
    'kappa': {{ or_zero(kappa) | indent(4) }},
    {% for average in metrics.AVERAGES %}
    {% for metric in metrics.averaged_metrics() %}
    '{{ average }}_{{ metric.name }}': {{ or_zero(averaged(metric, average)) | indent(4) }},
    {% endfor %}
    {% endfor %}
    {% for metric in metrics.macro_only_metrics() %}
    'macro_{{ metric.name }}': {{ or_zero(averaged(metric, "macro")) }},
    {% endfor %}
    'n_never_predicted': len({{ where(reported, "loc__item.tp + loc__item.fp = 0") }})
}
{% endcall %}
