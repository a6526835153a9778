import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lissom import DataError
from lissom.data.files import DataFiles, iter_batches, read_table
from lissom.data.table import Table
from tests.files.test_reading_text import cells


def test_every_type_reads_as_it_does_in_memory(tmp_path):
    frame = pd.DataFrame(
        {
            "x": np.array([0.1, np.nan], dtype="f4"),
            "X": pd.array([None, 2**40], dtype="Int64"),
            "flag": pd.array([True, None], dtype="boolean"),
            "text": ["NA", None],
            "category": pd.Categorical(["b", "a"]),
            "day": [datetime.date(2024, 1, 31), None],
            "time": pd.to_datetime(["2024-01-31 06:00+03:00", None]),
            "price": [decimal.Decimal("1.25"), None],
            "nothing": [None, None],
        }
    )
    frame.to_parquet(tmp_path / "data")
    ours, theirs = read_table(tmp_path / "data"), Table(frame)
    assert tuple(ours) == theirs.names
    for name, column in ours.items():
        assert (column.kind, cells(column)) == (
            theirs.column(name).kind,
            cells(theirs.column(name)),
        )


@pytest.mark.parametrize("rows", [999, 4096, 2**18])
def test_batches_hold_every_row_in_order(tmp_path, rows):
    x = np.arange(30_000)
    groups = np.where(x < 29_999, "b", "a")
    pq.write_table(pa.table({"x": x[:9000], "g": groups[:9000]}), tmp_path / "1.parquet", 2500)
    pq.write_table(pa.table({"g": groups[9000:], "x": x[9000:] * 1.0}), tmp_path / "2.parquet")
    batches = list(iter_batches(tmp_path / "*.parquet", ["x", "g"], rows))
    assert max(len(batch["x"]) for batch in batches) <= rows
    assert {batch["g"].levels for batch in batches} == {("a", "b")}
    np.testing.assert_array_equal(np.concatenate([batch["x"].values for batch in batches]), x)
    assert [cell for batch in batches for cell in cells(batch["g"])] == groups.tolist()
    assert DataFiles(tmp_path).count_rows() == 30_000


def test_a_partitioned_folder_gives_its_keys(tmp_path):
    pq.write_to_dataset(pa.table({"x": [1, 2], "g": ["a", "b"]}), tmp_path, partition_cols=["g"])
    assert cells(read_table(tmp_path)["g"]) == ["a", "b"]


@pytest.mark.parametrize("second", [{"y": [1]}, {"x": ["one"]}, {"x": [[1, 2]]}, b"", b"PAR1\x15"])
def test_a_bad_file_is_named(tmp_path, second):
    pq.write_table(pa.table({"x": [1], "other": [[1]]}), tmp_path / "1.parquet")
    if isinstance(second, bytes):
        (tmp_path / "2.parquet").write_bytes(second)
    else:
        pq.write_table(pa.table(second), tmp_path / "2.parquet")
    assert cells(read_table(tmp_path / "1.parquet", ["x"])["x"]) == [1]
    with pytest.raises(DataError, match=r"2\.parquet"):
        list(iter_batches(tmp_path / "*.parquet", ["x"]))


def test_damage_in_the_middle_of_a_stream_is_named(tmp_path):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"x": np.arange(600_000.0)}), path, 100_000)
    start = pq.ParquetFile(path).metadata.row_group(5).column(0).data_page_offset
    whole = path.read_bytes()
    path.write_bytes(whole[:start] + b"\xff" * 100 + whole[start + 100 :])
    with pytest.raises(DataError, match=r"data\.parquet"):
        list(iter_batches(path, rows=10_000))


@pytest.mark.parametrize("rows", [700, 9_000, 2**18])
@pytest.mark.parametrize("n_labels", [30, 1_999, 2_001, 20_000])
def test_row_groups_with_their_own_labels_read_as_one_table(tmp_path, monkeypatch, n_labels, rows):
    monkeypatch.setattr("lissom.data.files.typed_file._CELLS_DECODED", 30_000)
    random, n = np.random.default_rng(n_labels), 21_000
    starts = [
        "a",
        "Z",
        "é",
        "",
        "\uffee",
        "\U0001f600",
    ]  # UTF-16 would order the last two otherwise
    labels = np.array([f"{starts[j % 6]}{j}" for j in range(n_labels)], dtype=object)
    text = labels[random.permutation(n) % n_labels]
    text[::500], text[15_000:18_000] = None, "only one"
    grade = pd.Categorical.from_codes(np.arange(n) % 2, ["low", "high"], ordered=True)
    frame = pd.DataFrame({"text": text, "grade": grade, "x": np.arange(n) / 2})
    frame.to_parquet(path := tmp_path / "data.parquet", row_group_size=3_000)
    parts = list(iter_batches(path, rows=rows))
    assert max(len(part["x"]) for part in parts) <= rows
    in_memory = {name: Table(frame).column(name) for name in frame}
    for batches in (parts, [read_table(path)], [in_memory]):
        assert {each["text"].levels for each in batches} == {tuple(sorted({*text} - {None}))}
        assert {each["grade"].levels for each in batches} == {("low", "high")}
        values = {name: np.concatenate([each[name].values for each in batches]) for name in frame}
        assert [(*parts[0]["text"].levels, None)[j] for j in values["text"][::97]] == [*text[::97]]
        assert (values["grade"] == grade.codes).all() and (values["x"] == frame["x"]).all()
