"""Random calls, from the product of measure, shape, types, source, wrapper, interface and size."""

import datetime
import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.special import expit, softmax

LABEL_MEASURES = ["confusion_matrix", "per_class", "summary"]
SET_MEASURES = ["multilabel_per_class", "multilabel_summary"]
COVERAGE_MEASURES = [
    "coverage_curve",
    "precision_at_coverage",
    "coverage_at_precision",
    "coverage_summary",
]
SCORE_MEASURES = [
    *("auc", "auc_summary", "threshold_curve", "macro_roc_curve", "best_threshold"),
    *("probability_summary", "calibration_curve"),
]
MEASURES = [*LABEL_MEASURES * 2, *SET_MEASURES, *COVERAGE_MEASURES, *SCORE_MEASURES]
WRAPPERS = {None: 45, "bootstrap": 16, "compare": 16, "slices": 13, "weak_slices": 9, "report": 1}
GROUPS = [
    [1.0, 2.0, 1.5],
    [1, 2, 300],
    ["x", None, "y"],
    [datetime.date(2024, 3, day) for day in (1, 2, 3)],
    [datetime.datetime(2024, 3, 1, hour) for hour in (1, 2, 3)],
]
VERSIONS = ["3.1", "3.10", "02139"]
# Sizes that leave nothing to score are drawn as often as a table that has every class.
SIZES = [0, 1, 2, 7, 30, 30, 30, 90]


@dataclass
class Case:
    """One table and call in two forms: `plain` with `plain_options`, and `shaped` with `options`."""

    measure: str
    wrapper: str | None
    shape: str
    is_binary: bool
    plain: pl.DataFrame
    plain_options: dict
    shaped: pl.DataFrame
    options: dict


def pick(random, choices):
    return choices[random.integers(len(choices))]


def draw_case(random):
    shares = np.array(list(WRAPPERS.values()))
    wrapper = list(WRAPPERS)[random.choice(len(shares), p=shares / shares.sum())]
    measure = "summary" if wrapper in ("weak_slices", "report") else pick(random, MEASURES)
    if wrapper in ("bootstrap", "compare") and measure == "confusion_matrix":
        measure = "per_class"
    classes = pick(random, [[0, 1], [0, 1], [0, 1, 2], ["cat", "dog"], ["cat", "dog", "eel"]])
    rows = pick(random, SIZES)
    true = random.integers(0, pick(random, [1, *[len(classes)] * 7]), rows)
    is_labelled = random.random(rows) < pick(random, [0, 0.9, 0.9, 1, 1, 1, 1, 1])

    # The third group comes last, so that the first file does not show the column's type.
    group = np.where(np.arange(rows) > 0.7 * rows, 2, random.integers(0, 2, rows))
    # In a text file, a version such as 3.10 shows that it is no number only beside others.
    groups = pick(random, GROUPS + [VERSIONS] * (rows > 2))
    table = pl.DataFrame(
        {
            "g": pl.Series(groups).gather(group),
            "user": np.arange(rows) // 2,
            "fold": np.arange(rows) // 2 % 3,
            "w": np.where(group == 2, 0.5, 1.0) * random.integers(1, 4, rows),
            "truth": pl.Series(classes).gather(true).scatter(np.flatnonzero(~is_labelled), None),
        }
    )
    shared = _shared_options(random, measure, wrapper, classes)
    has_models = wrapper == "compare" or (wrapper != "weak_slices" and random.random() < 0.15)
    models = ["old", "new"] if has_models else ["only"]
    shape = pick(random, _shapes(measure, classes))
    if wrapper == "report" and shape == "expression":
        # The plain table has scores too, of which a report says more.
        shape = "labels"
    logits = {model: _logits(random, true, len(classes)) for model in models}
    plain, plain_options, shaped, options = _in_shape(shape, measure, table, classes, logits)
    if measure in SET_MEASURES:
        plain, shaped = (_with_true_sets(form, classes) for form in (plain, shaped))
    if wrapper == "weak_slices":
        shared.pop("weight", None)
    return Case(
        measure,
        wrapper,
        shape,
        classes == [0, 1],
        plain,
        plain_options | shared,
        shaped,
        options | shared,
    )


