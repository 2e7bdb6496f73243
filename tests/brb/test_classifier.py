"""`BeliefRuleClassifier` on ordinary tables: rules, explanations, expert rules, missing values and model files."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES
from messages import contains_message
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import minewater as mw
from minewater import BeliefRuleClassifier, InputError

IRIS = load_iris(as_frame=True)
# The labels sort in another order than the petal sizes, by which the paper's method orders its classes.
Y = np.array(["small", "medium", "large"])[IRIS.target]
X = IRIS.data.set_axis(["sepal length", "sepal width", "petal length", "petal width"], axis=1)
X_INCOMPLETE = X.mask(np.random.default_rng(0).random(X.shape) < 0.15)
EXPERT_RULE = {"when": {"sepal width": {"above": 3.5}}, "then": {"small": 0.8}, "note": "wide sepals"}


@pytest.fixture(scope="module", params=["default", "odds", "paper"])
def model(request):
    return BeliefRuleClassifier(method=request.param, expert_rules=[EXPERT_RULE]).fit(X_INCOMPLETE, Y)


def get_error_code(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    return caught.value.finding.code


def test_every_method_learns_from_incomplete_rows(model):
    assert model.score(X, Y) > 0.92
    assert model.predict_proba(X_INCOMPLETE).sum(1) == pytest.approx(1)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert X.columns[model.feature_importances_.argmax()].startswith("petal")


@pytest.mark.parametrize("method", ["default", "odds"])
def test_accuracy_on_wine_with_a_fifth_of_the_values_missing(method):
    values, labels = load_wine(return_X_y=True)
    values[np.random.default_rng(0).random(values.shape) < 0.2] = np.nan
    assert cross_val_score(BeliefRuleClassifier(method=method), values, labels, cv=3).mean() > 0.92


def test_missing_value_leaves_belief_unassigned(model):
    rows = X.iloc[[60, 60]].assign(**{"petal length": [3.5, np.nan]})
    complete, incomplete = model.predict_beliefs(rows).sum(1)
    assert complete == pytest.approx(1)
    assert 0 < incomplete < 0.95


def test_row_without_values_gets_the_training_frequencies():
    fitted = BeliefRuleClassifier().fit(X.to_numpy()[40:110], Y[40:110])
    row = [[np.nan] * 4]
    assert fitted.predict_proba(row)[0] == pytest.approx([1 / 7, 5 / 7, 1 / 7])
    assert contains_message(fitted.explain(row)[0], "rule_library.no_belief", name="medium")


def test_explanation_reproduces_the_beliefs(model):
    rows = X_INCOMPLETE.iloc[::7]
    explanations = model.explain(rows)
    assert [explanation.predicted for explanation in explanations] == model.predict(rows).tolist()
    for explanation, expected in zip(explanations, model.predict_beliefs(rows), strict=True):
        changes = explanation.to_frame()[[f"change_{name}" for name in model.classes_]]
        assert changes.sum().to_numpy() == pytest.approx(expected, abs=1e-9)
        weights = [piece.weight for piece in explanation.evidence]
        beliefs = [[piece.beliefs[name] for name in model.classes_] for piece in explanation.evidence]
        assert mw.combine_evidence(weights, beliefs) == pytest.approx(expected, abs=1e-9)
        assert all(Y[similar.row] == similar.label for similar in explanation.similar)
        assert explanation.predicted in explanation.to_text("zh")


def test_rule_table_counts_match_the_training_rows():
    rules = (
        BeliefRuleClassifier(method="odds")
        .fit(X_INCOMPLETE, Y)
        .tabulate_rules()
        .fillna({"low": -np.inf, "high": np.inf})
    )
    assert len(rules) == 20
    for rule in rules.to_dict("records"):
        in_range = X_INCOMPLETE[rule["feature"]].between(rule["low"], rule["high"], inclusive="right")
        assert [rule[f"count_{name}"] for name in np.unique(Y)] == [in_range[name == Y].sum() for name in np.unique(Y)]
        assert rule["odds"] == pytest.approx(rule[f"belief_{rule['favours']}"] / rule[f"belief_{rule['over']}"])


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_text_has_every_rule_of_the_table(model, lang):
    rules = model.tabulate_rules(lang)
    assert [line.strip() for line in model.format_rules(lang).splitlines() if line[:1] == " "] == rules["rule"].tolist()
    assert rules["kind"].value_counts()["chain"] == sum(len(layer.support) for layer in model.chain_.layers)
    assert contains_message(rules["rule"].iloc[-1], "rules.above", lang=lang, name="sepal width", value="3.5")


def test_close_bounds_are_printed_with_enough_digits():
    rules = BeliefRuleClassifier(method="odds").fit(1000 + X[["petal length"]] / 100, Y).tabulate_rules()
    assert contains_message(rules["rule"][1], "rules.band_between", low="1000.01", high="1000.03")


def test_expert_rule_is_combined_only_where_its_conditions_hold():
    rule = {"when": {1: {"above": 3.0}, "petal width": {"below": 2}}, "then": {"large": 1}, "weight": 3}
    rows = X.iloc[[0, 0, 0]].assign(**{"sepal width": [3.5, 3.0, np.nan]})
    plain = BeliefRuleClassifier().fit(X, Y)
    beliefs = BeliefRuleClassifier(expert_rules=[rule]).fit(X, Y).predict_beliefs(rows)
    assert beliefs[1:] == pytest.approx(plain.predict_beliefs(rows)[1:])
    fitted = [[piece.beliefs[name] for name in plain.classes_] for piece in plain.explain(rows)[0].evidence]
    assert beliefs[0] == pytest.approx(mw.combine_evidence([0.5, 0.5, 3], [*fitted, [1, 0, 0]]))


def test_column_without_training_values_serves_only_expert_rules():
    rule = {"when": {"scent": {"above": 0}}, "then": {"large": 1}, "weight": 5}
    table = X.assign(scent=np.nan)[["scent", *X]]
    fitted = BeliefRuleClassifier(expert_rules=[rule]).fit(table, Y)
    assert fitted.predict_beliefs(table) == pytest.approx(BeliefRuleClassifier().fit(X, Y).predict_beliefs(X))
    assert fitted.predict(table[:1].assign(scent=1)).tolist() == ["large"]
    assert fitted.feature_importances_[0] == 0


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"when": {"sepal widht": {"above": 1}}}, "rule_library.unknown_column"),
        ({"when": {4: {"above": 1}}}, "rule_library.unknown_column"),
        ({"when": {1: {"above": 1}, "sepal width": {"below": 4}}}, "rule_library.unknown_column"),
        ({"when": {1: {"over": 1}}}, "rule_library.rule_field"),
        ({"when": {1: {"above": np.nan}}}, "rule_library.rule_field"),
        ({"when": {1: {"above": 3, "below": 2}}}, "error.knowledge_range"),
        ({"when": "sepal width > 3"}, "rule_library.rule_form"),
        ({"then": {"huge": 1}}, "rule_library.unknown_class"),
        ({"then": {"small": 80}}, "error.knowledge_beliefs"),
        ({"weight": 0}, "error.knowledge_weight"),
        ({"wieght": 2}, "rule_library.rule_field"),
    ],
)
def test_invalid_expert_rule_is_rejected(changes, code):
    assert get_error_code(BeliefRuleClassifier(expert_rules=[EXPERT_RULE | changes]).fit, X, Y) == code


def test_references_can_be_fixed_for_one_named_column():
    rules = BeliefRuleClassifier(references={"petal width": [0, 1, 2]}, method="odds").fit(X, Y).tabulate_rules()
    assert rules.loc[rules["feature"] == "petal width", "high"].dropna().tolist() == [0.5, 1.5]


def test_groups_keep_replicates_from_inflating_attribute_weights():
    rng = np.random.default_rng(0)
    values = rng.random((30, 3)).repeat(3, axis=0)
    groups = np.arange(30).repeat(3)
    grouped, ungrouped = (BeliefRuleClassifier().fit(values, groups % 2, argument) for argument in (groups, None))
    assert grouped.sample_rules_.attribute_weights.sum() < 0.7 * ungrouped.sample_rules_.attribute_weights.sum()


def test_failed_refit_leaves_the_classifier_unfitted():
    fitted = BeliefRuleClassifier().fit(X, Y)
    assert get_error_code(fitted.fit, np.full((150, 2), np.nan), Y) == "rule_library.no_values"
    with pytest.raises(NotFittedError):
        fitted.predict([[1, 2]])


def test_saved_model_has_the_same_predictions_and_rules(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = BeliefRuleClassifier.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict_proba(X_INCOMPLETE), model.predict_proba(X_INCOMPLETE))
    assert loaded.method == model.method
    assert loaded.format_rules() == model.format_rules()
    assert loaded.explain(X_INCOMPLETE[:3]) == model.explain(X_INCOMPLETE[:3])
    assert get_error_code(loaded.predict, X[X.columns[::-1]]) == "python.unusable"


@pytest.mark.parametrize("labels", [[2, 10], [False, True], [1.0, 2.0], ["2", "10"], ["甲", "乙"]], ids=ascii)
def test_loaded_model_keeps_label_types_and_parameters(labels, tmp_path):
    values = X.to_numpy()[50:]
    y = np.repeat(labels, 50)
    rules = [{"when": {0: {"below": 5.5}}, "then": {labels[1]: 0.5}}]
    fitted = BeliefRuleClassifier({2: [3, 5, 7]}, 0.3, expert_rules=rules).fit(values, y)
    fitted.save(tmp_path / "model.json")
    loaded = BeliefRuleClassifier.load(tmp_path / "model.json")
    assert loaded.classes_.dtype == y.dtype
    assert np.array_equal(loaded.predict(values), fitted.predict(values))
    assert np.array_equal(clone(loaded).fit(values, y).predict_proba(values), fitted.predict_proba(values))


def test_format_1_opens():
    loaded = BeliefRuleClassifier.load(FIXTURES / "belief_rule_classifier_format_1.json")
    rows = pd.DataFrame({"length": [1.0, 9.0, np.nan], "width": [2.0, np.nan, 6.5]})
    assert loaded.predict(rows).tolist() == ["short", "long", "long"]
    assert loaded.predict_beliefs(rows)[:, 0] == pytest.approx([0.013136, 0.556293, 0.731042], abs=1e-6)
    assert loaded.references == {"length": (0, 5, 10)}
    assert loaded.expert_rules[0]["note"] == "wide"


@pytest.mark.parametrize(
    "changes", [{"feature_columns": [0, 2]}, {"column_names": ["a", "b"]}, {"labels": [1, "long"]}], ids=str
)
def test_inconsistent_model_file_is_rejected(changes, tmp_path):
    document = json.loads((FIXTURES / "belief_rule_classifier_format_1.json").read_bytes())
    document["model"] |= changes
    document["checksum"] = hashlib.sha256(json.dumps(document["model"], sort_keys=True).encode()).hexdigest()
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert get_error_code(BeliefRuleClassifier.load, tmp_path / "model.json") == "error.model_damaged"


def test_source_model_file_is_rejected():
    assert get_error_code(BeliefRuleClassifier.load, FIXTURES / "source_model_format_4.json") == "error.model_kind"


@pytest.mark.parametrize("name", ["source_model_format_1", "source_model_format_4", "paper_model_format_1"])
def test_source_classifier_lists_its_rules(name):
    classifier = mw.SourceClassifier.load(FIXTURES / f"{name}.json")
    rules = classifier.tabulate_rules().query("kind == 'chain'")
    stored_beliefs = np.vstack([layer.rules.beliefs for layer in classifier.rules_.chain.layers])
    assert np.array_equal(rules[[f"belief_{source}" for source in classifier.rules_.sources]], stored_beliefs)
    assert rules["rule"].iloc[-1] in classifier.format_rules()


def test_rule_denominators_count_only_the_rows_with_a_value():
    table = pd.DataFrame({"x": np.arange(20.0)})
    table.loc[2:9, "x"] = np.nan
    text = BeliefRuleClassifier(method="odds").fit(table, ["low"] * 10 + ["high"] * 10).format_rules()
    assert "/10 against 0/2)" in text
    assert "(2/2 against 0/10)" in text


def test_similar_rows_are_named_by_the_training_index():
    table = pd.DataFrame({"x": np.arange(20.0)}, index=range(119, 99, -1))
    labels = ["low"] * 10 + ["high"] * 10
    [explanation] = BeliefRuleClassifier().fit(table, labels).explain(table.loc[[117]])
    assert (explanation.similar[0].row, explanation.similar[0].index) == (2, 117)
    assert "117 (low)" in explanation.to_text()
    [explanation] = BeliefRuleClassifier().fit(table.to_numpy(), labels).explain([[2.0]])
    assert contains_message(explanation.to_text(), "rule_library.similar_positions")
