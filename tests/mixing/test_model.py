"""The mixing model against mass balance and SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
from helpers import GOAF, IONS, ORDOVICIAN, SANDSTONE, format_csv
from messages import contains_message
from scipy.stats import multivariate_t

from minewater import MixingModel
from minewater.core.arrays import apply_log_transform
from minewater.mixing.design import design_test_mixtures
from minewater.mixing.mass_balance import ION_LOG_OFFSET, T_DOF
from minewater.mixing.tracers import MAX_TRACERS, limit_tracer_count

END_MEMBERS = np.array([ORDOVICIAN, SANDSTONE, GOAF], dtype=float)


@pytest.fixture(scope="module")
def model(ledger):
    return MixingModel().fit(ledger, ledger.sources).mixtures_


@pytest.mark.parametrize("fractions", [(0.4, 0.6), (0.95, 0.05), (0.2, 0.3, 0.5), (0.8, 0.1, 0.1), (0, 0.5, 0.5)])
@pytest.mark.parametrize("dilution_factor", [1, 0.4])
def test_one_analysis_for_each_end_member_gives_the_exact_fractions(fractions, dilution_factor):
    end_members = END_MEMBERS[: len(fractions)]
    estimator = MixingModel().fit(end_members, list("abc")[: len(fractions)])
    mixture = dilution_factor * np.array([fractions]) @ end_members
    low, high = estimator.predict_interval(mixture)
    assert estimator.predict(mixture)[0] == pytest.approx(fractions, abs=0.03 if dilution_factor == 1 else 0.06)
    assert ((low[0] <= fractions) & (fractions <= high[0])).all()
    assert estimator.predict_fits(mixture)[0]


def test_command_unmixes_a_textbook_problem_and_reports_dilution(working_directory, run):
    (working_directory / "ends.csv").write_text(
        format_csv([["source", *IONS], ["Ordovician", *ORDOVICIAN], ["Roof", *SANDSTONE]])
    )
    mixture = np.array([0.4, 0.6]) @ END_MEMBERS[:2]
    rows = [["id", *IONS], ["M", *mixture], ["D", *mixture / 2], ["G", *GOAF]]
    (working_directory / "waters.csv").write_text(format_csv(rows))
    arguments = ("mix", "waters.csv", "--ledger", "ends.csv")
    exact, diluted, foreign = run(*arguments, "--format", "json").json["samples"]
    assert exact["shares"]["Ordovician"] == pytest.approx({"estimate": 0.4, "low": 0.33, "high": 0.47}, abs=0.035)
    assert (exact["dilution"], diluted["dilution"]) == pytest.approx((0, 0.5), abs=0.06)
    assert foreign["shares"] is None
    assert contains_message(run(*arguments).err, "mix.few_sites", sources=["Ordovician", "Roof"], least=3)
    assert contains_message(run("identify", *arguments[1:], status=2).err, "error.each_source_once", file="ends.csv")


def test_fractions_do_not_depend_on_names_row_order_seed_or_batch(ledger):
    frame = ledger.to_frame()
    waters = np.random.default_rng(0).dirichlet([1, 1, 1], 60) @ END_MEMBERS
    waters = pd.DataFrame(waters, columns=IONS)
    expected = MixingModel().fit(frame[IONS], frame["source"], frame["site"])
    new_names = {name: str(9 - index) for index, name in enumerate(expected.classes_)}
    shuffled = frame.sample(frac=1, random_state=0)
    renamed = MixingModel(random_state=5).fit(
        shuffled[IONS], shuffled["source"].map(new_names), shuffled["site"].str[::-1]
    )
    assert renamed.predict(waters)[:, ::-1] == pytest.approx(expected.predict(waters), abs=1e-12)
    assert expected.predict(waters[-1:])[0] == pytest.approx(expected.predict(waters)[-1], abs=1e-3)


def test_posterior_weights_are_student_t_densities(model):
    means, covariances = model._moments
    water = np.array([[96.0, 72, np.nan, 64, 176, 253]])
    is_measured = ~np.isnan(water[0])
    point = apply_log_transform(water, ION_LOG_OFFSET)[0, is_measured]
    expected = np.array(
        [
            multivariate_t(mean[is_measured], covariance[np.ix_(is_measured, is_measured)], T_DOF).pdf(point)
            for mean, covariance in zip(means[:30], covariances, strict=False)
        ]
    )
    [posterior] = model.iter_posteriors(water)
    assert posterior.weights[0, :30] / posterior.weights[0, 0] == pytest.approx(expected / expected[0], rel=1e-3)


def test_propagated_covariance_matches_simulation(model):
    members, design = model.end_members, model.design
    index = np.flatnonzero(((design.fractions > 0.2).sum(1) == 3) & (design.dilution_factors == 1))[0]
    rng = np.random.default_rng(0)
    mixtures = 0
    for row, fraction in zip(design.rows[index], design.fractions[index], strict=True):
        logs = rng.multivariate_normal(
            np.log(members.centres[row] + ION_LOG_OFFSET), members.covariances[members.classes[row]], 20_000
        )
        mixtures += fraction * np.exp(logs)
    expected = np.cov(np.log(mixtures), rowvar=False) + 0.05**2 * np.eye(6)
    assert model._moments[1][index] == pytest.approx(expected, abs=0.05 * expected.max())


def test_design_is_a_distribution_over_distinct_sources(model):
    assert model.fractions.sum(1) == pytest.approx(1)
    assert np.bincount((model.fractions > 0).sum(1))[1:] / len(model.fractions) == pytest.approx(
        [0.35, 0.38, 0.2, 0.07], abs=0.005
    )
    assert np.mean(model.design.dilution_factors < 1) == pytest.approx(0.25, abs=0.005)


def test_test_mixtures_obey_mass_balance_and_weight_sites_equally():
    values = np.array([[1.0] * 6, [10.0] * 6, [100.0] * 6, [1000.0] * 6]) * ORDOVICIAN
    members = MixingModel().fit(values, list("aaab"), list("ppqr")).mixtures_.end_members
    design = design_test_mixtures(members, members.classes[0], 0.3, 400)
    assert np.bincount(design.rows[:, 0]) == pytest.approx([100, 100, 200], abs=3)
    expected = design.dilution_factors[:, None] * (0.3 * values[design.rows[:, 0]] + 0.7 * values[3])
    assert design.mix_samples(members) == pytest.approx(expected)


def test_only_the_most_separating_tracers_are_used_and_the_rest_are_named():
    classes = np.repeat([0, 1], 10)
    noise = np.random.default_rng(0).uniform(1, 1.2, 20)
    keys = ["F", "Br", "Sr", "B", "Li", "Ba", "I", "Zn", "Cu"]
    tracers = {key: noise * (1 + index * classes) for index, key in enumerate(keys)}
    selected, [note] = limit_tracer_count(tracers, classes)
    assert (len(selected), note.values["reason"].values["analytes"]) == (MAX_TRACERS, ["F"])
