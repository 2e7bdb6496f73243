"""How the inflows measured against a site's baseline replace the ledger's fractions. The mine is simulated."""

import numpy as np
import pytest
from helpers import GOAF, SANDSTONE, SEA_WATER, make_samples, mix_waters
from messages import list_codes
from pytest import approx

from minewater.identification.classification import classify_samples
from minewater.identification.mixing_fractions import SiteInflows, estimate_mixing_fractions

GOAF_NAME, LIMESTONE_NAME, SANDSTONE_NAME = "Goaf water", "Ordovician limestone", "Roof sandstone"


def apply_inflows(model, waters, inflows, alarmed=(), sources=None):
    """Estimate the fractions of `waters`, of which only the first has `inflows`, with itself as the baseline."""
    shape = len(waters), len(model.sources)
    fractions, is_alarmed = np.full((*shape, 3), np.nan), np.zeros(shape, dtype=bool)
    for name, interval in inflows.items():
        fractions[0, model.sources.index(name)] = interval
    is_alarmed[0] = np.isin(model.sources, alarmed)
    verdicts = classify_samples(model, make_samples(*waters)).with_site_evidence(is_alarmed, np.zeros(shape))
    alarm_sources = np.full(len(waters), -1)
    alarm_sources[0] = model.sources.index(alarmed[-1]) if alarmed else -1
    site_inflows = SiteInflows(np.array(waters, dtype=float), fractions, alarm_sources)
    return estimate_mixing_fractions(verdicts, sources or model.sources, site_inflows)


def get_interval(model, fractions, name, row=0):
    return [values[row, model.sources.index(name)] for values in (fractions.estimate, fractions.low, fractions.high)]


def test_alarmed_inflow_is_kept_and_the_other_sources_share_the_remainder(training):
    model = training.model
    inflows = {GOAF_NAME: (0.4, 0.3, 0.5), LIMESTONE_NAME: (0.04, 0.01, 0.9)}
    fractions, reasons, remarks = apply_inflows(model, [SANDSTONE] * 2, inflows, [GOAF_NAME])
    assert get_interval(model, fractions, GOAF_NAME) == [0.4, 0.3, 0.5]
    ledger_bound = get_interval(model, fractions, LIMESTONE_NAME, row=1)[2]
    assert get_interval(model, fractions, LIMESTONE_NAME) == [0.04, 0.01, ledger_bound]
    assert get_interval(model, fractions, SANDSTONE_NAME) == approx([0.55, 0.5, 0.7], abs=0.015)
    assert get_interval(model, fractions, SANDSTONE_NAME, row=1)[0] > 0.9
    assert fractions.estimate.sum(1) == approx([1, 1])
    assert (reasons, list(remarks), list_codes(remarks[0])) == ({}, [0], ["mix.from_baseline"])
    assert fractions.confounded_pairs == {}


def test_two_large_inflows_are_alternatives_and_are_not_added(training):
    model = training.model
    inflows = {GOAF_NAME: (0.06, 0.02, 0.35), LIMESTONE_NAME: (0.4, 0.3, 0.5)}
    fractions, _, _ = apply_inflows(model, [SANDSTONE], inflows, list(inflows))
    assert [get_interval(model, fractions, name) for name in inflows] == [[0, 0, 0.35], [0.4, 0, 0.5]]
    assert fractions.confounded_pairs == {0: [tuple(sorted(map(model.sources.index, inflows)))]}


@pytest.mark.parametrize(("inflow", "is_raised"), [((0.1, 0.05, 0.2), False), ((0.99, 0.98, 1), True)])
def test_inflow_to_hazardous_baseline_water_is_only_a_lower_limit(training, inflow, is_raised):
    model = training.model
    fractions, _, remarks = apply_inflows(model, [mix_waters(GOAF, 0.8)] * 2, {GOAF_NAME: inflow}, [GOAF_NAME])
    expected = list(inflow) if is_raised else get_interval(model, fractions, GOAF_NAME, row=1)
    assert get_interval(model, fractions, GOAF_NAME) == approx(expected, abs=0.02)
    assert list_codes(remarks[0]) == ["mix.baseline_is_hazardous"]


def test_selection_of_sources_is_refused_for_a_water_that_needs_another(training):
    model, sources = training.model, (LIMESTONE_NAME, SANDSTONE_NAME)
    fractions, reasons, _ = apply_inflows(model, [SANDSTONE, GOAF, SEA_WATER], {}, sources=sources)
    assert {row: list_codes(findings) for row, findings in reasons.items()} == {
        1: ["mix.needs_others"],
        2: ["mix.no_fit_of"],
    }
    assert reasons[1][0].values["others"] == [GOAF_NAME]
    assert get_interval(model, fractions, GOAF_NAME) == [0, 0, 0]
