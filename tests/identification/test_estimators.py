import pickle

import numpy as np
import pytest
from helpers import IONS, SEA_WATER
from messages import list_codes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score

from minewater import Finding, InputError, SourceClassifier, read_samples


@pytest.fixture(scope="module")
def frame(ledger):
    return ledger.to_frame()


@pytest.fixture(scope="module")
def model(frame):
    return SourceClassifier().fit(frame, frame["source"], frame["site"])


def test_classifier_supports_cross_validation_and_pickling(frame, model):
    assert cross_val_score(clone(model), frame, frame["source"], groups=frame["site"], cv=GroupKFold(3)).mean() > 0.8
    assert (pickle.loads(pickle.dumps(model)).predict(frame) == model.predict(frame)).all()


def test_probabilities_match_command_line_model(frame, model, ledger, training):
    expected = training.model.rules.infer_beliefs(ledger).beliefs[:, np.argsort(training.model.sources)]
    assert model.predict_proba(frame) == pytest.approx(expected)


def test_columns_are_matched_by_name_and_unit(frame, model):
    renamed = frame[IONS[::-1]].assign(SO4=frame["SO4"] / 1000).rename(columns={"SO4": "硫酸盐 (g/L)"})
    assert model.predict_proba(renamed) == pytest.approx(model.predict_proba(frame[IONS].to_numpy()))


@pytest.mark.parametrize("method", ["default", "paper"])
def test_classes_preserve_dtype_and_order(frame, method):
    two_source_frame = frame[frame["source"].isin(["Goaf water", "Roof sandstone"])]
    codes = np.where(two_source_frame["source"] == "Goaf water", 10, 2)
    fitted = SourceClassifier(method).fit(two_source_frame, codes)
    assert fitted.classes_.tolist() == [2, 10]
    assert (fitted.predict(two_source_frame) == codes).mean() > 0.95


def test_probabilities_sum_to_one_with_ions_missing(frame, model):
    assert model.predict_proba(frame.assign(Ca=np.nan, Cl=np.nan)).sum(1) == pytest.approx(1)


def test_save_load_round_trip(frame, model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = SourceClassifier.load(tmp_path / "model.json")
    assert (loaded.predict_candidates(frame) == model.predict_candidates(frame)).all()
    assert loaded.explain(frame[:1]) == model.explain(frame[:1])


def test_invalid_input_is_rejected(frame, model):
    with pytest.raises(NotFittedError):
        SourceClassifier().predict(frame)
    with pytest.raises(InputError) as error:
        model.predict(frame.assign(Ca="lots"))
    assert (error.value.finding.code, error.value.finding.values["heading"]) == ("error.frame_column", "Ca")
    with pytest.raises(InputError) as error:
        model.predict_candidates(frame, confidence=90)
    assert error.value.finding.code == "error.confidence"


def test_predict_rejects_all_missing_row(model):
    with pytest.raises(InputError) as error:
        model.predict(np.array([[58, 93, 31, 38, 156, 323], [np.nan] * 6]))
    assert error.value.finding.code == "error.rows_without_inputs"


def test_list_parameters_accept_single_string(frame):
    model = SourceClassifier(inputs="pH", hazardous="Goaf water").fit(frame.assign(pH=7.5), frame["source"])
    assert (model.rules_.inputs[-1], model.model_.hazardous) == ("pH", ("Goaf water",))


def test_hazardous_sources_default_to_name_matching(frame, model):
    assert model.model_.hazardous == ("Goaf water", "Ordovician limestone")
    assert "ledger.hazardous_by_name" in list_codes(model.notes_)
    assert SourceClassifier(hazardous=[]).fit(frame, frame["source"]).verdicts(frame[:1])[0].hazards == {}


def test_label_variant_is_merged_and_keeps_hazard_flag(frame):
    labels = frame["source"].copy()
    labels[0] = "goaf water "
    fitted = SourceClassifier(hazardous=["Goaf water"]).fit(frame, labels)
    assert fitted.classes_.tolist() == sorted(set(frame["source"]))
    assert fitted.model_.hazardous == ("Goaf water",)
    assert fitted.notes_[0] == Finding("read.labels_merged", {"changes": ["goaf water  → Goaf water"]})


def test_novel_sample_keeps_all_candidates_and_predict_returns_argmax(model):
    X_seawater = np.array([SEA_WATER])
    assert model.predict_candidates(X_seawater).all()
    assert model.predict_unknown(X_seawater).all()
    assert model.verdicts(X_seawater)[0].source is None
    assert model.predict(X_seawater)[0] == model.classes_[model.predict_proba(X_seawater).argmax()]


def test_fit_uses_site_and_date_columns(frame, model):
    single_site_frame = frame.assign(site=frame["site"].where(frame["source"] != "Goaf water", "G1"))
    assert SourceClassifier().fit(single_site_frame, frame["source"]).model_.find_undersampled_sources(0.9) == {
        "Goaf water": 1
    }
    assert model.model_.calibration.temporal_validation.count == round(0.3 * len(frame))


def test_class_without_usable_rows_is_always_a_candidate(frame):
    is_goaf = frame["source"] == "Goaf water"
    fitted = SourceClassifier().fit(
        frame.assign(Ca=frame["Ca"].mask(is_goaf), Cl=frame["Cl"].mask(is_goaf)), frame["source"]
    )
    assert fitted.predict_candidates(frame[-3:])[:, 0].all()
    assert Finding("ledger.lost_sources", {"sources": ["Goaf water"]}) in fitted.notes_


def test_hazard_indicators_are_detected_in_dataframe(frame, model):
    sandstone = frame[IONS][-3:].assign(气味=["臭鸡蛋味", "无", None], H2S=[0, 0, 8])
    assert [len(verdict.signs) for verdict in model.verdicts(sandstone)] == [1, 0, 1]


@pytest.mark.parametrize("heading", ["备注", "班组记录"], ids=["remark", "unrecognised"])
def test_hazard_indicators_are_detected_in_free_text(frame, model, heading):
    sandstone = frame[IONS][-4:].assign(**{heading: ["煤壁挂红", "有臭鸡蛋味", "无挂红", None]})
    verdicts = model.verdicts(sandstone)
    assert [[sign.values["analyte"] for sign in verdict.signs] for verdict in verdicts] == [
        ["remark"],
        ["odour"],
        [],
        [],
    ]
    assert [verdict.hazards["Goaf water"].level for verdict in verdicts] == ["possible"] * 2 + ["unlikely"] * 2


def test_precursor_survives_conversion_to_dataframe(frame, model, tmp_path):
    frame[IONS][-2:].assign(备注=["煤壁挂红", None]).to_csv(tmp_path / "new.csv", index=False)
    verdicts = model.verdicts(read_samples(tmp_path / "new.csv").to_frame())
    assert [list_codes(verdict.signs) for verdict in verdicts] == [["sign.omens"], []]
