"""Alarms as text, JSON records and sheets."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from minewater.core.analytes import MAJOR_IONS, PRESENCE
from minewater.core.diagnostics import Translator, format_number
from minewater.jobs.watch import MonitoringResult, SiteStatus
from minewater.monitoring.alarms import LEVEL_NAMES, Alarm, Deviation, FractionInterval
from minewater.monitoring.ion_changes import FALSE_HAZARD_RATE_RANGE
from minewater.report.blocks import Sheet
from minewater.report.exports import serialize_note
from minewater.report.views.flow_links import format_flow_evidence, format_site_actions
from minewater.report.views.identify import build_hazard_columns, build_hazard_records

MAX_ION_DEVIATIONS = 4
MIN_DIGITS = 3
MAX_DIGITS = 6
_ESTIMATE_FIELDS = ("estimate", "low", "high")


def format_sample_time(result: MonitoringResult, row: int) -> str:
    """Return the date of sample `row`, or its name if it has no date."""
    [date] = result.samples.date_texts(slice(row, row + 1))
    return date or str(result.samples.names[row])


def format_fraction(fraction: FractionInterval) -> str:
    return f"{100 * fraction.estimate:.0f}% ({100 * fraction.low:.0f}–{100 * fraction.high:.0f})"


def format_alarm_level(alarm: Alarm, translator: Translator) -> str:
    """Return the name of the level of `alarm`. "No change" names any ions that were not compared."""
    if alarm.is_partly_compared:
        return translator("watch.none_in_part", features=alarm.excluded_ions)
    return translator(f"watch.{alarm.level}")


def _lacks_detection_limit(deviation: Deviation) -> bool:
    return deviation.qualifier == "<" and deviation.value == 0


def format_deviation_value(deviation: Deviation, translator: Translator) -> str:
    if deviation.unit == PRESENCE:
        return deviation.text or translator("word.present" if deviation.value else "word.absent")
    if _lacks_detection_limit(deviation):
        return translator("word.not_detected")
    return deviation.qualifier.strip("=") + format_number(deviation.value, 5)


def format_baseline_range(deviation: Deviation) -> str:
    if deviation.low is None:
        return "–"
    separator = " ~ " if deviation.low < 0 else "–"  # a dash could be mistaken for a minus sign
    return (
        format_baseline_value(deviation, deviation.low) + separator + format_baseline_value(deviation, deviation.high)
    )


def format_baseline_value(deviation: Deviation, value: float | None) -> str:
    """Format `value` with enough digits to distinguish the bounds of the baseline range; -352.4 m needs four."""
    if value is None or deviation.low is None or deviation.high is None:
        return format_number(value)
    width = max(deviation.high - deviation.low, 1e-12)
    digits = 1 + math.ceil(math.log10(max(abs(value), 1e-12) / width))
    return format_number(value, min(max(digits, MIN_DIGITS), MAX_DIGITS))


def format_alarm(result: MonitoringResult, alarm: Alarm, translator: Translator) -> str:
    """Return the suspected source, onset and deviations of `alarm`, or "" if it is not active."""
    if alarm.onset_row is None:
        return ""
    since = format_sample_time(result, alarm.onset_row)
    if alarm.source:
        fraction = alarm.fractions[alarm.source]
        estimates = {"estimate": fraction.estimate, "low": fraction.low, "high": fraction.high}
        alternatives = alarm.mixing_hazards[1:]
        code = "watch.toward_either" if alternatives else "watch.toward"
        sentences = [translator(code, source=alarm.source, rivals=alternatives, since=since, **estimates)]
    else:
        sentences = [] if alarm.drawdown_hazards else [translator("watch.changed", since=since)]
    if alarm.drawdown_hazards:
        sentences.append(translator("flow.points_to", sources=alarm.drawdown_hazards))
    flow_text = format_flow_evidence(alarm, translator)
    if alarm.flow_evidence and not alarm.flow_evidence.drawdowns:
        sentences += [format_deviations(result, alarm, translator), flow_text]
    else:  # `flow_text` states the deviation of the flow or the head
        stated_keys = ["flow"] if alarm.flow_evidence else []
        stated_keys += [evidence.drawdowns[0].analyte for evidence in alarm.linked_flows]
        others = tuple(deviation for deviation in alarm.moved if deviation.analyte not in stated_keys)
        sentences += [flow_text, format_deviations(result, replace(alarm, moved=others), translator)]
    if alarm.drawdown_hazards and not alarm.source and result.alarms.has_analysis[alarm.row]:
        sentences.append(translator("flow.ions_lag"))
    if non_hazardous := [name for name in alarm.alternative_sources if name not in alarm.fractions]:
        sentences.append(translator("watch.also_fit", sources=non_hazardous))
    if alarm.explanation:
        sentences.append(translator.format_finding(alarm.explanation))
    if alarm.is_carried_over and not (
        alarm.row in result.alarms.wrong_units or result.verdicts.abstention.has_transcription_error[alarm.row]
    ):
        sentences.append(translator("watch.held"))
    if alarm.is_early:
        sentences.append(translator("watch.early"))
    return translator.join_sentences(*sentences)


def format_deviations(result: MonitoringResult, alarm: Alarm, translator: Translator) -> str:
    """Return the new hazard indicators, the largest major-ion deviations, and all other deviations."""
    ions = [deviation for deviation in alarm.moved if deviation.analyte in MAJOR_IONS]
    indicator_keys = [indicator.indicator.values["analyte"] for indicator in alarm.new_indicators]
    # The deviation of a new hazard indicator is listed only if it has a numeric baseline.
    others = [
        deviation
        for deviation in alarm.moved
        if deviation.analyte not in MAJOR_IONS
        and (deviation.analyte not in indicator_keys or (deviation.usual is not None and deviation.unit != PRESENCE))
    ]

    def add_date(text: str, row: int) -> str:
        return text if row == alarm.row else translator("watch.stale", text=text, when=format_sample_time(result, row))

    indicators = [
        add_date(translator.format_finding(indicator.indicator), indicator.row) for indicator in alarm.new_indicators
    ]
    clauses = [_format_deviation(deviation, translator) for deviation in ions[:MAX_ION_DEVIATIONS]]
    clauses += [add_date(_format_deviation(deviation, translator), deviation.row) for deviation in others]
    return translator.join_sentences(
        translator("watch.new_signs", signs=translator.join_clauses(indicators)) if indicators else "",
        translator("watch.deviations", moves=translator.join_clauses(clauses)) if clauses else "",
    )


def _format_deviation(deviation: Deviation, translator: Translator) -> str:
    value = format_deviation_value(deviation, translator)
    if deviation.unit == PRESENCE:
        return translator("sign.described", analyte=deviation.analyte, text=value)
    if deviation.usual is None:
        return translator("watch.new_indicator_value", feature=deviation.analyte, value=value, unit=deviation.unit)
    baseline = format_baseline_value(deviation, deviation.usual)
    if _lacks_detection_limit(deviation):
        return translator("watch.move_undetected", feature=deviation.analyte, unit=deviation.unit, usual=baseline)
    code = "watch.move_up" if deviation.value > deviation.usual and deviation.qualifier != "<" else "watch.move_down"
    return translator(code, feature=deviation.analyte, value=value, unit=deviation.unit, usual=baseline)


def get_alarm_level(result: MonitoringResult, row: int) -> str:
    return LEVEL_NAMES[int(result.alarms.levels[result.selected_rows[row]])]


def build_alarm_level_column(result: MonitoringResult, rows: slice) -> dict[str, list[Any]]:
    return {"alarm": [LEVEL_NAMES[level] for level in result.alarms.levels[result.selected_rows[rows]]]}


def _format_onset(result: MonitoringResult, alarm: Alarm) -> str | None:
    return None if alarm.onset_row is None else format_sample_time(result, alarm.onset_row)


def _build_flow_record(alarm: Alarm) -> dict[str, Any]:
    return {
        "flow_evidence": asdict(alarm.flow_evidence) if alarm.flow_evidence else None,
        "linked_flows": list(map(asdict, alarm.linked_flows)),
    }


def iter_alarm_records(result: MonitoringResult, translator: Translator) -> Iterator[dict[str, Any]]:
    for row, date in enumerate(result.samples.date_texts()):
        alarm = result.alarms[row]
        verdict = result.verdicts[row]
        yield {
            "sample": alarm.sample,
            "site": alarm.site or None,
            "date": date,
            "alarm": alarm.level,
            "toward": alarm.toward,
            "also_fit": alarm.alternative_sources,
            "shares": {name: vars(fraction) for name, fraction in alarm.fractions.items()} or None,
            "since": _format_onset(result, alarm),
            "moved": [vars(deviation) for deviation in alarm.moved],
            "new_signs": [serialize_note(indicator.indicator, translator) for indicator in alarm.new_indicators],
            "looks_like": serialize_note(alarm.explanation, translator) if alarm.explanation else None,
            **_build_flow_record(alarm),
            "held": alarm.is_carried_over,
            "excluded_ions": alarm.excluded_ions,
            "needed": alarm.samples_needed,
            "source": verdict.source,
            "gauge": verdict.is_gauge,
            "candidates": [] if verdict.is_gauge else list(verdict.candidates),
            "hazards": build_hazard_records(verdict, translator),
            "unclassified": verdict.unclassified,
            "signs": [serialize_note(finding, translator) for finding in verdict.signs],
            "no_verdict": [serialize_note(reason, translator) for reason in verdict.no_verdict],
        }


def summarize_alarms(result: MonitoringResult, translator: Translator) -> dict[str, Any]:
    def build_site_record(site: SiteStatus) -> dict[str, Any]:
        return {
            "site": site.name,
            "samples": len(site.series.rows),
            "latest": site.alarm.sample,
            "alarm": site.alarm.level,
            "toward": site.alarm.toward,
            "since": _format_onset(result, site.alarm),
            "excluded_ions": site.alarm.excluded_ions,
            "text": format_alarm(result, site.alarm, translator),
            "least_shares": site.min_detectable_fractions,
            **_build_flow_record(site.alarm),
            "actions": format_site_actions(result, site, translator),
        }

    return {
        "confidence": result.confidence,
        "false_hazard_rate": dict(zip(("low", "high"), FALSE_HAZARD_RATE_RANGE, strict=True)),
        "sites": list(map(build_site_record, result.sites)),
        "doubts": [serialize_note(warning, translator) for warning in result.warnings],
    }


def _format_remark(alarm: Alarm, translator: Translator) -> str:
    return translator.join_sentences(
        translator.format_finding(alarm.explanation) if alarm.explanation else "",
        translator("watch.excluded_ions", features=alarm.excluded_ions) if alarm.excluded_ions else "",
    )


def _build_columns(
    result: MonitoringResult, alarms: list[Alarm], verdict_rows: list[int], translator: Translator
) -> dict[str, list[Any]]:
    rows = [alarm.row for alarm in alarms]
    verdicts = [result.verdicts[row] for row in verdict_rows]
    table: dict[str, list[Any]] = {
        "sample": [alarm.sample for alarm in alarms],
        "site": [alarm.site for alarm in alarms],
        "date": [result.samples.date_texts(slice(row, row + 1))[0] for row in rows],
        "alarm": [alarm.level for alarm in alarms],
        "toward": [alarm.toward for alarm in alarms],
        "since": [_format_onset(result, alarm) for alarm in alarms],
    }
    for name in result.model.hazardous:
        for bound in _ESTIMATE_FIELDS:
            table[f"{bound}_{name}"] = [getattr(alarm.fractions.get(name), bound, None) for alarm in alarms]
    table["moved"] = [format_deviations(result, alarm, translator) for alarm in alarms]
    table["remark"] = [_format_remark(alarm, translator) for alarm in alarms]
    table["needed"] = [alarm.samples_needed or None for alarm in alarms]
    table["source"] = [verdict.source for verdict in verdicts]
    table |= build_hazard_columns(verdicts, result.model, translator)
    gauges = result.alarms.flow_links.gauges
    if gauges.flows and gauges.boreholes:
        evidence = [alarm.flow_evidence or next(iter(alarm.linked_flows), None) for alarm in alarms]
        table["drawdown_aquifers"] = ["; ".join(one.aquifers) if one else "" for one in evidence]
        table["drawdown_m"] = [one.drawdowns[0].drawdown if one and one.drawdowns else None for one in evidence]
        table["flow_evidence"] = [format_flow_evidence(alarm, translator) for alarm in alarms]
    return table


def build_alarms_sheet(result: MonitoringResult, translator: Translator) -> Sheet:
    def to_columns(rows: slice) -> dict[str, list[Any]]:
        sample_rows = result.selected_rows[rows].tolist()
        return _build_columns(result, [result.alarms[row] for row in sample_rows], sample_rows, translator)

    return Sheet(translator("watch.sheet"), len(result.selected_rows), to_columns)


def build_sites_sheet(result: MonitoringResult, translator: Translator) -> Sheet:
    def to_columns(rows: slice) -> dict[str, list[Any]]:
        sites = result.sites[rows]
        table = _build_columns(
            result, [site.alarm for site in sites], [site.latest_ion_row for site in sites], translator
        )
        for name in result.model.hazardous:
            table[f"least_{name}"] = [site.min_detectable_fractions.get(name) for site in sites]
        table["actions"] = [translator.join_sentences(*format_site_actions(result, site, translator)) for site in sites]
        return {"site": table["site"]} | table

    return Sheet(translator("watch.sites"), len(result.sites), to_columns)
