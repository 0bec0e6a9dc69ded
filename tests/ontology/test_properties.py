import math
from collections import Counter
from itertools import pairwise

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import loc_metrics as lm
import oracles
import strategies
from engines import assert_same, frame, lazy, on_all_engines, sql


@given(strategies.ontologies(), st.sampled_from(["max", "fill"]), st.data())
def test_propagation_equals_brute_force(drawn, propagation, data):
    ontology, terms = drawn
    table, dag = data.draw(strategies.annotations(terms, scored=True)), oracles.Dag(ontology)
    scores = dag.scores(table.filter(pl.col("score") > 0), propagation)
    expected = sorted(
        (p, t, scores[p].get(t, 0)) for p, has in dag.sets(table).items() for t in has
    )
    assert on_all_engines("propagate", table, ontology, propagation=propagation).rows() == expected
    assert on_all_engines("propagate", table.drop("score"), ontology).rows() == [
        row[:2] for row in expected
    ]


@given(strategies.ontologies(), st.data())
def test_information_equals_brute_force(drawn, data):
    ontology, terms = drawn
    table, dag = data.draw(strategies.annotations(terms)), oracles.Dag(ontology)
    sets, expected = list(dag.sets(table).values()), []
    for term in sorted(terms):
        spaced = [s for s in sets if any(dag.namespace[t] == dag.namespace[term] for t in s)]
        odds = (sum(dag.parents[term] <= s for s in spaced) + 1) / (
            sum(term in s for s in sets) + 1
        )
        expected.append({"term": term, "information": math.log(odds)})
    oracles.assert_rows(
        on_all_engines("information_accretion", table, ontology, base=math.e), expected
    )


def draw_evaluation(data, terms):
    """Predictions, a truth in the parts x and y, and the options that decide the benchmark."""
    truth, predictions = (data.draw(strategies.annotations(terms, s)) for s in (False, True))
    options = {
        "known": data.draw(st.none() | strategies.annotations(terms)),
        "terms": data.draw(
            st.none() | st.lists(st.sampled_from(terms)).map(lambda t: [terms[1], *t])
        ),
        "proteins": data.draw(st.sampled_from([None, ["P", "Q", "Z"]])),
        "max_terms": data.draw(st.sampled_from([None, 1, 2])),
        "propagation": data.draw(st.sampled_from(["max", "fill"])),
        "include_roots": data.draw(st.booleans()),
        "mode": data.draw(st.sampled_from(["full", "partial"])),
    }
    if options["known"] is not None:
        # P keeps its true term, and Q is on both sides.
        shared = pl.DataFrame({"protein": ["Q"], "term": [terms[0]]})
        options["known"] = pl.concat([options["known"].filter(pl.col("protein") != "P"), shared])
        truth = pl.concat([truth, shared])

    def with_parts(table):
        rest = st.lists(
            st.sampled_from(["x", "y", None]), min_size=table.height - 1, max_size=table.height - 1
        )
        return table.with_columns(part=pl.Series(["x", *data.draw(rest)]))

    if sides := data.draw(st.sampled_from([0, 1, 2])):
        truth, options["group_by"] = with_parts(truth), "part"
        predictions = with_parts(predictions) if sides == 2 else predictions
    return predictions, truth, options


def segments(dag, predictions, truth, options):
    """For each part and namespace: its keys, and each protein's open terms, true ones and scores."""
    scored = {
        t for t in options["terms"] or dag.parents if dag.parents[t] or options["include_roots"]
    }
    known = dag.sets(truth.clear() if options["known"] is None else options["known"])
    for part in ["x", "y", None] if "part" in truth.columns else ["whole"]:
        given, true = (
            t.filter(pl.col("part").eq_missing(part)) if "part" in t.columns else t
            for t in (predictions.filter(pl.col("score") > 0), truth)
        )
        scores = dag.scores(given, options["propagation"], options["max_terms"])
        for space in "mn":
            proteins = []
            for p, has in sorted(dag.sets(true).items()):
                free = {t for t in scored - known[p] if dag.namespace[t] == space}
                if has & free and p in (options["proteins"] or p):
                    proteins.append(
                        (free, has & free, {t: s for t, s in scores[p].items() if t in free})
                    )
            if proteins:
                keys = {"namespace": space} | ({} if part == "whole" else {"part": part})
                yield keys, [row for row in proteins if row[2] or options["mode"] == "full"]


