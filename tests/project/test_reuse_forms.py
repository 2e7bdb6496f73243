"""A stored entry is unchanged by its own form, and an edited treatment loses only the labels that no longer hold."""

from dataclasses import replace

import pytest

from minewater.core.analytes import HYDRAULIC_KEYS, PRESENCE, load_analytes
from minewater.core.diagnostics import LANGUAGES, InputError, Translator
from minewater.core.storage import Upload
from minewater.project import reuse_edits
from minewater.project.reuse_config import ReuseConfig
from minewater.project.reuse_forms import (
    RemovalRow,
    ResultRow,
    format_percentage,
    format_step,
    format_value,
    parse_demand,
    parse_step,
    parse_stream,
)
from minewater.project.snapshot import ProjectSnapshot
from minewater.quality.permit_form import PermitFormRow
from minewater.report.views.plan_treatments import export_treatment_table

SNAPSHOT = ProjectSnapshot("our.mine")
BUNDLED = reuse_edits.list_treatments(ReuseConfig())


def submit_step(step, language, extra_rows=(), **fields):
    """Return the change that submitting the form of `step` with `fields` makes."""
    rows = [
        RemovalRow(
            Translator(language).format_analyte(key), format_percentage(value), format_value(step.floors.get(key))
        )
        for key, value in step.removals.items()
    ]
    parsed = parse_step(replace(format_step(step, language), **fields), [*rows, *extra_rows])
    return reuse_edits.save_treatment(SNAPSHOT, parsed, language, step.name)


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_suggested_analyte_name_is_read_as_that_analyte(language):
    translator = Translator(language)
    for key, analyte in load_analytes().items():
        if analyte.unit != PRESENCE and key not in HYDRAULIC_KEYS:
            name = translator.format_analyte(key)
            assert parse_stream("S", "1", "m³/h", "", False, [ResultRow(name, "2")]).results == {key: "2"}
            row = PermitFormRow(name, "", "2", translator.format_unit(key))
            assert parse_demand("U", "1", "m³/h", (), [row]).maxima == {key: 2}


@pytest.mark.parametrize("language", LANGUAGES)
def test_unchanged_form_changes_nothing(language):
    assert [step.name for step in BUNDLED if not step.steps and submit_step(step, language).config] == []


def test_labels_follow_the_edited_values():
    def edit_osmosis(*extra_rows, **fields):
        change = submit_step(reuse_edits.get_entry(BUNDLED, "RO"), "zh", extra_rows, **fields)
        step = reuse_edits.get_entry(change.config.reuse.treatments, "RO")
        return step.is_typical, step.has_relative_cost, bool(step.sources)

    assert edit_osmosis(cost="3.8元/吨") == (True, False, True)
    assert edit_osmosis(RemovalRow("COD", "50", "")) == (False, True, False)


def test_renamed_step_stays_in_its_trains_and_as_a_pretreatment():
    treatments = submit_step(
        reuse_edits.get_entry(BUNDLED, "filtration"), "en", name="sand filter"
    ).config.reuse.treatments
    assert reuse_edits.get_entry(treatments, "RO").pretreatment == "sand filter"
    assert reuse_edits.get_entry(treatments, "sand filter + acid dosing").steps == ("sand filter", "acid dosing")


def test_pretreatment_is_not_removed():
    with pytest.raises(InputError) as error:
        reuse_edits.remove_treatment(SNAPSHOT, "filtration", "en")
    assert error.value.finding.code == "reuse_form.is_pretreatment"


def test_downloaded_table_is_loaded_with_the_same_values():
    edited = submit_step(reuse_edits.get_entry(BUNDLED, "RO"), "zh", cost="3.8", max_ph="9").config.reuse.treatments
    content = export_treatment_table(Translator("zh"), "xlsx", [entry.to_treatment() for entry in edited])
    loaded = reuse_edits.import_treatments(SNAPSHOT, Upload("table.xlsx", content)).config.reuse.treatments
    for field in (
        "cost",
        "recovery",
        "removals",
        "floors",
        "feed_ph",
        "product_ph",
        "allows_bypass",
        "balances_sodium",
    ):
        assert [getattr(entry, field) for entry in loaded] == [getattr(entry, field) for entry in edited], field
