"""View of a model's belief rule base, with the feature ranges that distinguish each source."""

from typing import Any

import numpy as np

from minewater.brb.explanation.activated_rules import Beliefs, ChainRule, Condition, describe_chain_rule
from minewater.brb.explanation.rule_summary import RuleSummary, list_comparable_classes
from minewater.core.analytes import MAJOR_IONS, PERCENT
from minewater.core.diagnostics import Translator, format_number
from minewater.identification.classification import describe_location_roles
from minewater.identification.explanation.rule_summary import select_characteristic_rules, summarize_rules
from minewater.identification.explanation.similar_samples import describe_ledger_sample
from minewater.identification.model import SourceModel
from minewater.identification.rules import SourceRules
from minewater.jobs.identify import TrainingResult
from minewater.report.blocks import (
    Block,
    Bullets,
    Heading,
    Rows,
    Sheet,
    Table,
    Text,
    View,
    make_count_cell,
    make_fixed_cell,
    make_percent_cell,
    to_nullable_list,
)
from minewater.report.views.explanation import append_unit, format_feature_name, format_odds
from minewater.report.views.model import format_expert_rule, format_layer_names, format_source_name

MIN_LISTED_BELIEF = 0.1


def list_rules_by_layer(rules: SourceRules) -> list[list[ChainRule]]:
    return [
        [describe_chain_rule(rules, layer, index) for index in range(len(layer.support))]
        for layer in rules.chain.layers
    ]


def build_rules_view(training: TrainingResult, translator: Translator) -> View:
    model = training.model
    rule_statements = summarize_rules(model)
    chain = list_rules_by_layer(model.rules)

    def build_blocks() -> list[Block]:
        blocks = (
            _build_statement_blocks(model, rule_statements, translator)
            if rule_statements
            else _build_layer_blocks(model, chain, translator)
        )
        if expert_rules := [format_expert_rule(rule, translator) for rule in model.rules.expert_rules]:
            blocks += [Heading(translator("rules.experts")), Bullets(expert_rules)]
        return blocks

    def to_json_data() -> dict[str, Any]:
        weights = dict(zip((feature.key for feature in model.rules.features), model.rules.importance, strict=True))
        return {
            "sources": sorted(model.sources),
            "importance": weights,
            "layers": chain,
            "statements": rule_statements,
            "expert_rules": model.rules.expert_rules,
        }

    sheets = [
        build_chain_sheet(tuple(sorted(model.sources)), chain, rule_statements, translator),
        _build_samples_sheet(model, translator),
    ]
    return View(
        translator("rules.title", file=model.ledger.name),
        build_blocks,
        training.notes,
        sheets,
        to_json_data=to_json_data,
    )


def _format_band(statement: RuleSummary, translator: Translator) -> str:
    low, high = (
        None if bound is None else format_number(float(f"{bound:.2g}")) for bound in (statement.low, statement.high)
    )
    name = format_feature_name(statement.feature, translator)
    if low and high:
        return translator("rules.band_between", name=name, low=low, high=append_unit(high, statement.unit))
    if low or high:
        code = "rules.band_above" if low else "rules.band_below"
        return translator(code, name=name, value=append_unit(low or high or "", statement.unit))
    return name


def _format_statement_odds(statement: RuleSummary, translator: Translator) -> str:
    if not statement.is_informative:
        return translator("rules.favours_none")
    return translator(
        "rules.favours", odds=format_odds(statement.odds, translator), source=statement.favours, rival=statement.over
    )


def _format_counts(statement: RuleSummary, translator: Translator) -> str:
    names = (statement.favours, statement.over)
    return translator.join_items(
        translator("rules.part", source=name, count=statement.counts[name], total=statement.sizes[name])
        for name in names
    )


def _format_statement(statement: RuleSummary, translator: Translator) -> str:
    return translator(
        "rules.statement",
        band=_format_band(statement, translator),
        odds=_format_statement_odds(statement, translator),
        count=sum(statement.counts.values()),
        parts=_format_counts(statement, translator),
    )


def _build_statement_blocks(
    model: SourceModel, rule_statements: list[RuleSummary], translator: Translator
) -> list[Block]:
    blocks: list[Block] = [Heading(translator("rules.source_differences"))]
    described_sources = list_comparable_classes(model.rules)
    for name in described_sources:
        characteristics = [
            _format_statement(statement, translator)
            for statement in select_characteristic_rules(model, name, rule_statements)
        ]
        blocks += [
            Heading(format_source_name(model, name, translator), 3),
            Bullets(characteristics or [translator("rules.no_distinguishing_feature")]),
        ]
    if rare_sources := [name for name in model.sources if name not in described_sources]:
        blocks.append(Text(translator("rules.too_rare", sources=rare_sources), "aside"))
    rows: Rows = [
        [
            _format_band(statement, translator),
            _format_statement_odds(statement, translator),
            make_count_cell(sum(statement.counts.values())),
            _format_counts(statement, translator),
        ]
        for statement in rule_statements
        if statement.is_informative
    ]
    header = [translator(f"rules.{key}") for key in ("if", "then", "support", "of_which")]
    notes = [translator("rules.about_odds", count=len(model.ledger.ids))]
    if len(rows) < len(rule_statements):
        notes.append(translator("rules.uninformative_rules", count=len(rule_statements) - len(rows)))
    if kinds := [location.roles[-1] for location in model.rules.location_antecedents if location.weight > 0]:
        notes.append(translator("rules.with_location", kinds=describe_location_roles(kinds)))
    return [
        *blocks,
        Heading(translator("rules.all")),
        Table(header, rows),
        Text(translator.join_sentences(*notes), "aside"),
    ]


