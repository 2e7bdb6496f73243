"""The summary, trend statements, conclusion and recommendations of the quarterly report."""

from collections.abc import Sequence
from itertools import zip_longest
from math import isnan

from minewater.core.diagnostics import Translator
from minewater.jobs.quarterly import QuarterlyReport
from minewater.monitoring.assessment import PointAssessment
from minewater.monitoring.point_types import DISCHARGE_TYPES
from minewater.quality.grading import CLASS_III
from minewater.report.blocks import Block, Heading, Text
from minewater.report.views.grade_trends import MAX_HIGHLIGHTED_CHANGES, format_change
from minewater.report.views.quarterly_cells import (
    format_point_name,
    format_standards,
    make_index_cell,
    make_rate_cell,
    make_removal_cell,
    make_rounded_cell,
    remove_line_wraps,
)
from minewater.reuse.removal import TreatmentPlant

MAX_TREND_SENTENCES = 20
# The conclusion quotes the removal and load of these, and of any analyte that fails its limit.
_MAIN_POLLUTANTS = ("SS", "COD", "NH4-N", "petroleum", "Fe", "Mn", "F", "TDS")


def format_plant_name(plant: TreatmentPlant, translator: Translator) -> str:
    return remove_line_wraps(plant.name) or translator("quarterly.unnamed_plant")


def build_summary_text(report: QuarterlyReport, translator: Translator) -> Text:
    counts = report.counts
    calculated_warnings = _list_calculated_warnings(report, translator)
    if not counts.total:
        return Text(translator.join_sentences(translator("quarterly.summary_none"), *calculated_warnings), "warn")
    names = [format_point_name(point, translator) for point in report.points if point.counts.fails]
    values = {"total": counts.total, "meets": counts.meets, "fails": counts.fails, "rate": make_rate_cell(counts).text}
    sentences = [translator("quarterly.summary_fails" if names else "quarterly.summary_meets", sites=names, **values)]
    if counts.uncertain:
        sentences.append(translator("quarterly.summary_uncertain", count=counts.uncertain))
    if report.undated_failing_keys:
        sentences.append(translator("quarterly.summary_undated", analytes=report.undated_failing_keys))
    sentences += calculated_warnings
    is_incomplete = counts.uncertain or calculated_warnings or report.undated_points or report.missing_outfalls
    return Text(translator.join_sentences(*sentences), "bad" if names else "warn" if is_incomplete else "lead")


def _list_calculated_warnings(report: QuarterlyReport, translator: Translator) -> list[str]:
    """Return a sentence on the calculated values that fail or span a limit, or [] if there are none."""
    points = report.points_with_calculated_breaches
    keys = list(dict.fromkeys(comparison.key for point in points for comparison in point.calculated_breaches))
    sites = list(dict.fromkeys(format_point_name(point, translator) for point in points))
    return [translator("quarterly.summary_calculated", sites=sites, analytes=keys)] if points else []


def list_unmeasured_sentences(points: Sequence[PointAssessment], code: str, translator: Translator) -> list[str]:
    """Return the message `code` for each group of `points` that lack the same required analytes."""
    sites_by_keys: dict[tuple[str, ...], list[str]] = {}
    for point in points:
        if keys := tuple(point.missing_required_keys):
            sites_by_keys.setdefault(keys, []).append(format_point_name(point, translator))
    return [translator(code, sites=sites, analytes=list(keys)) for keys, sites in sites_by_keys.items()]


def list_trend_sentences(
    report: QuarterlyReport, translator: Translator, max_count: int = MAX_TREND_SENTENCES
) -> list[str]:
    """Return the wells' worsening indicators, or a statement that there are none; [] without a time series."""
    history = report.groundwater_history
    if history is None or history.trends is None:
        return []
    sentences = [
        translator(
            "course.at_site", site=change.site, analyte=change.key, text=format_change(history, change, translator)
        )
        for change in report.deteriorations[:max_count]
    ]
    if len(report.deteriorations) > max_count:
        sentences.append(translator("quarterly.more_trends", count=len(report.deteriorations) - max_count))
    # A worsening within classes I and II is not listed, so the statement must not deny it.
    code = "quarterly.no_worsening" if history.trends.test_count else "quarterly.no_worse_class"
    return sentences or [translator(code, count=history.trends.site_count)]


