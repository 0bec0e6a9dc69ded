{% from "shared.sql" import scalar %}
-- How arguments, labels, weights and scores are read.

{% call scalar("loc__names", "Internal: one column name or several, as a list.") %}
(x) AS coalesce(x::VARCHAR[], []), (x VARCHAR) AS list_filter([x], lambda name: name IS NOT NULL)
{% endcall %}

{% call scalar("loc__keys", "Internal: the group columns, or a constant, since COLUMNS needs one.") %}
(x) AS CASE WHEN len(loc__names(x)) = 0 THEN ['loc__one'] ELSE loc__names(x) END
{% endcall %}

{% call scalar("loc__numbers", "Internal: one number or several, as a sorted list; null for text.") %}
(x) AS list_sort(list_distinct(CASE
    WHEN typeof(x) LIKE '%]' THEN try_cast(x::VARCHAR AS DOUBLE[])
    WHEN typeof(x) <> 'VARCHAR' AND x IS NOT NULL THEN [try_cast(x::VARCHAR AS DOUBLE)]
END), 'ASC')
{% endcall %}

{% call scalar("loc__table_name", "Internal: the argument if it names a table, else the default.") %}
(x, otherwise) AS CASE WHEN typeof(x) = 'VARCHAR' THEN coalesce(x::VARCHAR, otherwise) ELSE otherwise END
{% endcall %}

