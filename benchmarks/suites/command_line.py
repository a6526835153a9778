"""`lissom fit` as a whole process, against Rscript reading the same file and fitting with mgcv."""

import compileall
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import lissom
from benchmarks.harness import Row, rscript, timed
from lissom.datasets import WAGE_FILE

IN_R = """suppressMessages(library(mgcv))
fit <- gam({formula}, family = {family}, data = read.csv("{file}", stringsAsFactors = TRUE),
           method = "REML")
print(summary(fit))
cat(sum(fit$edf))"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def whole_process(formula, family="gaussian", n_rows=3000):
    compileall.compile_dir(Path(lissom.__file__).parent, quiet=2)  # as installing a wheel does
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "wage.csv")
        file.write_text("".join(WAGE_FILE.read_text().splitlines(keepends=True)[: n_rows + 1]))
        ours = [sys.executable, "-m", "lissom", "fit", file, formula, "--family", family, "--json"]
        seconds, summary = timed(partial(output_of, *ours))
        code = IN_R.format(formula=formula, family=family, file=file.as_posix())
        peer_seconds, printed = timed(partial(output_of, rscript(), "-e", code))
    edfs = json.loads(summary)["facts"]["Degrees of freedom"], float(printed.split()[-1])
    work = f"`lissom fit`, whole process, {n_rows:,} rows, {family}"
    accuracy = "edf {:.3f} against {:.3f}".format(*edfs)
    yield Row(work, "Rscript with mgcv", seconds, peer_seconds, floor=1, accuracy=accuracy)


CASES = {
    "tiny": partial(whole_process, "wage ~ s(age)", n_rows=200),
    "wage": partial(whole_process, "wage ~ s(age) + s(year, k=5) + education"),
    "binomial": partial(whole_process, "health_ins ~ s(age) + s(wage) + education", "binomial"),
}
