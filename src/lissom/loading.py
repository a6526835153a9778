"""Loading a saved fit, importing only the methods that it uses."""

import os
import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from lissom.data.atomic import PathName
from lissom.errors import DataError
from lissom.records import RECORD_TYPES
from lissom.results.fit import Fit
from lissom.storage.model_file import read_model

_DECLARATION = re.compile(r"@record\n(?:@.*\n)*class (\w+)")


def load(path: PathName) -> Any:
    """Read back a fit that was written by `fit.save(path)`. Nothing in the file is run as code."""
    fit = read_model(path, find_record)
    if not isinstance(fit, Fit):
        raise DataError(f"{os.fspath(path)!r} holds no fit. Give a file written by `fit.save`.")
    return fit


def find_record(name: str) -> type | None:
    """The record of that name. The name only ever selects among lissom's own modules."""
    if name not in RECORD_TYPES and name in record_modules():
        import_module(record_modules()[name])
    return RECORD_TYPES.get(name)


@cache
def record_modules() -> dict[str, str]:
    """The module that declares each record. Reading our source is far quicker than importing it."""
    package = Path(__file__).parent
    return {
        name: ".".join(source.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        )
        for source in package.rglob("*.py")
        for name in _DECLARATION.findall(source.read_text(encoding="utf-8"))
    }
