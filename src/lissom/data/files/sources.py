"""From what the caller names (a file, a pattern, a folder or "-") to files that can be scanned."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, TypeAlias

from lissom.data.atomic import PathName
from lissom.data.files.engine import Engine
from lissom.data.files.options import ReadOptions
from lissom.data.files.parquet_file import ParquetFile
from lissom.data.files.text_file import TextFile
from lissom.errors import DataError

Source: TypeAlias = TextFile | ParquetFile

_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"%PDF": "a PDF",
    b"ARROW1": "an Arrow file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh9": "compressed with bzip2",
}


def expand(path: PathName | Sequence[PathName]) -> list[str]:
    """The files that are meant, in order of name within each pattern."""
    if not isinstance(path, str | os.PathLike):
        if not path:
            raise DataError("No file was given. Name at least one.")
        return [file for each in path for file in expand(each)]
    name = os.path.expanduser(path)
    if re.match(r"[A-Za-z][\w+.-]+://", name):
        raise DataError(f"{name!r} is a URL. Download the file and give its path.")
    if name == "-" or (os.path.exists(name) and not os.path.isdir(name)):
        return [name]
    is_folder = os.path.isdir(name)
    pattern = os.path.join(glob.escape(name), "**", "*.parquet") if is_folder else name
    if files := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
        return files
    if is_folder:
        raise DataError(f"{name!r} is a folder with no Parquet files. Give a file or a pattern.")
    raise DataError(f"There is no file {name!r}. Check the name and the folder.")


def open_sources(names: list[str], engine: Engine, options: ReadOptions) -> list[Source]:
    """Each file by its content, whatever its extension. All must be of one format."""
    folders = {os.path.dirname(name) for name in names}
    partitioned = len(folders) > 1 and all("=" in folder for folder in folders)
    sources: list[Source] = []
    for name in names:
        label = "standard input" if name == "-" else repr(name)
        try:
            sources.append(_open(name, label, engine, options, partitioned))
        except OSError as error:
            raise DataError(f"Cannot read {label}: {error.strerror or error}.") from None
        if type(sources[-1]) is not type(sources[0]):
            raise DataError(
                f"{label} is not in the same format as {sources[0].label}. Give files that are "
                "all Parquet or all text."
            )
    return sources


def _open(name: str, label: str, engine: Engine, options: ReadOptions, partitioned: bool) -> Source:
    path = Path(name)
    if name == "-":
        path = _keep(sys.stdin.buffer, engine)
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = _keep(pipe, engine)
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PAR1\x15") or name.lower().endswith((".parquet", ".pq")):
        return ParquetFile(path, label, engine, partitioned)
    for signature, what in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise DataError(f"{label} is {what}. Save the table as CSV or Parquet.")
    return TextFile(path, label, engine, options, gzipped=start.startswith(b"\x1f\x8b"))


def _keep(stream: BinaryIO, engine: Engine) -> Path:
    """A copy of a stream, which could otherwise be read only once."""
    path = engine.scratch_file()
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path
