{% import "shared.sql" as shared %}
{% import "scores.sql" as scores %}
-- The best threshold on each class's score.

{% set objectives = metrics.CLASS_METRICS.values() | selectattr("better", "eq", metrics.HIGHER) | list %}
{% set limits = {"min_precision": "precision", "min_recall": "recall", "max_fpr": "fpr", "max_share": "share"} %}
{% set prices = "try_cast(costs::VARCHAR AS DOUBLE[])" %}

{% set bad_arguments %}
CASE WHEN coalesce(maximize::VARCHAR, '') NOT IN ({{ objectives | names | map("text") | join(", ") }})
        THEN 'maximize must be one of {{ objectives | names | join(", ") }}.'
    WHEN costs IS NOT NULL AND maximize <> 'f1' THEN 'costs does not go with maximize, as it minimises the cost instead.'
    WHEN costs IS NOT NULL AND NOT coalesce(
            len({{ prices }}) = 2 AND list_min({{ prices }}) >= 0
            AND {{ prices }}[1] + {{ prices }}[2] BETWEEN 5e-324 AND 1.7e308, false)
        THEN 'costs takes two finite numbers, not negative and not both 0: that of a false positive, and that of a false negative.'
    {% for limit in limits %}
    WHEN NOT {{ limit }}::DOUBLE BETWEEN 0 AND 1 THEN '{{ limit }} must be between 0 and 1.'
    {% endfor %}
END
{% endset %}

{% call shared.table("best_threshold", "data, truth, scores, maximize := 'f1', min_precision := NULL, min_recall := NULL, max_fpr := NULL, costs := NULL, group_by := [], labels := NULL, weight := NULL, separators := NULL, zero_division := NULL, positions := NULL, max_share := NULL") %}
{{ scores.scored() }}
{{ scores.steps() }}
loc__outcomes AS (
    SELECT slot, s, n, tp, fp, loc__remainder(positives, tp) AS fn, loc__remainder(negatives, fp) AS tn
    FROM (
        SELECT * REPLACE (cast_to_type(tp, positives) AS tp, cast_to_type(fp, positives) AS fp)
        FROM (
            SELECT slot, s, sum(hits::DOUBLE) OVER down AS tp, sum(misses::DOUBLE) OVER down AS fp
            FROM loc__gains WINDOW down AS (PARTITION BY slot {{ shared.down }})
        ) JOIN (SELECT slot, n, positives, negatives FROM loc__slots) USING (slot)
    )
),
-- Every merit is on a scale of 1, so that one tolerance tells a tie.
loc__candidates AS MATERIALIZED (
    SELECT slot, s, tp, fp, fn, tn, (fp::DOUBLE + fn) / n AS errors, CASE
        WHEN costs IS NOT NULL THEN -({{ prices }}[1] * fp + {{ prices }}[2] * fn) / n / list_max({{ prices }})
        {% for metric in objectives %}
        WHEN maximize = '{{ metric.name }}' THEN {{ formula(metric.formula) }}
        {% endfor %}
    END AS merit
    FROM loc__outcomes
    WHERE merit IS NOT NULL
        {% for limit, rate in limits.items() %}
        AND ({{ limit }} IS NULL OR {{ formula(rate) }} {{ ">=" if "min" in limit else "<=" }} {{ limit }}::DOUBLE {{ "-" if "min" in limit else "+" }} {{ ROUNDING }})
        {% endfor %}
),
loc__best AS (
    SELECT DISTINCT ON (slot) * FROM (
        FROM loc__candidates JOIN (SELECT slot, max(merit) AS most FROM loc__candidates GROUP BY slot) USING (slot)
        WHERE merit >= most - {{ ROUNDING }}
        QUALIFY errors <= min(errors) OVER (PARTITION BY slot) + {{ ROUNDING }}
    ) ORDER BY slot ASC, s DESC
),
{# The metric that is maximised comes last, unless it is among the columns already. #}
{% set always = ["recall", "precision", "fpr", "f1", "mcc", "share", "lift"] %}
{% set optional = objectives | rejectattr("name", "in", always) | list %}
{% call shared.result(problems=[bad_arguments, shared.bad_zero_division] + scores.problems + [scores.missing_score()], key="slot",
    shown="name = maximize OR NOT list_contains(" ~ optional | names ~ ", name)") %}
SELECT label, s::DOUBLE AS threshold, tp, fp, fn, tn,
    {% for name in always %}
    CASE WHEN s IS NOT NULL THEN {{ shared.or_zero(formula(name)) }} END AS "{{ name }}",
    {% endfor %}
    {% for metric in optional %}
    CASE WHEN s IS NOT NULL THEN {{ shared.or_zero(formula(metric.formula)) }} END AS "{{ metric.name }}",
    {% endfor %}
FROM loc__slots LEFT JOIN loc__best USING (slot)
{% endcall %}
{% endcall %}