{% call scalar("loc__label", "Internal: a label as text, an integer or a Boolean.") %}
(x VARCHAR, name) AS x,
    (x BOOLEAN, name) AS x,
    (x BIGINT, name) AS x,
    (x HUGEINT, name) AS x,
    (x UBIGINT, name) AS x,
    -- Parquet statistics can hide a NaN from isnan() and from comparisons, but not from its text.
    (x DOUBLE, name) AS CASE
        WHEN x IS NULL OR x = try_cast(x AS BIGINT) THEN try_cast(x AS BIGINT)
        WHEN x::VARCHAR NOT LIKE '%nan' THEN error('Column ''' || name || ''' holds ' || x
            || ', which is not a label. Labels are text, whole numbers or booleans: apply a'
            || ' threshold to scores first, or pass them to loc_auc.')
    END,
    (x, name) AS CASE WHEN x IS NOT NULL THEN error('Column ''' || name || ''' holds ' || CASE
        WHEN typeof(x) LIKE '%]' THEN 'lists. For several labels per row, use'
            || ' loc_multilabel_per_class or loc_multilabel_summary.'
        ELSE typeof(x) || '. Labels are text, whole numbers or booleans: cast it first.'
    END) END::VARCHAR
{% endcall %}

{% call scalar("loc__kind", "Internal: the kind of a label, in words.") %}
(x) AS CASE typeof(x) WHEN 'VARCHAR' THEN 'text' WHEN 'BOOLEAN' THEN 'booleans' ELSE 'numbers' END
{% endcall %}

{% call scalar("loc__as_number", "Internal: the number that a label spells, with 1 for true; else null.") %}
(x) AS CASE lower(x::VARCHAR) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(x::VARCHAR AS DOUBLE) END
{% endcall %}

{% call scalar("loc__alike", "Internal: a label in the type of the truth, if it is of that kind. Booleans are 0 and 1.") %}
(x, sample, name, sample_name) AS CASE
    WHEN x IS NULL OR loc__kind(x) = loc__kind(sample) THEN cast_to_type(x, sample)
    WHEN 'text' NOT IN (loc__kind(x), loc__kind(sample)) AND loc__as_number(x) IN (0, 1) AND coalesce(loc__as_number(sample), 0) IN (0, 1)
        THEN cast_to_type(x, sample)
    ELSE error('Column ''' || sample_name || ''' holds ' || loc__kind(sample) || ' but ''' || name
        || ''' holds ' || loc__kind(x) || ', so no label could match. Cast one to the other''s type.')
END
{% endcall %}

{% call scalar("loc__folded", "Internal: a label without letter case or width, odd spaces, a full stop, or a number's spelling.") %}
(x) AS coalesce(
    CASE WHEN lower(trim(x)) IN ('true', 'false') THEN loc__as_number(trim(x))::DECIMAL(38, 14)::VARCHAR END,
    try_cast(nullif(regexp_extract(x, '(?i)^\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*$', 1), '')
        AS DECIMAL(38, 14))::VARCHAR,
    regexp_replace(translate(trim(regexp_replace(lower(nfc_normalize(x)), '[\s\p{Z}]+', ' ', 'g')),
        '{{ constant("core.labels:WIDE") }}', '{{ constant("core.labels:NARROW") }}'), '(\pL)\.$', '\1')
)
{% endcall %}

{% call scalar("loc__not_lists", "Internal: the error for single labels where several are wanted.") %}
(found, name) AS error('Column ''' || name || ''' holds ' || found || ', not lists of labels. If it is'
    || ' joined text, name the characters between the labels with separators.')
{% endcall %}

{% set not_a_number -%}
CASE WHEN x IS NOT NULL THEN error(
        'Column ''' || name || ''' must hold numbers, but holds ' || typeof(x) || '. Cast it first.'
    ) END::DOUBLE
{%- endset %}

{% call scalar("loc__number", "Internal: a number in one of three types, or an error.") %}
(x FLOAT, name) AS x,
    (x DOUBLE, name) AS x,
    (x BIGINT, name) AS x,
    (x HUGEINT, name) AS x::BIGINT,
    (x BOOLEAN, name) AS x::BIGINT,
    (x, name) AS {{ not_a_number }}
{% endcall %}

{% call scalar("loc__score", "Internal: a score or a vector of them. One that is null or empty holds a null.") %}
{% for type, kept in {"FLOAT": "FLOAT", "DOUBLE": "DOUBLE", "BIGINT": "BIGINT", "HUGEINT": "BIGINT", "BOOLEAN": "BIGINT"}.items() %}
(x {{ type }}, name) AS x::{{ kept }}, (x {{ type }}[], name) AS CASE WHEN len(x) > 0 THEN x ELSE [NULL] END::{{ kept }}[],
{% endfor %}
(x, name) AS {{ not_a_number }}
{% endcall %}

{% call scalar("loc__flat", "Internal: a list of scores, or the first of a list of vectors.") %}
(x FLOAT[][]) AS x[1], (x DOUBLE[][]) AS x[1], (x BIGINT[][]) AS x[1], (x) AS x
{% endcall %}

{% call scalar("loc__bad_weight", "Internal: the error for a weight out of range.") %}
(x, name) AS error('Weight column ''' || name || ''' holds ' || coalesce(x::VARCHAR, 'a null')
    || '. Weights must be finite and not negative: mend or drop those rows.')
{% endcall %}

{% call scalar("loc__count", "Internal: a sum as BIGINT, or as DOUBLE under float weights.") %}
(x) AS replace_type(x, NULL::HUGEINT, NULL::BIGINT)
{% endcall %}

{% call scalar("loc__sum", "Internal: a sum of weights, whose rounding does not grow with the rows.") %}
(x DOUBLE) AS fsum(x), (x BIGINT) AS sum(x)::BIGINT, (x HUGEINT) AS sum(x)::BIGINT
{% endcall %}

{% call scalar("loc__typed_weight", "Internal: a row's weight, by its type.") %}
{% for type, kept in {"BIGINT": "BIGINT", "HUGEINT": "BIGINT", "BOOLEAN": "BIGINT", "DOUBLE": "DOUBLE"}.items() %}
(x {{ type }}, name) AS CASE WHEN x::{{ kept }} >= 0 THEN x::{{ kept }} ELSE loc__bad_weight(x, name) END,
{% endfor %}
(x, name) AS {{ not_a_number }}
{% endcall %}

{# In a lambda of a macro that is being created, x has no type yet, and DuckDB 1.5 finds the
   overloads ambiguous. least() makes it wait for the type. #}
{% call scalar("loc__weight", "Internal: a row's weight.") %}
(x, name) AS loc__typed_weight(least(x), name)
{% endcall %}

{% call scalar("loc__total", "Internal: a sum of weights, which shows a NaN that statistics hid.") %}
(x, name) AS CASE WHEN isfinite(x::DOUBLE) THEN loc__count(x) ELSE loc__bad_weight(x, name) END
{% endcall %}

{% call scalar("loc__remainder", "Internal: total - part, without the speck that float sums leave.") %}
(total, part) AS CASE WHEN typeof(total) = 'DOUBLE' AND total - part <= {{ ROUNDING }} * total THEN 0 ELSE total - part END
{% endcall %}

{% call scalar("loc__clipped", "Internal: a rate held to 0..1; null stays null.") %}
(x) AS CASE WHEN x < 0 THEN 0 WHEN x > 1 THEN 1 ELSE x END::DOUBLE
{% endcall %}

{% set tolerance = constant("scores.bins:CLIP_TOLERANCE") %}
{% call scalar("loc__in_unit_range", "Internal: a score clipped to 0..1 if it is nearly there, and else null.") %}
(x) AS CASE WHEN x::DOUBLE BETWEEN -{{ tolerance }}::DOUBLE AND 1 + {{ tolerance }}::DOUBLE THEN least(greatest(x, 0), 1) END
{% endcall %}

{% call scalar("loc__rounded", "Internal: a threshold as a FLOAT score would hold it, if that is the type.") %}
(bound, is_float) AS CASE WHEN is_float THEN coalesce(try_cast(bound AS FLOAT)::DOUBLE, bound) ELSE bound END
{% endcall %}

{% call scalar("loc__advanced", "Internal: one step of a binary search among sorted bounds.") %}
(passed, stride, x, bounds, is_float) AS CASE WHEN stride > coalesce(len(bounds), 0) THEN passed
    ELSE passed + stride * coalesce(loc__rounded(bounds[passed + stride], is_float) <= x::DOUBLE, false)::INTEGER END
{% endcall %}

{% call scalar("loc__score_columns", "Internal: score columns as a map from label to column.") %}
(x VARCHAR) AS MAP([x], [x]), (x VARCHAR[]) AS MAP(list_distinct(x), list_distinct(x)), (x) AS x
{% endcall %}
