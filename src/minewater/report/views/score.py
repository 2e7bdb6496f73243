"""Views of the water-quality neural network: its training results, and its score estimates."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from minewater.core.diagnostics import Translator
from minewater.jobs.score import ScorePrediction, ScoreTraining
from minewater.quality.grading import CLASS_NAMES, NO_CLASS, classify_scores
from minewater.quality.scoring import ScoreModel
from minewater.report.blocks import (
    Block,
    Cell,
    Heading,
    Rows,
    Sheet,
    Table,
    Text,
    View,
    make_class_cell,
    make_fixed_cell,
    make_number_cell,
    make_percent_cell,
    to_nullable_list,
)
from minewater.report.views.check import build_label_columns

MAX_ROWS = 200
MAX_LOADINGS = 3


def _build_performance_block(model: ScoreModel, translator: Translator) -> Text:
    """Return whether the network's held-out RMSE is lower than that of predicting the mean."""
    errors = {"rmse": model.errors["network"].rmse, "mean": model.errors["mean"].rmse}
    return (
        Text(translator("score.beats_mean", **errors), "lead")
        if model.is_better_than_mean
        else Text(translator("score.no_better", **errors), "bad")
    )


def _build_model_form_blocks(model: ScoreModel, translator: Translator) -> list[Block]:
    if model.settings.method != "default":
        return []
    if model.network.governing_fraction == 0:
        return [Text(translator("score.not_governed"))]
    return [Text(translator("score.governed" if model.network.governing_fraction == 1 else "score.half_governed"))]


def _build_error_blocks(model: ScoreModel, translator: Translator) -> list[Block]:
    rows: Rows = [
        [
            translator(f"score.{name}"),
            make_number_cell(errors.mse),
            make_number_cell(errors.mae),
            make_number_cell(errors.rmse),
            make_fixed_cell(errors.mape, 1),
        ]
        for name, errors in model.errors.items()
    ]
    blocks: list[Block] = [Table([translator("score.held_out"), "MSE", "MAE", "RMSE", "MAPE %"], rows)]
    if zero_count := int((model.actual_scores == 0).sum()):
        blocks.append(Text(translator("score.zeros", count=zero_count), "aside"))
    return blocks


def _build_component_blocks(model: ScoreModel, translator: Translator) -> list[Block]:
    pca = model.network.components
    rows: Rows = []
    for component in range(pca.retained_count):
        loadings = pca.loadings[:, component]
        top_columns = np.argsort(-np.abs(loadings))[:MAX_LOADINGS]
        top_loadings = [
            f"{translator.format_analyte(model.inputs[column])} {loadings[column]:+.2f}" for column in top_columns
        ]
        eigenvalue = make_fixed_cell(pca.eigenvalues[component], 3)
        cumulative = make_percent_cell(pca.variance_fractions[: component + 1].sum().round(9))
        rows.append(
            [
                str(component + 1),
                eigenvalue,
                make_percent_cell(pca.variance_fractions[component]),
                cumulative,
                translator.join_items(top_loadings),
            ]
        )
    header = [translator(f"score.{name}") for name in ("component", "eigenvalue", "variance", "cumulative", "loadings")]
    blocks: list[Block] = [Heading(translator("score.components"), 3), Table(header, rows)]
    if model.settings.method == "default":
        blocks.append(Text(translator("score.weighted"), "aside"))
    return blocks


def build_score_training_view(result: ScoreTraining, translator: Translator, include_components: bool = True) -> View:
    model = result.model
    pca = model.network.components

    def build_blocks() -> list[Block]:
        description = translator(
            "score.training_summary",
            target=translator("score.own", name=model.target)
            if model.target
            else translator("score.full_indicator_set"),
            count=len(model.actual_scores),
            analytes=model.inputs,
            kept=pca.retained_count,
            hidden=model.network.hidden_units,
        )
        blocks = [
            _build_performance_block(model, translator),
            Text(description),
            *_build_model_form_blocks(model, translator),
            *_build_error_blocks(model, translator),
        ]
        if include_components and model.network.governing_fraction != 1:
            blocks += _build_component_blocks(model, translator)
        return blocks

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        names = list(model.errors)[rows]
        return {"model": names} | {
            key: [getattr(model.errors[name], key) for name in names] for key in ("mse", "mae", "rmse", "mape")
        }

    def to_json_data() -> dict[str, Any]:
        table = {
            "eigenvalues": pca.eigenvalues,
            "variance_shares": pca.variance_fractions,
            "loadings": dict(zip(model.inputs, pca.loadings, strict=True)),
        }
        return {
            "errors": model.errors,
            "beats_mean": model.is_better_than_mean,
            "governing_share": model.network.governing_fraction,
            "components": table,
            "fitness_curve": model.network.fitness_curve,
        }

    return View(
        translator("score.trained"),
        build_blocks,
        result.notes,
        [Sheet(translator("score.held_out"), len(model.errors), to_columns)],
        to_json_data=to_json_data,
    )


