"""View of the memo for the chief engineer: the conclusion, the response actions, then the evidence.

The first page of a memo on one sample ends with a Piper diagram and the most similar past samples.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np

from minewater.core.analytes import HYDRAULIC_KEYS
from minewater.core.diagnostics import Translator
from minewater.jobs.identify import Identification
from minewater.jobs.memo import Memo
from minewater.quality.grading import CLASS_I, CLASS_III
from minewater.report.blocks import (
    Block,
    Bullets,
    DefinitionList,
    FirstPageEnd,
    Heading,
    Picture,
    Sheet,
    Signatures,
    Text,
    View,
)
from minewater.report.documents import to_file_stem
from minewater.report.views import check, grade, identify, mix, second_opinion, watch
from minewater.report.views.alarms import build_alarms_sheet
from minewater.report.views.explanation import (
    build_beliefs_table,
    build_explanation_blocks,
    build_similar_sample_blocks,
)
from minewater.report.views.flow_links import format_alarm_checks
from minewater.report.views.grade_data import build_classes_sheet
from minewater.report.views.grade_permits import build_breach_blocks, build_permit_sheets, build_sample_permit_blocks
from minewater.report.views.grade_trends import build_trend_blocks, build_trend_sheets
from minewater.report.views.identify import build_sources_sheet
from minewater.report.views.model import format_model_accuracy
from minewater.report.views.piper import make_piper_picture, make_sample_piper_picture
from minewater.samples.metadata import AREA_ROLES, COORDINATE_PAIRS, REMARK
from minewater.samples.table import Qualifier

MAX_DETAILED_SAMPLES = 10
MAX_ROWS = 60
MAX_SITE_FIGURES = 3  # sites in alarm
MAX_ID_LENGTH = 40  # characters of a sample id in a file name


def build_memo_view(memo: Memo, translator: Translator) -> View:
    result = memo.identification

    def build_blocks() -> list[Block]:
        footer = translator("memo.about", file=memo.samples.name, count=len(memo.samples), day=date.today().isoformat())
        roles = [translator(f"memo.{role}") for role in ("prepared", "checked", "approved", "date")]
        return [*build_memo_blocks(memo, translator), Text(footer, "aside"), Signatures(roles)]

    def build_sheets() -> list[Sheet]:
        trend_sheets = build_trend_sheets(memo.grading, translator) if memo.graded_mask.any() else []
        function_sheets = second_opinion.build_function_sheets(result, translator) if result else []
        return [*build_permit_sheets(memo.grading, translator), *trend_sheets, *function_sheets]

    return View(
        _format_title(memo, translator),
        build_blocks,
        memo.notes,
        _build_data_sheets(memo, translator),
        build_sheets=build_sheets,
        build_appendix=lambda: second_opinion.build_function_appendix(result, translator) if result else [],
        has_appendix_sheet=False,
    )


def build_memo_stem(memo: Memo, translator: Translator) -> str:
    """Return the file name without suffix: the memo kind, the first and last sample ids,
    and the latest date or today.
    """
    samples = memo.samples
    names = [name[:MAX_ID_LENGTH] for name in dict.fromkeys(samples.qualified_ids[[0, -1]].tolist())]
    day = str(np.nanmax(samples.dates).astype("datetime64[D]")) if samples.has_dates else date.today().isoformat()
    kind = translator("memo.file_source" if memo.identification else "memo.file_quality")
    return to_file_stem(f"{kind}_{'~'.join(names)}_{day}")


def _format_title(memo: Memo, translator: Translator) -> str:
    return translator("memo.title_source" if memo.identification else "memo.title_quality")


def _build_data_sheets(memo: Memo, translator: Translator) -> list[Sheet]:
    sheets = [check.build_analyses_sheet(memo.check_result, translator)]
    if memo.graded_mask.any():
        sheets.append(build_classes_sheet(memo.grading, translator))
    if memo.identification:
        sheets.append(build_sources_sheet(memo.identification, translator))
    if memo.monitoring and memo.monitoring.has_history:
        sheets.append(build_alarms_sheet(memo.monitoring, translator))
    if memo.mixture:
        sheets.append(mix.build_fractions_sheet(memo.mixture, translator))
    return sheets


def build_memo_blocks(memo: Memo, translator: Translator, detailed: bool = False) -> list[Block]:
    """Return the memo's body. `detailed` includes every feature and indicator, for a screen instead of two pages."""
    if len(memo.samples) == 1:
        blocks = _build_sample_blocks(memo, 0, translator, detailed, level=2)
        if not memo.identification:
            blocks += build_piper_blocks(memo, translator, detailed)
    else:
        blocks = [
            Heading(translator("word.summary")),
            *_build_summary_blocks(memo, translator),
            *build_piper_blocks(memo, translator, detailed),
        ]
        for row in memo.select_priority_rows(MAX_DETAILED_SAMPLES):
            blocks += [
                Heading(memo.samples.title(row)),
                *_build_sample_blocks(memo, row, translator, detailed, level=3),
            ]
    if memo.grading.selection:
        blocks.insert(0, Text(translator.format_finding(memo.grading.selection), "warn"))
    if memo.identification:
        if detailed:
            blocks += second_opinion.build_discriminant_section(memo.identification, translator)
        elif memo.identification.fisher.has_opinion.any() and len(memo.samples) > 1:
            blocks += second_opinion.build_discriminant_section(memo.identification, translator, with_functions=False)
        blocks += [
            Heading(translator("identify.reliability")),
            *_build_reliability_blocks(memo.identification, translator, detailed),
        ]
    return blocks


