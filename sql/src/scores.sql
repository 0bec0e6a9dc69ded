{#- Reading a score per class, for every macro that takes `scores`. It needs the parameters data,
truth, scores, group_by, labels, weight, separators and positions.

`scored()` gives, after one scan:
  loc__scored(k, t, w, width, values, skipped)   the rows; values[i] is the score of column skipped + i.
      A caller may give this query itself, over loc__rows, to add rows up as they stream.
  loc__labelled(gid, k, given, t, w, is_single)  each group's distinct truths, `given` as stored and t as a list
  loc__classes(col, label, place, classes)    the reported classes, and which column each has
  loc__slots(slot, gid, k, label, n, positives, negatives)   a slot is the number of one class in
      one group, in the order of the result
  loc__numbered(gid, k, n)                    the groups
`each_score()` is a query of those rows' (gid, slot, label, t, is_hit, s, w), where a hit is a row
of the slot's class. `steps()` adds up equal scores into loc__gains(slot, s, hits, misses). -#}
{% import "shared.sql" as shared %}
{% import "label_checks.sql" as checks %}

{% set score_columns = "COLUMNS(list_distinct(map_values(loc__score_columns(scores))))" %}
{% set is_map = "typeof(scores) LIKE 'MAP%'" %}
{% set is_single = "coalesce((SELECT any_value(is_single) FROM loc__cells), true)" %}
{% set is_vector = "(SELECT bool_or(is_vector) FROM loc__columns)" %}
{% set known_labels = "(FROM loc__true_labels UNION SELECT label FROM loc__wanted)" %}
{% set hint = "Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column." %}

{% macro scored(with_thresholds=false) %}
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT {{ score_columns }} FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT {{ shared.group_key() }} AS k, COLUMNS([truth]) AS t, {{ shared.row_weight() }} AS w,
            list_value(UNPACK(loc__score({{ score_columns }}, scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof({{ score_columns }}), 'FLOAT'))) AS floats
        FROM {{ shared.source() }}
    ) WHERE w <> 0
),
{% if with_thresholds %}
{% set one_by_one %}
(SELECT k, t, w, width, coalesce(unnest(floats), floats[1]) AS is_float, unnest(values) AS s, generate_subscripts(values, 1) AS col FROM loc__rows)
{%- endset %}
{{ shared.leveled(one_by_one, "loc__numbers(thresholds)", "is_float") }}
{% endif %}
loc__scored AS MATERIALIZED (
    {% if caller is defined %}
    {{ caller() | trim | indent(4) }}
    {% else %}
    SELECT k, t, w, width, values, 0 AS skipped FROM loc__rows
    {% if with_thresholds %}
    WHERE thresholds IS NULL
    UNION ALL
    SELECT k, t, loc__sum(w), width, [CASE WHEN count(*) FILTER (s IS NULL OR isnan(s)) = 0 THEN level END], col::INTEGER - 1
    FROM loc__leveled
    WHERE thresholds IS NOT NULL
    GROUP BY k, t, width, col, level
    {% endif %}
    {% endif %}
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            {{ shared.is_single("t") }} AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND {{ checks.are_vectors("items", " OVER ()") }} AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, {{ shared.either("positions IS NOT NULL AND typeof(given) LIKE '%]'", "indicated", "items") }} AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
{{ shared.wanted("SELECT label FROM loc__true_labels") }}
{{ shared.group_totals("loc__cells", "true") }}
-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT {{ is_map }} AS is_implied, loc__kind(entry.key) AS kind
    FROM (SELECT unnest(map_entries(loc__score_columns(scores))) AS entry) JOIN loc__columns ON name = lower(entry.value)
    WHERE NOT is_vector
    UNION ALL
    SELECT col::INTEGER, scores::VARCHAR, coalesce(positions[col]::VARCHAR, (col - 1)::VARCHAR), positions IS NULL, loc__kind(positions[col])
    FROM (SELECT unnest(range(1, 1 + coalesce(len(positions), max(widest)))) AS col FROM loc__cells HAVING max(widest) IS NOT NULL)
),
loc__bound AS MATERIALIZED (
    SELECT col, source_name, is_binary, is_lone AND is_binary AND (is_place OR coalesce(loc__as_number(key) NOT IN (0, 1), true)) AS is_positive,
        is_implied AND NOT is_positive AS is_named, CASE
        WHEN is_positive THEN cast_to_type(1, sample)
        WHEN is_lone AND is_place THEN error('One score stands for true or 1, but column ''' || truth || ''' holds other labels. Name its class in positions.')
        WHEN typeof(sample) = 'VARCHAR' AND (is_implied OR kind = 'text' OR positions IS NOT NULL) THEN cast_to_type(key, sample)
        WHEN typeof(sample) <> 'VARCHAR' AND (is_implied OR kind <> 'text') AND loc__as_number(key) % 1 = 0
            AND (typeof(sample) <> 'BOOLEAN' OR loc__as_number(key) IN (0, 1))
            THEN cast_to_type(CASE WHEN loc__as_number(key) IN (0, 1) THEN loc__as_number(key)::HUGEINT ELSE key::HUGEINT END, sample)
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. {{ hint }}')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, {{ is_vector }} AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM {{ known_labels }}
    )
),
{{ shared.numbered_groups }}
loc__classes AS MATERIALIZED (
    SELECT col, source_name, label, row_number() OVER (ORDER BY place ASC, label ASC)::INTEGER AS place, count(*) OVER ()::INTEGER AS classes
    FROM loc__bound LEFT JOIN loc__wanted USING (label) WHERE labels IS NULL OR place IS NOT NULL
),
loc__labelled AS MATERIALIZED (FROM loc__cells JOIN loc__numbered USING (k) WHERE t IS NOT NULL),
loc__slots AS MATERIALIZED (
    SELECT gid * classes + place AS slot, gid, k, label, source_name, n, coalesce(w, 0) AS positives, loc__remainder(n, positives) AS negatives
    FROM loc__numbered CROSS JOIN loc__classes
    LEFT JOIN (
        SELECT gid, label, loc__sum(w) AS w FROM (SELECT gid, w, unnest(list_distinct(t)) AS label FROM loc__labelled) GROUP BY ALL
    ) USING (gid, label)
),
{% endmacro %}

{# `cells` may be loc__labelled with more columns, of which `carried` are passed on. #}
{% macro each_score(cells="loc__labelled", carried=[]) -%}
(SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
    SELECT {{ (["gid", "c.t", "r.w"] + carried) | join(", ") }}, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
    FROM loc__scored r JOIN {{ cells }} c ON r.k = c.k AND r.t = c.given
) JOIN loc__classes USING (col))
{%- endmacro %}

{% macro steps() %}
loc__gains AS MATERIALIZED (
    SELECT slot, s, loc__sum(CASE WHEN is_hit THEN w ELSE 0 END) AS hits, loc__sum(CASE WHEN is_hit THEN 0 ELSE w END) AS misses
    FROM {{ each_score() | indent(4) }}
    GROUP BY slot, s
),
{% endmacro %}

{# The column for class 1 that stands beside a lone score, as p1 does beside p0. Each word of the
   score's name is tried in turn. #}
{% set positive_of = constant("measures.score_columns:POSITIVE_OF") %}
{% set negative_column %}
(SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
        || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
    FROM (
        SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
        FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT {{ is_vector }})
    ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
        words[:place - 1] || [(MAP {{ positive_of }})[lower(words[place])]] || words[place + 1:], ''))
    WHERE lower(words[place]) IN {{ positive_of | list }})
{% endset %}

{# Classes that count from 1, or that `labels` puts in another order, would swap the scores. #}
{% set misplaced_classes %}
CASE WHEN positions IS NULL AND {{ is_vector }} AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
    (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
        FROM {{ known_labels }} ANTI JOIN loc__bound USING (label)),
    (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
        FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
) || ' Name the class of each place in positions.' END
{% endset %}

{% set reading_problems %}
{{ shared.bad_positions | trim }},
{{ shared.truth_among("map_values(loc__score_columns(scores))", "scores") | trim }},
(SELECT CASE
    WHEN bool_or(is_vector) AND (count(*) > 1 OR {{ is_map }}) THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
    WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND {{ is_single }}
        THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
    END FROM loc__columns),
(SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
        || '. All must have one length, with a label for each place in positions, and none may be null.'
    FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
CASE WHEN positions IS NULL THEN {{ checks.vectors("loc__truths", "items", "truth") | trim }} END,
{{ negative_column | trim }},
{{ misplaced_classes | trim }},
(SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
(SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
    -- A lone score is all there is of a binary model, and labels may name both its classes.
    WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
{{ checks.mistake("SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound",
    by_scores=true, in_sets="NOT " ~ is_single) | trim }},
{# Otherwise every row would be a negative for every score. But one day's rows may lack a class. #}
(SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. {{ hint }}'
    FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
        AND NOT EXISTS (FROM loc__bound JOIN {{ known_labels }} USING (label)))
{% endset %}

{# `slots` is a query of the slots in which a score is missing. #}
{% macro missing_score(slots="SELECT slot FROM loc__gains GROUP BY slot HAVING bool_or(s IS NULL OR isnan(s))") %}
(SELECT min('Score column ''' || source_name || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
    FROM ({{ slots }}) JOIN loc__slots USING (slot))
{% endmacro %}

{# For a measure of all classes at once. #}
{% set unscored_class %}
(SELECT min('Column ''' || truth || ''' holds ''' || label || ''', for which there is no score column. Add one, name the'
        || ' classes to average in labels, or use loc_auc.')
    FROM loc__true_labels ANTI JOIN loc__bound USING (label) WHERE labels IS NULL AND {{ is_single }})
{% endset %}

{% set problems = [shared.bad_labels, reading_problems] %}
