import numpy as np
import pandas as pd
import pytest
from helpers import IONS, read_csv_text
from messages import contains_message

from minewater import Finding, InputError, MixingModel
from minewater.jobs.identify import open_ledger, train_from_ledger
from minewater.jobs.mix import estimate_mixtures

BASE_CONCENTRATIONS = [46, 80, 24, 35, 96, 305]


def make_ledger_frame(rows_per_source=12, **tracers):
    """Return a simulated ledger of three sources that differ only in `tracers`, with `count` rows each."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(BASE_CONCENTRATIONS * rng.lognormal(0, 0.04, (3 * rows_per_source, 6)), columns=IONS)
    frame["source"] = np.repeat(["karst", "river", "roof"], rows_per_source)
    for name, levels in tracers.items():
        frame[name] = np.repeat(levels, rows_per_source) * rng.normal(1, 0.01, 3 * rows_per_source)
    return frame


def make_sample_frame(**tracers):
    return pd.DataFrame([dict(zip(IONS, BASE_CONCENTRATIONS, strict=True)) | tracers])


def estimate_fractions(ledger, sample_frame, inputs, **options):
    training = train_from_ledger(open_ledger(read_csv_text(ledger.to_csv(index=False)), inputs))
    return estimate_mixtures(read_csv_text(sample_frame.to_csv(index=False)), training, **options)


@pytest.mark.parametrize(
    ("key", "levels", "mixture_value"),
    [("d18O", [-10, -4, -7], -9.1), ("Br", [0.1, 9, 2.1], 0.7), ("temperature", [40, 5, 20], 34)],
)
def test_tracer_fractions_follow_lever_rule(key, levels, mixture_value):
    result = estimate_fractions(
        make_ledger_frame(**{key: levels}),
        make_sample_frame(**{key: mixture_value}),
        [key],
        allowed_sources=["karst", "ROOF"],
    )
    karst, river, roof = np.argsort(result.model.sources)
    assert result.fractions.estimate[0, [karst, river, roof]] == pytest.approx([0.7, 0, 0.3], abs=0.04)
    assert result.fractions.high[0, karst] - result.fractions.low[0, karst] < 0.2


def test_isotope_ratio_is_weighted_by_carrier_concentration():
    ledger = make_ledger_frame(Sr=[9, 5, 1], **{"87Sr/86Sr": [1, 1, 1]})
    ledger["87Sr/86Sr"] = np.repeat([0.708, 0.712, 0.718], 12) + np.tile([-5e-5, 5e-5], 18)
    model = MixingModel(inputs=["Sr", "87Sr/86Sr"], only=["karst", "roof"]).fit(ledger, ledger["source"])
    by_mass, by_volume = (make_sample_frame(Sr=5, **{"87Sr/86Sr": ratio}) for ratio in (0.709, 0.713))
    assert model.predict(by_mass)[0] == pytest.approx([0.5, 0, 0.5], abs=0.04)
    assert model.predict_fits(by_mass)[0]
    assert not model.predict_fits(by_volume)[0]


def test_selected_sources_that_do_not_fit_give_no_fractions():
    result = estimate_fractions(
        make_ledger_frame(d18O=[-10, -4, -7]), make_sample_frame(d18O=-5), ["d18O"], allowed_sources=["karst", "roof"]
    )
    assert np.isnan(result.fractions.estimate).all()
    reason = result.failures[0][0]
    assert (reason.code, sorted(reason.values["sources"])) == ("mix.needs_others", ["karst", "roof"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("pH", Finding("mix.not_linear", {"analytes": ["pH"]})),
        ("ORP", Finding("mix.not_linear", {"analytes": ["ORP"]})),
        ("Fe", Finding("mix.reactive", {"analytes": ["Fe"]})),
        ("87Sr/86Sr", Finding("mix.needs_carrier", {"analytes": ["87Sr/86Sr"], "analyte": "Sr"})),
    ],
)
def test_non_conservative_input_is_rejected(run, working_directory, name, reason):
    with pytest.raises(InputError) as error:
        MixingModel(inputs=[name]).fit(make_ledger_frame(), make_ledger_frame()["source"])
    assert error.value.finding == Finding("error.mix_input", {"reason": reason})
    stderr = run("mix", "inrush.csv", "--ledger", "ledger.csv", "--inputs", name, status=2).err
    assert contains_message(stderr, "error.mix_input", reason=reason)


def test_non_mixing_model_input_is_reported_and_ignored():
    ledger = make_ledger_frame(pH=[6, 7, 8])
    acid, alkaline = (estimate_fractions(ledger, make_sample_frame(pH=value), ["pH"]) for value in (6, 8))
    assert acid.fractions.estimate == pytest.approx(alkaline.fractions.estimate)
    assert Finding("mix.input_unused", {"reason": Finding("mix.not_linear", {"analytes": ["pH"]})}) in acid.notes


def test_tracer_missing_from_a_source_is_used_only_when_that_source_is_excluded():
    ledger = make_ledger_frame(d18O=[-10, np.nan, -7])
    reason = Finding("mix.source_lacks_tracer", {"analytes": ["d18O"], "sources": ["river"]})
    assert (
        Finding("mix.input_unused", {"reason": reason})
        in estimate_fractions(ledger, make_sample_frame(d18O=-9), ["d18O"]).notes
    )
    assert estimate_fractions(
        ledger, make_sample_frame(d18O=-9), ["d18O"], allowed_sources=["karst", "roof"]
    ).tracers == ("d18O",)


def test_non_detect_tracer_is_treated_as_missing():
    result = estimate_fractions(make_ledger_frame(Br=[0.1, 9, 2.1]), make_sample_frame(Br="<5"), ["Br"])
    assert [note.values["analytes"] for note in result.notes if note.code == "mix.tracer_gap"] == [["Br"]]


def test_source_selection_does_not_change_hazard_levels(run, working_directory):
    arguments = ["mix", "inrush.csv", "--model", "model.json", "--format", "json"]
    unrestricted = run(*arguments).json["samples"]
    restricted = run(*arguments, "--only", "Roof sandstone，Taiyuan limestone").json["samples"]
    assert [sample["hazards"] for sample in restricted] == [sample["hazards"] for sample in unrestricted]
    assert {name for sample in restricted for name in sample["shares"] or ()} == {"Roof sandstone", "Taiyuan limestone"}


def test_excluded_source_is_reported_when_required_for_fit():
    ledger = make_ledger_frame(d18O=[-10, -4, -7])
    ledger["d18O"] += np.tile([-0.3, 0, 0.3], 12)
    result = estimate_fractions(ledger, make_sample_frame(d18O=-7.75), ["d18O"], allowed_sources=["river", "roof"])
    assert not result.fractions.has_fit[0]
    selected = [name for name in result.model.sources if name != "karst"]
    assert result.failures[0][0] == Finding("mix.needs_others", {"sources": selected, "others": ["karst"]})


def test_ledger_sign_error_is_reported_and_excluded_from_fractions():
    ledger = make_ledger_frame(d18O=[-10, -4, -7])
    ledger.loc[3, "d18O"] *= -1
    result = estimate_fractions(ledger, make_sample_frame(d18O=-9.1), ["d18O"], allowed_sources=["karst", "roof"])
    assert Finding("mix.stray_tracer", {"analytes": ["d18O"], "samples": ["#5"]}) in result.notes
    assert result.fractions.low[0, result.model.sources.index("karst")] > 0.6


def test_sample_sign_error_is_reported_as_tracer_out_of_range():
    result = estimate_fractions(
        make_ledger_frame(d18O=[-10, -4, -7]), make_sample_frame(d18O=9.1), ["d18O"], allowed_sources=["karst", "roof"]
    )
    assert result.failures[0][0] == Finding("mix.tracer_beyond", {"analytes": ["d18O"]})


def test_no_fit_is_reported_for_selected_sources():
    result = estimate_fractions(make_ledger_frame(), 30 * make_sample_frame(), [], allowed_sources=["karst", "roof"])
    assert result.failures[0][0].code == "mix.no_fit_of"
