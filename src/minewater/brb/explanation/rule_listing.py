"""List a classifier's chain rules and expert rules, as text and as table records."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from minewater.brb.expert_rules import ExpertRule
from minewater.brb.explanation.activated_rules import ChainRule, describe_chain_rule
from minewater.brb.explanation.rule_summary import RuleSummary
from minewater.brb.fitted_rules import FittedRules
from minewater.core.diagnostics import Translator, format_number

if TYPE_CHECKING:
    import pandas as pd

MIN_DIGITS = 3
MAX_DIGITS = 15
EXPERT_DIGITS = 6
MIN_LISTED_BELIEF = 0.005
NUMERIC_LABEL = re.compile(r"-?[\d.]+")
# Maps a feature key to its display name and its unit.
FeatureDescriber = Callable[[str], tuple[str, str]]


def format_expert_rule(rule: ExpertRule, translator: Translator, describe_feature: FeatureDescriber) -> str:
    conditions = []
    for key, bounds in rule.when.items():
        name, unit = describe_feature(key)
        for side, value in (("above", bounds.above), ("below", bounds.below)):
            if value is not None:
                conditions.append(
                    translator(f"rules.{side}", name=name, value=_format_value(value, EXPERT_DIGITS, unit))
                )
    consequent = translator.join_items(f"{name} {belief:g}" for name, belief in rule.then.items())
    return translator.join_sentences(
        translator("rules.expert", when=translator("rules.and").join(conditions), then=consequent, weight=rule.weight),
        rule.note,
    )


def format_class(name: str, translator: Translator) -> str:
    """Return the class `name` for a sentence, in which a bare numeric label would read as a value."""
    return translator("rule_library.numbered_class", name=name) if NUMERIC_LABEL.fullmatch(name) else name


def format_table_expert_rule(rule: ExpertRule, translator: Translator, units: Mapping[str, str]) -> str:
    """Return `rule` as text, with each feature's key as its name. `units` maps a key to its unit, if it has one."""
    then = {format_class(name, translator): belief for name, belief in rule.then.items()}
    return format_expert_rule(replace(rule, then=then), translator, lambda key: (key, units.get(key, "")))


def format_beliefs(beliefs: Mapping[str, float], translator: Translator) -> str:
    """Return the classes that have a non-negligible belief, with their beliefs, highest first."""
    ranked = sorted(beliefs.items(), key=lambda item: -item[1])
    return translator.join_items(
        f"{format_class(name, translator)} {belief:.2f}" for name, belief in ranked if belief >= MIN_LISTED_BELIEF
    )


def list_rule_records(
    rules: FittedRules, summaries: Sequence[RuleSummary], translator: Translator
) -> list[dict[str, Any]]:
    """Return one record for each chain rule, then for each expert rule. `summaries` are those of an odds chain."""
    records = []
    for depth, layer in enumerate(rules.chain.layers, 1):
        chain_rules = [describe_chain_rule(rules, layer, index) for index in range(len(layer.support))]
        layer_summaries = [summary for summary in summaries if summary.layer == depth]
        if layer_summaries:
            digits = _count_distinguishing_digits([[summary.high] for summary in layer_summaries[:-1]])
            parts = [_describe_odds_rule(summary, digits, translator) for summary in layer_summaries]
        else:
            digits = _count_distinguishing_digits([[item.value for item in rule.conditions] for rule in chain_rules])
            parts = [_describe_grid_rule(rule, digits, translator) for rule in chain_rules]
        for rule, part in zip(chain_rules, parts, strict=True):
            common = {
                "weight": rule.rule_weight,
                "support": rule.support,
                **_build_class_columns("belief", rule.beliefs),
            }
            records.append({"kind": "chain", "layer": depth, **part, **common})
    for expert_rule in rules.expert_rules:
        text = format_table_expert_rule(
            expert_rule, translator, {feature.key: feature.unit for feature in rules.features}
        )
        beliefs = dict.fromkeys(rules.class_names, 0.0) | expert_rule.then
        common = {"weight": expert_rule.weight, **_build_class_columns("belief", beliefs)}
        records.append({"kind": "expert", "layer": None, "rule": text, **common})
    return records


