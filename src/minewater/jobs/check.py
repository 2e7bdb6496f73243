"""Validate analyses, and compute their water types and ion ratios."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.chemistry.checks import Check, Duplicates, find_duplicates, run_checks
from minewater.chemistry.ions import CALCIUM, MAGNESIUM, MG_PER_MEQ, SODIUM, Ions, extract_major_ions
from minewater.chemistry.validation import ValidationIssue, find_validation_issues
from minewater.chemistry.water_types import (
    RATIOS,
    classify_shukarev_types,
    compute_ion_ratio,
    compute_mineralisation,
    compute_sodium_adsorption_ratio,
)
from minewater.core.arrays import Floats
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.reprs import format_short_repr
from minewater.jobs.inputs import InputLoader, SourceFile, TableSource, select_samples
from minewater.samples.readings import flag_empty_rows
from minewater.samples.table import Samples


@dataclass(frozen=True, eq=False)
class CheckResult:
    """Result of `check_samples`. `issues` are sorted by severity, highest first. `mineralisation` is in g/L.

    `source` is the file that the samples were read from, if there is one.
    """

    samples: Samples
    ions: Ions
    checks: tuple[Check, ...]
    duplicates: Duplicates
    meq_percent: Floats
    water_types: list[str | None]
    mineralisation: Floats
    ratios: dict[str, Floats]
    issues: tuple[ValidationIssue, ...]
    source: SourceFile | None = None

    __repr__ = format_short_repr

    @property
    def issue_findings(self) -> tuple[Finding, ...]:
        return tuple(issue.finding for issue in self.issues)

    @property
    def notes(self) -> tuple[Finding, ...]:
        titles = list(map(self.samples.title, np.flatnonzero(flag_empty_rows(self.samples)).tolist()))
        empty_row_notes = [make_finding("check.empty_rows", count=len(titles), samples=titles)] if titles else []
        return (*empty_row_notes, *self.samples.notes)


def check_table(loader: InputLoader, file: TableSource, ids: Sequence[str] | None = None) -> CheckResult:
    """Check the samples of `file` that have these `ids`, or all if `ids` is empty."""
    samples, source = loader.load_samples_and_source(file)
    return replace(check_samples(select_samples(samples, ids)), source=source)


def check_samples(samples: Samples) -> CheckResult:
    ions = extract_major_ions(samples)
    duplicates = find_duplicates(samples, ions)
    checks = run_checks(samples, ions, duplicates)
    # A zero that means "not measured" would give a wrong water type, so it is treated as missing.
    valid_ions = ions.mask_false_zeros()
    ratios = {name: compute_ion_ratio(name, valid_ions.meq) for name in RATIOS}
    ratios["SAR"] = _compute_sar(samples, valid_ions)
    grams_per_litre = compute_mineralisation(ions, samples.estimate("TDS"))
    issues = find_validation_issues(samples, ions, checks, duplicates)
    return CheckResult(
        samples,
        ions,
        checks,
        duplicates,
        valid_ions.compute_percentages(),
        classify_shukarev_types(valid_ions),
        grams_per_litre,
        ratios,
        issues,
    )


def _compute_sar(samples: Samples, ions: Ions) -> Floats:
    """Return the sodium adsorption ratio (SAR), from Na where it was measured and otherwise from Na+K."""
    if ions.percent:
        return np.full(len(samples), np.nan)
    measured_sodium = samples.estimate("Na") / MG_PER_MEQ[SODIUM]
    sodium = np.where(np.isnan(measured_sodium), ions.meq[:, SODIUM], measured_sodium)
    return compute_sodium_adsorption_ratio(sodium, ions.meq[:, CALCIUM], ions.meq[:, MAGNESIUM])
