"""Every method through every interface at several sizes: `python -m benchmarks.sweep`.

Prints two tables, worst first: ratios to peers, and each operation's times, growth and memory.
An operation is timed at its first call on a new fit, with all the rows as new data.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import lissom
from benchmarks.harness import peak_megabytes, run_r, seconds_text, timed
from benchmarks.sweep_subjects import SUBJECTS, messy

SIZES = (200, 20_000, 200_000, 2_000_000)


def draw(fit):
    figure = fit.plot()
    figure.canvas.draw()
    plt.close(figure)


def one_round(subject, data, folder):
    """Seconds for each operation."""
    seconds, file = {}, folder / "fit.lissom"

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
    clock("plot", lambda: draw(fit))
    clock("save", lambda: fit.save(file))
    clock("load", lambda: lissom.load(file))
    if subject.estimator:
        target = subject.target and data[subject.target]
        estimator = clock("scikit-learn fit", lambda: subject.estimator().fit(new, target))
        predict = estimator.predict if subject.target else estimator.score_samples
        clock("scikit-learn predict", lambda: predict(new))
    return seconds


def command_seconds(subject, data, folder):
    """Whole processes, on a CSV file of up to 20,000 rows or else on Parquet."""
    table = folder / ("data.csv" if len(data) <= 20_000 else "data.parquet")
    data.to_csv(table, index=False) if table.suffix == ".csv" else data.to_parquet(table)
    model, (command, *rest) = str(folder / "cli.lissom"), subject.command
    calls = {
        f"lissom {command}": [command, table, *rest, "--save", model],
        "lissom predict": ["predict", model, table, "--output", folder / f"out{table.suffix}"],
    }
    run = [sys.executable, "-m", "lissom"]
    return {
        name: timed(
            lambda c=call: subprocess.run([*run, *c], check=True, capture_output=True), False, 0
        )[0]
        for name, call in calls.items()
    }


def peer_ratios(subject, data, seconds):
    """The peer's times over ours. Both fits are timed by the rule of the other benchmarks."""
    x = data[list(subject.columns)]
    ours = seconds | {"fit": timed(lambda: subject.also(subject.fit(data, x), x), False)[0]}
    if callable(subject.peer):
        theirs = {"fit": timed(lambda: subject.peer(data, x), warm_up=len(data) < 10**5)[0]}
    else:
        frame = data if isinstance(data, pd.DataFrame) else data.to_pandas()
        uses = (
            f", {name} = timed(function() {r})$seconds" for name, r in subject.peer_uses.items()
        )
        theirs = run_r(
            f"""library(splines); library(mgcv); t <- timed(function() {subject.peer})
            m <- t$value; list(fit = t$seconds{"".join(uses)})""",
            d=frame.drop(columns="label", errors="ignore"),
        )
    return {name: value / ours[name] for name, value in theirs.items()}


def measure(subjects, sizes, with_peers, folder):
    times, ratios, memory = defaultdict(dict), defaultdict(dict), {}
    for n in sizes:
        plain = messy(n)
        for subject in (each for each in subjects if n <= each.up_to):
            data = subject.convert(plain)
            rounds = [
                one_round(subject, data, folder)
                for _ in range(3 if n < 10**5 else 2 if n < 10**6 else 1)
            ]
            seconds = {name: min(each[name] for each in rounds) for name in rounds[0]}
            if subject.command:
                seconds |= command_seconds(subject, data, folder)
            for name, value in seconds.items():
                times[subject.name, name][n] = value
            if with_peers and subject.peer and n <= subject.peer_up_to and n != SIZES[2]:
                for name, ratio in peer_ratios(subject, data, seconds).items():
                    ratios[subject.name, name, subject.peer_name][n] = ratio
            if n == sizes[-1]:
                fit = partial(subject.fit, data, data[list(subject.columns)])
                memory[subject.name, "fit"] = peak_megabytes(fit)
            print(f"{subject.name}, {n:,} rows: {seconds_text(seconds['fit'])}", file=sys.stderr)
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
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    subjects = [s for s in SUBJECTS if any(part in s.name for part in options.only or [""])]
    with tempfile.TemporaryDirectory() as folder:
        report(*measure(subjects, options.sizes, not options.no_peers, Path(folder)), options.sizes)


if __name__ == "__main__":
    main()
