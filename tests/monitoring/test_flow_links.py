"""A rise in a face's flow together with a drawdown in a borehole. All series are simulated."""

import numpy as np
import pytest
from helpers import ORDOVICIAN, SANDSTONE, format_records, make_site_series, mix_waters, read_csv_text
from messages import contains_message, list_codes

from minewater.core.diagnostics import Translator
from minewater.jobs.identify import wrap_loaded_model
from minewater.jobs.watch import BaselinePeriod, detect_changes
from minewater.monitoring.alarm_actions import list_alarm_checks
from minewater.monitoring.aquifers import AquiferResolver
from minewater.monitoring.sites import select_site
from minewater.report.views.alarms import format_alarm

DEEP, THIN = "Ordovician limestone", "Taiyuan limestone"
FLOWS = [30, 31, 29, 30, 32, 30, 29, 31, 30, 180]
STEADY = [-120.02, -119.91, -120.13, -120.04, -119.95, -120.06, -120.11, -119.98, -120.03, -120.07]
FALLING = [*STEADY[:-1], -132.03]


def make_readings(site, heading, values, offset_days=0, interval_days=7, **cells):
    start = np.datetime64("2025-01-06") + np.timedelta64(offset_days, "D")
    return [
        {"site": site, "date": start + np.timedelta64(interval_days * index, "D"), heading: value, **cells}
        for index, value in enumerate(values)
    ]


def make_face(flows=FLOWS, **options):
    return make_readings("F", "flow", flows, **options)


def make_borehole(values=FALLING, site="B", heading="水位(m)", source=DEEP, **options):
    return make_readings(site, heading, values, source=source, **options)


def read_rows(*groups):
    rows = [row for group in groups for row in group]
    blanks = dict.fromkeys((key for row in rows for key in row), "")
    return read_csv_text(format_records([blanks | row for row in rows]), "utf-8-sig")


def watch_rows(training, *groups, **options):
    return detect_changes(read_rows(*groups), training, **options)


def get_alarm(result, site="F"):
    return next(status.alarm for status in result.sites if status.name == site)


def get_statuses(result):
    return {borehole.site: borehole.status for borehole in get_alarm(result).flow_evidence.boreholes}


@pytest.mark.parametrize(
    ("heading", "before", "after", "drawdown"),
    [
        ("水位标高(m)", -120, -132, 12),
        ("水位埋深(m)", 85, 97, 12),
        ("水压(MPa)", 3.2, 3.08, 12.24),
        ("水压(kPa)", 3200, 3080, 12.24),
    ],
    ids=["elevation", "depth", "MPa", "kPa"],
)
def test_drawdown_with_rise_in_flow_is_hazard_and_recovery_is_not(training, heading, before, after, drawdown):
    result = watch_rows(training, make_face(), make_borehole([before] * 9 + [after], heading=heading))
    alarm = result.sites[0].alarm
    assert (alarm.site, alarm.level, alarm.toward, alarm.source, alarm.fractions) == ("F", "hazard", DEEP, None, {})
    assert alarm.flow_evidence.drawdowns[0].drawdown == pytest.approx(drawdown, abs=0.01)
    assert (alarm.flow_evidence.before, alarm.flow_evidence.flow) == (pytest.approx(30), 180)
    assert [evidence.site for evidence in get_alarm(result, "B").linked_flows] == ["F"]
    rising = watch_rows(training, make_face(), make_borehole([after] * 9 + [before], heading=heading))
    assert (get_alarm(rising).level, get_statuses(rising)) == ("change", {"B": "no_drawdown"})


@pytest.mark.parametrize("flows", [[30] * 10, [30] * 9 + [5]], ids=["steady", "falling"])
def test_drawdown_without_rise_in_flow_is_no_hazard(training, flows):
    result = watch_rows(training, make_face(flows), make_borehole())
    assert "hazard" not in [site.alarm.level for site in result.sites]


def test_drawdown_in_ordinary_aquifer_names_it_without_hazard(training):
    alarm = get_alarm(watch_rows(training, make_face(), make_borehole(source=THIN)))
    assert (alarm.level, alarm.toward, alarm.flow_evidence.aquifers) == ("change", None, (THIN,))


def test_larger_drawdown_in_ordinary_aquifer_does_not_hide_hazard(training):
    thin = make_borehole([*STEADY[:-1], -160], site="T", source=THIN)
    result = watch_rows(training, make_face(), thin, make_borehole(), make_borehole(STEADY, site="B2"))
    alarm = get_alarm(result)
    assert (alarm.level, alarm.flow_evidence.aquifers) == ("hazard", (DEEP, THIN))
    assert get_statuses(result) == {"B": "drawdown", "T": "drawdown", "B2": "no_drawdown"}


