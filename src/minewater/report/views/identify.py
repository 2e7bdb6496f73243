"""View of a source identification: each sample's source, the sources not excluded, and the model's reliability."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from minewater.brb.evidence import compute_unassigned_belief
from minewater.core.diagnostics import Translator
from minewater.identification.classification import SourceVerdict
from minewater.identification.minor_candidates import find_minor_candidates
from minewater.identification.model import SourceModel
from minewater.identification.uncertainty.calibration import get_hazard_confidence
from minewater.identification.uncertainty.hazard_evidence import FALSE_ALARM_RATE
from minewater.identification.uncertainty.hazard_indicators import resolve_indicators
from minewater.jobs.identify import Identification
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
    to_nullable_list,
)
from minewater.report.exports import serialize_note, to_jsonable
from minewater.report.views import second_opinion
from minewater.report.views import verdict as verdict_view
from minewater.report.views.check import build_label_columns
from minewater.report.views.explanation import build_beliefs_table, build_explanation_blocks
from minewater.report.views.model import format_model_accuracy
from minewater.report.views.verdict import format_abstention, format_hazard_indicators, join_source_clauses

MAX_ROWS = 200


def _summarize_model(result: Identification) -> dict[str, Any]:
    model = result.model
    return {
        "method": model.rules.method,
        "ledger": model.ledger.name,
        "fingerprint": model.ledger.fingerprint,
        "accuracy": model.calibration.accuracy,
        "accuracy_interval": model.calibration.accuracy_interval,
        "accuracy_with_place": model.calibration.spatial_accuracy,
        "place_weights": {location.roles[-1]: location.weight for location in model.rules.location_antecedents},
        "sites": model.calibration.site_count,
        "forward": model.calibration.temporal_validation,
        "confidence": result.confidence,
        "hazardous": model.hazardous,
        "too_few_sites": model.find_undersampled_sources(result.confidence),
        "fisher": second_opinion.build_discriminant_record(result),
    }


def _iter_verdict_records(
    result: Identification, translator: Translator, explained_rows: range
) -> Iterator[dict[str, Any]]:
    beliefs = result.verdicts.inference.beliefs
    accuracies = _get_accuracies(result.model)
    for row, unassigned_belief in enumerate(compute_unassigned_belief(beliefs).tolist()):
        verdict = result.verdicts[row]
        record = {
            "sample": verdict.sample,
            "hazards": build_hazard_records(verdict, translator),
            "unclassified": verdict.unclassified,
            "signs": [serialize_note(indicator, translator) for indicator in verdict.signs],
            "source": verdict.source,
            "by_chemistry": verdict.by_chemistry,
            "place": serialize_note(verdict.place, translator) if verdict.place else None,
            "ruled_out": verdict.ruled_out,
            "no_verdict": [serialize_note(reason, translator) for reason in verdict.no_verdict],
            "candidates": list(verdict.candidates),
            "causes": verdict.candidates,
            "beliefs": dict(sorted(zip(result.model.sources, beliefs[row].tolist(), strict=True))),
            "unassigned": unassigned_belief,
            "unknown": verdict.unknown,
            "novelty": float(result.verdicts.abstention.novelty[row]),
            **accuracies,
            "cautions": [serialize_note(caution, translator) for caution in verdict.cautions],
            "unused": verdict.unused,
            "fisher": second_opinion.build_opinion_record(result, row),
        }
        if row in explained_rows:
            record["explanation"] = to_jsonable(result.explanation(row))
        yield record


def build_hazard_records(verdict: SourceVerdict, translator: Translator) -> dict[str, dict[str, Any]]:
    if verdict.is_gauge:
        return {}
    return {
        name: {
            "level": hazard.level,
            "share_high": hazard.share_high,
            "likelihood_ratio": hazard.likelihood_ratio,
            "record": vars(hazard.record) if hazard.record else None,
            "limit": serialize_note(hazard.limit, translator) if hazard.limit else None,
        }
        for name, hazard in verdict.hazards.items()
    }


def build_hazard_columns(
    verdicts: list[SourceVerdict], model: SourceModel, translator: Translator
) -> dict[str, list[Any]]:
    table: dict[str, list[Any]] = {}
    for name in model.hazardous:
        table[f"hazard_{name}"] = [verdict.hazards[name].level for verdict in verdicts]
        table[f"share_high_{name}"] = [verdict.hazards[name].share_high for verdict in verdicts]
        table[f"likelihood_ratio_{name}"] = [verdict.hazards[name].likelihood_ratio for verdict in verdicts]
    if model.unclassified:
        table["unclassified"] = ["; ".join(verdict.unclassified) for verdict in verdicts]
    table["signs"] = [format_hazard_indicators(verdict, translator) for verdict in verdicts]
    for index in (index for index, verdict in enumerate(verdicts) if verdict.is_gauge):
        for column in table.values():
            column[index] = None
    return table


def build_sources_sheet(result: Identification, translator: Translator) -> Sheet:
    model = result.model
    beliefs = result.verdicts.inference.beliefs

    @cache
    def format_causes(*candidates: tuple[str, str]) -> str:
        return join_source_clauses({name: translator(f"cause.{cause}") for name, cause in candidates}, translator)

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        verdicts = [result.verdicts[row] for row in range(len(result.samples))[rows]]
        table = build_label_columns(result.samples, rows) | build_hazard_columns(verdicts, model, translator)
        table["source"] = [verdict.source for verdict in verdicts]
        if any(location.weight for location in model.rules.location_antecedents):
            table["by_chemistry"] = [verdict.by_chemistry for verdict in verdicts]
        if result.verdicts.ruled_out:
            table["ruled_out"] = ["; ".join(verdict.ruled_out) for verdict in verdicts]
        table["no_verdict"] = [format_abstention(verdict, translator) for verdict in verdicts]
        table["candidates"] = ["; ".join(verdict.candidates) for verdict in verdicts]
        table["causes"] = [format_causes(*verdict.candidates.items()) for verdict in verdicts]
        table["unknown"] = [verdict.unknown for verdict in verdicts]
        for name in sorted(model.sources):
            table[f"belief_{name}"] = to_nullable_list(beliefs[rows, model.sources.index(name)], 4)
        table["unassigned"] = to_nullable_list(compute_unassigned_belief(beliefs[rows]), 4)
        for key, accuracy in _get_accuracies(model).items():
            table[key] = [round(accuracy, 3)] * len(verdicts)
        table["cautions"] = [
            translator.join_sentences(*map(translator.format_finding, verdict.cautions)) for verdict in verdicts
        ]
        table["unused"] = ["; ".join(map(translator.format_analyte, verdict.unused)) for verdict in verdicts]
        return table | second_opinion.build_opinion_columns(result, rows)

    return Sheet(translator("identify.sheet"), len(result.samples), to_columns)


def _get_accuracies(model: SourceModel) -> dict[str, float]:
    accuracies = {"model_accuracy": model.calibration.accuracy}
    if temporal_validation := model.calibration.degraded_temporal_validation:
        accuracies["forward_accuracy"] = temporal_validation.accuracy
    return accuracies


def build_identify_view(result: Identification, translator: Translator, max_explained: int) -> View:
    """Return the view of `minewater identify`, with an explanation for each of the first `max_explained` samples."""
    sample_count = len(result.samples)
    explained_rows = range(min(sample_count, max_explained))

    def build_blocks() -> list[Block]:
        blocks = build_overview_blocks(result, translator) if sample_count > 1 or not explained_rows else []
        for row in explained_rows:
            blocks.append(Heading(result.samples.qualified_ids[row]))
            blocks += build_sample_blocks(result, row, translator)
            blocks += second_opinion.build_opinion_blocks(result, row, translator)
            if explanation := build_explanation_blocks(result, row, translator):
                blocks += [
                    build_beliefs_table(result, row, translator),
                    Heading(translator("identify.evidence"), 3),
                    *explanation,
                ]
        if 0 < len(explained_rows) < sample_count:
            blocks.append(Text(translator("identify.more_explanations", count=len(explained_rows)), "aside"))
        blocks += second_opinion.build_discriminant_section(result, translator)
        return [*blocks, Heading(translator("identify.reliability")), *build_reliability_blocks(result, translator)]

    return View(
        title=translator("identify.title", file=result.samples.name),
        build_blocks=build_blocks,
        notes=result.notes,
        sheets=[build_sources_sheet(result, translator)],
        iter_records=lambda: _iter_verdict_records(result, translator, explained_rows),
        to_json_data=lambda: {"model": _summarize_model(result)},
        build_sheets=lambda: second_opinion.build_function_sheets(result, translator),
    )


def build_sample_blocks(result: Identification, row: int, translator: Translator) -> list[Block]:
    return verdict_view.build_verdict_blocks(result.verdicts[row], result.model, result.confidence, translator)


def build_overview_blocks(result: Identification, translator: Translator, max_rows: int = MAX_ROWS) -> list[Block]:
    """Return the warning counts over all samples, and a table of the `max_rows` most urgent samples."""
    table = build_verdicts_table(result, result.verdicts.select_priority_rows(max_rows), translator)
    return [
        *verdict_view.build_warning_count_blocks(result.verdicts, translator),
        table,
        *build_truncation_note(translator, len(table.rows), len(result.samples)),
    ]


def build_verdicts_table(result: Identification, sample_rows: Sequence[int], translator: Translator) -> Table:
    rows = Rows()
    for row in sample_rows:
        verdict = result.verdicts[row]
        cells: list[Cell | str] = [verdict.sample, *verdict_view.make_hazard_cells(verdict, result.model, translator)]
        if verdict.is_gauge:
            cells += [translator("flow.gauge"), make_percent_cell(None), "–"]
        elif verdict.source is None:
            cells += [
                Cell(translator("identify.no_verdict"), style="bad"),
                make_percent_cell(None),
                translator("identify.any"),
            ]
        else:
            source_cell = Cell(
                verdict.source, style="bad" if verdict.source in (*verdict.hazards, *verdict.unclassified) else ""
            )
            belief = make_percent_cell(result.verdicts.inference.beliefs[row].max())
            minor_candidates = find_minor_candidates(verdict)
            alternatives = [name for name in verdict.candidates if name not in (verdict.source, *minor_candidates)]
            if minor_candidates:
                alternatives.append(translator("verdict.minor_row", count=len(minor_candidates)))
            cells += [source_cell, belief, translator.join_items(alternatives)]
        rows.append([*cells, _make_flags_cell(result, row, translator)])
    header = [translator("word.sample"), *verdict_view.build_hazard_header(result.model, translator)]
    header += [translator(key) for key in ("identify.most_likely", "word.belief", "identify.also", "identify.marks")]
    return Table(header, rows)


def _make_flags_cell(result: Identification, row: int, translator: Translator) -> Cell:
    verdict = result.verdicts[row]
    if verdict.is_gauge:
        return Cell("")
    flags = [translator("caution_label.sign")] if verdict.signs else []
    if verdict.unclassified:
        flags.append(translator("caution_label.unclassified"))
    if (opinion := result.fisher[row]) and not opinion.agrees and opinion.source in verdict.hazards:
        flags.append(translator("fisher.hazard_flag", source=opinion.source))
    for finding in (*verdict.no_verdict, *verdict.cautions):
        section, _, key = finding.code.partition(".")
        flags.append(translator("caution_label.slip" if section == "slip" else f"caution_label.{key}"))
    return Cell(translator.join_items(dict.fromkeys(flags)), style="bad" if verdict.signs else "")


def build_reliability_blocks(result: Identification, translator: Translator) -> list[Block]:
    """Return the model's accuracy, the confidence of its prediction sets, and their limitations."""
    model = result.model
    lines = [
        format_model_accuracy(model, translator),
        translator("identify.about_candidate_sets", confidence=result.confidence),
    ]
    if model.hazardous:
        lines.append(
            translator(
                "identify.about_hazard_bounds",
                sources=model.hazardous,
                confidence=get_hazard_confidence(result.confidence),
                rate=FALSE_ALARM_RATE,
            )
        )
    elif not model.unclassified:
        lines.append(translator("identify.no_hazards"))
    undersampled = [
        translator(
            "identify.site_count_needed",
            source=name,
            sites=sites,
            needed=model.count_required_sites(name, result.confidence),
        )
        for name, sites in model.find_undersampled_sources(result.confidence).items()
    ]
    if undersampled:
        lines.append(translator("identify.too_few_sites", sources=undersampled))
    if unmeasured_keys := [
        key for key in resolve_indicators(model.indicator_overrides) if key not in result.samples.results
    ]:
        lines.append(translator("identify.indicators_unmeasured", analytes=unmeasured_keys))
    return [Bullets(lines)]
