"""Views of a project file: import reports, change history and saved identifications."""

from collections.abc import Sequence
from typing import Any

from minewater.core.diagnostics import Finding, Translator, with_untruncated_lists
from minewater.jobs.ledger import ImportOutcome, RetrainingResult
from minewater.project.analysis import UNREADABLE_PREFIX
from minewater.project.edits import describe_column
from minewater.project.history import History
from minewater.project.identification_records import BatchSummary, IdentificationRecord, SampleSummary
from minewater.project.imports import CellDifference, ImportPlan
from minewater.report.blocks import (
    Block,
    Bullets,
    Cell,
    Heading,
    Rows,
    Sheet,
    Table,
    Text,
    View,
    build_truncation_note,
    make_percent_cell,
)
from minewater.report.exports import serialize_note

MAX_CHANGED_CELLS = 500
MAX_NEW_SAMPLES = 60


def build_identifications_table(records: Sequence[IdentificationRecord], translator: Translator) -> Table:
    """Return one row per saved identification. A batch is represented by its most urgent sample."""
    rows: Rows = []
    for record in records:
        assert record.summary is not None
        most_urgent = record.summary.samples[0]
        name = most_urgent.sample
        if record.summary.sample_count > 1:
            name = translator("app.batch", sample=most_urgent.sample, count=record.summary.sample_count)
        rows.append([name, record.timestamp[:16], *_make_summary_cells(most_urgent, translator)])
    return Table(
        [translator(key) for key in ("word.sample", "mine.when", "identify.most_likely", "app.warnings")], rows
    )


def build_batch_table(batch: BatchSummary, translator: Translator) -> Table:
    rows: Rows = [
        [summary.sample, *_make_summary_cells(summary, translator), translator.join_items(summary.candidates)]
        for summary in batch.samples
    ]
    return Table(
        [translator(key) for key in ("word.sample", "identify.most_likely", "app.warnings", "app.not_excluded")], rows
    )


def _make_summary_cells(summary: SampleSummary, translator: Translator) -> list[Cell]:
    warnings = []
    if summary.alarm in ("hazard", "change"):
        warnings.append(translator(f"watch.{summary.alarm}"))
    if summary.has_indicators:
        warnings.append(translator("caution_label.sign"))
    if summary.has_unclassified:
        warnings.append(translator("caution_label.unclassified"))
    for source, level in summary.hazards.items():
        if level != "unlikely":
            warnings.append(translator("watch.at_site", site=source, text=translator(f"verdict.{level}")))
    is_critical = summary.alarm == "hazard" or summary.has_indicators or "indicated" in summary.hazards.values()
    style = "warn" if warnings else ""
    if is_critical:
        style = "bad"
    source_cell = Cell(summary.source) if summary.source else Cell(translator("identify.no_verdict"), style="bad")
    if not summary.candidates:
        source_cell = Cell(translator("flow.gauge"))
    return [source_cell, Cell(translator.join_clauses(warnings) or "–", style=style)]


def format_stored_cell(text: str, translator: Translator) -> str:
    """Return the display text of the stored cell value `text`."""
    if text == "<":
        return translator("word.not_detected")
    return text.removeprefix(UNREADABLE_PREFIX) or text


def build_import_blocks(result: ImportPlan, translator: Translator) -> list[Block]:
    counts = {"new": len(result.new), "same": result.unchanged_count, "gone": len(result.removed)}
    changed_count = len(result.samples) - len(result.new) - result.unchanged_count
    blocks: list[Block] = [
        Text(translator("mine.import_counts", file=result.samples.name, changed=changed_count, **counts), "lead")
    ]
    blocks += [Text(translator.format_finding(with_untruncated_lists(note)), "warn") for note in result.notes]
    if result.conflicts:
        blocks += [Heading(translator("mine.conflicts"), 3), Text(translator("mine.about_conflicts"), "warn")]
        blocks += _build_difference_blocks(result.conflicts, "mine.stored", "mine.in_spreadsheet", translator)
    if result.edit_conflicts:
        blocks += [Heading(translator("mine.disputes"), 3), Text(translator("mine.about_edit_conflicts"), "warn")]
        blocks += _build_difference_blocks(result.edit_conflicts, "mine.your_edit", "mine.in_spreadsheet", translator)
    if result.changed:
        blocks += [
            Heading(translator("mine.changed"), 3),
            *_build_difference_blocks(result.changed, "mine.before", "mine.after", translator),
        ]
    if result.removed:
        blocks += [
            Heading(translator("mine.gone"), 3),
            Text(translator("mine.about_removed_rows", samples=result.removed)),
        ]
    if result.new and len(result.new) < len(result.samples):
        blocks += [Heading(translator("mine.new"), 3), Text(translator.join_items(result.new, MAX_NEW_SAMPLES))]
    return blocks


