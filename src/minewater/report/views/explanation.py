"""Format the explanation of an identification: beliefs, feature contributions, similar samples and suggested tests."""

from typing import TYPE_CHECKING

import numpy as np

from minewater.brb.evidence import compute_unassigned_belief
from minewater.brb.explanation.contributions import Contribution, FeatureValue, merge_minor_contributions
from minewater.chemistry.features import PERCENT_FEATURES
from minewater.core.analytes import CATIONS, MAJOR_IONS, PERCENT
from minewater.core.diagnostics import Translator, format_number
from minewater.identification.explanation.sample_explanation import (
    MIN_REPORTED_ODDS,
    Contrast,
    Explanation,
    build_contrast,
    describe_disagreement,
)
from minewater.identification.explanation.similar_samples import PastSample
from minewater.identification.minor_candidates import find_minor_candidates
from minewater.jobs.identify import Identification
from minewater.report.blocks import (
    Block,
    Bullets,
    Cell,
    Heading,
    Picture,
    Rows,
    Table,
    Text,
    make_number_cell,
    make_percent_cell,
)
from minewater.report.views.model import format_expert_rule, format_source_name
from minewater.report.views.verdict import format_hazard_level

MAX_ODDS = 100
SINGLE_DIGIT_ODDS = 3  # odds from this value are printed with one significant digit
if TYPE_CHECKING:
    from matplotlib.axes import Axes
MIN_LISTED_SOURCES = 4  # this many top-ranked sources are listed even if excluded
MAX_TABLE_SOURCES = 5
MAX_TABLE_FEATURES = 6
MAX_SIMILAR_DETAILED = 5  # training samples
MAX_SIMILAR_BRIEF = 3
MIN_UNASSIGNED_BELIEF = 0.005  # a smaller belief would be printed as 0%


def format_feature_name(key: str, translator: Translator) -> str:
    if key not in PERCENT_FEATURES:
        return translator.format_feature(key)
    ion = key.removesuffix(f" {PERCENT}")
    return translator("reason.of_cations" if ion in CATIONS else "reason.of_anions", ion=ion)


def append_unit(text: str, unit: str) -> str:
    return f"{text}%" if unit == PERCENT else f"{text} {unit}".strip()


def format_range(bounds: tuple[float, float] | None) -> str:
    if bounds is None:
        return "–"
    low, high = (format_number(bound, 2) for bound in bounds)
    separator = " ~ " if bounds[0] < 0 else "–"  # a dash could be mistaken for a minus sign
    return low if low == high else low + separator + high


def format_odds(odds: float, translator: Translator) -> str:
    if odds > MAX_ODDS:
        return translator("reason.odds_over", odds=MAX_ODDS)
    return translator("reason.odds", odds=format_number(odds, 2 if odds < SINGLE_DIGIT_ODDS else 1))


def build_beliefs_table(result: Identification, row: int, translator: Translator) -> Table:
    model = result.model
    verdict = result.verdicts[row]
    beliefs = result.verdicts.inference.beliefs[row]
    minor_candidates = find_minor_candidates(verdict)
    rows = Rows()
    for rank, index in enumerate(np.argsort(-beliefs, kind="stable")):
        name = model.sources[index]
        if name in minor_candidates:
            continue
        if name in verdict.candidates:
            cause = translator(f"cause.{verdict.candidates[name]}")
            text = cause if name == verdict.source else translator("identify.not_excluded", cause=cause)
            status = Cell(text, style="warn" if name in verdict.hazards else "")
        elif name in verdict.hazards:
            status = Cell(format_hazard_level(verdict.hazards[name], translator))
        elif name in verdict.ruled_out:
            status = Cell(translator("column.ruled_out"))
        elif rank < MIN_LISTED_SOURCES:
            status = Cell("")
        else:
            continue
        rows.append([format_source_name(model, name, translator), make_percent_cell(beliefs[index], bar=True), status])
    if minor_candidates:
        minor_belief = make_percent_cell(beliefs[np.isin(model.sources, minor_candidates)].sum(), bar=True)
        rows.append([translator("verdict.minor_row", count=len(minor_candidates)), minor_belief, ""])
    if (unassigned_belief := float(compute_unassigned_belief(beliefs))) >= MIN_UNASSIGNED_BELIEF:
        rows.append([translator("identify.unassigned"), make_percent_cell(unassigned_belief, bar=True), ""])
    return Table(
        [
            translator("word.source"),
            translator("identify.belief_unmixed"),
            translator("identify.at", confidence=result.confidence),
        ],
        rows,
    )