def build_deterioration_blocks(report: QuarterlyReport, translator: Translator) -> list[Block]:
    """Return the most severe deteriorations as warnings, or else a statement of why there are none."""
    sentences = list_trend_sentences(report, translator, MAX_HIGHLIGHTED_CHANGES) or [translator("quarterly.no_wells")]
    styles = ["bad" if change.class_now > CLASS_III else "warn" for change in report.deteriorations]
    return [Text(text, style or "") for text, style in zip_longest(sentences, styles[:MAX_HIGHLIGHTED_CHANGES])]


def build_conclusion_blocks(
    report: QuarterlyReport, points: Sequence[PointAssessment], translator: Translator
) -> list[Block]:
    findings = [
        *_list_compliance_findings([point for point in points if point.levels], translator),
        *list_unmeasured_sentences(points, "quarterly.finding_unmeasured", translator),
        *_list_calculated_warnings(report, translator),
        *_list_removal_findings(report, translator),
        *_list_load_findings(report, translator),
    ]
    if report.missing_outfalls:
        findings.append(translator("quarterly.missing_outfalls", sites=list(report.missing_outfalls)))
    if report.undated_failing_keys:
        findings.append(translator("quarterly.summary_undated", analytes=report.undated_failing_keys))
    if sites := list(dict.fromkeys(change.site for change in report.deteriorations)):
        findings.append(translator("quarterly.finding_trend", sites=sites))

    def number_items(texts: Sequence[str]) -> list[Block]:
        return [Text(translator("quarterly.item", number=number, text=text)) for number, text in enumerate(texts, 1)]

    return [
        Heading(translator("quarterly.findings"), 3),
        *number_items(findings or [translator("quarterly.summary_none")]),
        Heading(translator("quarterly.recommendations"), 3),
        *number_items(_list_recommendations(report, points, translator)),
    ]


def _list_compliance_findings(points: Sequence[PointAssessment], translator: Translator) -> list[str]:
    """Return a paragraph for each point with an exceedance or a doubt, and one for the others under each standard."""
    findings = []
    unassessed = []
    compliant: dict[tuple[str, ...], list[str]] = {}
    for point in points:
        name, standards = format_point_name(point, translator), format_standards(point, translator)
        counts = point.counts
        if counts.meets and counts.meets == counts.total:
            compliant.setdefault(tuple(standards), []).append(name)
            continue
        if not counts.total:
            unassessed.append(name)
            continue
        sentences = [translator("quarterly.finding_standard", point=name, standards=standards)]
        if counts.fails:
            clauses = [_format_exceedance(point, key, translator) for key in point.failing_keys]
            sentences.append(translator("quarterly.finding_fails", text=translator.join_clauses(clauses)))
        if counts.uncertain:
            sentences.append(translator("quarterly.finding_uncertain", analytes=point.uncertain_keys))
        if any(counts.meets and counts.meets == counts.total for counts in point.counts_by_key.values()):
            sentences.append(translator("quarterly.finding_others"))
        findings.append(translator.join_sentences(*sentences))
    for titles, names in compliant.items():
        findings.append(translator("quarterly.finding_meets", sites=names, standards=list(titles)))
    if unassessed:
        findings.append(translator("quarterly.finding_unassessed", sites=unassessed))
    return findings


