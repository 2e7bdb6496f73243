"""View of the replication study of the first paper: XGBoost feature ranking and a multilayer belief rule base."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from minewater.brb.explanation.activated_rules import ChainRule
from minewater.brb.methods import MIN_RELATIVE_IMPORTANCE, REFERENCE_COUNT
from minewater.core.diagnostics import Translator, format_number
from minewater.jobs.studies import RulesStudy
from minewater.report.blocks import (
    Block,
    Bullets,
    Cell,
    Numbering,
    Rows,
    Table,
    Text,
    View,
    make_count_cell,
    make_fixed_cell,
    make_number_cell,
)
from minewater.report.figures.identification import plot_confusion_matrix, plot_feature_importance
from minewater.report.figures.study import draw_chain_diagram, plot_layer_output, plot_metric_by_layer
from minewater.report.views.check import build_label_columns
from minewater.report.views.model import format_expert_rule, format_layer_features
from minewater.report.views.rule_list import build_chain_sheet, build_layer_table, list_rules_by_layer
from minewater.report.views.study_common import (
    build_samples_sheet,
    format_percent_title,
    format_site_overlap,
    iter_records,
    make_percent_cell,
    split_wide_table,
    summarize_split,
)

AVERAGED_METRICS = ("precision", "recall", "f1")
MAX_BELIEF_COLUMNS = 6  # with more sources, a rule table lists only the largest beliefs


def build_rules_study_view(result: RulesStudy, translator: Translator) -> View:
    rules = result.rules
    chain = list_rules_by_layer(rules)
    columns = _build_sample_columns(result)

    def build_blocks() -> list[Block]:
        numbering = Numbering(translator)
        blocks = _build_introduction(result, translator)
        for build_section in (
            _build_data_section,
            _build_ranking_section,
            _build_references_section,
            _build_structure_section,
            _build_layers_section,
            _build_sources_section,
            _build_comparison_section,
            _build_rules_section,
        ):
            blocks += build_section(result, numbering, translator)
        return blocks

    def to_json_data() -> dict[str, Any]:
        keys = [feature.key for feature in rules.features]
        methods = {}
        for score in result.scores:
            methods[score.method] = {"metrics": score.metrics, "weighted": score.weighted_metrics}
        return {
            "split": summarize_split(result.split),
            "sources": rules.sources,
            "importance": {keys[column]: rules.importance[column] for column in _rank_features(result)},
            "references": {keys[column]: values for column, values in result.reference_values.items()},
            "single_layer_rules": result.single_layer_rule_count,
            "rules": chain,
            "expert_rules": rules.expert_rules,
            "layers": result.layers,
            "settings": result.settings,
            "methods": methods,
        }

    titles = {f"named_{score.method}": translator(f"method.{score.method}") for score in result.scores}
    for depth in range(1, len(result.layers) + 1):
        titles[f"output_{depth}"] = translator("study.output", layer=depth)
    sheets = [build_samples_sheet(columns, titles, translator), build_chain_sheet(rules.sources, chain, [], translator)]
    title = translator("study.rules_title", file=result.ledger.samples.name)
    return View(title, build_blocks, result.notes, sheets, lambda: iter_records(columns), to_json_data)


def _build_sample_columns(result: RulesStudy) -> dict[str, list[Any]]:
    """Return the columns of all samples, with their split membership. Only test rows have predictions."""
    samples = result.ledger.samples
    is_tested = result.split.test_mask

    def expand_test_values(values: list[Any]) -> list[Any]:
        cells = np.full(len(samples), None)
        cells[is_tested] = values
        return list(cells)

    columns = build_label_columns(samples, slice(None))
    columns["source"] = samples.sources.tolist()
    columns["tested"] = is_tested.tolist()
    for prediction in result.predictions:
        columns[f"named_{prediction.method}"] = expand_test_values(
            [result.ledger.sources[code] for code in prediction.predicted]
        )
    for depth, layer in enumerate(result.layers, 1):
        columns[f"output_{depth}"] = expand_test_values(layer.utilities.round(4).tolist())
    return columns


def _build_introduction(result: RulesStudy, translator: Translator) -> list[Block]:
    paper_score = result.scores[0]
    test_count = result.split.test_count
    lead = translator(
        "study.rules_lead",
        right=int(paper_score.confusion.trace()),
        tested=test_count,
        guess=paper_score.majority_accuracy,
        **asdict(paper_score.metrics["accuracy"]),
    )
    noise = translator("study.rules_noise", points=100 / test_count)
    caution = translator.join_sentences(
        noise, format_site_overlap(result.split, translator), translator("study.rules_validation_advice")
    )
    return [Text(lead, "lead"), Text(caution, "warn")]


def _build_data_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    split = result.split
    rows: Rows = []
    untested = []
    for code, name in enumerate(result.rules.sources):
        is_source = result.codes == code
        test_count = int(np.sum(is_source & split.test_mask))
        rows.append(
            [
                name,
                Cell(str(code), code),
                make_count_cell(is_source.sum()),
                make_count_cell(is_source.sum() - test_count),
                make_count_cell(test_count),
            ]
        )
        if not test_count:
            untested.append(name)
    rows.append(
        [
            translator("study.total"),
            "",
            make_count_cell(len(result.ledger)),
            make_count_cell(split.train_count),
            make_count_cell(split.test_count),
        ]
    )
    header = [translator(key) for key in ("word.source", "study.code", "word.samples", "study.training", "study.test")]
    description = translator(
        "study.rules_data", trained=split.train_count, tested=split.test_count, seed=str(split.seed)
    )
    if untested:
        description = translator.join_sentences(description, translator("study.untested", sources=untested))
    return [
        numbering.make_heading(translator("study.data")),
        Text(description),
        *numbering.make_table(translator("study.split_table"), Table(header, rows)),
    ]


def _rank_features(result: RulesStudy) -> list[int]:
    """Return the feature columns with positive XGBoost importance, in descending order of importance."""
    importance = result.rules.importance
    return [int(column) for column in np.argsort(-importance, kind="stable") if importance[column] > 0]


def _build_ranking_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    rules = result.rules
    selected_columns = rules.chain.columns
    rows: Rows = []
    for column in _rank_features(result):
        role = f"X{selected_columns.index(column) + 1}" if column in selected_columns else translator("study.dropped")
        rows.append(
            [translator.format_feature(rules.features[column].key), make_percent_cell(rules.importance[column]), role]
        )
    header = [
        translator("study.feature"),
        format_percent_title("figure.importance_paper", translator),
        translator("study.enters_as"),
    ]
    draw_figure = partial(plot_feature_importance, rules, result.ledger.samples.simulated, lang=translator.language)
    return [
        numbering.make_heading(translator("study.ranking")),
        Text(translator("study.about_ranking", share=MIN_RELATIVE_IMPORTANCE)),
        *numbering.make_table(translator("study.ranking_table"), Table(header, rows)),
        numbering.make_figure(translator("study.ranking_table"), draw_figure, 12),
    ]


def _build_references_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    column_count = max(REFERENCE_COUNT, *map(len, result.reference_values.values()))
    rows: Rows = []
    for position, (column, values) in enumerate(result.reference_values.items(), 1):
        feature = result.rules.features[column]
        name = translator.format_feature(feature.key)
        if feature.unit and not name.endswith(feature.unit):
            name = f"{name} ({feature.unit})"
        cells = [make_number_cell(value, 4) for value in values]
        blanks = ["–" for _ in range(len(cells), column_count)]
        rows.append([f"X{position}: {name}", *cells, *blanks])
    header = [translator("study.feature"), *(f"R{position}" for position in range(1, column_count + 1))]
    description = translator("study.about_references")
    if user_defined := list(result.ledger.knowledge.references):
        description = translator.join_sentences(description, translator("study.own_references", features=user_defined))
    return [
        numbering.make_heading(translator("study.references")),
        Text(description),
        *split_wide_table(numbering, translator, translator("study.references_table"), Table(header, rows)),
    ]


def _build_structure_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    layers = result.rules.chain.layers
    rows: Rows = []
    for depth, (layer, features) in enumerate(
        zip(layers, format_layer_features(result.rules, translator), strict=True), 1
    ):
        antecedents = features if depth == 1 else translator.join_items([f"y{depth - 1}", features])
        weights = translator.join_items(f"{weight:.2f}" for weight in layer.rules.attribute_weights)
        rows.append([str(depth), antecedents, weights, make_count_cell(len(layer.support))])
    header = [translator(key) for key in ("word.layer", "study.antecedents", "study.attribute_weights", "rules.rules")]
    total = sum(len(layer.support) for layer in layers)
    rule_count_text = translator("study.rule_count", count=total, single=result.single_layer_rule_count)
    return [
        numbering.make_heading(translator("study.structure")),
        Text(translator.join_sentences(translator("rules.about_paper"), rule_count_text)),
        *numbering.make_table(translator("study.structure_table"), Table(header, rows)),
        numbering.make_figure(
            translator("study.structure_figure"), partial(draw_chain_diagram, result, lang=translator.language), 8.5
        ),
    ]


def _build_layers_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    rows: Rows = []
    for depth, layer in enumerate(result.layers, 1):
        metrics = [
            layer.training_accuracy,
            layer.accuracy,
            *(layer.weighted[name] for name in AVERAGED_METRICS),
        ]
        rows.append([str(depth), *map(make_percent_cell, metrics)])
    header = [translator("word.layer"), translator("study.training_accuracy"), translator("study.test_accuracy")]
    header += [translator(f"study.weighted_{name}") for name in AVERAGED_METRICS]
    blocks: list[Block] = [
        numbering.make_heading(translator("study.by_layer")),
        Text(translator("study.about_weighted")),
        *numbering.make_table(translator("study.layers_table"), Table(header, rows)),
    ]
    for index in range(len(result.layers)):
        draw_figure = partial(plot_layer_output, result, index + 1, lang=translator.language)
        blocks.append(numbering.make_figure(translator("study.output_figure", layer=index + 1), draw_figure, 15))
    sources = result.rules.sources
    for depth, layer in enumerate(result.layers, 1):
        draw_figure = partial(
            plot_confusion_matrix, layer.confusion, sources, result.ledger.samples.simulated, lang=translator.language
        )
        width = min(7 + 0.4 * len(sources), 17)
        blocks.append(numbering.make_figure(translator("study.confusion_figure", layer=depth), draw_figure, width))
    return blocks


def _build_sources_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    last_layer = result.layers[-1]
    sources = result.rules.sources
    matrix: Rows = []
    metrics: Rows = []
    for code, name in enumerate(sources):
        matrix.append([f"{name} ({code})", *map(make_count_cell, last_layer.confusion[code])])
        metrics.append(
            [
                name,
                make_count_cell(last_layer.confusion[code].sum()),
                *(make_percent_cell(last_layer.by_source[key][code]) for key in AVERAGED_METRICS),
            ]
        )
    matrix_header = [translator("figure.true"), *(f"→{code}" for code in range(len(sources)))]
    header = [
        translator("word.source"),
        translator("study.test"),
        *(format_percent_title(f"evaluate.{key}", translator) for key in AVERAGED_METRICS),
    ]
    blocks: list[Block] = [
        numbering.make_heading(translator("evaluate.by_source")),
        *split_wide_table(numbering, translator, translator("study.confusion_table"), Table(matrix_header, matrix)),
        *numbering.make_table(translator("study.sources_table"), Table(header, metrics)),
    ]
    if np.isnan(list(last_layer.by_source.values())).any():
        blocks.append(Text(translator("study.undefined"), "aside"))
    for metric in ("precision", "recall"):
        draw_figure = partial(plot_metric_by_layer, result, metric, lang=translator.language)
        blocks.append(numbering.make_figure(translator(f"study.{metric}_figure"), draw_figure, 14))
    return blocks


def _format_setting(key: str, value: Any, translator: Translator) -> str:
    if isinstance(value, tuple):
        value = translator.join_items(map(str, value))
    return translator(f"study.setting_{key}", value=value)


def _build_comparison_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    settings: Rows = [
        [
            translator(f"method.{name}"),
            translator.join_clauses(_format_setting(key, value, translator) for key, value in parameters.items()),
        ]
        for name, parameters in result.settings.items()
        if parameters
    ]
    settings_table = Table([translator("evaluate.method"), translator("study.settings")], settings)
    rows: Rows = []
    for score in result.scores:
        accuracy = score.metrics["accuracy"]
        interval = f"{100 * accuracy.low:.0f}–{100 * accuracy.high:.0f}"
        weighted = [make_percent_cell(score.weighted_metrics[name]) for name in AVERAGED_METRICS]
        macro_f1 = make_percent_cell(score.metrics["f1"].value)
        rows.append(
            [translator(f"method.{score.method}"), make_percent_cell(accuracy.value), interval, *weighted, macro_f1]
        )
    header = [translator("evaluate.method"), translator("evaluate.accuracy"), translator("study.interval")]
    header += [*(translator(f"study.weighted_{name}") for name in AVERAGED_METRICS), translator("study.macro_f1")]
    description = translator.join_sentences(
        translator("study.about_methods"), translator("study.tuned" if result.is_tuned else "study.untuned")
    )
    blocks: list[Block] = [
        numbering.make_heading(translator("study.comparison")),
        Text(description),
        *numbering.make_table(translator("study.settings_table"), settings_table),
        *numbering.make_table(translator("study.comparison_table"), Table(header, rows)),
    ]
    if expert_rules := [format_expert_rule(rule, translator) for rule in result.rules.expert_rules]:
        blocks += [Text(translator("study.with_experts")), Bullets(expert_rules)]
    return blocks


def _build_rules_section(result: RulesStudy, numbering: Numbering, translator: Translator) -> list[Block]:
    sources = result.rules.sources
    fits_page = len(sources) <= MAX_BELIEF_COLUMNS
    if fits_page:
        description = translator("study.all_beliefs", beliefs=[f"β{code} {name}" for code, name in enumerate(sources)])
    else:
        description = translator("study.largest_beliefs")
    blocks: list[Block] = [
        numbering.make_heading(translator("study.rule_tables")),
        Text(translator.join_sentences(description, translator("study.about_rules"))),
    ]
    layers = zip(format_layer_features(result.rules, translator), list_rules_by_layer(result.rules), strict=True)
    for depth, (names, rules) in enumerate(layers, 1):
        table = _build_belief_table(rules, depth, translator) if fits_page else build_layer_table(rules, translator)
        blocks += numbering.make_table(translator("study.rules_table", layer=depth, names=names), table)
    return blocks


def _build_belief_table(rules: list[ChainRule], depth: int, translator: Translator) -> Table:
    """Return `rules` in the published layout: reference values, rule weight and the full belief distribution."""
    rows: Rows = []
    for position, rule in enumerate(rules, 1):
        levels = [f"R{condition.level + 1} ({format_number(condition.value, 4)})" for condition in rule.conditions]
        beliefs = [make_fixed_cell(belief, 3) for belief in rule.beliefs.values()]
        rows.append(
            [str(position), *levels, make_fixed_cell(rule.rule_weight, 3), *beliefs, make_fixed_cell(rule.support, 1)]
        )
    header = [translator("study.number")]
    for condition in rules[0].conditions:
        header.append(translator.format_feature(condition.feature) if condition.feature else f"y{depth - 1}")
    header.append(translator("rules.rule_weight"))
    header += [f"β{code}" for code in range(len(rules[0].beliefs))]
    return Table([*header, translator("study.support")], rows)
