"""How a regression method joins the one suite: a module in `methods/` that lists `METHODS`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Method:
    """`fit(x, y, weights=None)` chooses smoothness from the data, and its fit predicts from
    `{"x": ...}`. `fixed` is the same at a smoothness that no weight or count of rows changes."""

    name: str
    fit: Callable
    fixed: Callable | None = None
    counts_neighbours: bool = False  # then a repeated row is not a doubled weight
    keeps_rows: bool = True  # whether a saved model still has `fitted`


def registered():
    files = sorted(Path(__file__).with_name("methods").glob("*.py"))
    modules = [importlib.import_module(f"tests.contracts.methods.{file.stem}") for file in files]
    return [method for module in modules for method in module.METHODS]
