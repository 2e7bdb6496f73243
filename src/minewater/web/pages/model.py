"""The project's model: accuracy, configuration, comparison with other methods, and learned and expert rules."""

from itertools import zip_longest
from typing import Annotated, Literal

from fastapi import Form, Response

from minewater.brb.methods import METHODS
from minewater.chemistry.features import SALINITY
from minewater.core.diagnostics import InputError, Translator
from minewater.identification.knowledge import Knowledge
from minewater.identification.response_actions import load_bundled_actions_file
from minewater.identification.validation.cross_validation import Plan
from minewater.jobs.evaluate import Evaluation, evaluate
from minewater.jobs.inputs import load_response_actions
from minewater.project import config_edits, store
from minewater.project.training import build_ledger, list_absent_sources
from minewater.report.blocks import Block, Picture, View
from minewater.report.documents import add_notes, build_document_blocks
from minewater.report.views.comparison import build_comparison_view
from minewater.report.views.model import build_training_blocks, format_expert_rule
from minewater.report.views.rule_list import build_rules_view
from minewater.web.context import Context, RequestContext, redirect_to, send_file
from minewater.web.forms import Action, FormText, OptionalUpload, create_router, require_upload
from minewater.web.layout import render_page
from minewater.web.pages.datasets import validate_dataset
from minewater.web.tasks import Task

CONDITION_COUNT = 3

router = create_router()


@router.get("/model")
def show_model(context: Context, download: str | None = None) -> Response:
    snapshot, translator = context.snapshot, context.translator
    if download == "steps":
        file = load_response_actions(context.project.file, snapshot) or load_bundled_actions_file(translator.language)
        return send_file(file.name, file.content)
    if download is not None:
        return send_file(f"{context.project.name}.json", context.wait_for_training().model.to_json())

    def build_blocks() -> list[Block]:
        from minewater.report.figures import ranking

        training = context.wait_for_training()
        figure = Picture(lambda: ranking(training.model, lang=translator.language), translator("figure.ranking"), 17)
        return add_notes([*build_training_blocks(training.model, translator), figure], training.notes, translator)

    # Show the training task itself while it runs, so that the cancel button stops the training.
    status = context.wait_until_deadline(context.state.start_training(context.project, snapshot))
    variables = {
        "result": status if status.value is None else context.render_blocks("model", build_blocks),
        "possible_inputs": config_edits.list_available_inputs(snapshot),
        "methods": list(METHODS),
        "has_knowledge": snapshot.config.knowledge != Knowledge(),
    }
    return render_page(context, "model", "ledger", translator("app.model"), **variables)


@router.post("/model")
def configure_model(context: Context, action: Action, upload: OptionalUpload) -> Response:
    verb, argument = action
    plans: dict[str, store.ChangePlanner] = {
        "use": lambda snapshot: config_edits.toggle_input(snapshot, argument, enabled=True),
        "leave": lambda snapshot: config_edits.toggle_input(snapshot, argument, enabled=False),
        "method": lambda snapshot: config_edits.set_method(snapshot, argument),
        "knowledge": lambda snapshot: config_edits.attach_knowledge(snapshot, require_upload(upload)),
        "drop_knowledge": config_edits.remove_knowledge,
        "steps": lambda snapshot: config_edits.set_response_actions(snapshot, require_upload(upload)),
        "drop_steps": lambda snapshot: config_edits.set_response_actions(snapshot, None),
    }
    if verb not in plans:
        raise InputError("app.bad_request")
    return context.apply_change(plans[verb])


@router.get("/compare")
def show_comparison(context: Context, download: str | None = None) -> Response:
    snapshot, translator = context.snapshot, context.translator
    title = translator("app.compare")

    def start_comparison() -> Task[Evaluation]:
        return context.submit_task(
            "comparison", lambda task: task.run_in_subprocess(evaluate, build_ledger(snapshot), Plan(jobs=1))
        )

    def build_view(translator: Translator) -> View:
        return build_comparison_view(start_comparison().result(), context.wait_for_training().model, translator)

    if download is not None:
        return context.send_document(f"{context.project.name}_{title}", download, build_view)
    if "at" not in context.query:  # pin the version, so that an edit does not restart the comparison
        return redirect_to(context.update_url(at=snapshot.version))

    def build_blocks(evaluation: Evaluation) -> list[Block]:
        from minewater.report.figures import confusion

        view = build_view(translator)
        figure = Picture(lambda: confusion(evaluation, lang=translator.language), translator("figure.confusion"))
        return add_notes([*view.build_blocks(), figure], view.notes, translator)

    status = context.wait_until_deadline(start_comparison())
    evaluation = status.value
    result = status if evaluation is None else context.render_blocks("evaluation", lambda: build_blocks(evaluation))
    return render_page(context, "result", "ledger", title, result=result)


@router.get("/rules")
def show_learned_rules(context: Context, download: str | None = None) -> Response:
    translator = context.translator

    def build_view(translator: Translator) -> View:
        return build_rules_view(context.wait_for_training(), translator)

    if download is not None:
        return context.send_document(f"{context.project.name}_{translator('app.rules')}", download, build_view)
    result = context.render_blocks("rules", lambda: build_document_blocks(build_view(translator), translator, False))
    return render_page(context, "result", "rules", translator("app.learned_rules"), result=result)


def _parse_conditions(context: RequestContext) -> list[config_edits.RuleCondition]:
    rows = zip_longest(*map(context.form.getlist, ("feature", "above", "below")), fillvalue="")
    return [config_edits.RuleCondition(*texts) for texts in rows] or [
        config_edits.RuleCondition("", "", "")
    ] * CONDITION_COUNT


@router.get("/expert")
def show_expert_rules(context: Context) -> Response:
    translator = context.translator
    features = []
    for key in config_edits.list_rule_features(context.snapshot):
        unit = "mg/L" if key == SALINITY else translator.format_unit(key)
        features.append((key, f"{translator.format_feature(key)} ({unit})" if unit else translator.format_feature(key)))
    trained_sources = validate_dataset(context, "ledger").trained_sources
    rules = {
        config_edits.compute_rule_id(rule): (
            format_expert_rule(rule, translator),
            list_absent_sources(rule, trained_sources),
        )
        for rule in context.snapshot.config.all_rules
    }
    variables = {"rules": rules, "features": features, "conditions": _parse_conditions(context)}
    return render_page(context, "expert_rules", "rules", translator("app.expert"), **variables)


@router.post("/expert")
def edit_expert_rules(
    context: Context,
    do: Annotated[Literal["add", "remove"], Form()],
    rule: FormText,
    source: FormText,
    belief: FormText,
    weight: FormText,
    note: FormText,
) -> Response:
    if do == "remove":
        return context.apply_change(lambda snapshot: config_edits.remove_rule(snapshot, rule))
    conditions = _parse_conditions(context)
    return context.apply_change(
        lambda snapshot: config_edits.add_rule(snapshot, conditions, source, belief, weight, note)
    )