def build_explanation_blocks(
    result: Identification,
    row: int,
    translator: Translator,
    detailed: bool = False,
    dominant_source: str | None = None,
    include_figure: bool = True,
    include_similar: bool = True,
) -> list[Block]:
    """Return the explanation of sample `row`, or [] if no source was identified.

    `dominant_source` is the main source by mixing fraction, if the fractions were estimated and show one.
    """
    if result.get_source(row) is None:
        return []
    explanation = result.explanation(row)
    lines = [
        _format_contrast(build_contrast(explanation, alternative), _uses_location(explanation), translator)
        for alternative in explanation.compared[1:]
    ]
    lines += [
        translator("reason.expert", rule=format_expert_rule(item.rule, translator))
        for item in explanation.evidence
        if item.rule
    ]
    blocks: list[Block] = [Bullets(lines)]
    if conflict := describe_disagreement(explanation, result.model.hazardous, dominant_source):
        blocks.append(Text(translator.format_finding(conflict), "warn"))
    max_features = None if detailed else MAX_TABLE_FEATURES
    blocks += [
        _build_contributions_table(result, explanation, max_features, translator),
        Text(translator("reason.about_table"), "aside"),
    ]
    if include_figure:
        blocks.append(_build_evidence_figure(result, row, translator))
    if include_similar:
        blocks += _build_similar_blocks(result, explanation, translator, detailed)
    return blocks + _build_suggested_test_blocks(result, row, explanation, translator)


def build_similar_sample_blocks(
    result: Identification, row: int, translator: Translator, detailed: bool = False, level: int = 3
) -> list[Block]:
    """Return the past samples most similar to sample `row` under a heading of `level`, or [] if it has no verdict."""
    if result.get_source(row) is None:
        return []
    return _build_similar_blocks(result, result.explanation(row), translator, detailed, level)


def _build_similar_blocks(
    result: Identification, explanation: Explanation, translator: Translator, detailed: bool, level: int = 3
) -> list[Block]:
    unit = "meq%" if result.model.ledger.percent else "mg/L"
    similar = explanation.similar[: MAX_SIMILAR_DETAILED if detailed else MAX_SIMILAR_BRIEF]
    if any(neighbor.is_unbalanced for neighbor in similar):
        # The legend is in the heading, so that it adds no line to the first page of a memo.
        unit = translator("identify.unbalanced_legend", unit=unit)
    title = translator(
        "identify.similar_with_location" if _uses_location(explanation) else "identify.similar", unit=unit
    )
    return [Heading(title, level), _build_similar_samples_table(similar, translator)]


def _uses_location(explanation: Explanation) -> bool:
    return any(reason.kind == "place" for reason in explanation.reasons)


def _build_evidence_figure(result: Identification, row: int, translator: Translator) -> Picture:
    def draw_figure() -> Axes:
        from minewater.report.figures.evidence import evidence

        return evidence(result, row, lang=translator.language)

    return Picture(draw_figure, translator("figure.evidence"), 16)


def format_feature_value(value: FeatureValue, translator: Translator) -> str:
    text = append_unit(format_number(value.value, 3 if value.unit.endswith("/L") else 2), value.unit)
    return text if value.basis == "measured" else translator(f"reason.{value.basis}", value=text)


def _format_contrast(comparison: Contrast, uses_location: bool, translator: Translator) -> str:
    def format_clause(contribution: Contribution, source: str, alternative: str) -> str:
        value = contribution.values[-1]
        return translator(
            "reason.clause",
            name=format_feature_name(value.feature, translator),
            value=format_feature_value(value, translator),
            source=source,
            ours=format_range(value.usual[source]),
            rival=alternative,
            theirs=format_range(value.usual[alternative]),
        )

    sentences = [translator("reason.versus", source=comparison.source, rival=comparison.alternative_source)]
    sides = [
        (comparison.source, comparison.alternative_source, comparison.supporting),
        (comparison.alternative_source, comparison.source, comparison.opposing),
    ]
    for favoured, other, contributions in sides:
        if contributions:
            clauses = translator.join_clauses(
                format_clause(contribution, favoured, other) for contribution, _ in contributions
            )
            sentences.append(translator("reason.for", source=favoured, clauses=clauses))
    if not comparison.supporting and not comparison.opposing:
        sentences.append(translator("reason.none_for"))
    odds = max(comparison.total_odds, 1 / comparison.total_odds)
    if odds < MIN_REPORTED_ODDS:
        sentences.append(translator("reason.no_preference"))
    else:
        leading_source = comparison.source if comparison.total_odds > 1 else comparison.alternative_source
        sentences.append(translator("reason.combined_odds", source=leading_source, odds=format_odds(odds, translator)))
    if comparison.sample_beliefs is not None:
        source_support, alternative_support = comparison.sample_beliefs
        sentences.append(
            translator(
                "reason.similar_with_location" if uses_location else "reason.similar",
                source=comparison.source,
                rival=comparison.alternative_source,
                ours=source_support,
                theirs=alternative_support,
            )
        )
    return translator.join_sentences(*sentences)


