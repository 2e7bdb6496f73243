"""Prepare a ledger for training, and report every excluded row."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.chemistry.ions import BALANCE_FAIL_PERCENT, Ions, extract_major_ions
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Ints, Mask, factorize_strings
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.reprs import format_short_repr
from minewater.identification.canonical_order import assign_group_codes, compute_canonical_order, make_site_keys
from minewater.identification.knowledge import Knowledge
from minewater.identification.labels import HazardFlags, apply_label_mapping, flag_hazardous_sources
from minewater.identification.row_selection import select_input_ions, select_training_rows
from minewater.io.parsing.headings import resolve_column_key
from minewater.io.parsing.misspellings import find_misspellings
from minewater.samples.metadata import LOCATION_ROLES
from minewater.samples.table import Samples

MAX_SAMPLES = 20_000
MAX_SOURCES = 60
MAX_INPUTS = 100


@dataclass(frozen=True, eq=False)
class Ledger:
    """Labelled samples in a canonical order, and the analytes that are model inputs.

    `sites` is the site index of each row. Cross-validation never splits one of `groups`, which are the sites or, if
    each source has only one site, single rows. Group codes are hashes, so they are not consecutive.
    """

    samples: Samples
    inputs: tuple[str, ...]
    sites: Ints
    groups: Ints
    knowledge: Knowledge
    hazard_flags: HazardFlags
    notes: tuple[Finding, ...] = ()

    __repr__ = format_short_repr

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: Ints | Mask) -> Ledger:
        return replace(self, samples=self.samples[rows], sites=self.sites[rows], groups=self.groups[rows])

    def without_place(self) -> Ledger:
        return replace(self, samples=self.samples.without_place())

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The sources in row order, which is by ascending median salinity and independent of their names."""
        return tuple(factorize_strings(self.samples.sources)[0])

    @cached_property
    def classes(self) -> Ints:
        return factorize_strings(self.samples.sources)[1]

    @cached_property
    def ions(self) -> Ions:
        return extract_major_ions(self.samples)

    def compute_fingerprint(self) -> str:
        """Return a SHA-256 of the labels, sites, locations and input values, independent of file and row order."""
        values = np.column_stack([self.ions.mg, *(self.samples.estimate(key) for key in self.inputs)])
        rows = [[f"{value:.9g}" for value in row] for row in values.tolist()]
        locations = [
            self.samples.particulars[role].tolist() for role in LOCATION_ROLES if role in self.samples.particulars
        ]
        content = (self.samples.sources.tolist(), self.sites.tolist(), rows, *locations)
        return hashlib.sha256(repr(content).encode()).hexdigest()


def prepare_ledger(
    samples: Samples, inputs: Sequence[str] = (), knowledge: Knowledge | None = None, allow_single_samples: bool = False
) -> Ledger:
    """Return the rows of `samples` that are usable for training, with notes on the others.

    `inputs` are added to the six major ions or, if they include a major ion, replace them. `allow_single_samples`
    accepts one sample for each source, which defines end members but cannot validate a classifier.
    """
    knowledge = knowledge or Knowledge()
    if len(samples) > MAX_SAMPLES:
        raise InputError("error.ledger_too_large", file=samples.name, limit=MAX_SAMPLES)
    if not samples.has_sources:
        raise InputError("error.no_source_column", file=samples.name)
    relabelled = apply_label_mapping(samples, knowledge)
    ions = extract_major_ions(relabelled)
    input_keys, notes = _select_inputs(relabelled, ions, inputs)
    selected_mask, row_notes = _select_usable_rows(relabelled, ions, input_keys, unlabelled=samples.sources == "")
    selected = relabelled[selected_mask]
    notes += row_notes + _validate_sources(selected, relabelled, allow_single_samples)
    # The order is recomputed, so that the excluded rows have no effect on it.
    selected = selected[compute_canonical_order(selected, extract_major_ions(selected))]
    sites, groups, site_notes = _assign_sites_and_groups(selected)
    sources = np.unique(selected.sources).tolist()
    knowledge = knowledge.resolve_sources(sources)
    misspellings = [item for item in find_misspellings(relabelled.sources.tolist()) if item.label in sources]
    notes = [*(misspelling.to_finding() for misspelling in misspellings), *notes]
    hazard_flags = flag_hazardous_sources(sources, knowledge).with_misspellings(misspellings)
    return Ledger(selected, input_keys, sites, groups, knowledge, hazard_flags, (*notes, *site_notes))