def _build_sample_blocks(memo: Memo, row: int, translator: Translator, detailed: bool, level: int) -> list[Block]:
    blocks: list[Block] = [_build_metadata_block(memo, row, translator), Heading(translator("memo.conclusion"), level)]
    if memo.identification:
        blocks += _build_source_blocks(memo, memo.identification, row, translator, detailed, level)
    else:
        blocks += _build_conclusion_blocks(memo, row, translator)
    return [
        *blocks,
        Heading(translator("memo.analysis"), level),
        *_build_analysis_blocks(memo, row, translator, detailed),
    ]


def _build_source_blocks(
    memo: Memo, result: Identification, row: int, translator: Translator, detailed: bool, level: int
) -> list[Block]:
    """Return the first page's content, with every warning, and then the small print and the evidence."""

    def add_heading(code: str, blocks: Sequence[Block]) -> list[Block]:
        return [Heading(translator(code), level), *blocks] if blocks else []

    qualifications, conclusion = _partition_by_style(_build_conclusion_blocks(memo, row, translator), "aside")
    warnings, evidence = _partition_by_style(_build_evidence_blocks(memo, result, row, translator, detailed), "warn")
    is_single = len(memo.samples) == 1
    flow_blocks = watch.build_sample_flow_blocks(memo.monitoring, translator) if memo.monitoring and is_single else []
    return [
        *conclusion,
        *warnings,
        *add_heading("memo.response_actions", _build_action_blocks(memo, row, translator)),
        *(build_piper_blocks(memo, translator, detailed) if is_single else []),
        *build_similar_sample_blocks(result, row, translator, detailed, level),
        *([FirstPageEnd()] if is_single else []),
        *add_heading("memo.qualifications", qualifications),
        *add_heading("flow.heading", flow_blocks),
        *add_heading("memo.evidence", [*second_opinion.build_opinion_blocks(result, row, translator), *evidence]),
    ]


def _partition_by_style(blocks: Sequence[Block], style: str) -> tuple[list[Block], list[Block]]:
    """Return the paragraphs of `style`, and the other blocks."""
    matches: list[Block] = [block for block in blocks if isinstance(block, Text) and block.style == style]
    return matches, [block for block in blocks if block not in matches]


