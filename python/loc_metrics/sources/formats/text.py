"""Text files as UTF-8, in batches of whole lines."""

import codecs
from collections.abc import Iterator

import pyarrow as pa

from loc_metrics.errors import InputError
from loc_metrics.sources.data_file import DataFile

BATCH_BYTES = 1 << 21
LONGEST_RECORD_BYTES = 1 << 26


def read_lines(file: DataFile, encoding: str | None) -> Iterator[bytes]:
    """At least one batch. A BOM is dropped, and line ends stay as they are."""
    with file.stream() as stored:
        stream = pa.transcoding_input_stream(stored, encoding, "utf-8") if encoding else stored
        read = stream.read(BATCH_BYTES).removeprefix(codecs.BOM_UTF8)
        if b"\0" in read[:100]:
            raise UnicodeError
        rest = b""
        while following := stream.read(BATCH_BYTES):
            if end := read.rfind(b"\n") + 1 or read.rfind(b"\r", 0, -1) + 1:
                yield b"".join([rest, memoryview(read)[:end]])
                rest = b""
            rest, read = rest + read[end:], following
            if len(rest) > LONGEST_RECORD_BYTES:
                raise InputError(f"A line is longer than {LONGEST_RECORD_BYTES >> 20} MB.")
        yield rest + read


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + (b"\r" in text and text.count(b"\r") - text.count(b"\r\n"))


def require_utf8(text: bytes) -> None:
    if not text.isascii():
        text.decode()
