"""Log loss, calibration, the best threshold and the top label, on synthetic probabilities."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow.parquet as pq

import loc_metrics as lm
from generators import CHUNK_ROWS, cached
from harness import Peer, Workload, query, through
from label_workloads import size

BINS = 15


@dataclass(frozen=True)
class Probabilities:
    """Rows whose truth is drawn from their own probabilities. One column stands for the class 1."""

    rows: int
    columns: int = 1
    dtype: str = "float64"
    spread: float = 1
    groups: int = 1
    is_weighted: bool = False
    is_text: bool = False

    @property
    def names(self):
        labels = range(max(self.columns, 2))
        return [f"class {label:04}" for label in labels] if self.is_text else list(labels)

    @property
    def scores(self):
        return {label: f"p{i}" for i, label in enumerate(self.names[-self.columns :])}

    @property
    def options(self):
        options = {"truth": "truth", "scores": self.scores}
        options |= {"group_by": "g"} if self.groups > 1 else {}
        return options | ({"weight": "w"} if self.is_weighted else {})

    @property
    def path(self):
        name = "-".join(map(str, ["probabilities", *vars(self).values()]))
        return str(cached(f"{name}.parquet", self._write))

    def _write(self, path):
        step = CHUNK_ROWS // self.columns
        chunks = (self._chunk(at, min(step, self.rows - at)) for at in range(0, self.rows, step))
        first = next(chunks)
        with pq.ParquetWriter(path, first.schema, store_schema=False) as writer:
            writer.write_table(first, 122_880)
            for chunk in chunks:
                writer.write_table(chunk, 122_880)

    def _chunk(self, seed, rows):
        random = np.random.default_rng(seed)
        shares = np.exp(random.normal(0, self.spread, (len(self.names), rows)))
        shares /= shares.sum(axis=0)
        truth = (shares.cumsum(axis=0)[:-1] < random.random(rows)).sum(axis=0)
        scores = shares[-self.columns :].astype(self.dtype)
        columns = dict(zip(self.scores.values(), scores, strict=True))
        columns |= {"g": random.integers(0, self.groups, rows)} if self.groups > 1 else {}
        columns |= {"w": random.gamma(2, 1, rows)} if self.is_weighted else {}
        return pl.DataFrame({"truth": pl.Series(self.names).gather(truth), **columns}).to_arrow()


def with_scikit_learn(table, job):
    """`job` takes a group's truth as numbers, its scores and its weights, and gives columns."""
    frame = pl.read_parquet(table.path)
    frame = frame.with_columns(pl.col("truth").replace_strict(table.names, range(len(table.names))))

    def of_group(rows):
        scores = rows.select(table.scores.values()).to_numpy().squeeze()
        weights = rows["w"].to_numpy() if table.is_weighted else None
        return pl.DataFrame(job(rows["truth"].to_numpy(), scores, weights))

    if table.groups == 1:
        return lambda: of_group(frame)
    return lambda: pl.concat(
        of_group(rows) for _, rows in sorted(frame.partition_by("g", as_dict=True).items())
    )


def losses(truth, scores, weights):
    from sklearn import metrics

    curve(*((truth, scores) if scores.ndim == 1 else (scores.argmax(1) == truth, scores.max(1))))
    return {
        "log_loss": [metrics.log_loss(truth, scores, sample_weight=weights)],
        "brier": [metrics.brier_score_loss(truth, scores, sample_weight=weights)],
    }


def curve(truth, scores, _=None):
    from sklearn.calibration import calibration_curve

    observed, mean_score = calibration_curve(truth, scores, n_bins=BINS)
    return {"observed": observed, "mean_score": mean_score}


def isotonic(truth, scores, _):
    from sklearn.isotonic import IsotonicRegression

    return {"observed": np.unique(IsotonicRegression().fit(scores, truth).y_thresholds_.round(12))}


def best_f1(truth, scores, _):
    from sklearn.metrics import precision_recall_curve

    precision, recall, _ = precision_recall_curve(truth, scores)
    return {"f1": [np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300))]}


def sums_in_duckdb(table):
    return query(
        f"""SELECT -sum(losses) / sum(n) AS log_loss, sum(errors) / sum(n) AS brier, sum(abs(gap)) / sum(n) AS ece
        FROM (
            SELECT count(*) AS n, sum(ln(abs(1 - truth - p))) AS losses, sum((p - truth) * (p - truth)) AS errors, sum(truth - p) AS gap
            FROM (SELECT truth, p0::DOUBLE AS p FROM '{table.path}') GROUP BY ceil(p * {BINS})
        )"""
    )


def top_label(table, is_ours):
    frame, names = pl.read_parquet(table.path), pl.Series("prediction", table.names)
    if is_ours:
        return lambda: frame.select(lm.top_label(table.scores))
    return lambda: names.gather(frame.drop("truth").to_numpy().argmax(axis=1)).to_frame()


def same_labels(ours, theirs):
    assert ours.equals(theirs)


def as_in_float32(ours, theirs):
    """scikit-learn adds up in the scores' own type."""
    np.testing.assert_allclose(ours[theirs.columns].to_numpy(), theirs.to_numpy(), 1e-4)


def scored(name, table, job, shape="", floor=0, interface="frame", **options):
    def ours():
        return through(interface, name, table.path, **table.options, **options)

    title = ", ".join(filter(None, [name, size(table.rows), shape, interface]))
    peer = Peer("scikit-learn", (table, job), partial(with_scikit_learn, table, job))
    workload = Workload(title, ours, peer, floor=floor)
    return replace(workload, check=as_in_float32) if table.dtype == "float32" else workload


def workloads():
    binary = Probabilities(5_000_000)
    yield scored("probability_summary", binary, losses, "one column", 15)
    shapes = {
        "Float32 near 0 and 1": replace(binary, dtype="float32", spread=6),
        "text labels, weights": replace(binary, is_text=True, is_weighted=True),
        "1,000 groups": replace(binary, groups=1000),
        "10 classes": Probabilities(1_000_000, 10, is_text=True),
        "1,000 classes": Probabilities(50_000, 1000, "float32"),
    }
    for shape, table in shapes.items():
        yield scored("probability_summary", table, losses, shape)
    yield scored("calibration_curve", binary, curve)
    yield scored("calibration_curve", binary, isotonic, "isotonic", bins="isotonic")
    yield scored("best_threshold", binary, best_f1)

    huge = Probabilities(200_000_000, dtype="float32")
    peer = Peer("DuckDB's bare sums", huge, partial(sums_in_duckdb, huge))
    # The target here is memory. The peer checks nothing, and gives half of the columns.
    for interface in ("path", "lazy"):
        workload = scored("probability_summary", huge, None, interface=interface)
        yield replace(workload, peer=peer, megabytes=600)

    wide = shapes["1,000 classes"]
    peer = Peer("NumPy's argmax", wide, partial(top_label, wide, False))
    ours = partial(top_label, wide, True)
    yield Workload("top_label, 50,000 rows, 1,000 classes", ours, peer, same_labels, 0.2)
