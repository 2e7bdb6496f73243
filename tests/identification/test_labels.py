from dataclasses import replace

import pytest
from stub_models import build_samples, build_texts

from minewater import Finding, InputError
from minewater.core.storage import Upload
from minewater.identification.knowledge import Knowledge
from minewater.identification.labels import HazardFlags, apply_label_mapping, flag_hazardous_sources, is_hazardous_label
from minewater.io.parsing.misspellings import Misspelling
from minewater.jobs.identify import collect_ledger_notes, open_ledger, wrap_loaded_model

HAZARDOUS_SOURCES = ("Goaf water", "Ordovician limestone")


def make_knowledge_file(text):
    return Upload("mine.toml", text.encode())


@pytest.mark.parametrize(
    "label",
    [
        "Goaf",
        "GOAF WATER",
        "gob water",
        "Old workings",
        "old-working water",
        "abandoned mine",
        "L2+Ordovician limestone",
        "Cambrian",
        "Ordovician limestone and sandstone",
        "老空水",
        "老窑积水",
        "采空区水",
        "奥灰",
        "寒灰水",
        "奥陶系灰岩水",
        "寒武系",
        "∈",
        "O2f",
        "老 空 水",
        "寒 灰",
        "小窑水",
        "老窿水",
        "O灰",
        "峰峰组灰岩水",
        "马家沟灰岩水",
        "Ｏ２",
    ],
)
def test_hazardous_labels_are_recognized(label):
    assert is_hazardous_label(label)


@pytest.mark.parametrize(
    "label",
    [
        "Taiyuan limestone",
        "Limestone",
        "太灰水",
        "砂岩水",
        "Gobi gravel",
        "Ordovician shale",
        "寒武系砂岩",
        "Precambrian gneiss",
        "前寒武系",
        "non-goaf",
        "非老空水",
        "L2",
        "CO2 spring",
        "No2 seam",
    ],
)
def test_other_labels_are_not_hazardous(label):
    assert not is_hazardous_label(label)


def test_explicit_hazard_list_overrides_name_matching_and_is_reported(ledger):
    by_name = open_ledger(ledger)
    assert by_name.hazard_flags.sources == HAZARDOUS_SOURCES
    assert Finding("ledger.hazardous_by_name", {"sources": list(HAZARDOUS_SOURCES)}) in collect_ledger_notes(by_name)
    listed = open_ledger(ledger, hazardous=["goaf water", "Roof sandstone"])
    assert listed.hazard_flags.sources == ("Goaf water", "Roof sandstone")
    assert Finding("ledger.hazardous_unlisted", {"sources": ["Ordovician limestone"]}) in collect_ledger_notes(listed)
    assert open_ledger(ledger, hazardous=HAZARDOUS_SOURCES).hazard_flags.list_notes() == []


def test_empty_hazard_list_flags_no_source(ledger, training):
    assert open_ledger(ledger, hazardous=[]).hazard_flags.sources == ()
    assert open_ledger(ledger, knowledge=make_knowledge_file("hazardous = []")).hazard_flags.sources == ()
    assert wrap_loaded_model(training.model, []).model.hazardous == ()
    with pytest.raises(InputError) as error:
        open_ledger(ledger, knowledge=make_knowledge_file('hazardous = ["Goaf water"]'), hazardous=[])
    assert error.value.finding.code == "error.hazardous_and_none"


def test_hazard_lists_are_combined(ledger, training):
    combined = open_ledger(
        ledger, knowledge=make_knowledge_file('hazardous = ["Goaf water"]'), hazardous=["Roof sandstone"]
    )
    assert combined.hazard_flags.sources == ("Goaf water", "Roof sandstone")
    listed = wrap_loaded_model(training.model, ["Goaf water"]).model
    assert listed.hazardous == ("Goaf water",)
    assert wrap_loaded_model(listed, []).model.hazardous == ()
    assert wrap_loaded_model(listed, ["Roof sandstone"]).model.hazardous == ("Goaf water", "Roof sandstone")


def test_merged_source_inherits_hazard_flag(ledger):
    merged = make_knowledge_file('[merge]\nKarst = ["Ordovician limestone", "Taiyuan limestone"]')
    assert open_ledger(ledger, knowledge=merged).hazard_flags.sources == ("Goaf water", "Karst")


def test_names_decide_the_flags_until_the_user_lists_the_hazardous_sources():
    sources = ["Sandstone", "LK", "Goaf", "Cambrian"]
    flags = flag_hazardous_sources(sources, Knowledge())
    assert (flags.sources, flags.unclassified) == (("Cambrian", "Goaf"), ("LK",))
    assert flags.list_notes() == [
        Finding("ledger.unclassified", {"sources": ["LK"]}),
        Finding("ledger.hazardous_by_name", {"sources": ["Cambrian", "Goaf"]}),
    ]
    listed = flags.with_listed(["lk"], sources).with_listed(["Goaf"], sources)
    assert (listed.sources, listed.unclassified) == (("Goaf", "LK"), ())
    assert listed.list_notes() == [Finding("ledger.hazardous_unlisted", {"sources": ["Cambrian"]})]
    assert listed.with_listed([], sources).sources == ()
    assert flag_hazardous_sources(["Sandstone"], Knowledge()).list_notes() == []


def test_merged_source_is_hazardous_if_any_label_is_and_non_hazardous_if_all_are():
    merge = {"A": ("Goaf", "Sandstone"), "B": ("Quaternary", "Sandstone"), "C": ("LK", "Sandstone")}
    flags = flag_hazardous_sources(list(merge), Knowledge(merge=merge))
    assert (flags.sources, flags.unclassified) == (("A",), ("C",))


@pytest.mark.parametrize("listed", [None, ("Goaf",)], ids=["inferred", "listed"])
def test_misspelling_of_a_hazardous_source_is_hazardous(listed):
    misspellings = [Misspelling("Gaof", 1, ("Goaf",)), Misspelling("Snadstone", 1, ("Sandstone",))]
    flags = HazardFlags(listed, ("Goaf",), ("Gaof", "Snadstone")).with_misspellings(misspellings)
    assert (flags.sources, flags.unclassified) == (("Gaof", "Goaf"), ("Snadstone",))
    assert (flags.listed is None) == (listed is None)


def test_label_mapping_renames_merged_labels_and_blanks_ignored_ones():
    samples = replace(build_samples(Cl=[1] * 4), sources=build_texts(["L2", "Goaf", "L8", "Mixed"]))
    mapped = apply_label_mapping(samples, Knowledge(merge={"Taiyuan": ("L2", "L8")}, ignore=("Mixed",)))
    assert mapped.sources.tolist() == ["Taiyuan", "Goaf", "Taiyuan", ""]
