"""Render src/*.sql, with the formulas of loc_metrics.formulas, into loc_metrics.sql.

Run `python sql/build.py` after changing either.
"""

import inspect
import math
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import jinja2

import loc_metrics
from loc_metrics import arithmetic, formulas, metrics
from loc_metrics.core.checks import MOST_THRESHOLDS

HERE = Path(__file__).parent
BUILT = HERE / "loc_metrics.sql"
HEADER = """-- Classifier metrics as DuckDB macros. Load them with `.read loc_metrics.sql`.
-- Built by sql/build.py from sql/src and loc_metrics/formulas.py: edit those, not this file.
-- Names that begin with loc__ are internal.
"""
CONDITION, COMPARISON, SUM, PRODUCT, ATOM = range(5)
QUOTED = r"--[^\n]*|'[^']*'|\"[^\"]*\""


def _operator(
    symbol: str, precedence: int, reflected: bool = False
) -> Callable[["Sql", Any], "Sql"]:
    def render(self: "Sql", other: Any) -> "Sql":
        left, right = (Sql.of(other), self) if reflected else (self, Sql.of(other))
        if symbol == "/":
            right = Sql(f"nullif({right.at(SUM)}, 0)")
        right_precedence = precedence if precedence == CONDITION else precedence + 1
        return Sql(f"{left.at(precedence)} {symbol} {right.at(right_precedence)}", precedence)

    return render


@dataclass(frozen=True, eq=False)
class Sql:
    """SQL text that grows under Python's operators. Dividing by 0 gives null."""

    text: str
    precedence: int = ATOM

    @staticmethod
    def of(value: Any) -> "Sql":
        if isinstance(value, Sql):
            return value
        if isinstance(value, str):
            is_name = re.fullmatch(r"[\w.]+(\([\w.]*\))?", value)
            return Sql(f"{value}::DOUBLE" if is_name else f"({value})::DOUBLE")
        return Sql("'inf'::DOUBLE" if value == math.inf else repr(value))

    def at(self, precedence: int) -> str:
        """The text as an operand that must bind at least this tightly."""
        if self.precedence <= COMPARISON < precedence:
            return f"({self.text})::INTEGER"
        return self.text if self.precedence >= precedence else f"({self.text})"

    def __str__(self) -> str:
        return self.text

    def log(self) -> "Sql":
        return Sql(f"ln({self})")

    def clip(self, low: Any, high: Any) -> "Sql":
        return Sql(f"least(greatest({self}, {Sql.of(low)}), {Sql.of(high)})")

    def __pow__(self, exponent: float) -> "Sql":
        return Sql(f"sqrt({self})" if exponent == 0.5 else f"pow({self}, {exponent})")

    __add__, __radd__ = _operator("+", SUM), _operator("+", SUM, reflected=True)
    __sub__, __rsub__ = _operator("-", SUM), _operator("-", SUM, reflected=True)
    __mul__, __rmul__ = _operator("*", PRODUCT), _operator("*", PRODUCT, reflected=True)
    __truediv__, __rtruediv__ = _operator("/", PRODUCT), _operator("/", PRODUCT, reflected=True)
    __lt__, __le__ = _operator("<", COMPARISON), _operator("<=", COMPARISON)
    __gt__, __ge__ = _operator(">", COMPARISON), _operator(">=", COMPARISON)
    __eq__ = _operator("=", COMPARISON)  # type: ignore[assignment]
    __and__ = _operator("AND", CONDITION)


def render_formula(formula: str | Callable[..., Any], **operands: Any) -> str:
    """A formula, or the one of this name, over SQL expressions.

    An operand that is not given is the column of its name. `total` is the SQL of a sum over the
    classes, with {} for its term.
    """
    function = getattr(formulas, formula) if isinstance(formula, str) else formula
    arguments = {
        parameter: (lambda term: Sql(operands.get("total", "sum({})").format(term)))
        if parameter == "total"
        else Sql.of(operands.get(parameter, parameter))
        for parameter in inspect.signature(function).parameters
    }
    return f"({function(**arguments)})"


def parameters_of(function: Callable[..., Any]) -> list[str]:
    return [
        p.name if p.default is p.empty else f"{p.name} := {p.default}"
        for p in inspect.signature(function).parameters.values()
    ]


def headline(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0].replace("`", "")


def column_names(select_list: str) -> list[str]:
    """The last word of each item, which is its name."""
    names, depth = [""], 0
    for token in re.findall(rf"{QUOTED}|\w+|\S", select_list):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            names.append("")
        elif not token.startswith("--"):
            names[-1] = token.strip('"')
    return [name for name in names if name]


def with_safe_lambdas(body: str, macro: str) -> str:
    """A macro's body, whose lambdas mean the same wherever it is called.

    A lambda's variable would capture one of the same name in an argument, so each internal macro
    gets its own name for loc__prior. And in HAVING, DuckDB would take name.field for a column.
    """
    if macro.startswith("loc__"):
        body = body.replace("loc__prior", f"{macro}_prior")
    return re.sub(r"\b(loc__\w+)\.(?=\w)", r"(\1).", body)


def with_float_division(text: str) -> str:
    """Under DuckDB's setting `integer_division`, `/` would truncate integers."""
    return re.sub(rf"({QUOTED})|(?<!::DOUBLE) / ", lambda found: found[1] or "::DOUBLE / ", text)


def with_quoted_keywords(text: str) -> str:
    """`precision` is a keyword to DuckDB 1.5."""
    return re.sub(rf"({QUOTED})|\bprecision\b", lambda found: found[1] or '"precision"', text)


def in_order_of_use(topics: list[str]) -> list[str]:
    """Each topic after those whose macros it calls, since DuckDB looks them up at once."""
    homes = {name: topic for topic in topics for name in re.findall(r"REPLACE MACRO (\w+)", topic)}
    needs = {
        topic: [
            homes[name] for name in re.findall(r"(\w+)\(", topic) if homes.get(name, topic) != topic
        ]
        for topic in topics
    }
    return list(TopologicalSorter(needs).static_order())


def render() -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "src"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = lambda text: "'" + text.replace("'", "''") + "'"
    environment.filters["with_safe_lambdas"] = with_safe_lambdas
    environment.filters["column_names"] = column_names
    environment.filters["names"] = lambda records: [metric.name for metric in records]
    environment.globals.update(
        formula=render_formula,
        metrics=metrics,
        public_formulas=arithmetic.FORMULAS,
        MOST_THRESHOLDS=MOST_THRESHOLDS,
        SEARCH_STEPS=MOST_THRESHOLDS.bit_length(),
        ROUNDING=arithmetic.ROUNDING,
        allowed=lambda name, value=None: arithmetic.allowed(name, Sql.of(value or name)),
        requirement=arithmetic.requirement,
        parameters_of=parameters_of,
        headline=headline,
        function=lambda name: getattr(loc_metrics, name),
        constant=lambda name: pkgutil.resolve_name(f"loc_metrics.{name}"),
    )
    # A template that only holds parts for others renders to nothing.
    rendered = [
        environment.get_template(name).render().strip()
        for name in environment.list_templates(["sql"])
    ]
    topics = in_order_of_use(
        [with_quoted_keywords(with_float_division(text)) for text in rendered if text]
    )
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join([HEADER, *topics])) + "\n"


if __name__ == "__main__":
    BUILT.write_text(render(), encoding="utf-8", newline="\n")
