"""False-positive rate and power of the trend test, on simulated series, beside the uncorrected Mann-Kendall test."""

import numpy as np

from minewater.monitoring.trend import ALPHA, compute_mann_kendall_p_value, run_trend_test

SERIES_COUNT = 1_000
WEEK, MONTH, QUARTER, YEAR = 7.0, 365.25 / 12, 365.25 / 4, 365.25
CORRELATIONS = (0, 0.5, 0.8, 0.9)
SCHEDULES = [(8, QUARTER), (12, MONTH), (24, MONTH), (52, WEEK), (104, WEEK), (500, WEEK), (20, YEAR)]


def simulate_errors(rng, days, correlation, series_count=SERIES_COUNT):
    """Return stationary AR(1) series (series, days) of variance 1, with `correlation` at the mean interval."""
    errors = rng.normal(size=(len(days), series_count))
    for index, factor in enumerate(correlation ** (np.diff(days) / np.diff(days).mean()), 1):
        errors[index] = factor * errors[index - 1] + np.sqrt(1 - factor**2) * errors[index]
    return errors.T


def format_rates(days, deviations, limits=0.0, alphas=(ALPHA,)):
    """Return the percentage of series that are significant at each of `alphas`, and in brackets when uncorrected."""
    p_values = []
    for values in 100 + 5 * deviations:
        low, high = np.where(values < limits, 0, values), np.maximum(values, limits)
        p_values.append([run_trend_test(days, low, high).p_value, compute_mann_kendall_p_value(days, low, high)])
    return " | ".join("{:.1f} ({:.0f})".format(*100 * (np.array(p_values) <= alpha).mean(0)) for alpha in alphas)


def iter_stationary_scenarios(rng):
    """Yield (name, days, deviations, detection limits) for series with no trend."""
    days = np.r_[0, rng.exponential(14, 29).cumsum()]
    yield "30 irregular dates, correlation 0.8", days, simulate_errors(rng, days, 0.8), 0.0
    days = np.arange(30) * WEEK
    errors = simulate_errors(rng, days, 0.8)
    yield "30 weekly, 0.8, rounded to 1 SD", days, errors.round(), 0.0
    yield "30 weekly, 0.8, half non-detects, rising limit", days, errors, np.repeat([97.0, 103.0], 15)
    yield "30 weekly, 0.8, lognormal", days, np.exp(errors), 0.0
    for count, interval in [(6, MONTH), (26, WEEK), (12, MONTH), (52, WEEK), (18, MONTH), (8, QUARTER), (36, MONTH)]:
        days = np.arange(count) * interval
        cycle = 3 * np.sin(2 * np.pi * (days / YEAR + rng.random((SERIES_COUNT, 1))))
        yield (
            f"{count} every {interval:.0f} days, 0.5, cycle of 3 SD",
            days,
            simulate_errors(rng, days, 0.5) + cycle,
            0.0,
        )


def iter_trend_scenarios(rng):
    """Yield (name, days, deviations) for series with an increase and independent errors."""
    linear_scenarios = [(count, QUARTER, rise) for count in (6, 8, 12) for rise in (6, 12, 20)]
    for count, interval, rise in [*linear_scenarios, (24, MONTH, 3), (52, WEEK, 3)]:
        days = np.arange(count) * interval
        deviations = simulate_errors(rng, days, 0) + rise * days / days[-1]
        yield f"{count} every {interval:.0f} days, rise of {rise} SD", days, deviations
    days = np.arange(24) * MONTH
    errors = simulate_errors(rng, days, 0)
    yield (
        "24 monthly, rise of 6 SD, cycle of 5 SD",
        days,
        errors + days / days[-1] * 6 + 5 * np.sin(2 * np.pi * days / YEAR),
    )
    yield "24 monthly, step of 4 SD", days, errors + 4 * (days >= YEAR)


def run_benchmark(temporary_directory, data_directory):
    rng = np.random.default_rng(0)
    print(f"Percent of {SERIES_COUNT} simulated series called increasing (uncorrected Mann-Kendall test in brackets)\n")
    print(f"| No trend; lag-one correlation | {' | '.join(map(str, CORRELATIONS))} | {CORRELATIONS[-1]}, at 0.5% |")
    for count, interval in SCHEDULES:
        days = np.arange(count) * interval
        cells = [format_rates(days, simulate_errors(rng, days, correlation)) for correlation in CORRELATIONS[:-1]]
        cells.append(format_rates(days, simulate_errors(rng, days, CORRELATIONS[-1]), alphas=(ALPHA, ALPHA / 10)))
        print(f"| {count} every {interval:.0f} days | {' | '.join(cells)} |")
    print("\n| No trend | At 5% |")
    for name, days, deviations, limits in iter_stationary_scenarios(rng):
        print(f"| {name} | {format_rates(days, deviations, limits)} |")
    print("\n| Trend | At 5% | At 0.5% |")
    for name, days, deviations in iter_trend_scenarios(rng):
        print(f"| {name} | {format_rates(days, deviations, alphas=(ALPHA, ALPHA / 10))} |")
