"""The user's knowledge file: hazardous sources, label corrections, reference values, rules and hazard indicators."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import isfinite

from minewater.brb.expert_rules import ExpertRule
from minewater.chemistry.features import DERIVED_FEATURES
from minewater.core.analytes import PERCENT, UNSPECIFIED_BASIS, get_analyte
from minewater.core.diagnostics import InputError
from minewater.core.schema import stored_record
from minewater.core.storage import File, FileFormat, load_file, parse_toml
from minewater.identification.uncertainty.hazard_indicators import HazardIndicator
from minewater.io.parsing.headings import parse_heading
from minewater.io.parsing.normalization import make_label_key
from minewater.io.parsing.units import get_canonical_unit, get_conversion

KNOWLEDGE_FILE_KIND = FileFormat("minewater knowledge")
MIN_REFERENCES = 2
MAX_REFERENCES = 12


@stored_record(indicator_overrides="signs")
@dataclass(frozen=True)
class Knowledge:
    """The content of a knowledge file. If `hazardous` is None, hazardous sources are inferred from their names."""

    hazardous: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    merge: dict[str, tuple[str, ...]] = field(default_factory=dict)
    references: dict[str, tuple[float, ...]] = field(default_factory=dict)
    rules: tuple[ExpertRule, ...] = ()
    indicator_overrides: dict[str, HazardIndicator] = field(default_factory=dict)

    def map_labels(self, labels: Iterable[str]) -> dict[str, str]:
        """Return the source name for each of `labels`: itself, its merged name, or "" if it is ignored."""
        names = {label: label for label in labels}
        for merged_name, members in self.merge.items():
            names |= {label: merged_name for label in names if make_label_key(label) == make_label_key(merged_name)}
            names |= dict.fromkeys(resolve_source_names(list(names), members, f"merge.{merged_name}"), merged_name)
        ignored = resolve_source_names([*names, *self.merge], self.ignore, "ignore")
        return {label: "" if {label, name} & set(ignored) else name for label, name in names.items()}

    def resolve_sources(self, sources: Sequence[str]) -> Knowledge:
        """Return a copy whose rules use the spelling of `sources`. An unknown source raises `InputError`."""
        rules = []
        for number, rule in enumerate(self.rules, 1):
            names = resolve_source_names(sources, rule.then, f"rules[{number}].then")
            rules.append(replace(rule, then=dict(zip(names, rule.then.values(), strict=True))))
        return replace(self, rules=tuple(rules))


def load_knowledge(file: File | None, hazardous: Sequence[str] | None) -> Knowledge:
    """Return the knowledge in `file`, if any, with the `hazardous` sources added. An empty list flags none."""
    knowledge = read_knowledge(file) if file else Knowledge()
    if hazardous is None:
        return knowledge
    if knowledge.hazardous and not hazardous:
        raise InputError("error.hazardous_and_none", sources=list(knowledge.hazardous))
    return replace(knowledge, hazardous=(*(knowledge.hazardous or ()), *hazardous))


def read_knowledge(file: File) -> Knowledge:
    """Return the validated content of `file`, with feature keys and units normalised."""
    upload = load_file(file)
    knowledge = parse_toml(upload, KNOWLEDGE_FILE_KIND, Knowledge)

    def require_valid(condition: object, key: str, code: str) -> None:
        if not condition:
            raise InputError(f"error.knowledge_{code}", file=upload.name, key=key)

    def reject_negative(name: str, value: float, key: str) -> None:
        feature = _parse_feature_key(name)
        if value < 0 and (feature in DERIVED_FEATURES or not get_analyte(feature).is_signed):
            raise InputError("error.negative", file=upload.name, key=key)

    def resolve_feature_keys(table: Mapping[str, object], key: str) -> list[str]:
        keys = [_parse_feature_key(name) for name in table]
        for name, feature_key in zip(table, keys, strict=True):
            require_valid(feature_key and keys.count(feature_key) == 1, f"{key}.{name}", "feature")
        return keys

    members = [make_label_key(label) for labels in knowledge.merge.values() for label in set(labels)]
    for name, labels in knowledge.merge.items():
        # In TOML, a top-level key written at the end of the file belongs to the last table.
        require_valid(name not in ("hazardous", "ignore"), name, "misplaced")
        member_keys = [make_label_key(label) for label in set(labels)]
        require_valid(
            all(members.count(key) == member_keys.count(key) for key in member_keys), f"merge.{name}", "twice"
        )
    for name, values in knowledge.references.items():
        is_increasing = all(lower < higher for lower, higher in pairwise(values)) and all(map(isfinite, values))
        require_valid(MIN_REFERENCES <= len(values) <= MAX_REFERENCES and is_increasing, f"references.{name}", "rising")
        reject_negative(name, values[0], f"references.{name}")
    rules = []
    for number, rule in enumerate(knowledge.rules, 1):
        key = f"rules[{number}]"
        if invalid := rule.find_invalid_field():
            field_path, code = invalid
            require_valid(False, f"{key}.{field_path}", code)
        for name, interval in rule.when.items():
            reject_negative(name, min(interval.above or 0, interval.below or 0), f"{key}.when.{name}")
        rules.append(
            replace(
                rule, when=dict(zip(resolve_feature_keys(rule.when, f"{key}.when"), rule.when.values(), strict=True))
            )
        )
    references = dict(
        zip(resolve_feature_keys(knowledge.references, "references"), knowledge.references.values(), strict=True)
    )
    indicators = {}
    for name, raw_indicator in knowledge.indicator_overrides.items():
        key, indicator = _normalize_indicator(name, raw_indicator)
        require_valid(key and key not in indicators and indicator.is_valid_for(key), f"signs.{name}", "sign")
        if min(indicator.above or 0, indicator.below or 0) < 0 and not get_analyte(key).is_signed:
            raise InputError("error.negative", file=upload.name, key=f"signs.{name}")
        indicators[key] = indicator
    return replace(knowledge, references=references, rules=tuple(rules), indicator_overrides=indicators)


def _normalize_indicator(name: str, indicator: HazardIndicator) -> tuple[str, HazardIndicator]:
    """Return the analyte key for `name` ("" if invalid), and `indicator` in that analyte's canonical unit and basis."""
    heading = parse_heading(name)
    matched_analyte = heading.analyte
    basis = heading.basis or heading.implied_basis
    if matched_analyte is None or matched_analyte.key == "Na+K" or basis == UNSPECIFIED_BASIS:
        return "", indicator
    unit = heading.unit or get_canonical_unit(matched_analyte)
    scale = get_conversion(matched_analyte, unit, basis) if unit else (1.0, 0.0)
    if scale is None or (unit and unit.family == "percent"):
        return "", indicator
    factor, offset = scale
    above, below = (
        None if threshold is None else threshold * factor + offset for threshold in (indicator.above, indicator.below)
    )
    return matched_analyte.key, replace(indicator, above=above, below=below)


def _parse_feature_key(name: str) -> str:
    """Return the feature key for `name`, or "" if it is unknown or states a unit or basis other than the feature's."""
    if name in DERIVED_FEATURES:
        return name
    heading = parse_heading(name)
    matched_analyte = heading.analyte
    unit = heading.unit
    if matched_analyte is None or (heading.basis or heading.implied_basis) != matched_analyte.basis:
        return ""
    if unit and unit.family == "percent":
        return f"{matched_analyte.key} {PERCENT}" if f"{matched_analyte.key} {PERCENT}" in DERIVED_FEATURES else ""
    return matched_analyte.key if unit in (None, parse_heading(matched_analyte.unit).unit) else ""


def resolve_source_names(sources: Sequence[str], names: Iterable[str], key: str) -> list[str]:
    """Return each of `names` as spelled in `sources`. An unknown name raises an `InputError` that cites `key`."""
    source_by_key = {make_label_key(name): name for name in sources}
    for name in names:
        if make_label_key(name) not in source_by_key:
            raise InputError("error.knowledge_source", key=key, name=name, sources=sorted(set(sources) - {""}))
    return [source_by_key[make_label_key(name)] for name in names]
