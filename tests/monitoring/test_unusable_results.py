"""Non-detects, typed zeros, mistyped values and empty rows, from the input to the report. All series are simulated."""

import numpy as np
import pytest
from helpers import IONS, SANDSTONE, format_records, make_site_series, read_csv_text, run_watch
from matplotlib.colors import to_rgb
from messages import contains_message, format_message, list_codes

from minewater.chemistry.ions import extract_major_ions
from minewater.core.diagnostics import Translator
from minewater.jobs.check import check_samples
from minewater.quality.amounts import calculate_amounts
from minewater.report.figures.canvas import RED
from minewater.report.figures.monitoring import site_course
from minewater.report.views.alarms import build_sites_sheet, format_alarm, summarize_alarms
from minewater.report.views.watch import build_deviations_table, build_site_list_blocks, build_warning_blocks
from minewater.reuse.index_intervals import get_input_interval

LONG_SITE_NAME = "己15-17-22060综采工作面机巷外段距切眼135m处底板探放水钻孔（3号钻场2#孔）"
ENGLISH = Translator()


def make_rows(site="F", **latest_cells):
    """Return eight equal analyses, with `latest_cells` in the last. Without SO4, their balance error is +13%."""
    rows = make_site_series([SANDSTONE] * 8, site, noise=0)
    rows[-1] |= latest_cells
    return rows


def read_rows(rows):
    return read_csv_text(format_records(rows), "utf-8-sig")


@pytest.mark.parametrize(
    ("cell", "limit", "text"), [("<5", 5, "<5"), ("未检出", 0, None), ("ND", 0, None)], ids=["limit", "zh", "en"]
)
def test_non_detect_raises_an_alarm_and_is_shown_as_reported(training, cell, limit, text):
    result = run_watch(training, make_rows(SO4=cell))
    alarm = result.sites[0].alarm
    [deviation] = alarm.moved
    assert (alarm.level, deviation.analyte, deviation.qualifier, deviation.value) == ("change", "SO4", "<", limit)
    code, values = ("watch.move_down", {"value": text}) if text else ("watch.move_undetected", {})
    assert contains_message(format_alarm(result, alarm, ENGLISH), code, feature="SO4", **values)
    result_cell = build_deviations_table(result, alarm, ENGLISH).rows[0][3]
    assert result_cell.text == (text or format_message("word.not_detected"))


@pytest.mark.parametrize("cell", ["<0.2", "ND"])
def test_verdict_quotes_no_substitute_for_a_non_detect(training, cell):
    verdict = run_watch(training, make_rows(SO4=cell)).verdicts[7]
    codes = [finding.code for finding in verdict.cautions if finding.values.get("feature") == "SO4"]
    assert codes == ["sample.atypical_non_detect"]


def test_non_detect_has_no_decimal_error(training):
    """Half of the limit, times 100, is the site's usual SO4."""
    verdict = run_watch(training, make_rows(SO4="<2.68")).verdicts[7]
    assert "slip.hundredfold" not in list_codes(verdict.no_verdict)


@pytest.mark.parametrize(
    ("cell", "kinds"), [("ND", ["charge_balance"]), ("<5", ["charge_balance"]), ("0", ["false_zeros"])]
)
def test_check_reports_only_a_typed_zero_as_not_measured(cell, kinds):
    assert [issue.kind for issue in check_samples(read_rows(make_rows(SO4=cell)[-1:])).issues] == kinds


def test_balanced_non_detect_is_not_reported_as_a_zero():
    assert not check_samples(read_rows(make_rows(SO4="ND", HCO3=620)[-1:])).issues


def test_separate_sodium_that_is_not_detected_is_no_false_zero():
    samples = read_csv_text("id,Na,Ca,Mg,Cl,SO4,HCO3\nA,ND,32,12,67,134,451\nB,0,32,12,67,134,451")
    assert extract_major_ions(samples).false_zeros[:, 0].tolist() == [False, True]


@pytest.mark.parametrize("cell", ["ND", "0"])
def test_no_index_uses_a_zero_that_the_charge_balance_contradicts(cell):
    amounts = calculate_amounts(read_rows(make_rows(HCO3=cell)[-2:]))
    for key in ("HCO3", "alkalinity"):
        assert get_input_interval(amounts, key).has_value.tolist() == [True, False]


