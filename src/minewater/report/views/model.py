"""View of a trained source model: its accuracy, sources, layers and expert rules."""

import numpy as np

from minewater.brb.expert_rules import ExpertRule
from minewater.brb.explanation import rule_listing
from minewater.core.analytes import PERCENT, get_analyte
from minewater.core.diagnostics import Translator
from minewater.identification.model import SourceModel
from minewater.identification.rules import SourceRules
from minewater.identification.validation.holdout import TemporalValidation
from minewater.jobs.identify import TrainingResult
from minewater.report.blocks import Block, Heading, Rows, Table, Text, View, make_count_cell, make_percent_cell


def format_expert_rule(rule: ExpertRule, translator: Translator) -> str:
    return rule_listing.format_expert_rule(
        rule,
        translator,
        lambda key: (translator.format_feature(key).removesuffix(f" {PERCENT}"), _get_feature_unit(key)),
    )


def _get_feature_unit(feature: str) -> str:
    if feature.endswith(PERCENT):
        return PERCENT
    if feature == "salinity":
        return "mg/L"
    return get_analyte(feature).unit


def format_model_accuracy(model: SourceModel, translator: Translator) -> str:
    """Return the sentences on the cross-validated accuracy of `model` and how it was measured."""
    calibration = model.calibration
    low, high = calibration.accuracy_interval
    if model.ledger.simulated:
        code = "rules.trust_simulated"
    elif calibration.site_count == len(calibration.classes):
        code = "rules.trust_by_row"
    elif calibration.has_split_sites:
        code = "rules.trust_within_sites"
    else:
        code = "rules.trust"
    text = translator(
        code,
        accuracy=calibration.accuracy,
        low=low,
        high=high,
        file=model.ledger.name,
        count=len(calibration.classes),
        sites=calibration.site_count,
        sources=len(model.sources),
    )
    if calibration.spatial_accuracy is not None:
        text = translator.join_sentences(
            text, translator("rules.accuracy_with_location", accuracy=calibration.spatial_accuracy)
        )
    return translator.join_sentences(
        text, format_temporal_validation(calibration.degraded_temporal_validation, translator)
    )


def format_temporal_validation(validation: TemporalValidation | None, translator: Translator) -> str:
    if validation is None:
        return ""
    return translator("rules.forward", accuracy=validation.accuracy, count=validation.count, since=validation.since)


def _build_sources_table(model: SourceModel, translator: Translator) -> Table:
    calibration = model.calibration
    rows = Rows()
    for index, name in enumerate(model.sources):
        is_source = calibration.classes == index
        recall = float(np.mean(calibration.predicted[is_source] == index))
        counts = [make_count_cell(is_source.sum()), make_count_cell(calibration.count_sites(index))]
        rows.append([format_source_name(model, name, translator), *counts, make_percent_cell(recall, bar=True)])
    return Table([translator(f"word.{name}") for name in ("source", "samples", "sites", "recall")], rows)


def format_source_name(model: SourceModel, name: str, translator: Translator) -> str:
    """Return `name`, marked if it is a hazardous source of `model`."""
    return translator("word.hazardous", source=name) if name in model.hazardous else name


def format_layer_names(model: SourceModel, translator: Translator) -> list[str]:
    return format_layer_features(model.rules, translator)


def format_layer_features(rules: SourceRules, translator: Translator) -> list[str]:
    """Return, for each layer of the rule chain, the joined names of the features that it adds."""
    return [
        translator.join_items(translator.format_feature(rules.features[column].key) for column in layer.columns)
        for layer in rules.chain.layers
    ]


def build_training_blocks(model: SourceModel, translator: Translator) -> list[Block]:
    layers = zip(
        format_layer_names(model, translator), model.rules.chain.layers, model.calibration.layer_accuracy, strict=True
    )
    rows: Rows = [
        [str(depth), name, make_count_cell(len(layer.support)), make_percent_cell(accuracy)]
        for depth, (name, layer, accuracy) in enumerate(layers, 1)
    ]
    header = [
        translator("word.layer"),
        translator("rules.adds"),
        translator("rules.rules"),
        translator("rules.layer_accuracy"),
    ]
    blocks: list[Block] = [
        Text(format_model_accuracy(model, translator), "lead"),
        _build_sources_table(model, translator),
        Heading(translator("rules.chain"), 3),
        Table(header, rows),
    ]
    if "samples" in model.rules.evidence_kinds:
        blocks.append(Text(translator("rules.also_samples", count=len(model.ledger.ids)), "aside"))
    return blocks


def build_training_view(training: TrainingResult, translator: Translator) -> View:
    return View(translator("rules.trained"), lambda: build_training_blocks(training.model, translator), training.notes)
