import math

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import oracles
import strategies
from engines import on_all_engines


@given(strategies.ontologies(), st.sampled_from(["max", "fill"]), st.data())
def test_propagation_equals_brute_force(drawn, propagation, data):
    ontology, terms = drawn
    table, dag = data.draw(strategies.annotations(terms, scored=True)), oracles.Dag(ontology)
    expected = sorted(
        (p, t, s) for p, own in dag.scores(table, propagation).items() for t, s in own.items()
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


@given(strategies.ontologies(), st.data())
def test_cafa_equals_brute_force(drawn, data):
    (ontology, terms), dag = drawn, oracles.Dag(drawn[0])
    truth, predictions = (
        data.draw(strategies.annotations(terms, scored)) for scored in (False, True)
    )
    options = {
        "information": data.draw(strategies.information(terms)),
        "known": data.draw(
            st.none()
            | strategies.annotations(terms).map(lambda t: t.filter(pl.col("protein") != "P"))
        ),
        "terms": data.draw(
            st.none() | st.lists(st.sampled_from(terms)).map(lambda t: [terms[1], *t])
        ),
        "max_terms": data.draw(st.sampled_from([None, 1, 2])),
        "propagation": data.draw(st.sampled_from(["max", "fill"])),
        "include_roots": data.draw(st.booleans()),
    }
    thresholds, normalization = (
        data.draw(st.sampled_from(["exact", [0.1, 0.29, 0.5, 1.0]])),
        data.draw(st.sampled_from(["cafa", "pred", "gt"])),
    )
    scored = {t for t in options["terms"] or terms if dag.parents[t] or options["include_roots"]}
    known = dag.sets(truth.clear() if options["known"] is None else options["known"])
    scores, information = (
        dag.scores(predictions, options["propagation"], options["max_terms"]),
        dict(options["information"].rows()),
    )
    curve, best, proteins = [], [], []
    for space in "mn":
        open_terms = {
            p: {t for t in scored - known[p] if dag.namespace[t] == space} for p in "PQRS"
        }
        true = {
            p: own & open_terms[p]
            for p, own in sorted(dag.sets(truth).items())
            if own & open_terms[p]
        }
        given_scores = {p: {t: s for t, s in scores[p].items() if t in open_terms[p]} for p in true}
        if not true:
            continue

        def sets_at(threshold, true=true, given_scores=given_scores):
            return [
                (true[p], {t for t, s in given_scores[p].items() if s >= threshold}) for p in true
            ]

        grid = (
            sorted({s for own in given_scores.values() for s in own.values()})
            if thresholds == "exact"
            else thresholds
        )
        points = [
            {"threshold": t} | oracles.cafa_point(sets_at(t), information, normalization)
            for t in grid
        ]
        curve += points
        top = max((p for p in points if p["f1"] is not None), key=lambda p: p["f1"], default={})
        nearest = min(
            (p for p in points if p["s2"] is not None), key=lambda p: round(p["s2"], 12), default={}
        )
        coverage = oracles.share(sum(map(bool, given_scores.values())), len(true))
        best.append(
            {"fmax": top.get("f1"), "fmax_threshold": top.get("threshold"), "coverage": coverage}
            | {"smin": nearest.get("s2"), "smin_threshold": nearest.get("threshold")}
        )
        proteins += [
            {"tp": len(t & p), "fp": len(p - t), "fn": len(t - p)} for t, p in sets_at(0.3)
        ]
    inputs = (predictions, truth, ontology)
    oracles.assert_rows(
        on_all_engines("cafa_per_protein", *inputs, threshold=0.3, **options), proteins
    )
    options |= {"thresholds": thresholds, "normalization": normalization}
    oracles.assert_rows(on_all_engines("cafa_curve", *inputs, **options), curve)
    oracles.assert_rows(on_all_engines("cafa_summary", *inputs, **options), best)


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
        own = {t for t in terms if dag.namespace[t] == space and dag.parents[t]}
        rows = [
            (before[p] & own, after[p] & own, called[p] & own) for p in "PQRS" if before[p] & own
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
