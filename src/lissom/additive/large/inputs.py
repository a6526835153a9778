"""Telling data that are read in parts from tables in memory, without importing their libraries."""

import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lissom.additive.large.partitions import Partitions


def _is_a(data: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name, ()))


def partitions_of(data: Any) -> "Partitions | None":
    """None for a table in memory."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    is_path = all(isinstance(path, str | os.PathLike) for path in paths)
    if is_path or _is_a(data, "lissom.data.files", "DataFiles"):
        from lissom.additive.large.partitions import FilePartitions
        from lissom.data.files import DataFiles

        return FilePartitions(DataFiles(data) if is_path else data)
    if _is_a(data, "polars", "LazyFrame"):
        from lissom.additive.large.partitions import PolarsPartitions

        return PolarsPartitions(data)
    if _is_a(data, "dask.dataframe", "DataFrame"):
        from lissom.additive.large.cluster import DaskPartitions

        return DaskPartitions(data)
    return None
