import csv
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import GOAF, IONS, ORDOVICIAN, SANDSTONE, SEA_WATER, format_csv, make_samples, read_csv_text
from messages import contains_message, list_codes

from minewater import InputError, MixingModel, read_samples
from minewater.core.diagnostics import Translator, make_finding
from minewater.identification.mixing_fractions import estimate_mixing_fractions
from minewater.jobs.identify import open_ledger, train_from_ledger, wrap_loaded_model
from minewater.jobs.mix import estimate_mixtures
from minewater.monitoring.site_evidence import collect_site_inflows
from minewater.report.views.mix import build_fractions_sheet

END_MEMBERS = np.array([[23, 100, 12, 35, 48, 305], [460, 10, 6, 355, 48, 610], [46, 300, 120, 35, 1200, 61]])


@pytest.fixture(scope="module")
def model():
    noise = np.random.default_rng(0).lognormal(0, 0.04, (45, 6))
    return MixingModel().fit(np.repeat(END_MEMBERS, 15, axis=0) * noise, np.repeat(["a", "b", "c"], 15))


def test_mass_balance_is_recovered(model):
    fractions = np.array([[1, 0, 0], [0.3, 0.7, 0], [0.5, 0.2, 0.3]])
    low, high = model.predict_interval(fractions @ END_MEMBERS)
    assert model.predict(fractions @ END_MEMBERS) == pytest.approx(fractions, abs=0.04)
    assert ((low <= fractions) & (fractions <= high)).all()
    assert (high - low).max() < 0.2


def test_fractions_are_estimated_with_missing_ion(model):
    mixture = np.array([[0.4, 0, 0.6]]) @ END_MEMBERS * [1, np.nan, 1, 1, 1, 1]
    assert model.predict(mixture)[0] == pytest.approx([0.4, 0, 0.6], abs=0.05)


def test_no_mixture_fits_seawater(model):
    assert model.predict_fits(np.array([SEA_WATER, END_MEMBERS.mean(0)])).tolist() == [False, True]


def test_overlapping_sources_are_reported_as_indistinguishable(training):
    result = estimate_mixtures(make_samples([58, 93, 31, 38, 156, 323], [218, 32, 12, 67, 134, 451]), training)
    pairs = {
        row: [{result.model.sources[i] for i in pair} for pair in index_pairs]
        for row, index_pairs in result.fractions.confounded_pairs.items()
    }
    assert pairs == {0: [{"Ordovician limestone", "Taiyuan limestone"}]}


def test_rising_hazardous_fraction_is_detected_in_any_row_order(demo_mine, training):
    [time_series] = estimate_mixtures(read_samples(demo_mine.monitoring)[::-1], training).time_series
    assert time_series.trends["Ordovician limestone"].rising
    assert not time_series.trends["Goaf water"].rising
    assert not time_series.trends["Roof sandstone"].rising


def test_fraction_columns_follow_class_order(ledger):
    frame = ledger.to_frame()
    codes = frame["source"].map(
        {"Goaf water": 10, "Roof sandstone": 2, "Ordovician limestone": 3, "Taiyuan limestone": 4}
    )
    model = MixingModel().fit(frame[IONS], codes)
    assert model.classes_[model.predict(np.array([[126, 190, 73, 50, 696, 311]])).argmax()] == 10


def test_no_trend_is_computed_from_unparsed_dates(training):
    rows = [["P", f"0{5 - month}/01/2024", 218 - 30 * month, 32 + 12 * month, 12, 67, 134, 451] for month in range(4)]
    text = format_csv([["site", "date", *IONS], *rows])
    assert estimate_mixtures(read_csv_text(text), training).time_series == ()
    assert "mix.dates_unread" in list_codes(estimate_mixtures(read_csv_text(text), training).notes)
    assert len(estimate_mixtures(read_csv_text(text, date_order="mdy"), training).time_series) == 1


def test_fractions_are_omitted_for_no_fit_or_invalid_analysis(working_directory, run):
    rows = [["id", *IONS], ["sea", *SEA_WATER], ["mistyped", 300, *ORDOVICIAN[1:]], ["two", 9, 9, "", "", "", ""]]
    (working_directory / "odd.csv").write_text(format_csv([*rows, ["valid", *ORDOVICIAN]]))
    arguments = ("mix", "odd.csv", "--model", "model.json")
    records = run(*arguments, "--format", "json").json["samples"]
    assert [record["shares"] is None for record in records] == [True, True, True, False]
    assert [record["no_shares"][0]["code"] for record in records[:3]] == [
        "mix.no_fit",
        "verdict.unbalanced",
        "mix.too_few_ions",
    ]
    lines = list(csv.DictReader(io.StringIO(run(*arguments, "--format", "csv").out)))
    assert [line["estimate_Goaf water"] + line["high_Goaf water"] == "" for line in lines] == [True, True, True, False]
    assert len([line for line in run(*arguments).out.splitlines() if re.search(r"\d% \(\d", line)]) == 1


