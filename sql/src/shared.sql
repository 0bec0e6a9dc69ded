{#- Pieces that the topics share.

A macro's parameter silently replaces a column of the same name, and its CTEs hide the user's
tables. So CTEs begin with loc__, and inner columns have short names that no parameter has:
k is the group key as a struct, t the truth, p the prediction, s the score, w the weight. -#}

{% macro scalar(name, comment) %}
CREATE OR REPLACE MACRO {{ name }}{{ caller() | trim | with_safe_lambdas(name) }};
COMMENT ON MACRO {{ name }} IS {{ comment | text }};

{% endmacro %}

{# The body is a list of CTEs that ends with a call of `result`. #}
{% macro table(name, parameters) %}
CREATE OR REPLACE MACRO loc_{{ name }}(
    {{ parameters | wordwrap(92, break_on_hyphens=false) | indent(4) }}
) AS TABLE WITH RECURSIVE
{{ caller() | trim }};
COMMENT ON MACRO TABLE loc_{{ name }} IS {{ headline(function(name)) | text }};

{% endmacro %}

{# Each problem is a message or null. error() is optimised away unless it is materialised. #}
{% macro refusal(problems) %}
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        {{ problems | map("trim") | join(",\n") | indent(8) }}
    ) AS problem)
)
{% endmacro %}

