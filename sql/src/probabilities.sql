{% import "shared.sql" as shared %}
{% import "scores.sql" as scores %}
-- Predicted probabilities, added up by bin in one scan.

{% set most_bins = constant("scores.bins:MOST_BINS") %}
{% set most_top_k = constant("scores.probabilities:MOST_TOP_K") %}
{% set parameters = "group_by := [], labels := NULL, weight := NULL, separators := NULL, positions := NULL" %}
{% set is_exclusive = "((SELECT count(*) FROM loc__bound) > 1 AND separators IS NULL AND " ~ scores.is_single ~ ")" %}

{% call shared.scalar("loc__bin", "Internal: a probability's bin, from its nearest edge in its tied_col float type.") %}
(x, bins) AS greatest(
    round(x::DOUBLE * bins) - (x::DOUBLE <= loc__rounded(round(x::DOUBLE * bins) / bins, typeof(x) = 'FLOAT'))::INTEGER, 0
)::INTEGER
{% endcall %}

{% macro bad_size(name, most) %}
CASE WHEN typeof({{ name }}) NOT LIKE '%INT%' OR coalesce(try_cast({{ name }} AS DOUBLE), 0) NOT BETWEEN 1 AND {{ most }}
    THEN '{{ name }} must be a whole number from 1 to {{ most }}.' END
{% endmacro %}

