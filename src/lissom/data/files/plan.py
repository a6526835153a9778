"""How a column is taken from each of the files: as a double, or as a code for its text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lissom.data.columns import Column, Kind
from lissom.data.files.engine import Engine
from lissom.data.files.parquet_file import ParquetFile
from lissom.errors import DataError
from lissom.records import Array

_KIND_WORDS = {"number": "numbers", "boolean": "booleans", "time": "dates", "factor": "text"}


@dataclass(frozen=True)
class ColumnPlan:
    """`select` gives SQL, never NULL, for the column of one file.

    For a factor that is a position in `codes`, which holds the position among `levels`.
    """

    name: str
    kind: Kind
    select: Callable[[Any], str]
    levels: tuple[str, ...] = ()
    codes: Array | None = None

    def column(self, fetched: Array) -> Column:
        values = (
            np.require(fetched, requirements=["C", "W"])
            if self.codes is None
            else self.codes[fetched]
        )
        return Column(self.name, values, self.kind, self.levels)


def number_plan(name: str, kind: Kind, number: Callable[[Any], str]) -> ColumnPlan:
    return ColumnPlan(name, kind, lambda file: f"coalesce({number(file)}, 'NaN'::DOUBLE)")


def factor_plan(name: str, engine: Engine, labelled: str) -> ColumnPlan:
    """`labelled` is SQL for each distinct cell, `raw`, with its level or NULL, `label`.

    Cells cross into NumPy as the codes of an enum, which is ten times as fast as text.
    """
    enum, task = engine.new_name(), f"read the levels of {name!r}"
    labels = [label for (label,) in engine.rows(f"SELECT label FROM {labelled} ORDER BY raw", task)]
    levels = tuple(sorted(set(labels) - {None}))
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(position.get(label, -1) for label in labels), -1], dtype=np.int32)
    if not labels:
        return ColumnPlan(name, "factor", lambda file: "-1", levels, codes)
    engine.rows(f"CREATE TYPE {enum} AS ENUM (SELECT raw FROM {labelled} ORDER BY raw)", task)

    def select(file: Any) -> str:
        return f"coalesce(enum_code({file.cell(name)}::VARCHAR::{enum})::INTEGER, -1)"

    return ColumnPlan(name, "factor", select, levels, codes)


def parquet_plan(
    name: str, files: Sequence[ParquetFile], engine: Engine, as_text: bool
) -> ColumnPlan:
    """Integers and floats may mix across files; other kinds may not."""
    typed = [(kind, file) for file in files if (kind := file.kind(name))]
    kind, first = typed[0] if typed else ("number", files[0])
    for other, file in typed:
        if other != kind and not as_text:
            raise DataError(
                f"{name!r} holds {_KIND_WORDS[other]} in {file.label}, but {_KIND_WORDS[kind]} "
                f"in {first.label}. Give files with the same column types."
            )
    if kind != "factor" and not as_text:
        return number_plan(name, kind, lambda file: file.number(name))
    table = engine.new_name()
    engine.rows(f"CREATE TABLE {table} (raw VARCHAR)", first.task)
    for file in files:
        distinct = f"SELECT DISTINCT {file.cell(name)}::VARCHAR FROM {file.scan}"
        engine.rows(f"INSERT INTO {table} {distinct}", file.task)
    labelled = f"(SELECT DISTINCT raw, raw AS label FROM {table} WHERE raw IS NOT NULL)"
    return factor_plan(name, engine, labelled)
