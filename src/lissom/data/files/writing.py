"""Writing tables as CSV, TSV or Parquet: whole or not at all, and safe to open in a spreadsheet."""

import gzip
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lissom.data.atomic import PathName, atomic_write, check_output
from lissom.data.columns import Column, to_datetimes
from lissom.data.files.engine import Engine, identifier, literal, matches, path_literal
from lissom.data.files.header import ENCODING_REMEDY, UNDECODED
from lissom.data.files.reading import BATCH_ROWS, Batch, DataFiles
from lissom.data.files.sources import Source
from lissom.data.files.spellings import SPACE, number_pattern, trimmed
from lissom.data.files.text_file import TextFile
from lissom.errors import DataError, warn
from lissom.records import Array

_FORMULA = rf"^([\t\r]|{SPACE}*[-+=@＝＋－＠])"
_HARMLESS = rf" *(({number_pattern('.')}|{number_pattern(',')})%?|[-+]) *"
_UNSUPPORTED = (".xlsx", ".xls", ".ods", ".json", ".feather", ".zip")


@dataclass(frozen=True)
class _Part:
    """SQL for some rows of the output."""

    columns: list[str]
    table: str


def write_table(
    batches: Mapping[str, Any] | Iterable[Mapping[str, Any]],
    output: PathName = "-",
    inputs: Iterable[PathName] = (),
    as_json: bool = False,
) -> None:
    """Write a table, or a stream of tables with the same columns, each a dict or a pandas frame.

    The name gives the format: .parquet, .tsv, otherwise CSV; .gz compresses; "-" is standard
    output. An output that is among `inputs` is refused. `as_json` writes a list of objects.
    """
    check_table_output(output, inputs)
    engine = Engine()
    single: Any = batches
    names, table = _spool(engine, [single] if hasattr(batches, "keys") else single)
    _export(engine, names, [_Part([f"r{j}" for j in range(len(names))], table)], output, as_json)


def append_columns(
    files: DataFiles,
    columns: Sequence[str],
    compute: Callable[[Batch], Mapping[str, Any]],
    output: PathName = "-",
    inputs: Iterable[PathName] = (),
    rows: int = BATCH_ROWS,
    as_json: bool = False,
) -> None:
    """Write the files' rows as they are, each followed by its results.

    `compute` takes a batch of `columns` and gives result columns of the same length. `inputs` are
    other files that the output must not replace.
    """
    check_table_output(output, [*files.paths, *inputs])
    first = files.sources[0]
    for source in files.sources:
        if isinstance(source, TextFile):
            _refuse_undecoded(source)
    result_names: list[str] = []
    joined: list[tuple[Source, str]] = []
    for source in files.sources:
        if sorted(source.header) != sorted(first.header):
            raise DataError(f"{source.label} has other columns than {first.label}. Match them.")
        batches = files.batches_of(source, columns or files.names[:1], rows)
        names, results = _spool(files.engine, (_results(compute, batch) for batch in batches))
        if names:
            result_names = names
            joined.append((source, results))
    if not joined:
        raise DataError(f"{first.label} has no rows below its header.")
    texts = [source for source, _ in joined if isinstance(source, TextFile)]
    types = _lossless_types(texts, files) if texts and (as_json or _is_parquet(output)) else {}
    parts = []
    for source, results in joined:
        cells = _cells(source, first)
        for j, name in types.items():
            cells[j] = f"{trimmed(cells[j], files.options.missing)}::{name}"
        cells += [f"r{j}" for j in range(len(result_names))]
        parts.append(_Part(cells, f"{source.scan} POSITIONAL JOIN {results}"))
    _export(files.engine, _with_results(first.header, result_names), parts, output, as_json)


def _results(compute: Callable[[Batch], Mapping[str, Any]], batch: Batch) -> Mapping[str, Any]:
    results = compute(batch)
    if {len(results[name]) for name in results} != {len(next(iter(batch.values())))}:
        raise ValueError("compute must give one result for each row.")
    return results


def _cells(source: Source, first: Source) -> list[str]:
    """A file's columns in the order of the first file's."""
    if source.header == first.header:
        return [f"c{j}" for j in range(len(first.header))]
    return [source.cell(name) for name in first.header]


def _with_results(header: Sequence[str], results: list[str]) -> list[str]:
    names = list(header)
    for name in results:
        free = name
        while free.casefold() in map(str.casefold, names):
            free += "_new"
        if free != name:
            warn(f"The input already has a column {name!r}, so the result is named {free!r}.")
        names.append(free)
    return names


def _refuse_undecoded(file: TextFile) -> None:
    """Every cell is written out again, so here every column must have been decoded."""
    tests = " OR ".join(f"contains(c{j}, '{UNDECODED}')" for j in range(len(file.header)))
    if (
        UNDECODED in "".join(file.header)
        or file.query(f"SELECT bool_or({tests}) FROM {{file}}")[0][0]
    ):
        raise DataError(f"{file.label} holds text that cannot be decoded. {ENCODING_REMEDY}")


def _lossless_types(texts: list[TextFile], files: DataFiles) -> dict[int, str]:
    """The columns of text that Parquet can hold as numbers: not, for instance, the code 007."""
    whole = r"-?(0|[1-9]\d{0,17})"
    patterns = {"DOUBLE": r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d\d?)?", "BIGINT": whole}
    types: dict[int, str] = {}
    for name, pattern in patterns.items():
        fits = []
        for text in texts:
            cells = [trimmed(c, files.options.missing) for c in _cells(text, files.sources[0])]
            tests = ", ".join(f"bool_and({matches(cell, pattern)}) IS NOT false" for cell in cells)
            fits += text.query(f"SELECT {tests} FROM {{file}}")
        types |= dict.fromkeys(np.flatnonzero(np.all(fits, axis=0)).tolist(), name)
    return types