{# The caller is a query whose FROM begins a line, and whose rows have the group key k. Its columns
   follow the group columns, sorted by `key` and `order`, unless one of the `problems` is found.
   `shown` is a condition on a column's `name`, where the arguments choose the columns. #}
{% macro result(order=[], problems=[], grouped=true, key="k", shown=none) %}
{% set selected, rows = caller().split("SELECT", 1)[1].split("\nFROM ", 1) %}
{% set clash %}
'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
    [{{ selected | column_names | map("text") | join(", ") | wordwrap(88) | indent(5) }}])[1]
    || ''' is named like a column of the result. Rename it.'
{% endset %}
{{ refusal(([clash] if grouped else []) + problems) }}
SELECT COLUMNS(lambda name: name <> 'loc__one'{{ " AND (" ~ shown ~ ")" if shown }}) FROM (
    SELECT {{ "unnest(k), " if grouped }}{{ selected | trim | indent(4) }}
    FROM (
        FROM (FROM {{ rows | trim | indent(12) }})
        WHERE (FROM loc__checked)
        ORDER BY {{ (([key] if grouped else []) + order) | join(" ASC NULLS LAST, ") }} ASC NULLS LAST
    ) loc__row
)
{% endmacro %}

{% macro source(name="data") %}(SELECT *, 1 AS loc__one FROM query_table({{ name }})){% endmacro %}

{% macro group_key() %}struct_pack(*COLUMNS(loc__keys(group_by))){% endmacro %}

{% macro row_weight() %}loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight){% endmacro %}

{# Row counts are exact as doubles, which add up faster than 128-bit integers. #}
{% macro sum_of(count) %}
CASE WHEN weight IS NULL THEN sum({{ count }}::DOUBLE)::BIGINT ELSE loc__sum({{ count }}) END
{%- endmacro %}

{# The one scan: loc__counted(k, t, p, w), in the columns' own types. #}
{% macro count_pairs() %}
loc__counted AS (
    SELECT {{ group_key() }} AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w
    FROM (
        SELECT COLUMNS(loc__keys(group_by)), COLUMNS([truth]) AS loc__t, COLUMNS([prediction]) AS loc__p,
            CASE WHEN weight IS NULL THEN count(*) ELSE loc__sum({{ row_weight() }}) END AS loc__w
        FROM {{ source() }}
        GROUP BY ALL
    )
    WHERE loc__w <> 0
),
{% endmacro %}

{# Without group columns there is one group, even if there are no rows. #}
{% macro group_totals(rows, called) %}
loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND {{ called }}), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT ({{ called }})), 0) AS abstained
    FROM {{ rows }} GROUP BY k
    UNION ALL
    SELECT {{ group_key() }}, 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM {{ rows }}) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),
{% endmacro %}

{% set numbered_groups %}
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),
{% endset %}

{# loc__wanted(label, place): `labels`, in the type of the label that the query `sample` gives. #}
{% macro wanted(sample) %}
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), ({{ sample }} LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),
{% endmacro %}

{% set bad_labels %}
CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
    THEN 'labels needs one or more labels, each once and none null.' END
{% endset %}

{# `columns` is a list of the names in the argument `argument`. #}
{% macro truth_among(columns, argument) %}
CASE WHEN list_contains(list_transform({{ columns }}, lambda name: lower(name)), lower(truth))
    THEN 'Column ''' || truth || ''' is in both truth and {{ argument }}, so it would be scored against itself. Name the model''s column in {{ argument }}.' END
{% endmacro %}

{# What stands for an undefined value. #}
{% set filler = "nullif(zero_division::DOUBLE, 'nan')" %}
{% set bad_zero_division %}
CASE WHEN {{ filler }} NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END
{% endset %}

{% set bad_positions %}
CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
    THEN 'positions needs a label for each place, each once and none null.' END
{% endset %}

{# Over a table's distinct truths: whether it has one label per row. #}
{% macro is_single(given) -%}
typeof({{ given }}) NOT LIKE '%]' AND NOT (typeof({{ given }}) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text({{ given }})) OVER (), false)))
{%- endmacro %}

{# One of two values whose types differ, by a constant condition. Both are computed. #}
{% macro either(condition, then, otherwise) -%}
struct_extract_at({'a': {{ then }}, 'b': {{ otherwise }}}, CASE WHEN {{ condition }} THEN 1 ELSE 2 END)
{%- endmacro %}

{% macro or_zero(value) %}coalesce({{ value }}, {{ filler }}){% endmacro %}

{# Result columns of these names, with `zero_division` where they are undefined. #}
{% macro filled(names, prefix="") -%}
{% for name in names %}{{ or_zero(prefix ~ name) }} AS {{ prefix ~ name }},{{ "\n" if not loop.last }}{% endfor %}
{%- endmacro %}

{# A rate's mean over `every` class, from its total over the `defined` ones that have it. #}
{% macro class_mean(total, defined, every) -%}
loc__clipped(CASE WHEN {{ filler }} IS NULL THEN {{ total }} / nullif({{ defined }}, 0)
    ELSE ({{ total }} + {{ filler }} * ({{ every }} - {{ defined }})) / nullif({{ every }}, 0) END)
{%- endmacro %}

{# Sums of many changes can stray from 0..1 in the last digit. #}
{% macro rate(total, count) %}loc__clipped({{ total }} / nullif({{ count }}, 0)){% endmacro %}

{% macro weighted_mean(value, by) %}
sum({{ value }} * {{ by }}) / nullif(sum({{ by }}) FILTER ({{ value }} IS NOT NULL), 0)
{%- endmacro %}

{% set down = "ORDER BY s DESC ROWS UNBOUNDED PRECEDING" %}
{% set above = "ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING" %}

{# Trapezoids from (0, 0) to (1, 1), over points with their predecessors x0 and y0. #}
{% macro closed_area() %}
sum({{ formula("trapezoid") }}) + {{ formula("trapezoid", x0="max(x)", y0="max(y)", x=1, y=1) }}
{%- endmacro %}

{% set bad_thresholds %}
CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND {{ MOST_THRESHOLDS }})
    OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
    THEN 'thresholds takes 1 to {{ MOST_THRESHOLDS }} numbers, none of them NaN.' END
{% endset %}

{# loc__leveled: the rows with `level`, the number of the sorted bounds that their s passes. The
   binary search is unrolled, as a lambda over the list is far slower. Needless steps fold away. #}
{% macro leveled(rows, bounds, is_float="typeof(s) = 'FLOAT'") %}
loc__leveled AS NOT MATERIALIZED (
    FROM (
    {% for power in range(SEARCH_STEPS) %}
    SELECT * REPLACE (loc__advanced(level, {{ 2 ** power }}, s, {{ bounds }}, {{ is_float }}) AS level) FROM (
    {% endfor %}
    SELECT *, 0 AS level FROM {{ rows }}
    {{ ")" * (SEARCH_STEPS + 1) }}
),
{% endmacro %}

{# With thresholds, s holds that level in place of the score. #}
{% set threshold = "CASE WHEN thresholds IS NULL THEN s::DOUBLE ELSE loc__numbers(thresholds)[s::BIGINT] END" %}
{% set levels = "(SELECT unnest(range(1, len(loc__numbers(thresholds)) + 1))::INTEGER AS s)" %}
