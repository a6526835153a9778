"""A fit's summary: a title, named facts, tables and notes, shown as text, HTML or plain data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np

from lissom.data.table import make_table


def format_value(value: Any, column: str = "") -> str:
    if isinstance(value, bool | np.bool_ | str) or value is None:
        return str(value)
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        value = float(value)
        if math.isnan(value):
            return "NA"
        if column == "p_value":
            return "<2e-16" if value < 2e-16 else f"{value:.3g}"
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {format_value(each)}" for name, each in value.items())
    if isinstance(value, Sequence | np.ndarray):
        return ", ".join(format_value(each) for each in value)
    return str(value)


def _cells(table: Mapping[str, Any]) -> list[list[str]]:
    columns = [[name, *(format_value(v, name) for v in values)] for name, values in table.items()]
    return [list(row) for row in zip(*columns, strict=True)]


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
    """Each of `tables` maps column names to values, and is also an attribute: a data frame."""

    title: str
    facts: Mapping[str, Any]
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    library: str = "pandas"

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
        return replace(self, tables=tables, notes=(*self.notes, note))

    def _filled_tables(self) -> dict[str, list[list[str]]]:
        titled = {n.replace("_", " ").capitalize(): _cells(t) for n, t in self.tables.items()}
        return {title: rows for title, rows in titled.items() if len(rows) > 1}

    def __repr__(self) -> str:
        label_width = max(map(len, self.facts), default=0) + 1
        facts = [f"{k + ':':<{label_width}} {format_value(v)}" for k, v in self.facts.items()]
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
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        facts = "".join(line([k, format_value(v)], "td") for k, v in self.facts.items())
        parts = [f'<table class="facts">{facts}</table>']
        for title, (head, *rows) in self._filled_tables().items():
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
        return _plain({"title": self.title, "facts": self.facts, **tables, "notes": self.notes})
