"""What the headers and footers of some files say about their columns, before any is counted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from loc_metrics.core.arrays import is_text
from loc_metrics.core.threads import run_tasks
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.sources import saved, spelling
from loc_metrics.sources.data_file import DataFile, blaming
from loc_metrics.sources.formats import FORMATS
from loc_metrics.sources.formats.base import Request
from loc_metrics.sources.formats.delimited import Delimited
from loc_metrics.sources.formats.layout import Header

# Of the markers, these are also the names of classes, such as North America.
WORDS = ("NA", "None")


@dataclass(frozen=True)
class Headings:
    """The request's columns are those expected, which help to find the header of a text file."""

    files: list[DataFile]
    request: Request
    file_column: str | None = None

    @cached_property
    def stored(self) -> dict[str, pa.DataType]:
        """The first file's columns, and those that its writer may have left out."""
        types: dict[str, pa.DataType] = {}
        for file in self.files:
            for name, stored in self._types(file).items():
                if pa.types.is_null(types.get(name, pa.null())):
                    types[name] = stored
            wanted = set(self.request.columns) - {self.file_column, *file.partitions}
            if not FORMATS[file.format].omits_nulls or (types and wanted <= set(types)):
                break
        return types

    @cached_property
    def names(self) -> list[str]:
        added = [] if self.file_column is None else [self.file_column]
        return list(dict.fromkeys([*self.stored, *self.files[0].partitions, *added]))

    @cached_property
    def untyped(self) -> set[str]:
        """The expected columns that come as bare text, whose type only their values can tell."""
        untyped = set(self.request.columns) - {self.file_column or ""}
        if not self._text_files:
            partitions = untyped.intersection(self.files[0].partitions)
            return partitions and partitions.difference(self.stored)
        for header in map(self._header, self._text_files):
            if not header.is_saved:
                break
            untyped -= saved.guarded_as_text(header.names, header.sample)
        return untyped

    def declared(self, names: Sequence[str]) -> dict[str, pa.DataType]:
        """Those of these columns to which all the files give one type, before any row is read."""
        forms = [FORMATS[file.format] for file in self.files]
        if not names or any(form.is_spelt or form.omits_nulls for form in forms):
            return {}
        first, *others = run_tasks(self._types, self.files)
        return {
            name: first[name]
            for name in names
            if name in first and all(types.get(name) == first[name] for types in others)
        }

    def from_folders(self, name: str) -> bool:
        """Whether only the folders named `name=value` hold this column."""
        return all(name in file.partitions for file in self.files) and name not in self.stored

    def require_columns(self) -> None:
        """A JSON file may lack a column, but then it must have none that the others lack."""
        files = [file for file in self.files if FORMATS[file.format].omits_nulls]
        if not files:
            return
        fields = [set(types) for types in run_tasks(self._types, files)]
        if not any(fields) and len(files) == len(self.files):
            raise InputError(f"{files[0].name}: The file is empty.")
        for name in self.request.columns:
            others = set().union(*(names for names in fields if name in names))
            for file, names in zip(files, fields, strict=True):
                is_given = name in names or name in file.partitions
                with blaming(file):
                    if name == self.file_column and name in names:
                        raise InputError(f"It has a column {name!r}. Give file_column= a new name.")
                    if not (is_given or name == self.file_column or names <= others):
                        require_columns([name], sorted(names))

    def require_nulls(self) -> None:
        """Under a mistaken name, the values in `nulls=` would be counted as labels."""
        # The command names these three whether or not a function reads them.
        known = {*self.request.columns, "truth", "prediction", "score"}
        for name in self.request.options.nulls.keys() - known:
            if name not in self.names:
                raise InputError(
                    f"nulls= names {name!r}, but the columns are {listed(self.names)}."
                )

    def typed_key(self, name: str, values: pa.Array) -> pa.Array:
        return spelling.infer_key(values, self._markers([name], values))

    def typed_labels(
        self, columns: Sequence[pa.Array], origins: Sequence[Sequence[str]], has_labels: bool
    ) -> list[pa.Array]:
        """The distinct values of label columns, the truth first, in the types they are written in.

        `origins` has the untyped columns that each was read from, if any. Markers such as NA are
        null among numbers, and refused among text unless the user `has_labels`.
        """
        none_is_class = bool(columns) and "None" in spelling.markers_in(columns[0])
        texts = [place for place, column in enumerate(columns) if is_text(column.type)]
        markers = [self._markers(origins[i], columns[i], none_is_class) for i in texts]
        if has_labels and not any(map(spelling.has_more_than_markers, columns)):
            # With nothing else to go by, NA may well be one of the listed classes.
            markers = [[marker for marker in found if marker not in WORDS] for found in markers]
        typed = dict(enumerate(columns))
        # Beside a column that is text by its type, all stay text.
        if all(origins[place] for place in texts):
            inferred = spelling.infer_labels([columns[place] for place in texts], markers)
            typed.update(zip(texts, inferred, strict=True))
        for place, found in zip(texts, markers, strict=True):
            if not has_labels and is_text(typed[place].type):
                self._refuse_markers(origins[place], found)
        return list(typed.values())

    def _markers(
        self, names: Sequence[str], values: pa.Array, none_is_class: bool = False
    ) -> list[str]:
        """The values that may stand for a null in these columns, as far as the files can tell."""
        found = [m for m in spelling.markers_in(values) if not (none_is_class and m == "None")]
        is_kept = any("" in self.request.options.nulls.get(name, ()) for name in names)
        return found if found and names and not is_kept and self._doubtful_file else []

    def _refuse_markers(self, names: Sequence[str], markers: Sequence[str]) -> None:
        nulls = self.request.options.nulls
        if markers and self._doubtful_file and not all(map(nulls.get, names)):
            raise InputError(
                f"{self._doubtful_file.name}: Column {names[0]!r} holds {markers[0]!r}, which may "
                "be a label or a missing value. If it is missing, name it for that column in "
                "lm.files(nulls=). If it is a label, give '' there."
            )

    def refuse_markers(self, labels: Sequence[str], batch: Mapping[str, pa.Array]) -> None:
        """Refuse markers in a batch of label columns."""
        for name in labels if self._text_files else ():
            values = getattr(batch[name], "dictionary", batch[name])
            self._refuse_markers([name], self._markers([name], values, none_is_class=True))

    @cached_property
    def _text_files(self) -> list[DataFile]:
        return [file for file in self.files if FORMATS[file.format].is_spelt]

    @cached_property
    def _doubtful_file(self) -> DataFile | None:
        """The first file whose quotes or origin do not tell a label NA from a missing value."""
        for file in self._text_files:
            header = self._header(file)
            if not (header.is_surely_saved or header.quotes_text):
                return file
        return None

    def _header(self, file: DataFile) -> Header:
        form = FORMATS[file.format]
        assert isinstance(form, Delimited)
        with blaming(file):
            return form.header(file, self.request)

    def _types(self, file: DataFile) -> dict[str, pa.DataType]:
        with blaming(file):
            return {f.name: f.type for f in FORMATS[file.format].schema(file, self.request)}
