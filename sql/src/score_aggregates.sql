{% import "shared.sql" as shared %}
{% from "shared.sql" import scalar, or_zero %}
{% from "lists.sql" import pipeline, each, where, add %}
{% from "aggregates.sql" import as_truth %}
-- Aggregates of true labels and scores.

{% call scalar("loc__is_positive", "Internal: whether a true label is the class of a single score.") %}
(loc__t, label) AS CASE
    WHEN label IS NOT NULL THEN loc__t = {{ as_truth("label", "label", "loc__t") }}
    WHEN typeof(loc__t) <> 'VARCHAR' AND try_cast(loc__t AS DOUBLE) IN (0, 1) THEN try_cast(loc__t AS BOOLEAN)
    WHEN loc__t IS NOT NULL THEN error('The truth is not Boolean or 0/1, so the score needs label: the class that it stands for.')
END
{% endcall %}

{# For the label rules, from the distinct true labels: the score's own label counts as called. #}
{% call scalar("loc__seen_beside", "Internal: the list of (label, is_true, is_called) for a single score.") %}
(texts, label) AS CASE WHEN typeof(label) = 'VARCHAR' THEN {% call pipeline() %}
texts |> list_transform(list_distinct(loc__prior || [label::VARCHAR]), lambda loc__text: {'label': loc__text,
    'is_true': loc__text <> label::VARCHAR OR coalesce(list_contains(loc__prior, label::VARCHAR), false), 'is_called': loc__text = label::VARCHAR})
{% endcall %} END
{% endcall %}

{% set label_mistake = "loc__label_mistake(loc__prior.seen, 'truth', NULL::VARCHAR, 'pass a Boolean as the truth')" %}

{# What the checks need of each row. A macro cannot tell t.y from s.y, so one column on both sides
   shows only in its name, its type and its values together. #}
{% set true_text = "CASE WHEN typeof(truth) SIMILAR TO 'VARCHAR|ENUM.*' AND label IS NOT NULL AND try_cast(weight AS DOUBLE) > 0 THEN truth::VARCHAR END" %}
{% set is_copy = "CASE WHEN alias(truth) = alias(score) AND typeof(truth) = typeof(score) THEN truth::VARCHAR IS NOT DISTINCT FROM score::VARCHAR ELSE false END" %}
{% set copied = "'The truth and the score are the same column, so it would be scored against itself. If they are two, rename one.'" %}

{# The rows are sorted once, by falling score. A positive's weight is negated, which puts it last
   among equal scores. So a run of equal scores has a positive if its last row is one, and only those
   runs add to an area. For each, the result has:
     tp      the positives' weight down to its end
     above   all rows' weight before it
     called  all rows' weight down to its end
   Where the rows weigh the same, those last two follow from its place, without a running total. #}
{% macro weight_down_to(place) %}coalesce(loc__prior.totals[{{ place }}], {{ place }} * loc__prior.each_weight, 0){% endmacro %}
{% call scalar("loc__curve", "Internal: the weight of the negatives, and the totals at each score of a positive.") %}
(x, label, zero_division) AS {% call pipeline() %}
x
|> {
    'rows': list_sort({{ each("loc__prior", "{'s': loc__item.s, 'w': loc__item.w}") }}, 'DESC'),
    'each_weight': CASE WHEN list_bool_and({{ each("loc__prior", "abs(loc__item.w) = abs(loc__prior[1].w)") }}) THEN abs(loc__prior[1].w) END,
    'seen': CASE WHEN typeof(label) = 'VARCHAR' THEN loc__seen_beside(list_distinct({{ each("loc__prior", "loc__item.note::VARCHAR") }}), label) END,
    'is_copy': CASE WHEN typeof(loc__prior[1].note) = 'BOOLEAN' AND loc__prior[1].note::VARCHAR = 'true'
        THEN list_bool_and({{ each("loc__prior", "loc__item.note::VARCHAR = 'true'") }}) END
}
|> loc__unless(coalesce(
    {{ shared.bad_zero_division | trim }},
    {{ label_mistake }},
    CASE WHEN list_bool_or({{ each("loc__prior.rows", "loc__item.w <> 0 AND (loc__item.s IS NULL OR isnan(loc__item.s))") }})
        THEN 'The score holds a null or NaN where a score is needed. Fill in or drop those rows.' END,
    CASE WHEN loc__prior.is_copy AND loc__prior.rows[1].s <> loc__prior.rows[-1].s THEN {{ copied }} END
), {
    'ends': loc__run_ends({{ each("loc__prior.rows", "loc__item.s") }}),
    'is_positive': {{ each("loc__prior.rows", "loc__item.w < 0") }},
    'positives': {{ where("loc__prior.rows", "loc__item.w < 0") }},
    'negatives': {{ add("loc__prior.rows", "greatest(loc__item.w, 0)") }},
    'each_weight': loc__prior.each_weight,
    'totals': CASE WHEN loc__prior.each_weight IS NULL THEN loc__running({{ each("loc__prior.rows", "abs(loc__item.w)") }}) END
})
|> {
    'negatives': loc__prior.negatives,
    'tp': list_select(loc__running({{ each("loc__prior.positives", "-loc__item.w") }}), loc__run_ends({{ each("loc__prior.positives", "loc__item.s") }})),
    'runs': {{ each(where("range(1, len(loc__prior.ends) + 1)", "loc__prior.is_positive[loc__prior.ends[loc__item]]"),
        "{'above': " ~ weight_down_to("loc__prior.ends[loc__item - 1]") ~ ", 'called': " ~ weight_down_to("loc__prior.ends[loc__item]") ~ "}") }}
}
{% endcall %}
{% endcall %}

{# Both areas are means over the positives: of the share of negatives below, and of the precision. #}
{% set tp, tp_above = "loc__prior.tp[loc__i]", "coalesce(loc__prior.tp[loc__i - 1], 0)" %}
{% set fp, fp_above = "loc__item.called - " ~ tp, "loc__item.above - " ~ tp_above %}
{% set areas = {
    "roc_auc": ("the area under one class's ROC curve", "1 - (" ~ fp ~ " + " ~ fp_above ~ ") / nullif(2 * loc__prior.negatives, 0)"),
    "average_precision": ("the step-wise area under one class's precision-recall curve", formula("precision", tp=tp, fp=fp))} %}
{% for name, (meaning, height) in areas.items() %}
{% call scalar("loc_" ~ name ~ "_agg", "Aggregate of true labels and scores: " ~ meaning ~ ".") %}
(truth, score, label := NULL, weight := 1, zero_division := NULL) AS {% call pipeline() %}
loc__curve(list({
    's': loc__number(least(score), 'score'),
    'w': CASE WHEN loc__total(loc__weight(weight, 'weight'), 'weight') = 0 THEN 0
        ELSE weight::DOUBLE * coalesce(1 - 2 * loc__is_positive(loc__label(least(truth), 'truth'), label)::INTEGER, 0) END,
    'note': {{ shared.either("typeof(label) = 'VARCHAR'", true_text, is_copy) }}
}), label, zero_division)
|> list_sum(list_transform(loc__prior.runs, lambda loc__item, loc__i: ({{ tp }} - {{ tp_above }}) * ({{ height }}))) / loc__prior.tp[-1]
|> {{ or_zero("loc__clipped(loc__prior)") }}
{% endcall %}
{% endcall %}
{% endfor %}

{% call scalar("loc__probability", "Internal: a score that lies in 0..1, or an error.") %}
(x) AS coalesce(loc__in_unit_range(x)::DOUBLE, error('The score holds ' || coalesce(x::VARCHAR, 'a null')
    || '. Probabilities lie in 0..1: convert logits or percentages, and drop rows without.'))
{% endcall %}

{% call scalar("loc__probabilities", "Internal: a row's MAP of probabilities as a list, and the place of its true class.") %}
(x, true_label, label) AS {% call pipeline() %}
{# Building a MAP is slow, so it is mentioned once. #}
x
|> {
    'p': {{ each("map_values(loc__prior)", "loc__probability(loc__number(loc__item, 'score'))") }},
    'place': list_position({{ each("map_keys(loc__prior)", as_truth("loc__item", "score", "true_label")) }}, true_label)
}
|> CASE WHEN label IS NOT NULL OR coalesce(len(loc__prior.p), 0) < 2
        THEN error('Pass a single score with label, or a MAP of the probabilities of all classes without.')
    WHEN loc__prior.place IS NULL
        THEN error('The truth holds ''' || true_label || ''', for which there is no score column. Add it to the MAP.')
    WHEN abs(list_sum(loc__prior.p) - 1) > {{ constant("scores.bins:SUM_TOLERANCE") }}
        THEN error('The scores of a row add up to ' || list_sum(loc__prior.p) || ', not 1. Pass a probability for every class, or one score with label.')
    ELSE loc__prior END
{% endcall %}
{% endcall %}

{% macro sum_of_scored(term) -%}
sum(CASE WHEN loc__weight(weight, 'weight') <> 0 AND loc__label(least(truth), 'truth') IS NOT NULL THEN weight::DOUBLE * {{ term }} END)
{%- endmacro %}

{% set epsilon = "CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END" %}
{% set p, is_true = "loc__probability(loc__number(x, 'score'))", "loc__is_positive(true_label, label)" %}
{% set losses = {
    "log_loss": ("the mean of -ln(the true class's probability)",
        formula("log_loss", probability="CASE WHEN " ~ is_true ~ " THEN " ~ p ~ " ELSE 1 - " ~ p ~ " END", epsilon=epsilon),
        formula("log_loss", probability="loc__prior.p[loc__prior.place]", epsilon=epsilon)),
    "brier": ("the mean squared error of the probabilities, halved for two classes",
        formula("squared_error", probability=p, is_true=is_true),
        "list_sum(list_transform(loc__prior.p, lambda loc__p, loc__i: " ~ formula("squared_error", probability="loc__p", is_true="loc__i = loc__prior.place")
            ~ ")) / CASE len(loc__prior.p) WHEN 2 THEN 2 ELSE 1 END")} %}
{% for name, (meaning, of_one_score, of_a_map) in losses.items() %}
{% call scalar("loc__" ~ name, "Internal: one row's part of loc_" ~ name ~ "_agg.") %}
{% for type in ["FLOAT", "DOUBLE", "BIGINT", "BOOLEAN", "VARCHAR"] %}
(x {{ type }}, true_label, label) AS {{ of_one_score }},
{% endfor %}
(x, true_label, label) AS {% call pipeline() %}
loc__probabilities(x, true_label, label) |> {{ of_a_map }}
{% endcall %}
{% endcall %}

{% call scalar("loc_" ~ name ~ "_agg", "Aggregate of true labels and probabilities: " ~ meaning ~ ".") %}
(truth, score, label := NULL, weight := 1) AS {% call pipeline() %}
{
    'loss': {{ sum_of_scored("loc__" ~ name ~ "(least(score), loc__label(least(truth), 'truth'), label)") }},
    'n': {{ sum_of_scored(1) }},
    'seen': loc__seen_beside(list(DISTINCT {{ true_text }}), label),
    'is_copy': bool_and({{ is_copy }}) AND var_pop(CASE WHEN {{ is_copy }} THEN try_cast(truth::VARCHAR AS BOOLEAN)::INTEGER END) > 0
}
|> loc__unless(
    coalesce({{ label_mistake }}, CASE WHEN loc__prior.is_copy THEN {{ copied }} END),
    {# With a misspelt label every row would be a negative, and the loss would still look right. #}
    CASE WHEN coalesce(list_bool_and({{ each("loc__prior.seen", "loc__item.is_true") }}), true)
        THEN loc__prior.loss / loc__total(coalesce(loc__prior.n, 0), 'weight') END)
{% endcall %}
{% endcall %}
{% endfor %}
