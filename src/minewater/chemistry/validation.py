"""Find the validation issues in a table of analyses, and the cells that they affect."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from minewater.chemistry.checks import Check, CheckStatus, Duplicates, find_impossible_values, is_balanced_by_difference
from minewater.chemistry.ions import BICARBONATE, NO_BICARBONATE_PH, Ions
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Ints, Mask
from minewater.core.diagnostics import Finding, make_finding
from minewater.io.parsing.misspellings import find_misspellings
from minewater.samples.table import Samples

MIN_SOURCE_SAMPLES = 5
MAX_LISTED_DUPLICATES = 6
_ION_COLUMNS = (*MAJOR_IONS, "Na", "K")
_COLUMNS_BY_CHECK = {
    "charge_balance": _ION_COLUMNS,
    "tds_ions": ("TDS",),
    "tds_conductivity": ("TDS", "EC"),
    "hardness": ("hardness",),
}


@dataclass(frozen=True, eq=False)
class ValidationIssue:
    """One kind of validation issue, located in `rows` and `columns` (analyte keys or column roles)."""

    finding: Finding
    rows: Ints
    columns: tuple[str, ...]

    @property
    def kind(self) -> str:
        return self.finding.code.removeprefix("fault.")


def find_validation_issues(
    samples: Samples, ions: Ions, checks: tuple[Check, ...], duplicates: Duplicates
) -> tuple[ValidationIssue, ...]:
    """Return the validation issues of `samples`, most severe first."""
    issues = [
        _find_duplicate_issue("conflicting", samples, duplicates, duplicates.conflicting),
        _find_duplicate_issue("repeated", samples, duplicates, ~duplicates.conflicting),
        *_find_zero_issues(samples, ions),
        *_find_impossible_value_issues(samples),
        *_find_failed_check_issues(samples, ions, checks),
    ]
    issues = [issue for issue in issues if len(issue.rows)]
    if is_balanced_by_difference(ions):
        issues.append(ValidationIssue(make_finding("fault.by_difference"), np.empty(0, dtype=np.int64), ()))
    return (*issues, *(issue for issue in _find_label_issues(samples) if len(issue.rows)))


def _make_issue(kind: str, rows: Ints, columns: tuple[str, ...], names: list[str], **values: object) -> ValidationIssue:
    return ValidationIssue(make_finding(f"fault.{kind}", count=len(names), samples=names, **values), rows, columns)


def _find_duplicate_issue(kind: str, samples: Samples, duplicates: Duplicates, mask: Mask) -> ValidationIssue:
    rows = np.flatnonzero(mask & (duplicates.copy_counts > 1))
    names_by_analysis = defaultdict(list)
    for row in rows.tolist():
        name = samples.names[row]
        if kind == "conflicting":
            name = f"{name} ({samples.sources[row]})"
        names_by_analysis[duplicates.first_rows[row]].append(name)
    names = [" = ".join(copies[:MAX_LISTED_DUPLICATES]) for copies in names_by_analysis.values()]
    if kind == "conflicting":
        return _make_issue(kind, rows, ("source",), names)
    later_copies = rows[duplicates.first_rows[rows] != rows]
    return _make_issue(kind, later_copies, ("id",), names)


def _find_zero_issues(samples: Samples, ions: Ions) -> list[ValidationIssue]:
    other_zeros = (ions.mg == 0) & ~ions.false_zeros & ~ions.is_non_detect
    too_acid_for_bicarbonate = samples.estimate("pH") < NO_BICARBONATE_PH
    other_zeros[too_acid_for_bicarbonate, BICARBONATE] = False
    issues = []
    for kind, zeros in (("false_zeros", ions.false_zeros), ("other_zeros", other_zeros)):
        for ion, is_zero in zip(MAJOR_IONS, zeros.T, strict=True):
            rows = np.flatnonzero(is_zero)
            columns = (ion, "Na", "K") if ion == "Na+K" else (ion,)
            issues.append(_make_issue(kind, rows, columns, samples.names[rows].tolist(), feature=ion))
    return issues


def _find_impossible_value_issues(samples: Samples) -> list[ValidationIssue]:
    issues = []
    for key, results in samples.results.items():
        rows = np.flatnonzero(find_impossible_values(results))
        names = [f"{samples.names[row]} ({results.values[row]:g})" for row in rows]
        issues.append(_make_issue("impossible", rows, (key,), names, analyte=key))
    return issues


def _find_failed_check_issues(samples: Samples, ions: Ions, checks: tuple[Check, ...]) -> list[ValidationIssue]:
    paired_keys = tuple(key for key, (total, _) in samples.fractions.items() if total.qualifiers.any())
    columns_by_check = _COLUMNS_BY_CHECK | {"dissolved": paired_keys}
    issues = []
    for check in checks:
        if check.name not in columns_by_check:
            continue
        fails = check.statuses == CheckStatus.FAIL
        if check.name in ("charge_balance", "tds_ions"):
            fails &= ~ions.false_zeros.any(1)  # a false zero is reported as its own issue
        rows = np.flatnonzero(fails)
        worst_first = rows[np.argsort(-np.abs(check.statistic[rows]), kind="stable")]
        issues.append(
            _make_issue(check.name, worst_first, columns_by_check[check.name], samples.names[worst_first].tolist())
        )
    return issues


def _find_label_issues(samples: Samples) -> list[ValidationIssue]:
    sizes = Counter(samples.sources.tolist())
    if len(sizes) < 2:
        return []
    unlabelled = np.flatnonzero(samples.sources == "")
    rare_sizes = {name: size for name, size in reversed(sizes.most_common()) if name and size < MIN_SOURCE_SAMPLES}
    rare_labels = [f"{name} ({size})" for name, size in rare_sizes.items()]
    rare_rows = np.flatnonzero([name in rare_sizes for name in samples.sources.tolist()])
    return [
        *(
            ValidationIssue(misspelling.to_finding(), np.flatnonzero(samples.sources == misspelling.label), ("source",))
            for misspelling in find_misspellings(samples.sources.tolist())
        ),
        _make_issue("unlabelled", unlabelled, ("source",), samples.names[unlabelled].tolist()),
        ValidationIssue(
            make_finding("fault.rare_sources", sources=rare_labels, least=MIN_SOURCE_SAMPLES), rare_rows, ("source",)
        ),
    ]
