"""View of a project's cross-validation, with the reason why its model reports another accuracy."""

from dataclasses import replace

from minewater.core.diagnostics import Translator
from minewater.identification.model import SourceModel
from minewater.jobs.evaluate import Evaluation
from minewater.report.blocks import Block, Text, View
from minewater.report.views.evaluate import build_evaluate_view


def build_comparison_view(evaluation: Evaluation, model: SourceModel, translator: Translator) -> View:
    view = build_evaluate_view(evaluation, translator)
    explanation = translator(
        "review.accuracy_difference",
        accuracy=model.calibration.accuracy,
        method=translator(f"method.{model.rules.method}"),
        repeats=evaluation.plan.repeats,
    )

    def build_blocks() -> list[Block]:
        lead, *blocks = view.build_blocks()
        return [lead, Text(explanation), *blocks]

    return replace(view, build_blocks=build_blocks)
