"""From paths, globs, folders and URLs to a list of data files, each of them once."""

import glob
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias
from urllib.parse import unquote

from pyarrow import fs

from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import ARCHIVE, READING_ERRORS, DataFile, blaming, split_name
from loc_metrics.sources.stores import (
    StorageOptions,
    delta_options,
    open_store,
    store_arguments,
    without_keys,
)

Path: TypeAlias = str | os.PathLike[str]

NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
HIDDEN_FOLDER = re.compile(r"(^|/)[_.][^/=]*(/|$)")
WRITERS_FOLDER = re.compile(r"(^|/)(_temporary|_spark_metadata|\.(spark|hive)-staging[^/]*)(/|$)")
LOCAL = fs.LocalFileSystem()
LOGGED_TABLES = {
    "a Delta table": "Pass the table's own folder, {root}.",
    "an Iceberg table": "Pass pl.scan_iceberg(...) of the table at {root}, or export it.",
    "a Hudi table": "Pass a frame of the table at {root}, as the hudi package reads it.",
}


def find_files(paths: Sequence[Path], storage_options: StorageOptions | None) -> list[DataFile]:
    names = [os.fspath(path) for path in paths]
    # A shell's `folder/*` names the side files too.
    if len(names) > 1:
        names = [name for name in names if not WRITERS_FOLDER.search(name)]
    stores: dict[str, fs.FileSystem] = {}
    files = []
    for name in names:
        try:
            found = _find(name, storage_options, stores)
        except READING_ERRORS as error:
            raise InputError(f"{without_keys(name)}: {error}") from None
        if not found:
            raise InputError(
                f"{without_keys(name)}: no data file is there. Check the path or the pattern."
            )
        files += found
    if len(files) > 1:
        files = [file for file in files if file.is_from_listing or not _is_side_file(file.path)]
    if not files:
        raise InputError("No data file was given.")
    if len(files) > 1 or files[0].is_from_listing:
        _refuse_logged_tables(files)
    return _with_shared_outer([member for file in _each_once(files) for member in _members(file)])


def _find(
    name: str, options: StorageOptions | None, stores: dict[str, fs.FileSystem]
) -> list[DataFile]:
    if name.startswith("file://"):
        name = unquote(name.removeprefix("file://").removeprefix("localhost"))
    scheme, is_url, location = without_keys(name).partition("://")
    if not is_url:
        return _expand(DataFile(LOCAL, os.path.expanduser(name), 0), {})
    arguments, bucket = store_arguments(name, options), location.partition("/")[0]
    if (store := name.partition(location)[0] + bucket) not in stores:
        stores[store] = open_store(scheme, bucket, arguments)
    given = DataFile(stores[store], location.rstrip("/"), 0, scheme)
    return _expand(given, delta_options(arguments))


def _expand(given: DataFile, for_delta: dict[str, str]) -> list[DataFile]:
    filesystem, location = given.filesystem, given.path

    def file_at(path: str, size: int, root: str) -> DataFile:
        partitions = _partitions(path.rpartition("/")[0])
        outer = frozenset(partitions.keys() - _partitions(path[len(root) :].rpartition("/")[0]))
        return given._replace(
            path=path, size=size, is_from_listing=path != root, partitions=partitions, outer=outer
        )

    named = filesystem.get_file_info(location)
    if named.is_file:
        return [file_at(location, named.size, location)]
    if _is_folder(named):
        if _is_folder(filesystem.get_file_info(f"{location}/_delta_log")):
            table = location.rstrip("/")
            return [file_at(table, 1, table)._replace(delta_options=for_delta)]
        root, found = location, _below(filesystem, location)
    else:
        root = os.path.dirname(re.split(r"[*?\[]", location)[0])
        found = _matching(filesystem, root, location) if glob.has_magic(location) else []
    sizes = {info.path: info.size or 0 for info in found if not _is_folder(info)}
    return [
        file_at(path, sizes[path], root)
        for path in sorted(sizes)
        if not _is_hidden(path[len(root) :])
    ]


def _partitions(folder: str) -> dict[str, str | None]:
    parts = (part.partition("=") for part in folder.split("/")) if "=" in folder else ()
    return {
        unquote(name): None if value in NULL_PARTITIONS else unquote(value)
        for name, equals, value in parts
        if name and equals
    }


def _with_shared_outer(files: list[DataFile]) -> list[DataFile]:
    """A folder that tells the files apart is a partition, even if the shell spelt it out."""
    outer = frozenset(
        name
        for name in files[0].outer
        if all(name in f.outer and f.partitions[name] == files[0].partitions[name] for f in files)
    )
    return [file if file.outer == outer else file._replace(outer=outer) for file in files]