def _build_difference_blocks(
    differences: Sequence[CellDifference], before_code: str, after_code: str, translator: Translator
) -> list[Block]:
    rows: Rows = [
        [
            difference.sample,
            translator.format_finding(describe_column(difference.column)),
            format_stored_cell(difference.before, translator) or "–",
            format_stored_cell(difference.after, translator) or "–",
        ]
        for difference in differences[:MAX_CHANGED_CELLS]
    ]
    header = [translator(key) for key in ("word.sample", "mine.cell", before_code, after_code)]
    return [Table(header, rows), *build_truncation_note(translator, len(rows), len(differences))]


def build_retraining_blocks(retraining: RetrainingResult, translator: Translator) -> list[Block]:
    """Return how retraining changed the model, and the reason if no model could be trained."""
    blocks: list[Block] = [Bullets([translator.format_finding(change) for change in retraining.metric_changes])]
    if retraining.error and retraining.error.code != "mine.empty_ledger":
        blocks.append(Text(translator("mine.no_model", reason=retraining.error), "warn"))
    return blocks


def build_import_view(result: ImportPlan, retraining: RetrainingResult, translator: Translator) -> View:
    return View(
        translator("mine.import_title"),
        lambda: [*build_import_blocks(result, translator), *build_retraining_blocks(retraining, translator)],
        list(map(with_untruncated_lists, result.samples.notes)),
        to_json_data=lambda: _serialize_import(result, translator) | _serialize_retraining(retraining, translator),
    )


def build_outcome_blocks(outcomes: Sequence[ImportOutcome], translator: Translator) -> list[Block]:
    """Return the report of each file of a batch import, with its notes."""
    blocks: list[Block] = []
    for outcome in outcomes:
        if isinstance(outcome.result, Finding):
            blocks.append(Text(translator("reading.not_imported", file=outcome.file, reason=outcome.result), "bad"))
        else:
            notes = [translator.format_finding(note) for note in outcome.result.samples.notes]
            blocks += [*build_import_blocks(outcome.result, translator), Bullets(notes, "aside")]
    return blocks


def build_batch_import_view(
    outcomes: Sequence[ImportOutcome], retraining: RetrainingResult | None, translator: Translator
) -> View:
    """Return the view of a batch import. `retraining` is None if no file was imported."""

    def serialize_outcome(result: ImportPlan | Finding) -> dict[str, Any]:
        if isinstance(result, Finding):
            return {"error": serialize_note(result, translator)}
        notes = [serialize_note(note, translator) for note in result.samples.notes]
        return {"error": None, **_serialize_import(result, translator), "notes": notes}

    model_blocks = build_retraining_blocks(retraining, translator) if retraining else []
    return View(
        translator("mine.import_title"),
        lambda: [*build_outcome_blocks(outcomes, translator), *model_blocks],
        (),
        to_json_data=lambda: {
            "files": [{"file": outcome.file} | serialize_outcome(outcome.result) for outcome in outcomes],
            **_serialize_retraining(retraining, translator),
        },
    )


def _serialize_import(result: ImportPlan, translator: Translator) -> dict[str, Any]:
    return {
        "new": result.new,
        "changed": result.changed,
        "gone": result.removed,
        "disputed": result.edit_conflicts,
        "conflicts": result.conflicts,
        "unchanged": result.unchanged_count,
        "warnings": [serialize_note(note, translator) for note in result.notes],
    }


def _serialize_retraining(retraining: RetrainingResult | None, translator: Translator) -> dict[str, Any]:
    return {"model": [serialize_note(change, translator) for change in retraining.metric_changes] if retraining else []}


def build_change_view(description: Finding, retraining: RetrainingResult, translator: Translator) -> View:
    return View(
        "",
        lambda: [
            Text(translator.format_finding(description), "lead"),
            *build_retraining_blocks(retraining, translator),
        ],
        (),
    )


def build_history_table(history: History, translator: Translator, page: slice = slice(None)) -> Table:
    """Return the `page` slice of the history entries, newest first."""
    undone_versions = {entry.undone_version for entry in history.entries}
    rows: Rows = []
    for entry in history.entries[::-1][page]:
        text = translator.format_finding(entry.description)
        if entry.version in undone_versions:
            text = translator("mine.was_undone", change=text)
        accuracy = entry.metrics.accuracy if entry.metrics else None
        rows.append([Cell(str(entry.version), entry.version), entry.timestamp, text, make_percent_cell(accuracy)])
    return Table([translator(f"mine.{key}") for key in ("number", "when", "change", "accuracy")], rows)


def build_history_view(history: History, translator: Translator) -> View:
    entries = history.entries
    columns: dict[str, list[Any]] = {
        "version": [entry.version for entry in entries],
        "time": [entry.timestamp for entry in entries],
        "change": [translator.format_finding(entry.description) for entry in entries],
        "undoes": [entry.undone_version for entry in entries],
        "accuracy": [entry.metrics.accuracy if entry.metrics else None for entry in entries],
    }
    sheet = Sheet(
        translator("mine.history"), len(entries), lambda rows: {key: cells[rows] for key, cells in columns.items()}
    )
    changes = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return View(
        translator("mine.history"),
        lambda: [build_history_table(history, translator)],
        (),
        [sheet],
        to_json_data=lambda: {"changes": changes},
    )