def _build_layer_blocks(model: SourceModel, chain: list[list[ChainRule]], translator: Translator) -> list[Block]:
    """Return one rule table per layer, for a chain in which each layer depends on the previous one."""
    blocks: list[Block] = [Text(translator(f"rules.about_{model.rules.method}", count=len(model.ledger.ids)))]
    for depth, (name, rules) in enumerate(zip(format_layer_names(model, translator), chain, strict=True), 1):
        blocks += [Heading(translator("rules.layer", layer=depth, names=name)), build_layer_table(rules, translator)]
    return blocks


def build_layer_table(rules: list[ChainRule], translator: Translator) -> Table:
    header = [
        translator("rules.if"),
        translator("rules.then"),
        translator("rules.rule_weight"),
        translator("rules.support"),
    ]
    rows: Rows = [
        [
            _format_antecedent(rule, translator),
            _format_beliefs(rule.beliefs, translator),
            make_fixed_cell(rule.rule_weight),
            make_fixed_cell(rule.support, 1),
        ]
        for rule in rules
    ]
    return Table(header, rows)


def build_chain_sheet(
    sources: tuple[str, ...], chain: list[list[ChainRule]], rule_statements: list[RuleSummary], translator: Translator
) -> Sheet:
    depths = [depth for depth, rules in enumerate(chain, 1) for _ in rules]
    all_rules = [rule for rules in chain for rule in rules]

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        table: dict[str, list[Any]] = {
            "layer": depths[rows],
            "if": [_format_antecedent(rule, translator) for rule in all_rules[rows]],
        }
        if rule_statements:
            table["if"] = [_format_band(statement, translator) for statement in rule_statements[rows]]
            table["then"] = [_format_statement_odds(statement, translator) for statement in rule_statements[rows]]
        table |= {f"belief_{name}": [round(rule.beliefs[name], 4) for rule in all_rules[rows]] for name in sources}
        table["rule_weight"] = [round(rule.rule_weight, 4) for rule in all_rules[rows]]
        table["support"] = [round(rule.support, 2) for rule in all_rules[rows]]
        if rule_statements:
            table["support"] = [sum(statement.counts.values()) for statement in rule_statements[rows]]
        return table

    return Sheet(translator("rules.chain"), len(all_rules), to_columns)


def _build_samples_sheet(model: SourceModel, translator: Translator) -> Sheet:
    weights = model.rules.sample_rules.rule_weights

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        samples = [describe_ledger_sample(model, row, weights[row]) for row in range(len(weights))[rows]]
        table: dict[str, list[Any]] = {
            key: [getattr(sample, key) for sample in samples] for key in ("sample", "source")
        }
        table |= {ion: to_nullable_list(np.array([sample.ions[ion] for sample in samples]), 4) for ion in MAJOR_IONS}
        table["rule_weight"] = to_nullable_list(weights[rows], 4)
        table |= {key: [getattr(sample, key) for sample in samples] for key in ("site", "date")}
        table["undetected"] = ["; ".join(sample.undetected) for sample in samples]
        return table

    return Sheet(translator("rules.sample_rules"), len(weights), to_columns)


def _format_condition(condition: Condition, translator: Translator) -> str:
    level = _get_level_name(condition)
    value = f"{format_number(condition.value, 2)} {condition.unit}".strip()
    name = translator.format_feature(condition.feature).removesuffix(f" {PERCENT}")
    return translator("rules.condition", name=name, level=translator(f"rules.{level}"), value=value)


def _get_level_name(condition: Condition) -> str:
    max_level = condition.levels - 1
    if condition.level == max_level / 2:
        return "medium"
    if condition.level == 0:
        return "low"
    if condition.level == max_level:
        return "high"
    return "fairly_low" if condition.level < max_level / 2 else "fairly_high"


def _format_antecedent(rule: ChainRule, translator: Translator) -> str:
    parts = []
    if rule.after is not None:
        parts.append(translator("rules.after", source=rule.after))
    parts += [_format_condition(condition, translator) for condition in rule.conditions]
    return translator("rules.and").join(parts)


def _format_beliefs(beliefs: Beliefs, translator: Translator, max_sources: int = 3) -> str:
    ranked = sorted(beliefs.items(), key=lambda item: -item[1])[:max_sources]
    return translator.join_items(
        f"{name} {make_percent_cell(belief).text}"
        for rank, (name, belief) in enumerate(ranked)
        if belief >= MIN_LISTED_BELIEF or rank == 0
    )
