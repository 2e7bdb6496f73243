"""Format results against their limits, for one indicator and for each intended use of the water."""

from dataclasses import replace
from math import inf, isclose, isfinite, isnan

import numpy as np

from minewater.core.analytes import PRESENCE, get_analyte
from minewater.core.diagnostics import Translator, format_number
from minewater.jobs.grade import Grading
from minewater.quality.amounts import EQUIVALENT_ANALYTES
from minewater.quality.categories import MAX_FRESH_TDS
from minewater.quality.standard import Limit, StandardLevel
from minewater.report.blocks import Block, Cell, Heading, Rows, Table, Text, make_count_cell, make_number_cell
from minewater.report.views.check import make_result_cell
from minewater.reuse.compliance import DisplayLimit, LimitComparison, list_comparisons
from minewater.reuse.conditions import get_condition_cause
from minewater.reuse.screening import Screening, ScreeningStatus
from minewater.samples.table import Qualifier

_MAX_DIGITS = 8
_REPORTED_DIGITS = 6
_DERIVED_DIGITS = 4
_HIGH_REMOVAL = 0.98  # from this fraction, a removal is printed with decimals so that it does not round to 100%
_MAX_DECIMALS = 4
# The default names of these analytes include "as N", which would contradict a limit expressed as the ion.
_ION_NAMES = {"NO3-N": "grade.nitrate", "NO2-N": "grade.nitrite", "NH4-N": "grade.ammonia", "NOx-N": "grade.nox"}
STATUS_STYLES = {ScreeningStatus.FAILS: "bad", ScreeningStatus.UNCERTAIN: "warn", ScreeningStatus.SUSPECTED: "warn"}


def format_indicator_name(key: str, is_calculated: bool, translator: Translator) -> str:
    return translator("grade.calculated_name", analyte=key) if is_calculated else translator.format_analyte(key)


def format_comparison_name(limit: Limit, comparison: LimitComparison, translator: Translator) -> str:
    """Return the indicator's name, qualified by the basis of its `limit`, and as calculated or a monthly mean."""
    name = translator.format_analyte(comparison.key)
    if comparison.limit.basis and comparison.key in _ION_NAMES:
        name = translator(_ION_NAMES[comparison.key])
    if comparison.averaged_count:
        name = translator("permit.monthly_name", name=name)
    if limit.excludes:
        return translator("grade.less_uranium", name=name)
    return translator("grade.by_calculation", name=name) if comparison.calculated else name


def format_limit_unit(limit: DisplayLimit, translator: Translator) -> str:
    return translator("grade.unit_as", name=limit.unit, basis=limit.basis) if limit.basis else limit.unit


def format_limit(comparison: LimitComparison, translator: Translator) -> str:
    limit = comparison.limit
    if limit.high == 0 and not get_analyte(comparison.key).is_signed:
        return translator("word.absent" if get_analyte(comparison.key).unit == PRESENCE else "grade.not_to_be_detected")
    low = format_number(limit.low, _MAX_DIGITS) if isfinite(limit.low) else ""
    high = format_number(limit.high, _MAX_DIGITS) if isfinite(limit.high) else ""
    if low and high:
        return _join_range(low, high)
    return f"≥{low}" if low else f"≤{high}"


def make_comparison_cell(comparison: LimitComparison, translator: Translator) -> Cell:
    """Return the compared result without its unit, styled by its status."""
    style = "bad" if comparison.status == ScreeningStatus.FAILS else "warn"
    if text := _format_qualitative_result(comparison, translator):
        return Cell(text, style=style)
    if comparison.qualifier == Qualifier.BELOW:
        return Cell(f"<{_format_value(comparison.high, comparison.limit)}", style=style)
    if comparison.low == -inf:
        return Cell(f"≤{_format_value(comparison.high, comparison.limit)}", style=style)
    low = _format_value(comparison.low, comparison.limit)
    if comparison.qualifier == Qualifier.ABOVE:
        return Cell(f">{low}", style=style)
    if comparison.high == inf:
        return Cell(f"≥{low}", style=style)
    if comparison.low == comparison.high:
        return Cell(low, comparison.low, style)
    return Cell(_join_range(low, _format_value(comparison.high, comparison.limit)), style=style)


