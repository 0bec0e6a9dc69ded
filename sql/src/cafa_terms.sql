{% import "shared.sql" as shared %}
{% import "judging.sql" as judging %}
-- The term-centric CAFA measures. The proteins with no prediction for a term tie at 0, so their numbers follow from the totals.

{% set is_exact = "(threshold_step IS NULL)" %}
{% set term_problems %}
CASE WHEN NOT coalesce(min_support >= 1 AND min_support % 1 = 0, false) THEN 'min_support must be a whole number from 1 up.' END,
(SELECT min('A score is ' || lowest || ', but a missing prediction scores 0 and would outrank it. Turn the scores into probabilities first.')
    FROM loc__ranges WHERE lowest < 0),
{{ judging.grid_problems(judging.step_grid, "NOT " ~ is_exact, is_exact) }}
{% endset %}

{% call shared.table("cafa_per_term", "predictions, truth, ontology, min_support := 10, group_by := [], " ~ judging.options ~ ", " ~ judging.scope) %}
{{ judging.judged(information="NULL") }}
loc__held AS MATERIALIZED (
    SELECT gid, pid, space FROM loc__groups JOIN loc__units USING (part) WHERE mode = 'full'
    UNION ALL
    SELECT DISTINCT gid, pid, space FROM loc__judged SEMI JOIN loc__units USING (pid, space) WHERE mode = 'partial'
),
loc__cells AS MATERIALIZED (
    SELECT gid, space, tid, support, n - coalesce(ignored, 0) - support AS negatives
    FROM (SELECT gid, space, tid, count(*) AS support FROM loc__held JOIN loc__true USING (pid, space) GROUP BY ALL)
    JOIN (SELECT gid, space, count(*) AS n FROM loc__held GROUP BY ALL) USING (gid, space)
    LEFT JOIN (
        SELECT gid, tid, count(*) AS ignored FROM loc__ignored JOIN loc__terms USING (tid) JOIN loc__held USING (pid, space) GROUP BY ALL
    ) USING (gid, tid)
    WHERE support >= min_support
),
loc__steps AS (
    SELECT *, sum(hits) OVER down AS tp, sum(misses) OVER down AS fp
    FROM (
        SELECT gid, tid, rank AS s, count(*) FILTER (is_true) AS hits, count(*) FILTER (NOT is_true) AS misses
        FROM (SELECT *, CASE WHEN {{ is_exact }} THEN s ELSE {{ judging.step_rank }} END AS rank FROM loc__judged)
        SEMI JOIN loc__cells USING (gid, tid) SEMI JOIN loc__units USING (pid, space)
        WHERE rank > 0 GROUP BY gid, tid, rank
    )
    WINDOW down AS (PARTITION BY gid, tid {{ shared.down }})
),
-- A tied negative is half above the positive.
loc__areas AS (
    SELECT gid, space, tid, support, negatives, support - coalesce(sum(hits), 0) AS unfound,
        coalesce(sum(hits * (fp - misses / 2)), 0) + unfound * (coalesce(sum(misses), 0) + negatives) / 2 AS outranked,
        coalesce(sum(hits * {{ formula("precision") }}), 0) + unfound * {{ formula("precision", tp="support", fp="negatives") }} AS precisions
    FROM loc__cells LEFT JOIN loc__steps USING (gid, tid) GROUP BY gid, space, tid, support, negatives
),
{% call shared.result(order=["space", "tid"], problems=[judging.problems(), term_problems]) %}
SELECT namespace, term, support, 1 - {{ shared.rate("outranked", "support * negatives") }} AS roc_auc,
    {{ shared.rate("precisions", "support") }} AS average_precision
FROM loc__areas JOIN loc__groups USING (gid) JOIN loc__terms USING (space, tid)
{% endcall %}
{% endcall %}
