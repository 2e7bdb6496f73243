import pytest
from helpers import make_samples, read_csv_text

from minewater import InputError
from minewater.brb.explanation.activated_rules import describe_chain_rule
from minewater.core.storage import Upload
from minewater.identification.model import load_model
from minewater.jobs.identify import identify_samples, open_ledger, train_from_ledger, wrap_loaded_model

EXPERT_RULE_TOML = '[[rules]]\nwhen = { pH = { below = 6 } }\nthen = { "goaf water" = 0.8 }\nweight = 2\n'


def train_with_knowledge(ledger, text):
    return train_from_ledger(open_ledger(ledger, knowledge=Upload("mine.toml", text.encode())))


def test_expert_rule_applies_after_save_and_load(ledger):
    training = wrap_loaded_model(
        load_model(Upload("model.json", train_with_knowledge(ledger, EXPERT_RULE_TOML).model.to_json()))
    )
    rows = "".join(
        f"{name},30,100,28,28,125,317,{ph}\n" for name, ph in (("acid", 5.5), ("neutral", 7), ("untested", ""))
    )
    result = identify_samples(read_csv_text("id,Na+K,Ca,Mg,Cl,SO4,HCO3,pH\n" + rows), training)
    assert [result.get_source(row) for row in range(3)] == [
        "Goaf water",
        "Ordovician limestone",
        "Ordovician limestone",
    ]
    expert = result.explanation(0).evidence[-1]
    assert (expert.kind, expert.weight, expert.beliefs["Goaf water"]) == ("expert", pytest.approx(2 / 3), 0.8)
    assert [evidence.kind for evidence in result.explanation(1).evidence] == ["chain", "samples"]


def test_labels_are_merged_and_ignored(ledger):
    text = (
        'hazardous = ["Karst"]\nignore = ["Goaf water"]\n[merge]\nKarst = ["Ordovician limestone", "taiyuan limestone"]'
    )
    training = train_with_knowledge(ledger, text)
    assert (training.model.sources, training.model.hazardous) == (("Karst", "Roof sandstone"), ("Karst",))
    assert identify_samples(make_samples([58, 93, 31, 38, 156, 323]), training).get_source(0) == "Karst"


def test_fixed_reference_values_are_preserved_by_training(ledger):
    rules = train_with_knowledge(ledger, "[references]\nchloride = [10, 50, 250]").model.rules
    conditions = (
        condition
        for layer in rules.chain.layers
        for i in range(len(layer.support))
        for condition in describe_chain_rule(rules, layer, i).conditions
    )
    assert sorted({condition.value for condition in conditions if condition.feature == "Cl"}) == [10, 50, 250]


@pytest.mark.parametrize(
    ("text", "code", "key"),
    [
        ('hazardus = ["Goaf water"]', "error.key_unknown", "hazardus"),
        ('hazardous = ["Gof water"]', "error.knowledge_source", "hazardous"),
        ('ignore = ["nothing"]', "error.knowledge_source", "ignore"),
        ('[merge]\nA = ["Goaf water"]\nB = ["Goaf water"]', "error.knowledge_twice", "merge.A"),
        ("[references]\nSO4 = [5, 1]", "error.knowledge_rising", "references.SO4"),
        ("[references]\npH = [6, 8]", "error.knowledge_input", "references.pH"),
        (EXPERT_RULE_TOML.replace("pH", "Kryptonite"), "error.knowledge_feature", "rules[1].when.Kryptonite"),
        (EXPERT_RULE_TOML.replace("pH", "NO3"), "error.knowledge_feature", "rules[1].when.NO3"),
        (EXPERT_RULE_TOML.replace("below", "under"), "error.key_unknown", "rules[1].when.pH.under"),
        (EXPERT_RULE_TOML.replace("0.8", "1.8"), "error.knowledge_beliefs", "rules[1].then"),
        (EXPERT_RULE_TOML + EXPERT_RULE_TOML.replace("goaf", "sea"), "error.knowledge_source", "rules[2].then"),
        (EXPERT_RULE_TOML.replace("weight = 2", "weight = 0"), "error.knowledge_weight", "rules[1].weight"),
        ("[references]\nSO4 = [-5, 1]", "error.negative", "references.SO4"),
        ('[merge]\nhazardous = ["Goaf water"]', "error.knowledge_misplaced", "hazardous"),
    ],
)
def test_invalid_entry_error_reports_key(ledger, text, code, key):
    with pytest.raises(InputError) as error:
        train_with_knowledge(ledger, text)
    assert (error.value.finding.code, error.value.finding.values["key"]) == (code, key)


def test_wrong_value_type_reports_key_and_expected_type(ledger):
    with pytest.raises(InputError) as error:
        train_with_knowledge(ledger, EXPERT_RULE_TOML.replace("weight = 2", 'weight = "high"'))
    assert error.value.finding.code == "error.key_value"
    values = error.value.finding.values
    assert (values["key"], values["wanted"].code) == ("rules[1].weight", "error.wants_number")


def test_newer_format_is_rejected(ledger):
    with pytest.raises(InputError) as error:
        train_with_knowledge(ledger, "format = 2")
    assert (error.value.finding.code, error.value.finding.values["found"]) == ("error.newer_format", "2")