@pytest.mark.parametrize(("cell", "code"), [(0, "watch.latest_zero"), (9e6, "watch.latest_impossible")])
def test_excluded_ion_qualifies_no_change(training, cell, code):
    result = run_watch(training, make_rows(SO4=cell))
    assert [(one.code, one.values["features"]) for one in result.warnings] == [(code, ["SO4"])]
    assert "watch.excluded_rows" in list_codes(result.notes)
    tally = build_warning_blocks(result, ENGLISH)[0].text
    assert contains_message(tally, "watch.tally_none_in_part", count=1)
    assert not contains_message(tally, "watch.tally_none")
    status_cell = build_site_list_blocks(result, ENGLISH)[1].rows[0][3]
    assert status_cell.text == format_message("watch.none_in_part", features=["SO4"])
    assert summarize_alarms(result, ENGLISH)["sites"][0]["excluded_ions"] == ("SO4",)
    [remark] = build_sites_sheet(result, ENGLISH).to_columns(slice(None))["remark"]
    assert remark == format_message("watch.excluded_ions", features=["SO4"])


def test_ion_stays_excluded_until_it_is_measured_again(training):
    rows = make_rows()
    rows[5]["SO4"], rows[6]["SO4"] = 0, ""
    result = run_watch(training, rows)
    assert [result.alarms[row].excluded_ions for row in range(4, 8)] == [(), ("SO4",), ("SO4",), ()]
    assert not result.warnings


@pytest.mark.parametrize(
    ("calcium", "error_code"), [(320, "slip.tenth"), (900, "verdict.unbalanced")], ids=["decimal-point", "other"]
)
def test_unexplained_change_quotes_the_error_in_the_analysis(training, calcium, error_code):
    """Cl and SO4 have drifted, so the other ions do not fit the baseline either."""
    result = run_watch(training, make_rows(Ca=calcium, Cl=125, SO4=60))
    alarm = result.sites[0].alarm
    assert (alarm.level, alarm.explanation.code) == ("change", "watch.like_invalid_analysis")
    assert alarm.explanation.values["error"].code == error_code
    assert alarm.explanation.values["error"] in result.verdicts[7].no_verdict


@pytest.mark.parametrize("site", ["F", LONG_SITE_NAME], ids=["short-name", "long-name"])
def test_rows_without_results_are_reported(training, site):
    rows = make_rows(site)
    for index, row in enumerate(rows):
        del row["id"]
        row |= dict.fromkeys(IONS if index in (2, 6, 7) else (), "")
    result = run_watch(training, rows)
    assert [(one.code, one.values["count"]) for one in result.warnings] == [("watch.latest_empty", 2)]
    for notes, code in ((result.notes, "watch.empty_rows"), (check_samples(result.samples).notes, "check.empty_rows")):
        [note] = [note for note in notes if note.code == code]
        assert note.values["samples"] == [result.samples.title(row) for row in (2, 6, 7)]


def test_dated_row_of_a_new_site_is_a_sample_and_a_signature_is_not():
    header = "取样地点,取样日期,Ca,Mg,Cl\nF,2025-01-06,32,12,67\n"
    samples = read_csv_text(f"{header}{LONG_SITE_NAME},2025-01-07,,,\n制表：地测科,2025-01-08,,,\n")
    assert samples.sites.tolist() == ["F", LONG_SITE_NAME]


def test_figure_marks_non_detects_and_tells_the_interval_from_the_baseline_range(training):
    ax = site_course(run_watch(training, make_rows(SO4="ND")))
    [triangles] = [line for line in ax.lines if line.get_marker() == "v"]
    assert (triangles.get_markerfacecolor(), np.isfinite(triangles.get_ydata()).sum()) == (RED, 1)
    legend = ax.get_legend()
    handles = dict(zip((text.get_text() for text in legend.get_texts()), legend.legend_handles, strict=True))
    interval, baseline = (
        to_rgb(handles[label].get_facecolor())
        for label in (format_message("watch.fraction_interval", confidence=0.9), format_message("watch.usual_range"))
    )
    assert np.ptp(baseline) == 0 < np.ptp(interval)
