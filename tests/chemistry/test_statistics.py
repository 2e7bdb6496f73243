import numpy as np
import pytest
from helpers import format_csv, read_csv_text
from scipy.stats import mannwhitneyu, spearmanr

from minewater.chemistry.statistics import Extremum, compute_correlations, measure_separation, summarize_results


def make_result_column(cells, header="Fe"):
    samples = read_csv_text(format_csv([["id", header], *([f"W{row}", cell] for row, cell in enumerate(cells))]))
    return samples.results[header]


def test_censored_summary_matches_helsel_example():
    """Arsenic in Oahu streams (Helsel, Statistics for Censored Environmental Data), with three detection limits."""
    detected = [1.7, 3.2, 2.8, 0.7, 0.9, 0.5, 0.5, 0.5, 0.7, 0.6, 1.5]
    summary = summarize_results(make_result_column([*detected, *["<1"] * 4, *["<2"] * 8, "<0.9"]))
    assert (summary.count, summary.non_detect_count) == (24, 13)
    assert (summary.mean, summary.std) == pytest.approx((0.97, 0.72), abs=0.005)
    assert np.isnan(summary.median)


def test_censored_lognormal_mean_is_recovered():
    values = np.random.default_rng(0).lognormal(0, 0.4, 2000).round(4)
    summary = summarize_results(make_result_column([value if value >= 1.2 else "<1.2" for value in values]))
    assert summary.mean == pytest.approx(values.mean(), rel=0.02)
    assert summary.minimum == Extremum(1.2, "<")


def test_heavy_censoring_gives_only_range():
    summary = summarize_results(make_result_column([0.5, 0.7, 0.9, *["<0.1"] * 17]))
    assert np.isnan([summary.median, summary.mean, summary.cv]).all()
    assert (summary.minimum, summary.maximum) == (Extremum(0.1, "<"), Extremum(0.9))


def test_right_censored_result_gives_median_but_no_mean():
    summary = summarize_results(make_result_column([1, 2, 3, 4, ">10"]))
    assert (summary.median, summary.maximum) == (3, Extremum(10, ">"))
    assert np.isnan(summary.mean)


def test_coefficient_of_variation_requires_ratio_scale():
    assert summarize_results(make_result_column([6, 7, 8])).cv == pytest.approx(1 / 7)
    assert np.isnan(summarize_results(make_result_column([6, 7, 8], "pH")).cv)


def test_correlation_ties_results_below_highest_detection_limit():
    iron = make_result_column(["<1", 0.5, "<0.1", 2, 3, 4, 5, 6, 7, 9])
    [correlation] = compute_correlations([iron, make_result_column(range(1, 11), "Mn")])
    assert correlation.coefficient == pytest.approx(spearmanr([0, 0, 0, 2, 3, 4, 5, 6, 7, 9], range(10)).statistic)
    assert correlation.p_value == pytest.approx(spearmanr([0, 0, 0, 2, 3, 4, 5, 6, 7, 9], range(10)).pvalue)


def test_separation_equals_normalized_mann_whitney_u():
    rng = np.random.default_rng(0)
    first_group, second_group = rng.normal(1, 1, 40).round(1), rng.normal(0, 1, 30).round(1)
    result = measure_separation(
        np.column_stack([first_group, first_group]), np.column_stack([second_group, second_group]), 1, 5
    )
    assert result.auc == pytest.approx(mannwhitneyu(first_group, second_group).statistic / (40 * 30))
    assert result.is_first_higher
