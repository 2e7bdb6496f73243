"""The note that says how a sample's location was used."""

from types import SimpleNamespace

import numpy as np
import pytest
from stub_models import build_samples

from minewater import Finding
from minewater.identification.classification import describe_location_use
from minewater.identification.spatial import AreaAntecedent, CoordinateAntecedent

MINE = AreaAntecedent(("mine",), 0.5, ("east", "west"))
DISTRICT = AreaAntecedent(("mine", "district"), 0.5, ("east/north",))
PANEL = AreaAntecedent(("mine", "district", "panel"), 0.5, ("east/north/a",))
COORDINATES = CoordinateAntecedent(("x", "y"), 3.0, np.array([[10.0, 50.0]]), 1.0, 1.0)


def list_notes(antecedents, **particulars):
    return describe_location_use(
        SimpleNamespace(location_antecedents=antecedents), build_samples(particulars=particulars)
    )


@pytest.mark.parametrize(
    ("antecedent", "location", "kind"),
    [
        (MINE, {"mine": "east"}, "role.mine"),
        (DISTRICT, {"mine": "east", "district": "north"}, "role.district"),
        (PANEL, {"mine": "east", "district": "north", "panel": "a"}, "role.panel"),
    ],
    ids=["mine", "district", "panel"],
)
def test_note_names_the_smallest_area_and_whether_it_is_known_new_or_missing(antecedent, location, kind):
    notes = list_notes([antecedent], **{role: [name, "other", ""] for role, name in location.items()})
    assert notes == [
        Finding("place.used", {"kinds": [Finding(kind)]}),
        Finding("place.new", {"kinds": [Finding(kind)], "hint": ""}),
        Finding("place.not_given", {"kinds": [Finding(kind)]}),
    ]


def test_hint_of_a_new_location_is_about_that_sample():
    notes = list_notes([MINE, COORDINATES], x=["10", "50", "90"], y=["50", "10", "90"])
    assert [note.values["kinds"] for note in notes] == [[Finding("place.pair_y")]] * 3
    assert [note.values.get("hint") for note in notes] == [None, Finding("place.like_swap"), ""]


@pytest.mark.parametrize(
    ("antecedents", "code"),
    [([], "place.not_in_model"), ([AreaAntecedent(("mine",), 0.0, ("east",))], "place.tells_nothing")],
    ids=["no-location", "zero-weight"],
)
def test_unused_location_is_reported_only_where_it_was_given(antecedents, code):
    assert list_notes(antecedents, mine=["east", ""], panel=["", ""], remark=["", "wet"]) == [Finding(code), None]
