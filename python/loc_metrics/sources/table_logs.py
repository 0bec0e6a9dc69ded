"""Folders in which only a log tells which files are live.

Delta, Iceberg and Hudi keep the files of deleted and overwritten rows, and a Spark stream leaves
those of the batches that failed. Read as plain folders, they would give rows that are gone.
"""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePath, PurePosixPath
from urllib.parse import unquote

from pyarrow import fs

from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import DataFile, blaming

DELTA_LOG, STREAM_LOG = "_delta_log", "_spark_metadata"
STREAM = "the output of a Spark stream"
TABLES = {
    DELTA_LOG: "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata": "an Iceberg table",
    STREAM_LOG: STREAM,
}
MENDS = {
    "a Delta table": "Pass the table's own folder, {root}.",
    "a Hudi table": "Pass a frame of the table at {root}, as the hudi package reads it.",
    "an Iceberg table": "Pass pl.scan_iceberg(...) of the table at {root}, or export it.",
}
# Any folder may be called `metadata`, so Iceberg's is known by the files in it.
IN_A_LOG = re.compile(
    rf"(?:^|/)({DELTA_LOG}|\.hoodie|{STREAM_LOG}|metadata(?=/[^/]*\.metadata\.json))/"
)


def is_folder(info: fs.FileInfo) -> bool:
    return not info.is_file and info.type == fs.FileType.Directory


def logs_among(paths: Iterable[str]) -> dict[str, str]:
    """Each folder whose log is among these files, with the sort of table that it holds."""
    matches = filter(None, map(IN_A_LOG.search, paths))
    return {match.string[: match.start()]: TABLES[match[1]] for match in matches}


class TableLogs:
    """Looks for a log once in each folder above the files."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str, str], str | None] = {}

    def add_listing(self, scheme: str, root: str, paths: Sequence[str]) -> None:
        """A store's listing shows the logs, which saves requests for each partition."""
        logs = logs_among(paths)
        for start in {path.rpartition("/")[0] for path in paths}:
            for folder in (PurePosixPath(start), *PurePosixPath(start).parents):
                if folder.is_relative_to(root):
                    self._tables[scheme, str(folder)] = logs.get(str(folder))

    def live_files(self, files: list[DataFile]) -> list[DataFile]:
        """A stream's log is followed. The files of the other tables are refused."""
        starts = [_real_folder(file) for file in files]
        examples = dict(zip(starts, files, strict=True))
        roots = {start: self._root_of(file, start) for start, file in examples.items()}
        committed: dict[str, set[str]] = {}
        live = []
        for file, start in zip(files, starts, strict=True):
            root, table = roots[start]
            if table == STREAM:
                if root not in committed:
                    committed[root] = _committed(file._replace(path=f"{root}/{STREAM_LOG}"))
                if file.path.rpartition("/")[2] not in committed[root]:
                    continue
            elif table and file.format == "parquet":
                raise InputError(
                    f"{file.name} is part of {table}, whose files may hold rows that are gone. "
                    + MENDS[table].format(root=file._replace(path=root).name)
                )
            live.append(file)
        if not live:
            raise InputError(f"{files[0].name}: {STREAM_LOG} has committed none of the files.")
        return live

    def _root_of(self, file: DataFile, start: str) -> tuple[str, str | None]:
        """The nearest folder with a log, and its sort of table."""
        path = PurePath(start if file.scheme else os.path.realpath(start))
        for folder in (above.as_posix() for above in (path, *path.parents) if above.name):
            if (file.scheme, folder) not in self._tables:
                self._tables[file.scheme, folder] = _table_in(file.filesystem, folder)
            if table := self._tables[file.scheme, folder]:
                return folder, table
        return "", None


def _real_folder(file: DataFile) -> str:
    is_link = not file.scheme and os.path.islink(file.path)
    return os.path.dirname(os.path.realpath(file.path) if is_link else file.path)


def _table_in(filesystem: fs.FileSystem, folder: str) -> str | None:
    # The folders above the data may be closed to the user.
    with suppress(OSError):
        for log in filter(is_folder, filesystem.get_file_info([f"{folder}/{n}" for n in TABLES])):
            if log.base_name != "metadata" or logs_among(
                info.path for info in filesystem.get_file_info(fs.FileSelector(log.path))
            ):
                return TABLES[log.base_name]
    return None


def _committed(log: DataFile) -> set[str]:
    """The names of a stream's files. A batch's entry is a version line, then a record a file."""
    names = set()
    with blaming(log):
        for entry in log.filesystem.get_file_info(fs.FileSelector(log.path)):
            if re.fullmatch(r"\d+(\.compact)?", entry.base_name):
                with log._replace(path=entry.path).stream() as stream:
                    lines = stream.read().splitlines()[1:]
                try:
                    names |= {unquote(json.loads(line)["path"].split("/")[-1]) for line in lines}
                except (ValueError, KeyError):
                    raise InputError(f"the log's entry {entry.base_name} is damaged.") from None
    return names
