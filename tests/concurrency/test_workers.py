"""Fits from several threads, from forked and spawned workers, under Ctrl-C and with no cache."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import lissom
from lissom.additive.large import partitions

_random = np.random.default_rng(0)
X, Z = _random.random((2, 40_000))
Y = np.sin(5 * X) + Z + _random.normal(0, 0.3, len(X))
DATA = pd.DataFrame({"x": X, "z": Z, "y": Y})
NEW = DATA[:5]
# A spawned worker cannot import this module, so its tasks name only the library.
FITS = [
    partial(lissom.gam, "y > 1 ~ s(x) + s(z, bs='cr')", DATA),
    partial(lissom.smoothing_spline, DATA.x, Y),
    partial(lissom.loess, DATA.x, Y, span=0.2),
    partial(lissom.knn, DATA[["x", "z"]], Y, k=9),
    partial(lissom.mars, "y ~ x + z", DATA[:5_000]),
]


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setenv("LISSOM_NUM_THREADS", "2")


def predictions(make):
    return make().predict(NEW)


def test_threads_give_the_same_fits_and_leave_blas_as_it_was():
    expected = [*map(predictions, FITS)]
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(predictions, FITS * 3))
    np.testing.assert_allclose(found, expected * 3, rtol=1e-9)
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_one_fresh_fit_serves_many_threads():
    fit = lissom.gam("y ~ s(x) + s(z)", DATA)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: fit.interval(DATA).to_numpy(), range(8)))
    np.testing.assert_array_equal(found, [fit.interval(DATA).to_numpy()] * 8)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", multiprocessing.get_all_start_methods()[:2])
def test_workers_give_the_same_fits_after_the_parent_has_fitted(start, tmp_path):
    DATA.to_csv(tmp_path / "rows.csv")
    DATA.to_parquet(tmp_path / "rows.parquet")
    fits = FITS + [partial(lissom.gam, "y ~ s(x)", path) for path in tmp_path.iterdir()]
    expected = [*map(predictions, fits)]
    with multiprocessing.get_context(start).Pool(1) as pool:
        found = [pool.apply_async(make).get(60).predict(NEW) for make in fits]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.skipif(os.name != "posix", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_copy_of_a_streamed_fit_neither_hangs_nor_crashes(monkeypatch, tmp_path):
    monkeypatch.setattr(partitions, "MOST_HELD_CELLS", 0)
    DATA.to_csv(path := tmp_path / "rows.csv")
    held = [lissom.gam("y ~ s(x)", path)]

    def use_and_drop():
        with pytest.raises(lissom.DataError, match="forked"):
            held[0].fitted  # noqa: B018
        assert len(held.pop().predict(path)) == len(DATA)
        gc.collect()

    child = multiprocessing.get_context("fork").Process(target=use_and_drop, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
    assert held[0].fitted == pytest.approx(held[0].predict(DATA))


def test_a_streamed_fit_pickles_and_outlives_its_file(monkeypatch, tmp_path):
    monkeypatch.setattr(partitions, "MOST_HELD_CELLS", 0)
    DATA.to_csv(path := tmp_path / "rows.csv")
    fit = lissom.gam("y ~ s(x)", path)
    pickled = pickle.dumps(fit)
    np.testing.assert_allclose(pickle.loads(pickled).fitted, fit.fitted)
    path.unlink()
    np.testing.assert_allclose(pickle.loads(pickled).predict(NEW), fit.fitted[:5])
    with pytest.raises(lissom.DataError, match="rows.csv"):
        pickle.loads(pickled).fitted  # noqa: B018


_ENDLESS = """
import numpy as np, lissom
x, z, noise = np.random.default_rng(0).random((3, 300_000))
data = {"x": x, "z": z, "y": np.exp(x * z + noise)}
while True:
    lissom.gam("y ~ te(x, z)", data, family="gamma")
    print(flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_a_fit():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen([sys.executable, "-c", restore + _ENDLESS], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20)[1].endswith(b"KeyboardInterrupt\n")
        finally:
            process.kill()


def test_a_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    from numba.core import caching

    from lissom.compiled.jit import _CompileNotice, kernel

    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr(_CompileNotice, "outlook", "")
    assert kernel(lambda x: x + 1)(1) == 2
    assert "NUMBA_CACHE_DIR" in _CompileNotice.outlook
