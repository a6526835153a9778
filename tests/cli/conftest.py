import io
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from lissom.cli import messages
from lissom.cli.main import run
from lissom.datasets import WAGE_FILE

DATA = Path(__file__).parents[1] / "data"


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def error(self):
        assert self.code != 0 and self.out == ""
        assert self.err.startswith("lissom: error: ") and self.err.count("\n") == 1
        assert "Unexpected" not in self.err
        return self.err


@pytest.fixture
def lissom_cli(tmp_path, monkeypatch, capfd):
    """Runs a command in a folder that holds the sample data."""
    for file in (WAGE_FILE, *(DATA / f"{name}.csv" for name in ("mcycle", "iris", "faithful"))):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(messages, "SECONDS_BEFORE_LOG", 1e6)

    def call(words, *more):
        return Ran(run([*words.split(), *more]), *capfd.readouterr())

    return call
