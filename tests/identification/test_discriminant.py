"""Fisher's discriminant, against scikit-learn and Fisher's iris data, and its use as a second opinion."""

import re
import subprocess
import sys
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from helpers import IONS
from messages import contains_message
from scipy.special import softmax
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict

import minewater as mw
from minewater.core.diagnostics import Translator
from minewater.identification.discriminant import fit_discriminant
from minewater.identification.validation.holdout import split_site_folds
from minewater.jobs.identify import identify_samples, open_ledger, train_from_ledger
from minewater.report import figures
from minewater.report.views.identify import build_verdicts_table
from minewater.report.views.second_opinion import build_agreement_blocks, build_opinion_blocks


def get_ion_matrix(samples):
    return np.column_stack([samples.estimate(ion) for ion in IONS])


@pytest.fixture(scope="module")
def ledger_result(ledger, training):
    return identify_samples(ledger, training)


def test_iris_gives_the_textbook_functions():
    functions = fit_discriminant(*load_iris(return_X_y=True), 3)
    assert functions.eigenvalues == pytest.approx([32.192, 0.285], abs=1e-3)
    assert functions.canonical_correlations == pytest.approx([0.985, 0.471], abs=1e-3)
    assert functions.coefficients[:, 0] == pytest.approx([-0.829, -1.534, 2.201, 2.810], abs=1e-3)
    assert functions.classification_coefficients[:, 0] == pytest.approx([23.544, 23.588, -16.431, -17.398], abs=1e-3)
    assert functions.classification_constants == pytest.approx([-86.308, -72.853, -104.368], abs=1e-3)


@pytest.mark.parametrize("is_singular", [False, True], ids=["regular", "singular"])
def test_scores_and_predictions_match_scikit_learn(is_singular):
    X, classes = load_wine(return_X_y=True)
    if is_singular:
        X = np.column_stack([X, X[:, 0] + 2 * X[:, 1], np.full(len(X), 7.0)])
    reference = LinearDiscriminantAnalysis().fit(X, classes)
    functions = fit_discriminant(X, classes, 3)
    assert functions.rank == 13
    assert functions.variance_fractions == pytest.approx(reference.explained_variance_ratio_)
    # The sign is arbitrary, and the covariance may be divided by n or by its degrees of freedom.
    ratios = functions.compute_canonical_scores(X) / reference.transform(X)
    assert ratios == pytest.approx(np.broadcast_to(ratios[0], ratios.shape))
    assert np.abs(ratios[0]) == pytest.approx([1, 1], abs=0.01)
    assert np.array_equal(functions.compute_class_scores(X).argmax(1), reference.predict(X))


def test_posteriors_match_scikit_learn_for_overlapping_unequal_classes():
    X, classes = load_wine(return_X_y=True)
    X = X[:, 1:4]
    functions = fit_discriminant(X, classes, 3)
    # scikit-learn divides the scatter by n instead of n - 3, which scales the log-likelihoods.
    log_likelihoods = (functions.compute_class_scores(X) - np.log(functions.priors)) * len(X) / (len(X) - 3)
    expected = LinearDiscriminantAnalysis().fit(X, classes).predict_proba(X)
    assert softmax(log_likelihoods + np.log(functions.priors), axis=1) == pytest.approx(expected)


def test_column_calculated_by_difference_does_not_amplify_analytical_error():
    X, classes = load_iris(return_X_y=True)
    X = np.column_stack([X, (X @ [0.731, 1.117, 0.913, 1.371]).round(2)])
    functions = fit_discriminant(X, classes, 3)
    predicted = functions.compute_class_scores(X * [1, 1, 1, 1, 1.03]).argmax(1)
    assert np.mean(predicted == classes) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "classes"),
    [([1, 2], [0, 1]), ([1, 1, 2, 2], [0, 0, 1, 1]), ([1, 2, 1, 2], [0, 0, 1, 1]), ([1, 2, 3], [0, 0, 0])],
    ids=["single_samples", "no_within_scatter", "equal_means", "one_class"],
)
def test_degenerate_data_has_no_discriminant(values, classes):
    assert fit_discriminant(np.array(values, dtype=float)[:, None], np.array(classes), 2) is None


