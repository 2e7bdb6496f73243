"""Find the likely typing errors in a manually added or edited analysis, so that it can be confirmed before saving."""

from collections.abc import Iterator

import numpy as np

from minewater.chemistry.ions import BALANCE_FAIL_PERCENT, extract_major_ions
from minewater.core.analytes import MAJOR_IONS, get_analyte
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, make_finding
from minewater.io.parsing.normalization import make_label_key, make_name_key
from minewater.monitoring.sites import find_similar_name
from minewater.project.analysis import Cells
from minewater.project.review import build_review
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.samples.table import Qualifier

# The kinds of validation issue that a typing error causes.
CHECKED_ISSUE_KINDS = (
    *("conflicting", "impossible", "incomplete", "false_zeros", "charge_balance"),
    *("tds_ions", "tds_conductivity", "hardness", "dissolved"),
)
MAX_RATIO_TO_MAXIMUM = 3  # of an entered concentration to the dataset's maximum
MIN_REFERENCE_RESULTS = 10
MIN_UNIQUE_ID_FRACTION = 0.9  # below it, the dataset uses ids as site names or restarts its numbering


def find_entry_warnings(snapshot: ProjectSnapshot, change: Change) -> list[Finding]:
    """Return the warnings on the one analysis in `change`. A problem that it had in `snapshot` is not repeated."""
    [(number, analysis)] = change.analyses.items()
    previous_cells = snapshot.analyses[number].cells if number in snapshot.analyses else {}
    entered_cells = dict(analysis.cells.items() - previous_cells.items())
    updated = snapshot.with_change(change)
    if number not in updated.list_active_numbers(analysis.dataset):
        return []
    return [
        *_check_source(snapshot, updated, number, entered_cells),
        *_check_id(updated, number, entered_cells),
        *_check_site(snapshot, updated, number, entered_cells),
        *_check_magnitudes(updated, number, entered_cells),
        *_check_validation_issues(snapshot, updated, number),
        *_check_partial_balance(snapshot, updated, number),
    ]


def _check_source(
    snapshot: ProjectSnapshot, updated: ProjectSnapshot, number: int, entered_cells: Cells
) -> Iterator[Finding]:
    if updated.analyses[number].dataset != "ledger" or "source" not in entered_cells:
        return
    source = updated.get_resolved_cells(number)["source"]
    if not snapshot.sources or make_label_key(source) in map(make_label_key, snapshot.sources):
        return
    similar_labels = [name for item in updated.misspellings if item.label == source for name in item.similar_labels]
    if similar_labels:
        yield make_finding("entry.misspelt_source", source=source, sources=similar_labels)
    else:
        yield make_finding("entry.new_source", source=source, sources=snapshot.sources[:MAX_LISTED_ITEMS])


def _check_id(updated: ProjectSnapshot, number: int, entered_cells: Cells) -> Iterator[Finding]:
    if "id" not in entered_cells:
        return
    analysis = updated.analyses[number]
    others = [updated.analyses[other] for other in updated.list_numbers(analysis.dataset) if other != number]
    others = [other for other in others if other.exclusion_reason is None]  # a correction may reuse an excluded id
    keys = [make_label_key(other.name) for other in others]
    key = make_label_key(analysis.name)
    matches = [other.cells for other, other_key in zip(others, keys, strict=True) if other_key == key]
    if len(set(keys)) < MIN_UNIQUE_ID_FRACTION * len(keys):
        roles = ("source", "site", "date")
        matches = [cells for cells in matches if all(cells.get(role) == analysis.cells.get(role) for role in roles)]
    if matches:
        site, date = (matches[0].get(role, "–") for role in ("site", "date"))
        yield make_finding("entry.used_id", sample=analysis.name, site=site, date=date)


def _check_site(
    snapshot: ProjectSnapshot, updated: ProjectSnapshot, number: int, entered_cells: Cells
) -> Iterator[Finding]:
    """Warn of a new site that resembles a stored one. It would have no baseline, and so could raise no alarm."""
    dataset = updated.analyses[number].dataset
    if dataset == "ledger" or "site" not in entered_cells:
        return
    rows = [snapshot.analyses[other].cells for other in snapshot.list_active_numbers(dataset)]
    sites = list(dict.fromkeys(cells["site"] for cells in rows if "site" in cells))
    site = entered_cells["site"]
    if make_name_key(site) not in map(make_name_key, sites) and (similar_site := find_similar_name(site, sites)):
        yield make_finding("entry.similar_site", site=site, other=similar_site)


def _check_magnitudes(updated: ProjectSnapshot, number: int, entered_cells: Cells) -> Iterator[Finding]:
    """Warn of a concentration far above all others, which the charge balance misses in a partial analysis."""
    dataset = updated.analyses[number].dataset
    row = updated.list_active_numbers(dataset).index(number)
    for key, results in updated.get_results(dataset).items():
        if key not in entered_cells or results.qualifiers[row] != Qualifier.EXACT:
            continue
        if key not in MAJOR_IONS and not get_analyte(key).unit.endswith("g/L"):
            continue
        other_values = np.delete(results.values, row)
        other_values = other_values[other_values > 0]
        value = float(results.values[row])
        if len(other_values) >= MIN_REFERENCE_RESULTS and value > MAX_RATIO_TO_MAXIMUM * other_values.max():
            yield make_finding("entry.extreme_value", feature=key, value=value, maximum=float(other_values.max()))


def _check_validation_issues(snapshot: ProjectSnapshot, updated: ProjectSnapshot, number: int) -> Iterator[Finding]:
    dataset = updated.analyses[number].dataset
    review = build_review(updated, dataset)
    kinds = [kind for kind in CHECKED_ISSUE_KINDS if kind in review.issues.get(number, ())]
    if kinds and number in snapshot.analyses:
        previous_issues = build_review(snapshot, dataset).issues.get(number, {})
        kinds = [kind for kind in kinds if kind not in previous_issues]
    for kind in kinds:
        if kind == "charge_balance":
            [balance] = extract_major_ions(updated.select_samples([number])).balance
            yield make_finding("entry.charge_balance", percent=float(balance))
        else:
            yield make_finding("entry.issue", issue=make_finding(f"correction.{kind}"))


def _check_partial_balance(snapshot: ProjectSnapshot, updated: ProjectSnapshot, number: int) -> Iterator[Finding]:
    """Warn of a partial analysis whose charge balance fails for every value of its missing ions."""
    percent = _compute_partial_imbalance(updated, number)
    if abs(percent) > BALANCE_FAIL_PERCENT >= abs(_compute_partial_imbalance(snapshot, number)):
        yield make_finding("entry.excess_cations" if percent > 0 else "entry.excess_anions", percent=abs(percent))


def _compute_partial_imbalance(snapshot: ProjectSnapshot, number: int) -> float:
    """Return the minimum charge balance error of analysis `number`, or 0 unless it is active and partial."""
    analysis = snapshot.analyses.get(number)
    if analysis is None or number not in snapshot.list_active_numbers(analysis.dataset):
        return 0.0
    ions = extract_major_ions(snapshot.select_samples([number]))
    return float(np.nan_to_num(ions.minimum_imbalance[0])) if np.isnan(ions.meq).any() else 0.0
