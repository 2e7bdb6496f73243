"""The evidence of flow and head, and the response to an alarm, as text and tables."""

from collections.abc import Sequence

from minewater.core.diagnostics import Translator, format_number
from minewater.identification.response_actions import Recommendation
from minewater.jobs.watch import MonitoringResult, SiteStatus
from minewater.monitoring.alarm_actions import list_alarm_checks
from minewater.monitoring.alarms import Alarm
from minewater.monitoring.flow_links import BoreholeEvidence, FlowEvidence
from minewater.report.blocks import Block, Cell, Rows, Table, Text, build_truncation_note

MAX_NAMED_BOREHOLES = 3
MAX_TABLE_BOREHOLES = 30
_DECIMALS = {"m": 2, "MPa": 3}


def format_flow_evidence(alarm: Alarm, translator: Translator) -> str:
    """Return what the boreholes show about the rise in flow of `alarm`, or the rises that its drawdown is linked to."""
    sentences = [_format_linked_flow(evidence, translator) for evidence in alarm.linked_flows[:MAX_NAMED_BOREHOLES]]
    if evidence := alarm.flow_evidence:
        formatter = _format_drawdowns if evidence.drawdowns else _format_no_drawdown
        sentences[:0] = formatter(evidence, translator)
        suspect_readings = [(evidence.site, evidence.flow)] if evidence.flow < evidence.before else []
        suspect_readings += [
            (one.site, one.suspect_value) for one in evidence.boreholes if one.suspect_value is not None
        ]
        sentences += [translator("flow.suspect_reading", site=site, value=value) for site, value in suspect_readings]
        if sites := [borehole.site for borehole in evidence.boreholes if borehole.may_be_depth]:
            sentences.append(translator("flow.may_be_depth", sites=sites))
    return translator.join_sentences(*sentences)


def _format_drawdowns(evidence: FlowEvidence, translator: Translator) -> list[str]:
    drawdowns = evidence.drawdowns
    clauses = [_format_drawdown(borehole, translator) for borehole in drawdowns[:MAX_NAMED_BOREHOLES]]
    if others := [borehole.site for borehole in drawdowns[MAX_NAMED_BOREHOLES:]]:
        clauses.append(translator("flow.also_fell", sites=others))
    values = {"before": evidence.before, "flow": evidence.flow, "since": evidence.since}
    sentences = [translator("flow.rose_with", **values, drawdowns=translator.join_clauses(clauses))]
    if len(evidence.aquifers) > 1:
        sentences.append(translator("flow.several_aquifers", sources=evidence.aquifers))
    elif evidence.aquifers and not evidence.hazards:
        sentences.append(translator("flow.one_aquifer", sources=evidence.aquifers))
    if sites := [borehole.site for borehole in drawdowns if not borehole.aquifers]:
        sentences.append(translator("flow.fell_in_unknown", sites=sites))
    if len(drawdowns) == 1 and not drawdowns[0].is_confirmed:
        sentences.append(translator("flow.one_reading"))
    return sentences


def _format_drawdown(borehole: BoreholeEvidence, translator: Translator) -> str:
    return translator(
        "flow.fell_beyond_trend" if borehole.decline else "flow.fell",
        site=borehole.site,
        aquifer=_format_aquifers(borehole, translator),
        drawdown=borehole.drawdown,
        date=borehole.date,
    )


def _format_aquifers(borehole: BoreholeEvidence, translator: Translator) -> str:
    return translator.join_items(borehole.aquifers) if borehole.aquifers else translator("flow.unknown_aquifer")


def _format_no_drawdown(evidence: FlowEvidence, translator: Translator) -> list[str]:
    sentences = []
    for status in ("no_drawdown", "not_read", "no_reference"):
        if sites := [borehole.site for borehole in evidence.boreholes if borehole.status == status]:
            sentences.append(translator(f"flow.sites_{status}", sites=sites))
    return sentences


def _format_linked_flow(evidence: FlowEvidence, translator: Translator) -> str:
    return translator(
        "flow.linked",
        site=evidence.site,
        before=evidence.before,
        flow=evidence.flow,
        drawdown=evidence.drawdowns[0].drawdown,
        aquifer=_format_aquifers(evidence.drawdowns[0], translator),
    )


def build_borehole_blocks(evidence: FlowEvidence, translator: Translator) -> list[Block]:
    """Return a table of each borehole's response to the rise in flow."""
    rows: Rows = []
    for borehole in evidence.boreholes[:MAX_TABLE_BOREHOLES]:
        aquifer = _format_aquifers(borehole, translator)
        if borehole.basis in ("ledger", "name"):
            aquifer = translator(f"flow.by_{borehole.basis}", aquifer=aquifer)
        styles = {"drawdown": "bad" if borehole.hazards else "warn", "not_read": "warn"}
        rows.append(
            [
                borehole.site,
                aquifer,
                f"{translator.format_feature(borehole.analyte)} ({borehole.unit})",
                _make_reading_cell(borehole.before, borehole.unit),
                _make_reading_cell(borehole.value, borehole.unit),
                borehole.date or "",
                _make_reading_cell(borehole.drawdown, "m"),
                Cell(translator(f"flow.{borehole.status}"), style=styles.get(borehole.status, "")),
            ]
        )
    header = ("borehole", "aquifer", "reading", "before", "after", "date", "drawdown_column", "status")
    return [
        Table([translator(f"flow.{key}") for key in header], rows),
        *build_truncation_note(translator, len(rows), len(evidence.boreholes)),
        Text(translator("flow.about_table"), "aside"),
    ]


def _make_reading_cell(value: float | None, unit: str) -> Cell:
    return Cell(format_number(None) if value is None else f"{value:z.{_DECIMALS[unit]}f}", value)


def format_site_actions(result: MonitoringResult, site: SiteStatus, translator: Translator) -> list[str]:
    """Return a line for each group of response actions of `site`, and one for its checks."""
    lines = [_format_recommendation(one, translator) for one in result.select_actions(site.alarm, translator.language)]
    return [*lines, *format_alarm_checks(site.alarm, translator)]


def format_alarm_checks(alarm: Alarm, translator: Translator) -> list[str]:
    """Return the checks of `alarm` as one line, or [] if it has none."""
    checks = list(map(translator.format_finding, list_alarm_checks(alarm)))
    return [_format_action_line(translator("flow.for_checks"), checks, translator)] if checks else []


def _format_recommendation(recommendation: Recommendation, translator: Translator) -> str:
    sources = recommendation.sources
    occasion = translator("memo.for_alarm", sources=sources) if sources else translator("memo.for_signs")
    return _format_action_line(occasion, recommendation.actions, translator)


def _format_action_line(occasion: str, actions: Sequence[str], translator: Translator) -> str:
    steps = translator.join_clauses(action.strip().rstrip(".。;；") for action in actions)
    return translator("memo.response_action", occasion=occasion, steps=steps)
