"""Select the response to an alarm: the mine's actions, and the checks that would confirm or explain it."""

from minewater.core.analytes import MAJOR_IONS
from minewater.core.diagnostics import Finding, make_finding
from minewater.identification.response_actions import Recommendation, ResponseActions, select_level_recommendations
from minewater.monitoring.alarms import Alarm


def select_alarm_recommendations(actions: ResponseActions, alarm: Alarm) -> list[Recommendation]:
    """Return the actions for a new hazard indicator, and for each source of a hazard alarm as if it were indicated."""
    recommendations = [Recommendation("signs", (), actions.indicators)] if alarm.new_indicators else []
    recommendations += select_level_recommendations(actions, "indicated", alarm.hazards)
    return [recommendation for recommendation in recommendations if recommendation.actions]


def _has_only_field_deviations(alarm: Alarm) -> bool:
    analytes = {deviation.analyte for deviation in alarm.moved}
    return bool(analytes & {"EC", "temperature"}) and not alarm.fractions and analytes.isdisjoint(MAJOR_IONS)


def list_alarm_checks(alarm: Alarm) -> list[Finding]:
    """Return the measurements that would confirm a hazard alarm, or identify the source of a change in the field."""
    checks = []
    if alarm.source:
        checks.append(make_finding("flow.check_resample"))
    elif alarm.flow_evidence or alarm.has_flow_increase or _has_only_field_deviations(alarm):
        checks.append(make_finding("flow.check_analyse"))
    if alarm.is_linked_borehole and alarm.level == "hazard":
        checks.append(make_finding("flow.check_faces", sites=[evidence.site for evidence in alarm.linked_flows]))
    if not alarm.flow_evidence:
        if alarm.has_flow_increase:
            checks.append(make_finding("flow.check_all_heads"))
        return checks
    boreholes = alarm.flow_evidence.boreholes
    if sites := [one.site for one in boreholes if one.status in ("drawdown", "not_read")]:
        checks.append(make_finding("flow.check_heads", sites=sites))
    if sites := [one.site for one in alarm.flow_evidence.drawdowns if not one.aquifers]:
        checks.append(make_finding("flow.check_aquifer", sites=sites))
    if alarm.flow_evidence.drawdowns:
        checks.append(make_finding("flow.check_pumping"))
    return checks
