"""Measure the CPU time and peak memory of commands on simulated inputs, at one size and at ten times that size."""

from itertools import batched

from benchmarks import inputs
from benchmarks.timing import (
    EXECUTABLE,
    format_duration,
    get_cpu_seconds,
    measure_peak_gigabytes,
    print_header,
    print_row,
)
from minewater.jobs.ledger import import_spreadsheet
from minewater.project.store import ProjectFile

IMPORT_COUNTS = (50, 250, 500)
ROWS_PER_IMPORT = 2


def measure_command(*arguments):
    start = get_cpu_seconds()
    gigabytes = measure_peak_gigabytes(EXECUTABLE, *arguments)
    return f"{format_duration(get_cpu_seconds() - start)}, {gigabytes:.2f} GB"


def run_benchmark(temporary_directory, data_directory):
    print_header("Work", "Size", "Time and memory", "Ten times the size")
    extra_analytes = inputs.EXTRA_INPUTS
    model = temporary_directory / "model.json"
    ledgers = [
        inputs.write_ledger(temporary_directory / f"{row_count}.csv", row_count, 20, extra_analytes)
        for row_count in (500, 5_000)
    ]
    options = [part for key in extra_analytes for part in ("--inputs", key)]
    size = f"500 samples, 20 sources, {6 + len(extra_analytes)} inputs"
    print_row("`train`", size, *(measure_command("train", path, *options, "-o", model) for path in ledgers))
    for command in ("identify", "mix"):
        measurements = (measure_command(command, path, "--model", model, "--format", "csv") for path in ledgers)
        print_row(f"`{command} --model`", "500 samples, against the larger model", *measurements)
    small_ledger = inputs.write_ledger(temporary_directory / "six.csv", 400, 6)
    series = [
        inputs.write_monitoring_series(temporary_directory / f"faces-{row_count}.csv", row_count)
        for row_count in (5_000, 50_000)
    ]
    measurements = (
        measure_command("watch", path, "--ledger", small_ledger, "--hazardous", "source 1") for path in series
    )
    print_row("`watch --ledger`", "5,000 samples at 200 sites", *measurements)
    files = [
        inputs.write_analyses(temporary_directory / f"lab-{row_count}.csv", row_count)
        for row_count in (20_000, 200_000)
    ]
    print_row(
        "`grade --format csv`",
        "20,000 rows, 40 indicators",
        *(measure_command("grade", path, "--format", "csv") for path in files),
    )
    print_row("`check`", "20,000 rows, 40 indicators", *(measure_command("check", path) for path in files))
    print()
    measure_project_growth(temporary_directory)


def measure_project_growth(directory):
    """Print the size of a mine file after each of `IMPORT_COUNTS` imports of a new, small file."""
    project = ProjectFile(directory / "growth.mine")
    series = inputs.write_monitoring_series(directory / "series.csv", ROWS_PER_IMPORT * IMPORT_COUNTS[-1])
    header, *lines = series.read_text().splitlines()
    print_header("Imports", "Samples", "Mine file", "CPU time of the last import")
    for number, batch in enumerate(batched(lines, ROWS_PER_IMPORT, strict=True), 1):
        path = directory / f"week-{number}.csv"
        path.write_text("\n".join([header, *batch]))
        start = get_cpu_seconds()
        import_spreadsheet(project, path, "monitoring")
        elapsed = format_duration(get_cpu_seconds() - start)
        if number in IMPORT_COUNTS:
            sample_count = len(project.read_snapshot().analyses)
            print_row(number, f"{sample_count:,}", f"{project.path.stat().st_size / 1e6:.2f} MB", elapsed)
