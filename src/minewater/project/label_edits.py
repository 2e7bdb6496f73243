"""Plan changes to source labels: merge, rename, drop, and flag as hazardous."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from minewater.brb.expert_rules import ExpertRule
from minewater.core.diagnostics import InputError, make_finding
from minewater.identification.knowledge import Knowledge, resolve_source_names
from minewater.identification.labels import select_misspelt_labels
from minewater.io.parsing.normalization import make_label_key
from minewater.project.config import DROPPED, ProjectConfig
from minewater.project.form_input import parse_field
from minewater.project.snapshot import Change, ProjectSnapshot


def merge_sources(snapshot: ProjectSnapshot, sources: Sequence[str], raw_name: str) -> Change:
    """Return the change that renames `sources` to `raw_name`, merging them with any source of that name.

    With several `sources` and an empty name, the name of the largest is used.
    """
    _require_sources(snapshot, sources)
    name = parse_field("source", raw_name)
    if not name and len(sources) > 1:
        row_counts = Counter(
            snapshot.get_resolved_cells(number).get("source") for number in snapshot.list_numbers("ledger")
        )
        name = max(sources, key=lambda source: row_counts[source])
    if not name:
        raise InputError("mine.needs_source_name")
    others = {make_label_key(source): source for source in snapshot.sources if source not in sources}
    name = others.get(make_label_key(name), name)
    resolved = snapshot.config.resolve_label(name)
    if resolved != name and resolved not in sources:
        raise InputError("mine.label_dropped" if resolved == DROPPED else "mine.name_taken", name=name, source=resolved)
    merged = list(dict.fromkeys([*sources, *(source for source in snapshot.sources if source == name)]))
    config = _rename_sources(snapshot, dict.fromkeys(merged, name))
    if any(source in snapshot.hazard_flags.sources for source in merged):
        # A hazard flag that was inferred from the old name would otherwise be lost.
        config = replace(
            config, hazard_overrides=config.hazard_overrides | _build_overrides(snapshot, [name, *merged], True)
        )
    code = "change.renamed" if len(merged) == 1 else "change.merged"
    return Change(make_finding(code, sources=merged, name=name), config=config)


def drop_sources(snapshot: ProjectSnapshot, sources: Sequence[str]) -> Change:
    _require_sources(snapshot, sources)
    config = _rename_sources(snapshot, dict.fromkeys(sources, DROPPED))
    config = replace(config, hazard_overrides=_propagate_hazard_flags(snapshot, sources))
    return Change(make_finding("change.dropped", sources=list(sources)), config=config)


def reset_label(snapshot: ProjectSnapshot, label: str) -> Change:
    """Return the change that makes a merged, renamed or dropped `label` its own source.

    A hazard flag is preserved. If `label` is the only label of its source, expert rules take its name too.
    """
    config = snapshot.config
    source = config.resolve_label(label)
    members = snapshot.labels_by_source.get(source, [])
    if source != DROPPED and [make_label_key(member) for member in members] == [make_label_key(label)]:
        config = _rename_sources_in_rules(config, {source: members[0]})
    labels = {key: name for key, name in config.labels.items() if key != make_label_key(label)}
    overrides = config.hazard_overrides
    if source != label:
        overrides = _propagate_hazard_flags(snapshot, [source])
    return Change(
        make_finding("change.released", name=label), config=replace(config, labels=labels, hazard_overrides=overrides)
    )


def _propagate_hazard_flags(snapshot: ProjectSnapshot, sources: Sequence[str]) -> dict[str, bool]:
    """Return the overrides with every label of the hazardous `sources` flagged, so that a split loses no flag."""
    overrides = dict(snapshot.config.hazard_overrides)
    for source in sources:
        if source in snapshot.hazard_flags.sources:
            for name in (source, *snapshot.labels_by_source[source]):
                if not snapshot.config.is_hazardous(name):
                    overrides[make_label_key(name)] = True
    return overrides


def _rename_sources(snapshot: ProjectSnapshot, names: Mapping[str, str]) -> ProjectConfig:
    """Return the configuration with sources renamed by `names`, including in expert rules and future imports."""
    config = snapshot.config
    labels = {key: names.get(source, source) for key, source in config.labels.items()}
    for source, name in names.items():
        labels |= {make_label_key(label): name for label in (source, *snapshot.labels_by_source[source])}
    labels |= {make_label_key(name): name for name in names.values() if name != DROPPED}
    return replace(_rename_sources_in_rules(config, names), labels=labels)


def _rename_sources_in_rules(config: ProjectConfig, names: Mapping[str, str]) -> ProjectConfig:
    knowledge = replace(config.knowledge, rules=_rename_rule_sources(config.knowledge.rules, names))
    return replace(config, knowledge=knowledge, rules=_rename_rule_sources(config.rules, names))


def _rename_rule_sources(rules: Sequence[ExpertRule], names: Mapping[str, str]) -> tuple[ExpertRule, ...]:
    renamed = []
    for rule in rules:
        beliefs: dict[str, float] = {}
        for source, belief in rule.then.items():
            name = names.get(source) or source
            beliefs[name] = beliefs.get(name, 0) + belief
        renamed.append(replace(rule, then=beliefs))
    return tuple(renamed)


def _require_sources(snapshot: ProjectSnapshot, sources: Sequence[str]) -> None:
    if not sources:
        raise InputError("mine.pick_sources")
    if absent := [source for source in sources if source not in snapshot.sources]:
        raise InputError("mine.source_moved", name=absent[0])


def set_hazard_flag(snapshot: ProjectSnapshot, source: str, hazardous: bool) -> Change:
    if snapshot.list_numbers("ledger"):
        _require_sources(snapshot, [source])
    config = replace(
        snapshot.config,
        hazard_overrides=snapshot.config.hazard_overrides | _build_overrides(snapshot, [source], hazardous),
    )
    return Change(make_finding("change.hazardous" if hazardous else "change.not_hazardous", name=source), config=config)


def mark_not_hazardous(snapshot: ProjectSnapshot, sources: Sequence[str]) -> Change:
    """Return the change that classifies `sources` as not hazardous."""
    if snapshot.list_numbers("ledger"):
        _require_sources(snapshot, sources)
    # An existing override wins, as another tab may have set it since the form was rendered.
    config = replace(
        snapshot.config, hazard_overrides=_build_overrides(snapshot, sources, False) | snapshot.config.hazard_overrides
    )
    return Change(make_finding("change.ordinary", sources=list(sources)), config=config)


def _build_overrides(snapshot: ProjectSnapshot, sources: Sequence[str], hazardous: bool) -> dict[str, bool]:
    if hazardous:
        sources = [*sources, *select_misspelt_labels(snapshot.misspellings, sources)]
    return {
        make_label_key(label): hazardous
        for source in sources
        for label in (source, *snapshot.labels_by_source.get(source, ()))
    }


def apply_hazard_list(snapshot: ProjectSnapshot, names: Sequence[str] | None) -> ProjectConfig:
    """Return the configuration with `names` flagged as hazardous.

    As for a spreadsheet, the first list replaces the flags inferred from source names, and a later list adds to it. An
    empty list clears all flags, and None changes nothing.
    """
    if names is None:
        return snapshot.config
    hazardous = resolve_source_names(snapshot.sources, names, "hazardous")
    overrides = snapshot.config.hazard_overrides
    overrides = overrides | _build_overrides(
        snapshot, snapshot.hazard_flags.unclassified if overrides and names else snapshot.sources, False
    )
    return replace(snapshot.config, hazard_overrides=overrides | _build_overrides(snapshot, hazardous, True))


def apply_knowledge(snapshot: ProjectSnapshot, knowledge: Knowledge) -> ProjectConfig:
    """Return the configuration with `knowledge` applied.

    Its merges and hazard flags are added. Its rules, reference values and hazard indicators replace an earlier file's.
    """
    names = knowledge.map_labels([*snapshot.canonical_labels.values(), *snapshot.sources])
    labels = {make_label_key(label): name for label, name in names.items() if label and name != label}
    # Labels that were merged into a source are renamed with it.
    earlier = {key: names.get(source, source) for key, source in snapshot.config.labels.items()}
    labels |= {
        make_label_key(name): name for name in labels.values() if name != DROPPED and make_label_key(name) not in labels
    }
    config = replace(snapshot.config, labels=earlier | labels, rules=_rename_rule_sources(snapshot.config.rules, names))
    remapped = [source for label, source in snapshot.source_by_label.items() if config.resolve_label(label) != source]
    config = replace(config, hazard_overrides=_propagate_hazard_flags(snapshot, remapped))
    snapshot = replace(snapshot, config=config)
    rules = knowledge.resolve_sources(snapshot.sources).rules
    stored_knowledge = Knowledge(
        references=knowledge.references, rules=rules, indicator_overrides=knowledge.indicator_overrides
    )
    return replace(apply_hazard_list(snapshot, knowledge.hazardous), knowledge=stored_knowledge)