def weighted_point(pairs, information, normalization):
    def size(terms):
        return sum(information.get(term, 0) for term in terms)

    found, wrong, missed = (
        sum(size(part(t, p)) for t, p in pairs)
        for part in (set.__and__, lambda t, p: p - t, set.__sub__)
    )
    counted = [(t, p) for t, p in pairs if size(t | p) and (p or normalization != "pred")]
    shares = [(size(t - p) / size(t | p), size(p - t) / size(t | p)) for t, p in counted]
    return {
        "information_micro_precision": oracles.share(found, found + wrong),
        "information_micro_recall": oracles.share(found, found + missed),
        "information_micro_f1": oracles.share(2 * found, 2 * found + wrong + missed),
        "normalized": math.hypot(*map(sum, zip(*shares, strict=True))) / len(shares)
        if shares
        else None,
    }


def summarised(points):
    def best(choose, rows, name):
        defined = (row for row in rows if row[name] is not None)
        return choose(defined, key=lambda row: round(row[name], 12), default={})

    top, nearest = best(max, points, "f1"), best(min, points, "s2")
    micro = best(max, points, "information_micro_f1")
    line = [(p["recall"], p["precision"]) for p in points[::-1] if p["precision"] is not None]
    return {
        "fmax": top.get("f1"),
        "fmax_threshold": top.get("threshold"),
        "information_fmax": best(max, points, "information_f1").get("information_f1"),
        "smin": nearest.get("s2"),
        "smin_threshold": nearest.get("threshold"),
        "normalized_smin": best(min, points, "normalized").get("normalized"),
        "information_micro_fmax": micro.get("information_micro_f1"),
        "information_micro_fmax_threshold": micro.get("threshold"),
        "fmax_precision": top.get("precision"),
        "fmax_recall": top.get("recall"),
        "aupr": sum((b[0] - a[0]) * (a[1] + b[1]) / 2 for a, b in pairwise(line)) if line else None,
    }


def on_both_engines(name, *args, **options):
    found = frame(name, *args, **options)
    assert_same(sql(name, *args, **options), found)
    return found


