{% import "shared.sql" as shared %}
{% from "shared.sql" import scalar, or_zero %}
-- Aggregates: one value per group or window.

{# A macro may go under OVER only if it holds a single aggregate, so most of these collect a list
   and work on that, in steps that |> parts. Each step knows the one before as loc__g. The steps
   are chained, as DuckDB takes twice as long to plan for each lambda that is nested in another. #}
{% macro steps() -%}
{# In HAVING, DuckDB would take name.field for a table's column. #}
{% set text = caller() | replace("loc__g.", "(loc__g).") | replace("loc__c.", "(loc__c).") %}
{% set first, rest = text.split("|>", 1) %}
{{ "list_transform(" * (rest.count("|>") + 1) }}[{{ first | trim | indent(4) }}]
{%- for step in rest.split("|>") %},
    lambda loc__g: {{ step | trim | indent(4) }})
{%- endfor %}[1]
{%- endmacro %}

{% macro each(items, term) -%}
list_transform({{ items }}, lambda loc__c: {{ term }})
{%- endmacro %}

{% macro where(items, condition) -%}
list_filter({{ items }}, lambda loc__c: {{ condition }})
{%- endmacro %}

{% macro add(items, term) -%}
coalesce(list_sum({{ each(items, term) }}), 0)
{%- endmacro %}

{% macro as_truth(given, name, sample) -%}
loc__alike(loc__label({{ given }}, '{{ name }}'), {{ sample }}, '{{ name }}', 'truth')
{%- endmacro %}

{% call scalar("loc__unless", "Internal: the value, unless there is a message to raise.") %}
(problem, x) AS CASE WHEN {% call steps() %}
problem |> CASE WHEN loc__g IS NULL THEN true ELSE error(loc__g) END
{% endcall %} THEN x END
{% endcall %}

{% call scalar("loc__run_ends", "Internal: the last place of each run of equal values.") %}
(x) AS {% call steps() %}
x |> list_filter(range(1, len(loc__g) + 1), lambda loc__i: loc__g[loc__i] IS DISTINCT FROM loc__g[loc__i + 1])
{% endcall %}
{% endcall %}

{# list_reduce goes one item at a time, so it runs over the few doubling strides instead. #}
{% call scalar("loc__running", "Internal: the running totals of a list.") %}
(x) AS {% call steps() %}
x::DOUBLE[] |> list_reduce(
    [loc__g] || list_transform(range(ceil(log2(len(loc__g) + 1))::BIGINT), lambda loc__i: [pow(2, loc__i)]),
    lambda loc__sums, loc__stride: list_transform(loc__sums, lambda loc__sum, loc__i:
        loc__sum + coalesce(loc__sums[greatest(loc__i - loc__stride[1]::BIGINT, 0)], 0)))
{% endcall %}
{% endcall %}

{% call scalar("loc__misspelling", "Internal: a message if two spellings of a label are not each on both sides.") %}
(true_labels, called_labels) AS {% call steps() %}
{'t': true_labels, 'p': called_labels}
|> CASE WHEN typeof(loc__g.t[1]) = 'VARCHAR' AND NOT (list_has_all(loc__g.t, loc__g.p) AND list_has_all(loc__g.p, loc__g.t))
    THEN list_sort({{ each("list_distinct(loc__g.t || loc__g.p)", "{'folded': loc__folded(loc__c::VARCHAR), 'text': loc__c,
        'is_odd': NOT (list_contains(loc__g.t, loc__c) AND list_contains(loc__g.p, loc__c))}") }}, 'ASC') END
|> list_min(list_transform(loc__g, lambda loc__c, loc__i: CASE
    WHEN loc__c.folded = loc__g[loc__i + 1].folded AND (loc__c.is_odd OR loc__g[loc__i + 1].is_odd)
    THEN '''' || loc__c.text || ''' and ''' || loc__g[loc__i + 1].text || ''' both occur. Spell them alike' END))
{% endcall %}
{% endcall %}

{% set joiners = constant("core.label_checks:JOINERS") %}
{# The rules of label_checks.sql need the whole table. These are what one group can show: its few
   rows may share no label by chance, so it takes ten rows for each label to refuse that. #}
{% call scalar("loc__group_mistake", "Internal: why a group's true and predicted labels are refused, or null.") %}
(true_labels, called_labels, row_count) AS coalesce(
    loc__misspelling(true_labels, called_labels) || ', or pass labels if they are different classes.',
    'The label ''' || {% call steps() %}
    (true_labels || called_labels)::VARCHAR[]
    {# Beside other labels, [0,10] is the name of a bin. #}
    |> {{ where("loc__g", "loc__is_list_text(loc__c) AND regexp_matches(loc__c, '[''\"]')") }}[1]
    {% endcall %} || ''' is a list. Use the multi-label macros, or pass labels if each list is one class.',
    'The label ''' || {% call steps() %}
    (true_labels || called_labels)::VARCHAR[]
    |> {{ where("loc__g", "regexp_matches(loc__c, '[" ~ joiners ~ "]') AND list_has_all(loc__g, regexp_split_to_array(loc__c, '\\s*[" ~ joiners ~ "]\\s*'))") }}[1]
    {% endcall %} || ''' occurs, whose parts are labels too. Use the multi-label macros, or pass labels if it is one class.',
    CASE WHEN least(len(true_labels), len(called_labels)) > 1 AND NOT list_has_any(true_labels, called_labels)
            AND row_count >= 10 * len(true_labels || called_labels)
        THEN 'The truth and the prediction share no label: ''' || list_min(true_labels) || ''' and others against '''
            || list_min(called_labels) || ''' and others. Name the classes alike, or pass labels if that is right.' END
)
{% endcall %}

{% set cells, every, reported = "loc__g.cells", "loc__g.classes", "loc__g.reported" %}

{% call scalar("loc__group", "Internal: a group's labelled cells and its classes, from a histogram of (t, p, w).") %}
(x, label, average, labels, zero_division) AS {% call steps() %}
coalesce(map_entries(x), [])
|> {{ each("loc__g", "{'t': loc__c.key.t, 'p': loc__c.key.p, 'w': loc__weight(loc__c.key.w, 'weight'), 'times': loc__c.value::BIGINT}") }}
|> {{ each(where("loc__g", "loc__c.w <> 0"), "{'t': loc__label(loc__c.t, 'truth'), 'p': loc__label(loc__c.p, 'prediction'),
    'w': loc__total(loc__c.w * loc__c.times, 'weight'), 'times': loc__c.times}") }}
|> {
    'cells': {{ where(each("loc__g", "{'t': loc__c.t, 'p': loc__alike(loc__c.p, loc__c.t, 'prediction', 'truth'), 'w': loc__c.w}"), "loc__c.t IS NOT NULL") }},
    'unlabelled': loc__count({{ add("loc__g", "CASE WHEN loc__c.t IS NULL THEN loc__c.w END") }}),
    'times': {{ add("loc__g", "loc__c.times") }},
    'wanted': CASE WHEN label IS NOT NULL THEN [{{ as_truth("label", "label", "loc__g[1].t") }}]
        ELSE {{ each("labels", as_truth("loc__c", "labels", "loc__g[1].t")) }} END
}
|> struct_insert(loc__g,
    t := list_distinct({{ each(cells, "loc__c.t") }}),
    p := list_distinct({{ each(cells, "loc__c.p") }}),
    n := loc__count({{ add(cells, "loc__c.w") }}),
    abstained := {{ add(cells, "CASE WHEN loc__c.p IS NULL THEN loc__c.w END") }},
    sides := list_sort(
        {{ each(cells, "{'class': loc__c.t, 'tp': CASE WHEN loc__c.t = loc__c.p THEN loc__c.w ELSE 0 END, 'fp': 0,
            'fn': CASE WHEN loc__c.t = loc__c.p THEN 0 ELSE loc__c.w END}") }}
        || {{ each(where(cells, "loc__c.t <> loc__c.p"), "{'class': loc__c.p, 'tp': 0, 'fp': loc__c.w, 'fn': 0}") }}
        || {{ each("coalesce(loc__g.wanted, [])", "{'class': loc__c, 'tp': 0, 'fp': 0, 'fn': 0}") }}, 'ASC'))
|> loc__unless(coalesce(
    {{ shared.bad_labels | trim | indent(4) }},
    {{ shared.bad_zero_division | trim }},
    CASE WHEN average NOT IN ('macro', 'micro', 'weighted') THEN 'average must be ''macro'', ''micro'' or ''weighted''.' END,
    CASE WHEN label IS NOT NULL AND average IS NOT NULL THEN 'Pass label for one class or average for several, not both.' END,
    CASE WHEN labels IS NULL THEN loc__group_mistake(list_distinct(loc__g.t || coalesce(loc__g.wanted, [])), loc__g.p, loc__g.times) END
), struct_insert(loc__g, ends := loc__run_ends({{ each("loc__g.sides", "loc__c.class") }})))
{# Slicing would copy the whole list for each class. #}
|> struct_insert(loc__g, classes := list_transform(list_transform(
    list_transform(loc__g.ends, lambda loc__end, loc__i:
        {{ each("range(coalesce(loc__g.ends[loc__i - 1], 0) + 1, loc__end + 1)", "loc__g.sides[loc__c]") }}),
    lambda loc__own: {
        'class': loc__own[1].class,
        {% for count in ["tp", "fp", "fn"] %}
        '{{ count }}': loc__count({{ add("loc__own", "loc__c." ~ count) }}),
        {% endfor %}
    }),
    lambda loc__c: struct_insert(loc__c, tn := loc__remainder(loc__g.n, loc__c.tp + loc__c.fp + loc__c.fn))))
|> struct_insert(loc__g,
    reported := {{ where(every, "coalesce(list_contains(loc__g.wanted, loc__c.class), true)") }},
    is_binary := typeof(loc__g.t[1]) <> 'VARCHAR' AND loc__g.n > 0 AND coalesce(len(labels) > 1, true)
        AND list_has_all(['0', '1', 'false', 'true'], {{ each(every, "loc__c.class::VARCHAR") }}))
{% endcall %}
{% endcall %}

{% set outcomes = {"tp": "loc__c.tp", "fp": "loc__c.fp", "fn": "loc__c.fn", "tn": "loc__c.tn"} %}

{% macro averaged(name, kind) -%}
{% set own = or_zero(formula(name, **outcomes)) %}
{% if kind == "micro" %}
{{ formula(name, tp=add(reported, outcomes.tp), fp=add(reported, outcomes.fp), fn=add(reported, outcomes.fn), tn=add(reported, outcomes.tn)) }}
{%- elif kind == "macro" %}
list_avg(list_transform({{ reported }}, lambda loc__c: {{ own }}))
{%- else %}
list_sum(list_transform({{ reported }}, lambda loc__c: {{ own }} * (loc__c.tp + loc__c.fn)))
    / nullif({{ add(reported, "CASE WHEN " ~ own ~ " IS NOT NULL THEN loc__c.tp + loc__c.fn END") }}, 0)
{%- endif %}
{%- endmacro %}

{# The formula, with each of its sums taken over the list of classes. #}
{% macro over_classes(name) -%}
{% set before, after = formula(name, abstained="loc__g.abstained", **outcomes).split("sum(", 1) %}
{{ before }}
{%- for part in after.split("sum(") %}
{% set words = part.split(")") %}
{% for end in range(1, words | length) if (words[:end] | join).count("(") < end %}
{{ add(every, words[:end] | join(")")) ~ words[end:] | join(")") if loop.first }}
{%- endfor %}
{% endfor %}
{%- endmacro %}

{% set agreement = {
    "accuracy": formula("recall", tp=add(every, outcomes.tp), fn=add(every, outcomes.fn)),
    "mcc": over_classes("multiclass_mcc"),
    "kappa": over_classes("kappa")} %}

{% macro of_labels(name, comment, options="label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL", choice="label, average") %}
{% set value = caller() %}
{% call scalar("loc_" ~ name ~ "_agg", comment) %}
(truth, prediction, {{ options }}) AS {% call steps() %}
loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), {{ choice }}, labels, zero_division)
|> {{ value }}
{% endcall %}
{% endcall %}
{% endmacro %}

{# An aggregate sees one group and not the column, so any group of only 0 and 1 has to choose. #}
{% macro undecided(name) -%}
WHEN label IS NULL AND average IS NULL AND loc__g.is_binary THEN error('For Boolean or 0/1 labels, {{ name }} could mean either'
    || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
{%- endmacro %}

{% for metric in metrics.per_class_metrics() %}
{% set name = metric.name %}
{% call of_labels(name, "Aggregate of true and predicted labels. " ~ headline(metric.formula)) %}
{% set value %}
CASE
    {% if name in agreement %}
    WHEN label IS NULL AND average IS NULL THEN {{ agreement[name] }}
    {% else %}
    {{ undecided(name) | indent(4) }}
    {% endif %}
    WHEN average = 'micro' THEN {{ averaged(name, "micro") }}
    WHEN average = 'weighted' THEN {{ averaged(name, "weighted") | indent(4) }}
    ELSE {{ averaged(name, "macro") }}
END
{%- endset %}
{{ or_zero(value) }}
{% endcall %}
{% endfor %}

{% call of_labels("accuracy", "Aggregate of true and predicted labels: the share of right rows, or (tp+tn)/n with a label.") %}
{{ or_zero("CASE WHEN label IS NULL THEN " ~ agreement.accuracy ~ "\n    ELSE " ~ formula("recall",
    tp=add(reported, "loc__c.tp + loc__c.tn"), fn=add(reported, "loc__c.fp + loc__c.fn")) ~ " END") }}
{% endcall %}

{% call of_labels("counts", "Aggregate of true and predicted labels: a struct of tp, fp, fn and tn, over the classes.") %}
CASE {{ undecided("counts") }} ELSE {
    {% for name, count in outcomes.items() %}
    '{{ name }}': loc__count({{ add(reported, count) }}),
    {% endfor %}
} END
{% endcall %}

{# As in the plain kappa, an abstention costs as much as the worst prediction. #}
{% macro cost(true_label, predicted) -%}
pow(coalesce(abs(list_position(loc__g.wanted, {{ true_label }}) - list_position(loc__g.wanted, {{ predicted }})), greatest(len(labels) - 1, 1)),
    list_position(['linear', 'quadratic'], kappa_weights))
{%- endmacro %}

{% set kappa %}
CASE WHEN kappa_weights IS NULL THEN {{ agreement.kappa }}
    WHEN kappa_weights NOT IN ('linear', 'quadratic') THEN error('kappa_weights must be ''linear'' or ''quadratic''.')
    WHEN labels IS NULL OR len({{ reported }}) < len({{ every }})
        THEN error('kappa_weights needs a place for every class. List every step of the scale in labels, in order.')
    ELSE 1 - loc__g.n * {{ add(cells, "loc__c.w * " ~ cost("loc__c.t", "loc__c.p")) }}
        / nullif(list_sum(list_transform({{ every }}, lambda loc__t: (loc__t.tp + loc__t.fn) * (
            loc__g.abstained * {{ cost("loc__t.class", "NULL") }}
            + {{ add(every, "(loc__c.tp + loc__c.fp) * " ~ cost("loc__t.class", "loc__c.class")) }}))), 0)
END
{%- endset %}

{% call of_labels("summary", "Aggregate of true and predicted labels: a struct of the columns of loc_summary.",
    "labels := NULL, weight := 1, zero_division := NULL, kappa_weights := NULL", "NULL, NULL") %}
{
    'n': loc__g.n,
    'unlabelled': loc__g.unlabelled,
    'coverage': {{ or_zero(add(cells, "CASE WHEN loc__c.p IS NOT NULL THEN loc__c.w END") ~ " / nullif(loc__g.n, 0)") }},
    'n_labels': len({{ reported }}),
    'accuracy': {{ or_zero(agreement.accuracy) }},
    'mcc': {{ or_zero(agreement.mcc) }},
    'kappa': {{ or_zero(kappa) | indent(4) }},
    {% for kind in ["micro", "macro", "weighted"] %}
    {% for name in metrics.averaged_metrics() | names %}
    '{{ kind }}_{{ name }}': {{ or_zero(averaged(name, kind)) | indent(4) }},
    {% endfor %}
    {% endfor %}
    {% for name in metrics.macro_only_metrics() | names %}
    'macro_{{ name }}': {{ or_zero(averaged(name, "macro")) }},
    {% endfor %}
    'n_never_predicted': len(list_filter({{ reported }}, lambda loc__c: loc__c.tp + loc__c.fp = 0))
}
{% endcall %}

{% call scalar("loc__is_positive", "Internal: whether a true label is the class of a single score.") %}
(loc__t, label) AS CASE
    WHEN label IS NOT NULL THEN loc__t = {{ as_truth("label", "label", "loc__t") }}
    WHEN typeof(loc__t) <> 'VARCHAR' AND try_cast(loc__t AS DOUBLE) IN (0, 1) THEN try_cast(loc__t AS BOOLEAN)
    WHEN loc__t IS NOT NULL THEN error('The truth is not Boolean or 0/1, so the score needs label: the class that it stands for.')
END
{% endcall %}

{% macro misspelt_label(seen) -%}
loc__misspelling({{ where("list_distinct(" ~ seen ~ ")", "typeof(loc__c) = 'VARCHAR' AND loc__folded(loc__c::VARCHAR) = loc__folded(label::VARCHAR)") }}::VARCHAR[],
    [label::VARCHAR]) || ', or pass a Boolean as the truth.'
{%- endmacro %}

{% call scalar("loc__steps", "Internal: tp and fp at each distinct score, falling, from a list of (t, s, w).") %}
(x, label, zero_division) AS {% call steps() %}
coalesce(x, [])
|> {{ each("loc__g", "{'s': loc__number(loc__c.s, 'score'), 't': loc__label(loc__c.t, 'truth'), 'w': loc__total(loc__weight(loc__c.w, 'weight'), 'weight')}") }}
|> {{ where("loc__g", "loc__c.w <> 0 AND loc__c.t IS NOT NULL") }}
|> loc__unless(coalesce(
    {{ shared.bad_zero_division | trim }},
    {{ misspelt_label(each("loc__g", "loc__c.t")) | indent(4) }},
    CASE WHEN len({{ where("loc__g", "loc__c.s IS NULL OR isnan(loc__c.s)") }}) > 0
        THEN 'The score holds a null or NaN where a score is needed. Fill in or drop those rows.' END
), list_sort({{ each("loc__g", "{'s': loc__c.s, 'hit': loc__is_positive(loc__c.t, label), 'w': loc__c.w}") }}, 'DESC'))
|> {
    'tp': loc__running({{ each("loc__g", "loc__c.w * loc__c.hit::INTEGER") }}),
    'fp': loc__running({{ each("loc__g", "loc__c.w * (NOT loc__c.hit)::INTEGER") }}),
    'ends': loc__run_ends({{ each("loc__g", "loc__c.s") }})
}
|> [{'tp': 0::DOUBLE, 'fp': 0::DOUBLE}] || {{ each("loc__g.ends", "{'tp': loc__g.tp[loc__c], 'fp': loc__g.fp[loc__c]}") }}
{% endcall %}
{% endcall %}

{# Both areas are means over the positives: of the share of negatives below, and of the precision. #}
{% for name, (meaning, height) in {
    "roc_auc": ("the area under one class's ROC curve", "1 - (loc__c.fp + loc__g[loc__i].fp) / nullif(2 * loc__g[-1].fp, 0)"),
    "average_precision": ("the step-wise area under one class's precision-recall curve", formula("precision", **outcomes))}.items() %}
{% call scalar("loc_" ~ name ~ "_agg", "Aggregate of true labels and scores: " ~ meaning ~ ".") %}
(truth, score, label := NULL, weight := 1, zero_division := NULL) AS {% call steps() %}
loc__steps(list({'t': truth, 's': score, 'w': weight}), label, zero_division)
|> list_sum(list_transform(loc__g[2:], lambda loc__c, loc__i: (loc__c.tp - loc__g[loc__i].tp) * ({{ height }}))) / nullif(loc__g[-1].tp, 0)
|> {{ or_zero("loc__clipped(loc__g)") }}
{% endcall %}
{% endcall %}
{% endfor %}

{% call scalar("loc__probability", "Internal: a score that lies in 0..1.") %}
(x) AS CASE WHEN x BETWEEN 0 AND 1 THEN x::DOUBLE
    ELSE error('The score holds ' || coalesce(x::VARCHAR, 'a null') || '. Probabilities lie in 0..1: convert logits'
        || ' or percentages, and drop rows without.') END
{% endcall %}

{% call scalar("loc__probabilities", "Internal: a row's MAP of probabilities as a list of (p, is_true).") %}
(x, true_label, label) AS {% call steps() %}
{{ each("map_entries(x)", "{'p': loc__probability(loc__number(loc__c.value, 'score')),
    'is_true': " ~ as_truth("loc__c.key", "score", "true_label") ~ " = true_label}") }}
|> CASE WHEN label IS NOT NULL OR len(loc__g) < 2
        THEN error('Pass a single score with label, or a MAP of the probabilities of all classes without.')
    WHEN {{ add("loc__g", "loc__c.is_true::INTEGER") }} = 0
        THEN error('The truth holds ''' || true_label || ''', for which there is no score column. Add it to the MAP.')
    WHEN abs({{ add("loc__g", "loc__c.p") }} - 1) > {{ constant("scores.bins:SUM_TOLERANCE") }}
        THEN error('The scores of a row add up to ' || {{ add("loc__g", "loc__c.p") }}
            || ', not 1. Pass a probability for every class, or one score with label.')
    ELSE loc__g END
{% endcall %}
{% endcall %}

{% macro sum_of_scored(term) -%}
sum(list_transform([{'t': truth, 's': score, 'w': weight}], lambda loc__r:
    CASE WHEN loc__weight(loc__r.w, 'weight') <> 0 AND loc__label(loc__r.t, 'truth') IS NOT NULL THEN loc__r.w::DOUBLE * {{ term }} END)[1])
{%- endmacro %}

{% set epsilon = "CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END" %}
{% set losses = {
    "log_loss": ("the mean of -ln(the true class's probability)",
        formula("log_loss", probability="CASE WHEN loc__g.is_true THEN loc__g.p ELSE 1 - loc__g.p END", epsilon=epsilon),
        add(where("loc__g", "loc__c.is_true"), formula("log_loss", probability="loc__c.p", epsilon=epsilon))),
    "brier": ("the mean squared error of the probabilities, halved for two classes",
        formula("squared_error", probability="loc__g.p", is_true="loc__g.is_true"),
        add("loc__g", formula("squared_error", probability="loc__c.p", is_true="loc__c.is_true")) ~ " / CASE len(loc__g) WHEN 2 THEN 2 ELSE 1 END")} %}
{% for name, (meaning, of_one, of_several) in losses.items() %}
{% call scalar("loc__" ~ name, "Internal: one row's part of loc_" ~ name ~ "_agg.") %}
{% for type in ["FLOAT", "DOUBLE", "BIGINT", "BOOLEAN", "VARCHAR"] %}
(x {{ type }}, true_label, label) AS {% call steps() %}
{'p': loc__probability(loc__number(x, 'score')), 'is_true': loc__is_positive(true_label, label)} |> {{ of_one }}
{% endcall %},
{% endfor %}
(x, true_label, label) AS {% call steps() %}
loc__probabilities(x, true_label, label) |> {{ of_several }}
{% endcall %}
{% endcall %}

{% call scalar("loc_" ~ name ~ "_agg", "Aggregate of true labels and probabilities: " ~ meaning ~ ".") %}
(truth, score, label := NULL, weight := 1) AS {% call steps() %}
{
    'loss': {{ sum_of_scored("loc__" ~ name ~ "(loc__r.s, loc__label(loc__r.t, 'truth'), label)") | indent(4) }},
    'n': {{ sum_of_scored(1) | indent(4) }},
    'seen': map_keys(histogram(CASE WHEN label IS NOT NULL AND weight::DOUBLE > 0 THEN truth END))
}
|> loc__unless({{ misspelt_label(each("loc__g.seen", "loc__label(loc__c, 'truth')")) }}, loc__g.loss / loc__total(coalesce(loc__g.n, 0), 'weight'))
{% endcall %}
{% endcall %}
{% endfor %}
