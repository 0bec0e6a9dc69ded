{#- Reading a score per class, for every macro that takes `scores`. It needs the parameters data,
truth, scores, group_by, labels, weight, separators and positions.

`scored()` gives, after one scan:
  loc__scored(k, t, w, width, values, skipped)   the rows; values[i] is the score of column skipped + i.
      A caller may give this query itself, over loc__rows, to add rows up as they stream.
  loc__labelled(gid, k, given, t, w, is_single)  each group's distinct truths, `given` as stored and t as a list
  loc__classes(col, label, place, classes)    the reported classes, and which column each has
  loc__slots(slot, gid, k, label, n, positives, negatives)   each class in each group, in result order
  loc__numbered(gid, k, n)                    the groups
`each_score()` is a query of those rows' (gid, slot, label, t, is_hit, s, w), and `steps()` adds
them up into loc__gains(slot, s, hits, misses). -#}
{% import "shared.sql" as shared %}
{% import "label_checks.sql" as checks %}

{% set score_columns = "COLUMNS(list_distinct(map_values(loc__score_columns(scores))))" %}
{% set is_map = "typeof(scores) LIKE 'MAP%'" %}
{% set is_single = "coalesce((SELECT any_value(is_single) FROM loc__cells), true)" %}
{% set hint = "Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column." %}

{% macro scored(with_thresholds=false) %}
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
-- Labels as text, beside their columns. One that is only a name or a number is_spelt.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS spelling, entry.key::VARCHAR AS key, NOT {{ is_map }} AS is_spelt, loc__kind(entry.key) AS kind
    FROM (SELECT unnest(map_entries(loc__score_columns(scores))) AS entry) JOIN loc__columns ON name = lower(entry.value)
    WHERE NOT is_vector
    UNION ALL
    SELECT col::INTEGER, scores::VARCHAR, coalesce(positions[col]::VARCHAR, (col - 1)::VARCHAR), positions IS NULL, loc__kind(positions[col])
    FROM (SELECT unnest(range(1, 1 + coalesce(len(positions), max(widest)))) AS col FROM loc__cells HAVING max(widest) IS NOT NULL)
),
loc__bound AS MATERIALIZED (
    SELECT col, spelling, is_lone AND is_binary AND coalesce(loc__as_number(key) NOT IN (0, 1), true) AS is_positive,
        is_spelt AND NOT is_positive AS is_named, CASE
        WHEN is_positive THEN cast_to_type(1, sample)
        WHEN typeof(sample) = 'VARCHAR' AND (is_spelt OR kind = 'text' OR positions IS NOT NULL) THEN cast_to_type(key, sample)
        WHEN typeof(sample) <> 'VARCHAR' AND (is_spelt OR kind <> 'text') AND loc__as_number(key) % 1 = 0
            AND (typeof(sample) <> 'BOOLEAN' OR loc__as_number(key) IN (0, 1))
            THEN cast_to_type(CASE WHEN loc__as_number(key) IN (0, 1) THEN loc__as_number(key)::HUGEINT ELSE key::HUGEINT END, sample)
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. {{ hint }}')
    END AS label
    FROM (SELECT *, is_spelt AND count(*) OVER () = 1 AND NOT (SELECT bool_or(is_vector) FROM loc__columns) AS is_lone FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM loc__true_labels
    )
),
{{ shared.numbered_groups }}
loc__classes AS MATERIALIZED (
    SELECT col, spelling, label, row_number() OVER (ORDER BY place ASC, label ASC)::INTEGER AS place, count(*) OVER ()::INTEGER AS classes
    FROM loc__bound LEFT JOIN loc__wanted USING (label) WHERE labels IS NULL OR place IS NOT NULL
),
loc__labelled AS MATERIALIZED (FROM loc__cells JOIN loc__numbered USING (k) WHERE t IS NOT NULL),
loc__slots AS MATERIALIZED (
    SELECT gid * classes + place AS slot, gid, k, label, spelling, n, coalesce(w, 0) AS positives, loc__remainder(n, positives) AS negatives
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

{% macro steps(balanced=false) %}
{% if balanced %}
-- Hand and Till's measure is the mean AUC when every class weighs the same.
loc__balanced AS (
    SELECT c.*, coalesce(1 / nullif(positives, 0), 0) AS balance
    FROM loc__labelled c LEFT JOIN loc__slots own ON own.gid = c.gid AND own.label = t[1]
),
{% endif %}
loc__gains AS MATERIALIZED (
    SELECT slot, s,
        {% if balanced %}
        sum(CASE WHEN is_hit THEN 0 ELSE w * balance END) AS balanced,
        {% endif %}
        loc__sum(CASE WHEN is_hit THEN w ELSE 0 END) AS hits, loc__sum(CASE WHEN is_hit THEN 0 ELSE w END) AS misses
    FROM {{ (each_score("loc__balanced", ["balance"]) if balanced else each_score()) | indent(4) }}
    GROUP BY slot, s
),
{% endmacro %}

{% set reading_problems %}
{{ shared.bad_positions | trim }},
(SELECT CASE
    WHEN bool_or(is_vector) AND (count(*) > 1 OR {{ is_map }}) THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
    WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND {{ is_single }}
        THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
    END FROM loc__columns),
(SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
        || '. All must have one length, with a label for each place in positions, and none may be null.'
    FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
CASE WHEN positions IS NULL THEN {{ checks.vectors("loc__truths", "items", "truth") | trim }} END,
(SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
(SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)),
{{ checks.mistake("SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound",
    by_scores=true, in_sets="NOT " ~ is_single) | trim }},
(SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. {{ hint }}'
    FROM loc__true_labels WHERE (SELECT bool_and(is_named) FROM loc__bound) AND NOT EXISTS (FROM loc__bound JOIN loc__true_labels USING (label)))
{% endset %}

{# `rows` have a slot and a score s. #}
{% macro missing_score(rows="loc__gains") %}
(SELECT min('Score column ''' || spelling || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
    FROM (SELECT slot FROM {{ rows }} GROUP BY slot HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0) JOIN loc__slots USING (slot))
{% endmacro %}

{# For a measure of all classes at once. #}
{% set unscored_class %}
(SELECT min('Column ''' || truth || ''' holds ''' || label || ''', for which there is no score column. Add one, name the'
        || ' classes to average in labels, or use loc_auc.')
    FROM loc__true_labels ANTI JOIN loc__bound USING (label) WHERE labels IS NULL AND {{ is_single }})
{% endset %}

{% set problems = [shared.bad_labels, reading_problems] %}