def _join_range(low: str, high: str) -> str:
    return f"{low} ~ {high}" if low.startswith("-") else f"{low}–{high}"  # a dash would be read as a minus sign


def _format_qualitative_result(comparison: LimitComparison, translator: Translator) -> str:
    """Return the text of a non-numeric result, or "" for a numeric one."""
    if comparison.status == ScreeningStatus.SUSPECTED:
        return translator("grade.no_measurement")
    if comparison.qualifier == Qualifier.UNREADABLE:
        return translator("word.unreadable")
    if get_analyte(comparison.key).unit == PRESENCE:
        return translator("word.present" if comparison.high else "word.absent")
    if comparison.qualifier == Qualifier.BELOW and comparison.high == 0:
        return translator("word.not_detected")
    return ""


def _format_value(value: float, limit: DisplayLimit) -> str:
    """Format a reported `value` in full and a derived one with fewer digits, never rounding onto or across `limit`."""
    reported_text = format_number(value, _REPORTED_DIGITS)
    if isclose(float(reported_text), value, rel_tol=1e-12):
        return reported_text
    for digits in range(_DERIVED_DIGITS, _MAX_DIGITS):
        text = format_number(value, digits)
        if all((float(text) - bound) * (value - bound) > 0 for bound in (limit.low, limit.high)):
            return text
    return format_number(value, _MAX_DIGITS)


def format_failure(screening: Screening, comparison: LimitComparison, translator: Translator) -> str:
    """Return a failed comparison as text, such as "Fe 8 mg/L (limit ≤6; remove 25%)"."""
    values = _format_comparison_values(screening, comparison, translator)
    if isnan(comparison.removal):
        text = translator("grade.result_with_limit", **values)
    else:
        text = translator("grade.result_with_removal", **values, removal=format_removal(comparison, translator))
    if remark := screening.level.limits[comparison.key].remark:
        return translator("grade.with_remark", text=text, remark=translator.select_translation(remark))
    return text


def _format_comparison_values(
    screening: Screening, comparison: LimitComparison, translator: Translator
) -> dict[str, str]:
    unit = "" if _format_qualitative_result(comparison, translator) else format_limit_unit(comparison.limit, translator)
    return {
        "name": format_comparison_name(screening.level.limits[comparison.key], comparison, translator),
        "result": f"{make_comparison_cell(comparison, translator).text} {unit}".strip(),
        "limit": format_limit(comparison, translator),
    }


def _format_uncertain_results(screening: Screening, row: int, translator: Translator) -> list[str]:
    """Return the name of each uncertain result, with its value and the reason if the limit is conditional."""
    texts = []
    for comparison in list_comparisons(screening, ScreeningStatus.UNCERTAIN, rows=slice(row, row + 1)):
        limit = screening.level.limits[comparison.key]
        if comparison.key in screening.conditional and screening.conditional[comparison.key][row]:
            reason = translator(f"grade.reason_{get_condition_cause(limit)}")
            if limit.remark:
                reason = translator.select_translation(limit.remark)
            values = _format_comparison_values(screening, comparison, translator)
            texts.append(translator("grade.conditional_result", **values, reason=reason))
        else:
            texts.append(format_indicator_name(comparison.key, comparison.calculated, translator))
    return texts


def format_verification(level: StandardLevel, translator: Translator, lists_omissions: bool = True) -> str:
    """Return the source of the limits of `level`, and whether they are partial; "" if it states neither."""
    clauses = [translator.select_translation(level.verification)] if level.verification else []
    if level.omitted:
        clauses.append(translator("grade.partial"))
    if level.omitted and lists_omissions:
        clauses[-1] = translator("grade.omitted", omitted=translator.select_translation(level.omitted))
    return translator.join_clauses(clauses)


