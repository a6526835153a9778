"""One Parquet file, whose columns have types of their own."""

import re
from pathlib import Path

from lissom.data.columns import Kind
from lissom.data.files.engine import Engine, path_literal
from lissom.data.files.header import find_column
from lissom.errors import DataError

_TYPES: dict[str, Kind] = {
    r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)|INTERVAL": "number",
    r"BOOLEAN": "boolean",
    r"DATE|TIMESTAMP[\w ]*": "time",
    r"VARCHAR|UUID": "factor",
}


class ParquetFile:
    """`scan` is SQL for its rows, with columns c0, c1, ..., since DuckDB's names ignore case."""

    def __init__(self, path: Path, label: str, engine: Engine, partitioned: bool) -> None:
        self.label = label
        self.task = f"read {label}"
        table = f"read_parquet({path_literal(path)}, hive_partitioning = {partitioned})"
        described = engine.rows(f"DESCRIBE FROM {table}", self.task)
        stored = engine.rows(f"SELECT name FROM parquet_schema({path_literal(path)})", self.task)
        known = {name for (name,) in stored}
        self.names = self.header = tuple(_stored_name(row[0], known) for row in described)
        self.types = tuple(row[1] for row in described)
        self.scan = f"{table} AS file({', '.join(f'c{j}' for j in range(len(described)))})"

    def cell(self, name: str) -> str:
        return f"c{find_column(name, self.names, self.label)}"

    def kind(self, name: str) -> Kind | None:
        """None for a column that has no type because it has no values."""
        stored = self._type(name)
        for pattern, kind in _TYPES.items():
            if re.fullmatch(pattern, stored):
                return kind
        if "NULL" in stored:
            return None
        raise DataError(
            f"{name!r} in {self.label} holds {stored}. Give numbers, booleans, dates or text."
        )

    def number(self, name: str) -> str:
        """SQL for a column as a double; times and durations are in days."""
        if self.kind(name) == "time" or self._type(name) == "INTERVAL":
            return f"epoch({self.cell(name)}) / 86400"
        return f"{self.cell(name)}::DOUBLE"

    def _type(self, name: str) -> str:
        return self.types[find_column(name, self.names, self.label)]


def _stored_name(name: str, known: set[str]) -> str:
    """DuckDB renames the second of `x` and `X` to `X_1`."""
    stem = re.sub(r"_\d+$", "", name)
    return stem if name not in known and stem in known else name
