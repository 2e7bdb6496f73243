"""`evaluate` and `study` as functions: the results of their commands, which the figures accept."""

import io

import cmaes
import numpy as np
import pandas as pd
import pytest
from messages import list_codes

import minewater as mw
from minewater.report import figures

CATIONS = ["Na+K", "Ca", "Mg"]


@pytest.fixture(scope="module")
def ledger_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("experiments") / "ledger.csv"
    mw.simulated_samples("ledger").to_frame().to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def rules_study(ledger_path):
    return mw.study("rules", pd.read_csv(ledger_path), inputs=CATIONS, seed=3)


@pytest.fixture(scope="module")
def network_study():
    return mw.study("network", mw.simulated_samples("quality"), inputs=["TDS", "Fe"])


@pytest.fixture
def optimizer_names(monkeypatch):
    """The names of the `cmaes` optimisers that are created. Their populations are reduced to save time."""
    names = set()
    for optimizer_type in (cmaes.CMA, cmaes.SepCMA):

        def create_optimizer(*arguments, optimizer_type=optimizer_type, **keywords):
            names.add(optimizer_type.__name__)
            return optimizer_type(*arguments, **keywords, population_size=6)

        monkeypatch.setattr(cmaes, optimizer_type.__name__, create_optimizer)
    return names


def test_evaluate_equals_the_command(run, ledger_path):
    result = mw.evaluate(pd.read_csv(ledger_path), methods=["fisher", "knn"], seed=2, jobs=1)
    output = run(
        "evaluate", ledger_path, "--methods", "fisher,knn", "--seed", "2", "--jobs", "1", "--format", "csv"
    ).out
    pd.testing.assert_frame_equal(result.to_frame(), pd.read_csv(io.StringIO(output)), check_dtype=False)
    assert "fisher" in repr(result)
    assert "evaluate.diagonal_covariance" not in list_codes(result.notes)
    cells = figures.confusion(result).collections[0].get_array()
    assert cells.diagonal().tolist() == pytest.approx(result.details.scores[0].recalls)


def test_study_equals_a_single_split_of_evaluate(rules_study, ledger_path):
    options = {"scheme": "split", "repeats": 1, "methods": "paper", "inputs": CATIONS, "seed": 3, "jobs": 1}
    evaluation = mw.evaluate(ledger_path, **options)
    assert np.array_equal(evaluation.details.scores[0].confusion, rules_study.details.scores[0].confusion)
    assert "evaluate.diagonal_covariance" not in list_codes(evaluation.notes)
    tested = rules_study.to_frame().query("tested")
    assert (tested["named_paper"] == tested["source"]).mean() == pytest.approx(
        evaluation.to_frame()["accuracy"][0], abs=1e-4
    )


def test_training_and_its_calibration_use_the_full_covariance(ledger_path, optimizer_names):
    ledger = pd.read_csv(ledger_path).drop(columns="date")[::3]
    assert mw.SourceClassifier("paper", CATIONS).fit(ledger, ledger["source"]).model_.calibration.accuracy > 0
    assert optimizer_names == {"CMA"}


def test_repeated_fits_use_the_diagonal_covariance_and_say_so(ledger_path, optimizer_names):
    ledger = pd.read_csv(ledger_path).drop(columns="date")
    result = mw.evaluate(ledger, scheme="split", methods="paper", inputs=CATIONS, jobs=1)
    assert optimizer_names == {"SepCMA"}
    assert "evaluate.diagonal_covariance" in list_codes(result.notes)


@pytest.mark.parametrize(
    "name", ["confusion", "ranking", "draw_chain_diagram", "plot_layer_output", "plot_metric_by_layer"]
)
def test_figures_accept_only_the_rules_study(name, rules_study, network_study):
    ax = getattr(figures, name)(rules_study, lang="zh")
    assert ax.has_data() or ax.texts
    with pytest.raises(mw.InputError):
        getattr(figures, name)(network_study)


@pytest.mark.parametrize(
    "name",
    [
        "scree",
        "fitness_curve",
        "predicted_actual",
        "plot_input_correlations",
        "draw_network_diagram",
        "plot_scores",
        "plot_errors",
    ],
)
def test_figures_accept_only_the_network_study(name, rules_study, network_study):
    assert getattr(figures, name)(network_study).has_data()
    with pytest.raises(mw.InputError):
        getattr(figures, name)(rules_study)


def test_study_figures_draw_the_values_of_the_table(rules_study, network_study):
    outputs = rules_study.to_frame().query("tested")["output_1"]
    assert sorted(figures.plot_layer_output(rules_study, 1).lines[1].get_ydata()) == pytest.approx(
        sorted(outputs), abs=1e-4
    )
    tested = network_study.to_frame().query("tested")
    errors = figures.plot_errors(network_study, "bp").lines[1].get_ydata()
    assert errors == pytest.approx((tested["predicted_bp"] - tested["actual"]).to_numpy(), abs=0.01)


@pytest.mark.parametrize(
    ("function", "arguments", "keywords", "code"),
    [
        (mw.evaluate, [], {"methods": "svm"}, "error.choice"),
        (mw.evaluate, [], {"scheme": "loo", "repeats": 3}, "error.not_with"),
        (mw.evaluate, [], {"methods": "fisher", "tune": True}, "error.not_with"),
        (mw.evaluate, [], {"repeat": 3}, "python.unknown_keyword"),
        (mw.study, ["rule"], {}, "error.choice"),
        (mw.study, ["rules"], {"target": "Ca"}, "error.not_with"),
        (mw.study, ["network"], {"tune": True}, "error.not_with"),
    ],
)
def test_invalid_options_are_rejected_by_keyword(function, arguments, keywords, code, ledger_path):
    with pytest.raises(mw.InputError) as caught:
        function(*arguments, ledger_path, **keywords)
    assert caught.value.finding.code == code
    assert "--" not in str(caught.value)