def format_removal(comparison: LimitComparison, translator: Translator) -> str:
    """Return the required removal as a percentage, rounded up so that achieving it meets the limit."""
    if isnan(comparison.removal):
        return ""
    percentage = _format_percent_ceiling(comparison.removal)
    is_lower_bound = comparison.calculated or comparison.low < comparison.high
    return translator("grade.at_least", share=percentage) if is_lower_bound else percentage


def _format_percent_ceiling(removal: float) -> str:
    decimals = 0
    if removal >= _HIGH_REMOVAL:
        remaining_percent = max(100 * (1 - removal), 1e-4)
        decimals = min(int(1 - np.log10(remaining_percent)) + 1, _MAX_DECIMALS)
    return f"{np.ceil(removal * 10 ** (2 + decimals) - 1e-9) / 10**decimals:g}%"


def make_indicator_cell(result: Grading, key: str, row: int, translator: Translator) -> Cell:
    """Return the reported or calculated result of indicator `key` for sample `row`."""
    indicator = result.grades.indicators[key]
    if indicator.calculated[row] or indicator.contradictory[row]:
        return _make_calculated_cell(result, key, row)
    return make_result_cell(result.samples.results[key], row, translator)


def _make_calculated_cell(result: Grading, key: str, row: int) -> Cell:
    interval = result.grades.amounts.get_interval(key, slice(row, row + 1))
    low = float(interval.low[0])
    high = float(interval.high[0])
    if high == np.inf:
        return Cell(f"≥{format_number(low, 4)}")
    if low == high:
        return make_number_cell(low, 4)
    return Cell(f"{format_number(low, 4)}–{format_number(high, 4)}")


def build_sample_use_blocks(result: Grading, row: int, translator: Translator) -> list[Block]:
    rows: Rows = []
    inapplicable = [permit.screening for permit in result.permits if not permit.scope.is_covered[row]]
    for screening in (screening for screening in result.uses if screening not in inapplicable):
        title = translator.select_translation(screening.level.title)
        if verification := format_verification(screening.level, translator, lists_omissions=False):
            title = translator("grade.with_remark", text=title, remark=verification)
        cell = make_screening_cell(screening, row, translator)
        if (keys := list_unmeasured_keys(screening, row)) and screening.outcome[row] != ScreeningStatus.NOT_MEASURED:
            unmeasured = translator("grade.unmeasured_list", analytes=keys)
            cell = replace(cell, text=translator.join_sentences(cell.text, unmeasured))
        rows.append([title, cell])
    return [Table([translator("grade.use_and_verification"), translator("grade.finding")], rows)] if rows else []


def build_failed_use_blocks(result: Grading, row: int, translator: Translator) -> list[Block]:
    """Return one sentence that names the uses, other than permits, whose limits sample `row` exceeds; [] if none."""
    names = [
        translator.select_translation(screening.level.title)
        for screening in result.uses[len(result.permits) :]
        if screening.outcome[row] == ScreeningStatus.FAILS
    ]
    return [Text(translator("grade.failed_uses", names=names))] if names else []


