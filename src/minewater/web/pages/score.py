"""The score network: training, short panels entered in a form, and estimates."""

import secrets
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Form, Response

from minewater.core.analytes import PRESENCE, load_analytes
from minewater.core.diagnostics import InputError, Translator
from minewater.jobs.identify import merge_notes
from minewater.jobs.score import (
    OUTDATED_CODE,
    ScorePrediction,
    ScoreTraining,
    load_stored_score_model,
    predict_scores,
    train_scores,
)
from minewater.project import config_edits, edits
from minewater.project.config import ScoreConfig
from minewater.project.form_input import parse_sample_fields
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.report.blocks import Block, Heading, Picture, Text, View
from minewater.report.documents import add_notes
from minewater.report.views import score as views
from minewater.samples.table import Samples
from minewater.web.context import Context, RequestContext, redirect_to, send_file
from minewater.web.forms import create_router
from minewater.web.layout import render_page
from minewater.web.pages.datasets import list_suggestions
from minewater.web.state import RenderedFragment, ScoreTrainingRequest
from minewater.web.tasks import Task, TaskStatus

router = create_router()


def _load_model(context: RequestContext) -> ScoreTraining:
    file, snapshot = context.project.file, context.snapshot
    return context.submit_task("score model", lambda _: load_stored_score_model(file, snapshot)).result()


def _predict_scores(context: RequestContext, samples: Samples) -> ScorePrediction:
    training = _load_model(context)
    return predict_scores(samples, training.model, training_notes=training.notes)


def _predict_all(context: RequestContext) -> ScorePrediction:
    return context.submit_task(
        "score estimates", lambda _: _predict_scores(context, context.snapshot.get_samples("quality"))
    ).result()


def render_sample_estimate(context: RequestContext, number: int) -> TaskStatus[RenderedFragment] | None:
    """Return the network's estimate for the quality analysis `number`, or None if the project has no network."""
    snapshot, translator = context.snapshot, context.translator
    if snapshot.config.score_model is None or number not in snapshot.list_active_numbers("quality"):
        return None

    def build_blocks() -> list[Block]:
        try:
            result = _predict_scores(context, snapshot.select_samples([number]))
        except InputError as error:
            if error.finding.code != "error.score_needs":
                raise
            missing = translator("score.missing", analytes=error.finding.values["analytes"])
            return [Heading(translator("score.network_estimate")), Text(missing)]
        return views.build_sample_estimate_blocks(result, translator)

    return context.render_blocks(("score estimate", number), build_blocks)


def _start_training(context: RequestContext, config: ScoreConfig) -> None:
    """Train in the background, and then store the settings and the model as one change."""
    project, samples = context.project, context.latest_snapshot.get_samples("quality")

    def train_and_store(task: Task[bool]) -> bool:
        training = task.run_in_subprocess(train_scores, samples, config.target, config.inputs, None)
        if not task.done():  # cancelled
            project.file.apply_change(
                lambda snapshot: config_edits.attach_score_model(snapshot, config, training.model)
            )
            project.score_training = None
        return True

    if project.score_training:
        project.score_training.task.set_error("app.cancelled")
    submit = partial(context.state.tasks.submit_task, ("score training", secrets.token_hex(8)), train_and_store)
    project.score_training = ScoreTrainingRequest(config, submit, submit())


def _poll_training(context: RequestContext) -> TaskStatus[bool] | None:
    """Return the status of a running training, or of a failed one on the page that started it."""
    request = context.project.score_training
    if request is None or (request.task.done() and "training" not in context.query):
        return None
    request.task = request.submit()
    status = context.wait_until_deadline(request.task)
    return None if status.value else status


def _build_model_blocks(training: ScoreTraining, translator: Translator) -> list[Block]:
    from minewater.report.figures import predicted_actual

    figure = Picture(
        lambda: predicted_actual(training.model, lang=translator.language), translator("app.score_figure"), 11
    )
    summary = views.build_score_training_view(training, translator).build_blocks()
    return [Heading(translator("score.trained")), *summary, figure]


