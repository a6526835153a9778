"""A file's column names, and finding a column among them."""

import unicodedata
from collections.abc import Sequence

from lissom.errors import DataError, suggestion

UNDECODED = "\ufffd"
ENCODING_REMEDY = "Save it as UTF-8, or give its encoding, such as encoding='cp1252'."


def find_column(name: str, names: Sequence[str], label: str) -> int:
    """The position of the column of that name or, failing that, of that name in another case."""
    found = [j for j, each in enumerate(names) if each == name]
    found = found or [j for j, each in enumerate(names) if _folded(each) == _folded(name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise DataError(f"{label} has several columns named {name!r}. Rename them.")
    if any(UNDECODED in each for each in names) and not name.isascii():
        raise DataError(f"The header of {label} is not UTF-8. {ENCODING_REMEDY}")
    raise DataError(f"{label} has no column {name!r}. {suggestion(name, names)}")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
