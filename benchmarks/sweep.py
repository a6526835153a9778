"""Every method through every interface at several sizes: `python -m benchmarks.sweep`.

Prints two tables, worst first: ratios to peers, and each operation's times, growth and memory.
An operation is timed at its first call on a new fit, with all the rows as new data.
`--small` runs only 200 and 20,000 rows.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from contextlib import chdir
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from polars.selectors import array

import lissom
from benchmarks.harness import peak_megabytes, run_r, seconds_text, timed
from benchmarks.sweep_models import MODELS
from benchmarks.sweep_subjects import SUBJECTS

SIZES = (200, 20_000, 200_000, 2_000_000)
# The best of up to eight runs, within a quarter of a second; and of two, within three seconds.
R_BEST = """best <- function(run) {
  runs <- c()
  while (length(runs) < 8 && sum(runs) < (if (length(runs) < 2) 3 else 0.25)) {
    start <- Sys.time(); run(); runs <- c(runs, as.numeric(Sys.time() - start, units = "secs"))
  }
  min(runs)
}"""


def draw(fit):
    figure = fit.plot()
    figure.canvas.draw()
    plt.close(figure)


def best_seconds(run):
    """By the rule of `R_BEST`."""
    runs = []
    while len(runs) < 8 and sum(runs) < (3 if len(runs) < 2 else 0.25):
        start = time.perf_counter()
        run()
        runs.append(time.perf_counter() - start)
    return min(runs)


def one_round(subject, data, with_plot):
    """Seconds for each operation."""
    seconds = {}

    def clock(name, run):
        start = time.perf_counter()
        result = run()
        seconds[name] = time.perf_counter() - start
        return result

    new = data[list(subject.columns)]
    fit = clock("fit", lambda: subject.fit(data, new))
    fit = getattr(fit, "best", fit)
    clock("predict", lambda: (fit.pdf if subject.target is None else fit.predict)(new))
    if hasattr(fit, "interval"):
        clock("interval", lambda: fit.interval(new))
    clock("summary", lambda: str(fit.summary()))
    for name, use in subject.uses.items():
        clock(name, partial(use, fit, data))
    if with_plot:
        clock("plot", lambda: draw(fit))
    keeping = {"keep_points": True} if hasattr(fit, "terms") else {}
    clock("save", lambda: fit.save("fit.lissom", **keeping))
    clock("load", lambda: lissom.load("fit.lissom"))
    if subject.estimator:
        target = subject.target and data[subject.target]
        estimator = clock("scikit-learn fit", lambda: subject.estimator().fit(new, target))
        predict = estimator.predict if subject.target else estimator.score_samples
        clock("scikit-learn predict", lambda: predict(new))
    return seconds


def command_seconds(subject, data):
    """Whole processes, on a CSV file of up to 20,000 rows or else, as for matrices, on Parquet."""
    is_text = len(data) <= 20_000 and isinstance(data, pd.DataFrame)
    table, (command, *rest) = "data.csv" if is_text else "data.parquet", subject.command
    data.to_csv(table, index=False) if is_text else pl.DataFrame(data).write_parquet(table)
    calls = [[command, table, *rest, "--save", "cli.lissom"]] + [
        [name, "cli.lissom", *(table if each == "DATA" else each for each in others)]
        for name, *others in [("predict", "DATA", "--output", f"out-{table}"), *subject.then]
    ]
    run = partial(subprocess.run, check=True, capture_output=True)
    return {
        f"lissom {call[0]}": timed(partial(run, [sys.executable, "-m", "lissom", *call]), False, 0)[
            0
        ]
        for call in calls
    }


def peer_seconds(tables):
    """By subject's name, the seconds for each operation. One R process serves these tables."""
    seconds, frames, blocks = {}, {}, []
    for subject, data in tables:
        if callable(subject.peer):
            run = partial(subject.peer, data, data[list(subject.columns)])
            seconds[subject.name] = {"fit": best_seconds(run)}
            continue
        frame = data if isinstance(data, pd.DataFrame) else data.drop(array()).to_pandas()
        frames[key := f"d{len(frames)}"] = frame.drop(columns="label", errors="ignore")
        uses = "".join(f", {name} = best(function() {r})" for name, r in subject.peer_uses.items())
        blocks.append(
            f"""`{subject.name}` = local({{d <- {key}; m <- NULL; {subject.prepare}
            list(fit = best(function() m <<- {subject.peer}){uses})}})"""
        )
    code = f"library(splines); library(mgcv); {R_BEST}; list({', '.join(blocks)})"
    return seconds | (run_r(code, **frames) if blocks else {})