def _build_metadata_block(memo: Memo, row: int, translator: Translator) -> DefinitionList:
    samples = memo.samples
    fields = {translator(f"fact.{role}"): samples.particular(role)[row] for role in AREA_ROLES}
    fields[translator("fact.site")] = samples.sites[row]
    fields[translator("fact.sample")] = samples.qualified_ids[row]
    fields[translator("fact.time")] = samples.date_texts(slice(row, row + 1))[0] or ""
    for pair in COORDINATE_PAIRS:
        coordinates = [samples.particular(role)[row].removesuffix(".0") for role in pair]
        fields[translator(f"fact.{pair[0]}")] = ", ".join(filter(None, coordinates))
    for key in dict.fromkeys(("flow", "temperature", *HYDRAULIC_KEYS)):
        if (results := samples.results.get(key)) and results.qualifiers[row] != Qualifier.MISSING:
            fields[translator(f"fact.{key}")] = (
                f"{check.make_result_cell(results, row, translator).text} {results.unit}"
            )
        elif memo.identification and key in ("flow", "temperature"):
            fields[translator(f"fact.{key}")] = translator("fact.not_given")
    fields[translator("fact.remark")] = samples.particular(REMARK)[row]
    return DefinitionList([(title, value) for title, value in fields.items() if value])


def _build_conclusion_blocks(memo: Memo, row: int, translator: Translator) -> list[Block]:
    quality = grade.format_class(memo.grading, row, translator) if memo.graded_mask[row] else ""
    permits = build_sample_permit_blocks(memo.grading, row, translator)
    if not memo.identification:
        return [*permits, Text(quality, "lead")]
    lines = [mix.format_mixture(memo.mixture, row, translator), quality] if memo.mixture else [quality]
    alarm = watch.build_sample_alarm_blocks(memo.monitoring, row, translator) if memo.monitoring else []
    if memo.monitoring and len(memo.samples) == 1:  # with several samples, the summary lists these warnings
        alarm += [
            Text(translator.format_finding(warning), "warn")
            for warning in memo.monitoring.warnings
            if "site" in warning.values
        ]
    verdict = identify.build_sample_blocks(memo.identification, row, translator)
    return [*alarm, *verdict, *permits, Bullets(list(filter(None, lines)))]


def _build_action_blocks(memo: Memo, row: int, translator: Translator) -> list[Block]:
    assert memo.monitoring is not None
    alarm = memo.monitoring.get_alarm(row)
    lines: list[str] = []
    for recommendation in memo.select_actions(row, translator.language):
        if recommendation.trigger == "unclassified":
            lines.append(translator("memo.classify_first", sources=recommendation.sources))
            trigger = translator("memo.for_unclassified")
        elif set(recommendation.sources) & set(alarm.hazards):
            trigger = translator("memo.for_alarm", sources=recommendation.sources)
        elif recommendation.sources:
            trigger = translator(
                "memo.for_level", sources=recommendation.sources, level=translator(f"verdict.{recommendation.trigger}")
            )
        else:
            trigger = translator(f"memo.for_{recommendation.trigger}")
        actions = translator.join_clauses(action.strip().rstrip(".。;；") for action in recommendation.actions)
        lines.append(translator("memo.response_action", occasion=trigger, steps=actions))
    lines += format_alarm_checks(alarm, translator)
    if not lines:
        return []
    return [
        Bullets(lines),
        Text(translator("memo.plan_first" if memo.response_actions else "memo.default_actions"), "aside"),
    ]


def _build_evidence_blocks(
    memo: Memo, result: Identification, row: int, translator: Translator, detailed: bool
) -> list[Block]:
    source_index = memo.mixture.fractions.find_dominant_source(row) if memo.mixture else None
    dominant_source = None if source_index is None else result.model.sources[source_index]
    # The figure repeats the table of contributions and is slow to render, so only the screen of one sample has it.
    blocks = build_explanation_blocks(
        result,
        row,
        translator,
        detailed,
        dominant_source,
        include_figure=detailed and len(memo.samples) == 1,
        include_similar=False,
    )
    return [build_beliefs_table(result, row, translator), *blocks] if blocks and detailed else blocks


