"""Which actions a verdict gets when its site has a hazard alarm."""

from types import SimpleNamespace

from minewater.identification.classification import Hazard
from minewater.identification.response_actions import ResponseActions, select_recommendations

ACTIONS = ResponseActions(indicated=("withdraw",), possible=("probe",), unlikely=("observe",))


def list_triggers(levels, alarm_sources, is_gauge=False, unclassified=()):
    hazards = {name: Hazard(level, 1) for name, level in levels.items()}
    verdict = SimpleNamespace(hazards=hazards, is_gauge=is_gauge, unclassified=unclassified, signs=(), no_verdict=())
    return [(one.trigger, one.sources) for one in select_recommendations(ACTIONS, verdict, alarm_sources)]


def test_alarmed_aquifer_that_the_ledger_lacks_gets_the_actions_of_an_indicated_source():
    assert list_triggers({"Goaf": "indicated", "Ordovician": "unlikely"}, ["Goaf", "Cambrian"]) == [
        ("indicated", ("Goaf", "Cambrian")),
        ("unlikely", ("Ordovician",)),
    ]


def test_hydraulic_reading_gets_only_the_actions_of_its_alarm():
    levels = {"Ordovician": "indicated", "Goaf": "possible"}
    assert list_triggers(levels, ["Ordovician"], True, ("LK",)) == [("indicated", ("Ordovician",))]
    assert list_triggers({"Goaf": "possible"}, [], True) == []