def _build_contributions_table(
    result: Identification, explanation: Explanation, max_features: int | None, translator: Translator
) -> Table:
    """Return the contributions to each source's belief, in percentage points.

    Each is the change in the rounded cumulative belief, so that the printed column sums to its total.
    """
    sources = explanation.compared[:MAX_TABLE_SOURCES]
    cumulative = dict.fromkeys(sources, 0.0)
    rows = Rows()
    for contribution, merged_count in merge_minor_contributions(explanation.reasons, max_features):
        points = []
        for name in sources:
            before = round(100 * cumulative[name])
            cumulative[name] += contribution.change[name]
            points.append(round(100 * cumulative[name]) - before)
        if contribution.kind == "start":
            rows.append([translator("reason.start"), "", *(str(point) for point in points)])
        elif not contribution.values:
            title = (
                translator("reason.other_features", count=merged_count)
                if merged_count
                else translator(f"reason.step_{contribution.kind}")
            )
            rows.append([title, "", *(_format_points(point) for point in points)])
        for value in contribution.values:
            ranges = [f"({format_range(value.usual[name])})" for name in sources]
            if value is contribution.values[-1]:
                ranges = [f"{_format_points(point)} {text}" for point, text in zip(points, ranges, strict=True)]
            rows.append(
                [format_feature_name(value.feature, translator), format_feature_value(value, translator), *ranges]
            )
    totals = [Cell(str(round(100 * cumulative[name])), style="total") for name in sources]
    rows.append([Cell(translator("reason.total"), style="total"), Cell("", style="total"), *totals])
    names = [format_source_name(result.model, name, translator) for name in sources]
    return Table([translator("reason.evidence"), translator("reason.this_sample"), *names], rows)


def _format_points(change: int) -> str:
    return f"{change:+d}".replace("-", "−") if change else "0"


def _build_similar_samples_table(similar: tuple[PastSample, ...], translator: Translator) -> Table:
    columns: dict[str, list[Cell | str]] = {
        translator("word.sample"): [neighbor.sample + ("*" if neighbor.is_unbalanced else "") for neighbor in similar]
    }
    if any(neighbor.site not in ("", neighbor.sample) for neighbor in similar):
        columns[translator("column.site")] = [neighbor.site for neighbor in similar]
    if any(neighbor.date for neighbor in similar):
        columns[translator("column.date")] = [neighbor.date[:10] for neighbor in similar]
    columns[translator("word.source")] = [neighbor.source for neighbor in similar]
    columns[translator("word.weight")] = [make_percent_cell(neighbor.weight) for neighbor in similar]
    for ion in MAJOR_IONS:
        columns[ion] = [_make_ion_cell(neighbor, ion, translator) for neighbor in similar]
    return Table.from_columns(columns)


def _make_ion_cell(neighbor: PastSample, ion: str, translator: Translator) -> Cell:
    if ion not in neighbor.undetected:
        return make_number_cell(neighbor.ions[ion])
    return Cell(f"<{format_number(neighbor.ions[ion])}" if neighbor.ions[ion] else translator("word.not_detected"))


def _build_suggested_test_blocks(
    result: Identification, row: int, explanation: Explanation, translator: Translator
) -> list[Block]:
    lines = []
    for test in explanation.next_tests:
        unit = translator.format_unit(test.analyte)
        text = translator(
            "reason.measure",
            analyte=test.analyte,
            source=test.source,
            rival=test.rival,
            ours=append_unit(format_range(test.usual), unit),
            theirs=append_unit(format_range(test.rival_usual), unit),
        )
        if test.measured is not None:
            code = "reason.measured_fits" if test.points_to else "reason.measured_open"
            text = translator.join_sentences(
                text, translator(code, value=append_unit(format_number(test.measured), unit), source=test.points_to)
            )
        lines.append(text)
    if not lines and len(result.verdicts[row].candidates) > 1:
        lines.append(translator("reason.no_tracer" if result.model.ledger.tracers else "reason.no_tracers"))
    return [Heading(translator("reason.next"), 3), Bullets(lines)] if lines else []
