"""One file of data: what its name says about it, and how to open it."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

from loc_metrics.errors import InputError

# The ontology functions take a file with none of these, unless it is Parquet, as their own text.
ENDINGS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".xlsx", ".xlsm"), "excel"),
}
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
ARCHIVE = ".zip"
READING_ERRORS = (
    OSError,
    EOFError,
    UnicodeError,
    pa.ArrowException,
    zipfile.BadZipFile,
    NotImplementedError,
    zlib.error,
)


class DeltaSnapshot(NamedTuple):
    """How to open a Delta table: at which version, and `where` for the partitions to read."""

    options: Mapping[str, str]
    version: int | None = None
    where: str | None = None


class DataFile(NamedTuple):
    """A file, a member of the ZIP archive at `path`, or the folder of a Delta table.

    `partitions` are the columns that folders named `column=value` give. Those in `outer` are
    around the whole input, and give way to a stored column of their name. `given_ending` comes
    from `format=`, and outranks the name's. `title` is the file's value in `file_column=`.
    """

    filesystem: fs.FileSystem
    path: str
    size: int
    scheme: str = ""
    is_from_listing: bool = False
    partitions: Mapping[str, str | None] = {}
    outer: frozenset[str] = frozenset()
    member: str = ""
    delta: DeltaSnapshot | None = None
    given_ending: str = ""
    title: str = ""

    @property
    def location(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    @property
    def name(self) -> str:
        return f"{self.scheme}://{self.location}" if self.scheme else self.location

    @property
    def ending(self) -> str:
        return self.given_ending or split_name(self.location)[1]

    @property
    def format(self) -> str:
        """Warehouses write Parquet without an ending, so that is the default."""
        return "delta" if self.delta else ENDINGS.get(self.ending, "parquet")

    @contextmanager
    def stream(self) -> Iterator[pa.NativeFile]:
        """The bytes from first to last, decompressed."""
        with self.seekable() as stored:
            compression = COMPRESSIONS.get(split_name(self.location)[2])
            yield pa.CompressedInputStream(stored, compression) if compression else stored

    @contextmanager
    def seekable(self) -> Iterator[pa.NativeFile]:
        """The bytes as they are stored."""
        with self.filesystem.open_input_file(self.path) as stored:
            if not self.member:
                yield stored
                return
            with zipfile.ZipFile(stored) as archive, archive.open(self.member) as member:
                yield pa.PythonFile(member, "r")

    def version(self) -> object:
        """Something that changes when the file is written again."""
        if self.scheme:
            info = self.filesystem.get_file_info(self.path)
            return info.size, info.mtime_ns
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def split_name(path: str) -> tuple[str, str, str]:
    """The stem, the ending of a format and that of a compression. Others stay in the stem."""
    stem, compression = os.path.splitext(path)
    if compression.lower() not in COMPRESSIONS:
        stem, compression = path, ""
    start, ending = os.path.splitext(stem)
    if ending.lower() not in ENDINGS:
        start, ending = stem, ""
    return start, ending.lower(), compression.lower()


def titles(files: Sequence[DataFile], keeps_folders: bool = False) -> list[str]:
    """The files' names without endings. Folders, and then endings, are added to tell them apart."""
    paths = [os.path.abspath(file.location) for file in files]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = [PurePath(path).relative_to(root).as_posix() for path in paths]
    stems = [split_name(name)[0] for name in names]
    choices = [stems] if keeps_folders else ([stem.rpartition("/")[2] for stem in stems], stems)
    return next((choice for choice in choices if len(set(choice)) == len(files)), names)


@contextmanager
def blaming(file: DataFile) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one message that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file.name}: {str(error).removeprefix(f'{file.name}: ')}") from None
    except UnicodeError:
        raise InputError(
            f"{file.name}: the text is not in the expected encoding (UTF-8 by default). "
            "Name the right one, such as cp1252 or utf-16, with encoding=."
        ) from None
    except READING_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file.name}: the file is damaged or cannot be read: {reason}") from None