def _select_inputs(samples: Samples, ions: Ions, requested: Sequence[str]) -> tuple[tuple[str, ...], list[Finding]]:
    keys = list(dict.fromkeys(resolve_column_key(name) for name in requested))
    if len(keys) > MAX_INPUTS:
        raise InputError("error.too_many_inputs", limit=MAX_INPUTS)
    coverage = dict(zip(MAJOR_IONS, (~np.isnan(ions.mg)).mean(0), strict=True))
    for key in keys:
        if not coverage.get(key, np.isfinite(samples.estimate(key)).any()):
            raise InputError("error.input_absent", name=key, file=samples.name)
    ion_keys = select_input_ions(ions, keys)
    input_keys = (*ion_keys, *(key for key in keys if key not in MAJOR_IONS))
    if not input_keys:
        raise InputError("error.no_major_ions", file=samples.name)
    notes = []
    if set(keys).isdisjoint(MAJOR_IONS) and len(ion_keys) < len(MAJOR_IONS):
        notes.append(make_finding("ledger.ions_absent", analytes=[key for key in MAJOR_IONS if key not in ion_keys]))
    if unused := samples.analytes_beside(input_keys):
        notes.append(make_finding("ledger.unused", analytes=unused))
    return input_keys, notes


def _select_usable_rows(
    samples: Samples, ions: Ions, inputs: tuple[str, ...], unlabelled: Mask
) -> tuple[Mask, list[Finding]]:
    """Return the mask of training rows, and notes on the excluded and the suspect rows."""
    selected_mask = np.ones(len(samples), dtype=bool)
    notes = []

    def report_rows(code: str, rows: Mask) -> None:
        if sample_names := samples.names[rows & selected_mask].tolist():
            notes.append(make_finding(code, count=len(sample_names), samples=sample_names))

    def exclude_rows(code: str, rows: Mask) -> None:
        report_rows(code, rows)
        selected_mask[rows] = False

    exclude_rows("ledger.unlabelled", unlabelled)
    selection = select_training_rows(samples, ions, inputs)
    for reason, rows in selection.omitted_by_reason.items():
        exclude_rows(f"ledger.{reason}", rows)
    missing_counts = selection.missing_ions.sum(1)
    report_rows("ledger.one_gap", missing_counts == 1)
    report_rows("ledger.unbalanced", (np.abs(ions.balance) > BALANCE_FAIL_PERCENT) & (missing_counts == 0))
    return selected_mask, notes


def _validate_sources(selected: Samples, all_samples: Samples, allow_single_samples: bool) -> list[Finding]:
    sample_counts = Counter(sorted(selected.sources.tolist()))
    if len(sample_counts) < 2:
        raise InputError(
            "error.one_source",
            file=selected.name,
            sources=list(sample_counts),
            left_out=len(all_samples) - len(selected),
        )
    has_single_samples = max(sample_counts.values()) < 2
    if has_single_samples and not allow_single_samples:
        raise InputError("error.each_source_once", file=selected.name)
    if len(sample_counts) > MAX_SOURCES:
        raise InputError("error.too_many_sources", file=selected.name, count=len(sample_counts), limit=MAX_SOURCES)
    notes = []
    if dropped_sources := sorted(set(all_samples.sources.tolist()) - {"", *sample_counts}):
        notes.append(make_finding("ledger.lost_sources", sources=dropped_sources))
    if not has_single_samples and (singleton_sources := [name for name, size in sample_counts.items() if size == 1]):
        notes.append(make_finding("ledger.lone_sources", sources=singleton_sources))
    return notes


def _assign_sites_and_groups(samples: Samples) -> tuple[Ints, Ints, list[Finding]]:
    """Return each row's site index and validation group code, and notes."""
    lacks_site = samples.sites == ""
    _, sites = factorize_strings(make_site_keys(samples))
    notes = []
    if len(np.unique(samples.sources)) == len(samples):
        pass  # sites matter only for validation, which needs a repeated source
    elif lacks_site.all():
        notes.append(make_finding("ledger.no_sites"))
    elif lacks_site.any():
        notes.append(
            make_finding("ledger.some_sites", count=int(lacks_site.sum()), samples=samples.names[lacks_site].tolist())
        )
    source_site_pairs = set(zip(samples.sources.tolist(), sites.tolist(), strict=True))
    group_indices = sites
    if len(source_site_pairs) == len(np.unique(samples.sources)) < len(samples):
        group_indices = np.arange(len(samples))
        notes.append(make_finding("ledger.one_site_each"))
    return sites, assign_group_codes(samples, extract_major_ions(samples), group_indices), notes