@given(strategies.ontologies(), st.data())
def test_cafa_equals_brute_force(drawn, data):
    (ontology, terms), dag = drawn, oracles.Dag(drawn[0])
    predictions, truth, options = draw_evaluation(data, terms)
    options["information"] = data.draw(strategies.information(terms))
    information = dict(options["information"].rows())
    given, grid = data.draw(
        st.sampled_from(
            [
                ({"thresholds": "exact"}, None),
                ({"thresholds": [0.1, 0.29, 0.5, 1.0]}, [0.1, 0.29, 0.5, 1.0]),
                ({"threshold_step": 0.15}, [0.15, 0.3, 0.45, 0.6, 0.75, 0.9]),
            ]
        )
    )
    normalization = data.draw(st.sampled_from(["cafa", "pred", "gt"]))
    curve, best, counts = [], [], []
    for keys, proteins in segments(dag, predictions, truth, options):

        def sets_at(threshold, proteins=proteins):
            return [
                (true, {t for t, s in called.items() if s >= threshold})
                for _, true, called in proteins
            ]

        cuts = grid or sorted({s for *_, called in proteins for s in called.values()})
        points = [
            keys
            | {"threshold": t}
            | oracles.cafa_point(sets_at(t), information, normalization)
            | weighted_point(sets_at(t), information, normalization)
            for t in cuts
        ]
        curve += [{k: v for k, v in point.items() if k != "normalized"} for point in points]
        coverage = oracles.share(sum(bool(called) for *_, called in proteins), len(proteins))
        best.append(keys | {"n": len(proteins), "coverage": coverage} | summarised(points))
        counts += [
            keys | {"tp": len(t & p), "fp": len(p - t), "fn": len(t - p)} for t, p in sets_at(0.3)
        ]
    inputs = (predictions, truth, ontology)
    oracles.assert_rows(
        on_both_engines("cafa_per_protein", *inputs, threshold=0.3, **options), counts
    )
    options |= given | {"normalization": normalization}
    oracles.assert_rows(on_both_engines("cafa_curve", *inputs, **options), curve)
    oracles.assert_rows(on_both_engines("cafa_summary", *inputs, **options), best)
    measure = data.draw(st.sampled_from(["fmax", "information_fmax", "normalized_smin", "aupr"]))
    parts = [[row[measure] for row in best if row.get("part") == part] for part in ("x", "y", None)]
    parts = [
        [v or 0 for v in values] if "fmax" in measure else values for values in parts if values
    ]
    scores = [{"score": None if None in values else sum(values) / len(values)} for values in parts]
    oracles.assert_rows(on_both_engines("cafa_score", *inputs, measure=measure, **options), scores)


@given(strategies.ontologies(), st.sampled_from([None, 0.1]), st.sampled_from([1, 1, 2]), st.data())
def test_terms_equal_scikit_learn(drawn, step, min_support, data):
    (ontology, terms), dag = drawn, oracles.Dag(drawn[0])
    predictions, truth, options = draw_evaluation(data, terms)
    rounded = {0.29: 0.2, 0.57: 0.5} if step else {}
    expected = []
    for keys, proteins in segments(dag, predictions, truth, options):
        for term in sorted(terms):
            rows = [
                (term in true, called.get(term, 0))
                for free, true, called in proteins
                if term in free
            ]
            is_true, scores = [row[0] for row in rows], [rounded.get(s, s) for _, s in rows]
            if sum(is_true) >= min_support:
                areas = {
                    "roc_auc": None if all(is_true) else roc_auc_score(is_true, scores),
                    "average_precision": 1
                    if all(is_true)
                    else average_precision_score(is_true, scores),
                }
                expected.append(keys | {"term": term, "support": sum(is_true)} | areas)
    options |= {"threshold_step": step, "min_support": min_support}
    oracles.assert_rows(
        on_both_engines("cafa_per_term", predictions, truth, ontology, **options), expected
    )


@given(strategies.ontologies(), st.data())
def test_benchmark_and_baseline_equal_brute_force(drawn, data):
    (ontology, terms), dag = drawn, oracles.Dag(drawn[0])
    old, new = (data.draw(strategies.annotations(terms)) for _ in range(2))
    before, gained = dag.sets(old), []
    count = Counter(term for has in before.values() for term in has)
    for protein, has in dag.sets(new).items():
        had = {dag.namespace[term] for term in before[protein]}
        for term in has - before[protein]:
            kind = "partial" if dag.namespace[term] in had else "limited" if had else "no"
            gained.append((kind, dag.namespace[term], protein, term))
    assert lazy("cafa_benchmark", old, new, ontology).rows() == sorted(gained)
    largest = {
        t: max(count[u] for u in count if dag.namespace[u] == dag.namespace[t]) for t in count
    }
    expected = [(p, t, count[t] / largest[t]) for p in "XY" for t in sorted(count)]
    assert lazy("naive_predictions", old, ["Y", "X", "Y"], ontology).rows() == expected


