{#- Telling a mistake from a class, by the whole table's distinct labels. The rules are those of
core/label_checks.py, and those for text files that Python applies as it reads them. -#}

{% set mend = "Spell them alike, or pass labels if they are different classes." %}
{% set is_text_file = "(FROM loc__from_text)" %}

{# A message or null. `seen` is a query of (label, is_true, is_called). With `by_scores`, a label
   is called if it has a score column. `in_sets`: whether the truth has several labels per row. #}
{% macro mistake(seen, by_scores=false, in_sets="false") %}
{% set holder = "'Column ''' || " ~ ("truth" if by_scores else "CASE WHEN is_true THEN truth ELSE prediction END")
    ~ " || ''' holds ''' || label || ''''" %}
{% set has_column = "is_true" if by_scores else "true" %}
(WITH loc__seen AS MATERIALIZED (
    SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
    FROM ({{ seen | trim }}) seen(label, is_true, is_called) WHERE label IS NOT NULL GROUP BY ALL
),
-- As the argument of a table function, a table's name needs no quotes.
loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') FROM repeat(data, 1) given(name))
SELECT coalesce(
    (SELECT coalesce(
        {% if not by_scores %}
        CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
            THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
        {% endif %}
        min({{ holder }} || ', which looks like a total or a note below the table. Drop that row in a CTE.')
            FILTER ({{ is_text_file }} AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
        min({{ holder }} || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                || '''), or pass labels if it is a class.')
            FILTER ({{ is_text_file }} AND labels IS NULL AND {{ has_column }}
                AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
    ) FROM loc__seen),
    (SELECT CASE WHEN {{ in_sets }}
        THEN min({{ holder }} || ', which looks like part of a list. Write lists as Python or JSON does, or pass labels if it is a class.')
            FILTER (regexp_matches(label, {{ constant("core.label_sets:CUT_LIST") | text }}))
        -- Beside other labels, [0,10] is the name of a bin.
        WHEN bool_and(is_list) FILTER (is_true){{ " OR bool_and(is_list) FILTER (is_called)" if not by_scores }}
            OR bool_or(is_list AND regexp_matches(label, '[''"]'))
        THEN min({{ holder }} || ', one of its lists. Use loc_multilabel_per_class or loc_multilabel_summary, or pass labels if each list is one class.')
            FILTER (is_list)
    END FROM (SELECT *, loc__is_list_text(label) AS is_list FROM loc__seen WHERE labels IS NULL AND is_text AND {{ has_column }})),
    (SELECT min({{ holder }} || ', whose parts are labels too. For several labels per row, name ''' || joiner
            || ''' in separators of a multi-label or score macro. If it is one class, pass labels.')
        FROM (
            SELECT label, is_true, joiner FROM (
                SELECT label, is_true, joiner, unnest(loc__parts(string_split(label, joiner))) AS part
                FROM loc__seen, unnest({{ constant("core.label_checks:JOINERS") | list }}) joiners(joiner)
                WHERE labels IS NULL AND is_text AND {{ has_column }} AND contains(label, joiner)
            ) GROUP BY ALL HAVING bool_and(part IN (SELECT label FROM loc__seen))
        )),
    -- Two spellings are two classes only if each is on both sides.
    (SELECT coalesce(
            min({{ "'A score column stands for '''" if by_scores else "'Column ''' || prediction || ''' holds '''" }} || stranger
                || ''', which is not in the truth, but ''' || twin || ''' is. '),
            min('Column ''' || truth || ''' holds ''' || unused || ''', which {{ "has no score column" if by_scores else "is never predicted" }}, beside '''
                || list_min(list_filter(twins, lambda other: other <> unused)) || '''. ')
        ) || '{{ mend }}'
        FROM (
            SELECT list(label) AS twins, min(label) FILTER (is_true) AS twin,
                min(label) FILTER (NOT is_true) AS stranger, min(label) FILTER (NOT is_called) AS unused
            FROM loc__seen WHERE labels IS NULL AND is_text
            GROUP BY loc__folded(label) HAVING count(*) > 1{{ " AND bool_or(is_called)" if by_scores }}
        )){{ "," if not by_scores }}
    {% if not by_scores %}
    (SELECT 'Columns ''' || truth || ''' and ''' || prediction || ''' share no label: ''' || min(label) FILTER (is_true)
            || ''' and others against ''' || min(label) FILTER (is_called) || ''' and others. Name the classes alike, or pass labels if that is right.'
        FROM loc__seen WHERE labels IS NULL
        HAVING count(*) FILTER (is_true) > 1 AND count(*) FILTER (is_called) > 1 AND NOT bool_or(is_true AND is_called))
    {% endif %}
))
{% endmacro %}

{# Over rows with the lists `items` of the column `name`: whether they are 0/1 vectors. #}
{% macro are_vectors(items, over="") -%}
coalesce(min(loc__width({{ items }})){{ over }} > 1 AND min(len({{ items }})){{ over }} = max(len({{ items }})){{ over }}, false)
{%- endmacro %}

{# As sets, nearly all 0/1 vectors are {0, 1}, and so would match. #}
{% macro vectors(rows, items, name) %}
(SELECT 'Column ''' || {{ name }} || ''' holds 0/1 vectors of length ' || min(len({{ items }}))
        || ', not lists of labels. Name the label of each place in positions.'
    FROM {{ rows }} HAVING {{ are_vectors(items) }})
{% endmacro %}
