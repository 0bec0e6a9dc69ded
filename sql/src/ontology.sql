{% import "shared.sql" as shared %}
{% import "graph.sql" as graph %}
-- Ancestors and information.

{% call shared.scalar("loc__term_list", "Internal: the terms of a cell, which holds one, a list or joined text.") %}
(x, separators) AS CASE WHEN typeof(x) LIKE '%]' THEN try_cast(x AS VARCHAR[])
    WHEN separators IS NULL AND (x IS NULL OR NOT starts_with(x::VARCHAR, '[') OR NOT loc__is_list_text(x)) THEN [x::VARCHAR]
    ELSE loc__set(x::VARCHAR, separators, 'term', false) END
{% endcall %}

{% call shared.table("propagate", "annotations, ontology, group_by := [], propagation := 'max', separators := NULL") %}
{{ graph.predictions("annotations", "struct_extract_at(struct_pack(*COLUMNS(lambda name: lower(name) IN ('score', 'loc__one'))), 1)") }}
{{ graph.graph(["loc__given"]) }}
{{ graph.proteins(["loc__given"]) }}
{{ graph.propagated(keep_zeros=true) }}
-- A struct that has the field `score` only if the input has that column.
loc__shape AS (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN ('score', 'loc__none'))) AS shape
    FROM (SELECT *, 1 AS loc__none FROM query_table(annotations) LIMIT 0)
),
{{ shared.refusal([graph.bad_propagation, graph.problems, graph.bad_scores,
    "CASE WHEN NOT EXISTS (FROM (SELECT any_value(shape) AS shape FROM loc__shape) WHERE contains(typeof(shape), 'score')) THEN " ~ graph.false_rows("annotations") ~ " END", graph.no_match("loc__given", "annotations")]) }}
SELECT COLUMNS(lambda name: NOT starts_with(name, 'loc__')) FROM (
    SELECT unnest(k), protein, term,
        unnest(cast_to_type({'score': s, 'loc__none': 1}, replace_type((FROM loc__shape), NULL::FLOAT, NULL::DOUBLE)))
    FROM loc__propagated JOIN loc__groups USING (gid) JOIN loc__proteins USING (pid) JOIN loc__terms USING (tid)
    WHERE (FROM loc__checked)
    ORDER BY k, pid, tid
)
{% endcall %}

{% call shared.table("information_accretion", "annotations, ontology, base := 2, separators := NULL") %}
{{ graph.annotations("loc__given", "annotations") }}
{{ graph.graph(["loc__given"]) }}
{{ graph.proteins(["loc__given"]) }}
loc__pairs AS MATERIALIZED {{ graph.pairs("loc__given") }},
loc__having AS MATERIALIZED (SELECT tid, count(*) AS n FROM loc__pairs GROUP BY tid),
-- Only the proteins that have a term's rarest parent can have them all.
loc__rarest AS MATERIALIZED (
    SELECT child, count(*) AS parents, arg_min(parent, coalesce(n, 0)) AS parent, min(coalesce(n, 0)) AS n
    FROM loc__edges LEFT JOIN loc__having ON tid = parent GROUP BY child
),
loc__eligible AS (
    SELECT child AS tid, n FROM loc__rarest WHERE parents = 1
    UNION ALL
    SELECT child, count(*) FROM (
        SELECT r.child FROM loc__rarest r
        JOIN loc__pairs first ON first.tid = r.parent
        JOIN loc__edges e ON e.child = r.child AND e.parent <> r.parent
        JOIN loc__pairs other ON other.tid = e.parent AND other.pid = first.pid
        WHERE parents > 1
        GROUP BY r.child, parents, first.pid HAVING count(*) = parents - 1
    ) GROUP BY child
    UNION ALL
    SELECT tid, n FROM loc__terms
    JOIN (SELECT space, count(DISTINCT pid) AS n FROM loc__pairs JOIN loc__terms USING (tid) GROUP BY space) USING (space)
    WHERE tid NOT IN (SELECT child FROM loc__edges)
),
loc__counts AS (
    SELECT tid, term, coalesce(e.n, 0) AS eligible, coalesce(h.n, 0) AS annotated
    FROM loc__terms LEFT JOIN loc__eligible e USING (tid) LEFT JOIN loc__having h USING (tid)
),
{% call shared.result(order=["tid"], grouped=false, problems=[
    "CASE WHEN NOT base > 1 THEN 'base must be a number above 1.' END", graph.problems,
    graph.false_rows("annotations", "[]"), graph.no_match("loc__given", "annotations")]) %}
SELECT term, {{ formula("accretion", base="CASE WHEN base > 1 THEN base END") }} AS information
FROM loc__counts
{% endcall %}
{% endcall %}