def _format_remark(result: ScorePrediction, row: int, translator: Translator) -> str:
    estimates = result.estimates
    if missing := list(compress(result.model.inputs, estimates.missing[row])):
        return translator("score.missing", analytes=missing)
    sentences = []
    if estimates.capped[row]:
        sentences.append(translator("score.limited"))
    if out_of_range := list(compress(result.model.inputs, estimates.out_of_range[row])):
        sentences.append(translator("score.outside", analytes=out_of_range))
    return translator.join_sentences(*sentences)


def build_about_block(result: ScorePrediction, translator: Translator) -> Text:
    code = "score.about" if result.model.is_capped else "score.about_own"
    return Text(translator(code, confidence=result.confidence), "aside")


def build_estimates_table(result: ScorePrediction, rows: Sequence[int], translator: Translator) -> Table:
    """Return a table of `rows` in that order, with their sites and dates if the samples have any."""
    samples, estimates, grades = result.samples, result.estimates, result.grades
    columns: dict[str, Sequence[Cell | str]] = {translator("word.sample"): samples.qualified_ids[list(rows)].tolist()}
    for code, texts in (("heading.site", samples.sites.tolist()), ("heading.date", samples.date_texts())):
        if any(texts):
            columns[translator(code)] = [texts[row] or "" for row in rows]
    for code, scores in (
        ("score.estimate", estimates.score),
        ("score.low", estimates.low),
        ("score.high", estimates.high),
    ):
        columns[translator(code)] = [make_fixed_cell(scores[row]) for row in rows]
    columns[translator("score.proven")] = [
        make_class_cell(translator, grades.best[row], grades.worst[row]) for row in rows
    ]
    columns[translator("identify.marks")] = [_format_remark(result, row, translator) for row in rows]
    return Table.from_columns(columns)


def build_sample_estimate_blocks(result: ScorePrediction, translator: Translator) -> list[Block]:
    """Return the estimate of the only sample in `result`, as a section that is separate from its class and score."""
    model, estimates, grades = result.model, result.estimates, result.grades
    values = {name: make_fixed_cell(getattr(estimates, name)[0]).text for name in ("score", "low", "high")}
    target = translator("score.own", name=model.target) if model.target else translator("score.full_indicator_set")
    estimate = translator(
        "score.sample_estimate", target=target, analytes=model.inputs, confidence=result.confidence, **values
    )
    blocks: list[Block] = [Heading(translator("score.network_estimate")), Text(estimate, "lead")]
    if remark := _format_remark(result, 0, translator):
        blocks.append(Text(remark, "warn" if estimates.out_of_range[0].any() else ""))
    if not model.is_better_than_mean:
        blocks.append(_build_performance_block(model, translator))
    blocks += [Text(translator.format_finding(note), "warn") for note in result.model_notes]
    if grades.best[0] != NO_CLASS:
        blocks.append(
            Text(translator("score.class_unchanged", name=translator.format_class(grades.best[0], grades.worst[0])))
        )
    return [*blocks, Text(translator("score.not_measured"), "aside")]


def build_scores_view(result: ScorePrediction, translator: Translator) -> View:
    model = result.model
    estimates = result.estimates
    grades = result.grades

    def build_blocks() -> list[Block]:
        count = len(result.samples)
        rows = range(max(0, count - MAX_ROWS), count)  # new samples are at the end of a table
        truncation = [Text(translator("score.last_rows", shown=len(rows), total=count), "aside")] if rows.start else []
        return [
            _build_performance_block(model, translator),
            build_estimates_table(result, rows, translator),
            *truncation,
            build_about_block(result, translator),
        ]

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        row_numbers = range(len(result.samples))[rows]
        table = build_label_columns(result.samples, rows) | {"estimated_score": to_nullable_list(estimates.score[rows])}
        table |= {
            "estimate_low": to_nullable_list(estimates.low[rows]),
            "estimate_high": to_nullable_list(estimates.high[rows]),
        }
        # The measured class takes precedence: a score on a band boundary would otherwise map to the better class.
        classes = np.maximum(classify_scores(estimates.score[rows]), grades.best[rows])
        has_class = model.is_capped & ~np.isnan(estimates.score[rows])
        classes = np.where(has_class, classes, NO_CLASS)
        for name, codes in (
            ("class_estimated", classes),
            ("class_best", grades.best[rows]),
            ("class_worst", grades.worst[rows]),
        ):
            table[name] = [CLASS_NAMES[code] for code in codes.tolist()]
        return table | {"remark": [_format_remark(result, row, translator) for row in row_numbers]}

    sheet = Sheet(translator("score.estimate"), len(result.samples), to_columns)

    def iter_records() -> Iterator[dict[str, Any]]:
        for table in sheet.iter_chunks():
            yield from (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))

    data = {"confidence": result.confidence, "errors": model.errors, "beats_mean": model.is_better_than_mean}
    return View(
        translator("score.title", file=result.samples.name),
        build_blocks,
        result.notes,
        [sheet],
        iter_records,
        lambda: data,
    )
