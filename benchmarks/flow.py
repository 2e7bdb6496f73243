"""False-alarm rate and power of the link between flow and head, on simulated series."""

import numpy as np
from scipy.signal import lfilter

from minewater.monitoring.aquifers import AquiferMatch
from minewater.monitoring.baseline_windows import Segment
from minewater.monitoring.flow_links import link_flow_to_heads
from minewater.monitoring.gauges import GaugeRecord, Gauges
from minewater.monitoring.ion_changes import AlarmLevel
from minewater.monitoring.series import Series

FACE_COUNT = 300
BOREHOLE_COUNT = 4  # all in a hazardous aquifer
DAYS = np.arange(365)
EVENT_DAY = 210
HAZARDOUS = AquiferMatch(("deep",), ("deep",), "source")


def simulate_ar1(rng, std, weekly_correlation=0.5):
    correlation = weekly_correlation ** (1 / 7)
    return std * lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=2 * len(DAYS)))[len(DAYS) :]


def simulate_regional_head(rng, regime):
    """Return the daily head (m) that the boreholes share."""
    phase = rng.uniform(0, 2 * np.pi)
    if regime == "steady":
        return np.zeros(len(DAYS))
    if regime == "declining 25 m a year":
        return -25 * DAYS / 365
    if regime == "seasonal, 10 m range":
        return 5 * np.sin(2 * np.pi * DAYS / 365 + phase)
    if regime == "random walk, 0.5 m a week":
        return rng.normal(0, 0.5 / np.sqrt(7), len(DAYS)).cumsum()
    days = np.arange(2 * len(DAYS))
    storms = (rng.random(len(days)) < 0.04 * (1 + np.sin(2 * np.pi * days / 365 + phase))) * rng.exponential(
        1.5, len(days)
    )
    return lfilter([1], [1, -np.exp(-1 / 60)], storms)[len(DAYS) :]


def simulate_levels(rng, regime, interval, flow_std, flow_factor, drawdown):
    """Return the days of one face, and its alarm levels. The event multiplies its flow by `flow_factor`."""

    def make_record(site, key, days, values, rows):
        return GaugeRecord(site, "", key, days.astype("datetime64[D]").astype("datetime64[s]"), values, rows, HAZARDOUS)

    after_event = DAYS >= EVENT_DAY
    flows = (
        30
        * np.exp(simulate_ar1(rng, flow_std) + rng.normal(0, 0.05, len(DAYS)))
        * np.where(after_event, flow_factor, 1)
    )
    days = DAYS[::interval]
    face = make_record("face", "flow", days, flows[days], np.arange(len(days)))
    regional = simulate_regional_head(rng, regime)
    boreholes = []
    for index in range(BOREHOLE_COUNT):
        heads = (
            regional + simulate_ar1(rng, 0.15) + rng.normal(0, 0.05, len(DAYS)) - drawdown * after_event * (index == 0)
        )
        read_days = DAYS[rng.integers(interval) :: interval]
        boreholes.append(
            make_record(str(index), "water_level", read_days, heads[read_days], np.full(len(read_days), -1))
        )
    series = Series("face", face.rows, face.timestamps)
    return days, link_flow_to_heads(Gauges((face,), tuple(boreholes)), [series], [Segment(face.rows)], len(days)).levels


def compute_alarm_rate(rng, *scenario, start=0, end=365):
    """Return the percentage of faces with a hazard alarm between the days `start` and `end`."""
    faces = (simulate_levels(rng, *scenario) for _ in range(FACE_COUNT))
    alarms = [(levels[(days >= start) & (days <= end)] == AlarmLevel.HAZARD).any() for days, levels in faces]
    return f"{100 * np.mean(alarms):.1f}"


def run_benchmark(temporary_directory, data_directory):
    rng = np.random.default_rng(0)
    print(f"Percent of {FACE_COUNT} simulated faces with a hazard alarm from flow and head\n")
    print("| Head | Read every | Quiet year | Quiet year, erratic flow | Unrelated rise | Rise, 3 m | Rise, 12 m |")
    regimes = ("steady", "declining 25 m a year", "seasonal, 10 m range", "random walk, 0.5 m a week", "storm recharge")
    for regime, interval in [*((regime, 7) for regime in regimes), (regimes[2], 1), (regimes[2], 30)]:
        cells = [compute_alarm_rate(rng, regime, interval, flow_std, 1, 0) for flow_std in (0.1, 0.3)]
        cells.append(compute_alarm_rate(rng, regime, interval, 0.1, 6, 0, start=EVENT_DAY))
        window = {"start": EVENT_DAY, "end": EVENT_DAY + interval}
        cells += [compute_alarm_rate(rng, regime, interval, 0.1, 6, drawdown, **window) for drawdown in (3, 12)]
        print(f"| {regime} | {interval} d | {' | '.join(cells)} |")