@pytest.mark.parametrize("source", [THIN, DEEP, "Goaf water"])
@pytest.mark.parametrize("heads", [STEADY, FALLING], ids=["steady", "falling"])
def test_heads_never_lower_a_chemical_alarm(training, source, heads):
    face = make_site_series([SANDSTONE] * 9 + [mix_waters(ORDOVICIAN, 0.6)], flow=FLOWS)
    alone = get_alarm(watch_rows(training, face))
    result = watch_rows(training, face, make_borehole(heads, source=source))
    linked = get_alarm(result)
    assert (linked.level, linked.toward, linked.fractions) == ("hazard", alone.toward, alone.fractions)
    assert (source in linked.drawdown_hazards) == (heads is FALLING and source != THIN)
    assert contains_message(format_alarm(result, linked, Translator()), "watch.deviations")


def test_unchanged_ions_do_not_veto_the_link(training):
    result = watch_rows(training, make_site_series([SANDSTONE] * 10, flow=FLOWS), make_borehole())
    alarm = get_alarm(result)
    assert (alarm.level, alarm.toward, alarm.source) == ("hazard", DEEP, None)
    text = format_alarm(result, alarm, Translator())
    assert (contains_message(text, "flow.ions_lag"), contains_message(text, "watch.toward")) == (True, False)


def test_steady_decline_is_no_drawdown_but_a_further_fall_is(training):
    decline = (np.array(STEADY) - 2.0 * np.arange(10)).round(2)
    assert get_statuses(watch_rows(training, make_face(), make_borehole(decline))) == {"B": "no_drawdown"}
    decline[-1] -= 12
    [borehole] = get_alarm(watch_rows(training, make_face(), make_borehole(decline))).flow_evidence.drawdowns
    assert (borehole.drawdown, borehole.decline) == (pytest.approx(12, abs=0.2), pytest.approx(4, abs=0.2))


def test_end_of_recharge_is_no_drawdown(training):
    heads = [-140 + 2 * week for week in range(8)] + [-126, -126]
    assert get_statuses(watch_rows(training, make_face(), make_borehole(heads))) == {"B": "no_drawdown"}


def test_one_division_of_a_pressure_gauge_is_no_drawdown(training):
    borehole = make_borehole([3.2] * 9 + [3.15], heading="水压(MPa)")
    assert get_statuses(watch_rows(training, make_face(), borehole)) == {"B": "no_drawdown"}


@pytest.mark.parametrize(("fall_week", "level"), [(4, "change"), (8, "hazard"), (13, "hazard"), (17, "change")])
def test_drawdown_counts_only_near_the_rise(training, fall_week, level):
    heads = [-120.03] * fall_week + [-132.03] * (25 - fall_week)
    assert get_alarm(watch_rows(training, make_face(FLOWS + [180] * 15), make_borehole(heads))).level == level


@pytest.mark.parametrize(
    ("mine", "level"), [("一矿", "hazard"), ("", "hazard"), ("二矿", "change")], ids=["same", "blank", "other"]
)
def test_borehole_in_another_mine_is_not_linked(training, mine, level):
    result = watch_rows(training, make_face(mine="一矿"), make_borehole(mine=mine))
    assert next(site.alarm.level for site in result.sites if site.name.endswith("F")) == level


def test_borehole_read_after_the_face_raises_the_site_but_not_the_earlier_row(training):
    result = watch_rows(training, make_face(), make_borehole(offset_days=2))
    assert (result.alarms[9].level, result.alarms[9].flow_evidence.boreholes[0].status) == ("change", "not_read")
    assert (result.alarms[19].level, result.alarms[19].toward) == ("hazard", DEEP)
    assert (result.sites[0].name, result.sites[0].alarm.level, result.get_alarm(9).level) == ("F", "hazard", "hazard")


def test_face_takes_over_the_alarm_when_it_is_read_again(training):
    result = watch_rows(training, make_face([*FLOWS, 180]), make_borehole(offset_days=2))
    assert [(site.name, site.alarm.level) for site in result.sites] == [("F", "hazard"), ("B", "change")]
    assert [site.name for site in result.alarm_sites_to_detail] == ["F"]