def test_sample_without_fit_is_excluded_from_trend_with_warning(working_directory, run, demo_mine):
    (working_directory / "face.csv").write_bytes(
        demo_mine.monitoring.content + format_csv([["odd", "F3102", "2025-07-01", *SEA_WATER]]).encode()
    )
    arguments = ("mix", "face.csv", "--model", "model.json")
    assert "odd" not in run(*arguments, "--format", "json").json["trends"][0]["samples"]
    assert contains_message(run(*arguments).out, "mix.not_in_trend", count=1, samples=["odd"])


def test_intervals_are_consistent_with_hazard_upper_bounds(training):
    rows = [[*IONS, "H2S"], [*SANDSTONE, ""], [*SANDSTONE, 8], [96.4, 72.0, 21.9, 64.6, 176.4, 252.9, ""]]
    result = estimate_mixtures(read_csv_text(format_csv(rows)), training)
    goaf, ordovician, sandstone, taiyuan = np.argsort(training.model.sources)
    assert result.fractions.high[:2, goaf] == pytest.approx([0, 1], abs=0.1)
    assert result.fractions.low[:2, sandstone] == pytest.approx([0.85, 0], abs=0.15)
    bound = result.verdicts[2].hazards["Ordovician limestone"].share_high
    assert result.fractions.high[2, ordovician] >= bound
    assert result.fractions.low[2, taiyuan] <= 1 - bound
    assert ((result.fractions.low >= 0) & (result.fractions.low <= result.fractions.estimate)).all()


def test_interval_is_not_widened_for_pure_source_or_too_few_sites(ledger, training):
    goaf = training.model.sources.index("Goaf water")
    assert estimate_mixtures(make_samples(GOAF), training).fractions.low[0, goaf] > 0.5
    few_site_training = train_from_ledger(
        open_ledger(ledger[(ledger.sources != "Goaf water") | np.isin(ledger.sites, ["G2", "G3", "G4"])])
    )
    goaf = few_site_training.model.sources.index("Goaf water")
    assert estimate_mixtures(make_samples(SANDSTONE), few_site_training).fractions.high[0, goaf] < 0.2


def test_hazardous_interval_ends_at_the_bound_of_the_verdict(training, ledger):
    result = estimate_mixtures(replace(ledger, sites=ledger.ids), training)
    rows = ~np.isnan(result.fractions.estimate[:, 0])
    columns = np.ix_(rows, training.model.is_hazardous)
    assert rows.mean() > 0.9
    assert result.fractions.high[columns].tolist() == result.verdicts.max_fractions[columns].tolist()


def test_invalid_analysis_gets_no_fractions_even_if_mixture_fits(training):
    result = estimate_mixtures(make_samples(GOAF, GOAF), training)
    verdicts = result.verdicts
    inflows = collect_site_inflows(result.monitoring.alarms, np.arange(2))
    abstention = replace(verdicts.abstention, is_invalid=np.array([True, False]), reasons={0: ["transcription error"]})
    fractions, reasons, _ = estimate_mixing_fractions(
        replace(verdicts, abstention=abstention), training.model.sources, inflows
    )
    assert fractions.has_fit.all()
    assert (np.isnan(fractions.estimate[:, 0]).tolist(), reasons) == ([True, False], {0: ["transcription error"]})


def test_fractions_require_concentrations_of_three_ions(training):
    with pytest.raises(InputError) as error:
        estimate_mixtures(make_samples([9, 9, "", "", "", ""]), training)
    assert (error.value.finding.code, error.value.finding.values["least"]) == ("error.mix_needs_ions", 3)
    percent_model = replace(training.model, ledger=replace(training.model.ledger, percent=True))
    with pytest.raises(InputError) as error:
        estimate_mixtures(make_samples(GOAF), wrap_loaded_model(percent_model))
    assert error.value.finding.code == "error.mix_needs_concentrations"


def test_remark_gives_the_reason_for_no_verdict_beside_the_fractions(training):
    result = estimate_mixtures(make_samples(SANDSTONE), wrap_loaded_model(training.model))
    result.verdicts.abstention.reasons[0] = [make_finding("verdict.unknown")]
    [remark] = build_fractions_sheet(result, Translator()).to_columns(slice(None))["remark"]
    assert result.failures == {}
    assert contains_message(remark, "verdict.unknown")
