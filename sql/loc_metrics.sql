-- Classifier metrics as DuckDB macros. Load them with `.read loc_metrics.sql`.
-- Built by sql/build.py from sql/src and loc_metrics/formulas.py: edit those, not this file.
-- Names that begin with loc__ are internal.

-- How arguments, labels, weights and scores are read.

CREATE OR REPLACE MACRO loc__names(x) AS coalesce(x::VARCHAR[], []), (x VARCHAR) AS list_filter([x], lambda name: name IS NOT NULL);
COMMENT ON MACRO loc__names IS 'Internal: one column name or several, as a list.';

CREATE OR REPLACE MACRO loc__keys(x) AS CASE WHEN len(loc__names(x)) = 0 THEN ['loc__one'] ELSE loc__names(x) END;
COMMENT ON MACRO loc__keys IS 'Internal: the group columns, or a constant, since COLUMNS needs one.';

CREATE OR REPLACE MACRO loc__numbers(x) AS list_sort(list_distinct(CASE
    WHEN typeof(x) LIKE '%]' THEN try_cast(x::VARCHAR AS DOUBLE[])
    WHEN typeof(x) <> 'VARCHAR' AND x IS NOT NULL THEN [try_cast(x::VARCHAR AS DOUBLE)]
END), 'ASC');
COMMENT ON MACRO loc__numbers IS 'Internal: one number or several, as a sorted list; null for text.';

CREATE OR REPLACE MACRO loc__table_name(x, otherwise) AS CASE WHEN typeof(x) = 'VARCHAR' THEN coalesce(x::VARCHAR, otherwise) ELSE otherwise END;
COMMENT ON MACRO loc__table_name IS 'Internal: the argument if it names a table, else the default.';

CREATE OR REPLACE MACRO loc__label(x VARCHAR, name) AS x,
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
    END) END::VARCHAR;
COMMENT ON MACRO loc__label IS 'Internal: a label as text, an integer or a Boolean.';

CREATE OR REPLACE MACRO loc__kind(x) AS CASE typeof(x) WHEN 'VARCHAR' THEN 'text' WHEN 'BOOLEAN' THEN 'booleans' ELSE 'numbers' END;
COMMENT ON MACRO loc__kind IS 'Internal: the kind of a label, in words.';

CREATE OR REPLACE MACRO loc__as_number(x) AS CASE lower(x::VARCHAR) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE try_cast(x::VARCHAR AS DOUBLE) END;
COMMENT ON MACRO loc__as_number IS 'Internal: the number that a label spells, with 1 for true; else null.';

CREATE OR REPLACE MACRO loc__alike(x, sample, name, sample_name) AS CASE
    WHEN x IS NULL OR loc__kind(x) = loc__kind(sample) THEN cast_to_type(x, sample)
    WHEN 'text' NOT IN (loc__kind(x), loc__kind(sample)) AND loc__as_number(x) IN (0, 1) AND coalesce(loc__as_number(sample), 0) IN (0, 1)
        THEN cast_to_type(x, sample)
    ELSE error('Column ''' || sample_name || ''' holds ' || loc__kind(sample) || ' but ''' || name
        || ''' holds ' || loc__kind(x) || ', so no label could match. Cast one to the other''s type.')
END;
COMMENT ON MACRO loc__alike IS 'Internal: a label in the type of the truth, if it is of that kind. Booleans are 0 and 1.';

CREATE OR REPLACE MACRO loc__folded(x) AS coalesce(
    CASE WHEN lower(trim(x)) IN ('true', 'false') THEN loc__as_number(trim(x))::DECIMAL(38, 14)::VARCHAR END,
    try_cast(nullif(regexp_extract(x, '(?i)^\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*$', 1), '')
        AS DECIMAL(38, 14))::VARCHAR,
    regexp_replace(translate(trim(regexp_replace(lower(nfc_normalize(x)), '[\s\p{Z}]+', ' ', 'g')),
        '０１２３４５６７８９ａｂｃｄｅｆｇｈｉｊｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ', '0123456789abcdefghijklmnopqrstuvwxyz'), '(\pL)\.$', '\1')
);
COMMENT ON MACRO loc__folded IS 'Internal: a label without letter case or width, odd spaces, a full stop, or a number''s spelling.';

CREATE OR REPLACE MACRO loc__not_lists(found, name) AS error('Column ''' || name || ''' holds ' || found || ', not lists of labels. If it is'
    || ' joined text, name the characters between the labels with separators.');
COMMENT ON MACRO loc__not_lists IS 'Internal: the error for single labels where several are wanted.';

CREATE OR REPLACE MACRO loc__number(x FLOAT, name) AS x,
    (x DOUBLE, name) AS x,
    (x BIGINT, name) AS x,
    (x HUGEINT, name) AS x::BIGINT,
    (x BOOLEAN, name) AS x::BIGINT,
    (x, name) AS CASE WHEN x IS NOT NULL THEN error(
        'Column ''' || name || ''' must hold numbers, but holds ' || typeof(x) || '. Cast it first.'
    ) END::DOUBLE;
COMMENT ON MACRO loc__number IS 'Internal: a number in one of three types, or an error.';

CREATE OR REPLACE MACRO loc__score(x FLOAT, name) AS x::FLOAT, (x FLOAT[], name) AS CASE WHEN len(x) > 0 THEN x ELSE [NULL] END::FLOAT[],
(x DOUBLE, name) AS x::DOUBLE, (x DOUBLE[], name) AS CASE WHEN len(x) > 0 THEN x ELSE [NULL] END::DOUBLE[],
(x BIGINT, name) AS x::BIGINT, (x BIGINT[], name) AS CASE WHEN len(x) > 0 THEN x ELSE [NULL] END::BIGINT[],
(x HUGEINT, name) AS x::BIGINT, (x HUGEINT[], name) AS CASE WHEN len(x) > 0 THEN x ELSE [NULL] END::BIGINT[],
(x BOOLEAN, name) AS x::BIGINT, (x BOOLEAN[], name) AS CASE WHEN len(x) > 0 THEN x ELSE [NULL] END::BIGINT[],
(x, name) AS CASE WHEN x IS NOT NULL THEN error(
        'Column ''' || name || ''' must hold numbers, but holds ' || typeof(x) || '. Cast it first.'
    ) END::DOUBLE;
COMMENT ON MACRO loc__score IS 'Internal: a score or a vector of them. One that is null or empty holds a null.';

CREATE OR REPLACE MACRO loc__flat(x FLOAT[][]) AS x[1], (x DOUBLE[][]) AS x[1], (x BIGINT[][]) AS x[1], (x) AS x;
COMMENT ON MACRO loc__flat IS 'Internal: a list of scores, or the first of a list of vectors.';

CREATE OR REPLACE MACRO loc__bad_weight(x, name) AS error('Weight column ''' || name || ''' holds ' || coalesce(x::VARCHAR, 'a null')
    || '. Weights must be finite and not negative: mend or drop those rows.');
COMMENT ON MACRO loc__bad_weight IS 'Internal: the error for a weight out of range.';

CREATE OR REPLACE MACRO loc__count(x) AS replace_type(x, NULL::HUGEINT, NULL::BIGINT);
COMMENT ON MACRO loc__count IS 'Internal: a sum as BIGINT, or as DOUBLE under float weights.';

CREATE OR REPLACE MACRO loc__sum(x DOUBLE) AS fsum(x), (x BIGINT) AS sum(x)::BIGINT, (x HUGEINT) AS sum(x)::BIGINT;
COMMENT ON MACRO loc__sum IS 'Internal: a sum of weights, whose rounding does not grow with the rows.';

CREATE OR REPLACE MACRO loc__typed_weight(x BIGINT, name) AS CASE WHEN x::BIGINT >= 0 THEN x::BIGINT ELSE loc__bad_weight(x, name) END,
(x HUGEINT, name) AS CASE WHEN x::BIGINT >= 0 THEN x::BIGINT ELSE loc__bad_weight(x, name) END,
(x BOOLEAN, name) AS CASE WHEN x::BIGINT >= 0 THEN x::BIGINT ELSE loc__bad_weight(x, name) END,
(x DOUBLE, name) AS CASE WHEN x::DOUBLE >= 0 THEN x::DOUBLE ELSE loc__bad_weight(x, name) END,
(x, name) AS CASE WHEN x IS NOT NULL THEN error(
        'Column ''' || name || ''' must hold numbers, but holds ' || typeof(x) || '. Cast it first.'
    ) END::DOUBLE;
COMMENT ON MACRO loc__typed_weight IS 'Internal: a row''s weight, by its type.';

CREATE OR REPLACE MACRO loc__weight(x, name) AS loc__typed_weight(least(x), name);
COMMENT ON MACRO loc__weight IS 'Internal: a row''s weight.';

CREATE OR REPLACE MACRO loc__total(x, name) AS CASE WHEN isfinite(x::DOUBLE) THEN loc__count(x) ELSE loc__bad_weight(x, name) END;
COMMENT ON MACRO loc__total IS 'Internal: a sum of weights, which shows a NaN that statistics hid.';

CREATE OR REPLACE MACRO loc__remainder(total, part) AS CASE WHEN typeof(total) = 'DOUBLE' AND total - part <= 1e-12 * total THEN 0 ELSE total - part END;
COMMENT ON MACRO loc__remainder IS 'Internal: total - part, without the speck that float sums leave.';

CREATE OR REPLACE MACRO loc__clipped(x) AS CASE WHEN x < 0 THEN 0 WHEN x > 1 THEN 1 ELSE x END::DOUBLE;
COMMENT ON MACRO loc__clipped IS 'Internal: a rate held to 0..1; null stays null.';

CREATE OR REPLACE MACRO loc__in_unit_range(x) AS CASE WHEN x::DOUBLE BETWEEN -0.0001001::DOUBLE AND 1 + 0.0001001::DOUBLE THEN least(greatest(x, 0), 1) END;
COMMENT ON MACRO loc__in_unit_range IS 'Internal: a score clipped to 0..1 if it is nearly there, and else null.';

CREATE OR REPLACE MACRO loc__rounded(bound, is_float) AS CASE WHEN is_float THEN coalesce(try_cast(bound AS FLOAT)::DOUBLE, bound) ELSE bound END;
COMMENT ON MACRO loc__rounded IS 'Internal: a threshold as a FLOAT score would hold it, if that is the type.';

CREATE OR REPLACE MACRO loc__advanced(passed, stride, x, bounds, is_float) AS CASE WHEN stride > coalesce(len(bounds), 0) THEN passed
    ELSE passed + stride * coalesce(loc__rounded(bounds[passed + stride], is_float) <= x::DOUBLE, false)::INTEGER END;
COMMENT ON MACRO loc__advanced IS 'Internal: one step of a binary search among sorted bounds.';

CREATE OR REPLACE MACRO loc__score_columns(x VARCHAR) AS MAP([x], [x]), (x VARCHAR[]) AS MAP(list_distinct(x), list_distinct(x)), (x) AS x;
COMMENT ON MACRO loc__score_columns IS 'Internal: score columns as a map from label to column.';

-- Working on lists, for the macros that cannot hold a query.

CREATE OR REPLACE MACRO loc__unless(problem, x) AS CASE WHEN list_transform([problem],
    lambda loc__unless_prior: CASE WHEN loc__unless_prior IS NULL THEN true ELSE error(loc__unless_prior) END)[1] THEN x END;
COMMENT ON MACRO loc__unless IS 'Internal: the value, unless there is a message to raise.';

CREATE OR REPLACE MACRO loc__run_ends(x) AS list_transform([x],
    lambda loc__run_ends_prior: list_filter(range(1, len(loc__run_ends_prior) + 1), lambda loc__i: loc__run_ends_prior[loc__i] IS DISTINCT FROM loc__run_ends_prior[loc__i + 1]))[1];
COMMENT ON MACRO loc__run_ends IS 'Internal: the last place of each run of equal values.';

CREATE OR REPLACE MACRO loc__short_running(x) AS list_reduce(
    [x] || list_transform(range(ceil(log2(len(x) + 1))::BIGINT), lambda loc__i: [pow(2, loc__i)]),
    lambda loc__sums, loc__stride: list_transform(loc__sums, lambda loc__sum, loc__i:
        loc__sum + coalesce(loc__sums[greatest(loc__i - loc__stride[1]::BIGINT, 0)], 0)));
COMMENT ON MACRO loc__short_running IS 'Internal: the running totals of a short list.';

CREATE OR REPLACE MACRO loc__running(x) AS list_transform(list_transform(list_transform(list_transform(list_transform([x],
    lambda loc__running_prior: list_transform(range(0, len(loc__running_prior), 16), lambda loc__i: {
        'x1': coalesce(loc__running_prior[loc__i + 1], 0),
        'x2': coalesce(loc__running_prior[loc__i + 2], 0),
        'x3': coalesce(loc__running_prior[loc__i + 3], 0),
        'x4': coalesce(loc__running_prior[loc__i + 4], 0),
        'x5': coalesce(loc__running_prior[loc__i + 5], 0),
        'x6': coalesce(loc__running_prior[loc__i + 6], 0),
        'x7': coalesce(loc__running_prior[loc__i + 7], 0),
        'x8': coalesce(loc__running_prior[loc__i + 8], 0),
        'x9': coalesce(loc__running_prior[loc__i + 9], 0),
        'x10': coalesce(loc__running_prior[loc__i + 10], 0),
        'x11': coalesce(loc__running_prior[loc__i + 11], 0),
        'x12': coalesce(loc__running_prior[loc__i + 12], 0),
        'x13': coalesce(loc__running_prior[loc__i + 13], 0),
        'x14': coalesce(loc__running_prior[loc__i + 14], 0),
        'x15': coalesce(loc__running_prior[loc__i + 15], 0),
        'x16': coalesce(loc__running_prior[loc__i + 16], 0),
    })),
    lambda loc__running_prior: {'blocks': loc__running_prior, 'sums': list_transform(loc__running_prior, lambda loc__item: (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).x11 + (loc__item).x12 + (loc__item).x13 + (loc__item).x14 + (loc__item).x15 + (loc__item).x16)}),
    lambda loc__running_prior: {'blocks': (loc__running_prior).blocks, 'totals': loc__short_running((loc__running_prior).sums)}),
    lambda loc__running_prior: list_transform((loc__running_prior).blocks, lambda loc__item, loc__i: struct_insert(loc__item, earlier := coalesce((loc__running_prior).totals[loc__i - 1], 0)))),
    lambda loc__running_prior: flatten(list_transform(loc__running_prior, lambda loc__item: [
        (loc__item).x1 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).x11 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).x11 + (loc__item).x12 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).x11 + (loc__item).x12 + (loc__item).x13 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).x11 + (loc__item).x12 + (loc__item).x13 + (loc__item).x14 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).x11 + (loc__item).x12 + (loc__item).x13 + (loc__item).x14 + (loc__item).x15 + (loc__item).earlier,
        (loc__item).x1 + (loc__item).x2 + (loc__item).x3 + (loc__item).x4 + (loc__item).x5 + (loc__item).x6 + (loc__item).x7 + (loc__item).x8 + (loc__item).x9 + (loc__item).x10 + (loc__item).x11 + (loc__item).x12 + (loc__item).x13 + (loc__item).x14 + (loc__item).x15 + (loc__item).x16 + (loc__item).earlier
    ])))[1];
COMMENT ON MACRO loc__running IS 'Internal: the running totals of a list, with the last repeated a few times.';

-- Every public formula of loc_metrics.formulas.

CREATE OR REPLACE MACRO loc_recall(tp, fn) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    ELSE (tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0))
END;
COMMENT ON MACRO loc_recall IS 'Share of a class that was found (sensitivity): tp/(tp+fn). Null if it never occurs.';

CREATE OR REPLACE MACRO loc_precision(tp, fp) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    ELSE (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0))
END;
COMMENT ON MACRO loc_precision IS 'Share of a class''s predictions that are right: tp/(tp+fp). Null if it is never predicted.';

CREATE OR REPLACE MACRO loc_specificity(tn, fp) AS CASE
    WHEN NOT (tn::DOUBLE >= 0 AND tn::DOUBLE < 'inf'::DOUBLE) THEN error('tn must be finite and not negative, not ' || tn || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    ELSE (tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0))
END;
COMMENT ON MACRO loc_specificity IS 'Share of other classes'' rows that were left alone: tn/(tn+fp). Null if there are none.';

CREATE OR REPLACE MACRO loc_fpr(fp, tn) AS CASE
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (tn::DOUBLE >= 0 AND tn::DOUBLE < 'inf'::DOUBLE) THEN error('tn must be finite and not negative, not ' || tn || '.')
    ELSE (fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0))
END;
COMMENT ON MACRO loc_fpr IS 'False positive rate: fp/(tn+fp). Null if no other class occurs.';

CREATE OR REPLACE MACRO loc_fnr(fn, tp) AS CASE
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    ELSE (fn::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0))
END;
COMMENT ON MACRO loc_fnr IS 'False negative rate: fn/(tp+fn). Null if the class never occurs.';

CREATE OR REPLACE MACRO loc_npv(tn, fn) AS CASE
    WHEN NOT (tn::DOUBLE >= 0 AND tn::DOUBLE < 'inf'::DOUBLE) THEN error('tn must be finite and not negative, not ' || tn || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    ELSE (tn::DOUBLE / nullif(tn::DOUBLE + fn::DOUBLE, 0))
END;
COMMENT ON MACRO loc_npv IS 'Negative predictive value: tn/(tn+fn). Null if the class is always predicted.';

CREATE OR REPLACE MACRO loc_jaccard(tp, fp, fn) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    ELSE (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0))
END;
COMMENT ON MACRO loc_jaccard IS 'Intersection over union: tp/(tp+fp+fn). Null if the class is on neither side.';

CREATE OR REPLACE MACRO loc_f1(tp, fp, fn) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    ELSE (2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0))
END;
COMMENT ON MACRO loc_f1 IS 'Harmonic mean of precision and recall: 2tp/(2tp+fp+fn). Null if all three are 0.';

CREATE OR REPLACE MACRO loc_f_beta(tp, fp, fn, beta := 1) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    WHEN NOT (beta::DOUBLE >= 0 AND beta::DOUBLE < 'inf'::DOUBLE) THEN error('beta must be finite and not negative, not ' || beta || '.')
    ELSE ((1 + beta::DOUBLE * beta::DOUBLE) * tp::DOUBLE / nullif((1 + beta::DOUBLE * beta::DOUBLE) * tp::DOUBLE + beta::DOUBLE * beta::DOUBLE * fn::DOUBLE + fp::DOUBLE, 0))
END;
COMMENT ON MACRO loc_f_beta IS 'F-measure in which recall counts beta times as much as precision. Null at 0/0.';

CREATE OR REPLACE MACRO loc_mcc(tp, fp, fn, tn) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    WHEN NOT (tn::DOUBLE >= 0 AND tn::DOUBLE < 'inf'::DOUBLE) THEN error('tn must be finite and not negative, not ' || tn || '.')
    ELSE ((tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)::DOUBLE / nullif(sqrt((tp::DOUBLE + fp::DOUBLE) * (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)), 0))
END;
COMMENT ON MACRO loc_mcc IS 'Matthews correlation of one class with the rest. Null if either side is constant.';

CREATE OR REPLACE MACRO loc_accuracy(tp, fp, fn, tn) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    WHEN NOT (tn::DOUBLE >= 0 AND tn::DOUBLE < 'inf'::DOUBLE) THEN error('tn must be finite and not negative, not ' || tn || '.')
    ELSE ((tp::DOUBLE + tn::DOUBLE)::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE + tn::DOUBLE, 0))
END;
COMMENT ON MACRO loc_accuracy IS 'Share of rows that are right about one class: (tp+tn)/(tp+fp+fn+tn). Null without rows.';

CREATE OR REPLACE MACRO loc_youden(tp, fp, fn, tn) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    WHEN NOT (tn::DOUBLE >= 0 AND tn::DOUBLE < 'inf'::DOUBLE) THEN error('tn must be finite and not negative, not ' || tn || '.')
    ELSE (tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) - fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0))
END;
COMMENT ON MACRO loc_youden IS 'Youden''s J: recall less the false positive rate. Null if the truth is constant.';

CREATE OR REPLACE MACRO loc_harmonic_mean("precision", recall) AS CASE
    WHEN NOT ("precision"::DOUBLE >= 0 AND "precision"::DOUBLE <= 1) THEN error('precision must be between 0 and 1, not ' || "precision" || '.')
    WHEN NOT (recall::DOUBLE >= 0 AND recall::DOUBLE <= 1) THEN error('recall must be between 0 and 1, not ' || recall || '.')
    ELSE (2 * "precision"::DOUBLE * recall::DOUBLE / nullif("precision"::DOUBLE + recall::DOUBLE + ("precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0))
END;
COMMENT ON MACRO loc_harmonic_mean IS 'F1 from precision and recall, and 0 if both are 0.';

CREATE OR REPLACE MACRO loc_s2(ru, mi) AS CASE
    WHEN NOT (ru::DOUBLE >= 0 AND ru::DOUBLE < 'inf'::DOUBLE) THEN error('ru must be finite and not negative, not ' || ru || '.')
    WHEN NOT (mi::DOUBLE >= 0 AND mi::DOUBLE < 'inf'::DOUBLE) THEN error('mi must be finite and not negative, not ' || mi || '.')
    ELSE (sqrt(ru::DOUBLE * ru::DOUBLE + mi::DOUBLE * mi::DOUBLE))
END;
COMMENT ON MACRO loc_s2 IS 'Semantic distance: the Euclidean norm of remaining uncertainty and misinformation.';

CREATE OR REPLACE MACRO loc_delta_f1_from_counts(tp, fp, fn, new, predicted, removed := 0, removed_predicted := 0) AS CASE
    WHEN NOT (tp::DOUBLE >= 0 AND tp::DOUBLE < 'inf'::DOUBLE) THEN error('tp must be finite and not negative, not ' || tp || '.')
    WHEN NOT (fp::DOUBLE >= 0 AND fp::DOUBLE < 'inf'::DOUBLE) THEN error('fp must be finite and not negative, not ' || fp || '.')
    WHEN NOT (fn::DOUBLE >= 0 AND fn::DOUBLE < 'inf'::DOUBLE) THEN error('fn must be finite and not negative, not ' || fn || '.')
    WHEN NOT (new::DOUBLE >= 0 AND new::DOUBLE < 'inf'::DOUBLE) THEN error('new must be finite and not negative, not ' || new || '.')
    WHEN NOT (predicted::DOUBLE >= 0 AND predicted::DOUBLE < 'inf'::DOUBLE) THEN error('predicted must be finite and not negative, not ' || predicted || '.')
    WHEN NOT (removed::DOUBLE >= 0 AND removed::DOUBLE < 'inf'::DOUBLE) THEN error('removed must be finite and not negative, not ' || removed || '.')
    WHEN NOT (removed_predicted::DOUBLE >= 0 AND removed_predicted::DOUBLE < 'inf'::DOUBLE) THEN error('removed_predicted must be finite and not negative, not ' || removed_predicted || '.')
    ELSE ((2 * (predicted::DOUBLE - removed_predicted::DOUBLE) - 2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0) * (new::DOUBLE - removed::DOUBLE))::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE + (new::DOUBLE - removed::DOUBLE), 0) * (predicted::DOUBLE <= fp::DOUBLE + 1e-12 AND predicted::DOUBLE <= new::DOUBLE + 1e-12 AND removed_predicted::DOUBLE <= removed::DOUBLE + 1e-12 AND removed_predicted::DOUBLE <= tp::DOUBLE + 1e-12 AND removed::DOUBLE - removed_predicted::DOUBLE <= fn::DOUBLE + 1e-12)::INTEGER::DOUBLE / nullif((predicted::DOUBLE <= fp::DOUBLE + 1e-12 AND predicted::DOUBLE <= new::DOUBLE + 1e-12 AND removed_predicted::DOUBLE <= removed::DOUBLE + 1e-12 AND removed_predicted::DOUBLE <= tp::DOUBLE + 1e-12 AND removed::DOUBLE - removed_predicted::DOUBLE <= fn::DOUBLE + 1e-12)::INTEGER, 0))
END;
COMMENT ON MACRO loc_delta_f1_from_counts IS 'Change in F1 when new annotations arrive and removed ones go. Null if counts forbid it.';

CREATE OR REPLACE MACRO loc_delta_f1("precision", recall, rho, recall_ratio := 1, removed := 0, removed_ratio := 1) AS CASE
    WHEN NOT ("precision"::DOUBLE >= 0 AND "precision"::DOUBLE <= 1) THEN error('precision must be between 0 and 1, not ' || "precision" || '.')
    WHEN NOT (recall::DOUBLE >= 0 AND recall::DOUBLE <= 1) THEN error('recall must be between 0 and 1, not ' || recall || '.')
    WHEN NOT (rho::DOUBLE >= 0 AND rho::DOUBLE < 'inf'::DOUBLE) THEN error('rho must be finite and not negative, not ' || rho || '.')
    WHEN NOT (recall_ratio::DOUBLE >= 0 AND recall_ratio::DOUBLE < 'inf'::DOUBLE) THEN error('recall_ratio must be finite and not negative, not ' || recall_ratio || '.')
    WHEN NOT (removed::DOUBLE >= 0 AND removed::DOUBLE < 'inf'::DOUBLE) THEN error('removed must be finite and not negative, not ' || removed || '.')
    WHEN NOT (removed_ratio::DOUBLE >= 0 AND removed_ratio::DOUBLE < 'inf'::DOUBLE) THEN error('removed_ratio must be finite and not negative, not ' || removed_ratio || '.')
    ELSE ((2 * "precision"::DOUBLE * recall::DOUBLE / nullif("precision"::DOUBLE + recall::DOUBLE + ("precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0) * rho::DOUBLE * (2 * (recall_ratio::DOUBLE * recall::DOUBLE) - 2 * "precision"::DOUBLE * recall::DOUBLE / nullif("precision"::DOUBLE + recall::DOUBLE + ("precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)) - 2 * "precision"::DOUBLE * recall::DOUBLE / nullif("precision"::DOUBLE + recall::DOUBLE + ("precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0) * removed::DOUBLE * (2 * (removed_ratio::DOUBLE * recall::DOUBLE) - 2 * "precision"::DOUBLE * recall::DOUBLE / nullif("precision"::DOUBLE + recall::DOUBLE + ("precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)))::DOUBLE / nullif(2 * recall::DOUBLE + 2 * "precision"::DOUBLE * recall::DOUBLE / nullif("precision"::DOUBLE + recall::DOUBLE + ("precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0) * (rho::DOUBLE - removed::DOUBLE) + (2 * recall::DOUBLE + 2 * "precision"::DOUBLE * recall::DOUBLE / nullif("precision"::DOUBLE + recall::DOUBLE + ("precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0) * (rho::DOUBLE - removed::DOUBLE) = 0)::INTEGER, 0) * ("precision"::DOUBLE <= 1::DOUBLE / nullif(1 + recall_ratio::DOUBLE * rho::DOUBLE, 0) + 1e-12 AND recall_ratio::DOUBLE * recall::DOUBLE <= 1.000000000001 AND removed::DOUBLE * (removed_ratio::DOUBLE * recall::DOUBLE) <= removed::DOUBLE + 1e-12 AND removed::DOUBLE * (removed_ratio::DOUBLE * recall::DOUBLE) <= recall::DOUBLE + 1e-12 AND removed::DOUBLE - removed::DOUBLE * (removed_ratio::DOUBLE * recall::DOUBLE) <= 1 - recall::DOUBLE + 1e-12)::INTEGER::DOUBLE / nullif(("precision"::DOUBLE <= 1::DOUBLE / nullif(1 + recall_ratio::DOUBLE * rho::DOUBLE, 0) + 1e-12 AND recall_ratio::DOUBLE * recall::DOUBLE <= 1.000000000001 AND removed::DOUBLE * (removed_ratio::DOUBLE * recall::DOUBLE) <= removed::DOUBLE + 1e-12 AND removed::DOUBLE * (removed_ratio::DOUBLE * recall::DOUBLE) <= recall::DOUBLE + 1e-12 AND removed::DOUBLE - removed::DOUBLE * (removed_ratio::DOUBLE * recall::DOUBLE) <= 1 - recall::DOUBLE + 1e-12)::INTEGER, 0))
END;
COMMENT ON MACRO loc_delta_f1 IS 'Change in F1 when annotations gain the share rho and lose the share removed, or null.';

CREATE OR REPLACE MACRO loc_delta_s2(ru, mi, new, predicted) AS CASE
    WHEN NOT (ru::DOUBLE >= 0 AND ru::DOUBLE < 'inf'::DOUBLE) THEN error('ru must be finite and not negative, not ' || ru || '.')
    WHEN NOT (mi::DOUBLE >= 0 AND mi::DOUBLE < 'inf'::DOUBLE) THEN error('mi must be finite and not negative, not ' || mi || '.')
    WHEN NOT (new::DOUBLE >= 0 AND new::DOUBLE < 'inf'::DOUBLE) THEN error('new must be finite and not negative, not ' || new || '.')
    WHEN NOT (predicted::DOUBLE >= 0 AND predicted::DOUBLE < 'inf'::DOUBLE) THEN error('predicted must be finite and not negative, not ' || predicted || '.')
    ELSE ((sqrt((ru::DOUBLE + (new::DOUBLE - predicted::DOUBLE)) * (ru::DOUBLE + (new::DOUBLE - predicted::DOUBLE)) + (mi::DOUBLE - predicted::DOUBLE) * (mi::DOUBLE - predicted::DOUBLE)) - sqrt(ru::DOUBLE * ru::DOUBLE + mi::DOUBLE * mi::DOUBLE)) * (predicted::DOUBLE <= mi::DOUBLE + 1e-12 AND predicted::DOUBLE <= new::DOUBLE + 1e-12)::INTEGER::DOUBLE / nullif((predicted::DOUBLE <= mi::DOUBLE + 1e-12 AND predicted::DOUBLE <= new::DOUBLE + 1e-12)::INTEGER, 0))
END;
COMMENT ON MACRO loc_delta_s2 IS 'Change in S2 when new information arrives, predicted of which had been predicted.';

CREATE OR REPLACE MACRO loc_wilson(successes, n, z := 1.959964) AS CASE
    WHEN NOT (successes >= 0 AND successes <= n AND z > 0 AND isfinite(n::DOUBLE + z))
        THEN error('loc_wilson needs 0 <= successes <= n and z > 0, not ' || concat_ws(', ', successes, n, z) || '.')
    WHEN n > 0 AND successes + z IS NOT NULL THEN {
        'lower': loc__clipped(((successes::DOUBLE + (-z)::DOUBLE * ((-z)::DOUBLE / nullif(2, 0) + sqrt(successes::DOUBLE * (n::DOUBLE - successes::DOUBLE)::DOUBLE / nullif(n::DOUBLE, 0) + (-z)::DOUBLE * (-z)::DOUBLE / nullif(4, 0))))::DOUBLE / nullif(successes::DOUBLE + (-z)::DOUBLE * ((-z)::DOUBLE / nullif(2, 0) + sqrt(successes::DOUBLE * (n::DOUBLE - successes::DOUBLE)::DOUBLE / nullif(n::DOUBLE, 0) + (-z)::DOUBLE * (-z)::DOUBLE / nullif(4, 0))) + (n::DOUBLE - successes::DOUBLE + (-z)::DOUBLE * ((-z)::DOUBLE / nullif(2, 0) - sqrt(successes::DOUBLE * (n::DOUBLE - successes::DOUBLE)::DOUBLE / nullif(n::DOUBLE, 0) + (-z)::DOUBLE * (-z)::DOUBLE / nullif(4, 0)))), 0))),
        'upper': loc__clipped(((successes::DOUBLE + z::DOUBLE * (z::DOUBLE / nullif(2, 0) + sqrt(successes::DOUBLE * (n::DOUBLE - successes::DOUBLE)::DOUBLE / nullif(n::DOUBLE, 0) + z::DOUBLE * z::DOUBLE / nullif(4, 0))))::DOUBLE / nullif(successes::DOUBLE + z::DOUBLE * (z::DOUBLE / nullif(2, 0) + sqrt(successes::DOUBLE * (n::DOUBLE - successes::DOUBLE)::DOUBLE / nullif(n::DOUBLE, 0) + z::DOUBLE * z::DOUBLE / nullif(4, 0))) + (n::DOUBLE - successes::DOUBLE + z::DOUBLE * (z::DOUBLE / nullif(2, 0) - sqrt(successes::DOUBLE * (n::DOUBLE - successes::DOUBLE)::DOUBLE / nullif(n::DOUBLE, 0) + z::DOUBLE * z::DOUBLE / nullif(4, 0)))), 0)))
    }
END;
COMMENT ON MACRO loc_wilson IS 'Wilson''s score interval for a proportion, as a struct of lower and upper. Null if n is 0.';

-- How several labels per row are read.

CREATE OR REPLACE MACRO loc__is_list_text(x) AS regexp_matches(x::VARCHAR, '^\s*(?:\[\s*(?:(?:np\.\w+\()?(?:''((?:[^''\\]|\\.)*)''|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?|None|null|nan)\)?(?:[\s,]+(?:np\.\w+\()?(?:''((?:[^''\\]|\\.)*)''|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?|None|null|nan)\)?)*[\s,]*)?\]|\(\s*(?:(?:np\.\w+\()?(?:''((?:[^''\\]|\\.)*)''|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?|None|null|nan)\)?(?:[\s,]+(?:np\.\w+\()?(?:''((?:[^''\\]|\\.)*)''|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?|None|null|nan)\)?)*[\s,]*)?\)|\{\s*(?:(?:np\.\w+\()?(?:''((?:[^''\\]|\\.)*)''|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?|None|null|nan)\)?(?:[\s,]+(?:np\.\w+\()?(?:''((?:[^''\\]|\\.)*)''|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?|None|null|nan)\)?)*[\s,]*)?\}|set\(\))\s*$');
COMMENT ON MACRO loc__is_list_text IS 'Internal: whether text is a list as Python, NumPy or JSON writes it.';

CREATE OR REPLACE MACRO loc__parts(x) AS list_filter(list_transform(x, lambda item: trim(item, ' ' || chr(9) || chr(10) || chr(13) || chr(160))), lambda item: item <> '');
COMMENT ON MACRO loc__parts IS 'Internal: texts without outer spaces, and without the empty ones.';

CREATE OR REPLACE MACRO loc__unescaped(x) AS CASE WHEN NOT contains(x, '\') THEN x ELSE json_extract_string(
    '"' || replace(replace(replace(replace(replace(x, '\\', '\u005c'), '\"', '"'), '"', '\"'), '\''', ''''), '\x', '\u00') || '"', '$'
) END;
COMMENT ON MACRO loc__unescaped IS 'Internal: text whose escapes, of Python or of JSON, are read as JSON''s.';

CREATE OR REPLACE MACRO loc__set(x VARCHAR, separators, name, is_single) AS CASE
        WHEN x IS NULL THEN NULL
        WHEN is_single THEN [x]
        WHEN loc__is_list_text(x) THEN list_transform(
            loc__parts(string_split(regexp_replace(x, '(?:np\.\w+\()?(?:''((?:[^''\\]|\\.)*)''|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?e[+-]?\d+|-?\d+(?:\.\d*[1-9]\d*)?|[Tt]rue|[Ff]alse)(?:\.0*)?|None|null|nan)|[\s,\[\](){}]+|set', '\1\2\3' || chr(31), 'g'), chr(31))),
            lambda item: loc__unescaped(item))
        WHEN separators IS NOT NULL THEN loc__parts(regexp_split_to_array(x, '[' || regexp_escape(separators::VARCHAR) || ']'))
        WHEN trim(x) = '' THEN []
        ELSE loc__not_lists('text such as ''' || x || '''', name)
    END,
    (x VARCHAR[], separators, name, is_single) AS x,
    (x BOOLEAN[], separators, name, is_single) AS x,
    (x BIGINT[], separators, name, is_single) AS x,
    (x UBIGINT[], separators, name, is_single) AS x,
    (x HUGEINT[], separators, name, is_single) AS x,
    (x DOUBLE[], separators, name, is_single) AS list_transform(x, lambda item: loc__label(item, name)),
    (x BOOLEAN, separators, name, is_single) AS CASE WHEN loc__label(x, name) IS NULL THEN NULL
        WHEN is_single THEN [loc__label(x, name)] ELSE loc__not_lists(typeof(x), name) END,
    (x BIGINT, separators, name, is_single) AS CASE WHEN loc__label(x, name) IS NULL THEN NULL
        WHEN is_single THEN [loc__label(x, name)] ELSE loc__not_lists(typeof(x), name) END,
    (x UBIGINT, separators, name, is_single) AS CASE WHEN loc__label(x, name) IS NULL THEN NULL
        WHEN is_single THEN [loc__label(x, name)] ELSE loc__not_lists(typeof(x), name) END,
    (x HUGEINT, separators, name, is_single) AS CASE WHEN loc__label(x, name) IS NULL THEN NULL
        WHEN is_single THEN [loc__label(x, name)] ELSE loc__not_lists(typeof(x), name) END,
    (x DOUBLE, separators, name, is_single) AS CASE WHEN loc__label(x, name) IS NULL THEN NULL
        WHEN is_single THEN [loc__label(x, name)] ELSE loc__not_lists(typeof(x), name) END,
    (x, separators, name, is_single) AS CASE WHEN x IS NOT NULL THEN error('Column ''' || name || ''' holds ' || typeof(x)
        || '. Labels are text, whole numbers or booleans: cast it first.') END::VARCHAR[];
COMMENT ON MACRO loc__set IS 'Internal: a list, a list as text, joined text or a single label, as a list of labels.';

CREATE OR REPLACE MACRO loc__width(x) AS len(x) * (len(list_filter(x, lambda item: loc__as_number(item) IN (0, 1))) = len(x))::INTEGER;
COMMENT ON MACRO loc__width IS 'Internal: the length of a list that holds only 0 and 1, and else 0.';

CREATE OR REPLACE MACRO loc__indicated(x, places, name) AS CASE
    WHEN x IS NULL OR places IS NULL THEN NULL
    WHEN loc__width(x) = len(places) THEN list_filter(
        list_transform(places, lambda item: loc__label(item, 'positions')), lambda item, place: loc__as_number(x[place]) = 1)
    ELSE error('Column ''' || name || ''' holds ' || x::VARCHAR || ', but positions asks for 0/1 vectors of length ' || len(places) || '.')
END;
COMMENT ON MACRO loc__indicated IS 'Internal: the labels at whose places a 0/1 vector holds 1.';

-- Telling a mistake from a class. The rules are those of core/label_checks.py.

CREATE OR REPLACE MACRO loc__list_mistake(seen, truth, prediction, in_sets, waiver) AS CASE WHEN in_sets
    THEN list_min(list_transform(list_filter(seen, lambda loc__item: ((loc__item).is_true OR ((loc__item).is_called AND prediction IS NOT NULL)) AND regexp_matches((loc__item).label, '^c?[\[({][^\])}]*$')), lambda loc__item: 'Column ''' || CASE WHEN (loc__item).is_true THEN truth ELSE prediction END || ''' holds ''' || (loc__item).label || ''''))
        || ', which looks like part of a list. Write lists as Python or JSON does, or ' || waiver || ' if it is a class.'
    ELSE list_transform([list_filter(seen, lambda loc__item: ((loc__item).is_true OR ((loc__item).is_called AND prediction IS NOT NULL)) AND loc__is_list_text((loc__item).label))],
    lambda loc__list_mistake_prior: CASE WHEN len(loc__list_mistake_prior) > 0 AND (len(list_filter(loc__list_mistake_prior, lambda loc__item: regexp_matches((loc__item).label, '[''"]'))) > 0
            OR len(list_filter(loc__list_mistake_prior, lambda loc__item: (loc__item).is_true)) = nullif(len(list_filter(seen, lambda loc__item: (loc__item).is_true)), 0)
            OR len(list_filter(loc__list_mistake_prior, lambda loc__item: (loc__item).is_called AND prediction IS NOT NULL)) = nullif(len(list_filter(seen, lambda loc__item: (loc__item).is_called AND prediction IS NOT NULL)), 0)
        ) THEN list_min(list_transform(loc__list_mistake_prior, lambda loc__item: 'Column ''' || CASE WHEN (loc__item).is_true THEN truth ELSE prediction END || ''' holds ''' || (loc__item).label || '''')) END)[1] || ', one of its lists. Use loc_multilabel_per_class or loc_multilabel_summary, or ' || waiver || ' if each list is one class.'
END;
COMMENT ON MACRO loc__list_mistake IS 'Internal: a message if labels are lists, or pieces of lists.';

CREATE OR REPLACE MACRO loc__joined_mistake(seen, truth, prediction, waiver) AS list_transform(list_transform(list_transform(list_transform([list_filter(seen, lambda loc__item: ((loc__item).is_true OR ((loc__item).is_called AND prediction IS NOT NULL)) AND regexp_matches((loc__item).label, '[|;,]'))],
    lambda loc__joined_mistake_prior: flatten(list_transform(loc__joined_mistake_prior, lambda loc__item: [
        struct_insert(loc__item, joiner := '|', parts := string_split((loc__item).label, '|')),
        struct_insert(loc__item, joiner := ';', parts := string_split((loc__item).label, ';')),
        struct_insert(loc__item, joiner := ',', parts := string_split((loc__item).label, ','))
    ]))),
    lambda loc__joined_mistake_prior: list_transform(list_filter(loc__joined_mistake_prior, lambda loc__item: len((loc__item).parts) > 1), lambda loc__item: struct_insert(loc__item, names := loc__parts((loc__item).parts)))),
    lambda loc__joined_mistake_prior: {'joined': loc__joined_mistake_prior, 'known': CASE WHEN len(loc__joined_mistake_prior) > 0
        THEN list_intersect(list_transform(seen, lambda loc__item: (loc__item).label), flatten(list_transform(loc__joined_mistake_prior, lambda loc__item: (loc__item).names))) END}),
    lambda loc__joined_mistake_prior: list_min(list_transform(list_filter((loc__joined_mistake_prior).joined, lambda loc__item: len((loc__item).names) > 0 AND list_has_all((loc__joined_mistake_prior).known, (loc__item).names)), lambda loc__item: 'Column ''' || CASE WHEN (loc__item).is_true THEN truth ELSE prediction END || ''' holds ''' || (loc__item).label || '''' || ', whose parts are labels too. For several labels per row, name ''' || (loc__item).joiner)))[1] || ''' in separators of a multi-label or score macro. If it is one class, ' || waiver || '.';
COMMENT ON MACRO loc__joined_mistake IS 'Internal: a message if a label is other labels, joined.';

CREATE OR REPLACE MACRO loc__spelling_mistake(seen, truth, prediction, waiver) AS list_transform(list_transform(list_transform(list_transform(list_transform([CASE WHEN len(list_filter(seen, lambda loc__item: NOT ((loc__item).is_true AND (loc__item).is_called))) > 0 THEN seen END],
    lambda loc__spelling_mistake_prior: list_sort(list_transform(loc__spelling_mistake_prior, lambda loc__item: {'folded': loc__folded((loc__item).label), 'label': (loc__item).label, 'is_true': (loc__item).is_true, 'is_called': (loc__item).is_called}), 'ASC')),
    lambda loc__spelling_mistake_prior: {'sorted': loc__spelling_mistake_prior, 'ends': loc__run_ends(list_transform(loc__spelling_mistake_prior, lambda loc__item: (loc__item).folded))}),
    lambda loc__spelling_mistake_prior: list_filter(list_transform((loc__spelling_mistake_prior).ends, lambda loc__end, loc__i:
        list_transform(range(coalesce((loc__spelling_mistake_prior).ends[loc__i - 1], 0) + 1, loc__end + 1), lambda loc__item: (loc__spelling_mistake_prior).sorted[loc__item])), lambda loc__item: len(loc__item) > 1)),
    lambda loc__spelling_mistake_prior: list_transform(loc__spelling_mistake_prior, lambda loc__twins: {
        'spellings': list_transform(loc__twins, lambda loc__item: (loc__item).label),
        'a_true': list_filter(loc__twins, lambda loc__item: (loc__item).is_true)[1].label,
        'never_true': list_filter(loc__twins, lambda loc__item: NOT (loc__item).is_true)[1],
        'never_called': list_filter(loc__twins, lambda loc__item: NOT (loc__item).is_called)[1].label,
        'matters': prediction IS NOT NULL OR len(list_filter(loc__twins, lambda loc__item: (loc__item).is_called)) > 0
    })),
    lambda loc__spelling_mistake_prior: list_min(list_transform(list_filter(loc__spelling_mistake_prior, lambda loc__item: (loc__item).matters AND (loc__item).a_true IS NOT NULL), lambda loc__item: coalesce(
        CASE WHEN prediction IS NULL THEN 'A score column stands for'
            WHEN (loc__item).never_true.is_called THEN 'Column ''' || prediction || ''' holds' ELSE 'The label is' END
            || ' ''' || (loc__item).never_true.label || ''', which is not in the truth, but ''' || (loc__item).a_true || ''' is.',
        'Column ''' || truth || ''' holds ''' || (loc__item).never_called || ''', which '
            || CASE WHEN prediction IS NULL THEN 'has no score column' ELSE 'is never predicted' END || ', beside '''
            || (loc__item).spellings[CASE WHEN (loc__item).spellings[1] = (loc__item).never_called THEN 2 ELSE 1 END] || '''.'))))[1] || ' Spell them alike, or ' || waiver || ' if they are different classes.';
COMMENT ON MACRO loc__spelling_mistake IS 'Internal: a message if two spellings of a label are not each on both sides.';

CREATE OR REPLACE MACRO loc__disjoint_mistake(seen, truth, prediction, waiver) AS CASE
    WHEN len(list_filter(seen, lambda loc__item: (loc__item).is_true AND (loc__item).is_called)) = 0 AND least(len(list_filter(seen, lambda loc__item: (loc__item).is_true)), len(list_filter(seen, lambda loc__item: (loc__item).is_called))) > 1
    THEN 'Columns ''' || truth || ''' and ''' || prediction || ''' share no label: ''' || list_min(list_transform(list_filter(seen, lambda loc__item: (loc__item).is_true), lambda loc__item: (loc__item).label))
        || ''' and others against ''' || list_min(list_transform(list_filter(seen, lambda loc__item: (loc__item).is_called), lambda loc__item: (loc__item).label))
        || ''' and others. Name the classes alike, or ' || waiver || ' if that is right.' END;
COMMENT ON MACRO loc__disjoint_mistake IS 'Internal: a message if the two sides share no label.';

CREATE OR REPLACE MACRO loc__label_mistake(seen, truth, prediction, waiver, is_text := true, in_sets := false, has_few_rows := false) AS coalesce(
    CASE WHEN is_text THEN coalesce(
        loc__list_mistake(seen, truth, prediction, in_sets, waiver),
        loc__joined_mistake(seen, truth, prediction, waiver),
        loc__spelling_mistake(seen, truth, prediction, waiver)) END,
    CASE WHEN NOT has_few_rows THEN loc__disjoint_mistake(seen, truth, prediction, waiver) END);
COMMENT ON MACRO loc__label_mistake IS 'Internal: why the distinct labels of a table or a group are refused, or null.';

-- Ancestors and information.

CREATE OR REPLACE MACRO loc__term_list(x, separators) AS CASE WHEN typeof(x) LIKE '%]' THEN try_cast(x AS VARCHAR[])
    WHEN separators IS NULL AND (x IS NULL OR NOT starts_with(x::VARCHAR, '[') OR NOT loc__is_list_text(x)) THEN [x::VARCHAR]
    ELSE loc__set(x::VARCHAR, separators, 'term', false) END;
COMMENT ON MACRO loc__term_list IS 'Internal: the terms of a cell, which holds one, a list or joined text.';

CREATE OR REPLACE MACRO loc_propagate(
    annotations, ontology, group_by := [], propagation := 'max', separators := NULL
) AS TABLE WITH RECURSIVE
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
            struct_pack(*COLUMNS(loc__keys(group_by))) AS named,
            coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
            loc__number(struct_extract_at(struct_pack(*COLUMNS(lambda name: lower(name) IN ('score', 'loc__one'))), 1), 'score') AS s
        FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(annotations)) loc__table) a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),

loc__sources AS (SELECT k, sid AS mid, 1 AS link, is_signed FROM loc__given_keys),
loc__groups AS (SELECT k, sid AS gid, sid AS mid, 1 AS part FROM loc__given_keys),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__proteins AS MATERIALIZED (
    SELECT protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY protein)::INTEGER AS pid, 1 AS part, 1 AS link
    FROM (SELECT DISTINCT protein FROM loc__given)
),

loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE True OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE NULL IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE NULL IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= NULL
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE propagation = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE propagation = 'max'
        UNION ALL
        FROM loc__filled WHERE propagation = 'fill'
    )
    GROUP BY ALL
),

-- A struct that has the field `score` only if the input has that column.
loc__shape AS (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN ('score', 'loc__none'))) AS shape
    FROM (SELECT *, 1 AS loc__none FROM query_table(annotations) LIMIT 0)
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        (SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
            HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0),
        CASE WHEN NOT EXISTS (FROM (SELECT any_value(shape) AS shape FROM loc__shape) WHERE contains(typeof(shape), 'score')) THEN (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(annotations))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            ))
         END,
        CASE WHEN NOT EXISTS (FROM loc__given JOIN loc__live USING (term))
            THEN 'No term of the annotations is in the ontology. Check that the ids are spelt alike.' END
    ) AS problem)
)

SELECT COLUMNS(lambda name: NOT starts_with(name, 'loc__')) FROM (
    SELECT unnest(k), protein, term,
        unnest(cast_to_type({'score': s, 'loc__none': 1}, replace_type((FROM loc__shape), NULL::FLOAT, NULL::DOUBLE)))
    FROM loc__propagated JOIN loc__groups USING (gid) JOIN loc__proteins USING (pid) JOIN loc__terms USING (tid)
    WHERE (FROM loc__checked)
    ORDER BY k, pid, tid
);
COMMENT ON MACRO TABLE loc_propagate IS 'Give each annotation its ancestors, roots included.';

CREATE OR REPLACE MACRO loc_information_accretion(
    annotations, ontology, base := 2, separators := NULL
) AS TABLE WITH RECURSIVE
loc__given AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(annotations)) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__proteins AS MATERIALIZED (
    SELECT protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY protein)::INTEGER AS pid, 1 AS part, 1 AS link
    FROM (SELECT DISTINCT protein FROM loc__given)
),

loc__pairs AS MATERIALIZED (SELECT DISTINCT pid, ancestor AS tid FROM loc__given a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
    JOIN loc__live USING (term) JOIN loc__closure USING (tid)),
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
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        CASE WHEN NOT base > 1 THEN 'base must be a number above 1.' END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(annotations))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        CASE WHEN NOT EXISTS (FROM loc__given JOIN loc__live USING (term))
            THEN 'No term of the annotations is in the ontology. Check that the ids are spelt alike.' END
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT term, (ln((eligible::DOUBLE + 1)::DOUBLE / nullif(annotated::DOUBLE + 1, 0))::DOUBLE / nullif(ln((CASE WHEN base > 1 THEN base END)::DOUBLE), 0)) AS information
    FROM (
        FROM (FROM loc__counts)
        WHERE (FROM loc__checked)
        ORDER BY tid ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_information_accretion IS 'Each term''s information: −log P(term | all its parents), in bits unless base is given.';

-- Aggregates of true and predicted labels: one value per group or window.

CREATE OR REPLACE MACRO loc__group(x, label, average, labels, zero_division) AS list_transform(list_transform(list_transform(list_transform(list_transform(list_transform(list_transform(list_transform(list_transform([coalesce(map_entries(x), [])],
    lambda loc__group_prior: list_transform(loc__group_prior, lambda loc__item: {'t': (loc__item).key.t, 'p': (loc__item).key.p, 'w': loc__weight((loc__item).key.w, 'weight'), 'times': (loc__item).value::BIGINT})),
    lambda loc__group_prior: list_transform(list_filter(loc__group_prior, lambda loc__item: (loc__item).w <> 0), lambda loc__item: {'t': loc__label((loc__item).t, 'truth'), 'p': loc__label((loc__item).p, 'prediction'),
        'w': loc__total((loc__item).w * (loc__item).times, 'weight'), 'times': (loc__item).times})),
    lambda loc__group_prior: {
        'cells': list_filter(list_transform(loc__group_prior, lambda loc__item: {'t': (loc__item).t, 'p': loc__alike((loc__item).p, (loc__item).t, 'prediction', 'truth'), 'w': (loc__item).w}), lambda loc__item: (loc__item).t IS NOT NULL),
        'unlabelled': loc__count(coalesce(list_sum(list_transform(loc__group_prior, lambda loc__item: CASE WHEN (loc__item).t IS NULL THEN (loc__item).w END)), 0)),
        'row_count': coalesce(list_sum(list_transform(loc__group_prior, lambda loc__item: (loc__item).times)), 0),
        'wanted': CASE WHEN label IS NOT NULL THEN [loc__alike(loc__label(label, 'label'), loc__group_prior[1].t, 'label', 'truth')]
            ELSE list_transform(labels, lambda loc__item: loc__alike(loc__label(loc__item, 'labels'), loc__group_prior[1].t, 'labels', 'truth')) END
    }),
    lambda loc__group_prior: struct_insert(loc__group_prior,
        n := loc__count(coalesce(list_sum(list_transform((loc__group_prior).cells, lambda loc__item: (loc__item).w)), 0)),
        abstained := coalesce(list_sum(list_transform((loc__group_prior).cells, lambda loc__item: CASE WHEN (loc__item).p IS NULL THEN (loc__item).w END)), 0),
        additions := list_sort(
            list_transform((loc__group_prior).cells, lambda loc__item: {'class': (loc__item).t, 'tp': CASE WHEN (loc__item).t = (loc__item).p THEN (loc__item).w ELSE 0 END, 'fp': 0,
                'fn': CASE WHEN (loc__item).t = (loc__item).p THEN 0 ELSE (loc__item).w END})
            || list_transform(list_filter((loc__group_prior).cells, lambda loc__item: (loc__item).t <> (loc__item).p), lambda loc__item: {'class': (loc__item).p, 'tp': 0, 'fp': (loc__item).w, 'fn': 0})
            || list_transform(coalesce((loc__group_prior).wanted, []), lambda loc__item: {'class': loc__item, 'tp': 0, 'fp': 0, 'fn': 0}), 'ASC'))),
    lambda loc__group_prior: struct_insert(loc__group_prior, ends := loc__run_ends(list_transform((loc__group_prior).additions, lambda loc__item: (loc__item).class)))),
    lambda loc__group_prior: {
        'cells': (loc__group_prior).cells,
        'unlabelled': (loc__group_prior).unlabelled,
        'row_count': (loc__group_prior).row_count,
        'wanted': (loc__group_prior).wanted,
        'n': (loc__group_prior).n,
        'abstained': (loc__group_prior).abstained,
        'classes': list_transform(list_transform(list_transform((loc__group_prior).ends, lambda loc__end, loc__i:
            list_transform(range(coalesce((loc__group_prior).ends[loc__i - 1], 0) + 1, loc__end + 1), lambda loc__item: (loc__group_prior).additions[loc__item])),
            lambda loc__run: {
                'class': loc__run[1].class,
                'tp': loc__count(coalesce(list_sum(list_transform(loc__run, lambda loc__item: (loc__item).tp)), 0)),
                'fp': loc__count(coalesce(list_sum(list_transform(loc__run, lambda loc__item: (loc__item).fp)), 0)),
                'fn': loc__count(coalesce(list_sum(list_transform(loc__run, lambda loc__item: (loc__item).fn)), 0)),
            }),
            lambda loc__item: struct_insert(loc__item, tn := loc__remainder((loc__group_prior).n, (loc__item).tp + (loc__item).fp + (loc__item).fn)))
    }),
    lambda loc__group_prior: struct_insert(loc__group_prior,
        seen := list_transform((loc__group_prior).classes, lambda loc__item: {'label': (loc__item).class::VARCHAR, 'is_true': (loc__item).tp + (loc__item).fn > 0, 'is_called': (loc__item).tp + (loc__item).fp > 0}),
        reported := list_filter((loc__group_prior).classes, lambda loc__item: coalesce(list_contains((loc__group_prior).wanted, (loc__item).class), true)),
        is_text := typeof((loc__group_prior).classes[1].class) = 'VARCHAR')),
    lambda loc__group_prior: struct_insert(loc__group_prior,
        is_binary := NOT (loc__group_prior).is_text AND (loc__group_prior).n > 0 AND coalesce(len(labels) > 1, true)
            AND list_has_all(['0', '1', 'false', 'true'], list_transform((loc__group_prior).classes, lambda loc__item: (loc__item).class::VARCHAR)),
        lacks_label := (loc__group_prior).is_text AND label IS NOT NULL AND labels IS NULL
            AND coalesce(list_sum(list_transform((loc__group_prior).reported, lambda loc__item: (loc__item).tp + (loc__item).fp + (loc__item).fn)), 0) = 0)),
    lambda loc__group_prior: loc__unless(coalesce(
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN average NOT IN ('macro', 'micro', 'weighted') THEN 'average must be ''macro'', ''micro'' or ''weighted''.' END,
        CASE WHEN label IS NOT NULL AND average IS NOT NULL THEN 'Pass label for one class or average for several, not both.' END,
        CASE WHEN labels IS NULL THEN loc__label_mistake((loc__group_prior).seen, 'truth', 'prediction', 'pass labels',
            is_text := (loc__group_prior).is_text, has_few_rows := (loc__group_prior).row_count < 10 * len((loc__group_prior).seen)) END
    ), loc__group_prior))[1];
COMMENT ON MACRO loc__group IS 'Internal: a group''s labelled cells and its classes, from a histogram of (t, p, w).';

CREATE OR REPLACE MACRO loc_recall_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, recall could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_recall_agg IS 'Aggregate of true and predicted labels. Share of a class that was found (sensitivity): tp/(tp+fn). Null if it never occurs.';

CREATE OR REPLACE MACRO loc_precision_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, precision could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_precision_agg IS 'Aggregate of true and predicted labels. Share of a class''s predictions that are right: tp/(tp+fp). Null if it is never predicted.';

CREATE OR REPLACE MACRO loc_specificity_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, specificity could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tn::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tn::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tn::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_specificity_agg IS 'Aggregate of true and predicted labels. Share of other classes'' rows that were left alone: tn/(tn+fp). Null if there are none.';

CREATE OR REPLACE MACRO loc_fpr_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, fpr could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).fp::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).fp::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).fp::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_fpr_agg IS 'Aggregate of true and predicted labels. False positive rate: fp/(tn+fp). Null if no other class occurs.';

CREATE OR REPLACE MACRO loc_f1_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, f1 could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN (2 * (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif(2 * (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce((2 * (loc__item).tp::DOUBLE / nullif(2 * (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce((2 * (loc__item).tp::DOUBLE / nullif(2 * (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce((2 * (loc__item).tp::DOUBLE / nullif(2 * (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_f1_agg IS 'Aggregate of true and predicted labels. Harmonic mean of precision and recall: 2tp/(2tp+fp+fn). Null if all three are 0.';

CREATE OR REPLACE MACRO loc_mcc_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL THEN (coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE * (loc__item).tn::DOUBLE - (loc__item).fp::DOUBLE * (loc__item).fn::DOUBLE)), 0)::DOUBLE / nullif(sqrt(coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: ((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE))), 0) * (coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: ((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE))), 0) + (loc__prior).abstained::DOUBLE * coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE)), 0))), 0))
        WHEN average = 'micro' THEN (((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE * (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE - (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE * (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE)::DOUBLE / nullif(sqrt(((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE) * ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE) * ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE) * ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE)), 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce((((loc__item).tp::DOUBLE * (loc__item).tn::DOUBLE - (loc__item).fp::DOUBLE * (loc__item).fn::DOUBLE)::DOUBLE / nullif(sqrt(((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE)), 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce((((loc__item).tp::DOUBLE * (loc__item).tn::DOUBLE - (loc__item).fp::DOUBLE * (loc__item).fn::DOUBLE)::DOUBLE / nullif(sqrt(((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE)), 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce((((loc__item).tp::DOUBLE * (loc__item).tn::DOUBLE - (loc__item).fp::DOUBLE * (loc__item).fn::DOUBLE)::DOUBLE / nullif(sqrt(((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE)), 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_mcc_agg IS 'Aggregate of true and predicted labels. Matthews correlation of one class with the rest. Null if either side is constant.';

CREATE OR REPLACE MACRO loc_fnr_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, fnr could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).fn::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).fn::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).fn::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_fnr_agg IS 'Aggregate of true and predicted labels. False negative rate: fn/(tp+fn). Null if the class never occurs.';

CREATE OR REPLACE MACRO loc_npv_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, npv could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tn::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tn::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tn::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_npv_agg IS 'Aggregate of true and predicted labels. Negative predictive value: tn/(tn+fn). Null if the class is always predicted.';

CREATE OR REPLACE MACRO loc_jaccard_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, jaccard could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_jaccard_agg IS 'Aggregate of true and predicted labels. Intersection over union: tp/(tp+fp+fn). Null if the class is on neither side.';

CREATE OR REPLACE MACRO loc_accuracy_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL THEN (coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE)), 0)::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE)), 0) + coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).fn::DOUBLE)), 0), 0))
        WHEN average = 'micro' THEN (((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE)::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce((((loc__item).tp::DOUBLE + (loc__item).tn::DOUBLE)::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE + (loc__item).tn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce((((loc__item).tp::DOUBLE + (loc__item).tn::DOUBLE)::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE + (loc__item).tn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce((((loc__item).tp::DOUBLE + (loc__item).tn::DOUBLE)::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE + (loc__item).tn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_accuracy_agg IS 'Aggregate of true and predicted labels. Share of rows that are right about one class: (tp+tn)/(tp+fp+fn+tn). Null without rows.';

CREATE OR REPLACE MACRO loc_youden_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: coalesce(CASE
        WHEN (loc__prior).lacks_label THEN NULL
        WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, youden could mean either'
            || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.')
        WHEN average = 'micro' THEN ((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0) - (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE, 0))
        WHEN average = 'weighted' THEN list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0) - (loc__item).fp::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0) - (loc__item).fp::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0)
        ELSE list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0) - (loc__item).fp::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))))
    END, nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_youden_agg IS 'Aggregate of true and predicted labels. Youden''s J: recall less the false positive rate. Null if the truth is constant.';

CREATE OR REPLACE MACRO loc_counts_agg(truth, prediction, label := NULL, average := NULL, labels := NULL, weight := 1, zero_division := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), label, average, labels, zero_division)],
    lambda loc__prior: CASE WHEN label IS NULL AND average IS NULL AND (loc__prior).is_binary THEN error('For Boolean or 0/1 labels, counts could mean either'
        || ' of two things. Pass label := 1 for the positive class, or average := ''macro'' for all classes.') WHEN NOT (loc__prior).lacks_label THEN {
        'tp': loc__count(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0)),
        'fp': loc__count(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0)),
        'fn': loc__count(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0)),
        'tn': loc__count(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tn)), 0)),
    } END)[1];
COMMENT ON MACRO loc_counts_agg IS 'Aggregate of true and predicted labels: a struct of tp, fp, fn and tn, over the classes.';

CREATE OR REPLACE MACRO loc_summary_agg(truth, prediction, labels := NULL, weight := 1, zero_division := NULL, kappa_weights := NULL) AS list_transform([loc__group(histogram({'t': truth, 'p': prediction, 'w': weight}), NULL, NULL, labels, zero_division)],
    lambda loc__prior: {
        'n': (loc__prior).n,
        'unlabelled': (loc__prior).unlabelled,
        'coverage': coalesce(coalesce(list_sum(list_transform((loc__prior).cells, lambda loc__item: CASE WHEN (loc__item).p IS NOT NULL THEN (loc__item).w END)), 0)::DOUBLE / nullif((loc__prior).n, 0), nullif(zero_division::DOUBLE, 'nan')),
        'n_labels': len((loc__prior).reported),
        'accuracy': coalesce((coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE)), 0)::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE)), 0) + coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).fn::DOUBLE)), 0), 0)), nullif(zero_division::DOUBLE, 'nan')),
        'mcc': coalesce((coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE * (loc__item).tn::DOUBLE - (loc__item).fp::DOUBLE * (loc__item).fn::DOUBLE)), 0)::DOUBLE / nullif(sqrt(coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: ((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE))), 0) * (coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: ((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE))), 0) + (loc__prior).abstained::DOUBLE * coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE)), 0))), 0)), nullif(zero_division::DOUBLE, 'nan')),
        'kappa': coalesce(CASE WHEN kappa_weights IS NULL THEN (coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: (loc__item).tp::DOUBLE * (loc__item).tn::DOUBLE - (loc__item).fp::DOUBLE * (loc__item).fn::DOUBLE)), 0)::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: ((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE) * ((loc__item).tn::DOUBLE + (loc__item).fn::DOUBLE))), 0), 0))
            WHEN kappa_weights NOT IN ('linear', 'quadratic') THEN error('kappa_weights must be ''linear'' or ''quadratic''.')
            WHEN labels IS NULL OR len((loc__prior).reported) < len((loc__prior).classes)
                THEN error('kappa_weights needs a place for every class. List every step of the scale in labels, in order.')
            ELSE 1 - (loc__prior).n * coalesce(list_sum(list_transform((loc__prior).cells, lambda loc__item: (loc__item).w * pow(coalesce(abs(list_position((loc__prior).wanted, (loc__item).t) - list_position((loc__prior).wanted, (loc__item).p)), greatest(len(labels) - 1, 1)),
            list_position(['linear', 'quadratic'], kappa_weights)))), 0)
               ::DOUBLE / nullif(list_sum(list_transform((loc__prior).classes, lambda loc__true: ((loc__true).tp + (loc__true).fn) * (
                    (loc__prior).abstained * pow(coalesce(abs(list_position((loc__prior).wanted, (loc__true).class) - list_position((loc__prior).wanted, NULL)), greatest(len(labels) - 1, 1)),
            list_position(['linear', 'quadratic'], kappa_weights))
                    + coalesce(list_sum(list_transform((loc__prior).classes, lambda loc__item: ((loc__item).tp + (loc__item).fp) * pow(coalesce(abs(list_position((loc__prior).wanted, (loc__true).class) - list_position((loc__prior).wanted, (loc__item).class)), greatest(len(labels) - 1, 1)),
            list_position(['linear', 'quadratic'], kappa_weights)))), 0)))), 0)
        END, nullif(zero_division::DOUBLE, 'nan')),
        'micro_precision': coalesce(((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')),
        'micro_recall': coalesce(((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif((coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')),
        'micro_f1': coalesce((2 * (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE / nullif(2 * (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).tp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fp)), 0))::DOUBLE + (coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: (loc__item).fn)), 0))::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')),
        'macro_precision': coalesce(list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')))), nullif(zero_division::DOUBLE, 'nan')),
        'macro_recall': coalesce(list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')))), nullif(zero_division::DOUBLE, 'nan')),
        'macro_f1': coalesce(list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce((2 * (loc__item).tp::DOUBLE / nullif(2 * (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')))), nullif(zero_division::DOUBLE, 'nan')),
        'weighted_precision': coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0), nullif(zero_division::DOUBLE, 'nan')),
        'weighted_recall': coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce(((loc__item).tp::DOUBLE / nullif((loc__item).tp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0), nullif(zero_division::DOUBLE, 'nan')),
        'weighted_f1': coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: coalesce((2 * (loc__item).tp::DOUBLE / nullif(2 * (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * ((loc__item).tp + (loc__item).fn)))
           ::DOUBLE / nullif(coalesce(list_sum(list_transform((loc__prior).reported, lambda loc__item: CASE WHEN coalesce((2 * (loc__item).tp::DOUBLE / nullif(2 * (loc__item).tp::DOUBLE + (loc__item).fp::DOUBLE + (loc__item).fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL THEN (loc__item).tp + (loc__item).fn END)), 0), 0), nullif(zero_division::DOUBLE, 'nan')),
        'macro_specificity': coalesce(list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).tn::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')))), nullif(zero_division::DOUBLE, 'nan')),
        'macro_fpr': coalesce(list_avg(list_transform((loc__prior).reported, lambda loc__item: coalesce(((loc__item).fp::DOUBLE / nullif((loc__item).tn::DOUBLE + (loc__item).fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')))), nullif(zero_division::DOUBLE, 'nan')),
        'n_never_predicted': len(list_filter((loc__prior).reported, lambda loc__item: (loc__item).tp + (loc__item).fp = 0))
    })[1];
COMMENT ON MACRO loc_summary_agg IS 'Aggregate of true and predicted labels: a struct of the columns of loc_summary.';

-- One true and one predicted label per row.

CREATE OR REPLACE MACRO loc_confusion_matrix(
    data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight
    := NULL
) AS TABLE WITH RECURSIVE
loc__counted AS (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w
    FROM (
        SELECT COLUMNS(loc__keys(group_by)), COLUMNS([truth]) AS loc__t, COLUMNS([prediction]) AS loc__p,
            CASE WHEN weight IS NULL THEN count(*) ELSE loc__sum(loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight)) END AS loc__w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
        GROUP BY ALL
    )
    WHERE loc__w <> 0
),

loc__cells AS MATERIALIZED (
    SELECT k, t, loc__alike(p, t, prediction, truth) AS p, w
    FROM (SELECT k, loc__label(t, truth) AS t, loc__label(p, prediction) AS p, w FROM loc__counted)
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t FROM loc__cells LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND p IS NOT NULL), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (p IS NOT NULL)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['truth', 'prediction', 'n'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT t, true, false FROM loc__cells UNION ALL SELECT p, false, true FROM loc__cells WHERE t IS NOT NULL) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, false AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), t AS "truth", p AS "prediction", w AS n
    FROM (
        FROM (FROM (
                FROM loc__cells WHERE t IS NOT NULL AND p IS NOT NULL
                -- Null and NaN are one cell.
                UNION ALL SELECT k, t, p, loc__sum(w) FROM loc__cells WHERE t IS NULL OR p IS NULL GROUP BY ALL
            )
            LEFT JOIN loc__wanted a(t, true_place) USING (t)
            LEFT JOIN loc__wanted b(p, predicted_place) USING (p))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST, true_place ASC NULLS LAST, t ASC NULLS LAST, predicted_place ASC NULLS LAST, p ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_confusion_matrix IS 'Count the rows of each pair of true and predicted label.';

CREATE OR REPLACE MACRO loc_per_class(
    data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight
    := NULL, zero_division := NULL
) AS TABLE WITH RECURSIVE
loc__counted AS (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w
    FROM (
        SELECT COLUMNS(loc__keys(group_by)), COLUMNS([truth]) AS loc__t, COLUMNS([prediction]) AS loc__p,
            CASE WHEN weight IS NULL THEN count(*) ELSE loc__sum(loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight)) END AS loc__w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
        GROUP BY ALL
    )
    WHERE loc__w <> 0
),

loc__cells AS MATERIALIZED (
    SELECT k, t, loc__alike(p, t, prediction, truth) AS p, w
    FROM (SELECT k, loc__label(t, truth) AS t, loc__label(p, prediction) AS p, w FROM loc__counted)
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t FROM loc__cells LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND p IS NOT NULL), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (p IS NOT NULL)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            -- With very many groups, two narrow sums are quicker than one wide one.
            SELECT struct_pack(*COLUMNS(loc__keys(group_by))), loc__class, loc__tp, 0, loc__fn FROM (
                SELECT k.*, t AS loc__class,
                    CASE WHEN weight IS NULL THEN sum(CASE WHEN t = p THEN w ELSE 0 END::DOUBLE)::BIGINT ELSE loc__sum(CASE WHEN t = p THEN w ELSE 0 END) END AS loc__tp,
                    CASE WHEN weight IS NULL THEN sum(CASE WHEN t = p THEN 0 ELSE w END::DOUBLE)::BIGINT ELSE loc__sum(CASE WHEN t = p THEN 0 ELSE w END) END AS loc__fn
                FROM loc__cells WHERE t IS NOT NULL GROUP BY ALL
            )
            UNION ALL
            SELECT k, p, 0, w, 0 FROM loc__cells WHERE t <> p
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM (SELECT k, loc__sum(tp + fn) AS n FROM loc__summed GROUP BY k)) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['label', 'support', 'tp', 'fp', 'fn', 'tn', 'recall', 'precision', 'specificity', 'fpr',
             'f1', 'mcc'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, false AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), label, tp + fn AS support, tp, fp, fn, tn,
        coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS recall,
        coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS "precision",
        coalesce((tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS specificity,
        coalesce((fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS fpr,
        coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS f1,
        coalesce(((tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)::DOUBLE / nullif(sqrt((tp::DOUBLE + fp::DOUBLE) * (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)), 0)), nullif(zero_division::DOUBLE, 'nan')) AS mcc,
    FROM (
        FROM (FROM loc__classes WHERE reported)
        WHERE (FROM loc__checked)
        ORDER BY position ASC NULLS LAST, place ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_per_class IS 'Score each class against the rest.';

CREATE OR REPLACE MACRO loc_summary(
    data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight
    := NULL, zero_division := NULL, kappa_weights := NULL
) AS TABLE WITH RECURSIVE
loc__counted AS (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w
    FROM (
        SELECT COLUMNS(loc__keys(group_by)), COLUMNS([truth]) AS loc__t, COLUMNS([prediction]) AS loc__p,
            CASE WHEN weight IS NULL THEN count(*) ELSE loc__sum(loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight)) END AS loc__w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
        GROUP BY ALL
    )
    WHERE loc__w <> 0
),

loc__cells AS MATERIALIZED (
    SELECT k, t, loc__alike(p, t, prediction, truth) AS p, w
    FROM (SELECT k, loc__label(t, truth) AS t, loc__label(p, prediction) AS p, w FROM loc__counted)
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t FROM loc__cells LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND p IS NOT NULL), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (p IS NOT NULL)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            -- With very many groups, two narrow sums are quicker than one wide one.
            SELECT struct_pack(*COLUMNS(loc__keys(group_by))), loc__class, loc__tp, 0, loc__fn FROM (
                SELECT k.*, t AS loc__class,
                    CASE WHEN weight IS NULL THEN sum(CASE WHEN t = p THEN w ELSE 0 END::DOUBLE)::BIGINT ELSE loc__sum(CASE WHEN t = p THEN w ELSE 0 END) END AS loc__tp,
                    CASE WHEN weight IS NULL THEN sum(CASE WHEN t = p THEN 0 ELSE w END::DOUBLE)::BIGINT ELSE loc__sum(CASE WHEN t = p THEN 0 ELSE w END) END AS loc__fn
                FROM loc__cells WHERE t IS NOT NULL GROUP BY ALL
            )
            UNION ALL
            SELECT k, p, 0, w, 0 FROM loc__cells WHERE t <> p
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM (SELECT k, loc__sum(tp + fn) AS n FROM loc__summed GROUP BY k)) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),

loc__averages AS (
    SELECT k AS averaged, count(*) AS n_labels, count(*) FILTER (tp + fp = 0) AS n_never_predicted,
        (sum(tp)::DOUBLE / nullif(sum(tp)::DOUBLE + sum(fp)::DOUBLE, 0)) AS micro_precision,
        sum(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * (tp + fn))::DOUBLE / nullif(sum((tp + fn)) FILTER (coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_precision,
        (sum(tp)::DOUBLE / nullif(sum(tp)::DOUBLE + sum(fn)::DOUBLE, 0)) AS micro_recall,
        sum(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * (tp + fn))::DOUBLE / nullif(sum((tp + fn)) FILTER (coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_recall,
        (2 * sum(tp)::DOUBLE / nullif(2 * sum(tp)::DOUBLE + sum(fp)::DOUBLE + sum(fn)::DOUBLE, 0)) AS micro_f1,
        sum(coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * (tp + fn))::DOUBLE / nullif(sum((tp + fn)) FILTER (coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_f1,
        avg(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_precision,
        avg(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_recall,
        avg(coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_f1,
        avg(coalesce((tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_specificity,
        avg(coalesce((fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_fpr,
    FROM loc__classes WHERE reported GROUP BY k
),

loc__grades AS MATERIALIZED (
    SELECT label, place, row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC) AS grade,
        try_cast(label AS HUGEINT) - lag(try_cast(label AS HUGEINT)) OVER (ORDER BY label ASC) AS gap
    FROM (SELECT DISTINCT unnest([t, p]) AS label FROM loc__cells) FULL JOIN loc__wanted USING (label)
    WHERE kappa_weights IS NOT NULL AND label IS NOT NULL
),
loc__graded AS MATERIALIZED (
    SELECT k, w::DOUBLE AS w, a.grade AS true_grade, b.grade
    FROM loc__cells JOIN loc__grades a ON a.label = t LEFT JOIN loc__grades b ON b.label = p
    WHERE kappa_weights IS NOT NULL AND a.grade <= 1000
),
loc__ordinal AS (
    SELECT k, 1 - observed::DOUBLE / nullif(expected, 0) AS weighted_kappa
    FROM (SELECT k, sum(w * pow(coalesce(abs(true_grade - grade), (SELECT greatest(count(*) - 1, 1) FROM loc__grades)), 1 + (kappa_weights = 'quadratic')::INTEGER)) * sum(w) AS observed FROM loc__graded GROUP BY k) JOIN (
        SELECT k, sum(a.w * b.w * pow(coalesce(abs(true_grade - grade), (SELECT greatest(count(*) - 1, 1) FROM loc__grades)), 1 + (kappa_weights = 'quadratic')::INTEGER)) AS expected
        FROM (SELECT k, true_grade, sum(w) AS w FROM loc__graded GROUP BY ALL) a
        JOIN (SELECT k, grade, sum(w) AS w FROM loc__graded GROUP BY ALL) b USING (k)
        GROUP BY k
    ) USING (k)
),

loc__agreement AS (
    SELECT k, n, unlabelled, called::DOUBLE / nullif(n, 0) AS coverage,
        (sum(tp::DOUBLE)::DOUBLE / nullif(sum(tp::DOUBLE) + sum(fn::DOUBLE), 0)) AS accuracy,
        (sum(tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)::DOUBLE / nullif(sqrt(sum((tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE)) * (sum((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)) + abstained::DOUBLE * sum(tp::DOUBLE + fp::DOUBLE))), 0)) AS mcc,
        (sum(tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)::DOUBLE / nullif(sum((tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)), 0)) AS kappa
    FROM loc__groups LEFT JOIN loc__classes USING (k)
    GROUP BY k, n, unlabelled, called, abstained
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['n', 'unlabelled', 'coverage', 'n_labels', 'accuracy', 'mcc', 'kappa',
             'micro_precision', 'micro_recall', 'micro_f1', 'macro_precision', 'macro_recall',
             'macro_f1', 'weighted_precision', 'weighted_recall', 'weighted_f1', 'macro_specificity',
             'macro_fpr', 'n_never_predicted'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, false AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT CASE
            WHEN kappa_weights NOT IN ('linear', 'quadratic') THEN 'kappa_weights must be ''linear'' or ''quadratic''.'
            WHEN count(*) > 1000 THEN 'kappa_weights takes up to 1,000 classes.'
            WHEN labels IS NOT NULL
                THEN 'kappa_weights needs a place for every class. Add ''' || min(label) FILTER (place IS NULL) || ''' to labels.'
            WHEN bool_or(typeof(label) = 'VARCHAR') OR min(gap) < max(gap)
                THEN 'kappa_weights needs the classes in order, unless they are evenly spaced numbers. List every step of the scale in labels.'
        END FROM loc__grades)
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), n, unlabelled, coalesce(coverage, nullif(zero_division::DOUBLE, 'nan')) AS coverage, coalesce(n_labels, 0) AS n_labels,
        coalesce(accuracy, nullif(zero_division::DOUBLE, 'nan')) AS accuracy,
    coalesce(mcc, nullif(zero_division::DOUBLE, 'nan')) AS mcc,
        coalesce(CASE WHEN kappa_weights IS NULL THEN kappa ELSE weighted_kappa END, nullif(zero_division::DOUBLE, 'nan')) AS kappa,
        coalesce(micro_precision, nullif(zero_division::DOUBLE, 'nan')) AS micro_precision,
    coalesce(micro_recall, nullif(zero_division::DOUBLE, 'nan')) AS micro_recall,
    coalesce(micro_f1, nullif(zero_division::DOUBLE, 'nan')) AS micro_f1,
    coalesce(macro_precision, nullif(zero_division::DOUBLE, 'nan')) AS macro_precision,
    coalesce(macro_recall, nullif(zero_division::DOUBLE, 'nan')) AS macro_recall,
    coalesce(macro_f1, nullif(zero_division::DOUBLE, 'nan')) AS macro_f1,
    coalesce(weighted_precision, nullif(zero_division::DOUBLE, 'nan')) AS weighted_precision,
    coalesce(weighted_recall, nullif(zero_division::DOUBLE, 'nan')) AS weighted_recall,
    coalesce(weighted_f1, nullif(zero_division::DOUBLE, 'nan')) AS weighted_f1,
    coalesce(macro_specificity, nullif(zero_division::DOUBLE, 'nan')) AS macro_specificity,
    coalesce(macro_fpr, nullif(zero_division::DOUBLE, 'nan')) AS macro_fpr,
        coalesce(n_never_predicted, 0) AS n_never_predicted
    FROM (
        FROM (FROM loc__agreement LEFT JOIN loc__ordinal USING (k) LEFT JOIN loc__averages ON k IS NOT DISTINCT FROM averaged)
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_summary IS 'Score each group in one row: accuracy, MCC, kappa and the averages over classes.';

-- Precision against coverage.

CREATE OR REPLACE MACRO loc_coverage_curve(
    data, truth := 'truth', prediction := 'prediction', score := 'score', thresholds := NULL,
    group_by := [], labels := NULL, weight := NULL, zero_division := NULL, separators := NULL
) AS TABLE WITH RECURSIVE
loc__rows AS NOT MATERIALIZED (
    SELECT * FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, COLUMNS([prediction]) AS p,
            loc__number(COLUMNS([score]), score) AS s, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__leveled AS NOT MATERIALIZED (
    FROM (
    SELECT * REPLACE (loc__advanced(level, 1, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 64, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 128, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 256, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 512, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 1024, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2048, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4096, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8192, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16384, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32768, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 65536, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 131072, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT *, 0 AS level FROM loc__rows
    )))))))))))))))))))
),

loc__scored AS MATERIALIZED (
    FROM loc__rows WHERE thresholds IS NULL
    UNION ALL
    SELECT k, t, p, CASE WHEN count(*) FILTER (s IS NULL OR isnan(s)) = 0 THEN level END, loc__sum(w)
    FROM loc__leveled
    WHERE thresholds IS NOT NULL
    GROUP BY k, t, p, level
),
loc__counted AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w, loc__unscored AS unscored
    FROM (
        SELECT k.*, t AS loc__t, p AS loc__p, CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS loc__w,
            count(*) FILTER (s IS NULL OR isnan(s)) AS loc__unscored
        FROM loc__scored GROUP BY ALL
    )
),
loc__cells AS MATERIALIZED (
    SELECT * REPLACE (loc__alike(p, t[1], prediction, truth) AS p) FROM (
        SELECT k, w, unscored, is_single, given, called, loc__set(given, separators, truth, is_single) AS t, loc__label(called, prediction) AS p
        FROM (SELECT k, w, unscored, t AS given, p AS called, typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single FROM loc__counted)
    )
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t[1] FROM loc__cells LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM (SELECT k, t, w FROM loc__cells) GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM (SELECT k, t, w FROM loc__cells)) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            SELECT k, label, CASE WHEN label = p THEN w ELSE 0 END, 0, CASE WHEN label = p THEN 0 ELSE w END
            FROM (SELECT k, p, w, unnest(list_distinct(t)) AS label FROM loc__cells)
            UNION ALL
            SELECT k, p, 0, w, 0 FROM loc__cells WHERE NOT list_contains(t, p)
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM loc__groups) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

-- A slot is the number of one class in one group. Numbers sort and hash much faster than labels.
loc__slots AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS slot, gid, k, label, reported::INTEGER AS is_reported, tp + fn AS support, tn + fp AS others
    FROM loc__classes JOIN loc__numbered USING (k)
),
loc__calls AS NOT MATERIALIZED (
    SELECT gid, slot, is_reported, is_right, s, w
    FROM loc__scored JOIN (
        SELECT c.k, given AS t, called AS p, gid, slot, is_reported, list_contains(c.t, label) AS is_right
        FROM loc__cells c JOIN loc__slots class ON class.k = c.k AND label = c.p WHERE c.t IS NOT NULL
    ) USING (k, t, p)
),

loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0
    FROM (
        SELECT slot, s, sum(w::DOUBLE * is_right::INTEGER) AS hits, sum(w::DOUBLE * (NOT is_right)::INTEGER) AS misses,
            CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS w
        FROM loc__calls GROUP BY slot, s
    )
    WINDOW above AS (PARTITION BY slot ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
loc__changes AS (
    SELECT gid, s, w, is_reported * hits AS hits, is_reported * misses AS misses, is_reported * (tp0 + fp0 = 0)::INTEGER AS newly_called,
        is_reported * (((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
            - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0)) AS precisions,
        is_reported * (hits::DOUBLE / nullif(hits::DOUBLE + (support - hits)::DOUBLE, 0)) AS recalls,
        is_reported * (misses::DOUBLE / nullif((others - misses)::DOUBLE + misses::DOUBLE, 0)) AS fprs
    FROM loc__steps JOIN loc__slots USING (slot)
    UNION ALL
    SELECT gid, s, 0, 0, 0, 0, 0, 0, 0 FROM loc__numbered, (SELECT unnest(range(1, len(loc__numbers(thresholds)) + 1))::INTEGER AS s)
),
loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (support > 0) AS with_recall, count(*) FILTER (others > 0) AS with_fpr
    FROM loc__slots WHERE is_reported = 1 GROUP BY gid
),
loc__curve AS (
    SELECT gid, s, loc__count(covered) AS covered, loc__clipped(covered::DOUBLE / nullif(n, 0)) AS covered_share,
        (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)) AS micro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN precisions::DOUBLE / nullif(newly_called, 0)
    ELSE (precisions + nullif(zero_division::DOUBLE, 'nan') * (every - newly_called))::DOUBLE / nullif(every, 0) END) AS macro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN recalls::DOUBLE / nullif(with_recall, 0)
    ELSE (recalls + nullif(zero_division::DOUBLE, 'nan') * (every - with_recall))::DOUBLE / nullif(every, 0) END) AS macro_recall,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN fprs::DOUBLE / nullif(with_fpr, 0)
    ELSE (fprs + nullif(zero_division::DOUBLE, 'nan') * (every - with_fpr))::DOUBLE / nullif(every, 0) END) AS macro_fpr
    FROM (
        SELECT gid, s, sum(loc__sum(w)) OVER down AS covered, sum(sum(hits)) OVER down AS tp, sum(sum(misses)) OVER down AS fp,
            sum(sum(newly_called)::DOUBLE) OVER down AS newly_called, sum(sum(precisions)) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)) OVER down AS recalls, sum(coalesce(sum(fprs), 0)) OVER down AS fprs
        FROM loc__changes GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ) JOIN (FROM loc__numbered LEFT JOIN loc__class_numbers USING (gid)) USING (gid)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['threshold', 'n', 'coverage', 'micro_precision', 'macro_precision', 'macro_recall',
             'macro_fpr'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND 250000)
            OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
            THEN 'thresholds takes 1 to 250000 numbers, none of them NaN.' END,
        CASE WHEN list_contains(list_transform([score], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and score, so it would be scored against itself. Name the model''s column in score.' END,
        (SELECT min('Score column ''' || score || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM loc__cells WHERE unscored > 0 AND t IS NOT NULL AND p IS NOT NULL),
        (SELECT 'Column ''' || truth || ''' holds 0/1 vectors. Turn them into lists of labels in a CTE, with list_where.'
            FROM loc__cells HAVING coalesce(min(loc__width(t)) > 1 AND min(len(t)) = max(len(t)), false)),
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, (SELECT NOT any_value(is_single) FROM loc__cells) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), CASE WHEN thresholds IS NULL THEN s::DOUBLE ELSE loc__numbers(thresholds)[s::BIGINT] END AS threshold, covered AS n,
        coalesce(covered_share, nullif(zero_division::DOUBLE, 'nan')) AS coverage,
        coalesce(micro_precision, nullif(zero_division::DOUBLE, 'nan')) AS micro_precision,
        coalesce(macro_precision, nullif(zero_division::DOUBLE, 'nan')) AS macro_precision,
        coalesce(macro_recall, nullif(zero_division::DOUBLE, 'nan')) AS macro_recall,
        coalesce(macro_fpr, nullif(zero_division::DOUBLE, 'nan')) AS macro_fpr,
    FROM (
        FROM (FROM loc__curve JOIN loc__numbered USING (gid) WHERE thresholds IS NULL OR s > 0)
        WHERE (FROM loc__checked)
        ORDER BY gid ASC NULLS LAST, s ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_coverage_curve IS 'Coverage and precision at each distinct score, or at each of the thresholds.';

CREATE OR REPLACE MACRO loc_precision_at_coverage(
    data, truth := 'truth', prediction := 'prediction', score := 'score', coverage := [0.5, 0.7,
    0.95, 1.0], group_by := [], labels := NULL, weight := NULL, zero_division := NULL,
    separators := NULL
) AS TABLE WITH RECURSIVE
loc__rows AS NOT MATERIALIZED (
    SELECT * FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, COLUMNS([prediction]) AS p,
            loc__number(COLUMNS([score]), score) AS s, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),

loc__scored AS MATERIALIZED (
    FROM loc__rows
),
loc__counted AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w, loc__unscored AS unscored
    FROM (
        SELECT k.*, t AS loc__t, p AS loc__p, CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS loc__w,
            count(*) FILTER (s IS NULL OR isnan(s)) AS loc__unscored
        FROM loc__scored GROUP BY ALL
    )
),
loc__cells AS MATERIALIZED (
    SELECT * REPLACE (loc__alike(p, t[1], prediction, truth) AS p) FROM (
        SELECT k, w, unscored, is_single, given, called, loc__set(given, separators, truth, is_single) AS t, loc__label(called, prediction) AS p
        FROM (SELECT k, w, unscored, t AS given, p AS called, typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single FROM loc__counted)
    )
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t[1] FROM loc__cells LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM (SELECT k, t, w FROM loc__cells) GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM (SELECT k, t, w FROM loc__cells)) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            SELECT k, label, CASE WHEN label = p THEN w ELSE 0 END, 0, CASE WHEN label = p THEN 0 ELSE w END
            FROM (SELECT k, p, w, unnest(list_distinct(t)) AS label FROM loc__cells)
            UNION ALL
            SELECT k, p, 0, w, 0 FROM loc__cells WHERE NOT list_contains(t, p)
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM loc__groups) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

-- A slot is the number of one class in one group. Numbers sort and hash much faster than labels.
loc__slots AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS slot, gid, k, label, reported::INTEGER AS is_reported, tp + fn AS support, tn + fp AS others
    FROM loc__classes JOIN loc__numbered USING (k)
),
loc__calls AS NOT MATERIALIZED (
    SELECT gid, slot, is_reported, is_right, s, w
    FROM loc__scored JOIN (
        SELECT c.k, given AS t, called AS p, gid, slot, is_reported, list_contains(c.t, label) AS is_right
        FROM loc__cells c JOIN loc__slots class ON class.k = c.k AND label = c.p WHERE c.t IS NOT NULL
    ) USING (k, t, p)
),

-- Only the bins in which a target is reached keep their exact scores. Small groups get one bin.
loc__scale AS MATERIALIZED (
    SELECT low, bins, least(bins::DOUBLE / greatest(high - low, 1e-300), 1e300) AS scale
    FROM (SELECT coalesce(min(s::DOUBLE / 2), 0) AS low, max(s::DOUBLE / 2) AS high,
        least(256, count(*) // (64 * (SELECT count(*) + 1 FROM loc__slots))) AS bins FROM loc__scored WHERE isfinite(s))
),
loc__binned AS MATERIALIZED (
    SELECT c.*, floor(least(greatest((s::DOUBLE / 2 - low) * scale, 0), bins))::SMALLINT AS bin FROM loc__calls c, loc__scale
),
loc__bins AS MATERIALIZED (
    SELECT gid, bin, s, len(list_filter(loc__numbers(coverage),
        lambda target: target BETWEEN (covered - w)::DOUBLE / n - 1e-9 AND covered::DOUBLE / n + 1e-9)) > 0 AS decides
    FROM (
        SELECT *, sum(w) OVER (PARTITION BY gid ORDER BY s DESC ROWS UNBOUNDED PRECEDING) AS covered
        FROM (SELECT gid, bin, max(s) AS s, loc__sum(w) AS w FROM loc__binned GROUP BY ALL)
    ) JOIN loc__numbered USING (gid)
),
loc__narrowed AS MATERIALIZED (
    SELECT gid, slot, is_right, CASE WHEN decides THEN c.s ELSE b.s END AS s, CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS w
    FROM loc__binned c JOIN loc__bins b USING (gid, bin) GROUP BY ALL
),
loc__cuts AS MATERIALIZED (
    SELECT gid, target, max(s) AS s
    FROM (
        SELECT gid, len(list_filter(loc__numbers(coverage), lambda target: target <= reached + 1e-12)) AS targets_met, max(s) AS s
        FROM (SELECT gid, s, sum(w::DOUBLE) OVER (PARTITION BY gid ORDER BY s DESC)::DOUBLE / n AS reached
        FROM loc__narrowed JOIN loc__numbered USING (gid))
        GROUP BY ALL
    ), unnest(loc__numbers(coverage)) targets(target)
    WHERE target <= loc__numbers(coverage)[targets_met]
    GROUP BY ALL
),
-- With each score lowered to the cut that it passes, the curve has no other points.
loc__lowered AS (
    SELECT slot, is_right, w, list_max(list_filter(cuts, lambda cut: cut <= c.s)) AS s
    FROM loc__narrowed c
    JOIN (SELECT gid, list(s) AS cuts, min(s) AS lowest FROM loc__cuts GROUP BY gid) USING (gid)
    WHERE c.s >= lowest
),
loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0
    FROM (
        SELECT slot, s, sum(w::DOUBLE * is_right::INTEGER) AS hits, sum(w::DOUBLE * (NOT is_right)::INTEGER) AS misses,
            CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS w
        FROM loc__lowered GROUP BY slot, s
    )
    WINDOW above AS (PARTITION BY slot ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
loc__changes AS (
    SELECT gid, s, w, is_reported * hits AS hits, is_reported * misses AS misses, is_reported * (tp0 + fp0 = 0)::INTEGER AS newly_called,
        is_reported * (((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
            - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0)) AS precisions,
        is_reported * (hits::DOUBLE / nullif(hits::DOUBLE + (support - hits)::DOUBLE, 0)) AS recalls,
        is_reported * (misses::DOUBLE / nullif((others - misses)::DOUBLE + misses::DOUBLE, 0)) AS fprs
    FROM loc__steps JOIN loc__slots USING (slot)
),
loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (support > 0) AS with_recall, count(*) FILTER (others > 0) AS with_fpr
    FROM loc__slots WHERE is_reported = 1 GROUP BY gid
),
loc__curve AS (
    SELECT gid, s, loc__count(covered) AS covered, loc__clipped(covered::DOUBLE / nullif(n, 0)) AS covered_share,
        (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)) AS micro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN precisions::DOUBLE / nullif(newly_called, 0)
    ELSE (precisions + nullif(zero_division::DOUBLE, 'nan') * (every - newly_called))::DOUBLE / nullif(every, 0) END) AS macro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN recalls::DOUBLE / nullif(with_recall, 0)
    ELSE (recalls + nullif(zero_division::DOUBLE, 'nan') * (every - with_recall))::DOUBLE / nullif(every, 0) END) AS macro_recall,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN fprs::DOUBLE / nullif(with_fpr, 0)
    ELSE (fprs + nullif(zero_division::DOUBLE, 'nan') * (every - with_fpr))::DOUBLE / nullif(every, 0) END) AS macro_fpr
    FROM (
        SELECT gid, s, sum(loc__sum(w)) OVER down AS covered, sum(sum(hits)) OVER down AS tp, sum(sum(misses)) OVER down AS fp,
            sum(sum(newly_called)::DOUBLE) OVER down AS newly_called, sum(sum(precisions)) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)) OVER down AS recalls, sum(coalesce(sum(fprs), 0)) OVER down AS fprs
        FROM loc__changes GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ) JOIN (FROM loc__numbered LEFT JOIN loc__class_numbers USING (gid)) USING (gid)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['target', 'threshold', 'n', 'coverage', 'micro_precision', 'macro_precision',
             'macro_recall', 'macro_fpr'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN NOT coalesce(list_min(loc__numbers(coverage)) > 0 AND list_max(loc__numbers(coverage)) <= 1, false)
            THEN 'coverage takes shares above 0 and up to 1, such as 0.95.' END,
        CASE WHEN list_contains(list_transform([score], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and score, so it would be scored against itself. Name the model''s column in score.' END,
        (SELECT min('Score column ''' || score || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM loc__cells WHERE unscored > 0 AND t IS NOT NULL AND p IS NOT NULL),
        (SELECT 'Column ''' || truth || ''' holds 0/1 vectors. Turn them into lists of labels in a CTE, with list_where.'
            FROM loc__cells HAVING coalesce(min(loc__width(t)) > 1 AND min(len(t)) = max(len(t)), false)),
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, (SELECT NOT any_value(is_single) FROM loc__cells) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), target, s::DOUBLE AS threshold, covered AS n,
        CASE WHEN s IS NOT NULL THEN coalesce(covered_share, nullif(zero_division::DOUBLE, 'nan')) END AS coverage,
        CASE WHEN s IS NOT NULL THEN coalesce(micro_precision, nullif(zero_division::DOUBLE, 'nan')) END AS micro_precision,
        CASE WHEN s IS NOT NULL THEN coalesce(macro_precision, nullif(zero_division::DOUBLE, 'nan')) END AS macro_precision,
        CASE WHEN s IS NOT NULL THEN coalesce(macro_recall, nullif(zero_division::DOUBLE, 'nan')) END AS macro_recall,
        CASE WHEN s IS NOT NULL THEN coalesce(macro_fpr, nullif(zero_division::DOUBLE, 'nan')) END AS macro_fpr,
    FROM (
        FROM (FROM (SELECT gid, k, unnest(loc__numbers(coverage)) AS target FROM loc__numbered)
            LEFT JOIN (FROM loc__cuts JOIN loc__curve USING (gid, s)) USING (gid, target))
        WHERE (FROM loc__checked)
        ORDER BY gid ASC NULLS LAST, target ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_precision_at_coverage IS 'The coverage curve''s row at the highest threshold that reaches each target coverage.';

CREATE OR REPLACE MACRO loc_coverage_at_precision(
    data, truth := 'truth', prediction := 'prediction', score := 'score', "precision" := [0.95,
    0.99], group_by := [], labels := NULL, weight := NULL, zero_division := NULL, separators :=
    NULL
) AS TABLE WITH RECURSIVE
loc__rows AS NOT MATERIALIZED (
    SELECT * FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, COLUMNS([prediction]) AS p,
            loc__number(COLUMNS([score]), score) AS s, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),

loc__scored AS MATERIALIZED (
    FROM loc__rows
),
loc__counted AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w, loc__unscored AS unscored
    FROM (
        SELECT k.*, t AS loc__t, p AS loc__p, CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS loc__w,
            count(*) FILTER (s IS NULL OR isnan(s)) AS loc__unscored
        FROM loc__scored GROUP BY ALL
    )
),
loc__cells AS MATERIALIZED (
    SELECT * REPLACE (loc__alike(p, t[1], prediction, truth) AS p) FROM (
        SELECT k, w, unscored, is_single, given, called, loc__set(given, separators, truth, is_single) AS t, loc__label(called, prediction) AS p
        FROM (SELECT k, w, unscored, t AS given, p AS called, typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single FROM loc__counted)
    )
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t[1] FROM loc__cells LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM (SELECT k, t, w FROM loc__cells) GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM (SELECT k, t, w FROM loc__cells)) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            SELECT k, label, CASE WHEN label = p THEN w ELSE 0 END, 0, CASE WHEN label = p THEN 0 ELSE w END
            FROM (SELECT k, p, w, unnest(list_distinct(t)) AS label FROM loc__cells)
            UNION ALL
            SELECT k, p, 0, w, 0 FROM loc__cells WHERE NOT list_contains(t, p)
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM loc__groups) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

-- A slot is the number of one class in one group. Numbers sort and hash much faster than labels.
loc__slots AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS slot, gid, k, label, reported::INTEGER AS is_reported, tp + fn AS support, tn + fp AS others
    FROM loc__classes JOIN loc__numbered USING (k)
),
loc__calls AS NOT MATERIALIZED (
    SELECT gid, slot, is_reported, is_right, s, w
    FROM loc__scored JOIN (
        SELECT c.k, given AS t, called AS p, gid, slot, is_reported, list_contains(c.t, label) AS is_right
        FROM loc__cells c JOIN loc__slots class ON class.k = c.k AND label = c.p WHERE c.t IS NOT NULL
    ) USING (k, t, p)
),

loc__kept AS MATERIALIZED (FROM loc__calls),
loc__cuts AS MATERIALIZED (
    SELECT gid, target, min(s) AS s
    FROM (
        SELECT gid, len(list_filter(loc__numbers("precision"), lambda target: target <= reached + 1e-12)) AS targets_met, min(s) AS s
        FROM (SELECT gid, s, (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)) AS reached FROM (
            SELECT gid, s, sum(w::DOUBLE * is_reported * is_right::INTEGER) OVER down AS tp,
                sum(w::DOUBLE * is_reported * (NOT is_right)::INTEGER) OVER down AS fp
            FROM loc__kept WINDOW down AS (PARTITION BY gid ORDER BY s DESC)
        ))
        GROUP BY ALL
    ), unnest(loc__numbers("precision")) targets(target)
    WHERE target <= loc__numbers("precision")[targets_met]
    GROUP BY ALL
),
-- With each score lowered to the cut that it passes, the curve has no other points.
loc__lowered AS (
    SELECT slot, is_right, w, list_max(list_filter(cuts, lambda cut: cut <= c.s)) AS s
    FROM loc__kept c
    JOIN (SELECT gid, list(s) AS cuts, min(s) AS lowest FROM loc__cuts GROUP BY gid) USING (gid)
    WHERE c.s >= lowest
),
loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0
    FROM (
        SELECT slot, s, sum(w::DOUBLE * is_right::INTEGER) AS hits, sum(w::DOUBLE * (NOT is_right)::INTEGER) AS misses,
            CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS w
        FROM loc__lowered GROUP BY slot, s
    )
    WINDOW above AS (PARTITION BY slot ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
loc__changes AS (
    SELECT gid, s, w, is_reported * hits AS hits, is_reported * misses AS misses, is_reported * (tp0 + fp0 = 0)::INTEGER AS newly_called,
        is_reported * (((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
            - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0)) AS precisions,
        is_reported * (hits::DOUBLE / nullif(hits::DOUBLE + (support - hits)::DOUBLE, 0)) AS recalls,
        is_reported * (misses::DOUBLE / nullif((others - misses)::DOUBLE + misses::DOUBLE, 0)) AS fprs
    FROM loc__steps JOIN loc__slots USING (slot)
),
loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (support > 0) AS with_recall, count(*) FILTER (others > 0) AS with_fpr
    FROM loc__slots WHERE is_reported = 1 GROUP BY gid
),
loc__curve AS (
    SELECT gid, s, loc__count(covered) AS covered, loc__clipped(covered::DOUBLE / nullif(n, 0)) AS covered_share,
        (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)) AS micro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN precisions::DOUBLE / nullif(newly_called, 0)
    ELSE (precisions + nullif(zero_division::DOUBLE, 'nan') * (every - newly_called))::DOUBLE / nullif(every, 0) END) AS macro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN recalls::DOUBLE / nullif(with_recall, 0)
    ELSE (recalls + nullif(zero_division::DOUBLE, 'nan') * (every - with_recall))::DOUBLE / nullif(every, 0) END) AS macro_recall,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN fprs::DOUBLE / nullif(with_fpr, 0)
    ELSE (fprs + nullif(zero_division::DOUBLE, 'nan') * (every - with_fpr))::DOUBLE / nullif(every, 0) END) AS macro_fpr
    FROM (
        SELECT gid, s, sum(loc__sum(w)) OVER down AS covered, sum(sum(hits)) OVER down AS tp, sum(sum(misses)) OVER down AS fp,
            sum(sum(newly_called)::DOUBLE) OVER down AS newly_called, sum(sum(precisions)) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)) OVER down AS recalls, sum(coalesce(sum(fprs), 0)) OVER down AS fprs
        FROM loc__changes GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ) JOIN (FROM loc__numbered LEFT JOIN loc__class_numbers USING (gid)) USING (gid)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['target', 'threshold', 'n', 'coverage', 'micro_precision', 'macro_precision',
             'macro_recall', 'macro_fpr'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN NOT coalesce(list_min(loc__numbers("precision")) > 0 AND list_max(loc__numbers("precision")) <= 1, false)
            THEN 'precision takes shares above 0 and up to 1, such as 0.95.' END,
        CASE WHEN list_contains(list_transform([score], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and score, so it would be scored against itself. Name the model''s column in score.' END,
        (SELECT min('Score column ''' || score || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM loc__cells WHERE unscored > 0 AND t IS NOT NULL AND p IS NOT NULL),
        (SELECT 'Column ''' || truth || ''' holds 0/1 vectors. Turn them into lists of labels in a CTE, with list_where.'
            FROM loc__cells HAVING coalesce(min(loc__width(t)) > 1 AND min(len(t)) = max(len(t)), false)),
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, (SELECT NOT any_value(is_single) FROM loc__cells) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), target, s::DOUBLE AS threshold, covered AS n,
        CASE WHEN s IS NOT NULL THEN coalesce(covered_share, nullif(zero_division::DOUBLE, 'nan')) END AS coverage,
        CASE WHEN s IS NOT NULL THEN coalesce(micro_precision, nullif(zero_division::DOUBLE, 'nan')) END AS micro_precision,
        CASE WHEN s IS NOT NULL THEN coalesce(macro_precision, nullif(zero_division::DOUBLE, 'nan')) END AS macro_precision,
        CASE WHEN s IS NOT NULL THEN coalesce(macro_recall, nullif(zero_division::DOUBLE, 'nan')) END AS macro_recall,
        CASE WHEN s IS NOT NULL THEN coalesce(macro_fpr, nullif(zero_division::DOUBLE, 'nan')) END AS macro_fpr,
    FROM (
        FROM (FROM (SELECT gid, k, unnest(loc__numbers("precision")) AS target FROM loc__numbered)
            LEFT JOIN (FROM loc__cuts JOIN loc__curve USING (gid, s)) USING (gid, target))
        WHERE (FROM loc__checked)
        ORDER BY gid ASC NULLS LAST, target ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_coverage_at_precision IS 'The coverage curve''s row of largest coverage whose micro precision reaches each target.';

CREATE OR REPLACE MACRO loc_coverage_summary(
    data, truth := 'truth', prediction := 'prediction', score := 'score', group_by := [], labels
    := NULL, weight := NULL, zero_division := NULL, separators := NULL
) AS TABLE WITH RECURSIVE
loc__rows AS NOT MATERIALIZED (
    SELECT * FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, COLUMNS([prediction]) AS p,
            loc__number(COLUMNS([score]), score) AS s, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),

loc__scored AS MATERIALIZED (
    FROM loc__rows
),
loc__counted AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w, loc__unscored AS unscored
    FROM (
        SELECT k.*, t AS loc__t, p AS loc__p, CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS loc__w,
            count(*) FILTER (s IS NULL OR isnan(s)) AS loc__unscored
        FROM loc__scored GROUP BY ALL
    )
),
loc__cells AS MATERIALIZED (
    SELECT * REPLACE (loc__alike(p, t[1], prediction, truth) AS p) FROM (
        SELECT k, w, unscored, is_single, given, called, loc__set(given, separators, truth, is_single) AS t, loc__label(called, prediction) AS p
        FROM (SELECT k, w, unscored, t AS given, p AS called, typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single FROM loc__counted)
    )
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t[1] FROM loc__cells LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM (SELECT k, t, w FROM loc__cells) GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM (SELECT k, t, w FROM loc__cells)) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            SELECT k, label, CASE WHEN label = p THEN w ELSE 0 END, 0, CASE WHEN label = p THEN 0 ELSE w END
            FROM (SELECT k, p, w, unnest(list_distinct(t)) AS label FROM loc__cells)
            UNION ALL
            SELECT k, p, 0, w, 0 FROM loc__cells WHERE NOT list_contains(t, p)
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM loc__groups) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

-- A slot is the number of one class in one group. Numbers sort and hash much faster than labels.
loc__slots AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS slot, gid, k, label, reported::INTEGER AS is_reported, tp + fn AS support, tn + fp AS others
    FROM loc__classes JOIN loc__numbered USING (k)
),
loc__calls AS NOT MATERIALIZED (
    SELECT gid, slot, is_reported, is_right, s, w
    FROM loc__scored JOIN (
        SELECT c.k, given AS t, called AS p, gid, slot, is_reported, list_contains(c.t, label) AS is_right
        FROM loc__cells c JOIN loc__slots class ON class.k = c.k AND label = c.p WHERE c.t IS NOT NULL
    ) USING (k, t, p)
),

loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0
    FROM (
        SELECT slot, s, sum(w::DOUBLE * is_right::INTEGER) AS hits, sum(w::DOUBLE * (NOT is_right)::INTEGER) AS misses,
            CASE WHEN weight IS NULL THEN sum(w::DOUBLE)::BIGINT ELSE loc__sum(w) END AS w
        FROM loc__calls GROUP BY slot, s
    )
    WINDOW above AS (PARTITION BY slot ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
loc__changes AS (
    SELECT gid, s, w, is_reported * hits AS hits, is_reported * misses AS misses, is_reported * (tp0 + fp0 = 0)::INTEGER AS newly_called,
        is_reported * (((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
            - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0)) AS precisions,
        is_reported * (hits::DOUBLE / nullif(hits::DOUBLE + (support - hits)::DOUBLE, 0)) AS recalls,
        is_reported * (misses::DOUBLE / nullif((others - misses)::DOUBLE + misses::DOUBLE, 0)) AS fprs
    FROM loc__steps JOIN loc__slots USING (slot)
),
loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (support > 0) AS with_recall, count(*) FILTER (others > 0) AS with_fpr
    FROM loc__slots WHERE is_reported = 1 GROUP BY gid
),
loc__curve AS (
    SELECT gid, s, loc__count(covered) AS covered, loc__clipped(covered::DOUBLE / nullif(n, 0)) AS covered_share,
        (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)) AS micro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN precisions::DOUBLE / nullif(newly_called, 0)
    ELSE (precisions + nullif(zero_division::DOUBLE, 'nan') * (every - newly_called))::DOUBLE / nullif(every, 0) END) AS macro_precision,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN recalls::DOUBLE / nullif(with_recall, 0)
    ELSE (recalls + nullif(zero_division::DOUBLE, 'nan') * (every - with_recall))::DOUBLE / nullif(every, 0) END) AS macro_recall,
        loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN fprs::DOUBLE / nullif(with_fpr, 0)
    ELSE (fprs + nullif(zero_division::DOUBLE, 'nan') * (every - with_fpr))::DOUBLE / nullif(every, 0) END) AS macro_fpr
    FROM (
        SELECT gid, s, sum(loc__sum(w)) OVER down AS covered, sum(sum(hits)) OVER down AS tp, sum(sum(misses)) OVER down AS fp,
            sum(sum(newly_called)::DOUBLE) OVER down AS newly_called, sum(sum(precisions)) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)) OVER down AS recalls, sum(coalesce(sum(fprs), 0)) OVER down AS fprs
        FROM loc__changes GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ) JOIN (FROM loc__numbered LEFT JOIN loc__class_numbers USING (gid)) USING (gid)
),

loc__areas AS (
    SELECT gid, sum(((x::DOUBLE - x0::DOUBLE) * (y::DOUBLE + y0::DOUBLE)::DOUBLE / nullif(2, 0))) + ((1 - max(x)::DOUBLE) * (1 + max(y)::DOUBLE)::DOUBLE / nullif(2, 0)) AS confidence_auc, sum((gain::DOUBLE * (1 - micro::DOUBLE))) AS aurc
    FROM (
        SELECT gid, coalesce(macro_fpr, nullif(zero_division::DOUBLE, 'nan')) AS x, coalesce(macro_recall, nullif(zero_division::DOUBLE, 'nan')) AS y,
            lag(x, 1, 0) OVER down AS x0, lag(y, 1, 0) OVER down AS y0,
            covered_share - lag(covered_share, 1, 0) OVER down AS gain, coalesce(micro_precision, nullif(zero_division::DOUBLE, 'nan')) AS micro
        FROM loc__curve
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC)
    )
    GROUP BY gid
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['confidence_auc', 'aurc'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN list_contains(list_transform([score], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and score, so it would be scored against itself. Name the model''s column in score.' END,
        (SELECT min('Score column ''' || score || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM loc__cells WHERE unscored > 0 AND t IS NOT NULL AND p IS NOT NULL),
        (SELECT 'Column ''' || truth || ''' holds 0/1 vectors. Turn them into lists of labels in a CTE, with list_where.'
            FROM loc__cells HAVING coalesce(min(loc__width(t)) > 1 AND min(len(t)) = max(len(t)), false)),
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, (SELECT NOT any_value(is_single) FROM loc__cells) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), confidence_auc, aurc
    FROM (
        FROM (FROM loc__numbered LEFT JOIN loc__areas USING (gid))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_coverage_summary IS 'Two areas of the coverage curve. Both are null for a group without predictions.';

-- ROC and precision-recall curves from one score column per class.

CREATE OR REPLACE MACRO loc_threshold_curve(
    data, truth, scores, thresholds := NULL, group_by := [], labels := NULL, weight := NULL,
    separators := NULL, zero_division := NULL, positions := NULL
) AS TABLE WITH RECURSIVE
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT COLUMNS(list_distinct(map_values(loc__score_columns(scores)))) FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w,
            list_value(UNPACK(loc__score(COLUMNS(list_distinct(map_values(loc__score_columns(scores)))), scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof(COLUMNS(list_distinct(map_values(loc__score_columns(scores))))), 'FLOAT'))) AS floats
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__leveled AS NOT MATERIALIZED (
    FROM (
    SELECT * REPLACE (loc__advanced(level, 1, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 64, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 128, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 256, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 512, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 1024, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2048, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4096, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8192, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16384, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32768, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 65536, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 131072, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT *, 0 AS level FROM (SELECT k, t, w, width, coalesce(unnest(floats), floats[1]) AS is_float, unnest(values) AS s, generate_subscripts(values, 1) AS col FROM loc__rows)
    )))))))))))))))))))
),

loc__scored AS MATERIALIZED (
    SELECT k, t, w, width, values, 0 AS skipped FROM loc__rows
    WHERE thresholds IS NULL
    UNION ALL
    SELECT k, t, loc__sum(w), width, [CASE WHEN count(*) FILTER (s IS NULL OR isnan(s)) = 0 THEN level END], col::INTEGER - 1
    FROM loc__leveled
    WHERE thresholds IS NOT NULL
    GROUP BY k, t, width, col, level
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND coalesce(min(loc__width(items)) OVER () > 1 AND min(len(items)) OVER () = max(len(items)) OVER (), false) AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, struct_extract_at({'a': indicated, 'b': items}, CASE WHEN positions IS NOT NULL AND typeof(given) LIKE '%]' THEN 1 ELSE 2 END) AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT label FROM loc__true_labels LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT typeof(scores) LIKE 'MAP%' AS is_implied, loc__kind(entry.key) AS kind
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
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, (SELECT bool_or(is_vector) FROM loc__columns) AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted)
    )
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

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

loc__gains AS MATERIALIZED (
    SELECT slot, s, loc__sum(CASE WHEN is_hit THEN w ELSE 0 END) AS hits, loc__sum(CASE WHEN is_hit THEN 0 ELSE w END) AS misses
    FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
        SELECT gid, c.t, r.w, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col))
    GROUP BY slot, s
),

loc__curve AS (
    SELECT slot, s, sum(hits::DOUBLE) OVER down AS tp, sum(misses::DOUBLE) OVER down AS fp
    FROM (
        FROM loc__gains WHERE thresholds IS NULL
        UNION ALL
        SELECT slot, s, coalesce(hits, 0), coalesce(misses, 0)
        FROM (SELECT slot, s FROM loc__slots, (SELECT unnest(range(1, len(loc__numbers(thresholds)) + 1))::INTEGER AS s)) LEFT JOIN loc__gains USING (slot, s)
        WHERE thresholds IS NOT NULL
    )
    WINDOW down AS (PARTITION BY slot ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
),
loc__outcomes AS (
    SELECT *, loc__remainder(positives, tp) AS fn, loc__remainder(negatives, fp) AS tn
    FROM (
        SELECT * REPLACE (cast_to_type(tp, positives) AS tp, cast_to_type(fp, positives) AS fp)
        FROM loc__curve JOIN loc__slots USING (slot)
    )
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['label', 'threshold', 'tp', 'fp', 'fn', 'tn', 'recall', 'precision', 'fpr'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND 250000)
            OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
            THEN 'thresholds takes 1 to 250000 numbers, none of them NaN.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN list_contains(list_transform(map_values(loc__score_columns(scores)), lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and scores, so it would be scored against itself. Name the model''s column in scores.' END,
        (SELECT CASE
            WHEN bool_or(is_vector) AND (count(*) > 1 OR typeof(scores) LIKE 'MAP%') THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
            WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)
                THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
            END FROM loc__columns),
        (SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
                || '. All must have one length, with a label for each place in positions, and none may be null.'
            FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
        CASE WHEN positions IS NULL THEN (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(items))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__truths HAVING coalesce(min(loc__width(items)) > 1 AND min(len(items)) = max(len(items)), false)) END,
        (SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
                || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
            FROM (
                SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
                FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT (SELECT bool_or(is_vector) FROM loc__columns))
            ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
                words[:place - 1] || [(MAP {'0': '1', 'false': 'true', 'neg': 'pos', 'negative': 'positive', 'no': 'yes'})[lower(words[place])]] || words[place + 1:], ''))
            WHERE lower(words[place]) IN ['0', 'false', 'neg', 'negative', 'no']),
        CASE WHEN positions IS NULL AND (SELECT bool_or(is_vector) FROM loc__columns) AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
            (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
                FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted) ANTI JOIN loc__bound USING (label)),
            (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
                FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
        ) || ' Name the class of each place in positions.' END,
        (SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
        (SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
            -- A lone score is all there is of a binary model, and labels may name both its classes.
            WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL AND is_true
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, NULL::VARCHAR, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, NOT coalesce((SELECT any_value(is_single) FROM loc__cells), true) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.'
            FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
                AND NOT EXISTS (FROM loc__bound JOIN (FROM loc__true_labels UNION SELECT label FROM loc__wanted) USING (label))),
        (SELECT min('Score column ''' || source_name || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM (SELECT slot FROM loc__gains GROUP BY slot HAVING bool_or(s IS NULL OR isnan(s))) JOIN loc__slots USING (slot))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), label, CASE WHEN thresholds IS NULL THEN s::DOUBLE ELSE loc__numbers(thresholds)[s::BIGINT] END AS threshold, tp, fp, fn, tn,
        coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS recall,
        coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS "precision",
        coalesce((fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS fpr,
    FROM (
        FROM (FROM loc__outcomes)
        WHERE (FROM loc__checked)
        ORDER BY slot ASC NULLS LAST, s ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_threshold_curve IS 'Each class''s ROC and precision-recall curve, at its distinct scores or the thresholds.';

CREATE OR REPLACE MACRO loc_macro_roc_curve(
    data, truth, scores, thresholds := NULL, group_by := [], labels := NULL, weight := NULL,
    separators := NULL, zero_division := NULL, positions := NULL
) AS TABLE WITH RECURSIVE
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT COLUMNS(list_distinct(map_values(loc__score_columns(scores)))) FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w,
            list_value(UNPACK(loc__score(COLUMNS(list_distinct(map_values(loc__score_columns(scores)))), scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof(COLUMNS(list_distinct(map_values(loc__score_columns(scores))))), 'FLOAT'))) AS floats
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__leveled AS NOT MATERIALIZED (
    FROM (
    SELECT * REPLACE (loc__advanced(level, 1, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 64, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 128, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 256, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 512, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 1024, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2048, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4096, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8192, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16384, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32768, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 65536, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 131072, s, loc__numbers(thresholds), is_float) AS level) FROM (
    SELECT *, 0 AS level FROM (SELECT k, t, w, width, coalesce(unnest(floats), floats[1]) AS is_float, unnest(values) AS s, generate_subscripts(values, 1) AS col FROM loc__rows)
    )))))))))))))))))))
),

loc__scored AS MATERIALIZED (
    SELECT k, t, w, width, values, 0 AS skipped FROM loc__rows
    WHERE thresholds IS NULL
    UNION ALL
    SELECT k, t, loc__sum(w), width, [CASE WHEN count(*) FILTER (s IS NULL OR isnan(s)) = 0 THEN level END], col::INTEGER - 1
    FROM loc__leveled
    WHERE thresholds IS NOT NULL
    GROUP BY k, t, width, col, level
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND coalesce(min(loc__width(items)) OVER () > 1 AND min(len(items)) OVER () = max(len(items)) OVER (), false) AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, struct_extract_at({'a': indicated, 'b': items}, CASE WHEN positions IS NOT NULL AND typeof(given) LIKE '%]' THEN 1 ELSE 2 END) AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT label FROM loc__true_labels LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT typeof(scores) LIKE 'MAP%' AS is_implied, loc__kind(entry.key) AS kind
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
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, (SELECT bool_or(is_vector) FROM loc__columns) AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted)
    )
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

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

loc__gains AS MATERIALIZED (
    SELECT slot, s, loc__sum(CASE WHEN is_hit THEN w ELSE 0 END) AS hits, loc__sum(CASE WHEN is_hit THEN 0 ELSE w END) AS misses
    FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
        SELECT gid, c.t, r.w, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col))
    GROUP BY slot, s
),

loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (positives > 0) AS with_recall, count(*) FILTER (negatives > 0) AS with_fpr
    FROM loc__slots GROUP BY gid
),
loc__macro AS (
    SELECT gid, s, loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN fprs::DOUBLE / nullif(with_fpr, 0)
    ELSE (fprs + nullif(zero_division::DOUBLE, 'nan') * (every - with_fpr))::DOUBLE / nullif(every, 0) END) AS x, loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN recalls::DOUBLE / nullif(with_recall, 0)
    ELSE (recalls + nullif(zero_division::DOUBLE, 'nan') * (every - with_recall))::DOUBLE / nullif(every, 0) END) AS y,
        lag(x, 1, 0) OVER down AS x0, lag(y, 1, 0) OVER down AS y0
    FROM (
        SELECT gid, s, sum(coalesce(sum(recall_step), 0)) OVER down AS recalls, sum(coalesce(sum(fpr_step), 0)) OVER down AS fprs
        FROM (
            SELECT gid, s, (hits::DOUBLE / nullif(hits::DOUBLE + (positives - hits)::DOUBLE, 0)) AS recall_step,
                (misses::DOUBLE / nullif((negatives - misses)::DOUBLE + misses::DOUBLE, 0)) AS fpr_step
            FROM loc__gains JOIN loc__slots USING (slot)
            UNION ALL
            SELECT gid, s, 0, 0 FROM loc__numbered, (SELECT unnest(range(1, len(loc__numbers(thresholds)) + 1))::INTEGER AS s)
        )
        GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ) JOIN loc__class_numbers USING (gid)
    WINDOW down AS (PARTITION BY gid ORDER BY s DESC)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['threshold', 'macro_recall', 'macro_fpr'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND 250000)
            OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
            THEN 'thresholds takes 1 to 250000 numbers, none of them NaN.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN list_contains(list_transform(map_values(loc__score_columns(scores)), lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and scores, so it would be scored against itself. Name the model''s column in scores.' END,
        (SELECT CASE
            WHEN bool_or(is_vector) AND (count(*) > 1 OR typeof(scores) LIKE 'MAP%') THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
            WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)
                THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
            END FROM loc__columns),
        (SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
                || '. All must have one length, with a label for each place in positions, and none may be null.'
            FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
        CASE WHEN positions IS NULL THEN (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(items))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__truths HAVING coalesce(min(loc__width(items)) > 1 AND min(len(items)) = max(len(items)), false)) END,
        (SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
                || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
            FROM (
                SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
                FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT (SELECT bool_or(is_vector) FROM loc__columns))
            ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
                words[:place - 1] || [(MAP {'0': '1', 'false': 'true', 'neg': 'pos', 'negative': 'positive', 'no': 'yes'})[lower(words[place])]] || words[place + 1:], ''))
            WHERE lower(words[place]) IN ['0', 'false', 'neg', 'negative', 'no']),
        CASE WHEN positions IS NULL AND (SELECT bool_or(is_vector) FROM loc__columns) AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
            (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
                FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted) ANTI JOIN loc__bound USING (label)),
            (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
                FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
        ) || ' Name the class of each place in positions.' END,
        (SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
        (SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
            -- A lone score is all there is of a binary model, and labels may name both its classes.
            WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL AND is_true
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, NULL::VARCHAR, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, NOT coalesce((SELECT any_value(is_single) FROM loc__cells), true) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.'
            FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
                AND NOT EXISTS (FROM loc__bound JOIN (FROM loc__true_labels UNION SELECT label FROM loc__wanted) USING (label))),
        (SELECT min('Score column ''' || source_name || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM (SELECT slot FROM loc__gains GROUP BY slot HAVING bool_or(s IS NULL OR isnan(s))) JOIN loc__slots USING (slot))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), CASE WHEN thresholds IS NULL THEN s::DOUBLE ELSE loc__numbers(thresholds)[s::BIGINT] END AS threshold, y AS macro_recall, x AS macro_fpr
    FROM (
        FROM (FROM loc__macro JOIN loc__numbered USING (gid) WHERE thresholds IS NULL OR s > 0)
        WHERE (FROM loc__checked)
        ORDER BY gid ASC NULLS LAST, s ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_macro_roc_curve IS 'The classes'' recall and FPR averaged at each threshold, skipping those that are undefined.';

CREATE OR REPLACE MACRO loc_auc(
    data, truth, scores, group_by := [], labels := NULL, weight := NULL, separators := NULL,
    zero_division := NULL, positions := NULL, max_fpr := NULL
) AS TABLE WITH RECURSIVE
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT COLUMNS(list_distinct(map_values(loc__score_columns(scores)))) FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w,
            list_value(UNPACK(loc__score(COLUMNS(list_distinct(map_values(loc__score_columns(scores)))), scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof(COLUMNS(list_distinct(map_values(loc__score_columns(scores))))), 'FLOAT'))) AS floats
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__scored AS MATERIALIZED (
    SELECT k, t, w, width, values, 0 AS skipped FROM loc__rows
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND coalesce(min(loc__width(items)) OVER () > 1 AND min(len(items)) OVER () = max(len(items)) OVER (), false) AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, struct_extract_at({'a': indicated, 'b': items}, CASE WHEN positions IS NOT NULL AND typeof(given) LIKE '%]' THEN 1 ELSE 2 END) AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT label FROM loc__true_labels LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT typeof(scores) LIKE 'MAP%' AS is_implied, loc__kind(entry.key) AS kind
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
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, (SELECT bool_or(is_vector) FROM loc__columns) AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted)
    )
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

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

loc__with_units AS (SELECT *, pow(2, ceil(log2(greatest(n, 1e-300)))) AS unit FROM loc__labelled),
loc__areas_sorted AS (
    SELECT slot, s, is_hit, w::DOUBLE / unit AS w FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
        SELECT gid, c.t, r.w, unit, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN loc__with_units c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col))
    ORDER BY slot ASC, s DESC NULLS LAST
),
-- The last row of each score, with the totals there and, as tp0 and fp0, at the score before.
loc__areas_points AS (
    SELECT *, slot IS DISTINCT FROM lag(slot) OVER () AS is_first,
        lag(tp, 1, 0) OVER () AS tp0,
        lag(fp, 1, 0) OVER () AS fp0,
    FROM (
        SELECT slot, s, slot IS DISTINCT FROM lead(slot) OVER () AS is_last, s IS DISTINCT FROM lead(s) OVER () AS ends_tie,
            sum((CASE WHEN is_hit THEN w ELSE 0 END * pow(2, 95))::HUGEINT) OVER (ROWS UNBOUNDED PRECEDING) AS tp,
            sum((CASE WHEN is_hit THEN 0 ELSE w END * pow(2, 95))::HUGEINT) OVER (ROWS UNBOUNDED PRECEDING) AS fp,
        FROM loc__areas_sorted
    ) WHERE is_last OR ends_tie
),
-- Only the points that gain a positive add to an area. Here the totals begin anew in each slot.
loc__areas_steps AS (
    SELECT slot, s, (tp - tp0)::DOUBLE AS hits,
        (tp - tp_before)::DOUBLE AS tp, (tp0 - tp_before)::DOUBLE AS tp0,
        (fp - fp_before)::DOUBLE AS fp, (fp0 - fp_before)::DOUBLE AS fp0,
    FROM (
        SELECT *,
            max(CASE WHEN is_first THEN tp0 END) OVER (ROWS UNBOUNDED PRECEDING) AS tp_before,
            max(CASE WHEN is_first THEN fp0 END) OVER (ROWS UNBOUNDED PRECEDING) AS fp_before,
        FROM loc__areas_points WHERE tp > tp0 OR is_first OR is_last
    )
),
loc__areas AS MATERIALIZED (
    FROM loc__slots LEFT JOIN (
        -- A null score is the last of its slot, and a NaN the first. A tied negative is half above a positive.
        SELECT slot, bool_or(s IS NULL OR isnan(s)) AS lacks_score,
            loc__clipped(1 - sum(hits * (fp0 + fp)::DOUBLE / 2)::DOUBLE / nullif(max(tp) * max(fp), 0)) AS roc_auc,
            -- The area beside these hits and left of the limit: a rectangle, and a triangle under a tie.
            sum(hits * greatest(most_fp - fp, 0) + CASE WHEN fp0 < least(fp, most_fp) THEN (((least(fp, most_fp))::DOUBLE - fp0::DOUBLE) * ((hits * (least(fp, most_fp) - fp0)::DOUBLE / (fp - fp0))::DOUBLE + 0)::DOUBLE / nullif(2, 0)) ELSE 0 END)
               ::DOUBLE / nullif(max(tp) * max(fp), 0) AS partial_area,
            loc__clipped(sum(hits * (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)))::DOUBLE / nullif(max(tp), 0)) AS average_precision
        FROM loc__areas_steps
        JOIN (SELECT slot, max_fpr::DOUBLE * negatives::DOUBLE / pow(2, ceil(log2(greatest(n, 1e-300)))) * pow(2, 95) AS most_fp FROM loc__slots) USING (slot)
        GROUP BY slot
    ) USING (slot)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['label', 'support', 'roc_auc', 'average_precision', 'n'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN NOT (max_fpr > 0 AND max_fpr <= 1) THEN 'max_fpr must be above 0 and up to 1, such as 0.1.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN list_contains(list_transform(map_values(loc__score_columns(scores)), lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and scores, so it would be scored against itself. Name the model''s column in scores.' END,
        (SELECT CASE
            WHEN bool_or(is_vector) AND (count(*) > 1 OR typeof(scores) LIKE 'MAP%') THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
            WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)
                THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
            END FROM loc__columns),
        (SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
                || '. All must have one length, with a label for each place in positions, and none may be null.'
            FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
        CASE WHEN positions IS NULL THEN (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(items))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__truths HAVING coalesce(min(loc__width(items)) > 1 AND min(len(items)) = max(len(items)), false)) END,
        (SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
                || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
            FROM (
                SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
                FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT (SELECT bool_or(is_vector) FROM loc__columns))
            ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
                words[:place - 1] || [(MAP {'0': '1', 'false': 'true', 'neg': 'pos', 'negative': 'positive', 'no': 'yes'})[lower(words[place])]] || words[place + 1:], ''))
            WHERE lower(words[place]) IN ['0', 'false', 'neg', 'negative', 'no']),
        CASE WHEN positions IS NULL AND (SELECT bool_or(is_vector) FROM loc__columns) AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
            (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
                FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted) ANTI JOIN loc__bound USING (label)),
            (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
                FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
        ) || ' Name the class of each place in positions.' END,
        (SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
        (SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
            -- A lone score is all there is of a binary model, and labels may name both its classes.
            WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL AND is_true
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, NULL::VARCHAR, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, NOT coalesce((SELECT any_value(is_single) FROM loc__cells), true) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.'
            FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
                AND NOT EXISTS (FROM loc__bound JOIN (FROM loc__true_labels UNION SELECT label FROM loc__wanted) USING (label))),
        (SELECT min('Score column ''' || source_name || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM (SELECT slot FROM loc__areas WHERE lacks_score) JOIN loc__slots USING (slot))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), label, positives AS support,
        coalesce(CASE WHEN max_fpr IS NULL THEN roc_auc ELSE ((1 + (partial_area::DOUBLE - max_fpr::DOUBLE * max_fpr::DOUBLE / nullif(2, 0))::DOUBLE / nullif(max_fpr::DOUBLE - max_fpr::DOUBLE * max_fpr::DOUBLE / nullif(2, 0), 0))::DOUBLE / nullif(2, 0)) END, nullif(zero_division::DOUBLE, 'nan')) AS roc_auc,
        coalesce(average_precision, nullif(zero_division::DOUBLE, 'nan')) AS average_precision, n
    FROM (
        FROM (FROM loc__areas)
        WHERE (FROM loc__checked)
        ORDER BY slot ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_auc IS 'Each class''s area under the ROC curve, and its average precision.';

CREATE OR REPLACE MACRO loc_auc_summary(
    data, truth, scores, group_by := [], labels := NULL, weight := NULL, separators := NULL,
    zero_division := NULL, positions := NULL
) AS TABLE WITH RECURSIVE
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT COLUMNS(list_distinct(map_values(loc__score_columns(scores)))) FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w,
            list_value(UNPACK(loc__score(COLUMNS(list_distinct(map_values(loc__score_columns(scores)))), scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof(COLUMNS(list_distinct(map_values(loc__score_columns(scores))))), 'FLOAT'))) AS floats
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__scored AS MATERIALIZED (
    SELECT k, t, w, width, values, 0 AS skipped FROM loc__rows
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND coalesce(min(loc__width(items)) OVER () > 1 AND min(len(items)) OVER () = max(len(items)) OVER (), false) AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, struct_extract_at({'a': indicated, 'b': items}, CASE WHEN positions IS NOT NULL AND typeof(given) LIKE '%]' THEN 1 ELSE 2 END) AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT label FROM loc__true_labels LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT typeof(scores) LIKE 'MAP%' AS is_implied, loc__kind(entry.key) AS kind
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
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, (SELECT bool_or(is_vector) FROM loc__columns) AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted)
    )
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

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

loc__gains AS MATERIALIZED (
    SELECT slot, s, loc__sum(CASE WHEN is_hit THEN w ELSE 0 END) AS hits, loc__sum(CASE WHEN is_hit THEN 0 ELSE w END) AS misses
    FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
        SELECT gid, c.t, r.w, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col))
    GROUP BY slot, s
),

-- Hand and Till's measure is the mean AUC when every class weighs the same.
loc__balanced AS (
    SELECT c.*, coalesce(1::DOUBLE / nullif(positives, 0), 0) AS balance
    FROM (SELECT *, pow(2, ceil(log2(greatest(n, 1e-300)))) AS unit FROM loc__labelled) c LEFT JOIN loc__slots class ON class.gid = c.gid AND class.label = t[1]
),
loc__areas_sorted AS (
    SELECT slot, s, is_hit, w::DOUBLE / unit AS w, w * balance AS balanced_w FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
        SELECT gid, c.t, r.w, unit, balance, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN loc__balanced c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col))
    ORDER BY slot ASC, s DESC NULLS LAST
),
-- The last row of each score, with the totals there and, as tp0 and fp0, at the score before.
loc__areas_points AS (
    SELECT *, slot IS DISTINCT FROM lag(slot) OVER () AS is_first,
        lag(tp, 1, 0) OVER () AS tp0,
        lag(fp, 1, 0) OVER () AS fp0,
        lag(balanced_fp, 1, 0) OVER () AS balanced_fp0,
    FROM (
        SELECT slot, s, slot IS DISTINCT FROM lead(slot) OVER () AS is_last, s IS DISTINCT FROM lead(s) OVER () AS ends_tie,
            sum((CASE WHEN is_hit THEN w ELSE 0 END * pow(2, 95))::HUGEINT) OVER (ROWS UNBOUNDED PRECEDING) AS tp,
            sum((CASE WHEN is_hit THEN 0 ELSE w END * pow(2, 95))::HUGEINT) OVER (ROWS UNBOUNDED PRECEDING) AS fp,
            sum((CASE WHEN is_hit THEN 0 ELSE balanced_w END * pow(2, 95))::HUGEINT) OVER (ROWS UNBOUNDED PRECEDING) AS balanced_fp,
        FROM loc__areas_sorted
    ) WHERE is_last OR ends_tie
),
-- Only the points that gain a positive add to an area. Here the totals begin anew in each slot.
loc__areas_steps AS (
    SELECT slot, s, (tp - tp0)::DOUBLE AS hits,
        (tp - tp_before)::DOUBLE AS tp, (tp0 - tp_before)::DOUBLE AS tp0,
        (fp - fp_before)::DOUBLE AS fp, (fp0 - fp_before)::DOUBLE AS fp0,
        (balanced_fp - balanced_fp_before)::DOUBLE AS balanced_fp, (balanced_fp0 - balanced_fp_before)::DOUBLE AS balanced_fp0,
    FROM (
        SELECT *,
            max(CASE WHEN is_first THEN tp0 END) OVER (ROWS UNBOUNDED PRECEDING) AS tp_before,
            max(CASE WHEN is_first THEN fp0 END) OVER (ROWS UNBOUNDED PRECEDING) AS fp_before,
            max(CASE WHEN is_first THEN balanced_fp0 END) OVER (ROWS UNBOUNDED PRECEDING) AS balanced_fp_before,
        FROM loc__areas_points WHERE tp > tp0 OR is_first OR is_last
    )
),
loc__areas AS MATERIALIZED (
    FROM loc__slots LEFT JOIN (
        -- A null score is the last of its slot, and a NaN the first. A tied negative is half above a positive.
        SELECT slot, bool_or(s IS NULL OR isnan(s)) AS lacks_score,
            loc__clipped(1 - sum(hits * (fp0 + fp)::DOUBLE / 2)::DOUBLE / nullif(max(tp) * max(fp), 0)) AS roc_auc,
            loc__clipped(1 - sum(hits * (balanced_fp0 + balanced_fp)::DOUBLE / 2)::DOUBLE / nullif(max(tp) * max(balanced_fp), 0)) AS pairwise_auc,
            loc__clipped(sum(hits * (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)))::DOUBLE / nullif(max(tp), 0)) AS average_precision
        FROM loc__areas_steps
        GROUP BY slot
    ) USING (slot)
),

loc__class_numbers AS (
    SELECT gid, count(*) AS every, count(*) FILTER (positives > 0) AS with_recall, count(*) FILTER (negatives > 0) AS with_fpr
    FROM loc__slots GROUP BY gid
),
loc__macro AS (
    SELECT gid, s, loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN fprs::DOUBLE / nullif(with_fpr, 0)
    ELSE (fprs + nullif(zero_division::DOUBLE, 'nan') * (every - with_fpr))::DOUBLE / nullif(every, 0) END) AS x, loc__clipped(CASE WHEN nullif(zero_division::DOUBLE, 'nan') IS NULL THEN recalls::DOUBLE / nullif(with_recall, 0)
    ELSE (recalls + nullif(zero_division::DOUBLE, 'nan') * (every - with_recall))::DOUBLE / nullif(every, 0) END) AS y,
        lag(x, 1, 0) OVER down AS x0, lag(y, 1, 0) OVER down AS y0
    FROM (
        SELECT gid, s, sum(coalesce(sum(recall_step), 0)) OVER down AS recalls, sum(coalesce(sum(fpr_step), 0)) OVER down AS fprs
        FROM (
            SELECT gid, s, (hits::DOUBLE / nullif(hits::DOUBLE + (positives - hits)::DOUBLE, 0)) AS recall_step,
                (misses::DOUBLE / nullif((negatives - misses)::DOUBLE + misses::DOUBLE, 0)) AS fpr_step
            FROM loc__gains JOIN loc__slots USING (slot)
        )
        GROUP BY gid, s
        WINDOW down AS (PARTITION BY gid ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ) JOIN loc__class_numbers USING (gid)
    WINDOW down AS (PARTITION BY gid ORDER BY s DESC)
),

-- Pooled, the classes of a group are one slot.
loc__pooled_sorted AS (
    SELECT slot, s, is_hit, w::DOUBLE / unit AS w FROM (SELECT * REPLACE (gid AS slot) FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
        SELECT gid, c.t, r.w, unit, balance, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN loc__balanced c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col)))
    ORDER BY slot ASC, s DESC NULLS LAST
),
-- The last row of each score, with the totals there and, as tp0 and fp0, at the score before.
loc__pooled_points AS (
    SELECT *, slot IS DISTINCT FROM lag(slot) OVER () AS is_first,
        lag(tp, 1, 0) OVER () AS tp0,
        lag(fp, 1, 0) OVER () AS fp0,
    FROM (
        SELECT slot, s, slot IS DISTINCT FROM lead(slot) OVER () AS is_last, s IS DISTINCT FROM lead(s) OVER () AS ends_tie,
            sum((CASE WHEN is_hit THEN w ELSE 0 END * pow(2, 95))::HUGEINT) OVER (ROWS UNBOUNDED PRECEDING) AS tp,
            sum((CASE WHEN is_hit THEN 0 ELSE w END * pow(2, 95))::HUGEINT) OVER (ROWS UNBOUNDED PRECEDING) AS fp,
        FROM loc__pooled_sorted
    ) WHERE is_last OR ends_tie
),
-- Only the points that gain a positive add to an area. Here the totals begin anew in each slot.
loc__pooled_steps AS (
    SELECT slot, s, (tp - tp0)::DOUBLE AS hits,
        (tp - tp_before)::DOUBLE AS tp, (tp0 - tp_before)::DOUBLE AS tp0,
        (fp - fp_before)::DOUBLE AS fp, (fp0 - fp_before)::DOUBLE AS fp0,
    FROM (
        SELECT *,
            max(CASE WHEN is_first THEN tp0 END) OVER (ROWS UNBOUNDED PRECEDING) AS tp_before,
            max(CASE WHEN is_first THEN fp0 END) OVER (ROWS UNBOUNDED PRECEDING) AS fp_before,
        FROM loc__pooled_points WHERE tp > tp0 OR is_first OR is_last
    )
),
loc__pooled AS MATERIALIZED (
    FROM (SELECT gid AS slot FROM loc__numbered) LEFT JOIN (
        -- A null score is the last of its slot, and a NaN the first. A tied negative is half above a positive.
        SELECT slot, bool_or(s IS NULL OR isnan(s)) AS lacks_score,
            loc__clipped(1 - sum(hits * (fp0 + fp)::DOUBLE / 2)::DOUBLE / nullif(max(tp) * max(fp), 0)) AS roc_auc,
            loc__clipped(sum(hits * (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)))::DOUBLE / nullif(max(tp), 0)) AS average_precision
        FROM loc__pooled_steps
        GROUP BY slot
    ) USING (slot)
),

loc__means AS (
    SELECT gid, avg(pairwise_auc) AS hand_till_auc,
        avg(coalesce(roc_auc, nullif(zero_division::DOUBLE, 'nan'))) AS macro_auc,
        sum(coalesce(roc_auc, nullif(zero_division::DOUBLE, 'nan')) * positives)::DOUBLE / nullif(sum(positives) FILTER (coalesce(roc_auc, nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_auc,
        avg(coalesce(average_precision, nullif(zero_division::DOUBLE, 'nan'))) AS macro_average_precision,
        sum(coalesce(average_precision, nullif(zero_division::DOUBLE, 'nan')) * positives)::DOUBLE / nullif(sum(positives) FILTER (coalesce(average_precision, nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_average_precision,
    FROM loc__areas GROUP BY gid
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['macro_auc', 'weighted_auc', 'hand_till_auc', 'macro_curve_auc',
             'macro_average_precision', 'micro_auc', 'micro_average_precision',
             'weighted_average_precision'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN list_contains(list_transform(map_values(loc__score_columns(scores)), lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and scores, so it would be scored against itself. Name the model''s column in scores.' END,
        (SELECT CASE
            WHEN bool_or(is_vector) AND (count(*) > 1 OR typeof(scores) LIKE 'MAP%') THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
            WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)
                THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
            END FROM loc__columns),
        (SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
                || '. All must have one length, with a label for each place in positions, and none may be null.'
            FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
        CASE WHEN positions IS NULL THEN (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(items))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__truths HAVING coalesce(min(loc__width(items)) > 1 AND min(len(items)) = max(len(items)), false)) END,
        (SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
                || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
            FROM (
                SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
                FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT (SELECT bool_or(is_vector) FROM loc__columns))
            ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
                words[:place - 1] || [(MAP {'0': '1', 'false': 'true', 'neg': 'pos', 'negative': 'positive', 'no': 'yes'})[lower(words[place])]] || words[place + 1:], ''))
            WHERE lower(words[place]) IN ['0', 'false', 'neg', 'negative', 'no']),
        CASE WHEN positions IS NULL AND (SELECT bool_or(is_vector) FROM loc__columns) AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
            (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
                FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted) ANTI JOIN loc__bound USING (label)),
            (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
                FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
        ) || ' Name the class of each place in positions.' END,
        (SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
        (SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
            -- A lone score is all there is of a binary model, and labels may name both its classes.
            WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL AND is_true
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, NULL::VARCHAR, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, NOT coalesce((SELECT any_value(is_single) FROM loc__cells), true) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.'
            FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
                AND NOT EXISTS (FROM loc__bound JOIN (FROM loc__true_labels UNION SELECT label FROM loc__wanted) USING (label))),
        (SELECT min('Score column ''' || source_name || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM (SELECT slot FROM loc__areas WHERE lacks_score) JOIN loc__slots USING (slot)),
        (SELECT min('Column ''' || truth || ''' holds ''' || label || ''', for which there is no score column. Add one, name the'
                || ' classes to average in labels, or use loc_auc.')
            FROM loc__true_labels ANTI JOIN loc__bound USING (label) WHERE labels IS NULL AND coalesce((SELECT any_value(is_single) FROM loc__cells), true))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), macro_auc, coalesce(weighted_auc, nullif(zero_division::DOUBLE, 'nan')) AS weighted_auc,
        CASE WHEN coalesce((SELECT any_value(is_single) FROM loc__cells), true) THEN coalesce(hand_till_auc, nullif(zero_division::DOUBLE, 'nan')) END AS hand_till_auc,
        coalesce(macro_curve_auc, nullif(zero_division::DOUBLE, 'nan')) AS macro_curve_auc, macro_average_precision,
        coalesce(micro_auc, nullif(zero_division::DOUBLE, 'nan')) AS micro_auc,
    coalesce(micro_average_precision, nullif(zero_division::DOUBLE, 'nan')) AS micro_average_precision,
    coalesce(weighted_average_precision, nullif(zero_division::DOUBLE, 'nan')) AS weighted_average_precision,
    FROM (
        FROM (FROM loc__means JOIN loc__numbered USING (gid)
            JOIN (SELECT slot AS gid, roc_auc AS micro_auc, average_precision AS micro_average_precision FROM loc__pooled) USING (gid)
            LEFT JOIN (SELECT gid, sum(((x::DOUBLE - x0::DOUBLE) * (y::DOUBLE + y0::DOUBLE)::DOUBLE / nullif(2, 0))) + ((1 - max(x)::DOUBLE) * (1 + max(y)::DOUBLE)::DOUBLE / nullif(2, 0)) AS macro_curve_auc FROM loc__macro GROUP BY gid) USING (gid))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_auc_summary IS 'The averages that go by the name of "macro AUC", each under a name of its own.';

-- Several labels per row.

CREATE OR REPLACE MACRO loc_multilabel_per_class(
    data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight
    := NULL, separators := NULL, zero_division := NULL, positions := NULL
) AS TABLE WITH RECURSIVE
loc__counted AS (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w
    FROM (
        SELECT COLUMNS(loc__keys(group_by)), COLUMNS([truth]) AS loc__t, COLUMNS([prediction]) AS loc__p,
            CASE WHEN weight IS NULL THEN count(*) ELSE loc__sum(loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight)) END AS loc__w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
        GROUP BY ALL
    )
    WHERE loc__w <> 0
),

loc__lists AS MATERIALIZED (
    SELECT k, w, loc__set(t, separators, truth, false) AS t, loc__set(p, separators, prediction, false) AS p FROM loc__counted
),
loc__items AS MATERIALIZED (
    SELECT k, w, list_distinct(CASE WHEN labels IS NULL THEN t
        ELSE list_filter(t, lambda item: list_contains(cast_to_type(labels, t), item)) END) AS t,
        coalesce(list_distinct(CASE WHEN labels IS NULL THEN p
            ELSE list_filter(p, lambda item: list_contains(cast_to_type(labels, t), item)) END), []) AS p
    FROM (
        SELECT k, w, t, CASE WHEN typeof(p) = typeof(t) THEN cast_to_type(p, t)
            ELSE list_transform(p, lambda item: loc__alike(item, t[1], prediction, truth)) END AS p
        FROM (
            SELECT k, w,
                struct_extract_at({'a': t, 'b': loc__indicated(t, positions, truth)}, CASE WHEN positions IS NULL THEN 1 ELSE 2 END) AS t,
                struct_extract_at({'a': p, 'b': loc__indicated(p, positions, prediction)}, CASE WHEN positions IS NULL THEN 1 ELSE 2 END) AS p
            FROM loc__lists
        )
    )
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t[1] FROM loc__items LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__items GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__items) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            SELECT k, label, CASE WHEN is_hit THEN w ELSE 0 END, 0, CASE WHEN is_hit THEN 0 ELSE w END
            FROM (SELECT k, label, w, list_contains(p, label) AS is_hit FROM (SELECT k, p, w, unnest(t) AS label FROM loc__items))
            UNION ALL
            SELECT k, label, 0, w, 0 FROM (SELECT k, t, w, unnest(p) AS label FROM loc__items) WHERE NOT list_contains(t, label)
            UNION ALL
            -- The classes that positions names count in every group, though they may never occur.
            SELECT k, cast_to_type(named, (SELECT t[1] FROM loc__items LIMIT 1)), 0, 0, 0
            FROM loc__groups, (SELECT unnest(positions) AS named) WHERE labels IS NULL
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM loc__groups) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['label', 'support', 'tp', 'fp', 'fn', 'tn', 'recall', 'precision', 'specificity', 'fpr',
             'f1', 'mcc'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN positions IS NULL THEN coalesce(
            (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(t))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__lists HAVING coalesce(min(loc__width(t)) > 1 AND min(len(t)) = max(len(t)), false)),
            (SELECT 'Column ''' || prediction || ''' holds 0/1 vectors of length ' || min(len(p))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__lists HAVING coalesce(min(loc__width(p)) > 1 AND min(len(p)) = max(len(p)), false))
        ) END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, true AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), label, tp + fn AS support, tp, fp, fn, tn,
        coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS recall,
        coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS "precision",
        coalesce((tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS specificity,
        coalesce((fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS fpr,
        coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) AS f1,
        coalesce(((tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)::DOUBLE / nullif(sqrt((tp::DOUBLE + fp::DOUBLE) * (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)), 0)), nullif(zero_division::DOUBLE, 'nan')) AS mcc,
    FROM (
        FROM (FROM loc__classes WHERE reported)
        WHERE (FROM loc__checked)
        ORDER BY position ASC NULLS LAST, place ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_multilabel_per_class IS 'Score each label of rows that have several, with the columns of per_class.';

CREATE OR REPLACE MACRO loc_multilabel_summary(
    data, truth := 'truth', prediction := 'prediction', group_by := [], labels := NULL, weight
    := NULL, separators := NULL, zero_division := NULL, positions := NULL
) AS TABLE WITH RECURSIVE
loc__counted AS (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__t AS t, loc__p AS p, loc__total(loc__w, weight) AS w
    FROM (
        SELECT COLUMNS(loc__keys(group_by)), COLUMNS([truth]) AS loc__t, COLUMNS([prediction]) AS loc__p,
            CASE WHEN weight IS NULL THEN count(*) ELSE loc__sum(loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight)) END AS loc__w
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
        GROUP BY ALL
    )
    WHERE loc__w <> 0
),

loc__lists AS MATERIALIZED (
    SELECT k, w, loc__set(t, separators, truth, false) AS t, loc__set(p, separators, prediction, false) AS p FROM loc__counted
),
loc__items AS MATERIALIZED (
    SELECT k, w, list_distinct(CASE WHEN labels IS NULL THEN t
        ELSE list_filter(t, lambda item: list_contains(cast_to_type(labels, t), item)) END) AS t,
        coalesce(list_distinct(CASE WHEN labels IS NULL THEN p
            ELSE list_filter(p, lambda item: list_contains(cast_to_type(labels, t), item)) END), []) AS p
    FROM (
        SELECT k, w, t, CASE WHEN typeof(p) = typeof(t) THEN cast_to_type(p, t)
            ELSE list_transform(p, lambda item: loc__alike(item, t[1], prediction, truth)) END AS p
        FROM (
            SELECT k, w,
                struct_extract_at({'a': t, 'b': loc__indicated(t, positions, truth)}, CASE WHEN positions IS NULL THEN 1 ELSE 2 END) AS t,
                struct_extract_at({'a': p, 'b': loc__indicated(p, positions, prediction)}, CASE WHEN positions IS NULL THEN 1 ELSE 2 END) AS p
            FROM loc__lists
        )
    )
),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT t[1] FROM loc__items LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__items GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__items) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

loc__summed AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, loc__class AS label, loc__tp AS tp, loc__fp AS fp, loc__fn AS fn
    FROM (
        -- The group columns hash faster on their own than as a struct.
        SELECT k.*, loc__class,
            CASE WHEN weight IS NULL THEN sum(loc__tp::DOUBLE)::BIGINT ELSE loc__sum(loc__tp) END AS loc__tp,
            CASE WHEN weight IS NULL THEN sum(loc__fp::DOUBLE)::BIGINT ELSE loc__sum(loc__fp) END AS loc__fp,
            CASE WHEN weight IS NULL THEN sum(loc__fn::DOUBLE)::BIGINT ELSE loc__sum(loc__fn) END AS loc__fn
        FROM (
            SELECT k, label, CASE WHEN is_hit THEN w ELSE 0 END, 0, CASE WHEN is_hit THEN 0 ELSE w END
            FROM (SELECT k, label, w, list_contains(p, label) AS is_hit FROM (SELECT k, p, w, unnest(t) AS label FROM loc__items))
            UNION ALL
            SELECT k, label, 0, w, 0 FROM (SELECT k, t, w, unnest(p) AS label FROM loc__items) WHERE NOT list_contains(t, label)
            UNION ALL
            -- The classes that positions names count in every group, though they may never occur.
            SELECT k, cast_to_type(named, (SELECT t[1] FROM loc__items LIMIT 1)), 0, 0, 0
            FROM loc__groups, (SELECT unnest(positions) AS named) WHERE labels IS NULL
            UNION ALL
            SELECT k, label, 0, 0, 0 FROM loc__groups, loc__wanted WHERE labels IS NOT NULL
        ) sides(k, loc__class, loc__tp, loc__fp, loc__fn)
        GROUP BY ALL
    )
),
loc__places AS (
    SELECT label, is_true, is_called, labels IS NULL OR place IS NOT NULL AS reported,
        row_number() OVER (ORDER BY place ASC NULLS LAST, label ASC)::INTEGER AS place
    FROM (SELECT label, bool_or(tp + fn > 0) AS is_true, bool_or(tp + fp > 0) AS is_called FROM loc__summed GROUP BY label)
    LEFT JOIN loc__wanted USING (label)
),
-- Numbers sort much faster than text.
loc__classes AS NOT MATERIALIZED (
    SELECT c.k, position, label, place, reported, tp, fp, fn, loc__remainder(n, tp + fp + fn) AS tn
    FROM loc__summed c
    JOIN (SELECT k, n, row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS position FROM loc__groups) g
        ON g.k IS NOT DISTINCT FROM c.k
    JOIN loc__places USING (label)
),

loc__averages AS (
    SELECT k AS averaged, count(*) AS n_labels, count(*) FILTER (tp + fp = 0) AS n_never_predicted,
        (sum(tp)::DOUBLE / nullif(sum(tp)::DOUBLE + sum(fp)::DOUBLE, 0)) AS micro_precision,
        sum(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * (tp + fn))::DOUBLE / nullif(sum((tp + fn)) FILTER (coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_precision,
        (sum(tp)::DOUBLE / nullif(sum(tp)::DOUBLE + sum(fn)::DOUBLE, 0)) AS micro_recall,
        sum(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * (tp + fn))::DOUBLE / nullif(sum((tp + fn)) FILTER (coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_recall,
        (2 * sum(tp)::DOUBLE / nullif(2 * sum(tp)::DOUBLE + sum(fp)::DOUBLE + sum(fn)::DOUBLE, 0)) AS micro_f1,
        sum(coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * (tp + fn))::DOUBLE / nullif(sum((tp + fn)) FILTER (coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS weighted_f1,
        avg(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_precision,
        avg(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_recall,
        avg(coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan'))) AS macro_f1,
    FROM loc__classes WHERE reported GROUP BY k
),

loc__item_means AS (
    SELECT k,
        sum(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * w)::DOUBLE / nullif(sum(w) FILTER (coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS item_precision,
        sum(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * w)::DOUBLE / nullif(sum(w) FILTER (coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS item_recall,
        sum(coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * w)::DOUBLE / nullif(sum(w) FILTER (coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS item_f1,
        sum(coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) * w)::DOUBLE / nullif(sum(w) FILTER (coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) IS NOT NULL), 0) AS item_jaccard,
        sum(w * (fp + fn = 0)::INTEGER)::DOUBLE / sum(w) AS exact_match,
        sum(w * (tp > 0)::INTEGER)::DOUBLE / sum(w) AS any_match,
        sum(((fp::DOUBLE + fn::DOUBLE)::DOUBLE / nullif(n_labels::DOUBLE, 0)) * w)::DOUBLE / nullif(sum(w) FILTER (((fp::DOUBLE + fn::DOUBLE)::DOUBLE / nullif(n_labels::DOUBLE, 0)) IS NOT NULL), 0) AS hamming_loss
    FROM (
        SELECT k, w, len(list_intersect(t, p)) AS tp, len(p) - tp AS fp, len(t) - tp AS fn,
            n_labels, coalesce(n_labels, 0) - tp - fp - fn AS tn
        FROM loc__items LEFT JOIN loc__averages ON k = averaged WHERE t IS NOT NULL
    )
    GROUP BY k
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['n', 'unlabelled', 'n_labels', 'exact_match', 'any_match', 'hamming_loss',
             'item_precision', 'item_recall', 'item_f1', 'micro_precision', 'micro_recall',
             'micro_f1', 'macro_precision', 'macro_recall', 'macro_f1', 'weighted_precision',
             'weighted_recall', 'weighted_f1', 'item_jaccard'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN positions IS NULL THEN coalesce(
            (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(t))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__lists HAVING coalesce(min(loc__width(t)) > 1 AND min(len(t)) = max(len(t)), false)),
            (SELECT 'Column ''' || prediction || ''' holds 0/1 vectors of length ' || min(len(p))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__lists HAVING coalesce(min(loc__width(p)) > 1 AND min(len(p)) = max(len(p)), false))
        ) END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN list_contains(list_transform([prediction], lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and prediction, so it would be scored against itself. Name the model''s column in prediction.' END,
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, is_true, is_called FROM loc__places) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                CASE WHEN bool_or(lower(label) = lower(truth) AND NOT is_called) AND bool_or(lower(label) = lower(prediction) AND NOT is_true)
                    THEN 'The header is repeated among the rows, as happens when files are appended. Drop those rows in a CTE.' END,
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || CASE WHEN is_true THEN truth ELSE prediction END || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, prediction, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, true AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        ))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), n, unlabelled, coalesce(n_labels, 0) AS n_labels,
        coalesce(exact_match, nullif(zero_division::DOUBLE, 'nan')) AS exact_match,
    coalesce(any_match, nullif(zero_division::DOUBLE, 'nan')) AS any_match,
    coalesce(hamming_loss, nullif(zero_division::DOUBLE, 'nan')) AS hamming_loss,
        coalesce(item_precision, nullif(zero_division::DOUBLE, 'nan')) AS item_precision,
    coalesce(item_recall, nullif(zero_division::DOUBLE, 'nan')) AS item_recall,
    coalesce(item_f1, nullif(zero_division::DOUBLE, 'nan')) AS item_f1,
        coalesce(micro_precision, nullif(zero_division::DOUBLE, 'nan')) AS micro_precision,
    coalesce(micro_recall, nullif(zero_division::DOUBLE, 'nan')) AS micro_recall,
    coalesce(micro_f1, nullif(zero_division::DOUBLE, 'nan')) AS micro_f1,
    coalesce(macro_precision, nullif(zero_division::DOUBLE, 'nan')) AS macro_precision,
    coalesce(macro_recall, nullif(zero_division::DOUBLE, 'nan')) AS macro_recall,
    coalesce(macro_f1, nullif(zero_division::DOUBLE, 'nan')) AS macro_f1,
    coalesce(weighted_precision, nullif(zero_division::DOUBLE, 'nan')) AS weighted_precision,
    coalesce(weighted_recall, nullif(zero_division::DOUBLE, 'nan')) AS weighted_recall,
    coalesce(weighted_f1, nullif(zero_division::DOUBLE, 'nan')) AS weighted_f1,

        coalesce(item_jaccard, nullif(zero_division::DOUBLE, 'nan')) AS item_jaccard,
    FROM (
        FROM (FROM loc__groups LEFT JOIN loc__item_means USING (k) LEFT JOIN loc__averages ON k IS NOT DISTINCT FROM averaged)
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_multilabel_summary IS 'Score each group of multi-label rows in one row.';

-- Predicted probabilities, added up by bin in one scan.

CREATE OR REPLACE MACRO loc__bin(x, bins) AS greatest(
    round(x::DOUBLE * bins) - (x::DOUBLE <= loc__rounded(round(x::DOUBLE * bins)::DOUBLE / bins, typeof(x) = 'FLOAT'))::INTEGER, 0
)::INTEGER;
COMMENT ON MACRO loc__bin IS 'Internal: a probability''s bin, from its nearest edge in its tied_col float type.';

CREATE OR REPLACE MACRO loc_probability_summary(
    data, truth, scores, top_k := 2, bins := 15, group_by := [], labels := NULL, weight := NULL,
    separators := NULL, positions := NULL
) AS TABLE WITH RECURSIVE
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT COLUMNS(list_distinct(map_values(loc__score_columns(scores)))) FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w,
            list_value(UNPACK(loc__score(COLUMNS(list_distinct(map_values(loc__score_columns(scores)))), scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof(COLUMNS(list_distinct(map_values(loc__score_columns(scores))))), 'FLOAT'))) AS floats
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__scored AS MATERIALIZED (
    SELECT k, t, loc__sum(w) AS w, width, [bin] AS values, col::INTEGER - 1 AS skipped,
        max(CASE WHEN p IS NULL THEN coalesce(s::DOUBLE, 'nan') END) AS stray, min(total) AS least_total, max(total) AS most_total,
    tops, 
        sum(w::DOUBLE * p) AS score,
        sum(w::DOUBLE * (0 - ln(least(greatest(p::DOUBLE, epsilon::DOUBLE), 1 - epsilon::DOUBLE)))) AS loss_if_true,
        sum(w::DOUBLE * (0 - ln(least(greatest((1 - p::DOUBLE)::DOUBLE, epsilon::DOUBLE), 1 - epsilon::DOUBLE)))) AS loss_if_false,
        sum(w::DOUBLE * (pow(p::DOUBLE - 1, 2))) AS error_if_true,
        sum(w::DOUBLE * (pow(p::DOUBLE - 0, 2))) AS error_if_false,
        sum(w::DOUBLE * CASE WHEN s > cut THEN 1 WHEN s = cut THEN tie_credit ELSE 0 END) AS in_top_k,
    FROM (
        SELECT *, CASE WHEN s BETWEEN 0 AND 1 THEN s END AS p, loc__bin(p, try_cast(bins AS SMALLINT)) AS bin,
            CASE WHEN col = top THEN coalesce(tied, [top]) END AS tops,
        FROM (
            SELECT *, unnest(values) AS s, generate_subscripts(values, 1) AS col
            FROM (SELECT *, CASE WHEN len(values) > 1 THEN list_sum(values::DOUBLE[]) END AS total, CASE WHEN len(values) > 1 THEN list_sort(values, 'DESC') END AS falling,
                least(try_cast(top_k AS INTEGER), len(falling)) AS places, falling[places] AS cut, list_position(falling, cut) - 1 AS above,
                (places - above)::DOUBLE / (len(falling) - list_position(list_reverse(falling), cut) + 1 - above) AS tie_credit,
                list_position(values, falling[1]) AS top,
                CASE WHEN falling[1] = falling[2] THEN list_filter(range(1, len(values) + 1), lambda place: values[place] = falling[1]) END AS tied,
                CASE WHEN typeof(values) = 'FLOAT[]' THEN pow(2, -23) ELSE pow(2, -52) END AS epsilon FROM (
                SELECT * REPLACE (list_transform(values, lambda score: coalesce(loc__in_unit_range(score), score)) AS values) FROM loc__rows
            ))
        )
    )
    GROUP BY k, t, width, col, bin, tops
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND coalesce(min(loc__width(items)) OVER () > 1 AND min(len(items)) OVER () = max(len(items)) OVER (), false) AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, struct_extract_at({'a': indicated, 'b': items}, CASE WHEN positions IS NOT NULL AND typeof(given) LIKE '%]' THEN 1 ELSE 2 END) AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT label FROM loc__true_labels LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT typeof(scores) LIKE 'MAP%' AS is_implied, loc__kind(entry.key) AS kind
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
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, (SELECT bool_or(is_vector) FROM loc__columns) AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted)
    )
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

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
loc__binned AS MATERIALIZED (FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
    SELECT gid, c.t, r.w, score, loss_if_true, loss_if_false, error_if_true, error_if_false, in_top_k, tops, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
    FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given
) JOIN loc__classes USING (col))),

loc__form AS (
    SELECT is_exclusive, CASE WHEN is_exclusive THEN 1 ELSE classes END AS problems,
        CASE WHEN is_exclusive AND classes = 2 THEN 0.5 ELSE 1 END AS brier_scale
    FROM (SELECT ((SELECT count(*) FROM loc__bound) > 1 AND separators IS NULL AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)) AS is_exclusive, count(*) AS classes FROM loc__classes)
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
loc__baselines AS (
    SELECT gid,
        sum(positives * (0 - ln(least(greatest(prevalence::DOUBLE, (2.2250738585072014e-308)::DOUBLE), 1 - (2.2250738585072014e-308)::DOUBLE)))
            + CASE WHEN is_exclusive THEN 0 ELSE negatives * (0 - ln(least(greatest((1 - prevalence)::DOUBLE, (2.2250738585072014e-308)::DOUBLE), 1 - (2.2250738585072014e-308)::DOUBLE))) END) AS base_losses,
        sum(positives * (pow(prevalence::DOUBLE - 1, 2))
            + negatives * (pow(prevalence::DOUBLE - 0, 2))) AS base_errors
    FROM (SELECT *, positives::DOUBLE / nullif(positives + negatives, 0) AS prevalence FROM loc__slots), loc__form GROUP BY gid
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['n', 'log_loss', 'brier', 'd2_log_loss', 'd2_brier', 'ece', 'top_k_accuracy'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN typeof(top_k) NOT LIKE '%INT%' OR coalesce(try_cast(top_k AS DOUBLE), 0) NOT BETWEEN 1 AND 1000000
            THEN 'top_k must be a whole number from 1 to 1000000.' END,
        CASE WHEN typeof(bins) NOT LIKE '%INT%' OR coalesce(try_cast(bins AS DOUBLE), 0) NOT BETWEEN 1 AND 10000
            THEN 'bins must be a whole number from 1 to 10000.' END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN list_contains(list_transform(map_values(loc__score_columns(scores)), lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and scores, so it would be scored against itself. Name the model''s column in scores.' END,
        (SELECT CASE
            WHEN bool_or(is_vector) AND (count(*) > 1 OR typeof(scores) LIKE 'MAP%') THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
            WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)
                THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
            END FROM loc__columns),
        (SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
                || '. All must have one length, with a label for each place in positions, and none may be null.'
            FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
        CASE WHEN positions IS NULL THEN (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(items))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__truths HAVING coalesce(min(loc__width(items)) > 1 AND min(len(items)) = max(len(items)), false)) END,
        (SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
                || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
            FROM (
                SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
                FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT (SELECT bool_or(is_vector) FROM loc__columns))
            ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
                words[:place - 1] || [(MAP {'0': '1', 'false': 'true', 'neg': 'pos', 'negative': 'positive', 'no': 'yes'})[lower(words[place])]] || words[place + 1:], ''))
            WHERE lower(words[place]) IN ['0', 'false', 'neg', 'negative', 'no']),
        CASE WHEN positions IS NULL AND (SELECT bool_or(is_vector) FROM loc__columns) AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
            (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
                FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted) ANTI JOIN loc__bound USING (label)),
            (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
                FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
        ) || ' Name the class of each place in positions.' END,
        (SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
        (SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
            -- A lone score is all there is of a binary model, and labels may name both its classes.
            WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL AND is_true
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, NULL::VARCHAR, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, NOT coalesce((SELECT any_value(is_single) FROM loc__cells), true) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.'
            FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
                AND NOT EXISTS (FROM loc__bound JOIN (FROM loc__true_labels UNION SELECT label FROM loc__wanted) USING (label))),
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
                    FILTER (((SELECT count(*) FROM loc__bound) > 1 AND separators IS NULL AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)) AND greatest(1 - least_total, most_total - 1) > 0.050001)
            )
            FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given JOIN loc__bound ON col = skipped + 1),
        CASE WHEN ((SELECT count(*) FROM loc__bound) > 1 AND separators IS NULL AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)) THEN coalesce(
            CASE WHEN len(labels) < (SELECT count(*) FROM loc__bound) THEN 'labels must name every score column here, since the classes share'
                || ' one probability. To score one class against the rest, give scores its column alone.' END,
            (SELECT min('Column ''' || truth || ''' holds ''' || label || ''', for which there is no score column. Add one, of zeros if the'
                || ' model cannot predict that, or drop those rows.') FROM loc__true_labels ANTI JOIN loc__bound USING (label))
        ) END
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), n, losses::DOUBLE / problems::DOUBLE / n AS log_loss, errors * brier_scale::DOUBLE / problems::DOUBLE / n AS brier,
        1 - losses::DOUBLE / nullif(base_losses, 0) AS d2_log_loss, 1 - errors::DOUBLE / nullif(base_errors, 0) AS d2_brier,
        gaps::DOUBLE / problems::DOUBLE / n AS ece, found::DOUBLE / n AS top_k_accuracy
    FROM (
        FROM (FROM loc__numbered LEFT JOIN loc__losses USING (gid) LEFT JOIN loc__baselines USING (gid) LEFT JOIN loc__gaps USING (gid), loc__form)
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_probability_summary IS 'Score predicted probabilities: log loss, Brier score, their D², ECE and top-k accuracy.';

CREATE OR REPLACE MACRO loc_calibration_curve(
    data, truth, scores, bins := 15, group_by := [], labels := NULL, weight := NULL, separators
    := NULL, positions := NULL, frequencies := NULL
) AS TABLE WITH RECURSIVE
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT COLUMNS(list_distinct(map_values(loc__score_columns(scores)))) FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w,
            list_value(UNPACK(loc__score(COLUMNS(list_distinct(map_values(loc__score_columns(scores)))), scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof(COLUMNS(list_distinct(map_values(loc__score_columns(scores))))), 'FLOAT'))) AS floats
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__scored AS MATERIALIZED (
    SELECT k, t, loc__sum(w) AS w, width, [bin] AS values, col::INTEGER - 1 AS skipped,
        max(CASE WHEN p IS NULL THEN coalesce(s::DOUBLE, 'nan') END) AS stray, min(total) AS least_total, max(total) AS most_total,

        sum(w::DOUBLE * p) AS score,
        sum(w::DOUBLE * w) AS squares,
        sum(w::DOUBLE * (w - floor(w))) AS fractions,
    FROM (
        SELECT *, CASE WHEN s BETWEEN 0 AND 1 THEN s END AS p, loc__bin(p, try_cast(bins AS SMALLINT)) AS bin,
        FROM (
            SELECT *, unnest(values) AS s, generate_subscripts(values, 1) AS col
            FROM (SELECT *, CASE WHEN len(values) > 1 THEN list_sum(values::DOUBLE[]) END AS total,  FROM (
                SELECT * REPLACE (list_transform(values, lambda score: coalesce(loc__in_unit_range(score), score)) AS values) FROM loc__rows
            ))
        )
    )
    GROUP BY k, t, width, col, bin
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND coalesce(min(loc__width(items)) OVER () > 1 AND min(len(items)) OVER () = max(len(items)) OVER (), false) AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, struct_extract_at({'a': indicated, 'b': items}, CASE WHEN positions IS NOT NULL AND typeof(given) LIKE '%]' THEN 1 ELSE 2 END) AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT label FROM loc__true_labels LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT typeof(scores) LIKE 'MAP%' AS is_implied, loc__kind(entry.key) AS kind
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
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, (SELECT bool_or(is_vector) FROM loc__columns) AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted)
    )
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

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
loc__binned AS MATERIALIZED (FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
    SELECT gid, c.t, r.w, score, squares, fractions, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
    FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given
) JOIN loc__classes USING (col))),

-- The rule of core/weights.py. Where all weights are 0 or 1, both readings agree.
loc__weights AS MATERIALIZED (
    SELECT coalesce(sum(fractions), 0) = 0 AS are_whole, are_whole AND coalesce(sum(squares) = sum(w), true) AS are_ones FROM loc__binned
),
loc__bins AS (
    SELECT slot, s, loc__sum(w) AS size, sum(score)::DOUBLE / size AS mean_score, least(loc__sum(CASE WHEN is_hit THEN w ELSE 0 END)::DOUBLE / size, 1) AS observed,
        -- Weights that are not frequencies give Kish's effective number of rows.
        CASE WHEN (SELECT coalesce(frequencies, are_whole) FROM loc__weights) THEN size ELSE size::DOUBLE / sum(squares) * size END AS trials
    FROM loc__binned GROUP BY slot, s
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['label', 'lower', 'upper', 'n', 'mean_score', 'observed', 'observed_lower',
             'observed_upper'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN typeof(bins) NOT LIKE '%INT%' OR coalesce(try_cast(bins AS DOUBLE), 0) NOT BETWEEN 1 AND 10000
            THEN 'bins must be a whole number from 1 to 10000.' END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN list_contains(list_transform(map_values(loc__score_columns(scores)), lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and scores, so it would be scored against itself. Name the model''s column in scores.' END,
        (SELECT CASE
            WHEN bool_or(is_vector) AND (count(*) > 1 OR typeof(scores) LIKE 'MAP%') THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
            WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)
                THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
            END FROM loc__columns),
        (SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
                || '. All must have one length, with a label for each place in positions, and none may be null.'
            FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
        CASE WHEN positions IS NULL THEN (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(items))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__truths HAVING coalesce(min(loc__width(items)) > 1 AND min(len(items)) = max(len(items)), false)) END,
        (SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
                || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
            FROM (
                SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
                FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT (SELECT bool_or(is_vector) FROM loc__columns))
            ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
                words[:place - 1] || [(MAP {'0': '1', 'false': 'true', 'neg': 'pos', 'negative': 'positive', 'no': 'yes'})[lower(words[place])]] || words[place + 1:], ''))
            WHERE lower(words[place]) IN ['0', 'false', 'neg', 'negative', 'no']),
        CASE WHEN positions IS NULL AND (SELECT bool_or(is_vector) FROM loc__columns) AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
            (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
                FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted) ANTI JOIN loc__bound USING (label)),
            (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
                FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
        ) || ' Name the class of each place in positions.' END,
        (SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
        (SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
            -- A lone score is all there is of a binary model, and labels may name both its classes.
            WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL AND is_true
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, NULL::VARCHAR, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, NOT coalesce((SELECT any_value(is_single) FROM loc__cells), true) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.'
            FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
                AND NOT EXISTS (FROM loc__bound JOIN (FROM loc__true_labels UNION SELECT label FROM loc__wanted) USING (label))),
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
                    FILTER (((SELECT count(*) FROM loc__bound) > 1 AND separators IS NULL AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)) AND greatest(1 - least_total, most_total - 1) > 0.050001)
            )
            FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given JOIN loc__bound ON col = skipped + 1),
        (SELECT CASE
            WHEN frequencies AND weight IS NULL THEN 'frequencies needs weight, the column with the numbers of rows.'
            WHEN frequencies AND NOT are_whole THEN 'Weight column ''' || weight || ''' holds fractions, which cannot be numbers of rows. Drop frequencies.'
            WHEN frequencies IS NULL AND are_whole AND NOT are_ones AND weight <> 'n' THEN 'Weight column ''' || weight
                || ''' holds whole numbers. Pass frequencies := true if each stands for so many rows, and else frequencies := false.'
        END FROM loc__weights)
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), label, s::DOUBLE / try_cast(bins AS SMALLINT) AS lower, (s + 1)::DOUBLE / try_cast(bins AS SMALLINT) AS upper, size AS n, mean_score,
        observed, bounds.lower AS observed_lower, bounds.upper AS observed_upper
    FROM (
        FROM (FROM (SELECT *, loc_wilson(hits, trials) AS bounds FROM (SELECT *, observed * trials AS hits FROM loc__bins)) JOIN loc__slots USING (slot))
        WHERE (FROM loc__checked)
        ORDER BY slot ASC NULLS LAST, s ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_calibration_curve IS 'How often each class is true at each level of its probability, with 95% Wilson bounds.';

-- Aggregates of true labels and scores.

CREATE OR REPLACE MACRO loc__is_positive(loc__t, label) AS CASE
    WHEN label IS NOT NULL THEN loc__t = loc__alike(loc__label(label, 'label'), loc__t, 'label', 'truth')
    WHEN typeof(loc__t) <> 'VARCHAR' AND try_cast(loc__t AS DOUBLE) IN (0, 1) THEN try_cast(loc__t AS BOOLEAN)
    WHEN loc__t IS NOT NULL THEN error('The truth is not Boolean or 0/1, so the score needs label: the class that it stands for.')
END;
COMMENT ON MACRO loc__is_positive IS 'Internal: whether a true label is the class of a single score.';

CREATE OR REPLACE MACRO loc__seen_beside(texts, label) AS CASE WHEN typeof(label) = 'VARCHAR' THEN list_transform([texts],
    lambda loc__seen_beside_prior: list_transform(list_distinct(loc__seen_beside_prior || [label::VARCHAR]), lambda loc__text: {'label': loc__text,
        'is_true': loc__text <> label::VARCHAR OR coalesce(list_contains(loc__seen_beside_prior, label::VARCHAR), false), 'is_called': loc__text = label::VARCHAR}))[1] END;
COMMENT ON MACRO loc__seen_beside IS 'Internal: the list of (label, is_true, is_called) for a single score.';

CREATE OR REPLACE MACRO loc__curve(x, label, zero_division) AS list_transform(list_transform(list_transform([x],
    lambda loc__curve_prior: {
        'rows': list_sort(list_transform(loc__curve_prior, lambda loc__item: {'s': (loc__item).s, 'w': (loc__item).w}), 'DESC'),
        'each_weight': CASE WHEN list_bool_and(list_transform(loc__curve_prior, lambda loc__item: abs((loc__item).w) = abs(loc__curve_prior[1].w))) THEN abs(loc__curve_prior[1].w) END,
        'seen': CASE WHEN typeof(label) = 'VARCHAR' THEN loc__seen_beside(list_distinct(list_transform(loc__curve_prior, lambda loc__item: (loc__item).note::VARCHAR)), label) END,
        'is_copy': CASE WHEN typeof(loc__curve_prior[1].note) = 'BOOLEAN' AND loc__curve_prior[1].note::VARCHAR = 'true'
            THEN list_bool_and(list_transform(loc__curve_prior, lambda loc__item: (loc__item).note::VARCHAR = 'true')) END
    }),
    lambda loc__curve_prior: loc__unless(coalesce(
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        loc__label_mistake((loc__curve_prior).seen, 'truth', NULL::VARCHAR, 'pass a Boolean as the truth'),
        CASE WHEN list_bool_or(list_transform((loc__curve_prior).rows, lambda loc__item: (loc__item).w <> 0 AND ((loc__item).s IS NULL OR isnan((loc__item).s))))
            THEN 'The score holds a null or NaN where a score is needed. Fill in or drop those rows.' END,
        CASE WHEN (loc__curve_prior).is_copy AND (loc__curve_prior).rows[1].s <> (loc__curve_prior).rows[-1].s THEN 'The truth and the score are the same column, so it would be scored against itself. If they are two, rename one.' END
    ), {
        'ends': loc__run_ends(list_transform((loc__curve_prior).rows, lambda loc__item: (loc__item).s)),
        'is_positive': list_transform((loc__curve_prior).rows, lambda loc__item: (loc__item).w < 0),
        'positives': list_filter((loc__curve_prior).rows, lambda loc__item: (loc__item).w < 0),
        'negatives': coalesce(list_sum(list_transform((loc__curve_prior).rows, lambda loc__item: greatest((loc__item).w, 0))), 0),
        'each_weight': (loc__curve_prior).each_weight,
        'totals': CASE WHEN (loc__curve_prior).each_weight IS NULL THEN loc__running(list_transform((loc__curve_prior).rows, lambda loc__item: abs((loc__item).w))) END
    })),
    lambda loc__curve_prior: {
        'negatives': (loc__curve_prior).negatives,
        'tp': list_select(loc__running(list_transform((loc__curve_prior).positives, lambda loc__item: -(loc__item).w)), loc__run_ends(list_transform((loc__curve_prior).positives, lambda loc__item: (loc__item).s))),
        'runs': list_transform(list_filter(range(1, len((loc__curve_prior).ends) + 1), lambda loc__item: (loc__curve_prior).is_positive[(loc__curve_prior).ends[loc__item]]), lambda loc__item: {'above': coalesce((loc__curve_prior).totals[(loc__curve_prior).ends[loc__item - 1]], (loc__curve_prior).ends[loc__item - 1] * (loc__curve_prior).each_weight, 0), 'called': coalesce((loc__curve_prior).totals[(loc__curve_prior).ends[loc__item]], (loc__curve_prior).ends[loc__item] * (loc__curve_prior).each_weight, 0)})
    })[1];
COMMENT ON MACRO loc__curve IS 'Internal: the weight of the negatives, and the totals at each score of a positive.';

CREATE OR REPLACE MACRO loc_roc_auc_agg(truth, score, label := NULL, weight := 1, zero_division := NULL) AS list_transform(list_transform([loc__curve(list({
        's': loc__number(least(score), 'score'),
        'w': CASE WHEN loc__total(loc__weight(weight, 'weight'), 'weight') = 0 THEN 0
            ELSE weight::DOUBLE * coalesce(1 - 2 * loc__is_positive(loc__label(least(truth), 'truth'), label)::INTEGER, 0) END,
        'note': struct_extract_at({'a': CASE WHEN typeof(truth) SIMILAR TO 'VARCHAR|ENUM.*' AND label IS NOT NULL AND try_cast(weight AS DOUBLE) > 0 THEN truth::VARCHAR END, 'b': CASE WHEN alias(truth) = alias(score) AND typeof(truth) = typeof(score) THEN truth::VARCHAR IS NOT DISTINCT FROM score::VARCHAR ELSE false END}, CASE WHEN typeof(label) = 'VARCHAR' THEN 1 ELSE 2 END)
    }), label, zero_division)],
    lambda loc__prior: list_sum(list_transform((loc__prior).runs, lambda loc__item, loc__i: ((loc__prior).tp[loc__i] - coalesce((loc__prior).tp[loc__i - 1], 0)) * (1 - ((loc__item).called - (loc__prior).tp[loc__i] + (loc__item).above - coalesce((loc__prior).tp[loc__i - 1], 0))::DOUBLE / nullif(2 * (loc__prior).negatives, 0))))::DOUBLE / (loc__prior).tp[-1]),
    lambda loc__prior: coalesce(loc__clipped(loc__prior), nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_roc_auc_agg IS 'Aggregate of true labels and scores: the area under one class''s ROC curve.';

CREATE OR REPLACE MACRO loc_average_precision_agg(truth, score, label := NULL, weight := 1, zero_division := NULL) AS list_transform(list_transform([loc__curve(list({
        's': loc__number(least(score), 'score'),
        'w': CASE WHEN loc__total(loc__weight(weight, 'weight'), 'weight') = 0 THEN 0
            ELSE weight::DOUBLE * coalesce(1 - 2 * loc__is_positive(loc__label(least(truth), 'truth'), label)::INTEGER, 0) END,
        'note': struct_extract_at({'a': CASE WHEN typeof(truth) SIMILAR TO 'VARCHAR|ENUM.*' AND label IS NOT NULL AND try_cast(weight AS DOUBLE) > 0 THEN truth::VARCHAR END, 'b': CASE WHEN alias(truth) = alias(score) AND typeof(truth) = typeof(score) THEN truth::VARCHAR IS NOT DISTINCT FROM score::VARCHAR ELSE false END}, CASE WHEN typeof(label) = 'VARCHAR' THEN 1 ELSE 2 END)
    }), label, zero_division)],
    lambda loc__prior: list_sum(list_transform((loc__prior).runs, lambda loc__item, loc__i: ((loc__prior).tp[loc__i] - coalesce((loc__prior).tp[loc__i - 1], 0)) * ((((loc__prior).tp[loc__i])::DOUBLE / nullif(((loc__prior).tp[loc__i])::DOUBLE + ((loc__item).called - (loc__prior).tp[loc__i])::DOUBLE, 0)))))::DOUBLE / (loc__prior).tp[-1]),
    lambda loc__prior: coalesce(loc__clipped(loc__prior), nullif(zero_division::DOUBLE, 'nan')))[1];
COMMENT ON MACRO loc_average_precision_agg IS 'Aggregate of true labels and scores: the step-wise area under one class''s precision-recall curve.';

CREATE OR REPLACE MACRO loc__probability(x) AS coalesce(loc__in_unit_range(x)::DOUBLE, error('The score holds ' || coalesce(x::VARCHAR, 'a null')
    || '. Probabilities lie in 0..1: convert logits or percentages, and drop rows without.'));
COMMENT ON MACRO loc__probability IS 'Internal: a score that lies in 0..1, or an error.';

CREATE OR REPLACE MACRO loc__probabilities(x, true_label, label) AS list_transform(list_transform([x],
    lambda loc__probabilities_prior: {
        'p': list_transform(map_values(loc__probabilities_prior), lambda loc__item: loc__probability(loc__number(loc__item, 'score'))),
        'place': list_position(list_transform(map_keys(loc__probabilities_prior), lambda loc__item: loc__alike(loc__label(loc__item, 'score'), true_label, 'score', 'truth')), true_label)
    }),
    lambda loc__probabilities_prior: CASE WHEN label IS NOT NULL OR coalesce(len((loc__probabilities_prior).p), 0) < 2
            THEN error('Pass a single score with label, or a MAP of the probabilities of all classes without.')
        WHEN (loc__probabilities_prior).place IS NULL
            THEN error('The truth holds ''' || true_label || ''', for which there is no score column. Add it to the MAP.')
        WHEN abs(list_sum((loc__probabilities_prior).p) - 1) > 0.050001
            THEN error('The scores of a row add up to ' || list_sum((loc__probabilities_prior).p) || ', not 1. Pass a probability for every class, or one score with label.')
        ELSE loc__probabilities_prior END)[1];
COMMENT ON MACRO loc__probabilities IS 'Internal: a row''s MAP of probabilities as a list, and the place of its true class.';

CREATE OR REPLACE MACRO loc__log_loss(x FLOAT, true_label, label) AS (0 - ln(least(greatest((CASE WHEN loc__is_positive(true_label, label) THEN loc__probability(loc__number(x, 'score')) ELSE 1 - loc__probability(loc__number(x, 'score')) END)::DOUBLE, (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE), 1 - (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE))),
(x DOUBLE, true_label, label) AS (0 - ln(least(greatest((CASE WHEN loc__is_positive(true_label, label) THEN loc__probability(loc__number(x, 'score')) ELSE 1 - loc__probability(loc__number(x, 'score')) END)::DOUBLE, (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE), 1 - (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE))),
(x BIGINT, true_label, label) AS (0 - ln(least(greatest((CASE WHEN loc__is_positive(true_label, label) THEN loc__probability(loc__number(x, 'score')) ELSE 1 - loc__probability(loc__number(x, 'score')) END)::DOUBLE, (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE), 1 - (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE))),
(x BOOLEAN, true_label, label) AS (0 - ln(least(greatest((CASE WHEN loc__is_positive(true_label, label) THEN loc__probability(loc__number(x, 'score')) ELSE 1 - loc__probability(loc__number(x, 'score')) END)::DOUBLE, (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE), 1 - (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE))),
(x VARCHAR, true_label, label) AS (0 - ln(least(greatest((CASE WHEN loc__is_positive(true_label, label) THEN loc__probability(loc__number(x, 'score')) ELSE 1 - loc__probability(loc__number(x, 'score')) END)::DOUBLE, (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE), 1 - (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE))),
(x, true_label, label) AS list_transform([loc__probabilities(x, true_label, label)],
    lambda loc__log_loss_prior: (0 - ln(least(greatest(((loc__log_loss_prior).p[(loc__log_loss_prior).place])::DOUBLE, (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE), 1 - (CASE WHEN typeof(x) SIMILAR TO '(MAP.*, )?FLOAT.?' THEN pow(2, -23) ELSE pow(2, -52) END)::DOUBLE))))[1];
COMMENT ON MACRO loc__log_loss IS 'Internal: one row''s part of loc_log_loss_agg.';

CREATE OR REPLACE MACRO loc_log_loss_agg(truth, score, label := NULL, weight := 1) AS list_transform([{
        'loss': sum(CASE WHEN loc__weight(weight, 'weight') <> 0 AND loc__label(least(truth), 'truth') IS NOT NULL THEN weight::DOUBLE * loc__log_loss(least(score), loc__label(least(truth), 'truth'), label) END),
        'n': sum(CASE WHEN loc__weight(weight, 'weight') <> 0 AND loc__label(least(truth), 'truth') IS NOT NULL THEN weight::DOUBLE * 1 END),
        'seen': loc__seen_beside(list(DISTINCT CASE WHEN typeof(truth) SIMILAR TO 'VARCHAR|ENUM.*' AND label IS NOT NULL AND try_cast(weight AS DOUBLE) > 0 THEN truth::VARCHAR END), label),
        'is_copy': bool_and(CASE WHEN alias(truth) = alias(score) AND typeof(truth) = typeof(score) THEN truth::VARCHAR IS NOT DISTINCT FROM score::VARCHAR ELSE false END) AND var_pop(CASE WHEN CASE WHEN alias(truth) = alias(score) AND typeof(truth) = typeof(score) THEN truth::VARCHAR IS NOT DISTINCT FROM score::VARCHAR ELSE false END THEN try_cast(truth::VARCHAR AS BOOLEAN)::INTEGER END) > 0
    }],
    lambda loc__prior: loc__unless(
        coalesce(loc__label_mistake((loc__prior).seen, 'truth', NULL::VARCHAR, 'pass a Boolean as the truth'), CASE WHEN (loc__prior).is_copy THEN 'The truth and the score are the same column, so it would be scored against itself. If they are two, rename one.' END),
        CASE WHEN coalesce(list_bool_and(list_transform((loc__prior).seen, lambda loc__item: (loc__item).is_true)), true)
            THEN (loc__prior).loss::DOUBLE / loc__total(coalesce((loc__prior).n, 0), 'weight') END))[1];
COMMENT ON MACRO loc_log_loss_agg IS 'Aggregate of true labels and probabilities: the mean of -ln(the true class''s probability).';

CREATE OR REPLACE MACRO loc__brier(x FLOAT, true_label, label) AS (pow((loc__probability(loc__number(x, 'score')))::DOUBLE - (loc__is_positive(true_label, label))::DOUBLE, 2)),
(x DOUBLE, true_label, label) AS (pow((loc__probability(loc__number(x, 'score')))::DOUBLE - (loc__is_positive(true_label, label))::DOUBLE, 2)),
(x BIGINT, true_label, label) AS (pow((loc__probability(loc__number(x, 'score')))::DOUBLE - (loc__is_positive(true_label, label))::DOUBLE, 2)),
(x BOOLEAN, true_label, label) AS (pow((loc__probability(loc__number(x, 'score')))::DOUBLE - (loc__is_positive(true_label, label))::DOUBLE, 2)),
(x VARCHAR, true_label, label) AS (pow((loc__probability(loc__number(x, 'score')))::DOUBLE - (loc__is_positive(true_label, label))::DOUBLE, 2)),
(x, true_label, label) AS list_transform([loc__probabilities(x, true_label, label)],
    lambda loc__brier_prior: list_sum(list_transform((loc__brier_prior).p, lambda loc__p, loc__i: (pow(loc__p::DOUBLE - (loc__i = (loc__brier_prior).place)::DOUBLE, 2))))::DOUBLE / CASE len((loc__brier_prior).p) WHEN 2 THEN 2 ELSE 1 END)[1];
COMMENT ON MACRO loc__brier IS 'Internal: one row''s part of loc_brier_agg.';

CREATE OR REPLACE MACRO loc_brier_agg(truth, score, label := NULL, weight := 1) AS list_transform([{
        'loss': sum(CASE WHEN loc__weight(weight, 'weight') <> 0 AND loc__label(least(truth), 'truth') IS NOT NULL THEN weight::DOUBLE * loc__brier(least(score), loc__label(least(truth), 'truth'), label) END),
        'n': sum(CASE WHEN loc__weight(weight, 'weight') <> 0 AND loc__label(least(truth), 'truth') IS NOT NULL THEN weight::DOUBLE * 1 END),
        'seen': loc__seen_beside(list(DISTINCT CASE WHEN typeof(truth) SIMILAR TO 'VARCHAR|ENUM.*' AND label IS NOT NULL AND try_cast(weight AS DOUBLE) > 0 THEN truth::VARCHAR END), label),
        'is_copy': bool_and(CASE WHEN alias(truth) = alias(score) AND typeof(truth) = typeof(score) THEN truth::VARCHAR IS NOT DISTINCT FROM score::VARCHAR ELSE false END) AND var_pop(CASE WHEN CASE WHEN alias(truth) = alias(score) AND typeof(truth) = typeof(score) THEN truth::VARCHAR IS NOT DISTINCT FROM score::VARCHAR ELSE false END THEN try_cast(truth::VARCHAR AS BOOLEAN)::INTEGER END) > 0
    }],
    lambda loc__prior: loc__unless(
        coalesce(loc__label_mistake((loc__prior).seen, 'truth', NULL::VARCHAR, 'pass a Boolean as the truth'), CASE WHEN (loc__prior).is_copy THEN 'The truth and the score are the same column, so it would be scored against itself. If they are two, rename one.' END),
        CASE WHEN coalesce(list_bool_and(list_transform((loc__prior).seen, lambda loc__item: (loc__item).is_true)), true)
            THEN (loc__prior).loss::DOUBLE / loc__total(coalesce((loc__prior).n, 0), 'weight') END))[1];
COMMENT ON MACRO loc_brier_agg IS 'Aggregate of true labels and probabilities: the mean squared error of the probabilities, halved for two classes.';

-- The best threshold on each class's score.

CREATE OR REPLACE MACRO loc_best_threshold(
    data, truth, scores, maximize := 'f1', min_precision := NULL, min_recall := NULL, max_fpr :=
    NULL, costs := NULL, group_by := [], labels := NULL, weight := NULL, separators := NULL,
    zero_division := NULL, positions := NULL, max_share := NULL
) AS TABLE WITH RECURSIVE
loc__whole_source AS NOT MATERIALIZED (FROM query_table(data)),
loc__score_source AS NOT MATERIALIZED (SELECT COLUMNS(list_distinct(map_values(loc__score_columns(scores)))) FROM query_table(data)),
loc__columns AS MATERIALIZED (
    SELECT row_number() OVER ()::INTEGER AS col, lower(column_name) AS name, column_type LIKE '%]' AS is_vector
    FROM (DESCRIBE FROM loc__score_source)
),
loc__rows AS NOT MATERIALIZED (
    SELECT k, t, w, loc__flat(nested) AS values, floats,
        CASE WHEN typeof(nested) LIKE '%[][]' THEN len(values)::INTEGER END AS width
    FROM (
        SELECT struct_pack(*COLUMNS(loc__keys(group_by))) AS k, COLUMNS([truth]) AS t, loc__weight(COLUMNS([coalesce(weight, 'loc__one')]), weight) AS w,
            list_value(UNPACK(loc__score(COLUMNS(list_distinct(map_values(loc__score_columns(scores)))), scores::VARCHAR))) AS nested,
            list_value(UNPACK(starts_with(typeof(COLUMNS(list_distinct(map_values(loc__score_columns(scores))))), 'FLOAT'))) AS floats
        FROM (SELECT *, 1 AS loc__one FROM query_table(data))
    ) WHERE w <> 0
),
loc__scored AS MATERIALIZED (
    SELECT k, t, w, width, values, 0 AS skipped FROM loc__rows
),
loc__truths AS MATERIALIZED (
    SELECT *, loc__set(given, separators, truth, is_single) AS items FROM (
        SELECT k, t AS given, loc__total(loc__sum(w), weight) AS w, min(width) AS narrowest, max(width) AS widest,
            typeof(t) NOT LIKE '%]' AND NOT (typeof(t) SIMILAR TO 'VARCHAR|ENUM.*'
    AND (separators IS NOT NULL OR coalesce(bool_and(loc__is_list_text(t)) OVER (), false))) AS is_single
        FROM loc__scored WHERE skipped = 0 GROUP BY k, t
    )
),
loc__indicators AS (
    SELECT *, loc__indicated(CASE WHEN are_vectors THEN items END, positions, truth) AS indicated
    FROM (SELECT *, positions IS NOT NULL AND coalesce(min(loc__width(items)) OVER () > 1 AND min(len(items)) OVER () = max(len(items)) OVER (), false) AS are_vectors FROM loc__truths)
),
loc__cells AS MATERIALIZED (
    SELECT k, given, w, is_single, narrowest, widest, CASE WHEN are_vectors THEN cast_to_type(indicated, typed)
        ELSE list_transform(items, lambda item: loc__alike(item, typed[1], truth, 'positions')) END AS t
    -- With positions, the labels of a list column have the type of the positions.
    FROM (SELECT *, struct_extract_at({'a': indicated, 'b': items}, CASE WHEN positions IS NOT NULL AND typeof(given) LIKE '%]' THEN 1 ELSE 2 END) AS typed FROM loc__indicators)
),
loc__true_labels AS MATERIALIZED (SELECT DISTINCT unnest(list_distinct(t)) AS label FROM loc__cells),
loc__wanted AS (
    SELECT loc__alike(loc__label(given, 'labels'), (SELECT label FROM loc__true_labels LIMIT 1), 'labels', truth) AS label, place
    FROM (SELECT unnest(labels) AS given, generate_subscripts(labels, 1) AS place)
),

loc__groups AS (
    SELECT k,
        loc__sum(CASE WHEN t IS NULL THEN 0 ELSE w END) AS n, loc__sum(CASE WHEN t IS NULL THEN w ELSE 0 END) AS unlabelled,
        coalesce(sum(w) FILTER (t IS NOT NULL AND true), 0) AS called,
        coalesce(sum(w) FILTER (t IS NOT NULL AND NOT (true)), 0) AS abstained
    FROM loc__cells GROUP BY k
    UNION ALL
    SELECT struct_pack(*COLUMNS(loc__keys(group_by))), 0, 0, 0, 0
    FROM (SELECT k.* FROM (SELECT any_value(k) AS k FROM loc__cells) WHERE k IS NULL)
    WHERE len(loc__names(group_by)) = 0
),

-- Each score's label as text. It is_implied if it is only a column's name or a place's number.
loc__entries AS MATERIALIZED (
    SELECT col, entry.value AS source_name, entry.key::VARCHAR AS key, NOT typeof(scores) LIKE 'MAP%' AS is_implied, loc__kind(entry.key) AS kind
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
        ELSE error('''' || key || ''' cannot be a label of column ''' || truth || ''', which holds ' || loc__kind(sample) || '. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.')
    END AS label
    FROM (SELECT *, is_implied AND count(*) OVER () = 1 AS is_lone, (SELECT bool_or(is_vector) FROM loc__columns) AS is_place FROM loc__entries), (
        SELECT any_value(label) AS sample, typeof(sample) <> 'VARCHAR' AND coalesce(bool_and(loc__as_number(label) IN (0, 1)), true) AS is_binary
        FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted)
    )
),
loc__numbered AS MATERIALIZED (SELECT row_number() OVER (ORDER BY k ASC NULLS LAST)::INTEGER AS gid, k, n FROM loc__groups),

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

loc__gains AS MATERIALIZED (
    SELECT slot, s, loc__sum(CASE WHEN is_hit THEN w ELSE 0 END) AS hits, loc__sum(CASE WHEN is_hit THEN 0 ELSE w END) AS misses
    FROM (SELECT *, gid * classes + place AS slot, list_contains(t, label) AS is_hit FROM (
        SELECT gid, c.t, r.w, unnest(values) AS s, skipped + generate_subscripts(values, 1) AS col
        FROM loc__scored r JOIN loc__labelled c ON r.k = c.k AND r.t = c.given
    ) JOIN loc__classes USING (col))
    GROUP BY slot, s
),

loc__outcomes AS (
    SELECT slot, s, n, tp, fp, loc__remainder(positives, tp) AS fn, loc__remainder(negatives, fp) AS tn
    FROM (
        SELECT * REPLACE (cast_to_type(tp, positives) AS tp, cast_to_type(fp, positives) AS fp)
        FROM (
            SELECT slot, s, sum(hits::DOUBLE) OVER down AS tp, sum(misses::DOUBLE) OVER down AS fp
            FROM loc__gains WINDOW down AS (PARTITION BY slot ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
        ) JOIN (SELECT slot, n, positives, negatives FROM loc__slots) USING (slot)
    )
),
-- Every merit is on a scale of 1, so that one tolerance tells a tie.
loc__candidates AS MATERIALIZED (
    SELECT slot, s, tp, fp, fn, tn, (fp::DOUBLE + fn)::DOUBLE / n AS errors, CASE
        WHEN costs IS NOT NULL THEN -(try_cast(costs::VARCHAR AS DOUBLE[])[1] * fp + try_cast(costs::VARCHAR AS DOUBLE[])[2] * fn)::DOUBLE / n::DOUBLE / list_max(try_cast(costs::VARCHAR AS DOUBLE[]))
        WHEN maximize = 'recall' THEN (tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0))
        WHEN maximize = 'precision' THEN (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0))
        WHEN maximize = 'specificity' THEN (tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0))
        WHEN maximize = 'f1' THEN (2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0))
        WHEN maximize = 'mcc' THEN ((tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)::DOUBLE / nullif(sqrt((tp::DOUBLE + fp::DOUBLE) * (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)), 0))
        WHEN maximize = 'npv' THEN (tn::DOUBLE / nullif(tn::DOUBLE + fn::DOUBLE, 0))
        WHEN maximize = 'jaccard' THEN (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0))
        WHEN maximize = 'accuracy' THEN ((tp::DOUBLE + tn::DOUBLE)::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE + tn::DOUBLE, 0))
        WHEN maximize = 'youden' THEN (tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) - fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0))
    END AS merit
    FROM loc__outcomes
    WHERE merit IS NOT NULL
        AND (min_precision IS NULL OR (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)) >= min_precision::DOUBLE - 1e-12)
        AND (min_recall IS NULL OR (tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)) >= min_recall::DOUBLE - 1e-12)
        AND (max_fpr IS NULL OR (fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)) <= max_fpr::DOUBLE + 1e-12)
        AND (max_share IS NULL OR ((tp::DOUBLE + fp::DOUBLE)::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE + tn::DOUBLE, 0)) <= max_share::DOUBLE + 1e-12)
),
loc__best AS (
    SELECT DISTINCT ON (slot) * FROM (
        FROM loc__candidates JOIN (SELECT slot, max(merit) AS most FROM loc__candidates GROUP BY slot) USING (slot)
        WHERE merit >= most - 1e-12
        QUALIFY errors <= min(errors) OVER (PARTITION BY slot) + 1e-12
    ) ORDER BY slot ASC, s DESC
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['label', 'threshold', 'tp', 'fp', 'fn', 'tn', 'recall', 'precision', 'fpr', 'f1', 'mcc',
             'share', 'lift', 'specificity', 'npv', 'jaccard', 'accuracy', 'youden'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN coalesce(maximize::VARCHAR, '') NOT IN ('recall', 'precision', 'specificity', 'f1', 'mcc', 'npv', 'jaccard', 'accuracy', 'youden')
                THEN 'maximize must be one of recall, precision, specificity, f1, mcc, npv, jaccard, accuracy, youden.'
            WHEN costs IS NOT NULL AND maximize <> 'f1' THEN 'costs does not go with maximize, as it minimises the cost instead.'
            WHEN costs IS NOT NULL AND NOT coalesce(
                    len(try_cast(costs::VARCHAR AS DOUBLE[])) = 2 AND list_min(try_cast(costs::VARCHAR AS DOUBLE[])) >= 0
                    AND try_cast(costs::VARCHAR AS DOUBLE[])[1] + try_cast(costs::VARCHAR AS DOUBLE[])[2] BETWEEN 5e-324 AND 1.7e308, false)
                THEN 'costs takes two finite numbers, not negative and not both 0: that of a false positive, and that of a false negative.'
            WHEN NOT min_precision::DOUBLE BETWEEN 0 AND 1 THEN 'min_precision must be between 0 and 1.'
            WHEN NOT min_recall::DOUBLE BETWEEN 0 AND 1 THEN 'min_recall must be between 0 and 1.'
            WHEN NOT max_fpr::DOUBLE BETWEEN 0 AND 1 THEN 'max_fpr must be between 0 and 1.'
            WHEN NOT max_share::DOUBLE BETWEEN 0 AND 1 THEN 'max_share must be between 0 and 1.'
        END,
        CASE WHEN nullif(zero_division::DOUBLE, 'nan') NOT IN (0, 1) THEN 'zero_division must be NULL, NaN, 0 or 1.' END,
        CASE WHEN len(labels) = 0 OR list_unique(labels) < len(labels)
            THEN 'labels needs one or more labels, each once and none null.' END,
        CASE WHEN len(positions) = 0 OR list_unique(positions) < len(positions)
            THEN 'positions needs a label for each place, each once and none null.' END,
        CASE WHEN list_contains(list_transform(map_values(loc__score_columns(scores)), lambda name: lower(name)), lower(truth))
            THEN 'Column ''' || truth || ''' is in both truth and scores, so it would be scored against itself. Name the model''s column in scores.' END,
        (SELECT CASE
            WHEN bool_or(is_vector) AND (count(*) > 1 OR typeof(scores) LIKE 'MAP%') THEN 'A column of score vectors goes alone in scores. Name its places in positions.'
            WHEN positions IS NOT NULL AND NOT bool_or(is_vector) AND coalesce((SELECT any_value(is_single) FROM loc__cells), true)
                THEN 'positions names the places of a vector, but neither the truth nor the scores hold lists.'
            END FROM loc__columns),
        (SELECT 'Column ''' || scores::VARCHAR || ''' holds a vector of length ' || min(narrowest) || ' or ' || max(widest)
                || '. All must have one length, with a label for each place in positions, and none may be null.'
            FROM loc__labelled HAVING min(narrowest) <> (SELECT count(*) FROM loc__entries) OR max(widest) <> min(narrowest)),
        CASE WHEN positions IS NULL THEN (SELECT 'Column ''' || truth || ''' holds 0/1 vectors of length ' || min(len(items))
                || ', not lists of labels. Name the label of each place in positions.'
            FROM loc__truths HAVING coalesce(min(loc__width(items)) > 1 AND min(len(items)) = max(len(items)), false)) END,
        (SELECT min('Score column ''' || source_name || ''' stands beside ''' || column_name || ''', so it may be the probability of class 0.'
                || ' Name its class in scores: MAP {0: ''' || source_name || '''} or MAP {1: ''' || source_name || '''}.')
            FROM (
                SELECT source_name, words, unnest(range(1, len(words) + 1)) AS place
                FROM (SELECT source_name, regexp_extract_all(source_name, '(?s)\d+|[A-Z]?[a-z]+|[A-Z]+|.') AS words FROM loc__bound WHERE is_positive AND NOT (SELECT bool_or(is_vector) FROM loc__columns))
            ) JOIN (DESCRIBE FROM loc__whole_source) ON lower(column_name) = lower(array_to_string(
                words[:place - 1] || [(MAP {'0': '1', 'false': 'true', 'neg': 'pos', 'negative': 'positive', 'no': 'yes'})[lower(words[place])]] || words[place + 1:], ''))
            WHERE lower(words[place]) IN ['0', 'false', 'neg', 'negative', 'no']),
        CASE WHEN positions IS NULL AND (SELECT bool_or(is_vector) FROM loc__columns) AND (SELECT count(*) > 1 FROM loc__bound) THEN coalesce(
            (SELECT 'The places of the score vectors stand for 0 to ' || (SELECT count(*) - 1 FROM loc__bound) || ', but there is the class ''' || min(label) || '''.'
                FROM (FROM loc__true_labels UNION SELECT label FROM loc__wanted) ANTI JOIN loc__bound USING (label)),
            (SELECT 'labels only orders the result, but it may be meant as the places of the score vectors.'
                FROM loc__wanted JOIN loc__bound USING (label) HAVING count(*) = (SELECT count(*) FROM loc__bound) AND bool_or(place <> col))
        ) || ' Name the class of each place in positions.' END,
        (SELECT min('scores gives the label ''' || label || ''' twice. Give each label once.') FROM (SELECT label FROM loc__bound GROUP BY label HAVING count(*) > 1)),
        (SELECT min('labels names ''' || label || ''', for which there is no score column.') FROM loc__wanted ANTI JOIN loc__bound USING (label)
            -- A lone score is all there is of a binary model, and labels may name both its classes.
            WHERE NOT (len(labels) = 2 AND (SELECT count(*) FROM loc__bound) = 1 AND EXISTS (FROM loc__classes))),
        (WITH loc__seen AS MATERIALIZED (
            SELECT label::VARCHAR AS label, typeof(label) = 'VARCHAR' AS is_text, bool_or(is_true) AS is_true, bool_or(is_called) AS is_called
            FROM (SELECT label, true, false FROM loc__true_labels UNION ALL SELECT label, false, true FROM loc__bound) seen(label, is_true, is_called) WHERE label IS NOT NULL AND (is_true OR is_called) GROUP BY ALL
        ),
        -- As the argument of a table function, a table's name needs no quotes.
        loc__from_text AS (SELECT regexp_matches(name::VARCHAR, '(?i)\.(csv|tsv|txt)(\.gz|\.zst)?[''\]]*$') AS is_text_file FROM repeat(data, 1) given(name))
        SELECT coalesce(
            (SELECT coalesce(
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which looks like a total or a note below the table. Drop that row in a CTE.')
                    FILTER (is_text_file AND NOT is_called AND regexp_matches(label, '(?i)^\s*((grand |sub)?totals?\s*:?\s*$|(source|note)s?:)')),
                min('Column ''' || truth || ''' holds ''' || label || '''' || ', which may stand for a missing value. Read the file in a CTE with read_csv(..., nullstr := ''' || label
                        || '''), or pass labels if it is a class.')
                    FILTER (is_text_file AND labels IS NULL AND is_true
                        AND (label IN ('NA', 'N/A', '#N/A', 'NaN', 'nan', 'NULL', 'null', '<NA>', '\N') OR (label = 'None' AND NOT is_true)))
            ) FROM loc__seen, loc__from_text),
            (SELECT loc__label_mistake(seen, truth, NULL::VARCHAR, 'pass labels', is_text := is_text, in_sets := in_sets) FROM (
                SELECT list({'label': label, 'is_true': is_true, 'is_called': is_called}) AS seen, any_value(is_text) AS is_text, NOT coalesce((SELECT any_value(is_single) FROM loc__cells), true) AS in_sets
                FROM loc__seen WHERE labels IS NULL
            ))
        )),
        (SELECT 'None of the score columns ' || scores::VARCHAR || ' names a label of column ''' || truth || ''', such as ''' || min(label) || '''. Name each score column after its label, name the places of a vector in positions, or pass a MAP from label to column.'
            FROM loc__true_labels WHERE (SELECT bool_and(is_named AND NOT (is_binary AND loc__as_number(label) IN (0, 1))) FROM loc__bound)
                AND NOT EXISTS (FROM loc__bound JOIN (FROM loc__true_labels UNION SELECT label FROM loc__wanted) USING (label))),
        (SELECT min('Score column ''' || source_name || ''' holds a null or NaN where a score is needed. Fill in or drop those rows.')
            FROM (SELECT slot FROM loc__gains GROUP BY slot HAVING bool_or(s IS NULL OR isnan(s))) JOIN loc__slots USING (slot))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one' AND (name = maximize OR NOT list_contains(['specificity', 'npv', 'jaccard', 'accuracy', 'youden'], name))) FROM (
    SELECT unnest(k), label, s::DOUBLE AS threshold, tp, fp, fn, tn,
        CASE WHEN s IS NOT NULL THEN coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "recall",
        CASE WHEN s IS NOT NULL THEN coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "precision",
        CASE WHEN s IS NOT NULL THEN coalesce((fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "fpr",
        CASE WHEN s IS NOT NULL THEN coalesce((2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "f1",
        CASE WHEN s IS NOT NULL THEN coalesce(((tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)::DOUBLE / nullif(sqrt((tp::DOUBLE + fp::DOUBLE) * (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)), 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "mcc",
        CASE WHEN s IS NOT NULL THEN coalesce(((tp::DOUBLE + fp::DOUBLE)::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE + tn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "share",
        CASE WHEN s IS NOT NULL THEN coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)::DOUBLE / nullif((tp::DOUBLE + fn::DOUBLE)::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE + tn::DOUBLE, 0), 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "lift",
        CASE WHEN s IS NOT NULL THEN coalesce((tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "specificity",
        CASE WHEN s IS NOT NULL THEN coalesce((tn::DOUBLE / nullif(tn::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "npv",
        CASE WHEN s IS NOT NULL THEN coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "jaccard",
        CASE WHEN s IS NOT NULL THEN coalesce(((tp::DOUBLE + tn::DOUBLE)::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE + tn::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "accuracy",
        CASE WHEN s IS NOT NULL THEN coalesce((tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) - fp::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)), nullif(zero_division::DOUBLE, 'nan')) END AS "youden",
    FROM (
        FROM (FROM loc__slots LEFT JOIN loc__best USING (slot))
        WHERE (FROM loc__checked)
        ORDER BY slot ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_best_threshold IS 'The score of each class that makes the best threshold, with the counts and rates there.';

-- The CAFA measures.

CREATE OR REPLACE MACRO loc__cafa_stride(step) AS round(CASE WHEN step BETWEEN 4e-06 AND 1 THEN step::DOUBLE ELSE 0.01 END * 1000000000000)::BIGINT;
COMMENT ON MACRO loc__cafa_stride IS 'Internal: the step between thresholds, as a whole number of small units.';

CREATE OR REPLACE MACRO loc__cafa_grid(x, step) AS coalesce(loc__numbers(x), list_transform(
    generate_series(loc__cafa_stride(step), 1000000000000, loc__cafa_stride(step)), lambda multiple: multiple::DOUBLE / 1000000000000));
COMMENT ON MACRO loc__cafa_grid IS 'Internal: the thresholds, or else the exact multiples of a step.';

CREATE OR REPLACE MACRO loc_cafa_curve(
    predictions, truth, ontology, information := NULL, group_by := [], thresholds := NULL, known
    := NULL, terms := NULL, max_terms := NULL, propagation := 'max', include_roots := false,
    normalization := 'cafa', proteins := NULL, threshold_step := NULL, mode := 'full',
    separators := NULL
) AS TABLE WITH RECURSIVE
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
            1 AS named,
            coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
            loc__number(a.score, 'score') AS s
        FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(predictions)) loc__table) a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),

loc__whole_truth AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
        coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
        -- Only a result of cafa_benchmark has both these columns.
        struct_pack(*COLUMNS(lambda name: name IN ('knowledge', 'namespace', 'loc__one'))) AS marks
    FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(truth)) loc__table) a
),
loc__listed_proteins AS (SELECT unnest(loc__names(proteins)) AS protein),
loc__chosen_proteins AS MATERIALIZED (
    SELECT protein::VARCHAR AS spelling, contains(typeof(marks), 'namespace') AS has_namespace,
        cast_to_type(marks, {'loc__one': 1, 'namespace': ''}).namespace AS namespace
    FROM (
        SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, struct_pack(*COLUMNS(lambda name: name IN ('namespace', 'loc__one'))) AS marks
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(proteins, 'loc__listed_proteins')))
    )
),
loc__truth AS MATERIALIZED (
    FROM loc__whole_truth WHERE proteins IS NULL OR protein::VARCHAR IN (SELECT spelling FROM loc__chosen_proteins)
),
loc__parts AS MATERIALIZED (SELECT k, row_number() OVER (ORDER BY k)::INTEGER AS part FROM loc__truth GROUP BY k),
loc__spelt_parts AS (SELECT loc__id::INTEGER AS part, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT part AS loc__id, unnest(k) FROM loc__parts))),
loc__spelt_sources AS (SELECT loc__id::INTEGER AS sid, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT sid AS loc__id, unnest(k) FROM loc__given_keys))),
loc__links AS MATERIALIZED (
    SELECT part, shared, min(part) OVER (PARTITION BY shared) AS link
    FROM (SELECT part, cast_to_type(cast_to_type(k, (SELECT k FROM loc__spelt_sources LIMIT 1)), (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_parts)
),
loc__source_links AS MATERIALIZED (
    SELECT sid, link FROM (SELECT sid, cast_to_type(k, (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_sources)
    JOIN (FROM loc__links WHERE part = link) USING (shared)
),
loc__models AS MATERIALIZED (
    SELECT sid, min(sid) OVER (PARTITION BY k) AS mid FROM (
        SELECT loc__sid AS sid, struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k
        FROM (SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM (FROM loc__parts LIMIT 1) t, loc__given_keys s))
    )
),
loc__sources AS MATERIALIZED (
    SELECT k, mid, link, bool_or(is_signed) OVER (PARTITION BY mid) AS is_signed
    FROM loc__given_keys JOIN loc__models USING (sid) LEFT JOIN loc__source_links USING (sid)
),
-- The empty half of the union puts the predictions' columns first, and `named` makes a misspelt one an error.
loc__groups AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS gid, mid, part FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k, struct_pack(*COLUMNS(loc__keys(group_by))) AS named, loc__sid AS mid, loc__part AS part
        FROM (
            SELECT unnest(k) FROM loc__given_keys WHERE false
            UNION ALL BY NAME
            SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM loc__parts t, (FROM loc__given_keys WHERE sid IN (SELECT mid FROM loc__models)) s)
        )
    )
),
loc__proteins AS MATERIALIZED (
    SELECT k AS part_key, protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY part, protein)::INTEGER AS pid, part, link
    FROM (SELECT DISTINCT k, protein FROM loc__truth) JOIN loc__parts USING (k) JOIN loc__links USING (part)
),

loc__known AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known'))) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given UNION SELECT DISTINCT term FROM loc__truth UNION SELECT DISTINCT term FROM loc__known)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce(information, 'loc__no_information')) i
),
loc__listed AS (SELECT unnest(loc__names(terms)) AS term),
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN information IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
        AND (terms IS NULL OR tid IN (SELECT l.tid FROM query_table(loc__table_name(terms, 'loc__listed')) chosen
            JOIN loc__live l ON l.term = chosen.term::VARCHAR))
),

loc__ignored AS MATERIALIZED (SELECT DISTINCT pid, ancestor AS tid FROM loc__known a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
    JOIN loc__live USING (term) JOIN loc__closure USING (tid)),
loc__true AS MATERIALIZED (
    FROM (SELECT DISTINCT pid, ancestor AS tid FROM loc__truth a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.part_key = a.k
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
    WHERE NOT EXISTS (FROM loc__chosen_proteins WHERE has_namespace) OR (pid, space) IN (
        SELECT (pid, space) FROM loc__chosen_proteins c JOIN loc__proteins USING (spelling)
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace)
),
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),

loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE False OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE max_terms IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE max_terms IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= max_terms
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE propagation = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE propagation = 'max'
        UNION ALL
        FROM loc__filled WHERE propagation = 'fill'
    )
    GROUP BY ALL
),

loc__judged AS NOT MATERIALIZED (
    SELECT gid, pid, c.space, tid, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
loc__ranges AS MATERIALIZED (
    SELECT mid, min(s) AS lowest, max(s) AS highest
    FROM loc__direct_kept JOIN loc__terms USING (tid) JOIN loc__groups USING (gid) SEMI JOIN loc__units USING (pid, space) GROUP BY mid
),

loc__leveled AS NOT MATERIALIZED (
    FROM (
    SELECT * REPLACE (loc__advanced(level, 1, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 64, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 128, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 256, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 512, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 1024, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2048, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4096, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8192, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16384, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32768, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 65536, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 131072, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT *, 0 AS level FROM (SELECT DISTINCT s FROM loc__direct_kept)
    )))))))))))))))))))
),

loc__ranks AS (
    SELECT s, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s WHEN thresholds IS NULL THEN (round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) - (loc__rounded(round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) * loc__cafa_stride(threshold_step)::DOUBLE / 1000000000000, typeof(s) = 'FLOAT') > loc__clipped(s))::INTEGER)::INTEGER ELSE level END AS rank FROM loc__leveled
),

loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
        coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
    FROM (
        SELECT gid, pid, space, rank AS s, count(*) FILTER (is_true AND true) AS hits, count(*) FILTER (NOT is_true AND true) AS misses,
            sum(ia * (is_true AND true)::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND true)::INTEGER) AS miss_ia
        FROM loc__judged JOIN loc__ranks USING (s) GROUP BY gid, pid, space, rank
    )
    WINDOW above AS (PARTITION BY gid, pid, space ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
loc__changes AS (
    SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered,
        covered * n_true AS covered_true, covered * true_ia AS covered_ia, covered * (true_ia > 0)::INTEGER AS covered_informed,
        true_ia + wrong0 + miss_ia AS either, (1 - covered) * (true_ia + wrong0) AS either0,
        (either0 = 0 AND either > 0)::INTEGER AS normalizable,
        ((true_ia - found0 - hit_ia)::DOUBLE / nullif(either::DOUBLE, 0))
            - coalesce(((true_ia - found0)::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_ru,
        ((wrong0 + miss_ia)::DOUBLE / nullif(either::DOUBLE, 0))
            - coalesce((wrong0::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_mi,
        (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
        ((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
            - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0) AS precisions,
        (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS recalls,
        ((found0 + hit_ia)::DOUBLE / nullif((found0 + hit_ia)::DOUBLE + (wrong0 + miss_ia)::DOUBLE, 0))
            - coalesce((found0::DOUBLE / nullif(found0::DOUBLE + wrong0::DOUBLE, 0)), 0) AS ia_precisions,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (true_ia - hit_ia)::DOUBLE, 0)) AS ia_recalls
    FROM loc__steps JOIN loc__units USING (pid, space)
    UNION ALL BY NAME
    SELECT gid, space, unnest(range(1, len(loc__cafa_grid(thresholds, threshold_step)) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT coalesce(thresholds::VARCHAR = 'exact', false)
),
loc__sums AS MATERIALIZED (
    SELECT gid, space, s,
        sum(coalesce(sum(hits), 0)::DOUBLE) OVER down AS hits,
        sum(coalesce(sum(misses), 0)::DOUBLE) OVER down AS misses,
        sum(coalesce(sum(hit_ia), 0)::DOUBLE) OVER down AS hit_ia,
        sum(coalesce(sum(miss_ia), 0)::DOUBLE) OVER down AS miss_ia,
        sum(coalesce(sum(informative), 0)::DOUBLE) OVER down AS informative,
        sum(coalesce(sum(precisions), 0)::DOUBLE) OVER down AS precisions,
        sum(coalesce(sum(recalls), 0)::DOUBLE) OVER down AS recalls,
        sum(coalesce(sum(ia_precisions), 0)::DOUBLE) OVER down AS ia_precisions,
        sum(coalesce(sum(ia_recalls), 0)::DOUBLE) OVER down AS ia_recalls,
        sum(coalesce(sum(normalizable), 0)::DOUBLE) OVER down AS normalizable,
        sum(coalesce(sum(normalized_ru), 0)::DOUBLE) OVER down AS normalized_ru,
        sum(coalesce(sum(normalized_mi), 0)::DOUBLE) OVER down AS normalized_mi,
        sum(coalesce(sum(covered), 0)::DOUBLE) OVER down AS covered,
        sum(coalesce(sum(covered_true), 0)::DOUBLE) OVER down AS covered_true,
        sum(coalesce(sum(covered_ia), 0)::DOUBLE) OVER down AS covered_ia,
        sum(coalesce(sum(covered_informed), 0)::DOUBLE) OVER down AS covered_informed
    FROM loc__changes GROUP BY gid, space, s
    WINDOW down AS (PARTITION BY gid, space ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
),
loc__sizes AS MATERIALIZED (
    SELECT gid, space, coalesce(covered, 0) AS reached,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered, 0), whole.n) ELSE whole.n END AS n,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_true, 0), whole.n_true) ELSE whole.n_true END AS n_true,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_ia, 0), whole.true_ia) ELSE whole.true_ia END AS true_ia,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_informed, 0), whole.informed) ELSE whole.informed END AS informed,
    FROM loc__groups JOIN (
        SELECT part, space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia, count(*) FILTER (true_ia > 0) AS informed
        FROM loc__units GROUP BY part, space
    ) whole USING (part)
    LEFT JOIN (SELECT gid, space, max(COLUMNS(['covered', 'covered_true', 'covered_ia', 'covered_informed'])) FROM loc__sums GROUP BY gid, space) USING (gid, space)
),
loc__curve AS (
    SELECT gid, space, n, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s::DOUBLE ELSE loc__cafa_grid(thresholds, threshold_step)[s::BIGINT] END AS cut,
        CASE normalization WHEN 'pred' THEN covered ELSE n END AS averaged,
        CASE WHEN information IS NOT NULL THEN averaged END AS weighed,
        covered::DOUBLE / nullif(n, 0) AS coverage,
        loc__clipped(precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN n ELSE covered END, 0)) AS "precision",
        loc__clipped(recalls::DOUBLE / nullif(averaged, 0)) AS recall,
        (hits::DOUBLE / nullif(hits::DOUBLE + misses::DOUBLE, 0)) AS micro_precision,
        (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_recall,
        (2 * hits::DOUBLE / nullif(2 * hits::DOUBLE + misses::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_f1,
        loc__clipped(ia_precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN weighed ELSE informative END, 0)) AS information_precision,
        loc__clipped(ia_recalls::DOUBLE / nullif(weighed, 0)) AS information_recall,
        loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia)::DOUBLE / nullif(weighed, 0) AS remaining_uncertainty,
        miss_ia::DOUBLE / nullif(weighed, 0) AS misinformation,
        -- All the information of a protein with no prediction remains.
        CASE normalization WHEN 'pred' THEN 0 ELSE informed - covered_informed END AS missed,
        (sqrt((loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE + (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE)) AS normalized_s2,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + miss_ia::DOUBLE, 0)) AS information_micro_precision,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_recall,
        (2 * hit_ia::DOUBLE / nullif(2 * hit_ia::DOUBLE + miss_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_f1
    FROM loc__sums JOIN loc__sizes USING (gid, space)
    WHERE coalesce(thresholds::VARCHAR = 'exact', false) OR s > 0
),
loc__measures AS (
    SELECT *, (2 * c."precision"::DOUBLE * recall::DOUBLE / nullif(c."precision"::DOUBLE + recall::DOUBLE + (c."precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)) AS f1,
        (2 * information_precision::DOUBLE * information_recall::DOUBLE / nullif(information_precision::DOUBLE + information_recall::DOUBLE + (information_precision::DOUBLE + information_recall::DOUBLE = 0)::INTEGER, 0)) AS information_f1,
        (sqrt(remaining_uncertainty::DOUBLE * remaining_uncertainty::DOUBLE + misinformation::DOUBLE * misinformation::DOUBLE)) AS s2
    FROM loc__curve c
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['namespace', 'threshold', 'n', 'coverage', 'precision', 'recall', 'f1',
             'micro_precision', 'micro_recall', 'micro_f1', 'information_precision',
             'information_recall', 'information_f1', 'remaining_uncertainty', 'misinformation', 's2',
             'information_micro_precision', 'information_micro_recall', 'information_micro_f1'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END,
        (SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
            HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0),
        (SELECT min('proteins has the namespace ' || coalesce('''' || namespace || '''', 'NULL') || ', but the ontology does not. Spell it alike, or drop that column.')
            FROM loc__chosen_proteins c ANTI JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace WHERE has_namespace),
        CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.'
            WHEN mode NOT IN ('full', 'partial') THEN 'mode must be ''full'' or ''partial''.'
            WHEN NOT threshold_step BETWEEN 4e-06 AND 1
                THEN 'threshold_step must be a number from 0.000004 to 1.'
            WHEN proteins IS NOT NULL AND NOT EXISTS (FROM loc__truth)
                THEN 'No protein of proteins is in the truth. Check that the ids are spelt alike.'
            WHEN known IS NULL AND EXISTS (FROM loc__truth WHERE contains(typeof(marks), 'namespace')
                    AND cast_to_type(marks, {'loc__one': 1, 'knowledge': ''}).knowledge = 'partial')
                THEN 'The truth holds only what proteins with partial knowledge gained. Pass the old release as known, or drop the rows whose knowledge is ''partial''.'
            WHEN known IS NOT NULL AND NOT EXISTS (FROM loc__known WHERE protein::VARCHAR IN (SELECT protein::VARCHAR FROM loc__whole_truth))
                THEN 'No protein of known is in the truth. Check that the ids are spelt alike, or leave known out if nothing was known.'
            WHEN known IS NOT NULL AND ontology IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__known JOIN loc__live USING (term))
            THEN 'No term of the known table is in the ontology. Check that the ids are spelt alike.' END END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        CASE WHEN NOT EXISTS (FROM loc__truth JOIN loc__live USING (term))
            THEN 'No term of the truth is in the ontology. Check that the ids are spelt alike.' END,
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(truth))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known')))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END,
        CASE WHEN NOT EXISTS (FROM (SELECT DISTINCT pid, space FROM loc__direct_kept JOIN loc__terms USING (tid)) JOIN loc__units USING (pid, space))
            THEN 'No prediction is for a protein of the benchmark and a term of its ontology, with a score above 0. Check that the ids are spelt alike.' END,
        (SELECT 'Information must be finite and not negative.' FROM loc__information
            HAVING count(*) FILTER (ia IS NULL OR ia < 0) > 0 OR NOT isfinite(sum(ia))),
        (SELECT min('The information table gives several values for ''' || term || '''.')
            FROM (SELECT term FROM loc__information GROUP BY term HAVING count(*) > 1)),
        CASE WHEN information IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__information JOIN loc__live USING (term))
            THEN 'No term of the information table is in the ontology. Check that the ids are spelt alike.' END END,
        CASE WHEN normalization NOT IN ('cafa', 'pred', 'gt') THEN 'normalization must be ''cafa'', ''pred'' or ''gt''.'
            WHEN thresholds IS NOT NULL AND threshold_step IS NOT NULL THEN 'Pass thresholds or threshold_step, not both.'
            WHEN typeof(thresholds) = 'VARCHAR' AND thresholds::VARCHAR <> 'exact' THEN 'thresholds takes numbers, or ''exact''.' END,
        CASE WHEN typeof(thresholds) <> 'VARCHAR' THEN CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND 250000)
            OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
            THEN 'thresholds takes 1 to 250000 numbers, none of them NaN.' END END,
        (SELECT min('A score is ' || CASE WHEN lowest < 0 THEN lowest ELSE highest END
                || ', but the thresholds span 0..1. Rescale the scores, or pass thresholds on their scale, or ''exact''.')
            FROM loc__ranges WHERE thresholds IS NULL AND true AND (lowest < 0 OR highest > 1)),
        (SELECT min('Every score of a model is below the lowest threshold, ' || loc__cafa_grid(thresholds, threshold_step)[1] || ': the highest is ' || highest
                || '. Pass a smaller threshold_step, or thresholds := ''exact''.')
            FROM loc__ranges WHERE NOT (coalesce(thresholds::VARCHAR = 'exact', false) OR NOT true) AND highest::DOUBLE < loc__rounded(loc__cafa_grid(thresholds, threshold_step)[1], typeof(highest) = 'FLOAT'))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), namespace, cut AS threshold, n,
        "coverage",
        "precision",
        "recall",
        "f1",
        "micro_precision",
        "micro_recall",
        "micro_f1",
        "information_precision",
        "information_recall",
        "information_f1",
        "remaining_uncertainty",
        "misinformation",
        "s2",
        "information_micro_precision",
        "information_micro_recall",
        "information_micro_f1",
    FROM (
        FROM (FROM loc__measures JOIN loc__groups USING (gid) JOIN loc__spaces USING (space))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST, space ASC NULLS LAST, cut ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_cafa_curve IS 'The CAFA measures at each threshold, per model and namespace.';

CREATE OR REPLACE MACRO loc_cafa_summary(
    predictions, truth, ontology, information := NULL, group_by := [], thresholds := NULL, known
    := NULL, terms := NULL, max_terms := NULL, propagation := 'max', include_roots := false,
    normalization := 'cafa', proteins := NULL, threshold_step := NULL, mode := 'full',
    separators := NULL
) AS TABLE WITH RECURSIVE
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
            1 AS named,
            coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
            loc__number(a.score, 'score') AS s
        FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(predictions)) loc__table) a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),

loc__whole_truth AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
        coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
        -- Only a result of cafa_benchmark has both these columns.
        struct_pack(*COLUMNS(lambda name: name IN ('knowledge', 'namespace', 'loc__one'))) AS marks
    FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(truth)) loc__table) a
),
loc__listed_proteins AS (SELECT unnest(loc__names(proteins)) AS protein),
loc__chosen_proteins AS MATERIALIZED (
    SELECT protein::VARCHAR AS spelling, contains(typeof(marks), 'namespace') AS has_namespace,
        cast_to_type(marks, {'loc__one': 1, 'namespace': ''}).namespace AS namespace
    FROM (
        SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, struct_pack(*COLUMNS(lambda name: name IN ('namespace', 'loc__one'))) AS marks
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(proteins, 'loc__listed_proteins')))
    )
),
loc__truth AS MATERIALIZED (
    FROM loc__whole_truth WHERE proteins IS NULL OR protein::VARCHAR IN (SELECT spelling FROM loc__chosen_proteins)
),
loc__parts AS MATERIALIZED (SELECT k, row_number() OVER (ORDER BY k)::INTEGER AS part FROM loc__truth GROUP BY k),
loc__spelt_parts AS (SELECT loc__id::INTEGER AS part, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT part AS loc__id, unnest(k) FROM loc__parts))),
loc__spelt_sources AS (SELECT loc__id::INTEGER AS sid, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT sid AS loc__id, unnest(k) FROM loc__given_keys))),
loc__links AS MATERIALIZED (
    SELECT part, shared, min(part) OVER (PARTITION BY shared) AS link
    FROM (SELECT part, cast_to_type(cast_to_type(k, (SELECT k FROM loc__spelt_sources LIMIT 1)), (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_parts)
),
loc__source_links AS MATERIALIZED (
    SELECT sid, link FROM (SELECT sid, cast_to_type(k, (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_sources)
    JOIN (FROM loc__links WHERE part = link) USING (shared)
),
loc__models AS MATERIALIZED (
    SELECT sid, min(sid) OVER (PARTITION BY k) AS mid FROM (
        SELECT loc__sid AS sid, struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k
        FROM (SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM (FROM loc__parts LIMIT 1) t, loc__given_keys s))
    )
),
loc__sources AS MATERIALIZED (
    SELECT k, mid, link, bool_or(is_signed) OVER (PARTITION BY mid) AS is_signed
    FROM loc__given_keys JOIN loc__models USING (sid) LEFT JOIN loc__source_links USING (sid)
),
-- The empty half of the union puts the predictions' columns first, and `named` makes a misspelt one an error.
loc__groups AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS gid, mid, part FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k, struct_pack(*COLUMNS(loc__keys(group_by))) AS named, loc__sid AS mid, loc__part AS part
        FROM (
            SELECT unnest(k) FROM loc__given_keys WHERE false
            UNION ALL BY NAME
            SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM loc__parts t, (FROM loc__given_keys WHERE sid IN (SELECT mid FROM loc__models)) s)
        )
    )
),
loc__proteins AS MATERIALIZED (
    SELECT k AS part_key, protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY part, protein)::INTEGER AS pid, part, link
    FROM (SELECT DISTINCT k, protein FROM loc__truth) JOIN loc__parts USING (k) JOIN loc__links USING (part)
),

loc__known AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known'))) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given UNION SELECT DISTINCT term FROM loc__truth UNION SELECT DISTINCT term FROM loc__known)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce(information, 'loc__no_information')) i
),
loc__listed AS (SELECT unnest(loc__names(terms)) AS term),
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN information IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
        AND (terms IS NULL OR tid IN (SELECT l.tid FROM query_table(loc__table_name(terms, 'loc__listed')) chosen
            JOIN loc__live l ON l.term = chosen.term::VARCHAR))
),

loc__ignored AS MATERIALIZED (SELECT DISTINCT pid, ancestor AS tid FROM loc__known a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
    JOIN loc__live USING (term) JOIN loc__closure USING (tid)),
loc__true AS MATERIALIZED (
    FROM (SELECT DISTINCT pid, ancestor AS tid FROM loc__truth a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.part_key = a.k
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
    WHERE NOT EXISTS (FROM loc__chosen_proteins WHERE has_namespace) OR (pid, space) IN (
        SELECT (pid, space) FROM loc__chosen_proteins c JOIN loc__proteins USING (spelling)
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace)
),
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),

loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE False OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE max_terms IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE max_terms IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= max_terms
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE propagation = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE propagation = 'max'
        UNION ALL
        FROM loc__filled WHERE propagation = 'fill'
    )
    GROUP BY ALL
),

loc__judged AS NOT MATERIALIZED (
    SELECT gid, pid, c.space, tid, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
loc__ranges AS MATERIALIZED (
    SELECT mid, min(s) AS lowest, max(s) AS highest
    FROM loc__direct_kept JOIN loc__terms USING (tid) JOIN loc__groups USING (gid) SEMI JOIN loc__units USING (pid, space) GROUP BY mid
),

loc__leveled AS NOT MATERIALIZED (
    FROM (
    SELECT * REPLACE (loc__advanced(level, 1, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 64, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 128, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 256, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 512, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 1024, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2048, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4096, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8192, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16384, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32768, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 65536, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 131072, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT *, 0 AS level FROM (SELECT DISTINCT s FROM loc__direct_kept)
    )))))))))))))))))))
),

loc__ranks AS (
    SELECT s, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s WHEN thresholds IS NULL THEN (round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) - (loc__rounded(round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) * loc__cafa_stride(threshold_step)::DOUBLE / 1000000000000, typeof(s) = 'FLOAT') > loc__clipped(s))::INTEGER)::INTEGER ELSE level END AS rank FROM loc__leveled
),

loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
        coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
    FROM (
        SELECT gid, pid, space, rank AS s, count(*) FILTER (is_true AND true) AS hits, count(*) FILTER (NOT is_true AND true) AS misses,
            sum(ia * (is_true AND true)::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND true)::INTEGER) AS miss_ia
        FROM loc__judged JOIN loc__ranks USING (s) GROUP BY gid, pid, space, rank
    )
    WINDOW above AS (PARTITION BY gid, pid, space ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
loc__changes AS (
    SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered,
        covered * n_true AS covered_true, covered * true_ia AS covered_ia, covered * (true_ia > 0)::INTEGER AS covered_informed,
        true_ia + wrong0 + miss_ia AS either, (1 - covered) * (true_ia + wrong0) AS either0,
        (either0 = 0 AND either > 0)::INTEGER AS normalizable,
        ((true_ia - found0 - hit_ia)::DOUBLE / nullif(either::DOUBLE, 0))
            - coalesce(((true_ia - found0)::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_ru,
        ((wrong0 + miss_ia)::DOUBLE / nullif(either::DOUBLE, 0))
            - coalesce((wrong0::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_mi,
        (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
        ((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
            - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0) AS precisions,
        (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS recalls,
        ((found0 + hit_ia)::DOUBLE / nullif((found0 + hit_ia)::DOUBLE + (wrong0 + miss_ia)::DOUBLE, 0))
            - coalesce((found0::DOUBLE / nullif(found0::DOUBLE + wrong0::DOUBLE, 0)), 0) AS ia_precisions,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (true_ia - hit_ia)::DOUBLE, 0)) AS ia_recalls
    FROM loc__steps JOIN loc__units USING (pid, space)
    UNION ALL BY NAME
    SELECT gid, space, unnest(range(1, len(loc__cafa_grid(thresholds, threshold_step)) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT coalesce(thresholds::VARCHAR = 'exact', false)
),
loc__sums AS MATERIALIZED (
    SELECT gid, space, s,
        sum(coalesce(sum(hits), 0)::DOUBLE) OVER down AS hits,
        sum(coalesce(sum(misses), 0)::DOUBLE) OVER down AS misses,
        sum(coalesce(sum(hit_ia), 0)::DOUBLE) OVER down AS hit_ia,
        sum(coalesce(sum(miss_ia), 0)::DOUBLE) OVER down AS miss_ia,
        sum(coalesce(sum(informative), 0)::DOUBLE) OVER down AS informative,
        sum(coalesce(sum(precisions), 0)::DOUBLE) OVER down AS precisions,
        sum(coalesce(sum(recalls), 0)::DOUBLE) OVER down AS recalls,
        sum(coalesce(sum(ia_precisions), 0)::DOUBLE) OVER down AS ia_precisions,
        sum(coalesce(sum(ia_recalls), 0)::DOUBLE) OVER down AS ia_recalls,
        sum(coalesce(sum(normalizable), 0)::DOUBLE) OVER down AS normalizable,
        sum(coalesce(sum(normalized_ru), 0)::DOUBLE) OVER down AS normalized_ru,
        sum(coalesce(sum(normalized_mi), 0)::DOUBLE) OVER down AS normalized_mi,
        sum(coalesce(sum(covered), 0)::DOUBLE) OVER down AS covered,
        sum(coalesce(sum(covered_true), 0)::DOUBLE) OVER down AS covered_true,
        sum(coalesce(sum(covered_ia), 0)::DOUBLE) OVER down AS covered_ia,
        sum(coalesce(sum(covered_informed), 0)::DOUBLE) OVER down AS covered_informed
    FROM loc__changes GROUP BY gid, space, s
    WINDOW down AS (PARTITION BY gid, space ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
),
loc__sizes AS MATERIALIZED (
    SELECT gid, space, coalesce(covered, 0) AS reached,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered, 0), whole.n) ELSE whole.n END AS n,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_true, 0), whole.n_true) ELSE whole.n_true END AS n_true,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_ia, 0), whole.true_ia) ELSE whole.true_ia END AS true_ia,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_informed, 0), whole.informed) ELSE whole.informed END AS informed,
    FROM loc__groups JOIN (
        SELECT part, space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia, count(*) FILTER (true_ia > 0) AS informed
        FROM loc__units GROUP BY part, space
    ) whole USING (part)
    LEFT JOIN (SELECT gid, space, max(COLUMNS(['covered', 'covered_true', 'covered_ia', 'covered_informed'])) FROM loc__sums GROUP BY gid, space) USING (gid, space)
),
loc__curve AS (
    SELECT gid, space, n, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s::DOUBLE ELSE loc__cafa_grid(thresholds, threshold_step)[s::BIGINT] END AS cut,
        CASE normalization WHEN 'pred' THEN covered ELSE n END AS averaged,
        CASE WHEN information IS NOT NULL THEN averaged END AS weighed,
        covered::DOUBLE / nullif(n, 0) AS coverage,
        loc__clipped(precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN n ELSE covered END, 0)) AS "precision",
        loc__clipped(recalls::DOUBLE / nullif(averaged, 0)) AS recall,
        (hits::DOUBLE / nullif(hits::DOUBLE + misses::DOUBLE, 0)) AS micro_precision,
        (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_recall,
        (2 * hits::DOUBLE / nullif(2 * hits::DOUBLE + misses::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_f1,
        loc__clipped(ia_precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN weighed ELSE informative END, 0)) AS information_precision,
        loc__clipped(ia_recalls::DOUBLE / nullif(weighed, 0)) AS information_recall,
        loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia)::DOUBLE / nullif(weighed, 0) AS remaining_uncertainty,
        miss_ia::DOUBLE / nullif(weighed, 0) AS misinformation,
        -- All the information of a protein with no prediction remains.
        CASE normalization WHEN 'pred' THEN 0 ELSE informed - covered_informed END AS missed,
        (sqrt((loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE + (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE)) AS normalized_s2,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + miss_ia::DOUBLE, 0)) AS information_micro_precision,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_recall,
        (2 * hit_ia::DOUBLE / nullif(2 * hit_ia::DOUBLE + miss_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_f1
    FROM loc__sums JOIN loc__sizes USING (gid, space)
    WHERE coalesce(thresholds::VARCHAR = 'exact', false) OR s > 0
),
loc__measures AS (
    SELECT *, (2 * c."precision"::DOUBLE * recall::DOUBLE / nullif(c."precision"::DOUBLE + recall::DOUBLE + (c."precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)) AS f1,
        (2 * information_precision::DOUBLE * information_recall::DOUBLE / nullif(information_precision::DOUBLE + information_recall::DOUBLE + (information_precision::DOUBLE + information_recall::DOUBLE = 0)::INTEGER, 0)) AS information_f1,
        (sqrt(remaining_uncertainty::DOUBLE * remaining_uncertainty::DOUBLE + misinformation::DOUBLE * misinformation::DOUBLE)) AS s2
    FROM loc__curve c
),

loc__optima AS (
    SELECT gid, space, fmax, information_fmax, smin, information_micro_fmax,
        min(cut) FILTER (f1 >= fmax - 1e-12) AS fmax_threshold,
        min(cut) FILTER (information_f1 >= information_fmax - 1e-12) AS information_fmax_threshold,
        min(cut) FILTER (s2 <= smin + 1e-12 * greatest(1, smin)) AS smin_threshold,
        min(cut) FILTER (information_micro_f1 >= information_micro_fmax - 1e-12) AS information_micro_fmax_threshold,
        arg_min(y, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_precision,
        arg_min(recall, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_recall, min(normalized_s2) AS normalized_smin,
        CASE WHEN count(y) > 0 THEN coalesce(sum(((recall::DOUBLE - x0::DOUBLE) * (y::DOUBLE + y0::DOUBLE)::DOUBLE / nullif(2, 0))), 0) END AS aupr
    FROM (
        SELECT *, max(f1) OVER whole AS fmax, max(information_f1) OVER whole AS information_fmax, min(s2) OVER whole AS smin,
            max(information_micro_f1) OVER whole AS information_micro_fmax,
            "precision" AS y, lag("precision") OVER down AS y0, lag(recall) OVER down AS x0
        FROM loc__measures WINDOW whole AS (PARTITION BY gid, space), down AS (PARTITION BY gid, space ORDER BY cut DESC)
    )
    GROUP BY gid, space, fmax, information_fmax, smin, information_micro_fmax
),
loc__summary AS (FROM loc__sizes LEFT JOIN loc__optima USING (gid, space)),

-- A term that is not live counts once in a group: in its namespace, or in the first if that is not scored.
loc__unknown AS (
    SELECT gid, coalesce(home.space, earliest) AS space, count(*) AS unknown_terms
    FROM (
        SELECT gid, term FROM (SELECT DISTINCT k, term FROM loc__given ANTI JOIN loc__live USING (term))
        JOIN loc__sources USING (k) JOIN loc__links USING (link) JOIN loc__groups USING (mid, part)
        UNION
        SELECT gid, term FROM (SELECT DISTINCT k, term FROM loc__truth ANTI JOIN loc__live USING (term))
        JOIN loc__parts USING (k) JOIN loc__groups USING (part)
    )
    JOIN (SELECT gid, min(space) AS earliest FROM loc__sizes GROUP BY gid) USING (gid)
    LEFT JOIN (
        SELECT DISTINCT gid, term, space FROM (FROM loc__ontology ANTI JOIN loc__live USING (term)) o
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM o.namespace JOIN loc__sizes USING (space)
    ) home USING (gid, term)
    GROUP BY ALL
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['namespace', 'n', 'fmax', 'fmax_threshold', 'coverage', 'information_fmax',
             'information_fmax_threshold', 'smin', 'smin_threshold', 'unknown_terms',
             'normalized_smin', 'information_micro_fmax', 'aupr', 'fmax_precision', 'fmax_recall',
             'information_micro_fmax_threshold'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END,
        (SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
            HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0),
        (SELECT min('proteins has the namespace ' || coalesce('''' || namespace || '''', 'NULL') || ', but the ontology does not. Spell it alike, or drop that column.')
            FROM loc__chosen_proteins c ANTI JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace WHERE has_namespace),
        CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.'
            WHEN mode NOT IN ('full', 'partial') THEN 'mode must be ''full'' or ''partial''.'
            WHEN NOT threshold_step BETWEEN 4e-06 AND 1
                THEN 'threshold_step must be a number from 0.000004 to 1.'
            WHEN proteins IS NOT NULL AND NOT EXISTS (FROM loc__truth)
                THEN 'No protein of proteins is in the truth. Check that the ids are spelt alike.'
            WHEN known IS NULL AND EXISTS (FROM loc__truth WHERE contains(typeof(marks), 'namespace')
                    AND cast_to_type(marks, {'loc__one': 1, 'knowledge': ''}).knowledge = 'partial')
                THEN 'The truth holds only what proteins with partial knowledge gained. Pass the old release as known, or drop the rows whose knowledge is ''partial''.'
            WHEN known IS NOT NULL AND NOT EXISTS (FROM loc__known WHERE protein::VARCHAR IN (SELECT protein::VARCHAR FROM loc__whole_truth))
                THEN 'No protein of known is in the truth. Check that the ids are spelt alike, or leave known out if nothing was known.'
            WHEN known IS NOT NULL AND ontology IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__known JOIN loc__live USING (term))
            THEN 'No term of the known table is in the ontology. Check that the ids are spelt alike.' END END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        CASE WHEN NOT EXISTS (FROM loc__truth JOIN loc__live USING (term))
            THEN 'No term of the truth is in the ontology. Check that the ids are spelt alike.' END,
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(truth))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known')))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END,
        CASE WHEN NOT EXISTS (FROM (SELECT DISTINCT pid, space FROM loc__direct_kept JOIN loc__terms USING (tid)) JOIN loc__units USING (pid, space))
            THEN 'No prediction is for a protein of the benchmark and a term of its ontology, with a score above 0. Check that the ids are spelt alike.' END,
        (SELECT 'Information must be finite and not negative.' FROM loc__information
            HAVING count(*) FILTER (ia IS NULL OR ia < 0) > 0 OR NOT isfinite(sum(ia))),
        (SELECT min('The information table gives several values for ''' || term || '''.')
            FROM (SELECT term FROM loc__information GROUP BY term HAVING count(*) > 1)),
        CASE WHEN information IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__information JOIN loc__live USING (term))
            THEN 'No term of the information table is in the ontology. Check that the ids are spelt alike.' END END,
        CASE WHEN len(loc__numbers(thresholds)) = 1 AND loc__numbers(thresholds)[1] > 0 AND loc__numbers(thresholds)[1] <= 0.01
            THEN 'thresholds is one threshold, which looks like a step. For its multiples pass threshold_step; for the measures at it, use loc_cafa_curve.' END,
        CASE WHEN normalization NOT IN ('cafa', 'pred', 'gt') THEN 'normalization must be ''cafa'', ''pred'' or ''gt''.'
            WHEN thresholds IS NOT NULL AND threshold_step IS NOT NULL THEN 'Pass thresholds or threshold_step, not both.'
            WHEN typeof(thresholds) = 'VARCHAR' AND thresholds::VARCHAR <> 'exact' THEN 'thresholds takes numbers, or ''exact''.' END,
        CASE WHEN typeof(thresholds) <> 'VARCHAR' THEN CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND 250000)
            OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
            THEN 'thresholds takes 1 to 250000 numbers, none of them NaN.' END END,
        (SELECT min('A score is ' || CASE WHEN lowest < 0 THEN lowest ELSE highest END
                || ', but the thresholds span 0..1. Rescale the scores, or pass thresholds on their scale, or ''exact''.')
            FROM loc__ranges WHERE thresholds IS NULL AND true AND (lowest < 0 OR highest > 1)),
        (SELECT min('Every score of a model is below the lowest threshold, ' || loc__cafa_grid(thresholds, threshold_step)[1] || ': the highest is ' || highest
                || '. Pass a smaller threshold_step, or thresholds := ''exact''.')
            FROM loc__ranges WHERE NOT (coalesce(thresholds::VARCHAR = 'exact', false) OR NOT true) AND highest::DOUBLE < loc__rounded(loc__cafa_grid(thresholds, threshold_step)[1], typeof(highest) = 'FLOAT'))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), namespace, n, fmax, fmax_threshold, reached::DOUBLE / nullif(n, 0) AS coverage, information_fmax, information_fmax_threshold,
        smin, smin_threshold, coalesce(unknown_terms, 0) AS unknown_terms, normalized_smin, information_micro_fmax, aupr,
        fmax_precision, fmax_recall, information_micro_fmax_threshold
    FROM (
        FROM (FROM loc__summary JOIN loc__groups USING (gid) JOIN loc__spaces USING (space) LEFT JOIN loc__unknown USING (gid, space))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST, space ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_cafa_summary IS 'Fmax and Smin in their several forms, and AUPR, per model and namespace.';

CREATE OR REPLACE MACRO loc_cafa_score(
    predictions, truth, ontology, measure := 'information_fmax', information := NULL, group_by
    := [], thresholds := NULL, known := NULL, terms := NULL, max_terms := NULL, propagation :=
    'max', include_roots := false, normalization := 'cafa', proteins := NULL, threshold_step :=
    NULL, mode := 'full', separators := NULL
) AS TABLE WITH RECURSIVE
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
            1 AS named,
            coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
            loc__number(a.score, 'score') AS s
        FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(predictions)) loc__table) a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),

loc__whole_truth AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
        coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
        -- Only a result of cafa_benchmark has both these columns.
        struct_pack(*COLUMNS(lambda name: name IN ('knowledge', 'namespace', 'loc__one'))) AS marks
    FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(truth)) loc__table) a
),
loc__listed_proteins AS (SELECT unnest(loc__names(proteins)) AS protein),
loc__chosen_proteins AS MATERIALIZED (
    SELECT protein::VARCHAR AS spelling, contains(typeof(marks), 'namespace') AS has_namespace,
        cast_to_type(marks, {'loc__one': 1, 'namespace': ''}).namespace AS namespace
    FROM (
        SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, struct_pack(*COLUMNS(lambda name: name IN ('namespace', 'loc__one'))) AS marks
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(proteins, 'loc__listed_proteins')))
    )
),
loc__truth AS MATERIALIZED (
    FROM loc__whole_truth WHERE proteins IS NULL OR protein::VARCHAR IN (SELECT spelling FROM loc__chosen_proteins)
),
loc__parts AS MATERIALIZED (SELECT k, row_number() OVER (ORDER BY k)::INTEGER AS part FROM loc__truth GROUP BY k),
loc__spelt_parts AS (SELECT loc__id::INTEGER AS part, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT part AS loc__id, unnest(k) FROM loc__parts))),
loc__spelt_sources AS (SELECT loc__id::INTEGER AS sid, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT sid AS loc__id, unnest(k) FROM loc__given_keys))),
loc__links AS MATERIALIZED (
    SELECT part, shared, min(part) OVER (PARTITION BY shared) AS link
    FROM (SELECT part, cast_to_type(cast_to_type(k, (SELECT k FROM loc__spelt_sources LIMIT 1)), (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_parts)
),
loc__source_links AS MATERIALIZED (
    SELECT sid, link FROM (SELECT sid, cast_to_type(k, (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_sources)
    JOIN (FROM loc__links WHERE part = link) USING (shared)
),
loc__models AS MATERIALIZED (
    SELECT sid, min(sid) OVER (PARTITION BY k) AS mid FROM (
        SELECT loc__sid AS sid, struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k
        FROM (SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM (FROM loc__parts LIMIT 1) t, loc__given_keys s))
    )
),
loc__sources AS MATERIALIZED (
    SELECT k, mid, link, bool_or(is_signed) OVER (PARTITION BY mid) AS is_signed
    FROM loc__given_keys JOIN loc__models USING (sid) LEFT JOIN loc__source_links USING (sid)
),
-- The empty half of the union puts the predictions' columns first, and `named` makes a misspelt one an error.
loc__groups AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS gid, mid, part FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k, struct_pack(*COLUMNS(loc__keys(group_by))) AS named, loc__sid AS mid, loc__part AS part
        FROM (
            SELECT unnest(k) FROM loc__given_keys WHERE false
            UNION ALL BY NAME
            SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM loc__parts t, (FROM loc__given_keys WHERE sid IN (SELECT mid FROM loc__models)) s)
        )
    )
),
loc__proteins AS MATERIALIZED (
    SELECT k AS part_key, protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY part, protein)::INTEGER AS pid, part, link
    FROM (SELECT DISTINCT k, protein FROM loc__truth) JOIN loc__parts USING (k) JOIN loc__links USING (part)
),

loc__known AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known'))) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given UNION SELECT DISTINCT term FROM loc__truth UNION SELECT DISTINCT term FROM loc__known)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce(information, 'loc__no_information')) i
),
loc__listed AS (SELECT unnest(loc__names(terms)) AS term),
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN information IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
        AND (terms IS NULL OR tid IN (SELECT l.tid FROM query_table(loc__table_name(terms, 'loc__listed')) chosen
            JOIN loc__live l ON l.term = chosen.term::VARCHAR))
),

loc__ignored AS MATERIALIZED (SELECT DISTINCT pid, ancestor AS tid FROM loc__known a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
    JOIN loc__live USING (term) JOIN loc__closure USING (tid)),
loc__true AS MATERIALIZED (
    FROM (SELECT DISTINCT pid, ancestor AS tid FROM loc__truth a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.part_key = a.k
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
    WHERE NOT EXISTS (FROM loc__chosen_proteins WHERE has_namespace) OR (pid, space) IN (
        SELECT (pid, space) FROM loc__chosen_proteins c JOIN loc__proteins USING (spelling)
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace)
),
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),

loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE False OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE max_terms IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE max_terms IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= max_terms
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE propagation = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE propagation = 'max'
        UNION ALL
        FROM loc__filled WHERE propagation = 'fill'
    )
    GROUP BY ALL
),

loc__judged AS NOT MATERIALIZED (
    SELECT gid, pid, c.space, tid, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
loc__ranges AS MATERIALIZED (
    SELECT mid, min(s) AS lowest, max(s) AS highest
    FROM loc__direct_kept JOIN loc__terms USING (tid) JOIN loc__groups USING (gid) SEMI JOIN loc__units USING (pid, space) GROUP BY mid
),

loc__leveled AS NOT MATERIALIZED (
    FROM (
    SELECT * REPLACE (loc__advanced(level, 1, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 64, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 128, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 256, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 512, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 1024, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2048, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4096, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8192, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16384, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32768, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 65536, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 131072, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT *, 0 AS level FROM (SELECT DISTINCT s FROM loc__direct_kept)
    )))))))))))))))))))
),

loc__ranks AS (
    SELECT s, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s WHEN thresholds IS NULL THEN (round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) - (loc__rounded(round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) * loc__cafa_stride(threshold_step)::DOUBLE / 1000000000000, typeof(s) = 'FLOAT') > loc__clipped(s))::INTEGER)::INTEGER ELSE level END AS rank FROM loc__leveled
),

loc__steps AS (
    SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
        coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
    FROM (
        SELECT gid, pid, space, rank AS s, count(*) FILTER (is_true AND true) AS hits, count(*) FILTER (NOT is_true AND true) AS misses,
            sum(ia * (is_true AND true)::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND true)::INTEGER) AS miss_ia
        FROM loc__judged JOIN loc__ranks USING (s) GROUP BY gid, pid, space, rank
    )
    WINDOW above AS (PARTITION BY gid, pid, space ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
loc__changes AS (
    SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered,
        covered * n_true AS covered_true, covered * true_ia AS covered_ia, covered * (true_ia > 0)::INTEGER AS covered_informed,
        true_ia + wrong0 + miss_ia AS either, (1 - covered) * (true_ia + wrong0) AS either0,
        (either0 = 0 AND either > 0)::INTEGER AS normalizable,
        ((true_ia - found0 - hit_ia)::DOUBLE / nullif(either::DOUBLE, 0))
            - coalesce(((true_ia - found0)::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_ru,
        ((wrong0 + miss_ia)::DOUBLE / nullif(either::DOUBLE, 0))
            - coalesce((wrong0::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_mi,
        (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
        ((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
            - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0) AS precisions,
        (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS recalls,
        ((found0 + hit_ia)::DOUBLE / nullif((found0 + hit_ia)::DOUBLE + (wrong0 + miss_ia)::DOUBLE, 0))
            - coalesce((found0::DOUBLE / nullif(found0::DOUBLE + wrong0::DOUBLE, 0)), 0) AS ia_precisions,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (true_ia - hit_ia)::DOUBLE, 0)) AS ia_recalls
    FROM loc__steps JOIN loc__units USING (pid, space)
    UNION ALL BY NAME
    SELECT gid, space, unnest(range(1, len(loc__cafa_grid(thresholds, threshold_step)) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT coalesce(thresholds::VARCHAR = 'exact', false)
),
loc__sums AS MATERIALIZED (
    SELECT gid, space, s,
        sum(coalesce(sum(hits), 0)::DOUBLE) OVER down AS hits,
        sum(coalesce(sum(misses), 0)::DOUBLE) OVER down AS misses,
        sum(coalesce(sum(hit_ia), 0)::DOUBLE) OVER down AS hit_ia,
        sum(coalesce(sum(miss_ia), 0)::DOUBLE) OVER down AS miss_ia,
        sum(coalesce(sum(informative), 0)::DOUBLE) OVER down AS informative,
        sum(coalesce(sum(precisions), 0)::DOUBLE) OVER down AS precisions,
        sum(coalesce(sum(recalls), 0)::DOUBLE) OVER down AS recalls,
        sum(coalesce(sum(ia_precisions), 0)::DOUBLE) OVER down AS ia_precisions,
        sum(coalesce(sum(ia_recalls), 0)::DOUBLE) OVER down AS ia_recalls,
        sum(coalesce(sum(normalizable), 0)::DOUBLE) OVER down AS normalizable,
        sum(coalesce(sum(normalized_ru), 0)::DOUBLE) OVER down AS normalized_ru,
        sum(coalesce(sum(normalized_mi), 0)::DOUBLE) OVER down AS normalized_mi,
        sum(coalesce(sum(covered), 0)::DOUBLE) OVER down AS covered,
        sum(coalesce(sum(covered_true), 0)::DOUBLE) OVER down AS covered_true,
        sum(coalesce(sum(covered_ia), 0)::DOUBLE) OVER down AS covered_ia,
        sum(coalesce(sum(covered_informed), 0)::DOUBLE) OVER down AS covered_informed
    FROM loc__changes GROUP BY gid, space, s
    WINDOW down AS (PARTITION BY gid, space ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
),
loc__sizes AS MATERIALIZED (
    SELECT gid, space, coalesce(covered, 0) AS reached,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered, 0), whole.n) ELSE whole.n END AS n,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_true, 0), whole.n_true) ELSE whole.n_true END AS n_true,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_ia, 0), whole.true_ia) ELSE whole.true_ia END AS true_ia,
        CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_informed, 0), whole.informed) ELSE whole.informed END AS informed,
    FROM loc__groups JOIN (
        SELECT part, space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia, count(*) FILTER (true_ia > 0) AS informed
        FROM loc__units GROUP BY part, space
    ) whole USING (part)
    LEFT JOIN (SELECT gid, space, max(COLUMNS(['covered', 'covered_true', 'covered_ia', 'covered_informed'])) FROM loc__sums GROUP BY gid, space) USING (gid, space)
),
loc__curve AS (
    SELECT gid, space, n, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s::DOUBLE ELSE loc__cafa_grid(thresholds, threshold_step)[s::BIGINT] END AS cut,
        CASE normalization WHEN 'pred' THEN covered ELSE n END AS averaged,
        CASE WHEN information IS NOT NULL THEN averaged END AS weighed,
        covered::DOUBLE / nullif(n, 0) AS coverage,
        loc__clipped(precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN n ELSE covered END, 0)) AS "precision",
        loc__clipped(recalls::DOUBLE / nullif(averaged, 0)) AS recall,
        (hits::DOUBLE / nullif(hits::DOUBLE + misses::DOUBLE, 0)) AS micro_precision,
        (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_recall,
        (2 * hits::DOUBLE / nullif(2 * hits::DOUBLE + misses::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_f1,
        loc__clipped(ia_precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN weighed ELSE informative END, 0)) AS information_precision,
        loc__clipped(ia_recalls::DOUBLE / nullif(weighed, 0)) AS information_recall,
        loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia)::DOUBLE / nullif(weighed, 0) AS remaining_uncertainty,
        miss_ia::DOUBLE / nullif(weighed, 0) AS misinformation,
        -- All the information of a protein with no prediction remains.
        CASE normalization WHEN 'pred' THEN 0 ELSE informed - covered_informed END AS missed,
        (sqrt((loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE + (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE)) AS normalized_s2,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + miss_ia::DOUBLE, 0)) AS information_micro_precision,
        (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_recall,
        (2 * hit_ia::DOUBLE / nullif(2 * hit_ia::DOUBLE + miss_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_f1
    FROM loc__sums JOIN loc__sizes USING (gid, space)
    WHERE coalesce(thresholds::VARCHAR = 'exact', false) OR s > 0
),
loc__measures AS (
    SELECT *, (2 * c."precision"::DOUBLE * recall::DOUBLE / nullif(c."precision"::DOUBLE + recall::DOUBLE + (c."precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)) AS f1,
        (2 * information_precision::DOUBLE * information_recall::DOUBLE / nullif(information_precision::DOUBLE + information_recall::DOUBLE + (information_precision::DOUBLE + information_recall::DOUBLE = 0)::INTEGER, 0)) AS information_f1,
        (sqrt(remaining_uncertainty::DOUBLE * remaining_uncertainty::DOUBLE + misinformation::DOUBLE * misinformation::DOUBLE)) AS s2
    FROM loc__curve c
),

loc__optima AS (
    SELECT gid, space, fmax, information_fmax, smin, information_micro_fmax,
        min(cut) FILTER (f1 >= fmax - 1e-12) AS fmax_threshold,
        min(cut) FILTER (information_f1 >= information_fmax - 1e-12) AS information_fmax_threshold,
        min(cut) FILTER (s2 <= smin + 1e-12 * greatest(1, smin)) AS smin_threshold,
        min(cut) FILTER (information_micro_f1 >= information_micro_fmax - 1e-12) AS information_micro_fmax_threshold,
        arg_min(y, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_precision,
        arg_min(recall, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_recall, min(normalized_s2) AS normalized_smin,
        CASE WHEN count(y) > 0 THEN coalesce(sum(((recall::DOUBLE - x0::DOUBLE) * (y::DOUBLE + y0::DOUBLE)::DOUBLE / nullif(2, 0))), 0) END AS aupr
    FROM (
        SELECT *, max(f1) OVER whole AS fmax, max(information_f1) OVER whole AS information_fmax, min(s2) OVER whole AS smin,
            max(information_micro_f1) OVER whole AS information_micro_fmax,
            "precision" AS y, lag("precision") OVER down AS y0, lag(recall) OVER down AS x0
        FROM loc__measures WINDOW whole AS (PARTITION BY gid, space), down AS (PARTITION BY gid, space ORDER BY cut DESC)
    )
    GROUP BY gid, space, fmax, information_fmax, smin, information_micro_fmax
),
loc__summary AS (FROM loc__sizes LEFT JOIN loc__optima USING (gid, space)),

loc__values AS (
    SELECT gid, CASE measure
        WHEN 'fmax' THEN coalesce(fmax, 0)
        WHEN 'information_fmax' THEN coalesce(information_fmax, 0)
        WHEN 'information_micro_fmax' THEN coalesce(information_micro_fmax, 0)
        WHEN 'smin' THEN smin
        WHEN 'normalized_smin' THEN normalized_smin
        WHEN 'aupr' THEN aupr
    END AS value
    FROM loc__summary
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['score'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN NOT coalesce(measure IN ('fmax', 'information_fmax', 'information_micro_fmax', 'smin', 'normalized_smin', 'aupr'), false) THEN 'measure must be one of fmax, information_fmax, information_micro_fmax, smin, normalized_smin, aupr.'
            WHEN measure = 'information_fmax' AND information IS NULL THEN 'The measure information_fmax needs information. Pass it, or measure := ''fmax''.'
            WHEN measure = 'information_micro_fmax' AND information IS NULL THEN 'The measure information_micro_fmax needs information. Pass it, or measure := ''fmax''.'
            WHEN measure = 'smin' AND information IS NULL THEN 'The measure smin needs information. Pass it, or measure := ''fmax''.'
            WHEN measure = 'normalized_smin' AND information IS NULL THEN 'The measure normalized_smin needs information. Pass it, or measure := ''fmax''.'
        END,
        CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END,
        (SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
            HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0),
        (SELECT min('proteins has the namespace ' || coalesce('''' || namespace || '''', 'NULL') || ', but the ontology does not. Spell it alike, or drop that column.')
            FROM loc__chosen_proteins c ANTI JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace WHERE has_namespace),
        CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.'
            WHEN mode NOT IN ('full', 'partial') THEN 'mode must be ''full'' or ''partial''.'
            WHEN NOT threshold_step BETWEEN 4e-06 AND 1
                THEN 'threshold_step must be a number from 0.000004 to 1.'
            WHEN proteins IS NOT NULL AND NOT EXISTS (FROM loc__truth)
                THEN 'No protein of proteins is in the truth. Check that the ids are spelt alike.'
            WHEN known IS NULL AND EXISTS (FROM loc__truth WHERE contains(typeof(marks), 'namespace')
                    AND cast_to_type(marks, {'loc__one': 1, 'knowledge': ''}).knowledge = 'partial')
                THEN 'The truth holds only what proteins with partial knowledge gained. Pass the old release as known, or drop the rows whose knowledge is ''partial''.'
            WHEN known IS NOT NULL AND NOT EXISTS (FROM loc__known WHERE protein::VARCHAR IN (SELECT protein::VARCHAR FROM loc__whole_truth))
                THEN 'No protein of known is in the truth. Check that the ids are spelt alike, or leave known out if nothing was known.'
            WHEN known IS NOT NULL AND ontology IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__known JOIN loc__live USING (term))
            THEN 'No term of the known table is in the ontology. Check that the ids are spelt alike.' END END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        CASE WHEN NOT EXISTS (FROM loc__truth JOIN loc__live USING (term))
            THEN 'No term of the truth is in the ontology. Check that the ids are spelt alike.' END,
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(truth))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known')))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END,
        CASE WHEN NOT EXISTS (FROM (SELECT DISTINCT pid, space FROM loc__direct_kept JOIN loc__terms USING (tid)) JOIN loc__units USING (pid, space))
            THEN 'No prediction is for a protein of the benchmark and a term of its ontology, with a score above 0. Check that the ids are spelt alike.' END,
        (SELECT 'Information must be finite and not negative.' FROM loc__information
            HAVING count(*) FILTER (ia IS NULL OR ia < 0) > 0 OR NOT isfinite(sum(ia))),
        (SELECT min('The information table gives several values for ''' || term || '''.')
            FROM (SELECT term FROM loc__information GROUP BY term HAVING count(*) > 1)),
        CASE WHEN information IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__information JOIN loc__live USING (term))
            THEN 'No term of the information table is in the ontology. Check that the ids are spelt alike.' END END,
        CASE WHEN len(loc__numbers(thresholds)) = 1 AND loc__numbers(thresholds)[1] > 0 AND loc__numbers(thresholds)[1] <= 0.01
            THEN 'thresholds is one threshold, which looks like a step. For its multiples pass threshold_step; for the measures at it, use loc_cafa_curve.' END,
        CASE WHEN normalization NOT IN ('cafa', 'pred', 'gt') THEN 'normalization must be ''cafa'', ''pred'' or ''gt''.'
            WHEN thresholds IS NOT NULL AND threshold_step IS NOT NULL THEN 'Pass thresholds or threshold_step, not both.'
            WHEN typeof(thresholds) = 'VARCHAR' AND thresholds::VARCHAR <> 'exact' THEN 'thresholds takes numbers, or ''exact''.' END,
        CASE WHEN typeof(thresholds) <> 'VARCHAR' THEN CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND 250000)
            OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
            THEN 'thresholds takes 1 to 250000 numbers, none of them NaN.' END END,
        (SELECT min('A score is ' || CASE WHEN lowest < 0 THEN lowest ELSE highest END
                || ', but the thresholds span 0..1. Rescale the scores, or pass thresholds on their scale, or ''exact''.')
            FROM loc__ranges WHERE thresholds IS NULL AND true AND (lowest < 0 OR highest > 1)),
        (SELECT min('Every score of a model is below the lowest threshold, ' || loc__cafa_grid(thresholds, threshold_step)[1] || ': the highest is ' || highest
                || '. Pass a smaller threshold_step, or thresholds := ''exact''.')
            FROM loc__ranges WHERE NOT (coalesce(thresholds::VARCHAR = 'exact', false) OR NOT true) AND highest::DOUBLE < loc__rounded(loc__cafa_grid(thresholds, threshold_step)[1], typeof(highest) = 'FLOAT'))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), score
    FROM (
        FROM (FROM (SELECT gid, CASE WHEN count(value) = count(*) THEN avg(value) END AS score FROM loc__values GROUP BY gid) JOIN loc__groups USING (gid))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_cafa_score IS 'One score per model: the mean of a cafa_summary measure over the namespaces.';

CREATE OR REPLACE MACRO loc_cafa_per_protein(
    predictions, truth, ontology, threshold, information := NULL, group_by := [], known := NULL,
    terms := NULL, max_terms := NULL, propagation := 'max', include_roots := false, proteins :=
    NULL, threshold_step := NULL, mode := 'full', separators := NULL
) AS TABLE WITH RECURSIVE
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
            1 AS named,
            coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
            loc__number(a.score, 'score') AS s
        FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(predictions)) loc__table) a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),

loc__whole_truth AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
        coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
        -- Only a result of cafa_benchmark has both these columns.
        struct_pack(*COLUMNS(lambda name: name IN ('knowledge', 'namespace', 'loc__one'))) AS marks
    FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(truth)) loc__table) a
),
loc__listed_proteins AS (SELECT unnest(loc__names(proteins)) AS protein),
loc__chosen_proteins AS MATERIALIZED (
    SELECT protein::VARCHAR AS spelling, contains(typeof(marks), 'namespace') AS has_namespace,
        cast_to_type(marks, {'loc__one': 1, 'namespace': ''}).namespace AS namespace
    FROM (
        SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, struct_pack(*COLUMNS(lambda name: name IN ('namespace', 'loc__one'))) AS marks
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(proteins, 'loc__listed_proteins')))
    )
),
loc__truth AS MATERIALIZED (
    FROM loc__whole_truth WHERE proteins IS NULL OR protein::VARCHAR IN (SELECT spelling FROM loc__chosen_proteins)
),
loc__parts AS MATERIALIZED (SELECT k, row_number() OVER (ORDER BY k)::INTEGER AS part FROM loc__truth GROUP BY k),
loc__spelt_parts AS (SELECT loc__id::INTEGER AS part, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT part AS loc__id, unnest(k) FROM loc__parts))),
loc__spelt_sources AS (SELECT loc__id::INTEGER AS sid, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT sid AS loc__id, unnest(k) FROM loc__given_keys))),
loc__links AS MATERIALIZED (
    SELECT part, shared, min(part) OVER (PARTITION BY shared) AS link
    FROM (SELECT part, cast_to_type(cast_to_type(k, (SELECT k FROM loc__spelt_sources LIMIT 1)), (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_parts)
),
loc__source_links AS MATERIALIZED (
    SELECT sid, link FROM (SELECT sid, cast_to_type(k, (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_sources)
    JOIN (FROM loc__links WHERE part = link) USING (shared)
),
loc__models AS MATERIALIZED (
    SELECT sid, min(sid) OVER (PARTITION BY k) AS mid FROM (
        SELECT loc__sid AS sid, struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k
        FROM (SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM (FROM loc__parts LIMIT 1) t, loc__given_keys s))
    )
),
loc__sources AS MATERIALIZED (
    SELECT k, mid, link, bool_or(is_signed) OVER (PARTITION BY mid) AS is_signed
    FROM loc__given_keys JOIN loc__models USING (sid) LEFT JOIN loc__source_links USING (sid)
),
-- The empty half of the union puts the predictions' columns first, and `named` makes a misspelt one an error.
loc__groups AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS gid, mid, part FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k, struct_pack(*COLUMNS(loc__keys(group_by))) AS named, loc__sid AS mid, loc__part AS part
        FROM (
            SELECT unnest(k) FROM loc__given_keys WHERE false
            UNION ALL BY NAME
            SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM loc__parts t, (FROM loc__given_keys WHERE sid IN (SELECT mid FROM loc__models)) s)
        )
    )
),
loc__proteins AS MATERIALIZED (
    SELECT k AS part_key, protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY part, protein)::INTEGER AS pid, part, link
    FROM (SELECT DISTINCT k, protein FROM loc__truth) JOIN loc__parts USING (k) JOIN loc__links USING (part)
),

loc__known AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known'))) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given UNION SELECT DISTINCT term FROM loc__truth UNION SELECT DISTINCT term FROM loc__known)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce(information, 'loc__no_information')) i
),
loc__listed AS (SELECT unnest(loc__names(terms)) AS term),
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN information IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
        AND (terms IS NULL OR tid IN (SELECT l.tid FROM query_table(loc__table_name(terms, 'loc__listed')) chosen
            JOIN loc__live l ON l.term = chosen.term::VARCHAR))
),

loc__ignored AS MATERIALIZED (SELECT DISTINCT pid, ancestor AS tid FROM loc__known a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
    JOIN loc__live USING (term) JOIN loc__closure USING (tid)),
loc__true AS MATERIALIZED (
    FROM (SELECT DISTINCT pid, ancestor AS tid FROM loc__truth a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.part_key = a.k
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
    WHERE NOT EXISTS (FROM loc__chosen_proteins WHERE has_namespace) OR (pid, space) IN (
        SELECT (pid, space) FROM loc__chosen_proteins c JOIN loc__proteins USING (spelling)
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace)
),
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),

loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE False OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE max_terms IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE max_terms IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= max_terms
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE propagation = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE propagation = 'max'
        UNION ALL
        FROM loc__filled WHERE propagation = 'fill'
    )
    GROUP BY ALL
),

loc__judged AS NOT MATERIALIZED (
    SELECT gid, pid, c.space, tid, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
loc__ranges AS MATERIALIZED (
    SELECT mid, min(s) AS lowest, max(s) AS highest
    FROM loc__direct_kept JOIN loc__terms USING (tid) JOIN loc__groups USING (gid) SEMI JOIN loc__units USING (pid, space) GROUP BY mid
),

loc__fixed AS (
    SELECT * EXCLUDE (loc__one)
    FROM (SELECT unnest(k), namespace, loc__numbers(threshold)[1] AS fmax_threshold FROM loc__groups, loc__spaces)
),
loc__cuts AS MATERIALIZED (
    SELECT gid, space, count(summary.k) AS found,
        coalesce(loc__rounded(CASE WHEN threshold_step IS NULL THEN min(cut) ELSE list_filter(loc__cafa_grid(NULL, threshold_step), lambda bound: bound >= min(cut))[1] END, typeof((SELECT s FROM loc__given LIMIT 1)) = 'FLOAT'), 'inf'::DOUBLE) AS cut
    FROM loc__groups g JOIN (SELECT DISTINCT part, space, namespace FROM loc__units JOIN loc__spaces USING (space)) spaces USING (part)
    LEFT JOIN (
        SELECT cast_to_type(struct_pack(*COLUMNS(*)), (SELECT k FROM loc__groups LIMIT 1)) AS k,
            t.namespace::VARCHAR AS namespace, t.fmax_threshold::DOUBLE AS cut
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(threshold, 'loc__fixed'))) t
    ) summary ON summary.k = g.k AND summary.namespace IS NOT DISTINCT FROM spaces.namespace
    GROUP BY gid, space
),

loc__counts AS (
    SELECT gid, pid, space, count(*) FILTER (is_true AND s::DOUBLE >= cut) AS hits, count(*) FILTER (NOT is_true AND s::DOUBLE >= cut) AS misses,
        sum(ia * (is_true AND s::DOUBLE >= cut)::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND s::DOUBLE >= cut)::INTEGER) AS miss_ia
    FROM loc__judged JOIN loc__cuts USING (gid, space) WHERE s::DOUBLE >= cut OR mode = 'partial' GROUP BY gid, pid, space
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['namespace', 'protein', 'tp', 'fp', 'fn', 'known_information', 'remaining_uncertainty',
             'misinformation'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END,
        (SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
            HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0),
        (SELECT min('proteins has the namespace ' || coalesce('''' || namespace || '''', 'NULL') || ', but the ontology does not. Spell it alike, or drop that column.')
            FROM loc__chosen_proteins c ANTI JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace WHERE has_namespace),
        CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.'
            WHEN mode NOT IN ('full', 'partial') THEN 'mode must be ''full'' or ''partial''.'
            WHEN NOT threshold_step BETWEEN 4e-06 AND 1
                THEN 'threshold_step must be a number from 0.000004 to 1.'
            WHEN proteins IS NOT NULL AND NOT EXISTS (FROM loc__truth)
                THEN 'No protein of proteins is in the truth. Check that the ids are spelt alike.'
            WHEN known IS NULL AND EXISTS (FROM loc__truth WHERE contains(typeof(marks), 'namespace')
                    AND cast_to_type(marks, {'loc__one': 1, 'knowledge': ''}).knowledge = 'partial')
                THEN 'The truth holds only what proteins with partial knowledge gained. Pass the old release as known, or drop the rows whose knowledge is ''partial''.'
            WHEN known IS NOT NULL AND NOT EXISTS (FROM loc__known WHERE protein::VARCHAR IN (SELECT protein::VARCHAR FROM loc__whole_truth))
                THEN 'No protein of known is in the truth. Check that the ids are spelt alike, or leave known out if nothing was known.'
            WHEN known IS NOT NULL AND ontology IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__known JOIN loc__live USING (term))
            THEN 'No term of the known table is in the ontology. Check that the ids are spelt alike.' END END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        CASE WHEN NOT EXISTS (FROM loc__truth JOIN loc__live USING (term))
            THEN 'No term of the truth is in the ontology. Check that the ids are spelt alike.' END,
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(truth))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known')))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END,
        CASE WHEN NOT EXISTS (FROM (SELECT DISTINCT pid, space FROM loc__direct_kept JOIN loc__terms USING (tid)) JOIN loc__units USING (pid, space))
            THEN 'No prediction is for a protein of the benchmark and a term of its ontology, with a score above 0. Check that the ids are spelt alike.' END,
        (SELECT 'Information must be finite and not negative.' FROM loc__information
            HAVING count(*) FILTER (ia IS NULL OR ia < 0) > 0 OR NOT isfinite(sum(ia))),
        (SELECT min('The information table gives several values for ''' || term || '''.')
            FROM (SELECT term FROM loc__information GROUP BY term HAVING count(*) > 1)),
        CASE WHEN information IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__information JOIN loc__live USING (term))
            THEN 'No term of the information table is in the ontology. Check that the ids are spelt alike.' END END,
        (SELECT 'threshold needs one row for each group and namespace. Pass a number, or the loc_cafa_summary of these predictions.'
            FROM loc__cuts HAVING count(*) FILTER (found <> 1 OR isnan(cut) OR threshold IS NULL) > 0),
        (SELECT min('A score is ' || CASE WHEN lowest < 0 THEN lowest ELSE highest END
                || ', but the thresholds span 0..1. Rescale the scores, or pass thresholds on their scale, or ''exact''.')
            FROM loc__ranges WHERE threshold_step IS NOT NULL AND (lowest < 0 OR highest > 1)),
        (SELECT min('Every score of a model is below the lowest threshold, ' || loc__cafa_grid(NULL, threshold_step)[1] || ': the highest is ' || highest
                || '. Pass a smaller threshold_step, or thresholds := ''exact''.')
            FROM loc__ranges WHERE NOT (threshold_step IS NULL) AND highest::DOUBLE < loc__rounded(loc__cafa_grid(NULL, threshold_step)[1], typeof(highest) = 'FLOAT'))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), namespace, protein, coalesce(hits, 0) AS tp, coalesce(misses, 0) AS fp, n_true - coalesce(hits, 0) AS fn,
        true_ia AS known_information, loc__remainder(true_ia, coalesce(hit_ia, 0)) AS remaining_uncertainty,
        coalesce(miss_ia, 0 * true_ia) AS misinformation
    FROM (
        FROM (FROM loc__groups JOIN loc__units USING (part) JOIN loc__spaces USING (space) JOIN loc__proteins USING (pid)
            LEFT JOIN loc__counts USING (gid, pid, space)
            WHERE mode = 'full' OR hits IS NOT NULL)
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST, space ASC NULLS LAST, pid ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_cafa_per_protein IS 'Each benchmark protein''s counts at one threshold.';

-- The term-centric CAFA measures. The proteins with no prediction for a term tie at 0, so their numbers follow from the totals.

CREATE OR REPLACE MACRO loc_cafa_per_term(
    predictions, truth, ontology, min_support := 10, group_by := [], known := NULL, terms :=
    NULL, max_terms := NULL, propagation := 'max', include_roots := false, proteins := NULL,
    threshold_step := NULL, mode := 'full', separators := NULL
) AS TABLE WITH RECURSIVE
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
            1 AS named,
            coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
            loc__number(a.score, 'score') AS s
        FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(predictions)) loc__table) a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),

loc__whole_truth AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
        coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
        -- Only a result of cafa_benchmark has both these columns.
        struct_pack(*COLUMNS(lambda name: name IN ('knowledge', 'namespace', 'loc__one'))) AS marks
    FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(truth)) loc__table) a
),
loc__listed_proteins AS (SELECT unnest(loc__names(proteins)) AS protein),
loc__chosen_proteins AS MATERIALIZED (
    SELECT protein::VARCHAR AS spelling, contains(typeof(marks), 'namespace') AS has_namespace,
        cast_to_type(marks, {'loc__one': 1, 'namespace': ''}).namespace AS namespace
    FROM (
        SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, struct_pack(*COLUMNS(lambda name: name IN ('namespace', 'loc__one'))) AS marks
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(proteins, 'loc__listed_proteins')))
    )
),
loc__truth AS MATERIALIZED (
    FROM loc__whole_truth WHERE proteins IS NULL OR protein::VARCHAR IN (SELECT spelling FROM loc__chosen_proteins)
),
loc__parts AS MATERIALIZED (SELECT k, row_number() OVER (ORDER BY k)::INTEGER AS part FROM loc__truth GROUP BY k),
loc__spelt_parts AS (SELECT loc__id::INTEGER AS part, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT part AS loc__id, unnest(k) FROM loc__parts))),
loc__spelt_sources AS (SELECT loc__id::INTEGER AS sid, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT sid AS loc__id, unnest(k) FROM loc__given_keys))),
loc__links AS MATERIALIZED (
    SELECT part, shared, min(part) OVER (PARTITION BY shared) AS link
    FROM (SELECT part, cast_to_type(cast_to_type(k, (SELECT k FROM loc__spelt_sources LIMIT 1)), (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_parts)
),
loc__source_links AS MATERIALIZED (
    SELECT sid, link FROM (SELECT sid, cast_to_type(k, (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_sources)
    JOIN (FROM loc__links WHERE part = link) USING (shared)
),
loc__models AS MATERIALIZED (
    SELECT sid, min(sid) OVER (PARTITION BY k) AS mid FROM (
        SELECT loc__sid AS sid, struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k
        FROM (SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM (FROM loc__parts LIMIT 1) t, loc__given_keys s))
    )
),
loc__sources AS MATERIALIZED (
    SELECT k, mid, link, bool_or(is_signed) OVER (PARTITION BY mid) AS is_signed
    FROM loc__given_keys JOIN loc__models USING (sid) LEFT JOIN loc__source_links USING (sid)
),
-- The empty half of the union puts the predictions' columns first, and `named` makes a misspelt one an error.
loc__groups AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS gid, mid, part FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k, struct_pack(*COLUMNS(loc__keys(group_by))) AS named, loc__sid AS mid, loc__part AS part
        FROM (
            SELECT unnest(k) FROM loc__given_keys WHERE false
            UNION ALL BY NAME
            SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM loc__parts t, (FROM loc__given_keys WHERE sid IN (SELECT mid FROM loc__models)) s)
        )
    )
),
loc__proteins AS MATERIALIZED (
    SELECT k AS part_key, protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY part, protein)::INTEGER AS pid, part, link
    FROM (SELECT DISTINCT k, protein FROM loc__truth) JOIN loc__parts USING (k) JOIN loc__links USING (part)
),

loc__known AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known'))) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given UNION SELECT DISTINCT term FROM loc__truth UNION SELECT DISTINCT term FROM loc__known)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce(NULL, 'loc__no_information')) i
),
loc__listed AS (SELECT unnest(loc__names(terms)) AS term),
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN NULL IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
        AND (terms IS NULL OR tid IN (SELECT l.tid FROM query_table(loc__table_name(terms, 'loc__listed')) chosen
            JOIN loc__live l ON l.term = chosen.term::VARCHAR))
),

loc__ignored AS MATERIALIZED (SELECT DISTINCT pid, ancestor AS tid FROM loc__known a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
    JOIN loc__live USING (term) JOIN loc__closure USING (tid)),
loc__true AS MATERIALIZED (
    FROM (SELECT DISTINCT pid, ancestor AS tid FROM loc__truth a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.part_key = a.k
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
    WHERE NOT EXISTS (FROM loc__chosen_proteins WHERE has_namespace) OR (pid, space) IN (
        SELECT (pid, space) FROM loc__chosen_proteins c JOIN loc__proteins USING (spelling)
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace)
),
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),

loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE False OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE max_terms IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE max_terms IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= max_terms
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE propagation = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE propagation = 'max'
        UNION ALL
        FROM loc__filled WHERE propagation = 'fill'
    )
    GROUP BY ALL
),

loc__judged AS NOT MATERIALIZED (
    SELECT gid, pid, c.space, tid, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
loc__ranges AS MATERIALIZED (
    SELECT mid, min(s) AS lowest, max(s) AS highest
    FROM loc__direct_kept JOIN loc__terms USING (tid) JOIN loc__groups USING (gid) SEMI JOIN loc__units USING (pid, space) GROUP BY mid
),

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
        FROM (SELECT *, CASE WHEN (threshold_step IS NULL) THEN s ELSE (round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) - (loc__rounded(round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) * loc__cafa_stride(threshold_step)::DOUBLE / 1000000000000, typeof(s) = 'FLOAT') > loc__clipped(s))::INTEGER)::INTEGER END AS rank FROM loc__judged)
        SEMI JOIN loc__cells USING (gid, tid) SEMI JOIN loc__units USING (pid, space)
        WHERE rank > 0 GROUP BY gid, tid, rank
    )
    WINDOW down AS (PARTITION BY gid, tid ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
),
-- A tied negative is half above the positive.
loc__areas AS (
    SELECT gid, space, tid, support, negatives, support - coalesce(sum(hits), 0) AS unfound,
        coalesce(sum(hits * (fp - misses::DOUBLE / 2)), 0) + unfound * (coalesce(sum(misses), 0) + negatives)::DOUBLE / 2 AS outranked,
        coalesce(sum(hits * (tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0))), 0) + unfound * (support::DOUBLE / nullif(support::DOUBLE + negatives::DOUBLE, 0)) AS precisions
    FROM loc__cells LEFT JOIN loc__steps USING (gid, tid) GROUP BY gid, space, tid, support, negatives
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['namespace', 'term', 'support', 'roc_auc', 'average_precision'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END,
        (SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
            HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0),
        (SELECT min('proteins has the namespace ' || coalesce('''' || namespace || '''', 'NULL') || ', but the ontology does not. Spell it alike, or drop that column.')
            FROM loc__chosen_proteins c ANTI JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace WHERE has_namespace),
        CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.'
            WHEN mode NOT IN ('full', 'partial') THEN 'mode must be ''full'' or ''partial''.'
            WHEN NOT threshold_step BETWEEN 4e-06 AND 1
                THEN 'threshold_step must be a number from 0.000004 to 1.'
            WHEN proteins IS NOT NULL AND NOT EXISTS (FROM loc__truth)
                THEN 'No protein of proteins is in the truth. Check that the ids are spelt alike.'
            WHEN known IS NULL AND EXISTS (FROM loc__truth WHERE contains(typeof(marks), 'namespace')
                    AND cast_to_type(marks, {'loc__one': 1, 'knowledge': ''}).knowledge = 'partial')
                THEN 'The truth holds only what proteins with partial knowledge gained. Pass the old release as known, or drop the rows whose knowledge is ''partial''.'
            WHEN known IS NOT NULL AND NOT EXISTS (FROM loc__known WHERE protein::VARCHAR IN (SELECT protein::VARCHAR FROM loc__whole_truth))
                THEN 'No protein of known is in the truth. Check that the ids are spelt alike, or leave known out if nothing was known.'
            WHEN known IS NOT NULL AND ontology IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__known JOIN loc__live USING (term))
            THEN 'No term of the known table is in the ontology. Check that the ids are spelt alike.' END END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        CASE WHEN NOT EXISTS (FROM loc__truth JOIN loc__live USING (term))
            THEN 'No term of the truth is in the ontology. Check that the ids are spelt alike.' END,
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(truth))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known')))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END,
        CASE WHEN NOT EXISTS (FROM (SELECT DISTINCT pid, space FROM loc__direct_kept JOIN loc__terms USING (tid)) JOIN loc__units USING (pid, space))
            THEN 'No prediction is for a protein of the benchmark and a term of its ontology, with a score above 0. Check that the ids are spelt alike.' END,
        CASE WHEN NOT coalesce(min_support >= 1 AND min_support % 1 = 0, false) THEN 'min_support must be a whole number from 1 up.' END,
        (SELECT min('A score is ' || lowest || ', but a missing prediction scores 0 and would outrank it. Turn the scores into probabilities first.')
            FROM loc__ranges WHERE lowest < 0),
        (SELECT min('A score is ' || CASE WHEN lowest < 0 THEN lowest ELSE highest END
                || ', but the thresholds span 0..1. Rescale the scores, or pass thresholds on their scale, or ''exact''.')
            FROM loc__ranges WHERE NOT (threshold_step IS NULL) AND (lowest < 0 OR highest > 1)),
        (SELECT min('Every score of a model is below the lowest threshold, ' || loc__cafa_grid(NULL, threshold_step)[1] || ': the highest is ' || highest
                || '. Pass a smaller threshold_step, or thresholds := ''exact''.')
            FROM loc__ranges WHERE NOT (threshold_step IS NULL) AND highest::DOUBLE < loc__rounded(loc__cafa_grid(NULL, threshold_step)[1], typeof(highest) = 'FLOAT'))
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), namespace, term, support, 1 - loc__clipped(outranked::DOUBLE / nullif(support * negatives, 0)) AS roc_auc,
        loc__clipped(precisions::DOUBLE / nullif(support, 0)) AS average_precision
    FROM (
        FROM (FROM loc__areas JOIN loc__groups USING (gid) JOIN loc__terms USING (space, tid))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST, space ASC NULLS LAST, tid ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_cafa_per_term IS 'Each term''s ROC AUC and average precision over the benchmark''s proteins.';

-- Incomplete annotations.

CREATE OR REPLACE MACRO loc_expected_change(
    data, rho, recall_ratio := 1, removed := 0, removed_ratio := 1
) AS TABLE WITH RECURSIVE
loc__rates AS (
    SELECT *,
        CASE WHEN (t."precision")::DOUBLE >= 0 AND (t."precision")::DOUBLE <= 1 THEN t."precision"
            WHEN t."precision"::VARCHAR NOT LIKE '%nan' THEN error('precision must be between 0 and 1, not ' || t."precision" || '.')
        END AS loc__precision,
        CASE WHEN (t."recall")::DOUBLE >= 0 AND (t."recall")::DOUBLE <= 1 THEN t."recall"
            WHEN t."recall"::VARCHAR NOT LIKE '%nan' THEN error('recall must be between 0 and 1, not ' || t."recall" || '.')
        END AS loc__recall,
    FROM (
        -- Without unnest, a single rho stays a constant.
        SELECT *, loc__numbers(rho)[1] AS loc__rho FROM query_table(data) WHERE len(loc__numbers(rho)) = 1
        UNION ALL
        SELECT *, unnest(loc__numbers(rho)) FROM query_table(data) WHERE len(loc__numbers(rho)) > 1
    ) t
),
loc__changes AS (
    SELECT *, ((2 * loc__precision::DOUBLE * loc__recall::DOUBLE / nullif(loc__precision::DOUBLE + loc__recall::DOUBLE + (loc__precision::DOUBLE + loc__recall::DOUBLE = 0)::INTEGER, 0) * loc__rho::DOUBLE * (2 * (recall_ratio::DOUBLE * loc__recall::DOUBLE) - 2 * loc__precision::DOUBLE * loc__recall::DOUBLE / nullif(loc__precision::DOUBLE + loc__recall::DOUBLE + (loc__precision::DOUBLE + loc__recall::DOUBLE = 0)::INTEGER, 0)) - 2 * loc__precision::DOUBLE * loc__recall::DOUBLE / nullif(loc__precision::DOUBLE + loc__recall::DOUBLE + (loc__precision::DOUBLE + loc__recall::DOUBLE = 0)::INTEGER, 0) * removed::DOUBLE * (2 * (removed_ratio::DOUBLE * loc__recall::DOUBLE) - 2 * loc__precision::DOUBLE * loc__recall::DOUBLE / nullif(loc__precision::DOUBLE + loc__recall::DOUBLE + (loc__precision::DOUBLE + loc__recall::DOUBLE = 0)::INTEGER, 0)))::DOUBLE / nullif(2 * loc__recall::DOUBLE + 2 * loc__precision::DOUBLE * loc__recall::DOUBLE / nullif(loc__precision::DOUBLE + loc__recall::DOUBLE + (loc__precision::DOUBLE + loc__recall::DOUBLE = 0)::INTEGER, 0) * (loc__rho::DOUBLE - removed::DOUBLE) + (2 * loc__recall::DOUBLE + 2 * loc__precision::DOUBLE * loc__recall::DOUBLE / nullif(loc__precision::DOUBLE + loc__recall::DOUBLE + (loc__precision::DOUBLE + loc__recall::DOUBLE = 0)::INTEGER, 0) * (loc__rho::DOUBLE - removed::DOUBLE) = 0)::INTEGER, 0) * (loc__precision::DOUBLE <= 1::DOUBLE / nullif(1 + recall_ratio::DOUBLE * loc__rho::DOUBLE, 0) + 1e-12 AND recall_ratio::DOUBLE * loc__recall::DOUBLE <= 1.000000000001 AND removed::DOUBLE * (removed_ratio::DOUBLE * loc__recall::DOUBLE) <= removed::DOUBLE + 1e-12 AND removed::DOUBLE * (removed_ratio::DOUBLE * loc__recall::DOUBLE) <= loc__recall::DOUBLE + 1e-12 AND removed::DOUBLE - removed::DOUBLE * (removed_ratio::DOUBLE * loc__recall::DOUBLE) <= 1 - loc__recall::DOUBLE + 1e-12)::INTEGER::DOUBLE / nullif((loc__precision::DOUBLE <= 1::DOUBLE / nullif(1 + recall_ratio::DOUBLE * loc__rho::DOUBLE, 0) + 1e-12 AND recall_ratio::DOUBLE * loc__recall::DOUBLE <= 1.000000000001 AND removed::DOUBLE * (removed_ratio::DOUBLE * loc__recall::DOUBLE) <= removed::DOUBLE + 1e-12 AND removed::DOUBLE * (removed_ratio::DOUBLE * loc__recall::DOUBLE) <= loc__recall::DOUBLE + 1e-12 AND removed::DOUBLE - removed::DOUBLE * (removed_ratio::DOUBLE * loc__recall::DOUBLE) <= 1 - loc__recall::DOUBLE + 1e-12)::INTEGER, 0)) AS loc__change FROM loc__rates
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        (SELECT 'Column ''' || list_min(list_filter(struct_keys(loc__given), lambda name:
                lower(name) IN ('rho', 'delta_f1', 'relative_delta_f1', 'feasible')))
                || ''' is named like a column of the result. Rename it.'
            FROM query_table(data) loc__given LIMIT 1),
        CASE WHEN NOT coalesce(list_bool_and(list_transform(loc__numbers(rho), lambda rate: rate::DOUBLE >= 0 AND rate::DOUBLE < 'inf'::DOUBLE)), false)
            THEN 'rho must be finite and not negative.'
            WHEN NOT coalesce(recall_ratio::DOUBLE >= 0 AND recall_ratio::DOUBLE < 'inf'::DOUBLE, false) THEN 'recall_ratio must be finite and not negative.'
            WHEN NOT coalesce(removed::DOUBLE >= 0 AND removed::DOUBLE < 'inf'::DOUBLE, false) THEN 'removed must be finite and not negative.'
            WHEN NOT coalesce(removed_ratio::DOUBLE >= 0 AND removed_ratio::DOUBLE < 'inf'::DOUBLE, false) THEN 'removed_ratio must be finite and not negative.'
            WHEN removed::DOUBLE > 1 THEN 'removed is a share of the known annotations, up to 1, not ' || removed || '.' END
    ) AS problem)
)

SELECT COLUMNS(lambda name: NOT starts_with(name, 'loc__')), loc__rho AS rho, loc__change AS delta_f1,
    loc__change::DOUBLE / nullif((2 * loc__precision::DOUBLE * loc__recall::DOUBLE / nullif(loc__precision::DOUBLE + loc__recall::DOUBLE + (loc__precision::DOUBLE + loc__recall::DOUBLE = 0)::INTEGER, 0)), 0) AS relative_delta_f1,
    CASE WHEN loc__precision + loc__recall IS NOT NULL THEN loc__change IS NOT NULL END AS feasible
FROM loc__changes
WHERE (FROM loc__checked);
COMMENT ON MACRO TABLE loc_expected_change IS 'Add the change in F1 to expect when annotations are added and removed.';

CREATE OR REPLACE MACRO loc_annotation_growth(
    old, new, ontology, information := NULL, include_roots := false, include_new_proteins :=
    false, separators := NULL
) AS TABLE WITH RECURSIVE
loc__truth AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(old)) loc__table) a),

loc__later AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(new)) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__truth UNION SELECT DISTINCT term FROM loc__later)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__proteins AS MATERIALIZED (
    SELECT protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY protein)::INTEGER AS pid, 1 AS part, 1 AS link
    FROM (SELECT DISTINCT protein FROM loc__truth UNION SELECT DISTINCT protein FROM loc__later WHERE include_new_proteins)
),

loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce(information, 'loc__no_information')) i
),
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN information IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
),

loc__both AS MATERIALIZED (
    SELECT pid, tid, space, ia, a.tid IS NOT NULL AS was, b.tid IS NOT NULL AS stays
    FROM (SELECT DISTINCT pid, ancestor AS tid FROM loc__truth a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) a
    FULL JOIN (SELECT DISTINCT pid, ancestor AS tid FROM loc__later a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) b USING (pid, tid)
    JOIN loc__scored USING (tid)
),

loc__true AS (FROM loc__both WHERE was),
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),

loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(old))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(new))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        CASE WHEN NOT EXISTS (FROM loc__truth JOIN loc__live USING (term))
            THEN 'No term of the truth is in the ontology. Check that the ids are spelt alike.' END,
        (SELECT 'Information must be finite and not negative.' FROM loc__information
            HAVING count(*) FILTER (ia IS NULL OR ia < 0) > 0 OR NOT isfinite(sum(ia))),
        (SELECT min('The information table gives several values for ''' || term || '''.')
            FROM (SELECT term FROM loc__information GROUP BY term HAVING count(*) > 1)),
        CASE WHEN information IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__information JOIN loc__live USING (term))
            THEN 'No term of the information table is in the ontology. Check that the ids are spelt alike.' END END,
        CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END,
        CASE WHEN NOT EXISTS (FROM loc__later JOIN loc__live USING (term))
            THEN 'No term of the new release is in the ontology. Check that the ids are spelt alike.' END,
        CASE WHEN NOT EXISTS (FROM loc__both JOIN loc__units USING (pid, space) WHERE stays)
            THEN 'The two releases share no annotated protein. Check that the ids match.' END
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT namespace, protein, n_true AS known, added, removed, added::DOUBLE / nullif(n_true, 0) AS rho,
        true_ia AS known_information, added_ia AS added_information
    FROM (
        FROM (FROM (
                SELECT pid, space, count(*) FILTER (was) AS n_true, count(*) FILTER (NOT was) AS added, count(*) FILTER (NOT stays) AS removed,
                    sum(ia * was::INTEGER) AS true_ia, sum(ia * (NOT was)::INTEGER) AS added_ia
                FROM loc__both GROUP BY pid, space
            ) JOIN loc__spaces USING (space) JOIN loc__proteins USING (pid)
            WHERE n_true > 0 OR include_new_proteins)
        WHERE (FROM loc__checked)
        ORDER BY space ASC NULLS LAST, pid ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_annotation_growth IS 'How many terms each protein had, gained and lost between two releases, ancestors included.';

CREATE OR REPLACE MACRO loc_observed_change(
    predictions, old, new, ontology, threshold := NULL, information := NULL, group_by := [],
    include_roots := false, thresholds := NULL, known := NULL, terms := NULL, max_terms := NULL,
    propagation := 'max', normalization := 'cafa', proteins := NULL, threshold_step := NULL,
    mode := 'full', separators := NULL
) AS TABLE WITH RECURSIVE
loc__later AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
        coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term
    FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(new)) loc__table) a
),
loc__nothing_known AS (SELECT '' AS protein, '' AS term WHERE false),
loc__given AS MATERIALIZED (
    SELECT k, protein, term, s FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
            1 AS named,
            coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
            loc__number(a.score, 'score') AS s
        FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(predictions)) loc__table) a
    )
),
loc__given_keys AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS sid, min(s) < 0 AS is_signed FROM loc__given GROUP BY k
),

loc__whole_truth AS MATERIALIZED (
    SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k,
        coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term,
        -- Only a result of cafa_benchmark has both these columns.
        struct_pack(*COLUMNS(lambda name: name IN ('knowledge', 'namespace', 'loc__one'))) AS marks
    FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(old)) loc__table) a
),
loc__listed_proteins AS (SELECT unnest(loc__names(proteins)) AS protein),
loc__chosen_proteins AS MATERIALIZED (
    SELECT protein::VARCHAR AS spelling, contains(typeof(marks), 'namespace') AS has_namespace,
        cast_to_type(marks, {'loc__one': 1, 'namespace': ''}).namespace AS namespace
    FROM (
        SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, struct_pack(*COLUMNS(lambda name: name IN ('namespace', 'loc__one'))) AS marks
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(proteins, 'loc__listed_proteins')))
    )
),
loc__truth AS MATERIALIZED (
    FROM loc__whole_truth WHERE proteins IS NULL OR protein::VARCHAR IN (SELECT spelling FROM loc__chosen_proteins)
),
loc__parts AS MATERIALIZED (SELECT k, row_number() OVER (ORDER BY k)::INTEGER AS part FROM loc__truth GROUP BY k),
loc__spelt_parts AS (SELECT loc__id::INTEGER AS part, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT part AS loc__id, unnest(k) FROM loc__parts))),
loc__spelt_sources AS (SELECT loc__id::INTEGER AS sid, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT sid AS loc__id, unnest(k) FROM loc__given_keys))),
loc__links AS MATERIALIZED (
    SELECT part, shared, min(part) OVER (PARTITION BY shared) AS link
    FROM (SELECT part, cast_to_type(cast_to_type(k, (SELECT k FROM loc__spelt_sources LIMIT 1)), (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_parts)
),
loc__source_links AS MATERIALIZED (
    SELECT sid, link FROM (SELECT sid, cast_to_type(k, (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_sources)
    JOIN (FROM loc__links WHERE part = link) USING (shared)
),
loc__models AS MATERIALIZED (
    SELECT sid, min(sid) OVER (PARTITION BY k) AS mid FROM (
        SELECT loc__sid AS sid, struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k
        FROM (SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM (FROM loc__parts LIMIT 1) t, loc__given_keys s))
    )
),
loc__sources AS MATERIALIZED (
    SELECT k, mid, link, bool_or(is_signed) OVER (PARTITION BY mid) AS is_signed
    FROM loc__given_keys JOIN loc__models USING (sid) LEFT JOIN loc__source_links USING (sid)
),
-- The empty half of the union puts the predictions' columns first, and `named` makes a misspelt one an error.
loc__groups AS MATERIALIZED (
    SELECT k, row_number() OVER ()::INTEGER AS gid, mid, part FROM (
        SELECT struct_pack(*COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))) AS k, struct_pack(*COLUMNS(loc__keys(group_by))) AS named, loc__sid AS mid, loc__part AS part
        FROM (
            SELECT unnest(k) FROM loc__given_keys WHERE false
            UNION ALL BY NAME
            SELECT loc__part, loc__sid, COLUMNS(lambda name: lower(name) IN list_transform(['model', 'loc__one'] || loc__names(group_by), lambda wanted: lower(wanted)))
            FROM (SELECT t.part AS loc__part, s.sid AS loc__sid, unnest(t.k), unnest(s.k) FROM loc__parts t, (FROM loc__given_keys WHERE sid IN (SELECT mid FROM loc__models)) s)
        )
    )
),
loc__proteins AS MATERIALIZED (
    SELECT k AS part_key, protein, protein::VARCHAR AS spelling, row_number() OVER (ORDER BY part, protein)::INTEGER AS pid, part, link
    FROM (SELECT DISTINCT k, protein FROM loc__truth) JOIN loc__parts USING (k) JOIN loc__links USING (part)
),

loc__known AS MATERIALIZED (SELECT coalesce(a.protein, error('Column ''protein'' holds a null or NaN. Drop those rows.')) AS protein, coalesce(a.loc__term, error('Column ''term'' holds a null or NaN. Drop those rows.')) AS term FROM (SELECT *, struct_extract_at(struct_pack(*COLUMNS('(?i)^(protein|EntryID)$')), 1) AS protein, unnest(loc__term_list(loc__table.term, separators)) AS loc__term
    FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known'))) loc__table) a),

loc__flat AS MATERIALIZED (
    SELECT term, NULL AS parent, NULL AS namespace, term AS live_term
    FROM (SELECT DISTINCT term FROM loc__given UNION SELECT DISTINCT term FROM loc__truth UNION SELECT DISTINCT term FROM loc__known UNION SELECT DISTINCT term FROM loc__later)
),
loc__ontology AS MATERIALIZED (
    SELECT o.term::VARCHAR AS term, o.parent::VARCHAR AS parent, o.namespace::VARCHAR AS namespace, o.live_term::VARCHAR AS live_term
    FROM query_table(coalesce(ontology, 'loc__flat')) o WHERE o.term IS NOT NULL
),
-- A term that takes part in an edge is live, even if the table does not say so.
loc__nodes AS MATERIALIZED (
    SELECT term, any_value(namespace) AS namespace, row_number() OVER (ORDER BY term)::INTEGER AS tid
    FROM loc__ontology
    WHERE live_term = term OR (live_term IS NULL
        AND (parent IN (SELECT term FROM loc__ontology) OR term IN (SELECT parent FROM loc__ontology)))
    GROUP BY term
),
-- As a join condition, the namespace would make the planner pair all its terms first.
loc__edges AS MATERIALIZED (
    SELECT c.tid AS child, p.tid AS parent
    FROM loc__ontology o JOIN loc__nodes c ON c.term = o.term JOIN loc__nodes p ON p.term = o.parent
    GROUP BY c.tid, p.tid HAVING bool_and(c.namespace IS NOT DISTINCT FROM p.namespace)
),
loc__terms AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY namespace NULLS LAST)::INTEGER AS space,
        ontology IS NOT NULL AND tid NOT IN (SELECT child FROM loc__edges) AS is_root
    FROM loc__nodes
),
loc__spaces AS (SELECT DISTINCT space, namespace FROM loc__terms),
loc__live AS MATERIALIZED (
    SELECT DISTINCT o.term, n.tid FROM loc__ontology o JOIN loc__nodes n ON n.term = coalesce(o.live_term, o.term)
),
loc__closure(tid, ancestor) AS MATERIALIZED (
    SELECT tid, tid FROM loc__nodes
    UNION
    SELECT tid, parent FROM loc__closure JOIN loc__edges ON child = ancestor
),

loc__no_information AS (SELECT '' AS term, 0 AS information WHERE false),
loc__information AS MATERIALIZED (
    SELECT DISTINCT i.term::VARCHAR AS term, loc__number(i.information, 'information')::DOUBLE AS ia
    FROM query_table(coalesce(information, 'loc__no_information')) i
),
loc__listed AS (SELECT unnest(loc__names(terms)) AS term),
loc__scored AS MATERIALIZED (
    SELECT tid, space, CASE WHEN information IS NOT NULL THEN coalesce(ia, 0) END AS ia
    FROM loc__terms LEFT JOIN loc__information USING (term)
    WHERE (include_roots OR NOT is_root)
        AND (terms IS NULL OR tid IN (SELECT l.tid FROM query_table(loc__table_name(terms, 'loc__listed')) chosen
            JOIN loc__live l ON l.term = chosen.term::VARCHAR))
),

loc__ignored AS MATERIALIZED (SELECT DISTINCT pid, ancestor AS tid FROM loc__known a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND true
    JOIN loc__live USING (term) JOIN loc__closure USING (tid)),
loc__true AS MATERIALIZED (
    FROM (SELECT DISTINCT pid, ancestor AS tid FROM loc__truth a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.part_key = a.k
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) JOIN loc__scored USING (tid) ANTI JOIN loc__ignored USING (pid, tid)
    WHERE NOT EXISTS (FROM loc__chosen_proteins WHERE has_namespace) OR (pid, space) IN (
        SELECT (pid, space) FROM loc__chosen_proteins c JOIN loc__proteins USING (spelling)
        JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace)
),
loc__units AS MATERIALIZED (
    SELECT u.*, p.part FROM (SELECT pid, space, count(*) AS n_true, sum(ia) AS true_ia FROM loc__true GROUP BY pid, space) u
    JOIN loc__proteins p USING (pid)
),

loc__direct AS (
    SELECT gid, pid, tid, max(s) AS s, bool_and(s = 0 AND NOT is_signed) AS is_blank
    FROM loc__given a JOIN loc__sources o USING (k)
    JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.link = o.link
    JOIN loc__groups USING (mid, part) JOIN loc__live USING (term)
    WHERE False OR s <> 0 OR is_signed
    GROUP BY gid, pid, tid
),
loc__direct_kept AS MATERIALIZED (
    FROM loc__direct WHERE max_terms IS NULL
    UNION ALL
    SELECT gid, pid, tid, s, is_blank FROM loc__direct JOIN loc__terms USING (tid) WHERE max_terms IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY gid, pid, space ORDER BY s DESC, tid) <= max_terms
),
-- A score climbs until it meets a term that has its own.
loc__filled(gid, pid, tid, s) AS (
    SELECT gid, pid, tid, s FROM loc__direct_kept WHERE propagation = 'fill'
    UNION
    FROM (SELECT gid, pid, parent AS tid, s FROM loc__filled JOIN loc__edges ON child = tid)
    ANTI JOIN (FROM loc__direct_kept WHERE NOT is_blank) USING (gid, pid, tid)
),
loc__propagated AS (
    SELECT gid, pid, tid, max(s) AS s
    FROM (
        SELECT gid, pid, ancestor AS tid, s FROM loc__direct_kept JOIN loc__closure USING (tid) WHERE propagation = 'max'
        UNION ALL
        FROM loc__filled WHERE propagation = 'fill'
    )
    GROUP BY ALL
),

loc__judged AS NOT MATERIALIZED (
    SELECT gid, pid, c.space, tid, s, c.ia, t.tid IS NOT NULL AS is_true
    FROM loc__propagated JOIN loc__scored c USING (tid) LEFT JOIN loc__true t USING (pid, tid) ANTI JOIN loc__ignored USING (pid, tid)
),
loc__ranges AS MATERIALIZED (
    SELECT mid, min(s) AS lowest, max(s) AS highest
    FROM loc__direct_kept JOIN loc__terms USING (tid) JOIN loc__groups USING (gid) SEMI JOIN loc__units USING (pid, space) GROUP BY mid
),

loc__later_keys AS MATERIALIZED (SELECT k, row_number() OVER ()::INTEGER AS lid FROM loc__later GROUP BY k),
loc__spelt_later AS (SELECT loc__id::INTEGER AS lid, struct_pack(*COLUMNS(* EXCLUDE (loc__id))) AS k
    FROM (SELECT COLUMNS(*)::VARCHAR FROM (SELECT lid AS loc__id, unnest(k) FROM loc__later_keys))),
-- A later row belongs to the parts that agree with it in the keys that both releases have.
loc__later_parts AS (
    SELECT k, part FROM loc__later_keys
    JOIN (SELECT lid, cast_to_type(k, (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_later) USING (lid)
    JOIN (SELECT part, cast_to_type(cast_to_type(k, (SELECT k FROM loc__spelt_later LIMIT 1)), (SELECT k FROM loc__spelt_parts LIMIT 1)) AS shared FROM loc__spelt_parts) USING (shared)
),
loc__both AS MATERIALIZED (
    SELECT pid, tid, space, ia, a.tid IS NOT NULL AS was, b.tid IS NOT NULL AS stays
    FROM (SELECT pid, tid FROM loc__true) a
    FULL JOIN (FROM (SELECT DISTINCT pid, ancestor AS tid FROM (FROM loc__later JOIN loc__later_parts USING (k)) a JOIN loc__proteins p ON spelling = a.protein::VARCHAR AND p.part = a.part
        JOIN loc__live USING (term) JOIN loc__closure USING (tid)) ANTI JOIN loc__ignored USING (pid, tid)) b USING (pid, tid)
    JOIN loc__scored USING (tid)
),

loc__staged AS MATERIALIZED (
    SELECT gid, pid, j.space, tid, s, j.ia, is_true AS was, coalesce(stays, false) AS stays
    FROM (FROM loc__judged SEMI JOIN loc__units USING (pid, space)) j LEFT JOIN loc__both USING (pid, tid)
),
loc__held AS (SELECT DISTINCT gid, space FROM loc__groups JOIN loc__units USING (part)),
loc__leveled AS NOT MATERIALIZED (
    FROM (
    SELECT * REPLACE (loc__advanced(level, 1, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 64, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 128, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 256, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 512, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 1024, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 2048, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 4096, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 8192, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 16384, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 32768, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 65536, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT * REPLACE (loc__advanced(level, 131072, s, loc__numbers(thresholds), typeof(s) = 'FLOAT') AS level) FROM (
    SELECT *, 0 AS level FROM (SELECT DISTINCT s FROM loc__direct_kept)
    )))))))))))))))))))
),

loc__ranks AS (
    SELECT s, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s WHEN thresholds IS NULL THEN (round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) - (loc__rounded(round(loc__clipped(s) * 1000000000000::DOUBLE / loc__cafa_stride(threshold_step)) * loc__cafa_stride(threshold_step)::DOUBLE / 1000000000000, typeof(s) = 'FLOAT') > loc__clipped(s))::INTEGER)::INTEGER ELSE level END AS rank FROM loc__leveled
),

loc__old AS MATERIALIZED (
    WITH loc__stage_judged AS (SELECT *, was AS is_true FROM loc__staged),
    loc__stage_units AS (
        SELECT pid, space, part, count(*) AS n_true, sum(ia) AS true_ia
        FROM loc__both JOIN loc__units USING (pid, space) WHERE was GROUP BY pid, space, part
    ),
    loc__steps AS (
        SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
            coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
        FROM (
            SELECT gid, pid, space, rank AS s, count(*) FILTER (is_true AND true) AS hits, count(*) FILTER (NOT is_true AND true) AS misses,
                sum(ia * (is_true AND true)::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND true)::INTEGER) AS miss_ia
            FROM loc__stage_judged JOIN loc__ranks USING (s) GROUP BY gid, pid, space, rank
        )
        WINDOW above AS (PARTITION BY gid, pid, space ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ),
    loc__changes AS (
        SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered,
            covered * n_true AS covered_true, covered * true_ia AS covered_ia, covered * (true_ia > 0)::INTEGER AS covered_informed,
            true_ia + wrong0 + miss_ia AS either, (1 - covered) * (true_ia + wrong0) AS either0,
            (either0 = 0 AND either > 0)::INTEGER AS normalizable,
            ((true_ia - found0 - hit_ia)::DOUBLE / nullif(either::DOUBLE, 0))
                - coalesce(((true_ia - found0)::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_ru,
            ((wrong0 + miss_ia)::DOUBLE / nullif(either::DOUBLE, 0))
                - coalesce((wrong0::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_mi,
            (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
            ((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
                - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0) AS precisions,
            (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS recalls,
            ((found0 + hit_ia)::DOUBLE / nullif((found0 + hit_ia)::DOUBLE + (wrong0 + miss_ia)::DOUBLE, 0))
                - coalesce((found0::DOUBLE / nullif(found0::DOUBLE + wrong0::DOUBLE, 0)), 0) AS ia_precisions,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (true_ia - hit_ia)::DOUBLE, 0)) AS ia_recalls
        FROM loc__steps JOIN loc__stage_units USING (pid, space)
        UNION ALL BY NAME
        SELECT gid, space, unnest(range(1, len(loc__cafa_grid(thresholds, threshold_step)) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT coalesce(thresholds::VARCHAR = 'exact', false)
    ),
    loc__sums AS MATERIALIZED (
        SELECT gid, space, s,
            sum(coalesce(sum(hits), 0)::DOUBLE) OVER down AS hits,
            sum(coalesce(sum(misses), 0)::DOUBLE) OVER down AS misses,
            sum(coalesce(sum(hit_ia), 0)::DOUBLE) OVER down AS hit_ia,
            sum(coalesce(sum(miss_ia), 0)::DOUBLE) OVER down AS miss_ia,
            sum(coalesce(sum(informative), 0)::DOUBLE) OVER down AS informative,
            sum(coalesce(sum(precisions), 0)::DOUBLE) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)::DOUBLE) OVER down AS recalls,
            sum(coalesce(sum(ia_precisions), 0)::DOUBLE) OVER down AS ia_precisions,
            sum(coalesce(sum(ia_recalls), 0)::DOUBLE) OVER down AS ia_recalls,
            sum(coalesce(sum(normalizable), 0)::DOUBLE) OVER down AS normalizable,
            sum(coalesce(sum(normalized_ru), 0)::DOUBLE) OVER down AS normalized_ru,
            sum(coalesce(sum(normalized_mi), 0)::DOUBLE) OVER down AS normalized_mi,
            sum(coalesce(sum(covered), 0)::DOUBLE) OVER down AS covered,
            sum(coalesce(sum(covered_true), 0)::DOUBLE) OVER down AS covered_true,
            sum(coalesce(sum(covered_ia), 0)::DOUBLE) OVER down AS covered_ia,
            sum(coalesce(sum(covered_informed), 0)::DOUBLE) OVER down AS covered_informed
        FROM loc__changes GROUP BY gid, space, s
        WINDOW down AS (PARTITION BY gid, space ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ),
    loc__sizes AS MATERIALIZED (
        SELECT gid, space, coalesce(covered, 0) AS reached,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered, 0), whole.n) ELSE whole.n END AS n,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_true, 0), whole.n_true) ELSE whole.n_true END AS n_true,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_ia, 0), whole.true_ia) ELSE whole.true_ia END AS true_ia,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_informed, 0), whole.informed) ELSE whole.informed END AS informed,
        FROM loc__groups JOIN (
            SELECT part, space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia, count(*) FILTER (true_ia > 0) AS informed
            FROM loc__stage_units GROUP BY part, space
        ) whole USING (part)
        LEFT JOIN (SELECT gid, space, max(COLUMNS(['covered', 'covered_true', 'covered_ia', 'covered_informed'])) FROM loc__sums GROUP BY gid, space) USING (gid, space)
    ),
    loc__curve AS (
        SELECT gid, space, n, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s::DOUBLE ELSE loc__cafa_grid(thresholds, threshold_step)[s::BIGINT] END AS cut,
            CASE normalization WHEN 'pred' THEN covered ELSE n END AS averaged,
            CASE WHEN information IS NOT NULL THEN averaged END AS weighed,
            covered::DOUBLE / nullif(n, 0) AS coverage,
            loc__clipped(precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN n ELSE covered END, 0)) AS "precision",
            loc__clipped(recalls::DOUBLE / nullif(averaged, 0)) AS recall,
            (hits::DOUBLE / nullif(hits::DOUBLE + misses::DOUBLE, 0)) AS micro_precision,
            (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_recall,
            (2 * hits::DOUBLE / nullif(2 * hits::DOUBLE + misses::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_f1,
            loc__clipped(ia_precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN weighed ELSE informative END, 0)) AS information_precision,
            loc__clipped(ia_recalls::DOUBLE / nullif(weighed, 0)) AS information_recall,
            loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia)::DOUBLE / nullif(weighed, 0) AS remaining_uncertainty,
            miss_ia::DOUBLE / nullif(weighed, 0) AS misinformation,
            -- All the information of a protein with no prediction remains.
            CASE normalization WHEN 'pred' THEN 0 ELSE informed - covered_informed END AS missed,
            (sqrt((loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE + (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE)) AS normalized_s2,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + miss_ia::DOUBLE, 0)) AS information_micro_precision,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_recall,
            (2 * hit_ia::DOUBLE / nullif(2 * hit_ia::DOUBLE + miss_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_f1
        FROM loc__sums JOIN loc__sizes USING (gid, space)
        WHERE coalesce(thresholds::VARCHAR = 'exact', false) OR s > 0
    ),
    loc__measures AS (
        SELECT *, (2 * c."precision"::DOUBLE * recall::DOUBLE / nullif(c."precision"::DOUBLE + recall::DOUBLE + (c."precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)) AS f1,
            (2 * information_precision::DOUBLE * information_recall::DOUBLE / nullif(information_precision::DOUBLE + information_recall::DOUBLE + (information_precision::DOUBLE + information_recall::DOUBLE = 0)::INTEGER, 0)) AS information_f1,
            (sqrt(remaining_uncertainty::DOUBLE * remaining_uncertainty::DOUBLE + misinformation::DOUBLE * misinformation::DOUBLE)) AS s2
        FROM loc__curve c
    ),

    loc__optima AS (
        SELECT gid, space, fmax, information_fmax, smin, information_micro_fmax,
            min(cut) FILTER (f1 >= fmax - 1e-12) AS fmax_threshold,
            min(cut) FILTER (information_f1 >= information_fmax - 1e-12) AS information_fmax_threshold,
            min(cut) FILTER (s2 <= smin + 1e-12 * greatest(1, smin)) AS smin_threshold,
            min(cut) FILTER (information_micro_f1 >= information_micro_fmax - 1e-12) AS information_micro_fmax_threshold,
            arg_min(y, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_precision,
            arg_min(recall, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_recall, min(normalized_s2) AS normalized_smin,
            CASE WHEN count(y) > 0 THEN coalesce(sum(((recall::DOUBLE - x0::DOUBLE) * (y::DOUBLE + y0::DOUBLE)::DOUBLE / nullif(2, 0))), 0) END AS aupr
        FROM (
            SELECT *, max(f1) OVER whole AS fmax, max(information_f1) OVER whole AS information_fmax, min(s2) OVER whole AS smin,
                max(information_micro_f1) OVER whole AS information_micro_fmax,
                "precision" AS y, lag("precision") OVER down AS y0, lag(recall) OVER down AS x0
            FROM loc__measures WINDOW whole AS (PARTITION BY gid, space), down AS (PARTITION BY gid, space ORDER BY cut DESC)
        )
        GROUP BY gid, space, fmax, information_fmax, smin, information_micro_fmax
    ),
    loc__summary AS (FROM loc__sizes LEFT JOIN loc__optima USING (gid, space))
    SELECT gid, space, fmax_threshold, fmax AS fmax_old, smin AS smin_old
    FROM loc__summary JOIN loc__groups USING (gid) LEFT JOIN loc__ranges USING (mid)
    -- The pooled counts need no grid, so scores on another scale only leave the optima null.
    WHERE (threshold IS NULL OR thresholds IS NOT NULL OR threshold_step IS NOT NULL) OR coalesce(lowest >= 0 AND highest BETWEEN 0.01 AND 1, true)
),
loc__grown AS MATERIALIZED (
    WITH loc__stage_judged AS (SELECT *, (was OR stays) AS is_true FROM loc__staged),
    loc__stage_units AS (
        SELECT pid, space, part, count(*) AS n_true, sum(ia) AS true_ia
        FROM loc__both JOIN loc__units USING (pid, space) WHERE (was OR stays) GROUP BY pid, space, part
    ),
    loc__steps AS (
        SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
            coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
        FROM (
            SELECT gid, pid, space, rank AS s, count(*) FILTER (is_true AND true) AS hits, count(*) FILTER (NOT is_true AND true) AS misses,
                sum(ia * (is_true AND true)::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND true)::INTEGER) AS miss_ia
            FROM loc__stage_judged JOIN loc__ranks USING (s) GROUP BY gid, pid, space, rank
        )
        WINDOW above AS (PARTITION BY gid, pid, space ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ),
    loc__changes AS (
        SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered,
            covered * n_true AS covered_true, covered * true_ia AS covered_ia, covered * (true_ia > 0)::INTEGER AS covered_informed,
            true_ia + wrong0 + miss_ia AS either, (1 - covered) * (true_ia + wrong0) AS either0,
            (either0 = 0 AND either > 0)::INTEGER AS normalizable,
            ((true_ia - found0 - hit_ia)::DOUBLE / nullif(either::DOUBLE, 0))
                - coalesce(((true_ia - found0)::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_ru,
            ((wrong0 + miss_ia)::DOUBLE / nullif(either::DOUBLE, 0))
                - coalesce((wrong0::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_mi,
            (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
            ((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
                - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0) AS precisions,
            (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS recalls,
            ((found0 + hit_ia)::DOUBLE / nullif((found0 + hit_ia)::DOUBLE + (wrong0 + miss_ia)::DOUBLE, 0))
                - coalesce((found0::DOUBLE / nullif(found0::DOUBLE + wrong0::DOUBLE, 0)), 0) AS ia_precisions,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (true_ia - hit_ia)::DOUBLE, 0)) AS ia_recalls
        FROM loc__steps JOIN loc__stage_units USING (pid, space)
        UNION ALL BY NAME
        SELECT gid, space, unnest(range(1, len(loc__cafa_grid(thresholds, threshold_step)) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT coalesce(thresholds::VARCHAR = 'exact', false)
    ),
    loc__sums AS MATERIALIZED (
        SELECT gid, space, s,
            sum(coalesce(sum(hits), 0)::DOUBLE) OVER down AS hits,
            sum(coalesce(sum(misses), 0)::DOUBLE) OVER down AS misses,
            sum(coalesce(sum(hit_ia), 0)::DOUBLE) OVER down AS hit_ia,
            sum(coalesce(sum(miss_ia), 0)::DOUBLE) OVER down AS miss_ia,
            sum(coalesce(sum(informative), 0)::DOUBLE) OVER down AS informative,
            sum(coalesce(sum(precisions), 0)::DOUBLE) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)::DOUBLE) OVER down AS recalls,
            sum(coalesce(sum(ia_precisions), 0)::DOUBLE) OVER down AS ia_precisions,
            sum(coalesce(sum(ia_recalls), 0)::DOUBLE) OVER down AS ia_recalls,
            sum(coalesce(sum(normalizable), 0)::DOUBLE) OVER down AS normalizable,
            sum(coalesce(sum(normalized_ru), 0)::DOUBLE) OVER down AS normalized_ru,
            sum(coalesce(sum(normalized_mi), 0)::DOUBLE) OVER down AS normalized_mi,
            sum(coalesce(sum(covered), 0)::DOUBLE) OVER down AS covered,
            sum(coalesce(sum(covered_true), 0)::DOUBLE) OVER down AS covered_true,
            sum(coalesce(sum(covered_ia), 0)::DOUBLE) OVER down AS covered_ia,
            sum(coalesce(sum(covered_informed), 0)::DOUBLE) OVER down AS covered_informed
        FROM loc__changes GROUP BY gid, space, s
        WINDOW down AS (PARTITION BY gid, space ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ),
    loc__sizes AS MATERIALIZED (
        SELECT gid, space, coalesce(covered, 0) AS reached,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered, 0), whole.n) ELSE whole.n END AS n,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_true, 0), whole.n_true) ELSE whole.n_true END AS n_true,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_ia, 0), whole.true_ia) ELSE whole.true_ia END AS true_ia,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_informed, 0), whole.informed) ELSE whole.informed END AS informed,
        FROM loc__groups JOIN (
            SELECT part, space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia, count(*) FILTER (true_ia > 0) AS informed
            FROM loc__stage_units GROUP BY part, space
        ) whole USING (part)
        LEFT JOIN (SELECT gid, space, max(COLUMNS(['covered', 'covered_true', 'covered_ia', 'covered_informed'])) FROM loc__sums GROUP BY gid, space) USING (gid, space)
    ),
    loc__curve AS (
        SELECT gid, space, n, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s::DOUBLE ELSE loc__cafa_grid(thresholds, threshold_step)[s::BIGINT] END AS cut,
            CASE normalization WHEN 'pred' THEN covered ELSE n END AS averaged,
            CASE WHEN information IS NOT NULL THEN averaged END AS weighed,
            covered::DOUBLE / nullif(n, 0) AS coverage,
            loc__clipped(precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN n ELSE covered END, 0)) AS "precision",
            loc__clipped(recalls::DOUBLE / nullif(averaged, 0)) AS recall,
            (hits::DOUBLE / nullif(hits::DOUBLE + misses::DOUBLE, 0)) AS micro_precision,
            (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_recall,
            (2 * hits::DOUBLE / nullif(2 * hits::DOUBLE + misses::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_f1,
            loc__clipped(ia_precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN weighed ELSE informative END, 0)) AS information_precision,
            loc__clipped(ia_recalls::DOUBLE / nullif(weighed, 0)) AS information_recall,
            loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia)::DOUBLE / nullif(weighed, 0) AS remaining_uncertainty,
            miss_ia::DOUBLE / nullif(weighed, 0) AS misinformation,
            -- All the information of a protein with no prediction remains.
            CASE normalization WHEN 'pred' THEN 0 ELSE informed - covered_informed END AS missed,
            (sqrt((loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE + (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE)) AS normalized_s2,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + miss_ia::DOUBLE, 0)) AS information_micro_precision,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_recall,
            (2 * hit_ia::DOUBLE / nullif(2 * hit_ia::DOUBLE + miss_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_f1
        FROM loc__sums JOIN loc__sizes USING (gid, space)
        WHERE coalesce(thresholds::VARCHAR = 'exact', false) OR s > 0
    ),
    loc__measures AS (
        SELECT *, (2 * c."precision"::DOUBLE * recall::DOUBLE / nullif(c."precision"::DOUBLE + recall::DOUBLE + (c."precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)) AS f1,
            (2 * information_precision::DOUBLE * information_recall::DOUBLE / nullif(information_precision::DOUBLE + information_recall::DOUBLE + (information_precision::DOUBLE + information_recall::DOUBLE = 0)::INTEGER, 0)) AS information_f1,
            (sqrt(remaining_uncertainty::DOUBLE * remaining_uncertainty::DOUBLE + misinformation::DOUBLE * misinformation::DOUBLE)) AS s2
        FROM loc__curve c
    ),

    loc__optima AS (
        SELECT gid, space, fmax, information_fmax, smin, information_micro_fmax,
            min(cut) FILTER (f1 >= fmax - 1e-12) AS fmax_threshold,
            min(cut) FILTER (information_f1 >= information_fmax - 1e-12) AS information_fmax_threshold,
            min(cut) FILTER (s2 <= smin + 1e-12 * greatest(1, smin)) AS smin_threshold,
            min(cut) FILTER (information_micro_f1 >= information_micro_fmax - 1e-12) AS information_micro_fmax_threshold,
            arg_min(y, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_precision,
            arg_min(recall, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_recall, min(normalized_s2) AS normalized_smin,
            CASE WHEN count(y) > 0 THEN coalesce(sum(((recall::DOUBLE - x0::DOUBLE) * (y::DOUBLE + y0::DOUBLE)::DOUBLE / nullif(2, 0))), 0) END AS aupr
        FROM (
            SELECT *, max(f1) OVER whole AS fmax, max(information_f1) OVER whole AS information_fmax, min(s2) OVER whole AS smin,
                max(information_micro_f1) OVER whole AS information_micro_fmax,
                "precision" AS y, lag("precision") OVER down AS y0, lag(recall) OVER down AS x0
            FROM loc__measures WINDOW whole AS (PARTITION BY gid, space), down AS (PARTITION BY gid, space ORDER BY cut DESC)
        )
        GROUP BY gid, space, fmax, information_fmax, smin, information_micro_fmax
    ),
    loc__summary AS (FROM loc__sizes LEFT JOIN loc__optima USING (gid, space))
    SELECT gid, space, fmax_threshold, fmax AS fmax_grown, smin AS smin_grown
    FROM loc__summary JOIN loc__groups USING (gid) LEFT JOIN loc__ranges USING (mid)
    -- The pooled counts need no grid, so scores on another scale only leave the optima null.
    WHERE (threshold IS NULL OR thresholds IS NOT NULL OR threshold_step IS NOT NULL) OR coalesce(lowest >= 0 AND highest BETWEEN 0.01 AND 1, true)
),
loc__new AS MATERIALIZED (
    WITH loc__stage_judged AS (SELECT *, stays AS is_true FROM loc__staged),
    loc__stage_units AS (
        SELECT pid, space, part, count(*) AS n_true, sum(ia) AS true_ia
        FROM loc__both JOIN loc__units USING (pid, space) WHERE stays GROUP BY pid, space, part
    ),
    loc__steps AS (
        SELECT *, coalesce(sum(hits) OVER above, 0) AS tp0, coalesce(sum(misses) OVER above, 0) AS fp0,
            coalesce(sum(hit_ia) OVER above, 0) AS found0, coalesce(sum(miss_ia) OVER above, 0) AS wrong0
        FROM (
            SELECT gid, pid, space, rank AS s, count(*) FILTER (is_true AND true) AS hits, count(*) FILTER (NOT is_true AND true) AS misses,
                sum(ia * (is_true AND true)::INTEGER) AS hit_ia, sum(ia * (NOT is_true AND true)::INTEGER) AS miss_ia
            FROM loc__stage_judged JOIN loc__ranks USING (s) GROUP BY gid, pid, space, rank
        )
        WINDOW above AS (PARTITION BY gid, pid, space ORDER BY s DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ),
    loc__changes AS (
        SELECT gid, space, s, hits, misses, hit_ia, miss_ia, (tp0 + fp0 = 0)::INTEGER AS covered,
            covered * n_true AS covered_true, covered * true_ia AS covered_ia, covered * (true_ia > 0)::INTEGER AS covered_informed,
            true_ia + wrong0 + miss_ia AS either, (1 - covered) * (true_ia + wrong0) AS either0,
            (either0 = 0 AND either > 0)::INTEGER AS normalizable,
            ((true_ia - found0 - hit_ia)::DOUBLE / nullif(either::DOUBLE, 0))
                - coalesce(((true_ia - found0)::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_ru,
            ((wrong0 + miss_ia)::DOUBLE / nullif(either::DOUBLE, 0))
                - coalesce((wrong0::DOUBLE / nullif(either0::DOUBLE, 0)), 0) AS normalized_mi,
            (found0 + wrong0 = 0 AND hit_ia + miss_ia > 0)::INTEGER AS informative,
            ((tp0 + hits)::DOUBLE / nullif((tp0 + hits)::DOUBLE + (fp0 + misses)::DOUBLE, 0))
                - coalesce((tp0::DOUBLE / nullif(tp0::DOUBLE + fp0::DOUBLE, 0)), 0) AS precisions,
            (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS recalls,
            ((found0 + hit_ia)::DOUBLE / nullif((found0 + hit_ia)::DOUBLE + (wrong0 + miss_ia)::DOUBLE, 0))
                - coalesce((found0::DOUBLE / nullif(found0::DOUBLE + wrong0::DOUBLE, 0)), 0) AS ia_precisions,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (true_ia - hit_ia)::DOUBLE, 0)) AS ia_recalls
        FROM loc__steps JOIN loc__stage_units USING (pid, space)
        UNION ALL BY NAME
        SELECT gid, space, unnest(range(1, len(loc__cafa_grid(thresholds, threshold_step)) + 1))::INTEGER AS s FROM loc__groups, loc__spaces WHERE NOT coalesce(thresholds::VARCHAR = 'exact', false)
    ),
    loc__sums AS MATERIALIZED (
        SELECT gid, space, s,
            sum(coalesce(sum(hits), 0)::DOUBLE) OVER down AS hits,
            sum(coalesce(sum(misses), 0)::DOUBLE) OVER down AS misses,
            sum(coalesce(sum(hit_ia), 0)::DOUBLE) OVER down AS hit_ia,
            sum(coalesce(sum(miss_ia), 0)::DOUBLE) OVER down AS miss_ia,
            sum(coalesce(sum(informative), 0)::DOUBLE) OVER down AS informative,
            sum(coalesce(sum(precisions), 0)::DOUBLE) OVER down AS precisions,
            sum(coalesce(sum(recalls), 0)::DOUBLE) OVER down AS recalls,
            sum(coalesce(sum(ia_precisions), 0)::DOUBLE) OVER down AS ia_precisions,
            sum(coalesce(sum(ia_recalls), 0)::DOUBLE) OVER down AS ia_recalls,
            sum(coalesce(sum(normalizable), 0)::DOUBLE) OVER down AS normalizable,
            sum(coalesce(sum(normalized_ru), 0)::DOUBLE) OVER down AS normalized_ru,
            sum(coalesce(sum(normalized_mi), 0)::DOUBLE) OVER down AS normalized_mi,
            sum(coalesce(sum(covered), 0)::DOUBLE) OVER down AS covered,
            sum(coalesce(sum(covered_true), 0)::DOUBLE) OVER down AS covered_true,
            sum(coalesce(sum(covered_ia), 0)::DOUBLE) OVER down AS covered_ia,
            sum(coalesce(sum(covered_informed), 0)::DOUBLE) OVER down AS covered_informed
        FROM loc__changes GROUP BY gid, space, s
        WINDOW down AS (PARTITION BY gid, space ORDER BY s DESC ROWS UNBOUNDED PRECEDING)
    ),
    loc__sizes AS MATERIALIZED (
        SELECT gid, space, coalesce(covered, 0) AS reached,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered, 0), whole.n) ELSE whole.n END AS n,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_true, 0), whole.n_true) ELSE whole.n_true END AS n_true,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_ia, 0), whole.true_ia) ELSE whole.true_ia END AS true_ia,
            CASE mode WHEN 'partial' THEN cast_to_type(coalesce(covered_informed, 0), whole.informed) ELSE whole.informed END AS informed,
        FROM loc__groups JOIN (
            SELECT part, space, count(*) AS n, sum(n_true) AS n_true, sum(true_ia) AS true_ia, count(*) FILTER (true_ia > 0) AS informed
            FROM loc__stage_units GROUP BY part, space
        ) whole USING (part)
        LEFT JOIN (SELECT gid, space, max(COLUMNS(['covered', 'covered_true', 'covered_ia', 'covered_informed'])) FROM loc__sums GROUP BY gid, space) USING (gid, space)
    ),
    loc__curve AS (
        SELECT gid, space, n, CASE WHEN coalesce(thresholds::VARCHAR = 'exact', false) THEN s::DOUBLE ELSE loc__cafa_grid(thresholds, threshold_step)[s::BIGINT] END AS cut,
            CASE normalization WHEN 'pred' THEN covered ELSE n END AS averaged,
            CASE WHEN information IS NOT NULL THEN averaged END AS weighed,
            covered::DOUBLE / nullif(n, 0) AS coverage,
            loc__clipped(precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN n ELSE covered END, 0)) AS "precision",
            loc__clipped(recalls::DOUBLE / nullif(averaged, 0)) AS recall,
            (hits::DOUBLE / nullif(hits::DOUBLE + misses::DOUBLE, 0)) AS micro_precision,
            (hits::DOUBLE / nullif(hits::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_recall,
            (2 * hits::DOUBLE / nullif(2 * hits::DOUBLE + misses::DOUBLE + (n_true - hits)::DOUBLE, 0)) AS micro_f1,
            loc__clipped(ia_precisions::DOUBLE / nullif(CASE normalization WHEN 'gt' THEN weighed ELSE informative END, 0)) AS information_precision,
            loc__clipped(ia_recalls::DOUBLE / nullif(weighed, 0)) AS information_recall,
            loc__remainder(CASE normalization WHEN 'pred' THEN covered_ia ELSE true_ia END, hit_ia)::DOUBLE / nullif(weighed, 0) AS remaining_uncertainty,
            miss_ia::DOUBLE / nullif(weighed, 0) AS misinformation,
            -- All the information of a protein with no prediction remains.
            CASE normalization WHEN 'pred' THEN 0 ELSE informed - covered_informed END AS missed,
            (sqrt((loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped((normalized_ru + missed)::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE + (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE * (loc__clipped(normalized_mi::DOUBLE / nullif(normalizable + missed, 0)))::DOUBLE)) AS normalized_s2,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + miss_ia::DOUBLE, 0)) AS information_micro_precision,
            (hit_ia::DOUBLE / nullif(hit_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_recall,
            (2 * hit_ia::DOUBLE / nullif(2 * hit_ia::DOUBLE + miss_ia::DOUBLE + (loc__remainder(true_ia, hit_ia))::DOUBLE, 0)) AS information_micro_f1
        FROM loc__sums JOIN loc__sizes USING (gid, space)
        WHERE coalesce(thresholds::VARCHAR = 'exact', false) OR s > 0
    ),
    loc__measures AS (
        SELECT *, (2 * c."precision"::DOUBLE * recall::DOUBLE / nullif(c."precision"::DOUBLE + recall::DOUBLE + (c."precision"::DOUBLE + recall::DOUBLE = 0)::INTEGER, 0)) AS f1,
            (2 * information_precision::DOUBLE * information_recall::DOUBLE / nullif(information_precision::DOUBLE + information_recall::DOUBLE + (information_precision::DOUBLE + information_recall::DOUBLE = 0)::INTEGER, 0)) AS information_f1,
            (sqrt(remaining_uncertainty::DOUBLE * remaining_uncertainty::DOUBLE + misinformation::DOUBLE * misinformation::DOUBLE)) AS s2
        FROM loc__curve c
    ),

    loc__optima AS (
        SELECT gid, space, fmax, information_fmax, smin, information_micro_fmax,
            min(cut) FILTER (f1 >= fmax - 1e-12) AS fmax_threshold,
            min(cut) FILTER (information_f1 >= information_fmax - 1e-12) AS information_fmax_threshold,
            min(cut) FILTER (s2 <= smin + 1e-12 * greatest(1, smin)) AS smin_threshold,
            min(cut) FILTER (information_micro_f1 >= information_micro_fmax - 1e-12) AS information_micro_fmax_threshold,
            arg_min(y, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_precision,
            arg_min(recall, cut) FILTER (f1 >= fmax - 1e-12) AS fmax_recall, min(normalized_s2) AS normalized_smin,
            CASE WHEN count(y) > 0 THEN coalesce(sum(((recall::DOUBLE - x0::DOUBLE) * (y::DOUBLE + y0::DOUBLE)::DOUBLE / nullif(2, 0))), 0) END AS aupr
        FROM (
            SELECT *, max(f1) OVER whole AS fmax, max(information_f1) OVER whole AS information_fmax, min(s2) OVER whole AS smin,
                max(information_micro_f1) OVER whole AS information_micro_fmax,
                "precision" AS y, lag("precision") OVER down AS y0, lag(recall) OVER down AS x0
            FROM loc__measures WINDOW whole AS (PARTITION BY gid, space), down AS (PARTITION BY gid, space ORDER BY cut DESC)
        )
        GROUP BY gid, space, fmax, information_fmax, smin, information_micro_fmax
    ),
    loc__summary AS (FROM loc__sizes LEFT JOIN loc__optima USING (gid, space))
    SELECT gid, space, fmax_threshold, fmax AS fmax_new, smin AS smin_new
    FROM loc__summary JOIN loc__groups USING (gid) LEFT JOIN loc__ranges USING (mid)
    -- The pooled counts need no grid, so scores on another scale only leave the optima null.
    WHERE (threshold IS NULL OR thresholds IS NOT NULL OR threshold_step IS NOT NULL) OR coalesce(lowest >= 0 AND highest BETWEEN 0.01 AND 1, true)
),
loc__fixed AS (
    SELECT * EXCLUDE (loc__one)
    FROM (SELECT unnest(k), namespace, coalesce(loc__numbers(threshold)[1], o.fmax_threshold) AS fmax_threshold
        FROM (SELECT gid, space, fmax_threshold FROM loc__held LEFT JOIN loc__old USING (gid, space)) o JOIN loc__groups USING (gid) JOIN loc__spaces USING (space))
),
loc__cuts AS MATERIALIZED (
    SELECT gid, space, count(summary.k) AS found,
        coalesce(loc__rounded(min(cut), typeof((SELECT s FROM loc__given LIMIT 1)) = 'FLOAT'), 'inf'::DOUBLE) AS cut
    FROM loc__groups g JOIN (SELECT DISTINCT part, space, namespace FROM loc__units JOIN loc__spaces USING (space)) spaces USING (part)
    LEFT JOIN (
        SELECT cast_to_type(struct_pack(*COLUMNS(*)), (SELECT k FROM loc__groups LIMIT 1)) AS k,
            t.namespace::VARCHAR AS namespace, t.fmax_threshold::DOUBLE AS cut
        FROM (SELECT *, 1 AS loc__one FROM query_table(loc__table_name(threshold, 'loc__fixed'))) t
    ) summary ON summary.k = g.k AND summary.namespace IS NOT DISTINCT FROM spaces.namespace
    GROUP BY gid, space
),

loc__outcomes AS (
    SELECT gid, pid, space, tid, any_value(ia) AS ia, bool_or(was) AS was, bool_or(stays) AS stays, bool_or(predicted) AS predicted
    FROM (
        SELECT gid, pid, space, tid, ia, was, stays, false AS predicted
        FROM loc__both JOIN loc__units USING (pid, space) JOIN loc__groups USING (part)
        WHERE mode = 'full' OR (gid, pid, space) IN (SELECT (gid, pid, space) FROM loc__staged)
        UNION ALL
        SELECT gid, pid, space, tid, ia, false, false, true FROM loc__staged JOIN loc__cuts USING (gid, space) WHERE s::DOUBLE >= cut
    )
    GROUP BY gid, pid, space, tid
),
loc__pooled AS (
    SELECT gid, space, count(DISTINCT pid) AS n, count(*) FILTER (was) AS n_true,
        count(*) FILTER (predicted AND was) AS tp_old,
        count(*) FILTER (predicted AND NOT was) AS fp_old,
        count(*) FILTER (NOT predicted AND was) AS fn_old,
        sum(ia * (NOT predicted AND was)::INTEGER) AS ru_old,
        sum(ia * (predicted AND NOT was)::INTEGER) AS mi_old,
        count(*) FILTER (predicted AND (was OR stays)) AS tp_grown,
        count(*) FILTER (predicted AND NOT (was OR stays)) AS fp_grown,
        count(*) FILTER (NOT predicted AND (was OR stays)) AS fn_grown,
        sum(ia * (NOT predicted AND (was OR stays))::INTEGER) AS ru_grown,
        sum(ia * (predicted AND NOT (was OR stays))::INTEGER) AS mi_grown,
        count(*) FILTER (predicted AND stays) AS tp_new,
        count(*) FILTER (predicted AND NOT stays) AS fp_new,
        count(*) FILTER (NOT predicted AND stays) AS fn_new,
        sum(ia * (NOT predicted AND stays)::INTEGER) AS ru_new,
        sum(ia * (predicted AND NOT stays)::INTEGER) AS mi_new,
        count(*) FILTER (stays AND NOT was) AS added, count(*) FILTER (was AND NOT stays) AS removed,
        sum(ia * (NOT was AND stays)::INTEGER)::DOUBLE / nullif(sum(ia * was::INTEGER), 0) AS information_rho
    FROM loc__held LEFT JOIN loc__outcomes USING (gid, space) GROUP BY gid, space
),
loc__rated AS (
    SELECT *, added::DOUBLE / nullif(n_true, 0) AS growth,
        (tp_old::DOUBLE / nullif(tp_old::DOUBLE + fp_old::DOUBLE, 0)) AS old_precision,
        (tp_old::DOUBLE / nullif(tp_old::DOUBLE + fn_old::DOUBLE, 0)) AS old_recall
    FROM loc__pooled
),
loc__checked AS MATERIALIZED (
    SELECT CASE WHEN problem IS NULL THEN true ELSE error(problem) END
    FROM (SELECT coalesce(
        'Column ''' || list_intersect(list_transform(loc__names(group_by), lambda name: lower(name)),
            ['namespace', 'known', 'added', 'added_predicted', 'removed', 'rho', 'new_recall',
             'f1_old', 'f1_grown', 'f1_new', 's2_old', 's2_grown', 's2_new', 'expected_delta_f1',
             'removed_predicted', 'removed_recall', 'fmax_old', 'fmax_grown', 'fmax_new', 'smin_old',
             'smin_grown', 'smin_new', 'information_rho', 'delta_fmax', 'delta_smin'])[1]
            || ''' is named like a column of the result. Rename it.',
        CASE WHEN propagation NOT IN ('max', 'fill') THEN 'propagation must be ''max'' or ''fill''.' END,
        (SELECT 'Column ''score'' holds a null or NaN. Drop those rows.' FROM loc__given
            HAVING count(*) FILTER (s IS NULL OR isnan(s)) > 0),
        (SELECT min('proteins has the namespace ' || coalesce('''' || namespace || '''', 'NULL') || ', but the ontology does not. Spell it alike, or drop that column.')
            FROM loc__chosen_proteins c ANTI JOIN loc__spaces n ON n.namespace IS NOT DISTINCT FROM c.namespace WHERE has_namespace),
        CASE WHEN max_terms < 1 THEN 'max_terms must be a whole number from 1 up.'
            WHEN mode NOT IN ('full', 'partial') THEN 'mode must be ''full'' or ''partial''.'
            WHEN NOT threshold_step BETWEEN 4e-06 AND 1
                THEN 'threshold_step must be a number from 0.000004 to 1.'
            WHEN proteins IS NOT NULL AND NOT EXISTS (FROM loc__truth)
                THEN 'No protein of proteins is in the truth. Check that the ids are spelt alike.'
            WHEN known IS NULL AND EXISTS (FROM loc__truth WHERE contains(typeof(marks), 'namespace')
                    AND cast_to_type(marks, {'loc__one': 1, 'knowledge': ''}).knowledge = 'partial')
                THEN 'The truth holds only what proteins with partial knowledge gained. Pass the old release as known, or drop the rows whose knowledge is ''partial''.'
            WHEN known IS NOT NULL AND NOT EXISTS (FROM loc__known WHERE protein::VARCHAR IN (SELECT protein::VARCHAR FROM loc__whole_truth))
                THEN 'No protein of known is in the truth. Check that the ids are spelt alike, or leave known out if nothing was known.'
            WHEN known IS NOT NULL AND ontology IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__known JOIN loc__live USING (term))
            THEN 'No term of the known table is in the ontology. Check that the ids are spelt alike.' END END,
        (SELECT min('The term ''' || term || ''' looks like several. Name the characters between them with separators.')
            FROM loc__flat WHERE (ontology IS NULL OR term NOT IN (SELECT term FROM loc__live))
                AND (regexp_matches(term, '[A-Za-z]:\d+\W+[A-Za-z]+:\d') OR term IN (
                    SELECT whole FROM (
                        SELECT term AS whole, unnest(regexp_split_to_array(term, '\s*[,;|]\s*')) AS piece
                        FROM loc__flat WHERE regexp_matches(term, '\s*[,;|]\s*')
                    ) GROUP BY whole HAVING bool_and(piece = '' OR piece IN (SELECT term FROM loc__ontology))))),
        (SELECT min('The ontology has a cycle through ''' || term || '''. Remove one of its edges.')
            FROM loc__edges JOIN loc__closure c ON c.tid = parent AND ancestor = child JOIN loc__nodes n ON n.tid = child),
        CASE WHEN NOT EXISTS (FROM loc__truth JOIN loc__live USING (term))
            THEN 'No term of the truth is in the ontology. Check that the ids are spelt alike.' END,
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(old))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || [], lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(coalesce(known, 'loc__nothing_known')))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        CASE WHEN NOT EXISTS (FROM loc__units) THEN 'The benchmark is empty: every true term is a root, is in known, or is not in terms.' END,
        CASE WHEN NOT EXISTS (FROM (SELECT DISTINCT pid, space FROM loc__direct_kept JOIN loc__terms USING (tid)) JOIN loc__units USING (pid, space))
            THEN 'No prediction is for a protein of the benchmark and a term of its ontology, with a score above 0. Check that the ids are spelt alike.' END,
        (SELECT min('Column ''' || name || ''' holds 0 and 1, but every row of annotations counts as true. If 0 means false, keep only the rows with 1. If not, drop that column.')
            FROM (
                SELECT name FROM (
                    SELECT name, min(flag) AS lowest, max(flag) AS highest, bool_and(flag IN (0, 1)) AS is_flag
                    FROM (
                        SELECT COLUMNS('(?i)^(protein|EntryID)$') AS loc__protein, try_cast(COLUMNS(lambda name: lower(name) NOT IN
                            list_transform(['protein', 'entryid', 'term'] || ['model'] || loc__names(group_by), lambda other: lower(other))) AS DOUBLE)
                        FROM (SELECT *, 1 AS loc__one FROM query_table(new))
                    ) UNPIVOT (flag FOR name IN (COLUMNS(lambda name: NOT starts_with(name, 'loc__protein'))))
                    WHERE name <> 'loc__one' AND NOT isnan(flag) GROUP BY name, loc__protein
                )
                GROUP BY name HAVING bool_and(is_flag) AND min(lowest) = 0
                    AND (bool_or(lowest < highest) OR lower(name) IN ('label', 'truth', 'true', 'is_true', 'target', 'y', 'y_true', 'value', 'score'))
            )),
        (SELECT 'Information must be finite and not negative.' FROM loc__information
            HAVING count(*) FILTER (ia IS NULL OR ia < 0) > 0 OR NOT isfinite(sum(ia))),
        (SELECT min('The information table gives several values for ''' || term || '''.')
            FROM (SELECT term FROM loc__information GROUP BY term HAVING count(*) > 1)),
        CASE WHEN information IS NOT NULL THEN CASE WHEN NOT EXISTS (FROM loc__information JOIN loc__live USING (term))
            THEN 'No term of the information table is in the ontology. Check that the ids are spelt alike.' END END,
        CASE WHEN NOT EXISTS (FROM loc__later JOIN loc__live USING (term))
            THEN 'No term of the new release is in the ontology. Check that the ids are spelt alike.' END,
        CASE WHEN NOT EXISTS (FROM loc__both JOIN loc__units USING (pid, space) WHERE stays)
            THEN 'The two releases share no annotated protein. Check that the ids match.' END,
        CASE WHEN len(loc__numbers(thresholds)) = 1 AND loc__numbers(thresholds)[1] > 0 AND loc__numbers(thresholds)[1] <= 0.01
            THEN 'thresholds is one threshold, which looks like a step. For its multiples pass threshold_step; for the measures at it, use loc_cafa_curve.' END,
        CASE WHEN normalization NOT IN ('cafa', 'pred', 'gt') THEN 'normalization must be ''cafa'', ''pred'' or ''gt''.'
            WHEN thresholds IS NOT NULL AND threshold_step IS NOT NULL THEN 'Pass thresholds or threshold_step, not both.'
            WHEN typeof(thresholds) = 'VARCHAR' AND thresholds::VARCHAR <> 'exact' THEN 'thresholds takes numbers, or ''exact''.' END,
        CASE WHEN typeof(thresholds) <> 'VARCHAR' THEN CASE WHEN (thresholds IS NOT NULL AND coalesce(len(loc__numbers(thresholds)), 0) NOT BETWEEN 1 AND 250000)
            OR list_contains(loc__numbers(thresholds), 'nan'::DOUBLE)
            THEN 'thresholds takes 1 to 250000 numbers, none of them NaN.' END END,
        (SELECT min('A score is ' || CASE WHEN lowest < 0 THEN lowest ELSE highest END
                || ', but the thresholds span 0..1. Rescale the scores, or pass thresholds on their scale, or ''exact''.')
            FROM loc__ranges WHERE thresholds IS NULL AND (threshold IS NULL OR thresholds IS NOT NULL OR threshold_step IS NOT NULL) AND (lowest < 0 OR highest > 1)),
        (SELECT min('Every score of a model is below the lowest threshold, ' || loc__cafa_grid(thresholds, threshold_step)[1] || ': the highest is ' || highest
                || '. Pass a smaller threshold_step, or thresholds := ''exact''.')
            FROM loc__ranges WHERE NOT (coalesce(thresholds::VARCHAR = 'exact', false) OR NOT (threshold IS NULL OR thresholds IS NOT NULL OR threshold_step IS NOT NULL)) AND highest::DOUBLE < loc__rounded(loc__cafa_grid(thresholds, threshold_step)[1], typeof(highest) = 'FLOAT')),
        (SELECT 'threshold needs one row for each group and namespace. Pass a number, or the loc_cafa_summary of these predictions.'
            FROM loc__cuts HAVING count(*) FILTER (found <> 1 OR isnan(cut) OR false) > 0)
    ) AS problem)
)

SELECT COLUMNS(lambda name: name <> 'loc__one') FROM (
    SELECT unnest(k), namespace, n_true AS known, added, tp_grown - tp_old AS added_predicted, removed, growth AS rho,
        (tp_grown - tp_old)::DOUBLE / nullif(added, 0) AS new_recall,
        (2 * tp_old::DOUBLE / nullif(2 * tp_old::DOUBLE + fp_old::DOUBLE + fn_old::DOUBLE, 0)) AS f1_old,
        (2 * tp_grown::DOUBLE / nullif(2 * tp_grown::DOUBLE + fp_grown::DOUBLE + fn_grown::DOUBLE, 0)) AS f1_grown,
        (2 * tp_new::DOUBLE / nullif(2 * tp_new::DOUBLE + fp_new::DOUBLE + fn_new::DOUBLE, 0)) AS f1_new,
        (sqrt((ru_old::DOUBLE / n)::DOUBLE * (ru_old::DOUBLE / n)::DOUBLE + (mi_old::DOUBLE / n)::DOUBLE * (mi_old::DOUBLE / n)::DOUBLE)) AS s2_old,
        (sqrt((ru_grown::DOUBLE / n)::DOUBLE * (ru_grown::DOUBLE / n)::DOUBLE + (mi_grown::DOUBLE / n)::DOUBLE * (mi_grown::DOUBLE / n)::DOUBLE)) AS s2_grown,
        (sqrt((ru_new::DOUBLE / n)::DOUBLE * (ru_new::DOUBLE / n)::DOUBLE + (mi_new::DOUBLE / n)::DOUBLE * (mi_new::DOUBLE / n)::DOUBLE)) AS s2_new,
        ((2 * old_precision::DOUBLE * old_recall::DOUBLE / nullif(old_precision::DOUBLE + old_recall::DOUBLE + (old_precision::DOUBLE + old_recall::DOUBLE = 0)::INTEGER, 0) * growth::DOUBLE * (2 * (1 * old_recall::DOUBLE) - 2 * old_precision::DOUBLE * old_recall::DOUBLE / nullif(old_precision::DOUBLE + old_recall::DOUBLE + (old_precision::DOUBLE + old_recall::DOUBLE = 0)::INTEGER, 0)) - 2 * old_precision::DOUBLE * old_recall::DOUBLE / nullif(old_precision::DOUBLE + old_recall::DOUBLE + (old_precision::DOUBLE + old_recall::DOUBLE = 0)::INTEGER, 0) * 0 * (2 * (1 * old_recall::DOUBLE) - 2 * old_precision::DOUBLE * old_recall::DOUBLE / nullif(old_precision::DOUBLE + old_recall::DOUBLE + (old_precision::DOUBLE + old_recall::DOUBLE = 0)::INTEGER, 0)))::DOUBLE / nullif(2 * old_recall::DOUBLE + 2 * old_precision::DOUBLE * old_recall::DOUBLE / nullif(old_precision::DOUBLE + old_recall::DOUBLE + (old_precision::DOUBLE + old_recall::DOUBLE = 0)::INTEGER, 0) * (growth::DOUBLE - 0) + (2 * old_recall::DOUBLE + 2 * old_precision::DOUBLE * old_recall::DOUBLE / nullif(old_precision::DOUBLE + old_recall::DOUBLE + (old_precision::DOUBLE + old_recall::DOUBLE = 0)::INTEGER, 0) * (growth::DOUBLE - 0) = 0)::INTEGER, 0) * (old_precision::DOUBLE <= 1::DOUBLE / nullif(1 + 1 * growth::DOUBLE, 0) + 1e-12 AND 1 * old_recall::DOUBLE <= 1.000000000001 AND 0 * (1 * old_recall::DOUBLE) <= 0 + 1e-12 AND 0 * (1 * old_recall::DOUBLE) <= old_recall::DOUBLE + 1e-12 AND 0 - 0 * (1 * old_recall::DOUBLE) <= 1 - old_recall::DOUBLE + 1e-12)::INTEGER::DOUBLE / nullif((old_precision::DOUBLE <= 1::DOUBLE / nullif(1 + 1 * growth::DOUBLE, 0) + 1e-12 AND 1 * old_recall::DOUBLE <= 1.000000000001 AND 0 * (1 * old_recall::DOUBLE) <= 0 + 1e-12 AND 0 * (1 * old_recall::DOUBLE) <= old_recall::DOUBLE + 1e-12 AND 0 - 0 * (1 * old_recall::DOUBLE) <= 1 - old_recall::DOUBLE + 1e-12)::INTEGER, 0))
            AS expected_delta_f1,
        tp_grown - tp_new AS removed_predicted, (tp_grown - tp_new)::DOUBLE / nullif(removed, 0) AS removed_recall,
        fmax_old, fmax_grown, fmax_new, smin_old, smin_grown, smin_new, information_rho,
        fmax_grown - fmax_old AS delta_fmax, smin_grown - smin_old AS delta_smin
    FROM (
        FROM (FROM loc__rated JOIN loc__groups USING (gid) JOIN loc__spaces USING (space)
            LEFT JOIN (SELECT * EXCLUDE (fmax_threshold) FROM loc__old) USING (gid, space)
            LEFT JOIN (SELECT * EXCLUDE (fmax_threshold) FROM loc__grown) USING (gid, space)
            LEFT JOIN (SELECT * EXCLUDE (fmax_threshold) FROM loc__new) USING (gid, space))
        WHERE (FROM loc__checked)
        ORDER BY k ASC NULLS LAST, space ASC NULLS LAST
    ) loc__row
);
COMMENT ON MACRO TABLE loc_observed_change IS 'How Fmax, Smin and the pooled F1 and S2 moved between two releases.';
