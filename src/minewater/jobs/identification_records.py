"""Run an identification request in a project, and reproduce its result when the stored record is reopened."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from minewater.core.arrays import build_mask
from minewater.core.diagnostics import InputError, make_finding
from minewater.core.storage import Upload
from minewater.identification.model import load_model
from minewater.identification.response_actions import read_actions
from minewater.jobs.identify import TrainingResult, wrap_loaded_model
from minewater.jobs.inputs import load_response_actions, resolve_baselines
from minewater.jobs.memo import Memo, prepare_memo
from minewater.monitoring.sites import add_similar_names, find_sites
from minewater.project.analysis import Cells, build_samples, convert_to_rows
from minewater.project.identification_records import BatchSummary, IdentificationRecord, SampleSummary, save_summary
from minewater.project.imports import check_dataset_size
from minewater.project.monitored_sites import add_site_history
from minewater.project.read_options import read_with_corrections
from minewater.project.snapshot import ProjectSnapshot
from minewater.project.store import ProjectFile
from minewater.project.training import ProjectModel, apply_hazard_flags
from minewater.samples.readings import attach_other_sites
from minewater.samples.table import Samples

MAX_STORED_SUMMARIES = 200


@dataclass(frozen=True, eq=False)
class RecordResult:
    """The result of an identification request, with its record and the project snapshot that it used."""

    record: IdentificationRecord
    snapshot: ProjectSnapshot
    samples: Samples
    training: TrainingResult
    memo: Memo
    is_saved: bool

    @property
    def has_changed(self) -> bool:
        """Whether this release computes a different result from the stored summary."""
        return self.record.summary != _summarize_batch(self.memo)

    def get_cells(self, row: int) -> Cells:
        """Return the cells of the sample at `row`, as they would be added to the project."""
        return self.record.request.cells or convert_to_rows(self.memo.samples[row : row + 1])[0]


def compute_record_result(
    project: ProjectFile,
    record: IdentificationRecord,
    upload: Upload | None,
    train: Callable[[ProjectSnapshot], ProjectModel],
    uses: tuple[str, ...],
) -> RecordResult:
    """Compute the result of `record`, and store its model and summary on first use.

    `upload` is the request's file, if any. `uses` are screened unless the project configures its own.
    """
    request = record.request
    snapshot = project.read_snapshot(request.version)
    trained = None
    if record.model:
        training = wrap_loaded_model(apply_hazard_flags(load_model(project.read_attachment(record.model)), snapshot))
    else:
        trained = train(snapshot)
        training = wrap_loaded_model(trained.model)
    if upload is None:
        name = " ".join(request.cells[label] for label in ("site", "date") if label in request.cells) or "1"
        samples = build_samples([{"id": name} | request.cells], snapshot.name)
    else:
        samples = read_with_corrections(upload, replace(request.options, extra=training.model.rules.inputs))
        check_dataset_size(len(samples), len(samples.results))
    memo = _prepare_project_memo(samples, None, project, snapshot, training, request.rule_out, uses)
    is_saved = trained is None
    if trained:
        summary = _summarize_batch(memo)
        record = replace(record, summary=summary)
        with suppress(InputError):  # a full disk must not withhold the result during an inrush
            save_summary(project, record, trained.content, summary)
            is_saved = True
    return RecordResult(record, snapshot, samples, training, memo, is_saved)


def prepare_sample_memo(result: RecordResult, row: int, project: ProjectFile, uses: tuple[str, ...]) -> Memo:
    """Return the memo on the sample at `row` of a batch."""
    rule_out = result.record.request.rule_out
    return _prepare_project_memo(result.samples, row, project, result.snapshot, result.training, rule_out, uses)


def _prepare_project_memo(
    samples: Samples,
    row: int | None,
    project: ProjectFile,
    snapshot: ProjectSnapshot,
    training: TrainingResult,
    rule_out: tuple[str, ...],
    uses: tuple[str, ...],
) -> Memo:
    """Return the memo on the sample at `row` (None for all), each compared with its site's history in the project."""
    combined, mask = add_site_history(samples, snapshot)
    if row is not None:
        mask = np.arange(len(combined)) == len(combined) - len(samples) + row
        sites, _ = find_sites(combined)
        is_same_site = mask | build_mask(sites, add_similar_names(set(sites[mask].tolist()) - {""}, sites).__contains__)
        combined = replace(combined, sites=sites)
        combined = attach_other_sites(combined[is_same_site], combined[~is_same_site])
        mask = mask[is_same_site]
    combined, baselines = resolve_baselines(combined, snapshot)
    if actions_file := load_response_actions(project, snapshot):
        try:
            read_actions(actions_file).resolve_sources(training.model.hazardous)
        except InputError as error:
            combined = replace(
                combined, notes=(*combined.notes, make_finding("mine.steps_unused", reason=error.finding))
            )
            actions_file = None
    return prepare_memo(
        combined,
        training,
        selected=mask,
        rule_out=rule_out,
        actions_file=actions_file,
        baselines=baselines,
        uses=uses if snapshot.config.uses is None else snapshot.config.uses,
    )


def _summarize_batch(memo: Memo) -> BatchSummary:
    """Return the summaries of the most urgent samples, hazard alarms first."""
    assert memo.identification is not None and memo.monitoring is not None
    verdicts = memo.identification.verdicts
    ranked = []
    for row in memo.select_priority_rows(MAX_STORED_SUMMARIES):
        verdict = verdicts[row]
        alarm = memo.monitoring.get_alarm(row).level
        levels: dict[str, str] = {name: hazard.level for name, hazard in verdict.hazards.items()}
        flags = bool(verdict.signs), bool(verdict.unclassified)
        summary = SampleSummary(verdict.sample, verdict.source, tuple(verdict.candidates), levels, alarm, *flags)
        if verdict.is_gauge:
            summary = replace(summary, candidates=(), hazards={})
        ranked.append((alarm != "hazard", verdicts.priority[row], row, summary))
    return BatchSummary(len(verdicts), tuple(summary for *_, summary in sorted(ranked)))