{# loc__binned: each class's bins s, for each truth, with the `sums` of values of the probability p.
   A value may use the columns in `of_rows`. The `keys` split the bins further. #}
{% macro binned(sums, of_rows="", keys={}) %}
{% call scores.scored() %}
SELECT k, t, loc__sum(w) AS w, width, [bin] AS values, col::INTEGER - 1 AS skipped,
    max(CASE WHEN p IS NULL THEN coalesce(s::DOUBLE, 'nan') END) AS stray, min(total) AS least_total, max(total) AS most_total,
    {% for name in keys %}{{ name }}, {% endfor %}

    {% for name, value in sums.items() %}
    sum(w::DOUBLE * {{ value }}) AS {{ name }},
    {% endfor %}
FROM (
    SELECT *, CASE WHEN s BETWEEN 0 AND 1 THEN s END AS p, loc__bin(p, try_cast(bins AS SMALLINT)) AS bin,
        {% for name, value in keys.items() %}
        {{ value }} AS {{ name }},
        {% endfor %}
    FROM (
        SELECT *, unnest(values) AS s, generate_subscripts(values, 1) AS col
        FROM (SELECT *, CASE WHEN len(values) > 1 THEN list_sum(values::DOUBLE[]) END AS total, {{ of_rows | trim | indent(12) }} FROM (
            SELECT * REPLACE (list_transform(values, lambda score: coalesce(loc__in_unit_range(score), score)) AS values) FROM loc__rows
        ))
    )
)
GROUP BY k, t, width, col, bin{% for name in keys %}, {{ name }}{% endfor %}
{% endcall %}
loc__binned AS MATERIALIZED (FROM {{ scores.each_score(carried=sums | list + keys | list) }}),
{% endmacro %}

{% set not_probabilities %}
(SELECT 'The scores are for ''' || (SELECT min(label) FROM loc__bound) || ''', but column ''' || truth || ''' holds ''' || min(label)
        || ''' and others. Map its labels to their columns in scores, or list a class that never occurs in labels.'
    FROM loc__true_labels WHERE labels IS NULL AND NOT EXISTS (FROM loc__bound JOIN loc__true_labels USING (label)) HAVING count(*) > 1),
(SELECT coalesce(
        min('Score column ''' || source_name || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.') FILTER (isnan(stray)),
        min('Score column ''' || source_name || ''' holds ' || stray || ', but a probability lies between 0 and 1. Divide percentages'
            || ' by 100, and pass logits through a sigmoid or softmax.'),
        min('The scores of a row sum to ' || round(CASE WHEN 1 - least_total > most_total - 1 THEN least_total ELSE most_total END, 4)
            || ', but the probabilities of one true label must sum to 1, within 0.05. Give scores a column for every class, or for'
            || ' one alone. If rows may have several labels, pass the truth as lists or with separators.')
            FILTER ({{ is_exclusive }} AND greatest(1 - least_total, most_total - 1) > {{ constant("scores.bins:SUM_TOLERANCE") }})
    )
    FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given JOIN loc__bound ON col = skipped + 1)
{% endset %}
{% set problems = [bad_size("bins", most_bins)] + scores.problems + [not_probabilities] %}

{% set partial_classes %}
CASE WHEN {{ is_exclusive }} THEN coalesce(
    CASE WHEN len(labels) < (SELECT count(*) FROM loc__bound) THEN 'labels must name every score column here, since the classes share'
        || ' one probability. To score one class against the rest, give scores its column alone.' END,
    (SELECT min('Column ''' || truth || ''' holds ''' || label || ''', for which there is no score column. Add one, of zeros if the'
        || ' model cannot predict that, or drop those rows.') FROM loc__true_labels ANTI JOIN loc__bound USING (label))
) END
{% endset %}

{% call shared.table("probability_summary", "data, truth, scores, top_k := 2, bins := 15, " ~ parameters) %}
{% set of_rows %}
CASE WHEN len(values) > 1 THEN list_sort(values, 'DESC') END AS falling,
least(try_cast(top_k AS INTEGER), len(falling)) AS places, falling[places] AS cut, list_position(falling, cut) - 1 AS above,
(places - above) / (len(falling) - list_position(list_reverse(falling), cut) + 1 - above) AS tie_credit,
list_position(values, falling[1]) AS top,
CASE WHEN falling[1] = falling[2] THEN list_filter(range(1, len(values) + 1), lambda place: values[place] = falling[1]) END AS tied,
CASE WHEN typeof(values) = 'FLOAT[]' THEN pow(2, -23) ELSE pow(2, -52) END AS epsilon
{% endset %}
{# Which of the losses counts is known only once the columns are bound to labels. #}
{{ binned(
    {
        "score": "p",
        "loss_if_true": formula("log_loss", probability="p"),
        "loss_if_false": formula("log_loss", probability="1 - p::DOUBLE"),
        "error_if_true": formula("squared_error", probability="p", is_true=1),
        "error_if_false": formula("squared_error", probability="p", is_true=0),
        "in_top_k": "CASE WHEN s > cut THEN 1 WHEN s = cut THEN tie_credit ELSE 0 END",
    },
    of_rows,
    {"tops": "CASE WHEN col = top THEN coalesce(tied, [top]) END"},
) }}
loc__form AS (
    SELECT is_exclusive, CASE WHEN is_exclusive THEN 1 ELSE classes END AS problems,
        CASE WHEN is_exclusive AND classes = 2 THEN 0.5 ELSE 1 END AS brier_scale
    FROM (SELECT {{ is_exclusive }} AS is_exclusive, count(*) AS classes FROM loc__classes)
),
-- A tie for the top goes to the label that sorts first, as numbers if they all are.
loc__precedence AS (
    SELECT list(col ORDER BY CASE WHEN are_numbers THEN number END ASC, label ASC) AS cols, list(label ORDER BY col ASC) AS names
    FROM (SELECT *, try_cast(label AS DOUBLE) AS number, bool_and(number IS NOT NULL) OVER () AS are_numbers FROM loc__bound)
),
loc__gaps AS (
    SELECT gid, sum(abs(gap)) AS gaps FROM (
        SELECT gid, sum(CASE WHEN is_right THEN w ELSE 0 END - score) AS gap
        FROM (
            SELECT *, CASE WHEN is_exclusive THEN t[1] = names[list_filter(cols, lambda tied_col: list_contains(tops, tied_col))[1]] ELSE is_hit END AS is_right
            FROM loc__binned, loc__form, loc__precedence WHERE NOT is_exclusive OR tops IS NOT NULL
        )
        GROUP BY gid, s, CASE WHEN NOT is_exclusive THEN slot END
    ) GROUP BY gid
),
loc__losses AS (
    SELECT gid, sum(CASE WHEN is_hit THEN loss_if_true WHEN is_exclusive THEN 0 ELSE loss_if_false END) AS losses,
        sum(CASE WHEN is_hit THEN error_if_true ELSE error_if_false END) AS errors,
        sum(in_top_k) FILTER (is_hit AND is_exclusive) AS found
    FROM loc__binned, loc__form GROUP BY gid
),
-- The baseline gives every row its group's share of each class.
{% set least = "2.2250738585072014e-308" %}
loc__baselines AS (
    SELECT gid,
        sum(positives * {{ formula("log_loss", probability="prevalence", epsilon=least) }}
            + CASE WHEN is_exclusive THEN 0 ELSE negatives * {{ formula("log_loss", probability="1 - prevalence", epsilon=least) }} END) AS base_losses,
        sum(positives * {{ formula("squared_error", probability="prevalence", is_true=1) }}
            + negatives * {{ formula("squared_error", probability="prevalence", is_true=0) }}) AS base_errors
    FROM (SELECT *, positives / nullif(positives + negatives, 0) AS prevalence FROM loc__slots), loc__form GROUP BY gid
),
{% call shared.result(problems=[bad_size("top_k", most_top_k)] + problems + [partial_classes]) %}
SELECT n, losses / problems / n AS log_loss, errors * brier_scale / problems / n AS brier,
    1 - losses / nullif(base_losses, 0) AS d2_log_loss, 1 - errors / nullif(base_errors, 0) AS d2_brier,
    gaps / problems / n AS ece, found / n AS top_k_accuracy
FROM loc__numbered LEFT JOIN loc__losses USING (gid) LEFT JOIN loc__baselines USING (gid) LEFT JOIN loc__gaps USING (gid), loc__form
{% endcall %}
{% endcall %}

{% call shared.table("calibration_curve", "data, truth, scores, bins := 15, " ~ parameters ~ ", frequencies := NULL") %}
{{ binned({"score": "p", "squares": "w", "fractions": "(w - floor(w))"}) }}
-- The rule of core/weights.py. Where all weights are 0 or 1, both readings agree.
loc__weights AS MATERIALIZED (
    SELECT coalesce(sum(fractions), 0) = 0 AS are_whole, are_whole AND coalesce(sum(squares) = sum(w), true) AS are_ones FROM loc__binned
),
loc__bins AS (
    SELECT slot, s, loc__sum(w) AS size, sum(score) / size AS mean_score, least(loc__sum(CASE WHEN is_hit THEN w ELSE 0 END) / size, 1) AS observed,
        -- Weights that are not frequencies give Kish's effective number of rows.
        CASE WHEN (SELECT coalesce(frequencies, are_whole) FROM loc__weights) THEN size ELSE size / sum(squares) * size END AS trials
    FROM loc__binned GROUP BY slot, s
),
{% set unclear_weights %}
(SELECT CASE
    WHEN frequencies AND weight IS NULL THEN 'frequencies needs weight, the column with the numbers of rows.'
    WHEN frequencies AND NOT are_whole THEN 'Weight column ''' || weight || ''' holds fractions, which cannot be numbers of rows. Drop frequencies.'
    WHEN frequencies IS NULL AND are_whole AND NOT are_ones AND weight <> 'n' THEN 'Weight column ''' || weight
        || ''' holds whole numbers. Pass frequencies := true if each stands for so many rows, and else frequencies := false.'
END FROM loc__weights)
{% endset %}
{% call shared.result(order=["s"], problems=problems + [unclear_weights], key="slot") %}
SELECT label, s / try_cast(bins AS SMALLINT) AS lower, (s + 1) / try_cast(bins AS SMALLINT) AS upper, size AS n, mean_score,
    observed, bounds.lower AS observed_lower, bounds.upper AS observed_upper
FROM (SELECT *, loc_wilson(hits, trials) AS bounds FROM (SELECT *, observed * trials AS hits FROM loc__bins)) JOIN loc__slots USING (slot)
{% endcall %}
{% endcall %}