def format_rule_listing(rules: FittedRules, summaries: Sequence[RuleSummary], translator: Translator) -> str:
    """Return every rule as one line of text, by layer, after a statement of how the rules combine."""
    if summaries:
        lines = [translator("rule_library.about_odds")]
    elif "samples" in rules.evidence_kinds:
        lines = [translator("rule_library.about_conditional")]
    else:
        codes = [f"{format_class(name, translator)} → {code}" for code, name in enumerate(rules.class_names)]
        lines = [translator("rule_library.about_utility", codes=codes)]
    if "samples" in rules.evidence_kinds:
        lines.append(
            translator("rule_library.about_samples", count=len(rules.sample_rules.rows), weight=1 - rules.chain_weight)
        )
    for depth, records in groupby(list_rule_records(rules, summaries, translator), lambda record: record["layer"]):
        title = translator("rule_library.layer", layer=depth) if depth else translator("rule_library.expert_rules")
        lines += ["", title, *(f"  {record['rule']}" for record in records)]
    return "\n".join(lines)


def build_rule_frame(rules: FittedRules, summaries: Sequence[RuleSummary], translator: Translator) -> pd.DataFrame:
    """Return `list_rule_records` as a DataFrame."""
    import pandas as pd

    return pd.DataFrame(list_rule_records(rules, summaries, translator)).astype({"layer": "Int64"})


def _describe_odds_rule(summary: RuleSummary, digits: int, translator: Translator) -> dict[str, Any]:
    name = summary.feature
    low, high = (
        bound if bound is None else _format_value(bound, digits, summary.unit) for bound in (summary.low, summary.high)
    )
    if low and high:
        when = translator("rules.band_between", name=name, low=low, high=high)
    elif low or high:
        when = translator("rules.band_above" if low else "rules.band_below", name=name, value=low or high)
    else:
        when = translator("rule_library.any_value", name=name)
    if summary.is_informative:
        pair = (summary.favours, summary.over)
        favours, over = (format_class(label, translator) for label in pair)
        counts = [f"{summary.counts[label]}/{summary.sizes[label]}" for label in pair]
        text = translator(
            "rule_library.odds_rule",
            when=when,
            favours=favours,
            over=over,
            odds=summary.odds,
            favoured_count=counts[0],
            other_count=counts[1],
        )
    else:
        text = translator("rule_library.neutral_rule", when=when)
    fields = {key: getattr(summary, key) for key in ("feature", "low", "high", "favours", "over", "odds")}
    return {"rule": text, **fields, **_build_class_columns("count", summary.counts)}


def _describe_grid_rule(rule: ChainRule, digits: int, translator: Translator) -> dict[str, Any]:
    conditions = [] if rule.after is None else [translator("rules.after", source=format_class(rule.after, translator))]
    fields: dict[str, Any] = {} if rule.after is None else {"after": rule.after}
    for number, condition in enumerate(rule.conditions, 1):
        name = condition.feature or translator("rule_library.previous_output")
        value = _format_value(condition.value, digits, condition.unit)
        conditions.append(translator("rule_library.near", name=name, value=value))
        fields |= {f"feature_{number}": condition.feature or None, f"reference_{number}": condition.value}
    when = translator("rules.and").join(conditions)
    # The search assigns arbitrary beliefs to a rule that no training row activates.
    code = "rule_library.grid_rule" if rule.support > 0 else "rule_library.unsupported_rule"
    text = translator(code, when=when, then=format_beliefs(rule.beliefs, translator), weight=rule.rule_weight)
    return {"rule": text, **fields}


def _build_class_columns(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def _format_value(value: float, digits: int, unit: str) -> str:
    return f"{format_number(value, digits)} {unit}".strip()


def _count_distinguishing_digits(rows: Iterable[Sequence[Any]]) -> int:
    """Return the fewest significant digits at which the distinct `rows` of numbers are formatted differently."""
    distinct = set(map(tuple, rows))
    for digits in range(MIN_DIGITS, MAX_DIGITS):
        if len({tuple(format_number(value, digits) for value in row) for row in distinct}) == len(distinct):
            return digits
    return MAX_DIGITS
