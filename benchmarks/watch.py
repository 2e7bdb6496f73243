"""Change detection on real monitoring series, into which a real hazardous water is mixed numerically."""

import numpy as np
import pandas as pd

from benchmarks.accuracy import IONS
from benchmarks.hazards import print_metrics
from minewater import read_samples
from minewater.jobs.identify import open_ledger, train_from_ledger
from minewater.jobs.watch import detect_changes

# The hazardous fraction in the last samples of a site, by scenario.
SCENARIOS = {
    "steady": [0],
    "20%": [0.2],
    "50%": [0.5],
    "90%": [0.9],
    "creep to 20%": [0.05, 0.1, 0.15, 0.2],
    "0 to 80%": np.linspace(0, 0.8, 8),
}
# (monitoring file, ledger name, source treated as hazardous)
TASKS = [
    ("ohio_series.csv", "ohio", "Limestone"),
    ("ohio_series.csv", "ohio", "Sandstone"),
    ("ohio_series.csv", "ohio", "Unconsolidated"),
    ("lab_files/jianghan.csv", "ohio", "Limestone"),
    ("lab_files/jianghan.csv", "pingdingshan", "Cambrian limestone"),
]


def run_benchmark(temporary_directory, data_directory):
    if data_directory is None:
        return print("Skipped: pass a directory of real data with --data.")
    metrics_by_task = {}
    for file, ledger, hazard in TASKS:
        series = read_samples(data_directory / file).to_frame()
        if "Na+K" not in series:
            series["Na+K"] = series["Na"] + series["K"]
        if "source" in series:
            series = series[series["source"] != hazard]
        ledger = read_samples(data_directory / "sources" / f"{ledger}.csv").to_frame()
        metrics_by_task[f"{file.rpartition('/')[2]}: {hazard}"] = compute_detection_rates(
            series.dropna(subset=IONS), ledger, hazard
        )
    print_metrics(pd.DataFrame(metrics_by_task).T, "Series: hazard")
    return None


def split_series(series):
    """Yield segments of 8 or 12 consecutive samples from each well. Each segment is treated as one site."""
    for _, well in series.sort_values("date", kind="stable").groupby("site"):
        for number, start in enumerate(range(0, len(well) - 7, 8)):
            yield well[IONS].to_numpy()[start : start + (12 if number % 2 else 8)]


def compute_detection_rates(series, ledger, hazard):
    """Return alarm rates and fraction errors. The hazardous end members come from sites held out of training."""
    hazardous = ledger[ledger["source"] == hazard]
    held_out = hazardous[hazardous["site"].isin(hazardous["site"].unique()[1::2])]
    training = train_from_ledger(open_ledger(read_samples(ledger.drop(held_out.index)), hazardous=[hazard]))
    segments = list(split_series(series))
    end_members = np.random.default_rng(1).choice(held_out[IONS].to_numpy(), len(segments))

    def simulate_sites(scenario, omitted_count=0):
        tables = []
        for number, (segment, end_member) in enumerate(zip(segments, end_members, strict=True)):
            fractions = np.r_[np.zeros(len(segment) - len(scenario)), scenario][:, None]
            table = ((1 - fractions) * segment + fractions * end_member)[: len(segment) - omitted_count]
            tables.append(pd.DataFrame(table.round(2), columns=IONS).assign(site=f"face {number:04}"))
        result = detect_changes(read_samples(pd.concat(tables, ignore_index=True)), training)
        return sorted(result.sites, key=lambda site: site.name)

    alarms = {name: [site.alarm for site in simulate_sites(scenario)] for name, scenario in SCENARIOS.items()}
    detections = {name: np.array([alarm.level == "hazard" for alarm in outcome]) for name, outcome in alarms.items()}
    metrics = {f"Hazard: {name}": outcome.mean() for name, outcome in detections.items()}
    metrics["Any alarm: steady"] = np.mean([alarm.onset_row is not None for alarm in alarms["steady"]])
    fractions = {
        fraction: [alarm.fractions[hazard] for alarm in alarms[f"{fraction:.0%}"]] for fraction in (0.2, 0.5, 0.9)
    }
    for fraction in (0.2, 0.9):
        metrics[f"Error of {fraction:.0%}"] = np.mean(
            [abs(outcome.estimate - fraction) for outcome in fractions[fraction]]
        )
    metrics["Median at 90%"] = np.median([outcome.estimate for outcome in fractions[0.9]])
    metrics["Interval holds"] = np.mean(
        [[interval.low <= fraction <= interval.high for interval in fractions[fraction]] for fraction in fractions]
    )
    is_detectable = np.array(
        [(site.min_detectable_fractions.get(hazard) or 1) <= 0.2 for site in simulate_sites([0], omitted_count=1)]
    )
    metrics["20% caught where promised"] = detections["20%"][is_detectable].mean()
    return metrics
