"""Measure the CPU time of each feature in Python and on the command line, on small and large simulated inputs."""

import minewater
from benchmarks import inputs, plan
from benchmarks.timing import (
    format_duration,
    measure_command_seconds,
    measure_seconds,
    print_header,
    print_row,
)
from minewater import MixingModel, SourceClassifier, read_samples

SIZES = {"small": (67, 1, 5), "large": (500, 1_000, 10_000)}  # rows: ledger, new samples, analyses to grade
# Sites and months of the quarterly report, rows of the Word and PDF tables, and streams and uses of the plan.
REPORT_SIZES = {"small": ((3, 6), 10, (3, 3)), "large": ((40, 36), 500, (50, 20))}


def run_benchmark(temporary_directory, data_directory):
    files = {
        name: (
            inputs.write_ledger(temporary_directory / f"{name}-ledger.csv", ledger_count, 6),
            inputs.write_ledger(temporary_directory / f"{name}-new.csv", new_count, 6, seed=2),
            inputs.write_analyses(temporary_directory / f"{name}-lab.csv", analysis_count),
        )
        for name, (ledger_count, new_count, analysis_count) in SIZES.items()
    }
    print_header(
        "Work",
        *(
            f"{name}: {ledger_count} in the ledger, {new_count:,} new, {lab_count:,} to grade"
            for name, (ledger_count, new_count, lab_count) in SIZES.items()
        ),
    )
    for interface in (measure_python_api, measure_cli):
        columns = [interface(temporary_directory, *paths) for paths in files.values()]
        for label in columns[0]:
            print_row(label, *(format_duration(column[label]) for column in columns))

    print()
    print_header("Work", *REPORT_SIZES)
    columns = [measure_reports(temporary_directory, *sizes) for sizes in REPORT_SIZES.values()]
    for label in columns[0]:
        print_row(label, *(column[label] for column in columns))

    print()
    print_header("Command", "Time")
    for arguments in (["demo"], ["--help"]):
        print_row(f"`{arguments[0]}`", format_duration(measure_command_seconds(*arguments)))


def measure_reports(temporary_directory, series_size, table_row_count, plan_size):
    """Return the formatted time and input size of reading documents, of `quarterly` and of `plan`."""
    series = inputs.write_dated_analyses(temporary_directory / "series.csv", *series_size)
    table = inputs.write_analyses(temporary_directory / "table.csv", table_row_count, inputs.INDICATORS[:6])
    word_path = inputs.convert_to_word(table)
    times = {}
    for name, path in (("Word", word_path), ("PDF", inputs.convert_to_pdf(word_path))):
        if path is None:
            times[f"`check`, {name} table"] = "needs LibreOffice"
            continue
        output = temporary_directory / "checked.csv"
        seconds = measure_command_seconds("check", path, "-o", output)
        row_count = len(output.read_text(encoding="utf-8").splitlines()) - 1
        times[f"`check`, {name} table"] = f"{format_duration(seconds)} ({row_count} rows)"
    word_output = ("-o", temporary_directory / "report.docx")
    seconds = measure_command_seconds("quarterly", series, *word_output)
    times["`quarterly`, Word"] = "{} ({} sites, {} months)".format(format_duration(seconds), *series_size)
    seconds = measure_command_seconds(*plan.write_problem(temporary_directory, *plan_size), *word_output)
    times["`plan`, Word"] = "{} ({} streams, {} uses)".format(format_duration(seconds), *plan_size)
    return times


def measure_python_api(temporary_directory, ledger_path, new_path, lab_path):
    ledger = read_samples(ledger_path).to_frame()
    new_samples = read_samples(new_path).to_frame()
    model = SourceClassifier().fit(ledger, ledger["source"])
    monitoring_path = inputs.write_monitoring_series(temporary_directory / "faces.csv", max(len(new_samples), 12))
    mixing_model = MixingModel().fit(ledger, ledger["source"])
    return {
        "Python: `read_samples`": measure_seconds(lambda: read_samples(lab_path)),
        "Python: `check`, to a frame": measure_seconds(lambda: minewater.check(lab_path).to_frame(), 3),
        "Python: `grade`, to a frame": measure_seconds(lambda: minewater.grade(lab_path).to_frame(), 3),
        "Python: `identify`, to a frame": measure_seconds(
            lambda: minewater.identify(new_samples, model=model).to_frame(), 3
        ),
        "Python: `mix`, to a frame": measure_seconds(lambda: minewater.mix(new_samples, model=model).to_frame(), 3),
        "Python: `watch`, to a frame": measure_seconds(
            lambda: minewater.watch(monitoring_path, model=model).to_frame(), 3
        ),
        "Python: `describe`, to a frame": measure_seconds(lambda: minewater.describe(ledger).to_frame(), 3),
        "Python: `SourceClassifier.fit`": measure_seconds(lambda: SourceClassifier().fit(ledger, ledger["source"])),
        "Python: `predict_candidates`": measure_seconds(lambda: model.predict_candidates(new_samples)),
        "Python: `MixingModel.predict`": measure_seconds(lambda: mixing_model.predict(new_samples)),
    }


def measure_cli(temporary_directory, ledger_path, new_path, lab_path):
    model = temporary_directory / "model.json"
    monitoring_path = inputs.write_monitoring_series(
        temporary_directory / "faces.csv", max(len(read_samples(new_path)), 12)
    )
    watch_arguments = ("watch", monitoring_path, "--model", model, "--hazardous", "source 1")
    commands = {
        "check": ("check", lab_path),
        "train": ("train", ledger_path, "-o", model),
        "train --method paper": ("train", ledger_path, "--method", "paper", "-o", temporary_directory / "paper.json"),
        "identify --model": ("identify", new_path, "--model", model, "--format", "csv"),
        "rules": ("rules", model),
        "mix --model": ("mix", new_path, "--model", model, "--format", "csv"),
        "watch --model": watch_arguments,
        "watch --model, Word": (*watch_arguments, "-o", temporary_directory / "watch.docx"),
        "describe, Word": ("describe", ledger_path, "-o", temporary_directory / "chapter.docx"),
        "study rules, Word": ("study", "rules", ledger_path, "-o", temporary_directory / "study.docx"),
        "grade": ("grade", lab_path),
        "grade --format json": ("grade", lab_path, "--format", "json"),
        "score train": (
            "score",
            "train",
            ledger_path,
            "--inputs",
            "SO4,Ca,Mg",
            "-o",
            temporary_directory / "score.json",
        ),
        "plot piper": ("plot", "piper", new_path, "--model", model, "-o", temporary_directory / "piper.png"),
        "report, Word": ("report", new_path, "--model", model, "-o", temporary_directory / "memo.docx"),
    }
    return {f"`{name}`": measure_command_seconds(*arguments) for name, arguments in commands.items()}
