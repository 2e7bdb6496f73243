import numpy as np
import pytest

from minewater.core.arrays import STRING_DTYPE
from minewater.core.storage import Upload
from minewater.io.reader import read_samples
from minewater.monitoring.sites import find_sampling_points
from minewater.quality.amounts import get_reported_amounts
from minewater.reuse.removal import compute_removals, find_treatment_plants


def measure_removals(text):
    samples = read_samples(Upload("plant.csv", text.encode()))
    [plant] = find_treatment_plants(find_sampling_points(samples)[0])
    return compute_removals(get_reported_amounts(samples), plant)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        (["A站 进口", "A站 出口"], [("A站", "A站 进口", "A站 出口")]),
        (["A站出水口", "A站进水口", "W1"], [("A站", "A站进水口", "A站出水口")]),
        (["1#A站进口", "2#A站出口"], [("A站", "1#A站进口", "2#A站出口")]),
        (["进水口", "出水口"], [("", "进水口", "出水口")]),
        (["Plant influent", "Plant effluent"], [("Plant", "Plant influent", "Plant effluent")]),
        (
            ["1#站进口", "2#站出口", "2#站进口", "1#站出口"],
            [("1#站", "1#站进口", "1#站出口"), ("2#站", "2#站进口", "2#站出口")],
        ),
        (["1#站进口", "2#站进口", "3#站出口"], []),
        (["A站进口", "B站出口"], []),
        (["Straw", "Untreated"], []),
    ],
    ids=["stage", "suffix", "numbered", "bare", "english", "two", "ambiguous", "different", "inside-word"],
)
def test_inlets_are_paired_with_their_own_outlets(points, expected):
    plants = find_treatment_plants(np.array(points, STRING_DTYPE))
    assert [(plant.name, plant.inlet, plant.outlet) for plant in plants] == expected


def test_removal_uses_only_days_sampled_on_both_sides():
    removals = measure_removals(
        "site,stage,date,SS,Cl,pH\nA,inlet,2025-01-01,100,40,7\nA,outlet,2025-01-01,10,60,8\nA,inlet,2025-02-01,900,40,7"
    )
    assert {key: removal.fraction for key, removal in removals.items()} == pytest.approx({"SS": 0.9, "Cl": -0.5})


def test_censored_results_give_a_lower_bound_or_no_removal():
    removals = measure_removals("site,stage,SS,Fe,COD\nA,inlet,400,<0.03,90\nA,outlet,<4,<0.03,>50")
    assert list(removals) == ["SS"]
    assert (removals["SS"].fraction, removals["SS"].is_lower_bound) == (pytest.approx(0.99), True)
