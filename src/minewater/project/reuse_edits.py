"""Plan changes to the inputs of the reuse plan. An entry is identified by its name, which is unique in its list."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from minewater.core.diagnostics import InputError, make_finding
from minewater.core.storage import Upload
from minewater.io.parsing.normalization import make_label_key
from minewater.project.config_edits import get_permit_name
from minewater.project.reuse_config import ReuseConfig, StoredDemand, StoredStream, StoredTreatment
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.reuse.plan_inputs import validate_count
from minewater.reuse.plan_tables import read_treatments
from minewater.reuse.trains import expand_trains, load_typical_treatments

type Entry = StoredStream | StoredDemand | StoredTreatment


def get_entry[T: Entry](entries: Sequence[T], name: str) -> T:
    for entry in entries:
        if entry.name == name:
            return entry
    raise InputError("reuse_form.entry_missing", name=name)


def list_treatments(config: ReuseConfig) -> tuple[StoredTreatment, ...]:
    """Return the project's treatment table, which is the bundled one until it is edited."""
    if config.treatments is None:
        return tuple(map(StoredTreatment.from_treatment, load_typical_treatments()))
    return config.treatments


def save_stream(snapshot: ProjectSnapshot, stream: StoredStream, replaced_name: str = "") -> Change:
    streams = _put_entry("streams", snapshot.config.reuse.streams, stream, replaced_name)
    return _build_change(snapshot, "change.stream_saved", stream.name, streams=streams)


def remove_stream(snapshot: ProjectSnapshot, name: str) -> Change:
    streams = _drop_entry(snapshot.config.reuse.streams, name)
    return _build_change(snapshot, "change.stream_removed", name, streams=streams)


def save_demand(snapshot: ProjectSnapshot, demand: StoredDemand, replaced_name: str = "") -> Change:
    demands = _put_entry("demands", snapshot.config.reuse.demands, demand, replaced_name)
    return _build_change(snapshot, "change.demand_saved", demand.name, demands=demands)


def remove_demand(snapshot: ProjectSnapshot, name: str) -> Change:
    demands = _drop_entry(snapshot.config.reuse.demands, name)
    return _build_change(snapshot, "change.demand_removed", name, demands=demands)


def save_treatment(
    snapshot: ProjectSnapshot, treatment: StoredTreatment, language: str, replaced_name: str = ""
) -> Change:
    """Return the change that adds `treatment`, or replaces `replaced_name` and updates the trains that use it."""
    treatments = list_treatments(snapshot.config.reuse)
    title = format_treatment_title(treatments, treatment, language)
    if replaced_name:
        old = get_entry(treatments, replaced_name)
        treatment = _keep_unchanged_labels(old, treatment)
        if treatment == old:
            return Change(make_finding("change.none"))
        treatments = tuple(_rename_step(other, old, treatment.name) for other in treatments)
    if treatment.steps and any(other.steps == treatment.steps for other in treatments):
        raise InputError("reuse_form.train_exists")
    treatments = _put_entry("treatments", treatments, treatment, replaced_name)
    expand_trains([entry.to_treatment() for entry in treatments])  # rejects an unknown step or a cycle
    return _build_change(snapshot, "change.treatment_saved", title, treatments=treatments)


def remove_treatment(snapshot: ProjectSnapshot, name: str, language: str) -> Change:
    """Return the change that removes a treatment and the trains that contain it. A pretreatment is not removed."""
    treatments = list_treatments(snapshot.config.reuse)
    selected = get_entry(treatments, name)
    removed = [selected, *(other for other in treatments if any(map(selected.has_name, other.steps)))]
    titles = [format_treatment_title(treatments, entry, language) for entry in removed]
    if dependents := [other.get_title(language) for other in treatments if selected.has_name(other.pretreatment)]:
        raise InputError("reuse_form.is_pretreatment", name=titles[0], treatments=dependents)
    kept = tuple(entry for entry in treatments if entry not in removed)
    return _build_change(snapshot, "change.treatment_removed", titles, treatments=kept)