def _each_once(files: list[DataFile]) -> list[DataFile]:
    """Without second mentions, and links to files that are there themselves.

    Two links to a file elsewhere both stay: caches store equal files once.
    """
    folders = {os.path.dirname(file.path) for file in files if not file.scheme}
    real = {folder: os.path.realpath(folder) for folder in folders}
    once: dict[str, DataFile] = {}
    for file in files:
        folder, name = os.path.split(file.path)
        place = file.name if file.scheme else os.path.join(real[folder], name)
        if place not in once or place == os.path.abspath(file.path):
            once[place] = file
    return [
        file
        for place, file in once.items()
        if not (os.path.islink(place) and os.path.realpath(place) in once)
    ]


def _members(file: DataFile) -> list[DataFile]:
    """An archive is read like a folder."""
    if not file.path.lower().endswith(ARCHIVE):
        return [file]
    with blaming(file), file.seekable() as stored, zipfile.ZipFile(stored) as archive:
        entries = [e for e in archive.infolist() if not (e.is_dir() or _is_hidden(e.filename))]
        if not entries:
            raise InputError("no data file is in the archive.")
        methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2)
        if any(entry.flag_bits & 1 or entry.compress_type not in methods for entry in entries):
            raise InputError("the archive has a password or a rare compression. Unpack it first.")
    return [
        file._replace(
            member=entry.filename,
            size=entry.file_size,
            is_from_listing=True,
            partitions={**file.partitions, **_partitions(entry.filename.rpartition("/")[0])},
        )
        for entry in sorted(entries, key=lambda entry: entry.filename)
    ]


def _refuse_logged_tables(files: list[DataFile]) -> None:
    """Such tables keep the files of deleted and overwritten rows, and only a log tells which."""
    seen: set[str] = set()
    for file in files:
        for folder in _folders_above(file) if file.format == "parquet" else ():
            if folder in seen:
                break
            seen.add(folder)
            # A store would take a request for each partition.
            is_skipped = file.scheme and "=" in folder.rpartition("/")[2]
            if kind := None if is_skipped else _logged_table(file.filesystem, folder):
                root = file._replace(path=folder).name
                raise InputError(
                    f"{file.name} is part of {kind}, whose files may hold rows that are gone. "
                    + LOGGED_TABLES[kind].format(root=root)
                )


def _folders_above(file: DataFile) -> Iterator[str]:
    path = file.path if file.scheme else os.path.abspath(file.path)
    while (folder := os.path.dirname(path)) not in ("", path):
        yield (path := folder)


def _logged_table(filesystem: fs.FileSystem, folder: str) -> str | None:
    # The folders above the data may be closed to the user.
    with suppress(OSError):
        marks = [f"{folder}/{name}" for name in ("_delta_log", ".hoodie", "metadata")]
        is_delta, is_hudi, has_metadata = map(_is_folder, filesystem.get_file_info(marks))
        if is_delta or is_hudi:
            return "a Delta table" if is_delta else "a Hudi table"
        logs = filesystem.get_file_info(fs.FileSelector(marks[2])) if has_metadata else ()
        if any(".metadata.json" in log.base_name for log in logs):
            return "an Iceberg table"
    return None


def _is_folder(info: fs.FileInfo) -> bool:
    return not info.is_file and info.type == fs.FileType.Directory


def _below(filesystem: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    if filesystem is LOCAL:
        # Arrow's own listing leaves out a broken link, which may have been data.
        walk = os.walk(folder, onerror=_stop, followlinks=True)
        return list(
            LOCAL.get_file_info([os.path.join(at, n) for at, _, names in walk for n in names])
        )
    selector = fs.FileSelector(folder, recursive=True, allow_not_found=True)
    return list(filesystem.get_file_info(selector))


def _stop(error: OSError) -> None:
    raise error


def _matching(filesystem: fs.FileSystem, root: str, pattern: str) -> list[fs.FileInfo]:
    """The files that match, and those in the folders that do."""
    if filesystem is LOCAL:
        matches = LOCAL.get_file_info(glob.glob(pattern, recursive=True))
        folders = filter(_is_folder, matches)
        return [*matches, *(info for folder in folders for info in _below(LOCAL, folder.path))]
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*\*|\*|\?|\[[^]]+])", pattern)
    regex = "".join(
        wildcards.get(part, part.replace("[!", "[^")) if position % 2 else re.escape(part)
        for position, part in enumerate(parts)
    )
    return [info for info in _below(filesystem, root) if re.fullmatch(f"{regex}(/.*)?", info.path)]


def _is_hidden(relative: str) -> bool:
    return _is_side_file(relative) or bool(HIDDEN_FOLDER.search(relative.rpartition("/")[0]))


def _is_side_file(path: str) -> bool:
    """Markers, checksums and metadata that writers leave beside the data."""
    name = path.rpartition("/")[2]
    if name.startswith("_"):
        return not split_name(name)[1]
    return name.startswith((".", "~$")) or name.endswith((".crc", "_$folder$"))
