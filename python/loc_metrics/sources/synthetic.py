"""A synthetic table of localisation predictions, for trying things out."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from loc_metrics.core.seeds import Seeds
from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import require_size

PREVALENCES = {
    "Cytoplasm": 0.30,
    "Nucleus": 0.28,
    "Membrane": 0.16,
    "Extracellular": 0.12,
    "Mitochondrion": 0.10,
    "Peroxisome": 0.04,
}
SKILLS = {"baseline": 1.2, "ngram": 1.9, "transformer": 2.3}
BATCH_PROTEINS = 1 << 16
MOST_ROWS = 10**11


def example(rows: int = 30_000, seed: int = 0) -> pl.DataFrame:
    """Synthetic predictions of three models for the same proteins, with a score for each location.

    `score` is that of the predicted location. 2% of the proteins are unannotated, and a model
    abstains when its best score is below 0.3.

    Args:
        rows: How many rows; each protein has one for each model.
        seed: For another table.

    >>> example(6).columns[:5]
    ['model', 'protein', 'truth', 'prediction', 'score']
    """
    return pl.concat(example_batches(rows, seed))


def example_batches(rows: int, seed: int) -> Iterator[pl.DataFrame]:
    require_size("rows", rows, MOST_ROWS)
    seeds, step = Seeds(seed), BATCH_PROTEINS * len(SKILLS)

    def batch(start: int) -> pl.DataFrame:
        return _predictions(seeds.generator(start), start // len(SKILLS), min(step, rows - start))

    return run_tasks(batch, range(0, rows, step))


def _predictions(generator: np.random.Generator, first_protein: int, rows: int) -> pl.DataFrame:
    protein, model = np.divmod(np.arange(rows), len(SKILLS))
    proteins, prevalences = protein[-1] + 1, np.array(list(PREVALENCES.values()))
    truth = generator.choice(len(PREVALENCES), proteins, p=prevalences)[protein]
    is_annotated = (generator.random(proteins) >= 0.02)[protein]
    # Part of the noise belongs to the protein, so the models find the same ones hard.
    evidence = 0.7 * generator.standard_normal((len(PREVALENCES), proteins), np.float32)[:, protein]
    evidence += 0.7 * generator.standard_normal((len(PREVALENCES), rows), np.float32)
    evidence += 0.5 * np.log(prevalences, dtype=np.float32)[:, None]
    evidence[truth, np.arange(rows)] += np.array(list(SKILLS.values()))[model]
    scores = np.exp(1.5 * evidence)
    scores /= scores.sum(axis=0)
    best, locations = scores.max(axis=0), pl.Series([*PREVALENCES, None])
    return pl.DataFrame(
        {
            "model": pl.Series(list(SKILLS)).gather(model),
            "protein": protein + first_protein,
            "truth": locations.gather(np.where(is_annotated, truth, -1)),
            "prediction": locations.gather(np.where(best >= 0.3, scores.argmax(axis=0), -1)),
            "score": best,
            **dict(zip(PREVALENCES, scores, strict=True)),
        }
    )
