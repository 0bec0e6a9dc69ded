"""Text files as UTF-8, in batches of whole lines."""

import codecs
from collections.abc import Iterator

import pyarrow as pa

from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import DataFile

BATCH_BYTES = 1 << 21
LONGEST_RECORD_BYTES = 1 << 26


def read_chunks(file: DataFile, encoding: str | None) -> Iterator[bytes]:
    """At least one chunk, which may end anywhere. A BOM is dropped."""
    with file.stream() as stored:
        stream = pa.transcoding_input_stream(stored, encoding, "utf-8") if encoding else stored
        first = stream.read(BATCH_BYTES).removeprefix(codecs.BOM_UTF8)
        if b"\0" in first[:100]:
            raise UnicodeError
        yield first
        yield from iter(lambda: stream.read(BATCH_BYTES), b"")


def read_lines(file: DataFile, encoding: str | None) -> Iterator[bytes]:
    return whole_lines(read_chunks(file, encoding))


def whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """At least one batch. Line ends stay as they are."""
    rest, chunk = b"", next(chunks)
    for following in chunks:
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield b"".join([rest, memoryview(chunk)[:end]])
            rest = b""
        rest, chunk = rest + chunk[end:], following
        require_short_record(rest)
    yield rest + chunk


def require_short_record(text: bytes) -> None:
    if len(text) > LONGEST_RECORD_BYTES:
        raise InputError(f"A line or record is longer than {LONGEST_RECORD_BYTES >> 20} MB.")


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (b"\r" in text and text.count(b"\r") - text.count(b"\r\n"))


def require_utf8(text: bytes) -> None:
    if not text.isascii():
        text.decode()
