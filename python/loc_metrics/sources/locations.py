"""From paths, globs, folders and URLs to a list of data files."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from loc_metrics.errors import InputError

Path: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any]

FORMATS = {
    "parquet": ("parquet", "parq", "pq"),
    "delimited": ("csv", "tsv", "tab", "txt"),
    "json": ("jsonl", "ndjson", "json"),
}
DATA_ENDING = re.compile(rf"\.({'|'.join(sum(FORMATS.values(), ()))})(\.gz)?$", re.IGNORECASE)
FORMAT_OF_ENDING = {ending: name for name, endings in FORMATS.items() for ending in endings}
NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
# Polars' and fsspec's names for the arguments of PyArrow's S3FileSystem.
S3_ARGUMENTS = {
    "endpoint_url": "endpoint_override",
    "endpoint": "endpoint_override",
    "access_key_id": "access_key",
    "key": "access_key",
    "secret_access_key": "secret_key",
    "secret": "secret_key",
    "token": "session_token",
}
HIDDEN_FOLDER = re.compile(r"(^|/)[_.][^/=]*(/|$)")
LOCAL = fs.LocalFileSystem()


class DataFile(NamedTuple):
    filesystem: fs.FileSystem
    path: str
    size: int
    scheme: str = ""
    is_from_listing: bool = False

    @property
    def name(self) -> str:
        return f"{self.scheme}://{self.path}" if self.scheme else self.path

    @property
    def format(self) -> str:
        """Warehouses write Parquet without an ending, so that is the default."""
        ending = self.path.lower().removesuffix(".gz").rpartition(".")[2]
        return FORMAT_OF_ENDING.get(ending, "parquet")

    @property
    def partitions(self) -> dict[str, str | None]:
        """The Hive partition columns, from folders named `column=value`."""
        if "=" not in self.path:
            return {}
        folders = (folder.partition("=") for folder in re.split(r"[/\\]", self.path)[:-1])
        return {
            unquote(name): None if value in NULL_PARTITIONS else unquote(value)
            for name, equals, value in folders
            if name and equals
        }

    @property
    def is_gzipped(self) -> bool:
        return self.path.lower().endswith(".gz")

    def open_stream(self) -> pa.NativeFile:
        compression = "gzip" if self.is_gzipped else None
        return self.filesystem.open_input_stream(self.path, compression=compression)


def find_files(paths: Sequence[Path], storage_options: StorageOptions | None) -> list[DataFile]:
    stores: dict[str, fs.FileSystem] = {}
    files = []
    for path in [os.fspath(path) for path in paths]:
        scheme, is_url, location = path.removeprefix("file://").rpartition("://")
        try:
            if is_url:
                bucket = f"{scheme}://{location.partition('/')[0]}"
                if bucket not in stores:
                    stores[bucket] = _open_store(scheme, bucket, storage_options)
                found = _expand(stores[bucket], location.rstrip("/"), scheme)
            else:
                found = _expand(LOCAL, os.path.expanduser(location), "")
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{path}: {error}") from None
        if not found:
            raise InputError(f"{path}: no data file is there. Check the path or the pattern.")
        files += found
    # A shell's `folder/*` names the side files too.
    if len(files) > 1:
        files = [
            file
            for file in files
            if file.is_from_listing or not _is_side_file(os.path.basename(file.path))
        ]
    if not files:
        raise InputError("No data file was given.")
    return files


def _open_store(scheme: str, bucket: str, options: StorageOptions | None) -> fs.FileSystem:
    if not options:
        return fs.FileSystem.from_uri(bucket)[0]
    if scheme not in ("s3", "gs", "gcs"):
        raise InputError(f"storage_options= serves s3:// and gs:// URLs, not {scheme}://.")
    try:
        if scheme != "s3":
            return fs.GcsFileSystem(**options)
        names = [name.removeprefix("aws_") for name in options]
        arguments = [S3_ARGUMENTS.get(name, name) for name in names]
        return fs.S3FileSystem(**dict(zip(arguments, options.values(), strict=True)))
    except (TypeError, ValueError) as error:
        raise InputError(f"storage_options= was not accepted: {error}") from None


def _expand(filesystem: fs.FileSystem, location: str, scheme: str) -> list[DataFile]:
    named = filesystem.get_file_info(location)
    if named.is_file:
        return [DataFile(filesystem, location, named.size, scheme)]
    if _is_folder(named):
        root, found = location, _below(filesystem, location)
    else:
        root = os.path.dirname(re.split(r"[*?\[]", location)[0])
        found = _matching(filesystem, root, location) if glob.has_magic(location) else []
    sizes = {info.path: info.size or 0 for info in found if not _is_folder(info)}
    return [
        DataFile(filesystem, path, sizes[path], scheme, True)
        for path in sorted(sizes)
        if not _is_hidden(path[len(root) :])
    ]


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
    pieces = re.split(r"(\*\*/|\*\*|\*|\?|\[[^]]+])", pattern)
    regex = "".join(
        wildcards.get(piece, piece.replace("[!", "[^")) if position % 2 else re.escape(piece)
        for position, piece in enumerate(pieces)
    )
    return [info for info in _below(filesystem, root) if re.fullmatch(f"{regex}(/.*)?", info.path)]


def _is_hidden(relative: str) -> bool:
    folders, _, name = relative.rpartition("/")
    return _is_side_file(name) or bool(folders and HIDDEN_FOLDER.search(folders))


def _is_side_file(name: str) -> bool:
    """Markers, checksums and metadata that writers leave beside the data."""
    if name.startswith("_"):
        return not DATA_ENDING.search(name)
    return name.startswith(".") or name.endswith((".crc", "_$folder$"))