@pytest.mark.parametrize("seed", range(3))
def test_later_readings_change_no_earlier_alarm(training, seed):
    rng = np.random.default_rng(seed)
    flows = np.repeat([30, 90, 250, 30, 120], [8, 2, 5, 6, 4]) * rng.lognormal(0, 0.05, 25)
    rows = make_face(flows.round(1))
    for site, source in (("B", DEEP), ("T", THIN)):
        heads = -120 - 5 * np.cumsum((rng.random(44) < 0.05) | (np.arange(44) == 15)) + rng.normal(0, 0.1, 44)
        rows += make_borehole(
            heads.round(2), site, source=source, offset_days=int(rng.integers(-3, 4)), interval_days=4
        )
    rows.sort(key=lambda row: row["date"])
    alarms = watch_rows(training, rows).alarms
    assert any(alarms[row].flow_evidence and alarms[row].flow_evidence.drawdowns for row in range(len(rows)))
    for day in (58, 66, 75, 101, 152):
        past = [row for row in rows if row["date"] <= np.datetime64("2025-01-06") + np.timedelta64(day, "D")]
        past_alarms = watch_rows(training, past).alarms
        assert [past_alarms[row] for row in range(len(past))] == [alarms[row] for row in range(len(past))]


@pytest.mark.parametrize(
    ("flows", "heads", "level"),
    [([180] * 12, [-132] * 12, "hazard"), ([30], [-132], "none"), ([180], [-120], "change"), ([""], [""], "hazard")],
    ids=["persists", "flow-recovers", "head-was-mistyped", "not-measured"],
)
def test_alarm_lasts_until_flow_or_head_recovers(training, flows, heads, level):
    assert get_alarm(watch_rows(training, make_face(FLOWS + flows), make_borehole(FALLING + heads))).level == level


def test_new_baseline_accepts_the_higher_flow(training):
    rows = make_face(FLOWS + [180] * 5), make_borehole(FALLING + [-132] * 5)
    assert get_alarm(watch_rows(training, *rows, baselines=[BaselinePeriod("2025-03-10", site="F")])).level == "none"


def test_gradual_rise_and_drawdown_are_linked(training):
    flows = [30] * 10 + [round(30 * 1.07**week, 1) for week in range(1, 27)]
    heads = STEADY + [round(-120 - 12 * week / 26, 2) for week in range(1, 27)]
    assert get_alarm(watch_rows(training, make_face(flows), make_borehole(heads))).level == "hazard"


def test_two_readings_are_enough(training):
    assert get_alarm(watch_rows(training, make_face([30, 180]), make_borehole([-120, -132]))).level == "hazard"


def test_rise_within_the_initial_baseline_range_is_linked(training):
    flows = [100] * 12 + [round(100 * 0.9**week) for week in range(12)] + [30] * 14 + [105]
    assert get_alarm(watch_rows(training, make_face(flows), make_borehole([-120] * 38 + [-132]))).level == "hazard"


def test_selected_site_keeps_the_evidence_of_the_others(training):
    samples = read_rows(make_face(), make_borehole())
    for site in detect_changes(samples, training).sites:
        [selected] = detect_changes(select_site(samples, site.name), training).sites
        assert (selected.alarm.level, selected.alarm.flow_evidence) == (site.alarm.level, site.alarm.flow_evidence)
        assert selected.alarm.linked_flows == site.alarm.linked_flows


def test_unknown_aquifer_is_reported(training):
    result = watch_rows(training, make_face(), make_borehole(site="观3", source=""))
    alarm = get_alarm(result)
    assert (alarm.level, list_codes(result.warnings)) == ("change", ["flow.unknown_aquifers"])
    assert contains_message(format_alarm(result, alarm, Translator()), "flow.fell_in_unknown", sites=["观3"])


@pytest.mark.parametrize(
    ("site", "labels", "aquifers", "basis", "is_hazardous"),
    [
        ("T1", ["ordovician  LIMESTONE"], (DEEP,), "source", True),
        ("B", ["奥灰"], (DEEP,), "source", True),
        ("B", ["O2"], (DEEP,), "source", True),
        ("B", ["太灰"], (THIN,), "source", False),
        ("B", ["寒武系灰岩", "寒灰"], ("寒灰水",), "source", True),
        ("B", ["寒灰+太灰"], ("寒灰水",), "source", True),
        ("B", ["太奥混合"], (DEEP, THIN), "source", True),
        ("T1", [], (THIN,), "ledger", False),
        ("G1", [], ("Goaf water",), "ledger", True),
        ("奥观2", [], (DEEP,), "name", True),
        ("采空区观测孔", [], ("Goaf water",), "name", True),
        ("寒1孔", [], ("寒灰水",), "name", True),
        ("Cambrian BH-2", [], ("Cambrian limestone",), "name", True),
        ("太灰3号孔", [], (THIN,), "name", False),
        ("观3", [], (), None, False),
        ("观3", ["奥辉"], (), None, False),
        ("奥观2", ["?"], (DEEP,), "name", True),
        ("No2 well", [], (), None, False),
    ],
)
def test_aquifer_comes_from_source_cell_then_ledger_then_name(training, site, labels, aquifers, basis, is_hazardous):
    match = AquiferResolver(training.model).resolve_aquifers(site, "", labels)
    assert (match.aquifers, match.basis, bool(match.hazards)) == (aquifers, basis, is_hazardous)


