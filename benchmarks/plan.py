"""Measure the CPU time of `minewater plan` on simulated mines, against its time for one stream and one use."""

import numpy as np
import pandas as pd

from benchmarks.timing import format_duration, measure_command_seconds, print_header, print_row

STANDARDS = ("gb50383", "gb50359", "gbt18920", "gbt19923", "gb5084", "dust", "gb5749")
TREATMENTS = "treatment,cost,recovery,TDS,Cl,SO4,hardness,SS,Fe,Mn,F\nfilter,0.4,1,,,,,0.99,0.9,0.9,\n"
TREATMENTS += "NF,1.2,0.85,0.6,0.3,0.95,0.9,0.99,0.9,0.9,0.5\nRO,2.6,0.75,0.97,0.95,0.99,0.97,0.99,0.99,0.99,0.95\n"


def write_problem(directory, stream_count, use_count, demand_fraction=0.6, seed=0):
    """Write three analyses of each stream, of which every tenth is acid, and return the command's arguments."""
    rng = np.random.default_rng(seed)

    def draw(median, sigma=0.6):
        return np.repeat(rng.lognormal(np.log(median), sigma, stream_count), 3) * rng.uniform(
            0.9, 1.1, 3 * stream_count
        )

    is_acid = np.repeat(np.arange(stream_count) % 10 == 9, 3)
    ions = {"Ca": draw(90), "Mg": draw(35), "Cl": draw(150), "SO4": draw(500), "HCO3": draw(280, 0.3) * ~is_acid}
    anion_excess = (
        ions["Cl"] / 35.45 + ions["SO4"] / 48.03 + ions["HCO3"] / 61.02 - ions["Ca"] / 20.04 - ions["Mg"] / 12.15
    )
    ions["Na"] = 22.99 * anion_excess.clip(0.5)
    flows = rng.integers(20, 200, stream_count)
    streams = pd.DataFrame(
        {
            "site": np.repeat([f"S{index + 1}" for index in range(stream_count)], 3),
            "flow (m3/h)": np.repeat(flows, 3),
            "pH": np.where(is_acid, draw(3.5, 0.05), 7 + draw(0.8, 0.4)),
            **ions,
            "TDS": sum(ions.values()) - ions["HCO3"] / 2,
            "SS": draw(120),
            "Fe": np.where(is_acid, draw(40), draw(0.5)),
            "Mn": draw(0.15),
            "F": draw(0.9),
        }
    )
    weights = rng.uniform(0.3, 1, use_count)
    demands = pd.DataFrame(
        {
            "use": [f"U{index + 1}" for index in range(use_count)],
            "flow (m3/h)": weights / weights.sum() * demand_fraction * flows.sum(),
            "standard": np.resize(STANDARDS, use_count),
            "TDS": rng.integers(400, 2000, use_count),
        }
    )
    name = f"{stream_count}-{use_count}-{demand_fraction}"
    streams.round(3).to_csv(directory / f"streams-{name}.csv", index=False)
    demands.round(1).to_csv(directory / f"demands-{name}.csv", index=False)
    return ["plan", directory / f"streams-{name}.csv", "--demands", directory / f"demands-{name}.csv"]


def run_benchmark(temporary_directory, data_directory):
    (temporary_directory / "treatments.csv").write_text(TREATMENTS)
    print_header("Plan", "1 stream, 1 use", "50 streams, 20 uses", "Ratio")
    cases = (
        ("No treatment", 0.6, ["--no-treatment"]),
        ("Three treatments", 0.6, ["--treatments", temporary_directory / "treatments.csv"]),
        ("Bundled treatments", 0.6, []),
        ("Bundled treatments, demand above supply", 1.3, []),
        ("Bundled treatments, with `--discharge`", 0.6, ["--discharge", "gb20426", "--discharge", "mee2020-63"]),
    )
    for title, demand_fraction, options in cases:
        commands = [
            [*write_problem(temporary_directory, *size, demand_fraction), *options, "--format", "json"]
            for size in ((1, 1), (50, 20))
        ]
        seconds = np.median([[measure_command_seconds(*command) for command in commands] for _ in range(3)], axis=0)
        print_row(title, *map(format_duration, seconds), f"{seconds[1] / seconds[0]:.1f}")
