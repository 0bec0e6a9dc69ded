"""The plain DuckDB queries that a user would write. They check nothing and skip minor columns."""

TARGETS = "(SELECT unnest([0.5, 0.7, 0.95, 1.0])::DOUBLE AS target)"
THRESHOLDS = [step / 100 for step in range(1, 101)]


def for_table(name, table):
    g = "".join(f"{column}, " for column in table.group_by)
    within = f"PARTITION BY {', '.join(table.group_by)}" if g else ""
    by_label = f"PARTITION BY {g}label"
    rows, w = f"'{table.path}'", "w" if table.is_weighted else "1"
    cells = f"SELECT {g}truth, prediction, {'sum(w)' if table.is_weighted else 'count(*)'} AS n FROM {rows} GROUP BY ALL"
    labels = [repr(label) for label in table.names[:10]]
    per_class = " UNION ALL ".join(
        f"SELECT {g}{label!r} AS label, truth = {label!r} AS hit, truth, {column} AS score, {w} AS w FROM {rows}"
        for label, column in table.score_columns.items()
    )
    counts = f"""steps AS (
            SELECT {g}label, score, sum(w * hit::INT)::DOUBLE AS pos, sum(w * (NOT hit)::INT)::DOUBLE AS neg FROM ({per_class}) GROUP BY ALL),
        counts AS (SELECT *, sum(pos) OVER down AS tp, sum(neg) OVER down AS fp FROM steps WINDOW down AS ({by_label} ORDER BY score DESC))"""
    areas = f"""SELECT {g}label, 1 - sum(pos * (fp - neg / 2)) / nullif(sum(pos) * sum(neg), 0) AS roc_auc,
        sum(pos * tp / (tp + fp)) / nullif(sum(pos), 0) AS average_precision FROM counts GROUP BY ALL"""
    macro = f"""SELECT {g}score AS threshold,
            sum(sum(pos / all_pos)) OVER down / {table.class_scores} AS macro_recall,
            sum(sum(neg / all_neg)) OVER down / {table.class_scores} AS macro_fpr
        FROM (SELECT *, sum(pos) OVER ({by_label}) AS all_pos, sum(neg) OVER ({by_label}) AS all_neg FROM steps)
        GROUP BY {g}score WINDOW down AS ({within} ORDER BY score DESC)"""

    def running(condition):
        return f"sum(sum({w} * ({condition})::INT)::DOUBLE) OVER down"

    def total(condition):
        return f"sum(sum({w} * ({condition})::INT)::DOUBLE) OVER ({within})"

    def macro_mean(part, whole):
        return "list_avg([" + ", ".join(f"{part(c)} / nullif({whole(c)}, 0)" for c in labels) + "])"

    def right(label):
        return running(f"prediction = {label} AND truth = {label}")

    def curve(score="score"):
        return f"""SELECT {g}{score} AS threshold, {running("true")} / {total("true")} AS coverage,
            {running("truth = prediction")} / {running("true")} AS micro_precision,
            {macro_mean(right, lambda c: running(f"prediction = {c}"))} AS macro_precision,
            {macro_mean(right, lambda c: total(f"truth = {c}"))} AS macro_recall,
            {macro_mean(lambda c: running(f"prediction = {c} AND truth <> {c}"), lambda c: total(f"truth <> {c}"))} AS macro_fpr
        FROM {rows} GROUP BY {g}threshold WINDOW down AS ({within} ORDER BY threshold DESC)"""

    def at_cuts(choice):
        return f"""WITH ranked AS (
                SELECT *, sum({w}) OVER down AS n, n / sum({w}) OVER ({within}) AS coverage,
                    sum({w} * (truth = prediction)::INT) OVER down / n AS precision
                FROM {rows} WINDOW down AS ({within} ORDER BY score DESC)),
            cuts AS ({choice}),
            classes AS (SELECT {g}target, prediction, sum({w} * (truth = prediction)::INT) AS tp, sum({w}) AS n
                FROM {rows} {f"JOIN cuts USING ({g[:-2]})" if g else ", cuts"} WHERE score >= cut GROUP BY ALL)
            SELECT {g}target, sum(tp) / sum(n) AS micro_precision, avg(tp / n) AS macro_precision FROM classes GROUP BY ALL"""

    sets = f"""SELECT {g}list_distinct(truth) AS t, list_distinct(prediction) AS p FROM {rows}"""
    set_classes = f"""SELECT {g}label, count(*) FILTER (label IN t AND label IN p) AS tp,
            count(*) FILTER (label NOT IN t) AS fp, count(*) FILTER (label NOT IN p) AS fn
        FROM (SELECT *, unnest(list_distinct(t || p)) AS label FROM sets) GROUP BY ALL"""
    area = "(sum((macro_fpr - x0) * (macro_recall + y0)) + (1 - max(macro_fpr)) * (1 + max(macro_recall))) / 2"
    lagged = "*, lag(macro_fpr, 1, 0) OVER down AS x0, lag(macro_recall, 1, 0) OVER down AS y0"
    down = f"WINDOW down AS ({within} ORDER BY threshold DESC)"
    binned = "floor(score::DOUBLE * 100) / 100"
    return {
        "bare": cells,
        "multilabel_per_class": f"WITH sets AS ({sets}) {set_classes} ORDER BY ALL",
        "multilabel_summary": f"""WITH sets AS ({sets})
            FROM (SELECT {g}avg(2 * tp / (2 * tp + fp + fn)) AS macro_f1 FROM ({set_classes}) GROUP BY ALL ORDER BY ALL)
            POSITIONAL JOIN (SELECT {g}avg((list_sort(t) = list_sort(p))::INT) AS exact_match FROM sets GROUP BY ALL ORDER BY ALL)""",
        "coverage_curve": f"{curve()} ORDER BY ALL",
        "coverage_curve at thresholds": f"FROM ({curve(binned)}) WHERE threshold > 0 ORDER BY ALL",
        "precision_at_coverage": at_cuts(
            f"SELECT {g}target, max(score) AS cut FROM ranked, {TARGETS} WHERE coverage >= target - 1e-12 GROUP BY ALL"
        )
        + " ORDER BY ALL",
        "coverage_at_precision": at_cuts(
            f"SELECT {g}target, min(score) AS cut FROM ranked, (SELECT unnest([0.8, 0.9])::DOUBLE AS target) WHERE precision >= target GROUP BY ALL"
        )
        + " ORDER BY ALL",
        "coverage_summary": f"""SELECT {g}{area} AS confidence_auc, sum(gain * (1 - micro_precision)) AS aurc
            FROM (SELECT {lagged}, coverage - lag(coverage, 1, 0) OVER down AS gain FROM ({curve()}) {down}) GROUP BY ALL ORDER BY ALL""",
        "threshold_curve": f"""WITH {counts} SELECT {g}label, score::DOUBLE AS threshold, tp, fp,
            sum(pos) OVER ({by_label}) - tp AS fn, sum(neg) OVER ({by_label}) - fp AS tn,
            tp / (tp + fn) AS recall, tp / (tp + fp) AS precision, fp / (fp + tn) AS fpr FROM counts ORDER BY {g}label, threshold""",
        "macro_roc_curve": f"WITH {counts} {macro} ORDER BY {g}threshold",
        "auc": f"WITH {counts} {areas} ORDER BY ALL",
        "auc_summary": f"""WITH {counts}
            FROM (SELECT {g}avg(roc_auc) AS macro_auc FROM ({areas}) GROUP BY ALL ORDER BY ALL)
            POSITIONAL JOIN (SELECT {g}{area} AS macro_curve_auc FROM (SELECT {lagged} FROM ({macro}) {down}) GROUP BY ALL ORDER BY ALL)""",
    }[name]


