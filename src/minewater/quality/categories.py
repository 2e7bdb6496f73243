"""The coal industry's categories of mine water. A sample can be in several, and is clean only if proven in none."""

from dataclasses import dataclass
from functools import cache
from math import inf

from minewater.core.arrays import Mask
from minewater.quality.amounts import AnalyteAmounts
from minewater.quality.grading import get_class_three_limit
from minewater.quality.intervals import can_meet_limit, combine_masks, is_within_limit
from minewater.quality.standard import Limit

CLEAN = "clean"
ACID_PH = 6.0
MAX_SUSPENDED_SOLIDS = 50.0  # mg/L, the discharge limit of GB 20426
MAX_FRESH_TDS = 1000.0  # mg/L
REQUIRED_POLLUTANTS = ("F", "Fe", "Mn")  # must be measured before special pollutants are excluded
OPTIONAL_POLLUTANTS = ("As", "Hg", "Cd", "Cr6+", "Pb", "Cu", "Zn", "Ni", "Se", "gross_alpha", "gross_beta")


@dataclass(frozen=True, eq=False)
class WaterCategories:
    """Masks of samples. `members` is keyed by category, including `CLEAN`.

    `undetermined` marks the samples that are neither proven in a category nor excluded from it. By category and then
    analyte, `exceeding` marks the results outside the threshold, and `unproven` those not shown to be within it.
    """

    members: dict[str, Mask]
    undetermined: dict[str, Mask]
    exceeding: dict[str, dict[str, Mask]]
    unproven: dict[str, dict[str, Mask]]


@cache
def get_category_limits() -> dict[str, dict[str, Limit]]:
    """Return the limits of each category, by analyte. A result outside any of them puts a sample in the category."""
    return {
        "suspended_solids": {"SS": Limit(-inf, MAX_SUSPENDED_SOLIDS)},
        "saline": {"TDS": Limit(-inf, MAX_FRESH_TDS)},
        "acid": {"pH": Limit(ACID_PH, inf)},
        "special_pollutant": {key: get_class_three_limit(key) for key in (*REQUIRED_POLLUTANTS, *OPTIONAL_POLLUTANTS)},
    }


def categorize_waters(amounts: AnalyteAmounts) -> WaterCategories:
    exceeding: dict[str, dict[str, Mask]] = {category: {} for category in get_category_limits()}
    unproven: dict[str, dict[str, Mask]] = {category: {} for category in get_category_limits()}
    for category, limits in get_category_limits().items():
        for key, limit in limits.items():
            is_optional = key in OPTIONAL_POLLUTANTS
            if is_optional and key not in amounts:
                continue
            interval = amounts.get_interval_or_equivalent(key)
            exceeding[category][key] = interval.has_value & ~can_meet_limit(limit, interval)
            unproven[category][key] = ~is_within_limit(limit, interval) & (interval.has_value | (not is_optional))
    members = {category: combine_masks(list(masks.values())) for category, masks in exceeding.items()}
    undetermined = {
        category: combine_masks(list(masks.values())) & ~members[category] for category, masks in unproven.items()
    }
    is_member = combine_masks(list(members.values()))
    is_undetermined = combine_masks(list(undetermined.values())) & ~is_member
    return WaterCategories(
        {CLEAN: ~is_member & ~is_undetermined} | members, {CLEAN: is_undetermined} | undetermined, exceeding, unproven
    )
