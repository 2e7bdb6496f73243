"""Compare the CPU time of each task with that of a comparable library in the same run."""

import contextlib
import io
import sys
import warnings

import numpy as np
import pandas as pd

from benchmarks import inputs
from benchmarks.timing import EXECUTABLE, format_duration, measure_seconds, print_header, print_row, run_process
from minewater import BeliefRuleRegressor, read_samples
from minewater.report import figures

REFERENCE_VALUES = [[-10, -5, -3, -1, 0, 1, 2, 3], [-0.01, -0.005, -0.002, 0, 0.002, 0.005, 0.01]]
UTILITIES = [0, 2, 4, 6, 8]
RANDOM_FOREST_SCRIPT = """
import sys, pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
table = pd.read_csv(sys.argv[1])
X = table.drop(columns=["sample", "source"])
y = table["source"]
cross_val_score(RandomForestClassifier(), X, y)
RandomForestClassifier().fit(X, y).predict(X[:4])
"""


def print_comparison(label, peer_label, elapsed, peer_elapsed):
    print_row(
        label,
        format_duration(elapsed),
        peer_label,
        format_duration(peer_elapsed),
        f"{peer_elapsed / elapsed:.2g}×" if peer_elapsed < 10 * elapsed else f"{peer_elapsed / elapsed:.0f}×",
    )


def run_benchmark(temporary_directory, data_directory):
    print_header("Work", "minewater", "Beside", "Its time", "Speed ratio")
    compare_rule_bases(data_directory)
    compare_commands(temporary_directory)
    compare_piper_diagrams(temporary_directory)


def compare_rule_bases(data_directory):
    from desdeo_brb import BRBModel

    rng = np.random.default_rng(0)
    random_inputs = rng.uniform([-10, -0.01], [3, 0.01], (100_000, 2))
    if data_directory:
        rows = pd.read_csv(data_directory / "pipeline_leak.csv").to_numpy()
    else:
        rows = np.column_stack([random_inputs[:2000], 8 / (1 + np.exp(random_inputs[:2000] @ [1, 300] + 3))])
    training_sets = [rows[np.random.default_rng(seed).permutation(len(rows))[:500]] for seed in range(8)]

    def build_peer_model(backend):
        return BRBModel(
            [np.array(values, float) for values in REFERENCE_VALUES], np.array(UTILITIES, float), backend=backend
        )

    def measure_training(model_factory, method_name):
        """Return the last model, the median training time, and the mean squared error on all rows,
        averaged over fits.
        """
        times = []
        errors = []
        for training_set in training_sets:
            model = model_factory()
            times.append(
                measure_seconds(
                    lambda model=model, training_set=training_set: model.fit(training_set[:, :2], training_set[:, 2]),
                    1,
                    warm_up=False,
                )
            )
            errors.append(np.mean((getattr(model, method_name)(rows[:, :2]) - rows[:, 2]) ** 2))
        return model, np.median(times), np.mean(errors)

    (regressor, jax_model), times, errors = zip(
        measure_training(lambda: BeliefRuleRegressor(REFERENCE_VALUES, UTILITIES), "predict"),
        measure_training(lambda: build_peer_model("jax"), "predict_values"),
        strict=True,
    )
    dataset_name = "pipeline-leak" if data_directory else "simulated"
    print_comparison(
        f"Training on 500 {dataset_name} rows (MSE {errors[0]:.3f})", f"desdeo-brb, JAX (MSE {errors[1]:.3f})", *times
    )
    peers = {"JAX": jax_model, "NumPy": build_peer_model("numpy")}
    for batch, repeats in ((random_inputs, 7), (random_inputs[:1], 501)):
        peer_times = {
            name: measure_seconds(lambda model=model, batch=batch: model.predict_values(batch), repeats)
            for name, model in peers.items()
        }
        fastest_backend = min(peer_times, key=peer_times.get)
        elapsed = measure_seconds(lambda batch=batch: regressor.predict(batch), repeats)
        noun = "row" if len(batch) == 1 else "rows"
        print_comparison(
            f"Inference, {len(batch):,} {noun}", f"desdeo-brb, {fastest_backend}", elapsed, peer_times[fastest_backend]
        )


def compare_commands(temporary_directory):
    ledger = inputs.write_ledger(temporary_directory / "ledger.csv", 67)
    new_samples = inputs.write_ledger(temporary_directory / "new.csv", 4, seed=2)
    command = (EXECUTABLE, "identify", new_samples, "--ledger", ledger, "--hazardous", "source 1")
    print_comparison(
        "`identify --ledger`, 67 samples, with a hazardous source",
        "a cross-validated random forest",
        measure_seconds(lambda: run_process(*command), 3),
        measure_seconds(lambda: run_process(sys.executable, "-c", RANDOM_FOREST_SCRIPT, ledger), 3),
    )


def compare_piper_diagrams(temporary_directory):
    import matplotlib

    matplotlib.use("agg")
    from wqchartpy import triangle_piper

    samples = read_samples(inputs.write_ledger(temporary_directory / "piper.csv", 1000))
    table = samples.to_frame().rename(columns={"sample": "Sample", "source": "Label", "Na+K": "Na"})
    table = table.assign(K=0.0, CO3=0.0, Color="tab:blue", Marker="o", Size=20, Alpha=0.7)

    def draw_peer_diagram():
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            triangle_piper.plot(table, unit="mg/L", figname=str(temporary_directory / "theirs"), figformat="png")

    elapsed = measure_seconds(lambda: figures.save(figures.piper(samples), temporary_directory / "ours.png"))
    print_comparison(
        "Piper diagram, 1,000 samples", "WQChartPy", elapsed, measure_seconds(draw_peer_diagram, 1, warm_up=False)
    )