def measure(subjects, sizes, with_peers):
    times, ratios, memory = defaultdict(dict), defaultdict(dict), {}
    draw(lissom.loess(np.arange(20), np.arange(20) % 3, span=1))  # loads the fonts
    for n in sizes:
        made = {make: make(n) for make in {subject.data for subject in subjects}}
        compared, whole = [], {}
        for subject in (each for each in subjects if n <= each.up_to):
            x = (data := made[subject.data])[list(subject.columns)]
            seconds = one_round(subject, data, with_plot=True)
            for _ in range(2 if n < 10**5 else 1 if n < 10**6 else 0):
                again = one_round(subject, data, with_plot=False)
                seconds |= {name: min(value, seconds[name]) for name, value in again.items()}
            if subject.command:
                seconds |= command_seconds(subject, data)
            for name, value in seconds.items():
                times[subject.name, name][n] = value
            if with_peers and subject.peer and n <= subject.peer_up_to and n != SIZES[2]:
                compared.append((subject, data))
                fit = best_seconds(lambda s=subject, d=data, x=x: s.also(s.fit(d, x), x))
                whole[subject.name] = seconds | {"fit": fit}
            if n == sizes[-1] >= SIZES[2]:
                memory[subject.name, "fit"] = peak_megabytes(partial(subject.fit, data, x))
            print(f"{subject.name}, {n:,} rows: {seconds_text(seconds['fit'])}", file=sys.stderr)
        theirs = {}
        for tables in [[each] for each in compared] if n > SIZES[2] else [compared]:
            print(f"Peers of {', '.join(each.name for each, _ in tables)}", file=sys.stderr)
            theirs |= peer_seconds(tables)
        for subject, _ in compared:
            for name, value in theirs[subject.name].items():
                ratios[subject.name, name, subject.peer_name][n] = value / whole[subject.name][name]
    return times, ratios, memory


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(cells) + " |")
    print()


def report(times, ratios, memory, sizes):
    def cells(values, text, shown=sizes):
        return [text(values[n]) if n in values else "" for n in shown]

    def growth(values):
        return values.get(SIZES[-1], 0) / values.get(SIZES[-2], float("inf"))

    compared = [n for n in sizes if n != SIZES[2]]
    by_ratio = sorted(ratios.items(), key=lambda item: min(item[1].values()))
    rows = [[*key, *cells(values, "{:.1f}x".format, compared)] for key, values in by_ratio]
    print_table(["Method", "Operation", "Peer", *(f"{n:,} rows" for n in compared)], rows)
    rows = [
        [*key, *cells(values, seconds_text), f"{growth(values):.1f}x" if growth(values) else ""]
        + [f"{memory[key]:,.0f} MB" if key in memory else ""]
        for key, values in sorted(times.items(), key=lambda item: -max(item[1].values()))
    ]
    header = ["Method", "Operation", *(f"{n:,}" for n in sizes), "Growth, last ten times", "Peak"]
    print_table(header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of methods")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--small", action="store_const", dest="sizes", const=SIZES[:2])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    parts = options.only or [""]
    subjects = [each for each in SUBJECTS + MODELS if any(part in each.name for part in parts)]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        report(*measure(subjects, options.sizes, not options.no_peers), options.sizes)


if __name__ == "__main__":
    main()
