"""Public readers of the field's files, plain or compressed."""

from collections.abc import Collection, Sequence

import polars as pl

from loc_metrics.ontology.inputs import load_annotations, load_information, load_obo
from loc_metrics.ontology.layouts import PLAIN
from loc_metrics.ontology.submissions import Submission, over_submissions
from loc_metrics.ontology.vocabulary import build_vocabulary
from loc_metrics.sources import StorageOptions, files
from loc_metrics.sources.locations import Path


def read_obo(
    path: Path, *, encoding: str | None = None, storage_options: StorageOptions | None = None
) -> pl.DataFrame:
    """An OBO file as `term, parent, namespace, live_term, name`, with a row per edge.

    The edges are `is_a` and `part_of` within one namespace. A root has a null parent. So has a
    retired id, whose `live_term` comes from `alt_id` or `replaced_by`, or is null. A cycle is
    refused.

    Args:
        path: The file or URL.
        encoding: That of the text, if it is not UTF-8.
        storage_options: Arguments for PyArrow's S3 or GCS file system.

    >>> _ = open("go.obo", "w").write("[Term]\\nid: A\\n\\n[Term]\\nid: B\\nis_a: A ! root\\n")
    >>> read_obo("go.obo").select("term", "parent").rows()
    [('A', None), ('B', 'A')]
    """
    ontology = load_obo(files(path, encoding=encoding, storage_options=storage_options))
    build_vocabulary(ontology)
    return ontology


def read_annotations(
    path: Path | Sequence[Path],
    *,
    evidence: str | Collection[str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame:
    """Two-column text or GAF as distinct pairs of `protein, term`.

    From GAF, NOT rows are dropped, and only experimental evidence is kept, as CAFA does.

    Args:
        path: Files, folders, globs or URLs.
        evidence: The evidence codes to keep from GAF, or "all".
        separator: The character between the columns, if it is not a tab or a space.
        encoding: That of the text, if it is not UTF-8.
        storage_options: Arguments for PyArrow's S3 or GCS file system.

    >>> _ = open("truth.tsv", "w").write("P\\tGO:1\\n")
    >>> read_annotations("truth.tsv").rows()
    [('P', 'GO:1')]
    """
    source = files(path, separator=separator, encoding=encoding, storage_options=storage_options)
    pairs = load_annotations(source, evidence=evidence).sort(pl.all())
    return pairs.filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))


def read_predictions(
    path: Path | Sequence[Path],
    *,
    separator: str | None = None,
    encoding: str | None = None,
    decimal_comma: bool = False,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame:
    """CAFA submissions, with or without their header lines, as `protein, term, score`.

    A folder, a glob or a list gives a `model` column with each file's name. Files that declare
    the same author and model are one model, such as `Team_1`, unless they score a pair in common.

    Args:
        path: Files, folders, globs, ZIP archives or URLs.
        separator: The character between the columns, if it is not a tab or a space.
        encoding: That of the text, if it is not UTF-8.
        decimal_comma: Numbers are written like 0,5.
        storage_options: Arguments for PyArrow's S3 or GCS file system.

    >>> _ = open("team.txt", "w").write("AUTHOR Team\\nP GO:1 0.80\\nEND\\n")
    >>> read_predictions("team.txt").rows()
    [('P', 'GO:1', 0.8)]
    """

    def stack(submissions: list[Submission]) -> pl.DataFrame:
        return pl.concat(each.beside(rows) for each in submissions for rows in each.blocks())

    source = files(
        path,
        separator=separator,
        encoding=encoding,
        decimal_comma=decimal_comma,
        storage_options=storage_options,
    )
    return over_submissions(source, PLAIN, (), stack, lambda groups: groups).lazy().collect()


def read_information(
    path: Path,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    decimal_comma: bool = False,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame:
    """Two-column text as `term, information`.

    Args:
        path: The file or URL.
        separator: The character between the columns, if it is not a tab or a space.
        encoding: That of the text, if it is not UTF-8.
        decimal_comma: Numbers are written like 0,5.
        storage_options: Arguments for PyArrow's S3 or GCS file system.

    >>> _ = open("ia.tsv", "w").write("GO:1\\t2.5\\n")
    >>> read_information("ia.tsv").rows()
    [('GO:1', 2.5)]
    """
    return load_information(
        files(
            path,
            separator=separator,
            encoding=encoding,
            decimal_comma=decimal_comma,
            storage_options=storage_options,
        )
    )