def _format_exceedance(point: PointAssessment, key: str, translator: Translator) -> str:
    exceedances = [exceedance for exceedance in point.exceedances if exceedance.comparison.key == key]
    if len(point.rows) == 1 and not point.monthly_means:
        cell = make_index_cell(exceedances[0].multiple, threshold=0)
        code = "quarterly.exceeds_once" if cell.value is None else "quarterly.exceeds_once_by"
        return translator(code, analyte=key, multiple=cell.text)
    monthly_count = sum(bool(exceedance.comparison.averaged_count) for exceedance in exceedances)
    counts = {"quarterly.times_single": len(exceedances) - monthly_count, "quarterly.times_monthly": monthly_count}
    parts = [translator(code, count=count) for code, count in counts.items() if count]
    text = translator("quarterly.exceeds", analyte=key, times=parts)
    if multiples := [exceedance.multiple for exceedance in exceedances if not isnan(exceedance.multiple)]:
        multiple = make_index_cell(max(multiples), threshold=0).text
        return translator("quarterly.with_multiple", text=text, multiple=multiple)
    return text


def _list_main_keys(point: PointAssessment) -> list[str]:
    return list(dict.fromkeys([*_MAIN_POLLUTANTS, *point.failing_keys]))


def _list_removal_findings(report: QuarterlyReport, translator: Translator) -> list[str]:
    findings = []
    for plant, removals in report.plants:
        outlet = report.get_point(plant.outlet)
        items = [
            translator(
                "quarterly.named_value",
                analyte=key,
                text=make_removal_cell(removal.fraction, removal.is_lower_bound).text,
            )
            for key in _list_main_keys(outlet)
            if (removal := removals.get(key)) and removal.fraction > 0
        ]
        rising_keys = [key for key in _list_main_keys(outlet) if key in removals and removals[key].fraction <= 0]
        rising_keys = [key for key in rising_keys if not removals[key].is_lower_bound]
        name = format_plant_name(plant, translator)
        sentences = [translator("quarterly.finding_removal", plant=name, items=items)] if items else []
        sentences += (
            [translator("quarterly.finding_no_removal", plant=name, analytes=rising_keys)] if rising_keys else []
        )
        findings += [translator.join_sentences(*sentences)] if sentences else []
    return findings


def _list_load_findings(report: QuarterlyReport, translator: Translator) -> list[str]:
    findings = []
    for discharge in report.discharges:
        items = [
            translator(
                "quarterly.named_value",
                analyte=load.key,
                text=f"{make_rounded_cell(load.total_tonnes, load.is_lower_bound).text} t",
            )
            for load in discharge.loads
            if load.key in _list_main_keys(discharge.point) and not isnan(load.total_tonnes)
        ]
        if items:
            name = format_point_name(discharge.point, translator)
            findings.append(translator("quarterly.finding_load", point=name, items=items))
    return findings


def _list_recommendations(
    report: QuarterlyReport, listed_points: Sequence[PointAssessment], translator: Translator
) -> list[str]:
    failing = [point for point in report.points if point.counts.fails]
    points_by_code = {
        "quarterly.advice_outfall": [point for point in failing if point.point_type in DISCHARGE_TYPES],
        "quarterly.advice_environment": [point for point in failing if point.point_type not in DISCHARGE_TYPES],
        "quarterly.advice_uncertain": [point for point in report.points if point.counts.uncertain],
        "quarterly.advice_calculated": report.points_with_calculated_breaches,
    }
    sites_by_code = {
        code: list(dict.fromkeys(format_point_name(point, translator) for point in points))
        for code, points in points_by_code.items()
    }
    sites_by_code["quarterly.advice_trend"] = list(dict.fromkeys(change.site for change in report.deteriorations))
    sites_by_code["quarterly.advice_missing"] = list(report.missing_outfalls)
    sites_by_code["quarterly.advice_undated"] = [
        format_point_name(point, translator) for point in report.undated_points
    ]
    advice = [translator(code, sites=sites) for code, sites in sites_by_code.items() if sites]
    advice += list_unmeasured_sentences(listed_points, "quarterly.advice_unmeasured", translator)
    return [*advice, translator("quarterly.advice_routine")]
