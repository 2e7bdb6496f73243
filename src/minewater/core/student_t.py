"""Student's t distribution by numerical integration. Importing SciPy for it would take longer than most commands."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from minewater.core.arrays import Floats

_INTERVAL_COUNT = 20_000  # gives quantiles with a relative error below 1e-4, up to 5,000 degrees of freedom


def compute_t_survival(t_statistics: Floats, degrees_of_freedom: float) -> Floats:
    """Return the upper tail probability of each of `t_statistics`."""
    angles, log_tails = _tabulate_tail(degrees_of_freedom)
    return np.exp(np.interp(np.arctan2(np.sqrt(degrees_of_freedom), t_statistics), angles, log_tails))


def compute_t_quantile(probability: float, degrees_of_freedom: float) -> float:
    """Return the quantile at `probability`. `degrees_of_freedom` is at least 1, and may be fractional or infinite."""
    if math.isinf(degrees_of_freedom):
        return NormalDist().inv_cdf(probability)
    angles, log_tails = _tabulate_tail(degrees_of_freedom)
    return math.sqrt(degrees_of_freedom) / math.tan(np.interp(math.log1p(-probability), log_tails, angles))


@lru_cache(maxsize=64)
def _tabulate_tail(degrees_of_freedom: float) -> tuple[Floats, Floats]:
    """Return angles and log tail probabilities. The density of arccot(t / √df) is proportional to sin^(df - 1)."""
    edges = np.linspace(0, 1, _INTERVAL_COUNT + 1) ** 2 * np.pi
    tails = np.cumsum(np.sin((edges[1:] + edges[:-1]) / 2) ** (degrees_of_freedom - 1) * np.diff(edges))
    return edges[1:], np.log((tails / tails[-1]).clip(np.finfo(float).tiny))
