"""The sketch of data that are read in parts, against a naive twin that holds all the rows."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lissom.additive.frame.row_filter import RowFilter
from lissom.additive.large.inputs import partitions_of
from lissom.additive.large.sample import Wanted
from lissom.additive.large.sketch import sketch_of
from lissom.data.files import DataFiles
from lissom.data.hashing import checksum, hashed, row_hashes
from lissom.data.stacking import Vocabulary
from lissom.data.table import Table
from lissom.formula.syntax import Name
from tests.large.cases import write_parts

SIZE, N = 4_096, 40_001
COVARIATES = {
    "continuous": lambda random: random.lognormal(size=N),
    "sorted": lambda random: np.arange(N) / 7,
    "few": lambda random: random.normal(size=N).round(1),  # with both 0 and -0
    "as many as are kept": lambda random: random.permutation(N) % SIZE * 1.0,
    "one more": lambda random: random.permutation(N) % (SIZE + 1) * 1.0,
    "mostly zero": lambda random: random.uniform(-1, 1, N) * (random.uniform(size=N) < 0.3),
}


@pytest.mark.parametrize("kind", COVARIATES)
@pytest.mark.parametrize("parts", [1, 40, "dask"])
def test_a_sketch_keeps_what_has_the_lowest_hashes(kind, parts, streamed, tmp_path):
    random = np.random.default_rng(0)
    x = COVARIATES[kind](random)
    g = np.where(np.arange(N) % 9_000 == 5, "rare", random.choice(["a", "b"], N))
    frame, nodes = pd.DataFrame({"x": x, "g": g}), [Name("x"), Name("g")]
    data = dd.from_pandas(frame, 2) if parts == "dask" else write_parts(frame, tmp_path, parts)
    with dask.config.set(scheduler="synchronous"):
        row_filter = RowFilter(nodes, {node.text: node for node in nodes})
        sketch = sketch_of(partitions_of(data), row_filter, Wanted(["x"]))

    distinct = np.unique(x + 0.0)
    kept = hashed(distinct).argsort().argsort() < SIZE
    kept[:512] = kept[-512:] = True
    values, ranks = sketch.distinct["x"].ranked()
    assert_array_equal(values, distinct[kept])
    if len(distinct) <= SIZE:
        assert ranks is None
    else:
        assert_allclose(ranks, np.flatnonzero(kept), atol=0.05 * len(distinct))

    frame["hash"] = row_hashes([*map(Table(frame).column, "xg")])
    rows = frame.groupby("hash").agg(x=("x", "first"), g=("g", "first"), copies=("x", "size"))
    kept = np.arange(len(rows)) < SIZE
    rows.loc[~kept, "copies"] = 1
    kept |= rows.groupby("g").cumcount().to_numpy() < 3
    kept[[rows.x.argmin(), rows.x.argmax()]] = True
    assert_array_equal(sketch.rows.columns["x"].values, rows.x[kept])
    assert_array_equal(sketch.rows.copies, rows.copies[kept])


def test_a_checksum_heeds_each_value_and_its_row_but_not_the_order():
    def of(x, z, g):
        return checksum([*map(Table({"x": x, "z": z, "g": g}).column, "xzg")])

    assert of([1.0, 2], [3.0, 4], ["a", "b"]) == of([2.0, 1], [4.0, 3], ["b", "a"])
    others = [
        ([1.0, 2], [3.0, 4], ["a", "b"]),
        ([2.0, 1], [3.0, 4], ["a", "b"]),
        ([3.0, 4], [1.0, 2], ["a", "b"]),
        ([-1.0, -2], [3.0, 4], ["a", "b"]),
        ([-1.0, 2], [-3.0, 4], ["a", "b"]),
        ([1.0, np.nextafter(2, 3)], [3.0, 4], ["a", "b"]),
        ([1.0, 2], [3.0, 4], ["a", "c"]),
        ([1.0, 2], [3.0, 4], ["a", None]),
    ]
    assert len({of(*each) for each in others}) == len(others)


def test_text_keeps_its_meaning_where_files_have_other_labels(tmp_path):
    labels = ["b", "d", None, "d", "b", "b", "a", "c", "d", None, None, None]
    files = DataFiles(write_parts(pd.DataFrame({"g": pd.array(labels, "string")}), tmp_path, 4))
    parts = [b["g"] for _, batches in files.batches_by_file(["g"], 2) for b in batches]
    assert [(*part.levels, None)[code] for part in parts for code in part.values] == labels
    assert parts[0].levels is parts[2].levels


def test_a_vocabulary_does_not_grow_with_labels_that_never_recur():
    vocabulary = Vocabulary()
    for batch in range(20):
        column = vocabulary.column("id", np.arange(10), [f"{batch}-{j}" for j in range(10)])
        assert len(column.levels) <= 30


def test_a_long_row_group_is_not_held_whole(tmp_path):
    frame = pd.DataFrame({"x": np.random.default_rng(0).uniform(size=2**21)})
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=len(frame), use_dictionary=False)
    before, batches = pa.total_allocated_bytes(), DataFiles(tmp_path).batches(["x"], 4_096)
    next(batches)
    assert pa.total_allocated_bytes() - before < frame.x.nbytes / 4


def test_lists_of_levels_are_remembered_without_being_confused():
    from lissom.data.conversion import read_column

    random = np.random.default_rng(0)
    for _ in range(200):  # short-lived tuples, whose ids Python soon gives to others
        own, other = (random.choice(list("abcdef"), 3, replace=False).tolist() for _ in range(2))
        expected = [other.index(label) if label in other else 3 for label in own]
        column, levels = read_column([*own, None], "g"), tuple(other)
        for _ in range(2):
            assert column.codes_in(levels).tolist() == [*expected, -1]
