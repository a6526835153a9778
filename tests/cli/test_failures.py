import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import lissom
from lissom import DataError
from lissom.cli import messages

PROGRAM = [sys.executable, "-m", "lissom"]
SMOOTH = "smooth mcycle.csv --x times --y accel"
needs_posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and /dev/stdin")


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("fitt", 2, "No such command"),
        ("fit wage.csv", 2, "lissom fit --help"),
        (f"{SMOOTH} --df many", 2, "--df"),
        ("fit nothing.csv y~x", 1, "no file 'nothing.csv'"),
        ("fit wage.csv wage~s(agee)", 1, "Did you mean 'age'?"),
        ("fit wage.csv wage~s(age))+year", 1, "At: )+year"),
        ("fit wage.csv wage~age --family normall", 1, "--family 'normall' is not known"),
        ("fit wage.csv wage~age --knots 1,2", 1, "such as hour=0,24"),
        ("fit wage.csv wage~age --sp a", 1, "--sp takes numbers"),
        (f"{SMOOTH} --span 0.5", 1, "--span does not apply to --method spline"),
        (f"{SMOOTH} --criterion aic", 1, "--criterion 'AIC' is not known"),
        (f"{SMOOTH} --method loes", 1, "Did you mean 'loess'?"),
        (f"{SMOOTH} --x accel", 1, "also the response"),
        (f"{SMOOTH} --interval confidence", 1, "Give --output"),
        (f"{SMOOTH} --interval wide --output -", 1, "--interval 'wide' is not known"),
        ("smooth iris.csv --x Sepal.Width --y Species --method knn", 1, "must be numeric"),
        ("summary wage.csv", 1, "wage.csv"),
        ("density iris.csv --x Species", 1, "must be numeric"),
        ("classify iris.csv --y Species --output - --k 3", 1, "--k does not apply"),
    ],
)
def test_one_line_names_the_cause(lissom_cli, command, code, words):
    ran = lissom_cli(command)
    assert words in ran.error and ran.code == code


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--save mcycle.csv", "also an input"),
        ("--report ./mcycle.csv", "also an input"),
        ("--output mcycle.csv", "also an input"),
        ("--save a --report a", "two outputs"),
        ("--plot p.doc", ".png"),
        ("--output p.xlsx", ".csv"),
        ("--report nowhere/r.html", "folder does not exist"),
        ("--save -", "standard output"),
    ],
)
def test_outputs_are_checked_before_the_data_are_read(lissom_cli, flags, words):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert words in lissom_cli(f"smooth mcycle.csv --x absent --y accel {flags}").error
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_predict_spares_the_model_and_leaves_no_half_output(lissom_cli):
    lissom_cli("fit iris.csv Sepal.Width~Species --save m.lissom")
    assert "also an input" in lissom_cli("predict m.lissom iris.csv --output m.lissom").error
    Path("new.csv").write_text("Species\nsetosa\nrose\n")
    Path("out.csv").write_text("earlier")
    assert "'rose'" in lissom_cli("predict m.lissom new.csv --output out.csv").error
    assert Path("out.csv").read_text() == "earlier"
    lissom_cli("density iris.csv --x Sepal.Width --save d.lissom")
    assert (
        "--interval does not" in lissom_cli("predict d.lissom iris.csv --interval confidence").error
    )


def test_a_stray_word_names_the_flags_that_settle_it(lissom_cli):
    Path("d.csv").write_text("x,y\n1,2\n2,3.5\n3,unknown\n4,4\n5,7\n6,NA\n")
    error = lissom_cli("fit d.csv y~x").error
    assert "unknown" in error and "--missing if" in error and "--text 'y'" in error
    ran = lissom_cli("fit d.csv y~x --missing unknown --json")
    assert ran.json["facts"]["Rows"] == 4
    assert ran.err.startswith("lissom: warning: Dropped 2 of 6") and ran.err.count("\n") == 1


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give date_format=, such as 'x'.", "Give --date-format, such as 'x'."),
        ("Leave out link=.", "Leave out --link."),
        ("Use link='log' or other=2.", "Use --link 'log' or other=2."),
        ("In s(x, sp=2), give sp=3.", "In s(x, sp=2), give --sp 3."),
        ("Give knots={'hour': [0, 24]}.", "Give --knots hour=0,24."),
    ],
)
def test_rewording(message, expected):
    flags = {flag: f"--{flag.replace('_', '-')}" for flag in ("date_format", "link", "sp", "knots")}
    assert messages.reworded(DataError(message), flags) == expected


@pytest.mark.parametrize(
    "command", ["", "fit", "predict", "smooth", "density", "classify", "summary"]
)
def test_help(lissom_cli, command):
    ran = lissom_cli(f"{command} --help")
    assert ran.code == 0 and f"Usage: lissom {command}" in ran.out


def test_version(lissom_cli):
    assert lissom_cli("--version").out == f"lissom {lissom.__version__}\n"


def test_long_work_shows_progress_on_standard_error(monkeypatch, capsys):
    monkeypatch.setattr(messages, "SECONDS_BEFORE_LOG", 0.05)
    with messages.progress("Predicting") as task:
        task.rows = 1200
        time.sleep(0.5)
    out, err = capsys.readouterr()
    assert out == "" and "Predicting: 1,200 rows" in err


def test_a_small_fit_from_standard_input_imports_nothing_heavy(lissom_cli):
    with open("wage.csv") as data:
        command = [sys.executable, "-X", "importtime", "-m", "lissom", "fit", "-"]
        formula = "wage ~ s(age) + education"
        done = subprocess.run([*command, formula], stdin=data, capture_output=True, text=True)
    assert done.stdout == lissom_cli("fit wage.csv", formula).out != ""
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"pandas", "numba", "matplotlib", "sklearn", "scipy.stats"}


@needs_posix
def test_the_file_behind_standard_input_is_not_replaced(lissom_cli):
    with open("mcycle.csv") as data:
        command = [*PROGRAM, "fit", "-", "accel ~ times", "--save", "mcycle.csv"]
        done = subprocess.run(command, stdin=data, capture_output=True, text=True)
    assert done.returncode == 1 and "also an input" in done.stderr


@needs_posix
def test_a_closed_pipe_ends_quietly(lissom_cli):
    lissom_cli("fit wage.csv wage~age --save m.lissom")
    command = [*PROGRAM, "predict", "m.lissom", "wage.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().endswith(b",fit\n")
        process.stdout.close()
        lines = [line for line in process.stderr if b"working" not in line]
    assert (process.returncode, lines) == (141, [])


@needs_posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_behind(tmp_path, number):
    with subprocess.Popen(
        [*PROGRAM, "fit", "-", "y ~ x", "--save", str(tmp_path / "m.lissom")],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"x,y\n" + b"1,2\n" * 100_000)  # returns once it is being read
        process.send_signal(number)
        process.stdin.close()
        lines = [line for line in process.stderr if b"working" not in line]
    assert (process.returncode, lines) == (128 + number, [b"lissom: error: Interrupted.\n"])
    assert not list(tmp_path.iterdir())