@given(strategies.ontologies(), st.data())
def test_growth_and_observed_change_equal_brute_force(drawn, data):
    (ontology, terms), dag = drawn, oracles.Dag(drawn[0])
    old, new, predictions = (
        data.draw(strategies.annotations(terms, s)) for s in (False, False, True)
    )
    table = data.draw(strategies.information(terms))
    before, after = dag.sets(old), dag.sets(new)
    called, information = dag.sets(predictions.filter(pl.col("score") >= 0.29)), dict(table.rows())
    growth, change = [], []
    for space in "mn":
        inside = {t for t in terms if dag.namespace[t] == space and dag.parents[t]}
        rows = [
            (before[p] & inside, after[p] & inside, called[p] & inside)
            for p in "PQRS"
            if before[p] & inside
        ]
        growth += [
            {
                "known": len(o),
                "added": len(n - o),
                "removed": len(o - n),
                "rho": len(n - o) / len(o),
            }
            | {"added_information": sum(information.get(t, 0) for t in n - o)}
            for o, n, _ in rows
        ]
        if rows:
            stages = {"old": lambda o, n: o, "grown": set.union, "new": lambda o, n: n}
            expected = {
                "added_predicted": sum(len((n - o) & p) for o, n, p in rows),
                "removed": sum(len(o - n) for o, n, _ in rows),
            }
            for stage, truth in stages.items():
                point = oracles.cafa_point(
                    [(truth(o, n), p) for o, n, p in rows], information, "cafa"
                )
                expected |= {f"f1_{stage}": point["micro_f1"], f"s2_{stage}": point["s2"]}
            change.append(expected)
    oracles.assert_rows(on_all_engines("annotation_growth", old, new, ontology, table), growth)
    observed = on_all_engines(
        "observed_change", predictions, old, new, ontology, threshold=0.29, information=table
    )
    oracles.assert_rows(observed, change)


@settings(max_examples=12)
@given(strategies.ontologies(), st.data())
def test_observed_optima_equal_brute_force_on_the_old_benchmark(drawn, data):
    ontology, terms = drawn
    predictions, old, options = draw_evaluation(data, terms)
    options["information"] = data.draw(strategies.information(terms))
    options["thresholds"] = data.draw(st.sampled_from([None, "exact"]))
    options["normalization"] = data.draw(st.sampled_from(["cafa", "pred", "gt"]))
    new = data.draw(strategies.annotations(terms))
    found = on_both_engines("observed_change", predictions, old, new, ontology, **options)
    options.pop("group_by", None)
    for row in found.iter_rows(named=True):
        predicted, before = (
            t.filter(pl.col("part").eq_missing(row["part"])).drop("part") if "part" in t else t
            for t in (predictions, old)
        )
        limits = {name: options[name] for name in ("known", "terms", "proteins", "include_roots")}
        listing = lm.cafa_per_protein(
            old.with_columns(score=1.0),
            old,
            ontology,
            threshold=1,
            group_by=["part"] * ("part" in old),
            **limits,
        )
        members = listing.filter(
            pl.col(k).eq_missing(row[k]) for k in ("part", "namespace") if k in row
        )
        for stage, truth in {"old": before, "grown": pl.concat([before, new]), "new": new}.items():
            chosen = options | {"proteins": members["protein"].to_list()}
            segment = (s for s in segments(oracles.Dag(ontology), predicted, truth, chosen))
            proteins = next((p for keys, p in segment if keys["namespace"] == row["namespace"]), [])
            cuts = {s for *_, called in proteins for s in called.values()}
            points = [
                oracles.cafa_point(
                    [
                        (true, {t for t, s in called.items() if s >= cut})
                        for _, true, called in proteins
                    ],
                    dict(options["information"].rows()),
                    options["normalization"],
                )
                for cut in (cuts if options["thresholds"] else [0.1, 0.29, 0.3, 0.57, 1])
            ]
            for name, measure, best in (("fmax", "f1", max), ("smin", "s2", min)):
                expected = best(
                    (p[measure] for p in points if p[measure] is not None), default=None
                )
                assert row[f"{name}_{stage}"] == oracles.close(expected)
