"""Additive models beyond memory and on a Dask cluster. It needs 5 GB in the temporary folder."""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lissom
from benchmarks.harness import Row, run_r, timed
from lissom.additive.large.inputs import partitions_of
from lissom.parallel import map_threads

FILE_ROWS = 2_500_000
MEMORY_CAP = 2 * 10**9
COVARIATES = ["x0", "x1", "x2", "x3"]
TERMS = " + ".join(f"s({name})" for name in COVARIATES)
# Each response, with the floor and the goal of the reading's share of the fit's time.
RESPONSES = {"Gaussian": ("y", 0.1, 0.17), "binomial": ("event", None, None)}


def simulated(seed, n=FILE_ROWS):
    random = np.random.default_rng(seed)
    x = random.uniform(size=(4, n))
    eta = np.sin(6 * x[0]) + np.exp(2 * x[1]) / 3 + (4 * x[2] * (1 - x[2])) ** 3 - x[3] ** 2 - 1
    event = random.uniform(size=n) < 1 / (1 + np.exp(-eta))
    columns = dict(zip(COVARIATES, x, strict=True))
    return columns | {"y": eta + random.normal(size=n), "event": event}, eta


@contextmanager
def parquet_files(n):
    with tempfile.TemporaryDirectory() as folder:

        def write(seed):
            pq.write_table(pa.table(simulated(seed)[0]), f"{folder}/{seed:03}.parquet")

        map_threads(write, range(n // FILE_ROWS))
        os.sync()  # or the system would write them out during the first fit
        yield folder


def seconds_of(run):
    start = time.perf_counter()
    value = run()
    return time.perf_counter() - start, value


def error_of(fit):
    new, eta = simulated(10**6, 20_000)
    return f"RMSE {np.sqrt(np.mean((fit.predict(new, scale='link') - eta) ** 2)):.2g}"


def capped_fit(folder, response):
    """In a process of its own, which cannot allocate more than the cap."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    formula, columns = f"{response} ~ {TERMS}", [*COVARIATES, response]
    lissom.gam(formula, simulated(0, 100_000)[0])  # loads the compiled kernels
    next(partitions_of(folder).pieces(columns))  # and this the reader
    seconds, fit = seconds_of(partial(lissom.gam, formula, folder))
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return seconds, f"{error_of(fit)}; {fit.frame.streamed.partitions.passes} passes", peak


def read_with_arrow(folder, columns):
    for path in Path(folder).iterdir():
        for _ in pq.ParquetFile(path).iter_batches(2**17, columns=columns):
            pass


def streamed(n):
    # Arrow's own allocator, which pandas wakes, reserves 1 GB unused, and the cap counts that.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    with parquet_files(n) as folder:
        for family, (response, *targets) in RESPONSES.items():
            read = partial(read_with_arrow, folder, [*COVARIATES, response])
            arrow, _ = timed(read)  # first, so that the fit finds the files as warm
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds, accuracy, peak = process.submit(capped_fit, folder, response).result()
            work = f"Four smooths, {n:,} rows from Parquet, {family}"
            peer = f"Only reading, with pyarrow (the fit takes {seconds / arrow:.1f}x that)"
            yield Row(work, peer, seconds, arrow, *targets, accuracy, f"{peak:.0f} MB")


def distributed(n=20_000_000):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    runs = {}
    with parquet_files(n) as folder:
        for count in (1, 2):
            with LocalCluster(n_workers=count, **settings) as workers, Client(workers):
                few = dd.from_dict(simulated(0, 100_000)[0], npartitions=8)
                lissom.gam(f"event ~ {TERMS}", few)  # has each worker load the compiled kernels
                for family, (response, *_) in RESPONSES.items():
                    fit = partial(lissom.gam, f"{response} ~ {TERMS}", dd.read_parquet(folder))
                    runs[family, count] = seconds_of(fit)
    for family in RESPONSES:
        (one, alone), (two, shared) = runs[family, 1], runs[family, 2]
        accuracy = f"Coefficients differ by {np.abs(alone.coef - shared.coef).max():.1g}"
        work = f"Four smooths, {n:,} rows, {family}, two one-thread Dask workers"
        yield Row(work, "One worker", two, one, 1.6, None, accuracy)


def flights():
    from examples.flights import FORMULA, KNOTS, flights

    data = flights().dropna()
    seconds, fit = timed(lambda: lissom.gam(FORMULA, data, knots=KNOTS))
    theirs = run_r(
        f"""library(mgcv)
        knots <- list(day_of_year = c(0.5, 365.5))
        run <- timed(function() bam({FORMULA}, data = d, knots = knots, discrete = TRUE))
        list(seconds = run$seconds, fitted = fitted(run$value), edf = sum(run$value$edf))""",
        d=data,
    )
    gap = np.abs(fit.fitted - theirs["fitted"]).max()
    accuracy = (
        f"Fitted delays differ by at most {gap:.2g} minutes, where their SD is "
        f"{fit.fitted.std():.1f}; edf {fit.edf:.1f} against {theirs['edf']:.1f}"
    )
    work = f"Flights, {fit.n_obs:,} rows, {data.tailnum.nunique():,} aircraft"
    yield Row(work, "R bam(discrete=TRUE)", seconds, theirs["seconds"], 2, None, accuracy)


CASES = {
    "ten_million": partial(streamed, 10_000_000),
    "hundred_million": partial(streamed, 100_000_000),
    "distributed": distributed,
    "flights": flights,
}