def _build_score_view(context: RequestContext, translator: Translator) -> View:
    training, prediction = _load_model(context), _predict_all(context)
    view = views.build_scores_view(prediction, translator)

    def build_blocks() -> list[Block]:
        estimates = view.build_blocks()[1:]
        return [*_build_model_blocks(training, translator), Heading(translator("score.estimate")), *estimates]

    notes = merge_notes(training.notes, prediction.notes)
    return replace(view, title=translator("app.score"), build_blocks=build_blocks, notes=notes)


def _build_model_variables(context: RequestContext) -> dict[str, Any]:
    translator, training = context.translator, _load_model(context)
    numbers = context.snapshot.list_active_numbers("quality")
    pagination = context.get_pagination(len(numbers))
    rows = range(len(numbers))[::-1][pagination.rows]
    urls = [context.build_url(f"quality/{numbers[row]}", at=context.query.get("at")) for row in rows]

    def build_estimates() -> list[Block]:
        prediction = _predict_all(context)
        table = views.build_estimates_table(prediction, rows, translator).with_links(urls)
        return add_notes([table, views.build_about_block(prediction, translator)], prediction.notes, translator)

    def build_summary() -> list[Block]:
        notes = [note for note in training.notes if note.code != OUTDATED_CODE]
        return add_notes(_build_model_blocks(training, translator), notes, translator)

    return {
        "model": training.model,
        "outdated": next((note for note in training.notes if note.code == OUTDATED_CODE), None),
        "suggestions": list_suggestions(context, ["site"]),
        "pagination": pagination,
        "estimates": context.render_blocks(("estimates", tuple(urls)), build_estimates),
        "summary": context.render_blocks("score summary", build_summary),
    }


def _parse_score_config(context: RequestContext) -> ScoreConfig:
    return ScoreConfig(context.form.get("target", ""), tuple(context.form.getlist("input")))


@router.get("/score")
def show_score(context: Context, download: str | None = None) -> Response:
    translator = context.translator
    name = f"{context.project.name}_{translator('app.score')}"
    if download == "model":
        return send_file(f"{name}.json", _load_model(context).model.to_json())
    if download is not None:
        return context.send_document(name, download, lambda translator: _build_score_view(context, translator))
    request = context.project.score_training
    training = _poll_training(context)  # before the snapshot is read, as the training changes it
    snapshot = context.snapshot
    config = request.config if request and training else snapshot.config.score or ScoreConfig()
    results = snapshot.get_results("quality")
    keys = [key for key in results if results[key].unit != PRESENCE]
    variables: dict[str, Any] = {
        "keys": keys,
        "targets": [key for key in keys if key not in load_analytes()],
        "config": _parse_score_config(context) if context.form.get("do") == "learn" else config,
        "training": training,
        "model": None,
    }
    if snapshot.config.score_model and not training:
        variables |= _build_model_variables(context)
    return render_page(context, "score", "quality", translator("app.score"), **variables)


@router.post("/score")
def submit_score_form(context: Context, do: Annotated[Literal["learn", "add"], Form()]) -> Response:
    if do == "learn":
        _start_training(context, _parse_score_config(context))
        return redirect_to(context.build_url("score", training=1))
    cells = parse_sample_fields(context.get_fields("cell:"))
    if missing := [key for key in _load_model(context).model.inputs if key not in cells]:
        raise InputError("score.missing", analytes=missing)
    numbers: list[int] = []

    def add_sample(snapshot: ProjectSnapshot) -> Change:
        change = edits.add_analyses(snapshot, "quality", [cells])
        numbers.extend(change.analyses)
        return change

    version = context.project.file.apply_change(context.require_confirmation(add_sample))
    return context.report_change(version, f"quality/{numbers[0]}")
