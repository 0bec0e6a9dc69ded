"""From paths, globs, folders and URLs to a list of data files, each of them once.

Paths are held with forward slashes on every system, as object stores and archives have them.
"""

import glob
import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import PurePath
from typing import TypeAlias
from urllib.parse import unquote

from pyarrow import fs

from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import (
    ARCHIVE,
    READING_ERRORS,
    DataFile,
    DeltaSnapshot,
    blaming,
    split_name,
)
from loc_metrics.sources.formats.delta import at_latest_version
from loc_metrics.sources.stores import (
    StorageOptions,
    delta_options,
    open_store,
    store_arguments,
    without_keys,
)
from loc_metrics.sources.table_logs import DELTA_LOG, TableLogs, is_folder, logs_among

Path: TypeAlias = str | os.PathLike[str]

NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
HIDDEN_FOLDER = re.compile(r"(^|/)[_.][^/=]*(/|$)")
WRITERS_FOLDER = re.compile(r"(^|/)(_temporary|_spark_metadata|\.(spark|hive)-staging[^/]*)(/|$)")
DOCUMENT = re.compile(r"(?i)(readme|licen[cs]e)(\.txt)?|.*\.(md|rst)")
LOCAL = fs.LocalFileSystem()


def find_files(paths: Sequence[Path], storage_options: StorageOptions | None) -> list[DataFile]:
    names = [_with_slashes(os.fspath(path)) for path in paths]
    # A shell's `folder/*` names the side files too.
    if len(names) > 1:
        names = [name for name in names if not WRITERS_FOLDER.search(name)]
    stores: dict[str, fs.FileSystem] = {}
    logs, files = TableLogs(), []
    for name in names:
        try:
            found = _expand(*_located(name, storage_options, stores), logs)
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
        files = logs.live_files(files)
    return _with_shared_outer([member for file in _each_once(files) for member in _members(file)])


def _with_slashes(name: str) -> str:
    if name.startswith("file://"):
        # It is slow to import, and seldom needed.
        from urllib.request import url2pathname

        name = url2pathname(name.removeprefix("file://").removeprefix("localhost"))
    # An empty name, as from a shell variable that is not set, must not become the working folder.
    return name if "://" in name or not name else PurePath(os.path.expanduser(name)).as_posix()


def _located(
    name: str, options: StorageOptions | None, stores: dict[str, fs.FileSystem]
) -> tuple[DataFile, DeltaSnapshot]:
    """The name on its file system, and how to open a Delta table there."""
    scheme, is_url, location = without_keys(name).partition("://")
    if not is_url:
        return DataFile(LOCAL, name, 0), DeltaSnapshot({})
    arguments, bucket = store_arguments(name, options), location.partition("/")[0]
    if (store := name.partition(location)[0] + bucket) not in stores:
        stores[store] = open_store(scheme, bucket, arguments)
    given = DataFile(stores[store], location.rstrip("/"), 0, scheme)
    return given, DeltaSnapshot(delta_options(arguments))


def _expand(given: DataFile, delta: DeltaSnapshot, logs: TableLogs) -> list[DataFile]:
    filesystem, location = given.filesystem, given.path
    named = filesystem.get_file_info(location)
    if named.is_file:
        return [_file_at(given, location, named.size, location)]
    if is_folder(named) and is_folder(filesystem.get_file_info(f"{location}/{DELTA_LOG}")):
        partitions = _partitions(location)
        table = given._replace(size=1, partitions=partitions, outer=frozenset(partitions))
        return [at_latest_version(table._replace(delta=delta))]
    if is_folder(named):
        root, listing = location, _below(filesystem, location)
    elif glob.has_magic(location):
        root = re.split(r"[*?\[]", location)[0].rpartition("/")[0]
        listing = _matching_locally(location) if filesystem is LOCAL else _below(filesystem, root)
    else:
        return []
    sizes = {info.path: info.size or 0 for info in listing if not is_folder(info)}
    if given.scheme:
        logs.add_listing(given.scheme, root, list(sizes))
        pattern = re.escape(location) if is_folder(named) else _glob_as_regex(location)
        sizes = {path: sizes[path] for path in filter(re.compile(f"{pattern}(/|$)").match, sizes)}
    return [
        _file_at(given, path, sizes[path], root)
        for path in sorted(sizes)
        if not _is_hidden(path.removeprefix(f"{root}/"))
    ]


def _file_at(given: DataFile, path: str, size: int, root: str) -> DataFile:
    """`root` is as much of the path as the user spelt out."""
    if given.scheme and "//" in path:
        raise InputError(
            f"{given.scheme}://{path}: a key with two slashes in a row cannot be opened. "
            "Copy the object to a key without them."
        )
    partitions = _partitions(path.rpartition("/")[0])
    outer = frozenset(partitions.keys() - _partitions(path.removeprefix(root).rpartition("/")[0]))
    return given._replace(
        path=path, size=size, is_from_listing=path != root, partitions=partitions, outer=outer
    )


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
        if logs := logs_among(archive.namelist()):
            raise InputError(
                f"the archive holds {min(logs.values())}, whose files may hold rows that are "
                "gone. Unpack it first."
            )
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


def _below(filesystem: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    if filesystem is LOCAL:
        # Arrow's own listing leaves out a broken link, which may have been data.
        tree = os.walk(folder, onerror=_stop, followlinks=True)
        paths = [PurePath(at, name).as_posix() for at, _, names in tree for name in names]
        return list(LOCAL.get_file_info(paths))
    selector = fs.FileSelector(folder, recursive=True, allow_not_found=True)
    return list(filesystem.get_file_info(selector))


def _stop(error: OSError) -> None:
    raise error


def _matching_locally(pattern: str) -> list[fs.FileInfo]:
    """The files that match, and those in the folders that do."""
    paths = [PurePath(path).as_posix() for path in glob.glob(pattern, recursive=True)]
    matches = LOCAL.get_file_info(paths)
    folders = filter(is_folder, matches)
    return [*matches, *(info for folder in folders for info in _below(LOCAL, folder.path))]


def _glob_as_regex(pattern: str) -> str:
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translated(part: re.Match[str]) -> str:
        text = part[0]
        return wildcards.get(text, text.replace("[!", "[^")) if part[1] else re.escape(text)

    return re.sub(r"(\*\*/|\*\*|\*|\?|\[[^]]+])|.", translated, pattern)


def _is_hidden(relative: str) -> bool:
    return _is_side_file(relative) or bool(HIDDEN_FOLDER.search(relative.rpartition("/")[0]))


def _is_side_file(path: str) -> bool:
    """Markers, checksums, metadata and documents that are left beside the data."""
    name = path.rpartition("/")[2]
    if name.startswith("_"):
        return not split_name(name)[1]
    is_marker = name.startswith((".", "~$")) or name.endswith((".crc", "_$folder$"))
    return is_marker or bool(DOCUMENT.fullmatch(name))
