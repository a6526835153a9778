"""Work on threads gives what it gives in turn."""

import time

import numpy as np
import pyarrow as pa
import pytest

from lissom.data import conversion
from lissom.parallel import map_threads, thread_count


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("LISSOM_NUM_THREADS", "3")


def test_results_keep_their_order_and_nested_work_gets_one_thread():
    assert map_threads(lambda j: (j, thread_count()), range(50)) == [(j, 1) for j in range(50)]
    assert thread_count() == 3


def test_the_first_item_to_fail_gives_the_error_even_if_it_fails_last():
    def fail(j):
        time.sleep(0.05 * (j == 0))
        raise IndexError(j)

    with pytest.raises(IndexError, match="^0$"):
        map_threads(fail, range(20))
    assert thread_count() == 3


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_long_text_is_read_in_parts_that_have_different_levels(monkeypatch, kind):
    texts = [None] * 120 + [f"level {j // 3}" for j in range(400, 0, -1)] + [None, "", "level 7"]
    whole = conversion.read_column(pa.array(texts, kind), "g")
    monkeypatch.setattr(conversion, "_TEXT_ROWS", 100)
    parts = conversion.read_column(pa.array(texts, kind), "g")
    assert parts.levels == whole.levels
    assert np.array([*parts.levels, None])[parts.values].tolist() == texts
