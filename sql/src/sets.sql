{% from "shared.sql" import scalar %}
-- How several labels per row are read.

{% call scalar("loc__is_list_text", "Internal: whether text is a list as Python, NumPy or JSON writes it.") %}
(x) AS regexp_matches(x::VARCHAR, {{ constant("core.label_sets:LIST_TEXT") | text }})
{% endcall %}

{% call scalar("loc__parts", "Internal: texts without outer spaces, and without the empty ones.") %}
(x) AS list_filter(list_transform(x, lambda item: trim(item, ' ' || chr(9) || chr(10) || chr(13) || chr(160))), lambda item: item <> '')
{% endcall %}

{% call scalar("loc__unescaped", "Internal: text whose escapes, of Python or of JSON, are read as JSON's.") %}
(x) AS CASE WHEN NOT contains(x, '\') THEN x ELSE json_extract_string(
    '"' || replace(replace(replace(replace(replace(x, '\\', '\u005c'), '\"', '"'), '"', '\"'), '\''', ''''), '\x', '\u00') || '"', '$'
) END
{% endcall %}

{% call scalar("loc__set", "Internal: a list, a list as text, joined text or a single label, as a list of labels.") %}
(x VARCHAR, separators, name, is_single) AS CASE
        WHEN x IS NULL THEN NULL
        WHEN is_single THEN [x]
        WHEN loc__is_list_text(x) THEN list_transform(
            loc__parts(string_split(regexp_replace(x, {{ constant("core.label_sets:LIST_ITEM") | text }}, '\1\2\3' || chr(31), 'g'), chr(31))),
            lambda item: loc__unescaped(item))
        WHEN separators IS NOT NULL THEN loc__parts(regexp_split_to_array(x, '[' || regexp_escape(separators::VARCHAR) || ']'))
        WHEN trim(x) = '' THEN []
        ELSE loc__not_lists('text such as ''' || x || '''', name)
    END,
    {% for type in ["VARCHAR", "BOOLEAN", "BIGINT", "UBIGINT", "HUGEINT"] %}
    (x {{ type }}[], separators, name, is_single) AS x,
    {% endfor %}
    (x DOUBLE[], separators, name, is_single) AS list_transform(x, lambda item: loc__label(item, name)),
    {% for type in ["BOOLEAN", "BIGINT", "UBIGINT", "HUGEINT", "DOUBLE"] %}
    (x {{ type }}, separators, name, is_single) AS CASE WHEN loc__label(x, name) IS NULL THEN NULL
        WHEN is_single THEN [loc__label(x, name)] ELSE loc__not_lists(typeof(x), name) END,
    {% endfor %}
    (x, separators, name, is_single) AS CASE WHEN x IS NOT NULL THEN error('Column ''' || name || ''' holds ' || typeof(x)
        || '. Labels are text, whole numbers or booleans: cast it first.') END::VARCHAR[]
{% endcall %}

{% call scalar("loc__width", "Internal: the length of a list that holds only 0 and 1, and else 0.") %}
(x) AS len(x) * (len(list_filter(x, lambda item: loc__as_number(item) IN (0, 1))) = len(x))::INTEGER
{% endcall %}

{% call scalar("loc__indicated", "Internal: the labels at whose places a 0/1 vector holds 1.") %}
(x, places, name) AS CASE
    WHEN x IS NULL OR places IS NULL THEN NULL
    WHEN loc__width(x) = len(places) THEN list_filter(
        list_transform(places, lambda item: loc__label(item, 'positions')), lambda item, place: loc__as_number(x[place]) = 1)
    ELSE error('Column ''' || name || ''' holds ' || x::VARCHAR || ', but positions asks for 0/1 vectors of length ' || len(places) || '.')
END
{% endcall %}