def _shared_options(random, measure, wrapper, classes):
    options = {}
    is_sliced = wrapper in ("slices", "weak_slices") or (wrapper and random.random() < 0.2)
    if is_sliced or random.random() < 0.5:
        options["by" if is_sliced else "group_by"] = "g"
    if random.random() < 0.25:
        options["weight"] = "w"
    if random.random() < 0.3:
        options["labels"] = classes
    if wrapper not in (None, "slices") and random.random() < 0.3:
        options["unit"] = "user"
    if wrapper in ("bootstrap", "compare", "report"):
        options |= {"resamples": 20, "seed": 1}
        options |= {"frequencies": False} if "weight" in options else {}
    if measure in ("coverage_curve", "threshold_curve", "macro_roc_curve") and (
        wrapper or random.random() < 0.5
    ):
        options["thresholds"] = [0.25, 0.5]
    if measure == "best_threshold":
        options |= pick(
            random, [{}, {"maximize": "youden"}, {"maximize": "accuracy"}, {"max_share": 0.3}]
        )
    if measure in ("probability_summary", "calibration_curve"):
        options |= pick(random, [{}, {}, {"bins": "quantile"}, {"bins": [0, 0.3, 1]}])
    if measure == "calibration_curve" and "weight" in options:
        options["frequencies"] = False
    if wrapper == "compare" and random.random() < 0.15:
        options["paired"] = False
    if wrapper in ("bootstrap", "compare") and random.random() < 0.15:
        options["run"] = "fold"
    if wrapper == "weak_slices":
        options |= pick(
            random, [{}, {"min_difference": 0.05}, {"metric": "recall", "label": classes[1]}]
        )
    return options


def _shapes(measure, classes):
    shapes = ["mapped", "prefix", "list", "array", "struct", "spark", "logits", "top_k"]
    shapes += ["id2label"] * isinstance(classes[0], str)
    if measure in (*LABEL_MEASURES, *COVERAGE_MEASURES):
        shapes += ["labels"] * 5
    if classes == [0, 1] and measure in (*LABEL_MEASURES, *SCORE_MEASURES):
        shapes += ["one_score", "one_place", "one_logit"] * 2
        shapes += ["expression"] * 2 * (measure in LABEL_MEASURES)
    return shapes


def _logits(random, true, classes):
    """Halves, which every float type holds exactly."""
    return random.integers(-3, 4, (len(true), classes)) / 2 + np.eye(classes)[true]


def _probabilities(logits):
    """Sixteenths that add up to 1."""
    sixteenths = np.maximum(np.floor(softmax(logits, axis=1) * 16), 1)
    sixteenths[np.arange(len(logits)), logits.argmax(axis=1)] += 16 - sixteenths.sum(axis=1)
    return sixteenths / 16


def _in_shape(shape, measure, table, classes, logits):
    """The plain table has a column for each prediction and score, and maps labels to the latter."""
    plain, shaped, plain_given, given, options = table, table, {}, {}, {}
    for model, model_logits in logits.items():
        scores = _probabilities(model_logits)
        if shape == "logits":
            is_exclusive = measure not in SET_MEASURES
            scores = softmax(model_logits, axis=1) if is_exclusive else expit(model_logits)
        elif shape == "one_logit":
            scores = expit(model_logits)
        columns = {f"{model}_{'xyz'[place]}": score for place, score in enumerate(scores.T)}
        predicted = pl.Series(classes).gather(scores.argmax(axis=1))
        plain = plain.with_columns(
            **columns, **{model: predicted, f"{model}_top": scores.max(axis=1, initial=0)}
        )
        plain_given[model] = dict(zip(classes, columns, strict=True))
        if shape.startswith("one") or shape == "expression":
            plain_given[model] = {1: f"{model}_y"}
        added, given[model], options = _model_in_shape(shape, model, classes, scores, model_logits)
        shaped = shaped.with_columns(**added)
    if shape == "id2label":
        shaped = shaped.with_columns(
            pl.col("truth").replace_strict(classes, range(len(classes)), return_dtype=pl.Int64)
        )

    models = list(logits)
    if shape == "labels":
        options = {"prediction": models}
        options |= (
            {"score": [f"{model}_top" for model in models]} if measure in COVERAGE_MEASURES else {}
        )
        return plain, options, plain, options
    needs_threshold = measure in SET_MEASURES or (
        measure in LABEL_MEASURES and len(plain_given[models[0]]) == 1
    )
    threshold = {"threshold": 0.5} if needs_threshold else {}
    if shape == "expression":
        return (
            plain,
            _scores_argument(plain_given) | threshold,
            shaped,
            {"prediction": list(given.values())},
        )
    if shape == "prefix" and len(models) == 1:
        return (
            plain,
            _scores_argument(plain_given) | threshold,
            shaped,
            {"prefix": "only_"} | threshold,
        )
    return (
        plain,
        _scores_argument(plain_given) | threshold,
        shaped,
        _scores_argument(given) | options | threshold,
    )


def _scores_argument(by_model):
    if len(by_model) == 1:
        return {"scores": by_model["only"]}
    are_columns = all(
        isinstance(scores, str) and scores == model for model, scores in by_model.items()
    )
    return {"scores_by_model": list(by_model) if are_columns else by_model}


