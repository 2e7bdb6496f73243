"""Speed targets. Each is a ratio of the run times of two processes, measured alternately in one run."""

import compileall
import io
import json
import statistics
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import inputs
from benchmarks.timing import Timing, format_duration, measure_timing, print_header, print_row, run_process

REPOSITORY = Path(__file__).resolve().parents[1]
CURRENT_SOURCE = REPOSITORY / "src"
BASELINE_COMMIT = "59ff098"
GRADED_ROWS = 100_000
CLI_SCRIPT = "from minewater.cli.main import run; run()"
IMPORT_SCRIPT = "import pandas, sklearn.ensemble"
READ_CSV_SCRIPT = "import sys, pandas; pandas.read_csv(sys.argv[1], dtype=str)"


def run_benchmark(temporary_directory, data_directory):
    if not data_directory:
        print("The inputs are simulated. The targets apply to real data: pass its directory with --data.\n")
    print_header("Work", "Wall, CPU", "Compared with", "Wall, CPU", "Ratios", "Target", "Met")
    compare_with_libraries(temporary_directory, data_directory)
    if baseline_source := extract_source(BASELINE_COMMIT, temporary_directory / "baseline"):
        compare_with_baseline(baseline_source, temporary_directory, data_directory)
    else:
        print(f"\nThree rows were skipped: they need git, and a clone that has commit {BASELINE_COMMIT}.")


def compare_with_libraries(directory, data_directory):
    ledger = inputs.write_ledger(directory / "ledger.csv", 67)
    new_samples = inputs.write_ledger(directory / "new.csv", 4, seed=2)
    model = directory / "model.json"
    for label, options in (("no hazardous source", []), ("one hazardous source", ["--hazardous", "source 1"])):
        make_cli_call(CURRENT_SOURCE, "train", ledger, *options, "-o", model)()
        compare_timings(
            f"`identify --model`, {label}",
            make_cli_call(CURRENT_SOURCE, "identify", new_samples, "--model", model),
            "importing pandas and scikit-learn",
            make_python_call(IMPORT_SCRIPT),
            max_ratio=0.6,
            repeats=5,
        )
    if data_directory:
        analyses = write_tiled_rows(data_directory / "lab_files" / "ohio_monitoring.csv", directory / "analyses.csv")
    else:
        analyses = inputs.write_analyses(directory / "analyses.csv", GRADED_ROWS)
    compare_timings(
        f"`grade --format csv`, {GRADED_ROWS:,} rows",
        make_cli_call(CURRENT_SOURCE, "grade", analyses, "--format", "csv"),
        "`pandas.read_csv`",
        make_python_call(READ_CSV_SCRIPT, analyses),
        max_ratio=4,
        repeats=3,
    )


def compare_with_baseline(baseline_source, directory, data_directory):
    small_ledger = inputs.write_ledger(directory / "small.csv", 24, 3)
    if data_directory:
        ledger = data_directory / "pingdingshan_ledger.csv"
        series = data_directory / "ohio_series.csv"
        model_options = ("--ledger", data_directory / "sources" / "ohio.csv", "--hazardous", "Limestone")
    else:
        ledger = inputs.write_ledger(directory / "large.csv", 500, 6)
        series = inputs.write_monitoring_series(directory / "series.csv", 5_000)
        model_options = ("--ledger", ledger, "--hazardous", "source 1")
    outputs = {CURRENT_SOURCE: directory / "current", baseline_source: directory / "earlier"}
    for source in outputs:  # fills the bytecode and Numba caches, as in an installed package
        compileall.compile_dir(source, quiet=1)
        options = ("--methods", "paper,default", "--scheme", "split", "--repeats", 1, "--jobs", 1)
        make_cli_call(source, "evaluate", small_ledger, *options)()
    for label, arguments, suffix, speed_up, repeats in (
        ("`describe`, to Word", ("describe", ledger), ".docx", 1.5, 3),
        ("`watch`, to Word", ("watch", series, *model_options), ".docx", 3, 1),
        ("`evaluate`, all methods", ("evaluate", ledger), ".json", 2, 1),
    ):
        call, baseline_call = (
            make_cli_call(source, *arguments, "-o", output.with_suffix(suffix)) for source, output in outputs.items()
        )
        compare_timings(label, call, f"commit {BASELINE_COMMIT}", baseline_call, 1 / speed_up, repeats)
    print()
    print_header("Method", "Accuracy", f"At commit {BASELINE_COMMIT}")
    accuracies, baseline_accuracies = (read_accuracies(output.with_suffix(".json")) for output in outputs.values())
    for method, accuracy in baseline_accuracies.items():
        print_row(method, f"{accuracies[method]:.3f}", f"{accuracy:.3f}")


def extract_source(commit, directory):
    """Extract `src` at `commit` into `directory` and return its path, or None if git cannot provide it."""
    command = ["git", "-C", REPOSITORY, "archive", "--format=zip", commit, "src"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        return None
    zipfile.ZipFile(io.BytesIO(archive)).extractall(directory)
    return directory / "src"


def read_accuracies(path):
    """Return the accuracy of each method in the JSON output of `evaluate`."""
    methods = json.loads(path.read_text(encoding="utf-8"))["methods"]
    return {name: score["metrics"]["accuracy"]["value"] for name, score in methods.items()}


def write_tiled_rows(input_path, output_path):
    """Repeat the rows of `input_path` up to `GRADED_ROWS`, with unique sample ids, and return `output_path`."""
    table = pd.read_csv(input_path, dtype=str, keep_default_na=False)
    table = table.iloc[np.arange(GRADED_ROWS) % len(table)]
    table.assign(sample_id=[f"S{number}" for number in range(GRADED_ROWS)]).to_csv(output_path, index=False)
    return output_path


def make_cli_call(source_directory, *arguments):
    """Return a callable that runs the CLI from `source_directory`, with bytecode caching as in an installed package."""
    return partial(
        make_python_call(CLI_SCRIPT, *arguments), PYTHONPATH=str(source_directory), PYTHONDONTWRITEBYTECODE=""
    )


def make_python_call(script, *arguments):
    return partial(run_process, sys.executable, "-c", script, *arguments)


def compare_timings(label, call, reference_label, reference_call, max_ratio, repeats):
    """Print the median times of `call` and `reference_call`, and whether their wall ratio is at most `max_ratio`.

    The calls alternate, so that system load affects both equally.
    """
    runs = [(measure_timing(call), measure_timing(reference_call)) for _ in range(repeats)]
    timing, reference = (
        Timing(*map(statistics.median, zip(*timings, strict=True))) for timings in zip(*runs, strict=True)
    )
    print_row(
        label,
        ", ".join(map(format_duration, timing)),
        reference_label,
        ", ".join(map(format_duration, reference)),
        f"{timing.wall / reference.wall:.2f}, {timing.cpu / reference.cpu:.2f}",
        f"at most {max_ratio:.2g}",
        "yes" if timing.wall <= max_ratio * reference.wall else "no",
    )