def make_screening_cell(screening: Screening, row: int, translator: Translator) -> Cell:
    """Return the result of `screening` for sample `row`: its failures, uncertain results and caveats."""

    def filter_keys(*statuses: ScreeningStatus) -> list[str]:
        return [key for key in screening.level.limits if screening.get_status(key, row) in statuses]

    calculated_keys = [key for key, mask in screening.calculated.items() if mask[row]]
    failures = [
        format_failure(screening, comparison, translator)
        for comparison in list_comparisons(screening, ScreeningStatus.FAILS, rows=slice(row, row + 1))
    ]
    sentences = [
        translator(
            _get_outcome_code(screening, row),
            failures=failures,
            count=int(screening.measured_counts[row]),
            total=len(screening.level.limits),
        )
    ]
    if uncertain_names := _format_uncertain_results(screening, row, translator):
        sentences.append(translator("grade.doubtful", names=uncertain_names))
    estimated_keys = [
        key
        for key in calculated_keys
        if key in EQUIVALENT_ANALYTES
        and screening.amounts.get_interval(EQUIVALENT_ANALYTES[key], slice(row, row + 1)).measured[0]
    ]
    sentences += [
        translator("grade.salt_estimated", analyte=key, related=EQUIVALENT_ANALYTES[key]) for key in estimated_keys
    ]
    if compliant_keys := [
        key for key in filter_keys(ScreeningStatus.MEETS) if key in calculated_keys and key not in estimated_keys
    ]:
        sentences.append(translator("grade.within_calculated", analytes=compliant_keys))
    sentences += _format_condition_sentences(screening, row, translator)
    for key in filter_keys(ScreeningStatus.SUSPECTED):
        code = "grade.suspected_calculated" if key in calculated_keys else "grade.suspected"
        sentences.append(translator(code, analyte=key, related=screening.level.limits[key].related))
    if no_limit_keys := [key for key, mask in screening.no_detection_limit.items() if mask[row]]:
        names = [
            translator("grade.part_of", analyte=key) if key in calculated_keys else translator.format_analyte(key)
            for key in no_limit_keys
        ]
        sentences.append(translator("grade.missing_detection_limit", names=names))
    if any(mask[row] for mask in screening.with_uranium.values()):
        sentences.append(translator("grade.uranium"))
    style = "warn" if screening.unregulated_salinity[row] else STATUS_STYLES.get(screening.outcome[row], "")
    return Cell(translator.join_sentences(*sentences), style=style)


def _format_condition_sentences(screening: Screening, row: int, translator: Translator) -> list[str]:
    """Return the sentences on waived limits, and on salinity that has no limit."""
    sentences = [
        translator(f"grade.waived_{get_condition_cause(screening.level.limits[key])}", analyte=key)
        for key, mask in screening.waived.items()
        if mask[row]
    ]
    if screening.unregulated_salinity[row]:
        sentences.append(translator("grade.salt_unregulated", limit=int(MAX_FRESH_TDS)))
    return sentences


def list_unmeasured_keys(screening: Screening, row: int) -> list[str]:
    return [
        key
        for key in screening.level.limits
        if screening.get_status(key, row) in (ScreeningStatus.NOT_MEASURED, ScreeningStatus.SUSPECTED)
    ]


def _get_outcome_code(screening: Screening, row: int) -> str:
    if screening.outcome[row] == ScreeningStatus.FAILS:
        return "grade.fails"
    if screening.outcome[row] == ScreeningStatus.UNCERTAIN:
        return "grade.no_proven"
    if screening.measured_counts[row]:
        return "grade.no_exceedance"
    return "grade.no_exceedance_estimated" if screening.outcome[row] == ScreeningStatus.MEETS else "grade.none_measured"


def build_use_summary_blocks(result: Grading, translator: Translator) -> list[Block]:
    if not result.uses:
        return []
    warnings = [note for note in result.notes if note.code == "grade.salt_unregulated_note"]
    return [
        Heading(translator("grade.uses"), 3),
        _build_uses_table(result, translator),
        *(Text(translator.format_finding(warning), "warn") for warning in warnings),
    ]


def _build_uses_table(result: Grading, translator: Translator) -> Table:
    rows: Rows = []
    for screening in result.uses:
        status_counts = np.bincount(screening.outcome, minlength=len(ScreeningStatus))
        rows.append(
            [
                translator.select_translation(screening.level.title),
                make_count_cell(status_counts[ScreeningStatus.FAILS], "bad"),
                make_count_cell(
                    status_counts[ScreeningStatus.UNCERTAIN] + status_counts[ScreeningStatus.SUSPECTED], "warn"
                ),
                make_count_cell(status_counts[ScreeningStatus.MEETS]),
                translator(
                    "grade.of", count=int(np.median(screening.measured_counts)), total=len(screening.level.limits)
                ),
                format_verification(screening.level, translator) or "–",
            ]
        )
    header = ("use", "failing", "open", "passing", "usually", "verification")
    return Table([translator(f"grade.{key}") for key in header], rows)