def reset_treatments(snapshot: ProjectSnapshot) -> Change:
    return _build_change(snapshot, "change.treatments_reset", treatments=None)


def import_treatments(snapshot: ProjectSnapshot, upload: Upload) -> Change:
    """Return the change that replaces the table with that in `upload`. Its description has the reader's notes."""
    treatments, notes = read_treatments(upload)
    expand_trains(treatments)
    stored = tuple(map(StoredTreatment.from_treatment, treatments))
    change = _build_change(snapshot, "change.treatments_loaded", upload.name, treatments=stored)
    if notes:
        return replace(
            change, description=make_finding("change.with_notes", description=change.description, notes=notes)
        )
    return change


def find_treatment(treatments: Sequence[StoredTreatment], name: str) -> StoredTreatment | None:
    return next((entry for entry in treatments if entry.has_name(name)), None)


def format_treatment_title(treatments: Sequence[StoredTreatment], treatment: StoredTreatment, language: str) -> str:
    """Return the title of `treatment`. That of a train lists the titles of its steps, which are in `treatments`."""
    steps = [find_treatment(treatments, name) for name in treatment.steps] or [treatment]
    return " + ".join(step.get_title(language) for step in steps if step)


def set_conditions(snapshot: ProjectSnapshot, period: str, discharge: Sequence[str], allows_treatment: bool) -> Change:
    standards = tuple(dict.fromkeys(discharge))
    return _build_change(
        snapshot, "change.plan_conditions", period=period, discharge=standards, allows_treatment=allows_treatment
    )


def _keep_unchanged_labels(old: StoredTreatment, new: StoredTreatment) -> StoredTreatment:
    """Return `new` with the translations and labels of `old`, wherever the values that they describe are unchanged."""
    if new.name in old.titles.values():
        new = replace(new, name=old.name, titles=old.titles)
    has_same_removals = new.removals == old.removals
    if set(new.sources.values()) & set(old.sources.values()):
        # A bundled citation does not support other removals.
        new = replace(new, sources=old.sources if has_same_removals or not old.is_typical else {})
    return replace(
        new,
        is_typical=old.is_typical and has_same_removals,
        has_relative_cost=old.has_relative_cost and new.cost == old.cost,
    )


def _rename_step(treatment: StoredTreatment, old: StoredTreatment, new_name: str) -> StoredTreatment:
    pretreatment, *steps = (
        new_name if old.has_name(name) else name for name in (treatment.pretreatment, *treatment.steps)
    )
    return replace(treatment, name=" + ".join(steps) or treatment.name, pretreatment=pretreatment, steps=tuple(steps))


def _put_entry[T: Entry](kind: str, entries: Sequence[T], entry: T, replaced_name: str) -> tuple[T, ...]:
    """Return `entries` with `entry` in place of `replaced_name` or, if that is blank, appended."""
    index = entries.index(get_entry(entries, replaced_name)) if replaced_name else len(entries)
    for other in (*entries[:index], *entries[index + 1 :]):
        is_same = (
            other.has_name(entry.name)
            if isinstance(other, StoredTreatment)
            else make_label_key(other.name) == make_label_key(entry.name)
        )
        if is_same:
            raise InputError("reuse_form.name_taken", name=entry.name)
    updated = (*entries[:index], entry, *entries[index + 1 :])
    validate_count(kind, len(updated))
    return updated


def _drop_entry[T: Entry](entries: Sequence[T], name: str) -> tuple[T, ...]:
    removed = get_entry(entries, name)
    return tuple(entry for entry in entries if entry is not removed)


def _build_change(snapshot: ProjectSnapshot, code: str, name: str | list[str] = "", **fields: Any) -> Change:
    reuse = replace(snapshot.config.reuse, **fields)
    if missing := reuse.permit_names - set(map(get_permit_name, snapshot.config.permits)):
        raise InputError("reuse_form.entry_missing", name=min(missing))
    description = make_finding(code, name=name) if name else make_finding(code)
    return Change(description, config=replace(snapshot.config, reuse=reuse))
