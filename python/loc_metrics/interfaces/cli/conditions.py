"""The SQL conditions of `--where`, `--having` and `--require`. DuckDB evaluates them."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from operator import not_
from typing import Any

import polars as pl

from loc_metrics.core.series import column, frame_to_arrow
from loc_metrics.errors import InputError, listed, require_columns
from loc_metrics.sources.base import Source
from loc_metrics.sources.data_file import DataFile
from loc_metrics.sources.file_source import FileSource
from loc_metrics.sources.formats import delta
from loc_metrics.sources.reshaped import reshaped
from loc_metrics.sources.spelling import infer_key

# These look beyond one row, and a file is filtered a batch at a time.
OTHER_ROWS = {"SUBQUERY", "WINDOW", "STAR"}


@dataclass(frozen=True)
class Condition:
    """`statement` is DuckDB's parse tree of `SELECT text`. `option` is for messages."""

    option: str
    text: str
    statement: dict[str, Any]

    @classmethod
    def parse(cls, option: str, text: str) -> "Condition":
        statement = json.loads(_call("json_serialize_sql", f"SELECT ({text}\n)"))
        condition = cls(option, text, statement)
        if statement["error"]:
            problem = statement["error_message"]
        elif any(node.get("class") in OTHER_ROWS for node in _nodes(statement)):
            problem = "it may read only the columns of one row, by name"
        else:
            return condition
        raise InputError(f"{option}= takes a SQL condition, not {text!r}: {problem}.")

    @property
    def names(self) -> list[str]:
        """The names in it, as they were typed."""
        return _names_in(self.statement)

    def columns(self, present: Collection[str]) -> list[str]:
        """The columns that it reads. SQL ignores letter case, but an exact match comes first."""
        by_lower_case = {name.lower(): name for name in present}
        found = [
            name if name in present else by_lower_case.get(name.lower()) for name in self.names
        ]
        columns = list(dict.fromkeys(filter(None, found)))
        if len({name.lower() for name in columns}) < len(columns):
            raise InputError(f"SQL cannot tell {listed(columns)} apart. Rename one.")
        return columns

    def holds_for(self, rows: pl.DataFrame) -> pl.Series:
        """For each row, whether it is true. Null is not."""
        import duckdb

        # DuckDB needs a column to count the rows by, and has no 16-bit floats.
        read = rows.select(map(column, self.columns(rows.columns))).cast({pl.Float16: pl.Float32})
        read = read if read.width else pl.DataFrame({"\x1f": pl.repeat(0, rows.height, eager=True)})
        try:
            with _database().cursor() as cursor:
                cursor.register("batch", frame_to_arrow(read))
                found = cursor.sql(f"SELECT ({self.text}\n) FROM batch").to_arrow_table()
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0].partition("Error: ")[2]
            if "Referenced" in reason:
                present = {name.lower() for name in rows.columns}
                require_columns([n for n in self.names if n.lower() not in present], rows.columns)
            raise InputError(f"{self.option}= does not fit the table: {reason}") from None
        truths = pl.Series(found[0])
        if truths.dtype != pl.Boolean:
            raise InputError(
                f"{self.option}= takes a condition that is true or false for a row, such as "
                f"'f1 >= 0.8', not {self.text!r}."
            )
        return truths.fill_null(False)

    def may_hold_for_nulls(self) -> bool:
        with suppress(InputError):
            return bool(self.holds_for(pl.DataFrame({name: [None] for name in self.names})).item())
        return True

    def implied_on(self, present: Collection[str]) -> "Condition | None":
        """What it says about these columns alone, if anything. It holds wherever this one does.

        On `day`, `day = 1 AND score > 0.5` implies `day = 1`, and `day = 1 OR score > 0.5` nothing.
        """
        known = {name.lower() for name in present}

        def implied(node: dict[str, Any]) -> dict[str, Any] | None:
            if node["class"] != "CONJUNCTION":
                names = {name.lower() for name in _names_in(node)}
                return node if names and names <= known else None
            parts = list(filter(None, map(implied, node["children"])))
            if node["type"] == "CONJUNCTION_OR" and len(parts) < len(node["children"]):
                return None
            return {**node, "children": parts} if len(parts) > 1 else next(iter(parts), None)

        (query,) = self.statement["statements"]
        if (part := implied(query["node"]["select_list"][0])) is None:
            return None
        query = {**query, "node": {**query["node"], "select_list": [part]}}
        statement = {**self.statement, "statements": [query]}
        text = _call("json_deserialize_sql", json.dumps(statement)).removeprefix("SELECT ")
        return Condition(self.option, text, statement)


