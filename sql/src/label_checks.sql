{% from "shared.sql" import scalar %}
{% from "lists.sql" import pipeline, each, where, runs %}
-- Telling a mistake from a class. The rules are those of core/label_checks.py.

{# Each rule gives a message or null, from these arguments:
     seen                a list of (label, is_true, is_called), with each label once and as text.
                         It is mentioned many times, so it should be a column or a variable.
     truth, prediction   the columns' names. Without a prediction, a label is called if it has a score column.
     waiver              what to do if the labels are right, such as 'pass labels' #}

{% set holds = "'Column ''' || CASE WHEN loc__item.is_true THEN truth ELSE prediction END || ''' holds ''' || loc__item.label || ''''" %}
{% set is_in_a_column = "(loc__item.is_true OR (loc__item.is_called AND prediction IS NOT NULL))" %}

{% macro least(items, condition, term) -%}
list_min({{ each(where(items, condition), term) }})
{%- endmacro %}

{% macro count(items, condition) -%}
len({{ where(items, condition) }})
{%- endmacro %}

{% call scalar("loc__list_mistake", "Internal: a message if labels are lists, or pieces of lists.") %}
(seen, truth, prediction, in_sets, waiver) AS CASE WHEN in_sets
    THEN {{ least("seen", is_in_a_column ~ " AND regexp_matches(loc__item.label, " ~ constant("core.label_sets:CUT_LIST") | text ~ ")", holds) }}
        || ', which looks like part of a list. Write lists as Python or JSON does, or ' || waiver || ' if it is a class.'
    ELSE {% call pipeline() %}
    {{ where("seen", is_in_a_column ~ " AND loc__is_list_text(loc__item.label)") }}
    {# Beside other labels, [0,10] is the name of a bin. #}
    |> CASE WHEN len(loc__prior) > 0 AND ({{ count("loc__prior", "regexp_matches(loc__item.label, '[''\"]')") }} > 0
        {% for side in ["loc__item.is_true", "loc__item.is_called AND prediction IS NOT NULL"] %}
        OR {{ count("loc__prior", side) }} = nullif({{ count("seen", side) }}, 0)
        {% endfor %}
    ) THEN list_min({{ each("loc__prior", holds) }}) END
    {% endcall %} || ', one of its lists. Use loc_multilabel_per_class or loc_multilabel_summary, or ' || waiver || ' if each list is one class.'
END
{% endcall %}

{% set joiners = constant("core.label_checks:JOINERS") %}
{% call scalar("loc__joined_mistake", "Internal: a message if a label is other labels, joined.") %}
(seen, truth, prediction, waiver) AS {% call pipeline() %}
{{ where("seen", is_in_a_column ~ " AND regexp_matches(loc__item.label, '[" ~ joiners ~ "]')") }}
|> flatten(list_transform(loc__prior, lambda loc__item: [
    {% for joiner in joiners %}
    struct_insert(loc__item, joiner := '{{ joiner }}', parts := string_split(loc__item.label, '{{ joiner }}')){{ "," if not loop.last }}
    {% endfor %}
]))
|> {{ each(where("loc__prior", "len(loc__item.parts) > 1"), "struct_insert(loc__item, names := loc__parts(loc__item.parts))") }}
{# Few parts are labels, so this keeps the time linear where thousands of names have a comma. #}
|> {'joined': loc__prior, 'known': CASE WHEN len(loc__prior) > 0
    THEN list_intersect({{ each("seen", "loc__item.label") }}, flatten({{ each("loc__prior", "loc__item.names") }})) END}
|> {{ least("loc__prior.joined", "len(loc__item.names) > 0 AND list_has_all(loc__prior.known, loc__item.names)",
    holds ~ " || ', whose parts are labels too. For several labels per row, name ''' || loc__item.joiner") }}
{% endcall %} || ''' in separators of a multi-label or score macro. If it is one class, ' || waiver || '.'
{% endcall %}

{% call scalar("loc__spelling_mistake", "Internal: a message if two spellings of a label are not each on both sides.") %}
(seen, truth, prediction, waiver) AS {% call pipeline() %}
CASE WHEN {{ count("seen", "NOT (loc__item.is_true AND loc__item.is_called)") }} > 0 THEN seen END
|> list_sort({{ each("loc__prior", "{'folded': loc__folded(loc__item.label), 'label': loc__item.label, 'is_true': loc__item.is_true, 'is_called': loc__item.is_called}") }}, 'ASC')
|> {'sorted': loc__prior, 'ends': loc__run_ends({{ each("loc__prior", "loc__item.folded") }})}
|> {{ where(runs("loc__prior.sorted", "loc__prior.ends"), "len(loc__item) > 1") }}
|> list_transform(loc__prior, lambda loc__twins: {
    'spellings': {{ each("loc__twins", "loc__item.label") }},
    'a_true': {{ where("loc__twins", "loc__item.is_true") }}[1].label,
    'never_true': {{ where("loc__twins", "NOT loc__item.is_true") }}[1],
    'never_called': {{ where("loc__twins", "NOT loc__item.is_called") }}[1].label,
    'matters': prediction IS NOT NULL OR {{ count("loc__twins", "loc__item.is_called") }} > 0
})
|> list_min(list_transform({{ where("loc__prior", "loc__item.matters AND loc__item.a_true IS NOT NULL") }}, lambda loc__item: coalesce(
    CASE WHEN prediction IS NULL THEN 'A score column stands for'
        WHEN loc__item.never_true.is_called THEN 'Column ''' || prediction || ''' holds' ELSE 'The label is' END
        || ' ''' || loc__item.never_true.label || ''', which is not in the truth, but ''' || loc__item.a_true || ''' is.',
    'Column ''' || truth || ''' holds ''' || loc__item.never_called || ''', which '
        || CASE WHEN prediction IS NULL THEN 'has no score column' ELSE 'is never predicted' END || ', beside '''
        || loc__item.spellings[CASE WHEN loc__item.spellings[1] = loc__item.never_called THEN 2 ELSE 1 END] || '''.')))
{% endcall %} || ' Spell them alike, or ' || waiver || ' if they are different classes.'
{% endcall %}

{% set is_true, is_called = "loc__item.is_true", "loc__item.is_called" %}
{% call scalar("loc__disjoint_mistake", "Internal: a message if the two sides share no label.") %}
(seen, truth, prediction, waiver) AS CASE
    WHEN {{ count("seen", is_true ~ " AND " ~ is_called) }} = 0 AND least({{ count("seen", is_true) }}, {{ count("seen", is_called) }}) > 1
    THEN 'Columns ''' || truth || ''' and ''' || prediction || ''' share no label: ''' || {{ least("seen", is_true, "loc__item.label") }}
        || ''' and others against ''' || {{ least("seen", is_called, "loc__item.label") }}
        || ''' and others. Name the classes alike, or ' || waiver || ' if that is right.' END
{% endcall %}

{# `in_sets`: the truth has several labels per row. `has_few_rows`: its sides may share no label by chance. #}
{% call scalar("loc__label_mistake", "Internal: why the distinct labels of a table or a group are refused, or null.") %}
(seen, truth, prediction, waiver, is_text := true, in_sets := false, has_few_rows := false) AS coalesce(
    CASE WHEN is_text THEN coalesce(
        loc__list_mistake(seen, truth, prediction, in_sets, waiver),
        loc__joined_mistake(seen, truth, prediction, waiver),
        loc__spelling_mistake(seen, truth, prediction, waiver)) END,
    CASE WHEN NOT has_few_rows THEN loc__disjoint_mistake(seen, truth, prediction, waiver) END)
{% endcall %}

{# For a table macro: a message or null, from `seen`, a query of (label, is_true, is_called). Text
   files have more rules, which Python applies as it reads them. #}
{% macro mistake(seen, by_scores=false, in_sets="false") %}
{% set holds = "'Column ''' || " ~ ("truth" if by_scores else "CASE WHEN is_true THEN truth ELSE prediction END")
    ~ " || ''' holds ''' || label || ''''" %}
(WITH loc__seen AS MATERIALIZED (
    SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
    FROM ({{ seen | trim }}) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
),
-- As the argument of a table function, a table's name needs no quotes.
loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
SELECT coalesce(
    (SELECT coalesce(
        {% if not by_scores %}
        CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
            THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
        {% endif %}
        min({{ holds }} || ', which looks like a total or a note below the table. Drop that row in a CTE.')
            FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
        min({{ holds }} || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                || '''), or pass labels if it is a class.')
            FILTER (is_text_file AND labels IS NULL{{ " AND is_true" if by_scores }}
                AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
    ) FROM loc__seen, loc__from_text),
    (SELECT loc__label_mistake(seen, truth, {{ "NULL::VARCHAR" if by_scores else "prediction" }}, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
        SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, {{ in_sets }} AS in_sets
        FROM loc__seen WHERE labels IS NULL
    ))
))
{% endmacro %}

{# Over rows with the lists `items`: whether they are 0/1 vectors. #}
{% macro are_vectors(items, over="") -%}
coalesce(min(loc__width({{ items }})){{ over }} > 1 AND min(len({{ items }})){{ over }} = max(len({{ items }})){{ over }}, false)
{%- endmacro %}

{# As sets, nearly all 0/1 vectors are {0, 1}, and so would match. `name` is the column's. #}
{% macro vectors(rows, items, name) %}
(SELECT 'Column ''' || {{ name }} || ''' holds 0/1 vectors of length ' || min(len({{ items }}))
        || ', not lists of labels. Name the label of each place in positions.'
    FROM {{ rows }} HAVING {{ are_vectors(items) }})
{% endmacro %}
