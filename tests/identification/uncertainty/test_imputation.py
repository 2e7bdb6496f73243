import numpy as np
import pytest
from helpers import IONS, format_csv, read_csv_text
from stub_models import build_samples

from minewater.chemistry.ions import MG_PER_MEQ, extract_major_ions
from minewater.identification.uncertainty.imputation import compute_balance_quantiles, impute_ions
from minewater.samples.table import Qualifier

MEQ = np.array([2.0, 5, 3, 1, 4, 5])
REFERENCE_BALANCE = (-2.0, 0.0, 2.0)


def impute_from_meq(meq, reference_balance=REFERENCE_BALANCE, inputs=IONS, **cells):
    row = [cells.get(ion, concentration) for ion, concentration in zip(IONS, np.array(meq) * MG_PER_MEQ, strict=True)]
    return impute_ions(build_samples(row), tuple(inputs), reference_balance)


@pytest.mark.parametrize("ion", IONS)
def test_single_missing_ion_is_imputed_by_electroneutrality(ion):
    imputation = impute_from_meq(MEQ, **{ion: None})
    assert imputation.mg[0] / MG_PER_MEQ == pytest.approx(MEQ)
    assert imputation.is_imputed[0].tolist() == [name == ion for name in IONS]
    assert [extract_major_ions(build_samples(mg)).balance[0] for mg in imputation.alternative_mg] == pytest.approx(
        [-2, 2]
    )


def test_imputation_targets_ledger_median_balance():
    assert impute_from_meq(MEQ, (3, 5, 7), Ca=None).balance == pytest.approx([5])


def test_imputed_value_is_never_negative():
    imputation = impute_from_meq([12, 5, 3, 1, 4, 5], Mg=None)
    assert imputation.mg[0, 2] / MG_PER_MEQ[2] == pytest.approx(0.005 * 17)
    assert imputation.balance[0] > 25


def test_no_imputation_with_two_missing_ions_or_fewer_inputs():
    assert np.isnan(impute_from_meq(MEQ, Ca=None, Cl=None).mg).sum() == 2
    assert np.isnan(impute_from_meq(MEQ, inputs=IONS[:5]).mg[0]).tolist() == [False] * 5 + [True]


def test_non_detect_variants_are_zero_and_detection_limit():
    imputation = impute_from_meq(MEQ, Cl="<70")
    assert (imputation.mg[0, 3], imputation.alternative_mg[:, 3].tolist()) == (35, [0, 70])


def test_failed_balance_yields_one_variant_per_correctable_ion():
    corrected = [[2, 5.5, 2.5, 1, 4, 5], [2, 8.5, 2.5, 4, 4, 5], [2, 8.5, 2.5, 1, 7, 5], [2, 8.5, 2.5, 1, 4, 8]]
    assert impute_from_meq([2, 8.5, 2.5, 1, 4, 5]).alternative_mg / MG_PER_MEQ == pytest.approx(np.array(corrected))
    assert len(impute_from_meq([2, 7, 3, 1, 4, 5]).alternative_mg) == 0
    assert len(impute_from_meq([2, 8, 3, 1, 4, 5], (8, 10, 12)).alternative_mg) == 0


def test_reference_balance_range_has_minimum_width():
    assert compute_balance_quantiles(extract_major_ions(build_samples(MEQ * MG_PER_MEQ))) == pytest.approx((-2, 0, 2))
    assert compute_balance_quantiles(extract_major_ions(build_samples([None, 1, 1, 1, 1, 1]))) == (-2, 0, 2)
    cations = [(100 + balance) / (100 - balance) for balance in range(-10, 31, 2)]
    compositions = [MEQ * MG_PER_MEQ * np.repeat([factor, 1], 3) for factor in cations]
    with_false_zero = [*compositions, [0, 20, 12, 355, 48, 305]]
    assert compute_balance_quantiles(extract_major_ions(build_samples(*with_false_zero))) == pytest.approx((-4, 10, 24))


