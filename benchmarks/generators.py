"""Seeded synthetic inputs, written once into a cache folder."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

CACHE = Path(os.environ.get("LOC_METRICS_BENCHMARK_DATA", Path(__file__).parent / "data"))
CHUNK_ROWS = 5_000_000
PLACES = ["Cytoplasm", "Nucleus", "Extracellular", "Cell membrane", "Mitochondrion"]
PLACES += ["Plastid", "Endoplasmic reticulum", "Lysosome", "Golgi apparatus", "Peroxisome"]


def cached(name, write):
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = CACHE / f"draft-{os.getpid()}"
        write(draft)
        draft.rename(path)
    return path


@dataclass(frozen=True)
class Table:
    """Predictions that are right about 70% of the time, and more often at high scores."""

    rows: int
    classes: int = 10
    groups: int = 20
    group_columns: int = 1
    labels: str = "text"  # or "long", "integer", "sets"
    nulls: float = 0
    is_sorted: bool = False
    is_weighted: bool = False
    scores: str = ""  # or "float32", "float64", "crowded"
    class_scores: int = 0
    row_group: int = 122_880
    files: int = 1
    form: str = "parquet"
    writer: str = "PyArrow"  # or "Polars", "DuckDB"
    has_days: bool = False

    @property
    def group_by(self):
        return [f"g{i}" for i in range(self.group_columns)] if self.groups > 1 else []

    @property
    def names(self):
        if self.labels == "integer":
            return pl.Series(range(self.classes))
        prefix = "cellular component / intracellular membrane-bounded organelle / " * (
            self.labels == "long"
        )
        return pl.Series([f"{prefix}{PLACES[i % 10]}{i // 10 or ''}" for i in range(self.classes)])

    @property
    def score_columns(self):
        return {label: f"s{i}" for i, label in enumerate(self.names[: self.class_scores])}

    @property
    def path(self):
        name = "-".join(str(value) for value in vars(self).values())
        path = cached(f"{name}.{self.form}", self._write)
        return f"{path}/*.parquet" if self.files > 1 else str(path)

    def _write(self, path):
        chunks = (self._chunk(start) for start in range(0, self.rows, CHUNK_ROWS))
        if self.form == "csv":
            pl.concat(chunks).write_csv(path)
        elif self.writer == "Polars":
            pl.concat(chunks).write_parquet(path)
        elif self.writer == "DuckDB":
            import duckdb

            duckdb.from_arrow(pl.concat(chunks).to_arrow()).write_parquet(str(path))
        elif self.files > 1:
            path.mkdir()
            parts = (
                part for chunk in chunks for part in chunk.iter_slices(self.rows // self.files)
            )
            for number, part in enumerate(parts):
                pq.write_table(part.to_arrow(), path / f"{number:04}.parquet", store_schema=False)
        else:
            chunks = (
                iter([pl.concat(chunks).sort(*self.group_by, "truth")])
                if self.is_sorted
                else chunks
            )
            first = next(chunks).to_arrow()
            with pq.ParquetWriter(path, first.schema, store_schema=False) as writer:
                writer.write_table(first, self.row_group)
                for chunk in chunks:
                    writer.write_table(chunk.to_arrow(), self.row_group)

    def _chunk(self, start):
        random, rows = np.random.default_rng(start), min(CHUNK_ROWS, self.rows - start)
        truth, confidence = random.integers(0, self.classes, rows), random.random(rows)
        is_right = random.random(rows) < 0.4 + 0.6 * confidence
        prediction = np.where(is_right, truth, random.integers(0, self.classes, rows))
        names = pl.Series([f"model {i}" for i in range(self.groups)])
        columns = {
            name: names.gather(random.integers(0, self.groups, rows)) for name in self.group_by
        }
        if self.has_days:
            days = np.arange(start, start + rows) * self.groups // self.rows
            columns["g0"] = np.datetime64("2025-01-01") + days
        for name, codes in (("truth", truth), ("prediction", prediction)):
            columns[name] = self.names.gather(codes)
            if self.nulls:
                columns[name] = columns[name].set(pl.Series(random.random(rows) < self.nulls), None)
            if self.labels == "sets":
                more = [self.names.gather(random.integers(0, self.classes, rows)) for _ in range(2)]
                sets = pl.concat_list(columns[name], *more).list.head(
                    pl.lit(pl.Series(random.integers(1, 4, rows)))
                )
                columns[name] = pl.select(sets).to_series()
        if self.is_weighted:
            columns["w"] = random.random(rows) + 0.1
        dtype = np.float32 if self.scores == "float32" else np.float64
        if self.class_scores:
            for i in range(self.class_scores):
                columns[f"s{i}"] = (random.random(rows) * 0.7 + 0.3 * (truth == i)).astype(dtype)
        elif self.scores:
            columns["score"] = (
                1 - (1 - confidence) ** 8 if self.scores == "crowded" else confidence
            ).astype(dtype)
        return pl.DataFrame(columns)


@dataclass(frozen=True)
class Cafa:
    """An ontology shaped like GO, and a submission of 300 terms for each protein."""

    proteins: int
    terms: int = 42_000
    predicted: int = 300

    @property
    def folder(self):
        return cached(f"cafa-{self.proteins}-{self.terms}-{self.predicted}", self._write)

    def table(self, name):
        return str(self.folder / f"{name}.parquet")

    def _write(self, folder):
        random = np.random.default_rng(0)
        ids, spaces = (
            pl.Series([f"GO:{i:07}" for i in range(self.terms)]),
            ["process", "function", "component"],
        )
        space = np.append([0, 1, 2], random.choice(3, self.terms - 3, p=[0.65, 0.25, 0.1]))
        members, edges, stanzas = [[], [], []], [], []
        for term, namespace in enumerate(space):
            earlier = members[namespace]
            count = random.choice([1, 2, 3], p=[0.52, 0.34, 0.14]) if earlier else 0
            parents = sorted(
                {ids[earlier[int(len(earlier) * u**1.6)]] for u in random.random(count)}
            )
            earlier.append(term)
            edges += [
                (ids[term], parent, spaces[namespace], ids[term]) for parent in parents or [None]
            ]
            links = "".join(f"is_a: {parent} ! a synthetic parent\n" for parent in parents)
            text = f'def: "{"A synthetic definition of about the usual length. " * 4}" []\nsynonym: "other name" EXACT []\n'
            stanzas.append(
                f"[Term]\nid: {ids[term]}\nname: term {term}\nnamespace: {spaces[namespace]}\n{text}{links}"
            )
        (folder / "submissions").mkdir(parents=True)
        (folder / "go.obo").write_text("format-version: 1.2\n\n" + "\n".join(stanzas))
        proteins = pl.Series([f"T{96060000000 + i}" for i in range(self.proteins)])

        def pairs(terms):
            rows = np.repeat(np.arange(self.proteins), terms.shape[1])
            return pl.DataFrame(
                {"protein": proteins.gather(rows), "term": ids.gather(terms.ravel())}
            )

        true = random.integers(3, self.terms, (self.proteins, 10))
        guessed = random.integers(3, self.terms, (self.proteins, self.predicted))
        guessed[:, :6] = true[:, 4:]
        scores = random.beta(1, 4, guessed.shape) + 0.3 * (np.arange(self.predicted) < 6)
        tables = {
            "ontology": pl.DataFrame(
                edges, ["term", "parent", "namespace", "live_term"], orient="row"
            ),
            "information": pl.DataFrame(
                {
                    "term": ids,
                    "information": random.exponential(2, self.terms) * (np.arange(self.terms) > 2),
                }
            ),
            "truth": pairs(true[:, :8]),
            "later": pairs(true[:, 1:]),
            # Scores between the thresholds, where cafaeval's grid and exact decimals agree.
            "predictions": pairs(guessed).with_columns(
                score=(np.floor(scores.ravel().clip(0.01, 0.98) * 100) * 10 + 5) / 1000
            ),
        }
        for name, table in tables.items():
            table.write_parquet(folder / f"{name}.parquet")
        for name, file in {
            "information": "ia.tsv",
            "truth": "truth.tsv",
            "predictions": "submissions/model.tsv",
        }.items():
            tables[name].write_csv(folder / file, separator="\t", include_header=False)


PLANTED = {"b": 1, "d": 2, "f": 3}


def sliced_table(rows, seed=0, rate=0.6, is_correlated=False, columns=8):
    """Columns of 2 to 12 values. A model errs at 0.1, but at `rate` in the planted slice."""
    random, sizes = np.random.default_rng(seed), (2, 3, 4, 5, 6, 8, 10, 12)
    by = {"abcdefghijklmnop"[i]: random.integers(0, sizes[i % 8], rows) for i in range(columns)}
    for copy, original in ("cb", "ed", "gf") * is_correlated:
        by[copy] = np.where(random.random(rows) < 0.8, by[original], by[copy])
    is_planted = np.all([by[name] == value for name, value in PLANTED.items()], axis=0)
    truth = random.integers(0, 2, rows)
    wrong = {"prediction": np.where(is_planted, rate, 0.1), "old": 0.1}
    calls = {name: truth ^ (random.random(rows) < rate) for name, rate in wrong.items()}
    return pl.DataFrame({**by, "truth": truth, **calls})