def for_ontology(name, cafa):
    ontology, truth, later, predictions, information = (
        f"'{cafa.table(name)}'"
        for name in ("ontology", "truth", "later", "predictions", "information")
    )
    start = f"""WITH RECURSIVE edges AS (FROM {ontology} WHERE parent IS NOT NULL),
        closure(term, ancestor) AS (SELECT term, term FROM {ontology}
            UNION SELECT c.term, e.parent FROM closure c JOIN edges e ON e.term = c.ancestor),
        terms AS (SELECT DISTINCT term, namespace, information AS ia FROM edges JOIN {information} USING (term)),
        old AS (SELECT DISTINCT protein, ancestor AS term, true AS was FROM {truth} JOIN closure USING (term)),
        new AS (SELECT DISTINCT protein, ancestor AS term, true AS stays FROM {later} JOIN closure USING (term)),
        scored AS (SELECT protein, ancestor AS term, max(score) AS score FROM {predictions} JOIN closure USING (term) GROUP BY ALL),
        known AS (SELECT protein, namespace, count(*) AS size, sum(ia) AS size_ia FROM old JOIN terms USING (term) GROUP BY ALL)"""
    curve = f"""{start},
        steps AS (SELECT protein, namespace, floor(score * 100) / 100 AS level, count(was) AS tp, count(*) AS n,
                sum(if(was, ia, 0)) AS found, sum(if(was, 0, ia)) AS wrong
            FROM scored JOIN terms USING (term) LEFT JOIN old USING (protein, term) GROUP BY ALL),
        points AS (SELECT protein, namespace, threshold, sum(tp) / sum(n) AS pr, sum(tp) / size AS rc, sum(found) AS found, sum(wrong) AS wrong
            FROM steps JOIN known USING (protein, namespace) JOIN (SELECT range / 100 AS threshold FROM range(1, 101)) ON level >= threshold
            GROUP BY protein, namespace, threshold, size),
        curve AS (SELECT namespace, threshold, avg(pr) AS precision, sum(rc) / proteins AS recall,
                sqrt((total - sum(found)) ** 2 + sum(wrong) ** 2) / proteins AS s2
            FROM points JOIN (SELECT namespace, count(*) AS proteins, sum(size_ia) AS total FROM known GROUP BY ALL) USING (namespace)
            GROUP BY namespace, threshold, proteins, total)"""
    called = "(FROM scored WHERE score >= 0.3)"
    return {
        "propagate": f"{start} FROM scored ORDER BY protein, term",
        "information_accretion": f"""{start},
            eligible AS (SELECT term, count(*) AS n FROM (
                SELECT e.term FROM old JOIN (SELECT *, count(*) OVER (PARTITION BY term) AS parents FROM edges) e ON e.parent = old.term
                GROUP BY e.term, protein, parents HAVING count(*) = parents) GROUP BY ALL)
            SELECT term, log2((eligible.n + 1) / (coalesce(annotated.n, 0) + 1)) AS information
            FROM eligible LEFT JOIN (SELECT term, count(*) AS n FROM old GROUP BY ALL) annotated USING (term) ORDER BY ALL""",
        "cafa_curve": f"{curve} FROM curve ORDER BY ALL",
        "cafa_summary": f"{curve} SELECT namespace, max(2 * precision * recall / (precision + recall)) AS fmax FROM curve GROUP BY ALL ORDER BY ALL",
        "cafa_per_protein": f"""{start} SELECT namespace, protein, count(*) FILTER (was AND score IS NOT NULL) AS tp,
                count(*) FILTER (was IS NULL) AS fp, coalesce(sum(ia) FILTER (was IS NULL), 0) AS misinformation
            FROM {called} FULL JOIN old USING (protein, term) JOIN terms USING (term) SEMI JOIN known USING (protein, namespace)
            GROUP BY ALL ORDER BY ALL""",
        "annotation_growth": f"""{start} SELECT namespace, protein, count(was) AS known, count(*) - count(was) AS added,
                count(*) - count(stays) AS removed, coalesce(sum(ia) FILTER (was IS NULL), 0) AS added_information
            FROM old FULL JOIN new USING (protein, term) JOIN terms USING (term) GROUP BY ALL HAVING known > 0 ORDER BY ALL""",
        "observed_change": f"""{start} SELECT namespace,
                2 * count(score) FILTER (was) / (count(was) + count(score)) AS f1_old,
                2 * count(score) FILTER (stays) / (count(stays) + count(score)) AS f1_new
            FROM old FULL JOIN new USING (protein, term) FULL JOIN {called} USING (protein, term)
            JOIN terms USING (term) SEMI JOIN known USING (protein, namespace) GROUP BY ALL ORDER BY ALL""",
    }[name]