def test_percentages_are_imputed_to_sum_to_100_regardless_of_reference_balance():
    table = read_csv_text(format_csv([[f"{ion} meq%" for ion in IONS], [20, "", 30, 10, 40, 50]]))
    imputation = impute_ions(table, tuple(IONS), (8, 10, 12))
    assert imputation.mg[0, 1] / MG_PER_MEQ[1] == pytest.approx(50)
    assert imputation.alternative_mg[:, 1] / MG_PER_MEQ[1] == pytest.approx([100 * 98 / 102 - 50, 100 * 102 / 98 - 50])


def test_per_ion_variants_require_complete_analysis_failing_absolute_and_relative_balance():
    balanced_but_atypical = impute_from_meq(MEQ, (13, 15, 17))
    assert len(balanced_but_atypical.alternative_mg) == 0
    assert len(impute_from_meq([2, 8.5, 2.5, 1, 4, 5], (0, 2, 30)).alternative_mg) == 4
    assert len(impute_from_meq([2, 8.5, 2.5, 1, 4, 5], inputs=IONS[:5]).alternative_mg) == 0
    with_false_zero = impute_from_meq([0, 3, 2, 1, 4, 5])
    assert (len(with_false_zero.alternative_mg), with_false_zero.balance[0]) == (2, pytest.approx(0, abs=1e-9))


def test_qualifiers_are_reported_per_input():
    table = read_csv_text(format_csv([[*IONS, "Sr"], ["", "", 36, "<70", 192, 305, "<1"]]))
    imputation = impute_ions(table, (*IONS[:3], *IONS[4:], "Sr"), REFERENCE_BALANCE)
    assert [imputation.get_qualifiers(key, table)[0] for key in ("Ca", "Mg", "Sr")] == [0, 1, 2]
    assert not imputation.is_non_detect.any()  # Cl is not a model input


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"HCO3": [305], "pH": [3]}, Qualifier.EXACT),
        ({"HCO3": [None], "pH": [3], "SO4": [480]}, Qualifier.MISSING),
        ({"pH": [3], "SO4": [480]}, Qualifier.MISSING),
        ({"HCO3": [None], "pH": [7]}, Qualifier.MISSING),
        ({"HCO3": [0], "pH": [7]}, Qualifier.MISSING),
        ({"HCO3": ["<600"], "pH": [7]}, Qualifier.BELOW),
    ],
    ids=["measured", "assumed-zero", "no-column", "imputed", "false-zero", "non-detect"],
)
def test_bicarbonate_counts_as_measured_only_if_it_was_reported(cells, expected):
    """At pH 3, 480 mg/L of SO4 balances the analysis with no HCO3."""
    ions = {ion: [value] for ion, value in zip(IONS[:5], MEQ * MG_PER_MEQ, strict=False)}
    samples = build_samples(**ions | cells)
    imputation = impute_ions(samples, tuple(IONS), REFERENCE_BALANCE)
    assert [imputation.get_qualifiers(ion, samples)[0] for ion in IONS] == [*[Qualifier.EXACT] * 5, expected]


def test_imbalance_is_the_distance_from_zero_or_from_the_median_of_the_ledger():
    assert impute_from_meq(MEQ, (6, 8, 10)).compute_imbalance(np.array([-3, 1, 7, 12])).tolist() == [3, 1, 1, 4]


@pytest.mark.parametrize("sign", [-1, 1])
def test_reference_balance_of_a_ledger_that_lacks_most_of_one_side_is_limited(sign):
    water = MEQ * MG_PER_MEQ * np.repeat([100 + 90 * sign, 100 - 90 * sign], 3)
    assert compute_balance_quantiles(extract_major_ions(build_samples(water)))[1] == 60 * sign


def test_ion_that_is_no_input_is_not_imputed_and_needs_no_alternative():
    imputation = impute_from_meq([0, 3, 2, 1, 4, 5], inputs=IONS[1:])
    assert (imputation.is_imputed.any(), len(imputation.alternative_rows)) == (False, 0)


def test_ion_is_a_suspect_if_any_positive_concentration_restores_the_balance():
    """The cations are 3 meq/L in excess, so Na+K would be 0.02 meq/L, or 0.46 mg/L."""
    assert impute_from_meq([3.02, 7.48, 2.5, 1, 4, 5]).alternative_mg[0, 0] == pytest.approx(0.46, abs=0.01)
