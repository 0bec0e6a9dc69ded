{% from "shared.sql" import scalar %}
-- Working on lists, for the macros that cannot hold a query.

{# A calculation in steps, which |> separates. Each step knows the result of the one before as
   loc__prior. The steps are chained, since DuckDB takes twice as long to plan for each lambda that
   is nested in another. #}
{% macro pipeline() -%}
{% set first, rest = caller().split("|>", 1) %}
{{ "list_transform(" * (rest.count("|>") + 1) }}[{{ first | trim | indent(4) }}]
{%- for step in rest.split("|>") %},
    lambda loc__prior: {{ step | trim | indent(4) }})
{%- endfor %}[1]
{%- endmacro %}

{# In these three, the second argument speaks of each item as loc__item. #}
{% macro each(items, term) -%}
list_transform({{ items }}, lambda loc__item: {{ term }})
{%- endmacro %}

{% macro where(items, condition) -%}
list_filter({{ items }}, lambda loc__item: {{ condition }})
{%- endmacro %}

{% macro add(items, term) -%}
coalesce(list_sum({{ each(items, term) }}), 0)
{%- endmacro %}

{% call scalar("loc__unless", "Internal: the value, unless there is a message to raise.") %}
(problem, x) AS CASE WHEN {% call pipeline() %}
problem |> CASE WHEN loc__prior IS NULL THEN true ELSE error(loc__prior) END
{% endcall %} THEN x END
{% endcall %}

{% call scalar("loc__run_ends", "Internal: the last place of each run of equal values.") %}
(x) AS {% call pipeline() %}
x |> list_filter(range(1, len(loc__prior) + 1), lambda loc__i: loc__prior[loc__i] IS DISTINCT FROM loc__prior[loc__i + 1])
{% endcall %}
{% endcall %}

{# The items as a list of runs, from the runs' last places. Slicing would copy the whole list for each. #}
{% macro runs(items, ends) -%}
list_transform({{ ends }}, lambda loc__end, loc__i:
    {{ each("range(coalesce(" ~ ends ~ "[loc__i - 1], 0) + 1, loc__end + 1)", items ~ "[loc__item]") }})
{%- endmacro %}

{# Hillis and Steele's scan: add the item 1 place back, then the sum 2 places back, then 4, and so on.
   list_reduce goes one item at a time, so it runs over those few strides instead of the list. #}
{% call scalar("loc__short_running", "Internal: the running totals of a short list.") %}
(x) AS list_reduce(
    [x] || list_transform(range(ceil(log2(len(x) + 1))::BIGINT), lambda loc__i: [pow(2, loc__i)]),
    lambda loc__sums, loc__stride: list_transform(loc__sums, lambda loc__sum, loc__i:
        loc__sum + coalesce(loc__sums[greatest(loc__i - loc__stride[1]::BIGINT, 0)], 0)))
{% endcall %}

{# That scan passes over its list many times. So it gets only the totals of blocks of 16 items, and
   the sums within a block are written out. The last block is filled up with zeros. #}
{% set block = range(1, 17) %}
{% macro first_items(count) %}{% for place in block[:count] %}{{ " + " if not loop.first }}loc__item.x{{ place }}{% endfor %}{% endmacro %}
{% call scalar("loc__running", "Internal: the running totals of a list, with the last repeated a few times.") %}
(x) AS {% call pipeline() %}
x
|> list_transform(range(0, len(loc__prior), {{ block | length }}), lambda loc__i: {
    {% for place in block %}
    'x{{ place }}': coalesce(loc__prior[loc__i + {{ place }}], 0),
    {% endfor %}
})
|> {'blocks': loc__prior, 'sums': {{ each("loc__prior", first_items(block | length)) }}}
|> {'blocks': loc__prior.blocks, 'totals': loc__short_running(loc__prior.sums)}
|> list_transform(loc__prior.blocks, lambda loc__item, loc__i: struct_insert(loc__item, earlier := coalesce(loc__prior.totals[loc__i - 1], 0)))
|> flatten(list_transform(loc__prior, lambda loc__item: [
    {% for place in block %}
    {{ first_items(place) }} + loc__item.earlier{{ "," if not loop.last }}
    {% endfor %}
]))
{% endcall %}
{% endcall %}