@pytest.mark.parametrize("source", [DEEP, "Cambrian limestone"])
def test_no_hazard_alarm_if_no_source_is_hazardous(training, source):
    result = watch_rows(wrap_loaded_model(training.model, []), make_face(), make_borehole(source=source))
    assert get_alarm(result).level == "change"


def test_undated_head_is_reported(training):
    borehole = make_borehole()
    borehole[-1]["date"] = ""
    assert "flow.undated" in list_codes(watch_rows(training, make_face(), borehole).warnings)


def test_unread_head_column_is_reported(training):
    rows = [row | {"寒灰水位(m)": head} for row, head in zip(make_face(), FALLING, strict=True)]
    assert list_codes(watch_rows(training, rows).warnings) == ["flow.unread_heads"]


def test_mistyped_face_name_is_reported_as_masking_a_hazard(training):
    face = make_readings("21041工作面", "flow", FLOWS)
    face[-1]["site"] = "21041面"
    [warning] = watch_rows(training, face, make_borehole()).warnings
    assert (warning.code, warning.values["level"].code) == ("watch.if_misnamed", "watch.hazard")


@pytest.mark.parametrize("site", ["雨量站", ""], ids=["named", "unnamed"])
def test_rainfall_neither_raises_nor_lowers_an_alarm(training, site):
    rain = make_readings(site, "降水量(mm)", [0, "微量", 1, 0, 0, 2, 0, 0, 150, 90])
    result = watch_rows(training, make_face(), make_borehole(), rain)
    assert [status.name for status in result.sites if status.is_in_alarm] == ["F", "B"]
    assert (get_alarm(result).level, result.warnings) == ("hazard", ())
    assert "read.unreadable" not in list_codes(result.notes)
    assert [record.values[-1] for record in result.select_gauges(result.sites[0]).rainfall] == [90]


@pytest.mark.parametrize(
    ("heading", "baseline", "changed"), [("电导率(μS/cm)", 820, 1500), ("水温(℃)", 19, 25)], ids=["EC", "temperature"]
)
def test_one_field_measurement_is_enough_to_watch_a_face(training, heading, baseline, changed):
    result = watch_rows(training, make_readings("F", heading, [baseline] * 6 + [changed]))
    alarms = [result.alarms[row] for row in range(7)]
    assert [alarm.level for alarm in alarms] == ["no_baseline"] * 3 + ["none"] * 3 + ["change"]
    assert [alarm.samples_needed for alarm in alarms[:4]] == [3, 2, 1, 0]


@pytest.mark.parametrize(("values", "is_suspect"), [([-value for value in FALLING], True), (STEADY, False)])
def test_depth_under_a_water_level_heading_is_queried(training, values, is_suspect):
    result = watch_rows(training, make_face(), make_borehole(values))
    text = format_alarm(result, get_alarm(result), Translator())
    assert contains_message(text, "flow.may_be_depth", sites=["B"]) == is_suspect


@pytest.mark.parametrize(
    ("flows", "heads", "site", "value"),
    [([18], [-132], "F", 18.0), ([180], [-13.2], "B", -13.2), ([180], [132], "B", 132.0)],
)
def test_one_mistyped_reading_does_not_end_a_hazard_alarm(training, flows, heads, site, value):
    result = watch_rows(training, make_face(FLOWS + flows), make_borehole(FALLING + heads))
    alarm = get_alarm(result)
    assert (alarm.level, alarm.flow_evidence.drawdowns[0].drawdown) == ("hazard", pytest.approx(12, abs=0.2))
    assert contains_message(format_alarm(result, alarm, Translator()), "flow.suspect_reading", site=site, value=value)
    confirmed = watch_rows(training, make_face(FLOWS + 2 * flows), make_borehole(FALLING + 2 * heads))
    assert get_alarm(confirmed).level != "hazard"


def test_change_in_conductivity_alone_asks_for_an_analysis(training):
    alarm = get_alarm(watch_rows(training, make_readings("F", "EC (µS/cm)", [1246, 1251, 1240, 1249, 1244, 694])))
    assert list_codes(list_alarm_checks(alarm)) == ["flow.check_analyse"]
