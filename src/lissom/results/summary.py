"""A fit's summary: a title, named facts, tables and notes, shown as text, HTML or plain data."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np

from lissom.data.table import make_table

# Criteria are compared by their differences, so they keep two decimals at any size.
_TWO_DECIMALS = {"AIC", "BIC", "REML", "ML", "Log likelihood", "edf", "ref_df", "statistic"}
_WIDTH = 100
_NUMBER = re.compile(r"[-<]?\d[-+\d.,e%]{0,20}")  # which a page must not break
_MOST_COEFFICIENTS = 100  # printed, where a table of joint tests stands for the rest


def format_value(value: Any, column: str = "") -> str:
    if isinstance(value, (float, np.floating)):
        value = float(value)
        if math.isnan(value):
            return "NA"
        if column == "p_value":
            return "<2e-16" if value < 2e-16 else f"{value:.3g}"
        if column in _TWO_DECIMALS and abs(value) < 1e12:
            return f"{value:.2f}"
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
    if isinstance(value, (str, bool, np.bool_)) or value is None:
        return str(value)
    if isinstance(value, (int, np.integer)):
        return f"{value:,}"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {format_value(each)}" for name, each in value.items())
    if isinstance(value, Sequence | np.ndarray):
        return ", ".join(format_value(each) for each in value)
    return str(value)


def _cells(table: Mapping[str, Any], statistic: str) -> list[list[str]]:
    columns = [[name, *(format_value(v, name) for v in values)] for name, values in table.items()]
    head, *rows = [list(row) for row in zip(*columns, strict=True)] or [[]]
    return [[statistic if name == "statistic" else name for name in head], *rows]


def _fact_lines(name: str, value: Any, indent: int) -> str:
    """A long formula is broken between its terms."""
    text = format_value(value, name)
    if len(text) > _WIDTH - indent and " + " in text:
        terms = [term.replace(" ", "\0") for term in text.split(" + ")]
        options: Any = {"break_long_words": False, "break_on_hyphens": False}
        lines = textwrap.wrap("\0+ ".join(terms), _WIDTH - indent, **options)
        text = ("\n" + " " * indent).join(lines).replace("\0", " ")
    return f"{name + ':':<{indent}}{text}"


def _plain(value: Any) -> Any:
    """Data that strict JSON can hold."""
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Each of `tables` maps column names to values, and is also an attribute: a data frame.

    `statistics` says, by table, what its column `statistic` holds, such as t or F.
    """

    title: str
    facts: Mapping[str, Any]
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    library: str = "pandas"
    statistics: Mapping[str, str] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        tables = self.__dict__.get("tables", {})
        if name not in tables:
            raise AttributeError(f"This summary has no table {name!r}; it has {list(tables)}.")
        return make_table(tables[name], self.library)

    def without_tests(self, selected_by: str) -> "Summary":
        """For a model that was chosen on the data it was fitted to, which tests would flatter."""
        tests = ("ref_df", "statistic", "p_value")
        tables = {
            name: {column: values for column, values in table.items() if column not in tests}
            for name, table in self.tables.items()
        }
        note = (
            f"Chosen from these data by {selected_by}, so no tests are shown. Standard errors and "
            "intervals ignore that choice, and are too narrow."
        )
        return replace(self, tables=tables, notes=(*self.notes, note), statistics={})

    def _filled_tables(self) -> dict[str, list[list[str]]]:
        filled = {}
        for name, table in self.tables.items():
            title = name.replace("_", " ").capitalize()
            is_tested = name == "coefficients" and "parametric_terms" in self.tables
            if is_tested and (count := len(table["term"])) > _MOST_COEFFICIENTS:
                title += f" (the first 20 of {count:,}; all are in summary().coefficients)"
                table = {column: values[:20] for column, values in table.items()}
            if len(rows := _cells(table, self.statistics.get(name, "statistic"))) > 1:
                filled[title] = rows
        return filled

    def __repr__(self) -> str:
        indent = max(map(len, self.facts), default=0) + 2
        facts = [_fact_lines(name, value, indent) for name, value in self.facts.items()]
        parts = [self.title, "\n".join(facts)]
        for title, rows in self._filled_tables().items():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = [
                "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
                for row in rows
            ]
            parts.append("\n".join([f"{title}:", *lines]))
        parts.append("\n".join(f"Note: {note}" for note in self.notes))
        return "\n\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        return f"<h3>{escape(self.title)}</h3>\n{self.html_body()}"

    def html_body(self) -> str:
        """All but the title."""

        def line(cells: Sequence[str], tag: str) -> str:
            kinds = [' class="number"' if _NUMBER.fullmatch(cell) else "" for cell in cells]
            each = zip(kinds, map(escape, cells), strict=True)
            return "<tr>" + "".join(f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in each) + "</tr>"

        facts = "".join(line([k, format_value(v, k)], "td") for k, v in self.facts.items())
        parts = [f'<table class="facts">{facts}</table>']
        for title, (head, *rows) in self._filled_tables().items():
            head = ["χ²" if name == "chi-sq" else name for name in head]
            body = "".join(line(row, "td") for row in rows)
            parts.append(f"<h4>{escape(title)}</h4><table>{line(head, 'th')}{body}</table>")
        parts += [f"<p>Note: {escape(note)}</p>" for note in self.notes]
        return "\n".join(parts)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON: each table as a list of rows, missing values as None."""
        tables = {
            name: [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
            for name, table in self.tables.items()
        }
        tables |= {"statistics": self.statistics} if self.statistics else {}  # type: ignore[dict-item]
        return _plain({"title": self.title, "facts": self.facts, **tables, "notes": self.notes})
