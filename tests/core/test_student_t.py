import numpy as np
import pytest
from scipy.stats import t as student_t

from minewater.core.student_t import compute_t_quantile, compute_t_survival


@pytest.mark.parametrize("degrees_of_freedom", [2, 7, 38])
def test_survival_matches_scipy(degrees_of_freedom):
    statistics = np.array([-3, 0, 1, 2.5, 6, 20])
    expected = student_t.sf(statistics, degrees_of_freedom)
    np.testing.assert_allclose(compute_t_survival(statistics, degrees_of_freedom), expected, rtol=1e-4)


@pytest.mark.parametrize("degrees_of_freedom", [1, 1.3, 2, 4.7, 60, 5000, np.inf])
def test_quantile_matches_scipy(degrees_of_freedom):
    probabilities = [0.6, 0.9, 0.95, 0.99, 0.999]
    quantiles = [compute_t_quantile(probability, degrees_of_freedom) for probability in probabilities]
    np.testing.assert_allclose(quantiles, student_t.ppf(probabilities, degrees_of_freedom), rtol=1e-4)