def test_opinions_and_held_out_accuracy_match_scikit_learn(ledger, ledger_result):
    model = ledger_result.model
    X, classes = model.ledger.ions, model.calibration.classes
    expected = LinearDiscriminantAnalysis().fit(X, classes).predict(get_ion_matrix(ledger))
    has_opinion = ledger_result.fisher.has_opinion
    assert np.array_equal(has_opinion, ~ledger_result.verdicts.is_abstained)
    assert np.array_equal(ledger_result.fisher.predicted[has_opinion], expected[has_opinion])
    folds = [
        (np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in split_site_folds(classes, model.calibration.groups)
    ]
    held_out = cross_val_predict(LinearDiscriminantAnalysis(), X, classes, cv=folds)
    assert ledger_result.fisher.discriminant.accuracy == pytest.approx(np.mean(held_out == classes), abs=1 / len(X))


def test_printed_functions_reproduce_the_scores_and_the_source(working_directory, run):
    arguments = ["identify", "inrush.csv", "--model", "model.json"]
    output = run(*arguments, "--format", "json").json
    equation = re.search(r"Y1 = (\S+X1.*)", run(*arguments).out)[1]
    terms = re.findall(r"([−+]?)\s?([\d.]+)(?:X\d)?", equation)
    coefficients = [float(number) * (-1 if sign == "−" else 1) for sign, number in terms]
    for values, record in zip(get_ion_matrix(mw.read_samples("inrush.csv")), output["samples"], strict=True):
        assert np.dot(coefficients, [*values, 1]) == pytest.approx(record["fisher"]["scores"][0], abs=0.01)
        class_scores = {
            function["source"]: function["constant"] + np.dot([function["coefficients"][ion] for ion in IONS], values)
            for function in output["model"]["fisher"]["classification_functions"]
        }
        assert max(class_scores, key=class_scores.get) == record["fisher"]["source"]


def test_disagreement_names_both_sources(ledger_result):
    rows = np.flatnonzero(ledger_result.fisher.disagrees).tolist()
    opinion, verdict = ledger_result.fisher[rows[0]], ledger_result.verdicts[rows[0]]
    [paragraph] = build_opinion_blocks(ledger_result, rows[0], Translator())
    assert paragraph.style == "warn"
    assert contains_message(paragraph.text, "fisher.disagrees", source=opinion.source, verdict=verdict.source)
    [summary] = build_agreement_blocks(ledger_result, Translator())
    assert contains_message(summary.text, "fisher.some_disagree", count=len(rows))


def test_sample_with_no_verdict_gets_no_opinion(working_directory):
    frame = pd.DataFrame([dict(zip(IONS, (11000, 400, 1300, 19500, 2700, 140), strict=True))])
    result = mw.identify(frame, model="model.json")
    assert result.to_frame().loc[0, ["source", "fisher_source", "fisher_agrees"]].isna().all()
    assert contains_message(build_opinion_blocks(result.details, 0, Translator())[0].text, "fisher.withheld")


def test_ruled_out_source_is_never_the_opinion(ledger, training, ledger_result):
    index = training.model.sources.index("Roof sandstone")
    assert index in ledger_result.fisher.predicted
    assert index not in identify_samples(ledger, training, rule_out=["Roof sandstone"]).fisher.predicted


def test_analysis_without_a_tracer_is_classified_by_its_measured_inputs(ledger):
    frame = ledger.to_frame().assign(F=lambda table: table.groupby("source").ngroup() + 1 + table.index % 7 / 10)
    samples = frame.assign(F=frame["F"].where(frame.index % 2 == 0))
    result = mw.identify(samples, frame, inputs="F").details
    for parity, inputs in enumerate([[*IONS, "F"], list(IONS)]):
        reference = LinearDiscriminantAnalysis().fit(frame[inputs], frame["source"])
        rows = [row for row in range(parity, len(frame), 2) if result.fisher[row]]
        assert [result.fisher[row].source for row in rows] == reference.predict(frame.loc[rows, inputs]).tolist()
    assert (result.fisher[rows[0]].missing_inputs, result.fisher[rows[0]].scores) == (("F",), ())


def test_sample_in_meq_percent_is_compared_in_meq_percent(working_directory):
    checked = mw.check("inrush.csv").to_frame()
    frame = pd.DataFrame({f"{ion} (meq%)": checked[f"share_{ion}"] for ion in IONS})
    result = mw.identify(frame, model="model.json").details
    assert (set(result.fisher.discriminant.units), result.fisher.discriminant.functions.rank) == ({"meq%"}, 4)
    assert [result.fisher[row].source for row in (0, 2)] == ["Roof sandstone", "Goaf water"]


def test_result_is_independent_of_source_names_and_row_order(ledger, ledger_result):
    names = dict(zip(sorted(set(ledger.sources.tolist())), "DCBA", strict=True))
    renamed = replace(ledger, sources=np.array([names[name] for name in ledger.sources], ledger.sources.dtype))[::-1]
    opinions = identify_samples(ledger, train_from_ledger(open_ledger(renamed))).fisher
    assert np.array_equal(opinions.scores, ledger_result.fisher.scores, equal_nan=True)
    assert np.array_equal(opinions.predicted, ledger_result.fisher.predicted)
    assert opinions.discriminant.accuracy == ledger_result.fisher.discriminant.accuracy


def test_two_sources_are_plotted_on_one_function(ledger):
    samples = ledger[np.isin(ledger.sources, ["Roof sandstone", "Goaf water"])]
    result = identify_samples(samples[:1], train_from_ledger(open_ledger(samples)))
    sample_marker = figures.canonical_scores(result).lines[-1]
    assert sample_marker.get_xydata().tolist() == [[*result.fisher[0].scores, 2]]


def test_memo_has_the_opinion_before_the_signatures_and_the_functions_after_them(working_directory, run):
    run("report", "inrush.csv", "--model", "model.json", "--sample", "SIM-N3", "-o", "memo.docx")
    texts = [paragraph.text for paragraph in docx.Document("memo.docx").paragraphs]
    [signatures] = [index for index, text in enumerate(texts) if "_" * 12 in text]
    assert contains_message("".join(texts[:signatures]), "fisher.agrees", source="Goaf water")
    assert contains_message(texts[signatures + 1], "fisher.appendix")


def test_identify_with_a_model_does_not_import_scikit_learn(working_directory):
    script = "import sys; from minewater.cli.main import main; main(sys.argv[1:]); sys.exit('sklearn' in sys.modules)"
    arguments = [sys.executable, "-c", script, "identify", "inrush.csv", "--model", "model.json"]
    assert b"Y1 = " in subprocess.run(arguments, check=True, capture_output=True).stdout


def test_summary_table_flags_a_hazardous_source_that_only_the_discriminant_names(ledger_result):
    model, opinions = ledger_result.model, ledger_result.fisher
    rows = np.flatnonzero(opinions.has_opinion).tolist()
    table = build_verdicts_table(ledger_result, rows, Translator("en"))
    actual = [contains_message(cells[-1].text, "fisher.hazard_flag") for cells in table.rows]
    expected = [bool(opinions.disagrees[row] and model.is_hazardous[opinions.predicted[row]]) for row in rows]
    assert any(expected)
    assert actual == expected
