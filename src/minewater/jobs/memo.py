"""Run the jobs whose results a memo reports: check, grade, identify, watch and mix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.core.arrays import Mask
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import Finding, InputError
from minewater.core.storage import File
from minewater.identification.response_actions import (
    Recommendation,
    ResponseActions,
    load_bundled_actions,
    read_actions,
    select_recommendations,
)
from minewater.jobs.check import CheckResult, check_samples
from minewater.jobs.grade import Grading, grade_selection
from minewater.jobs.identify import Identification, TrainingResult, identify_samples, merge_notes
from minewater.jobs.metadata import add_metadata
from minewater.jobs.mix import MixingResult, estimate_monitored_mixtures
from minewater.jobs.watch import BaselinePeriod, MonitoringResult, detect_changes_in_selection
from minewater.reuse.standard_names import normalize_standard_choice
from minewater.samples.table import Samples

MIN_GRADED_INDICATORS = 7  # more than the major ions and pH provide, as those say little about the class


@dataclass(frozen=True, eq=False)
class Memo:
    """Result of `prepare_memo`.

    `identification` and `monitoring` need a ledger, and `mixture` also needs concentrations. `graded_mask` selects the
    samples whose class is reported. `response_actions` is None unless the mine defines its own. `ledger_notes` are for
    the ledger's maintainer, and are not printed in the memo.
    """

    check_result: CheckResult
    grading: Grading
    graded_mask: Mask
    notes: tuple[Finding, ...]
    identification: Identification | None = None
    monitoring: MonitoringResult | None = None
    mixture: MixingResult | None = None
    response_actions: ResponseActions | None = None
    ledger_notes: tuple[Finding, ...] = ()

    @property
    def samples(self) -> Samples:
        return self.check_result.samples

    def select_actions(self, row: int, language: str) -> list[Recommendation]:
        """Return the response actions for the verdict and alarm of `row`. Bundled actions are in `language`."""
        if not (self.identification and self.monitoring):
            return []
        actions = self.response_actions or load_bundled_actions(language)
        return select_recommendations(
            actions, self.identification.verdicts[row], self.monitoring.get_alarm(row).hazards
        )

    def select_priority_rows(self, count: int) -> list[int]:
        """Return the rows to report in detail: permit breaches, then by alarm and verdict, or by class with no model.

        With a model, up to `count` rows of each kind are returned, so that a breach never displaces a hazardous sample.
        """
        worst_rows = self.grading.sort_breaches_first(self.grading.rows_by_severity[:count].tolist())
        if not (self.identification and self.monitoring):
            return worst_rows
        alarm_rows = np.searchsorted(
            self.monitoring.selected_rows, [site.latest_row for site in self.monitoring.sites if site.is_in_alarm]
        )
        verdicts = self.identification.verdicts
        source_rows = verdicts.select_priority_rows(count, preferred_rows=alarm_rows.tolist())
        source_rows = [
            row for row in source_rows if not verdicts.abstention.is_gauge[row]
        ]  # the summary has their alarms
        breach_rows = [row for row in worst_rows if self.grading.breach_mask[row]]
        return breach_rows + [row for row in source_rows if row not in breach_rows]


def prepare_memo(
    samples: Samples,
    training: TrainingResult | None,
    confidence: float = DEFAULT_CONFIDENCE,
    standards: Sequence[File] = (),
    *,
    selected: Mask | None = None,
    metadata: Mapping[str, str] | None = None,
    rule_out: Sequence[str] = (),
    actions_file: File | None = None,
    uses: Sequence[str] | None = None,
    baselines: Sequence[BaselinePeriod] = (),
    filters: Sequence[Finding] = (),
) -> Memo:
    """Return the memo on the `selected` samples, or on all. Unselected samples still serve as site history.

    `actions_file` holds the mine's response actions. See `add_metadata` for `metadata`, and `grade_selection` for
    `standards`, `uses` and `filters`.
    """
    all_samples = add_metadata(samples, metadata or {}, selected)
    samples = all_samples if selected is None else all_samples[selected]
    standards = [key for choice in standards for key in normalize_standard_choice(choice)]
    grading = grade_selection(all_samples, selected, standards, uses, filters)
    if training is None:
        return Memo(check_samples(samples), grading, np.ones(len(samples), dtype=bool), grading.notes)

    graded_mask = (grading.grades.measured_counts >= MIN_GRADED_INDICATORS) | bool(standards)
    identification = identify_samples(samples, training, confidence, rule_out)
    actions = read_actions(actions_file).resolve_sources(training.model.hazardous) if actions_file else None
    monitoring = detect_changes_in_selection(all_samples, selected, identification.verdicts, confidence, baselines)
    monitoring = replace(monitoring, response_actions=actions)
    identification = replace(identification, verdicts=monitoring.selected_verdicts)
    try:
        mixture = estimate_monitored_mixtures(monitoring, training)
        mixing_notes = [note for note in mixture.notes if note.code != "mix.unused"]  # the verdict already reports it
    except InputError as error:
        mixture = None
        mixing_notes = [] if identification.verdicts.abstention.is_gauge.all() else [error.finding]
    notes = merge_notes(
        grading.notes if graded_mask.any() else (), identification.notes, monitoring.notes, mixing_notes
    )
    return Memo(
        check_result=check_samples(samples),
        grading=grading,
        graded_mask=graded_mask,
        notes=tuple(note for note in notes if not _is_ledger_note(note)),
        identification=identification,
        monitoring=monitoring,
        mixture=mixture,
        response_actions=actions,
        ledger_notes=tuple(filter(_is_ledger_note, notes)),
    )


def _is_ledger_note(note: Finding) -> bool:
    return note.code == "read.about_file"