def _plain(values: Any) -> Array:
    if not isinstance(values, Column):
        array = np.asarray(values)
        return array.astype(object) if array.dtype.kind in "UT" else np.ascontiguousarray(array)
    if values.kind == "factor":
        return np.array([*values.levels, None], dtype=object)[values.values]
    return to_datetimes(values.values) if values.kind == "time" else values.values


def _cast(values: Any) -> str:
    """A Column keeps its type even in a batch where it is all missing."""
    casts = {"boolean": "::BOOLEAN", "factor": "::VARCHAR"}
    return casts.get(values.kind, "") if isinstance(values, Column) else ""


def _spool(engine: Engine, batches: Iterable[Mapping[str, Any]]) -> tuple[list[str], str]:
    """Put batches on disk. Gives their column names, and SQL for their rows as r0, r1, ..."""
    names: list[str] = []
    paths = []
    for batch in batches:
        names = names or list(batch)
        paths.append(engine.scratch_file())
        with engine.cursor("keep the results") as cursor:
            cursor.register("batch", {f"r{j}": _plain(batch[k]) for j, k in enumerate(names)})
            typed = ", ".join(f"r{j}{_cast(batch[k])} AS r{j}" for j, k in enumerate(names))
            cursor.execute(
                f"COPY (SELECT {typed} FROM batch) TO {literal(paths[-1])} (FORMAT parquet)"
            )
    return [str(name) for name in names], _spooled(paths)


def _spooled(paths: list[Path]) -> str:
    listed = ", ".join(map(path_literal, paths))
    return f"read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"


def _is_parquet(output: PathName) -> bool:
    return Path(output).suffix.lower() in (".parquet", ".pq")


def check_table_output(output: PathName, inputs: Iterable[PathName]) -> None:
    """Refuse a name that no table can be written to."""
    if Path(output).suffix.lower() in _UNSUPPORTED:
        raise DataError(f"Cannot write {str(output)!r}. End the name in .csv, .tsv or .parquet.")
    if os.fspath(output) != "-":
        check_output(output, inputs)


def _inert(value: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe; numbers do not."""
    risky = f"regexp_matches({value}, {literal(_FORMULA)}) AND NOT {matches(value, _HARMLESS)}"
    usual = f"{value} >= '0' AND {value} < '<' OR {value} >= 'A' AND {value} < '~'"  # for speed
    return f"CASE WHEN {usual} THEN {value} WHEN {risky} THEN '''' || {value} ELSE {value} END"


def _export(
    engine: Engine, names: list[str], parts: list[_Part], output: PathName, as_json: bool
) -> None:
    if not names:
        raise DataError("There is no table to write.")
    task, piece = f"write {str(output)!r}", engine.scratch_file()
    if as_json or _is_parquet(output):
        aliases = [identifier(name or f"column{j + 1}") for j, name in enumerate(names)]
        queries = [f"FROM ({_in_order(engine, parts, task)}) AS output({', '.join(aliases)})"]
        settings = "FORMAT json, ARRAY true" if as_json else "FORMAT parquet"
    else:
        header = _Part([f"nullif({literal(name)}, '')" for name in names], "range(1)")
        queries = [_as_text(engine, part, task) for part in (header, *parts)]
        is_tsv = os.fspath(output).lower().removesuffix(".gz").endswith((".tsv", ".tab"))
        separator = "\t" if is_tsv else ","
        settings = f"FORMAT csv, HEADER false, DELIMITER '{separator}'"
    with _open_output(output) as file:
        for query in queries:
            engine.rows(f"COPY ({query}) TO {literal(piece)} ({settings})", task)
            with piece.open("rb") as written:
                shutil.copyfileobj(written, file)
            piece.unlink()


def _in_order(engine: Engine, parts: list[_Part], task: str) -> str:
    """One query for all parts. A UNION ALL would not do: written to Parquet, it shuffles them."""
    queries = [
        f"SELECT {', '.join(f'{sql} AS r{j}' for j, sql in enumerate(part.columns))} "
        f"FROM {part.table}"
        for part in parts
    ]
    if len(queries) == 1:
        return queries[0]
    paths = [engine.scratch_file() for _ in queries]
    for query, path in zip(queries, paths, strict=True):
        engine.rows(f"COPY ({query}) TO {literal(path)} (FORMAT parquet)", task)
    return f"FROM {_spooled(paths)}"


def _as_text(engine: Engine, part: _Part, task: str) -> str:
    described = engine.rows(f"DESCRIBE SELECT {', '.join(part.columns)} FROM {part.table}", task)
    columns = [
        _inert(f"({column})::VARCHAR") if row[1].startswith(("VARCHAR", "BLOB", "ENUM")) else column
        for column, row in zip(part.columns, described, strict=True)
    ]
    return f"SELECT {', '.join(columns)} FROM {part.table}"


@contextmanager
def _open_output(output: PathName) -> Iterator[Any]:
    if os.fspath(output) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif Path(output).suffix.lower() == ".gz":
        with atomic_write(output) as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            yield packed
    else:
        with atomic_write(output) as file:
            yield file