def _build_analysis_blocks(memo: Memo, row: int, translator: Translator, detailed: bool) -> list[Block]:
    blocks = [
        *check.build_analysis_blocks(memo.check_result, row, translator),
        check.build_checks_table(memo.check_result, row, translator, notable_only=True),
    ]
    if memo.graded_mask[row]:
        min_class = CLASS_I if detailed else CLASS_III
        blocks += grade.build_detail_blocks(
            memo.grading, row, translator, int(min_class), includes_reuse=not memo.identification
        )
    return blocks


def _build_reliability_blocks(result: Identification, translator: Translator, detailed: bool) -> list[Block]:
    if detailed:
        return [*identify.build_reliability_blocks(result, translator), Bullets([translator("memo.assumed")])]
    sentences = [format_model_accuracy(result.model, translator), translator("memo.beliefs")]
    if len(result.samples) == 1 and result.fisher.has_opinion.any():
        sentences.append(second_opinion.format_discriminant_accuracy(result, translator))
    if not result.model.hazardous and not result.model.unclassified:
        sentences.append(translator("identify.no_hazards"))
    return [Text(translator.join_sentences(*sentences, translator("memo.assumed")))]


def _build_summary_blocks(memo: Memo, translator: Translator) -> list[Block]:
    blocks: list[Block] = []
    if memo.monitoring:
        blocks += watch.build_alarm_blocks(memo.monitoring, translator)
        blocks += watch.build_action_blocks(memo.monitoring, translator, MAX_SITE_FIGURES, level=3)
        blocks += [
            watch.build_site_figure(memo.monitoring, site, translator)
            for site in memo.monitoring.sites[:MAX_SITE_FIGURES]
            if site.is_in_alarm
        ]
    if memo.identification:
        blocks += identify.build_overview_blocks(memo.identification, translator, MAX_ROWS)
    blocks += build_breach_blocks(memo.grading, translator)
    if not memo.identification:
        blocks += _build_quality_summary_blocks(memo, translator)
    if memo.graded_mask.any():
        blocks += grade.build_overview_blocks(memo.grading, translator, MAX_ROWS, row_mask=memo.graded_mask)
    if memo.check_result.issue_findings:
        blocks += [
            Heading(translator("check.mend"), 3),
            Bullets(list(map(translator.format_finding, memo.check_result.issue_findings))),
        ]
    return blocks


def _build_quality_summary_blocks(memo: Memo, translator: Translator) -> list[Block]:
    from minewater.report.figures.quality import class_map

    has_many_samples = len(memo.samples) > grade.MAX_DETAILED_SAMPLES
    blocks = (
        grade.build_summary_blocks(memo.grading, translator)
        if has_many_samples
        else build_trend_blocks(memo.grading, translator)
    )
    if memo.grading.grades.indicators:
        blocks.append(
            Picture(lambda: class_map(memo.grading, lang=translator.language), translator("figure.classes"), 17)
        )
    return blocks


def build_piper_blocks(memo: Memo, translator: Translator, detailed: bool) -> list[Block]:
    """Return a Piper diagram, or [] if no sample has all major ions. A single sample may have an imputed ion."""
    result = memo.identification
    is_complete = ~np.isnan(memo.check_result.meq_percent).any(1)
    if result and len(memo.samples) == 1 and (is_complete[0] or result.verdicts.inference.imputation.is_imputed.any()):
        return [make_sample_piper_picture(result, 0, translator)]
    if not is_complete.any():
        return []
    return [make_piper_picture(memo.samples, result.model if result else None, translator, 18 if detailed else 12)]