def _model_in_shape(shape, model, classes, scores, logits):
    """The columns that hold one model's output, what names them, and the further arguments."""
    positions = {"positions": classes} if isinstance(classes[0], str) else {}
    vectors = pl.Series(scores.tolist(), dtype=pl.List(pl.Float64))
    named = {str(label): score for label, score in zip(classes, scores.T, strict=True)}
    if shape in ("mapped", "prefix", "labels"):
        columns = {f"{model}_{label}": score for label, score in named.items()}
        return columns, dict(zip(classes, columns, strict=True)), {}
    if shape == "expression":
        return {f"{model}_p": scores[:, 1]}, (pl.col(f"{model}_p") >= 0.5).alias(model), {}
    entry = pl.Struct({"label": pl.String, "score": pl.Float64})
    entries = [
        [{"label": str(c), "score": s} for c, s in zip(classes, row, strict=True)] for row in scores
    ]
    column, options = {
        "list": lambda: (vectors, positions),
        "array": lambda: (vectors.list.to_array(len(classes)), positions),
        "id2label": lambda: (vectors, {"positions": dict(enumerate(classes))}),
        "logits": lambda: (
            pl.Series(logits.tolist(), dtype=vectors.dtype),
            positions | {"logits": True},
        ),
        "struct": lambda: (pl.DataFrame(named).to_struct(), {}),
        "spark": lambda: (
            pl.DataFrame({"type": np.ones(len(scores), np.int8), "values": vectors}).to_struct(),
            positions,
        ),
        "top_k": lambda: (pl.Series(entries, dtype=pl.List(entry)), {}),
        "one_score": lambda: (scores[:, 1], {}),
        "one_place": lambda: (vectors.list.tail(1), {}),
        "one_logit": lambda: (logits[:, 1], {"logits": True}),
    }[shape]()
    return {model: column}, model, options


def _with_true_sets(table, classes):
    """Every third labelled row also has the last class."""
    truth = table["truth"]
    last = classes[-1] if truth.dtype == pl.String else len(classes) - 1
    sets = [
        None if label is None else sorted({label, last} if row % 3 == 2 else {label})
        for row, label in enumerate(truth)
    ]
    return table.with_columns(pl.Series("truth", sets, dtype=pl.List(truth.dtype)))


def in_other_types(random, table, is_text_file, is_binary):
    """The same values, in types that some writer might have chosen for just these rows."""
    return pl.DataFrame([_retyped(random, column, is_text_file, is_binary) for column in table])


def _retyped(random, column, is_text_file, is_binary):
    dtype, values = column.dtype, column.drop_nulls()
    options = [dtype]
    if isinstance(dtype, pl.List) and dtype.inner.is_numeric():
        options += [pl.List(pl.Float32)] * (column.name != "truth" or not is_text_file)
    elif dtype == pl.String and not is_text_file:
        options += [pl.Categorical]
    elif dtype == pl.Datetime:
        options += [pl.Datetime("ns"), pl.Datetime("ms")]
    elif dtype.is_numeric():
        options += [pl.Float64, pl.Float32] * (column.name != "user")
        if (values == values.cast(pl.Int64)).all():
            options += [pl.Int64, pl.Int8 if (values.abs() < 128).all() else pl.Int32]
            is_label = column.name in ("truth", "old", "new", "only") and dtype.is_integer()
            options += [pl.Decimal(9, 0)] * (is_label and not is_text_file)
            options += [pl.Boolean] * (is_label and is_binary and not is_text_file)
    return column.cast(pick(random, options))


def write_parts(random, case, folder, ending):
    """One to three files, each in its own types, listed in a random order."""
    table = case.shaped
    cuts = np.sort(random.integers(0, table.height + 1, random.integers(0, 3)))
    paths = []
    for start, end in zip([0, *cuts], [*cuts, table.height], strict=True):
        part = in_other_types(
            random, table[int(start) : int(end)], ending in ("csv", "jsonl"), case.is_binary
        )
        paths.append(path := folder / f"{len(paths)}.{ending}")
        if ending == "csv":
            lists = [column for column in part if isinstance(column.dtype, pl.List | pl.Array)]
            written = (
                pl.Series(
                    c.name, [v if v is None else json.dumps(v) for v in c.to_list()], pl.String
                )
                for c in lists
            )
            part.with_columns(written).write_csv(path)
        elif ending == "parquet":
            part.write_parquet(path, row_group_size=pick(random, [3, 1000]))
        else:
            (part.write_ipc if ending == "arrow" else part.write_ndjson)(path)
    return [paths[place] for place in random.permutation(len(paths))]


def in_memory(random, case, source):
    shuffled = case.shaped.sample(fraction=1, shuffle=True, seed=1)
    table = in_other_types(random, shuffled, False, case.is_binary)
    if source == "stream":
        return pa.RecordBatchReader.from_batches(
            table.to_arrow().schema, table.to_arrow().to_batches(4)
        )
    if source == "mapping":
        return table.to_dict()
    return table.lazy() if source == "lazy" else table