def filtered(
    source: Source,
    condition: Condition,
    expected: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
) -> Source:
    """The rows that meet the condition. It reads the columns in `renamed` under their old names."""
    if isinstance(source, FileSource):
        source = _without_ruled_out_folders(source, condition)
        source = replace(source, files=[_with_delta_partitions(f, condition) for f in source.files])
    source = source.pinned()
    present = source.names(expected)
    stored = {name: (renamed or {}).get(name, name) for name in condition.columns(present)}
    types = source.types(list(stored.values()), expected)
    # A table with no rows shows whether it fits. An aggregate would give a row for none.
    schema = dict.fromkeys(present, pl.Null()) | {name: types[stored[name]] for name in stored}
    try:
        is_aggregate = len(condition.holds_for(pl.DataFrame(schema=schema))) > 0
    except InputError as error:
        raise InputError(f"{error} {source.why_text(list(types))}".strip()) from None
    if is_aggregate:
        raise InputError(f"where= may read only the columns of one row, not {condition.text!r}.")
    if not stored:
        stored = {present[0]: present[0]}
    fields = pl.struct(column(stored[name]).alias(name) for name in stored)
    where = fields.map_batches(partial(_holds, condition), pl.Boolean, is_elementwise=True)
    return reshaped(source, where=where, expected=expected)


def _holds(condition: Condition, rows: pl.Series, **_: Any) -> pl.Series:
    return condition.holds_for(rows.struct.unnest())


def _without_ruled_out_folders(source: FileSource, condition: Condition) -> FileSource:
    """Their files are never opened, but for one if none is left, to give the columns."""
    files, names = list(source.files), condition.columns(source.files[0].partitions)
    if not (implied := condition.implied_on(names)):
        return source
    # The first file is opened, since it may store these columns too and so give their types.
    # One that is likely to be kept goes first.
    texts = pl.DataFrame(
        [pl.Series(n, [f.partitions.get(n) for f in files], pl.String) for n in names]
    )
    with suppress(InputError):
        guess = pl.DataFrame({text.name: infer_key(text.to_arrow()) for text in texts})
        files.insert(0, files.pop(implied.holds_for(guess).arg_max() or 0))
    values = replace(source, files=files, evidence={}).partition_values(names)
    if not (implied := condition.implied_on(values.columns)):
        return source
    is_kept = implied.holds_for(values).to_list()
    is_kept[0] |= not any(is_kept)
    kept, others = compress(files, is_kept), compress(files, map(not_, is_kept))
    return replace(source, files=list(kept), ruled_out=list(others))


def _with_delta_partitions(file: DataFile, condition: Condition) -> DataFile:
    values = delta.partitions(file) if file.delta else None
    if values is None or not (implied := condition.implied_on(values.columns)):
        return file
    values = values.select(map(column, implied.columns(values.columns)))
    return delta.with_partitions(file, values.filter(implied.holds_for(values)))


@cache
def _database() -> Any:
    """A condition has no business with files, extensions or Python's variables."""
    import duckdb

    closed = ("enable_external_access", "python_enable_replacements", "autoload_known_extensions")
    return duckdb.connect(config={"threads": 1, **dict.fromkeys(closed, False)})


def _call(function: str, argument: str) -> str:
    with _database().cursor() as cursor:
        return str(cursor.execute(f"SELECT {function}(?::VARCHAR)", [argument]).fetchall()[0][0])


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch)


def _names_in(tree: Any) -> list[str]:
    return [node["column_names"][0] for node in _nodes(tree) if node.get("class") == "COLUMN_REF"]
